"""Candidates for a missing number, by predictive mean matching with local residual draws.

A candidate is the row's own prediction plus the residual of a donor with a similar prediction
(Morris, White and Royston, 2014), moved to the nearest value that was observed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import Curvature
from glmlogit.imputation.groups import Groups
from glmlogit.imputation.stacks import Streams, by_chain, draw, split

# The ridge of the linear model, in observations: just enough for collinear columns.
RIDGE = 1e-6
# A value that this share of the rows have, such as the 0 of a dose, is copied and never shifted.
HEAPED = 0.05
# Of n observed rows, the nearest 2√n are a row's donors, and at least this many.
FEWEST_DONORS = 20
# Donors are drawn from a pool with two places for each row, or up to this many for a tally.
TALLY_PLACES = 100_000


class Numbers(NamedTuple):
    """The distinct observed values of a variable, in order, on the two `scales` of a model.

    One scale is the values' own and the other their normal scores, which suit a skewed variable.
    `near` is the share of all rows that are a row's donors.
    """

    scales: Array
    is_heaped: Array
    near: float

    @classmethod
    def of(cls, values: Array, counts: Array) -> Numbers:
        """Standardise the distinct values, given how often each was observed."""
        shares = counts / counts.sum()
        scales = np.array([values, ndtri(np.cumsum(shares) - shares / 2)])
        scales -= (scales @ shares)[:, None]
        spread = np.sqrt(scales**2 @ shares)[:, None]
        near = min(max(FEWEST_DONORS, 2 * np.sqrt(counts.sum())) / counts.sum(), 1)
        return cls(
            scales / np.where(spread > 0, spread, 1), (shares >= HEAPED) & (counts > 2), near
        )


def matched_candidates(
    numbers: Numbers,
    block: Block,
    groupings: Sequence[Groups],
    gaps: Array,
    count: int,
    random: Streams,
) -> Array:
    """Draw `count` values for each gap. The block's response and the result number the values.

    Rows without weight are neither fitted nor donors.
    """
    blocks = split(block, len(random))
    each = map(partial(_drawn_predictions, numbers, groupings), blocks, random)
    scales, values, fitted = map(np.array, zip(*each, strict=True))
    pool, wanted = _donor_pool(blocks[0].copies(), fitted, random), fitted.take(gaps)
    places, ordered = pool.shape[1], fitted.take(pool)
    # Rows with the same prediction are all equally near.
    left, right = (_searched(ordered, wanted, side) for side in ("left", "right"))
    width = int(np.ceil(numbers.near * places))
    start = ((left + right - width) // 2).clip(0, places - width)
    low, high = np.minimum(start, left), np.maximum(start + width, right)
    steps = (draw(random, "random", count, len(gaps)) * (high - low)).astype(np.intp)
    donors = pool.take(gaps // len(blocks[0]) * places + low + steps)
    shifts = np.where(numbers.is_heaped[block.response[donors]], 0, wanted - fitted.take(donors))
    return _searched((scales[:, 1:] + scales[:, :-1]) / 2, values.take(donors) + shifts)


def _searched(ordered: Array, values: Array, side: Any = "left") -> Array:
    """Find where each chain's values belong among its own ordered numbers."""
    pairs = zip(ordered, by_chain(values, len(ordered)).swapaxes(0, -2), strict=True)
    return np.concatenate([numbers.searchsorted(own, side) for numbers, own in pairs], axis=-1)


def _drawn_predictions(
    numbers: Numbers, groupings: Sequence[Groups], block: Block, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return the better predicted scale, the values on it, and drawn predictions, in one chain.

    The coefficients are drawn by the wild bootstrap, which needs no constant variance.
    """
    design, values = block.matrix, numbers.scales.take(block.response, axis=1)
    curvature = Curvature(design.gram(block.weights) + RIDGE * np.eye(design.width))
    fitted = design.times(curvature.solve(design.transposed_times(block.weighted(values)).T).T)
    residuals = values - fitted
    best = int(block.weighted(residuals**2).sum(axis=1).argmin())
    noise = residuals[best] * random.standard_normal(len(block)) / np.sqrt(block.copies().clip(1))
    error = curvature.solve(design.transposed_times(block.weighted(noise)))
    drawn = fitted[best] + design.times(error)
    for groups in (one.single or one for one in groupings):
        drawn += groups.drawn_means(values[best] - drawn, block.copies(), random)
    return numbers.scales[best], values[best], drawn


def _donor_pool(copies: Array, fitted: Array, random: Streams) -> Array:
    """Return each chain's rows in order of prediction, each as often as its weight.

    The weights are those of a Bayesian bootstrap. Without it, all imputations would share the
    chance features of one set of residuals, and differ too little (Rubin, 1987).
    """
    order = _stable_order(fitted) + len(copies) * np.arange(len(random))[:, None]
    running = np.take([one.standard_gamma(copies) for one in random], order).cumsum(axis=1)
    places = 2 * int(max(len(copies), min(copies.sum(), TALLY_PLACES)))
    ends = running / running[:, -1:] * places + draw(random, "random", len(random))[:, None]
    counts = np.diff(ends.astype(np.intp).clip(max=places), prepend=0)
    return order.repeat(counts.ravel()).reshape(-1, places)


def _stable_order(values: Array) -> Array:
    """Sort each row, and then its ties by position. That is quicker than numpy's stable sort.

    The order of ties in an unstable sort depends on the processor, and a seed must not.
    """
    ordered, ranks = np.sort(values), np.zeros(values.shape, np.int64)
    ranks[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]).cumsum(axis=1) * values.shape[1]
    return np.asarray(np.sort(ranks + values.argsort()) - ranks)
