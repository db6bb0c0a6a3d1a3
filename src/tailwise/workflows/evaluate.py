"""tailwise evaluate"""

from collections.abc import Mapping, Sequence
from typing import Any

from tailwise import console
from tailwise.config import data_options
from tailwise.data import run_folder
from tailwise.data.manifest import Entry, Manifest
from tailwise.data.reading import UNKNOWN_CLASS, read_test_data
from tailwise.data.spreadsheet import read_csv
from tailwise.errors import explain_exhaustion
from tailwise.files import PathLike


def evaluate(
    run: PathLike,
    data: PathLike,
    *,
    prior: PathLike | Mapping[str, float] = "balanced",
    only: Sequence[str] | None = None,
    abstain: bool = False,
    device: str = "auto",
    precision: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Score a model on DATA's test split, else its val split, else all of it.

    Returns the fields of metrics.json. With `only`, images of other classes are left out; with
    `abstain`, an image that gets no answer counts as missed.
    """
    from tailwise.decisions.assessment import Assessment, Part, sample_scores
    from tailwise.decisions.decision import thresholds_of
    from tailwise.inference.priors import read_prior
    from tailwise.models.hardware import pick_device, uses_bf16
    from tailwise.models.model_file import load_model
    from tailwise.training.engine import Engine
    from tailwise.training.extraction import cached_features_of

    reading, place = data_options(options), pick_device(device)
    engine, model = Engine.alone(place, uses_bf16(precision, place)), load_model(run)
    chosen = read_prior(model, prior, only, reading.encoding)
    if abstain:
        thresholds_of(model)
    possible = read_prior(model, "balanced", only).log.isfinite()
    classes = dict.fromkeys(
        name for name, kept in zip(model.classes, possible, strict=True) if kept
    )
    manifest = read_test_data(data, reading, classes)
    _list_skipped(manifest)
    entries = manifest.used()
    if seen := _trained_on(run, entries):
        console.warn(f"The model trained on {seen:,} of these images, so the scores flatter it.")

    with explain_exhaustion():
        parts = [Part(model.scorer, cached_features_of(model.backbone, entries, engine), entries)]
    if chosen.pending:
        chosen = chosen.estimated_from(model, sample_scores(model, parts)[0])
    return Assessment(model, parts, chosen).metrics(entries[0].split, abstain)


def _list_skipped(manifest: Manifest) -> None:
    unknown = sorted({entry.label for entry in manifest.entries if entry.reason == UNKNOWN_CLASS})
    if unknown:
        console.warn(
            f"Not scored, since the model cannot answer them: {console.some_of(unknown, 20)}."
        )
    for entry in manifest.entries:
        if entry.reason not in ("", UNKNOWN_CLASS):
            console.warn(f"Skipped {entry.path}: {entry.reason}.")


def _trained_on(run: PathLike, entries: list[Entry]) -> int:
    """How many of the files the run's manifest, if it is at hand, shows in training."""
    manifest = run_folder.current(run) / run_folder.MANIFEST
    rows = read_csv(manifest) if manifest.is_file() else ()
    digests = {row.get("digest") for row in rows if row.get("split") == "train"}
    return sum(entry.digest in digests for entry in entries)
