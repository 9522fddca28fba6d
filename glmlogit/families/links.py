"""Links: how the linear predictor of a binary model becomes a probability."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit, xlogy

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array

# From this many rows, sharing one logarithm between many factors pays.
MANY_ROWS = 4096


class EffectMeasure(NamedTuple):
    """What an effect is called, and what it compares. A ratio is estimated as its logarithm."""

    name: str
    abbreviation: str
    of: str
    is_ratio: bool = True

    @property
    def column(self) -> str:
        """Its name as a column of a DataFrame, and as a `scale=`."""
        return self.name.replace(" ", "_")

    def shown(self, values: Sequence[float]) -> list[float]:
        """Turn estimates, as they were made, into this measure."""
        with np.errstate(over="ignore"):
            return list((np.exp(values) if self.is_ratio else np.array(values)).tolist())


ODDS_RATIO = EffectMeasure("odds ratio", "OR", "odds")
RISK_RATIO = EffectMeasure("risk ratio", "RR", "risk")
RISK_DIFFERENCE = EffectMeasure("risk difference", "RD", "risk", is_ratio=False)
COEFFICIENT = EffectMeasure("coefficient", "Coefficient", "log-odds", is_ratio=False)


@dataclass(frozen=True)
class Link(ABC):
    """A distribution function F, with P(event) = F(η).

    F(η) and 1 - F(η) are separate methods, since subtracting loses a small tail, and since only
    some links have F(-η) = 1 - F(η).
    """

    measure: ClassVar[EffectMeasure]
    # F written out for equation(), with {exp} and {eta} left to the notation.
    written: ClassVar[str]

    @abstractmethod
    def predictor(self, probability: Array) -> Array:
        """Return the η at which F is this probability."""

    @abstractmethod
    def inverse(self, predictor: Array) -> Array:
        """Return F(η)."""

    @abstractmethod
    def complement(self, predictor: Array) -> Array:
        """Return 1 - F(η)."""

    @abstractmethod
    def derivative(self, predictor: Array) -> Array:
        """Return F'(η)."""

    def log_odds(self, predictor: Array) -> tuple[Array, Array]:
        """Return the log-odds of the event, and their derivative by η."""
        risk, rest = self.inverse(predictor), self.complement(predictor)
        return np.log(risk) - np.log(rest), self.derivative(predictor) / (risk * rest)

    def terms(self, block: Block, predictor: Array) -> tuple[float, Array, Array]:
        """Return the log-likelihood, and each row's unweighted score and information for η."""
        events, density = block.response, self.derivative(predictor)
        risk, rest = self.inverse(predictor), self.complement(predictor)
        loglik = block.weighted(xlogy(events, risk) + xlogy(1 - events, rest)).sum()
        up, down = (np.where(density > 0, density / tail, 0) for tail in (risk, rest))
        return float(loglik), events * up - (1 - events) * down, up * down


@dataclass(frozen=True)
class Logit(Link):
    """The logit, whose score for η is the residual y - p and whose information is p(1 - p)."""

    measure = ODDS_RATIO
    written = "1 / (1 + {exp}(-{eta}))"

    def predictor(self, probability: Array) -> Array:
        return np.asarray(logit(probability))

    def inverse(self, predictor: Array) -> Array:
        return np.asarray(expit(predictor))

    def complement(self, predictor: Array) -> Array:
        return np.asarray(expit(-predictor))

    def derivative(self, predictor: Array) -> Array:
        return self.inverse(predictor) * self.complement(predictor)

    def log_odds(self, predictor: Array) -> tuple[Array, Array]:
        return predictor, np.ones(len(predictor))

    def terms(self, block: Block, predictor: Array) -> tuple[float, Array, Array]:
        # All three are built from the smaller of p and 1 - p, which keeps its relative precision
        # in the tails. The proof of overlap depends on that.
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
    if block.weights is not None or len(odds) < MANY_ROWS:
        return float(block.weighted(np.log1p(odds)).sum())
    # Each factor is at most 2, so 64 of them share one logarithm without overflow.
    whole = len(total) // 64 * 64
    products = total[:whole].reshape(64, -1).prod(axis=0)
    return float(np.log(products).sum() + np.log(total[whole:]).sum())
