"""The one function that turns quantities and their variance into estimates, limits and p-values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.repeating import repeat
from glmlogit.engine.linalg import dense
from glmlogit.errors import InferenceWarning, check_alpha, check_choice, warn
from glmlogit.estimands.quantities import Quantities, pool
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.pooling import completed_fits
from glmlogit.progress import progress
from glmlogit.records.effects import Effect
from glmlogit.records.status import MANY_INFINITE, NOT_CONVERGED
from glmlogit.variance.model import Variance, critical_value, two_sided_p


def infer(
    fit: Fit,
    quantities: Quantities,
    alpha: float = 0.05,
    method: str | None = None,
    *,
    limits: bool = True,
) -> dict[str, Array]:
    """Return the columns of a table. An interval and the p-value beside it share one method.

    Profile limits cost several fits each, so they are found only if `limits` are wanted. A fit
    without a variance gets estimates alone.
    """
    check_alpha(alpha)
    check_choice("method", method, (None, "wald", "profile"))
    values, scale = quantities.values, quantities.scale
    columns = {"estimate": values}
    with np.errstate(all="ignore"):
        if quantities.variance or fit.variance or method:
            columns |= _wald(
                quantities.variance or need(fit.variance, "An interval"), quantities, alpha
            )
            columns["std_error"] *= scale.slope(values)
            columns["method"] = np.full(len(values), "wald", object)
            for k in progress(_profiled(fit, quantities, method), "Profiling"):
                for name, value in _profile(fit, quantities, k, alpha, limits).items():
                    if name in columns:
                        columns[name][k] = value
        for name in columns.keys() & {"estimate", "conf_low", "conf_high"}:
            columns[name] = scale.back(columns[name])
    return columns


def tabulate(
    fit: Fit, quantities: Quantities, alpha: float = 0.05, method: str | None = None
) -> pd.DataFrame:
    """Return those columns as a frame, with a `note` on each row."""
    columns = infer(fit, quantities, alpha, method)
    if alpha != 0.05:
        need(fit.variance, "alpha= sets the level of an interval, which")
    return pd.DataFrame(columns | {"note": notes(fit, quantities.status)}, quantities.index)


def notes(fit: Fit, *remarks: Iterable[str]) -> list[str]:
    """Join remarks row by row, after one on convergence."""
    first = "" if fit.estimate.converged else NOT_CONVERGED
    return ["; ".join(map(str, filter(None, (first, *row)))) for row in zip(*remarks, strict=True)]


def _wald(variance: Variance, quantities: Quantities, alpha: float) -> dict[str, Array]:
    values = quantities.values
    errors = np.hypot(variance.errors(quantities.jacobian), np.sqrt(quantities.own_variance))
    errors = np.where(np.isfinite(values), errors, np.nan)
    df = variance.degrees_of_freedom(quantities.jacobian)
    columns = {"std_error": errors}
    if quantities.tested is not False:
        columns |= {"statistic": values / errors, "p_value": two_sided_p(values / errors, df)}
    if quantities.sizes is None:
        margin = critical_value(alpha, df) * errors
        low, high = values - margin, values + margin
    else:
        low, high = _wilson(values, errors, df, quantities.sizes, alpha)
    limits = {"conf_low": low, "conf_high": high}
    further = {"df": df} | variance.further_columns(quantities.jacobian)
    return (
        columns
        | limits
        | {name: np.where(np.isnan(errors), np.nan, own) for name, own in further.items()}
    )


def _wilson(
    rates: Array, errors: Array, df: Array | float, sizes: Array, alpha: float
) -> tuple[Array, Array]:
    """Return Wilson's (1927) score interval at the effective size of each proportion.

    That is the number of independent observations that would give the same margin of error (Korn
    and Graubard, 1998), but at least one, and at most `sizes`.
    """
    normal, squared_margin = (
        critical_value(alpha, np.inf),
        (critical_value(alpha, df) * errors) ** 2,
    )
    effective = np.maximum(normal**2 * rates * (1 - rates) / squared_margin, 1)
    spread = normal**2 / np.fmin(sizes, effective)
    half = np.sqrt(spread * rates * (1 - rates) + spread**2 / 4)
    low, high = ((rates + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
    return np.where(rates > 0, low, 0), np.where(rates < 1, high, 1)


def _profiled(fit: Fit, quantities: Quantities, method: str | None) -> Array:
    """Return the positions that get likelihood inference: by default, only where Wald has none."""
    if method == "profile":
        need(fit.profiles, "A profile interval")
    if method == "wald" or not fit.profiles:
        return np.zeros(0, int)
    values = quantities.values
    everywhere = (method or fit.estimator.method(fit.recipe.roles).interval) == "profile"
    if not everywhere and np.count_nonzero(np.isinf(fit.estimate.values)) > MANY_INFINITE:
        return np.zeros(0, int)
    return np.flatnonzero(
        quantities.can_profile & (~np.isnan(values) if everywhere else np.isinf(values))
    )


def _profile(
    fit: Fit, quantities: Quantities, k: int, alpha: float, limits: bool
) -> dict[str, Any]:
    profiles, value = need(fit.profiles, "A profile interval"), quantities.values[k]
    assert not isinstance(quantities.jacobian, Matrix)
    row, root, p_value = dense(quantities.jacobian[[k]])[0], np.nan, np.nan
    if np.broadcast_to(quantities.tested, len(quantities.values))[k]:
        root, p_value = profiles.ratio_test(row)
    low, high = np.nan, np.nan
    if limits and fit.estimate.converged:
        low, high = profiles.limits(row, value, alpha)
        if np.isnan([low, high]).any():
            warn("A profile limit could not be found, and is NaN.", InferenceWarning)
    statistic = np.copysign(root, value) if np.isfinite(value) else np.nan
    return {
        "statistic": statistic,
        "p_value": p_value,
        "conf_low": low,
        "conf_high": high,
        "df": np.ravel(need(fit.variance, "A profile interval").degrees_of_freedom(row[None]))[0],
        "method": "profile",
    }


def evaluate(fit: Fit, estimand: Callable[[Fit], Quantities]) -> Quantities:
    """Evaluate quantities that need not be linear in the parameters, pooling any imputations."""
    if len(fits := completed_fits(fit)) == 1:
        return estimand(fit)
    df = fit.variance.df if fit.variance else np.inf
    return repeat(partial(_with_variance, estimand), fits, partial(pool, df=df))


def _with_variance(estimand: Callable[[Fit], Quantities], fit: Fit) -> Quantities:
    quantities = estimand(fit)
    return replace(quantities, variance=quantities.variance or fit.variance or None)


def as_effects(fit: Fit, quantities: Quantities, alpha: float, method: str | None) -> list[Effect]:
    """Return those columns as a record for each row."""
    table = pd.DataFrame({"method": ""} | infer(fit, quantities, alpha, method))
    undecided = fit.supremum and fit.supremum.kind == "undecided"
    converged = fit.estimate.converged and (fit.estimator.is_always_finite or not undecided)
    table = table.assign(status=quantities.status, converged=converged).reindex(
        columns=Effect._fields
    )
    return list(map(Effect._make, table.itertuples(index=False)))
