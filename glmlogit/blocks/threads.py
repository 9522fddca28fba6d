"""Running a function over blocks on threads, within the user's own thread limit."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# From this many parameters, a factorisation gains more from threads than it loses.
THREADED_LAPACK = 2000
# Shorter columns spend their time in Python, under the GIL; smaller tasks in being handed over.
LONG_COLUMN, TASK_CELLS = 2**14, 2**20


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _Hold:
    """The process-wide BLAS limit, counted so that overlapping fits restore it once."""

    lock = threading.Lock()
    holders = 0
    limiter: Any = None
    threads = 1


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that the user had allowed it."""
    with _Hold.lock:
        if not _Hold.holders:
            allowed = [library.num_threads for library in _blas().lib_controllers]
            _Hold.threads = min(allowed, default=os.cpu_count() or 1)
            _Hold.limiter = _blas().limit(limits=1)
        _Hold.holders += 1
    try:
        yield _Hold.threads
    finally:
        with _Hold.lock:
            _Hold.holders -= 1
            if not _Hold.holders:
                _Hold.limiter.restore_original_limits()


def calm_blas(size: int) -> AbstractContextManager[object]:
    """Hold BLAS to one thread through a whole computation, unless its matrices are very large.

    numpy and scipy each bring a pool whose threads spin after a call. Alternating between them,
    or with our own threads, can take several times as long as using neither.
    """
    return one_blas_thread() if size < THREADED_LAPACK else nullcontext()


def in_order(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield the function's results in the items' order, with few of them waiting at once."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    with one_blas_thread() as threads:
        if threads == 1:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(threads, "glmlogit") as pool:
            waiting: deque[Future[Result]] = deque()
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 4 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()


def by_column(function: Callable[[Item], Result], items: Sequence[Item], rows: int) -> list[Result]:
    """Do light work on columns of this length: on threads, in tasks that are long enough to pay."""
    step = -(-TASK_CELLS // max(rows, 1))
    if rows < LONG_COLUMN or len(items) <= step:
        return list(map(function, items))
    tasks = [items[first : first + step] for first in range(0, len(items), step)]
    return [
        one for found in in_order(lambda task: list(map(function, task)), tasks) for one in found
    ]
