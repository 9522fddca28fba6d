"""Figures that describe a whole fit."""

import numpy as np
import pandas as pd

from glmlogit.engine.estimate import null_loglik
from glmlogit.errors import NotDefinedError
from glmlogit.inference.fitted import Fit, problem_of
from glmlogit.inference.hypotheses import TestResult, joint_test, ratio_result


def loglik(fit: Fit) -> float:
    """Return the log-likelihood, with R's binomial coefficients."""
    return float(fit.estimate.loglik + _binomial(fit))


def _binomial(fit: Fit) -> float:
    survey = fit.recipe.roles.is_survey
    return 0.0 if survey else fit.need_data("The log-likelihood").census.binomial


def trial_null_loglik(fit: Fit) -> float:
    """Return the log-likelihood of the single trials under intercepts and offset alone."""
    problem = problem_of(fit.need_data("The null model"))
    return fit.remember("null", lambda: null_loglik(problem))


def null_model_loglik(fit: Fit) -> float:
    """Return that log-likelihood on the scale of `loglik`."""
    return float(trial_null_loglik(fit) + _binomial(fit))


def deviance(fit: Fit) -> float:
    """Return twice the shortfall from a model that fits each row exactly."""
    return float(2 * max(fit.need_data("The deviance").census.saturated - fit.estimate.loglik, 0))


def mcfadden(fit: Fit) -> float:
    """Return McFadden's pseudo-R² on the single trials."""
    share = float(1 - fit.estimate.loglik / trial_null_loglik(fit))
    return 0.0 if abs(share) < 1e-12 else share


def model_df(fit: Fit) -> int:
    """Count the slopes that are not aliased."""
    return int(np.count_nonzero(fit.layout.slopes & ~fit.estimate.coordinates.aliased))


def residual_df(fit: Fit) -> int:
    """Return the rows less the parameters or, for a survey, the df of its t distribution."""
    if fit.covariance is not None and fit.covariance.kind == "survey":
        return int(np.nan_to_num(fit.covariance.df))
    census = fit.need_data("df_resid").census
    return round(census.nobs - census.sets) - len(fit.estimate.working)


def information_criterion(fit: Fit, name: str) -> float:
    """Return the AIC or the BIC, whose n is the number of single trials."""
    if fit.options.method != "ml":
        other = "lr_test() or anova()" if fit.covariance else "performance() or validate()"
        raise NotDefinedError(
            f"{name} needs the maximum of the likelihood, which a penalised or Firth fit is not. "
            f"Compare such models with {other}."
        )
    if fit.recipe.roles.is_survey:
        raise NotDefinedError(
            f"{name} needs a likelihood, and survey weights do not give one. Compare models with "
            "anova() or wald_test()."
        )
    price = 2 if name == "AIC" else np.log(fit.need_data(name).census.classes.sum())
    return float(price * len(fit.estimate.working) - 2 * loglik(fit))


def model_test(fit: Fit, method: str | None = None) -> TestResult:
    """Test all slopes at once."""
    if method != "wald" and fit.has_likelihood and fit.options.method == "ml":
        return ratio_result(fit, fit.estimate.loglik, trial_null_loglik(fit), model_df(fit))
    return joint_test(fit, np.flatnonzero(fit.layout.slopes), method=method)


def history_frame(fit: Fit) -> pd.DataFrame:
    """Tabulate the steps of the fit."""
    steps = pd.RangeIndex(1, len(fit.estimate.history) + 1, name="step")
    return pd.DataFrame(list(fit.estimate.history), steps, ["loglik", "step_size", "step_length"])
