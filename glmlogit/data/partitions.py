"""A formula and a Dask frame in, the rows of a fit out, without gathering them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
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
from glmlogit.data import guards
from glmlogit.data.columns import Column, Columns, role_key
from glmlogit.data.dataset import (
    MAX_PARAMETERS,
    Census,
    Dataset,
    Request,
    checked,
    checked_census,
    concordant_note,
    level_notes,
    take_census,
)
from glmlogit.data.formula import capture_scope
from glmlogit.data.frames import Frame
from glmlogit.data.moments import learned_state
from glmlogit.data.recipe import Recipe, response_column
from glmlogit.data.scanning import Scan, Scanner
from glmlogit.data.schema import learn_schema
from glmlogit.data.selection import refuse_empty
from glmlogit.data.survey import Sampling, checked_sampling
from glmlogit.engine.basis import pilot_rows
from glmlogit.errors import DataError

_SET_KEY = "glmlogit set"


def numbered(number: int, partition: pd.DataFrame) -> list[tuple[int, pd.DataFrame]]:
    """Expand a partition into itself, with its number."""
    return [(number, partition)]


def needed(data: Any, names: tuple[str, ...], groups: str | None) -> Any:
    """Select these columns, so that no other is read, and bring each matched set together."""
    header = Frame(data._meta).header
    frame = data[list(dict.fromkeys(map(header, names)))]
    if groups is None or frame.npartitions == 1:
        return frame
    # Dask's optimiser joins neighbouring files, differently for each choice of columns. Sets that
    # are whole in the partitions as they stand are whole however those are joined.
    labels = frame[[header(groups)]].simplify().to_delayed(optimize_graph=False)
    source: Source[Any] = DaskSource(labels, numbered)
    ranges = sorted(source.reduce(partial(_label_range, groups)))
    if all(ranges[k][1] < ranges[k + 1][0] for k in range(len(ranges) - 1)):
        return frame
    keyed = map_frame(frame, partial(_with_key, groups), frame._meta.assign(**{_SET_KEY: 0}))
    return keyed.shuffle(_SET_KEY).drop(columns=_SET_KEY)


def _set_labels(groups: str, partition: pd.DataFrame) -> Column:
    return Frame(partition).read([], [groups])[1][groups].labelled()


def _label_range(groups: str, item: tuple[int, pd.DataFrame]) -> list[tuple[Any, Any]]:
    levels: Any = _set_labels(groups, item[1]).levels
    return [(min(levels), max(levels))] if levels else []


def _with_key(groups: str, partition: pd.DataFrame) -> pd.DataFrame:
    # The key is of the cleaned label, so that "a" and "a " go to the same partition.
    column = _set_labels(groups, partition)
    hashes = pd.util.hash_array(np.array([*map(str, column.levels or ()), ""], object))
    return partition.assign(**{_SET_KEY: hashes.view(np.int64)[column.values]})


@dataclass(frozen=True)
class _Tallied(Column):
    """A response with one row for each value, which knows how often each occurs in all rows."""

    tally: Array = field(default_factory=lambda: np.zeros(0))

    def counts(self, weights: Array | None = None) -> Array:
        return self.tally


@dataclass(frozen=True)
class _Units:
    """Codes for strata and clusters that hold across partitions."""

    strata: pd.Index
    clusters: pd.Index
    pairs: Array

    def coded(self, rows: Columns) -> Columns:
        codes = {"strata": np.zeros(rows.n_rows, np.intp)}
        for role, known in (("strata", self.strata), ("cluster", self.clusters)):
            if (column := rows.get(role_key(role))) is not None:
                codes[role] = known.get_indexer(pd.Index(column.levels, object))[column.values]
        if "cluster" in codes:
            pairs = codes["strata"] * len(self.clusters) + codes["cluster"]
            codes["cluster"] = np.searchsorted(self.pairs, pairs)
        present = {role_key(role): Column("number", values) for role, values in codes.items()}
        return rows.assign({key: column for key, column in present.items() if key in rows})


@dataclass(frozen=True)
class _Reader:
    """Turns a partition into pieces of a few thousand rows."""

    scanner: Scanner
    recipe: Recipe
    sizes: Mapping[int, int]
    units: _Units | None
    piece_rows: int

    def __call__(self, number: int, partition: pd.DataFrame) -> Iterator[tuple[Columns, Block]]:
        if len(partition) != self.sizes[number]:
            raise DataError(
                "The Dask frame has changed since the model was set up. Set it up again."
            )
        rows = self.scanner.select(self.scanner.read(partition))[0]
        if not rows.n_rows:
            return
        rows = self.recipe.schema.recast(rows if self.units is None else self.units.coded(rows))
        cuts = np.append(np.arange(0, rows.n_rows, self.piece_rows), rows.n_rows)
        if (sets := rows.get(role_key("groups"))) is not None:
            cuts = np.unique(np.searchsorted(sets.values, np.append(sets.values, np.inf)[cuts]))
            # Sets of different partitions meet in the sample.
            distinct = Column("number", sets.values + (np.int64(number) << 32))
            rows = rows.assign({role_key("groups"): distinct})
        for start, stop in pairwise(cuts.tolist()):
            piece = rows.take(slice(start, stop))
            yield piece, self.recipe.block(piece)

    def used(self, function: Callable[[pd.DataFrame], Any], partition: pd.DataFrame) -> Any:
        """Apply a function to the rows of a partition that the fit uses."""
        positions = self.scanner.select(self.scanner.read(partition))[0].rows
        return function(
            partition.iloc[np.sort(positions)] if isinstance(positions, np.ndarray) else partition
        )


def _scan(scanner: Scanner, partitions: list[Any]) -> tuple[Scanner, Scan]:
    """Scan the frame, again after each transform has learned more, until none is waiting."""
    source: Source[tuple[int, pd.DataFrame]] = DaskSource(partitions, numbered)
    while (scan := source.reduce(scanner, scanner.merge)).pending:
        states, moments = dict(scanner.states), dict(scanner.moments)
        for name, evidence in scan.pending.items():
            state = learned_state(evidence, moments.get((name, evidence.position)))
            if state is None:
                moments[name, evidence.position] = evidence.moments
            else:
                states[name] = states.get(name, {}) | {evidence.position: state}
        scanner = replace(scanner, states=states, moments=moments)
    refuse_empty(scan.exclusions)
    return scanner, scan


def _recipe(scanner: Scanner, scan: Scan, examples: Columns, n_rows: int) -> Recipe:
    request, formula, scope = scanner.request, scanner.formula, scanner.scope
    response = response_column(formula.response, examples, scope).labelled()
    levels = response.levels or ()
    tally = np.array([scan.responses[level] for level in levels])
    counted = _Tallied(response.kind, np.arange(len(levels)), levels, response.ordered, tally)
    outcome = request.outcome(formula.response.name, counted)
    schema, _ = learn_schema(formula, examples, scope, request.reference, scanner.states)
    return Recipe(checked(outcome.adapt(schema)), outcome, request.roles, scan.weight / n_rows)


def _sampling(scan: Scan, recipe: Recipe) -> tuple[Sampling | None, _Units | None]:
    table, roles = scan.units, recipe.roles
    if table is None:
        return None, None
    for role in {"cluster", "strata"} & roles.named.keys():
        labels = Column("text", np.zeros(0), tuple(scan.given.get(role_key(role), ())))
        guards.refuse_case_twins(roles.named[role], labels)
    (strata, names), (clusters, ids) = (
        pd.factorize(pd.Index(table[name], object), sort=True) for name in ("stratum", "cluster")
    )
    counts = table[["drawn", "present"]].to_numpy().T
    drawn, present = (np.bincount(strata, c > 0 if roles.cluster else c) for c in counts)
    pairs = np.sort(strata * len(ids) + clusters)
    home = pairs // len(ids) if roles.cluster else None
    sampling = checked_sampling(
        drawn,
        home,
        present,
        tuple(names) if roles.strata else None,
        roles,
        scan.exclusions.rows_used,
    )
    return sampling, _Units(names, ids, pairs)


_Summary = tuple[tuple[Array, tuple[Any, ...]], list[Block]]


def _summarize(recipe: Recipe, share: float, piece: tuple[Columns, Block]) -> _Summary:
    (rows, block), schema = piece, recipe.schema
    extent = block.matrix.extent()
    guards.refuse_overflow(extent, block.matrix, rows, lambda k: schema.columns[k].name)
    counts = tuple(
        np.bincount(factor.values(rows, schema.scope), block.counts, len(factor.levels))
        for factor in schema.factors.values()
        if factor.levels is not None
    )
    sums = (tuple(take_census(recipe.outcome.family, block, rows)), counts)
    return (extent, sums), [block.thinned(share, len(block))]


def _merge(first: _Summary, second: _Summary) -> _Summary:
    (extent, sums), (other_extent, other_sums) = first[0], second[0]
    return (np.maximum(extent, other_extent), add(sums, other_sums)), first[1] + second[1]


def _lazily(
    frame: Any, reader: _Reader, function: Callable[[pd.DataFrame], Any], empty: Any
) -> Any:
    return map_frame(frame, partial(reader.used, function), empty)


def read_partitions(request: Request, data: Any) -> Dataset:
    """Learn from all partitions, in two passes and one or two more for stateful transforms."""
    header = Frame(data._meta)
    formula = request.parse(header)
    frame = needed(data, (*formula.columns, *request.roles.named.values()), request.roles.groups)
    scope = capture_scope(formula, header.names, None, request.remembered)
    partitions = frame.to_delayed()
    scanner, scan = _scan(Scanner(request, formula, scope), partitions)
    n_rows, examples = scan.exclusions.rows_used, scanner.read(scan.examples)
    recipe = _recipe(scanner, scan, examples, n_rows)
    sampling, units = _sampling(scan, recipe)

    size = recipe.outcome.family.size(recipe.schema.width)
    piece_rows = block_rows(recipe.schema.matrix(recipe.schema.recast(examples)), size, n_rows)
    reader = _Reader(scanner, recipe, scan.sizes, units, piece_rows)
    pieces: DaskSource[tuple[Columns, Block]] = DaskSource(partitions, reader, n_rows)
    share = pilot_rows(min(size, MAX_PARAMETERS)) / n_rows
    found, sample = pieces.reduce_and_sample(partial(_summarize, recipe, share), _merge)
    extent, (census, counts) = found
    categorical = [name for name, factor in recipe.schema.factors.items() if factor.levels]
    given = {n: Column("text", np.zeros(0), tuple(scan.given.get(n, ()))) for n in examples}
    return Dataset(
        recipe,
        DaskSource(partitions, partial(_blocks, reader), n_rows, held_sample=sample),
        extent,
        checked_census(recipe.outcome, Census(*census)),
        scan.exclusions,
        sampling,
        dict(zip(categorical, counts, strict=True)),
        (*concordant_note(scan.dropped_sets), *level_notes(recipe, given)),
        pieces,
        None,
        partial(_lazily, frame, reader),
    )


def _blocks(reader: _Reader, number: int, partition: pd.DataFrame) -> Iterator[Block]:
    return map(itemgetter(1), reader(number, partition))
