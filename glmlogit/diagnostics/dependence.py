"""The words for a fit's random effects or working correlation."""

from __future__ import annotations

import numpy as np

from glmlogit.estimators.fit import Fit
from glmlogit.families.correlated import Autoregressive, Correlated
from glmlogit.families.mixed import Mixed
from glmlogit.inference.random_effects import (
    component_values,
    summaries,
)
from glmlogit.records.description import Alike


def describe_dependence(fit: Fit) -> Alike | None:
    """Say how the rows of a group were modelled as alike, if they were."""
    family, measure = fit.estimate.family, f"{fit.recipe.outcome.measure.name.capitalize()}s"
    if isinstance(family, Correlated):
        estimate = f"{family.correlation:.3f}"
        if isinstance(family, Autoregressive):
            estimate += f" for a gap of {family.step:g} in {{time}}"
        return Alike(
            "Correlation",
            f"{family.name} within {{cluster}}, {estimate}",
            f"The working correlation within each {{cluster}} was {family.name}, estimated as "
            f"{estimate}.",
            f"{measure} are population-averaged.",
        )
    if not isinstance(family, Mixed):
        return None
    values, group = component_values(fit, family), "for each {cluster}"
    icc, *ratios = summaries(family, values[0]).values()
    medians = (f", median {family.held.link.measure.name} {ratio:.3g}" for ratio in ratios)
    estimate = f"SD {values[0]:.3g}, ICC {icc:.3f}{''.join(medians)}"
    kind = f"intercept {group}"
    if family.slope:
        kind = f"intercept and slope of {{slope}} {group}"
        estimate = f"SDs {values[0]:.3g} and {values[1]:.3g}"
        estimate += f", correlation {values[2]:.2f}" if np.isfinite(values[2]) else ""
    if not np.isfinite(values[0]):
        estimate = "no finite SD"
    elif not values[:2].any():
        estimate = "SD 0: the groups differ no more than by chance"
    return Alike(
        "Random effects",
        f"{kind}; {estimate}",
        f"The model had a normal random {kind} ({estimate}).",
        f"{measure} are within one {{cluster}}, and risks are averaged over the random effects.",
        fit.recipe.schema.columns[family.slope.column].term if family.slope else "",
    )
