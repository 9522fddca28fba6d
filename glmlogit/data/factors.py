"""One factor of a formula: learned from the rows of a fit, then applied to any rows."""

from __future__ import annotations

import inspect
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.sentinels import UNSET

from glmlogit.blocks.matrix import Array
from glmlogit.data import guards
from glmlogit.data.columns import Column, Columns, clean_label, read_column, refuse_rounded_ids
from glmlogit.data.expressions import Expression, State, run
from glmlogit.data.transforms import Categories
from glmlogit.errors import DataError, FormulaError, GlmlogitError, listing, suggestion
from glmlogit.formula.conditions import BRACKETS
from glmlogit.formula.decimals import typed_constant


@dataclass(frozen=True)
class Value:
    """What an expression gave: a column, or several named rows of numbers."""

    column: Column
    fields: tuple[str, ...] | None = None
    spans_intercept: bool = False
    categories: Categories | None = None


@dataclass(frozen=True)
class Factor:
    """A factor with all that it learned.

    A categorical one has `levels`, coded against `reference` or, for other contrasts, by the
    columns of `contrasts`. `fields` names those columns, or a numeric factor's several.
    """

    expression: Expression
    state: State = field(default_factory=dict)
    levels: tuple[Hashable, ...] | None = None
    reference: int = 0
    contrasts: Array | None = None
    fields: tuple[str, ...] | None = None
    spans_intercept: bool = False

    @property
    def name(self) -> str:
        """Formulaic's name for the factor."""
        return self.expression.name

    @property
    def knots(self) -> tuple[float, ...]:
        """A spline's knots in increasing order, with its bounds; for any other factor, none.

        They are on the scale of the spline's argument: logarithms for `cr(log(x), df=3)`.
        """
        learned = self.state[max(self.state)] if self.state else {}
        return tuple(sorted(set(map(float, learned.get("knots", ())))))

    def values(self, rows: Columns, scope: Mapping[str, Any]) -> Array:
        """Return level codes, or numbers with the rows on the last axis."""
        return self.coded(evaluate(self.expression, rows, scope, self.state).column, rows)

    def coded(self, column: Column, rows: Columns) -> Array:
        """Check a column that the expression gave, and code it by the learned levels."""
        if self.levels is not None:
            return recode(self.name, column, self.levels, rows).values
        if column.levels is not None:
            raise DataError(f"{self.name!r} was numbers in the fit, but is labels in these data.")
        return column.values


def recode(name: str, column: Column, levels: tuple[Hashable, ...], rows: Columns) -> Column:
    """Code complete labels by known levels, refusing any other."""
    coded = column.recoded(levels)
    if (unknown := coded.missing()) is not None:
        found = column.take(unknown).labelled().levels or ()
        raise DataError(
            f"{name!r} has {listing(found)} in {rows.where(unknown)}, which the model does not "
            f"know. Its levels are {listing(levels, 10)}."
        )
    return coded


def evaluate(
    expression: Expression, rows: Columns, scope: Mapping[str, Any], state: State
) -> Value:
    """Run an expression on complete rows, and check that it gave a value for each."""
    if expression.code is None:
        return Value(rows[expression.columns[0]])
    try:
        value = _interpret(expression.name, run(expression, rows, scope, state))
    except GlmlogitError:
        raise
    except Exception as error:
        raise _explained(expression, rows, error) from error
    column = value.column
    if column.values.shape[-1] != rows.n_rows:
        raise FormulaError(f"{expression.name} does not give one value for each row.")
    guards.refuse_dates(expression.name, column)
    if column.levels is None:
        guards.refuse_undefined(expression.name, column.values, rows)
    elif (missing := column.missing()) is not None:
        raise DataError(f"{expression.name} gives no level for {rows.where(missing)}.")
    return value


def _explained(expression: Expression, rows: Columns, error: Exception) -> GlmlogitError:
    if "extend beyond upper and/or lower bounds" in str(error):
        return DataError(
            f"Values of {listing(expression.columns)} lie outside the range of {expression.name}. "
            "Give it wider lower_bound= and upper_bound=, or extrapolation='extend' or 'clip', "
            "or use cr(), which continues as a straight line."
        )
    if re.search(r"truth value of a Series|'r?(or|and)_'|for [|&]:", str(error)):
        return FormulaError(f"In {expression.name}, {BRACKETS}")
    if "Categories.__init__" in str(error):
        return FormulaError(
            f"In {expression.name}, C() takes a coding and levels=. For a reference level, pass "
            "reference={'x': level} to the model."
        )
    labels = [name for name in expression.columns if rows[name].levels is not None]
    for name in labels:
        guards.refuse_disguised(name, rows[name].labelled())
    hint = f" Note that {listing(labels)} holds labels, not numbers." if labels else ""
    return FormulaError(f"Cannot compute {expression.name}: {str(error).rstrip('.')}.{hint}")


def _interpret(name: str, result: Any) -> Value:
    if isinstance(result, Categories):
        inner = _interpret(name, result.data)
        if inner.fields is not None:
            raise FormulaError(f"{name} has several columns, so it cannot be categorical.")
        return replace(inner, categories=replace(result, data=None))
    fields, spans = None, False
    if isinstance(result, FactorValues):
        metadata, result = result.__formulaic_metadata__, result.__wrapped__
        fields, spans = metadata.column_names, metadata.spans_intercept
    if isinstance(result, dict | pd.DataFrame):
        fields, result = tuple(result), np.column_stack([result[key] for key in result])
    if np.ndim(result) == 1:
        return Value(read_column(name, pd.Series(result)))
    if np.ndim(result) != 2:
        raise FormulaError(f"{name} does not give one value for each row.")
    numbers = np.asarray(result, float).T
    return Value(Column("number", numbers), tuple(map(str, fields or range(len(numbers)))), spans)


def learn_factor(
    expression: Expression, rows: Columns, scope: Mapping[str, Any], state: State | None = None
) -> tuple[Factor, Array | None]:
    """Learn a factor from rows; also return its values there, unless it is a plain number."""
    state = {} if state is None else state
    if expression.code is None and rows.whole[expression.columns[0]].levels is None:
        return Factor(expression), None
    value = evaluate(expression, rows, scope, state)
    _check_inputs(expression, value, rows)
    if expression.code is not None:
        _check_row_by_row(expression, value.column, rows, scope, state)
    if value.categories is None and value.column.levels is None:
        factor = Factor(expression, state, None, 0, None, value.fields, value.spans_intercept)
        return factor, value.column.values
    if value.column.values.dtype == float:
        refuse_rounded_ids(expression.name, value.column.values, float)
    column = value.column.labelled()
    guards.refuse_case_twins(expression.name, column)
    levels, asked = column.levels or (), value.categories or Categories(None)
    if asked.levels is not None:
        listed = dict.fromkeys(map(clean_label, asked.levels))
        if omitted := [level for level in levels if level not in listed]:
            raise FormulaError(f"levels= in {expression.name} leaves out {listing(omitted)}.")
        levels = tuple(level for level in listed if level in set(levels))
    factor = Factor(expression, state, levels, spans_intercept=True)
    return _with_contrasts(factor, asked.contrasts), column.recoded(levels).values


def _check_inputs(expression: Expression, value: Value, rows: Columns) -> None:
    values = value.column.values
    folded = re.search(r"\.(lower|upper|casefold|title|capitalize)\b", expression.code or "")
    for name in expression.columns:
        if rows.whole[name].kind == "text":
            column = rows[name].labelled()
            # When x is text, x == 1 is quietly False throughout and 2 * x is more text.
            astray = np.ptp(values * 1) == 0 or _has_arithmetic(expression, value)
            if expression.code is None or (value.categories is None and astray):
                guards.refuse_disguised(name, column)
            if not folded:
                guards.refuse_case_twins(name, column)


def _has_arithmetic(expression: Expression, value: Value) -> bool:
    return value.column.kind == "text" and re.search(r" [*+] ", expression.code or "") is not None


def _check_row_by_row(
    expression: Expression, whole: Column, rows: Columns, scope: Mapping[str, Any], state: State
) -> None:
    """Refuse an expression such as x - x.mean(), which would mean something else on new data."""
    first = np.atleast_2d(whole.values)[0]
    spread = np.unique(np.linspace(0, len(first) - 1, 12).astype(int))[:0:-1]
    for subset in filter(len, (first.argmin()[None], first.argmax()[None], spread)):
        try:
            again = evaluate(expression, rows.take(subset), scope, state).column
            again = again if whole.levels is None else again.recoded(whole.levels)
            expected = whole.values[..., subset] * 1.0
            size = np.abs(expected).max()
            same = np.allclose(again.values, expected, rtol=1e-9, atol=1e-12 * size)
        except GlmlogitError:
            same = False
        if not same:
            raise FormulaError(
                f"The value of {expression.name} in one row depends on the other rows, so "
                "predictions would change with the batch. Use center(), scale() or fixed numbers, "
                "or compute it as a column first."
            )


def _with_contrasts(factor: Factor, contrasts: Any) -> Factor:
    levels = list(factor.levels or ())
    if contrasts is None or len(levels) < 2:
        return factor
    try:
        contrasts = contrasts() if inspect.isclass(contrasts) else contrasts
        if type(contrasts) is TreatmentContrasts:
            return factor if contrasts.base is UNSET else with_reference(factor, contrasts.base)
        if not isinstance(contrasts, Contrasts):
            contrasts = CustomContrasts(contrasts)
        matrix = np.asarray(contrasts.get_coding_matrix(levels, reduced_rank=True), float)
        form = contrasts.get_factor_format(levels, reduced_rank=True)
        names = contrasts.get_coding_column_names(levels, reduced_rank=True)
    except GlmlogitError:
        raise
    except Exception as error:
        raise FormulaError(f"Cannot code {factor.name}: {error}") from error
    fields = tuple(form.format(name="", field=name)[1:-1] for name in names)
    return replace(factor, contrasts=matrix, fields=fields)


def find_level(name: str, level: Any, levels: tuple[Hashable, ...]) -> int:
    """Return the position of a level that the user named, as a value or as its text."""
    for label in map(clean_label, (level, typed_constant(level, widened=True))):
        for position, known in enumerate(levels):
            if known == label or str(known) == str(label):
                return position
    raise DataError(
        f"{name!r} has no level {level!r} in the rows used. Its levels are "
        f"{listing(levels, 10)}.{suggestion(level, levels) if isinstance(level, str) else ''}"
    )


def with_reference(factor: Factor, level: Any) -> Factor:
    """Return a categorical factor coded against another level."""
    return replace(factor, reference=find_level(factor.name, level, factor.levels or ()))
