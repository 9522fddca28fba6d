"""What Newton's method maximises: a family bound to data, perhaps with a penalty."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.engine.basis import Basis, to_working
from glmlogit.engine.linalg import Curvature, Linear, dense, sandwich
from glmlogit.families.base import Family


class Point(NamedTuple):
    """An objective's value and derivatives at some parameters; `information` only on request."""

    parameters: Array
    value: float
    score: Array
    information: Array | None


class Objective(Protocol):
    """A smooth function to maximise."""

    @property
    def reach(self) -> Array:
        """The most that a unit change of each parameter moves any linear predictor."""

    @property
    def exact(self) -> bool:
        """Whether the information is exactly minus the Hessian."""

    def evaluate(self, parameters: Array, information: bool) -> Point:
        """Return the value, the score and, on request, the information."""


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of a source of blocks, in the working coordinates of a basis."""

    family: Family
    source: Source[Block]
    basis: Basis

    @property
    def exact(self) -> bool:
        return self.family.is_exact

    @cached_property
    def blocks(self) -> Source[Block]:
        """The rows in working coordinates."""
        return self.source.map(partial(to_working, self.family, self.basis))

    @cached_property
    def reach(self) -> Array:
        # Twice, since some families compare two rows or two classes.
        reach: Array = 2 * self.basis.reach[self.family.columns(self.basis.width)]
        return reach

    @property
    def intercepts(self) -> Array:
        """The directions that move one intercept or cutpoint each, as columns."""
        columns = self.family.columns(self.basis.width)
        return np.asarray((np.arange(len(columns))[:, None] == np.flatnonzero(columns == 0)) * 1.0)

    def evaluate(self, parameters: Array, information: bool) -> Point:
        share = partial(self.family.evaluate, parameters=parameters, information=information)
        return Point(parameters, *self.blocks.reduce(share))


@dataclass(frozen=True)
class Ridge:
    """An objective less ½ Σ strength_j (θ_j - centre_j)²."""

    inner: Objective
    strength: Array
    centre: Array | float = 0.0

    @property
    def reach(self) -> Array:
        return self.inner.reach

    @property
    def exact(self) -> bool:
        return self.inner.exact

    def evaluate(self, parameters: Array, information: bool) -> Point:
        return self.penalize(self.inner.evaluate(parameters, information))

    def penalize(self, point: Point) -> Point:
        """Subtract the penalty from a point of the inner objective."""
        parameters, value, score, matrix = point
        pull = self.strength * (parameters - self.centre)
        if matrix is not None:
            matrix[np.diag_indices_from(matrix)] += self.strength
        value -= float(pull @ (parameters - self.centre)) / 2
        return Point(parameters, value, score - pull, matrix)


# No direction is taken to be flatter than this share of the steepest.
FLATTEST = 1e-10


class Uphill(NamedTuple):
    """An objective whose information within a `span` has any negative eigenvalue turned round.

    A step then leaves a saddle or a valley at the pace that its curvature suggests.
    """

    inner: Objective
    span: Linear | None

    @property
    def exact(self) -> bool:
        return self.inner.exact

    @property
    def reach(self) -> Array:
        return self.inner.reach

    def evaluate(self, parameters: Array, information: bool) -> Point:
        """Return the inner point, with that information."""
        point = self.inner.evaluate(parameters, information)
        matrix = point.information
        if (
            matrix is None
            or not np.isfinite(matrix).all()
            or not Curvature(matrix, self.span).damped
        ):
            return point
        span = np.eye(len(matrix)) if self.span is None else dense(self.span)
        values, vectors = np.linalg.eigh(sandwich(span.T, matrix))
        added = np.abs(values).clip(FLATTEST * np.abs(values).max()) - values
        outer = np.linalg.pinv(span).T @ vectors
        return point._replace(information=matrix + outer * added @ outer.T)
