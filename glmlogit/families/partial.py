"""Partial proportional odds (Peterson and Harrell, 1990)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.families.cumulative import Cumulative
from glmlogit.families.ordinal import Margins

# Predictors that are this far out of order have crossed; less is rounding.
CROSSED = 1e-9


@dataclass(frozen=True)
class Partial(Cumulative):
    """logit P(y > j) = x'β_j + offset, for each cutpoint j. A problem's `ties` equate some slopes.

    Where two curves cross, a class would have a negative probability, and the row has none.
    """

    gap_reason = (
        "the fitted curves of two cutpoints cross there, so a probability would be negative"
    )

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        return -super().start(totals, width, intercept)

    def terms(self, block: Block, parameters: Array) -> Margins:
        return super().terms(block, -parameters)

    def _by_margins(self, matrix: Matrix, classes: Array, upper: Array, lower: Array) -> Matrix:
        return super()._by_margins(matrix, classes, -upper, -lower)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        offset, ones = None if block.offset is None else -block.offset, np.ones(len(block))
        return [
            replace(
                block,
                matrix=self._by_margins(block.matrix, j * ones, ones, 0 * ones),
                offset=offset,
            )
            for j in range(self.classes - 1)
        ]

    def crossings(self, predictors: Array) -> Array:
        """Return, for each class but the outer two, the rows where it would be negative."""
        return np.asarray(predictors[1:] < predictors[:-1] - CROSSED)

    def probabilities(self, block: Block, predictors: Array) -> Array:
        return np.where(
            self.crossings(predictors).any(axis=0), np.nan, super().probabilities(block, predictors)
        )
