"""The description of a fit, which the summary, footnotes, checks and methods text all word."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Census
from glmlogit.data.design.layout import Parameter
from glmlogit.data.recipe import Recipe
from glmlogit.data.rows.selection import Exclusions
from glmlogit.families.links import EffectMeasure
from glmlogit.formula.random import Grouping
from glmlogit.records.findings import Alert, Separation
from glmlogit.records.steps import Stage, Step

# The source of the corrected intercept that may follow Firth's method.
FLIC = "Puhr et al., 2017"


class Method(NamedTuple):
    """How an estimator is spoken of.

    Attributes
    ----------
    name, detail
        Such as "maximum likelihood", and any variant of it.
    sources, detail_source
        The works to cite for each.
    qualifier
        What goes before "likelihood" in the name of a profile or a ratio test.
    interval
        "wald" or "profile": what finite estimates get by default.
    without_errors
        What a fit is called when it has no standard errors.
    is_fitted
        False if the coefficients were given, so that `name` names them and no method.
    """

    name: str
    sources: str = ""
    detail: str = ""
    detail_source: str = ""
    qualifier: str = ""
    interval: str = "wald"
    without_errors: str = "a penalised fit"
    is_fitted: bool = True


class Errors(NamedTuple):
    """How a variance is spoken of.

    Attributes
    ----------
    label
        A few words, such as "robust (HC3)".
    sentence
        For a methods section; empty for model-based errors. It may `mention` columns.
    statistic
        "z" or "t".
    joint_test, joint_source
        The name of its Wald test of several parameters, and any work to cite for it.
    ratio_tests
        What its likelihood-ratio tests are called, if they are not the usual chi-squared or F.
    """

    label: str
    sentence: str = ""
    statistic: str = "z"
    joint_test: str = "Wald"
    joint_source: str = ""
    ratio_tests: str = ""


class Account(NamedTuple):
    """What only a fit's rows can tell, in sentences, which a model file therefore keeps.

    `methods` describes the sample, any imputation, separation and the standard errors.
    """

    methods: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()


class Informative(NamedTuple):
    """The observations in each class, and the clusters, that separation leaves to estimate from."""

    classes: Array
    clusters: int


class Sample(NamedTuple):
    """The rows of a fit. `informative` is set if some of them are wholly separated.

    If some outcomes were imputed, `observed` counts the others by class. `set_sizes` counts the
    groups of a conditional model by their numbers of cases and of other rows, the commonest first.
    """

    n_rows: int
    census: Census
    exclusions: Exclusions
    notes: tuple[str, ...]
    informative: Informative | None
    observed: Array | None = None
    set_sizes: Mapping[tuple[int, int], float] | None = None


class MissingInformation(NamedTuple):
    """The number of imputations, and the `largest` share of a variance between them, and whose."""

    m: int
    largest: float
    parameter: Parameter

    @property
    def shortfall(self) -> str:
        """Say if m is under 100 times that fraction, as White, Royston and Wood (2011) advise."""
        if self.m >= (needed := round(100 * self.largest)):
            return ""
        return (
            f"m = {self.m} is too small for it: use at least {needed} imputations, so that "
            "p-values can be reproduced"
        )


@dataclass(frozen=True)
class Description:
    """All that is said of a fit beside its numbers.

    Attributes
    ----------
    course
        How the fit went, such as "converged in 5 steps".
    steps
        All that was done beside estimating the coefficients and their variance.
    errors
        None for a fit without standard errors.
    sample
        None for a fit without rows.
    separation
        None if it was not checked.
    lost, aliased
        The parameters without an estimate because of separation, and because of aliasing.
    has_likelihood
        Whether ratio tests and new profiles are to be had.
    missing_information
        For a pooled fit: how much its missing values cost.
    account
        For a loaded fit: what was said of its rows when it was saved.
    """

    recipe: Recipe
    method: Method
    course: str
    converged: bool
    steps: tuple[Step, ...]
    errors: Errors | None
    sample: Sample | None
    separation: Separation | None
    lost: tuple[Parameter, ...]
    aliased: tuple[Parameter, ...]
    alerts: tuple[Alert, ...]
    has_likelihood: bool
    missing_information: MissingInformation | None
    account: Account

    @property
    def measure(self) -> EffectMeasure:
        """What exp(β) is."""
        return self.recipe.outcome.measure

    def steps_at(self, *stages: Stage) -> list[Step]:
        """Return the steps of some stages, in the order of those stages."""
        return [step for stage in stages for step in self.steps if step.stage == stage]

    @property
    def is_separated(self) -> bool:
        """Whether the data are known to be separated."""
        return self.separation is not None and "complete" in self.separation.kind

    def inference(self, method: str | None, noun: str = "intervals") -> str:
        """Name the intervals and p-values that finite estimates get under `method=`."""
        if (method or self.method.interval) == "wald":
            return f"Wald {noun} and p-values"
        qualifier = self.method.qualifier
        return f"{qualifier}profile-likelihood {noun} and {qualifier}likelihood-ratio p-values"


class Statistics(NamedTuple):
    """Figures of a whole fit; NaN for those that it lacks.

    `informative_r2` is McFadden's R² on the rows that are not separated. `null_model` says how
    the null model differs from the usual one of intercepts alone, if it does. `groups` counts the
    groups of each random grouping, and `variances` has each random effect's SD and correlations.
    """

    parameters: int
    loglik: float
    null_loglik: float
    deviance: float
    aic: float
    bic: float
    mcfadden_r2: float
    informative_r2: float
    null_model: str
    groups: Mapping[Grouping, float]
    variances: Mapping[tuple[Grouping, tuple[str, ...]], float]
