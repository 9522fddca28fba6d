"""Partial proportional odds (Peterson and Harrell, 1990)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Indicator, Matrix, Recombination, overlay, side_by_side
from glmlogit.blocks.sparse import rows_in_use
from glmlogit.families.base import Bounded, Constraints, Family, Sums
from glmlogit.families.ordinal import LOWER, UPPER, Margins, Ordinal, margin_terms

# A row pays half this times the square of the distance by which two of its curves have crossed.
# Newton's method cannot find a wall that steep directly, so it is raised in these stages.
STIFFNESS = (1e0, 1e2, 1e4, 1e6, 1e8)
# The last stage leaves fitted curves out of order by far less than this. More is a true crossing.
CROSSED = 1e-4
# A coefficient that cancels to this share of its terms is zero.
CANCELLED = 1e-12


def may_cross(steps: Array, lowest: Array, highest: Array) -> Array:
    """Return which neighbouring curves may cross while each column stays within its range.

    Each row of `steps` is the difference between the coefficients of two neighbouring cutpoints.
    """
    return np.flatnonzero(np.minimum(steps * lowest, steps * highest).sum(axis=1) < 0)


def _entries(matrix: Matrix, labels: Array) -> Iterator[tuple[Array, Array]]:
    """Yield a stored value of every row, with its cell in a flat table of labels by columns."""
    first = labels * np.intp(matrix.width)
    for values, column in zip(matrix.dense, matrix.dense_columns, strict=True):
        yield values, first + column
    for part in matrix.indicators:
        columns = part.columns[part.codes]
        yield part.weighted(columns >= 0), first + columns.clip(0)


@dataclass(frozen=True, eq=False)
class Partial(Ordinal):
    """logit P(y > j) = x'β + z'γ_j + offset. The parameters are β, and then each cutpoint's γ_j.

    The likelihood is maximised among the parameters that give no fitted row a negative probability.
    Beyond those rows two curves may cross, and a row there has no probabilities. In a limit model's
    mask, the two margins are followed by a column for each class but the outer two.

    Attributes
    ----------
    shared
        The design's columns that make up x.
    nominal
        A row of weights on the design's columns for each entry of z. The first is the intercept.
        None makes z the whole design.
    """

    shared: Array = field(default_factory=lambda: np.zeros(0, int))
    nominal: Array | None = None
    stiffness: float = STIFFNESS[-1]

    gap_reason = (
        "the fitted curves of two cutpoints cross there, so a probability would be negative"
    )

    @property
    def in_full(self) -> Self:
        return replace(self, shared=self.shared[:0], nominal=None)

    @property
    def softened(self) -> tuple[Family, ...]:
        return tuple(replace(self, stiffness=one) for one in STIFFNESS if one < self.stiffness)

    def size(self, width: int) -> int:
        free = width if self.nominal is None else len(self.nominal)
        return len(self.shared) + free * (self.classes - 1)

    def columns(self, width: int) -> Array:
        own = np.delete(np.arange(width), self.shared)
        return np.append(self.shared, np.tile(own, self.classes - 1))

    def widened(self, count: int) -> Family:
        if self.nominal is None:
            return self
        shared = np.append(self.shared, self.nominal.shape[1] + np.arange(count))
        return replace(self, shared=shared, nominal=np.pad(self.nominal, ((0, 0), (0, count))))

    def lift(self, transform: Array) -> Array:
        own, cuts = transform, self.classes - 1
        if self.nominal is not None:
            own = transform @ self.nominal.T
            own[np.abs(own) < CANCELLED * np.abs(transform) @ np.abs(self.nominal.T)] = 0
        return np.hstack(
            [np.tile(transform[:, self.shared], (cuts, 1)), np.kron(np.eye(cuts), own)]
        )

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        start = np.zeros(self.size(width))
        start[self.columns(width) == 0] = -Ordinal(self.classes).start(totals, 1, True)
        return start

    def _slope_columns(self, matrix: Matrix) -> Matrix:
        places = np.full(matrix.width, -1)
        places[self.shared] = np.arange(len(self.shared))
        return matrix.moved(places, self.size(matrix.width))

    @cached_property
    def _to_nominal(self) -> Recombination | None:
        return None if self.nominal is None else Recombination.of(self.nominal.T)

    def _nominal_columns(self, matrix: Matrix) -> Matrix:
        """Return z, in which a factor is still stored by its codes."""
        own = self._to_nominal(matrix) if self._to_nominal else matrix
        used = tuple(part for part in own.indicators if part.columns.max() >= 0)
        return Matrix(own.dense, own.dense_columns, used, own.width)

    def _places(self, matrix: Matrix) -> Array:
        """Return a row of the places of γ_j among the parameters, for each cutpoint."""
        return np.arange(len(self.shared), self.size(matrix.width)).reshape(self.classes - 1, -1)

    def _by_cut(self, parameters: Array) -> Array:
        """Return a row of γ_j for each cutpoint."""
        return parameters[len(self.shared) :].reshape(self.classes - 1, -1)

    def terms(self, block: Block, parameters: Array) -> Margins:
        slopes = np.zeros(block.matrix.width)
        slopes[self.shared] = parameters[: len(self.shared)]
        linear, own = block.predictor(slopes), self._nominal_columns(block.matrix)
        cuts, response = np.zeros((self.classes + 1, own.width)), block.response
        cuts[1:-1], upper, lower = self._by_cut(parameters), -linear, linear
        for values, cells in _entries(own, response):
            upper -= cuts[1:].take(cells) * values
            lower += cuts.take(cells) * values
        upper[response == self.classes - 1] = lower[response == 0] = np.inf
        return margin_terms(block, np.array([upper, lower]))

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        terms, matrix, response = self.terms(block, parameters), block.matrix, block.response
        own, (upper, lower) = self._nominal_columns(matrix), block.weighted(terms.tails)
        classes, rows, depths, stiffness = self._crossings(block, parameters, own)
        loglik = terms.loglik - stiffness @ depths**2 / 2
        pulls = np.array([lower, upper]) + block.weighted(terms.gap_slope)
        sums = self._class_sums(own, response, pulls)
        if len(rows):
            sums += self._class_sums(own.take(rows), classes, (stiffness * depths)[None])
        slopes = matrix.transposed_times(lower - upper)[self.shared]
        score = np.append(slopes, sums[0, 1:] - sums[1, :-1])
        if not information:
            return loglik, score, None
        variances, cuts = block.weighted(terms.variances), np.arange(self.classes - 1)
        weights = np.vstack([variances, block.weighted(terms.gap_curvature)])
        products = self._class_products(own, matrix, response, weights)
        if len(rows):
            crossed = own.take(rows), matrix.take(rows)
            products[2:] += self._class_products(*crossed, classes, stiffness[None])
        cross = (products[LOWER, 1:] + products[UPPER, :-1]).reshape(-1, matrix.width)
        both = Matrix.of(np.vstack([cross, *products[2]]))
        squares = self._nominal_columns(both).to_array(copy=False).reshape(-1, own.width, own.width)
        blocks, bends = squares[: len(cuts)], squares[len(cuts) :]
        # A class joins only the two cutpoints beside it.
        corner = np.zeros((len(cuts), own.width) * 2)
        corner[cuts, :, cuts] = blocks + bends[:-1] + bends[1:]
        corner[cuts[1:], :, cuts[:-1]] = corner[cuts[:-1], :, cuts[1:]] = -bends[1:-1]
        gram, cross = matrix.gram(variances.sum(axis=0))[self.shared], cross[:, self.shared]
        total = np.block([[gram[:, self.shared], cross.T], [cross, corner.reshape(len(cross), -1)]])
        return loglik, score, total

    def _class_sums(self, own: Matrix, classes: Array, weights: Array) -> Array:
        """Sum z by class, for each row of weights."""
        sums = np.zeros((len(weights), self.classes * own.width))
        for values, cells in _entries(own, classes):
            sums += [np.bincount(cells, one * values, sums.shape[1]) for one in weights]
        return sums.reshape(len(weights), self.classes, own.width)

    def _class_products(self, own: Matrix, matrix: Matrix, classes: Array, weights: Array) -> Array:
        """Sum by class the outer products of z and the design's row, for each row of weights."""
        size = self.classes * own.width
        values, cells = map(np.array, zip(*_entries(own, classes), strict=True))
        entries = (weights[:, None] * values).reshape(-1, len(own))
        places = (size * np.arange(len(weights))[:, None, None] + cells).reshape(entries.shape)
        summed = sparse.csc_array(
            (entries.T.ravel(), places.T.ravel(), len(entries) * np.arange(len(own) + 1)),
            (len(weights) * size, len(own)),
        )
        columns, rows = rows_in_use(matrix)
        sums, product = np.zeros((summed.shape[0], matrix.width)), summed @ rows
        sums[:, columns] = product.toarray() if sparse.issparse(product) else product
        return sums.reshape(len(weights), self.classes, own.width, -1)

    def _crossings(self, block: Block, parameters: Array, own: Matrix) -> tuple[Array, ...]:
        """List each negative gap between curves: its class, row, depth and stiffness."""
        steps = -np.diff(self._by_cut(parameters), axis=0)
        suspects = may_cross(steps, *(own.extent() * [[-1], [1]]))
        gaps = own.times(steps[suspects])
        crossed = gaps < 0 if block.mask is None else (gaps < 0) & ~block.mask[:, 2 + suspects].T
        which, rows = np.divmod(np.flatnonzero(crossed), len(block))
        weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
        return suspects[which] + 1, rows, -gaps[which, rows], self.stiffness * weights

    def bounds_reached(self, block: Block, parameters: Array) -> list[Bounded]:
        own = self._nominal_columns(block.matrix)
        classes, crossed, depths, weights = self._crossings(block, parameters, own)
        rows, each = np.zeros((len(classes), self.classes - 1, own.width)), np.arange(len(classes))
        values = own.take(crossed).to_array()
        rows[each, classes - 1], rows[each, classes] = values, -values
        flat = rows.reshape(len(each), len(parameters) - len(self.shared))
        return [Bounded(np.pad(flat, ((0, 0), (len(self.shared), 0))), depths, weights)]

    def constraints(self, block: Block) -> Iterator[Constraints]:
        yield from super().constraints(block)
        # No direction may make two curves cross, so each gap between them is a constraint too.
        own, size = self._nominal_columns(block.matrix), self.size(block.matrix.width)
        negated = own.scale_rows(-np.ones(len(block)))
        for k, (lower, upper) in enumerate(pairwise(self._places(block.matrix))):
            matrix = overlay([own.moved(lower, size), negated.moved(upper, size)])
            yield Constraints(matrix, np.arange(len(block)), np.full(len(block), 2 + k))

    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        mask = np.zeros((len(block), self.classes), bool)
        mask[owners, slots] = True
        return replace(block, mask=mask)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        offset = None if block.offset is None else -block.offset
        negated, size = block.matrix.scale_rows(-np.ones(len(block))), self.size(block.matrix.width)
        shared, own = self._slope_columns(negated), self._nominal_columns(negated)
        return [
            replace(block, matrix=overlay([shared, own.moved(one, size)]), offset=offset)
            for one in self._places(negated)
        ]

    def _between(self, predictors: Array) -> Array:
        crossed = (predictors[1:] < predictors[:-1] - CROSSED).any(axis=0)
        ordered = np.where(np.isnan(predictors), np.nan, np.fmax.accumulate(predictors))
        return np.where(crossed, np.nan, super()._between(ordered))

    def gradient(self, matrix: Matrix, slopes: Array) -> Matrix:
        shared = self._slope_columns(matrix).scale_rows(-slopes.sum(axis=0))
        own = side_by_side(self._nominal_columns(matrix), -slopes)
        return overlay([shared, own.moved(self._places(matrix).ravel(), shared.width)])

    def _to_cut(self, matrix: Matrix, cuts: Array) -> Matrix:
        negated, places = matrix.scale_rows(np.full(len(matrix), -1.0)), self._places(matrix)
        shared, own = self._slope_columns(negated), self._nominal_columns(negated)
        pairs = zip(places.T[own.dense_columns], own.dense, strict=True)
        parts = [Indicator(cuts, *pair) for pair in pairs]
        for part in own.indicators:
            columns = np.where(part.columns < 0, -1, places[:, part.columns]).ravel()
            codes = cuts * np.intp(len(part.columns)) + part.codes
            parts.append(Indicator(codes, columns, part.values))
        return replace(shared, indicators=(*shared.indicators, *parts))
