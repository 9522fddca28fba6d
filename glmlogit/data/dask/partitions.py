"""A dataset whose blocks are made from a Dask frame's partitions, anew in every pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block, block_rows
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.partitioned import DaskSource, map_frame
from glmlogit.blocks.source import Source, add
from glmlogit.data.bounds import spans_of, widest
from glmlogit.data.columns import Column, Columns
from glmlogit.data.dask.first_pass import Findings, FirstPass, Seen, checksum, hashed, totalled
from glmlogit.data.dataset import MAX_PARAMETERS, Census, Dataset, take_census
from glmlogit.data.design.factors import response_column
from glmlogit.data.design.schema import learn_schema
from glmlogit.data.reading import guards
from glmlogit.data.reading.dtypes import read_labels
from glmlogit.data.reading.frames import Frame
from glmlogit.data.recipe import Recipe
from glmlogit.data.roles import Roles, role_key
from glmlogit.data.rows.selection import refuse_empty, summed
from glmlogit.data.rows.survey import Sampling
from glmlogit.data.specification import (
    Specification,
    check_extent,
    checked_census,
    count_levels,
    dropped_notes,
    make_recipe,
)
from glmlogit.engine.basis import pilot_rows
from glmlogit.errors import DataError
from glmlogit.formula.decimals import STRETCH
from glmlogit.formula.scope import capture_scope

_SET_KEY = "glmlogit set"


def _numbered(number: int, partition: pd.DataFrame) -> list[tuple[int, pd.DataFrame]]:
    return [(number, partition)]


def select_columns(data: Any, names: tuple[str, ...], groups: str | None) -> Any:
    """Select these columns, so that no other is read, and bring each matched set together."""
    header = Frame(data._meta).header
    frame = data[list(dict.fromkeys(map(header, names)))]
    if groups is None or frame.npartitions == 1:
        return frame
    # Dask's optimiser joins neighbouring files, differently for each choice of columns. Sets that
    # are whole in the partitions as they stand are whole however those are joined.
    labels = frame[[header(groups)]].simplify().to_delayed(optimize_graph=False)
    ranges = sorted(DaskSource(labels, _numbered).reduce(partial(_label_range, groups)))
    if all(ranges[k][1] < ranges[k + 1][0] for k in range(len(ranges) - 1)):
        return frame
    keyed = map_frame(frame, partial(_with_key, groups), frame._meta.assign(**{_SET_KEY: 0}))
    return keyed.shuffle(_SET_KEY).drop(columns=_SET_KEY)


def _set_labels(groups: str, partition: pd.DataFrame) -> Column:
    return read_labels(groups, partition[Frame(partition).header(groups)]).labelled()


def _label_range(groups: str, item: tuple[int, pd.DataFrame]) -> list[tuple[Any, Any]]:
    levels: Any = _set_labels(groups, item[1]).levels
    return [(min(levels), max(levels))] if levels else []


def _with_key(groups: str, partition: pd.DataFrame) -> pd.DataFrame:
    # The key is of the cleaned label, so that "a" and "a " go to the same partition.
    column = _set_labels(groups, partition)
    return partition.assign(**{_SET_KEY: hashed(column)})


@dataclass(frozen=True)
class _Tallied(Column):
    """Stands in for the whole response: one row for each value, and its count over all rows."""

    tally: Array = field(default_factory=lambda: np.zeros(0))

    def counts(self, weights: Array | None = None) -> Array:
        return self.tally


@dataclass(frozen=True)
class _DesignCodes:
    """Codes for strata and clusters that hold across partitions."""

    strata: pd.Index
    clusters: pd.Index
    pairs: Array
    # The units in each stratum: all that were drawn, and those with rows in use.
    drawn: Array
    present: Array

    def sampling(self, rows: Source[Columns], roles: Roles) -> Sampling:
        home = self.pairs // len(self.clusters) if roles.cluster else None
        names = tuple(self.strata) if roles.strata else None
        sampling = Sampling.of(self.drawn, self.present, home, names, rows, rows, roles)
        sampling.check(roles, rows.n_rows)
        return sampling

    def coded(self, rows: Columns) -> Columns:
        codes = {"strata": np.zeros(rows.n_rows, np.intp)}
        for role, known in (("strata", self.strata), ("cluster", self.clusters)):
            if (column := rows.get(role_key(role))) is not None:
                codes[role] = known.get_indexer(pd.Index(column.levels, object))[column.values]
        if "cluster" in codes:
            pairs = codes["strata"] * len(self.clusters) + codes["cluster"]
            codes["cluster"] = np.searchsorted(self.pairs, pairs)
        if (column := rows.get(role_key("second_cluster"))) is not None:
            codes["second_cluster"] = hashed(column)
        present = {role_key(role): Column("number", values) for role, values in codes.items()}
        return rows.assign({key: column for key, column in present.items() if key in rows})


def _unchanged(given: Columns, seen: Collection[Seen]) -> Columns:
    """Return a partition's columns, which must be among those that the model was set up with."""
    if checksum(given) not in [one.checksum for one in seen]:
        raise DataError(
            "The Dask frame has changed since the model was set up, as when its files are "
            "rewritten. Set the model up again."
        )
    return given


@dataclass(frozen=True)
class _Encoder:
    """The task that turns a partition into pieces: a few thousand rows beside their block."""

    first_pass: FirstPass
    recipe: Recipe
    seen: Mapping[int, Seen]
    codes: _DesignCodes | None
    piece_rows: int

    def __call__(self, number: int, partition: pd.DataFrame) -> Iterator[tuple[Columns, Block]]:
        seen = self.seen[number]
        rows = _unchanged(self.first_pass.read(partition, seen.clean), [seen])
        rows = rows if seen.is_whole else self.first_pass.rows_used(rows)
        if not rows.n_rows:
            return
        rows = self.recipe.schema.recast(rows if self.codes is None else self.codes.coded(rows))
        cuts = np.append(np.arange(0, rows.n_rows, self.piece_rows), rows.n_rows)
        if (sets := rows.get(role_key("groups"))) is not None:
            cuts = np.unique(np.searchsorted(sets.values, np.append(sets.values, np.inf)[cuts]))
            # The sample joins partitions, so each one's sets need codes of their own.
            distinct = Column("number", sets.values + (np.int64(number) << 32))
            rows = rows.assign({role_key("groups"): distinct})
        for start, stop in pairwise(cuts.tolist()):
            piece = rows.take(slice(start, stop))
            yield piece, self.recipe.block(piece)

    def blocks(self, number: int, partition: pd.DataFrame) -> Iterator[Block]:
        return (block for _, block in self(number, partition))

    def lazily(
        self, frame: Any, pieces: Source[Any], function: Callable[[pd.DataFrame], Any], empty: Any
    ) -> Any:
        """Apply a function to the rows of each partition that the fit uses."""
        # Where Dask joined files, these partitions are not the fit's, and one pass checks them all.
        if is_joined := frame.npartitions != len(self.seen):
            pieces.reduce(len)
        return map_frame(frame, partial(self._apply, function, is_joined), empty)

    def _apply(
        self, function: Callable[[pd.DataFrame], Any], is_checked: bool, partition: pd.DataFrame
    ) -> Any:
        given = self.first_pass.read(partition)
        given = given if is_checked else _unchanged(given, self.seen.values())
        used = self.first_pass.rows_used(given).rows
        return function(
            partition.iloc[np.sort(used)] if isinstance(used, np.ndarray) else partition
        )


def _recipe(first_pass: FirstPass, found: Findings, examples: Columns) -> Recipe:
    """Learn from the example rows what a fit in memory learns from all."""
    asked, formula, scope = first_pass.specification, first_pass.formula, first_pass.scope
    response = response_column(formula.response, examples, scope).labelled()
    levels = response.levels or ()
    tally = np.array([found.responses.get(level, 0) for level in levels])
    counted = _Tallied(response.kind, np.arange(len(levels)), levels, response.ordered, tally)
    outcome = asked.outcome(formula.response.name, counted)
    schema, _ = learn_schema(formula, examples, scope, asked.reference, first_pass.states)
    if asked.roles.groups:
        schema = replace(schema, matched=formula.crossed - found.varying)
    return make_recipe(schema, outcome, asked.roles, found.weight / found.exclusions.rows_used)


def _design_codes(found: Findings, roles: Roles) -> _DesignCodes | None:
    if not found.units:
        return None
    table = totalled(found.units)
    (strata, names), (clusters, ids) = (
        pd.factorize(pd.Index(table[name], object), sort=True) for name in ("stratum", "cluster")
    )
    for name, labels in ((roles.strata, names), (roles.cluster, ids)):
        guards.refuse_case_twins(str(name), Column("text", np.zeros(0), tuple(labels)))
    counts = table[["drawn", "present"]].to_numpy().T
    drawn, present = (np.bincount(strata, c > 0 if roles.cluster else c) for c in counts)
    return _DesignCodes(names, ids, np.sort(strata * len(ids) + clusters), drawn, present)


# The extent, the census, the counts of levels and the spans; and blocks for the sample.
_Summary = tuple[tuple[Any, Any, Any, Any], list[Block]]


def _summarize(recipe: Recipe, share: float, piece: tuple[Columns, Block]) -> _Summary:
    (rows, block), schema = piece, recipe.schema
    check_extent(schema, rows, block, extent := block.matrix.extent())
    codes = schema.level_codes(rows)
    census = tuple(take_census(recipe.outcome.family, block, rows))
    found = extent, census, count_levels(schema, codes, block), spans_of(schema, rows)
    return found, [block.thinned(share, len(block))]


def _merge(first: _Summary, second: _Summary) -> _Summary:
    extents, censuses, counts, spans = zip(first[0], second[0], strict=True)
    merged = np.maximum(*extents), add(*censuses), summed(*counts), widest(*spans)
    return merged, first[1] + second[1]


def read_partitions(specification: Specification, data: Any) -> Dataset:
    """Learn from all partitions, in two passes and one or two more for stateful transforms."""
    header, roles = Frame(data._meta), specification.roles
    formula = specification.parse(header)
    names = (*formula.columns, *roles.named.values())
    if any(factor.code for factor in (formula.response, *formula.factors)):
        # Only values show that a column is a widened float32.
        first = (
            select_columns(data, names, None)
            .partitions[0]
            .map_partitions(pd.DataFrame.head, STRETCH)
        )
        formula = specification.parse(header, Frame(first.compute()))
    frame = select_columns(data, names, roles.groups)
    scope = capture_scope(formula, header.names, None, specification.remembered)
    partitions = frame.to_delayed()
    first_pass = FirstPass(specification, formula, scope)
    first_pass, found = first_pass.run(DaskSource(partitions, _numbered))
    refuse_empty(found.exclusions)
    n_rows, examples = found.exclusions.rows_used, first_pass.read(found.examples)
    recipe = _recipe(first_pass, found, examples)
    codes = _design_codes(found, roles)

    size = recipe.outcome.family.size(recipe.schema.width)
    piece_rows = block_rows(recipe.schema.matrix(recipe.schema.recast(examples)), size, n_rows)
    encoder = _Encoder(first_pass, recipe, found.seen, codes, piece_rows)
    pieces: DaskSource[tuple[Columns, Block]] = DaskSource(partitions, encoder, n_rows)
    summarize = partial(_summarize, recipe, pilot_rows(min(size, MAX_PARAMETERS)) / n_rows)
    (extent, census, counts, spans), sample = pieces.reduce_and_sample(summarize, _merge)
    return Dataset(
        recipe,
        DaskSource(partitions, encoder.blocks, n_rows, held_sample=sample),
        extent,
        checked_census(recipe.outcome, Census(*census)),
        found.exclusions,
        None if codes is None else codes.sampling(pieces.map(itemgetter(0)), roles),
        counts,
        dropped_notes(recipe, found.exclusions, found.levels.get),
        pieces,
        None,
        partial(encoder.lazily, frame, pieces),
        header.names,
        spans=spans,
    )
