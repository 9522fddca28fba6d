"""Many small binary fits at once, where one at a time would spend its time in Python."""

import numpy as np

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
    surplus = np.einsum("...pn,...n->...p", columns, tallies[1] - tallies[0]) / 2
    estimates = np.broadcast_to(start, surplus.shape).copy()
    floor = FLOOR * (weights.sum(axis=-1)[..., None, None] + 1) * np.eye(size)
    for _ in range(STEPS):
        # tanh(η/2) is 2p - 1, in one quick call that cannot overflow.
        signed = np.tanh((np.einsum("...p,...pn->...n", estimates, columns) + offset) / 2)
        score = surplus - np.einsum("...pn,...n->...p", columns, weights * signed) / 2
        variances = weights * (1 - signed**2) / 4
        information = (columns * variances[..., None, :]) @ columns.swapaxes(-1, -2)
        step = np.linalg.solve(information + floor, score[..., None])[..., 0].clip(-RADIUS, RADIUS)
        estimates += step
        settled = (np.abs(step) * reach).sum(axis=-1) < SETTLED
        if settled.all():
            break
    smallest = np.linalg.eigvalsh(information)[..., 0]
    return estimates, settled & (smallest > CONDITIONING * weights.sum(axis=-1))
