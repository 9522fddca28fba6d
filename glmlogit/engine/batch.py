"""Many small binary fits at once, where one at a time would spend its time in Python.

There is a loop for resamples and one for Firth's starts, and `added.py` has one for a screen. Each
shares other products between its fits, and is many times as fast as the general engine.
"""

from __future__ import annotations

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
# Without a line search, a Firth step moves no log-odds further than this. A start has arrived
# within so many squared standard errors, and has so many steps to do so.
LONGEST_MOVE, ARRIVED, FIRTH_STEPS = 5, 1e-3, 25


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
        columns, (i, j) = block.matrix.to_array().T, np.triu_indices(block.matrix.width)
        offset, weights = (
            0.0 if block.offset is None else block.offset,
            block.weighted(np.ones(len(block))),
        )
        return cls(columns, columns[i] * columns[j], block.response, weights, offset, estimate)


@np.errstate(all="ignore")
def reaches_same_maximum(shared: Shared, starts: Array, span: Array, information: Array) -> Array:
    """Return which starts Firth's steps within a span soon bring to `shared.estimate`.

    Distance is measured by the `information` there. If all do, no full search is needed.
    """
    columns, size, (i, j) = (
        shared.columns,
        len(shared.columns),
        np.triu_indices(len(shared.columns)),
    )
    places, back = starts.copy(), np.zeros(len(starts), bool)
    pairs, twice = np.zeros((size, size), int), 2 - (i == j)
    pairs[i, j] = pairs[j, i] = np.arange(len(i))
    floor = FLOOR * shared.weights.sum() * np.eye(size)
    for _ in range(FIRTH_STEPS):
        signed = signed_risks(places @ columns + shared.offset)
        variances = (1 - signed**2) / 4
        weighted = shared.weights * variances
        covariances = np.linalg.inv((weighted @ shared.products.T)[:, pairs] + floor)
        leverages = weighted * (covariances[:, i, j] * twice @ shared.products)
        scores = (
            (shared.weights * (2 * shared.response - 1 - signed) - leverages * signed)
            @ columns.T
            @ span
            / 2
        )
        curvatures = (
            span.T
            @ (((weighted + leverages * variances) @ shared.products.T)[:, pairs] + floor)
            @ span
        )
        steps = np.linalg.solve(curvatures, scores[..., None])[..., 0] @ span.T
        places += steps / (np.abs(steps @ columns).max(axis=1, keepdims=True) / LONGEST_MOVE).clip(
            1
        )
        back |= (
            np.vecdot((places - shared.estimate) @ information, places - shared.estimate) < ARRIVED
        )
        if back.all():
            break
    return back
