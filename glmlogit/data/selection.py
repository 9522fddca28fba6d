"""Which rows a fit uses, and why it leaves the others out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import by_column
from glmlogit.data import guards
from glmlogit.data.columns import Column, Columns, role_key
from glmlogit.data.formula import Formula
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


MISSING = "with missing values"
BROKEN = "in matched sets that missing values left without a case or a control"


@dataclass(frozen=True)
class Exclusions:
    """The observations that were given, and those left out under the first reason that applies.

    A row holds as many observations as its frequency weight times its trials; where one of those
    is missing, it counts as 1.

    Attributes
    ----------
    given, reasons
        The observations in all, and those left out for each reason.
    lacking
        For each column, the observations of the subset that lack it. One may lack several.
    given_rows, rows, missing
        The same three, counted in rows.
    """

    given: int
    reasons: Mapping[str, int]
    lacking: Mapping[str, int]
    given_rows: int
    rows: Mapping[str, int]
    missing: Mapping[str, int]

    def __add__(self, other: Exclusions) -> Exclusions:
        def merged(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
            return {key: first.get(key, 0) + second.get(key, 0) for key in {**first, **second}}

        return Exclusions(
            self.given + other.given,
            merged(self.reasons, other.reasons),
            merged(self.lacking, other.lacking),
            self.given_rows + other.given_rows,
            merged(self.rows, other.rows),
            merged(self.missing, other.missing),
        )

    @classmethod
    def of(cls, columns: Columns, masks: Mapping[str, Array]) -> Exclusions:
        """Count the rows that each reason leaves out, among rows already counted as given."""
        counts = columns.counts()
        reasons = {why: _total(counts, mask) for why, mask in masks.items()}
        return cls(0, reasons, {}, 0, {why: _total(None, mask) for why, mask in masks.items()}, {})

    @property
    def count(self) -> int:
        """The number of observations left out."""
        return sum(self.reasons.values())

    @property
    def lost(self) -> int:
        """The observations that missing values cost, with the matched sets that they broke up."""
        return self.reasons.get(MISSING, 0) + self.reasons.get(BROKEN, 0)

    @property
    def rows_used(self) -> int:
        """The number of rows that are left."""
        return self.given_rows - sum(self.rows.values())

    @property
    def unit(self) -> str:
        """The noun for what is counted: "row", unless rows hold several observations."""
        same = (self.given, self.reasons) == (self.given_rows, self.rows)
        return "row" if same else "observation"

    def __str__(self) -> str:
        by_column = [f"{name}: {count:,}" for name, count in self.missing.items() if count]
        parts = []
        for why, rows in self.rows.items():
            detail = f" ({listing(by_column, 8, quote=False)})" if why == MISSING else ""
            if self.reasons[why] not in (0, rows):
                detail += f", holding {counted(self.reasons[why], 'observation')}"
            if rows:
                parts.append(f"{rows:,} {why}{detail}")
        return "; ".join(parts) or "none"


def _total(counts: Array | None, mask: Array) -> int:
    return int(np.count_nonzero(mask) if counts is None else counts.sum(where=mask))


def read_columns(frame: Frame, formula: Formula, roles: Roles, response: bool = True) -> Columns:
    """Read the formula's columns, perhaps without the response's, and those of the roles."""
    names = formula.columns if response else formula.variables
    labelled = {r: n for r, n in roles.named.items() if r in ("cluster", "strata", "groups")}
    numeric = [name for role, name in roles.named.items() if role not in labelled]
    wanted = list(dict.fromkeys([*names, *numeric]))
    values, labels, index = frame.read(wanted, list(labelled.values()), formula.identifiers)
    columns = {name: values[name] for name in names}
    for name, column in columns.items():
        guards.refuse_dates(name, column)
    for role, name in roles.named.items():
        if role in labelled:
            guards.refuse_case_twins(name, labels[name])
        column = labels[name] if role in labelled else _numbers(role, name, values[name], index)
        columns[role_key(role)] = column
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
    left_out, masks = np.zeros(columns.n_rows, bool), {}

    def exclude(reason: str, rows: Array) -> None:
        masks[reason] = rows & ~left_out
        left_out[rows] = True

    if roles.subset is not None:
        exclude("outside the subset", columns[role_key("subset")].values == 0)
    gaps = {key: gap & ~left_out for key, (gap, _) in scans.items() if gap is not None}
    if incomplete := {names[key]: gap for key, gap in gaps.items() if gap.any()}:
        anywhere = np.logical_or.reduce(list(incomplete.values()))
        if not drop:
            shown = [f"{name!r} ({gap.sum():,})" for name, gap in incomplete.items()]
            raise DataError(
                f"Values are missing in {listing(shown, 8, quote=False)}: "
                f"{columns.where(anywhere)}. Use missing='drop' to leave those rows out."
            )
        exclude(MISSING, anywhere)
    for role in ("freq_weights", "sampling_weights", "trials"):
        if role in roles.named:
            exclude(f"with {roles.named[role]} = 0", columns[role_key(role)].values == 0)
    rows = columns.take(np.flatnonzero(~left_out)) if left_out.any() else columns
    for key, (_, suspect) in scans.items():
        if suspect:
            guards.refuse_undefined(names[key], rows[key].values.astype(float, copy=False), rows)
    counts = columns.counts()
    lacking, missing = (
        {names[key]: _total(each, gaps[key]) if key in gaps else 0 for key in columns}
        for each in (counts, None)
    )
    given = columns.n_rows if counts is None else int(counts.sum())
    everything = Exclusions(given, {}, lacking, columns.n_rows, {}, missing)
    return rows, everything + Exclusions.of(columns, masks)


def refuse_empty(exclusions: Exclusions) -> None:
    """Refuse to go on without rows."""
    if not exclusions.rows_used:
        given = exclusions.given_rows
        why = f" Left out: {exclusions}." if given else ""
        raise DataError(f"No rows are left to use, of {counted(given, 'row')}.{why}")
