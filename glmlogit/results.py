"""What a fit returns. Results are immutable, and every method hands its work to an analysis."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.errors import ConvergenceWarning, NotDefinedError, OptionError, warn
from glmlogit.evaluation import calibration
from glmlogit.inference import (
    coefficients,
    contrasts,
    estimates,
    hypotheses,
    margins,
    nested,
    prediction,
    proportional,
    statistics,
    wald,
)
from glmlogit.inference.alerts import convergence_message
from glmlogit.inference.fitted import Fitted
from glmlogit.inference.hypotheses import TestResult
from glmlogit.inference.separation import Separation, describe_separation
from glmlogit.report.summarize import summarize
from glmlogit.report.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A fitted model: what all four models share."""

    _fitted: Fitted

    @property
    def _checked(self) -> Fitted:
        """The fit, for an output that has no room to say that it did not converge."""
        if not self.converged:
            warn(convergence_message(self._fitted), ConvergenceWarning)
        return self._fitted

    def _series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, self._fitted.layout.index, name=name, copy=True)

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"<{type(self).__name__} {self.formula!r}{state}; see .summary()>"

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self._fitted.recipe.schema.formula.text

    @property
    def params(self) -> pd.Series:
        """The estimates: ±inf if infinite, and NaN if undetermined or aliased."""
        return self._series(self._fitted.fit.estimates, "estimate")

    @property
    def bse(self) -> pd.Series:
        """The standard errors; NaN where the estimate is not finite."""
        return self._series(estimates.standard_errors(self._fitted), "std_error")

    @property
    def tvalues(self) -> pd.Series:
        """The Wald statistics, `params / bse`."""
        return (self.params / self.bse).rename("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """The p-values, by the same method as the default of `conf_int`."""
        return estimates.infer_parameters(self._fitted, limits=False)["p_value"]

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimate, without any penalty; its supremum if separated."""
        return statistics.loglik(self._fitted)

    @property
    def llnull(self) -> float:
        """The log-likelihood with intercepts and offset alone."""
        return statistics.null_model_loglik(self._fitted)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic for all slopes being zero."""
        return statistics.model_test(self._fitted, "lr").statistic

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return statistics.model_test(self._fitted, "lr").p_value

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return statistics.deviance(self._fitted)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return statistics.information_criterion(self._fitted, "AIC")

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with n the number of single trials."""
        return statistics.information_criterion(self._fitted, "BIC")

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R²."""
        return statistics.mcfadden(self._fitted)

    @property
    def nobs(self) -> int:
        """The rows used, each as often as its frequency weight."""
        return round(self._fitted.need_data("nobs").census.nobs)

    @property
    def df_model(self) -> int:
        """The number of slopes that are not aliased."""
        return statistics.model_df(self._fitted)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom; for a survey, those of its t distribution."""
        return statistics.residual_df(self._fitted)

    @property
    def converged(self) -> bool:
        """Whether the fit, or under separation that of the limit model, reached its optimum."""
        return self._fitted.fit.converged

    @property
    def history(self) -> pd.DataFrame:
        """A row for each step: `loglik`, `step_size`, and the `step_length` taken."""
        return statistics.history_frame(self._fitted)

    @property
    def aliased(self) -> list[Hashable]:
        """The coefficients that are NaN because their columns depend on earlier ones."""
        return list(self._fitted.layout.index[self._fitted.fit.coordinates.aliased])

    @property
    def missing(self) -> pd.Series:
        """The number of missing values in each column used."""
        counts = self._fitted.need_data("missing").exclusions.missing
        return pd.Series(counts, name="missing", dtype="int64")

    @property
    def separation(self) -> Separation:
        """Whether the maximum-likelihood estimate exists for these data, and why not."""
        return describe_separation(self._fitted)

    def summary(self, alpha: float = 0.05, method: str | None = None) -> Summary:
        """Summarise the fit, for the prompt or a notebook.

        Parameters
        ----------
        alpha, method
            As in `conf_int`.
        """
        return summarize(self._fitted, alpha, method)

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
        return coefficients.coefficient_table(self._fitted, alpha, method)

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
        return coefficients.odds_ratio_table(self._fitted, units, alpha, method)

    def wald_test(self, hypothesis: str | Sequence[str] | Array) -> TestResult:
        """Test linear restrictions jointly.

        Parameters
        ----------
        hypothesis : str, list of str or array
            Equations such as "a = b, c = 0"; the name of a term or variable, for all its
            coefficients; or a matrix R, for R @ params = 0.
        """
        return wald.wald_test(self._checked, hypothesis)

    def anova(self, method: str | None = None) -> pd.DataFrame:
        """Test each term after all others but those that contain it (type II), on the same rows.

        Parameters
        ----------
        method : {"lr", "wald"}, optional
            By default the likelihood ratio, but Wald under a robust, clustered or survey design.

        Returns
        -------
        DataFrame
            `statistic`, `df`, `p_value` and `method` by term.
        """
        return hypotheses.anova(self._checked, method)

    def lr_test(self, smaller: Result) -> TestResult:
        """Test a smaller model against this one by the likelihood ratio.

        Parameters
        ----------
        smaller : Result
            A fit on the same rows whose design lies within this one's.
        """
        if not isinstance(smaller, Result):
            raise OptionError(f"lr_test() takes a fitted model, not {type(smaller).__name__}.")
        return nested.lr_test(self._fitted, smaller._fitted)

    def nonlinearity_test(self, variable: str, method: str | None = None) -> TestResult:
        """Test whether a variable's effect on the log-odds bends.

        A spline or polynomial is tested against a straight line. A variable that enters as a
        straight line is tested against a natural spline of 3 degrees of freedom.

        Parameters
        ----------
        variable : str
            A numeric predictor.
        method : {"lr", "wald"}, optional
            As in `anova`.
        """
        return nested.nonlinearity_test(self._checked, variable, method)

    def contrast(
        self,
        variable: str,
        *,
        at: Any = None,
        versus: Any = None,
        by: contrasts.By = None,
        pairwise: bool = False,
        alpha: float = 0.05,
        method: str | None = None,
    ) -> pd.DataFrame:
        """Tabulate odds ratios between values of a variable, however it enters the model.

        Parameters
        ----------
        variable : str
            A predictor.
        at, versus : optional
            The values to compare, and the one to compare them with. By default: each level with
            the reference, one more unit of a linear term, or a curve's upper quartile with its
            lower. With `at` alone, `versus` is the reference or the median.
        by : str, list or dict, optional
            Modifiers, or a dict of the values to hold them at. Every variable that interacts with
            this one is added: at each level, or at its quartiles.
        pairwise : bool
            Compare every pair, with no adjustment for their number.
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            `versus`, `odds_ratio` with its `conf_low` and `conf_high`, its logarithm as `estimate`
            with `std_error`, `statistic`, `p_value`, `method`, `note` and, if there are modifiers,
            `p_interaction`.
        """
        return contrasts.contrast(
            self._fitted,
            variable,
            at=at,
            versus=versus,
            by=by,
            pairwise=pairwise,
            alpha=alpha,
            method=method,
        )

    def margins(
        self,
        variable: str,
        *,
        scale: str = "difference",
        by: str | None = None,
        at: Any = None,
        versus: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Tabulate a variable's effect on the probability, averaged over the rows of the fit.

        Parameters
        ----------
        variable : str
            A predictor. It is set to each value in every row, and the design is rebuilt.
        scale : {"difference", "ratio", "risk"}
            Risk differences, risk ratios, or the adjusted risks themselves. For a continuous
            variable without `at`, the difference is the average slope.
        by : str, optional
            A categorical predictor; the average is taken within each of its levels.
        at, versus : optional
            As in `contrast`.
        alpha : float
            One minus the confidence level of the delta-method intervals.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `conf_low`, `conf_high` and `note`; for effects also
            `statistic` and `p_value`.
        """
        return margins.margins(
            self._fitted, variable, scale=scale, by=by, at=at, versus=versus, alpha=alpha
        )

    def predict_interval(self, data: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Predict probabilities with Wald confidence intervals, formed on the logit scale.

        Parameters
        ----------
        data : DataFrame, optional
            New rows; by default, those of the fit.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `conf_low` and `conf_high`; with several classes, under a
            heading for each.
        """
        return prediction.predict_interval(self._checked, data, alpha)

    def calibration_table(
        self, data: Any = None, bins: int = 10, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Compare observed with predicted rates in bins of about equal size.

        Parameters
        ----------
        data : DataFrame, optional
            New rows with their response; by default, those of the fit.
        bins : int
            The most bins. Tied predictions share one, so there may be fewer.
        alpha : float
            One minus the confidence level of the Wilson interval on each observed rate.

        Returns
        -------
        DataFrame
            By bin, and with several classes by class: the range `low` to `high`, `n`, `events`,
            `expected`, the rates `predicted` and `observed`, `conf_low` and `conf_high`.
        """
        return calibration.calibration_table(self._checked, data, bins, alpha)


class LogitResult(Result):
    """A fitted binary model."""

    @property
    def event(self) -> Hashable:
        """The value of the response whose probability is modelled."""
        return self._fitted.recipe.outcome.levels[1]

    def predict(self, data: Any = None, scale: str = "probability") -> pd.Series:
        """Predict the probability of the event, or its log-odds.

        Parameters
        ----------
        data : DataFrame, optional
            New rows; by default, those of the fit. A row with a missing value gets NaN.
        scale : {"probability", "logit"}
        """
        return prediction.predict_one(self._checked, data, scale)

    def classify(self, data: Any = None, threshold: float = 0.5) -> pd.Series:
        """Predict the event where its probability is at least `threshold`, in the data's labels."""
        return prediction.classify(self._checked, data, threshold)

    def hosmer_lemeshow(self, data: Any = None, bins: int = 10) -> TestResult:
        """Test calibration in the bins of `calibration_table`."""
        return calibration.hosmer_lemeshow(self._checked, data, bins)


class MultinomialResult(Result):
    """A fitted model with a probability for each of several classes."""

    @property
    def classes(self) -> list[Hashable]:
        """The classes, in the order of the columns of `predict`."""
        return list(self._fitted.recipe.outcome.levels)

    def predict(self, data: Any = None, scale: str = "probability") -> pd.DataFrame:
        """Predict a column of probabilities for each class.

        Parameters
        ----------
        data : DataFrame, optional
            New rows; by default, those of the fit. A row with a missing value gets NaN.
        scale : {"probability", "logit"}
            Log-odds are against the baseline or, in an ordinal model, cumulative.
        """
        return prediction.predict(self._checked, data, scale)

    def classify(self, data: Any = None) -> pd.Series:
        """Predict the likeliest class, in the data's labels."""
        return prediction.classify(self._checked, data)


class OrdinalResult(MultinomialResult):
    """A fitted proportional-odds model."""

    def proportional_odds_test(self, method: str | None = None) -> pd.DataFrame:
        """Test whether the odds ratios are the same at every cutpoint, overall and by term.

        Parameters
        ----------
        method : {"lr", "wald"}, optional
            As in `anova`. The likelihood ratio frees one term at a time; Wald frees all at once.
        """
        return proportional.proportional_odds_test(self._checked, method)


class ConditionalResult(Result):
    """A fitted model of matched sets."""

    def predict(self, data: Any = None, scale: str = "probability") -> pd.Series:
        """Predict each row's chance of being the case of its set, if the set has one.

        Parameters
        ----------
        data : DataFrame, optional
            New rows with their `groups` column; by default, those of the fit.
        scale : {"probability", "logit"}
            "logit" is the linear predictor, with the design centred within each set.
        """
        return prediction.predict_one(self._checked, data, scale)

    def margins(self, variable: str, **options: Any) -> pd.DataFrame:
        """Not defined: matching removes the baseline risk."""
        raise NotDefinedError(
            "Matching removes each set's baseline risk, so a conditional model has no risks to "
            "average. Use odds_ratios() or contrast()."
        )

    def calibration_table(
        self, data: Any = None, bins: int = 10, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Not defined: matching fixes the number of cases."""
        raise NotDefinedError(
            "Matching fixes the number of cases in each set, so a conditional model has no rates "
            "to calibrate. Use predict() for the shares within sets."
        )
