"""The frames of a fit's random effects: their SDs, and each group's own."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.matrix import Array
from glmlogit.errors import NotDefinedError, check_alpha
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.mixed import Mixed
from glmlogit.inference.tabulation import notes
from glmlogit.records.groups import Components
from glmlogit.variance.model import Variance, critical_value
from glmlogit.variance.pooled import Pooled

# The variance of the logistic distribution: that within groups, on the latent scale.
LATENT = np.pi**2 / 3
# The step of a difference quotient, in a parameter of about unit size.
STEP = 1e-6


def mixed_family(fit: Fit, purpose: str) -> Mixed:
    """Return the family of a fit with random effects, or refuse the `purpose`."""
    if not isinstance(family := fit.estimate.family, Mixed):
        raise NotDefinedError(
            f"{purpose} is for a model with a random term. Give logit() one, as in y ~ x + (1 | "
            "site)."
        )
    return family


def effect_names(fit: Fit, family: Mixed) -> list[str]:
    """Name each random effect after its coefficient."""
    return [
        "Intercept",
        *([fit.layout.parameters[family.slope.column].name] if family.slope else []),
    ]


def component_values(fit: Fit, family: Mixed) -> Array:
    """Return the SDs and any correlation. Where no estimate is finite, they are inf or NaN."""
    values = family.components(fit.estimate.working)
    if all(one.variance and one.variance.matrix.any() for one in fit.imputations or [fit]):
        return values
    endless = any(one.verdict for one in fit.imputations or [fit])
    return np.append(np.inf if endless else np.nan, values[1:] * np.nan)


def intraclass_correlation(sd: Any) -> Any:
    """Return the share of the latent variance that lies between groups."""
    return 1 - LATENT / (sd**2 + LATENT)


def median_odds_ratio(sd: Any) -> Any:
    """Return the median ratio of two groups' odds, higher to lower (Larsen et al., 2000)."""
    return np.exp(np.sqrt(2) * special.ndtri(0.75) * sd)


@np.errstate(all="ignore")
def _pooled_limits(fit: Fit, family: Mixed) -> Array:
    """Return Wald limits, from the logarithm of an SD and Fisher's z of a correlation."""

    def near_normal(parameters: Array) -> Array:
        values = family.components(parameters)
        return np.append(np.log(values[:2]), np.arctanh(values[2:]))

    working, variance = fit.estimate.working, need(fit.variance, "An interval")
    moves = STEP * np.eye(len(working))
    jacobian = np.transpose(
        [near_normal(working + move) - near_normal(working - move) for move in moves]
    ) / (2 * STEP)
    margins = critical_value(0.05, variance.df) * Variance(variance.matrix).errors(jacobian)
    limits = near_normal(working)[:, None] + np.outer(margins, [-1, 1])
    return np.concatenate([np.exp(limits[:2]), np.tanh(limits[2:])])


def random_effects(fit: Fit) -> pd.DataFrame:
    """Tabulate the SDs, any correlation, the ICC and the median odds ratio."""
    family = mixed_family(fit, "random_effects")
    names, values = effect_names(fit, family), component_values(fit, family)
    if (found := fit.components) is None:
        limits = (
            _pooled_limits(fit, family)
            if isinstance(fit.variance, Pooled)
            else np.full((len(values), 2), np.nan)
        )
        found = Components(np.where(np.isfinite(values)[:, None], limits, np.nan), np.nan, np.nan)
    numbers = np.column_stack([values, found.limits])
    index = [
        *(f"sd({name})" for name in names),
        *(["correlation"] if family.slope else []),
        "icc",
        "median_odds_ratio",
    ]
    rows = [*numbers, intraclass_correlation(numbers[0]), median_odds_ratio(numbers[0])]
    table = pd.DataFrame(
        rows, pd.Index(index, name="parameter"), ["estimate", "conf_low", "conf_high"]
    )
    table.loc[index[len(names) - 1], ["statistic", "p_value"]] = found.statistic, found.p_value
    words = {0: "zero: the groups differ no more than by chance", np.inf: "infinite"}
    remarks = [words.get(value, "") for value in values[:2]] + [
        "at its limit" if abs(value) == 1 else "" for value in values[2:]
    ]
    remarks += [f"where {names[1]} is 0" if family.slope else ""] * 2
    return table.assign(note=notes(fit, remarks))


def group_effects(fit: Fit, alpha: float) -> pd.DataFrame:
    """Tabulate each group's effects, with errors that allow for the estimated parameters.

    The variance is the conditional mean squared error of Booth and Hobert (1998).
    """
    check_alpha(alpha)
    family = mixed_family(fit, "group_effects()")
    found, variance, unscaling = (
        need(fit.groups, "group_effects()"),
        need(fit.variance, "group_effects()"),
        family.unscaling,
    )
    values, jacobian = (
        (found.effects @ unscaling.T).ravel(),
        np.concatenate(unscaling @ found.jacobians),
    )
    own = (unscaling @ found.covariances @ unscaling.T).diagonal(0, 1, 2).ravel()
    # With an SD of zero every effect is 0, and an interval of no width would claim too much.
    errors = np.where(own > 0, np.sqrt(own + variance.errors(jacobian) ** 2), np.nan)
    margins = critical_value(alpha, variance.degrees_of_freedom(jacobian)) * errors
    index = pd.MultiIndex.from_product(
        [found.ids, effect_names(fit, family)], names=[found.ids.name, "term"]
    )
    columns = {
        "estimate": values,
        "std_error": errors,
        "conf_low": values - margins,
        "conf_high": values + margins,
    }
    remarks = notes(fit, np.where(own > 0, "", "the estimated SD is zero"))
    return pd.DataFrame(columns | {"note": remarks}, index if family.slope else found.ids)
