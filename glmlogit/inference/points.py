"""A model as points: 0 for each variable's lowest risk, and 100 for the widest (Harrell, 2015)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.bounds import Span
from glmlogit.data.columns import clean_label
from glmlogit.data.design.outcomes import BinaryOutcome
from glmlogit.errors import DataError, NotDefinedError, listing
from glmlogit.estimands.contrasts import design_at
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimands.values import checked_values, distribution, factor_values
from glmlogit.estimators.fit import Fit
from glmlogit.formula.terms import term_name
from glmlogit.records.effects import Predictor, Predictors
from glmlogit.records.points import Axis, Points

PURPOSE = "A nomogram"
RISKS = np.array([1, 2, 5, 10, 20, 50, *range(100, 1000, 100), 950, 990]) / 1000
# Within a narrow range, this many risks are too few to read between.
FEW_RISKS = 4
# More would not fit a page.
MOST_AXES, MOST_VALUES = 60, 100


def _check(fit: Fit) -> None:
    is_binary = fit.recipe.outcome.has_event and fit.recipe.outcome.has_risks
    if not is_binary or fit.estimate.family.ancillary or fit.recipe.roles.offset:
        raise NotDefinedError(
            f"{PURPOSE} needs one risk that follows from the predictors alone: a binary model "
            "without matched sets, random effects or an offset. Use predict()."
        )
    if not (fit.estimate.converged and np.isfinite(fit.estimate.values).all()):
        raise NotDefinedError(
            f"{PURPOSE} needs a finite estimate of every coefficient. Drop any aliased term, and "
            "under separation use fit(method='firth')."
        )


def _values(fit: Fit, predictor: Predictor, at: Mapping[Predictor, Any]) -> list[Hashable]:
    """Return the values to mark: those asked for, the levels, or round ones across the range."""
    if predictor in at:
        values: list[Any] = list(dict.fromkeys(checked_values(predictor, at[predictor])))
        return values if predictor.levels else sorted(values)
    if predictor.levels:
        return list(predictor.levels)
    if predictor.derived and fit.dataset:
        bounds = Span.of(distribution(fit, predictor).values).rounded()
    elif predictor.name in fit.bounds:
        bounds = fit.bounds[predictor.name]
    else:
        raise NotDefinedError(
            f"This model does not know the range of {predictor.name!r}. Give the values to mark, "
            f"as in at={{{predictor.name!r}: [...]}}."
        )
    ticks = list(map(clean_label, bounds.ticks))
    # Rounding outward may pass a B-spline's last knot, or leave a logarithm's domain.
    defined = [tick for tick in ticks if predictor.derived or _is_defined(fit, predictor, tick)]
    if len(defined) < len(ticks) and fit.dataset:
        low, high = distribution(fit, predictor).values[[0, -1]]
        defined = [low] * (ticks[0] not in defined) + defined + [high] * (ticks[-1] not in defined)
    return list(dict.fromkeys(map(clean_label, defined)))


def _is_defined(fit: Fit, predictor: Predictor, value: Hashable) -> bool:
    try:
        factor_values(fit, predictor, [value])
    except DataError:
        return False
    return True


def _groups(predictors: Predictors) -> list[list[Predictor]]:
    """Gather the predictors that interact, directly or through others."""
    groups: list[list[Predictor]] = []
    for predictor in predictors.each:
        if not any(predictor in group for group in groups):
            groups.append(group := [predictor])
            for member in group:
                group += [other for other in predictors.modifiers(member) if other not in group]
    return groups


def _axes(fit: Fit, group: list[Predictor], at: Mapping[Predictor, Any]) -> list[Axis]:
    """Return what a group adds to the linear predictor: an axis for each setting of the rest."""
    values = {predictor: _values(fit, predictor, at) for predictor in group}
    main = max(group, key=lambda one: (not (one.levels or one in at), len(values[one])))
    others = [[(one, value) for value in values[one]] for one in group if one is not main]
    if math.prod(map(len, others)) > MOST_AXES or len(values[main]) > MOST_VALUES:
        raise NotDefinedError(
            f"{PURPOSE} has no room for all values of {listing([one.name for one in group])}. "
            "Choose a few with at=."
        )
    strata, terms = (
        list(itertools.product(*others)),
        list({t: None for one in group for t in one.terms}),
    )
    settings = [{**dict(within), main: value} for within in strata for value in values[main]]
    own = np.isin(np.arange(len(fit.layout)), fit.layout.positions(map(term_name, terms)))
    heights = design_at(fit.recipe.schema, [(terms, settings)]).times(fit.estimate.values * own)
    rows = zip(strata, heights.reshape(len(strata), -1), strict=True)
    return [Axis(main, within, values[main], row) for within, row in rows]


def find_points(fit: Fit, at: Mapping[str, Any]) -> Points:
    """Turn a binary model into points."""
    _check(fit)
    predictors, outcome = find_predictors(fit), fit.recipe.outcome
    assert isinstance(outcome, BinaryOutcome)
    asked = {predictors.listed("at", name)[0]: values for name, values in at.items()}
    groups = [_axes(fit, group, asked) for group in _groups(predictors)]
    heights = [np.concatenate([axis.points for axis in group]) for group in groups]
    if not (per_point := max(map(np.ptp, heights), default=0) / 100):
        raise NotDefinedError(f"{PURPOSE} needs a variable that changes the risk. Use predict().")
    axes = [
        axis._replace(points=(axis.points - own.min()) / per_point)
        for group, own in zip(groups, heights, strict=True)
        for axis in group
        if np.ptp(own) or axis.predictor in asked
    ]
    if len(axes) > MOST_AXES:
        raise NotDefinedError(f"{PURPOSE} has no room for {len(axes):,} scales. Use equation().")
    origin = fit.estimate.values[~fit.layout.slopes].sum() + sum(own.min() for own in heights)
    most = sum(map(np.ptp, heights)) / per_point
    risks = _round_risks(*outcome.link.inverse(origin + per_point * np.array([0, most])))
    totals = (outcome.link.predictor(risks) - origin) / per_point
    most = totals[-1] if len(risks) and risks[-1] == RISKS[-1] else most
    return Points(outcome, axes, float(origin), float(per_point), float(most), risks, totals)


def _round_risks(low: float, high: float) -> Array:
    """Return the usual risks between two, or finer ones if those are few."""
    risks = RISKS[(low <= RISKS) & (high >= RISKS)]
    if len(risks) < FEW_RISKS:
        risks = np.array(Span(low, min(high, 1), False).rounded().ticks)
    return np.asarray(risks[(low <= risks) & (risks <= high) & (risks > 0) & (risks < 1)])
