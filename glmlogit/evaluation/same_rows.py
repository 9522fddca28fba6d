"""Whether two fits rest on the same observations, and whether those are in the same order."""

from functools import partial

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns
from glmlogit.data.dataset import Dataset

# A sequence that changes less often than this could recur by chance in another order of the rows.
FEWEST_CHANGES = 8
# Patterns are looked for up to this length, which is that of a large matched set.
LONGEST_PATTERN = 25


def names_people(index: pd.Index) -> bool:
    """Whether an index holds ids. Ascending integers without a name may be mere row numbers."""
    is_numbering = index.dtype.kind in "iu" and index.name is None and index.is_monotonic_increasing
    return index.is_unique and not is_numbering


def is_shuffled(values: Array) -> bool:
    """Whether a sequence is so irregular that two orders of the rows would not both have it.

    Sorting puts equal values side by side, and a design repeats a pattern. So equal neighbours must
    be about as many as in a random order, by a runs test at four standard deviations.
    """
    size, counts = len(values), np.unique_counts(values)[1] * 1.0
    ties, chance = np.count_nonzero(values[1:] == values[:-1]), counts @ (counts - 1) / size
    second, third = (((counts / size) ** power).sum() for power in (2, 3))
    spread = np.sqrt(size * max(second + second**2 - 2 * third, 0))
    periods = range(1, min(size // 2, LONGEST_PATTERN) + 1)
    return bool(
        size - ties > FEWEST_CHANGES
        and abs(ties - chance) <= 4 * spread
        and not any(np.array_equal(values[period:], values[:-period]) for period in periods)
    )


def hashed(column: Column) -> Array:
    """Return a number for each row that is the same wherever its value or its label is."""
    if column.levels is None:
        return np.asarray(pd.util.hash_array(column.values + 0.0))
    return np.asarray(pd.util.hash_array(np.array(column.levels, str).astype(object)))[
        column.values
    ]


def _fingerprint(names: list[str], indexed: bool, piece: tuple[Columns, Block]) -> int:
    """Sum a hash of each row, which no reordering changes."""
    rows, block = piece
    parts = {k: hashed(rows[name]) for k, name in enumerate(names)}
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
