"""Adjusted risks, averaged over the rows of a fit, and their differences, ratios and slopes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns
from glmlogit.data.recipe import Recipe
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate
from glmlogit.errors import OptionError, check_choice
from glmlogit.estimands.predictions import linear_predictors, portable
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimands.quantities import (
    IDENTITY,
    LOG,
    LOG_ODDS,
    Quantities,
    Scale,
    labelled_index,
    status_of,
)
from glmlogit.estimands.sections import compared_values
from glmlogit.estimands.slopes import Differences
from glmlogit.estimands.values import checked_values, column_of
from glmlogit.estimators.fit import Fit, need

ROWS_AT_ONCE = 2**14


class Totals(NamedTuple):
    """Weighted sums of probabilities and of their gradients, by group and class.

    `separated` counts each group's rows at a limit, and `aliased` the rows without a prediction.
    """

    values: Array
    gradients: Array
    separated: Array
    aliased: Array

    def plus(self, other: Totals, sign: int = 1) -> Totals:
        """Add or subtract the sums. The counts always add."""
        return Totals(
            self.values + sign * other.values,
            self.gradients + sign * other.gradients,
            self.separated + other.separated,
            self.aliased + other.aliased,
        )

    def transformed(self, values: Array, slopes: Array) -> Totals:
        """Take new values, whose derivatives by the old ones are `slopes`."""
        return self._replace(values=values, gradients=self.gradients * slopes[..., None])


@dataclass(frozen=True)
class _Averaging:
    """Sums predictions over the rows of each group, after one column has been changed."""

    recipe: Recipe
    estimate: Estimate
    name: str
    by: str | None
    groups: tuple[Hashable, ...]

    def codes(self, rows: Columns) -> Array:
        """Return each row's group."""
        if self.by is None:
            return np.zeros(rows.n_rows, int)
        return rows[self.by].recoded(self.groups).values

    def sizes(self, piece: tuple[Columns, Block]) -> Array:
        """Return the weight of each group."""
        return np.bincount(self.codes(piece[0]), piece[1].weights, len(self.groups)) * 1.0

    def predicted(self, rows: Columns, block: Block, column: Column) -> tuple[Block, Array, int]:
        """Rebuild the design, so that interactions, splines and an offset follow the variable."""
        offset = column.values if self.recipe.roles.offset == self.name else block.offset
        matrix = self.recipe.schema.matrix(rows.assign({self.name: column}))
        block = replace(block, matrix=matrix, offset=offset)
        linear = linear_predictors(self.estimate, block)
        working = to_working(self.estimate.family, self.estimate.coordinates.basis, block)
        if self.estimate.cone is not None:
            return working, linear.values, linear.aliased
        # A difference quotient would magnify the rounding of the user's coordinates.
        exact = [
            p.predictor(self.estimate.working) for p in self.estimate.family.predictors(working)
        ]
        return working, np.where(np.isnan(linear.values), np.nan, exact), linear.aliased

    def totals(
        self, rows: Columns, working: Block, linear: Array, aliased: int, weights: Array
    ) -> Totals:
        """Sum probabilities and their gradients with these weights."""
        family, codes = self.estimate.family, self.codes(rows)
        member = codes == np.arange(len(self.groups))[:, None]
        found, finite = family.probabilities(working, linear), np.isfinite(linear).all(axis=0)
        slopes = np.where(finite, found * (1 - found), 0)
        pairs = zip(slopes, family.log_odds(working, np.where(finite, linear, 0)), strict=True)
        gradients = [
            matrix.transposed_times(member * weights * slope) for slope, (_, matrix) in pairs
        ]
        values = np.array([np.bincount(codes, weights * p, len(member)) for p in found]).T
        separated = np.bincount(codes, ~finite, len(member))
        return Totals(values, np.stack(gradients, axis=1), separated, np.array(aliased))

    def risk(self, value: Hashable, rows: Columns, block: Block) -> Totals:
        """Sum with the variable at one value in every row."""
        one = column_of(self.recipe.schema.variables[self.name], [value])
        predicted = self.predicted(rows, block, one.take(np.zeros(len(block), int)))
        return self.totals(rows, *predicted, block.weighted(np.ones(len(block))))

    def slope(self, differences: Differences, rows: Columns, block: Block) -> Totals:
        """Sum difference quotients."""
        ends = differences.ends(rows)
        below, above = (self.predicted(rows, block, Column("number", end)) for end in ends)
        weights = block.weighted(1 / (ends[1] - ends[0]))
        # On a separating boundary the probability jumps, and has no slope.
        jumps = (np.isinf(below[1]) | np.isinf(above[1])) & (below[1] != above[1])
        weights[jumps.any(axis=0)] = np.nan
        return self.totals(rows, *above, weights).plus(self.totals(rows, *below, weights), -1)


def _in_stretches(
    total: Callable[[Columns, Block], Totals], piece: tuple[Columns, Block]
) -> Totals:
    rows, block = piece
    cuts = (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(block), ROWS_AT_ONCE))
    return reduce(Totals.plus, (total(rows.take(cut), block.take(cut)) for cut in cuts))


def margins(
    fit: Fit, variable: str, scale: str, by: str | None, at: Any, versus: Any
) -> tuple[Quantities, list[Hashable]]:
    """Evaluate a variable's average effect on each class; also return each one's reference."""
    check_choice("scale", scale, ("difference", "ratio", "risk"))
    dataset, predictors = need(fit.dataset, "margins()"), find_predictors(fit)
    predictor, within = predictors.column(variable), predictors.column(by) if by else None
    if within is not None and (within is predictor or not within.levels):
        raise OptionError(
            f"by= must name another, categorical predictor; {within.name!r} is not one."
        )
    by, groups = (within.name, tuple(within.reference_first)) if within else (None, (None,))
    averaging = _Averaging(fit.recipe, portable(fit.estimate), predictor.name, by, groups)
    sizes = dataset.pieces.reduce(averaging.sizes) if by else dataset.census.totals.sum()[None]

    def average(total: Callable[..., Totals], argument: Any) -> Totals:
        sums = dataset.pieces.reduce(partial(_in_stretches, partial(total, argument)), Totals.plus)
        return sums.transformed(sums.values / sizes[:, None], 1 / sizes[:, None])

    risk = cache(partial(average, averaging.risk))
    with np.errstate(all="ignore"):
        if at is None and not predictor.levels:
            if scale != "difference" or versus is not None:
                raise OptionError(
                    f"{predictor.name!r} is continuous: say which values to compare, with at= and "
                    "versus=."
                )
            effects = {("slope", None): average(averaging.slope, Differences.of(fit, predictor))}
            return _quantities(fit, averaging, effects, IDENTITY)
        if scale == "risk":
            values = predictor.reference_first if at is None else checked_values(predictor, at)
            return _quantities(
                fit, averaging, {(v, None): _log_odds(risk(v)) for v in values}, LOG_ODDS
            )
        pairs = compared_values(fit, predictor, at, versus)
        if scale == "ratio":
            ratios = {(a, b): _log(risk(a)).plus(_log(risk(b)), -1) for a, b in pairs}
            return _quantities(fit, averaging, ratios, LOG)
        return _quantities(
            fit, averaging, {(a, b): risk(a).plus(risk(b), -1) for a, b in pairs}, IDENTITY
        )


def _log(risk: Totals) -> Totals:
    return risk.transformed(np.log(risk.values), 1 / risk.values)


def _log_odds(risk: Totals) -> Totals:
    values = risk.values.clip(0, 1)
    return risk.transformed(special.logit(values), 1 / (values * (1 - values)))


def _quantities(
    fit: Fit, averaging: _Averaging, effects: Mapping[Any, Totals], scale: Scale
) -> tuple[Quantities, list[Hashable]]:
    """List the effects by class, then by group."""
    outcome, found = fit.recipe.outcome, effects.values()
    values = np.array([one.values for one in found]).T
    gradients = np.array([one.gradients for one in found]).transpose(2, 1, 0, 3)
    separated = np.broadcast_to(np.array([one.separated > 0 for one in found]).T, values.shape)
    aliased = np.isnan(values) & [bool(one.aliased) for one in found]
    gradients[separated] = np.nan
    classes = [None] if outcome.has_event else outcome.predicted
    cells = list(itertools.product(classes, averaging.groups, effects))
    names = ["outcome", averaging.by, averaging.name]
    index = labelled_index([(k, group, pair[0]) for k, group, pair in cells], names)
    status = status_of(values.ravel(), ~aliased.ravel(), separated.ravel())
    jacobian, tested = gradients.reshape(len(cells), -1), scale is not LOG_ODDS
    quantities = Quantities(index, values.ravel(), jacobian, status, scale, tested=tested)
    return quantities, [pair[1] for _, _, pair in cells]
