"""The costly views that `--thorough` tries, and what it says of them beforehand."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from tailwise import console
from tailwise.collection.features.encoder import Encoder
from tailwise.collection.image_set import ImageSet
from tailwise.config import Options
from tailwise.learning.backbones import published, siglip
from tailwise.learning.graphs.prepared import probe_images
from tailwise.learning.learners.members import usual_side
from tailwise.learning.torch_encoder import (
    best_encoder,
    network_for,
    new_backbone,
    usual_readout,
    whole_network,
)
from tailwise.model.network import Network

LARGER_BACKBONE = "facebook/dinov2-with-registers-large"
_DOWNLOADS = {LARGER_BACKBONE: "1.2 GB", siglip.NAME: "1.5 GB"}
_LARGER_SIZE, _LEAST_DETAIL = 2, 1.25  # times --image-size
_PROBES = 16
_PREPARING = 300  # a network takes about as long to prepare as so many images take it


class Candidate(NamedTuple):
    name: str
    backbone: str
    image_size: int
    usual_cost: float  # of an image, against the default backbone's
    may_crop: bool = True
    knows_names: bool = False


class Loaded(NamedTuple):
    candidate: Candidate
    encoder: Encoder
    network: Network


def candidates(options: Options, encoder: Encoder, training: ImageSet) -> list[Candidate]:
    found = [Candidate("SigLIP 2", siglip.NAME, Options.image_size, 2.2, knows_names=True)]
    if options.backbone != LARGER_BACKBONE:
        found.append(Candidate("a larger backbone", LARGER_BACKBONE, options.image_size, 10))
    if usual_side(encoder, training) > _LEAST_DETAIL * options.image_size:
        size = _LARGER_SIZE * options.image_size
        found.append(Candidate("a larger image size", options.backbone, size, 8, may_crop=False))
    return found


def announce(tried: list[Candidate], encoder: Encoder, sampled: int, images: int) -> None:
    """Say what will be downloaded, and how long the trial and then the rest may take."""
    wanted = [f"{c.backbone} ({_DOWNLOADS[c.backbone]})" for c in tried if _must_download(c)]
    each = seconds_per_image(encoder) * sum(candidate.usual_cost for candidate in tried) / 60
    least, most = (max(1, round((_PREPARING + count) * each)) for count in (sampled, images))
    console.note(
        f"--thorough will try {console.listed([candidate.name for candidate in tried])}. "
        f"It downloads {console.listed(wanted) or 'nothing'}, and takes about "
        f"{f'{least:,} to ' if least < most else ''}{console.counted(most, 'minute')} more, or "
        "less where their features are stored."
    )


def load(candidate: Candidate, options: Options, device: torch.device) -> Loaded:
    own = replace(options, backbone=candidate.backbone, image_size=candidate.image_size)
    readout = usual_readout(siglip.image_tower() if candidate.knows_names else new_backbone(own))
    encoder = best_encoder(readout, options.precision, device).with_tokens_of(())
    network = network_for(whole_network(readout, encoder))
    if network.precision == "int8":  # that graph runs anywhere, so the far larger weights can go
        network = replace(network, weights=dict)
    return Loaded(candidate, encoder, network)


def seconds_per_image(encoder: Encoder) -> float:
    """Measure the wall time on made-up images, with all the threads that extraction uses."""
    image, started = probe_images(encoder.image_size)[2].permute(2, 0, 1), time.monotonic()
    for _ in encoder.encode(np.asarray, [image.numpy()] * _PROBES):
        pass
    return (time.monotonic() - started) / _PROBES


def _must_download(candidate: Candidate) -> bool:
    return candidate.backbone in _DOWNLOADS and not published.is_cached(candidate.backbone)
