"""Newton's method for an objective that is not concave everywhere."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import Curvature, Linear, dense, sandwich
from glmlogit.engine.objective import Objective, Point

# No direction is taken to be flatter than this share of the steepest.
FLATTEST = 1e-10


class Uphill(NamedTuple):
    """An objective whose information within a `span` has any negative eigenvalue turned round.

    A step then leaves a saddle or a valley at the pace that its curvature suggests.
    """

    inner: Objective
    span: Linear | None
    exact: bool = True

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
