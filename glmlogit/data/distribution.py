"""The weighted distribution of some numbers, in a form that adds across blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmlogit.blocks.matrix import Array

# Points in a Dask partition's summary of a variable: quantiles are good to 1 rank in this many.
SKETCH = 4096


@dataclass(frozen=True)
class Distribution:
    """Sorted values with their weights; on Dask, evenly spaced quantiles stand in for many."""

    values: Array
    weights: Array
    exact: bool = True

    @classmethod
    def of(cls, values: Array, weights: Array | None, limit: int | None = None) -> Distribution:
        """Tally values, thinning them to `limit` points with the extremes kept."""
        distinct, inverse = np.unique(values, return_inverse=True)
        tally = np.bincount(inverse, weights, len(distinct)) * 1.0
        if limit is None or len(distinct) <= limit:
            return cls(distinct * 1.0, tally)
        running = np.cumsum(tally)
        ends = np.searchsorted(running, np.linspace(0, running[-1], limit)).clip(max=len(tally) - 1)
        ends = np.union1d(ends, [len(tally) - 1])
        return cls(distinct[ends] * 1.0, np.diff(running[ends], prepend=0), False)

    def __add__(self, other: Distribution) -> Distribution:
        values, weights = (
            np.append(self.values, other.values),
            np.append(self.weights, other.weights),
        )
        both = Distribution.of(values, weights, 16 * SKETCH)
        return replace(both, exact=both.exact and self.exact and other.exact)

    def __truediv__(self, count: int) -> Distribution:
        return replace(self, weights=self.weights / count)

    def quantiles(self, levels: Sequence[float] | Array) -> Array:
        """Return numpy's and R's default quantiles of the rows repeated by their weights."""
        running = np.cumsum(self.weights)
        positions = np.asarray(levels) * max(running[-1] - 1, 0)
        below, above = (
            self.values[
                np.searchsorted(running, np.floor(positions) + k, "right").clip(
                    max=len(running) - 1
                )
            ]
            for k in (0, 1)
        )
        quantiles: Array = below + (above - below) * (positions % 1)
        return quantiles

    @property
    def deviation(self) -> float:
        """The sample standard deviation."""
        centred = self.values - np.average(self.values, weights=self.weights)
        return float(np.sqrt(self.weights @ centred**2 / (self.weights.sum() - 1)))
