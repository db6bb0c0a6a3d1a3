import threading

import numpy as np
import pytest
import torch
from scipy.stats import rankdata
from threadpoolctl import threadpool_info

from tailwise import console, cores
from tailwise.arrays import ranks_of


@pytest.fixture(autouse=True)
def _many_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")


def test_tasks_overlap_on_a_bounded_number_of_threads_and_keep_their_order():
    together = threading.Barrier(cores.MOST_SIDE_BY_SIDE)

    def task(number):
        together.wait(60)
        inner = cores.side_by_side(lambda _: threading.get_ident(), range(3))
        assert inner == [threading.get_ident()] * 3
        return number, threading.get_ident()

    numbers, threads = zip(*cores.side_by_side(task, range(30)), strict=True)
    assert numbers == tuple(range(30))
    assert (threads[0], len(set(threads))) == (threading.get_ident(), cores.MOST_SIDE_BY_SIDE)


def test_each_task_has_one_thread_and_the_caller_gets_its_own_back():
    def threads(_):
        blas = [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]
        return max(torch.get_num_threads(), *blas)

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert cores.side_by_side(threads, range(8)) == [1] * 8
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_an_interruption_ends_the_other_tasks():
    started, before = threading.Barrier(2), threading.active_count()

    def task(number):
        started.wait(60)
        if number == 0:
            raise KeyboardInterrupt
        with console.progress("Endless", 1) as advance:
            while True:
                advance(0)

    with pytest.raises(KeyboardInterrupt):
        cores.side_by_side(task, range(2))
    assert threading.active_count() <= before


def test_a_helpers_error_reaches_the_caller():
    started = threading.Barrier(2)
    with pytest.raises(ZeroDivisionError):
        cores.side_by_side(lambda n: (started.wait(60), 1 / n), [1, 0])


def test_a_quota_counts_for_more_than_the_machine(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib treats it as it does a cgroup's quota
    monkeypatch.setattr(cores, "allowed_cores", cores.allowed_cores.__wrapped__)
    assert cores.core_count() == 1


def test_ranks_are_scipys():
    values = np.random.default_rng(0).integers(0, 20, 50).astype(np.float32)
    assert ranks_of(values).tolist() == rankdata(values).tolist()
