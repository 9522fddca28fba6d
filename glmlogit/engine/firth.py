"""Firth's (1993) penalised likelihood for the binary model: ℓ + ½ log det X'WX."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import Curvature
from glmlogit.engine.objective import Likelihood, Point

# With every leverage below this, the added events change a step too little to be worth a product.
SLIGHT = 0.02


@dataclass(frozen=True)
class Firth:
    """A binary likelihood with Jeffreys' penalty.

    The information is that of the data with h/2 events and h/2 non-events added to a row of
    leverage h (Heinze and Schemper, 2002). It is positive definite where the Hessian may not be,
    and exact for a saturated model; Newton's secant corrections supply the rest.
    """

    likelihood: Likelihood
    exact: bool = False

    @property
    def reach(self) -> Array:
        return self.likelihood.reach

    def evaluate(self, parameters: Array, information: bool) -> Point:
        _, loglik, score, fisher = self.likelihood.evaluate(parameters, True)
        assert fisher is not None
        curvature = Curvature(fisher)
        if curvature.damped:
            return Point(parameters, -np.inf, score, fisher)
        adjust = partial(_adjustment, parameters, curvature.inverse(), information)
        pull, extra = self.likelihood.blocks.reduce(adjust)
        value = loglik + curvature.log_determinant / 2
        return Point(parameters, value, score + pull, None if extra is None else fisher + extra)


def _adjustment(
    parameters: Array, covariance: Array, information: bool, block: Block
) -> tuple[Array, Array | None]:
    predictor = block.predictor(parameters)
    odds = np.exp(-np.abs(predictor))
    smaller = odds / (1 + odds)
    variance = smaller * (1 - smaller)
    share = variance * np.maximum(block.matrix.quadratic(covariance), 0)
    leverage = block.weighted(share)
    pull = block.matrix.transposed_times(leverage * np.copysign(0.5 - smaller, -predictor))
    if information and share.max(initial=0) < SLIGHT:
        return pull, np.zeros_like(covariance)
    return pull, block.matrix.gram(leverage * variance) if information else None
