"""Several chains that advance together, since one small chain would spend its time in Python.

The chains' rows lie one after another, so whatever is done row by row needs no change. Their
parameters have a first axis for the chain. Each chain has its own random generator, and so draws
the same values in any company.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from glmlogit.blocks.block import Block, concatenate
from glmlogit.blocks.matrix import Array, Matrix

Rows = TypeVar("Rows", Block, Matrix)
Streams = Sequence[np.random.Generator]


def by_chain(values: Array, chains: int) -> Array:
    """Split the last axis into one for the chains and one for a chain's own rows."""
    return values.reshape(*values.shape[:-1], chains, values.shape[-1] // chains)


def split(rows: Rows, chains: int) -> list[Rows]:
    """Return each chain's rows, without copying them."""
    size = len(rows) // chains
    return [rows.take(slice(k * size, (k + 1) * size)) for k in range(chains)]


def shifted(codes: Array, step: int, chains: int) -> Array:
    """Repeat the numbers of rows or groups for each chain, which has `step` of those."""
    return np.ravel(codes + step * np.arange(chains)[:, None])


def stacked(block: Block, chains: int) -> Block:
    """Repeat a block for each chain."""
    sets = None if block.groups is None else shifted(block.groups, block.groups.max() + 1, chains)
    return replace(concatenate([block] * chains), groups=sets)


def draw(random: Streams, distribution: str, *shape: int) -> Array:
    """Return random numbers, of which each chain draws its own stretch of the last axis."""
    own = (*shape[:-1], shape[-1] // len(random))
    return np.concatenate([getattr(one, distribution)(size=own) for one in random], axis=-1)


def times(matrix: Matrix, coefficients: Array) -> Array:
    """Multiply each chain's rows by its own coefficients."""
    chains = len(coefficients)
    dense = by_chain(matrix.dense, chains).swapaxes(0, 1)
    product = (coefficients[:, None, matrix.dense_columns] @ dense).ravel()
    for part in matrix.indicators:
        entries = coefficients[:, part.columns] * (part.columns >= 0)
        cells = np.take_along_axis(entries, by_chain(part.codes, chains), axis=1)
        product += part.weighted(cells.ravel())
    return np.asarray(product)
