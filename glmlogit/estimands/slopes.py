"""The steps of the difference quotients behind an average slope."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns
from glmlogit.data.design.schema import Schema
from glmlogit.errors import NotDefinedError
from glmlogit.estimands.values import distribution
from glmlogit.estimators.fit import Fit
from glmlogit.formula.expressions import Expression
from glmlogit.records.effects import Predictor

# The step, as a share of the column's spread: truncation and rounding are both near 1e-10.
STEP = 1e-5
# A step is short enough if ten times it gives the same quotient to this share.
AGREEMENT = 1e-6
# Where a curve is level, as x² is at 0, the quotient may change by this share of its usual slope.
LEVEL = 1e-4
# Rounding may excuse a larger disagreement, but not beyond this share.
ROUGHEST = 1e-3
SHORTENINGS = 40


class Differences(NamedTuple):
    """Central differences in one column, inside its range, where a spline or a root is defined."""

    schema: Schema
    predictor: Predictor
    low: float
    high: float
    spread: float
    # Three values across the bulk of the rows, between which a factor has its usual slope.
    bulk: Array

    @classmethod
    def of(cls, fit: Fit, predictor: Predictor) -> Differences:
        """Prepare them, or refuse a column that has no slope."""
        schema = fit.recipe.schema
        for factor in predictor.expressions:
            if (
                schema.factors[factor.name].shape.jumps
                or schema.factors[factor.name].levels is not None
            ):
                raise _no_slope(predictor.name, "enters the model through a step")
        found = distribution(fit, predictor)
        low, high, bulk = found.values[0], found.values[-1], found.quantiles([0.1, 0.5, 0.9])
        if spread := float(np.ptp(bulk)):
            return cls(schema, predictor, low, high, spread, bulk)
        spread = found.deviation
        if low == high:
            # A constant has no range to step in. A step beyond it shows whether it is aliased.
            spread = abs(low) or 1.0
            high = low + spread
        return cls(schema, predictor, low, high, spread, np.linspace(low, high, 3))

    def ends(self, rows: Columns) -> Array:
        """Return the two values to difference in each row.

        A logarithm or a root bends within any fixed step, so each row's step is shortened until
        the factors are straight over it.
        """
        values = rows[self.predictor.name].values * 1.0
        # At either end the difference is one-sided, and only as accurate as its step is short.
        steps = STEP * self.spread / np.where((values == self.low) | (values == self.high), 100, 1)
        bent = np.arange(0 if self.predictor.linear else len(values))
        for _ in range(SHORTENINGS):
            if len(bent):
                judge = partial(self._is_straight, rows.take(bent), values[bent], steps[bent])
                bent = bent[~np.all(list(map(judge, self.predictor.expressions)), axis=0)]
                steps[bent] /= 10
        if len(bent):
            raise _no_slope(self.predictor.name, "is infinitely steep at some of its values")
        return self._around(values, steps)

    def _around(self, values: Array, steps: Array) -> Array:
        return np.array([values - steps, values + steps]).clip(self.low, self.high)

    def _is_straight(self, rows: Columns, values: Array, steps: Array, factor: Expression) -> Array:
        def heights(places: Array) -> Array:
            column = Column("number", np.broadcast_to(places, len(values)))
            changed, schema = rows.assign({self.predictor.name: column}), self.schema
            return np.atleast_2d(schema.factors[factor.name].values(changed, schema.scope))

        long, short = (
            (heights(above) - heights(below)) / (above - below)
            for below, above in (self._around(values, 10 * steps), self._around(values, steps))
        )
        usual = np.ptp(list(map(heights, self.bulk)), axis=0).max(axis=0) / self.spread
        size, height = np.abs(short).max(axis=0), np.abs(heights(values)).max(axis=0)
        rounding = 10 * np.finfo(float).eps * (height + np.abs(values) * size) / steps
        allowed = AGREEMENT * size + LEVEL * usual + np.minimum(rounding, ROUGHEST * size)
        return np.asarray(np.abs(long - short).max(axis=0) <= allowed)


def _no_slope(name: str, reason: str) -> NotDefinedError:
    return NotDefinedError(
        f"{name!r} {reason}, so it has no slope. Compare two values with "
        f"margins({name!r}, at=..., versus=...)."
    )
