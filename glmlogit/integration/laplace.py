"""Laplace's approximation: a normal posterior at the mode of all the random effects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.families.links import Link
from glmlogit.integration.system import Pattern, System

# A search ends once a step moves the linear predictors by this share of what its first step did,
# or by SETTLED. The first step is short near the end of a fit, so the accuracy grows as needed.
REDUCTION, SETTLED = 1e-4, 1e-10
MOST_STEPS = 200
# An old factorisation is kept while steps are shorter than SHORT and shrink at least at this RATE.
SHORT, RATE = 0.5, 0.3


class Normal(NamedTuple):
    """A normal approximation to the posterior of a piece's effects, and what it integrates to.

    Attributes
    ----------
    effects
        The mean of v. Its precision is the `system`.
    residuals
        Each event's weighted score there.
    by_predictor, by_factor
        The derivative of the `loglik` by each event's fixed predictor, and by each entry of L.
    sites
        Under expectation propagation, what a later search starts from.
    """

    loglik: float
    effects: Array
    system: System
    residuals: Array
    by_predictor: Array
    by_factor: Array
    sites: Array | None = None


def spread_slope(system: System) -> Array:
    """Return the derivative of ½ log det H by L, with the weights held."""
    return np.asarray((system.pattern.piece.columns * system.weights) @ system.covariances.T)


def find_mode(
    link: Link, pattern: Pattern, fixed: Array, factor: Array, earlier: Normal | None
) -> tuple[Array, Array, System]:
    """Return the likeliest v, the linear predictors there and the precision, by Newton's method."""
    piece, system = pattern.piece, earlier and earlier.system
    events, effects = piece.events, np.zeros(piece.size)
    if earlier:
        effects = piece.mapped(np.linalg.pinv(factor) @ earlier.system.factor, earlier.effects)
    predictor = fixed + piece.design @ piece.mapped(factor, effects)
    previous, enough, is_slow = np.inf, 0.0, False
    for _ in range(MOST_STEPS):
        _, residuals, weights = link.pointwise(events.response, predictor)
        if is_fresh := system is None or is_slow:
            system = System(pattern, events.weighted(weights), factor)
        assert system is not None
        pull = piece.mapped(factor.T, piece.transposed @ events.weighted(residuals)) - effects
        moves = piece.design @ piece.mapped(factor, step := system.solve(pull))
        size = float(np.abs(moves).max())
        enough = enough or max(SETTLED, REDUCTION * min(size, 1) if earlier else 0)
        if is_fresh and not size > enough:
            break
        if not is_fresh and not size < min(SHORT, RATE * previous):
            is_slow = True
            continue
        # A step that is shortened so always gains in a logistic likelihood (Bach, 2010).
        share = np.log1p(size) / size if size > SHORT else 1
        effects, predictor = effects + share * step, predictor + share * moves
        # The determinant needs a fresh factorisation, which is made when the next step is the last.
        previous, is_slow = size, size > SHORT or size * size <= enough * previous < np.inf
    assert system is not None
    return effects, predictor, system


def laplace(
    link: Link, pattern: Pattern, fixed: Array, factor: Array, earlier: Normal | None
) -> Normal:
    """Approximate a piece's log-likelihood, starting from any `earlier` approximation.

    The determinant depends on the mode through the weights. One more solve gives that share of the
    gradient for all the parameters at once.
    """
    effects, predictor, system = find_mode(link, pattern, fixed, factor, earlier)
    piece, events = pattern.piece, pattern.piece.events
    logs, residuals, _ = map(events.weighted, link.pointwise(events.response, predictor))
    pushes = events.weighted(link.curvature_slope(events.response, predictor))
    pushes *= system.variances / -2
    adjoint = system.solve(piece.mapped(factor.T, piece.transposed @ pushes))
    by_predictor = (
        residuals + pushes - system.weights * (piece.design @ piece.mapped(factor, adjoint))
    )
    scores = piece.transposed @ residuals
    by_factor = piece.outer(piece.transposed @ by_predictor, effects) + piece.outer(scores, adjoint)
    # The last term allows for what little the search left of the way to the mode.
    loglik = logs.sum() - (effects @ effects + system.log_determinant) / 2
    loglik += adjoint @ (piece.mapped(factor.T, scores) - effects)
    return Normal(
        loglik, effects, system, residuals, by_predictor, by_factor - spread_slope(system)
    )
