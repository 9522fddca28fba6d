"""Adjusted risks, averaged over the rows of a fit, and their differences, ratios and slopes."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from glmlogit.errors import OptionError, check_choice
from glmlogit.estimands.averages import Averaging, Totals, averages
from glmlogit.estimands.predictions import portable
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
from glmlogit.estimands.values import checked_values
from glmlogit.estimators.fit import Fit
from glmlogit.variance.model import Variance


def margins(
    fit: Fit, variable: str, scale: str, by: str | None, at: Any, versus: Any
) -> tuple[Quantities, list[Hashable]]:
    """Evaluate a variable's average effect on each class; also return each one's reference."""
    check_choice("scale", scale, ("difference", "ratio", "risk"))
    predictors = find_predictors(fit)
    predictor, within = predictors.column(variable), predictors.column(by) if by else None
    if within is not None and (within is predictor or not within.levels):
        raise OptionError(
            f"by= must name another, categorical predictor; {within.name!r} is not one."
        )
    by, groups = (within.name, tuple(within.reference_first)) if within else (None, (None,))
    averaging = Averaging(fit.recipe, portable(fit.estimate), predictor.name, by, groups)
    with np.errstate(all="ignore"):
        if at is None and not predictor.levels:
            if scale != "difference" or versus is not None:
                raise OptionError(
                    f"{predictor.name!r} is continuous: say which values to compare, with at= and "
                    "versus=."
                )
            differences = partial(averaging.slope, Differences.of(fit, predictor))
            (slope,), variance = averages(fit, averaging, [differences])
            # Where its own coefficient is infinite, the slope of 0 in separated rows is no
            # estimate.
            if fit.estimate.lost[fit.layout.positions(predictor.term_names)].any():
                slope = slope._replace(pushed=slope.pushed + 1)
            return _quantities(fit, averaging, {("slope", None): slope}, IDENTITY, variance)
        if scale == "risk":
            values = predictor.reference_first if at is None else checked_values(predictor, at)
        else:
            pairs = compared_values(fit, predictor, at, versus)
            values = list(dict.fromkeys(itertools.chain(*pairs)))
        found, variance = averages(fit, averaging, [partial(averaging.risk, v) for v in values])
        risk = dict(zip(values, found, strict=True))
        if scale == "risk":
            return _quantities(
                fit, averaging, {(v, None): _log_odds(risk[v]) for v in values}, LOG_ODDS, variance
            )
        if scale == "ratio":
            risk = {value: _log(own) for value, own in risk.items()}
        effects = {(a, b): risk[a].plus(risk[b], -1) for a, b in pairs}
        return _quantities(fit, averaging, effects, LOG if scale == "ratio" else IDENTITY, variance)


def _log(risk: Totals) -> Totals:
    return risk.transformed(np.log(risk.values), 1 / risk.values)


def _log_odds(risk: Totals) -> Totals:
    values = risk.values.clip(0, 1)
    return risk.transformed(special.logit(values), 1 / (values * (1 - values)))


def _quantities(
    fit: Fit,
    averaging: Averaging,
    effects: Mapping[Any, Totals],
    scale: Scale,
    variance: Variance | None,
) -> tuple[Quantities, list[Hashable]]:
    """List the effects by class, then by group."""
    outcome, found = fit.recipe.outcome, effects.values()
    values = np.array([one.values for one in found]).T
    gradients = np.array([one.gradients for one in found]).transpose(2, 1, 0, 3)
    separated = np.broadcast_to(np.array([one.pushed > 0 for one in found]).T, values.shape)
    # Where every row is separated, the delta method would give an interval of no width.
    separated = separated | (
        ~gradients[..., : len(fit.estimate.working)].any(axis=-1) & bool(fit.estimate.cone)
    )
    aliased = np.isnan(values) & [bool(one.aliased) for one in found]
    gradients[separated] = np.nan
    classes = [None] if outcome.has_event else outcome.predicted
    cells = list(itertools.product(classes, averaging.groups, effects))
    names = ["outcome", averaging.by, averaging.name]
    index = labelled_index([(k, group, pair[0]) for k, group, pair in cells], names)
    status = status_of(values.ravel(), ~aliased.ravel(), separated.ravel())
    jacobian, tested = gradients.reshape(len(cells), -1), scale is not LOG_ODDS
    quantities = Quantities(
        index, values.ravel(), jacobian, status, scale, tested=tested, variance=variance
    )
    return quantities, [pair[1] for _, _, pair in cells]
