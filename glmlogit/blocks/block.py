"""A block of rows. Every likelihood, score and information is a sum over blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Array, Matrix, stack


@dataclass(frozen=True, slots=True)
class Block:
    """A design matrix and what else is known of each of its rows.

    Attributes
    ----------
    response
        The share of events, or a class code.
    weights
        The weight in the likelihood: `counts` times any sampling weight. None is 1.
    counts
        How many single observations the row stands for. None is 1.
    trials
        Those in one of its `counts / trials` identical copies. None is 1.
    groups
        The matched set. A set's rows are adjacent and in one block.
    clusters, second_clusters, strata
        Codes that hold across blocks.
    origins
        In a resample, the unit of the original that the row copies. Folds keep copies together.
    replicates
        A column for each of a survey's replicates: what it multiplies the weight by.
    times
        When the row was observed.
    groupings
        A column for each grouping of the random terms: the code of the row's group.
    random
        A column for each random effect: what that effect multiplies.
    mask
        Under separation, which outcomes of the row are predicted with certainty.
    """

    matrix: Matrix
    response: Array
    weights: Array | None = None
    counts: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    clusters: Array | None = None
    second_clusters: Array | None = None
    strata: Array | None = None
    origins: Array | None = None
    trials: Array | None = None
    replicates: Array | None = None
    times: Array | None = None
    groupings: Array | None = None
    random: Array | None = None
    mask: Array | None = None

    def __len__(self) -> int:
        return len(self.matrix)

    def weighted(self, values: Array) -> Array:
        """Multiply per-row values by the weights."""
        return values if self.weights is None else values * self.weights

    def sampling_weights(self) -> Array:
        """Return the weight of one single observation in each row."""
        weights = self.weighted(np.ones(len(self)))
        return weights if self.counts is None else weights / self.counts

    def copies(self) -> Array:
        """Return how many independent, identical rows each one stands for."""
        if self.counts is None:
            return np.ones(len(self))
        return self.counts if self.trials is None else self.counts / self.trials

    def squared_weights(self) -> Array:
        """Return the sum of the squared weights of those copies."""
        return self.weighted(self.weighted(1 / self.copies()))

    def predictor(self, coefficients: Array) -> Array:
        """Return Xb plus the offset."""
        product = self.matrix.times(coefficients)
        return product if self.offset is None else product + self.offset

    def take(self, rows: Array | slice) -> Block:
        """Select rows by position; a slice copies nothing."""
        known = {name: values[rows] for name, values in self._per_row().items()}
        return Block(self.matrix.take(rows), **known)

    def set_starts(self) -> Array:
        """Return where each matched set begins; without sets each row is its own."""
        return self.sets()[0]

    def sets(self) -> tuple[Array, Array]:
        """Return each matched set's first row and its number of rows."""
        is_edge = np.ones(len(self) + 1, bool)
        if self.groups is not None:
            is_edge[1:-1] = self.groups[1:] != self.groups[:-1]
        edges = is_edge.nonzero()[0]
        return edges[:-1], edges[1:] - edges[:-1]

    def split(self, size: int) -> list[Block]:
        """Cut into even blocks of about this many rows, between matched sets."""
        cuts = np.linspace(0, len(self), -(-len(self) // size) + 1).astype(int)
        if self.groups is not None:
            starts = np.append(self.set_starts(), len(self))
            cuts = np.unique(starts[np.searchsorted(starts, cuts)])
        return [self.take(slice(cuts[k], cuts[k + 1])) for k in range(len(cuts) - 1)]

    def for_threads(self) -> list[Block]:
        """Cut a sample into blocks for threads, if it is wide enough to pay for them."""
        return self.split(2**11) if len(self.matrix.dense) > 64 else [self]

    def thinned(self, share: float, seed: int) -> Block:
        """Keep a share of the rows, or of the matched sets, spread over the whole block."""
        units = len(self) if self.groups is None else len(self.set_starts())
        count = min(units, int(np.ceil(share * units)))
        # One unit at random from each stretch: a fixed stride would resonate with paired rows.
        edges = np.arange(count + 1) * units // max(count, 1)
        chosen = np.random.default_rng(seed).integers(edges[:-1], edges[1:])
        if self.groups is None:
            return self.take(chosen)
        wanted = np.bincount(chosen, minlength=units)
        return self.take(np.flatnonzero(np.repeat(wanted, self.sets()[1])))

    def _per_row(self) -> dict[str, Array]:
        known = ((name, getattr(self, name)) for name in _PER_ROW)
        return {name: values for name, values in known if values is not None}


_PER_ROW = tuple(field.name for field in fields(Block))[1:]


def rows_of(starts: Array, sizes: Array) -> Array:
    """Return the rows of these sets, one set after another."""
    rows: Array = np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    return rows


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether rows that share an `inner` code always share an `outer` one."""
    homes = np.zeros(int(inner.max(initial=0)) + 1, outer.dtype)
    homes[inner] = outer
    return bool((homes[inner] == outer).all())


def concatenate(blocks: Sequence[Block]) -> Block:
    """Join blocks of one design."""
    if len(blocks) == 1:
        return blocks[0]
    known: dict[str, Any] = {
        name: np.concatenate([getattr(block, name) for block in blocks])
        for name in blocks[0]._per_row()
    }
    return Block(stack([block.matrix for block in blocks]), **known)


def block_rows(matrix: Matrix, parameters: int, n_rows: int) -> int:
    """Choose a block's rows: few enough for the cache, yet worth adding a p × p matrix for."""
    if matrix.indicators and parameters > 4 * len(matrix.dense) + 64:
        return max(2**15, parameters**2 // 20)
    # Threads each hold a copy of a block, so smaller data get smaller blocks.
    cells = np.clip(n_rows * parameters // 12, 2**18, 2**20)
    return int(max(min(cells // max(parameters, 1), 2**16), 2048, 2 * parameters))
