"""The files of a published model, in a folder or on the Hub, and why they may not be had."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tailwise.errors import TailwiseError, first_line
from tailwise.files import read_json

CONFIG, OPEN_CLIP_CONFIG = "config.json", "open_clip_config.json"
_WEIGHTS = [
    name + shards
    for shards in ("", ".index.json")
    for name in ("model.safetensors", "pytorch_model.bin")
]
OPEN_CLIP_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


def is_local(name: str) -> bool:
    return any((Path(name) / file).is_file() for file in (CONFIG, OPEN_CLIP_CONFIG))


def is_cached(name: str) -> bool:
    """Say whether a model's weights are on this machine already."""
    return is_local(name) or bool(cached(name, "model.safetensors"))


def cached(name: str, file: str) -> Path | None:
    """Return a file of a model on the Hub if it has been downloaded, without asking the Hub."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, file)
    return Path(found) if isinstance(found, str) else None


def find(name: str, files: Sequence[str], required: bool = False) -> Path | None:
    """The first of `files` that the model has, downloaded if need be.

    Offline, a file that is not in the cache may exist or not. It is only an error if `required`.
    """
    if is_local(name):
        return next((Path(name) / file for file in files if (Path(name) / file).is_file()), None)
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    unreachable = None
    for file in files:
        try:
            return Path(hf_hub_download(name, file, local_files_only=unreachable is not None))
        except RemoteEntryNotFoundError:
            continue
        except LocalEntryNotFoundError as error:
            unreachable = unreachable or error
    if unreachable and required:
        raise unreachable
    return None


def settings(name: str, file: str) -> dict[str, Any]:
    path = find(name, [file])
    return dict(read_json(path)) if path else {}


def lacks_weights(name: str) -> bool:
    """True only where that is certain, which it is not offline."""
    if is_local(name):
        kinds = ("*.safetensors", "*.bin", "*.pth")
        found = (path.name for kind in kinds for path in Path(name).glob(kind))
        return all(file in OPEN_CLIP_WEIGHTS for file in found)
    from huggingface_hub import file_exists

    with suppress(Exception):
        return "/" in name and not any(file_exists(name, file) for file in _WEIGHTS)
    return False


def weightless(name: str) -> TailwiseError:
    return TailwiseError(
        f"Backbone '{name}' has no weights in a form that tailwise reads (safetensors or "
        "PyTorch). Choose another --backbone, or add --mode full --no-pretrained."
    )


def unsupported(name: str, reason: str) -> TailwiseError:
    return TailwiseError(
        f"Backbone '{name}' is not supported: {reason}. Try facebook/dinov2-small."
    )


def explained(name: str, error: Exception) -> TailwiseError:
    """Three libraries and their HTTP client stand behind a failure, each with its own errors."""
    from huggingface_hub import errors

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in _causes(error))

    if caused_by(errors.GatedRepoError):
        return TailwiseError(
            f"Backbone '{name}' is gated: its authors must grant you access. Ask for it on the "
            "model's Hugging Face page, then log in with `hf auth login`."
        )
    if caused_by(errors.RepositoryNotFoundError, errors.HFValidationError):
        return TailwiseError(
            f"There is no backbone '{name}', in a folder or on the Hub. Check its name, or if it "
            "is private, log in with `hf auth login`."
        )
    if not is_local(name) and caused_by(OSError, errors.HTTPError):  # type: ignore[attr-defined]
        return TailwiseError(
            f"Cannot download backbone '{name}' ({first_line(error)}). Check its name and your "
            "connection, or give --backbone a local folder with config.json and the weights."
        )
    return TailwiseError(
        f"Cannot load backbone '{name}' ({first_line(error)}). If its files are damaged, "
        "download them again; otherwise choose another --backbone."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
