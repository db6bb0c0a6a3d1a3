"""How often a large photo is opened and decoded, and what a GPU waits for."""

import threading
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile

import tailwise
from tailwise.collection.features import chunk_encoding
from tailwise.collection.features.extraction import extract
from tailwise.config import resolve
from tailwise.data.previews import PREVIEW_SIDE, preview
from tailwise.learning.torch_encoder import TorchEncoder, new_backbone, usual_readout

SIZE = (1400, 1100)


def write_photo(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    blobs = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    Image.fromarray(blobs).resize(SIZE).save(path)
    return str(path)


@pytest.fixture
def decodes(monkeypatch):
    """Counts Pillow's own decodings of large pictures, by whatever way they were asked for."""
    counts, load = Counter(), ImageFile.ImageFile.load

    def counted(self):
        counts["large"] += bool(self.tile) and max(self.size) * self.decoderconfig[0] > 1000
        return load(self)

    def noted(self):
        self.decoderconfig = self.decoderconfig or (1, 0)
        return counted(self)

    monkeypatch.setattr("PIL.JpegImagePlugin.JpegImageFile.load", noted)
    return counts


@pytest.mark.parametrize("command", ["train", "inspect"])
def test_each_photo_is_decoded_once(command, decodes, tiny_vit, tmp_path, monkeypatch):
    monkeypatch.setattr("tailwise.data.previews._SLOTS", 2**60)  # so that no two share one
    monkeypatch.setattr("tailwise.report.classes._LARGE", (PREVIEW_SIDE, 10**6))
    for number in range(12):
        write_photo(tmp_path / f"data/{'ab'[number % 2]}/{number}.jpg", number)
    if command == "inspect":
        tailwise.inspect(tmp_path / "data", out=tmp_path / "out")
    else:
        tailwise.train(
            tmp_path / "data", tmp_path / "out", backbone=tiny_vit, image_size=16, device="cpu"
        )
    assert 12 <= decodes["large"] <= 12 + 4 * (command == "train")  # and the explained answers


def test_a_preview_is_never_of_another_file_or_of_an_earlier_content(tmp_path, monkeypatch):
    monkeypatch.setattr("tailwise.data.previews._SLOTS", 1)
    first, second = (write_photo(tmp_path / f"{seed}.jpg", seed) for seed in (0, 1))
    made = [preview(path).tobytes() for path in (first, first, second, first)]
    assert made[0] == made[1] == made[3] != made[2]
    assert preview(write_photo(tmp_path / "0.jpg", 1)).tobytes() == made[2]


def test_a_gpu_encodes_while_other_chunks_are_hashed_and_stored(data, tiny_vit, monkeypatch):
    readout = usual_readout(new_backbone(resolve({"backbone": tiny_vit, "image_size": 12})))
    jobs = [(str(path), path) for path in sorted(data.glob("test/*/*"))]
    plain = TorchEncoder(readout, False, torch.device("cpu"), stored=False)
    expected = np.concatenate([chunk.features for chunk in extract(plain, jobs, chunk=7)])
    threads, hash_files = set(), chunk_encoding.identities
    monkeypatch.setattr(
        chunk_encoding, "identities", lambda p: threads.add(threading.get_ident()) or hash_files(p)
    )
    monkeypatch.setattr(TorchEncoder, "is_on_gpu", True)
    encoder = TorchEncoder(readout, False, torch.device("cpu"), stored=True)
    for computed in (len(jobs), 0):
        chunks = list(extract(encoder, jobs, chunk=7))
        assert [item for chunk in chunks for item in chunk.items] == [path for _, path in jobs]
        assert np.array_equal(np.concatenate([chunk.features for chunk in chunks]), expected)
        assert sum(chunk.computed for chunk in chunks) == computed
    assert threading.get_ident() not in threads
