"""A schema whose columns are standardised, and can be rebuilt for one variable at a time."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.columns import Columns
from glmlogit.data.design.schema import Schema
from glmlogit.engine.basis import Basis, typical_distance
from glmlogit.formula.expressions import column_expression
from glmlogit.formula.terms import Formula


@dataclass(frozen=True)
class Design:
    """A `schema`, the `basis` that standardises its columns, and its `matrix` at a chain's start.

    `slope_scales` are the sizes of the columns that any random effects multiply.
    """

    schema: Schema
    basis: Basis
    matrix: Matrix
    slope_scales: Array | None

    @classmethod
    def of(cls, schema: Schema, rows: Columns, known: Mapping[str, Array]) -> Design:
        """Centre and scale the numeric columns. Dummies, and the intercept, stay as they are."""
        matrix, slopes = schema.matrix(rows, known), schema.random_columns(rows, known)
        # The last place is for reference levels, which have the column -1.
        shift, scale = np.zeros(matrix.width + 1), np.ones(matrix.width + 1)
        for column, values in zip(matrix.dense_columns, matrix.dense, strict=True):
            if not np.isin(values, (0, 1)).all():
                shift[column] = np.median(values)
                scale[column] = _sizes(values[None] - shift[column])[0]
        for part in matrix.indicators:
            if part.values is not None:
                scale[part.columns] = _sizes(part.values[None])[0]
        basis = replace(Basis.identity(matrix.width), shift=shift[:-1], scale=scale[:-1])
        return cls(schema, basis, basis(matrix), None if slopes is None else _sizes(slopes.T))

    @cached_property
    def reads(self) -> list[set[str]]:
        """The variables that each column is made of."""
        return [
            {name for part in column.parts for name in part.factor.expression.columns}
            for column in self.schema.columns
        ]

    def part(self, name: str, rows: Columns, known: Mapping[str, Array]) -> Matrix:
        """Build for some rows just the columns that depend on one variable."""
        return self.basis(self.schema.matrix(rows, known, reading=name))

    def slopes(self, rows: Columns, known: Mapping[str, Array]) -> Array | None:
        """Build for some rows the columns that the random effects multiply, if there are any."""
        slopes = self.schema.random_columns(rows, known)
        return None if slopes is None else slopes / self.slope_scales


def widened(formula: Formula) -> Formula:
    """Add each part of a product as a term, and each variable that is in no factor by itself.

    The variables predict each other through these terms. With `x:z` alone, nothing would be left
    to predict `x` from.
    """
    terms = [*formula.terms, *(term for random in formula.random for term in random.terms)]
    parts = [
        part
        for term in terms
        for size in range(1, len(term) + 1)
        for part in itertools.combinations(term, size)
    ]
    alone = {factor.columns for factor in formula.factors}
    parts += [(column_expression(name),) for name in formula.variables if (name,) not in alone]
    distinct = {frozenset(part): part for part in parts}.values()
    return replace(formula, terms=tuple(sorted(distinct, key=len)), intercept=True, random=())


def _sizes(columns: Array) -> Array:
    """Return the typical size of each of a stack of columns, or 1 for a column of zeros.

    An outlier would inflate a standard deviation, and so tighten the prior on the column's slope.
    """
    sizes = typical_distance(columns, one_in=3)
    return np.where(sizes > 0, sizes, 1)
