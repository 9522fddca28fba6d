"""Figures that describe a whole fit."""

import numpy as np
import pandas as pd

from glmlogit.errors import NotDefinedError
from glmlogit.fitting import null_loglik
from glmlogit.inference.fitted import Fitted, problem_of
from glmlogit.inference.hypotheses import TestResult, joint_test, ratio_result


def loglik(fitted: Fitted) -> float:
    """Return the log-likelihood, with R's binomial coefficients."""
    return float(fitted.fit.loglik + _binomial(fitted))


def _binomial(fitted: Fitted) -> float:
    survey = fitted.recipe.roles.is_survey
    return 0.0 if survey else fitted.need_data("The log-likelihood").census.binomial


def trial_null_loglik(fitted: Fitted) -> float:
    """Return the log-likelihood of the single trials under intercepts and offset alone."""
    problem = problem_of(fitted.need_data("The null model"))
    return fitted.remember("null", lambda: null_loglik(problem))


def null_model_loglik(fitted: Fitted) -> float:
    """Return that log-likelihood on the scale of `loglik`."""
    return float(trial_null_loglik(fitted) + _binomial(fitted))


def deviance(fitted: Fitted) -> float:
    """Return twice the shortfall from a model that fits each row exactly."""
    return float(2 * max(fitted.need_data("The deviance").census.saturated - fitted.fit.loglik, 0))


def mcfadden(fitted: Fitted) -> float:
    """Return McFadden's pseudo-R² on the single trials."""
    share = float(1 - fitted.fit.loglik / trial_null_loglik(fitted))
    return 0.0 if abs(share) < 1e-12 else share


def model_df(fitted: Fitted) -> int:
    """Count the slopes that are not aliased."""
    return int(np.count_nonzero(fitted.layout.slopes & ~fitted.fit.coordinates.aliased))


def residual_df(fitted: Fitted) -> int:
    """Return the rows less the parameters or, for a survey, the df of its t distribution."""
    if fitted.covariance is not None and fitted.covariance.kind == "survey":
        return int(np.nan_to_num(fitted.covariance.df))
    census = fitted.need_data("df_resid").census
    return round(census.nobs - census.sets) - len(fitted.fit.working)


def information_criterion(fitted: Fitted, name: str) -> float:
    """Return the AIC or the BIC, whose n is the number of single trials."""
    if fitted.options.method != "ml":
        other = "lr_test() or anova()" if fitted.covariance else "performance() or validate()"
        raise NotDefinedError(
            f"{name} needs the maximum of the likelihood, which a penalised or Firth fit is not. "
            f"Compare such models with {other}."
        )
    if fitted.recipe.roles.is_survey:
        raise NotDefinedError(
            f"{name} needs a likelihood, and survey weights do not give one. Compare models with "
            "anova() or wald_test()."
        )
    price = 2 if name == "AIC" else np.log(fitted.need_data(name).census.classes.sum())
    return float(price * len(fitted.fit.working) - 2 * loglik(fitted))


def model_test(fitted: Fitted, method: str | None = None) -> TestResult:
    """Test all slopes at once."""
    if method != "wald" and fitted.has_likelihood and fitted.options.method == "ml":
        return ratio_result(fitted, fitted.fit.loglik, trial_null_loglik(fitted), model_df(fitted))
    return joint_test(fitted, np.flatnonzero(fitted.layout.slopes), method=method)


def history_frame(fitted: Fitted) -> pd.DataFrame:
    """Tabulate the steps of the fit."""
    steps = pd.RangeIndex(1, len(fitted.fit.history) + 1, name="step")
    return pd.DataFrame(list(fitted.fit.history), steps, ["loglik", "step_size", "step_length"])
