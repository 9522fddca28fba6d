"""First-order solvers: gradient descent on all rows, and two that visit mini-batches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.engine.newton import SUFFICIENT, Iteration, Settings
from glmlogit.estimators.penalized.objective import (
    LEAST_CURVATURE,
    Penalized,
    PenalizedRun,
    Start,
    rounding,
)
from glmlogit.families.base import Family
from glmlogit.progress import steps

# A step of gradient descent need only beat the worst of this many before it.
MEMORY = 10
# By default a pass has about this many batches, unless they would be smaller than this.
BATCHES, SMALLEST_BATCH = 64, 16
# The most numbers in SAGA's table, which has a score for each batch.
TABLE_CELLS = 2**25
# What is left of the rate after a pass that lost ground.
CUT = 0.7


def gradient_descent(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Take proximal gradient steps, at the given rate or at Barzilai and Borwein's."""
    plain, fixed = objective.likelihood.evaluate(start.parameters, False), settings.learning_rate
    point, rate = objective.smooth.penalize(plain), fixed or 1.0
    recent = [objective.value(point)]
    history: list[Iteration] = []
    for _ in steps(settings.max_iter):
        if not objective.violation(point) > settings.tol:
            break
        for _ in range(60):
            moved = objective.shrunk(plain.parameters, plain.score, rate)
            trial, move = objective.likelihood.evaluate(moved, False), moved - plain.parameters
            value = objective.value(after := objective.smooth.penalize(trial))
            needed = min(recent) + SUFFICIENT * (move @ move) / rate - rounding(recent[-1])
            if np.isfinite(value) and (fixed or value >= needed):
                break
            rate /= 2
        else:
            break
        history.append(objective.record(point, after, rate))
        bend = move @ (plain.score - trial.score)
        rate = fixed or float(move @ move / bend if bend > 0 else rate)
        plain, point, recent = trial, after, [*recent[1 - MEMORY :], value]
    return PenalizedRun(point, tuple(history))


@dataclass(frozen=True)
class _Batches:
    """The rows in random mini-batches, matched sets whole. Their scores average to the mean."""

    family: Family
    blocks: list[Block]
    weight: float
    random: np.random.Generator

    def score(self, index: int, parameters: Array) -> Array:
        return self.family.evaluate(self.blocks[index], parameters, False)[1] / self.weight

    def order(self) -> list[int]:
        return list(self.random.permutation(len(self.blocks)))

    def steepest(self, parameters: Array) -> float:
        """Estimate the largest curvature of a batch, by power iteration on a few of them."""
        largest = LEAST_CURVATURE
        for index in self.order()[:8]:
            times = self.family.curvature(self.blocks[index], parameters)
            vector = self.random.standard_normal(len(parameters))
            for _ in range(8):
                vector = times(vector / (np.linalg.norm(vector) or 1)) / self.weight
            largest = max(largest, float(np.linalg.norm(vector)))
        return largest


def _batches(objective: Penalized, settings: Settings, most: int) -> _Batches:
    likelihood, random = objective.likelihood, np.random.default_rng(settings.seed)
    rows = likelihood.source.n_rows
    size = max(settings.batch_size or max(rows // BATCHES, SMALLEST_BATCH), -(-rows // most))
    batches = []
    for block in likelihood.source.gather():
        sizes = block.sets()[1]
        ranks = np.repeat(random.permutation(len(sizes)), sizes)
        batches += block.take(np.argsort(ranks, kind="stable")).split(size)
    return _Batches(likelihood.family, batches, likelihood.total / len(batches), random)


def _epochs(
    objective: Penalized,
    start: Start,
    settings: Settings,
    rate: float,
    epoch: Callable[[Array, float], Array],
    growth: float,
) -> PenalizedRun:
    """Pass over the data until convergence. A pass that loses is undone, and cuts the rate."""
    point = objective.evaluate(start.parameters)
    history: list[Iteration] = []
    for _ in steps(settings.max_iter):
        if not objective.violation(point) > settings.tol:
            break
        trial, value = objective.evaluate(epoch(point.parameters, rate)), objective.value(point)
        better = objective.value(trial) >= value - rounding(value)
        history.append(objective.record(point, trial if better else point, rate))
        point, rate = (trial, rate * growth) if better else (point, rate * CUT)
        rate = min(rate, settings.learning_rate or np.inf)
    return PenalizedRun(point, tuple(history))


def sgd(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Step along the score of one batch at a time, slowing down whenever noise outweighs gain."""
    batches = _batches(objective, settings, objective.likelihood.source.n_rows)

    def epoch(parameters: Array, rate: float) -> Array:
        for index in batches.order():
            parameters = objective.shrunk(parameters, batches.score(index, parameters), rate)
        return parameters

    rate = settings.learning_rate or 1 / batches.steepest(start.parameters)
    return _epochs(objective, start, settings, rate, epoch, 1.02)


def saga(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Correct each batch's score by its last one (Defazio, Bach and Lacoste-Julien, 2014)."""
    batches = _batches(objective, settings, max(2, TABLE_CELLS // len(start.parameters)))
    table = np.array([batches.score(k, start.parameters) for k in range(len(batches.blocks))])

    def epoch(parameters: Array, rate: float) -> Array:
        mean = table.mean(axis=0)
        for index in batches.order():
            change = batches.score(index, parameters) - table[index]
            parameters = objective.shrunk(parameters, mean + change, rate)
            table[index] += change
            mean += change / len(table)
        return parameters

    rate = settings.learning_rate or 0.5 / batches.steepest(start.parameters)
    return _epochs(objective, start, settings, rate, epoch, 1.05)
