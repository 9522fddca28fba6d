"""The binomial likelihood with the logit link."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.families.base import Constraints, Family, Scores, Sums

# Beyond this exp underflows to 0; infinity itself would make NaN of 0 × predictor.
CERTAIN = 800.0


def linear_predictor(block: Block, parameters: Array) -> Array:
    """Return the log-odds. In a limit model, separated rows are predicted with certainty."""
    predictor = block.predictor(parameters)
    if block.mask is not None:
        predictor[block.mask] = CERTAIN * (2 * block.response[block.mask] - 1)
    return predictor


def pointwise(block: Block, predictor: Array) -> tuple[float, Array, Array]:
    """Return the log-likelihood, and each row's unweighted residual y - p and variance p(1 - p).

    All three are built from the smaller of p and 1 - p, which keeps its relative precision in
    the tails. The proof of overlap depends on that.
    """
    odds = np.abs(predictor)
    np.exp(np.negative(odds, out=odds), out=odds)
    total = odds + 1.0
    residual = block.response - ~np.signbit(predictor)
    loglik = block.weighted(residual) @ predictor - _sum_log1p(block, odds, total)
    smaller = np.divide(odds, total, out=odds)
    variance = np.divide(smaller, total, out=total)
    residual += np.copysign(smaller, predictor, out=smaller)
    return float(loglik), residual, variance


def _sum_log1p(block: Block, odds: Array, total: Array) -> float:
    if block.weights is not None or len(odds) < 4096:
        return float(block.weighted(np.log1p(odds)).sum())
    # Each factor is at most 2, so 64 of them share one logarithm without overflow.
    whole = len(total) // 64 * 64
    products = total[:whole].reshape(64, -1).prod(axis=0)
    return float(np.log(products).sum() + np.log(total[whole:]).sum())


def single_trials(block: Block) -> tuple[Block, Array]:
    """Split rows of counts into their events and non-events; also return each one's old row."""
    share = block.response
    mixed = np.flatnonzero((share > 0) & (share < 1))
    owners = np.append(np.arange(len(block)), mixed)
    if not len(mixed):
        return block, owners
    split = block.take(owners)
    response: Array = np.append(share > 0, np.zeros(len(mixed)))
    part = np.where(response > 0, split.response, 1 - split.response)
    counts = None if split.counts is None else np.round(split.counts * part)
    return replace(split, response=response, weights=split.weighted(part), counts=counts), owners


@dataclass(frozen=True)
class Binary(Family):
    """logit P(event) = x'β + offset. The response is the share of events in the row."""

    def totals(self, block: Block) -> Array:
        share = block.response
        return np.array([block.weighted(1 - share).sum(), block.weighted(share).sum()], float)

    def reweigh(self, factors: Array, block: Block) -> Block:
        events = block.response * factors[1]
        mean = events + (1 - block.response) * factors[0]
        return replace(block, response=events / mean, weights=block.weighted(mean))

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        start = np.zeros(width)
        if intercept and totals.all():
            start[0] = np.log(totals[1] / totals[0])
        return start

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        loglik, residual, variance = pointwise(block, linear_predictor(block, parameters))
        score = block.matrix.transposed_times(block.weighted(residual))
        return loglik, score, block.matrix.gram(block.weighted(variance)) if information else None

    def curvature(self, block: Block, parameters: Array) -> Callable[[Array], Array]:
        variance = block.weighted(pointwise(block, linear_predictor(block, parameters))[2])
        return lambda vector: block.matrix.transposed_times(variance * block.matrix.times(vector))

    def scores(self, block: Block, parameters: Array) -> Scores:
        units, _ = single_trials(block)
        _, residual, _ = pointwise(units, linear_predictor(units, parameters))
        return Scores(units.matrix.scale_rows(residual), units)

    def constraints(self, block: Block) -> Iterator[Constraints]:
        units, owners = single_trials(block)
        signs = 2.0 * units.response - 1
        yield Constraints(units.matrix.scale_rows(signs), owners, np.zeros(len(owners), np.int8))

    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        mask = np.zeros(len(block), bool)
        mask[owners] = True
        return replace(block, mask=mask)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        return [block]

    def probabilities(self, block: Block, predictors: Array) -> Array:
        probabilities: Array = expit(predictors)
        return probabilities

    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        yield predictors[0], block.matrix

    def leverage(self, units: Block, parameters: Array, covariance: Array) -> Array | None:
        variance = units.weighted(pointwise(units, linear_predictor(units, parameters))[2])
        each = variance if units.counts is None else variance / units.counts
        leverage: Array = each * units.matrix.quadratic(covariance)
        return leverage
