"""Columns to describe rather than to model. Each keeps its own missing values."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.columns import FEW_OBSERVATIONS, Column, Columns, is_identifier, role_values
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.factors import QuantileGroup
from glmlogit.data.labels import in_band_order, in_code_order
from glmlogit.data.reading import guards
from glmlogit.data.reading.dtypes import read_column
from glmlogit.data.reading.frames import Frame, read_roles
from glmlogit.data.recipe import with_design
from glmlogit.data.roles import Roles
from glmlogit.data.rows.selection import refuse_empty, select_rows
from glmlogit.data.rows.survey import Sampling, find_sampling, nest_clusters
from glmlogit.errors import DataError, NotDefinedError, listing
from glmlogit.families.binary import single_trials
from glmlogit.formula.decimals import unwidened, were_float32

# A column with more levels than this is an identifier or free text, whose values must not be
# listed.
MOST_LEVELS = 60
# So may be one with more levels than this, since a person can have many rows.
MANY_LEVELS = 20


class Variables(NamedTuple):
    """Some columns, and a block without a design that says how their rows were drawn.

    Where several rows make one independent unit that is no cluster, `units` has each row's unit,
    and `copies` how often that unit occurred. `identifiers` are the columns that were left out.
    """

    columns: dict[str, Column]
    block: Block
    sampling: Sampling | None
    roles: Roles
    units: Array | None = None
    copies: Array | None = None
    identifiers: tuple[str, ...] = ()

    def in_groups(self, name: str, groups: Mapping[Hashable, QuantileGroup]) -> Variables:
        """Replace the numbers of one column by the quantile groups that they lie in."""
        values = self.columns[name].values
        codes = np.searchsorted([group.high for group in groups.values()], values)
        column = Column("category", np.where(np.isnan(values), -1, codes), tuple(groups), True)
        return self._replace(columns=self.columns | {name: column})


def read_variables(
    frame: Frame,
    names: Sequence[str],
    categorical: Collection[str],
    roles: Roles,
    optional: Collection[str] = (),
) -> Variables:
    """Read the rows of the subset that have a weight and a place in the design.

    Of the `optional` columns, those that seem to identify people are left out.
    """
    series, index = frame.read(names, roles)
    given = nest_clusters(Columns(read_roles(series, index, roles), index))
    rows, exclusions = select_rows(given, roles)
    refuse_empty(exclusions)
    if sampling := find_sampling(given, rows, roles):
        sampling.check(roles, rows.n_rows)
    columns, identifiers = {}, []
    for name in names:
        column = _column_at(frame, name, series[name], rows.rows)
        if column.levels is None:
            rows.refuse_undefined(
                name, np.nan_to_num(column.values * 1.0, posinf=np.inf, neginf=-np.inf)
            )
        else:
            if name not in categorical:
                guards.refuse_disguised(name, column.take(column.values >= 0).labelled())
            if name in optional and may_identify(column, rows.counts(), is_modelled=False):
                identifiers.append(name)
                continue
            guards.refuse_case_twins(name, column)
        columns[name] = column
    empty = Block(Matrix.of(np.zeros((rows.n_rows, 0))), np.zeros(rows.n_rows))
    weights = role_values(rows, "sampling_weights")
    return Variables(
        columns,
        with_design(empty, rows, roles, 1.0 if weights is None else weights.mean()),
        sampling,
        roles,
        identifiers=tuple(identifiers),
    )


def _column_at(frame: Frame, name: str, series: Any, places: Array | slice | None) -> Column:
    column = in_code_order(read_column(name, series), frame.value_labels(name))
    column = column if places is None else column.take(places)
    guards.refuse_dates(name, column)
    return (
        replace(column, values=unwidened(column.values)) if were_float32(column.values) else column
    )


def column_named(text: str, columns: Collection[str]) -> str:
    """Return the column that a user's text names, which may be wrapped in C()."""
    return text if text in columns else re.sub(r"^C\(`?(.*?)`?\)$", r"\1", text)


def other_columns(dataset: Dataset, names: Sequence[str], purpose: str) -> list[dict[str, Column]]:
    """Return columns outside the formula in the rows of a fit, once for each imputation."""
    if not names:
        return [{} for _ in dataset.each]
    dataset.example.in_memory(purpose)
    if dataset.origin is None:
        raise NotDefinedError(
            f"{purpose} cannot find {listing(list(names))}. A result keeps only the model's own "
            "columns if it was pickled, or comes from a lazy frame or from new data. Fit the "
            "model to a frame in memory, or use glmlogit.describe(data)."
        )
    found = []
    for frame, one in zip(dataset.origin.frames(dataset, names), dataset.each, strict=False):
        series = frame.read(names, Roles())[0]
        found.append({name: _column_at(frame, name, series[name], one.places) for name in names})
        for name, column in found[-1].items():
            if column.levels is not None:
                guards.refuse_case_twins(name, column)
            elif np.isinf(column.values).any():
                raise DataError(f"{name!r} has infinite values. Correct them, or set them to NaN.")
    return found if len(found) > 1 else found * len(dataset.each)


def fitted_variables(dataset: Dataset, others: Mapping[str, Column] | None = None) -> Variables:
    """Return the response, the predictors and any `others` in a fit's rows, as observed."""
    (rows, whole), recipe = dataset.example.in_memory("describe()"), dataset.recipe
    block, owners = single_trials(whole)
    response = Column("category", block.response.astype(np.intp), recipe.outcome.levels)
    if recipe.outcome.is_fraction:
        block, owners, response = whole, np.arange(len(whole)), Column("number", whole.response)
    columns = {recipe.outcome.name: response} | {
        name: rows.columns[name].take(owners) for name in recipe.schema.variables
    }
    columns |= {name: column.take(owners) for name, column in (others or {}).items()}
    for name, gaps in (dataset.gaps or {}).items():
        shown = recipe.outcome.name if name in recipe.schema.formula.response.columns else name
        if (column := columns.get(shown)) is not None:
            values = np.where(gaps[owners], np.nan if column.levels is None else -1, column.values)
            columns[shown] = replace(column, values=values)
    sampling = dataset.sampling
    # A matched set is one unit. So, under a design, is a row of counts, which was split above.
    if block.clusters is None and (
        block.groups is not None or (sampling and whole.trials is not None)
    ):
        units = owners if block.groups is None else block.groups
        return Variables(columns, block, dataset.drawn, recipe.roles, units, whole.copies()[owners])
    return Variables(columns, block, sampling, recipe.roles)


def names_rows(dataset: Dataset, levels: Sized) -> bool:
    """Whether the levels of a model's factor would name single people, if they were listed."""
    count = dataset.census.classes.sum()
    # A row of trials is a group, such as a hospital or the animals at one dose.
    rows = count if dataset.recipe.roles.trials else dataset.source.n_rows
    return is_identifier(levels, count, rows)


def may_identify(column: Column, counts: Array | None, is_modelled: bool = True) -> bool:
    """Whether labels seem to be names or ids, including those of people with several rows each.

    Many large levels are taken for groups only if they are ordered, or the user modelled them.
    """
    if column.levels is None:
        return False
    known = column.values >= 0
    sizes = column.take(known).labelled().counts(None if counts is None else counts[known])
    if len(sizes) > MANY_LEVELS:
        are_groups = (is_modelled or column.ordered) and np.median(sizes) >= FEW_OBSERVATIONS
        return len(sizes) > MOST_LEVELS or not are_groups
    return bool(is_identifier(sizes, sizes.sum(), known.sum()))


def as_levels(name: str, column: Column) -> Column:
    """Return a column as categories, refusing one that would list single rows."""
    column = column.labelled()
    if len(column.levels or ()) > MOST_LEVELS:
        raise DataError(
            f"{name!r} has {len(column.levels or ()):,} different values, too many for categories. "
            "If it is an identifier, leave it out; otherwise group its values."
        )
    bands = in_band_order(column.levels or ()) if column.kind == "text" else None
    return column.recoded(bands) if bands else column


def holds_codes(column: Column, named: Collection[Hashable]) -> bool:
    """Whether a column is labels, or numbers that are all 0 or 1 or all among those `named`."""
    if column.levels is not None:
        return True
    values = column.values[~np.isnan(column.values * 1.0)]
    codes = [code for code in named if isinstance(code, Real)]
    return bool(
        len(values)
        and (np.isin(values, (0, 1)).all() or np.isin(values, np.array(codes, float)).all())
    )
