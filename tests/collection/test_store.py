import multiprocessing
import os
import time

import numpy as np
import pytest
from shortcuts import posix_only

from tailwise import TailwiseError
from tailwise.collection.features import store
from tailwise.collection.features.store import FeatureStore


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path))
    return tmp_path / "store"


def rows(numbers, width=4):
    return {str(number): np.full(width, number, np.float32) for number in numbers}


def found(numbers, spec="a", width=4):
    """The numbers that the store has. Each must come with its own row."""
    got = FeatureStore(spec, width).get([str(number) for number in numbers])
    assert all(row.tolist() == [int(key)] * width for key, row in got.items())
    return sorted(map(int, got))


def test_rows_are_found_under_their_own_spec_alone():
    FeatureStore("a", 4).put(rows([1, 2]))
    FeatureStore("b", 2).put(rows([2, 3], 2))
    FeatureStore("a", 4).put(rows([5]))
    assert (found(range(9)), found(range(9), "b", 2)) == ([1, 2, 5], [2, 3])


def test_the_least_recently_used_goes_first(cache, monkeypatch):
    clock = iter(range(100))
    monkeypatch.setattr(store.time, "time", lambda: next(clock))
    monkeypatch.setenv("TAILWISE_STORE_GB", "50e-9")
    for number in range(3):
        FeatureStore("a", 4).put(rows([number]))
    assert found([0]) == [0]
    FeatureStore("a", 4).put(rows([3]))
    assert found(range(4)) == [0, 2, 3]
    assert sum(file.stat().st_size for file in cache.glob("*.f32")) == 48


@pytest.mark.parametrize("limit", ["big", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, limit):
    monkeypatch.setenv("TAILWISE_STORE_GB", limit)
    with pytest.raises(TailwiseError, match="TAILWISE_STORE_GB"):
        FeatureStore("a", 4)


@pytest.mark.parametrize(
    ("name", "damage", "left"),
    [
        ("1.f32", lambda data: data[:20], [1]),
        ("1.f32", lambda data: bytes(16) + data[16:], [2]),
        ("1.f32", lambda data: b"", []),
        ("index.sqlite", lambda data: b"x" * len(data), []),
    ],
)
def test_damage_loses_rows_but_never_changes_one(cache, name, damage, left):
    FeatureStore("a", 4).put(rows([1, 2]))
    (cache / name).write_bytes(damage((cache / name).read_bytes()))
    assert found([1, 2]) == left
    FeatureStore("a", 4).put(rows([1, 2]))
    assert found([1, 2]) == [1, 2]


def test_a_segment_that_is_evicted_while_it_is_read_costs_only_its_rows(cache, monkeypatch):
    """Emptying a mapped file ends the process with SIGBUS, as deleting one does on NFS."""
    FeatureStore("a", 4096).put(rows([1, 2, 3], 4096))
    checksum = store.zlib.crc32

    def evicting(row):
        os.truncate(cache / "1.f32", 0)
        return checksum(row)

    monkeypatch.setattr(store.zlib, "crc32", evicting)
    assert found([1, 2, 3], width=4096) == [1]


def test_a_cache_that_cannot_be_written_costs_one_warning(cache, capsys):
    cache.write_text("a file in the way")
    FeatureStore("a", 4).put(rows([1]))
    assert found([1]) == []
    assert capsys.readouterr().err.count("TAILWISE_CACHE") == 1


def write_for_ever(first, done):
    for number in range(first, 10_000, 3):
        FeatureStore("a", 4).put(rows([number]))
        done.value = number


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_writers_that_share_it_and_are_killed_lose_no_finished_row():
    context = multiprocessing.get_context("fork")
    done = [context.RawValue("i", -1) for _ in range(3)]
    writers = [context.Process(target=write_for_ever, args=job) for job in enumerate(done)]
    for writer in writers:
        writer.start()
    for writer, last in zip(writers, done, strict=True):
        while last.value < 12 and writer.is_alive():
            time.sleep(0.001)
        os.kill(writer.pid, 9)
        writer.join()
    finished = {n for first, last in enumerate(done) for n in range(first, last.value + 1, 3)}
    FeatureStore("a", 4).put(rows([-1]))
    assert {-1, *range(13), *finished} <= set(found(range(-1, 9_999)))
