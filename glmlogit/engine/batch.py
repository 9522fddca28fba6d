"""Many small binary fits at once, where one at a time would spend its time in Python.

The loop here is for resamples. `added.py` has one for a screen, and `starts.py` one for Firth's
starts. Each shares other products between its fits, and is far faster than the general engine.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.engine.newton import RADIUS

# Under separation each step moves some predictor by about 1, so none settles in this many.
STEPS = 12
# The error left after a step is about its square.
SETTLED = 1e-6
# Information worse conditioned than this may belong to aliased columns.
CONDITIONING = 1e-7
# This much on the diagonal keeps one singular matrix from stopping all the others.
FLOOR = 1e-13
# This many rows are summed at a time, so that they stay in the processor's cache.
CACHED = 2**14


def fit_many(
    columns: Array, tallies: Array, start: Array, offset: Array | float = 0.0
) -> tuple[Array, Array]:
    """Take plain Newton steps; return the estimates, and which are proven finite maxima.

    `columns` is (..., p, rows) and should be near orthonormal. `tallies` is (2, ..., rows): the
    weights of non-events and events. The proof is that of `newton.proves_overlap`. Pass a fit
    without it to `solve`, which has a line search and decides rank and separation.
    """
    weights, size = tallies.sum(axis=0), columns.shape[-2]
    reach = np.abs(columns).max(axis=-1)
    surplus = _product(tallies[1] - tallies[0], columns.mT) / 2
    estimates = np.broadcast_to(start, surplus.shape).copy()
    floor = FLOOR * (weights.sum(axis=-1)[..., None, None] + 1) * np.eye(size)
    offset = np.broadcast_to(offset, weights.shape)
    stretches = [slice(k, k + CACHED) for k in range(0, weights.shape[-1], CACHED)]
    # Fits of the same columns can share their products in pairs, if they outnumber the columns.
    is_shared = columns.ndim == 2 and weights[..., 0].size > size
    pairs = (columns[:, None] * columns).reshape(size**2, -1).T if is_shared else None
    for _ in range(STEPS):
        score, information = surplus, 0.0
        for rows in stretches:
            own, counts = columns[..., rows], weights[..., rows]
            signed = signed_risks(_product(estimates, own) + offset[..., rows])
            score = score - _product(counts * signed, own.mT) / 2
            variances = counts * (1 - signed**2) / 4
            information = information + (
                (own * variances[..., None, :]) @ own.mT
                if pairs is None
                else (variances @ pairs[rows]).reshape(floor.shape)
            )
        step = np.linalg.solve(information + floor, score[..., None])[..., 0].clip(-RADIUS, RADIUS)
        estimates += step
        settled = (np.abs(step) * reach).sum(axis=-1) < SETTLED
        if settled.all():
            break
    smallest = np.linalg.eigvalsh(information)[..., 0]
    return estimates, settled & (smallest > CONDITIONING * weights.sum(axis=-1))


@np.errstate(over="ignore")
def signed_risks(log_odds: Array) -> Array:
    """Return 2p - 1. That is tanh(η/2), but the exponential is several times as quick."""
    return np.asarray(1 - 2 / (1 + np.exp(log_odds)))


def _product(vectors: Array, matrices: Array) -> Array:
    """Multiply each of a stack of vectors by its own matrix, or all by the same one."""
    return (
        vectors @ matrices if matrices.ndim == 2 else (vectors[..., None, :] @ matrices)[..., 0, :]
    )


class Shared(NamedTuple):
    """A binary fit that others extend: its working `columns`, with their `products` in pairs."""

    columns: Array
    products: Array
    response: Array
    weights: Array
    offset: Array | float
    estimate: Array

    @classmethod
    def of(cls, block: Block, estimate: Array) -> Shared:
        """Take them from a block in working coordinates."""
        columns, (i, j) = block.matrix.to_array().T, _pairs(block.matrix.width)
        offset, weights = (
            0.0 if block.offset is None else block.offset,
            block.weighted(np.ones(len(block))),
        )
        return cls(columns, columns[i] * columns[j], block.response, weights, offset, estimate)

    @property
    def floor(self) -> float:
        """What is added to the diagonal of the information, so that none is singular."""
        return float(FLOOR * (self.weights.sum() + 1))

    def gram(self, weights: Array) -> Array:
        """Return X'WX, with the floor, for each row of `weights`."""
        size = len(self.columns)
        gram, (i, j) = np.empty((len(weights), size, size)), _pairs(size)
        gram[:, i, j] = gram[:, j, i] = weights @ self.products.T + self.floor * (i == j)
        return gram

    def quadratic(self, covariances: Array) -> Array:
        """Return x'Cx for each row x of the data and each C of a stack."""
        i, j = _pairs(len(self.columns))
        return np.asarray(covariances[:, i, j] * (2 - (i == j)) @ self.products)


@cache
def _pairs(size: int) -> tuple[Array, ...]:
    return np.triu_indices(size)
