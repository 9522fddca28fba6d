"""What the penalised solvers maximise (minus the penalised mean loss), and their line search."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.blocks.sparse import WideMatrix
from glmlogit.engine.linalg import EPSILON, TINY
from glmlogit.engine.newton import SUFFICIENT, SUM_ERROR, Iteration, trial_lengths
from glmlogit.engine.objective import Point, Ridge
from glmlogit.families.base import Family

# A floor under estimates of curvature, which steps are divided by.
LEAST_CURVATURE = 1e-12


def rounding(value: float) -> float:
    """Bound the error of a mean log-likelihood: that of the sum, and of a logarithm near 1."""
    return SUM_ERROR * abs(value) + EPSILON


@dataclass(frozen=True)
class MeanLikelihood:
    """The log-likelihood divided by the total weight. The blocks are in working columns."""

    family: Family
    source: Source[Block]
    total: float
    width: int
    reach: Array

    @property
    def exact(self) -> bool:
        return self.family.is_exact

    def evaluate(self, parameters: Array, information: bool) -> Point:
        share = partial(self.family.evaluate, parameters=parameters, information=information)
        value, score, matrix = self.source.reduce(share)
        if matrix is not None:
            matrix /= self.total
        return Point(parameters, value / self.total, score / self.total, matrix)


@dataclass(frozen=True)
class Penalized:
    """A mean log-likelihood less Σ lasso_j |θ_j| + ½ ridge_j θ_j².

    `evaluate` leaves out the lasso, and `value` adds it. Parameters that are `held` never move.
    """

    likelihood: MeanLikelihood
    lasso: Array
    ridge: Array
    held: Array

    @property
    def smooth(self) -> Ridge:
        """The objective without the lasso."""
        return Ridge(self.likelihood, self.ridge)

    def evaluate(self, parameters: Array, information: bool = False) -> Point:
        return self.smooth.evaluate(parameters, information)

    def value(self, point: Point) -> float:
        """Return the whole objective."""
        return float(point.value - self.lasso @ np.abs(point.parameters))

    def slope(self, point: Point) -> Array:
        """Return the shortest subgradient, which is zero exactly at the optimum."""
        signs = np.sign(point.parameters)
        pull = np.where(signs, signs * self.lasso, point.score.clip(-self.lasso, self.lasso))
        return np.where(self.held, 0, point.score - pull)

    def violation(self, point: Point) -> float:
        """Return the largest slope, which is 0 at the optimum.

        It is relative to the objective: with rare events or near separation, the loss and all
        its derivatives are small together, long before the optimum.
        """
        if not np.isfinite(point.value):
            return np.inf
        return float(np.abs(self.slope(point)).max(initial=0) / max(-self.value(point), TINY))

    def diagonal(self, point: Point) -> Array:
        """Guess the diagonal of the information. A row's variance is about a third of its loss."""
        return np.asarray(self.ridge + np.clip(-point.value / 3, LEAST_CURVATURE, 0.25))

    def curvature(self, parameters: Array) -> Callable[[Array], Array]:
        """Return multiplication by the information."""
        likelihood = self.likelihood
        parts = likelihood.source.keep(partial(likelihood.family.curvature, parameters=parameters))
        return lambda v: parts.reduce(lambda times: times(v)) / likelihood.total + self.ridge * v

    def shrunk(self, parameters: Array, score: Array, rate: float) -> Array:
        """Take a proximal step along the likelihood's score: the penalty is applied exactly."""
        moved = parameters + rate * score
        moved -= moved.clip(-rate * self.lasso, rate * self.lasso)
        return np.where(self.held, parameters, moved / (1 + rate * self.ridge))

    def within(self, columns: Array) -> tuple[Penalized, Array]:
        """Return the objective on some design columns, and the positions of its parameters."""
        old = self.likelihood
        chosen = np.zeros(old.width, bool)
        chosen[columns] = True
        kept = np.flatnonzero(chosen[old.family.columns(old.width)])
        if len(columns) == old.width:
            return self, kept
        source = held_in_memory(old.source, partial(_only, columns))
        likelihood = replace(old, source=source, width=len(columns), reach=old.reach[kept])
        return Penalized(likelihood, self.lasso[kept], self.ridge[kept], self.held[kept]), kept

    def record(self, before: Point, after: Point, length: float = 1.0) -> Iteration:
        """Describe a step, with the objective on the scale of a log-likelihood."""
        size = float(np.abs(after.parameters - before.parameters).max(initial=0))
        return Iteration(self.value(after) * self.likelihood.total, size, length)


def held_in_memory(source: Source[Block], change: Callable[[Block], Block]) -> Source[Block]:
    """Change blocks once if they are in memory, and otherwise at each visit."""
    return source.keep(change) if source.in_memory else source.map(change)


def _only(columns: Array, block: Block) -> Block:
    return replace(block, matrix=WideMatrix.like(block.matrix).only(columns))


class Start(NamedTuple):
    """Starting values, and any work that the last solver on a path `carried` over for reuse."""

    parameters: Array
    carried: Any = None


class PenalizedRun(NamedTuple):
    """Where a penalised solver stopped. Unlike Newton's `Run`, it has no information matrix."""

    point: Point
    history: tuple[Iteration, ...]
    carried: Any = None


def search(
    objective: Penalized,
    point: Point,
    step: Array,
    *,
    information: bool = False,
    orthant: Array | None = None,
) -> tuple[Point, float] | None:
    """Backtrack along a step, stopping at zero any parameter that leaves its `orthant`.

    Returns a better point and the share of the step taken, if there is one.
    """
    start, value = point.parameters, objective.value(point)
    for length in trial_lengths(start, step)[0] if step.any() else ():
        moved = start + length * step
        if orthant is not None:
            moved[moved * orthant < 0] = 0
        promised = point.score @ (moved - start) - objective.lasso @ (np.abs(moved) - np.abs(start))
        trial = objective.evaluate(moved, information)
        if objective.value(trial) - value >= SUFFICIENT * max(promised, 0) - rounding(value):
            return trial, length
    return None
