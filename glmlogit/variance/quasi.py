"""Counts that vary more than binomial ones: the quasi-binomial variance (Wedderburn, 1974)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Coordinates, Estimate, uncertain
from glmlogit.engine.linalg import EPSILON
from glmlogit.errors import InferenceWarning, NotDefinedError, OptionError
from glmlogit.families.binary import Binary
from glmlogit.records.description import Errors
from glmlogit.records.findings import Alert
from glmlogit.records.section import Section
from glmlogit.variance.model import FEW_DF, EstimatingEquations, Reader, Variance

# The level at which Pearson's test makes the quasi-binomial variance the default.
CLEARLY = 0.01
# The test takes the rows that expect at least this many events, and as many non-events.
LARGE_ENOUGH = 1.0
# One dispersion will not do if the rows that carry the estimates have this many times the average.
UNEVEN = 1.5
# Where the trials have this coefficient of variation, a smaller excess is enough, without a test.
UNEVEN_TRIALS, SLIGHTLY_UNEVEN = 0.5, 1.1


class Pearson(NamedTuple):
    """Sums over some rows of counts.

    Attributes
    ----------
    statistic, rows, leverage
        Pearson's statistic, the number of rows, and their leverage.
    weighted, squared_leverage
        The terms of that statistic, each times its row's leverage; and the leverages squared.
    trials, squared_trials
        The trials, and their squares.
    """

    statistic: float
    rows: float
    leverage: float
    weighted: float
    squared_leverage: float
    trials: float
    squared_trials: float


@dataclass(frozen=True)
class Quasi(Variance):
    """The model-based covariance times the dispersion, which is Pearson's statistic over its df."""

    scale: float = 1.0

    @property
    def dispersion(self) -> float:
        return self.scale

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Quasi:
        if equations.dataset.recipe.roles.trials is None:
            raise OptionError(
                "cov_type='quasi' is for counts, given with trials=. Single outcomes cannot be "
                "overdispersed; if they come in groups, pass cluster=."
            )
        df = rows_to_spare(equations, "A dispersion")
        scale = _pearson(equations, 0).statistic / df
        if not scale > EPSILON:
            raise NotDefinedError(
                "The counts fit exactly, so they give no dispersion. Drop cov_type=."
            )
        label = f"quasi-binomial (dispersion {scale:.3g}, t on {df:,.0f} df)"
        return cls(equations.bread * scale, kind, label, df, np.inf, scale)

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"dispersion": self.scale}

    @classmethod
    def read_fields(cls, saved: Section, coordinates: Coordinates, read: Reader) -> dict[str, Any]:
        saved.check("dispersion", (scale := saved.number("dispersion")) > 0)
        return super().read_fields(saved, coordinates, read) | {"scale": scale}

    def describe(self, roles: Roles, sampling: Sampling | None) -> Errors:
        sentence = (
            "Standard errors and tests were quasi-binomial (Wedderburn, 1974), with a dispersion "
            f"of {self.scale:.3g} estimated from Pearson's statistic on {self.df:,.0f} degrees of "
            "freedom."
        )
        return Errors(self.label, sentence, "t")

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[Alert]:
        if self.for_overdispersion:
            yield overdispersion(
                f"they vary {self.scale:.3g} times as much as binomial ones", "quasi-binomial"
            )


def overdispersion(evidence: str, errors: str) -> Alert:
    """Say why counts got other errors than binomial ones."""
    return Alert(
        InferenceWarning,
        f"The counts are overdispersed: {evidence}, so errors and tests are {errors}.",
        "Look for a missing term. cov_type='model' keeps the binomial errors.",
    )


def rows_to_spare(equations: EstimatingEquations, purpose: str) -> float:
    """Return the rows of counts less the parameters, refusing too few to estimate a spread from."""
    if (spare := _spare(_pearson(equations, 0))) < FEW_DF:
        raise NotDefinedError(
            f"{purpose} takes each row of counts as one unit, and only {spare:.0f} are left beyond "
            f"the parameters, of the {FEW_DF} that it needs. If the rows only tally independent "
            "people, give events and non-events rows of their own, with freq_weights=."
        )
    return spare


def is_overdispersed(equations: EstimatingEquations) -> bool:
    """Whether Pearson's test, on the counts that are large enough for it, clearly says so."""
    large, everything = _pearson(equations, LARGE_ENOUGH), _pearson(equations, 0)
    spare = _spare(everything)
    # A few large counts must not speak for many small ones, on which the estimates rest.
    if spare < FEW_DF or everything.statistic <= spare or 2 * large.leverage < everything.leverage:
        return False
    return bool(special.chdtrc(max(large.rows - large.leverage, 1), large.statistic) < CLEARLY)


def has_one_dispersion(equations: EstimatingEquations) -> bool:
    """Whether the rows that carry the estimates are about as dispersed as the rest.

    Where whole rows differ in their chances, the dispersion grows with the number of trials, and
    its average is too small for the large rows. Weighted by leverage, it is then clearly larger.
    """
    sums = _pearson(equations, 0)
    ratio = sums.weighted / sums.leverage / (sums.statistic / sums.rows)
    if sums.squared_trials * sums.rows / sums.trials**2 - 1 > UNEVEN_TRIALS**2:
        return bool(ratio < SLIGHTLY_UNEVEN)
    error = np.sqrt(max(2 * (sums.squared_leverage / sums.leverage**2 - 1 / sums.rows), 0))
    return bool(ratio < max(UNEVEN, 1 - special.ndtri(CLEARLY) * error))


def _spare(sums: Pearson) -> float:
    return float(np.rint(sums.rows - sums.leverage))


def _pearson(equations: EstimatingEquations, least: float) -> Pearson:
    family = equations.likelihood.family
    assert isinstance(family, Binary)
    share = partial(_sums, family, equations.parameters, equations.bread, least)
    return Pearson(*equations.likelihood.blocks.reduce(share))


def _sums(
    family: Binary, parameters: Array, bread: Array, least: float, block: Block
) -> tuple[float, ...]:
    """Sum over the rows that are not separated, and that expect at least so many of each class."""
    block = uncertain(family, block)
    rest, risk = family.class_probabilities(block, block.predictor(parameters)[None])
    assert block.trials is not None
    used = block.trials * np.minimum(rest, risk) >= least
    misses = (block.response * rest - (1 - block.response) * risk) ** 2
    each = block.weighted(1 / block.copies())
    squares = each * np.where(misses > 0, misses / (rest * risk), 0)
    leverage = each * family.leverage(block, parameters, bread)
    terms = [squares, np.ones(len(block)), leverage, squares * leverage, leverage**2]
    terms += [block.trials, block.trials**2]
    return tuple(np.array(terms) @ (block.copies() * used))
