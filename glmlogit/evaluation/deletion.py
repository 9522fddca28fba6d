"""Exact refits without the one or two observations that pull hardest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import in_blocks
from glmlogit.evaluation.influence import fitted_blocks, traced_leverage
from glmlogit.families.binary import single_trials
from glmlogit.fitting import Fit, Solution, solve
from glmlogit.inference.fitted import Fitted, problem_of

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

    solution: Solution
    block: Block
    positions: Array
    removed: tuple[Observation, ...] = ()


def _pulls(fit: Fit, careful: bool, block: Block) -> list[tuple[int, Array, Array, Array]]:
    """Return the block's length, and each unit's row, response and squared one-step move."""
    family, covariance = fit.family, fit.covariance
    assert covariance is not None
    scores, units = family.scores(block, fit.working)
    each = units.weighted(np.ones(len(units))) / (1 if units.counts is None else units.counts)
    leverage = family.leverage(units, fit.working, covariance)
    if leverage is None:
        leverage = each * (
            traced_leverage(family, fit.working, covariance, block) if careful else 0
        )
    moves = each**2 * scores.quadratic(covariance) / (1 - leverage.clip(max=0.99)) ** 2
    owners = single_trials(block)[1] if block.groups is None else block.set_starts()
    kept = np.flatnonzero(moves > WORTH_A_REFIT)
    return [(len(block), owners[kept], units.response[kept], moves[kept])]


def _strongest(refit: Refit, count: int, careful: bool) -> list[Observation]:
    found: list[tuple[float, int, float]] = []
    start, pulls = 0, partial(_pulls, refit.solution.fit, careful)
    for length, rows, responses, moves in fitted_blocks(refit.solution).reduce(pulls):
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


def _refit(fitted: Fitted, before: Refit, observation: Observation) -> Refit | None:
    block, kept = _without(before.block, observation)
    family = fitted.fit.family
    if not len(block) or not (totals := family.totals(block)).all():
        return None
    problem = problem_of(fitted.need_data("A refit"))
    problem = replace(problem, source=in_blocks(family, block), totals=totals)
    solution = solve(problem, fitted.options.settings, firth=fitted.options.method == "firth")
    gone = observation._replace(row=int(before.positions[observation.row]))
    return Refit(solution, block, before.positions[kept], (*before.removed, gone))


def newly_lost(fitted: Fitted, fit: Fit) -> Array:
    """Return the slopes that separation takes in a refit, but not in the fit itself."""
    lost = ~np.isfinite(fit.estimates) & ~fit.coordinates.aliased
    return np.flatnonzero(lost & np.isfinite(fitted.fit.estimates) & fitted.layout.slopes)


class Deletion(NamedTuple):
    """The rows at which one observation each was removed, and the fit without them."""

    rows: tuple[int, ...]
    fit: Fit


def deletions(fitted: Fitted) -> list[Deletion]:
    """Refit without each of the strongest observations, and without the next strongest too.

    The search is greedy, so it finds what hangs on a row or two but proves nothing of the rest.
    """
    return fitted.remember("deletions", lambda: _search(fitted))


def _search(fitted: Fitted) -> list[Deletion]:
    purpose = "Refitting without single rows"
    block = fitted.need_data(purpose).in_memory(purpose)[1]
    fitted.need_covariance(purpose)
    assert fitted.solution is not None
    quick = len(block) * len(fitted.layout) ** 2 < SLOW
    first, second = BREADTH if quick else BREADTH_IF_SLOW
    whole, found = Refit(fitted.solution, block, np.arange(len(block))), []
    for observation in _strongest(whole, first, quick):
        if (once := _refit(fitted, whole, observation)) is None:
            continue
        found.append(Deletion((observation.row,), once.solution.fit))
        if fitted.options.method == "firth" or len(newly_lost(fitted, once.solution.fit)):
            continue
        for other in _strongest(once, second, quick):
            if twice := _refit(fitted, once, other):
                found.append(Deletion(tuple(o.row for o in twice.removed), twice.solution.fit))
    return sorted((d for d in found if d.fit.converged), key=lambda deletion: len(deletion.rows))
