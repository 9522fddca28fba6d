"""Exact refits without the one or two observations that pull hardest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import in_blocks
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.newton import Settings
from glmlogit.estimators.fit import Fit, need, problem_of
from glmlogit.estimators.maximum import Maximum
from glmlogit.families.binary import single_trials

# An observation is worth a refit if it moves the estimate by this many squared standard errors
# in one step. The only event at a level scores about 1, and each of two about ½.
WORTH_A_REFIT = 0.1
# How many are tried first, and how many after each of those; fewer where a fit is slow.
BREADTH, BREADTH_IF_SLOW = (6, 2), (2, 1)
# Rows × parameters² from which a fit counts as slow.
SLOW = 1e8


class Observation(NamedTuple):
    """A single observation of a row, or the matched set that starts there."""

    row: int
    response: float


@dataclass(frozen=True)
class Refit:
    """A fit on the rows that are left, which are at `positions` among the original ones."""

    maximum: Maximum
    block: Block
    positions: Array
    removed: tuple[Observation, ...] = ()


def _pulls(
    estimate: Estimate, careful: bool, block: Block
) -> list[tuple[int, Array, Array, Array]]:
    """Return the block's length, and each unit's row, response and squared one-step move."""
    family, covariance = estimate.family, estimate.covariance
    singles, owners = single_trials(block) if block.groups is None else (block, block.set_starts())
    scores, units = family.scores(singles, estimate.working)
    each, leverage = units.sampling_weights(), np.zeros(len(units))
    if careful or family.has_hat_values:
        leverage = each * family.leverage(singles, estimate.working, covariance)
    moves = each**2 * scores.quadratic(covariance) / (1 - leverage.clip(max=0.99)) ** 2
    kept = np.flatnonzero(moves > WORTH_A_REFIT)
    return [(len(block), owners[kept], units.response[kept], moves[kept])]


def _strongest(refit: Refit, count: int, careful: bool) -> list[Observation]:
    found: list[tuple[float, int, float]] = []
    start, pulls = 0, partial(_pulls, refit.maximum.estimate, careful)
    for length, rows, responses, moves in refit.maximum.model.likelihood.blocks.reduce(pulls):
        found += zip(-moves, (rows + start).tolist(), responses.tolist(), strict=True)
        start += length
    return [Observation(row, response) for _, row, response in sorted(found)[:count]]


def _without(block: Block, observation: Observation) -> tuple[Block, Array]:
    """Take one count off a row or a set; also return the positions of the rows that remain."""
    row = observation.row
    own = [row] if block.groups is None else np.flatnonzero(block.groups == block.groups[row])
    counts = np.ones(len(block)) if block.counts is None else block.counts
    left, response = counts.copy(), block.response.copy()
    left[own] -= 1
    if left[row] and response[row] != observation.response:
        response[row] = (np.rint(response[row] * counts[row]) - observation.response) / left[row]
    kept = np.flatnonzero(left)
    changed = replace(block, response=response, weights=block.weighted(left / counts), counts=left)
    return changed.take(kept), kept


def _refit(fit: Fit, before: Refit, observation: Observation) -> Refit | None:
    block, kept = _without(before.block, observation)
    family = fit.estimate.family
    if not len(block) or not (totals := family.totals(block)).all():
        return None
    problem = problem_of(need(fit.dataset, "A refit"))
    problem = replace(problem, source=in_blocks(family, block), totals=totals)
    maximum = before.maximum.find(problem, Settings())
    gone = observation._replace(row=int(before.positions[observation.row]))
    return Refit(maximum, block, before.positions[kept], (*before.removed, gone))


def newly_lost(fit: Fit, estimate: Estimate) -> Array:
    """Return the slopes that separation takes in a refit, but not in the fit itself."""
    return np.flatnonzero(estimate.lost & np.isfinite(fit.estimate.values) & fit.layout.slopes)


class Deletion(NamedTuple):
    """The rows at which one observation each was removed, and the fit without them."""

    rows: tuple[int, ...]
    estimate: Estimate


def row_work(fit: Fit) -> float:
    """Count the rows of a fit, each as often as a pass over the likelihood goes through it."""
    dataset = need(fit.dataset, "check()")
    variances = len(fit.estimate.parameters) - len(fit.layout)
    census, nodes = dataset.census, 1 + 20 * variances**2
    return float(
        dataset.source.n_rows
        * nodes
        * max(census.classes.min() / (census.sets or np.inf), 1) ** 1.5
    )


def deletions(fit: Fit) -> list[Deletion]:
    """Refit without each of the strongest observations, and without the next strongest too.

    The search is greedy, so it finds what hangs on a row or two but proves nothing of the rest.
    """
    return fit.remember("deletions", lambda: _search(fit))


def _search(fit: Fit) -> list[Deletion]:
    purpose = "Refitting without single rows"
    block = need(fit.dataset, purpose).in_memory(purpose)[1]
    quick = row_work(fit) * len(fit.layout) ** 2 < SLOW
    first, second = BREADTH if quick else BREADTH_IF_SLOW
    whole, found = Refit(need(fit.maximum, purpose), block, np.arange(len(block))), []
    for observation in _strongest(whole, first, quick):
        if (once := _refit(fit, whole, observation)) is None:
            continue
        found.append(Deletion((observation.row,), once.maximum.estimate))
        if fit.estimator.is_always_finite or len(newly_lost(fit, once.maximum.estimate)):
            continue
        for other in _strongest(once, second, quick):
            if twice := _refit(fit, once, other):
                found.append(Deletion(tuple(o.row for o in twice.removed), twice.maximum.estimate))
    return sorted(
        (d for d in found if d.estimate.converged), key=lambda deletion: len(deletion.rows)
    )
