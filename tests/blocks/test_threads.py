"""The user's thread limits are respected, and are theirs again after a fit."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from glmlogit.blocks import threads
from glmlogit.blocks.threads import one_blas_thread


def limits():
    return {
        library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()
    }


needs_threads = pytest.mark.skipif(max(limits(), default=1) < 2, reason="needs a threaded BLAS")


@needs_threads
def test_another_thread_can_set_limits_afterwards():
    def limited():
        with threadpool_limits(1):
            return limits()

    with one_blas_thread():
        assert limits() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}


@needs_threads
def test_limits_come_back_when_the_first_of_two_fits_ends_first():
    before, entered, left = limits(), threading.Event(), threading.Event()

    def second():
        with one_blas_thread() as allowed:
            entered.set()
            left.wait()
        return allowed

    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            other = pool.submit(second)
            entered.wait()
        left.set()
        assert other.result() == min(before)
        assert limits() == before


def test_limits_come_back_after_an_error():
    before = limits()
    with pytest.raises(ZeroDivisionError), one_blas_thread(), one_blas_thread():
        raise ZeroDivisionError
    assert limits() == before


@pytest.mark.parametrize(
    ("setting", "expected"), [("1", 1), ("2,1", 2), ("64", 3), ("", 3), ("0", 3), ("many", 3)]
)
def test_without_a_blas_the_environment_and_the_affinity_decide(setting, expected, monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5}, raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    with one_blas_thread() as allowed:
        assert allowed == expected
