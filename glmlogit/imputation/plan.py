"""What to impute, by which model and from which columns. Every chain follows one plan."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, role_values
from glmlogit.data.design.factors import response_column
from glmlogit.data.design.schema import Schema, learn_schema
from glmlogit.data.design.shapes import Shape, shape_of
from glmlogit.data.imputed import Imputed
from glmlogit.data.reading.frames import Frame, read_columns, read_roles
from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import nest_clusters
from glmlogit.data.specification import read_formula
from glmlogit.errors import DataError, OptionError, counted, listing
from glmlogit.families.base import Family
from glmlogit.families.binary import Binary
from glmlogit.families.multinomial import Multinomial
from glmlogit.families.ordinal import Ordinal
from glmlogit.formula.expressions import column_expression, written_expression
from glmlogit.formula.scope import capture_scope
from glmlogit.formula.terms import Formula

# A class model with more classes than this would have too many parameters to draw.
MOST_CLASSES = 30
# From this many values, all of them different, a column may be an identifier.
ENOUGH = 10
_MODELS: dict[type, str] = {
    Binary: "logistic regression",
    Multinomial: "multinomial logistic regression",
    Ordinal: "proportional-odds regression",
}


class Target(NamedTuple):
    """A variable with gaps, and its imputation model.

    Attributes
    ----------
    family
        The model of its classes, or None for a number, which gets predictive mean matching.
    values
        In the `observed` rows: its numbers, or the codes of its classes.
    columns, partners
        The design columns that predict it, and those that also do so in a product with the outcome.
    is_outcome
        Whether the outcome is computed from it, and so cannot predict it.
    is_bent
        Whether it enters the formula otherwise than as a plain straight line.
    """

    name: str
    observed: Array
    missing: Array
    family: Family | None
    values: Array
    columns: Array
    partners: Array
    is_outcome: bool
    is_bent: bool

    @property
    def model(self) -> str:
        """Its model in words."""
        return _MODELS[type(self.family)] if self.family else "predictive mean matching"


class Plan(NamedTuple):
    """The columns with their gaps, a schema of all that predicts them, and the targets in turn.

    Design columns are made alike in size by `shift` and `scale`. `classes` are the outcome's, or
    None if it is a number with many values. `clusters` has each row's code, if there are any.
    `places` are the rows' positions in the frame, of which they may be a subset.
    """

    given: Columns
    schema: Schema
    shift: Array
    scale: Array
    classes: tuple[Hashable, ...] | None
    targets: list[Target]
    imputed: Imputed
    clusters: Array | None
    places: Array


def make_plan(
    frame: Frame, text: str, auxiliary: Sequence[str], roles: Roles, m: int, cycles: int
) -> Plan:
    """Read the formula's columns and the others, and choose a model for each that has gaps."""
    formula = read_formula(text, frame, roles)
    if random := formula.random:
        if roles.cluster:
            raise OptionError("A random term already names the groups. Drop it, or drop cluster=.")
        roles = replace(roles, cluster=random[0].grouping[0])
    design = [name for name in (roles.sampling_weights, roles.strata) if name]
    auxiliary = [
        name for name in dict.fromkeys(auxiliary) if name not in (*formula.columns, *design)
    ]
    for name in auxiliary:
        frame.header(name)
    wide = _widened(formula, auxiliary, roles)
    given, places = read_columns(frame, wide, Roles()), _subset(frame, roles)
    given = given if roles.subset is None else given.take(places).assign({})
    scope, gaps = capture_scope(formula, frame.names, given.n_rows, {}), {}
    for name in given:
        _refuse_unfit(name, given[name])
        if (missing := given[name].missing()) is not None:
            if name in design:
                raise DataError(
                    f"{name!r} is part of the design, and must not be missing. Leave those rows "
                    "out."
                )
            gaps[name] = missing
    if not gaps:
        raise DataError(
            f"Nothing is missing in {listing(list(given))}, so there is nothing to impute. Fit the "
            "frame as it is."
        )
    # Any observed values will do to learn levels and knots from.
    start = filled(
        given,
        {
            name: (np.flatnonzero(gap), np.resize(np.flatnonzero(~gap), gap.sum()))
            for name, gap in gaps.items()
        },
    )
    schema, known = learn_schema(wide, start, scope, {})
    columns = schema.matrix(start, known).to_array()
    is_dummy = np.isin(columns, (0, 1)).all(axis=0)
    shift, spread = np.append(0, columns.mean(axis=0)[1:]), columns.std(axis=0)
    response = response_column(formula.response, start, scope).labelled()
    classes = response.levels if len(response.levels or ()) <= MOST_CLASSES else None
    targets = [
        _target(name, given[name], gaps[name], formula, schema)
        for name in sorted(gaps, key=lambda name: gaps[name].sum())
    ]
    counts = {name: int(gap.sum()) for name, gap in gaps.items()}
    crossed = tuple(
        frozenset(name for f in term for name in f.columns)
        for term in formula.terms
        if len(term) > 1
    )
    # With one target, nothing that its model sees ever changes, so one cycle is enough.
    cycles = cycles if len(targets) > 1 else 1
    imputed = Imputed(
        m,
        counts,
        {one.name: one.model for one in targets},
        cycles,
        tuple(given),
        tuple(auxiliary),
        tuple(design),
        crossed,
        roles.cluster,
    )
    return Plan(
        given,
        schema,
        shift,
        np.where(is_dummy | (spread == 0), 1, spread),
        classes,
        targets,
        imputed,
        _clusters(frame, roles, places),
        places,
    )


def _subset(frame: Frame, roles: Roles) -> Array:
    """Check the columns of the design, and return the positions of the rows in any subset."""
    series, index = frame.read([], roles)
    chosen = role_values(Columns(read_roles(series, index, roles), index), "subset")
    return np.arange(len(index)) if chosen is None else np.flatnonzero(chosen == 1)


def _clusters(frame: Frame, roles: Roles, places: Array) -> Array | None:
    own = Roles(cluster=roles.cluster, strata=roles.strata)
    series, index = frame.read([], own)
    codes = role_values(nest_clusters(Columns(read_roles(series, index, own), index)), "cluster")
    return None if codes is None else codes[places].astype(np.intp)


def filled(given: Columns, donors: Mapping[str, tuple[Array, Array]]) -> Columns:
    """Return copies of the columns, in which some rows have the values of others."""
    columns = {name: replace(column, values=column.values.copy()) for name, column in given.items()}
    for name, (rows, sources) in donors.items():
        columns[name].values[rows] = columns[name].values[sources]
    return Columns(columns, given.index)


def _widened(formula: Formula, auxiliary: Sequence[str], roles: Roles) -> Formula:
    """Add the terms that imputation needs: each part of a product, and the further columns."""
    parts = (
        part
        for term in formula.terms
        for size in range(1, len(term) + 1)
        for part in itertools.combinations(term, size)
    )
    terms = {frozenset(term): term for term in parts}
    alone = {factor.columns for factor in formula.factors}
    plain = [
        *(name for name in formula.variables if (name,) not in alone),
        *auxiliary,
        roles.sampling_weights,
    ]
    # The columns that an outcome is computed from predict each other.
    plain += formula.response.columns if len(formula.response.columns) > 1 else ()
    factors = [column_expression(name) for name in plain if name]
    factors += (
        [written_expression(f"C(Q({roles.strata!r}))", [roles.strata])] if roles.strata else []
    )
    terms |= {frozenset([factor]): (factor,) for factor in factors}
    return replace(formula, terms=tuple(sorted(terms.values(), key=len)), intercept=True)


def _refuse_unfit(name: str, column: Column) -> None:
    gaps = column.missing()
    values = column.values if gaps is None else column.values[~gaps]
    if not len(values):
        raise DataError(f"{name!r} has no observed value to impute from. Leave it out.")
    distinct = len(np.unique(values))
    if column.levels is None:
        # Whole numbers that all differ are a measurement only if they are spread out.
        is_serial = (
            distinct == len(values) >= ENOUGH
            and not (values % 1).any()
            and np.ptp(values) < 2 * len(column.values)
        )
        is_id = is_serial and (
            gaps is not None or bool(re.search(r"(?i)id$|^id|seq|no$|number", name))
        )
    else:
        is_id = distinct >= ENOUGH and distinct > len(values) / 2
    if is_id:
        raise DataError(
            f"{name!r} has {distinct:,} different values in {counted(len(values), 'row')}, like an "
            "identifier. It can neither be imputed nor help to impute. Leave it out."
        )


def _target(name: str, column: Column, gaps: Array, formula: Formula, schema: Schema) -> Target:
    observed, own = (
        np.flatnonzero(~gaps),
        [factor for factor in formula.factors if name in factor.columns],
    )
    labels, family = column.take(observed).labelled(), None
    count, shapes = len(labels.levels or ()), set(map(shape_of, own))
    if count > 1 and (count == 2 or column.levels is not None or Shape.CODED in shapes):
        if count > MOST_CLASSES:
            raise DataError(
                f"{name!r} has {count:,} levels, over the {MOST_CLASSES} that can be imputed. "
                "Merge some."
            )
        family = (
            Binary() if count == 2 else Ordinal(count) if column.ordered else Multinomial(count)
        )
    others = (
        frozenset(f.name for f in term if name not in f.columns)
        for term in formula.terms
        if set(term) & set(own)
    )
    partners = set(filter(None, others))
    factors = [frozenset(part.factor.name for part in one.parts) for one in schema.columns]
    reads = [
        any(name in part.factor.expression.columns for part in one.parts) for one in schema.columns
    ]
    is_bent = bool(partners) or not all(shape.is_straight for shape in shapes)
    values = labels.values.astype(np.intp) if family else column.values[observed] * 1.0
    chosen = np.flatnonzero([one in partners for one in factors])
    return Target(
        name,
        observed,
        np.flatnonzero(gaps),
        family,
        values,
        np.flatnonzero(~np.array(reads)),
        chosen,
        name in formula.response.columns,
        is_bent,
    )
