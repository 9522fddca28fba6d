"""A specification and the caller's data in, a dataset out."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Matrix
from glmlogit.blocks.partitioned import is_dask
from glmlogit.blocks.source import MemorySource
from glmlogit.data.columns import Column, Columns, role_values
from glmlogit.data.dask.partitions import read_partitions
from glmlogit.data.dataset import Dataset, in_blocks, take_census
from glmlogit.data.design.factors import response_column
from glmlogit.data.design.schema import Schema, learn_schema
from glmlogit.data.reading.frames import Frame, read_columns
from glmlogit.data.recipe import Rows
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
from glmlogit.formula.scope import capture_scope


def read_dataset(specification: Specification, data: Any) -> Dataset:
    """Read and check the columns, select the rows, and encode them as blocks."""
    if is_dask(data):
        return read_partitions(specification, data)
    frame, roles = Frame(data), specification.roles
    formula = specification.parse(frame)
    given = nest_clusters(read_columns(frame, formula, roles))
    scope = capture_scope(formula, frame.names, given.n_rows, specification.remembered)

    rows, exclusions = specification.select(formula, scope, given)
    refuse_empty(exclusions)

    response = response_column(formula.response, rows, scope)
    outcome = specification.outcome(formula.response.name, response)
    schema, known = learn_schema(formula, rows, scope, specification.reference)
    weights = role_values(rows, "sampling_weights")
    recipe = make_recipe(schema, outcome, roles, 1.0 if weights is None else float(weights.mean()))
    block = recipe.block(rows, known)
    source = in_blocks(outcome.family, block)
    extent = source.reduce(lambda piece: piece.matrix.extent(), np.maximum)
    check_extent(recipe.schema, rows, block, extent)
    census = checked_census(outcome, take_census(outcome.family, block, rows))
    if sampling := find_sampling(given, rows, roles):
        sampling.check(roles, len(block))
    kept = replace(_snapshot(recipe.schema, rows, block.matrix, exclusions), sampling=sampling)
    return Dataset(
        recipe,
        source,
        extent,
        census,
        exclusions,
        sampling,
        count_levels(schema, known, block),
        dropped_notes(recipe, exclusions, lambda n: given[n].levels or given[n].labelled().levels),
        MemorySource([(kept.columns, block)], len(block)),
        (kept, block),
        headers=frame.names,
    )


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
