"""A problem for the engine, and an estimate in the engine's working coordinates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import Source
from glmlogit.engine.basis import Basis
from glmlogit.engine.geometry import UndecidedError
from glmlogit.engine.linalg import Curvature, Linear, compact, dense
from glmlogit.engine.newton import Iteration, Run, Settings, newton
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.separation import Cone
from glmlogit.families.base import Family

# A combination is estimable when its product with each invisible direction cancels this far.
ESTIMABLE = 1e-10
# A column of ones lies in the design's span when this share of its square, or less, is outside.
SPANNED = 1e-10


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
    bind
        Returns the family to fit, once the working columns are known. A model with nominal terms
        needs them to tell which combinations may differ between cutpoints.
    """

    family: Family
    source: Source[Block]
    extent: Array
    intercept: bool
    totals: Array
    has_offset: bool = False
    bind: Callable[[Basis], Family] | None = None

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
        combinations, seen = basis.combinations(), family.in_full.base
        aliased = basis.rank.aliased[seen.columns(len(combinations))]
        invisible = np.zeros((len(aliased), 0))
        if aliased.any():
            invisible = seen.lift(combinations)[:, aliased]
            combinations = combinations[:, ~basis.rank.aliased]
        return cls(basis, compact(family.lift(combinations)[: len(aliased)]), aliased, invisible)

    def square(self) -> Array:
        """Return the invertible map to the distinct estimated parameters, and to any variances."""
        rows = dense(self.transform)[~self.aliased]
        rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        return np.vstack([rows, np.eye(rows.shape[1])[len(rows) :]])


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
    def parameters(self) -> Array:
        """The `finite` parameters, and after them any variances, which have only a working form."""
        own = self.family.base.size(self.coordinates.basis.width)
        return np.append(self.finite, self.working[own:])

    @cached_property
    def values(self) -> Array:
        """The user's parameters: ±inf or NaN where separated, and NaN where aliased."""
        estimates = self.finite
        if self.cone is not None:
            rows = Matrix.of(dense(self.coordinates.transform))
            estimates = estimates + divergence(self.cone, rows)
        return np.where(self.coordinates.aliased, np.nan, estimates)

    @property
    def lost(self) -> Array:
        """Which parameters separation leaves infinite or undetermined."""
        return np.asarray(~np.isfinite(self.values) & ~self.coordinates.aliased)

    @property
    def covariance(self) -> Array:
        """The inverse information, for an estimate that has one."""
        assert self.inverse_information is not None
        return self.inverse_information

    def estimable(self, combinations: Matrix) -> Array:
        """Return which combinations of the user's parameters depend on no aliased column."""
        invisible = self.coordinates.invisible.T
        if not len(invisible):
            return np.ones(len(combinations), bool)
        invisible = np.pad(invisible, ((0, 0), (0, combinations.width - invisible.shape[1])))
        size = combinations.absolute().times(np.abs(invisible))
        return np.asarray((np.abs(combinations.times(invisible)) <= ESTIMABLE * size).all(axis=0))


def divergence(cone: Cone | None, combinations: Matrix) -> Array:
    """Return 0, ±inf or NaN for each combination of working parameters: what the limit adds."""
    added = np.zeros(len(combinations))
    if cone is None:
        return added
    # Only parameters that move count, or a timestamp's shift would drown the intercept.
    noise = cone.tie * combinations.absolute().times(np.asarray(cone.null.any(axis=1), float))
    live, first, copies = cone.distinct(combinations, noise)
    projected, found = combinations.take(first).times(cone.null.T).T, np.zeros(len(first))
    if (moving := np.linalg.norm(projected, axis=1) > noise[first]).any():
        try:
            found[moving] = np.inf * cone.signs(projected[moving])
        except UndecidedError:
            found[moving] = np.nan
    added[live] = found[copies]
    return added


def in_limit(estimate: Estimate, working: Block) -> Block:
    """Mark the separated outcomes among some of the fit's rows, as in the limit model."""
    if estimate.cone is None:
        return working
    parts = list(estimate.family.constraints(working))
    apart = np.concatenate([divergence(estimate.cone, part.matrix) > 0 for part in parts])
    owners, slots = (
        np.concatenate(labels)[apart] for labels in zip(*(part[1:] for part in parts), strict=True)
    )
    return estimate.family.limit(working, owners, slots)


def fit_intercepts(likelihood: Likelihood, start: Array) -> Run:
    """Maximise over the intercepts or cutpoints alone."""
    return newton(likelihood, start, Settings(), span=likelihood.intercepts, bounded=True)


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


def constant_of(likelihood: Likelihood) -> Array | None:
    """Return the coefficients of the working columns that give 1 in every row, if any do."""
    gram, sums = likelihood.blocks.reduce(_moments)
    found = Curvature(gram).solve(sums)
    return found if found @ sums >= (1 - SPANNED) * likelihood.blocks.n_rows else None


def _moments(block: Block) -> tuple[Array, Array]:
    return block.matrix.gram(), block.matrix.transposed_times(np.ones(len(block)))


def uncertain(family: Family, block: Block) -> Block:
    """Drop the rows of a limit model that it predicts with certainty."""
    return block if block.mask is None else block.take(np.flatnonzero(~family.certain(block)))


def informative_rows(likelihood: Likelihood) -> tuple[Array, Array]:
    """Count by class the observations that are not wholly separated, and list their clusters."""
    return likelihood.source.reduce(partial(_informative, likelihood.family), _united)


def _informative(family: Family, block: Block) -> tuple[Array, Array]:
    block = uncertain(family, block)
    clusters = np.zeros(0, int) if block.clusters is None else np.unique(block.clusters)
    return np.rint(family.totals(replace(block, weights=block.counts))), clusters


def _united(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return first[0] + second[0], np.union1d(first[1], second[1])
