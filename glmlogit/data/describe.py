"""The distribution of a predictor over the rows of a fit."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns, clean_label
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.shapes import only_codes
from glmlogit.errors import FormulaError, suggestion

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

    @property
    def is_zero_one(self) -> bool:
        """Whether the values are 0 and 1."""
        return np.array_equal(self.values, [0, 1])


def check_variable(schema: Schema, name: str) -> str:
    """Return the predictor that a user means by a column's name, or by a factor such as C(race)."""
    if not isinstance(name, str):
        raise FormulaError(f"Name one predictor, as text, rather than {name!r}.")
    if name in schema.variables:
        return name
    if name in schema.factors and len(columns := schema.factors[name].expression.columns) == 1:
        return columns[0]
    raise FormulaError(
        f"{name!r} is not a predictor of this model.{suggestion(name, schema.variables)}"
    )


def _tally(name: str, limit: int | None, piece: tuple[Columns, Block]) -> Distribution:
    return Distribution.of(piece[0][name].values, piece[1].weights, limit)


def distribution(dataset: Dataset, name: str) -> Distribution:
    """Return the distribution of a numeric predictor, or of a categorical one's codes."""
    limit = None if dataset.pieces.in_memory else SKETCH
    return dataset.pieces.reduce(partial(_tally, name, limit))


def discrete_levels(dataset: Dataset, name: str) -> tuple[Hashable, ...] | None:
    """Return a predictor's levels with the reference first, or None if it is continuous."""
    schema = dataset.recipe.schema
    variable = schema.variables[name]
    if variable.kind == "boolean":
        levels: tuple[Hashable, ...] | None = (False, True)
    else:
        levels = variable.levels
    for factor in schema.factors.values():
        if factor.expression.columns == (name,) and factor.levels and only_codes(factor):
            first = factor.levels[factor.reference]
            return (first, *(level for level in factor.levels if level != first))
    if levels is None and (found := distribution(dataset, name)).is_zero_one:
        return tuple(map(clean_label, found.values))
    return levels
