"""The sampling variance of a measure, from each observation's influence on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.evaluation.forecast import Forecast


@dataclass(frozen=True)
class SamplingUnits:
    """How the rows were drawn. Strata are ignored, which errs towards wider intervals.

    Attributes
    ----------
    each
        The sampling weight of one single observation in each row, or None without any.
    clusters
        Codes from 0 with none unused, or None.
    count
        The number of single observations.
    """

    each: Array | None
    clusters: Array | None
    count: float

    @classmethod
    def of(cls, block: Block) -> SamplingUnits:
        """Describe the rows of a block."""
        counts = np.ones(len(block)) if block.counts is None else block.counts
        each = None if block.weights is None else block.weights / counts
        clusters = None if block.clusters is None else np.unique_inverse(block.clusters)[1]
        return cls(None if each is None or (each == 1).all() else each, clusters, counts.sum())

    @property
    def is_simple(self) -> bool:
        """Whether the observations are independent and equally weighted."""
        return self.each is None and self.clusters is None

    def squares(self, weights: Array) -> Array:
        """Turn sums of the single observations' weights into sums of their squares."""
        return weights if self.each is None else weights * self.each

    def counts(self, forecast: Forecast) -> Array:
        """Count the single observations in each class."""
        if self.each is None:
            return np.rint(forecast.totals)
        return np.asarray(np.rint(forecast.tallies @ (1 / self.each)))

    def variance(self, forecast: Forecast, influence: Array) -> float:
        """Sum the squared influences, given by class and row, of the independent units."""
        weighted = forecast.tallies * influence
        if self.clusters is None:
            return float(np.einsum("kn,kn->", self.squares(weighted), influence))
        sums = np.bincount(self.clusters, weighted.sum(axis=0))
        return float(len(sums) * sums.var(ddof=1)) if len(sums) > 1 else np.nan

    def design_effect(self, forecast: Forecast) -> float:
        """Return how many times clusters inflate the variance of the mean residual; at least 1."""
        if self.clusters is None:
            return 1.0
        residuals = forecast.probabilities[::-1] * np.array([[-1], [1]])
        residuals = residuals - forecast.mean(residuals)
        independent = SamplingUnits(self.each, None, self.count).variance(forecast, residuals)
        return float(np.maximum(np.divide(self.variance(forecast, residuals), independent), 1))

    @property
    def df(self) -> float:
        """The degrees of freedom of t: one less than the clusters, or infinity without any."""
        return np.inf if self.clusters is None else float(self.clusters.max())
