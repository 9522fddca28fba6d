"""A record of what a user's function gave in the fit, to notice if it later gives something else.

A formula's constants are copied when a model is set up. A function cannot be copied with all that
it reads, such as a global variable or a file, so a sample of its results is kept instead.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlogit.data.columns import Column, Columns
from glmlogit.formula.expressions import Expression
from glmlogit.formula.scope import Scope

# The sample has this many rows spread over the range, and those on both sides of as many jumps.
SAMPLED = 250


class Witness(NamedTuple):
    """Some rows of a fit, and the values that an expression gave for them.

    A model's scope holds it under the expression's code, which cannot be the name of a variable.
    """

    rows: Columns
    values: Column

    @classmethod
    def of(cls, expression: Expression, rows: Columns, values: Column) -> Witness:
        """Keep rows across the range of the first column, and those where the values jump most."""
        order = np.unique(rows[expression.columns[0]].values, return_index=True)[1]
        jumps = np.abs(np.diff(np.atleast_2d(values.values)[0][order] * 1.0))
        before = np.argsort(-jumps)[:SAMPLED]
        spread = np.linspace(0, 1, SAMPLED)
        places = np.concatenate([before, before + 1, (spread * (len(order) - 1)).astype(int)])
        # Rows from throughout the data also cover the expression's other columns.
        chosen = np.union1d(order[places], (spread * (rows.n_rows - 1)).astype(int))
        columns = {name: rows[name].take(chosen) for name in expression.columns}
        kept = Column(values.kind, values.values[..., chosen], values.levels)
        return cls(Columns(columns, pd.RangeIndex(len(chosen))), kept)


def without_witnesses(scope: Scope) -> Scope:
    """Return a scope that holds no values of single rows."""
    return {name: value for name, value in scope.items() if not isinstance(value, Witness)}
