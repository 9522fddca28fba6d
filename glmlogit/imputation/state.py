"""The completed rows of a stack of chains, and the designs that are built from them."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array, Matrix, beside, stack
from glmlogit.data.columns import Column, Columns
from glmlogit.imputation.groups import Groups
from glmlogit.imputation.plan import Plan, coded_response
from glmlogit.imputation.targets import Target, as_predictors


class State:
    """Columns without gaps, and all that is computed from them, which follows every draw.

    Attributes
    ----------
    codes
        For each target, the number of its value in each of its units.
    known
        The values of the formula's factors.
    matrix, slopes, response
        The analysis model's design, the columns of its random effects, and its response.
    """

    def __init__(self, plan: Plan, trunk: State | None) -> None:
        self.plan = plan
        order = np.tile(np.arange(plan.rows.n_rows), plan.chains)
        self.rows = plan.rows.take(order).assign({})
        self.known = {name: own.take(order, axis=-1) for name, own in plan.known.items()}
        self._further = {name: own.take(order, axis=-1) for name, own in plan.further.items()}
        self.codes = {target.name: target.codes.clip(0) for target in plan.targets}
        self.matrix = stack([plan.design.matrix] * plan.chains)
        is_same = plan.wide is plan.design
        self._wide = self.matrix if is_same else stack([plan.wide.matrix] * plan.chains)
        self._varying: dict[Hashable, Array] = trunk._varying if trunk else {}
        self.slopes = plan.design.slopes(self.rows, self.known)
        self.response = plan.block.response

    def fill(self, target: Target, codes: Array) -> None:
        """Give these values to the units in which a target is missing."""
        plan, name, gaps = self.plan, target.name, target.gaps
        self.codes[name][target.missing] = codes
        donors = target.donors(self.codes[name])
        columns, known = self.view(name, gaps, donors)
        self.rows[name].values[gaps] = self.rows[name].values[donors]
        for factor, values in known.items():
            self.known[factor][..., gaps] = values
        _overwrite(self.matrix, gaps, plan.design.part(name, columns, known))
        if self._wide is not self.matrix:
            _overwrite(self._wide, gaps, plan.wide.part(name, columns, known))
        if self.slopes is not None:
            self.slopes[gaps] = plan.design.slopes(columns, known)
        if name in self._further:
            self._further[name] = as_predictors(self.rows[name], plan.chains)
        if target.is_outcome:
            self.response = coded_response(plan.design.schema, plan.outcome, self.rows)

    def view(self, name: str, rows: Array, donors: Array) -> tuple[Columns, dict[str, Array]]:
        """Return some rows, which may repeat, with one variable's values taken from the `donors`.

        They have only the columns and factors that its terms need. A factor of that variable alone
        is copied from the donors too, which is far quicker than computing a spline again.
        """
        schema = self.plan.wide.schema
        factors = self.plan.factors_beside[name]
        needed = dict.fromkeys(column for factor in factors for column in factor.expression.columns)
        taken = {one: self.rows[one].take(donors if one == name else rows) for one in needed}
        columns, known = Columns(taken, pd.RangeIndex(len(rows))), {}
        for factor in (factor for factor in factors if factor.name in self.known):
            reads = factor.expression.columns
            if name in reads and len(reads) > 1:
                labelled = replace(columns, whole_index=self.rows.index[rows])
                known[factor.name] = factor.values(labelled, schema.scope)
            else:
                known[factor.name] = self.known[factor.name][..., donors if name in reads else rows]
        return columns, known

    def further(self, names: Iterable[str], rows: Array | slice = slice(None)) -> list[Array]:
        """Return as predictors some columns that are in no term of the formula."""
        return [self._further[name][:, rows] for name in names]

    def predictors(self, target: Target, hidden: Collection[str], with_outcome: bool) -> Matrix:
        """Return the design of a target's own model, without the `hidden` columns."""
        hidden = {target.name, *hidden}
        kept = np.array([hidden.isdisjoint(names) for names in self.plan.wide.reads])
        design = self._wide.moved(np.where(kept, np.cumsum(kept) - 1, -1), int(kept.sum()))
        more = self.further(name for name in target.helpers if name not in hidden)
        if with_outcome and not target.is_outcome:
            more.append(self._outcome_columns())
        if len(self.plan.weights.predictors):
            more.append(self.plan.weights.products(design.unpacked().dense[1:]))
        design = beside(design, *more)
        if (unit := target.unit) is not None:
            means = design.sums_by(unit.codes, len(unit)) / np.bincount(unit.codes)[:, None]
            design = Matrix.of(means.toarray())
        for position, groups in enumerate(target.groupings):
            key = target.name, with_outcome, len(hidden), target.helpers, position
            design = groups.within_and_between(design, self.varies(key, groups, design.dense))
        return design

    def varies(self, model: Hashable, groups: Groups, columns: Array) -> Array:
        """Return which of a model's columns varied within some groups when it was first asked.

        Imputed values can make a column vary, but a model must keep its first columns.
        """
        if model not in self._varying:
            self._varying[model] = groups.varies(columns)
        return self._varying[model]

    def _outcome_columns(self) -> Array:
        outcome, response = self.plan.outcome, self.response
        if outcome is None or outcome.has_event or outcome.is_ordered:
            return as_predictors(Column("number", response), self.plan.chains)
        return as_predictors(Column("category", response, outcome.levels))


def _overwrite(matrix: Matrix, rows: Array, part: Matrix) -> None:
    """Write into some rows of a matrix the columns that another one stores."""
    for column, values in zip(part.dense_columns, part.dense, strict=True):
        matrix.dense[(matrix.dense_columns == column).argmax(), rows] = values
    for new in part.indicators:
        old = next(one for one in matrix.indicators if np.array_equal(one.columns, new.columns))
        old.codes[rows] = new.codes
        if old.values is not None:
            old.values[rows] = new.values
