"""A specification and the caller's data in, a dataset out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.partitioned import is_dask
from glmlogit.blocks.source import MemorySource
from glmlogit.data.columns import Column, Columns, role_values
from glmlogit.data.completed import (
    Completions,
    count_imputed,
    counted_once,
    each_frame,
    is_completed,
    naming_frame,
    refuse_other_rows,
    stacked,
)
from glmlogit.data.dask.partitions import read_partitions
from glmlogit.data.dataset import Dataset, ImputedDataset, in_blocks, take_census
from glmlogit.data.design.factors import response_column
from glmlogit.data.design.schema import Schema, learn_schema
from glmlogit.data.imputed import Imputed
from glmlogit.data.reading.frames import Frame, read_columns
from glmlogit.data.recipe import Recipe, Rows
from glmlogit.data.roles import Roles
from glmlogit.data.rows.groupings import with_groupings
from glmlogit.data.rows.matching import varying_columns
from glmlogit.data.rows.selection import Exclusions, refuse_empty
from glmlogit.data.rows.survey import find_sampling, nest_clusters
from glmlogit.data.specification import (
    Specification,
    check_extent,
    checked_census,
    count_levels,
    dropped_notes,
    make_recipe,
)
from glmlogit.errors import NotDefinedError
from glmlogit.formula.scope import Scope, capture_scope
from glmlogit.formula.terms import Formula


def read_dataset(specification: Specification, data: Any) -> Dataset:
    """Read and check the columns, select the rows, and encode them as blocks."""
    if is_dask(data):
        if specification.roles.groupings:
            raise NotDefinedError(
                "Random effects need all rows in memory, so they cannot be fitted to a Dask "
                "frame. Use cluster= in place of the random term, or fit a sample: "
                "frame.sample(frac=...).compute()."
            )
        return read_partitions(specification, data)
    if is_completed(data):
        return read_completed(specification, data)
    selected = _select(specification, Frame(data))
    return _encode(selected, *_learn(specification, selected, selected.rows))


def learn_recipe(specification: Specification, frame: Frame) -> tuple[Recipe, Columns]:
    """Learn a recipe without making a design, and also return the complete rows."""
    selected = _select(specification, frame)
    if sampling := find_sampling(selected.given, selected.rows, selected.roles):
        sampling.check(selected.roles, selected.rows.n_rows)
    return _learn(specification, selected, selected.rows)[0], selected.rows


def read_by_recipe(recipe: Recipe, data: Any) -> Dataset:
    """Read other rows, or imputations of them, with the levels and knots of an earlier fit."""
    if is_completed(data):
        completions = each_frame(data, lambda frame: read_by_recipe(recipe, frame.native))
        return ImputedDataset.of(completions, None)
    frame, schema = Frame(data), recipe.schema
    roles, given, rows, exclusions = recipe.select(frame, response=True)
    refuse_empty(exclusions)
    rows, recipe = schema.recast(rows), replace(recipe, roles=replace(roles, dependence=None))
    selected = _Selected(
        frame.names, schema.formula, schema.scope, recipe.roles, given, rows, exclusions
    )
    return _encode(selected, recipe, schema.level_codes(rows))


class _Selected(NamedTuple):
    """A frame's columns as `given`, and the `rows` of them that a fit uses."""

    headers: tuple[str, ...]
    formula: Formula
    scope: Scope
    roles: Roles
    given: Columns
    rows: Columns
    exclusions: Exclusions


def _select(specification: Specification, frame: Frame, imputed: bool = False) -> _Selected:
    formula = specification.parse(frame)
    given = nest_clusters(read_columns(frame, formula, specification.roles))
    scope = capture_scope(formula, frame.names, given.n_rows, specification.remembered)
    rows, exclusions = specification.select(formula, scope, given, imputed)
    refuse_empty(exclusions)
    rows, roles = with_groupings(rows, specification.roles)
    return _Selected(frame.names, formula, scope, roles, given, rows, exclusions)


def _select_each(specification: Specification, frames: Sequence[Any]) -> list[_Selected]:
    """Select the rows of each imputation. Frames that no user has seen are read only once."""
    select, roles = partial(_select, specification, imputed=True), specification.roles
    names = roles.named.values()
    # Which matched sets are informative depends on the response, which may have been imputed.
    if roles.groups or not (isinstance(frames, Completions) and frames.agree_in(names)):
        return each_frame(frames, select)
    with naming_frame(0):
        first = select(frames.example)
    return [first._replace(rows=frames.columns(first.rows, k)) for k in range(len(frames))]


def _learn(
    specification: Specification, selected: _Selected, rows: Columns
) -> tuple[Recipe, dict[str, Array]]:
    """Learn a recipe from some rows; also return the factors' values in them."""
    formula, scope = selected.formula, selected.scope
    outcome = specification.outcome(
        formula.response.name, response_column(formula.response, rows, scope)
    )
    earlier, reference = specification.earlier, specification.reference
    kept = earlier.schema.factors if earlier else None
    schema, known = learn_schema(formula, rows, scope, reference, earlier=kept)
    if earlier:
        variables = {n: earlier.schema.variables.get(n, v) for n, v in schema.variables.items()}
        schema, outcome = replace(schema, variables=variables), earlier.outcome
        known = schema.level_codes(schema.recast(rows))
    if specification.roles.groups:
        schema = replace(schema, matched=formula.crossed - varying_columns(rows, formula.crossed))
    weights = role_values(rows, "sampling_weights")
    return make_recipe(
        schema, outcome, selected.roles, 1.0 if weights is None else float(weights.mean())
    ), known


def _encode(selected: _Selected, recipe: Recipe, known: dict[str, Array]) -> Dataset:
    (headers, _, _, _, given, rows, exclusions), outcome = selected, recipe.outcome
    block = recipe.block(rows, known)
    source = in_blocks(outcome.family, block)
    extent = source.reduce(lambda piece: piece.matrix.extent(), np.maximum)
    check_extent(recipe.schema, rows, block, extent)
    census = checked_census(outcome, take_census(outcome.family, block, rows))
    if sampling := find_sampling(given, rows, recipe.roles):
        sampling.check(recipe.roles, len(block))
    kept = replace(_snapshot(recipe.schema, rows, block.matrix, exclusions), sampling=sampling)
    return Dataset(
        recipe,
        source,
        extent,
        census,
        exclusions,
        sampling,
        count_levels(recipe.schema, known, block),
        dropped_notes(recipe, exclusions, lambda n: given[n].levels or given[n].labelled().levels),
        MemorySource([(kept.columns, block)], len(block)),
        (kept, block),
        headers=headers,
        labels=given.index,
        places=rows.rows,
    )


def read_completed(
    specification: Specification, frames: Sequence[Any], recipe: Recipe | None = None
) -> Dataset:
    """Read frames by one recipe, so that a coefficient means the same in each.

    Unless it is given, the recipe is learned from all of them.
    """
    selections, m = _select_each(specification, frames), len(frames)
    for rows in ([one.given for one in selections], [one.rows for one in selections]):
        refuse_other_rows(rows)
    whole, size = stacked([one.rows for one in selections]), selections[0].rows.n_rows
    if recipe is None:
        recipe, known = _learn(specification, selections[0], counted_once(whole, m))
    else:
        known = recipe.schema.level_codes(recipe.schema.recast(whole))
    completions = []
    for k, selected in enumerate(selections):
        own = {name: values[..., k * size : (k + 1) * size] for name, values in known.items()}
        with naming_frame(k):
            completions.append(_encode(selected, recipe, own))
    counts = {name: count_imputed(whole[name], m) for name in selections[0].formula.columns}
    varied = {name: count for name, count in counts.items() if count}
    dataset = ImputedDataset.of(completions, Imputed(m, varied))
    if not (isinstance(frames, Completions) and frames.has_known_gaps()):
        return dataset
    places, gaps = selections[0].rows.places, frames.gaps
    return replace(dataset, gaps={name: np.isin(places, own) for name, own in gaps.items()})


def _snapshot(schema: Schema, rows: Columns, matrix: Matrix, exclusions: Exclusions) -> Rows:
    """Copy the columns, since the caller may change them. Plain numbers are in the design."""
    stored = dict(zip(matrix.dense_columns.tolist(), matrix.dense, strict=True))
    plain, columns = schema.plain_columns(), {}
    for name in rows:
        if name in schema.formula.response.columns and name not in schema.variables:
            continue
        if name in plain:
            columns[name] = Column(rows.whole[name].kind, stored[plain[name]])
            continue
        column = rows[name]
        if name in schema.variables and column.levels is not None:
            column = column.recoded(schema.variables[name].levels or ())
        columns[name] = replace(column, values=column.values.copy())
    index = rows.index.copy(deep=True)
    if not isinstance(rows.rows, np.ndarray) or (rows.rows[1:] > rows.rows[:-1]).all():
        return Rows(Columns(columns, index), index, None, exclusions)
    order = np.argsort(rows.rows)
    return Rows(Columns(columns, index), index[order], np.argsort(order), exclusions)
