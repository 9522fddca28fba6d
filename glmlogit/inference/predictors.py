"""The predictors of a model as a reader thinks of them, and the observations at their levels."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.factors import Factor
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.shapes import is_straight, only_codes
from glmlogit.families.binary import single_trials
from glmlogit.formula.terms import Term, term_name
from glmlogit.inference.fitted import Fit


@dataclass(frozen=True, eq=False)
class Predictor:
    """A column of the data or, if `derived`, an expression that alone stands for its columns.

    Attributes
    ----------
    terms
        Those that change with it.
    levels
        Its levels in the order to show them, or None if it is continuous.
    linear
        Whether each further unit of it has the same odds ratio.
    """

    name: str
    terms: tuple[Term, ...]
    derived: Factor | None = None
    levels: tuple[Hashable, ...] | None = None
    reference: Hashable | None = None
    linear: bool = False

    @property
    def term_names(self) -> list[str]:
        """The names of its terms."""
        return [term_name(term) for term in self.terms]

    def values(self, schema: Schema, rows: Columns) -> Array:
        """Return its numbers in these rows, or a categorical expression's codes."""
        return self.derived.values(rows, schema.scope) if self.derived else rows[self.name].values

    def codes(self, schema: Schema, rows: Columns) -> Array:
        """Return each row's position among the levels."""
        assert self.levels is not None
        if self.derived is None:
            return rows[self.name].recoded(self.levels).values
        return self.values(schema, rows).astype(np.intp)


@dataclass(frozen=True)
class Predictors:
    """All predictors in the order of the formula, and those that each term involves."""

    each: tuple[Predictor, ...]
    of_term: dict[Term, tuple[Predictor, ...]]

    def modifiers(self, predictor: Predictor) -> tuple[Predictor, ...]:
        """Return the others that share a term with this one."""
        sharing = (other for term in predictor.terms for other in self.of_term[term])
        return tuple(other for other in dict.fromkeys(sharing) if other is not predictor)

    def terms_among(self, chosen: Iterable[Predictor]) -> list[Term]:
        """Return the terms that involve only these."""
        allowed = set(chosen)
        return [term for term, involved in self.of_term.items() if allowed.issuperset(involved)]


def find_predictors(fit: Fit) -> Predictors:
    """Sort a fit's factors into predictors."""
    return fit.remember("predictors", lambda: _find(fit.recipe.schema, fit.dataset))


def _find(schema: Schema, dataset: Dataset | None) -> Predictors:
    uses = Counter(name for f in schema.factors.values() for name in f.expression.columns)
    derived = {
        name: factor
        for name, factor in schema.factors.items()
        if all(uses[column] == 1 for column in factor.expression.columns) and _is_derived(factor)
    }
    names = {
        term: dict.fromkeys(n for f in term for n in ([f.name] if f.name in derived else f.columns))
        for term in schema.formula.terms
    }
    terms: dict[str, list[Term]] = {}
    for term, involved in names.items():
        for name in involved:
            terms.setdefault(name, []).append(term)
    found = {
        name: _expression(derived[name], own) if name in derived else _column(schema, name, own)
        for name, own in terms.items()
    }
    numeric = [predictor for predictor in found.values() if predictor.levels is None]
    if dataset is not None and numeric:
        others = dataset.pieces.reduce(partial(_neither_zero_nor_one, schema, numeric))
        for predictor, (other, zeros, ones) in zip(numeric, others, strict=True):
            if zeros and ones and not other:
                levels = (False, True) if predictor.derived else (0, 1)
                found[predictor.name] = replace(predictor, levels=levels, reference=levels[0])
    of_term = {term: tuple(found[name] for name in involved) for term, involved in names.items()}
    return Predictors(tuple(found.values()), of_term)


def _is_derived(factor: Factor) -> bool:
    """Whether a factor says more than its columns would: bands, a condition, a ratio."""
    if only_codes(factor):
        return False
    code = factor.expression.code or ""
    condition = code.startswith("I(") and any(sign in code for sign in ("<", ">", "==", "!="))
    single = factor.fields is None and (condition or len(factor.expression.columns) > 1)
    return factor.levels is not None or single


def _expression(factor: Factor, terms: list[Term]) -> Predictor:
    reference = factor.levels[factor.reference] if factor.levels else None
    return Predictor(factor.name, tuple(terms), factor, factor.levels, reference, not factor.levels)


def _column(schema: Schema, name: str, terms: list[Term]) -> Predictor:
    variable = schema.variables[name]
    own = [[schema.factors[f.name] for f in term if name in f.columns] for term in terms]
    factors = [factor for in_term in own for factor in in_term]
    levels = (False, True) if variable.kind == "boolean" else variable.levels
    reference = levels[0] if levels else None
    if coded := next((f for f in factors if f.levels and only_codes(f)), None):
        assert coded.levels is not None
        levels, reference = coded.levels, coded.levels[coded.reference]
        if variable.kind == "text":
            # Alphabetical order means nothing, so the reference may as well lead.
            levels = (reference, *(level for level in levels if level != reference))
    linear = len(factors) == len(terms) and all(is_straight(f.expression) for f in factors)
    return Predictor(name, tuple(terms), None, levels, reference, linear and levels is None)


def _neither_zero_nor_one(
    schema: Schema, predictors: list[Predictor], piece: tuple[Columns, Block]
) -> Array:
    """Count for each predictor the rows that are neither, those at 0, and those at 1."""
    counts = []
    for predictor in predictors:
        values = predictor.values(schema, piece[0])
        zeros, ones = np.count_nonzero(values == 0), np.count_nonzero(values == 1)
        counts.append((len(values) - zeros - ones, zeros, ones))
    return np.array(counts)


def cross_tabulate(dataset: Dataset, groups: Sequence[Sequence[Predictor]]) -> tuple[Array, ...]:
    """Count single observations, unweighted, by the levels of each group and lastly by class."""
    recipe = dataset.recipe
    return dataset.pieces.reduce(partial(_tally, recipe.schema, len(recipe.outcome.levels), groups))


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
