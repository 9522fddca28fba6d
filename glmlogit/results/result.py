"""The result of a fit: an immutable face whose methods only delegate."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.labels import Labels, Levels
from glmlogit.diagnostics.collinearity import variance_inflation
from glmlogit.diagnostics.influence import influence
from glmlogit.diagnostics.separation import describe_separation
from glmlogit.errors import OptionError
from glmlogit.estimands.coefficients import coefficients
from glmlogit.estimands.sections import By
from glmlogit.estimators.fit import need
from glmlogit.estimators.penalized.penalty import AppliedPenalty
from glmlogit.evaluation import bootstrap, validation
from glmlogit.files import PathLike
from glmlogit.inference import (
    hypotheses,
    nested,
    prediction,
    random_effects,
    statistics,
    tables,
    wald,
)
from glmlogit.inference.balance import balance
from glmlogit.inference.doses import effective_doses
from glmlogit.inference.population import attributable_fraction
from glmlogit.inference.sensitivity import e_values
from glmlogit.inference.tabulation import tabulate
from glmlogit.records.findings import Separation, TestResult
from glmlogit.report.balance import balance_table
from glmlogit.report.document import FORMATS, exhibits, write_report
from glmlogit.report.findings import Checks
from glmlogit.report.names import as_dict
from glmlogit.report.odds_table import effects_table
from glmlogit.report.subgroups import subgroup_table
from glmlogit.report.summary import Summary
from glmlogit.report.table import Table, extension
from glmlogit.results import outputs
from glmlogit.results.describe import DescribeOptions, describe_fit_rows
from glmlogit.results.imputations import Imputations, imputations_of
from glmlogit.results.judging import Judged, as_statistic
from glmlogit.results.options import (
    At,
    EffectOptions,
    RiskOptions,
    TableOptions,
    Units,
    check_options,
    names_for,
    style_of,
)
from glmlogit.results.outputs import checked
from glmlogit.results.plots import Plots
from glmlogit.signatures import listing_options


@dataclass(frozen=True, repr=False, eq=False)
class Result(Judged):
    """A fitted model. Binary, multinomial, ordinal and conditional models all have these methods.

    Examples
    --------
    The examples of the methods go on from this one.

    >>> import pandas as pd
    >>> from glmlogit import clogit, compare, impute, load, logit, mnlogit, ologit
    >>> from glmlogit import example_data, from_coefficients, predictions
    >>> births = example_data("birthwt")
    >>> model = logit("low ~ age + lwt + C(race) + smoke", births)
    >>> result = model.fit()
    """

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
        """The coefficients. They are ±inf where infinite, and NaN where not estimable."""
        return self._series(self._fit.estimate.values, "estimate")

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the coefficients. They are NaN where an estimate is not finite."""
        return self._series(tables.standard_errors(self._fit), "std_error")

    @property
    def tvalues(self) -> pd.Series:
        """The Wald statistics, `params / bse`."""
        return (self.params / self.bse).rename("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """The p-values of the coefficients, by the same method as the default of `conf_int`."""
        return self._series(tables.p_values(self._fit), "p_value")

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates, without any penalty.

        Under separation, it is the value that the log-likelihood approaches.
        """
        return statistics.loglik(self._fit)

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model, which has only the intercepts and any offset."""
        return statistics.null_model_loglik(self._fit)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic for the hypothesis that all slopes are zero."""
        return statistics.likelihood_ratio(self._fit)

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
        """The Bayesian information criterion. With `trials=`, its n is the total of the trials."""
        return statistics.information_criterion(self._fit, "BIC")

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R²."""
        return statistics.mcfadden(self._fit)

    @property
    def nobs(self) -> int:
        """The number of rows used. A row with a frequency weight counts that many times."""
        return round(need(self._fit.dataset, "nobs").census.nobs)

    @property
    def df_model(self) -> int:
        """The model's degrees of freedom: the number of slopes, apart from any aliased ones."""
        return statistics.model_df(self._fit)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom. With a survey or clusters, they come from the design."""
        return statistics.residual_df(self._fit)

    @property
    def converged(self) -> bool:
        """Whether the fit converged. Under separation, this refers to the finite estimates."""
        return self._fit.estimate.converged

    @property
    def history(self) -> pd.DataFrame:
        """A table of the iterations, with `loglik`, `step_size` and the `step_length` taken.

        For a penalised fit, the penalty is subtracted from `loglik`.
        """
        return statistics.history_frame(self._fit)

    @property
    def aliased(self) -> list[Hashable]:
        """The coefficients that are NaN because their columns are collinear with earlier ones."""
        return list(self._fit.layout.index[self._fit.estimate.coordinates.aliased])

    @property
    def missing(self) -> pd.Series:
        """The number of missing values in each column used."""
        counts = need(self._fit.dataset, "missing").exclusions.missing
        return pd.Series(counts, name="missing", dtype="int64")

    @property
    def separation(self) -> Separation:
        """Whether the data are separated and, if they are, which predictors separate them.

        For a penalised fit, only the terms that have no penalty are checked.
        """
        return describe_separation(self._fit)

    @property
    def imputations(self) -> Imputations:
        """The imputed data sets of a fit that used `missing="impute"` or the result of `impute`.

        If the model had to impute again, these are the new data sets. They are copies, so changing
        them does not change the result.
        """
        return imputations_of(self._fit)

    @property
    def penalty(self) -> AppliedPenalty:
        """The penalty of `fit_regularized`: `alpha`, `C`, `objective` and more."""
        return need(self._fit.penalty, "The penalty")

    @property
    def alpha(self) -> float:
        """The strength of the penalty, whether it was given, found from `C` or cross-validated."""
        return self.penalty.alpha

    @property
    def solver(self) -> str:
        """The solver that found the estimates."""
        return "newton" if self._fit.variance else self.penalty.solver

    def summary(self, alpha: float = 0.05, method: str | None = None) -> Summary:
        """Summarise the fit, for printing or for display in a notebook.

        Parameters
        ----------
        alpha, method
            As in `conf_int`.

        Examples
        --------
        >>> dict(result.summary().facts)["Events"]
        '59 (31.2%)'
        """
        return outputs.summary(self._fit, alpha, method)

    def coefficients(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """Tabulate the coefficients, on the log-odds scale.

        Parameters
        ----------
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            The columns are `estimate`, `std_error`, `statistic`, `p_value`, `conf_low`,
            `conf_high`, `df`, `method` and `note`. `df` is the degrees of freedom of the t
            distribution, and is infinite where the normal distribution is used. With the profile
            method, `statistic` is the signed square root of the likelihood-ratio statistic.

        Examples
        --------
        >>> result.coefficients().loc[["smoke"]][["estimate", "conf_low", "conf_high"]].round(2)
               estimate  conf_low  conf_high
        term
        smoke      1.05      0.31        1.8
        """
        return tabulate(self._fit, coefficients(self._fit), alpha, method)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of the coefficients, with NaN for any that is not finite.

        Examples
        --------
        >>> print(result.cov_params().loc["smoke", "smoke"].round(3))
        0.144
        """
        return tables.covariance_frame(checked(self._fit))

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """Return confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        method : {"wald", "profile"}, optional
            Wald or profile-likelihood intervals. The default is Wald, or profile likelihood for a
            Firth fit. An infinite estimate has no Wald interval, so by default its confidence limit
            comes from the probability of data as extreme as these.

        Returns
        -------
        DataFrame
            The confidence limits, in the columns `conf_low` and `conf_high`.

        Examples
        --------
        >>> result.conf_int(method="profile").loc["smoke"].round(2).tolist()
        [0.32, 1.82]
        """
        return tables.limit_table(checked(self._fit), alpha, method)

    def odds_ratios(
        self,
        units: Units = None,
        alpha: float = 0.05,
        method: str | None = None,
    ) -> pd.DataFrame:
        """Tabulate the odds ratios, with confidence intervals and p-values.

        Parameters
        ----------
        units : dict, optional
            The increase in a numeric predictor that its odds ratio is for, such as {"age": 10}. It
            may be a number, "sd" or "iqr". The default is 1.
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            The columns are `odds_ratio`, `conf_low`, `conf_high`, `p_value`, `method`, `per` (the
            increase in the predictor) and `note`. The note marks any row that cannot be read as an
            ordinary odds ratio. `attrs["odds_of"]` names the event that the odds are of.

        Examples
        --------
        >>> ratios = result.odds_ratios({"lwt": 10})
        >>> ratios.loc[["lwt"], ["odds_ratio", "conf_low", "conf_high"]].round(2)
              odds_ratio  conf_low  conf_high
        term
        lwt         0.88      0.78        1.0
        """
        return tables.odds_ratio_table(self._fit, units, alpha, method)

    def wald_test(self, hypothesis: str | Sequence[str] | Array) -> TestResult:
        """Test one or more linear hypotheses about the coefficients, by a joint Wald test.

        Parameters
        ----------
        hypothesis : str, list of str or array
            Equations, such as "a = b, c = 0". The name of a term tests that all its coefficients
            are zero. The name of a variable tests all terms that involve only that variable. A
            matrix R tests R @ params = 0.

        Examples
        --------
        >>> result.wald_test("C(race)")
        Wald test of C(race)[T.2] and C(race)[T.3]: χ²(2) = 7.84, p = 0.0198
        """
        if isinstance(hypothesis, Result):
            kept = hypothesis._fit.recipe.schema.term_widths
            terms = [name for name in self._fit.recipe.schema.term_widths if name not in kept]
            raise OptionError(
                "wald_test() takes the terms to test, not a second model. Call it on the larger "
                f"model, with the terms that the smaller lacks: wald_test({terms or ['x']})."
            )
        return wald.wald_test(checked(self._fit), hypothesis)

    def anova(self, method: str | None = None) -> pd.DataFrame:
        """Test each term of the model (type II tests).

        Each term is adjusted for all the others, except for interactions that contain it. Every
        test uses the same rows.

        Parameters
        ----------
        method : {"lr", "score", "wald"}, optional
            The likelihood-ratio test, Rao's score test or the Wald test. The default is the
            likelihood-ratio test, but the score test where cells are sparse, and the Wald test with
            robust, clustered or survey standard errors.

        Returns
        -------
        DataFrame
            A row for each term, with `statistic`, `df`, `p_value` and `method`.

        Examples
        --------
        >>> result.anova()["p_value"].round(3).to_dict()
        {'age': 0.508, 'lwt': 0.038, 'C(race)': 0.016, 'smoke': 0.004}
        """
        if isinstance(method, Result):
            raise OptionError(
                "anova() tests each term of one model. To compare two models, write "
                "large.lr_test(small)."
            )
        return hypotheses.anova(checked(self._fit), method)

    def lr_test(self, smaller: Result) -> TestResult:
        """Test this model against a smaller, nested one, by the likelihood-ratio test.

        Parameters
        ----------
        smaller : Result
            A model that is a special case of this one, fitted to the same rows.

        Examples
        --------
        >>> result.lr_test(logit("low ~ age + lwt", births).fit())
        Likelihood ratio: χ²(3) = 12.55, p = 0.00573
        """
        if not isinstance(smaller, Result):
            raise OptionError(
                f"lr_test() takes a fitted model, not {type(smaller).__name__}. Write, for "
                "example, large.lr_test(logit('y ~ x', data).fit())."
            )
        return nested.lr_test(self._fit, smaller._fit)

    def nonlinearity_test(self, variable: str, method: str | None = None) -> TestResult:
        """Test whether a variable's effect on the log-odds departs from a straight line.

        If the model has a spline or polynomial of the variable, that is tested against a straight
        line. If the model has a straight line, it is tested against a natural spline with 3 degrees
        of freedom.

        Parameters
        ----------
        variable : str
            A numeric predictor.
        method : {"lr", "score", "wald"}, optional
            The default is the likelihood-ratio test, but the Wald test with robust, clustered or
            survey standard errors.

        Examples
        --------
        >>> result.nonlinearity_test("lwt")
        Likelihood ratio: χ²(2) = 1.99, p = 0.369
        """
        return nested.nonlinearity_test(checked(self._fit), variable, method)

    def contrast(
        self,
        variable: str,
        *,
        at: Any = None,
        versus: Any = None,
        by: By = None,
        pairwise: bool = False,
        adjust: str | None = None,
        alpha: float = 0.05,
        method: str | None = None,
    ) -> pd.DataFrame:
        """Tabulate odds ratios that compare values of one variable.

        The comparison allows for any spline, transformation or interaction of the variable.

        Parameters
        ----------
        variable : str
            A predictor.
        at, versus : optional
            `at` gives the values of interest, and `versus` the value to compare them with. By
            default, each level is compared with the reference level, a linear term gets the odds
            ratio for one more unit, and a curve compares its upper quartile with its lower one. If
            only `at` is given, `versus` is the reference level or the median.
        by : str, list or dict, optional
            Effect modifiers to give separate odds ratios for, or a dict of their values. Any
            variable that interacts with this one is included automatically, at each of its levels
            or at its quartiles.
        pairwise : bool
            Whether to compare every pair of levels, or of the values in `at`.
        adjust : {"tukey", "holm"}, optional
            Adjust the confidence intervals and p-values for multiple comparisons, separately for
            each value of the modifiers. "tukey" needs pairwise=True. "holm" gives Holm's p-values
            and Bonferroni's intervals.
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            The columns are `versus`, `odds_ratio`, `conf_low`, `conf_high`, `estimate` (the log
            odds ratio), its `std_error`, `statistic`, `p_value`, `method` and `note`. If there are
            modifiers, there is also `p_interaction`.

        Examples
        --------
        >>> found = result.contrast("lwt", at=150, versus=120)
        >>> found[["odds_ratio", "conf_low", "conf_high"]].round(2)
             odds_ratio  conf_low  conf_high
        lwt
        150        0.69      0.47        1.0
        """
        table = tables.contrast_table(
            self._fit, variable, at, versus, by, pairwise, adjust, alpha, method
        )
        return outputs.worded(self._fit, tables.worded_contrasts(self._fit, table, adjust), alpha)

    def margins(
        self,
        variable: str | None = None,
        *,
        scale: str = "difference",
        by: By = None,
        among: Any = None,
        at: Any = None,
        versus: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Tabulate average marginal effects: how a variable changes the predicted probability.

        The variable is set to each of its values in every row of the fit, and the predictions are
        averaged over the rows.

        Parameters
        ----------
        variable : str, optional
            A predictor. By default, every predictor is shown. For ratios and risks, the default is
            every categorical predictor.
        scale : {"difference", "ratio", "risk"}
            Risk differences, risk ratios, or the adjusted risks themselves. For a continuous
            variable without `at`, the difference is the average slope.
        by : str, list or dict, optional
            Other predictors to give separate effects for, or a dict of their values. For a
            categorical predictor, the average is taken within each level. A continuous one is fixed
            at each value in turn, by default at its quartiles.
        among : optional
            Average over only some rows. Give a level of the variable, as for the effect on the
            treated, or a dict with one level for each of some categorical predictors.
        at, versus : optional
            As in `contrast`. With at="mean", the effect is computed at the means of the covariates.
        alpha : float
            One minus the confidence level. The intervals are based on the delta method.

        Returns
        -------
        DataFrame
            The columns are `estimate`, `std_error`, `conf_low`, `conf_high`, `df` and `note`.
            Differences and ratios also have `statistic` and `p_value`.

        Examples
        --------
        >>> result.margins("smoke", scale="ratio")[["estimate", "conf_low", "conf_high"]].round(2)
        risk ratio  estimate  conf_low  conf_high
        smoke
        1                1.9      1.24       2.91
        """
        return tables.margin_table(self._fit, variable, scale, by, among, at, versus, alpha)

    def estimate(
        self, combination: str | Sequence[str], alpha: float = 0.05, method: str | None = None
    ) -> pd.DataFrame:
        """Estimate a linear combination of coefficients, like Stata's lincom, or a ratio of two.

        Parameters
        ----------
        combination : str or list of str
            An expression in the names of `params`, such as "a + b + a:b", "10 * age" or "wait /
            cost".
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            A row for each expression, with the columns of `contrast`. The value of a ratio is in
            `estimate`. Its confidence limits are by Fieller's method, and are infinite if the
            denominator may be zero.

        Examples
        --------
        >>> result.estimate("smoke + C(race)[T.2]")["odds_ratio"].round(1).tolist()
        [9.8]
        """
        return wald.combination_table(self._fit, combination, alpha, method)

    @listing_options(RiskOptions)
    def risks(
        self,
        variable: str,
        *,
        versus: Any = None,
        benefit: str | None = None,
        title: str | None = None,
        **options: Unpack[RiskOptions],
    ) -> Table:
        """Tabulate a trial's main result: the risk in each arm, and how the arms compare.

        The adjusted risks are the same as in `margins`. Here their standard errors also allow for
        the sampling of the covariates. In a randomised trial, they stay valid even if the model for
        the covariates is wrong.

        Parameters
        ----------
        variable : str
            The treatment, which is a categorical predictor.
        versus : optional
            The control arm. The default is the reference level.
        benefit : {"fewer", "more"}, optional
            Whether fewer events or more events are the good result. If it is given, numbers needed
            to treat are marked NNTB (for benefit) or NNTH (for harm).
        title, **options
            `labels`, `levels`, `alpha`, `digits`, `p_digits` and `interval`, as in `table`.

        Returns
        -------
        Table
            Its `to_frame` gives risks as proportions, with a row for each `level` and `measure`.
            The measures are "risk", "risk_difference", "risk_ratio", "odds_ratio" and "nnt". If the
            confidence interval of "nnt" passes through infinity, its upper limit is negative.

        Examples
        --------
        >>> result.risks("smoke").to_frame()["estimate"].round(2).tolist()
        [0.23, 0.44, 0.21, 1.9, 2.61, 4.77]
        """
        return outputs.risks(self._fit, variable, versus, benefit, options, title)

    def attributable_fraction(
        self,
        variable: str,
        *,
        versus: Any = None,
        among: Any = None,
        case_control: bool | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate the fraction of events that would not occur if no one were exposed.

        Parameters
        ----------
        variable : str
            The exposure.
        versus : optional
            The value of the exposure that everyone would have. The default is the reference level.
        among : optional
            As in `margins`. Pass the exposed level to get the fraction among the exposed.
        case_control : bool, optional
            Whether cases and controls were sampled separately. If so, the fraction is computed from
            the odds ratios and the exposures of the cases. Matched sets always use that method.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            `versus`, `estimate`, `std_error`, `statistic`, `p_value`, `conf_low`, `conf_high`, `df`
            and `note`. The estimate is negative if the exposure protects.

        Examples
        --------
        >>> result.attributable_fraction("smoke")[["estimate", "conf_low", "conf_high"]].round(2)
                  estimate  conf_low  conf_high
        variable
        smoke         0.25      0.05       0.41
        """
        found = attributable_fraction(self._fit, variable, versus, among, case_control, alpha)
        return outputs.worded(self._fit, found, alpha)

    def balance(
        self,
        *,
        labels: Labels = None,
        levels: Levels = None,
        digits: int = 1,
        title: str | None = None,
    ) -> Table:
        """Tabulate the covariates by exposure group, before and after propensity weighting.

        Parameters
        ----------
        labels, levels, digits, title
            As in `describe`.

        Returns
        -------
        Table
            Its `to_frame` has a row for each `variable`, `level`, `weighting` and `group`, with
            the standardised difference `smd` and the group's `effective_n`.

        Examples
        --------
        >>> smoking = logit("smoke ~ age + C(race)", births).fit()
        >>> weighted = logit("low ~ smoke", births, propensity=smoking).fit()
        >>> weighted.balance().save("table1.docx")
        """
        return balance_table(
            balance(self._fit), names_for([self._fit], labels, levels), digits, title
        )

    def effective_dose(
        self,
        variable: str,
        risk: float | Sequence[float] = 0.5,
        *,
        by: By = None,
        at: At = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate the dose that gives a certain risk, such as the LD50.

        The confidence limits are by Fieller's method.

        Parameters
        ----------
        variable : str
            The column of doses. If the model has a transformation of it, such as log(dose), the
            result is still in the units of the column.
        risk : float or list of float
            The risk or risks to find a dose for, between 0 and 1.
        by : str, list or dict, optional
            Other predictors, or a dict of their values. Each group gets its own doses.
        at : dict, optional
            The values at which to fix the remaining predictors. The default is the reference level
            or the median.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            The dose is in `estimate`, with `std_error`, `conf_low`, `conf_high`, `df`, `method` and
            `note`. It is NaN where no dose gives the risk. With `by`, there are also `potency` (the
            first group's dose divided by this group's), `potency_low`, `potency_high` and
            `potency_method`.

        Examples
        --------
        >>> assay = {"dose": [1, 2, 4, 8, 16], "dead": [1, 4, 9, 13, 18], "n": [20] * 5}
        >>> fitted = logit("dead ~ log(dose)", assay, trials="n").fit()
        >>> fitted.effective_dose("dose")[["estimate", "conf_low", "conf_high"]].round(1)
              estimate  conf_low  conf_high
        risk
        0.5        4.8       3.6        6.8
        """
        found = effective_doses(self._fit, variable, risk, by, as_dict("at", at), alpha)
        return outputs.worded(self._fit, found, alpha)

    def e_value(
        self,
        variable: str | Sequence[str],
        *,
        at: Any = None,
        versus: Any = None,
        scale: str | None = None,
        rare: bool | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Compute the E-value: how strong unmeasured confounding must be to explain an effect away.

        Parameters
        ----------
        variable : str or list of str
            The exposure. A list of exposures gives one frame, indexed by `variable` and `level`.
        at, versus, alpha
            As in `contrast`.
        scale : {"risk_ratio"}, optional
            "risk_ratio" starts from the adjusted risk ratio of `margins`. By default, the model's
            own ratio, such as the odds ratio, is converted to a risk ratio.
        rare : bool, optional
            Whether the outcome is rare. If it is, an odds ratio is taken as the risk ratio. If not,
            its square root is. By default, the outcome is rare if under 15% of the rows have the
            event. Pass rare=True for a case-control study of a rare outcome. A loaded model has no
            data, so it needs this option.

        Returns
        -------
        DataFrame
            The ratio and its confidence limits, the `risk_ratio` that it was converted to, and its
            `e_value`. `e_value_limit` is the E-value of the confidence limit nearer to 1, and
            `note` describes the conversion.

        Examples
        --------
        >>> result.e_value("smoke")[["odds_ratio", "risk_ratio", "e_value"]].round(2)
               odds_ratio  risk_ratio  e_value
        smoke
        1            2.87        1.69     2.78
        """
        found = e_values(self._fit, variable, at, versus, scale, rare, alpha)
        return outputs.worded(self._fit, found, alpha)

    @property
    def random_effects(self) -> pd.DataFrame:
        """A table of how much the groups differ, with 95% confidence intervals.

        It has the standard deviations of the random effects, any correlations between them, and the
        intraclass correlation (ICC) on the latent scale. Where it applies, it also has the median
        odds or hazard ratio.
        """
        return random_effects.random_effects(self._fit)

    def group_effects(self, alpha: float = 0.05, *, group: str | None = None) -> pd.DataFrame:
        """Estimate each group's random effects, with intervals.

        The effects are on the scale of the link, which is the log-odds in a logistic model.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        group : str, optional
            The grouping, such as "item" or "school:class", if the model has several.

        Examples
        --------
        >>> children = example_data("bacteria")
        >>> fitted = logit("y ~ week + (1 | ID)", children, event="y").fit()
        >>> fitted.group_effects()["estimate"].head(2).round(2).to_dict()
        {'X01': 0.61, 'X02': -0.38}
        """
        return random_effects.group_effects(self._fit, alpha, group)

    def predict_interval(
        self, data: Any = None, alpha: float = 0.05, *, average: bool = False
    ) -> pd.DataFrame:
        """Predict probabilities, with confidence intervals.

        The intervals are Wald intervals, computed on the log-odds scale and transformed back.

        Parameters
        ----------
        data : DataFrame, optional
            New rows. The default is the rows of the fit.
        alpha : float
            One minus the confidence level.
        average : bool
            As in `predict`.

        Returns
        -------
        DataFrame
            The columns are `estimate`, `std_error`, `conf_low` and `conf_high`. With several
            classes, each class has these four. With random effects, `note` says whether a row's
            prediction is averaged over the groups.

        Examples
        --------
        >>> result.predict_interval(births.head(1)).round(2)
           estimate  std_error  conf_low  conf_high
        0      0.24        0.1       0.1       0.47
        """
        return prediction.predict_interval(checked(self._fit.predicting), data, alpha, average)

    def validate(
        self,
        bootstrap: int | None = None,
        *,
        folds: int | None = None,
        repeats: int = 1,
        seed: int | None = 0,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate how well the model would predict new rows, by the bootstrap or cross-validation.

        Each resample is fitted in the same way as the original data. Clusters and groups are
        resampled whole. With multiple imputation, each imputed data set is validated separately,
        and the results are pooled.

        Parameters
        ----------
        bootstrap : int, optional
            The number of bootstrap samples. The default is 500, unless `folds` is given.
        folds, repeats : int, optional
            Use stratified cross-validation in place of the bootstrap, with this number of folds,
            repeated this many times.
        seed : int or None
            The random seed. The same seed gives the same table, and None gives a new one each time.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            A row for each measure. `apparent` is its value in the rows of the fit, and `optimism`
            is how much too good that is. `estimate` is the corrected value, with `conf_low` and
            `conf_high`. `resamples` counts the resamples used, and `separated` counts those that
            were separated. There is also a `note`.

        Warns
        -----
        InferenceWarning
            If some resamples could not be fitted and were left out. The warning counts them.

        Examples
        --------
        >>> result.validate(100).loc[["auc"], ["apparent", "estimate"]].round(2)
                 apparent  estimate
        measure
        auc          0.68      0.65
        """
        return validation.validate(self._fit.predicting, bootstrap, folds, repeats, seed, alpha)

    def bootstrap(
        self,
        function: Callable[[Self], Any],
        n: int = 1000,
        seed: int | None = 0,
        *,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Compute a bootstrap confidence interval for any function of the fit.

        The resampling follows the design. Clusters, groups and matched sets are drawn whole, and a
        survey's sampling units are drawn within their strata. Each resample is fitted in the same
        way as the original data.

        Parameters
        ----------
        function : callable
            A function that takes a fitted result, and returns a number or a Series of numbers.
            Inside it, methods that are called without `data=` use the rows of the resample.
        n : int
            The number of resamples. With multiple imputation, they are divided among the imputed
            data sets. A survey with replicate weights uses its replicates instead.
        seed : int or None
            The random seed. The same seed gives the same table, and None gives a new one each time.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            A row for each number: `estimate`, `std_error`, `conf_low`, `conf_high`, `df`, the
            `resamples` used and those that `failed`, `method` and `note`.

        Warns
        -----
        InferenceWarning
            If some resamples failed. If over 5% did, there is no confidence interval.

        Examples
        --------
        >>> high_risk = result.bootstrap(lambda fit: (fit.predict() > 0.4).mean(), n=200)
        >>> high_risk[["estimate", "conf_low", "conf_high"]].round(2)
               estimate  conf_low  conf_high
        value      0.22      0.05       0.42
        """
        return bootstrap.bootstrap(self._fit, as_statistic(function, type(self)), n, seed, alpha)

    def save(self, path: PathLike, *, group_ids: bool = False) -> None:
        """Save the model, without its data, to a JSON file that `glmlogit.load` reads.

        Parameters
        ----------
        path : str or Path
            The file to write. If saving fails, an existing file is left as it was.
        group_ids : bool
            Whether to keep each group's id and random effects, so that the loaded model can predict
            for those groups.

        Raises
        ------
        NotDefinedError
            If the fit is separated or did not converge, or if the levels of a predictor could
            identify single rows.
        FormulaError
            If the formula has an expression that a model file may not hold, such as a function of
            your own.

        Examples
        --------
        >>> result.save("model.json")
        """
        outputs.save(self._fit, path, group_ids)

    def check(self) -> Checks:
        """Check the fit for common problems, and say what to do about each.

        The checks cover convergence, separation, near-separation, aliased coefficients, sparse
        cells, events per parameter, collinearity, influential rows, non-linearity, disagreement
        between Wald and profile intervals, proportional odds, few clusters, overdispersion, and
        rows lost to missing values.

        Returns
        -------
        Checks
            Print it to read the findings. It also has `ok` and `to_frame`.

        Examples
        --------
        >>> result.check().ok
        True
        """
        return outputs.checks(self._fit)

    def influence(self, terms: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Tabulate each row's residuals, leverage and influence on the coefficients.

        For a binary model, the definitions are those of R's glm.

        Parameters
        ----------
        terms : list of str, optional
            The terms or columns to give DFBETAs for. The default is all of them, but a model with
            over 100 parameters leaves out any term that has over 20.

        Returns
        -------
        DataFrame
            It has the index of the data, and the columns `fitted`, `residual`, `pearson_residual`,
            `deviance_residual`, `leverage` and `cooks_distance`. `dfbeta_<name>` is how much the
            row changes a coefficient, and `dfbetas_<name>` is the same change in standard errors. A
            binary model also has `standardized_residual` and `studentized_residual`.

        Examples
        --------
        >>> print(result.influence()["cooks_distance"].max().round(3))
        0.04
        """
        return influence(checked(self._fit), terms)

    def vif(self) -> pd.DataFrame:
        """Tabulate generalised variance inflation factors (GVIF), which measure collinearity.

        Variables that interact are treated together, and share one row.

        Returns
        -------
        DataFrame
            The columns are `gvif`, `df` and `per_df`. `per_df` is gvif ** (1 / df), and can be read
            like an ordinary VIF.

        Examples
        --------
        >>> result.vif()["gvif"].round(2).to_dict()
        {'age': 1.05, 'lwt': 1.13, 'race': 1.46, 'smoke': 1.3}
        """
        return variance_inflation(checked(self._fit))

    @property
    def plot(self) -> Plots:
        """The figures: `plot.forest()`, `plot.effect("age")`, `plot.calibration()` and more."""
        return Plots(self._fit)

    @listing_options(TableOptions)
    def table(
        self,
        *,
        crude: bool = False,
        adjusted_for: Mapping[str, str | Sequence[str]] | None = None,
        title: str | None = None,
        **options: Unpack[TableOptions],
    ) -> Table:
        """Make a table for a paper, with effects, counts, reference levels and footnotes.

        Parameters
        ----------
        crude : bool
            Whether to add unadjusted effects. Each comes from a model with that variable alone,
            fitted to the same rows.
        keep : list of str, optional
            The variables to show. A footnote names the others.
        adjusted_for : dict, optional
            Smaller models to fit to the same rows and show side by side. Each has the variables in
            `keep` and the covariates listed for it, as in {"Model 1": [], "Model 2": ["age"],
            "Model 3": "all"}.
        trend : list of str or dict, optional
            Ordered categorical variables that get a p-value for trend. To choose the scores of
            their levels, pass a dict: {"dose": [0, 5, 20]} from lowest to highest, or {"dose":
            {"none": 0, ...}} by name.
        scale : {"odds_ratio", "risk_ratio", "risk_difference", "coefficient", "margins"}, optional
            What to report. Risk ratios and risk differences compare adjusted risks, which are
            averaged over the rows. "coefficient" shows coefficients with their standard errors
            beneath them. "margins" shows average marginal effects in the same way, with stars.
        stars : bool or list of float
            True marks p-values under 0.05, 0.01 and 0.001 with stars. A list gives other cut-offs.
        counts : {"events", "case_control", "none"}, optional
            Which counts to show. The default is Events/N, or for matched sets the numbers and
            percentages of cases and controls.
        labels, levels : dict, optional
            As in `logit`. They are added to any that the model was given.
        units : dict, optional
            The increase in a linear predictor that its effect is for, such as {"age": 10}. It may
            be a number, "sd" or "iqr". If the formula cuts the variable into groups, a line for
            that increase is added beneath the groups.
        at : dict, optional
            The values at which to show a curved effect or a modifier, with the reference value
            first, as in {"lwt": [120, 100, 150]}. The default is round values near some
            percentiles.
        alpha, method
            As in `conf_int`.
        digits, p_digits : int
            The number of decimals for ratios (by default 2) and for p-values (by default 3).
            Differences get one decimal fewer than ratios, and coefficients get one more. More are
            shown where rounding would mislead.
        interval : {"to", "dash", "comma", "brackets"}
            How to write confidence intervals: (1.2 to 3.4), (1.2–3.4), (1.2, 3.4) or [1.2, 3.4].
            Differences may be negative, so they keep "to" in place of a dash.
        title : str, optional
            A caption.

        Returns
        -------
        Table
            It prints, and has `to_frame`, `to_markdown`, `to_html`, `to_latex` and `save`.

        Examples
        --------
        >>> result.table(crude=True, units={"lwt": 10}).save("table.docx")
        """
        check_options("table()", options, TableOptions)
        if adjusted_for is not None:
            return outputs.adjustments(self._fit, adjusted_for, crude, options, title)
        style = style_of(options, self._fit)
        return effects_table(outputs.content(self._fit, options, crude=crude), style, title)

    @listing_options(EffectOptions)
    def subgroups(
        self, variable: str, by: By, *, title: str | None = None, **options: Unpack[EffectOptions]
    ) -> Table:
        """Tabulate a variable's effect overall and in subgroups, with tests of interaction.

        For each variable in `by`, the model is refitted with the interaction between that variable
        and the exposure.

        Parameters
        ----------
        variable : str
            The exposure.
        by : str, list or dict
            The variables that define the subgroups. They may be categorical predictors, or any
            other columns of the data, such as the centre or a matching variable. For a continuous
            variable, pass a dict of the values at which to estimate the effect.
        title, **options
            As in `table`, but without `keep` and `trend`.

        Examples
        --------
        >>> found = result.subgroups("smoke", by=["race"]).to_frame()
        >>> found["odds_ratio"].round(1).tolist(), found["p_interaction"].round(2).iloc[-1].item()
        ([2.9, 4.8, 3.5, 1.3], 0.32)
        """
        return subgroup_table(
            outputs.subgroups(self._fit, variable, by, options), style_of(options, self._fit), title
        )

    @listing_options(EffectOptions)
    def interaction(
        self, first: str, second: str, *, title: str | None = None, **options: Unpack[EffectOptions]
    ) -> Table:
        """Tabulate how two exposures interact, on the multiplicative and additive scales.

        The table compares each combination of the exposures with one joint reference, and gives the
        effect of each exposure within the levels of the other. It then gives the ratio of ratios,
        the relative excess risk due to interaction (RERI) and the attributable proportion (AP). If
        the model lacks the interaction, it is refitted with it.

        Parameters
        ----------
        first, second : str
            Categorical predictors of the model.
        title, **options
            As in `table`. With a common outcome, pass scale="risk_ratio".

        Returns
        -------
        Table
            Its `to_frame` has each row's `measure` and `estimate`.

        Examples
        --------
        >>> both = logit("low ~ smoke + ui + age", births).fit()
        >>> found = both.interaction("smoke", "ui", scale="risk_ratio").to_frame()
        >>> found.set_index("measure")["estimate"].tail(3).round(2).to_dict()
        {'ratio_of_risk_ratios': 0.62, 'RERI': -0.58, 'AP': -0.26}
        """
        return outputs.interaction(self._fit, [first, second], options, title)

    @listing_options(DescribeOptions, digits=1)
    def describe(
        self,
        variables: str | Sequence[str] | None = None,
        by: str | None = None,
        **options: Unpack[DescribeOptions],
    ) -> Table:
        """Make a "Table 1" of the rows used in the fit, with the model's weights and design.

        By default it describes the outcome and the predictors. You can name any other column of the
        data too.

        Parameters
        ----------
        variables, by, **options
            As in `glmlogit.describe`.

        Examples
        --------
        >>> result.describe(by="low").save("table1.docx")
        """
        return describe_fit_rows(self._fit, variables, by, options)

    def equation(self, format: str = "text", digits: int | None = None) -> str:
        """Write out the model's equation, so that a risk can be worked out by hand.

        Splines are written as polynomials.

        Parameters
        ----------
        format : {"text", "latex"}
            Plain text, or LaTeX that needs the amsmath package.
        digits : int, optional
            The number of significant digits, or of decimals where that is more precise. The default
            is 6, or more where large terms cancel.

        Examples
        --------
        >>> print(logit("low ~ smoke", births).fit().equation(digits=3))
        P(low = 1) = 1 / (1 + exp(-η))
        η = -1.087 + 0.704 × smoke
        """
        return outputs.written_equation(self._fit, format, digits)

    def methods_text(
        self,
        *,
        crude: bool = False,
        labels: Labels = None,
        levels: Levels = None,
        alpha: float = 0.05,
        method: str | None = None,
    ) -> str:
        """Write a paragraph for a paper's methods section, followed by its references.

        Parameters
        ----------
        crude, labels, levels, alpha, method
            As in `table`. Pass the same values, so that the text describes your table.

        Examples
        --------
        >>> print(result.methods_text(labels={"low": "low birth weight"}))
        We modelled the odds of low birth weight by logistic regression, ...
        """
        names = names_for([self._fit], labels, levels)
        return outputs.methods_text(self._fit, names, alpha, method, crude)

    @listing_options(TableOptions)
    def report(
        self,
        path: PathLike,
        *,
        tables: Sequence[Table] | Mapping[str, Table] | None = None,
        figures: Sequence[Any] | Mapping[str, Any] | None = None,
        data: Any = None,
        bootstrap: int | None = None,
        diagnostics: bool = True,
        crude: bool = False,
        adjusted_for: Mapping[str, str | Sequence[str]] | None = None,
        title: str | None = None,
        **options: Unpack[TableOptions],
    ) -> None:
        """Write a Word or HTML report with the methods, the table of effects and its forest plot.

        You can add other tables and figures. They are numbered in order, with any description of
        the sample first, and the methods say how each was made.

        Parameters
        ----------
        path : str or path
            The file to write. It must end in .docx or .html. The HTML page needs no other file.
        tables, figures : list or dict, optional
            Further tables, and further matplotlib axes or figures. In a dict, the keys are the
            captions. `tables` also takes the frames that `contrast`, `attributable_fraction`,
            `e_value` and `effective_dose` return.
        data : DataFrame, optional
            New rows with their outcomes, for an external validation.
        bootstrap : int, optional
            The number of bootstrap samples for an internal validation, as in `validate`. With
            `data` or `bootstrap`, the report also gives the model's equation, performance and
            calibration.
        diagnostics : bool
            Whether to add the findings of `check`, after the references.
        title : str, optional
            The title of the document.
        crude, adjusted_for, **options
            As in `table`.

        Examples
        --------
        >>> result.report("paper.html", tables=[result.describe(by="low")], crude=True)
        """
        extension(path, FORMATS)
        check_options("report()", options, TableOptions)
        style, content = (
            style_of(options, self._fit),
            outputs.content(self._fit, options, crude=crude),
        )
        further = exhibits("tables", tables, content, style)
        further += exhibits("figures", figures, content, style)
        closing = outputs.closing(
            self._fit, content.names, data, bootstrap, diagnostics, style.alpha
        )
        table = None
        if adjusted_for is not None:
            table = outputs.adjustments(self._fit, adjusted_for, crude, options, None)
        write_report(path, content, further, closing, style, title, table)
