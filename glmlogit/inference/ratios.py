"""Ratios of two combinations of the coefficients, with the limits of Fieller (1954)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import dense
from glmlogit.estimands.quantities import Quantities
from glmlogit.estimators.fit import Fit
from glmlogit.inference.tabulation import notes, tabulate
from glmlogit.records.status import Status
from glmlogit.variance.model import critical_value, two_sided_p

UNBOUNDED = "unbounded, as the denominator may be zero"
NOT_PROFILED = "from Wald tests, and not the profile likelihood"


def quotients(above: Quantities, below: Quantities) -> Quantities:
    """Divide some quantities by others. A ratio that involves an infinite one has no interval."""
    with np.errstate(all="ignore"):
        values = above.values / below.values
        rows = (dense(above.jacobian) - values[:, None] * dense(below.jacobian)) / below.values[
            :, None
        ]
    status = np.where(above.status == Status.FINITE, below.status, above.status)
    status[status == Status.INFINITE] = Status.AT_LIMIT
    rows[status != Status.FINITE] = np.nan
    return replace(above, values=values, jacobian=rows, status=status, can_profile=False)


def ratio_table(fit: Fit, above: Quantities, below: Quantities, alpha: float) -> pd.DataFrame:
    """Tabulate ratios. The interval holds each r for which a Wald test keeps above - r × below = 0.

    Where that set is two half-lines, the limits are infinite, and the columns `gap_low` and
    `gap_high` bound the values that it leaves out. The standard error is by the delta method.
    """
    ratios = quotients(above, below)
    table = tabulate(fit, ratios, alpha)
    if not fit.variance:
        return table
    first, second, matrix = dense(above.jacobian), dense(below.jacobian), fit.variance.matrix
    pairs = (first, first), (first, second), (second, second)
    covariances = [np.einsum("ij,ij->i", left @ matrix, right) for left, right in pairs]
    df, known = table["df"].to_numpy(), table["std_error"].notna().to_numpy()
    with np.errstate(all="ignore"):
        roots, is_bounded = _roots(
            above.values, below.values, covariances, critical_value(alpha, df)
        )
        statistic = np.where(
            known & first.any(axis=1), above.values / np.sqrt(covariances[0]), np.nan
        )
    limits = np.where(known, np.where(is_bounded, roots, [[-np.inf], [np.inf]]), np.nan)
    gaps = np.where(known & ~is_bounded, roots, np.nan)
    is_profiled = fit.profiles and fit.estimator.method(fit.recipe.roles).interval == "profile"
    remarks = (
        np.where(known & bool(is_profiled), NOT_PROFILED, ""),
        np.where(known & ~is_bounded, UNBOUNDED, ""),
    )
    return table.assign(
        statistic=statistic * np.sign(below.values),
        p_value=two_sided_p(statistic, df),
        conf_low=limits[0],
        conf_high=limits[1],
        method="fieller",
        note=notes(fit, ratios.status, *remarks),
        gap_low=gaps[0],
        gap_high=gaps[1],
    )


def _roots(
    above: Array, below: Array, covariances: list[Array], critical: Array
) -> tuple[Array, Array]:
    """Return the ratios that are just rejected, and whether those between them are kept."""
    products = above**2, above * below, below**2
    constant, middle, leading = (
        one - critical**2 * v for one, v in zip(products, covariances, strict=True)
    )
    half = np.sqrt(middle**2 - leading * constant)
    return np.sort([(middle - half) / leading, (middle + half) / leading], axis=0), leading > 0


def with_gaps_noted(table: pd.DataFrame) -> pd.DataFrame:
    """Replace the columns of a `ratio_table` that bound any gap by words in its note."""
    if "gap_low" not in table:
        return table
    gaps = [
        "" if np.isnan(low) else f": only values from {low:.4g} to {high:.4g} are ruled out"
        for low, high in np.sort(table[["gap_low", "gap_high"]].to_numpy())
    ]
    return table.drop(columns=["gap_low", "gap_high"]).assign(note=table["note"] + gaps)
