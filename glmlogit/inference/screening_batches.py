"""The exposures of a screen that can be fitted together. Any other is left to a fit of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import in_order
from glmlogit.data.columns import Column, is_identifier
from glmlogit.data.labels import in_code_order
from glmlogit.data.reading import guards
from glmlogit.data.reading.dtypes import read_column
from glmlogit.data.reading.frames import Frame
from glmlogit.data.roles import Roles
from glmlogit.engine.added import Added, Maxima, fit_each_added, with_penalty
from glmlogit.engine.basis import to_working
from glmlogit.engine.batch import Shared
from glmlogit.engine.saddlepoint import finite_limits, infinite_limits, is_skewed
from glmlogit.errors import GlmlogitError
from glmlogit.estimators.fit import Fit, need
from glmlogit.inference.statistics import has_constant
from glmlogit.progress import progress
from glmlogit.records.status import Status
from glmlogit.variance.model import critical_value, two_sided_p

# A batch has about this many values, counted as exposures times rows. The products of each pair of
# covariates are held for every row, so a model with more of those than this is fitted singly.
CELLS, MOST_PRODUCTS = 2**17, 2**24
# The columns of this many batches are read together.
READ_AT_ONCE = 16
# Levels are dense columns here, so beyond this many a single fit is as quick.
MOST_LEVELS = 16
SADDLEPOINT = "saddlepoint limits and p-value"

# The exposure, the term, the odds ratio, its limits and p-value, n, the separation and a note.
Line = tuple[Any, ...]


def fit_together(
    base: Fit, data: Any, names: Sequence[str], alpha: float, small_sample: bool
) -> Iterator[tuple[str, list[Line]]]:
    """Yield the lines of each exposure whose batched fit is known to have reached its maximum."""
    recipe, estimate, dataset = base.recipe, base.estimate, need(base.dataset, "screen()")
    is_plain = set(recipe.roles.named) <= {"offset", "freq_weights"}
    if (
        not (is_plain and base.estimator.key in ("ml", "firth") and dataset.local)
        or base.is_separated
        or len(estimate.working) ** 2 * dataset.source.n_rows > MOST_PRODUCTS
    ):
        return
    rows = recipe.read(data, response=True)
    block = to_working(estimate.family, estimate.coordinates.basis, recipe.block(rows.columns))
    shared, size = Shared.of(block, estimate.working), max(CELLS // len(block), 1)
    screen = _Screen(
        base, Frame(data), rows.positions, shared, has_constant(base), alpha, small_sample
    )
    each = (in_order(screen.batch, batches) for batches in _batches(screen.frame, names, size))
    for found in progress(chain.from_iterable(each), "Screening", -(-len(names) // size)):
        yield from found


def _batches(frame: Frame, names: Sequence[str], size: int) -> Iterator[list[dict[str, Any]]]:
    """Yield the columns of many batches at a time, since each reading looks at every header."""
    for start in range(0, len(names), size * READ_AT_ONCE):
        given = list(frame.read(names[start : start + size * READ_AT_ONCE], Roles())[0].items())
        yield [dict(given[k : k + size]) for k in range(0, len(given), size)]


def _read_texts(given: dict[str, Any]) -> dict[str, Column]:
    """Read all columns of pandas' string type at once. Reading one costs more than fitting it."""
    kinds = {name: getattr(series, "dtype", None) for name, series in given.items()}
    first = next((kind for kind in kinds.values() if isinstance(kind, pd.StringDtype)), None)
    if first is None:
        return {}
    texts = {name: given[name].array for name, kind in kinds.items() if first == kind}
    joined = first.construct_array_type()._concat_same_type(list(texts.values()))
    whole = read_column("", pd.Series(joined))
    parts = zip(texts, whole.values.reshape(len(texts), -1), strict=True)
    return {name: Column(whole.kind, codes, whole.levels) for name, codes in parts}


@dataclass(frozen=True)
class _Screen:
    """What all batches share. The `base` fit uses the rows of the `frame` at these `positions`."""

    base: Fit
    frame: Frame
    positions: Array | None
    shared: Shared
    has_constant: bool
    alpha: float
    small_sample: bool

    @np.errstate(all="ignore")
    def batch(self, given: dict[str, Any]) -> list[tuple[str, list[Line]]]:
        """Fit some exposures, in groups that have the same number of levels."""
        groups: dict[int, dict[str, Column]] = defaultdict(dict)
        for name, series in (given | _read_texts(given)).items():
            with suppress(GlmlogitError):
                if column := self._read(name, series):
                    groups[len(column.levels or ())][name] = column
        return [found for count, group in groups.items() for found in self._lines(group, count)]

    def _read(self, name: str, series: Any) -> Column | None:
        """Return an exposure in the rows used, unless it needs the care of a single fit."""
        column, schema = read_column(name, series), self.base.recipe.schema
        if column.levels is not None:
            column = in_code_order(column, self.frame.value_labels(name))
        column = column if self.positions is None else column.take(self.positions)
        # Knots and cuts that were learned from all rows would be others without an exposure's gaps.
        if any(factor.state for factor in schema.factors.values()) and column.missing() is not None:
            return None
        if column.levels is None:
            return column
        column, is_known = column.labelled(), column.values >= 0
        levels = column.levels or ()
        known = Column(column.kind, column.values[is_known], column.levels)
        if not (schema.intercept and 1 < len(levels) <= MOST_LEVELS):
            return None
        for refuse in (guards.refuse_dates, guards.refuse_disguised, guards.refuse_case_twins):
            refuse(name, known)
        people = float(self.shared.weights @ is_known)
        return None if is_identifier(levels, people, len(known.values)) else column

    def _lines(self, columns: dict[str, Column], levels: int) -> Iterator[tuple[str, list[Line]]]:
        """Fit exposures that all have this number of `levels`, which for numbers is 0."""
        values = np.array([column.values for column in columns.values()], float)[:, None]
        if levels:
            values = np.where(values < 0, np.nan, values == np.arange(1, levels)[:, None])
        added = Added.of(self.shared, values, self.has_constant)
        maxima, is_separated = fit_each_added(added), np.asarray(added.sides.any(axis=1))
        response = self.shared.response
        fewest = np.minimum(added.weights @ response, added.weights @ (1 - response))
        if self.base.estimator.key == "firth":
            added, maxima = with_penalty(added, maxima)
        each = [self._figures(added, maxima, column) for column in range(values.shape[1])]
        figures, notes = (np.array(own).T for own in zip(*each, strict=True))
        found = maxima.proven & (fewest > 0) & ~np.isnan(figures).any(axis=(1, 2))
        sizes, names = added.weights.sum(axis=1).round().tolist(), list(columns)
        for k in np.flatnonzero(found).tolist():
            name, kind = names[k], "quasi-complete" if is_separated[k] else "none"
            terms = [f"{name}[T.{level}]" for level in (columns[name].levels or ())[1:]] or [name]
            parts = zip(terms, figures[k].T.tolist(), notes[k].tolist(), strict=True)
            yield name, [(name, term, *own, sizes[k], kind, note) for term, own, note in parts]

    def _figures(self, added: Added, maxima: Maxima, column: int) -> tuple[Array, Array]:
        """Return one column's odds ratios, limits and p-values as four rows, and its notes."""
        position, scale = len(self.shared.columns) + column, added.scale[:, column]
        slopes = maxima.estimates[:, position] / scale
        errors = np.sqrt(maxima.covariance[:, position, position]) / scale
        critical = float(critical_value(self.alpha, np.inf))
        notes = np.full(len(slopes), "", object)
        found = np.array([slopes / errors, slopes - critical * errors, slopes + critical * errors])
        infinite = maxima.proven & (added.sides[:, column] != 0) & (not added.is_penalised)
        profiled, model = maxima.proven & ~infinite, added if added.is_penalised else added.limit()
        if not added.is_penalised:
            profiled &= self.small_sample and is_skewed(model, maxima, column, found[0])
            notes[profiled], notes[infinite] = SADDLEPOINT, str(Status.INFINITE)
        if profiled.any():
            chosen = model.take(profiled), maxima.take(profiled)
            found[:, profiled] = finite_limits(*chosen, column, critical, not added.is_penalised)
        p_values = two_sided_p(found[0], np.inf)
        if infinite.any():
            # As in a single fit, the likelihood ratio is here the probability of data so extreme.
            chosen = added.take(infinite), maxima.take(infinite)
            found[:, infinite] = infinite_limits(*chosen, column, np.sqrt(-2 * np.log(self.alpha)))
            slopes[infinite] = added.sides[infinite, column] * np.inf
            p_values[infinite] = np.exp(-(found[0, infinite] ** 2) / 2)
        return np.array([*np.exp([slopes, *found[1:]]), p_values]), notes
