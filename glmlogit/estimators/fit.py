"""The `Fit` that every analysis takes, and the `Estimator` that makes one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy import sparse

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.data.bounds import Bounds
from glmlogit.data.columns import Columns
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.layout import Layout
from glmlogit.data.recipe import Recipe
from glmlogit.data.roles import Roles
from glmlogit.engine.estimate import Coordinates, Estimate, Problem
from glmlogit.engine.maximize import Supremum
from glmlogit.errors import NotDefinedError, counted
from glmlogit.estimators.maximum import Maximum
from glmlogit.estimators.penalized.penalty import AppliedPenalty
from glmlogit.families.base import Scores
from glmlogit.records.description import Account, Method
from glmlogit.records.findings import Alert, Separation
from glmlogit.records.groups import Components, Groups
from glmlogit.records.steps import Step, imputation_step
from glmlogit.variance.influence import stacked_variance
from glmlogit.variance.model import Variance
from glmlogit.variance.pooled import Pooled
from glmlogit.variance.sampled import Stacked
from glmlogit.variance.survey import FewUnits, rests_on_few

Value = TypeVar("Value")


@dataclass(frozen=True)
class Lacking:
    """Stands in for a part that a fit does not have. `reason` follows the name of the analysis."""

    reason: str

    def __bool__(self) -> Literal[False]:
        return False


NOT_POOLED = Lacking(
    "has no pooled meaning, because each imputation has its own likelihood. Test terms with "
    "anova() or wald_test(), or fit the model to a single imputed data set."
)


NOT_A_LIKELIHOOD = Lacking(
    "needs a likelihood, and a model of risk ratios or of fractions has no true likelihood. Test "
    "terms with anova() or wald_test()."
)


def no_rows(owner: str) -> Lacking:
    """Say that a fit has no rows."""
    return Lacking(
        f"needs the rows of the fit, and {owner} has none. Pass data= if the method has that "
        "option, or fit the model again."
    )


def need(part: Value | Lacking, purpose: str) -> Value:
    """Return a part of a fit, or refuse the `purpose` with the reason why there is none."""
    if isinstance(part, Lacking):
        raise NotDefinedError(f"{purpose} {part.reason}")
    return part


def need_events(fit: Fit, purpose: str) -> None:
    """Refuse a model of fractions for an analysis that tells events from non-events."""
    if fit.recipe.outcome.is_fraction:
        raise NotDefinedError(
            f"{purpose} needs events and non-events, but the response is a fraction. Compare "
            "predict() with the response itself."
        )


class Profiles(Protocol):
    """Likelihood inference for one combination of the working parameters."""

    def ratio_test(self, row: Array) -> tuple[float, float]:
        """Return the root of the likelihood-ratio statistic for a zero, and its p-value."""

    def limits(self, row: Array, value: float, alpha: float) -> Array:
        """Return the two profile limits."""


class LikelihoodProfiles(NamedTuple):
    """Profiles of a `maximum`, scaled by any dispersion of the `variance`."""

    maximum: Maximum
    variance: Variance

    def ratio_test(self, row: Array) -> tuple[float, float]:
        drop = self.maximum.run.value - self.maximum.value_at_zero(row[None])
        test = self.variance.ratio_test(np.maximum(2 * drop, 0), row[None], "")
        return float(np.sqrt(test.statistic)), test.p_value

    def limits(self, row: Array, value: float, alpha: float) -> Array:
        return self.maximum.limits(row, value, self.variance.ratio_cutoff(alpha, row))


@dataclass(frozen=True)
class Estimator(ABC):
    """A way to estimate a model, with its options."""

    # Its name in `fit(method=)` and in a saved model.
    key: ClassVar[str]
    # Whether its estimates are finite even under separation.
    is_always_finite: ClassVar[bool] = False
    # Whether it maximises the plain likelihood, which AIC and a null model's test assume.
    is_maximum_likelihood: ClassVar[bool] = False
    # Whether a coefficient of exactly zero means that it left the term out.
    selects_terms: ClassVar[bool] = False

    @abstractmethod
    def fit(self, dataset: Dataset) -> Fit:
        """Fit a dataset, without a warning of any kind."""

    @abstractmethod
    def method(self, roles: Roles) -> Method:
        """Return the name, the sources and the default interval of this method."""

    def refit(self, dataset: Dataset) -> Fit:
        """Fit a resample, for which no standard errors are wanted."""
        return self.fit(dataset)

    def without_penalty(self) -> Estimator:
        """Return the estimator that maximises the plain likelihood, with the same errors."""
        return self

    def unweighted(self) -> Estimator:
        """Return the estimator without any propensity weights, as for a crude estimate."""
        return self

    def for_risks(self, fit: Fit) -> Fit:
        """Return its fit in the form whose predictions average to the observed rate, if any."""
        return fit

    def bias_reduced(self, fit: Fit) -> Variance | None:
        """Return CR2 for a clustered survey whose user left the variance to the default."""
        return None

    def for_predictions(self, fit: Fit) -> Fit:
        """Return the form of its fit that predicts, which is usually the fit itself."""
        return fit

    def can_profile(self, layout: Layout) -> Array:
        """Return which parameters are at the maximum of the objective."""
        return np.ones(len(layout), bool)

    @property
    def shifts_risks(self) -> bool:
        """Whether class weights move its predictions away from the observed rates."""
        return False


@dataclass(frozen=True)
class Fit:
    """An estimate, with what it means and how uncertain it is.

    A part that a fit does not have is `Lacking`, which is false and knows the reason. An analysis
    either tests it, or asks for it with `need`. Each estimator's subclass declares its own parts.

    Attributes
    ----------
    steps
        What was done that neither the recipe nor the rows record, such as a penalty or an update.
    given_bounds
        The `bounds`, if they do not come from this fit's own rows.
    account
        For a loaded fit: what was said of its rows when it was saved.
    resampled
        Within a bootstrap: the fit whose rows are being drawn.
    draws_rows
        Whether its averages allow for the sampling of the rows, as those of any survey do.
    profile_variance
        The variance that scales its profiles, if `variance` was changed to suit risks alone.
    """

    recipe: Recipe
    estimator: Estimator
    estimate: Estimate
    dataset: Dataset | Lacking
    variance: Variance | Lacking
    steps: tuple[Step, ...] = field(default=(), kw_only=True)
    given_bounds: Mapping[str, Bounds] | None = field(default=None, kw_only=True)
    account: Account = field(default=Account(), kw_only=True)
    resampled: Fit | None = field(default=None, kw_only=True, repr=False)
    draws_rows: bool = field(default=False, kw_only=True)
    profile_variance: Variance | None = field(default=None, kw_only=True)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def layout(self) -> Layout:
        """The meaning of each parameter."""
        return self.recipe.layout

    @property
    def n_free(self) -> int:
        """The number of parameters that were estimated."""
        estimate = self.estimate
        variances = len(estimate.parameters) - len(self.layout)
        return (
            int(np.count_nonzero(self.layout.distinct & ~estimate.coordinates.aliased)) + variances
        )

    @property
    def imputations(self) -> tuple[Fit, ...]:
        """The fits that this one pools, if it does."""
        return ()

    @property
    def original(self) -> Fit | Lacking:
        """The fit as it was estimated from these rows, before any shrinkage."""
        return self

    @property
    def predicting(self) -> Fit:
        """The fit whose predictions are given: this one, or it with a corrected intercept."""
        # The fit itself is not remembered, since a cycle would keep its rows in memory.
        found = self._memo.get("predicting") or self.estimator.for_predictions(self)
        return self if found is self else self.remember("predicting", lambda: found)

    @property
    def bounds(self) -> Mapping[str, Bounds]:
        """Round bounds on the numeric columns that the coefficients came from, if known."""
        if self.given_bounds is not None:
            return self.given_bounds
        return self.remember("bounds", self.dataset.bounds if self.dataset else dict)

    @property
    def provenance(self) -> tuple[Step, ...]:
        """The steps that must be kept when the rows are left behind, as in a model file."""
        imputed = self.dataset and self.dataset.imputed
        return (*self.steps, imputation_step(imputed)) if imputed else self.steps

    @property
    def population(self) -> Source[tuple[Columns, Block]]:
        """The rows that an adjusted risk is averaged over, with their weights in it."""
        return need(self.dataset, "An adjusted risk").pieces

    def stacked(self, terms: Source[Scores], gradients: Array) -> Variance:
        """Return the variance of the parameters and of some averages over the `population`.

        `terms` has each unit's score, and after it the unit's influence on each average. In a
        survey, the averages' `gradients` show whether few units inform them, so that CR2 is needed.
        """
        variance, sampling = (
            need(self.variance, "An average"),
            need(self.dataset, "An average").drawn,
        )
        if not variance.draws_covariates:
            return Stacked.of(variance, self.estimate.covariance, terms, sampling)
        if isinstance(reduced := self.estimator.bias_reduced(self) or variance, FewUnits):
            df = np.broadcast_to(reduced.degrees_of_freedom(gradients), len(gradients))
            if reduced is variance or rests_on_few(df, sampling):
                variance = replace(reduced, averages_df=df)
        return stacked_variance(variance, self.estimate.covariance, terms, sampling)

    def data_or_own(self, data: Any) -> Any:
        """Return `data=` or, without it, any frame that came with a fit which has no rows."""
        return data

    @property
    def loglik(self) -> float | Lacking:
        """The log-likelihood of the single trials."""
        if isinstance(self.variance, Pooled):
            return NOT_POOLED
        return self.estimate.loglik if self.estimate.family.is_likelihood else NOT_A_LIKELIHOOD

    @property
    def maximum(self) -> Maximum | Lacking:
        """The maximum of the likelihood, for refits and for the influence of rows."""
        if isinstance(self.variance, Lacking):
            return self.variance
        return NOT_POOLED if isinstance(self.variance, Pooled) else no_rows("a saved model")

    @property
    def likelihood(self) -> Maximum | Lacking:
        """The maximised likelihood, for ratio tests. It is unavailable with robust errors."""
        if self.variance and not (self.variance.trusts_model or isinstance(self.variance, Pooled)):
            return Lacking(
                "assumes independent rows and a correct model, but this fit's standard errors are "
                f"{self.variance.label}. Use Wald inference: conf_int(), wald_test() or anova()."
            )
        return self.maximum

    @property
    def profiles(self) -> Profiles | Lacking:
        """Where profile intervals come from."""
        if isinstance(maximum := self.likelihood, Lacking):
            return maximum
        variance = need(self.profile_variance or self.variance, "A profile")
        return LikelihoodProfiles(maximum, variance)

    @property
    def supremum(self) -> Supremum | Lacking:
        """The supremum of the plain likelihood, which says how the data are separated."""
        maximum = self.maximum
        return maximum if isinstance(maximum, Lacking) else maximum.supremum

    @property
    def is_separated(self) -> bool:
        """Whether the data are separated, or may be."""
        return bool(self.verdict or (self.supremum and self.supremum.kind != "none"))

    @property
    def is_finite(self) -> bool:
        """Whether the estimate is known to exist, and was reached."""
        return self.estimate.converged and (
            self.estimator.is_always_finite or not self.is_separated
        )

    @property
    def verdict(self) -> Separation | None:
        """Any separation that the design's columns alone do not show."""
        return None

    @property
    def components(self) -> Components | None:
        """The profile limits and the test of any random effects' SDs."""
        return None

    @property
    def groups(self) -> Groups | Lacking:
        """Each group's own random effects."""
        return Lacking(
            "needs the random effect of each group, and this fit has none. They exist only for a "
            "model with a random term that was fitted to one frame, without imputation. A saved "
            "model keeps them only with save(group_ids=True)."
        )

    @property
    def penalty(self) -> AppliedPenalty | Lacking:
        """The penalty that was applied."""
        return Lacking("is available only after fit_regularized(), and this fit has no penalty.")

    @property
    def course(self) -> str:
        """How the fit went."""
        state = "converged" if self.estimate.converged else "NOT CONVERGED"
        return f"{state} in {counted(len(self.estimate.history), 'step')}"

    def shortfalls(self) -> Iterator[Alert]:
        """Say where the estimator stopped short of an optimum."""
        yield from ()

    def overlap(self) -> Separation:
        """Return the verdict for data that are not separated."""
        need(self.supremum, "The verdict on separation")
        return Separation("none", "No separation: the maximum-likelihood estimate exists.")

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something costly once."""
        if key not in self._memo:
            self._memo[key] = compute()
        value: Value = self._memo[key]
        return value

    def refitted(self, change: Callable[[Dataset], Dataset], purpose: str) -> Fit:
        """Fit another model of the same rows, in the same way and without a warning.

        Missing values are imputed again if that model needs more than their imputations knew.
        """
        dataset = change(need(self.dataset, purpose))
        return self.estimator.fit(dataset.imputer.agreeing(dataset) if dataset.imputer else dataset)

    def without_rows(self) -> Fit:
        """Return just what predictions need, light enough to send to a worker."""
        variance = self.variance and self.variance.without_rows()
        parts = self.recipe, self.estimator, self.estimate, no_rows("a worker"), variance
        return Fit(*parts, given_bounds=self.bounds)

    def against_baseline(self) -> Fit:
        """Return the fit with slopes that are log odds ratios, as most fits' are already.

        A penalised multinomial fit has coefficients for every class, so the baseline's are
        subtracted. The result serves contrasts; predictions come from the fit itself.
        """
        outcome = self.recipe.outcome.anchored()
        if outcome == self.recipe.outcome:
            return self
        return self.remember(
            "anchored", lambda: self._anchored(replace(self.recipe, outcome=outcome))
        )

    def _anchored(self, recipe: Recipe) -> Fit:
        estimate, old, width = self.estimate, self.estimate.coordinates, recipe.schema.width
        kept = np.array([level in recipe.layout.outcomes for level in recipe.outcome.levels])
        differences = sparse.kron(np.eye(len(kept))[kept] - ~kept, sparse.eye_array(width), "csr")
        rows = np.repeat(kept, width)
        # Only a cone needs the working coordinates. Without them, a saved copy agrees to the bit.
        transform = differences @ old.transform if estimate.cone else differences
        working = estimate.working if estimate.cone else estimate.finite
        invisible = differences @ old.invisible[:, rows[old.aliased]]
        coordinates = Coordinates(old.basis, transform, old.aliased[rows], invisible)
        family = recipe.outcome.family
        estimate = replace(estimate, family=family, coordinates=coordinates, working=working)
        return replace(self, recipe=recipe, estimate=estimate)


def problem_of(dataset: Dataset) -> Problem:
    """Return what the engine needs of a dataset."""
    recipe, totals = dataset.recipe, dataset.census.totals
    family, intercept = recipe.outcome.family, recipe.schema.intercept
    return Problem(
        family,
        dataset.source,
        dataset.extent,
        intercept,
        totals,
        dataset.has_offset,
        partial(recipe.outcome.family_in, recipe.schema),
    )
