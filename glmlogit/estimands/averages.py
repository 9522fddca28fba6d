"""Predictions averaged over the rows of a fit, after one variable has been changed in each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Indicator
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.data.columns import Column, Columns
from glmlogit.data.recipe import Recipe
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate, in_limit
from glmlogit.estimands.predictions import Predicted, linear_predictors
from glmlogit.estimands.slopes import Differences
from glmlogit.estimands.values import column_of
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.base import Scores
from glmlogit.families.binary import CERTAIN
from glmlogit.progress import progress
from glmlogit.variance.model import Variance

ROWS_AT_ONCE = 2**14


class Totals(NamedTuple):
    """Weighted sums of probabilities and of their gradients, by group and class.

    `pushed` counts each group's rows that the change itself sent to a limit of separation, and
    `aliased` the rows without a prediction.
    """

    values: Array
    gradients: Array
    pushed: Array
    aliased: Array

    def plus(self, other: Totals, sign: int = 1) -> Totals:
        """Add or subtract the sums. The counts always add."""
        return Totals(
            self.values + sign * other.values,
            self.gradients + sign * other.gradients,
            self.pushed + other.pushed,
            self.aliased + other.aliased,
        )

    def transformed(self, values: Array, slopes: Array) -> Totals:
        """Take new values, whose derivatives by the old ones are `slopes`."""
        return self._replace(values=values, gradients=self.gradients * slopes[..., None])


class Changed(NamedTuple):
    """Changed rows in working coordinates, their predictors, and a factor on each one's risk."""

    working: Block
    linear: Predicted
    factors: Array | float = 1.0


# What is averaged: in each row, the sum of some changed rows' risks times their factors.
Averand: TypeAlias = Callable[[Columns, Block], list[Changed]]


@dataclass(frozen=True)
class Averaging:
    """Changes the column `name`, and sums predictions within the `groups` of the column `by`."""

    recipe: Recipe
    estimate: Estimate
    name: str
    by: str | None
    groups: tuple[Hashable, ...]

    def risk(self, value: Hashable, rows: Columns, block: Block) -> list[Changed]:
        """Set the variable to one value in every row."""
        one = column_of(self.recipe.schema.variables[self.name], [value])
        return [self._changed(rows, block, one.take(np.zeros(len(block), int)))]

    def slope(self, differences: Differences, rows: Columns, block: Block) -> list[Changed]:
        """Form each row's difference quotient."""
        ends = differences.ends(rows)
        below, above = (self._changed(rows, block, Column("number", end)) for end in ends)
        low, high, factors = below.linear.values, above.linear.values, 1 / (ends[1] - ends[0])
        # On a separating boundary the probability jumps, and has no slope.
        factors[((np.isinf(low) | np.isinf(high)) & (low != high)).any(axis=0)] = np.nan
        return [above._replace(factors=factors), below._replace(factors=-factors)]

    def _changed(self, rows: Columns, block: Block, column: Column) -> Changed:
        """Rebuild the design, so that interactions, splines and an offset follow the variable."""
        offset = column.values if self.recipe.roles.offset == self.name else block.offset
        matrix = self.recipe.schema.matrix(rows.assign({self.name: column}))
        block, estimate = replace(block, matrix=matrix, offset=offset), self.estimate
        linear = linear_predictors(estimate, block)
        working = to_working(estimate.family, estimate.coordinates.basis, block)
        if estimate.cone is not None:
            return Changed(working, linear)
        # A difference quotient would magnify the rounding of the user's coordinates.
        exact = [p.predictor(estimate.working) for p in estimate.family.predictors(working)]
        return Changed(
            working, linear._replace(values=np.where(np.isnan(linear.values), np.nan, exact))
        )

    def codes(self, rows: Columns) -> Array:
        """Return each row's group."""
        if self.by is None:
            return np.zeros(rows.n_rows, int)
        return rows[self.by].recoded(self.groups).values

    def sizes(self, piece: tuple[Columns, Block]) -> Array:
        """Return the weight of each group."""
        return np.bincount(self.codes(piece[0]), piece[1].weights, len(self.groups)) * 1.0

    def totals(self, averand: Averand, piece: tuple[Columns, Block]) -> Totals:
        """Sum over some rows."""
        (rows, block), family, found = piece, self.estimate.family, []
        codes = self.codes(rows)
        member = codes == np.arange(len(self.groups))[:, None]
        for working, (linear, aliased), factors in averand(rows, block):
            weights, risks = (
                block.weighted(factors * np.ones(len(block))),
                family.probabilities(working, linear),
            )
            # A separated row stays at its limit, with a slope of 0, whatever the finite estimates.
            log_odds = family.log_odds(
                working, np.nan_to_num(linear, posinf=CERTAIN, neginf=-CERTAIN)
            )
            gradients = [
                matrix.transposed_times(member * weights * risk * (1 - risk))
                for risk, (_, matrix) in zip(risks, log_odds, strict=True)
            ]
            values = np.array([np.bincount(codes, weights * risk, len(member)) for risk in risks]).T
            pushed = np.bincount(codes, self._is_pushed(block, linear), len(member))
            found.append(Totals(values, np.stack(gradients, axis=1), pushed, np.array(aliased)))
        return reduce(Totals.plus, found)

    def _is_pushed(self, block: Block, linear: Array) -> Array:
        """Return which changed rows are at a limit that they were not at as observed."""
        if self.estimate.cone is None:
            return np.zeros(len(block))
        observed = linear_predictors(self.estimate, block).values
        return np.asarray((~np.isfinite(linear) & (linear != observed)).any(axis=0))

    def influences(
        self, averands: Sequence[Averand], means: Array, sizes: Array, piece: tuple[Columns, Block]
    ) -> Scores:
        """Return each row's score, and after it its influence on each of the `means`."""
        (rows, block), estimate = piece, self.estimate
        family, codes, size = estimate.family, self.codes(rows), len(estimate.working)
        scores = family.scores(
            in_limit(estimate, to_working(family, estimate.coordinates.basis, block)),
            estimate.working,
        )
        places, parts = size + np.arange(means.size).reshape(means.shape), []
        for averand, own, columns in zip(averands, means, places, strict=True):
            risks = sum(
                c.factors * family.probabilities(c.working, c.linear.values)
                for c in averand(rows, block)
            )
            moves = np.nan_to_num((risks - own[codes].T) / sizes[codes])
            parts += [Indicator(codes, *pair) for pair in zip(columns.T, moves, strict=True)]
        matrix = scores.matrix.moved(np.arange(size), size + means.size)
        return scores._replace(
            matrix=replace(matrix, indicators=(*matrix.indicators, *parts)).unpacked()
        )


def averages(
    fit: Fit, averaging: Averaging, averands: Sequence[Averand]
) -> tuple[list[Totals], Variance | None]:
    """Return each average by group and class.

    In a survey the covariates were drawn too (Graubard and Korn, 1999). The gradients then get a
    column for each average itself, and the variance to go with them is also returned.
    """
    dataset = need(fit.dataset, "margins()")
    pieces, sizes = _in_stretches(dataset.pieces), dataset.pieces.reduce(averaging.sizes)
    found = []
    for averand in progress(averands, "Averaging"):
        sums = pieces.reduce(partial(averaging.totals, averand), Totals.plus)
        found.append(sums.transformed(sums.values / sizes[:, None], 1 / sizes[:, None]))
    if not (fit.variance and fit.variance.draws_covariates):
        return found, None
    means = np.array([one.values for one in found])
    terms = pieces.map(partial(averaging.influences, averands, means, sizes))
    own = np.eye(means.size).reshape(*means.shape, -1)
    found = [
        one._replace(gradients=np.concatenate([one.gradients, columns], axis=-1))
        for one, columns in zip(found, own, strict=True)
    ]
    return found, fit.variance.with_averages(fit.estimate.covariance, terms)


def _in_stretches(pieces: Source[tuple[Columns, Block]]) -> Source[tuple[Columns, Block]]:
    """Cut rows in memory, which come as one piece, so that no changed design is held whole."""
    if not pieces.in_memory:
        return pieces
    cuts = [slice(start, start + ROWS_AT_ONCE) for start in range(0, pieces.n_rows, ROWS_AT_ONCE)]
    ((rows, block),) = pieces.gather()
    return MemorySource([(rows.take(cut), block.take(cut)) for cut in cuts], pieces.n_rows)
