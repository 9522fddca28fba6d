"""The rows of a mixed model, cut into pieces that share no group."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmlogit.blocks.block import Block, is_nested
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.sparse import rows_in_use
from glmlogit.engine.linalg import Linear
from glmlogit.families.covariance import Covariance

# The rows in a piece, each of which is evaluated at many nodes.
ROWS = 2**15
# The effects outside the largest grouping make a dense matrix. Where the groups nest, pieces are
# cut small enough to have about this many of them.
DENSE_EFFECTS = 128


class Part(NamedTuple):
    """One grouping within a piece.

    Attributes
    ----------
    effects
        The places of its effects in the `Covariance`.
    groups, codes
        The model's code of each group that is present, and each row's place among those.
    start
        Where its effects begin among all those of the piece. They are listed group by group.
    """

    grouping: int
    effects: Array
    groups: Array
    codes: Array
    start: int

    @property
    def span(self) -> slice:
        """The places of its effects among all those of the piece."""
        return slice(self.start, self.start + len(self.groups) * len(self.effects))

    def by_group(self, values: Array) -> Array:
        """Take its share of values for all the effects, with a row for each group."""
        return values[self.span].reshape(len(self.groups), len(self.effects), *values.shape[1:])

    def block(self, matrices: Array) -> Array:
        """Take its rows and columns of matrices over the effects of the `Covariance`."""
        return matrices[..., self.effects[:, None], self.effects]


@dataclass(frozen=True)
class Piece:
    """Rows of whole groups, in the order that `arranged` gave them.

    Attributes
    ----------
    block, events
        The rows, and the binary events that their likelihood is made of.
    columns
        For each effect of the `Covariance`, what it multiplies in each event.
    parts
        The groupings. The first is the largest, and its groups' rows are adjacent.
    """

    block: Block
    events: Block
    columns: Array
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, block: Block, events: Block, covariance: Covariance, order: list[int]) -> Piece:
        """Index the groups of some rows, with the groupings in this `order`."""
        assert events.groupings is not None and events.random is not None
        parts: list[Part] = []
        for k in order:
            groups, codes = _compact(events.groupings[:, k], is_sorted=not parts)
            start = parts[-1].span.stop if parts else 0
            parts.append(Part(k, covariance.by_grouping[k], groups, codes, start))
        return cls(block, events, covariance.columns(events.random), tuple(parts))

    @property
    def size(self) -> int:
        """The number of effects, over all groups."""
        return int(self.parts[-1].span.stop)

    @cached_property
    def places(self) -> Array:
        """For each of the `columns`, the place of each event's own effect."""
        places = np.empty(self.columns.shape, np.intp)
        for part in self.parts:
            count = len(part.effects)
            places[part.effects] = part.start + count * part.codes + np.arange(count)[:, None]
        return places

    @cached_property
    def design(self) -> sparse.csr_array:
        """The matrix Z, which has a row for each event and a column for each effect."""
        count, rows = self.columns.shape
        entries = self.columns.T.ravel(), self.places.T.ravel(), count * np.arange(rows + 1)
        return sparse.csr_array(entries, (rows, self.size))

    @cached_property
    def transposed(self) -> sparse.csc_array:
        """The transpose of the `design`."""
        return self.design.T

    def design_rows(self, events: Array) -> tuple[Array, Linear]:
        """Return the fixed columns that some events use, and a contiguous row for each event."""
        if not (matrix := self.events.matrix).indicators:
            return matrix.dense_columns, np.ascontiguousarray(matrix.dense.T[events])
        columns, rows = rows_in_use(matrix.take(events))
        return columns, rows if sparse.issparse(rows) else np.ascontiguousarray(rows)

    def mapped(self, matrix: Array, values: Array) -> Array:
        """Multiply each group's values by its grouping's block of a matrix, such as L."""
        if len(self.parts) == len(matrix):
            return np.asarray((values.T * matrix.diagonal()[self._effect_at]).T)
        products = (
            np.einsum("ab,gb...->ga...", part.block(matrix), part.by_group(values))
            for part in self.parts
        )
        return np.concatenate([own.reshape(-1, *values.shape[1:]) for own in products])

    @cached_property
    def _effect_at(self) -> Array:
        return np.concatenate([np.tile(part.effects, len(part.groups)) for part in self.parts])

    def outer(self, first: Array, second: Array) -> Array:
        """Sum the outer product of two sets of values over the groups of each grouping."""
        total = np.zeros((len(self.columns),) * 2)
        for part in self.parts:
            own = part.by_group(first).T @ part.by_group(second)
            total[part.effects[:, None], part.effects] = own
        return total


def _compact(codes: Array, is_sorted: bool) -> tuple[Array, Array]:
    """Return the codes that occur, and each row's place among them."""
    if is_sorted:
        is_first = np.append(True, codes[1:] != codes[:-1])
        return codes[is_first], is_first.cumsum() - 1
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[codes]


class Arrangement(NamedTuple):
    """Blocks of rows that share no group.

    Attributes
    ----------
    order
        The groupings, from the one with the most effects to the one with the fewest.
    is_nested
        Whether each grouping in that order lies within the next.
    """

    blocks: list[Block]
    order: list[int]
    is_nested: bool


def arranged(block: Block, covariance: Covariance) -> Arrangement:
    """Sort rows by their groups, and cut them wherever no group is split."""
    assert block.groupings is not None
    codes = np.ascontiguousarray(block.groupings.T)
    counts = [int(np.count_nonzero(np.bincount(own))) for own in codes]
    sizes = {k: counts[k] * len(own) for k, own in enumerate(covariance.by_grouping) if len(own)}
    order = sorted(sizes, key=lambda k: -sizes[k])
    top = min(order, key=counts.__getitem__)
    has_top = all(is_nested(codes[k], codes[top]) for k in order if k != top)
    around = [k for k in order[1:] if is_nested(codes[order[0]], codes[k])]
    keys = [order[0], *sorted(around, key=lambda k: (k == top, -counts[k]))]
    block = block.take(np.lexsort(codes[keys]))
    if not has_top:
        return Arrangement([block], order, False)
    assert block.groupings is not None
    rest = max(sum(sizes.values()) - sizes[order[0]], 1)
    rows = min(ROWS, -(-len(block) * DENSE_EFFECTS // rest))
    blocks = replace(block, groups=block.groupings[:, top]).split(rows)
    steps = pairwise(order)
    return Arrangement(blocks, order, all(is_nested(codes[k], codes[j]) for k, j in steps))
