"""Standardising: weighted means and standard deviations, and the columns that solvers work on.

These define the penalty, so they must be exact. The engine's Basis only conditions the arithmetic,
and can make do with a sample.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.blocks.sparse import WideMatrix
from glmlogit.engine.basis import FAR, ROUNDINGS, typical_distance
from glmlogit.engine.linalg import EPSILON
from glmlogit.families.base import Family

# Rows enough to see that most of a column lies far inside its standard deviation.
GLANCE_ROWS = 64
# Cells of deviations that are held at once: they stay in the cache.
CELLS = 2**16


class Moments(NamedTuple):
    """Total weight and, by column: the mean and the sum of squares about it."""

    weight: float
    mean: Array
    squares: Array

    @classmethod
    def of(cls, block: Block) -> Moments:
        """Measure one block."""
        matrix, weights = WideMatrix.like(block.matrix), block.weighted(np.ones(len(block)))
        total, (mean, squares) = float(weights.sum()), np.zeros((2, matrix.width))
        if not total:
            return cls(total, mean, squares)
        if (entries := matrix.entries) is not None:
            squared = replace(matrix, dense=matrix.dense[:0]).squared().entries
            mean = entries.T @ weights / total
            squares = (squared.T @ weights - total * mean**2).clip(0)
        step = max(1, CELLS // len(block))
        for first in range(0, len(matrix.dense), step):
            part = slice(first, first + step)
            values, columns = matrix.dense[part], matrix.dense_columns[part]
            # Differences from a row are exact for a constant, and keep a timestamp's digits.
            deviations = values - values[:, :1]
            offset = deviations @ weights / total
            deviations -= offset[:, None]
            mean[columns] = values[:, 0] + offset
            squares[columns] = np.square(deviations, out=deviations) @ weights
        return cls(total, mean, squares)

    def merged(self, other: Moments) -> Moments:
        """Combine with other rows (Chan, Golub and LeVeque, 1979)."""
        if not self.weight:
            return other
        total, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / total
        squares = self.squares + other.squares + gap**2 * self.weight * share
        return Moments(total, self.mean + share * gap, squares)

    @property
    def deviation(self) -> Array:
        """The standard deviation with divisor n, as in glmnet; 0 if it is only rounding."""
        deviation = np.sqrt(self.squares / self.weight)
        return np.where(deviation > ROUNDINGS * EPSILON * np.abs(self.mean), deviation, 0)

    @property
    def unit(self) -> Array:
        """What standardising divides by. A constant column is divided by its own size."""
        deviation = self.deviation
        return np.where(deviation > 0, deviation, np.where(self.mean, np.abs(self.mean), 1))


@dataclass(frozen=True)
class Scaling:
    """Working columns are (x - shift) / scale.

    `spread` is their root mean square, and `idle` marks constant columns, whose slopes stay 0.
    """

    family: Family
    shift: Array
    scale: Array
    spread: Array
    idle: Array

    @classmethod
    def of(cls, family: Family, moments: Moments, intercept: bool) -> Scaling:
        """Give columns with these moments a mean square of 1."""
        slopes = np.arange(len(moments.mean)) >= intercept
        shift = np.where(slopes & intercept, moments.mean, 0)
        size = np.hypot(moments.deviation, moments.mean - shift)
        idle = slopes & ((moments.deviation if intercept else size) == 0)
        return cls(family, shift, np.where(size > 0, size, 1), np.ones(len(shift)), idle)

    def despite_outliers(self, source: Source[Block], among: Array, intercept: bool) -> Scaling:
        """Use the median and the median distance for those columns that outliers dominate.

        Divided by a huge deviation, their other values would not show in the test of convergence.
        """
        middle, bulk = source.sample(GLANCE_ROWS).reduce(partial(_bulk, self.family, intercept))
        wild = among & ~self.idle & (bulk > 0) & (FAR * bulk < self.scale)
        scale = np.where(wild, bulk, self.scale)
        shift = np.where(wild, middle, self.shift)
        return replace(self, shift=shift, scale=scale, spread=self.scale / scale)

    def __call__(self, block: Block) -> Block:
        block = self.family.prepare(block)
        return replace(block, matrix=WideMatrix.like(block.matrix).rescaled(self.shift, self.scale))

    def original(self, parameters: Array) -> Array:
        """Return working parameters in the columns' own units. Zero slopes stay exactly zero."""
        return self.family.unscale(parameters, self.shift, self.scale)

    def working(self, parameters: Array) -> Array:
        """Undo `original`."""
        return self.family.unscale(parameters, -self.shift / self.scale, 1 / self.scale)


def _bulk(family: Family, intercept: bool, block: Block) -> tuple[Array, Array]:
    """Return each dense column's median, and the median of its nonzero distances from that."""
    matrix = family.prepare(block).matrix
    middle, bulk = np.zeros((2, matrix.width))
    centre = np.sort(matrix.dense, axis=1)[:, len(block) // 2] * intercept
    floor, columns = ROUNDINGS * EPSILON * np.abs(centre), matrix.dense_columns
    middle[columns] = centre
    bulk[columns] = typical_distance(matrix.dense - centre[:, None], floor, one_in=2)
    return middle, bulk


def measure(family: Family, source: Source[Block]) -> tuple[Moments, Moments]:
    """Return, from one pass, the moments of the columns before and after `Family.prepare`."""
    return source.reduce(partial(_both, family), _merge_both)


def _both(family: Family, block: Block) -> tuple[Moments, Moments]:
    given, prepared = Moments.of(block), family.prepare(block)
    return given, given if prepared is block else Moments.of(prepared)


def _merge_both(first: tuple[Moments, ...], second: tuple[Moments, ...]) -> tuple[Moments, ...]:
    return tuple(map(Moments.merged, first, second))
