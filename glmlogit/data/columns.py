"""Columns reduced to two forms, numbers and coded labels, whatever their dtype was."""

from __future__ import annotations

import datetime
import unicodedata
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.errors import DataError, counted, listing
from glmlogit.formula.decimals import as_typed, is_narrow

Kind = Literal["number", "boolean", "text", "category", "date"]
# From here on, float64 cannot hold every whole number.
EXACT_INTEGERS = 2**53
_DATES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64)


def clean_label(value: Any) -> Hashable:
    """Return a label as it is compared and shown: trimmed, and 2 for 2.0."""
    if isinstance(value, Decimal):
        value = int(value) if float(value).is_integer() and value == int(value) else float(value)
    elif isinstance(value, np.generic) and not isinstance(value, _DATES):
        value = as_typed(np.asarray(value)).item()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, float) and value.is_integer():
        return int(value)
    label: Any = value if isinstance(value, (Real, *_DATES)) else str(value)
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
        return replace(self, values=self.values[rows])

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
            codes, numbers = pd.factorize(self.values, sort=True)
            numbers = numbers.astype(bool) if self.kind == "boolean" else numbers
            levels = tuple(map(clean_label, numbers.tolist()))
            return Column("category", _small(codes, len(levels)), levels)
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
        return replace(self, values=_small(lookup, len(levels))[self.values], levels=levels)

    def counts(self, weights: Array | None = None) -> Array:
        """Count the rows at each level of complete labels."""
        return np.bincount(self.values, weights, len(self.levels or ()))

    def to_series(self) -> pd.Series:
        """Return complete values for use in an expression. Integers would overflow there."""
        if self.levels is None:
            return pd.Series(self.values.astype(bool if self.kind == "boolean" else float))
        if self.kind == "text":
            return pd.Series(self.levels).take(self.values).reset_index(drop=True)
        return pd.Series(pd.Categorical.from_codes(self.values, list(self.levels), self.ordered))


def _small(codes: Array, count: int) -> Array:
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


def number_type(dtype: Any) -> Any:
    """Return the numpy dtype behind a nullable, Arrow, sparse or categorical one."""
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    return getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))


def _numbers(values: pd.Series | pd.Index) -> Array:
    """Return numbers of any dtype as typed, with NaN for missing."""
    if isinstance(values.dtype, np.dtype):
        return as_typed(values.to_numpy())
    stored = number_type(values.dtype)
    return as_typed(values.to_numpy(stored if is_narrow(stored) else float, na_value=np.nan))


def _listed(values: pd.Series | pd.Index) -> list[Any]:
    return list((_numbers(values) if values.dtype.kind == "f" else values).tolist())


def read_column(name: str, series: pd.Series) -> Column:
    """Reduce a series to a Column, which may share its memory."""
    dtype = series.dtype
    if dtype.kind in "biuf":
        return Column("boolean" if dtype.kind == "b" else "number", _numbers(series))
    if dtype.kind == "c":
        raise DataError(f"Column {name!r} holds complex numbers.")
    column = read_labels(name, series)
    levels = column.levels or ()
    if column.kind == "text" and all(isinstance(level, Real) for level in levels):
        flags = bool(levels) and all(isinstance(level, bool) for level in levels)
        numbers = np.array([*levels, np.nan], float)[column.values]
        return Column("boolean" if flags else "number", numbers)
    return column


def read_labels(name: str, series: pd.Series) -> Column:
    """Reduce a series to labels. Large integer ids never pass through floating point."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, ordered = series.array.codes.copy(), bool(dtype.ordered)
        return coded_labels("category", codes, _listed(dtype.categories), ordered)
    arrow = getattr(dtype, "pyarrow_dtype", None)
    if hasattr(arrow, "ordered"):
        column = read_dictionary(series.array.__arrow_array__(), False)
        return column if column.ordered else replace(column, kind="text")
    if str(arrow) == "string_view":
        series = pd.Series(series.array.__arrow_array__().to_pylist(), dtype=object)
    if dtype.kind == "f":
        series = pd.Series(_numbers(series))
        refuse_rounded_ids(name, series.to_numpy(), number_type(dtype))
    try:
        codes, values = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise DataError(f"Column {name!r} holds lists or other compound values.") from None
    if dtype.kind in "iu":
        order = np.argsort(np.asarray(values))
        lookup = _small(np.append(np.argsort(order), -1), len(order))
        return Column("category", lookup[codes], tuple(values[order].tolist()))
    return coded_labels("text", codes, values.tolist(), False)


def read_dictionary(chunks: Any, declared: bool) -> Column:
    """Read an Arrow dictionary array. Its levels are sorted, unless ordered or `declared`."""
    array, ordered = chunks.unify_dictionaries().combine_chunks(), chunks.type.ordered
    values = _listed(pd.Series(pd.arrays.ArrowExtensionArray(array.dictionary)))
    codes = array.indices.cast("int64").fill_null(-1).to_numpy()
    column = coded_labels("category", codes, values, ordered)
    levels: Any = column.levels
    return column if ordered or declared else column.recoded(tuple(sorted(levels)))


def refuse_rounded_ids(name: str, values: Array, stored: Any) -> None:
    """Refuse labels that were floats too large for every whole number to have its own."""
    limit = 2 ** (np.finfo(stored).nmant + 1)
    if (np.abs(values) >= limit).any():
        raise DataError(
            f"{name!r} has values of {limit:,} or more as {np.dtype(stored).name}, where different "
            "ids round to the same number. Read the ids as text or as integers (dtype='Int64'), "
            "and do no arithmetic on them. If they are distinct, use .astype('category')."
        )


def coded_labels(kind: Kind, codes: Array, values: list[Any], ordered: bool) -> Column:
    """Clean the values that codes stand for, merging those that become equal."""
    labels = ["" if value is pd.NA else clean_label(value) for value in values]
    # NaN, the one value unequal to itself, is not missing to Arrow.
    labels = ["" if label != label else label for label in labels]
    if any(isinstance(label, _DATES) for label in labels) and kind == "text":
        kind = "date"
    if any(not isinstance(label, Real) and label != "" for label in labels):
        labels = [str(label) for label in labels]
    levels: list[Any] = [label for label in dict.fromkeys(labels) if label != ""]
    raw = Column(kind, codes, tuple(labels), ordered)
    column = raw.recoded(tuple(levels if kind == "category" else sorted(levels)))
    return replace(column, values=_small(column.values, len(levels)))


def role_key(role: str) -> str:
    """Return the key of a role among the columns, where its column may also be a predictor."""
    return f"{role}="


@dataclass(frozen=True)
class Columns(Mapping[str, Column]):
    """Named columns at some rows. They are cut to those rows one at a time, when asked for."""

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

    def counts(self) -> Array | None:
        """Return the observations in each row, frequency weight × trials, or None if all are 1.

        A count that is missing is taken as 1.
        """
        found = [
            self[key].values for key in map(role_key, ("freq_weights", "trials")) if key in self
        ]
        known = [np.where(np.isfinite(values), values, 1) for values in found]
        return reduce(np.multiply, known) if known else None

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


def role_values(rows: Columns, role: str) -> Array | None:
    """Return the numbers, or the label codes, of a role that these rows have."""
    return rows[role_key(role)].values if role_key(role) in rows else None
