"""E-values: how strong unmeasured confounding must be to explain an effect away."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.errors import OptionError, check_choice
from glmlogit.estimators.fit import Fit, need_events
from glmlogit.families.links import HAZARD_RATIO, RISK_RATIO, EffectMeasure
from glmlogit.inference.tables import LIMITS, contrast_table, margin_table
from glmlogit.records.effects import Worded
from glmlogit.records.steps import Step, mention

# Below this share of events, an odds or hazard ratio stands for a risk ratio (VanderWeele and
# Ding, 2017).
RARE = 0.15


def e_values(
    fit: Fit,
    variable: str,
    at: Any,
    versus: Any,
    scale: str | None,
    rare: bool | None,
    alpha: float,
) -> Worded:
    """Tabulate the E-value of each ratio, and that of its limit nearer to 1."""
    need_events(fit, "An E-value")
    own = fit.recipe.outcome.measure
    check_choice(
        "scale", scale, (None, *dict.fromkeys([RISK_RATIO.column, *[own.column] * own.is_ratio]))
    )
    check_choice("rare", rare, (None, True, False))
    measure = own if own.is_ratio and scale in (None, own.column) else RISK_RATIO
    if measure == RISK_RATIO and rare is not None:
        raise OptionError("A risk ratio needs no conversion. Drop rare=.")
    if measure == own:
        table = contrast_table(fit, variable, at, versus, None, False, None, alpha, None)
    else:
        table = margin_table(fit, variable, "ratio", None, None, at, versus, alpha)
        table = table.rename(columns={"estimate": measure.column})
    ratios = table.reindex(columns=[measure.column, *LIMITS])
    with np.errstate(all="ignore"):
        converted, how = _as_risk_ratios(fit, measure, ratios.to_numpy(), rare)
        estimate, low, high = converted.T
        found = {"e_value": _e_value(estimate), "e_value_limit": _e_value(np.clip(1, low, high))}
    notes = ["; ".join(filter(None, (note, how))) for note in table["note"]]
    frame = pd.concat([table["versus"], ratios], axis=1).assign(
        risk_ratio=estimate, **found, note=notes
    )
    meaning = (
        "An E-value is the least risk ratio that an unmeasured confounder would need with both the "
        "exposure and the outcome to explain away the estimate, or to bring its interval to 1."
    )
    conversion = how and f" The {how}."
    methods = (
        f"We computed E-values for {mention(variable)}, for the estimate and for the confidence "
        f"limit nearer to 1 (VanderWeele and Ding, 2017).{conversion}"
    )
    columns = {
        measure.abbreviation: [measure.column, *LIMITS],
        "E-value": ["e_value"],
        "E-value of the limit": ["e_value_limit"],
    }
    step = Step("estimation", methods, note=meaning + conversion)
    return Worded(frame, f"E-values for {mention(variable)}", step, columns, how)


def _e_value(ratios: Array) -> Array:
    ratios = np.maximum(ratios, 1 / ratios)
    return np.asarray(ratios + np.sqrt(ratios * (ratios - 1)))


def _as_risk_ratios(
    fit: Fit, measure: EffectMeasure, ratios: Array, rare: bool | None
) -> tuple[Array, str]:
    """Convert ratios as VanderWeele and Ding do, and say how.

    Where the rows do not show how common the outcome is, it is taken as common, which gives the
    smaller E-values.
    """
    if measure == RISK_RATIO:
        return ratios, ""
    outcome = fit.recipe.outcome
    if rare is not None:
        why = f"is {'rare' if rare else 'common'}"
    elif fit.dataset and outcome.has_event and outcome.has_risks:
        share = fit.dataset.census.totals[1] / fit.dataset.census.totals.sum()
        rare = bool(share < RARE)
        why = f"was {'rare' if rare else 'common'} ({share:.0%})"
    else:
        why = "may be common"
    if rare:
        return ratios, f"{measure.name} was taken as a risk ratio, as the outcome {why}"
    roots, rule = np.sqrt(ratios), "its square root"
    if measure == HAZARD_RATIO:
        roots, rule = (
            (1 - 0.5**roots) / (1 - 0.5 ** (1 / roots)),
            "(1 − 0.5^√HR) / (1 − 0.5^(1/√HR))",
        )
    return roots, f"{measure.name} was converted to a risk ratio as {rule}, as the outcome {why}"
