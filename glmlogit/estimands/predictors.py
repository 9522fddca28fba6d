"""Sorting a fit's factors into the predictors that a reader thinks of, and counting their rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.factors import Factor
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.shapes import Shape, shape_of
from glmlogit.data.labels import in_band_order
from glmlogit.data.sample import names_rows
from glmlogit.estimators.fit import Fit
from glmlogit.families.binary import single_trials
from glmlogit.formula.expressions import Expression
from glmlogit.formula.terms import Term, term_name
from glmlogit.records.effects import Predictor, Predictors


def find_predictors(fit: Fit) -> Predictors:
    """Return the predictors of a fit."""
    return fit.remember("predictors", lambda: _find(fit))


def _find(fit: Fit) -> Predictors:
    schema = fit.recipe.schema
    uses = Counter(name for factor in schema.formula.factors for name in factor.columns)
    derived = {
        name: factor
        for name, factor in schema.factors.items()
        if all(uses[column] == 1 for column in factor.expression.columns) and _is_derived(factor)
    }
    terms: dict[str, list[Term]] = {}
    for term in schema.formula.terms:
        own = [factor.name for factor in term if factor.name in derived]
        for name in dict.fromkeys([*own, *(name for factor in term for name in factor.columns)]):
            terms.setdefault(name, []).append(term)
    # A variable with a random slope alone is in no term.
    terms |= {name: [] for name in schema.variables if name not in terms}
    listed = [
        _expression(derived[name], own) if name in derived else _column(schema, name, own)
        for name, own in terms.items()
    ]
    listed = _with_rows(fit.dataset, listed) if fit.dataset else _without_rows(fit, listed)
    found = {predictor.name: predictor for predictor in listed}
    of_term = {
        term: tuple(
            dict.fromkeys(
                found[n] for f in term for n in ([f.name] if f.name in derived else f.columns)
            )
        )
        for term in schema.formula.terms
    }
    each = dict.fromkeys(predictor for involved in of_term.values() for predictor in involved)
    return Predictors(tuple(each), of_term, {name: found[name] for name in schema.variables})


def _is_derived(factor: Factor) -> bool:
    """Whether a factor says more than its columns would: bands, a condition, a ratio."""
    shape = factor.shape
    if shape in (Shape.COLUMN, Shape.CODED):
        return False
    several = factor.fields is None and len(factor.expression.columns) > 1
    return factor.levels is not None or shape is Shape.CONDITION or several


def _expression(factor: Factor, terms: list[Term]) -> Predictor:
    reference = factor.levels[factor.reference] if factor.levels else None
    return Predictor(factor.name, tuple(terms), factor, factor.levels, reference, not factor.levels)


def _column(schema: Schema, name: str, terms: list[Term]) -> Predictor:
    variable = schema.variables[name]
    own = [[schema.factors[f.name] for f in term if name in f.columns] for term in terms]
    factors = [factor for in_term in own for factor in in_term]
    levels = (False, True) if variable.kind == "boolean" else variable.levels
    reference = levels[0] if levels else None
    if coded := next(
        (f for f in factors if f.levels and shape_of(f.expression) in (Shape.COLUMN, Shape.CODED)),
        None,
    ):
        assert coded.levels is not None
        levels, reference = coded.levels, coded.levels[coded.reference]
        if variable.kind == "text":
            # Alphabetical order means nothing, so the reference may as well lead.
            others = (level for level in levels if level != reference)
            levels = in_band_order(levels) or (reference, *others)
    linear = len(factors) == len(terms) and all(shape_of(f.expression).is_straight for f in factors)
    return Predictor(name, tuple(terms), None, levels, reference, linear and levels is None)


def _with_rows(dataset: Dataset, predictors: list[Predictor]) -> list[Predictor]:
    """Learn from the rows which numbers are only 0 and 1, and which predictors were matched on."""
    schema, found = dataset.recipe.schema, []
    counts = dataset.tally(partial(_survey_values, schema, predictors))
    for predictor, (others, zeros, ones, changes) in zip(predictors, counts, strict=True):
        if predictor.levels is None and zeros and ones and not others:
            levels = (False, True) if predictor.derived else (0, 1)
            predictor = replace(predictor, levels=levels, reference=levels[0])
        found.append(predictor if changes else replace(predictor, matched=True))
    return found


def _survey_values(
    schema: Schema, predictors: list[Predictor], piece: tuple[Columns, Block]
) -> Array:
    """Count each predictor's rows that are neither 0 nor 1, 0, 1, and unlike others of a set."""
    counts, sets = np.zeros((len(predictors), 4), int), piece[1].groups
    for k, predictor in enumerate(predictors):
        if predictor.levels and sets is None:
            counts[k, -1] = True
            continue
        values = predictor.values(schema, piece[0])
        zeros, ones = np.count_nonzero(values == 0), np.count_nonzero(values == 1)
        changes = sets is None or ((values[1:] != values[:-1]) & (sets[1:] == sets[:-1])).any()
        counts[k] = len(values) - zeros - ones, zeros, ones, changes
    return counts


def _without_rows(fit: Fit, predictors: list[Predictor]) -> list[Predictor]:
    """Tell 0/1 columns by their bounds. In matched sets, what has no estimate was matched on."""

    def learned(predictor: Predictor) -> Predictor:
        if predictor.levels is None and fit.bounds.get(predictor.name) == (0, 1, 1):
            predictor = replace(predictor, levels=(0, 1), reference=0)
        if fit.recipe.roles.groups is None:
            return predictor
        own = fit.layout.positions(term_name(term) for term in predictor.terms if len(term) == 1)
        return replace(predictor, matched=bool(fit.estimate.coordinates.aliased[own].all()))

    return list(map(learned, predictors))


def identifiers_of(fit: Fit) -> set[Predictor]:
    """Return the predictors whose levels would name single people, if they were listed."""
    if not fit.dataset:
        return set()
    return {one for one in find_predictors(fit).each if names_rows(fit.dataset, one.levels or ())}


def matched_terms(fit: Fit) -> set[str]:
    """Return the terms that matching removes, but that belong in the formula as modifiers."""
    if fit.recipe.roles.groups is None:
        return set()
    predictors = find_predictors(fit)
    modifying = {
        modifier
        for predictor in predictors.each
        if not predictor.matched
        for modifier in predictors.modifiers(predictor)
        if modifier.matched
    }
    return set(map(term_name, predictors.terms_among(modifying)))


def has_margin(fit: Fit, term: Iterable[Expression]) -> bool:
    """Whether the model holds this product of factors, or matching does in its place."""
    schema, factors = fit.recipe.schema, frozenset(term)
    if not factors:
        return schema.absorbs_constant
    present = fit.remember("terms", lambda: set(map(frozenset, schema.formula.terms)))
    columns = find_predictors(fit).columns
    return factors in present or all(columns[name].matched for f in factors for name in f.columns)


def cross_tabulate(dataset: Dataset, groups: Sequence[Sequence[Predictor]]) -> tuple[Array, ...]:
    """Count single observations, unweighted, by the levels of each group and lastly by class."""
    recipe = dataset.recipe
    return dataset.tally(partial(_tally, recipe.schema, len(recipe.outcome.levels), groups))


def observed_counts(dataset: Dataset, groups: Sequence[Sequence[Predictor]]) -> tuple[Array, ...]:
    """Cross-tabulate for a reader: by the predictors that have levels, without imputed values.

    For frames from another imputer it is not known which those are, so the counts are means.
    """
    by_level = [[predictor for predictor in group if predictor.levels] for group in groups]
    if not dataset.gaps:
        return cross_tabulate(dataset, by_level)
    (rows, block), recipe = dataset.example.in_memory("A count"), dataset.recipe
    tables: tuple[Array, ...] = ()
    for group, shown in zip(groups, by_level, strict=True):
        names = {*recipe.schema.formula.response.columns, *(c for p in group for c in p.columns)}
        is_observed = sum(dataset.gaps.get(name, 0) for name in names) == np.zeros(len(block))
        kept = np.flatnonzero(is_observed)
        piece = rows.columns.take(kept), block.take(kept)
        tables += _tally(recipe.schema, len(recipe.outcome.levels), [shown], piece)
    return tables


def _tally(
    schema: Schema,
    classes: int,
    groups: Sequence[Sequence[Predictor]],
    piece: tuple[Columns, Block],
) -> tuple[Array, ...]:
    rows, block = piece
    units, owners = single_trials(block)
    tables = []
    for group in groups:
        shape = (*(len(predictor.levels or ()) for predictor in group), classes)
        codes = [predictor.codes(schema, rows)[owners] for predictor in group]
        cells = np.ravel_multi_index((*codes, units.response.astype(np.intp)), shape)
        tables.append(np.bincount(cells, units.counts, math.prod(shape)).reshape(shape) * 1.0)
    return tuple(tables)
