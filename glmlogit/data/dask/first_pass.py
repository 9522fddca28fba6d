"""The first pass over a Dask frame, which sums up each partition to learn the schema."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.data.columns import Column, Columns, role_values
from glmlogit.data.design.factors import evaluate, response_column
from glmlogit.data.reading.frames import Frame, read_columns
from glmlogit.data.roles import role_key
from glmlogit.data.rows.matching import varying_columns
from glmlogit.data.rows.selection import Exclusions, summed
from glmlogit.data.rows.survey import count_units
from glmlogit.data.specification import Specification
from glmlogit.errors import DataError
from glmlogit.formula.evaluation import FrozenState, State
from glmlogit.formula.learning import (
    CallSums,
    RunningMoments,
    UnlearnedCall,
    learned_state,
    sum_call,
)
from glmlogit.formula.scope import Scope
from glmlogit.formula.terms import Formula

# Every level and every cluster is sent to the client, so their numbers are limited.
MAX_LEVELS = 100_000
MAX_CLUSTERS = 5_000_000
# Rows kept from each partition to check that an expression works row by row, and later that it
# still gives the same values.
SPOT_CHECKS = 250


class Seen(NamedTuple):
    """What later passes know of a partition, for as long as its `checksum` stays the same.

    They need not search the `clean` columns again, which reading left as they were. If the
    partition `is_whole`, the fit uses all its rows in their order, so none need be selected.
    """

    checksum: int
    clean: frozenset[str]
    is_whole: bool


@dataclass(frozen=True)
class Findings:
    """What the first pass found in one partition, or in several together.

    Attributes
    ----------
    seen, weight
        What was `Seen` of each partition; the total sampling weight of the rows used.
    levels, responses
        The levels of each labelled column before rows are left out; the count of each response.
    units
        Tables of the units `drawn` and those `present` in the rows used, by stratum and cluster.
        They have yet to be `totalled`.
    examples
        A few rows among which every level occurs. The schema is learned from them.
    pending
        For each factor that has state still to learn, the sums for its first such call.
    varying
        With matched sets, the columns of interactions that differ within some set.
    """

    seen: dict[int, Seen]
    exclusions: Exclusions
    levels: dict[str, dict[Hashable, None]]
    units: list[pd.DataFrame]
    weight: float = 0.0
    responses: dict[Hashable, int] = field(default_factory=dict)
    examples: pd.DataFrame | None = None
    pending: dict[str, CallSums] = field(default_factory=dict)
    varying: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class FirstPass:
    """The task that turns a partition into findings, with the transforms' state so far."""

    specification: Specification
    formula: Formula
    scope: Scope
    states: Mapping[str, State] = field(default_factory=dict)
    moments: Mapping[tuple[str, int], RunningMoments] = field(default_factory=dict)

    def read(self, partition: pd.DataFrame, clean: Collection[str] = ()) -> Columns:
        """Read the columns of a partition, or of the examples."""
        return read_columns(Frame(partition), self.formula, self.specification.roles, clean=clean)

    def rows_used(self, given: Columns) -> Columns:
        """Return the rows of a partition that the fit uses."""
        return self.specification.select(self.formula, self.scope, given)[0]

    def run(self, source: Source[tuple[int, pd.DataFrame]]) -> tuple[FirstPass, Findings]:
        """Pass over numbered partitions, and again for as long as a transform has more to learn."""
        found = source.reduce(self._visit, self._merge)
        states, moments = dict(self.states), dict(self.moments)
        for name, sums in found.pending.items():
            if (state := learned_state(sums, moments.get((name, sums.position)))) is None:
                moments[name, sums.position] = sums.moments
            else:
                states[name] = states.get(name, {}) | {sums.position: state}
        again = replace(self, states=states, moments=moments)
        return again.run(source) if found.pending else (self, found)

    def _visit(self, numbered: tuple[int, pd.DataFrame]) -> Findings:
        try:
            return self._findings(*numbered)
        except DataError as error:
            raise DataError(f"In partition {numbered[0]} of the Dask frame: {error}") from None

    def _findings(self, number: int, partition: pd.DataFrame) -> Findings:
        given, roles = self.read(partition), self.specification.roles
        rows, exclusions = self.specification.select(self.formula, self.scope, given)
        units = [_count_units(rows)] if roles.has_design else []
        if units and roles.is_survey and rows is not given:
            units = [totalled([_count_units(given).assign(present=0), units[0].assign(drawn=0)])]
        levels = {name: dict.fromkeys(given[name].levels or ()) for name in self.formula.columns}
        frame = Frame(partition)
        clean = frozenset(
            name
            for name in self.formula.columns
            if given[name].values.dtype == float
            and np.may_share_memory(given[name].values, partition[frame.header(name)])
        )
        seen = Seen(checksum(given), clean, rows is given)
        found = Findings({number: seen}, exclusions, levels, units)
        if not rows.n_rows:
            return found
        examples, responses, pending = self._examine(partition, rows)
        weights = role_values(rows, "sampling_weights")
        weight = rows.n_rows if weights is None else float(weights.sum())
        found = replace(found, weight=weight, responses=responses)
        varying = varying_columns(rows, self.formula.crossed) if roles.groups else set()
        return replace(found, examples=examples, pending=pending, varying=varying)

    def _merge(self, first: Findings, second: Findings) -> Findings:
        examples = first.examples if second.examples is None else second.examples
        if first.examples is not None and second.examples is not None:
            both = _concatenated(first.examples, second.examples)
            examples = self._examine(both, self.read(both))[0]
        units = first.units + second.units
        # Summing is slow, so it waits until the tables are many or might pass the limit.
        if units and sum(map(len, units)) > min(4 * len(units[0]), MAX_CLUSTERS):
            units = [totalled(units)]
        return Findings(
            first.seen | second.seen,
            first.exclusions + second.exclusions,
            {name: levels | second.levels[name] for name, levels in first.levels.items()},
            units,
            first.weight + second.weight,
            summed(first.responses, second.responses),
            examples,
            summed(first.pending, second.pending),
            first.varying | second.varying,
        )

    def _examine(self, frame: pd.DataFrame, rows: Columns) -> tuple[Any, Any, dict[str, CallSums]]:
        """Evaluate the formula, and return examples and response counts or else pending sums.

        The examples are the first row of each level, and the extremes of each numeric expression.
        """
        columns = {name: rows[name] for name in self.formula.variables if rows.whole[name].levels}
        chosen, pending = [np.linspace(0, rows.n_rows - 1, SPOT_CHECKS).astype(int)], {}
        for factor in (factor for factor in self.formula.factors if factor.code):
            state = FrozenState(self.states.get(factor.name, {}))
            try:
                value = evaluate(factor, rows, self.scope, state)
            except UnlearnedCall as call:
                earlier = self.moments.get((factor.name, call.position))
                pending[factor.name] = sum_call(factor.name, call, earlier)
                continue
            if value.categories is not None or value.column.levels is not None:
                columns[factor.name] = value.column.labelled()
            else:
                first = np.atleast_2d(value.column.values)[0]
                chosen.append(np.array([first.argmin(), first.argmax()]))
        responses: dict[Hashable, int] = {}
        if pending:
            return None, responses, pending
        if self.specification.roles.trials is None:
            response = response_column(self.formula.response, rows, self.scope).labelled()
            columns[self.formula.response.name] = response
            responses.update(zip(response.levels or (), response.counts().tolist(), strict=True))
        for name, column in columns.items():
            chosen.append(np.flatnonzero(~pd.Index(column.values).duplicated()))
            _refuse_many(name, len(chosen[-1]), MAX_LEVELS)
        return frame.iloc[rows.take(np.unique(np.concatenate(chosen))).rows].copy(), responses, {}


def hashed(column: Column) -> Array:
    """Return codes for labels that are the same in every partition."""
    labels = np.array([*map(str, column.levels or ()), ""], object)
    hashes = pd.util.hash_array(labels, categorize=False)
    return np.asarray(hashes.view(np.int64)[column.values])


def checksum(columns: Columns) -> int:
    """Digest a partition, whatever the order of its rows, which a shuffle does not keep.

    Each value is multiplied by a hash of its row's response, so moving values between rows shows.
    """
    response, *others = map(_as_numbers, columns.values())
    factors = pd.util.hash_array(response.view(np.uint64)) | np.uint64(1)
    sums = [factors.sum(), *(np.einsum("n,n", one.view(np.uint64), factors) for one in others)]
    return hash(tuple(map(int, sums)))


def _as_numbers(column: Column) -> Array:
    if column.levels is None:
        return np.asarray(column.values, float)
    if (levels := _level_array(column)).dtype == object:
        return hashed(column)
    return np.asarray(np.append(pd.util.hash_array(levels), np.uint64(0))[column.values])


def _level_array(column: Column) -> Array:
    """Return the levels as integers if they all are, since millions of objects are slow."""
    levels = np.array(column.levels, object)
    with suppress(OverflowError):
        return levels.astype(np.int64) if infer_dtype(levels) == "integer" else levels
    return levels


def _refuse_many(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise DataError(
            f"{name!r} has over {limit:,} distinct values, which is the limit for a Dask frame. "
            "If it is an identifier or a measurement, leave it out or use it as a number."
        )


def _concatenated(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Join rows. Partitions may know different categories, and must still come out categorical."""
    first, second = first.copy(), second.copy()
    for name, dtype in first.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and second[name].dtype != dtype:
            levels = dtype.categories.union(second[name].astype("category").cat.categories)
            for frame in (first, second):
                frame[name] = pd.Categorical(frame[name].astype(object), levels.sort_values())
    return pd.concat([first, second])


def _labels(rows: Columns, role: str) -> tuple[Array, Array]:
    """Return the codes of a role, and its levels; a role that is absent has one."""
    absent = Column("category", np.zeros(rows.n_rows, np.int8), (0,))
    column = rows.get(role_key(role), absent)
    return column.values, _level_array(column)


def _count_units(rows: Columns) -> pd.DataFrame:
    """Count the units by the labels of stratum and cluster, which hold across partitions."""
    strata, names = _labels(rows, "strata")
    if role_key("cluster") not in rows:
        units = count_units(rows, len(names))[0]
        return pd.DataFrame({"stratum": names, "cluster": 0, "drawn": units, "present": units})
    clusters, ids = _labels(rows, "cluster")
    known = (strata >= 0) & (clusters >= 0)
    pairs = pd.unique(strata[known].astype(np.int64) * len(ids) + clusters[known])
    stratum, cluster = np.divmod(pairs, max(len(ids), 1))
    counts = dict.fromkeys(("drawn", "present"), np.int32(1))
    return pd.DataFrame({"stratum": names[stratum], "cluster": ids[cluster]} | counts, copy=False)


def totalled(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Sum tables of units by stratum and cluster, and refuse too many clusters."""
    if sum(map(len, tables)) > MAX_CLUSTERS:
        # Counting the labels takes far less time and memory than summing by them.
        _refuse_many("cluster=", pd.concat(t["cluster"] for t in tables).nunique(), MAX_CLUSTERS)
    total = pd.concat(tables).groupby(["stratum", "cluster"], as_index=False, sort=False).sum()
    _refuse_many("cluster=", len(total), MAX_CLUSTERS)
    return total
