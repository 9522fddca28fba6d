"""What the engine and the analyses ask of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from scipy.special import xlogy

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix

# The step of a forward difference of scores, which balances rounding against truncation.
SCORE_STEP = 1e-7

# A class less likely than this would overflow the gradient of its log-odds.
LEAST = 1e-150

# Log-likelihood, score, and the information if it was asked for. Tuples add across blocks.
Sums = tuple[float, Array, Array | None]


class Constraints(NamedTuple):
    """Rows a of the separation problem: the likelihood rises with every a'θ.

    `owners` is the block row that each belongs to; `slots` is the family's own second label.
    """

    matrix: Matrix
    owners: Array
    slots: Array


class Bounded(NamedTuple):
    """Combinations of the parameters, as `rows`, that a penalty keeps from turning negative.

    Each is still below zero by its `depth`, and costs half its `stiffness` times that squared.
    """

    rows: Array
    depth: Array
    stiffness: Array


class Scores(NamedTuple):
    """The score of each independent unit at weight 1, and a block with a row per unit."""

    matrix: Matrix
    units: Block


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood in which the parameters act through linear predictors.

    The defaults suit a model with one predictor, whose parameters are the design's columns.
    """

    @property
    def base(self) -> Family:
        """The family of independent rows that this one holds, or else itself."""
        return self

    @property
    def in_full(self) -> Self:
        """The family whose parameters are those that users see, which may repeat a shared one."""
        return self

    @property
    def softened(self) -> tuple[Family, ...]:
        """Easier problems to solve first, if a steep penalty keeps the parameters within bounds."""
        return ()

    @property
    def predicted(self) -> slice:
        """The classes that `probabilities` covers."""
        return slice(None)

    @property
    def has_hat_values(self) -> bool:
        """Whether an observation has one linear predictor, so that its leverage is a hat value."""
        return False

    @property
    def is_likelihood(self) -> bool:
        """Whether the objective is a likelihood of the data, as AIC and model errors assume."""
        return True

    @property
    def is_bounded(self) -> bool:
        """Whether the risks stay under 1. If not, `log_odds` gives their logarithms instead."""
        return True

    @property
    def has_own_fisher(self) -> bool:
        """Whether the information from `evaluate` depends on the response, unlike its mean."""
        return False

    @property
    def gap_reason(self) -> str:
        """Why a row may have no probabilities though its predictors are known, if it may."""
        return ""

    @property
    def is_exact(self) -> bool:
        """Whether the information from `evaluate` is minus the Hessian, and not just its mean."""
        return True

    @property
    def n_classes(self) -> int:
        """The number of values that the response takes."""
        return 2

    def averaged(self, families: Sequence[Family]) -> Family:
        """Return the family of a fit that pools fits with these."""
        return self

    def size(self, width: int) -> int:
        """Count the parameters for a design of this width."""
        return width

    def columns(self, width: int) -> Array:
        """Return the design column that each parameter multiplies."""
        return np.arange(width)

    def widened(self, count: int) -> Family:
        """Return the family of a design that has this many more columns on its right."""
        return self

    def lift(self, transform: Array) -> Array:
        """Turn a change of the design's columns into a map to the `in_full` parameters."""
        return transform

    def unscale(self, parameters: Array, shift: Array, scale: Array) -> Array:
        """Turn parameters of the columns (x - shift) / scale into those of x, as `lift` would."""
        slopes = parameters.reshape(-1, len(scale)) / scale
        slopes[:, 0] -= slopes @ shift
        return np.asarray(slopes.ravel())

    @property
    def anchored(self) -> Family:
        """The same model with a baseline class, if this one has coefficients for every class."""
        return self

    def centre(self, parameters: Array, average: Callable[..., Array] = np.mean) -> Array:
        """Shift class coefficients (on the first axis) to average zero, if that changes no risk."""
        return parameters

    def reweigh(self, factors: Array, block: Block) -> Block:
        """Multiply the weight of each observation by the factor of its class."""
        return replace(block, weights=block.weighted(factors[block.response]))

    def prepare(self, block: Block) -> Block:
        """Remove from the design what the likelihood cannot see."""
        return block

    def totals(self, block: Block) -> Array:
        """Return the weight in each class."""
        return np.bincount(block.response.astype(np.intp), block.weights, self.n_classes) * 1.0

    def class_shares(self, block: Block) -> Array:
        """Return, by class and row, the share of the row's observations that are in the class."""
        return np.asarray(np.arange(self.n_classes)[:, None] == block.response, float)

    def null_loglik(self, totals: Array) -> float | None:
        """Return the log-likelihood with intercepts alone and no offset, if it has closed form."""
        return float(xlogy(totals, totals / totals.sum()).sum())

    @abstractmethod
    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        """Return the parameters of the model without predictors."""

    @abstractmethod
    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        """Return the block's share of the likelihood and its derivatives."""

    def fisher(self, block: Block, parameters: Array) -> Array:
        """Return the expected information, for a family that `has_own_fisher`."""
        raise NotImplementedError

    @abstractmethod
    def jeffreys(
        self, block: Block, parameters: Array, covariance: Array, information: bool
    ) -> tuple[Array, Array | None]:
        """Return the slope of ½ log det of the expected information, given the inverse of that.

        With `information`, a family may also return a guess at what the penalty adds to it.
        """

    def curvature(self, block: Block, parameters: Array) -> Callable[[Array], Array]:
        """Return multiplication by the block's information, which is never formed.

        A difference of scores gives about seven digits, more than conjugate gradients use.
        """
        score = self.evaluate(block, parameters, False)[1]

        def times(vector: Array) -> Array:
            step = SCORE_STEP / (np.abs(vector).max() or 1)
            moved = self.evaluate(block, parameters + step * vector, False)[1]
            return np.asarray((score - moved) / step)

        return times

    def bounds_reached(self, block: Block, parameters: Array) -> list[Bounded]:
        """List the bounds at which a family that has `softened` forms holds the parameters."""
        return []

    @abstractmethod
    def scores(self, block: Block, parameters: Array) -> Scores:
        """Return the units' scores, for a sandwich."""

    @abstractmethod
    def information_roots(self, block: Block, parameters: Array) -> Iterator[tuple[Matrix, Array]]:
        """Yield pieces of rows z, each with the block row that owns it.

        A unit's information at weight 1 is the sum of zz' over the rows that it owns.
        """

    @abstractmethod
    def constraints(self, block: Block) -> Iterator[Constraints]:
        """Yield the rows of the separation problem, in pieces of bounded size."""

    @abstractmethod
    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        """Return the block of the model in which these constraints have gone to infinity."""

    def separated(self, block: Block) -> Array:
        """Return a row of a limit model's mask for each row: which of its outcomes are certain."""
        return np.reshape(np.asarray(block.mask), (len(block), -1))

    def certain(self, block: Block) -> Array:
        """Return which rows of a limit model are wholly separated, and so inform no estimate."""
        assert block.mask is not None
        if block.mask.ndim == 1:
            return block.mask
        owners = np.concatenate([part.owners for part in self.constraints(block)])
        return np.asarray(block.mask.sum(axis=1) >= np.bincount(owners, minlength=len(block)))

    @abstractmethod
    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        """Return each linear predictor as a matrix over the parameters, with its offset.

        Where only their differences matter, they are measured from the one that grows fastest
        along `direction`, so that none of them goes to plus infinity.
        """

    @abstractmethod
    def probabilities(self, block: Block, predictors: Array) -> Array:
        """Turn predictors, which may be infinite, into a row of probabilities per outcome."""

    def class_probabilities(self, block: Block, predictors: Array) -> Array:
        """Return the probability of every class, a non-event included."""
        return self.probabilities(block, predictors)

    def link_values(self, predictors: Array) -> Array:
        """Turn predictors into the values that a prediction on the link's scale reports."""
        return predictors

    def own_variances(self, block: Block, predictors: Array) -> Iterator[Array | float]:
        """Yield the variance that each of the `log_odds` would have with known parameters."""
        return repeat(0.0, len(range(self.n_classes)[self.predicted]))

    @abstractmethod
    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        """Yield the logit of each of those probabilities, and its gradient by the parameters."""

    def leverage(self, block: Block, parameters: Array, covariance: Array) -> Array:
        """Return tr(V I) for each unit of `scores`, where I is its information at weight 1."""
        total = np.zeros(len(block))
        for roots, owners in self.information_roots(block, parameters):
            total += np.bincount(owners, roots.quadratic(covariance), len(block))
        return total if block.groups is None else np.add.reduceat(total, block.set_starts())
