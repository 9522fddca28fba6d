"""Working coordinates, in which a fit does not depend on a column's units or origin."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.engine.linalg import EPSILON
from glmlogit.engine.rank import Rank, find_rank, is_sound
from glmlogit.families.base import Family

# Rows enough for a median and a spread.
SURVEY_ROWS = 1024
# A residual within this many roundings of the stored values is no information. It leaves room
# for numbers that passed through text at 15 digits.
ROUNDINGS = 100
# Nor is one below this share of its column; R's glm uses the same.
RELATIVE_NOISE = 1e-11
# Rows further out than this, in spreads, count as if they were this far when rank is tested.
FAR = 100.0
# An intercept that cancels to this share of its terms is zero.
CANCELLED = 1e-12


@dataclass(frozen=True)
class Basis:
    """Turns the user's columns into working ones: centred, scaled, and without aliased columns.

    Scales are powers of two and shifts are multiples of one, so that ties stay exact. `reach` is
    a bound on each working column's absolute values, and `rounding` is the error of an entry.
    """

    shift: Array
    scale: Array
    rank: Rank
    reach: Array
    rounding: Array

    @classmethod
    def identity(cls, width: int) -> Basis:
        """Keep the columns as they are."""
        rank = Rank((), None, np.zeros(width, bool))
        return cls(np.zeros(width), np.ones(width), rank, np.ones(width), np.zeros(width))

    @property
    def width(self) -> int:
        """The number of working columns."""
        return len(self.reach)

    def without_reach(self) -> Basis:
        """Drop the bounds, which serve only a fit and give away each column's extreme value."""
        return replace(self, reach=np.ones(self.width))

    @cached_property
    def _moves(self) -> bool:
        return bool(self.shift.any() or (self.scale != 1).any())

    def __call__(self, matrix: Matrix) -> Matrix:
        if self._moves:
            dense = matrix.dense - self.shift[matrix.dense_columns, None]
            dense *= 1 / self.scale[matrix.dense_columns, None]
            parts = tuple(
                p
                if p.values is None
                else replace(p, values=p.values / self.scale[p.columns][p.codes])
                for p in matrix.indicators
            )
            matrix = Matrix(dense, matrix.dense_columns, parts, matrix.width)
        matrix = matrix.unpacked()
        for stage in self.rank.stages:
            matrix = stage(matrix)
        return matrix

    def combinations(self) -> Array:
        """Return the matrix that gives each working or vanishing column from the user's."""
        inner = self.rank.combinations
        scaled = np.diag(1 / self.scale) if inner is None else inner / self.scale[:, None]
        if self.shift.any():
            size = np.abs(scaled[0]) + np.abs(self.shift) @ np.abs(scaled)
            scaled[0] -= self.shift @ scaled
            scaled[0, self.rank.aliased & (np.abs(scaled[0]) < CANCELLED * size)] = 0
        return scaled


def to_working(family: Family, basis: Basis, block: Block) -> Block:
    """Express a block in working coordinates."""
    block = family.prepare(block)
    return replace(block, matrix=basis(block.matrix))


def pilot_rows(parameters: int) -> int:
    """Return the size of a subsample that stands in for all rows."""
    return max(2**14, 25 * parameters)


def is_large(source: Source[Block], parameters: int) -> bool:
    """Whether a subsample is worth taking."""
    return source.n_rows >= 3 * pilot_rows(parameters) or not source.in_memory


def glance(sample: Block) -> Block:
    """Thin a sample of many dense columns to the rows that a rough Gram matrix needs."""
    matrix = sample.matrix
    if len(matrix.dense) <= 64 or matrix.indicators:
        return sample
    return sample.thinned(6 * matrix.width / len(sample), 0)


@np.errstate(all="ignore")
def find_basis(family: Family, source: Source[Block], extent: Array, intercept: bool) -> Basis:
    """Centre, scale and test the rank of a design whose columns have this `Matrix.extent`."""
    width = extent.shape[1]
    large = is_large(source, family.size(width))
    sample = source.sample(pilot_rows(family.size(width)) if large else SURVEY_ROWS)
    shift, scale, rounding = sample.reduce(partial(_survey, family, extent, intercept))
    reach = np.maximum(np.abs(extent[0] + shift), np.abs(extent[1] - shift)) / scale
    basis = replace(Basis.identity(width), shift=shift, scale=scale, reach=reach, rounding=rounding)
    unweighted = partial(_for_rank, family, basis)
    if large and sample.map(unweighted).reduce(partial(_is_sound, rounding)):
        return basis
    noise = ROUNDINGS * rounding * np.sqrt(source.n_rows)
    rank = find_rank(source.map(unweighted), noise, RELATIVE_NOISE)
    if rank.combinations is None:
        return basis
    kept = np.abs(rank.combinations[:, ~rank.aliased])
    basis = Basis(shift, scale, rank, reach @ kept, (rounding + EPSILON) @ kept)
    if (np.count_nonzero(kept, axis=0) > 1).any():
        bounds = source.reduce(partial(_working_extent, family, basis), np.maximum)
        return replace(basis, reach=bounds.max(axis=0))
    return basis


def _is_sound(rounding: Array, sample: Block) -> bool:
    """Whether some rows show that the columns have full rank; first the fewest that might."""

    def shows(block: Block) -> bool:
        parts = MemorySource.of(*block.for_threads())
        gram = parts.reduce(lambda part: part.matrix.gram(part.weights))
        return is_sound(gram, ROUNDINGS * rounding * np.sqrt(len(block)))

    few = glance(sample)
    return shows(few) or (few is not sample and shows(sample))


def _working_extent(family: Family, basis: Basis, block: Block) -> Array:
    return to_working(family, basis, block).matrix.extent()


def _for_rank(family: Family, basis: Basis, block: Block) -> Block:
    """Weight rows for the rank test, so that one wild row cannot make columns look parallel."""
    matrix = to_working(family, basis, block).matrix
    if basis.reach.max(initial=0) <= FAR:
        return Block(matrix, block.response)
    return Block(matrix, block.response, (FAR / np.maximum(matrix.row_norms(), FAR)) ** 2)


def _survey(
    family: Family, extent: Array, intercept: bool, block: Block
) -> tuple[Array, Array, Array]:
    """Return each column's shift, scale and rounding error. Outliers move none of them."""
    if len(block) > 2 * SURVEY_ROWS:
        block = block.thinned(SURVEY_ROWS / len(block), 0)
    raw, matrix = block.matrix, family.prepare(block).matrix
    median, inexact = np.zeros(raw.width), np.zeros(raw.width, bool)
    median[raw.dense_columns] = np.sort(raw.dense, axis=1)[:, len(block) // 2]
    inexact[raw.dense_columns] = (raw.dense != np.rint(raw.dense)).any(axis=1)
    error = EPSILON * np.abs(median) * (inexact | (np.abs(median) > 2**53))

    columns = matrix.dense_columns
    centre = median * intercept
    centre[:1] = 0
    spread = np.zeros(raw.width)
    deviations = matrix.dense - centre[columns, None]
    spread[columns] = typical_distance(deviations, ROUNDINGS * error[columns])
    for part in matrix.indicators:
        used = part.columns[part.columns >= 0]
        own = 1 if part.values is None else typical_distance(part.values[None])[0]
        spread[used] = spread[used].clip(own)
    # A column that is constant in the sample may vary elsewhere.
    furthest = np.maximum(np.abs(extent[0] + centre), np.abs(extent[1] - centre))
    spread = np.where(spread > 0, spread, np.where(furthest > ROUNDINGS * error, furthest, 1))
    # Columns that are near enough already are left alone, which saves copying each block.
    exponent = np.round(np.log2(spread))
    scale = np.exp2(np.where(np.abs(exponent) <= 4, 0, exponent))
    # The shift is rounded so that a saved model does not reveal the median row's value.
    shift = np.round(centre / np.exp2(exponent)) * np.exp2(exponent)
    return np.where(np.abs(centre) > 8 * spread, shift, 0), scale, error / scale


def typical_distance(deviations: Array, floor: Array | float = 0, one_in: int = 10) -> Array:
    """Return each row's absolute value that one in so many exceed; by default the 90th percentile.

    Values up to the row's floor are ties and do not count. A row with nothing else gives 0.
    """
    ordered = np.sort(np.abs(deviations), axis=1)
    count = (ordered > np.reshape(floor, (-1, 1))).sum(axis=1)
    position = ordered.shape[1] - 1 - np.ceil((count - 1) / one_in).astype(int)
    return np.asarray(ordered[np.arange(len(ordered)), position] * (count > 0))
