"""Firth's (1993) penalised likelihood: ℓ + ½ log det of the expected information."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import Curvature
from glmlogit.engine.objective import Likelihood, Point


@dataclass(frozen=True)
class Firth:
    """A likelihood with Jeffreys' penalty.

    The information is the likelihood's, plus any guess that the family makes for the penalty. It is
    positive definite where the Hessian may not be; Newton's secant corrections supply the rest.
    """

    likelihood: Likelihood
    exact: bool = False

    @property
    def reach(self) -> Array:
        return self.likelihood.reach

    def evaluate(self, parameters: Array, information: bool) -> Point:
        family, blocks = self.likelihood.family, self.likelihood.blocks
        _, loglik, score, own = self.likelihood.evaluate(parameters, True)
        assert own is not None
        fisher = (
            blocks.reduce(partial(family.fisher, parameters=parameters))
            if family.has_own_fisher
            else own
        )
        curvature = Curvature(fisher)
        if curvature.damped or not np.isfinite(loglik):
            return Point(parameters, -np.inf, score, own)
        pull, extra = blocks.reduce(
            partial(
                family.jeffreys,
                parameters=parameters,
                covariance=curvature.inverse(),
                information=information,
            )
        )
        matrix = (own if extra is None else own + extra) if information else None
        return Point(parameters, loglik + curvature.log_determinant / 2, score + pull, matrix)
