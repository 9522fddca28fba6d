"""The schema: what a formula learned from its rows, and so how any rows become a design."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array, Indicator, Matrix
from glmlogit.blocks.threads import by_column
from glmlogit.data.columns import Column, Columns, Kind
from glmlogit.data.design.factors import Factor, learn_factor, recode, with_reference, witnessed
from glmlogit.data.reading import guards
from glmlogit.errors import DataError, FormulaError, listing, suggestion
from glmlogit.formula.adapter import code_terms
from glmlogit.formula.evaluation import State
from glmlogit.formula.random import Grouping
from glmlogit.formula.scope import Scope
from glmlogit.formula.terms import Formula, RandomTerm, term_name

# No solver could use more; refusing here keeps crossed factors from exhausting memory.
MAX_COLUMNS = 10_000_000
_FOLDS_CASE = re.compile(r"\.(lower|upper|casefold|title|capitalize)\b")


@dataclass(frozen=True)
class Variable:
    """A column that the predictors use, with the type and levels that it had in the fit."""

    name: str
    kind: Kind
    levels: tuple[Hashable, ...] | None = None
    ordered: bool = False

    def recast(self, column: Column, rows: Columns) -> Column:
        """Give complete new values this type, or refuse them."""
        if self.levels is not None:
            codes = recode(self.name, column, self.levels, rows).values
            return Column(self.kind, codes, self.levels, self.ordered)
        values = column.values
        if column.levels is not None:
            column = column.labelled()
            if any(isinstance(level, str) for level in column.levels or ()):
                raise DataError(
                    f"{self.name!r} was {self.kind}s when the model was fitted, but here it is "
                    f"{column.kind}: {listing(column.levels or (), 4)}. Convert it, as with "
                    "pd.to_numeric."
                )
            values = np.array(column.levels, float)[column.values]
        if self.kind == "boolean" and (other := (values != 0) & (values != 1)).any():
            raise DataError(
                f"{self.name!r} must be True or False, but has other values in {rows.where(other)}."
            )
        return Column(self.kind, values)


class Part(NamedTuple):
    """What one factor contributes to a design column: a level, a named field, or just itself."""

    factor: Factor
    level: Hashable | None = None
    field: str | None = None

    @property
    def name(self) -> str:
        """The name, such as g[T.b]."""
        return self.factor.name if self.field is None else f"{self.factor.name}[{self.field}]"


class DesignColumn(NamedTuple):
    """One column of the design. The intercept has no parts."""

    name: str
    term: str
    parts: tuple[Part, ...]


INTERCEPT = DesignColumn("Intercept", "Intercept", ())


class RandomEffect(NamedTuple):
    """A design column whose coefficient varies between the groups of a `grouping`.

    `first` is the place, among all of a model's effects, of the first one that it may be
    correlated with.
    """

    column: DesignColumn
    grouping: Grouping
    first: int


class _Coded(NamedTuple):
    """A factor within one product. If `reduced`, it lacks its reference level or first column."""

    factor: Factor
    reduced: bool

    @property
    def dummies(self) -> bool:
        factor = self.factor
        return factor.levels is not None and (factor.contrasts is None or not self.reduced)

    @property
    def width(self) -> int:
        if self.dummies:
            return len(self.factor.levels or ()) - self.reduced
        return len(self.factor.fields or [None]) - (self.reduced and self.factor.levels is None)

    def parts(self) -> list[Part]:
        factor = self.factor
        if not self.dummies:
            fields = factor.fields or [None]
            return [Part(factor, None, name) for name in fields[len(fields) - self.width :]]
        prefix, skipped = ("T.", factor.reference) if self.reduced else ("", None)
        levels = enumerate(factor.levels or ())
        return [Part(factor, level, f"{prefix}{level}") for k, level in levels if k != skipped]

    def places(self) -> Array:
        """Return each level's place among the columns, and -1 for the reference."""
        places = np.arange(self.width)
        return np.insert(places, self.factor.reference, -1) if self.reduced else places

    def numbers(self, values: Array, position: int) -> Array:
        if self.factor.contrasts is not None:
            return self.factor.contrasts[:, position].take(values)
        return values if values.ndim == 1 else values[position + self.reduced]


@dataclass(frozen=True)
class _Product:
    """Consecutive design columns: all products of some factors, the first varying fastest."""

    term: str
    coded: tuple[_Coded, ...]
    start: int
    width: int

    @cached_property
    def reads(self) -> set[str]:
        return {column for coded in self.coded for column in coded.factor.expression.columns}

    @cached_property
    def crossed(self) -> list[tuple[int, _Coded]]:
        """The factors that enter as dummies, with their positions."""
        return [(k, coded) for k, coded in enumerate(self.coded) if coded.dummies]

    def stride(self, position: int) -> int:
        return math.prod(coded.width for coded in self.coded[:position])

    @cached_property
    def numeric_choices(self) -> list[tuple[int, list[tuple[_Coded, int]]]]:
        """Each choice of one column from every numeric factor, and where it starts."""
        if self.width == len(self.coded) == 1 and not self.crossed:
            return [(self.start, [(self.coded[0], 0)])]
        numeric, choices = [k for k, coded in enumerate(self.coded) if not coded.dummies], []
        for choice in itertools.product(*(range(self.coded[k].width) for k in numeric[::-1])):
            chosen = list(zip(numeric, choice[::-1], strict=True))
            start = self.start + sum(self.stride(k) * column for k, column in chosen)
            choices.append((start, [(self.coded[k], column) for k, column in chosen]))
        return choices

    @cached_property
    def cell_columns(self) -> list[Array]:
        """For each of those choices, the column of each cell of the crossed dummies, or -1."""
        cells = np.zeros(1, int)
        for k, coded in self.crossed:
            places = coded.places()[:, None]
            lost = (places < 0) | (cells < 0)
            cells = np.where(lost, -1, cells + places * self.stride(k)).ravel()
        return [np.where(cells < 0, -1, cells + start) for start, _ in self.numeric_choices]

    def cells(self, values: Mapping[str, Array]) -> Array:
        """Return each row's cell of the crossed dummies."""
        dtype = np.min_scalar_type(-len(self.cell_columns[0]) - 1)
        last, *others = (coded.factor for _, coded in self.crossed[::-1])
        codes = values[last.name].astype(dtype)
        for factor in others:
            codes = codes * len(factor.levels or ()) + values[factor.name].astype(dtype)
        return codes


@dataclass(frozen=True)
class Schema:
    """A formula's right side with the levels, knots and means of a fit: it builds the design.

    With `implicit_intercept`, as in matched sets, there is no constant column, but factors lose
    their reference level as if there were. The sets also stand in for any term that is made of
    `matched` columns, which are constant within each set.
    """

    formula: Formula
    variables: Mapping[str, Variable]
    factors: Mapping[str, Factor]
    scope: Scope
    intercept: bool
    implicit_intercept: bool = False
    matched: frozenset[str] = frozenset()

    @property
    def absorbs_constant(self) -> bool:
        """Whether an intercept is there, or matched sets stand in for one."""
        return self.intercept or self.implicit_intercept

    @cached_property
    def _products(self) -> list[_Product]:
        factors = list(self.factors.values())
        number = {factor.name: k for k, factor in enumerate(factors)}
        terms = tuple(tuple(number[factor.name] for factor in t) for t in self.formula.terms)
        spanning = frozenset(k for k, factor in enumerate(factors) if factor.spans_intercept)
        absorbed = self._absorbed_margins(terms)
        coding = code_terms(absorbed + terms, spanning, self.absorbs_constant)[len(absorbed) :]
        products, start = [], int(self.intercept)
        for term, coded in zip(self.formula.terms, coding, strict=True):
            for parts in coded:
                own = tuple(_Coded(factors[k], reduced) for k, reduced in parts)
                product = _Product(term_name(term), own, start, math.prod(c.width for c in own))
                start += product.width
                if start > MAX_COLUMNS:
                    raise FormulaError(
                        f"With the term {product.term}, the model would have more than "
                        f"{MAX_COLUMNS:,} columns. Drop the term, or merge levels."
                    )
                if product.width:
                    products.append(product)
        return products

    def _absorbed_margins(self, terms: tuple[tuple[int, ...], ...]) -> tuple[tuple[int, ...], ...]:
        """Return the products of matched factors that lie within terms but are not terms."""
        if not self.matched:
            return ()
        constant = [self.matched.issuperset(f.expression.columns) for f in self.factors.values()]
        margins = {tuple(sorted(k for k in term if constant[k])) for term in terms}
        return tuple(sorted(margins - {(), *(tuple(sorted(term)) for term in terms)}, key=len))

    @cached_property
    def term_widths(self) -> dict[str, int]:
        """The number of columns of each term."""
        widths = dict.fromkeys(map(term_name, self.formula.terms), 0)
        for product in self._products:
            widths[product.term] += product.width
        return widths

    @property
    def width(self) -> int:
        """The number of design columns."""
        return self.intercept + sum(self.term_widths.values())

    @cached_property
    def columns(self) -> tuple[DesignColumn, ...]:
        """The design's columns, named and ordered as by formulaic."""
        columns = [INTERCEPT] if self.intercept else []
        for product in self._products:
            for backwards in itertools.product(*(coded.parts() for coded in product.coded[::-1])):
                name = ":".join(part.name for part in backwards[::-1])
                columns.append(DesignColumn(name, product.term, backwards[::-1]))
        return tuple(columns)

    @cached_property
    def _random_designs(self) -> list[tuple[Schema, slice | list[int]]]:
        """For each random term, a design and those of its columns that are the term's slopes."""
        return list(map(self._random_design, self.formula.random))

    def _random_design(self, term: RandomTerm) -> tuple[Schema, slice | list[int]]:
        if term.column is not None:
            return self, [term.column]
        formula = replace(self.formula, terms=term.terms, intercept=term.intercept, random=())
        factors = {factor.name: self.factors[factor.name] for factor in formula.factors}
        schema = Schema(formula, self.variables, factors, self.scope, term.intercept)
        return schema, slice(int(term.intercept), None)

    @cached_property
    def random_effects(self) -> tuple[RandomEffect, ...]:
        """The random effects, term by term."""
        effects: list[RandomEffect] = []
        for term, (schema, slopes) in zip(self.formula.random, self._random_designs, strict=True):
            first, places = len(effects), np.arange(schema.width)[slopes]
            for column in [INTERCEPT] * term.intercept + [schema.columns[k] for k in places]:
                place = first if term.correlated else len(effects)
                effects.append(RandomEffect(column, term.grouping, place))
        return tuple(effects)

    def random_columns(self, rows: Columns, known: Mapping[str, Array] | None) -> Array | None:
        """Return what each random effect multiplies in recast rows, apart from a row's own."""
        columns = []
        for term, (schema, slopes) in zip(self.formula.random, self._random_designs, strict=True):
            columns += [np.ones((1, rows.n_rows))] * (term.intercept and bool(term.grouping))
            if term.terms or term.column is not None:
                columns.append(schema.matrix(rows, known).times(np.eye(schema.width)[slopes]))
        return np.concatenate(columns).T if columns else None

    def recast(self, rows: Columns) -> Columns:
        """Give complete new rows the types of the fit."""
        changed = {
            name: variable.recast(rows[name], rows)
            for name, variable in self.variables.items()
            if not variable.kind == rows.whole[name].kind == "number"
        }
        return rows.assign(changed) if changed else rows

    def level_codes(self, rows: Columns) -> dict[str, Array]:
        """Return the level of each recast row in each categorical factor."""
        return {name: f.values(rows, self.scope) for name, f in self.factors.items() if f.levels}

    def matrix(
        self, rows: Columns, known: Mapping[str, Array] | None = None, reading: str | None = None
    ) -> Matrix:
        """Build the design of recast rows, given any factor values that are known already.

        With `reading`, only the columns that depend on that variable are built. The rest are zero.
        """
        values, products = dict(known or {}), self._products
        if reading is not None:
            products = [p for p in products if reading in p.reads]
        for name, factor in {c.factor.name: c.factor for p in products for c in p.coded}.items():
            if name not in values and (factor.expression.code or factor.levels is not None):
                values[name] = factor.values(rows, self.scope)

        def numbers(coded: _Coded, position: int) -> Array:
            found = values.get(coded.factor.name)
            plain = rows[coded.factor.expression.columns[0]].values if found is None else found
            return coded.numbers(plain, position)

        def multiplied(chosen: list[tuple[_Coded, int]], target: Array) -> Array:
            target[:] = numbers(*chosen[0]) if chosen else 1
            for other in chosen[1:]:
                with np.errstate(over="ignore"):
                    target *= numbers(*other)
            return target

        wanted: list[tuple[int, list[tuple[_Coded, int]]]] = []
        wanted += [(0, [])] if self.intercept and reading is None else []
        indicators = []
        for product in products:
            if not product.crossed:
                wanted += product.numeric_choices
                continue
            codes = product.cells(values)
            for (_, chosen), cells in zip(
                product.numeric_choices, product.cell_columns, strict=True
            ):
                entries = multiplied(chosen, np.empty(rows.n_rows)) if chosen else None
                indicators.append(Indicator(codes, cells, entries))
        dense = np.empty((len(wanted), rows.n_rows))
        by_column(lambda k: multiplied(wanted[k][1], dense[k]), range(len(wanted)), rows.n_rows)
        columns = np.array([start for start, _ in wanted], np.intp)
        return Matrix(dense, columns, tuple(indicators), self.width)

    def plain_columns(self) -> dict[str, int]:
        """Return the variables that are design columns as they stand, with their positions."""
        return {
            factor.expression.columns[0]: product.start
            for product in self._products
            for factor in [product.coded[0].factor]
            if len(product.coded) == 1 and factor.expression.code is None and not factor.levels
        }


def learn_schema(
    formula: Formula,
    rows: Columns,
    scope: Scope,
    reference: Mapping[str, Any],
    states: Mapping[str, State] | None = None,
    earlier: Mapping[str, Factor] | None = None,
) -> tuple[Schema, dict[str, Array]]:
    """Learn a schema from complete rows; also return the factor values found on the way.

    Any `earlier` factors keep what they have learned.
    """
    variables = {name: _learn_variable(name, formula, rows) for name in formula.variables}
    factors, known = {}, {}
    for expression in formula.factors:
        if earlier and expression.name in earlier:
            factors[expression.name] = earlier[expression.name]
            continue
        state = (states or {}).get(expression.name, {})
        factors[expression.name], values = learn_factor(expression, rows, scope, state)
        if values is not None:
            known[expression.name] = values
    for name, level in reference.items():
        factors |= {f.name: with_reference(f, level) for f in _referenced(name, factors)}
    has_response = all(name in rows for name in formula.response.columns)
    scope = witnessed(scope, [*factors.values(), *[Factor(formula.response)] * has_response], rows)
    return Schema(formula, variables, factors, scope, formula.intercept), known


def _learn_variable(name: str, formula: Formula, rows: Columns) -> Variable:
    """Note a column's type and levels, and check its labels once for all the factors."""
    if rows.whole[name].levels is None:
        return Variable(name, rows.whole[name].kind)
    column = rows[name].labelled()
    uses = [factor.code for factor in formula.factors if name in factor.columns]
    if None in uses:
        guards.refuse_disguised(name, column)
    if not all(_FOLDS_CASE.search(code or "") for code in uses):
        guards.refuse_case_twins(name, column)
    return Variable(name, column.kind, column.levels, column.ordered)


def _referenced(name: str, factors: Mapping[str, Factor]) -> list[Factor]:
    named = [f for f in factors.values() if name == f.name or f.expression.columns == (name,)]
    if not named:
        hint = suggestion(name, [c for f in factors.values() for c in f.expression.columns])
        raise FormulaError(f"reference= names {name!r}, which is not a predictor.{hint}")
    coded = [f for f in named if f.levels is not None and f.contrasts is None]
    if not coded:
        raise FormulaError(
            f"reference= names {name!r}, which has no reference level: it enters as a number or "
            f"with other contrasts. To treat it as categories, write C({name})."
        )
    if any("reatment(" in factor.name for factor in coded):
        raise FormulaError(
            f"The reference level of {name!r} is set twice: in C() and in reference=. Keep one of "
            "them."
        )
    return coded
