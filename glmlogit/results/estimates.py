"""The estimates of a fit, and the figures that describe it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from glmlogit.errors import ConvergenceWarning, warn
from glmlogit.estimators.penalized.penalty import AppliedPenalty
from glmlogit.inference import (
    coefficients,
    estimates,
    statistics,
)
from glmlogit.inference.alerts import convergence_message
from glmlogit.inference.fitted import Fit
from glmlogit.inference.penalized import applied_penalty, separation_of
from glmlogit.inference.separation import Separation
from glmlogit.report.summarize import summarize
from glmlogit.report.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Estimates:
    """The attributes of a result, and its tables of coefficients."""

    _fit: Fit

    @property
    def _checked(self) -> Fit:
        """The fit, for an output that has no room to say that it did not converge."""
        if not self.converged:
            warn(convergence_message(self._fit), ConvergenceWarning)
        return self._fit

    def _series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, self._fit.layout.index, name=name, copy=True)

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"<{type(self).__name__} {self.formula!r}{state}; see .summary()>"

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self._fit.recipe.schema.formula.text

    @property
    def params(self) -> pd.Series:
        """The estimates: ±inf if infinite, and NaN if undetermined or aliased."""
        return self._series(self._fit.estimate.values, "estimate")

    @property
    def bse(self) -> pd.Series:
        """The standard errors; NaN where the estimate is not finite."""
        return self._series(estimates.standard_errors(self._fit), "std_error")

    @property
    def tvalues(self) -> pd.Series:
        """The Wald statistics, `params / bse`."""
        return (self.params / self.bse).rename("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """The p-values, by the same method as the default of `conf_int`."""
        return estimates.infer_parameters(self._fit, limits=False)["p_value"]

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimate, without any penalty; its supremum if separated."""
        return statistics.loglik(self._fit)

    @property
    def llnull(self) -> float:
        """The log-likelihood with intercepts and offset alone."""
        return statistics.null_model_loglik(self._fit)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic for all slopes being zero."""
        return statistics.model_test(self._fit, "lr").statistic

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return statistics.model_test(self._fit, "lr").p_value

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return statistics.deviance(self._fit)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return statistics.information_criterion(self._fit, "AIC")

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with n the number of single trials."""
        return statistics.information_criterion(self._fit, "BIC")

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R²."""
        return statistics.mcfadden(self._fit)

    @property
    def nobs(self) -> int:
        """The rows used, each as often as its frequency weight."""
        return round(self._fit.need_data("nobs").census.nobs)

    @property
    def df_model(self) -> int:
        """The number of slopes that are not aliased."""
        return statistics.model_df(self._fit)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom; for a survey, those of its t distribution."""
        self._fit.need_covariance("df_resid")
        return statistics.residual_df(self._fit)

    @property
    def converged(self) -> bool:
        """Whether the fit, or under separation that of the limit model, reached its optimum."""
        return self._fit.estimate.converged

    @property
    def history(self) -> pd.DataFrame:
        """A row for each step: `loglik`, `step_size`, and the `step_length` taken.

        For a penalised fit, `loglik` is net of the penalty.
        """
        return statistics.history_frame(self._fit)

    @property
    def aliased(self) -> list[Hashable]:
        """The coefficients that are NaN because their columns depend on earlier ones."""
        return list(self._fit.layout.index[self._fit.estimate.coordinates.aliased])

    @property
    def missing(self) -> pd.Series:
        """The number of missing values in each column used."""
        counts = self._fit.need_data("missing").exclusions.missing
        return pd.Series(counts, name="missing", dtype="int64")

    @property
    def separation(self) -> Separation:
        """Whether the maximum-likelihood estimate exists for these data, and why not.

        For a penalised fit, the verdict is on the terms that have no penalty.
        """
        return separation_of(self._fit)

    @property
    def penalty(self) -> AppliedPenalty:
        """The penalty of `fit_regularized`: `alpha`, `C`, `objective` and more."""
        return applied_penalty(self._fit)

    @property
    def alpha(self) -> float:
        """The strength of the penalty, whether it was given, found from `C` or cross-validated."""
        return self.penalty.alpha

    @property
    def solver(self) -> str:
        """The solver that found the estimates."""
        return self.penalty.solver if self._fit.options.method == "penalized" else "newton"

    def summary(self, alpha: float = 0.05, method: str | None = None) -> Summary:
        """Summarise the fit, for the prompt or a notebook.

        Parameters
        ----------
        alpha, method
            As in `conf_int`.
        """
        return summarize(self._fit, alpha, method)

    def coefficients(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """Tabulate the estimates on the log-odds scale.

        Parameters
        ----------
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `statistic`, `p_value`, `conf_low`, `conf_high`, `method` and
            `note`. Under the profile method, `statistic` is the signed root of the ratio test.
        """
        return coefficients.coefficient_table(self._fit, alpha, method)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the estimates; NaN for those that are not finite."""
        return estimates.covariance_frame(self._checked)

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """Return confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        method : {"wald", "profile"}, optional
            By default Wald, but profile likelihood for Firth fits and infinite estimates.

        Returns
        -------
        DataFrame
            `conf_low` and `conf_high`.
        """
        table = estimates.infer_parameters(self._checked, alpha, method, tests=False)
        return table[["conf_low", "conf_high"]]

    def odds_ratios(
        self,
        units: Mapping[str, float | str] | None = None,
        alpha: float = 0.05,
        method: str | None = None,
    ) -> pd.DataFrame:
        """Tabulate the slopes as odds ratios.

        Parameters
        ----------
        units : dict, optional
            For a numeric predictor, the increase to report: a number, "sd" or "iqr".
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            `odds_ratio`, `conf_low`, `conf_high`, `p_value`, `method`, the unit `per`, and a
            `note` on any that is no plain odds ratio. `attrs["odds_of"]` says of what.
        """
        return coefficients.odds_ratio_table(self._fit.against_baseline(), units, alpha, method)
