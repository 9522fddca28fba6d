"""The one function that turns quantities and their variance into estimates, limits and p-values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.repeating import repeat
from glmlogit.engine.linalg import dense
from glmlogit.errors import InferenceWarning, check_alpha, check_choice, warn
from glmlogit.estimands.quantities import Product, Quantities, combinations, pool
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.pooling import completed_fits
from glmlogit.progress import progress
from glmlogit.records.effects import Effect
from glmlogit.records.status import NOT_CONVERGED
from glmlogit.variance.model import Variance, critical_value, two_sided_p

# So many halvings find a limit to the last digit, even one of a very small share.
BISECTIONS = 70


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
            name = quantities.variance.method if quantities.variance else "wald"
            columns["method"] = np.full(len(values), name, object)
            if quantities.product and fit.variance:
                columns |= _as_product(fit, quantities, columns, alpha, method, limits)
            profiled = _profiled(fit, quantities, method)
            if fit.likelihood and len(infinite := profiled[np.isinf(values[profiled])]):
                _foresee(fit, quantities, infinite, alpha if method else _at_edge(alpha), limits)
            for k in progress(profiled, "Profiling"):
                for name, value in _profile(fit, quantities, k, alpha, limits, method).items():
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
    margin = critical_value(alpha, df) * errors
    bounds = np.array([values - margin, values + margin])
    if variance_at := quantities.score_variance:
        scored = _score_limits(values, margin, variance_at, alpha)
        bounds = np.where(np.isnan(variance_at(values)), bounds, scored)
    limits = {"conf_low": bounds[0], "conf_high": bounds[1]}
    further = {"df": df} | variance.further_columns(quantities.jacobian)
    return (
        columns
        | limits
        | {name: np.where(np.isnan(errors), np.nan, own) for name, own in further.items()}
    )


def _as_product(
    fit: Fit,
    quantities: Quantities,
    wald: dict[str, Array],
    alpha: float,
    method: str | None,
    limits: bool,
) -> dict[str, Array]:
    """Give margins the test of their log odds ratios, and limits that agree with that test.

    A margin whose factor can be zero differs from zero only if its own `wald` test says so too. It
    gets the larger of the two p-values, and an interval that holds both intervals.
    """
    product, variance = quantities.product, quantities.variance or need(fit.variance, "An interval")
    assert product is not None
    weights = product.weights * np.isfinite(wald["p_value"])[:, None]
    ratios = combinations(fit.estimate, weights, quantities.index)
    ratio = infer(fit, ratios, alpha, method, limits=limits)
    bounds = np.array([wald["conf_low"], wald["conf_high"]])
    scaled = product.factors * np.array([ratio["conf_low"], ratio["conf_high"]])
    both = np.sort([*bounds, *scaled], axis=0)[[0, -1]]
    moved = _product_limits(variance, quantities.values, product, bounds, scaled, alpha)
    # A profile can be very long where a risk has all but stopped changing. A limit then goes no
    # further beyond Wald's, or beyond zero, than half the width of Wald's interval.
    room = np.where(ratio["method"] == "profile", bounds[1] - quantities.values, np.inf)
    lowest, highest = np.minimum(bounds[0], 0) - room, np.maximum(bounds[1], 0) + room
    moved = np.clip(np.where(product.keeps_sign, moved, both), lowest, highest)
    moved = np.clip(moved, -product.largest, product.largest)
    is_product = np.isfinite(ratios.values + ratio["p_value"] + product.factors)
    is_taken = is_product & (product.keeps_sign | (ratio["p_value"] > wald["p_value"]))
    low, high = np.where(is_product & np.isfinite(moved).all(axis=0), moved, bounds)
    statistic = np.copysign(ratio["statistic"], quantities.values)
    return {
        "statistic": np.where(is_taken, statistic, wald["statistic"]),
        "p_value": np.where(is_taken, ratio["p_value"], wald["p_value"]),
        "conf_low": low,
        "conf_high": high,
    }


def _product_limits(
    variance: Variance, values: Array, product: Product, wald: Array, scaled: Array, alpha: float
) -> Array:
    """Return the values that a test with the variance at that value just rejects.

    The part of the derivatives that vanishes at zero grows with the value that is tested, as in
    Fieller's (1954) interval. It belongs to a factor that errs on the log scale, so between the
    estimate and zero it is taken at their geometric mean. Elsewhere it is taken at the `wald`
    limit, which keeps the interval finite.

    `scaled` are the limits of the log odds ratio times the factor. They need not be Wald's, so the
    side toward zero is stretched to reach zero exactly when they do.
    """

    def margin(tested: Array) -> Array:
        rows = np.nan_to_num(product.at_zero + tested[:, None] * product.growth)
        return np.asarray(
            critical_value(alpha, variance.degrees_of_freedom(rows)) * variance.errors(rows)
        )

    signs, sizes = np.copysign(1, values), np.abs(values)
    reach = (signs * (values - scaled)).max(axis=0)
    stretch = reach / margin(np.zeros(len(values)))
    kept, rejected = np.ones(len(values)), np.zeros(len(values))
    for _ in range(BISECTIONS):
        middle = (kept + rejected) / 2
        is_kept = (1 - middle) * sizes <= stretch * margin(np.sqrt(middle) * values)
        kept, rejected = np.where(is_kept, middle, kept), np.where(is_kept, rejected, middle)
    beyond = values - signs * np.maximum(stretch * margin(values - signs * reach), reach)
    nearer, half = np.where(reach < sizes, kept * values, beyond), wald[1] - values
    further = values + signs * np.fmax(margin(values + signs * half), half)
    return np.sort([nearer, further], axis=0)


def _score_limits(
    shares: Array, margin: Array, variance_at: Callable[[Array], Array], alpha: float
) -> Array:
    """Return the values from 0 to 1 that a test with the variance at that value just rejects.

    These are Wilson's (1927) limits for a proportion, and Newcombe's (2006) for an AUC. Where the
    Wald `margin` is wider than independent observations would give, as under a design, the variance
    is raised in proportion (Korn and Graubard, 1998).
    """
    at_estimate = variance_at(shares)
    raised = np.where(at_estimate > 0, margin**2 / at_estimate, 0)
    factor, limits = np.maximum(critical_value(alpha, np.inf) ** 2, raised), []
    for end in (0, 1):
        inside, outside = shares, np.full(len(shares), end)
        for _ in range(BISECTIONS):
            middle = (inside + outside) / 2
            is_kept = (middle - shares) ** 2 <= factor * variance_at(middle)
            inside, outside = np.where(is_kept, middle, inside), np.where(is_kept, outside, middle)
        limits.append(np.where(np.isnan(margin), np.nan, inside))
    return np.array(limits)


def _profiled(fit: Fit, quantities: Quantities, method: str | None) -> Array:
    """Return the positions that get likelihood inference: by default, only where Wald has none."""
    if method == "profile":
        need(fit.profiles, "A profile interval")
    if method == "wald" or not fit.profiles:
        return np.zeros(0, int)
    values = quantities.values
    everywhere = (method or fit.estimator.method(fit.recipe.roles).interval) == "profile"
    if not (everywhere or fit.likelihood):
        return np.zeros(0, int)
    return np.flatnonzero(
        quantities.can_profile & (~np.isnan(values) if everywhere else np.isinf(values))
    )


def _at_edge(alpha: float) -> float:
    """Return the level of the chi-squared test that rejects a likelihood ratio of `alpha`."""
    return float(special.chdtrc(1, -2 * np.log(alpha)))


def _foresee(fit: Fit, quantities: Quantities, chosen: Array, alpha: float, limits: bool) -> None:
    """Profile infinite estimates together, which is far quicker than one by one."""
    assert not isinstance(quantities.jacobian, Matrix)
    rows, variance = dense(quantities.jacobian[chosen]), need(fit.variance, "A profile")
    wanted = limits and fit.estimate.converged
    criticals = [variance.ratio_cutoff(alpha, row) if wanted else np.nan for row in rows]
    need(fit.likelihood, "A profile").foresee(rows, np.array(criticals))


def _profile(
    fit: Fit, quantities: Quantities, k: int, alpha: float, limits: bool, method: str | None
) -> dict[str, Any]:
    """Return one row of likelihood inference.

    An infinite estimate lies at the edge of the sample space, where the chi-squared cutoff does not
    hold. There the likelihood ratio is itself the probability of data so extreme (Geyer, 2009). By
    default that is the p-value, and the limit is where it equals alpha.
    """
    profiles, value = need(fit.profiles, "A profile interval"), quantities.values[k]
    assert not isinstance(quantities.jacobian, Matrix)
    row, root, p_value = dense(quantities.jacobian[[k]])[0], np.nan, np.nan
    if np.broadcast_to(quantities.tested, len(quantities.values))[k]:
        root, p_value = profiles.ratio_test(row)
    if at_edge := method is None and np.isinf(value):
        # Going by way of chi-squared keeps any allowance for a dispersion or for few groups.
        p_value = float(np.exp(-special.chdtri(1, p_value) / 2))
        alpha = _at_edge(alpha)
    low, high = np.nan, np.nan
    if limits and fit.estimate.converged:
        low, high = profiles.limits(row, value, alpha)
        if np.isnan([low, high]).any():
            warn(
                "A profile-likelihood confidence limit could not be found, and is NaN.",
                InferenceWarning,
            )
    statistic = np.copysign(root, value) if np.isfinite(value) else np.nan
    return {
        "statistic": statistic,
        "p_value": p_value,
        "conf_low": low,
        "conf_high": high,
        "df": np.ravel(need(fit.variance, "A profile interval").degrees_of_freedom(row[None]))[0],
        "method": "tail" if at_edge else "profile",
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
    undecided = fit.supremum and fit.supremum.kind == "undecided"
    converged = fit.estimate.converged and (fit.estimator.is_always_finite or not undecided)
    columns: dict[str, Any] = {"method": "", "status": quantities.status, "converged": converged}
    columns |= infer(fit, quantities, alpha, method)
    count = len(quantities.values)
    fields = (np.broadcast_to(columns.get(name, np.nan), count).tolist() for name in Effect._fields)
    return list(map(Effect, *fields))
