"""Whether two fits rest on the same observations, in whatever order."""

from functools import partial

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns
from glmlogit.data.dataset import Dataset


def _hashed(column: Column) -> Array:
    if column.levels is None:
        return np.asarray(pd.util.hash_array(column.values + 0.0))
    return np.asarray(pd.util.hash_array(np.array(column.levels, str).astype(object)))[
        column.values
    ]


def _fingerprint(names: list[str], indexed: bool, piece: tuple[Columns, Block]) -> int:
    """Sum a hash of each row, which no reordering changes."""
    rows, block = piece
    parts = {k: _hashed(rows[name]) for k, name in enumerate(names)}
    parts[-1] = np.ones(len(block)) if block.counts is None else block.counts * 1.0
    frame = pd.DataFrame(parts, rows.index if indexed else None)
    return int(pd.util.hash_pandas_object(frame, index=indexed).to_numpy().sum())


def same_rows(first: Dataset, second: Dataset) -> bool:
    """Compare counts, index labels in memory, and the predictors that both fits have alike."""
    if len(first.completions) != len(second.completions):
        return False
    first, second = first.example, second.example
    if first.source.n_rows != second.source.n_rows:
        return False
    ours, theirs = first.recipe.schema.variables, second.recipe.schema.variables
    if first.recipe.outcome == second.recipe.outcome and not np.array_equal(
        first.census.classes, second.census.classes
    ):
        return False
    names = [name for name in ours if name in theirs and ours[name].kind == theirs[name].kind]
    visit = partial(_fingerprint, names, first.local is not None and second.local is not None)
    return (first.pieces.reduce(visit) - second.pieces.reduce(visit)) % 2**64 == 0
