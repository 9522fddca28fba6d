"""Partial proportional odds (Peterson and Harrell, 1990)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Indicator, Matrix, overlay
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

    def _nominal_columns(self, matrix: Matrix) -> Array:
        """Return z, with the rows on the last axis."""
        return matrix.to_array().T if self.nominal is None else matrix.times(self.nominal)

    def _by_cut(self, parameters: Array) -> Array:
        """Return a row of γ_j for each cutpoint."""
        return parameters[len(self.shared) :].reshape(self.classes - 1, -1)

    def terms(self, block: Block, parameters: Array) -> Margins:
        slopes = np.zeros(block.matrix.width)
        slopes[self.shared] = parameters[: len(self.shared)]
        linear, own = block.predictor(slopes), self._nominal_columns(block.matrix)
        cuts, response = np.pad(self._by_cut(parameters).T, ((0, 0), (1, 1))), block.response
        upper = -linear - np.einsum("an,an->n", cuts.take(response + 1, axis=1), own)
        lower = linear + np.einsum("an,an->n", cuts.take(response, axis=1), own)
        upper[response == self.classes - 1] = lower[response == 0] = np.inf
        return margin_terms(block, np.array([upper, lower]))

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        terms, matrix, response = self.terms(block, parameters), block.matrix, block.response
        own, (upper, lower) = self._nominal_columns(matrix), block.weighted(terms.tails)
        penalty, pushes, bends = self._crossing_penalty(block, parameters, own)
        gaps = self._class_sums(response, block.weighted(terms.gap_slope) * own) + pushes
        below, above = (self._class_sums(response, one * own) + gaps for one in (lower, upper))
        slopes = matrix.transposed_times(lower - upper)[self.shared]
        score = np.append(slopes, below[1:] - above[:-1])
        if not information:
            return terms.loglik - penalty, score, None
        variances, cuts = block.weighted(terms.variances), np.arange(self.classes - 1)
        cross = self._against_design(block, variances[:, None] * own)
        blocks = cross if self.nominal is None else cross @ self.nominal.T
        curvatures = block.weighted(terms.gap_curvature) * own
        bends = bends + np.stack([self._class_sums(response, one * own) for one in curvatures], 1)
        # A class joins only the two cutpoints beside it.
        corner = np.zeros((len(cuts), len(own)) * 2)
        corner[cuts, :, cuts] = blocks.reshape(-1, len(own), len(own)) + bends[:-1] + bends[1:]
        corner[cuts[1:], :, cuts[:-1]] = corner[cuts[:-1], :, cuts[1:]] = -bends[1:-1]
        gram, cross = matrix.gram(variances.sum(axis=0))[self.shared], cross[:, self.shared]
        total = np.block([[gram[:, self.shared], cross.T], [cross, corner.reshape(len(cross), -1)]])
        return terms.loglik - penalty, score, total

    def _class_sums(self, classes: Array, values: Array) -> Array:
        """Sum some rows' values by class, with the classes on the first axis."""
        return np.array([np.bincount(classes, one, self.classes) for one in values]).T

    def _against_design(self, block: Block, weights: Array) -> Array:
        """Sum the design's rows for each entry of γ, given weights by margin, entry and row."""
        count, (columns, rows) = weights.shape[1], block.matrix.occupied()
        # The lower margin's entries come first, as its cutpoint does.
        places = block.response[:, None] * count + np.arange(2 * count)
        entries = weights[[LOWER, UPPER]].reshape(2 * count, -1).T.ravel()
        summed = sparse.csc_array(
            (entries, places.ravel(), 2 * count * np.arange(len(block) + 1)),
            ((self.classes + 1) * count, len(block)),
        )
        sums = np.zeros(((self.classes - 1) * count, block.matrix.width))
        sums[:, columns] = (summed @ rows)[count:-count]
        return sums

    def _crossings(self, block: Block, parameters: Array, own: Array) -> tuple[Array, ...]:
        """List each negative gap between curves: its class, its z, its depth and its stiffness."""
        steps = -np.diff(self._by_cut(parameters), axis=0)
        suspects = may_cross(steps, own.min(axis=1), own.max(axis=1))
        gaps = steps[suspects] @ own
        crossed = gaps < 0 if block.mask is None else (gaps < 0) & ~block.mask[:, 2 + suspects].T
        which, rows = np.divmod(np.flatnonzero(crossed), len(block))
        weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
        return suspects[which] + 1, own[:, rows], -gaps[which, rows], self.stiffness * weights

    def _crossing_penalty(
        self, block: Block, parameters: Array, own: Array
    ) -> tuple[float, Array, Array]:
        """Return the penalty, and by class the score and information that it gives to its gap."""
        classes, own, depths, weights = self._crossings(block, parameters, own)
        bends = np.stack([self._class_sums(classes, weights * one * own) for one in own], 1)
        return weights @ depths**2 / 2, self._class_sums(classes, weights * depths * own), bends

    def bounds_reached(self, block: Block, parameters: Array) -> list[Bounded]:
        own = self._nominal_columns(block.matrix)
        classes, own, depths, weights = self._crossings(block, parameters, own)
        rows, each = np.zeros((len(classes), self.classes - 1, len(own))), np.arange(len(classes))
        rows[each, classes - 1], rows[each, classes] = own.T, -own.T
        flat = rows.reshape(len(each), len(parameters) - len(self.shared))
        return [Bounded(np.pad(flat, ((0, 0), (len(self.shared), 0))), depths, weights)]

    def constraints(self, block: Block) -> Iterator[Constraints]:
        yield from super().constraints(block)
        # No direction may make two curves cross, so each gap between them is a constraint too.
        own, size = self._nominal_columns(block.matrix), self.size(block.matrix.width)
        for k in range(self.classes - 2):
            columns = len(self.shared) + k * len(own) + np.arange(2 * len(own))
            matrix = Matrix(np.concatenate([own, -own]), columns, (), size)
            yield Constraints(matrix, np.arange(len(block)), np.full(len(block), 2 + k))

    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        mask = np.zeros((len(block), self.classes), bool)
        mask[owners, slots] = True
        return replace(block, mask=mask)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        offset = None if block.offset is None else -block.offset
        negated, size = block.matrix.scale_rows(-np.ones(len(block))), self.size(block.matrix.width)
        shared = self._slope_columns(negated)
        own = negated if self.nominal is None else Matrix.of(self._nominal_columns(negated).T)
        places = np.arange(len(self.shared), size).reshape(self.classes - 1, -1)
        return [
            replace(block, matrix=overlay([shared, own.moved(one, size)]), offset=offset)
            for one in places
        ]

    def _between(self, predictors: Array) -> Array:
        crossed = (predictors[1:] < predictors[:-1] - CROSSED).any(axis=0)
        ordered = np.where(np.isnan(predictors), np.nan, np.fmax.accumulate(predictors))
        return np.where(crossed, np.nan, super()._between(ordered))

    def gradient(self, matrix: Matrix, slopes: Array) -> Matrix:
        shared = self._slope_columns(matrix).scale_rows(-slopes.sum(axis=0))
        own = (-slopes[:, None] * self._nominal_columns(matrix)).reshape(-1, len(matrix))
        columns = np.arange(len(self.shared), shared.width)
        return overlay([shared, Matrix(own, columns, (), shared.width)])

    def _to_cut(self, matrix: Matrix, cuts: Array) -> Matrix:
        shared = self._slope_columns(matrix).scale_rows(np.full(len(matrix), -1.0))
        places = np.arange(len(self.shared), shared.width).reshape(self.classes - 1, -1).T
        pairs = zip(places, -self._nominal_columns(matrix), strict=True)
        return replace(
            shared, indicators=(*shared.indicators, *(Indicator(cuts, *pair) for pair in pairs))
        )
