"""Zou's (2004) modified Poisson model, whose coefficients are log risk ratios."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import xlogy

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.families.base import Constraints
from glmlogit.families.binary import Binary
from glmlogit.families.links import Link, Log


@dataclass(frozen=True)
class ModifiedPoisson(Binary):
    """log P(event) = x'β + offset, fitted as if events were Poisson counts.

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
