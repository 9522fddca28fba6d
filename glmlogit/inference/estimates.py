"""Standard errors, intervals and p-values, each interval beside a p-value of its own method."""

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.engine.linalg import dense, sandwich
from glmlogit.errors import InferenceWarning, NotDefinedError, check_choice, check_fraction, warn
from glmlogit.inference.fitted import Fit
from glmlogit.inference.profile import profile_limits
from glmlogit.inference.restricted import supremum_at_zero
from glmlogit.progress import progress


def standard_errors(fit: Fit) -> Array:
    """Return each parameter's standard error, which is NaN where its estimate is not finite."""
    covariance, transform = (
        fit.need_covariance("A standard error"),
        fit.estimate.coordinates.transform,
    )
    if covariance.blind is None:
        # The same as below, but p² rather than p³ when the transform is sparse.
        variances = np.asarray((transform * (transform @ covariance.matrix)).sum(axis=1))
        errors = np.sqrt(variances.clip(0))
    else:
        errors = covariance.errors(Matrix.of(dense(transform)))
    return np.where(np.isfinite(fit.estimate.values), errors, np.nan)


def covariance_frame(fit: Fit) -> pd.DataFrame:
    """Return the covariance of the user's parameters."""
    matrix = sandwich(
        fit.estimate.coordinates.transform, fit.need_covariance("A covariance").matrix
    )
    finite = np.isfinite(standard_errors(fit))
    matrix = np.where(finite & finite[:, None], (matrix + matrix.T) / 2, np.nan)
    return pd.DataFrame(matrix, fit.layout.index, fit.layout.index)


def wald_columns(fit: Fit, values: Array, errors: Array, alpha: float) -> dict[str, Array]:
    """Return the columns of a table of estimates under Wald inference."""
    check_fraction("alpha", alpha)
    covariance = fit.need_covariance("An interval")
    errors = np.where(np.isfinite(values), errors, np.nan)
    with np.errstate(all="ignore"):
        statistics, margin = values / errors, covariance.critical(alpha) * errors
    return {
        "estimate": values.copy(),
        "std_error": errors,
        "statistic": statistics,
        "p_value": covariance.p_values(statistics),
        "conf_low": values - margin,
        "conf_high": values + margin,
    }


def profiled(fit: Fit, values: Array, method: str | None) -> Array:
    """Decide which estimates get likelihood inference."""
    check_choice("method", method, (None, "wald", "profile"))
    if method == "profile":
        fit.need_likelihood("A profile interval")
    if method == "wald" or not fit.has_likelihood:
        return np.zeros(len(values), bool)
    return ~np.isnan(values) if method or fit.options.method == "firth" else np.isinf(values)


def infer(
    fit: Fit,
    values: Array,
    rows: Array,
    alpha: float = 0.05,
    method: str | None = None,
    *,
    tested: Array | bool = True,
    limits: bool = True,
    allowed: Array | bool = True,
) -> pd.DataFrame:
    """Tabulate combinations of working parameters, given their values.

    Under likelihood inference, p-values are found for the `tested` ones and intervals only if
    `limits` are wanted, since each costs several fits. Those not `allowed` stay with Wald.
    """
    errors = fit.need_covariance("Inference").errors(Matrix.of(rows))
    columns = wald_columns(fit, values, errors, alpha)
    chosen = profiled(fit, values, method) & allowed & rows.any(axis=1)
    tested = np.broadcast_to(tested, len(values))
    for k in progress(np.flatnonzero(chosen), "Profiling"):
        ratio = _ratio(fit, rows[k]) if tested[k] else np.nan
        columns["p_value"][k] = special.chdtrc(1, ratio)
        columns["statistic"][k] = np.copysign(np.sqrt(ratio), values[k])
        if limits:
            columns["conf_low"][k], columns["conf_high"][k] = _limits(
                fit, rows[k], values[k], alpha
            )
    columns["statistic"][np.isinf(values)] = np.nan
    return pd.DataFrame(columns | {"method": np.where(chosen, "profile", "wald")})


def _ratio(fit: Fit, row: Array) -> float:
    solution = fit.need_likelihood("A likelihood-ratio test")
    held = fit.remember(("zero", row.tobytes()), lambda: supremum_at_zero(solution, row[None]))
    return float(np.maximum(2 * (solution.optimum.value - held), 0))


def _limits(fit: Fit, row: Array, value: float, alpha: float) -> Array:
    solution = fit.need_likelihood("A profile interval")
    if not fit.estimate.converged:
        return np.full(2, np.nan)
    critical = float(-special.ndtri(alpha / 2))
    key = ("limits", row.tobytes(), alpha)
    limits = fit.remember(key, lambda: profile_limits(solution, row, value, critical))
    if np.isnan(limits).any():
        warn("A profile limit could not be found, and is NaN.", InferenceWarning)
    return limits


def infer_parameters(
    fit: Fit,
    alpha: float = 0.05,
    method: str | None = None,
    *,
    tests: bool = True,
    limits: bool = True,
    among: Array | slice = slice(None),
) -> pd.DataFrame:
    """Tabulate the parameters themselves, or some `among` them."""
    if fit.saved_profile is not None and method in (None, "profile"):
        if limits and alpha != 0.05:
            raise NotDefinedError(
                "A saved Firth fit holds its profile limits at 95% only. For another level, pass "
                "method='wald' or fit the model again."
            )
        return fit.saved_profile.iloc[among].copy()
    layout, estimate = fit.layout, fit.estimate
    cutpoints = np.array([parameter.role == "cutpoint" for parameter in layout.parameters])
    table = infer(
        fit,
        estimate.values[among],
        dense(estimate.coordinates.transform)[among],
        alpha,
        method,
        tested=(~cutpoints & tests)[among],
        limits=limits,
        # A corrected intercept is not the maximum of the penalised likelihood.
        allowed=(layout.slopes | (not fit.options.flic))[among],
    )
    return table.set_axis(layout.index[among])
