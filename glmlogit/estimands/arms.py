"""A trial's main result: the adjusted risk of each arm, and three comparisons with a control."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from glmlogit.estimands.averages import Averages, Averaging, Totals, as_quantities, averages, set_to
from glmlogit.estimands.null_slopes import with_null_slopes
from glmlogit.estimands.predictions import portable
from glmlogit.estimands.quantities import IDENTITY, LOG_ODDS, Quantities, Scale
from glmlogit.estimators.fit import Fit
from glmlogit.estimators.sampled import with_sampled_rows
from glmlogit.records.effects import Predictor


def arm_quantities(predictor: Predictor, arms: Sequence[Hashable], fit: Fit) -> Quantities:
    """Evaluate each arm's risk, and then each later arm against the first.

    The comparisons are the difference, and the logarithms of the risk ratio and the odds ratio.
    """
    fit = with_sampled_rows(fit, "risks()")
    averaging = Averaging(fit.recipe, portable(fit.estimate), {})
    with np.errstate(all="ignore"):
        totals, variance = averages(
            fit, averaging, [partial(set_to, ((predictor, arm),)) for arm in arms]
        )
        forms = [(own, own.log(), own.log_odds()) for own in map(Totals.as_risks, totals)]
        compared = [a.plus(b, -1) for own in forms[1:] for a, b in zip(own, forms[0], strict=True)]
        found = as_quantities(fit, Averages([own[2] for own in forms] + compared, variance))
    pairs = [(arm, arm) for arm in arms] + [(arm, arms[0]) for arm in arms[1:] for _ in forms[0]]
    is_difference = np.array([False] * len(arms) + [True, False, False] * (len(arms) - 1))
    found = with_null_slopes(fit, found, predictor, pairs, is_difference)
    return replace(found, scale=Scale.by_row([LOG_ODDS] * len(arms) + [IDENTITY] * len(compared)))
