"""One factor of a formula: learned from the rows of a fit, then applied to any rows."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, clean_label
from glmlogit.data.design.shapes import Shape, shape_of
from glmlogit.data.design.witness import Witness, without_witnesses
from glmlogit.data.reading import guards
from glmlogit.data.reading.dtypes import read_column, refuse_rounded_ids
from glmlogit.errors import DataError, FormulaError, GlmlogitError, listing, suggestion
from glmlogit.formula.adapter import read_coding, unwrap
from glmlogit.formula.decimals import typed_constant
from glmlogit.formula.evaluation import State, run
from glmlogit.formula.expressions import BRACKETS, Expression
from glmlogit.formula.functions import Categories
from glmlogit.formula.scope import Scope, is_copied

# A row evaluated in a small batch must give its value again: to this share of that value, and to
# this share of the largest. Matrix products round differently with the size of the batch.
SAME_VALUE, SAME_SCALE = 1e-9, 1e-12
# A factor with more distinct values than this is a curve, even if it is written with a condition.
MOST_STEPS = 12


@dataclass(frozen=True)
class Evaluated:
    """The result of an expression. If it has several `fields`, each is a row of the values."""

    column: Column
    fields: tuple[str, ...] | None = None
    spans_intercept: bool = False
    categories: Categories | None = None


class QuantileGroup(NamedTuple):
    """The values above `low` and up to `high`, and their median in the rows of the fit."""

    low: float
    high: float
    median: float


@dataclass(frozen=True)
class Factor:
    """An expression of the formula, with what it learned from the rows of the fit.

    A categorical one has `levels`, coded against `reference` or, for other contrasts, by the
    columns of `contrasts`. `fields` names those columns, or the columns of a numeric basis.
    `ordered` says whether the user gave the levels an order. `seen_shape` is the shape that its
    values showed, where its code does not tell.
    """

    expression: Expression
    state: State = field(default_factory=dict)
    levels: tuple[Hashable, ...] | None = None
    reference: int = 0
    contrasts: Array | None = None
    fields: tuple[str, ...] | None = None
    spans_intercept: bool = False
    ordered: bool = False
    seen_shape: Shape | None = None

    @property
    def shape(self) -> Shape:
        """What it does to its columns."""
        return self.seen_shape or shape_of(self.expression)

    @property
    def name(self) -> str:
        """The factor as the formula writes it."""
        return self.expression.name

    @property
    def knots(self) -> tuple[float, ...]:
        """A spline's knots in increasing order, with its bounds; for any other factor, none.

        They are on the scale of the spline's argument: logarithms for `cr(log(x), df=3)`.
        """
        return tuple(sorted(set(map(float, self._learned.get("knots", ())))))

    @property
    def quantile_groups(self) -> dict[Hashable, QuantileGroup]:
        """The groups of `quantiles`, by their levels; for any other factor, none."""
        learned = self._learned
        if not self.levels or {*learned.get("labels", ())} != {*self.levels}:
            return {}
        ends = [-np.inf, *learned["cuts"], np.inf]
        groups = map(QuantileGroup, ends, ends[1:], learned["medians"])
        return dict(zip(learned["labels"], groups, strict=True))

    def in_full(self, level: Any) -> Any:
        """Accept "Q4" for the label of a quantile group, which is not known before the fit."""
        labels = {f"Q{k}": label for k, label in enumerate(self.quantile_groups, 1)}
        return labels.get(str(level), level)

    @property
    def _learned(self) -> dict[str, Any]:
        """What the outermost of the calls that learn from the rows has learned."""
        return self.state[max(self.state)] if self.state else {}

    def values(self, rows: Columns, scope: Scope) -> Array:
        """Return level codes, or numbers with the rows on the last axis."""
        column = evaluate(self.expression, rows, scope, self.state).column
        if self.levels is not None:
            return recode(self.name, column, self.levels, rows).values
        if column.levels is not None:
            raise DataError(
                f"{self.name!r} was numeric when the model was fitted, but holds text or "
                "categories in these data. Convert it with pd.to_numeric()."
            )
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


def evaluate(expression: Expression, rows: Columns, scope: Scope, state: State) -> Evaluated:
    """Run an expression on complete rows, and check that it gave a value for each."""
    if expression.code is None:
        return Evaluated(rows[expression.columns[0]])
    witness = scope.get(expression.code)
    if witness and not _gives(
        expression, witness.rows, without_witnesses(scope), state, witness.values
    ):
        raise FormulaError(
            f"{expression.name} no longer gives the values that it gave when the model was set "
            "up, so the estimates do not apply to it. Undo the change to the function, or set the "
            "model up again. To be free to change a constant later, pass it as an argument, as in "
            "f(x, cutoff): the model keeps a copy of it."
        )
    try:
        if _is_just_coded(expression):
            value = Evaluated(_as_read(rows[expression.columns[0]]), categories=Categories(None))
        else:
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
        rows.refuse_undefined(expression.name, column.values)
    elif (missing := column.missing()) is not None:
        raise DataError(
            f"{expression.name} is missing in {rows.where(missing)}. Make sure that it gives "
            "every row a level."
        )
    return value


def _is_just_coded(expression: Expression) -> bool:
    """Whether it is C(x), whose values are those of its column, with nothing to compute."""
    return expression.code == f"C(Q({expression.columns[0]!r}))"


def _as_read(column: Column) -> Column:
    """Return a column as any expression gives it: numbers as floats, and text in sorted order."""
    if column.kind == "text":
        return column.recoded(tuple(sorted(column.labelled().levels or (), key=str)))
    return replace(column, values=column.values * 1.0) if column.kind == "number" else column


def response_column(response: Expression, rows: Columns, scope: Scope) -> Column:
    """Evaluate the left side of a formula."""
    value = evaluate(response, rows, scope, {})
    if value.fields is not None:
        raise FormulaError(f"The response {response.name} has several columns, and must have one.")
    return value.column


def _explained(expression: Expression, rows: Columns, error: Exception) -> GlmlogitError:
    """Turn the error of a library inside an expression into one that says what to do."""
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
            f"In {expression.name}, C() takes only a coding and levels=. For a reference level, "
            "pass reference={'x': level} to the model."
        )
    labels = [name for name in expression.columns if rows[name].levels is not None]
    for name in labels:
        guards.refuse_disguised(name, rows[name].labelled())
    hint = f" Note that {listing(labels)} holds text or categories, not numbers." if labels else ""
    return FormulaError(f"Cannot compute {expression.name}: {str(error).rstrip('.')}.{hint}")


def _interpret(name: str, result: Any) -> Evaluated:
    if isinstance(result, Categories):
        inner = _interpret(name, result.data)
        if inner.fields is not None:
            raise FormulaError(f"{name} has several columns, so it cannot be categorical.")
        return replace(inner, categories=replace(result, data=None))
    result, fields, spans = unwrap(result)
    if np.ndim(result) == 1:
        return Evaluated(read_column(name, pd.Series(result)))
    if np.ndim(result) != 2:
        raise FormulaError(f"{name} does not give one value for each row.")
    numbers = np.asarray(result, float).T
    return Evaluated(
        Column("number", numbers), tuple(map(str, fields or range(len(numbers)))), spans
    )


def learn_factor(
    expression: Expression, rows: Columns, scope: Scope, state: State
) -> tuple[Factor, Array | None]:
    """Learn a factor from rows; also return its values there, unless it is a plain number."""
    if expression.code is None and rows.whole[expression.columns[0]].levels is None:
        return Factor(expression), None
    value = evaluate(expression, rows, scope, state)
    if expression.code is not None and not _is_just_coded(expression):
        _check_text_as_numbers(expression, value, rows)
        _check_row_by_row(expression, value.column, rows, scope, state)
    if value.categories is None and value.column.levels is None:
        factor = Factor(expression, state, None, 0, None, value.fields, value.spans_intercept)
        seen = _seen_shape(expression, value.column, rows)
        return replace(factor, seen_shape=seen), value.column.values
    if value.column.values.dtype == float:
        refuse_rounded_ids(expression.name, value.column.values, float)
    column = value.column.labelled()
    guards.refuse_case_twins(expression.name, column)
    levels, asked = column.levels or (), value.categories or Categories(None)
    if asked.levels is not None:
        listed = dict.fromkeys(map(clean_label, asked.levels))
        if omitted := [level for level in levels if level not in listed]:
            raise FormulaError(
                f"levels= in {expression.name} leaves out {listing(omitted)}. List every level "
                "that the data have."
            )
        levels = tuple(level for level in listed if level in set(levels))
    ordered = column.ordered or asked.levels is not None
    factor = Factor(expression, state, levels, spans_intercept=True, ordered=ordered)
    return _with_contrasts(factor, asked.contrasts), column.recoded(levels).values


def _check_text_as_numbers(expression: Expression, value: Evaluated, rows: Columns) -> None:
    """Refuse numbers stored as text, where x == 1 is False throughout and 2 * x is more text."""
    texts = [name for name in expression.columns if rows.whole[name].kind == "text"]
    if texts and value.categories is None:
        repeated = value.column.kind == "text" and re.search(r" [*+] ", expression.code or "")
        if repeated or np.ptp(value.column.values * 1) == 0:
            for name in texts:
                guards.refuse_disguised(name, rows[name].labelled())


def _check_row_by_row(
    expression: Expression, whole: Column, rows: Columns, scope: Scope, state: State
) -> None:
    """Refuse an expression such as x - x.mean(), which would mean something else on new data."""
    first = np.atleast_2d(whole.values)[0]
    spread = np.unique(np.linspace(0, len(first) - 1, 12).astype(int))[:0:-1]
    for subset in filter(len, (first.argmin()[None], first.argmax()[None], spread)):
        expected = replace(whole, values=whole.values[..., subset])
        if not _gives(expression, rows.take(subset), scope, state, expected):
            raise FormulaError(
                f"The value of {expression.name} in one row depends on the other rows, so a row's "
                "prediction would change with the rows that are predicted beside it. Use "
                "center(), scale(), quantiles() or fixed numbers, or compute it as a column first."
            )


def _gives(
    expression: Expression, rows: Columns, scope: Scope, state: State, expected: Column
) -> bool:
    """Whether an expression gives these values for these rows."""
    try:
        found = evaluate(expression, rows, scope, state).column
    except GlmlogitError:
        return False
    found = found if expected.levels is None else found.recoded(expected.levels)
    wanted = expected.values * 1.0
    return found.values.shape == wanted.shape and np.allclose(
        found.values, wanted, SAME_VALUE, SAME_SCALE * np.abs(wanted).max()
    )


def witnessed(scope: Scope, factors: Iterable[Factor], rows: Columns) -> Scope:
    """Add to a scope a `Witness` for each factor that calls the user's own code."""
    witnesses = {
        code: Witness.of(
            factor.expression, rows, evaluate(factor.expression, rows, scope, factor.state).column
        )
        for factor in factors
        if (code := factor.expression.code)
        and not all(is_copied(scope[name]) for name in factor.expression.free)
    }
    return {**scope, **witnesses}


def _seen_shape(expression: Expression, column: Column, rows: Columns) -> Shape | None:
    """Tell from its values whether a function that looks like a curve is a condition, or steps."""
    may_jump = expression.free or column.kind == "boolean"
    if not may_jump or shape_of(expression) is not Shape.CURVE or column.values.ndim > 1:
        return None
    distinct = pd.unique(column.values)
    if np.isin(distinct, (0, 1)).all():
        return Shape.CONDITION
    given = len(pd.unique(rows[expression.columns[0]].values))
    return Shape.STEPS if len(distinct) <= MOST_STEPS and given > 2 * len(distinct) else None


def _with_contrasts(factor: Factor, contrasts: Any) -> Factor:
    levels = list(factor.levels or ())
    if contrasts is None or len(levels) < 2:
        return factor
    try:
        reference, matrix, fields = read_coding(contrasts, levels)
    except Exception as error:
        raise FormulaError(f"Cannot code {factor.name}: {error}") from error
    if matrix is None:
        return with_reference(factor, reference)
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
    level = factor.in_full(level)
    return replace(factor, reference=find_level(factor.name, level, factor.levels or ()))
