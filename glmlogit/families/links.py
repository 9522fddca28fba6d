"""Links: how the linear predictor of a binary model becomes a probability."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import erfcx, expit, exprel, log_ndtr, logit, ndtr, ndtri

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array

# From this many rows, sharing one logarithm between many factors pays.
MANY_ROWS = 4096
# The exponential of more than this overflows, and that of under -FAINT is lost beside 1.
HIGHEST, FAINT = 700, 37


class EffectMeasure(NamedTuple):
    """What an effect is called, and what it compares. A ratio is estimated as its logarithm."""

    name: str
    abbreviation: str
    of: str
    is_ratio: bool = True

    @property
    def column(self) -> str:
        """Its name as a column of a DataFrame, and as a `scale=`."""
        return "margins" if self == MARGINS else self.name.replace(" ", "_")

    @property
    def has_errors_beneath(self) -> bool:
        """Whether a table gives standard errors beneath it, and no intervals or counts."""
        return self in (COEFFICIENT, MARGINS)

    def reworded(self, text: str) -> str:
        """Turn a remark on odds ratios into the same on this measure."""
        if self.of == "odds":
            return text
        text = text.replace(
            "ratio of odds ratios", f"{'ratio' if self.is_ratio else 'difference'} of odds ratios"
        )
        text = text.replace("an odds ratio", "a odds ratio").replace("odds ratio", self.name)
        return text.replace("odds", self.of).replace("Odds", self.of.capitalize())

    def shown(self, values: Sequence[float]) -> list[float]:
        """Turn estimates, as they were made, into this measure."""
        with np.errstate(over="ignore"):
            return list((np.exp(values) if self.is_ratio else np.array(values)).tolist())


ODDS_RATIO = EffectMeasure("odds ratio", "OR", "odds")
RISK_RATIO = EffectMeasure("risk ratio", "RR", "risk")
RISK_DIFFERENCE = EffectMeasure("risk difference", "RD", "risk", is_ratio=False)
HAZARD_RATIO = EffectMeasure("hazard ratio", "HR", "hazard")
PROBIT = EffectMeasure("probit coefficient", "Coef.", "probit", is_ratio=False)
COEFFICIENT = EffectMeasure("coefficient", "Coefficient", "log-odds", is_ratio=False)
MARGINS = EffectMeasure("average marginal effect", "AME", "risk", is_ratio=False)


@dataclass(frozen=True)
class Link(ABC):
    """A distribution function F, with P(event) = F(η).

    F(η) and 1 - F(η) are separate methods, since subtracting loses a small tail, and since only
    some links have F(-η) = 1 - F(η).
    """

    # Its name in `link=`, that of its model, and any work to cite for that.
    key: ClassVar[str]
    title: ClassVar[str]
    source: ClassVar[str] = ""
    measure: ClassVar[EffectMeasure]
    # Whether the information for η is exactly minus the second derivative, whatever the outcome.
    is_canonical: ClassVar[bool] = False
    # F written out for equation(), with {exp} and {eta} left to the notation.
    written: ClassVar[str]
    # The variance of the distribution F, which is that of the latent variable's error.
    variance: ClassVar[float] = np.nan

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

    def log_tails(self, predictor: Array) -> tuple[Array, Array]:
        """Return the logarithms of F(η) and of 1 - F(η)."""
        return np.log(self.inverse(predictor)), np.log(self.complement(predictor))

    def hazards(self, predictor: Array) -> tuple[Array, Array]:
        """Return F' over F, and F' over 1 - F: the size of an event's score, and a non-event's."""
        density = self.derivative(predictor)
        return density / self.inverse(predictor), density / self.complement(predictor)

    @abstractmethod
    def density_slope(self, predictor: Array) -> Array:
        """Return the derivative of log F'(η)."""

    def density_bend(self, predictor: Array) -> Array | float:
        """Return the second derivative of log F'(η)."""
        raise NotImplementedError

    def curvature_slope(self, events: Array, predictor: Array) -> Array:
        """Return the derivative by η of the last of `pointwise`, for Laplace's approximation."""
        (up, down), slope = self.hazards(predictor), self.density_slope(predictor)
        bend = self.density_bend(predictor)
        with_event = -up * ((up - slope) * (2 * up - slope) + bend)
        without = down * ((down + slope) * (2 * down + slope) + bend)
        return np.asarray(np.where(events > 0, events * with_event, 0) + (1 - events) * without)

    def information_slope(self, predictor: Array) -> Array:
        """Return the derivative by η of the logarithm of its information, for Firth's method."""
        return np.asarray(2 * self.density_slope(predictor) - np.subtract(*self.hazards(predictor)))

    def pointwise(self, events: Array, predictor: Array) -> tuple[Array, Array, Array]:
        """Return each trial's log-likelihood, its derivative by η, and minus its second."""
        (risk, rest), (up, down) = self.log_tails(predictor), self.hazards(predictor)
        bend, others = self.density_slope(predictor), 1 - events
        # Far in a tail these differences are only rounding, which must not make them negative.
        curvature = events * up * (up - bend).clip(0) + others * down * (down + bend).clip(0)
        return events * risk + others * rest, events * up - others * down, curvature

    def log_odds(self, predictor: Array) -> tuple[Array, Array]:
        """Return the log-odds of the event, and their derivative by η."""
        return np.subtract(*self.log_tails(predictor)), np.add(*self.hazards(predictor))

    def from_log_odds(self, log_odds: Array) -> Array:
        """Return the η at which the event has these log-odds."""
        return self.predictor(expit(log_odds))

    def expected(self, events: Array, predictor: Array) -> tuple[Array, Array, Array]:
        """Return each trial's log-likelihood, its derivative by η, and its expected information."""
        (risk, rest), (up, down) = self.log_tails(predictor), self.hazards(predictor)
        return events * risk + (1 - events) * rest, events * up - (1 - events) * down, up * down

    def terms(self, block: Block, predictor: Array) -> tuple[float, Array, Array]:
        """Return the log-likelihood, and each row's unweighted score and information for η."""
        logliks, scores, information = self.expected(block.response, predictor)
        return float(block.weighted(logliks).sum()), scores, information


@dataclass(frozen=True)
class Logit(Link):
    """The logit, whose score for η is the residual y - p and whose information is p(1 - p)."""

    key, title = "logit", "Logistic regression"
    measure = ODDS_RATIO
    is_canonical = True
    written = "1 / (1 + {exp}(-{eta}))"
    variance = np.pi**2 / 3

    def predictor(self, probability: Array) -> Array:
        return np.asarray(logit(probability))

    def inverse(self, predictor: Array) -> Array:
        return np.asarray(expit(predictor))

    def complement(self, predictor: Array) -> Array:
        return np.asarray(expit(-predictor))

    def derivative(self, predictor: Array) -> Array:
        odds = np.exp(-np.abs(predictor))
        return np.asarray(odds / (1 + odds) ** 2)

    def density_slope(self, predictor: Array) -> Array:
        return np.asarray(-np.tanh(predictor / 2))

    def information_slope(self, predictor: Array) -> Array:
        return self.density_slope(predictor)

    def curvature_slope(self, events: Array, predictor: Array) -> Array:
        odds = np.exp(-np.abs(predictor))
        total = odds + 1
        return np.asarray(np.copysign(odds * (1 - odds) / (total * total * total), -predictor))

    def pointwise(self, events: Array, predictor: Array) -> tuple[Array, Array, Array]:
        odds = np.exp(-np.abs(predictor))
        total, residuals = odds + 1, events - ~np.signbit(predictor)
        logliks = residuals * predictor - np.log(total)
        smaller = np.divide(odds, total, out=odds)
        variances = np.divide(smaller, total, out=total)
        return logliks, residuals + np.copysign(smaller, predictor, out=smaller), variances

    # The logit's curvature does not depend on the outcome, so it is also the expected information.
    expected = pointwise

    def log_odds(self, predictor: Array) -> tuple[Array, Array]:
        return predictor, np.ones(len(predictor))

    def from_log_odds(self, log_odds: Array) -> Array:
        return log_odds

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


@dataclass(frozen=True)
class Probit(Link):
    """The normal distribution function."""

    key, title = "probit", "Probit regression"
    measure = PROBIT
    written = "{Phi}({eta})"
    variance = 1.0

    def predictor(self, probability: Array) -> Array:
        return np.asarray(ndtri(probability))

    def inverse(self, predictor: Array) -> Array:
        return np.asarray(ndtr(predictor))

    def complement(self, predictor: Array) -> Array:
        return np.asarray(ndtr(-predictor))

    def derivative(self, predictor: Array) -> Array:
        return np.asarray(np.exp(-(predictor**2) / 2) / np.sqrt(2 * np.pi))

    def log_tails(self, predictor: Array) -> tuple[Array, Array]:
        return log_ndtr(predictor), log_ndtr(-predictor)

    def hazards(self, predictor: Array) -> tuple[Array, Array]:
        scaled, peak = predictor / np.sqrt(2), np.sqrt(2 / np.pi)
        return peak / erfcx(-scaled), peak / erfcx(scaled)

    def density_slope(self, predictor: Array) -> Array:
        return -predictor

    def pointwise(self, events: Array, predictor: Array) -> tuple[Array, Array, Array]:
        if not np.isin(events, (0, 1)).all():
            return super().pointwise(events, predictor)
        # A single outcome needs only its own tail, which is a quarter of the work.
        toward = (signs := 2.0 * events - 1) * predictor
        logs = log_ndtr(toward)
        hazards = np.exp(-(toward**2) / 2 - logs) / np.sqrt(2 * np.pi)
        return logs, signs * hazards, (hazards * (hazards + toward)).clip(0, 1)

    def density_bend(self, predictor: Array) -> float:
        return -1.0


def _exp(predictor: Array) -> Array:
    return np.asarray(np.exp(np.minimum(predictor, HIGHEST)))


@dataclass(frozen=True)
class Cloglog(Link):
    """The chance of an event in a period, if exp(η) is its cumulative hazard."""

    key, title = "cloglog", "Complementary log-log regression"
    measure = HAZARD_RATIO
    written = "1 - {exp}(-{exp}({eta}))"
    variance = np.pi**2 / 6

    def predictor(self, probability: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-probability)))

    def inverse(self, predictor: Array) -> Array:
        return np.asarray(-np.expm1(-_exp(predictor)))

    def complement(self, predictor: Array) -> Array:
        return np.asarray(np.exp(-_exp(predictor)))

    def derivative(self, predictor: Array) -> Array:
        return _exp(predictor) * self.complement(predictor)

    def log_tails(self, predictor: Array) -> tuple[Array, Array]:
        seen = np.maximum(predictor, -FAINT)
        risk = np.where(
            predictor > 0, np.log1p(-self.complement(seen.clip(0))), np.log(self.inverse(seen))
        )
        return np.where(predictor < -FAINT, predictor, risk), -_exp(predictor)

    def hazards(self, predictor: Array) -> tuple[Array, Array]:
        return 1 / exprel(_exp(predictor)), _exp(predictor)

    def density_slope(self, predictor: Array) -> Array:
        return 1 - _exp(predictor)

    def pointwise(self, events: Array, predictor: Array) -> tuple[Array, Array, Array]:
        down = np.exp(seen := predictor.clip(-FAINT, HIGHEST))
        risk, others = -np.expm1(-down), (1 - events) * down
        up = down * (1 - risk) / risk
        logs = events * (np.log(risk) + np.minimum(predictor - seen, 0)) - others
        return logs, events * up - others, events * up * (up + down - 1).clip(0) + others

    def density_bend(self, predictor: Array) -> Array:
        return -_exp(predictor)


@dataclass(frozen=True)
class Log(Link):
    """The log link, which is no distribution function, with the terms of a Poisson likelihood."""

    key, title, source = "log", "Modified Poisson regression", "Zou, 2004"
    measure = RISK_RATIO
    is_canonical = True
    written = "{exp}({eta})"

    def predictor(self, probability: Array) -> Array:
        return np.asarray(np.log(probability))

    def inverse(self, predictor: Array) -> Array:
        return _exp(predictor)

    def complement(self, predictor: Array) -> Array:
        return np.asarray(-np.expm1(predictor))

    def derivative(self, predictor: Array) -> Array:
        return _exp(predictor)

    def density_slope(self, predictor: Array) -> Array:
        return np.ones_like(predictor)

    def information_slope(self, predictor: Array) -> Array:
        return np.ones_like(predictor)

    def terms(self, block: Block, predictor: Array) -> tuple[float, Array, Array]:
        risk = _exp(predictor)
        return (
            float(block.weighted(block.response * predictor - risk).sum()),
            block.response - risk,
            risk,
        )


@dataclass(frozen=True)
class Identity(Link):
    """Passes on risks that were predicted elsewhere. No model is fitted with it."""

    key, title = "identity", "Predictions"
    measure = RISK_DIFFERENCE
    written = "{eta}"

    def predictor(self, probability: Array) -> Array:
        return probability

    def inverse(self, predictor: Array) -> Array:
        return predictor

    def complement(self, predictor: Array) -> Array:
        return 1 - predictor

    def derivative(self, predictor: Array) -> Array:
        return np.ones_like(predictor)

    def density_slope(self, predictor: Array) -> Array:
        return np.zeros_like(predictor)


LINKS: dict[str, Link] = {link.key: link for link in (Logit(), Probit(), Cloglog(), Log())}
