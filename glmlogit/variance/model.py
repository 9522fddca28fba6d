"""What every variance offers, and the model-based one: the inverse information."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import linalg, special

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import Source
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Coordinates, Estimate
from glmlogit.engine.linalg import SINGULAR_COVARIANCE, Curvature, Linear
from glmlogit.engine.maximize import Limit
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import InferenceWarning, listing
from glmlogit.families.base import Bounded, Family, Scores
from glmlogit.records.description import Errors
from glmlogit.records.findings import Alert, TestResult
from glmlogit.records.section import Section

# Derivatives of some quantities (rows) by the working parameters (columns).
Jacobian: TypeAlias = Matrix | Linear
# Under this many degrees of freedom, intervals and p-values are unreliable (Tipton, 2015).
FEW_DF = 4
# Rebuilds a variance of any class from its section of a model file.
Reader: TypeAlias = Callable[[Section, Coordinates], "Variance"]


class EstimatingEquations(NamedTuple):
    """The scores of a `model`, which sum to zero at `parameters`.

    `bread` is the inverse information there. Under separation, the model is the limit model.
    """

    dataset: Dataset
    model: Limit
    parameters: Array
    bread: Array

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood of the model."""
        return self.model.likelihood

    @property
    def scores(self) -> Source[Scores]:
        """The score of each unit."""
        return self.likelihood.blocks.map(
            partial(self.likelihood.family.scores, parameters=self.parameters)
        )


@dataclass(frozen=True)
class Variance:
    """The model-based covariance of the working parameters, and the base of all others.

    Attributes
    ----------
    kind
        Its key in `VARIANCES`.
    label
        What it is, in a few words.
    df
        The degrees of freedom of t, or infinity for the normal distribution. Where each quantity
        has its own, the most that any has.
    rank
        The most restrictions that it can test at once.
    for_overdispersion
        Whether overdispersed counts, and not the user, asked for it.
    is_precaution
        Whether the evidence for that was too weak to warn of.
    added, added_because
        Any part of the matrix that no unit's score accounts for, such as a floor, and the sentence
        that says why it is there.
    """

    matrix: Array
    kind: str = "model"
    label: str = "model-based"
    df: float = np.inf
    rank: float = np.inf
    for_overdispersion: bool = field(default=False, kw_only=True)
    is_precaution: bool = field(default=False, kw_only=True)
    added: Array | None = field(default=None, kw_only=True)
    added_because: str = field(default="", kw_only=True)

    # Whether it takes the likelihood to be right, as profiles and ratio tests also do.
    trusts_model: ClassVar[bool] = True
    # Whether each quantity has degrees of freedom of its own.
    has_own_df: ClassVar[bool] = False
    # Whether it treats the covariates as drawn too, so that an average over them is uncertain.
    draws_covariates: ClassVar[bool] = False

    @property
    def dispersion(self) -> float:
        """What a likelihood-ratio statistic is divided by."""
        return 1.0

    @property
    def method(self) -> str:
        """What a table's `method` column calls the inference from this variance."""
        return "wald"

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        """Estimate a variance of this class."""
        return cls(equations.bread)

    def errors(self, jacobian: Jacobian) -> Array:
        """Return the standard error of each quantity."""
        return np.asarray(np.sqrt(variances(self.matrix, jacobian).clip(0)))

    def degrees_of_freedom(self, jacobian: Jacobian) -> Array | float:
        """Return the degrees of freedom of each quantity, or those that all share."""
        return self.df

    def further_columns(self, jacobian: Jacobian) -> dict[str, Array]:
        """Return anything else that a table should say of each quantity."""
        return {}

    def joint_test(self, rows: Array, distances: Array) -> TestResult:
        """Test that independent combinations, now at these distances from it, are on target.

        The statistic is NaN where the covariance cannot support that many restrictions.
        """
        return self.referred(self.wald_statistic(rows, distances), len(rows), "Wald")

    def referred(self, statistic: float, count: int, method: str) -> TestResult:
        """Refer a statistic of `count` restrictions to chi-squared or, on finite df, to F."""
        if np.isinf(self.df):
            return TestResult.chi_squared(statistic, count, method)
        return TestResult.f(statistic / count if count else np.nan, count, self.df, method)

    def ratio_test(self, statistic: float, rows: Array, method: str) -> TestResult:
        """Test these restrictions, given twice the log-likelihood that they cost."""
        return self.referred(statistic / self.dispersion, len(rows), method)

    def ratio_cutoff(self, alpha: float, row: Array) -> float:
        """Return the root of that statistic at which one restriction is just rejected."""
        return float(critical_value(alpha, self.df) * np.sqrt(self.dispersion))

    def wald_statistic(self, rows: Array, distances: Array) -> float:
        """Return d'(RVR')⁻¹d, or NaN."""
        if not 0 < len(rows) <= self.rank or np.isnan(self.errors(rows)).any():
            return np.nan
        # Orthonormal rows first: a raw year and its square are almost parallel.
        basis, triangle = np.linalg.qr(rows.T)
        whitened = linalg.solve_triangular(triangle, distances, trans="T", check_finite=False)
        values, vectors = np.linalg.eigh(basis.T @ self.matrix @ basis)
        if not values[0] > SINGULAR_COVARIANCE * values[-1]:
            return np.nan
        return float((whitened @ vectors) ** 2 @ (1 / values))

    def standing_for(self, each: Sequence[tuple[Variance, Array]]) -> Variance | None:
        """Return a copy whose degrees of freedom stand for those of `each` imputation's variance.

        Each comes with the matrix that takes its parameters to this one's. The result is None if
        they cannot be merged, and then all of them must be kept.
        """
        return None

    def without_rows(self) -> Self:
        """Return it without anything that concerns single rows or clusters."""
        return self

    def describe(self, roles: Roles, sampling: Sampling | None) -> Errors:
        """Return the label and the methods sentence for these errors."""
        return Errors(self.label)

    def describe_fully(self, roles: Roles, sampling: Sampling | None) -> Errors:
        """Describe these errors, with why they were chosen and why any part was `added`."""
        errors = self.describe(roles, sampling)
        evidence = "overdispersed by Pearson's test"
        if self.is_precaution:
            evidence = "possibly overdispersed, by Pearson's test at the 20% level"
        sentences = (
            f"The counts were {evidence} (Farrington, 1996)." * self.for_overdispersion,
            errors.sentence,
            self.added_because,
        )
        return errors._replace(sentence=" ".join(filter(None, sentences)))

    def saved(self) -> dict[str, Any]:
        """Return it as JSON: sums over all rows, and nothing about single rows or clusters."""
        return {
            "kind": self.kind,
            "description": self.label,
            "df": None if np.isinf(self.df) else float(np.nan_to_num(self.df)),
            "rank": None if np.isinf(self.rank) else float(self.rank),
            "matrix": self.matrix.tolist(),
            "for_overdispersion": self.for_overdispersion,
            "is_precaution": self.is_precaution,
        }

    @classmethod
    def read_fields(cls, saved: Section, coordinates: Coordinates, read: Reader) -> dict[str, Any]:
        """Return the fields of a `saved` variance of this class. `read` rebuilds any within it."""
        size = coordinates.transform.shape[1]
        df, rank = (saved.number(key) if saved.has(key) else np.inf for key in ("df", "rank"))
        return {
            "matrix": saved.array("matrix", size, size),
            "kind": saved.get("kind", str),
            "label": saved.get("description", str),
            "df": df if df > 0 else np.nan,
            "rank": rank,
            "for_overdispersion": saved.get("for_overdispersion", bool),
            "is_precaution": "is_precaution" in saved.entries and saved.get("is_precaution", bool),
        }

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[Alert]:
        """Say where it cannot be relied on."""
        yield from ()


def off_the_bounds(variance: Variance, model: Limit, parameters: Array, bread: Array) -> Variance:
    """Add the uncertainty of whether a class that is fitted as impossible is merely rare.

    The information takes a bound that was reached as known. One observation in the empty class
    would open its gap to 1/λ, where λ is the score against the bound, and give it the information
    λ². That information takes the place of the penalty's.
    """
    likelihood = model.likelihood
    if not likelihood.family.softened:
        return variance

    def reached(family: Family) -> Bounded:
        found = likelihood.blocks.reduce(partial(family.bounds_reached, parameters=parameters))
        return Bounded(*map(np.concatenate, zip(*found, strict=True)))

    rows, depth, stiffness = reached(likelihood.family)
    if not len(rows):
        return variance
    rows, bound = np.unique(rows, axis=0, return_inverse=True)
    scores, penalties = (np.bincount(bound, one) for one in (stiffness * depth, stiffness))
    # Taking the steep penalty out of the information would cancel, so the gentlest is taken out.
    gentle = replace(likelihood, family=likelihood.family.softened[0])
    change = np.minimum(scores**2, penalties) - np.bincount(bound, reached(gentle.family).stiffness)
    information = np.asarray(gentle.evaluate(parameters, True).information) + rows.T * change @ rows
    added = Curvature(information, model.span).inverse() - bread
    because = (
        "Where two curves touched, the standard errors allowed for one observation between them."
    )
    return replace(variance, matrix=variance.matrix + added, added=added, added_because=because)


def variances(covariance: Array, jacobian: Jacobian) -> Array:
    """Return the diagonal of JVJ'."""
    if isinstance(jacobian, Matrix):
        return jacobian.quadratic(covariance)
    return np.asarray((jacobian * (jacobian @ covariance)).sum(axis=1))


def few_degrees_of_freedom(
    variance: Variance, estimate: Estimate, layout: Layout
) -> Iterator[Alert]:
    """Warn of the slopes that rest on too few clusters."""
    shown = (layout.slopes if layout.slopes.any() else True) & np.isfinite(estimate.values)
    df = np.broadcast_to(
        variance.degrees_of_freedom(estimate.coordinates.transform[shown]), shown.sum()
    )
    pairs = zip(compress(layout.parameters, shown), df, strict=True)
    if few := [
        f"{one.label} ({np.floor(10 * own) / 10:.1f})" for one, own in pairs if own < FEW_DF
    ]:
        yield Alert(
            InferenceWarning,
            f"Few clusters inform {listing(few, quote=False)}. The numbers in brackets are "
            f"effective degrees of freedom. With under {FEW_DF}, confidence intervals are wide and "
            "p-values unreliable.",
            "Report this as a limitation. The cause may be a level that occurs in few clusters, "
            "which you could merge with another, or one cluster that is far larger than the rest.",
        )


def hotelling_test(statistic: float, count: int, df: float) -> TestResult:
    """Refer a Wald statistic to Hotelling's T², for a covariance estimated on `df` degrees."""
    denominator = df - count + 1
    if not (count and denominator > 0):
        return TestResult.f(np.nan, count, np.nan, "Wald")
    return TestResult.f(statistic * denominator / (df * count), count, denominator, "Wald")


def critical_value(alpha: Array | float, df: Array | float) -> Array:
    """Return the two-sided critical value of t, which for infinite df is the normal's."""
    normal = np.isinf(df).all()
    return np.asarray(-special.ndtri(alpha / 2) if normal else -special.stdtrit(df, alpha / 2))


def two_sided_p(statistics: Array | float, df: Array | float) -> Array:
    """Return p-values from the same distribution."""
    lower = -np.abs(statistics)
    return np.asarray(2 * (special.ndtr(lower) if np.isinf(df).all() else special.stdtr(df, lower)))
