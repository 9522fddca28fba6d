"""A problem in, a frozen Estimate out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import Source
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.basis import Basis, find_basis, is_large
from glmlogit.engine.firth import Firth
from glmlogit.engine.geometry import UndecidedError
from glmlogit.engine.linalg import Linear, compact, dense, sandwich
from glmlogit.engine.maximize import Supremum, maximize, pilot
from glmlogit.engine.newton import Iteration, Run, Settings, newton
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.separation import Cone
from glmlogit.families.base import Family

# Information conditioned worse than this leaves a standard error fewer than five digits.
SINGULAR = 1e-11


@dataclass(frozen=True)
class Problem:
    """A family and its rows, in the user's columns.

    Attributes
    ----------
    extent
        The `Matrix.extent` of all rows.
    intercept
        Whether the first column is the constant 1.
    totals
        The weight in each class.
    """

    family: Family
    source: Source[Block]
    extent: Array
    intercept: bool
    totals: Array
    has_offset: bool = False

    @property
    def width(self) -> int:
        """The number of design columns."""
        return int(self.extent.shape[1])


@dataclass(frozen=True)
class Coordinates:
    """How the user's parameters relate to the engine's.

    The user's are `transform @ working`. Those marked `aliased` are held at zero, and the data
    cannot see a move along a column of `invisible`, one for each of them.
    """

    basis: Basis
    transform: Linear
    aliased: Array
    invisible: Array

    @classmethod
    def of(cls, family: Family, basis: Basis) -> Coordinates:
        """Lift a basis of the design's columns to the family's parameters."""
        lifted = family.lift(basis.combinations())
        aliased = basis.rank.aliased[family.columns(len(basis.shift))]
        kept = lifted[:, ~aliased] if aliased.any() else lifted
        return cls(basis, compact(kept), aliased, lifted[:, aliased])


@dataclass(frozen=True)
class Estimate:
    """An estimate, with all that is needed to evaluate any combination of its parameters.

    Attributes
    ----------
    working
        The estimate in working coordinates; under separation, a point of the limit model.
    inverse_information
        The model-based covariance there, or None under a penalty.
    cone
        The directions along which the estimate lies at infinity, if it does.
    """

    family: Family
    coordinates: Coordinates
    working: Array
    inverse_information: Array | None
    loglik: float
    converged: bool
    history: tuple[Iteration, ...] = ()
    cone: Cone | None = None

    @cached_property
    def finite(self) -> Array:
        """The user's parameters at `working`: finite even where the estimate is not."""
        return np.asarray(self.coordinates.transform @ self.working)

    @cached_property
    def values(self) -> Array:
        """The user's parameters: ±inf or NaN where separated, and NaN where aliased."""
        estimates = self.finite
        if self.cone is not None:
            rows = Matrix.of(dense(self.coordinates.transform))
            estimates = estimates + divergence(self.cone, rows)
        return np.where(self.coordinates.aliased, np.nan, estimates)


def divergence(cone: Cone | None, combinations: Matrix) -> Array:
    """Return 0, ±inf or NaN for each combination of working parameters: what the limit adds."""
    added = np.zeros(len(combinations))
    if cone is not None:
        projected = combinations.times(cone.null.T).T
        # Only parameters that move count, or a timestamp's shift would drown the intercept.
        noise = cone.tie * combinations.absolute().times(np.asarray(cone.null.any(axis=1), float))
        moving = np.linalg.norm(projected, axis=1) > noise
        if moving.any():
            try:
                added[moving] = np.inf * cone.signs(projected[moving])
            except UndecidedError:
                added[moving] = np.nan
    return added


@dataclass(frozen=True)
class Solution:
    """A fit and how it was reached.

    Attributes
    ----------
    origin
        The working parameters of a model without predictors.
    supremum
        That of the plain likelihood, which says how the data are separated.
    firth
        The run on the penalised likelihood, for a Firth fit.
    """

    estimate: Estimate
    likelihood: Likelihood
    origin: Array
    supremum: Supremum
    firth: Run | None = None

    @property
    def optimum(self) -> Run:
        """The run on the objective that was maximised."""
        return self.firth or self.supremum.run


def solve(problem: Problem, settings: Settings, *, firth: bool = False) -> Solution:
    """Fit by maximum likelihood or by Firth's method, and decide separation."""
    family = problem.family
    large = is_large(problem.source, family.size(problem.width))
    with calm_blas(family.size(problem.width)), np.errstate(all="ignore"):
        basis = find_basis(family, problem.source, problem.extent, problem.intercept)
        likelihood = Likelihood(family, problem.source, basis)
        origin = family.start(problem.totals, basis.width, problem.intercept)
        if problem.has_offset and problem.intercept:
            origin = fit_intercepts(likelihood, origin).parameters
        start, guess = pilot(likelihood, origin, problem.totals.sum())
        supremum = maximize(likelihood, start, Settings() if firth else settings, guess=guess)
        run, cone, penalised = supremum.run, supremum.limit.cone, None
        loglik, curvature = run.value, run.curvature
        if firth:
            start = run.parameters if large and cone is None else origin
            run = penalised = newton(Firth(likelihood), start, settings)
            plain = newton(likelihood, run.parameters, replace(settings, max_iter=0))
            loglik, curvature, cone = plain.point.value, plain.curvature, None
        converged = bool(run.converged and curvature.conditioning > SINGULAR)
        covariance = curvature.inverse()
    coordinates = Coordinates.of(family, basis)
    estimate = Estimate(
        family, coordinates, run.parameters, covariance, loglik, converged, run.history, cone
    )
    return Solution(estimate, likelihood, origin, supremum, penalised)


def fit_intercepts(likelihood: Likelihood, start: Array) -> Run:
    """Maximise over the intercepts or cutpoints alone."""
    columns = likelihood.family.columns(likelihood.basis.width)
    span = (np.arange(len(columns))[:, None] == np.flatnonzero(columns == 0)) * 1.0
    return newton(likelihood, start, Settings(), span=span, bounded=True)


def with_corrected_intercept(solution: Solution) -> Solution:
    """Refit a Firth fit's intercept by maximum likelihood: FLIC (Puhr et al., 2017).

    The slopes keep their covariance. The intercept is a free mean less the weighted mean row
    times the slopes, which gives its own.
    """
    estimate = solution.estimate
    run = fit_intercepts(solution.likelihood, estimate.working)
    assert run.point.information is not None and estimate.inverse_information is not None
    first = run.point.information[0]
    through = np.vstack([-first[1:] / first[0], np.eye(len(first) - 1)])
    covariance = sandwich(through, estimate.inverse_information[1:, 1:])
    covariance[0, 0] += 1 / first[0]
    estimate = replace(
        estimate, working=run.parameters, inverse_information=covariance, loglik=run.value
    )
    return replace(solution, estimate=estimate)


def null_loglik(problem: Problem) -> float:
    """Return the log-likelihood with intercepts and offset alone."""
    family, width = problem.family, int(problem.intercept)
    closed = family.null_loglik(problem.totals)
    if closed is not None and problem.intercept and not problem.has_offset:
        return closed
    source = problem.source.map(partial(_first_columns, width))
    likelihood = Likelihood(family, source, Basis.identity(width))
    run = fit_intercepts(likelihood, family.start(problem.totals, width, problem.intercept))
    return run.value if run.converged else np.nan


def _first_columns(width: int, block: Block) -> Block:
    return replace(block, matrix=Matrix.of(np.ones((len(block), width))))
