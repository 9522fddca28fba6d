"""Non-negative least squares, with the answer checked."""

from contextlib import suppress

import numpy as np
from scipy.optimize import nnls

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import EPSILON

# Slopes at an optimum are zero to rounding; those of a failed solve are a million times this.
OPTIMAL = 1e-9


class UndecidedError(ArithmeticError):
    """A solver's answer did not hold when checked against the rows."""


def nearest_in_cone(rows: Array, target: Array) -> Array:
    """Return the non-negative weights with which the rows come closest to the target."""
    with suppress(RuntimeError):
        weights = np.asarray(nnls(rows.T, target, maxiter=30 * sum(rows.shape))[0])
        slopes = rows @ (target - weights @ rows)
        if np.where(weights > 0, np.abs(slopes), slopes).max() <= OPTIMAL * max(1, weights.sum()):
            return weights
    # On tied rows, scipy's routine now and then returns a point that is not the optimum.
    return _active_set(rows, target)


def _active_set(rows: Array, target: Array) -> Array:
    """Lawson and Hanson's (1974) method. It solves afresh at each step, so it is the slower."""
    weights = np.zeros(len(rows))
    for _ in range(10 * sum(rows.shape)):
        slopes = np.where(weights > 0, 0, rows @ (target - weights @ rows))
        if slopes.max() <= 100 * EPSILON * max(1, weights.sum()):
            return weights
        active = np.append(np.flatnonzero(weights), slopes.argmax())
        while (best := np.linalg.lstsq(rows[active].T, target, None)[0]).min(initial=1) <= 0:
            # Move toward it until the first weight reaches zero, and let that row go.
            current = weights[active]
            shares = np.where(best <= 0, current / np.maximum(current - best, 1e-300), np.inf)
            weights[active] = np.maximum(current + shares.min() * (best - current), 0)
            weights[active[shares.argmin()]] = 0
            active = np.delete(active, shares.argmin())
        weights[active] = best
    raise UndecidedError
