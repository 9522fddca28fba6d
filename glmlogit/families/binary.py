"""The binomial likelihood, and the Poisson one that stands in for it under a log link."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import xlogy

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.families.base import Constraints, Scores, Sums
from glmlogit.families.holding import Latent
from glmlogit.families.links import Link, Log

# Beyond this exp underflows to 0; infinity itself would make NaN of 0 × predictor.
CERTAIN = 800.0
# With every leverage below this, Firth's added events change a step too little to be worth a
# product.
SLIGHT = 0.02


def linear_predictor(block: Block, parameters: Array) -> Array:
    """Return η. In a limit model, separated rows are predicted with certainty."""
    predictor = block.predictor(parameters)
    if block.mask is not None:
        predictor[block.mask] = CERTAIN * (2 * block.response[block.mask] - 1)
    return predictor


def single_trials(block: Block) -> tuple[Block, Array]:
    """Split rows of counts into their events and non-events; also return each one's old row."""
    share = block.response
    mixed = np.flatnonzero((share > 0) & (share < 1))
    owners = np.append(np.arange(len(block)), mixed)
    block = replace(block, trials=None)
    if not len(mixed):
        return block, owners
    split = block.take(owners)
    response: Array = np.append(share > 0, np.zeros(len(mixed)))
    part = np.where(response > 0, split.response, 1 - split.response)
    counts = np.round(part if split.counts is None else split.counts * part, 6)
    return replace(split, response=response, weights=split.weighted(part), counts=counts), owners


@dataclass(frozen=True)
class Binary(Latent):
    """link(P(event)) = x'β + offset. The response is the share of events in the row."""

    predicted = slice(1, None)
    has_hat_values = True

    @property
    def is_exact(self) -> bool:
        return self.link.is_canonical

    def terms(self, block: Block, parameters: Array) -> tuple[float, Array, Array]:
        """Return the log-likelihood, and each row's unweighted score and information for η."""
        return self.link.terms(block, linear_predictor(block, parameters))

    def class_shares(self, block: Block) -> Array:
        return np.array([1 - block.response, block.response], float)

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
            start[0] = self.link.predictor(totals[1] / totals.sum())
        return start

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        loglik, residual, variance = self.terms(block, parameters)
        score = block.matrix.transposed_times(block.weighted(residual))
        return loglik, score, block.matrix.gram(block.weighted(variance)) if information else None

    def jeffreys(
        self, block: Block, parameters: Array, covariance: Array, information: bool
    ) -> tuple[Array, Array | None]:
        # The guess is that of h/2 more events and non-events in a row of leverage h (Heinze and
        # Schemper, 2002). For the logit, it is exact in a saturated model.
        predictor = block.predictor(parameters)
        variance = self.link.terms(block, predictor)[2]
        share = variance * np.maximum(block.matrix.quadratic(covariance), 0)
        leverage = block.weighted(share)
        pull = block.matrix.transposed_times(leverage * self.link.information_slope(predictor) / 2)
        if information and share.max(initial=0) < SLIGHT:
            return pull, np.zeros_like(covariance)
        return pull, block.matrix.gram(leverage * variance) if information else None

    def residual_terms(self, block: Block, predictor: Array) -> tuple[Array, Array, Array]:
        """Return a single trial's residual, its variance, and half its deviance."""
        share, (rest, risk) = block.response, self.class_probabilities(block, predictor[None])
        log_odds = self.link.log_odds(predictor)[0]
        losses = share * np.logaddexp(0, -log_odds) + (1 - share) * np.logaddexp(0, log_odds)
        return (
            share * rest - (1 - share) * risk,
            risk * rest,
            losses + xlogy(share, share) + xlogy(1 - share, 1 - share),
        )

    def curvature(self, block: Block, parameters: Array) -> Callable[[Array], Array]:
        variance = block.weighted(self.terms(block, parameters)[2])
        return lambda vector: block.matrix.transposed_times(variance * block.matrix.times(vector))

    def scores(self, block: Block, parameters: Array) -> Scores:
        return Scores(block.matrix.scale_rows(self.terms(block, parameters)[1]), block)

    def information_roots(self, block: Block, parameters: Array) -> Iterator[tuple[Matrix, Array]]:
        variance = self.terms(block, parameters)[2]
        yield block.matrix.scale_rows(np.sqrt(variance)), np.arange(len(block))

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
        return self.link.inverse(predictors)

    def class_probabilities(self, block: Block, predictors: Array) -> Array:
        return np.concatenate([self.link.complement(predictors), self.link.inverse(predictors)])

    def events(self, block: Block) -> Block:
        if block.mask is None:
            return block
        return replace(block, weights=block.weighted(~block.mask * 1.0), mask=None)

    def log_odds_slopes(self, predictors: Array) -> Iterator[tuple[Array, Array]]:
        log_odds, slopes = self.link.log_odds(predictors[0])
        yield log_odds, slopes[None]

    def gradient(self, matrix: Matrix, slopes: Array) -> Matrix:
        return matrix.scale_rows(slopes[0])

    def leverage(self, block: Block, parameters: Array, covariance: Array) -> Array:
        return np.asarray(self.terms(block, parameters)[2] * block.matrix.quadratic(covariance))


@dataclass(frozen=True)
class QuasiBinary(Binary):
    """The binomial equations for a response that is a fraction. Its errors must be robust."""

    is_likelihood = False


@dataclass(frozen=True)
class ModifiedPoisson(Binary):
    """log P(event) = x'β + offset, fitted as if events were Poisson counts (Zou, 2004).

    That is no likelihood of the data, so its errors must be robust. Nothing keeps a risk under 1.
    """

    link: Link = field(default_factory=Log, kw_only=True)

    is_likelihood = False
    is_bounded = False

    def constraints(self, block: Block) -> Iterator[Constraints]:
        # The objective falls both ways from a row with events, as if it had non-events too.
        return super().constraints(replace(block, response=block.response / 2))

    def null_loglik(self, totals: Array) -> float | None:
        return None

    def class_probabilities(self, block: Block, predictors: Array) -> Array:
        return super().class_probabilities(block, np.minimum(predictors, 0))

    def log_odds_slopes(self, predictors: Array) -> Iterator[tuple[Array, Array]]:
        yield predictors[0], np.ones_like(predictors)

    def residual_terms(self, block: Block, predictor: Array) -> tuple[Array, Array, Array]:
        share, risk = block.response, self.link.inverse(predictor)
        return share - risk, risk, xlogy(share, share) - share * predictor - share + risk
