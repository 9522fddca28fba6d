"""Columns reduced to two forms, numbers and coded labels, whatever their dtype was."""

from __future__ import annotations

import datetime
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.roles import role_key
from glmlogit.errors import DataError, counted, listing
from glmlogit.formula.decimals import as_typed

Kind = Literal["number", "boolean", "text", "category", "date"]
# Squares and products of larger numbers overflow.
LARGEST = 1e100
# With no more levels than this, a column is categories however few the rows are.
FEW_LEVELS = 5
# A level with fewer observations than this may be one person.
FEW_OBSERVATIONS = 10
DATES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64)


def clean_label(value: Any) -> Hashable:
    """Return a label as it is compared and shown: trimmed, and 2 for 2.0."""
    if isinstance(value, Decimal):
        value = int(value) if float(value).is_integer() and value == int(value) else float(value)
    elif isinstance(value, np.generic) and not isinstance(value, DATES):
        value = as_typed(np.asarray(value)).item()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, float) and value.is_integer():
        return int(value)
    label: Any = value if isinstance(value, (Real, *DATES)) else str(value)
    return cast(Hashable, label)


@dataclass(frozen=True)
class Column:
    """Numbers with NaN for missing or, if there are `levels`, codes with -1 for missing."""

    kind: Kind
    values: Array
    levels: tuple[Hashable, ...] | None = None
    ordered: bool = False

    def take(self, rows: Array | slice) -> Column:
        """Select rows by position."""
        return Column(self.kind, self.values[rows], self.levels, self.ordered)

    def missing(self) -> Array | None:
        """Return which rows are missing, or None if none is."""
        if self.levels is None and self.values.dtype.kind != "f":
            return None
        smallest = self.values.min(initial=0)
        if self.levels is not None:
            return self.values < 0 if smallest < 0 else None
        return np.isnan(self.values) if np.isnan(smallest) else None

    def labelled(self) -> Column:
        """Return the column as labels, with only the levels that occur."""
        if self.levels is None:
            with np.errstate(invalid="ignore"):
                small = self.values.astype(np.uint8)
            if np.array_equal(small, self.values):
                # Counting small whole numbers is several times as quick as hashing them.
                seen = np.bincount(small) > 0
                codes, numbers = (np.cumsum(seen) - 1).take(small), np.flatnonzero(seen)
            else:
                codes, numbers = pd.factorize(self.values, sort=True)
            numbers = numbers.astype(bool) if self.kind == "boolean" else numbers
            levels = tuple(map(clean_label, numbers.tolist()))
            return Column("category", small_codes(codes, len(levels)), levels)
        present = np.zeros(len(self.levels) + 1, bool)
        present[self.values] = True
        if present[:-1].all():
            return self
        return self.recoded(tuple(self.levels[k] for k in np.flatnonzero(present[:-1])))

    def recoded(self, levels: tuple[Hashable, ...]) -> Column:
        """Return labels coded by these levels; any other label becomes missing."""
        if self.levels is None:
            return self.labelled().recoded(levels)
        if self.levels == levels:
            return replace(self, levels=levels)
        position = {level: k for k, level in enumerate(levels)}
        lookup = np.array([position.get(level, -1) for level in self.levels] + [-1])
        return replace(self, values=small_codes(lookup, len(levels))[self.values], levels=levels)

    def counts(self, weights: Array | None = None) -> Array:
        """Count the rows at each level of complete labels."""
        return np.bincount(self.values, weights, len(self.levels or ()))


def is_identifier(levels: Sized, observations: float, rows: float) -> bool:
    """Whether labels are names or ids: there are several, with under two observations for each.

    So are labels that mostly have one row, unless frequency weights make those rows large groups.
    """
    count = len(levels)
    is_single = count > 2 * rows / 3 and observations < FEW_OBSERVATIONS * count
    return count > FEW_LEVELS and (count > observations / 2 or is_single)


def small_codes(codes: Array, count: int) -> Array:
    """Return codes in the smallest integer type that holds this many levels, and -1."""
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


@dataclass(frozen=True)
class Columns(Mapping[str, Column]):
    """A table of columns: the `rows` of the `whole` ones, each copied only when it is asked for."""

    whole: Mapping[str, Column]
    whole_index: pd.Index
    rows: Array | slice | None = None

    def __getitem__(self, name: str) -> Column:
        return self.whole[name] if self.rows is None else self.whole[name].take(self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self.whole

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole)

    def __len__(self) -> int:
        return len(self.whole)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.rows if isinstance(self.rows, np.ndarray) else self.index)

    @property
    def index(self) -> pd.Index:
        """The caller's labels for the rows."""
        return self.whole_index if self.rows is None else self.whole_index[self.rows]

    @property
    def places(self) -> Array:
        """The position of each row among the whole ones."""
        return np.arange(len(self.whole_index))[slice(None) if self.rows is None else self.rows]

    def series(self, name: str) -> pd.Series:
        """Return a complete column for an expression, where integers would overflow."""
        column = self[name]
        values, levels = column.values, column.levels
        if levels is None:
            return pd.Series(values.astype(bool if column.kind == "boolean" else float))
        if column.kind == "text":
            return pd.Series(levels).take(values).reset_index(drop=True)
        return pd.Series(pd.Categorical.from_codes(values, list(levels), column.ordered))

    def counts(self) -> Array | None:
        """Return the observations in each row, frequency weight × trials, or None if all are 1.

        A count that is missing is taken as 1.
        """
        found = (role_values(self, role) for role in ("freq_weights", "trials"))
        known = [np.where(np.isfinite(v), v, 1.0) for v in found if v is not None]
        return reduce(np.multiply, known) if known else None

    def sampling_weights(self) -> Array | None:
        """Return the sampling weight of each row, if the rows have any."""
        return role_values(self, "sampling_weights")

    def take(self, rows: Array | slice) -> Columns:
        """Select rows by position."""
        if isinstance(self.rows, slice):
            rows = np.arange(*self.rows.indices(len(self.whole_index)))[rows]
        elif self.rows is not None:
            rows = self.rows[rows]
        return replace(self, rows=rows)

    def assign(self, changed: Mapping[str, Column]) -> Columns:
        """Replace or add columns, given at the selected rows."""
        return Columns({n: self[n] for n in self if n not in changed} | dict(changed), self.index)

    def where(self, mask: Array) -> str:
        """Name some rows in a message."""
        labels = listing(self.index[mask], 5)
        return f"{counted(np.count_nonzero(mask), 'row')} (index {labels})"

    def refuse_undefined(self, name: str, values: Array) -> None:
        """Refuse infinity, NaN and huge numbers among values that have these rows last."""
        of_rows = values.size and values.shape[-1:] == (self.n_rows,)
        if of_rows and not (values.min() > -LARGEST and values.max() < LARGEST):
            bad = ~(np.abs(np.atleast_2d(values)) < LARGEST)
            found = listing(np.unique(np.atleast_2d(values)[bad]).tolist(), 3)
            raise DataError(
                f"{name!r} is infinite, undefined or too large ({found}) in "
                f"{self.where(bad.any(axis=0))}. Correct those values or the transform, or set "
                "them to NaN in the data to leave the rows out."
            )


def role_values(rows: Columns, role: str) -> Array | None:
    """Return the numbers, or the label codes, of a role that these rows have."""
    return rows[role_key(role)].values if role_key(role) in rows else None
