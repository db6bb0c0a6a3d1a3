"""SigLIP 2 (Tschannen et al. 2025), whose vectors for images and for texts share one space."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import transformers

from tailwise.arrays import Floats, normalize, slices
from tailwise.collection.features.store import FeatureStore
from tailwise.config import resolve
from tailwise.errors import TailwiseError, first_line
from tailwise.learning.backbones.backbone import Backbone
from tailwise.learning.backbones.catalog import create_backbone
from tailwise.learning.backbones.from_transformers import quiet

NAME, WIDTH = "google/siglip2-base-patch16-224", 768
_TOKENS = 64  # it was trained on lower-case texts that were padded to this length
_TEXTS_AT_ONCE = 64


def image_tower() -> Backbone:
    """Return the backbone whose output is to be compared with `text_vectors`."""
    return create_backbone(resolve({"backbone": NAME}))


def text_vectors(names: Sequence[str]) -> Floats:
    """Return a unit vector for each class name or description. They are kept in the store."""
    prompts = [f"this is a photo of {name.replace('_', ' ').lower()}." for name in names]
    keys = [hashlib.sha256(p.encode(errors="replace")).hexdigest()[:32] for p in prompts]
    store, rows = FeatureStore(f"texts-{NAME}", WIDTH), list[Floats]()
    for some in slices(len(keys), _TEXTS_AT_ONCE):
        found = store.get(keys[some])
        if new := {k: p for k, p in zip(keys[some], prompts[some], strict=True) if k not in found}:
            computed = dict(zip(new, _encode([*new.values()]), strict=True))
            store.put(computed)
            found |= computed
        rows += [found[key] for key in keys[some]]
    return normalize(np.array(rows, np.float32).reshape(-1, WIDTH))


def _encode(prompts: list[str]) -> Floats:
    tokenizer, network = _text_tower()
    tokens = tokenizer(
        prompts, padding="max_length", max_length=_TOKENS, truncation=True, return_tensors="pt"
    )
    with torch.no_grad():
        return np.asarray(network(input_ids=tokens["input_ids"]).pooler_output.numpy())


@cache
def _text_tower() -> tuple[Any, Any]:
    try:
        with quiet():
            tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
            return tokenizer, transformers.SiglipTextModel.from_pretrained(NAME).eval()
    except OSError as error:
        raise TailwiseError(
            f"{NAME} could not be downloaded ({first_line(error)}). Check the connection."
        ) from error
