"""A source whose blocks come from the partitions of a Dask frame. Only this module uses Dask."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from glmlogit.blocks.block import Block, concatenate
from glmlogit.blocks.source import Source, add, chain
from glmlogit.blocks.threads import one_blas_thread
from glmlogit.errors import require
from glmlogit.progress import DELAY, is_watched, progress

Item_co = TypeVar("Item_co", covariant=True)
Result = TypeVar("Result")

# Results are combined this many at a time, in a tree that does not depend on timing.
FAN_IN = 8


def is_dask(data: Any) -> bool:
    """Whether this is a Dask frame. If Dask was never imported, it is not."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


class _Task:
    """A function as one opaque node: Dask would take a dataclass or a partial apart."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def run(self, *inputs: Any) -> Any:
        return chain([lambda _: self.function(*self.arguments, *inputs)], None)


def _calls(task: _Task, inputs: Iterable[Sequence[Any]]) -> list[Any]:
    delayed = require("dask", "dask").delayed
    shared = delayed(task, traverse=False, pure=False)
    return [delayed(_Task.run, pure=False)(shared, *arguments) for arguments in inputs]


def _fold(combine: Callable[[Any, Any], Any], *results: list[Any]) -> list[Any]:
    """Combine results that each come in a list, which is empty if there were no rows."""
    present = [result for found in results for result in found]
    return [functools.reduce(combine, present)] if present else []


def _tree(leaves: list[Any], combine: Callable[[Any, Any], Any]) -> list[list[Any]]:
    levels = [leaves]
    while len(levels[-1]) > 1:
        groups = (levels[-1][k : k + FAN_IN] for k in range(0, len(levels[-1]), FAN_IN))
        levels.append(_calls(_Task(_fold, combine), groups))
    return levels


def _visit(
    expand: Callable[[int, Any], Iterable[Any]],
    steps: Sequence[Callable[[Any], Any]],
    combine: Callable[[Any, Any], Any],
    number: int,
    partition: Any,
) -> list[Any]:
    total: list[Any] = []
    for item in expand(number, partition):
        total = _fold(combine, total, [chain(steps, item)])
    return total


def _run(levels: list[list[Any]], *also: Any) -> tuple[Any, ...]:
    """Compute the top of a tree, and anything else, on whichever scheduler is the default."""
    dask, wanted = require("dask", "dask"), (levels[-1][0], *also)
    with one_blas_thread():
        if not is_watched():
            return tuple(dask.persist(*wanted))
        from tqdm import tqdm
        from tqdm.dask import TqdmCallback

        with TqdmCallback(desc="Reading", tqdm_class=tqdm, delay=DELAY, leave=False):
            steps = levels[min(1, len(levels) - 1)]
            held = dask.persist(*wanted, *steps)
        # On a cluster, persist has only started the work.
        for step in progress(held[len(wanted) :], "Reading"):
            if "distributed" in sys.modules and sys.modules["distributed"].futures_of(step):
                sys.modules["distributed"].wait(step)
        return tuple(held[: len(wanted)])


def _as_it_is(_: int, items: list[Any]) -> list[Any]:
    return items


def _first(results: list[tuple[Any, Any]]) -> list[Any]:
    return [first for first, _ in results]


def _joined(results: list[tuple[Any, list[Block]]]) -> list[Block]:
    return [concatenate(blocks) for _, blocks in results]


@dataclass(frozen=True)
class DaskSource(Source[Item_co]):
    """A source that reads the partitions anew in every pass; `expand` turns each into items."""

    partitions: Sequence[Any]
    expand: Callable[[int, Any], Iterable[Any]]
    n_rows: int = 0
    steps: tuple[Callable[[Any], Any], ...] = ()
    held_sample: Any = None
    in_memory: bool = False

    def map(self, function: Callable[[Item_co], Result]) -> Source[Result]:
        steps = (*self.steps, function)
        return DaskSource(self.partitions, self.expand, self.n_rows, steps, self.held_sample)

    def keep(self, function: Callable[[Item_co], Result]) -> Source[Result]:
        return self.map(function)

    def reduce(
        self, function: Callable[[Item_co], Result], combine: Callable[[Any, Any], Any] = add
    ) -> Result:
        result: Result = _run(self._levels(function, combine))[0].compute()[0]
        return result

    def sample(self, size: int) -> Source[Item_co]:
        """Return the one sample that was drawn in advance. It stays on its worker."""
        return replace(self, partitions=[self.held_sample], expand=_as_it_is)

    def reduce_and_sample(
        self,
        function: Callable[[Item_co], tuple[Result, list[Block]]],
        combine: Callable[[Any, Any], Any],
    ) -> tuple[Result, Any]:
        """Make one pass that gives a result, and a sample of blocks that stays on its worker."""
        levels = self._levels(function, combine)
        result, sample = (_calls(_Task(part), [levels[-1]])[0] for part in (_first, _joined))
        result, sample = _run([*levels, [result]], sample)
        return result.compute()[0], sample

    def _levels(
        self, function: Callable[[Item_co], Any], combine: Callable[[Any, Any], Any]
    ) -> list[list[Any]]:
        task = _Task(_visit, self.expand, (*self.steps, function), combine)
        return _tree(_calls(task, enumerate(self.partitions)), combine)


def map_frame(frame: Any, function: Callable[[Any], Any], empty: Any) -> Any:
    """Apply a function lazily to each partition; `empty` is a result without rows."""
    return frame.map_partitions(_Task(function).run, meta=empty, enforce_metadata=False)
