"""A formula and a frame in, the rows of a fit out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from glmlogit.blocks.block import Block, block_rows
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.data import guards
from glmlogit.data.columns import Column, Columns, role_values
from glmlogit.data.formula import Formula, capture_scope, parse_formula
from glmlogit.data.frames import Frame
from glmlogit.data.matching import CONCORDANT, informative_sets
from glmlogit.data.outcomes import Outcome
from glmlogit.data.recipe import Recipe, Rows, by_set, response_column
from glmlogit.data.schema import Schema, learn_schema
from glmlogit.data.selection import (
    BROKEN,
    Exclusions,
    Roles,
    read_columns,
    refuse_empty,
    select_rows,
)
from glmlogit.data.survey import Sampling, find_sampling, nest_clusters
from glmlogit.errors import DataError, FormulaError, NotDefinedError, counted, listing
from glmlogit.families.base import Family
from glmlogit.formula.scope import Scope

# The information matrix then takes 3.2 GB.
MAX_PARAMETERS = 20_000


@dataclass(frozen=True)
class Request:
    """What the user asked for. `outcome` learns the response from its name and column."""

    formula: str
    outcome: Callable[[str, Column], Outcome]
    roles: Roles
    reference: Mapping[str, Any] = field(default_factory=dict)
    drop_missing: bool = True
    remembered: Scope = field(default_factory=dict)

    def parse(self, frame: Frame) -> Formula:
        """Read the formula against a frame's columns."""
        if not isinstance(self.formula, str):
            raise FormulaError("The formula must be text, as in logit('passed ~ hours', data=df).")
        reserved = tuple(self.roles.named.values())
        return parse_formula(self.formula, frame.names, reserved, frame.float32())


class Census(NamedTuple):
    """Sums over the rows used, which add across blocks.

    Attributes
    ----------
    nobs
        Rows, each as often as its frequency weight.
    classes, totals
        Single observations in each class, and their weight in the likelihood.
    sets
        Matched sets, each as often as its frequency weight.
    binomial, saturated
        With trials: the log binomial coefficients, and the best log-likelihood without them.
    """

    nobs: float
    classes: Array
    totals: Array
    sets: float
    binomial: float
    saturated: float


def take_census(family: Family, block: Block, rows: Columns) -> Census:
    """Sum up a block and the rows that it was made of."""
    repeats, trials = role_values(rows, "freq_weights"), role_values(rows, "trials")
    totals = classes = family.totals(block)
    if block.weights is not block.counts:
        classes = family.totals(replace(block, weights=block.counts))
    each = np.broadcast_to(1.0, len(block)) if repeats is None else repeats
    sets = 0.0 if block.groups is None else each[block.set_starts()].sum()
    binomial = saturated = 0.0
    if trials is not None:
        share, events = block.response, np.rint(block.response * trials)
        binomial = each @ (gammaln(trials + 1) - gammaln(events + 1) - gammaln(trials - events + 1))
        saturated = block.weighted(xlogy(share, share) + xlogy(1 - share, 1 - share)).sum()
    nobs = len(block) if repeats is None else repeats.sum()
    return Census(nobs, np.rint(classes), totals, sets, binomial, saturated)


@dataclass(frozen=True)
class Dataset:
    """The rows of a fit as blocks, with what is known about them.

    Attributes
    ----------
    level_counts
        For each categorical factor, the single observations at each level.
    notes
        What was dropped from the design, in words.
    pieces
        The variables beside their block: one piece in memory, and many on Dask.
    local
        The labelled rows and their one whole block, if they are in memory.
    lazily
        On Dask, maps a function over frames of the rows used, given its result for no rows.
    """

    recipe: Recipe
    source: Source[Block]
    extent: Array
    census: Census
    exclusions: Exclusions
    sampling: Sampling | None
    level_counts: Mapping[str, Array]
    notes: tuple[str, ...]
    pieces: Source[tuple[Columns, Block]]
    local: tuple[Rows, Block] | None
    lazily: Callable[[Callable[[Any], Any], Any], Any] | None = None

    @property
    def has_offset(self) -> bool:
        """Whether the model has an offset."""
        return self.recipe.roles.offset is not None

    def in_memory(self, purpose: str) -> tuple[Rows, Block]:
        """Return the rows and their block, in one order, for an analysis that needs them all."""
        if self.local is None:
            raise NotDefinedError(
                f"{purpose} would gather every row of the Dask frame in this process, so it does "
                "not run. Use a sample that fits in memory: frame.sample(frac=...).compute()."
            )
        return self.local

    def check_size(self) -> None:
        """Refuse a design that an unpenalised Newton fit cannot serve, before memory is taken."""
        schema, outcome = self.recipe.schema, self.recipe.outcome
        for name, counts in self.level_counts.items():
            guards.refuse_identifier(name, counts)
        guards.refuse_underflow(self.extent, lambda k: schema.columns[k].name)
        size = outcome.family.size(schema.width)
        if size > schema.width + len(outcome.levels) or schema.width == 1:
            guards.refuse_identifier(outcome.name, self.census.classes)
        if size > MAX_PARAMETERS:
            widest = sorted(schema.term_widths.items(), key=lambda item: -item[1])[:3]
            causes = [f"{term} has {counted(width, 'column')}" for term, width in widest]
            causes += [f"{outcome.name} has {len(outcome.levels):,} classes"] * (
                size > schema.width
            )
            raise DataError(
                f"The model has {size:,} parameters, over the {MAX_PARAMETERS:,} of a Newton fit: "
                f"{listing(causes, quote=False)}. Merge levels, or use fit_regularized()."
            )


def in_blocks(family: Family, block: Block) -> MemorySource[Block]:
    """Cut a block into ones that fit the cache."""
    size = block_rows(block.matrix, family.size(block.matrix.width), len(block))
    return MemorySource.of(*block.split(size)) if len(block) > size else MemorySource.of(block)


def read_dataset(request: Request, frame: Frame) -> Dataset:
    """Select, check and encode the rows of a frame in memory."""
    formula = request.parse(frame)
    roles = request.roles
    given = nest_clusters(read_columns(frame, formula, roles))
    scope = capture_scope(formula, frame.names, given.n_rows, request.remembered)
    rows, exclusions = select_rows(given, roles, request.drop_missing)
    refuse_empty(exclusions)
    rows, notes = by_set(rows), []
    response = response_column(formula.response, rows, scope)
    outcome = request.outcome(formula.response.name, response)
    if roles.groups is not None:
        events = outcome.encode(response, rows, None)
        rows, more, dropped = informative_sets(given, rows, events, roles, formula.response, scope)
        refuse_empty(exclusions := exclusions + more)
        notes += concordant_note(dropped)
    schema, known = learn_schema(formula, rows, scope, request.reference)
    recipe = Recipe(checked(outcome.adapt(schema)), outcome, roles, _mean_weight(rows))
    block = recipe.block(rows, known)
    source = in_blocks(outcome.family, block)
    extent = source.reduce(lambda piece: piece.matrix.extent(), np.maximum)
    guards.refuse_overflow(extent, block.matrix, rows, lambda k: recipe.schema.columns[k].name)
    counts = {
        name: np.bincount(known[name], block.counts, len(factor.levels))
        for name, factor in schema.factors.items()
        if factor.levels is not None
    }
    notes += level_notes(recipe, given.whole)
    kept = _snapshot(recipe.schema, rows, block.matrix, exclusions)
    return Dataset(
        recipe,
        source,
        extent,
        checked_census(outcome, take_census(outcome.family, block, rows)),
        exclusions,
        find_sampling(given, rows, roles),
        counts,
        tuple(notes),
        MemorySource([(kept.columns, block)], len(block)),
        (kept, block),
    )


def checked(schema: Schema) -> Schema:
    """Refuse a design without columns."""
    if not schema.width:
        raise FormulaError(f"{schema.formula.text!r} leaves this model nothing to estimate.")
    return schema


def checked_census(outcome: Outcome, census: Census) -> Census:
    """Refuse counts that have no events, or nothing else."""
    if not census.classes.all():
        raise DataError(
            f"{outcome.modelled} gives {counted(census.classes[1], 'event')} in "
            f"{counted(census.classes.sum(), 'trial')}. A fit needs both events and non-events."
        )
    return census


def concordant_note(dropped: Counter[str]) -> list[str]:
    """Report matched sets that were left out."""
    wording = {
        CONCORDANT: "with only cases or only controls",
        BROKEN: "that missing values left without a case or a control",
    }
    return [
        f"Left out {counted(n, 'matched set')} {wording[why]}." for why, n in dropped.items() if n
    ]


def level_notes(recipe: Recipe, given: Mapping[str, Column]) -> list[str]:
    """Report the levels of the given columns that no row of the fit has."""
    used = {name: variable.levels for name, variable in recipe.schema.variables.items()}
    if recipe.schema.formula.response.code is None and len(recipe.outcome.predicted) > 1:
        used[recipe.schema.formula.response.columns[0]] = recipe.outcome.levels
    notes, lost_classes = [], recipe.outcome.absent
    for name, levels in used.items():
        if levels is None:
            continue
        kept, known = set(levels), given[name].levels
        known = given[name].labelled().levels if known is None else known
        if lost := [level for level in known or () if level not in kept]:
            notes.append(f"Dropped level {listing(lost)} of {name}, which no row used has.")
            lost_classes = tuple(
                v for v in lost_classes if v not in lost or name != recipe.outcome.name
            )
    if lost_classes:
        notes.append(
            f"Dropped level {listing(lost_classes)} of {recipe.outcome.name}, which order= names "
            "but no row used has."
        )
    return notes


def _mean_weight(rows: Columns) -> float:
    weights = role_values(rows, "sampling_weights")
    return 1.0 if weights is None else float(weights.mean())


def _snapshot(schema: Schema, rows: Columns, matrix: Matrix, exclusions: Exclusions) -> Rows:
    """Copy the variables away from the caller's frame; those in the design are there already."""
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
