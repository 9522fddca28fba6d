"""Aliasing and separation in a penalised fit, which only the unpenalised columns can cause.

The penalised optimum exists exactly when the likelihood has a maximum on those columns alone, so
the engine decides that first. Separated rows and aliased columns are then set aside.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, overlay
from glmlogit.engine.basis import Basis, find_basis, to_working
from glmlogit.engine.estimate import Coordinates, Problem
from glmlogit.engine.linalg import ALWAYS_DENSE, dense, pivots
from glmlogit.engine.maximize import Supremum, maximize
from glmlogit.engine.newton import Settings
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.rank import Rank
from glmlogit.engine.separation import Cone
from glmlogit.families.base import Family


def plain_coordinates(family: Family, width: int) -> Coordinates:
    """Return the user's own parameters as coordinates, without a dense p × p matrix."""
    size = family.size(width)
    transform = np.eye(size) if size <= ALWAYS_DENSE else sparse.eye_array(size, format="csr")
    return Coordinates(Basis.identity(width), transform, np.zeros(size, bool), np.zeros((size, 0)))


def _selected(chosen: Array, matrix: Matrix, start: int = 0) -> Matrix:
    places = np.where(chosen, start + np.cumsum(chosen) - 1, -1)
    return matrix.moved(places, start + int(chosen.sum()))


def _selected_block(chosen: Array, block: Block) -> Block:
    return replace(block, matrix=_selected(chosen, block.matrix))


@dataclass(frozen=True)
class _Partial(Basis):
    """A basis of the `free` columns, followed by the `others` as they are."""

    inner: Basis
    free: Array
    others: Array

    @classmethod
    def of(cls, inner: Basis, free: Array, others: Array) -> _Partial:
        """Extend a basis of the free columns."""
        count, aliased = int(others.sum()), np.zeros(len(free), bool)
        aliased[free] = inner.rank.aliased
        reach, rounding = np.append(inner.reach, np.ones(count)), np.pad(inner.rounding, (0, count))
        plain = Basis.identity(len(inner.shift) + count)
        rank = Rank((), None, aliased)
        return cls(plain.shift, plain.scale, rank, reach, rounding, inner, free, others)

    def without_reach(self) -> Basis:
        return replace(self, reach=np.ones(self.width), inner=self.inner.without_reach())

    def __call__(self, matrix: Matrix) -> Matrix:
        first = replace(self.inner(_selected(self.free, matrix)), width=self.width)
        if not self.others.any():
            return first
        return overlay([first, _selected(self.others, matrix, self.inner.width)])


@dataclass(frozen=True)
class Reduction:
    """The problem without separated rows and aliased columns, and the way back to the user's.

    Attributes
    ----------
    free
        Its columns without a penalty.
    held
        Its parameters that stay fixed, since the likelihood is flat without them.
    supremum
        The fit to the unpenalised columns alone, if there are any beside the intercept.
    """

    problem: Problem
    free: Array
    held: Array
    coordinates: Coordinates
    supremum: Supremum | None = None

    @property
    def cone(self) -> Cone | None:
        """The separating directions, in the parameters of `problem`."""
        return None if self.supremum is None else self.supremum.limit.cone

    @property
    def lost(self) -> int:
        """The number of directions that separation or aliasing leaves without an estimate."""
        separated = 0 if self.cone is None else self.cone.null.shape[1]
        return separated + int(self.coordinates.aliased.sum())


def _redundant(family: Family, free: Array) -> Array:
    """Mark the first class's unpenalised parameters: nothing identifies them, so they are held."""
    size = family.size(len(free))
    leading = np.arange(size) < size - family.anchored.size(len(free))
    return np.asarray(leading & free[family.columns(len(free))])


def reduce_problem(problem: Problem, free: Array) -> Reduction:
    """Decide rank and separation on the columns without a penalty, the intercept among them."""
    family, width, intercept = problem.family, problem.width, problem.intercept
    plain = Reduction(problem, free, _redundant(family, free), plain_coordinates(family, width))
    if free.sum() == intercept and (problem.totals.all() or not intercept):
        return plain
    anchored, few = family.anchored, problem.source.map(partial(_selected_block, free))
    inner = find_basis(anchored, few, problem.extent[:, free], intercept)
    # The basis drops the penalised columns, so the limit model's blocks still have them.
    likelihood = Likelihood(anchored, problem.source, _Partial.of(inner, free, free & False))
    start = anchored.start(problem.totals, inner.width, intercept)
    supremum = maximize(likelihood, start, Settings())
    if supremum.limit.cone is None and inner.rank.combinations is None:
        return replace(plain, supremum=supremum)
    return _rebased(problem, _Partial.of(inner, free, ~free), supremum)


def _rebased(problem: Problem, basis: _Partial, supremum: Supremum) -> Reduction:
    family, cone = problem.family, supremum.limit.cone
    source = supremum.limit.likelihood.source.map(partial(to_working, family, basis))
    free = np.arange(basis.width) < basis.inner.width
    held = _redundant(family, free)
    if cone is not None:
        places = np.flatnonzero(free[family.columns(basis.width)] & ~held)
        null, direction = np.zeros((len(held), cone.null.shape[1])), np.zeros(len(held))
        null[places], direction[places] = cone.null, cone.direction
        held[places[pivots(cone.null.T)]] = True
        cone = replace(cone, null=null, direction=direction)
        supremum = replace(supremum, limit=replace(supremum.limit, cone=cone))
    reduced = replace(problem, source=source, extent=np.array([basis.reach] * 2))
    return Reduction(reduced, free, held, _coordinates(family, basis), supremum)


def _coordinates(family: Family, basis: _Partial) -> Coordinates:
    inner = Coordinates.of(family, basis.inner)
    given = basis.free[family.columns(len(basis.free))]
    working = family.columns(basis.width) < basis.inner.width
    corner = sparse.coo_array(family.centre(dense(inner.transform)))
    rows = np.append(np.flatnonzero(given)[corner.row], np.flatnonzero(~given))
    columns = np.append(np.flatnonzero(working)[corner.col], np.flatnonzero(~working))
    values = np.append(corner.data, np.ones(np.count_nonzero(~given)))
    transform = sparse.csr_array((values, (rows, columns)), (len(given), len(working)))
    invisible = np.zeros((len(given), inner.invisible.shape[1]))
    invisible[given] = inner.invisible
    aliased = basis.rank.aliased[family.columns(len(basis.free))]
    return Coordinates(basis, transform, aliased, invisible)
