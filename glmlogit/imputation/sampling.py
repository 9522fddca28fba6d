"""How the imputation allows for sampling weights.

No model is weighted, because very unequal weights would make its draws noisy. The values are drawn
given the weights instead. Usually the weights are a predictor, also in products with the other
predictors (Seaman, White, Copas and Li, 2012).

Weights that mostly follow the outcome, as in a case-control sample, cannot be a predictor. They
would explain the outcome, and leave the analysis model nothing to say. They get a model of their
own, whose likelihood multiplies that of the analysis model.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.columns import Column
from glmlogit.engine.linalg import Curvature
from glmlogit.imputation.groups import GROUPS_PER_SLOPE, ROUNDING, Groups
from glmlogit.imputation.matching import RIDGE
from glmlogit.imputation.regression import normal_error
from glmlogit.imputation.stacks import Streams, split, times
from glmlogit.imputation.targets import as_predictors

# Weights follow the outcome if its classes explain over this share of their logarithms' variance.
EXPLAINED = 0.5


class Weights(NamedTuple):
    """What the imputation needs of any sampling weights.

    Attributes
    ----------
    follow_outcome
        Whether they mostly depend on the class of the outcome.
    predictors
        If they do not, the weights and their logarithms, standardised. Otherwise nothing.
    by_class
        If they do, each class in which they still vary: its rows, and their standardised logs.
    """

    follow_outcome: bool
    predictors: Array
    by_class: tuple[tuple[Array, Array], ...] = ()

    @classmethod
    def of(cls, weights: Array, classes: Array | None) -> Weights:
        """Study the weights, given each row's class of the outcome if all of those are known."""
        logs, nothing = np.log(weights), np.zeros((0, len(weights)))
        if np.ptp(logs) < ROUNDING:
            return cls(False, nothing)
        groups = Groups.of("class", np.zeros(len(logs)) if classes is None else classes)
        if groups.means(logs)[groups.codes].var() <= EXPLAINED * logs.var():
            return cls(False, np.array([_standardised(weights), _standardised(logs)]))
        members = (np.flatnonzero(groups.codes == code) for code in range(len(groups)))
        varying = (rows for rows in members if np.ptp(logs[rows]) > ROUNDING)
        return cls(True, nothing, tuple((rows, _standardised(logs[rows])) for rows in varying))

    def products(self, columns: Array, rows: Array | slice = slice(None)) -> Array:
        """Multiply a stack of columns by the weights of their rows."""
        return np.asarray(columns * self.predictors[0, rows])


def _standardised(values: Array) -> Array:
    return np.asarray(as_predictors(Column("number", values))[0])


class WeightModel(NamedTuple):
    """A drawn normal regression of log weights on the predictors, in one class of the outcome.

    `values` are those logarithms, and `counts` how many of the class each row stands for. The
    `values` and the `slopes`, a row for each chain, are in units of the residual SD.
    """

    values: Array
    counts: Array
    slopes: Array

    def logliks(self, rows: Array, present: Matrix, candidates: Matrix) -> Array:
        """Return the log-likelihood of some rows' weights, for each candidate.

        `candidates` holds a copy of the rows for each, with just the columns that can differ. The
        first copy is of the rows as they are, whose whole design is `present`.
        """
        count = len(candidates) // len(rows)
        moved = times(candidates, np.tile(self.slopes, (count, 1))).reshape(count, -1)
        residuals = self.values[rows] - times(present, self.slopes) - (moved - moved[0])
        return np.asarray(-self.counts[rows] * residuals**2 / 2)


def drawn_weight_models(weights: Weights, block: Block, random: Streams) -> list[WeightModel]:
    """Draw a model for each class in which the weights vary, if it has enough rows for one."""
    models, width = [], block.matrix.width
    for rows, logs in weights.by_class:
        values, counts = np.zeros((2, len(block) // len(random)))
        values[rows], counts[rows] = logs, block.copies()[rows]
        if counts.sum() <= GROUPS_PER_SLOPE * width:
            continue
        scaled, slopes = [], []
        for design, own in zip(split(block.matrix, len(random)), random, strict=True):
            curvature = Curvature(design.gram(counts) + RIDGE * np.eye(width))
            estimate = curvature.solve(design.transposed_times(counts * values))
            # One more squared residual keeps the SD above 0 where the predictors give the weights.
            squares = 1 + counts @ (values - design.times(estimate)) ** 2
            spread = np.sqrt(squares / own.chisquare(counts.sum() - width))
            scaled.append(values / spread)
            slopes.append(estimate / spread + normal_error(curvature, own.standard_normal(width)))
        models.append(WeightModel(np.ravel(scaled), np.tile(counts, len(random)), np.array(slopes)))
    return models
