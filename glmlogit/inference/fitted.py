"""The record that every analysis takes, and how it is made."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.layout import Layout
from glmlogit.data.recipe import Recipe
from glmlogit.engine.estimate import (
    Estimate,
    Problem,
    Solution,
    divergence,
    solve,
    with_corrected_intercept,
)
from glmlogit.engine.linalg import dense
from glmlogit.engine.maximize import Supremum
from glmlogit.engine.newton import Settings
from glmlogit.errors import NotDefinedError
from glmlogit.estimators.penalized.fits import solve_task, task_of
from glmlogit.estimators.penalized.penalty import AppliedPenalty, Penalty
from glmlogit.estimators.penalized.task import PenalizedSolution
from glmlogit.inference.covariance import Covariance, estimate_covariance

Value = TypeVar("Value")
Method = Literal["ml", "firth", "penalized"]

# A combination is estimable when its product with each invisible direction cancels this far.
ESTIMABLE = 1e-10


@dataclass(frozen=True)
class Options:
    """How a fit was asked for."""

    method: Method = "ml"
    cov_type: str | None = None
    flic: bool = False
    settings: Settings = field(default_factory=Settings)
    penalty: Penalty | None = None


class Combinations(NamedTuple):
    """Linear combinations of the parameters.

    `values` are ±inf or NaN where separation or aliasing makes them so; `estimable` is False for
    the latter. `rows` are the combinations in working coordinates.
    """

    values: Array
    rows: Array
    estimable: Array


@dataclass(frozen=True)
class Fit:
    """A fit with its recipe and, unless it was loaded from a file, its rows.

    A penalised fit has no covariance, and no solution on which to base likelihood tests; its
    `penalty_note` says in words how it was penalised. Unless it was loaded, `applied` has the
    same in figures, and `unpenalized` is the verdict on any terms that were exempt.
    """

    recipe: Recipe
    estimate: Estimate
    options: Options
    covariance: Covariance | None
    dataset: Dataset | None = None
    solution: Solution | None = None
    penalty_note: str = ""
    applied: AppliedPenalty | None = None
    unpenalized: Supremum | None = None
    # The profile limits and p-values of a loaded Firth fit, which has no rows to find them from.
    saved_profile: pd.DataFrame | None = None
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def layout(self) -> Layout:
        """The meaning of each parameter."""
        return self.recipe.layout

    @property
    def has_likelihood(self) -> bool:
        """Whether profiles and likelihood-ratio tests are both valid and possible."""
        independent = self.covariance is not None and self.covariance.kind == "model"
        return independent and self.solution is not None

    @property
    def is_symmetric(self) -> bool:
        """Whether every class has coefficients, so that only their differences are odds ratios."""
        return self.estimate.family.anchored != self.estimate.family

    def against_baseline(self) -> Fit:
        """Return the fit with parameters that are log odds ratios, as most fits' are already.

        It is for tables of estimates and contrasts. Predictions come from the fit itself.
        """
        return self.remember("anchored", lambda: _anchored(self)) if self.is_symmetric else self

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something costly once."""
        if key not in self._memo:
            self._memo[key] = compute()
        value: Value = self._memo[key]
        return value

    def need_data(self, purpose: str) -> Dataset:
        """Return the rows of the fit, or say why there are none."""
        if self.dataset is None:
            kind = (
                "a saved model"
                if self.applied is None
                else "a sparse, streamed or pickled estimator"
            )
            raise NotDefinedError(
                f"{purpose} needs the rows of the fit, and {kind} has none. Pass data= "
                "where that is offered, or fit the model again."
            )
        return self.dataset

    def need_covariance(self, purpose: str) -> Covariance:
        """Return the covariance, or say why there is none."""
        if self.covariance is None:
            raise NotDefinedError(
                f"{purpose} is not defined for a penalised fit, whose estimates are biased on "
                "purpose. For inference use fit(), or fit(method='firth') under separation."
            )
        return self.covariance

    def need_likelihood(self, purpose: str) -> Solution:
        """Return what likelihood tests start from, or say why they do not apply."""
        covariance = self.need_covariance(purpose)
        if covariance.kind != "model":
            raise NotDefinedError(
                f"{purpose} assumes independent rows and a correct model, but this fit's errors "
                f"are {covariance.description}. Use Wald inference: conf_int(), wald_test() or "
                "anova()."
            )
        self.need_data(purpose)
        assert self.solution is not None
        return self.solution

    def combine(self, weights: Array) -> Combinations:
        """Evaluate combinations of the user's parameters, one in each row."""
        rows = dense(weights @ self.estimate.coordinates.transform)
        values = rows @ self.estimate.working + divergence(self.estimate.cone, Matrix.of(rows))
        known = estimable(self.estimate, Matrix.of(weights))
        return Combinations(np.where(known, values, np.nan), rows, known)


def _anchored(fit: Fit) -> Fit:
    """Subtract the coefficients of the model's baseline class from those of the others."""
    outcome = fit.recipe.outcome.anchored()
    recipe, old = replace(fit.recipe, outcome=outcome), fit.estimate.coordinates
    kept = np.array([level in recipe.layout.outcomes for level in outcome.levels])
    by_class = np.eye(len(kept))[kept] - ~kept
    differences = sparse.kron(by_class, sparse.eye_array(recipe.schema.width), "csr")
    rows = np.repeat(kept, recipe.schema.width)
    coordinates = replace(
        old,
        transform=differences @ old.transform,
        aliased=old.aliased[rows],
        invisible=differences @ old.invisible[:, rows[old.aliased]],
    )
    estimate = replace(fit.estimate, family=outcome.family, coordinates=coordinates)
    return replace(fit, recipe=recipe, estimate=estimate)


def estimable(estimate: Estimate, combinations: Matrix) -> Array:
    """Return which combinations of the user's parameters the data can tell apart from aliases."""
    invisible = estimate.coordinates.invisible.T
    if not len(invisible):
        return np.ones(len(combinations), bool)
    size = combinations.absolute().times(np.abs(invisible))
    return np.asarray((np.abs(combinations.times(invisible)) <= ESTIMABLE * size).all(axis=0))


def problem_of(dataset: Dataset) -> Problem:
    """Return what the engine needs of a dataset."""
    recipe, totals = dataset.recipe, dataset.census.totals
    family, intercept = recipe.outcome.family, recipe.schema.intercept
    return Problem(family, dataset.source, dataset.extent, intercept, totals, dataset.has_offset)


def penalized_fitted(
    recipe: Recipe, penalty: Penalty, solved: PenalizedSolution, dataset: Dataset | None
) -> Fit:
    """Put a penalised fit beside its recipe."""
    if (outcome := recipe.outcome.symmetric()) != recipe.outcome:
        recipe = replace(recipe, outcome=outcome)
    options, (estimate, applied, supremum) = Options("penalized", penalty=penalty), solved
    return Fit(recipe, estimate, options, None, dataset, None, str(applied), applied, supremum)


def fit_dataset(dataset: Dataset, options: Options) -> Fit:
    """Fit by maximum likelihood, Firth's method or a penalty, without a warning of any kind."""
    if options.penalty is not None:
        solved = solve_task(task_of(dataset, problem_of(dataset), options.penalty))
        return penalized_fitted(dataset.recipe, options.penalty, solved, dataset)
    dataset.check_size()
    solution = solve(problem_of(dataset), options.settings, firth=options.method == "firth")
    if options.flic:
        solution = with_corrected_intercept(solution)
    estimate, limit = solution.estimate, solution.supremum.limit.likelihood
    assert estimate.inverse_information is not None
    covariance = estimate_covariance(
        dataset, limit, estimate.working, estimate.inverse_information, options.cov_type
    )
    return Fit(dataset.recipe, estimate, options, covariance, dataset, solution)
