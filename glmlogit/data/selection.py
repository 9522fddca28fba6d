"""Which rows a fit uses, and why it leaves the others out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import by_column
from glmlogit.data import guards
from glmlogit.data.columns import Column, Columns, read_column, read_labels, role_key
from glmlogit.data.frames import Frame
from glmlogit.errors import DataError, OptionError, counted, listing


@dataclass(frozen=True)
class Roles:
    """The columns that play a part outside the formula."""

    trials: str | None = None
    offset: str | None = None
    freq_weights: str | None = None
    sampling_weights: str | None = None
    cluster: str | None = None
    strata: str | None = None
    subset: str | None = None
    groups: str | None = None

    def __post_init__(self) -> None:
        for role, name in self.named.items():
            if not isinstance(name, str):
                raise OptionError(
                    f"{role}= takes the name of a column of data=, not {type(name).__name__}. Add "
                    "the values to the data, so that they stay with their rows."
                )

    @property
    def named(self) -> dict[str, str]:
        """The column of each role that has one."""
        pairs = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {role: name for role, name in pairs if name is not None}

    @property
    def is_survey(self) -> bool:
        """Whether inference rests on a sampling design."""
        return self.sampling_weights is not None or self.strata is not None


@dataclass(frozen=True)
class Exclusions:
    """The rows that were given, and those left out, each under the first reason that applies.

    `missing` counts the missing values of each column within the subset; a row may have several.
    """

    given: int
    reasons: Mapping[str, int]
    missing: Mapping[str, int]

    def __add__(self, other: Exclusions) -> Exclusions:
        def merged(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
            return {key: first.get(key, 0) + second.get(key, 0) for key in {**first, **second}}

        reasons, missing = merged(self.reasons, other.reasons), merged(self.missing, other.missing)
        return Exclusions(self.given + other.given, reasons, missing)

    @property
    def count(self) -> int:
        """The number of rows left out."""
        return sum(self.reasons.values())

    def __str__(self) -> str:
        by_column = [f"{name}: {count:,}" for name, count in self.missing.items() if count]
        detail = {MISSING: f" ({listing(by_column, 8, quote=False)})"}
        reasons = self.reasons.items()
        return "; ".join(f"{n:,} {why}{detail.get(why, '')}" for why, n in reasons if n) or "none"


MISSING = "with missing values"


def read_columns(frame: Frame, names: Iterable[str], roles: Roles) -> Columns:
    """Read the formula's columns and those of the roles."""
    names = list(names)
    floats = frame.floats(names)
    others = [name for name in names if name not in floats]
    series, index = frame.read(dict.fromkeys([*others, *roles.named.values()]))
    columns = {
        name: Column("number", floats[name]) if name in floats else read_column(name, series[name])
        for name in names
    }
    for name, column in columns.items():
        guards.refuse_dates(name, column)
    for role, name in roles.named.items():
        if role in ("cluster", "strata", "groups"):
            columns[role_key(role)] = column = read_labels(name, series[name])
            guards.refuse_case_twins(name, column)
        else:
            columns[role_key(role)] = _numbers(role, name, read_column(name, series[name]), index)
    return Columns(columns, index)


def _numbers(role: str, name: str, column: Column, index: object) -> Column:
    if column.levels is not None:
        wanted = "True or False" if role == "subset" else "numbers"
        raise DataError(
            f"{role}= needs {wanted}, but {name!r} holds {column.kind}: "
            f"{listing(column.levels, 4)}."
        )
    values = column.values * 1.0
    whole = np.rint(values)
    if role == "subset":
        bad, rule = (values != 0) & (values != 1), "True or False"
    elif role == "offset":
        return Column("number", values)
    elif role == "sampling_weights":
        bad, rule = values < 0, "zero or more"
    else:
        with np.errstate(invalid="ignore"):
            bad, rule = (values < 0) | (np.abs(values - whole) > 1e-6), "whole counts"
        rule += " (survey or propensity weights are sampling_weights=)" * (role == "freq_weights")
    bad &= ~np.isnan(values)
    if bad.any():
        raise DataError(
            f"{role}= must be {rule}, but {name!r} is {listing(values[bad].tolist(), 4)} in "
            f"{Columns({}, index).where(bad)}."
        )
    return Column("number", values if role == "sampling_weights" else whole)


def _scan(columns: Columns, key: str) -> tuple[Array | None, bool]:
    """Return which values of a column are missing, and whether any may be too large."""
    column = columns[key]
    if column.values.dtype.kind != "f":
        return column.missing(), False
    # One pass settles the usual case: a sum of squares is modest only if every value is.
    with np.errstate(all="ignore"):
        if float(np.dot(column.values, column.values)) < guards.LARGEST**2:
            return None, False
    return column.missing(), True


def select_rows(columns: Columns, roles: Roles, drop: bool = True) -> tuple[Columns, Exclusions]:
    """Keep the complete rows of the subset that have any weight."""
    names = {key: key for key in columns} | {role_key(r): n for r, n in roles.named.items()}
    found = by_column(partial(_scan, columns), list(columns), columns.n_rows)
    scans = dict(zip(columns, found, strict=True))
    left_out, reasons = np.zeros(columns.n_rows, bool), {}

    def exclude(reason: str, rows: Array) -> None:
        reasons[reason] = int(np.count_nonzero(rows & ~left_out))
        left_out[rows] = True

    if roles.subset is not None:
        exclude("outside the subset", columns[role_key("subset")].values == 0)
    gaps = {key: gap & ~left_out for key, (gap, _) in scans.items() if gap is not None}
    missing = {names[key]: int(gaps[key].sum()) if key in gaps else 0 for key in columns}
    if any(missing.values()):
        incomplete = np.logical_or.reduce(list(gaps.values()))
        if not drop:
            counts = [f"{name!r} ({count:,})" for name, count in missing.items() if count]
            raise DataError(
                f"Values are missing in {listing(counts, 8, quote=False)}: "
                f"{columns.where(incomplete)}. Use missing='drop' to leave those rows out."
            )
        exclude(MISSING, incomplete)
    for role in ("freq_weights", "sampling_weights", "trials"):
        if role in roles.named:
            exclude(f"with {roles.named[role]} = 0", columns[role_key(role)].values == 0)
    rows = columns.take(np.flatnonzero(~left_out)) if any(reasons.values()) else columns
    for key, (_, suspect) in scans.items():
        if suspect:
            guards.refuse_undefined(names[key], rows[key].values.astype(float, copy=False), rows)
    return rows, Exclusions(columns.n_rows, reasons, missing)


def refuse_empty(exclusions: Exclusions) -> None:
    """Refuse to go on without rows."""
    if exclusions.count == exclusions.given:
        why = f" Left out: {exclusions}." if exclusions.given else ""
        raise DataError(f"No rows are left to use, of {counted(exclusions.given, 'row')}.{why}")
