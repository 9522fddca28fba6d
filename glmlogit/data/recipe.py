"""A recipe: what a fit learned about turning rows into a block."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns, role_values
from glmlogit.data.design.factors import response_column
from glmlogit.data.design.layout import Layout
from glmlogit.data.design.outcomes import Outcome
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.witness import without_witnesses
from glmlogit.data.labels import Wording
from glmlogit.data.reading.frames import Frame, read_columns
from glmlogit.data.roles import Roles, role_key
from glmlogit.data.rows.groupings import group_codes, with_groupings
from glmlogit.data.rows.matching import whole_sets
from glmlogit.data.rows.replicates import replicate_factors
from glmlogit.data.rows.selection import Exclusions, select_rows
from glmlogit.data.rows.survey import Sampling, find_sampling, nest_clusters


@dataclass(frozen=True)
class Rows:
    """The complete rows of some data, with their `positions` in the `index` of all its rows.

    `sampling` says how they were drawn, if by a survey or in clusters.
    """

    columns: Columns
    index: pd.Index
    positions: Array | None
    exclusions: Exclusions
    sampling: Sampling | None = None

    def spread(self, values: Array) -> Array:
        """Return values, with rows on the last axis, in the order of `index` with NaN between."""
        if self.positions is None:
            return values
        spread = np.full((*values.shape[:-1], len(self.index)), np.nan)
        spread[..., self.positions] = values
        return spread


@dataclass(frozen=True)
class Recipe:
    """How to encode predictors, response and roles. `weight_scale` divides sampling weights."""

    schema: Schema
    outcome: Outcome
    roles: Roles
    weight_scale: float = 1.0
    wording: Wording = field(default_factory=Wording)

    @cached_property
    def layout(self) -> Layout:
        """The meaning of each parameter."""
        layout, effects = self.outcome.layout(self.schema), self.schema.random_effects
        return replace(layout, effects=effects) if effects else layout

    @property
    def names(self) -> set[str]:
        """All that may get a label: columns, expressions, the response and the roles' columns."""
        schema = self.schema
        return {*schema.variables, *schema.factors, self.outcome.name, *self.roles.named.values()}

    def reads(self, *, response: bool = False) -> tuple[tuple[str, ...], Roles]:
        """Return the formula's columns and the roles that are read from new data."""
        formula = self.schema.formula
        if not response:
            return formula.variables, Roles(offset=self.roles.offset, groups=self.roles.groups)
        return formula.columns, self.roles

    def select(self, frame: Frame, response: bool) -> tuple[Roles, Columns, Columns, Exclusions]:
        """Return the roles and columns of new data, their complete rows, and what was left out."""
        roles = self.reads(response=response)[1].within(frame.names)
        columns = nest_clusters(read_columns(frame, self.schema.formula, roles, response))
        # Data that lie wholly outside the subset, as held-out rows do, were chosen on purpose.
        if roles.subset and not (columns[role_key("subset")].values == 1).any():
            roles = replace(roles, subset=None)
            kept = {key: columns[key] for key in columns if key != role_key("subset")}
            columns = Columns(kept, columns.index)
        rows, exclusions = select_rows(columns, roles)
        if roles.groups is not None:
            rows, exclusions = whole_sets(columns, rows, exclusions)
        rows, roles = with_groupings(rows, roles)
        return roles, columns, rows, exclusions

    def without_rows(self) -> Recipe:
        """Return it without the sample of rows by which it checks the user's functions."""
        return replace(
            self, schema=replace(self.schema, scope=without_witnesses(self.schema.scope))
        )

    def read(self, data: Any, *, response: bool = False) -> Rows:
        """Read new data: the predictors and, on request, the response and its weights too."""
        roles, columns, rows, exclusions = self.select(Frame(data), response)
        assert not isinstance(rows.rows, slice)
        sampling = find_sampling(columns, rows, roles) if rows.n_rows else None
        return Rows(self.schema.recast(rows), columns.index, rows.rows, exclusions, sampling)

    def predictors(self, rows: Columns, known: Mapping[str, Array] | None = None) -> Block:
        """Return a block without response or weights."""
        offset, groups = role_values(rows, "offset"), role_values(rows, "groups")
        matrix, random = self.schema.matrix(rows, known), self.schema.random_columns(rows, known)
        response = np.broadcast_to(0, len(matrix))
        return Block(matrix, response, offset=offset, groups=groups, random=random)

    def block(self, rows: Columns, known: Mapping[str, Array] | None = None) -> Block:
        """Return the whole block."""
        column = response_column(self.schema.formula.response, rows, self.schema.scope)
        response = self.outcome.encode(column, rows, role_values(rows, "trials"))
        block = replace(self.predictors(rows, known), response=response)
        return with_design(block, rows, self.roles, self.weight_scale)


def with_design(block: Block, rows: Columns, roles: Roles, weight_scale: float) -> Block:
    """Give a block its rows' weights and counts, and their place in any design."""
    weights = counts = rows.counts()
    if (sampling := role_values(rows, "sampling_weights")) is not None:
        weights = sampling / weight_scale * (1 if counts is None else counts)
    return replace(
        block,
        weights=weights,
        counts=counts,
        clusters=role_values(rows, "cluster"),
        second_clusters=role_values(rows, "second_cluster"),
        strata=role_values(rows, "strata"),
        trials=role_values(rows, "trials"),
        times=role_values(rows, "time"),
        groupings=group_codes(rows, roles),
        replicates=replicate_factors(rows, roles),
    )
