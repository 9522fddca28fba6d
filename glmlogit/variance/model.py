"""What every variance offers, and the model-based one: the inverse information."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.columns import Roles
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.layout import Layout
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.linalg import Linear
from glmlogit.engine.objective import Likelihood
from glmlogit.records.description import Errors
from glmlogit.records.findings import TestResult

# Derivatives of some quantities (rows) by the working parameters (columns).
Jacobian: TypeAlias = Matrix | Linear
# A covariance with eigenvalues further apart than this is singular but for rounding.
SINGULAR_COVARIANCE = 1e-13


class EstimatingEquations(NamedTuple):
    """The scores of a `likelihood`, which sum to zero at `parameters`.

    `bread` is the inverse information there. Under separation, the likelihood is the limit model's.
    """

    dataset: Dataset
    likelihood: Likelihood
    parameters: Array
    bread: Array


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
        The degrees of freedom of t, or infinity for the normal distribution.
    rank
        The most restrictions that it can test at once.
    """

    matrix: Array
    kind: str = "model"
    label: str = "model-based"
    df: float = np.inf
    rank: float = np.inf

    # Whether it takes the likelihood to be right, as profiles and ratio tests also do.
    trusts_model: ClassVar[bool] = True

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        """Estimate a variance of this class."""
        return cls(equations.bread)

    def errors(self, jacobian: Jacobian) -> Array:
        """Return the standard error of each quantity."""
        if isinstance(jacobian, Matrix):
            variances = jacobian.quadratic(self.matrix)
        else:
            variances = np.asarray((jacobian * (jacobian @ self.matrix)).sum(axis=1))
        return np.asarray(np.sqrt(variances.clip(0)))

    def degrees_of_freedom(self, jacobian: Jacobian) -> Array | float:
        """Return the degrees of freedom of each quantity, or those that all share."""
        return self.df

    def joint_test(self, rows: Array, distances: Array) -> TestResult:
        """Test that independent combinations, now at these distances from it, are on target.

        The statistic is NaN where the covariance cannot support that many restrictions.
        """
        count, statistic = len(rows), self.wald_statistic(rows, distances)
        if np.isinf(self.df):
            return TestResult.chi_squared(statistic, count, "Wald")
        return TestResult.f(statistic / count if count else np.nan, count, self.df, "Wald")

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

    def words(self, roles: Roles, sampling: Sampling | None) -> Errors:
        """Say what it is."""
        return Errors(self.label)

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[str]:
        """Say where it cannot be relied on."""
        yield from ()
