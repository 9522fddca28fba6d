"""The models."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Generic, TypeVar, Unpack

from glmlogit import conflicts
from glmlogit.data.columns import Column
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.outcomes import (
    MatchedOutcome,
    MultinomialOutcome,
    Outcome,
)
from glmlogit.data.design.partial import PartialOutcome
from glmlogit.data.reading.frames import is_lazy
from glmlogit.diagnostics.alerts import alerts, give_warnings, path_alerts
from glmlogit.diagnostics.separation import describe_separation
from glmlogit.engine.newton import Settings
from glmlogit.errors import (
    DataError,
    OptionError,
    check_choice,
    check_fraction,
    described,
)
from glmlogit.estimators.elastic_net import ElasticNet, PathFit
from glmlogit.estimators.firth import FirthLikelihood
from glmlogit.estimators.fit import Estimator, problem_of
from glmlogit.estimators.gee import FirthEquations, GeneralisedEquations
from glmlogit.estimators.likelihood import MaximumLikelihood
from glmlogit.estimators.mixed import FirthRandomEffects, RandomEffects
from glmlogit.estimators.penalized.fits import solve_path, task_of
from glmlogit.estimators.penalized.penalty import Penalty, term_names
from glmlogit.estimators.penalized.solvers.choice import STOCHASTIC
from glmlogit.estimators.pooling import Pooling
from glmlogit.estimators.weighting import Propensity, Weighting
from glmlogit.families.links import LINKS
from glmlogit.formula.random import split_random
from glmlogit.hints import Hinting, refuse_value
from glmlogit.imputing import handed_correlation, read_for_model, with_handed_on
from glmlogit.options import (
    Options,
    binary_outcome,
    fractional_outcome,
    ordinal_outcome,
    specify,
    worded,
)
from glmlogit.origin import KeptData, kept, labelled_frame
from glmlogit.progress import showing_progress
from glmlogit.records.findings import Separation
from glmlogit.results.imputations import Imputations
from glmlogit.results.kinds import ConditionalResult, LogitResult, MultinomialResult, OrdinalResult
from glmlogit.results.outputs import rows_for
from glmlogit.results.path import RegularizationPath
from glmlogit.results.result import Result
from glmlogit.results.weighting import confounders_of, with_propensity
from glmlogit.signatures import listing_options

Returned = TypeVar("Returned", bound=Result)


@dataclass(frozen=True, repr=False, eq=False)
class Model(Hinting, Generic[Returned]):
    """A model that has been set up but not yet fitted. Call `fit` to estimate it.

    `logit`, `glm`, `mnlogit`, `ologit` and `clogit` return one, after checking the formula and the
    data.

    Examples
    --------
    >>> logit("low ~ smoke", births)
    <logit model 'low ~ smoke'; see .fit()>
    """

    _dataset: Dataset
    _result: type[Returned]
    _propensity: Propensity | None = None

    def __repr__(self) -> str:
        recipe = self._dataset.recipe
        return f"<{recipe.outcome.model} model {recipe.schema.formula.text!r}; see .fit()>"

    def _hint(self, name: str) -> str:
        if name[0] != "_" and hasattr(self._result, name):
            return f" It is not fitted yet. Call fit() first, as in model.fit().{name}."
        return super()._hint(name)

    def fit(
        self,
        method: str = "ml",
        cov_type: str | None = None,
        *,
        flic: bool | None = None,
        nodes: int | None = None,
        max_iter: int = Settings.max_iter,
        tol: float = Settings.tol,
        disp: bool | int = True,
    ) -> Returned:
        """Fit the model, and warn if the data are separated.

        Parameters
        ----------
        method : {"ml", "firth"}
            "ml" is maximum likelihood. "firth" is Firth's penalised likelihood, which gives finite
            estimates under separation.
        cov_type : str, optional
            The kind of standard errors. "model" is model-based, "HC0" to "HC3" are robust, and
            "quasi" allows for overdispersed counts. With `cluster=`, the choices are "CR2"
            (bias-reduced), "CR1" (as in Stata) and "CR0". The default is "CR2" with clusters,
            "quasi" where counts may be overdispersed, and otherwise "model". A survey gets
            design-based standard errors, with a correction for estimates that depend on few
            clusters. For a survey, "CR2" reduces the bias of every standard error, and "CR1" turns
            the correction off. With random effects, "model" turns off the correction for few
            groups.
        flic : bool, optional
            Firth's method pulls predicted risks toward one half, so the intercept is refitted to
            make them average to the observed rate (FLIC). By default, predictions and adjusted
            risks use the refitted intercept, and the coefficients show Firth's own. With True, the
            coefficients show the refitted intercept too. With False, everything uses Firth's own.
        nodes : int, optional
            How random effects are integrated. 1 gives Laplace's approximation, which is the default
            of R's `glmer`. A larger number is the smallest number of quadrature nodes to use. By
            default, the most accurate method available for the random terms is used.
        max_iter : int
            The largest number of iterations of Newton's method.
        tol : float
            The fit has converged when a step is smaller than this. Steps are measured on centred
            and scaled predictors.
        disp : bool
            Whether to show a progress bar when a fit takes over two seconds.

        Warns
        -----
        SeparationWarning, ConvergenceWarning, DesignWarning, InferenceWarning

        Examples
        --------
        >>> print(model.fit(method="firth").params["smoke"].round(2))
        1.02
        """
        if not isinstance(method, Hashable):
            raise OptionError(
                "fit() takes no data, since the model has them already: logit('y ~ x', data).fit()."
                " For fit(X, y), use glmlogit.sklearn.LogitClassifier."
            )
        refuse_value("method", method)
        refuse_value("cov_type", cov_type)
        check_choice("method", method, ("ml", "firth"))
        check_choice("flic", flic, (None, True, False))
        check_fraction("tol", tol)
        if not isinstance(max_iter, Integral) or max_iter < 0:
            raise OptionError(f"max_iter= must be a whole number, not {described(max_iter)}.")
        if flic and not (method == "firth" and self._dataset.recipe.schema.intercept):
            raise OptionError("flic=True needs method='firth', and a formula with an intercept.")
        if nodes is not None and not self._dataset.recipe.roles.has_random:
            raise OptionError("nodes= is for a model with a random term, such as (1 | site).")
        settings = Settings(max_iter, tol)
        with showing_progress(bool(disp)):
            return self._fit(self._estimator(method, cov_type, settings, flic, nodes))

    def _estimator(
        self,
        method: str = "ml",
        cov_type: str | None = None,
        settings: Settings | None = None,
        flic: bool | None = None,
        nodes: int | None = None,
    ) -> Estimator:
        dependence, options = (
            self._dataset.recipe.roles.dependence,
            (cov_type, settings or Settings()),
        )
        estimator = MaximumLikelihood(*options)
        if method == "firth":
            self._refuse_with(conflicts.FIRTH)
            if dependence == "random":
                estimator = FirthRandomEffects(*options, nodes, flic=flic)
            else:
                estimator = (FirthEquations if dependence else FirthLikelihood)(*options, flic)
        elif dependence == "random":
            estimator = RandomEffects(*options, nodes)
        elif dependence:
            estimator = GeneralisedEquations(*options)
        if self._propensity:
            estimator = Weighting(inner=estimator, propensity=self._propensity)
        return Pooling(estimator) if self._dataset.completions else estimator

    def _refuse_with(self, method: str) -> None:
        """Refuse a method that some feature of this model rules out."""
        roles, outcome = self._dataset.recipe.roles, self._dataset.recipe.outcome
        features = {
            method: True,
            conflicts.RANDOM: roles.has_random,
            conflicts.GEE: roles.dependence and not roles.has_random,
            conflicts.NOMINAL: outcome.nominal,
            conflicts.PROPENSITY: self._propensity,
            conflicts.FRACTIONS: outcome.is_fraction,
            conflicts.IMPUTED: self._dataset.completions,
        }
        conflicts.refuse_conflicts(features)

    def fit_regularized(
        self,
        alpha: float | str | None = None,
        *,
        C: float | None = None,
        l1_ratio: float = 0.0,
        standardize: bool | None = None,
        unpenalized: str | Sequence[str] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        solver: str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        folds: int = Penalty.folds,
        rule: str = Penalty.rule,
        seed: int = Penalty.seed,
        disp: bool | int = True,
    ) -> Returned:
        """Fit the model with a ridge, lasso or elastic-net penalty.

        The fit minimises the mean log loss + alpha (l1_ratio ‖w‖₁ + ½ (1 - l1_ratio) ‖w‖²), where w
        holds the slopes. Intercepts and cutpoints are not penalised. Estimates are in the original
        units of the predictors, and have no standard errors. A multinomial fit has coefficients for
        every class, with no baseline.

        Parameters
        ----------
        alpha : float or "cv"
            The strength of the penalty, which glmnet calls lambda. "cv" chooses it by
            cross-validation.
        C : float
            The strength on scikit-learn's scale, in place of `alpha`. The two are related by alpha
            = 1 / (C n), where n is the sum of the weights.
        l1_ratio : float
            The mix of penalties, from 0 (ridge) to 1 (lasso).
        standardize : bool, optional
            Whether to standardise the predictors before penalising them. The default is True with
            `alpha`, and False with `C`.
        unpenalized : str or list, optional
            Terms that get no penalty, such as the exposure.
        class_weight : dict or "balanced", optional
            A weight for each class. With class weights, the predicted probabilities no longer
            estimate the observed rates.
        solver : {"auto", "newton", "newton-cg", "lbfgs", "coordinate", "gd", "sgd", "saga"}
            The algorithm. Only "coordinate", "gd" and "saga" can fit an `l1_ratio` above 0, and
            "auto" chooses one that suits.
        max_iter, tol : optional
            The largest number of iterations or passes through the data, and how far the optimality
            conditions may be violated at convergence. Each solver has its own defaults.
        learning_rate, batch_size : optional
            The step size and the number of rows in each batch, for the solvers "gd", "sgd" and
            "saga". If a learning rate is given, the solver starts from coefficients of zero.
        folds, rule : int, {"min", "1se"}
            With alpha="cv", the number of folds and how alpha is chosen. "min" takes the alpha with
            the lowest loss. "1se" takes the strongest penalty whose loss is within one standard
            error of the lowest.
        seed : int
            The random seed for the folds and the batches.
        disp : bool
            As in `fit`.

        Warns
        -----
        ConvergenceWarning, SeparationWarning, DesignWarning
            Separation and collinearity are reported only for terms that have no penalty.

        Examples
        --------
        >>> print(model.fit_regularized(0.05, l1_ratio=1).params["age"])
        0.0
        """
        self._refuse_with(conflicts.PENALTY)
        shape = (l1_ratio, standardize, term_names(unpenalized), class_weight)
        penalty = Penalty(
            alpha, C, *shape, solver, max_iter, tol, learning_rate, batch_size, folds, rule, seed
        )
        if alpha != "cv" and (folds, rule) != (Penalty.folds, Penalty.rule):
            raise OptionError(
                "folds= and rule= apply only to cross-validation. Pass alpha='cv', or drop them."
            )
        if alpha != "cv" and seed != Penalty.seed and solver not in STOCHASTIC:
            raise OptionError("Without alpha='cv' this solver draws nothing at random. Drop seed=.")
        with showing_progress(bool(disp)):
            return self._fit(ElasticNet(penalty))

    def regularization_path(
        self,
        l1_ratio: float = 1.0,
        alphas: int | Sequence[float] | None = None,
        folds: int | None = None,
        *,
        standardize: bool = True,
        unpenalized: str | Sequence[str] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        solver: str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        seed: int = Penalty.seed,
    ) -> RegularizationPath[Returned]:
        """Fit the model at many strengths of penalty, and optionally cross-validate them.

        Parameters
        ----------
        alphas : int or list, optional
            A list of strengths, or the number of strengths to try. By default there are 100, going
            down from the strength at which the first slope becomes non-zero.
        folds : int, optional
            The number of folds for stratified cross-validation. The rows of a cluster or matched
            set stay in one fold. By default there is no cross-validation.
        l1_ratio, standardize, unpenalized, class_weight, solver, max_iter, tol, seed
            As in `fit_regularized`, except that the default here is a lasso (l1_ratio=1).

        Examples
        --------
        >>> model.regularization_path(alphas=[0.1, 0.01])
        <lasso path of 2 alphas from 0.1 to 0.01; see .table()>
        """
        self._refuse_with(conflicts.PENALTY)
        shape = (l1_ratio, standardize, term_names(unpenalized), class_weight)
        if folds is None and seed != Penalty.seed and solver not in STOCHASTIC:
            raise OptionError("Without folds= nothing is drawn at random. Drop seed=.")
        count = Penalty.folds if folds is None else folds
        penalty = Penalty(1.0, None, *shape, solver, max_iter, tol, folds=count, seed=seed)
        task = task_of(self._dataset, problem_of(self._dataset), penalty)
        found = PathFit(self._dataset, penalty, solve_path(task, alphas, folds is not None))
        give_warnings(path_alerts(found))
        return RegularizationPath(found, self._result)

    def _fit(self, estimator: Estimator) -> Returned:
        fit = estimator.fit(self._dataset)
        give_warnings(alerts(fit))
        return self._result(fit)

    def check_separation(self) -> Separation:
        """Check whether the data are separated, and return the finding instead of a warning.

        Under separation, some maximum-likelihood estimates are infinite.

        Examples
        --------
        >>> model.check_separation()
        No separation: the maximum-likelihood estimate exists.
        """
        estimator = self._estimator()
        # Whether a variance between groups is finite shows only in its own fit.
        fit = estimator.fit if self._dataset.recipe.roles.dependence else estimator.refit
        return describe_separation(fit(self._dataset))


def _rows(data: Any, propensity: Result | None = None) -> Any:
    """Return the data in a form that a model, and any propensity model, can read."""
    if isinstance(data, str):
        raise DataError(
            f"data= must be a DataFrame, not the text {data!r}. If that is a file, read it first, "
            "as with df = pd.read_csv(path). The formula comes first and the data second, as in "
            "logit('y ~ x', df) or glm('y ~ x', df, link='probit')."
        )
    return data if propensity is None else rows_for(data)


def _dataset(
    formula: str,
    data: Any,
    outcome: Callable[[str, Column], Outcome],
    options: Mapping[str, Any],
    correlation: str | None = None,
    takes_random: bool = False,
    propensity: Result | None = None,
    **own_roles: str | None,
) -> Dataset:
    options = with_handed_on(formula, data, options)
    earlier = data._run.request.roles if isinstance(data, Imputations) else None
    specification = specify(
        formula, outcome, options, correlation, takes_random, earlier, **own_roles
    )
    dataset = read_for_model(
        specification, data, options.get("missing"), confounders_of(propensity)
    )
    recipe = worded(dataset.recipe, labelled_frame(data), options, dataset.headers)
    origin = None
    if dataset.example.local and not is_lazy(data):
        origin = KeptData(specification, kept(data), dict(options), propensity)
    return dataset.changed(partial(replace, recipe=recipe, origin=origin))


@listing_options(Options)
def logit(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    trials: str | None = None,
    offset: str | None = None,
    correlation: str | None = None,
    time: str | None = None,
    fractional: bool = False,
    propensity: Result | None = None,
    target: str | None = None,
    **options: Unpack[Options],
) -> Model[LogitResult]:
    """Set up a logistic regression. Call `fit` on what it returns to estimate the model.

    Parameters
    ----------
    formula : str
        The outcome and the predictors, such as "low ~ age + C(race) * smoke". Add "(1 | site)" for
        a random intercept, or "(1 + age | site)" for a random slope too.
    data : DataFrame
        A pandas, polars, pyarrow or Dask table. It is never changed. For multiple imputation, pass
        a list of completed frames or the result of `impute`.
    event : optional
        The value of the outcome whose probability is modelled. It is not needed for 0/1, True/False
        or yes/no.
    reference : dict, optional
        The reference level of each categorical predictor, such as {"race": "White"}. The default is
        the first level.
    trials : str, optional
        The column with the number of trials, when the outcome is a count of events.
    offset : str, optional
        A column that is added to the log-odds, with its coefficient fixed at 1.
    freq_weights : str, optional
        A column that says how many times each row occurred.
    sampling_weights : str, optional
        A column of survey or inverse-probability weights. Standard errors and tests are then
        design-based.
    cluster : str or list, optional
        The column of cluster ids, for cluster-robust standard errors. Give two columns for two-way
        clustering. In a survey, it is the primary sampling unit.
    correlation : {"exchangeable", "ar1"}, optional
        The working correlation within clusters. It fits the model by generalised estimating
        equations (GEE), and needs `cluster`.
    time : str, optional
        With correlation="ar1", the column of each row's time, as numbers, dates or durations. The
        times need not be evenly spaced.
    fractional : bool
        Whether the outcome is a proportion with no number of trials. The model is then for its
        mean, and has robust standard errors.
    propensity : Result, optional
        A model of the exposure, fitted to the same rows. The rows get propensity-score weights from
        it, and the standard errors allow for the estimation of those weights.
    target : {"all", "treated", "overlap"}, optional
        The population that the propensity weights represent: everyone (the default), the treated,
        or the people in whom the exposure groups overlap.
    strata : str, optional
        The column of survey strata.
    fpc : str, optional
        The column for the finite population correction. It holds the number of sampling units in
        each stratum's population, or the fraction of them that was sampled.
    lonely : {"center"}, optional
        What to do with a stratum that has only one sampling unit. By default it is an error.
        "center" estimates its variance around the mean of all strata.
    replicate_weights : list of str, optional
        The columns of a survey's replicate weights. They take the place of `cluster` and `strata`.
    replicate_method : {"brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "sdr"}, optional
        How the replicate weights were made. The survey's documentation says which.
    fay, replicate_scale : optional
        Fay's coefficient, or the multiplier of each replicate's squared deviation. Pass one when it
        cannot be worked out from the method and the weights.
    subset : str, optional
        The name of a True/False column that marks the rows to analyse. In a survey, the standard
        errors still use the full design.
    missing : {"drop", "raise", "impute"}
        What to do with rows that have a missing value in any column used. "drop" leaves them out,
        and "raise" gives an error. "impute" makes 20 imputations that are compatible with this
        model, and pools the fits. To change those settings, use `impute`.
    labels : dict, optional
        The names to show for columns in tables, figures and text, such as {"lwt": "Weight (lb)"}.
        Labels that `pd.read_spss` leaves in `data.attrs` are used too.
    levels : dict, optional
        The names to show for the values of columns, such as {"race": {1: "White", 2: "Black"}}.
    unit : str
        The word for the observations in tables and text, such as "participants".

    Raises
    ------
    FormulaError, DataError
        If the formula or the data cannot be used. The message names the term or column, and says
        what to do.

    Examples
    --------
    >>> from glmlogit import logit
    >>> study = {"hours": [1, 2, 3, 4, 5, 6], "passed": [0, 0, 1, 0, 1, 1]}
    >>> logit("passed ~ hours", study).fit().params.round(2).to_dict()
    {'Intercept': -4.25, 'hours': 1.21}
    """
    roles = {"trials": trials, "offset": offset, "time": time}
    return _binary(
        formula, data, "logit", event, options, correlation, fractional, propensity, target, roles
    )


@listing_options(Options)
def glm(
    formula: str,
    data: Any,
    link: str = "logit",
    *,
    event: Any = None,
    trials: str | None = None,
    offset: str | None = None,
    correlation: str | None = None,
    time: str | None = None,
    fractional: bool = False,
    propensity: Result | None = None,
    target: str | None = None,
    **options: Unpack[Options],
) -> Model[LogitResult]:
    """Set up a regression of a binary outcome, with a choice of link.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "log"}
        "logit" gives odds ratios, "probit" gives probit coefficients, "cloglog" gives hazard
        ratios, and "log" gives risk ratios. "log" is the modified Poisson model, with robust
        standard errors.
    formula, data, event, trials, offset, correlation, time, **options
        As in `logit`.
    fractional, propensity, target
        As in `logit`.

    Examples
    --------
    >>> from glmlogit import glm
    >>> fitted = glm("low ~ smoke", births, link="log").fit()
    >>> fitted.contrast("smoke")["risk_ratio"].round(2).tolist()
    [1.61]
    """
    roles = {"trials": trials, "offset": offset, "time": time}
    return _binary(
        formula, data, link, event, options, correlation, fractional, propensity, target, roles
    )


def _binary(
    formula: str,
    data: Any,
    link: str,
    event: Any,
    options: Mapping[str, Any],
    correlation: str | None,
    fractional: bool,
    propensity: Result | None,
    target: str | None,
    roles: Mapping[str, str | None],
) -> Model[LogitResult]:
    data = _rows(data, propensity)
    refuse_value("link", link)
    check_choice("link", link, LINKS)
    check_choice("fractional", fractional, (True, False))
    outcome = partial(binary_outcome, event, roles["trials"], LINKS[link])
    if fractional:
        random = isinstance(formula, str) and split_random(formula)[1]
        features = {conflicts.TRIALS: roles["trials"], conflicts.RANDOM: random}
        conflicts.refuse_conflicts({conflicts.FRACTIONS: True, **features})
        outcome = partial(fractional_outcome, event, LINKS[link])
    may_inherit = correlation is None and propensity is None
    if may_inherit and (handed := handed_correlation(formula, data, options)):
        correlation = handed["correlation"]
        roles = {**roles, "time": roles["time"] or handed["time"]}
    dataset = _dataset(
        formula, data, outcome, options, correlation, link != "log", propensity, **roles
    )
    return _model(LogitResult, dataset, data, propensity, target)


def _model(
    kind: type[Returned], dataset: Dataset, data: Any, propensity: Any, target: str | None
) -> Model[Returned]:
    dataset, weights = with_propensity(dataset, data, propensity, target)
    return Model(dataset, kind, weights)


@listing_options(Options)
def mnlogit(
    formula: str,
    data: Any,
    *,
    baseline: Any = None,
    propensity: Result | None = None,
    target: str | None = None,
    **options: Unpack[Options],
) -> Model[MultinomialResult]:
    """Set up a multinomial logistic regression, for an outcome with unordered classes.

    Parameters
    ----------
    baseline : optional
        The class that the others are compared with. The default is the first.
    formula, data, propensity, target, **options
        As in `logit`.

    Examples
    --------
    >>> homes = example_data("housing")
    >>> fitted = mnlogit("Sat ~ Infl", homes, freq_weights="Freq").fit()
    >>> fitted.params["Low"].round(2).to_dict()
    {'Intercept': -1.06, 'Infl[T.Low]': 1.54, 'Infl[T.Medium]': 0.82}
    """
    outcome = partial(MultinomialOutcome.learn, baseline=baseline)
    data = _rows(data, propensity)
    dataset = _dataset(formula, data, outcome, options, propensity=propensity)
    return _model(MultinomialResult, dataset, data, propensity, target)


@listing_options(Options)
def ologit(
    formula: str,
    data: Any,
    *,
    order: Sequence[Any] | None = None,
    nominal: str | Sequence[str] = (),
    offset: str | None = None,
    propensity: Result | None = None,
    target: str | None = None,
    **options: Unpack[Options],
) -> Model[OrdinalResult]:
    """Set up an ordinal logistic (proportional-odds) regression, for ordered classes.

    The model is logit P(y ≤ j) = cut_j - x'β, so an odds ratio above 1 favours higher classes.

    Parameters
    ----------
    order : list, optional
        The classes from lowest to highest. It is not needed for numbers or an ordered Categorical.
    nominal : list of str, optional
        Terms or columns that need not have proportional odds: they get a separate slope at each
        cutpoint. The model is then written as logit P(y > j) = x'β_j.
    formula, data, offset, propensity, target, **options
        As in `logit`.

    Examples
    --------
    >>> homes = example_data("housing")
    >>> order = ["Low", "Medium", "High"]
    >>> fitted = ologit("Sat ~ Infl", homes, order=order, freq_weights="Freq").fit()
    >>> fitted.odds_ratios()["odds_ratio"].round(2).to_dict()
    {'Infl[T.Low]': 0.29, 'Infl[T.Medium]': 0.5}
    """
    outcome = ordinal_outcome(order, nominal)
    data = _rows(data, propensity)
    dataset = _dataset(formula, data, outcome, options, None, True, propensity, offset=offset)
    if isinstance(dataset.recipe.outcome, PartialOutcome):
        dataset.recipe.outcome.check_names(dataset.recipe.schema)
    return _model(OrdinalResult, dataset, data, propensity, target)


@listing_options(Options)
def clogit(
    formula: str,
    data: Any,
    *,
    groups: str | None = None,
    event: Any = None,
    offset: str | None = None,
    **options: Unpack[Options],
) -> Model[ConditionalResult]:
    """Set up a conditional logistic regression, for matched sets, choices or panel data.

    The conditional likelihood is exact for any number of cases and controls in a group.

    Parameters
    ----------
    groups : str
        The column that names each row's group: its matched set, its choice set or, in a panel, its
        person. It is required. Weights, clusters and strata must be the same for all rows of a
        group.
    formula, data, event, offset, **options
        As in `logit`.

    Examples
    --------
    >>> women = example_data("infert")
    >>> fitted = clogit("case ~ spontaneous", women, groups="stratum").fit()
    >>> fitted.odds_ratios()[["odds_ratio", "conf_low", "conf_high"]].round(2)
                 odds_ratio  conf_low  conf_high
    term
    spontaneous        3.24      2.06       5.11
    """
    if groups is None:
        raise OptionError(
            "clogit() needs groups=, the column that names each matched set, as in "
            "clogit('case ~ x', df, groups='stratum'). The formula takes no strata() term."
        )
    outcome = partial(MatchedOutcome.learn, event=event, trials=None)
    dataset = _dataset(formula, _rows(data), outcome, options, offset=offset, groups=groups)
    return Model(dataset, ConditionalResult)
