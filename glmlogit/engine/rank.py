"""Rank, decided on the columns themselves rather than on their Gram matrix.

A Gram matrix squares the condition number, so it can only say that a column is nearly a
combination of earlier ones. Each such column is then replaced by its residual, computed from
the rows: a QR factorisation of just the columns that need it. A residual no larger than the
rounding of its ingredients marks the column as aliased. Any other is a sound column.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy.linalg import lapack, solve_triangular

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Recombination
from glmlogit.blocks.source import Source

# Below this share of its square left unexplained, a column costs the Gram matrix six digits.
WEAK = 1e-6
# Each round gains about ten digits, so two are usual.
ROUNDS = 8
PANEL = 64


@dataclass(frozen=True)
class Rank:
    """The aliased columns, and the `stages` that turn the others into well-conditioned ones.

    Column j of `combinations` gives new column j in terms of the old ones or, if j is aliased,
    the combination that vanishes. It is None when no column needs changing.
    """

    stages: tuple[Recombination, ...]
    combinations: Array | None
    aliased: Array


def _gram(stages: Sequence[Recombination], block: Block) -> Array:
    return reduce(lambda matrix, stage: stage(matrix), stages, block.matrix).gram(block.weights)


def is_sound(gram: Array, noise: Array) -> bool:
    """Whether no column is nearly a combination of earlier ones, or within rounding of one."""
    factor, failure = lapack.dpotrf(gram.T, lower=True)
    floor = np.maximum(np.sqrt(WEAK * gram.diagonal()), noise)
    return not failure and bool((factor.diagonal() > floor).all())


def find_rank(source: Source[Block], absolute: Array, relative: float) -> Rank:
    """Find the aliased columns, keeping the earlier of any that depend on each other.

    A column's rounding error, as a length, is `absolute` plus `relative` times its own length.
    """
    gram = source.reduce(partial(_gram, ()))
    lengths = np.sqrt(gram.diagonal())
    noise = absolute + relative * lengths
    aliased = np.zeros(len(gram), bool)
    if is_sound(gram, noise):
        return Rank((), None, aliased)
    combinations = np.eye(len(gram))
    stages: list[Recombination] = []
    for _ in range(ROUNDS):
        live = np.flatnonzero(~aliased)
        own = np.sqrt(gram.diagonal())
        vanished = own <= noise @ np.abs(combinations[:, live])
        change, weak = _residualize(gram, vanished, noise[live])
        changed = weak | (~vanished & (own < 2**-6 * lengths[live]) & bool(stages))
        aliased[live[vanished]] = True
        # A small residual is brought back to the size of the column that it replaces.
        stretched = changed & ~weak
        ratios = lengths[live[stretched]] / own[stretched]
        change[:, stretched] *= np.exp2(np.round(np.log2(ratios)))
        combinations[:, live[changed]] = combinations[:, live] @ change[:, changed]
        if vanished.any() or changed.any():
            stages.append(Recombination.of(change[:, ~vanished]))
        if not weak.any():
            break
        gram = source.reduce(partial(_gram, tuple(stages)))
    return Rank(tuple(stages), _cleaned(combinations, aliased, lengths, noise), aliased)


def _residualize(gram: Array, vanished: Array, noise: Array) -> tuple[Array, Array]:
    """Return the change that replaces weak columns by their residuals, and which those are."""
    size = len(gram)
    factor, strong = np.zeros((size, size)), ~vanished
    floor = np.maximum(WEAK * gram.diagonal(), noise**2)
    # Cholesky in the given order, passing over weak columns; in panels, to run on BLAS.
    for first in range(0, size, PANEL):
        last = min(first + PANEL, size)
        panel = gram[first:, first:last] - factor[first:, :first] @ factor[first:last, :first].T
        for j in first + np.flatnonzero(strong[first:last]):
            column = panel[j - first :, j - first] - factor[j:, first:j] @ factor[j, first:j]
            strong[j] = column[0] > floor[j]
            if strong[j]:
                factor[j:, j] = column / np.sqrt(column[0])
    weak = ~strong & ~vanished
    change = np.eye(size)
    if weak.any() and strong.any():
        triangle, rows = factor[np.ix_(strong, strong)], factor[np.ix_(weak, strong)]
        change[np.ix_(strong, weak)] = -solve_triangular(triangle, rows.T, trans="T", lower=True)
    return change, weak


def _cleaned(combinations: Array, aliased: Array, lengths: Array, noise: Array) -> Array:
    """Zero the entries of vanishing combinations that add no more than rounding error."""
    sizes = np.abs(combinations[:, aliased])
    negligible = (sizes * lengths[:, None] < noise @ sizes / 10) & ~aliased[:, None]
    combinations[:, aliased] = np.where(negligible, 0, combinations[:, aliased])
    return combinations
