"""Running a function over blocks on threads, within the user's own thread limit."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

from glmlogit.progress import progress, silence_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

# From this many parameters, a factorisation gains more from threads than it loses.
THREADED_LAPACK = 2000
# Shorter columns spend their time in Python, under the GIL; smaller tasks in being handed over.
LONG_COLUMN, TASK_CELLS = 2**14, 2**20


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _threads_without_blas() -> int:
    """Return the thread limit where threadpoolctl finds no BLAS to ask, as with Accelerate."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        # OpenMP allows a list, whose first entry is for the outermost level.
        first = os.environ.get(name, "").partition(",")[0].strip()
        if first.isdecimal() and int(first):
            limits.append(int(first))
    return min(limits)


class _Hold:
    """While some call holds BLAS to one thread, `allowed` is the limit that the user had set."""

    lock = threading.Lock()
    allowed: int | None = None


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that the user had allowed it.

    Of calls that overlap, the first sets the limit and restores it when it ends itself. It cannot
    leave that to the last: from threadpoolctl 3.8, only the thread that set a limit can lift it.
    """
    with ExitStack() as undo:
        with _Hold.lock:
            if (allowed := _Hold.allowed) is None:
                found = [lib.num_threads for lib in _blas().lib_controllers if lib.num_threads]
                allowed = min(found) if found else _threads_without_blas()
                limit = ExitStack()
                if max(found, default=1) > 1:
                    limit.enter_context(_blas().limit(limits=1))
                _Hold.allowed = allowed
                undo.callback(_release, limit)
        yield allowed


def _release(limit: ExitStack) -> None:
    with _Hold.lock:
        _Hold.allowed = None
        limit.close()


def calm_blas(size: int) -> AbstractContextManager[object]:
    """Hold BLAS to one thread through a whole computation, unless its matrices are very large.

    numpy and scipy each bring a pool whose threads spin after a call. Alternating between them,
    or with our own threads, can take several times as long as using neither.
    """
    return one_blas_thread() if size < THREADED_LAPACK else nullcontext()


def in_order(
    function: Callable[[Item], Result], items: Sequence[Item], threaded: bool = True
) -> Iterator[Result]:
    """Yield the function's results in the items' order, with few of them waiting at once.

    Work on small arrays should not be `threaded`, since threads would only contend for the GIL.
    """
    if len(items) <= 1:
        yield from map(function, items)
        return
    with one_blas_thread() as threads:
        if threads == 1 or not threaded:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(threads, "glmlogit", silence_thread) as pool:
            waiting: deque[Future[Result]] = deque()
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 4 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()


def by_column(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    rows: int,
    description: str = "Reading columns",
    most: int | None = None,
) -> list[Result]:
    """Apply a quick function to each column, on threads only if the columns are long enough.

    A thread takes several columns at a time, but no more than `most`, so that a bar keeps moving.
    """
    step = -(-TASK_CELLS // max(rows, 1))
    found: Iterator[Result] = map(function, items)
    if rows >= LONG_COLUMN and len(items) > step:
        step = min(step, most or step)
        tasks = [items[first : first + step] for first in range(0, len(items), step)]
        found = chain.from_iterable(in_order(lambda task: list(map(function, task)), tasks))
    return list(progress(found, description, len(items)))
