"""The numbers of `margins()` for a table, which has their standard errors beneath them."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from glmlogit.errors import OptionError
from glmlogit.estimands.margins import MarginPlan
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimands.values import unit_size
from glmlogit.estimators.fit import Fit
from glmlogit.inference.tabulation import as_effects, evaluate
from glmlogit.progress import progress
from glmlogit.records.effects import Effect, Margin, Predictor
from glmlogit.records.status import Status

UNDEFINED = Effect(np.nan, np.nan, np.nan, np.nan, "", Status.UNDEFINED, True, np.nan)


def margin_effects(
    fit: Fit, shown: Sequence[Predictor], units: Mapping[str, float | str], alpha: float
) -> list[Margin]:
    """Estimate the average effect of each level, or the average slope, on each class.

    A fit that has no risks, or no rows to average them over, gets the same lines without numbers.
    """
    predictors = find_predictors(fit)
    each = (own for p in shown for own in ([p] if p.levels else map(predictors.column, p.columns)))
    wanted = [p for p in dict.fromkeys(each) if not (p.is_constant or p.matched)]
    sizes = {predictors.named(name): unit_size(fit, name, unit) for name, unit in units.items()}
    for predictor in (p for p in sizes if p.levels or p not in wanted):
        raise OptionError(f"units= names {predictor.name!r}, which has no slope in this table.")
    fit = fit.estimator.for_risks(fit) if fit.dataset and fit.recipe.outcome.has_risks else fit
    found = (_margins(fit, p, sizes.get(p, 1.0), alpha) for p in progress(wanted, "Margins"))
    return list(itertools.chain.from_iterable(found))


def _margins(fit: Fit, predictor: Predictor, unit: float, alpha: float) -> Iterator[Margin]:
    outcome, plan = (
        fit.recipe.outcome,
        MarginPlan.plan(fit, predictor, "difference", None, None, None, None),
    )
    classes: Sequence[Hashable] = [None] if outcome.has_event else outcome.predicted
    cells = list(itertools.product(classes, plan.pairs or [(None, None)]))
    effects = [UNDEFINED] * len(cells)
    if fit.dataset and outcome.has_risks:
        effects = as_effects(fit, evaluate(fit, plan), alpha, None)
    for (level, pair), effect in zip(cells, effects, strict=True):
        yield Margin(level, predictor, *pair, unit, effect.times(unit))
