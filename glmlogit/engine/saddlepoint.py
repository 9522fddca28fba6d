"""Saddlepoint tests and limits for one coefficient of each of many binary logistic fits.

The score of a rare exposure is far from normal when cases are few, and a screen reads its far tail
(Dey et al., 2017). The double saddlepoint approximation (Skovgaard, 1987; Davison, 1988) gives that
tail conditionally on the covariates' totals. It is written here as Barndorff-Nielsen's r*, a normal
deviate, so that inverting it also gives the limits.
"""

from __future__ import annotations

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.batch import Added
from glmlogit.engine.newton import RADIUS

# The saddlepoint is used where skewness would move Wald's z by more than this. That z counts up to
# FAR_TAIL, beyond which an exposure is a discovery by either method.
MISLEADING, FAR_TAIL = 0.2, 4
# A search has so many steps to become this accurate, in standard errors.
STEPS, SETTLED = 40, 1e-4


def is_skewed(added: Added, statistics: Array) -> Array:
    """Return where the score is too skewed for Wald's z, by the first Cornish–Fisher term."""
    shared = added.shared
    signed = np.tanh((shared.estimate @ shared.columns + shared.offset) / 2)
    variances = added.weights * ((1 - signed**2) / 4)
    centred = added.values - (np.vecdot(variances, added.values) / variances.sum(axis=1))[:, None]
    squares = variances * centred * centred
    skewness = (squares * centred) @ signed / squares.sum(axis=1) ** 1.5
    return np.asarray(np.abs(skewness) * np.minimum(statistics**2, FAR_TAIL**2) / 6 > MISLEADING)


def saddlepoint(added: Added, estimates: Array, critical: float) -> Array:
    """Return three rows: r* at a coefficient of zero, and the limits at which it is ±`critical`.

    Each row of `estimates` maximises one fit. A search that fails gives NaN.
    """
    _, information = added.derivatives(estimates)
    top, best = added.loglik(estimates), estimates[:, -1]
    volume, toward = np.linalg.slogdet(information)[1], np.linalg.inv(information)[:, -1]
    error, found = np.sqrt(toward[:, -1]), []
    for side in (0, -1, 1):
        first = side * critical * error if side else -best
        places = estimates + toward * (first / error**2)[:, None]
        for _ in range(STEPS):
            score, information = added.derivatives(places)
            inner, cross = information[:, :-1, :-1], information[:, :-1, -1]
            solved = np.linalg.solve(inner, np.stack([score[:, :-1], cross], axis=-1))
            step, tangent = solved[..., 0], solved[..., 1]
            gain, distance = np.vecdot(step, score[:, :-1]), best - places[:, -1]
            root = np.sign(distance) * np.sqrt(2 * (top - added.loglik(places)) - gain)
            wald = distance * np.exp((volume - np.linalg.slogdet(inner)[1]) / 2)
            deviate = root + np.log(wald / root) / root
            # Newton's step on the root, kept on its own side of the estimate.
            slope = (score[:, -1] - np.vecdot(cross, step)) / root
            change = np.nan_to_num(abs(side) * (deviate + side * critical) / slope)
            change = change.clip(-np.abs(distance) / 2, np.abs(distance) / 2)
            places[:, :-1] += (step - tangent * change[:, None]).clip(-RADIUS, RADIUS)
            places[:, -1] += change
            if (settled := np.hypot(change / error, np.sqrt(np.abs(gain))) < SETTLED).all():
                break
        value = places[:, -1] / added.scale if side else deviate
        found.append(np.where(settled & np.isfinite(deviate), value, np.nan))
    return np.array(found)
