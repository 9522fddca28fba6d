"""Sources apply a pure function to each block and combine the results in a fixed order."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np

from glmlogit.blocks.block import Block, concatenate
from glmlogit.blocks.threads import in_order
from glmlogit.progress import progress

Item_co = TypeVar("Item_co", covariant=True)
Result = TypeVar("Result")


def add(first: Any, second: Any) -> Any:
    """Add two results: numbers, arrays, lists, None, or tuples of those."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    return None if first is None else first + second


def chain(functions: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    """Apply functions one after another."""
    # Trial steps overflow harmlessly, and numpy's error state is per thread, so it is set here.
    with np.errstate(all="ignore"):
        for function in functions:
            item = function(item)
    return item


class Source(ABC, Generic[Item_co]):
    """Blocks of rows, wherever they live. Only a source knows about threads or Dask."""

    # The number of rows in all blocks.
    n_rows: int
    # Whether a pass costs only its arithmetic, rather than reading the data.
    in_memory: bool

    @abstractmethod
    def map(self, function: Callable[[Item_co], Result]) -> Source[Result]:
        """Transform the blocks lazily: the function runs again in every pass."""

    @abstractmethod
    def keep(self, function: Callable[[Item_co], Result]) -> Source[Result]:
        """Transform the blocks once and store the results if in memory; else as `map` does."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Item_co], Result],
        combine: Callable[[Any, Any], Any] = add,
    ) -> Result:
        """Make one pass: apply the function to each block and combine the results in order."""

    @abstractmethod
    def sample(self, size: int) -> Source[Item_co]:
        """Return about this many rows, spread over all blocks, as a source of one block."""

    def gather(self) -> list[Item_co]:
        """Return all blocks as a list, in this process."""
        return self.reduce(lambda block: [block])


@dataclass(frozen=True)
class MemorySource(Source[Item_co]):
    """Blocks held in memory and visited on threads."""

    items: Sequence[Any]
    n_rows: int
    steps: tuple[Callable[[Any], Any], ...] = ()
    samples: dict[int, Block] = field(default_factory=dict, repr=False)
    in_memory: bool = True

    @staticmethod
    def of(*blocks: Block) -> MemorySource[Block]:
        """Hold these blocks."""
        return MemorySource(blocks, sum(map(len, blocks)))

    def map(self, function: Callable[[Item_co], Result]) -> Source[Result]:
        if len(self.items) == 1:
            return self.keep(function)
        return MemorySource(self.items, self.n_rows, (*self.steps, function), self.samples)

    def keep(self, function: Callable[[Item_co], Result]) -> Source[Result]:
        visit = functools.partial(chain, (*self.steps, function))
        return MemorySource(list(in_order(visit, self.items)), self.n_rows)

    def reduce(
        self, function: Callable[[Item_co], Result], combine: Callable[[Any, Any], Any] = add
    ) -> Result:
        visit: Callable[[Any], Result] = functools.partial(chain, (*self.steps, function))
        if len(self.items) == 1:
            return visit(self.items[0])
        found = in_order(visit, self.items)
        return functools.reduce(combine, progress(found, "Summing over rows", len(self.items)))

    def sample(self, size: int) -> Source[Item_co]:
        if len(self.items) == 1 and self.n_rows <= size:
            return self
        if size not in self.samples:
            share = size / self.n_rows
            thinned = in_order(lambda k: self.items[k].thinned(share, k), range(len(self.items)))
            self.samples[size] = concatenate(list(thinned))
        block = self.samples[size]
        return replace(
            self, items=[chain(self.steps, block)], n_rows=len(block), steps=(), samples={}
        )
