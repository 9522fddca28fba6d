"""Separation among rows in memory: find a direction d with every a'd ≥ 0, and most of them > 0.

Each row a is a constraint from `Family.constraints`, of length at most 1. A value of a'd within
`tie` of zero is rounding error, and counts as zero.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear, nnls

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import MemorySource
from glmlogit.engine.basis import Basis
from glmlogit.engine.newton import Settings, newton, proves_overlap
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.rank import find_rank
from glmlogit.families.binary import Binary

# Up to this many dimensions the linear program alone is quicker than narrowing it first.
FEW_DIMENSIONS = 10
SET_ASIDE_ROUNDS = 30
# A row is taken for separated if a Newton step moves its log-odds this far, or they are this large.
MOVING, LARGE_MARGIN = 0.25, 15
# At a least-squares optimum the slopes are rounding errors; after a failure, far above OPTIMAL.
OPTIMAL, ROUNDING = 1e-9, 1e-14


class UndecidedError(ArithmeticError):
    """A solver's answer did not hold when checked against the rows."""


class Split(NamedTuple):
    """The null space of the overlapping rows, and a direction in it that separates the rest."""

    null: Array
    direction: Array


def nearest_in_cone(rows: Array, target: Array) -> Array:
    """Return the non-negative weights whose sum of the rows comes closest to the target."""

    def is_optimal(weights: Array) -> bool:
        slopes = rows @ (target - weights @ rows)
        worst = np.where(weights > 0, np.abs(slopes), slopes).max()
        return bool(worst <= OPTIMAL * max(1, weights.sum()))

    steps = 30 * sum(rows.shape)
    with suppress(RuntimeError):
        if is_optimal(weights := np.asarray(nnls(rows.T, target, maxiter=steps)[0])):
            return weights
    # On tied rows nnls now and then misses the optimum, which the slower BVLS finds.
    weights = lsq_linear(rows.T, target, (0, np.inf), "bvls", ROUNDING, max_iter=steps).x
    weights[weights <= ROUNDING * weights.max()] = 0
    if not is_optimal(weights):
        raise UndecidedError
    return np.asarray(weights)


def overlap_null_space(rows: Matrix, tie: float) -> Array:
    """Return orthonormal columns that span every separating direction, and usually little else.

    The rows are fitted as events of a logit. Those that run off are set aside until Newton's
    step proves that the rest overlap; no separating direction can move these.
    """
    for _ in range(SET_ASIDE_ROUNDS if rows.width > FEW_DIMENSIONS else 0):
        if not len(rows):
            break
        source = MemorySource.of(Block(rows, np.ones(len(rows))))
        rank = find_rank(source, np.full(rows.width, tie), tie / 10)
        ones = np.ones(np.count_nonzero(~rank.aliased))
        basis = Basis(np.zeros(rows.width), np.ones(rows.width), rank, ones, 0 * ones)
        likelihood = Likelihood(Binary(), source, basis)
        run = newton(likelihood, 0 * ones, Settings(20, 1e-2), patience=5)
        moves, margins = basis(rows).times(np.array([run.step, run.point.parameters]))
        if proves_overlap(run, moves.max()):
            if rank.combinations is None:
                return np.zeros((rows.width, 0))
            return np.linalg.qr(rank.combinations[:, rank.aliased])[0]
        staying = (moves < MOVING) & (margins < LARGE_MARGIN)
        if staying.all() or (margins > 0).all():
            break
        rows = rows.take(np.flatnonzero(staying))
    return np.eye(rows.width)


def split(rows: Array, tie: float) -> Split:
    """Separate as many rows as can be.

    The linear program is solved through its dual, the point of the rows' convex hull nearest
    the origin. Lawson and Hanson's active-set method finds it by orthogonal factorisation, with
    no feasibility tolerance. Away from the origin, that point is a separating direction. At the
    origin, the rows that form it overlap (Gordan's theorem), and their span is projected out.
    """
    null = overlap_null_space(Matrix.of(rows), tie)
    overlapping = np.zeros(len(rows), bool)
    while True:
        projected = rows @ null
        lengths = np.linalg.norm(projected, axis=1)
        overlapping |= lengths <= tie
        live = np.flatnonzero(~overlapping)
        if not len(live):
            return Split(null, np.zeros(len(null)))
        unit = projected[live] / lengths[live, None]
        lifted = np.column_stack([unit, np.ones(len(live))])
        weights = nearest_in_cone(lifted, np.append(np.zeros(null.shape[1]), 1))
        error = tie * weights @ (1 / lengths[live])
        if np.linalg.norm(weights @ unit) > error:
            return Split(null, null @ _direction(projected[live], unit[weights > 0], tie))
        overlapping[live[weights >= min(4 * error, weights.max())]] = True
        null = _null_space(rows[overlapping], tie)


def _direction(rows: Array, support: Array, tie: float) -> Array:
    # The nearest point itself has lost digits by cancellation; its supporting plane has not.
    direction = np.linalg.lstsq(support, np.ones(len(support)), rcond=None)[0]
    direction /= np.linalg.norm(direction)
    if not (rows @ direction > tie).all():
        raise UndecidedError
    return direction


def _null_space(rows: Array, tie: float) -> Array:
    _, values, vectors = np.linalg.svd(rows, full_matrices=len(rows) < rows.shape[1])
    return vectors[np.count_nonzero(values > tie * np.sqrt(len(rows))) :].T
