"""Fitted probabilities at or past their bounds: risks above 1, and curves that touch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.design.partial import PartialOutcome
from glmlogit.engine.estimate import Estimate
from glmlogit.errors import InferenceWarning, counted, listing
from glmlogit.estimands.predictions import linear_predictors, portable
from glmlogit.estimators.fit import Fit
from glmlogit.families.partial import may_cross
from glmlogit.records.findings import Alert

# A log risk above this is more than 1 by more than rounding.
ABOVE = 1e-9


def impossible_risks(fit: Fit) -> list[Alert]:
    """Count the fitted rows that have them, which takes a pass over the data the first time."""
    return fit.remember("impossible", lambda: list(_find(fit)))


def _find(fit: Fit) -> Iterator[Alert]:
    family = fit.estimate.family
    if not fit.dataset or (family.is_bounded and not fit.recipe.outcome.nominal):
        return
    pieces, estimate = fit.dataset.example.pieces, portable(fit.estimate)
    if not family.is_bounded:
        if count := pieces.reduce(partial(_above_one, estimate)):
            yield Alert(
                InferenceWarning,
                f"The fitted risk is above 1 in {counted(count, 'row')}.",
                "The risk ratios still stand as averages, but do not use this model to predict.",
            )
    elif _may_touch(estimate, fit.dataset.extent) and (
        crossed := pieces.reduce(partial(_touching, estimate, _nominal_columns(fit)))
    ):
        rows, levels = pd.concat(crossed), fit.recipe.outcome.levels
        classes = listing([levels[k] for k in np.unique(rows.index)], quote=False)
        yield Alert(
            InferenceWarning,
            f"The fitted curves touch in {counted(len(rows), 'row')}, where "
            f"{listing([_where(rows[name]) for name in rows], quote=False)}: the probability of "
            f"{fit.recipe.outcome.name} = {classes} is held at 0 there, and the standard errors "
            "take that as known.",
            "Merge that class with a neighbour, or use mnlogit().",
        )


def _above_one(estimate: Estimate, piece: tuple[Columns, Block]) -> int:
    return int(np.count_nonzero(linear_predictors(estimate, piece[1]).values > ABOVE))


def _nominal_columns(fit: Fit) -> list[str]:
    outcome = fit.recipe.outcome
    assert isinstance(outcome, PartialOutcome)
    return list(
        dict.fromkeys(
            name
            for one in fit.layout.parameters
            if outcome.is_nominal(one)
            for name in one.variables
        )
    )


def _may_touch(estimate: Estimate, extent: Array) -> bool:
    """Whether the bounds of the design's columns leave that open, so that the rows must tell."""
    steps = -np.diff(estimate.finite.reshape(-1, extent.shape[1]), axis=0)
    return bool(estimate.cone or len(may_cross(steps, -extent[0], extent[1])))


def _touching(
    estimate: Estimate, names: list[str], piece: tuple[Columns, Block]
) -> list[pd.DataFrame]:
    """Return the values of these columns in the rows where curves touch, indexed by the class."""
    cuts = linear_predictors(estimate, piece[1]).values[: estimate.family.n_classes - 1]
    crossings = cuts[1:] < cuts[:-1]
    if not len(rows := np.flatnonzero(crossings.any(axis=0))):
        return []
    columns = {name: piece[0][name].take(rows) for name in names}
    values = {
        name: one.values if one.levels is None else np.array(one.levels, object)[one.values]
        for name, one in columns.items()
    }
    return [pd.DataFrame(values, 1 + crossings[:, rows].argmax(axis=0))]


def _where(values: pd.Series) -> str:
    if values.dtype.kind == "f":
        low, high = f"{values.min():.3g}", f"{values.max():.3g}"
        return f"{values.name} is {low if low == high else f'from {low} to {high}'}"
    return f"{values.name} is {listing(values.unique().tolist(), quote=False)}"
