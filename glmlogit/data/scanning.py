"""The first look at a Dask frame: what each partition adds to the schema, in a form that sums."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, role_key, role_values
from glmlogit.data.dataset import Request
from glmlogit.data.expressions import FrozenState, State, UnlearnedCall
from glmlogit.data.factors import evaluate
from glmlogit.data.formula import Formula
from glmlogit.data.frames import Frame
from glmlogit.data.matching import informative_sets, two_values
from glmlogit.data.moments import Evidence, Moments, gather_evidence
from glmlogit.data.recipe import by_set, response_column
from glmlogit.data.selection import Exclusions, read_columns, select_rows
from glmlogit.data.survey import count_units
from glmlogit.errors import DataError

# Distinct levels, and clusters, beyond which what reaches the client would not be small.
MAX_LEVELS = 100_000
MAX_CLUSTERS = 5_000_000
# Rows kept from each partition to check that an expression works row by row.
SPOT_CHECKS = 4


@dataclass(frozen=True)
class Scan:
    """What some partitions hold.

    Attributes
    ----------
    sizes
        The rows of each partition.
    examples
        A few rows among which every level occurs, so that the schema can be learned from them.
    given, responses
        The levels of each labelled column before rows are left out; the count of each response.
    units
        Per stratum and cluster, the units `drawn` and those `present` in the rows used.
    pending
        Evidence for the first call of each factor that has not learned its state.
    """

    sizes: dict[int, int]
    exclusions: Exclusions
    dropped_sets: Counter[str] = field(default_factory=Counter)
    weight: float = 0.0
    examples: pd.DataFrame | None = None
    given: dict[str, dict[Hashable, None]] = field(default_factory=dict)
    responses: Counter[Hashable] = field(default_factory=Counter)
    units: pd.DataFrame | None = None
    pending: dict[str, Evidence] = field(default_factory=dict)


@dataclass(frozen=True)
class Scanner:
    """Selects a partition's rows as a fit in memory would, and sums them up."""

    request: Request
    formula: Formula
    scope: Mapping[str, Any]
    states: Mapping[str, State] = field(default_factory=dict)
    moments: Mapping[tuple[str, int], Moments] = field(default_factory=dict)

    def read(self, partition: pd.DataFrame) -> Columns:
        """Read the columns of a partition, or of the examples."""
        return read_columns(Frame(partition), self.formula, self.request.roles)

    def select(self, given: Columns) -> tuple[Columns, Exclusions, Counter[str]]:
        """Return the rows to use, what was left out, and how many matched sets were."""
        roles = self.request.roles
        rows, exclusions = select_rows(given, roles, self.request.drop_missing)
        if roles.groups is None or not rows.n_rows:
            return rows, exclusions, Counter()
        rows = by_set(rows)
        events = two_values(response_column(self.formula.response, rows, self.scope))
        rows, more, dropped = informative_sets(
            given, rows, events, roles, self.formula.response, self.scope
        )
        return rows, exclusions + more, dropped

    def __call__(self, numbered: tuple[int, pd.DataFrame]) -> Scan:
        try:
            return self._scan(*numbered)
        except DataError as error:
            raise DataError(f"In partition {numbered[0]} of the Dask frame: {error}") from None

    def _scan(self, number: int, partition: pd.DataFrame) -> Scan:
        given = self.read(partition)
        rows, exclusions, dropped = self.select(given)
        labelled = {name: dict.fromkeys(c.levels) for name, c in given.whole.items() if c.levels}
        labelled.pop(role_key("groups"), None)
        scan = Scan(
            {number: len(partition)},
            exclusions,
            dropped,
            given=labelled,
            units=self._units(given, rows),
        )
        if not rows.n_rows:
            return scan
        if pending := self._pending(rows):
            return replace(scan, pending=pending)
        weights, responses = role_values(rows, "sampling_weights"), Counter[Hashable]()
        if self.request.roles.trials is None:
            response = response_column(self.formula.response, rows, self.scope).labelled()
            responses.update(
                dict(zip(response.levels or (), response.counts().tolist(), strict=True))
            )
        weight = rows.n_rows if weights is None else float(weights.sum())
        return replace(
            scan, weight=weight, examples=self._examples(partition, rows), responses=responses
        )

    def merge(self, first: Scan, second: Scan) -> Scan:
        """Combine the scans of two runs of partitions."""
        examples = first.examples if second.examples is None else second.examples
        if first.examples is not None and second.examples is not None:
            both = _concatenated(first.examples, second.examples)
            examples = self._examples(both, self.read(both))
        units = first.units
        if units is not None:
            units = _totalled(pd.concat([units, second.units]))
        pending = first.pending | second.pending
        pending |= {
            n: first.pending[n] + second.pending[n] for n in first.pending if n in second.pending
        }
        names = first.given | second.given
        return Scan(
            first.sizes | second.sizes,
            first.exclusions + second.exclusions,
            first.dropped_sets + second.dropped_sets,
            first.weight + second.weight,
            examples,
            {name: first.given.get(name, {}) | second.given.get(name, {}) for name in names},
            first.responses + second.responses,
            units,
            pending,
        )

    def _state(self, name: str) -> State:
        return FrozenState(self.states.get(name, {}))

    def _pending(self, rows: Columns) -> dict[str, Evidence]:
        pending = {}
        for factor in self.formula.factors:
            try:
                if factor.code is not None:
                    evaluate(factor, rows, self.scope, self._state(factor.name))
            except UnlearnedCall as call:
                earlier = self.moments.get((factor.name, call.position))
                pending[factor.name] = gather_evidence(factor.name, call, earlier)
        return pending

    def _examples(self, frame: pd.DataFrame, rows: Columns) -> pd.DataFrame:
        """Keep the first row of each level, and for a numeric expression its extremes."""
        columns = {name: rows[name] for name in self.formula.variables if rows.whole[name].levels}
        if self.request.roles.trials is None:
            response = response_column(self.formula.response, rows, self.scope)
            columns[self.formula.response.name] = response.labelled()
        chosen = [np.linspace(0, rows.n_rows - 1, SPOT_CHECKS).astype(int)]
        for factor in (factor for factor in self.formula.factors if factor.code):
            value = evaluate(factor, rows, self.scope, self._state(factor.name))
            if value.categories is not None or value.column.levels is not None:
                columns[factor.name] = value.column.labelled()
            else:
                first = np.atleast_2d(value.column.values)[0]
                chosen.append(np.array([first.argmin(), first.argmax()]))
        for name, column in columns.items():
            chosen.append(np.flatnonzero(~pd.Index(column.values).duplicated()))
            _refuse_many(name, len(chosen[-1]), MAX_LEVELS)
        picked = rows.take(np.unique(np.concatenate(chosen))).rows
        return frame.iloc[picked].copy()

    def _units(self, given: Columns, rows: Columns) -> pd.DataFrame | None:
        roles = self.request.roles
        if roles.cluster is None and not roles.is_survey:
            return None
        tables = {"drawn": _count(given if roles.is_survey else rows), "present": _count(rows)}
        return _totalled(pd.concat(tables.values(), keys=list(tables)).pipe(_widened))


def _refuse_many(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise DataError(
            f"{name!r} has over {limit:,} distinct values, the most for a Dask frame. If it is an "
            "identifier or a measurement, leave it out or use it as a number."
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
    return column.values, np.array(column.levels, object)


def _count(rows: Columns) -> pd.DataFrame:
    strata, names = _labels(rows, "strata")
    if role_key("cluster") not in rows:
        return pd.DataFrame(
            {"stratum": names, "cluster": 0, "units": count_units(rows, len(names))[0]}
        )
    clusters, ids = _labels(rows, "cluster")
    known = (strata >= 0) & (clusters >= 0)
    pairs = pd.unique(strata[known].astype(np.int64) * len(ids) + clusters[known])
    stratum, cluster = np.divmod(pairs, max(len(ids), 1))
    return pd.DataFrame({"stratum": names[stratum], "cluster": ids[cluster], "units": 1.0})


def _widened(table: pd.DataFrame) -> pd.DataFrame:
    kinds, units = table.index.get_level_values(0), table.pop("units").to_numpy()
    return table.assign(drawn=units * (kinds == "drawn"), present=units * (kinds == "present"))


def _totalled(table: pd.DataFrame) -> pd.DataFrame:
    total = table.groupby(["stratum", "cluster"], as_index=False, sort=False).sum()
    _refuse_many("cluster=", len(total), MAX_CLUSTERS)
    return total
