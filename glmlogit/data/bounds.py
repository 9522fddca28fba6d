"""Round bounds on each numeric column of a fit. Rounding hides the exact extremes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.shapes import Shape, shape_of

# A value is far outside when it is this share of the range beyond it.
FAR = 0.5
# A column whose lowest value is at least this share of its range keeps clear of zero. In other
# units it may stay within half that range, so a third of the lowest value is far outside too.
CLEAR_OF_ZERO, FAR_RATIO = 0.02, 3


class Bounds(NamedTuple):
    """Round numbers around a column's values, and a round step that cuts them in about ten."""

    low: float
    high: float
    step: float

    @property
    def ticks(self) -> list[float]:
        """The two bounds, and the multiples of the step between them."""
        inner = range(math.ceil(self.low / self.step), math.floor(self.high / self.step) + 1)
        return sorted({self.low, self.high, *(_tidy(k * self.step) for k in inner)})

    def far(self, values: Array) -> Array:
        """Return which values lie far outside."""
        width = self.high - self.low
        lowest = self.low - FAR * width
        is_count = self.low == 1 <= self.step
        if self.low >= CLEAR_OF_ZERO * width and not is_count:
            lowest = max(lowest, self.low / FAR_RATIO)
        return np.asarray((values < lowest) | (values > self.high + FAR * width))

    def joined(self, other: Bounds) -> Bounds:
        """Return bounds around both."""
        if other == self:
            return self
        whole = min(self.step, other.step) >= 1
        return Span(min(self.low, other.low), max(self.high, other.high), whole).rounded()


class Span(NamedTuple):
    """The exact extremes of some values, and whether all are whole numbers."""

    low: float
    high: float
    whole: bool

    @classmethod
    def of(cls, values: Array) -> Span:
        """Measure complete numbers."""
        whole = all((part == np.rint(part)).all() for part in (values[:64], values))
        return cls(float(values.min()), float(values.max()), whole)

    def rounded(self) -> Bounds:
        """Round outward to multiples of 1, 2 or 5 times a power of ten, as R's pretty() does."""
        size = max(abs(self.low), abs(self.high))
        tenth = max(self.high - self.low or size or 1, 1e-11 * size, 1e-290) / 10
        unit = 10.0 ** math.floor(math.log10(tenth))
        multiple = (1, 2, 5, 10)[np.searchsorted([1.4, 2.8, 7], tenth / unit)]
        step = _tidy(max(multiple * unit, self.whole))
        low, high = math.floor(self.low / step + 1e-9), math.ceil(self.high / step - 1e-9)
        # Positive values must stay so, for the sake of a logarithm.
        finer = 10.0 ** math.floor(math.log10(self.low)) if low == 0 < self.low else 0
        lowest = finer * math.floor(self.low / finer + 1e-9) if finer else low * step
        return Bounds(_tidy(lowest), _tidy(high * step), step)


def _tidy(number: float) -> float:
    """Drop the rounding error of a product, as in 3 × 0.1."""
    return float(f"{number:.14g}")


def spans_of(schema: Schema, rows: Columns) -> dict[str, Span]:
    """Measure the numeric columns, except those that enter only as codes, as in C(race)."""
    read = (f.columns for f in schema.formula.factors if shape_of(f) is not Shape.CODED)
    names = dict.fromkeys(name for columns in read for name in columns)
    return {n: Span.of(rows[n].values) for n in names if schema.variables[n].kind == "number"}


def widest(first: Mapping[str, Span], second: Mapping[str, Span]) -> dict[str, Span]:
    """Join the spans of two pieces of the rows."""
    pairs = ((name, one, second[name]) for name, one in first.items())
    return {
        name: Span(min(one.low, other.low), max(one.high, other.high), one.whole and other.whole)
        for name, one, other in pairs
    }
