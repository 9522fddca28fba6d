"""Predictions averaged over the rows of a fit, after one variable has been changed in each."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Indicator, Matrix
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.data.columns import Column, Columns
from glmlogit.data.recipe import Recipe
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate, in_limit
from glmlogit.engine.linalg import TINY
from glmlogit.estimands.predictions import Predicted, linear_predictors
from glmlogit.estimands.quantities import IDENTITY, LOG_ODDS, Quantities, Scale, status_of
from glmlogit.estimands.slopes import Differences
from glmlogit.estimands.values import column_of
from glmlogit.estimators.fit import Fit
from glmlogit.families.base import LEAST, Scores
from glmlogit.families.binary import CERTAIN
from glmlogit.progress import progress
from glmlogit.records.effects import Predictor, Setting
from glmlogit.records.status import Status
from glmlogit.variance.model import Variance

ROWS_AT_ONCE = 2**14
# An average risk that is exactly 1 may come out this much higher.
ROUNDING = 1e-9


class Totals(NamedTuple):
    """Weighted sums of probabilities and of their gradients, by group and class.

    `pushed` counts each group's rows that the change itself sent to a limit of separation, and
    `aliased` the rows without a prediction. `capped` counts the averages that were cut down to 1.
    """

    values: Array
    gradients: Array
    pushed: Array
    aliased: Array
    capped: Array | int = 0

    def plus(self, other: Totals, sign: int = 1) -> Totals:
        """Add or subtract the sums. The counts always add."""
        return Totals(
            self.values + sign * other.values,
            self.gradients + sign * other.gradients,
            self.pushed + other.pushed,
            self.aliased + other.aliased,
            self.capped + other.capped,
        )

    def transformed(self, values: Array, slopes: Array) -> Totals:
        """Take new values, whose derivatives by the old ones are `slopes`."""
        return self._replace(values=values, gradients=self.gradients * slopes[..., None])

    def as_risks(self) -> Totals:
        """Cap average risks at 1, which only a log link can pass."""
        return self._replace(values=np.minimum(self.values, 1), capped=self.values > 1 + ROUNDING)

    def log(self) -> Totals:
        """Take logarithms."""
        return self.transformed(np.log(self.values), 1 / self.values)

    def log_odds(self) -> Totals:
        """Take log-odds."""
        values = self.values.clip(0, 1)
        return self.transformed(special.logit(values), 1 / (values * (1 - values)))


class Changed(NamedTuple):
    """Rows after a change, and a factor on each one's risk."""

    block: Block
    factors: Array | float = 1.0


# What is averaged: in each row, the sum of some changed rows' risks times their factors.
Averand: TypeAlias = Callable[[Recipe, Columns, Block], list[Changed]]


def set_to(setting: Setting, recipe: Recipe, rows: Columns, block: Block) -> list[Changed]:
    """Set each of some predictors to one value in every row."""
    values, everywhere = {}, np.zeros(len(block), int)
    for predictor, value in setting:
        if predictor.derived is None:
            values[predictor] = column_of(recipe.schema.variables[predictor.name], [value]).values[
                everywhere
            ]
        else:
            levels = predictor.derived.levels
            values[predictor] = np.array([levels.index(value) if levels else value])[everywhere]
    return [Changed(_rebuilt(recipe, rows, block, values))]


def shifted(
    predictor: Predictor, step: float, recipe: Recipe, rows: Columns, block: Block
) -> list[Changed]:
    """Add one amount to a predictor in every row."""
    values = predictor.values(recipe.schema, rows) + step
    return [Changed(_rebuilt(recipe, rows, block, {predictor: values}))]


def slope(
    differences: Differences, held: Setting, recipe: Recipe, rows: Columns, block: Block
) -> list[Changed]:
    """Form each row's difference quotient, with some other columns `held`."""
    rows = rows.assign(
        {p.name: Column("number", np.full(len(block), value, float)) for p, value in held}
    )
    low, high = differences.ends(rows)
    below, above = (
        _rebuilt(recipe, rows, block, {differences.predictor: end}) for end in (low, high)
    )
    return [Changed(above, 1 / (high - low)), Changed(below, 1 / (low - high))]


def _rebuilt(
    recipe: Recipe, rows: Columns, block: Block, values: Mapping[Predictor, Array]
) -> Block:
    """Rebuild the design, so that interactions, splines and an offset follow the predictors."""
    variables = recipe.schema.variables
    known = {p.name: own for p, own in values.items() if p.derived}
    columns = {
        p.name: Column(
            variables[p.name].kind, own, variables[p.name].levels, variables[p.name].ordered
        )
        for p, own in values.items()
        if not p.derived
    }
    rows = rows.assign(columns)
    offset = rows[name].values if (name := recipe.roles.offset or "") in variables else block.offset
    matrix, random = recipe.schema.matrix(rows, known), recipe.schema.random_columns(rows, known)
    return replace(block, matrix=matrix, offset=offset, random=random)


@dataclass(frozen=True)
class Averaging:
    """Sums predictions within groups of rows: each with one of the listed levels of all in `by`."""

    recipe: Recipe
    estimate: Estimate
    by: Mapping[Predictor, Sequence[Hashable]]

    @cached_property
    def groups(self) -> list[Setting]:
        """The levels that each group has."""
        return list(
            itertools.product(*([(p, level) for level in levels] for p, levels in self.by.items()))
        )

    def members(self, rows: Columns) -> Array:
        """Return, by group and row, whether the row is in the group."""
        member = np.ones((1, rows.n_rows), bool)
        for predictor, levels in self.by.items():
            wanted = np.array([(predictor.levels or ()).index(level) for level in levels])
            own = predictor.codes(self.recipe.schema, rows) == wanted[:, None]
            member = (member[:, None] & own).reshape(-1, rows.n_rows)
        return member

    def weights(self, piece: tuple[Columns, Block]) -> Array:
        """Return each row's weight in each group."""
        return piece[1].weighted(self.members(piece[0]) * 1.0)

    def sizes(self, piece: tuple[Columns, Block]) -> Array:
        """Return the weight of each group."""
        return np.asarray(self.weights(piece).sum(axis=1))

    def totals(self, averand: Averand, piece: tuple[Columns, Block]) -> Totals:
        """Sum over some rows."""
        return self.summed(averand(self.recipe, *piece), piece[1], self.weights(piece))

    def summed(self, changes: list[Changed], observed: Block, weights: Array) -> Totals:
        """Sum the risks of changed rows, and their gradients, with the weights of each group."""
        family, found = self.estimate.family, []
        predicted = [self._predicted(change.block) for change in changes]
        # On a separating boundary the probability jumps, and has no slope.
        first, last = predicted[0][1].values, predicted[-1][1].values
        jumps = ((np.isinf(first) | np.isinf(last)) & (first != last)).any(axis=0)
        for (working, (linear, aliased)), change in zip(predicted, changes, strict=True):
            risks, factors = family.probabilities(working, linear), weights * change.factors
            unknown = weights @ (np.isnan(risks) | jumps).T > 0
            risks = np.nan_to_num(risks)
            # A separated row stays at its limit, with a slope of 0, whatever the finite estimates.
            log_odds = family.log_odds(
                working, np.nan_to_num(linear, posinf=CERTAIN, neginf=-CERTAIN)
            )
            # A risk that is held at 0 between two finite cutpoints still moves with them.
            slopes = risks * (1 - risks * family.is_bounded)
            slopes[(risks == 0) & np.isfinite(linear).all(axis=0)] = LEAST
            gradients = [
                matrix.transposed_times(factors * own)
                for own, (_, matrix) in zip(slopes, log_odds, strict=True)
            ]
            values, pushed = (
                np.where(unknown, np.nan, factors @ risks.T),
                weights @ self._is_pushed(observed, linear),
            )
            found.append(Totals(values, np.stack(gradients, axis=1), pushed, np.array(aliased)))
        return reduce(Totals.plus, found)

    def _predicted(self, block: Block) -> tuple[Block, Predicted]:
        """Return rows in working coordinates, and their predictors."""
        estimate, linear = self.estimate, linear_predictors(self.estimate, block)
        working = to_working(estimate.family, estimate.coordinates.basis, block)
        if estimate.cone is not None:
            return working, linear
        # A difference quotient would magnify the rounding of the user's coordinates.
        exact = [p.predictor(estimate.working) for p in estimate.family.predictors(working)]
        return working, linear._replace(values=np.where(np.isnan(linear.values), np.nan, exact))

    def _is_pushed(self, observed: Block, linear: Array) -> Array:
        """Return which changed rows are at a limit that they were not at as observed."""
        if self.estimate.cone is None:
            return np.zeros(len(observed))
        before = linear_predictors(self.estimate, observed).values
        return np.asarray((~np.isfinite(linear) & (linear != before)).any(axis=0))

    def influences(
        self, averands: Sequence[Averand], means: Array, sizes: Array, piece: tuple[Columns, Block]
    ) -> Scores:
        """Return each row's score, and after it its influence on each of the `means`."""
        (rows, block), estimate = piece, self.estimate
        family, member, size = estimate.family, self.members(rows), len(estimate.working)
        scores, codes = unit_scores(estimate, block), member.argmax(axis=0)
        places, parts = size + np.arange(means.size).reshape(means.shape), []
        for averand, own, columns in zip(averands, means, places, strict=True):
            changes = [
                (change.factors, *self._predicted(change.block))
                for change in averand(self.recipe, rows, block)
            ]
            risks = sum(
                factors * family.probabilities(one, linear.values)
                for factors, one, linear in changes
            )
            moves = np.nan_to_num((risks - own[codes].T) / sizes[codes]) * member.any(axis=0)
            parts += [Indicator(codes, *pair) for pair in zip(columns.T, moves, strict=True)]
        matrix = scores.matrix.moved(np.arange(size), size + means.size)
        return scores._replace(
            matrix=replace(matrix, indicators=(*matrix.indicators, *parts)).unpacked()
        )


def unit_scores(estimate: Estimate, block: Block) -> Scores:
    """Return the score of each row or matched set. Rows that depend on each other have none."""
    family = estimate.family
    if family is not family.base:
        none = Matrix.of(np.zeros((len(block), 0)))
        return Scores(none.moved(np.zeros(0, int), len(estimate.working)), block)
    working = in_limit(estimate, to_working(family, estimate.coordinates.basis, block))
    return family.scores(working, estimate.working)


class Averages(NamedTuple):
    """Each average by group and class, and the variance that goes with their gradients, if any."""

    totals: list[Totals]
    variance: Variance | None


def averages(fit: Fit, averaging: Averaging, averands: Sequence[Averand]) -> Averages:
    """Average over the rows of the fit.

    In a survey the covariates were drawn too (Graubard and Korn, 1999). The gradients then get a
    column for each average itself, and a variance of their own. That is bias-reduced if few
    sampling units inform one of the averages.
    """
    pieces = in_stretches(fit.population)
    found, sizes = [], pieces.reduce(averaging.sizes)
    for averand in progress(averands, "Averaging"):
        sums = pieces.reduce(partial(averaging.totals, averand), Totals.plus)
        found.append(sums.transformed(sums.values / sizes[:, None], 1 / sizes[:, None].clip(TINY)))
    if not (fit.variance and (fit.draws_rows or fit.variance.draws_covariates)):
        return Averages(found, None)
    gradients = np.array([one.gradients for one in found]).reshape(-1, len(fit.variance.matrix))
    means = np.array([one.values for one in found])
    terms = pieces.map(partial(averaging.influences, averands, means, sizes))
    own = np.eye(means.size).reshape(*means.shape, -1)
    found = [
        one._replace(gradients=np.concatenate([one.gradients, columns], axis=-1))
        for one, columns in zip(found, own, strict=True)
    ]
    return Averages(found, fit.stacked(terms, gradients))


def as_quantities(
    fit: Fit, found: Averages, index: pd.Index | None = None, scale: Scale = IDENTITY
) -> Quantities:
    """List averages by class, then by group, then one after another."""
    values = np.array([one.values for one in found.totals]).T
    gradients = np.array([one.gradients for one in found.totals]).transpose(2, 1, 0, 3)
    separated = np.broadcast_to(np.array([one.pushed > 0 for one in found.totals]).T, values.shape)
    if fit.estimate.cone:
        # Where every row is separated, the delta method would give an interval of no width.
        separated = separated | ~gradients[..., : len(fit.estimate.working)].any(axis=-1)
    aliased = np.isnan(values) & [bool(one.aliased) for one in found.totals]
    capped = np.array([np.broadcast_to(one.capped, one.values.shape) for one in found.totals]).T > 0
    gradients[separated | capped] = np.nan
    status = status_of(values.ravel(), ~aliased.ravel(), separated.ravel())
    if scale is LOG_ODDS:
        status[status == Status.INFINITE] = Status.CERTAIN
    status[capped.ravel()] = Status.CAPPED
    index = pd.RangeIndex(values.size) if index is None else index
    jacobian, tested = gradients.reshape(values.size, -1), scale is not LOG_ODDS
    return Quantities(
        index, values.ravel(), jacobian, status, scale, tested=tested, variance=found.variance
    )


def in_stretches(pieces: Source[tuple[Columns, Block]]) -> Source[tuple[Columns, Block]]:
    """Cut rows in memory, which come as one piece, so that no changed design is held whole."""
    if not pieces.in_memory:
        return pieces
    cuts = [slice(start, start + ROWS_AT_ONCE) for start in range(0, pieces.n_rows, ROWS_AT_ONCE)]
    ((rows, block),) = pieces.gather()
    return MemorySource([(rows.take(cut), block.take(cut)) for cut in cuts], pieces.n_rows)
