import numpy as np
import pytest
from helpers import write_folder

from tailwise.collection.features.encoder import Encoded, Encoder
from tailwise.collection.features.encodings import Encodings, room_for_tokens
from tailwise.collection.features.extraction import extract


class Levels(Encoder):
    """Its tokens are an odd number of values, and much larger than its features."""

    image_size, resize, precision, widths, key = 16, "whole", "float32", (3,), "levels"

    def __init__(self):
        self.grids = {1: (9, 85)}

    def run(self, load, items):
        for pixels in map(load, items):
            yield Encoded(pixels.mean((1, 2)), {1: pixels.ravel()[:765].reshape(9, 85) // 16})


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "cache"))
    return [(path, None) for path in sorted(write_folder(tmp_path, {"ant": 60}).glob("ant/*"))]


def test_tokens_come_back_from_the_store_as_they_were(jobs):
    (first,), (second,) = (extract(Levels(), jobs, with_tokens=True) for _ in range(2))
    assert (first.computed, second.computed) == (60, 0)
    np.testing.assert_array_equal(*([t[1] for t in chunk.tokens] for chunk in (first, second)))


def test_a_pass_that_does_not_fit_keeps_its_first_tokens_and_all_its_features(jobs, monkeypatch):
    monkeypatch.setenv("TAILWISE_STORE_GB", "0.000015")
    room = room_for_tokens(Levels())
    assert 10 < room < 30
    for _ in range(2):
        computed = [chunk.computed for chunk in extract(Levels(), jobs, chunk=1, with_tokens=True)]
    assert computed == [0] * room + [1] * (60 - room)
    assert not sum(chunk.computed for chunk in extract(Levels(), jobs))


def test_tokens_do_not_push_out_features(jobs, monkeypatch):
    monkeypatch.setenv("TAILWISE_STORE_GB", "0.000015")
    store, encoded = Encodings(Levels()), Encoded(np.ones(3), {1: np.ones((9, 85), np.uint8)})
    for key in range(80):
        store.put({str(key): encoded}, tokens=True)
    keys = [str(key) for key in range(80)]
    assert len(store.get(keys)) == 80
    assert 20 < len(store.get(keys, tokens=True)) < 30
