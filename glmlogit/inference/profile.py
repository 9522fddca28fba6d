"""Profile-likelihood limits for a linear combination of the parameters."""

from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import calm_blas, in_order
from glmlogit.engine.estimate import Solution
from glmlogit.engine.newton import Run, Settings
from glmlogit.inference.restricted import Restricted

ITERATIONS = 100
# Cells of a design that keeps one thread busy but not two, so that the two sides can run at once.
ONE_LONG_BLOCK = range(2**16, 2**18)
GLANCE = Settings(0, 0.05)
# From a root this near its target, Newton's last correction leaves an error of about the square.
NEAR = 1e-4


class _Anchor(NamedTuple):
    """A point on the profile, and how the parameters move there per unit of the combination."""

    place: float
    parameters: Array
    tangent: Array


def profile_limits(solution: Solution, row: Array, estimate: float, critical: float) -> Array:
    """Return where the signed root of the likelihood ratio reaches ∓`critical`.

    An infinite estimate is its own limit on that side. A limit that cannot be found is NaN.
    """
    restricted = Restricted.holding(solution, row[None])
    if np.isfinite(estimate):
        assert solution.estimate.inverse_information is not None
        toward = solution.estimate.inverse_information @ row
        width = float(np.sqrt(row @ toward))
        anchor = _Anchor(estimate, solution.optimum.parameters, toward / width**2)
    else:
        width = float(np.linalg.norm(row))
        anchor = _Anchor(float(row @ solution.origin), solution.origin, row / width**2)

    @np.errstate(all="ignore")
    def limit(side: int) -> float:
        if estimate == side * np.inf:
            return estimate
        return _limit(restricted, anchor, estimate, side, width, critical)

    source, size = solution.likelihood.source, len(solution.origin)
    visit = in_order if source.in_memory and source.n_rows * size in ONE_LONG_BLOCK else map
    with calm_blas(size):
        return np.array(list(visit(limit, (-1, 1))))


def _limit(
    restricted: Restricted,
    anchor: _Anchor,
    estimate: float,
    side: int,
    width: float,
    critical: float,
) -> float:
    """Solve by Newton's method on the root, which is nearly linear, within a bracket."""
    top = restricted.solution.optimum.value
    inside, outside, stride = estimate, side * np.inf, critical * width
    place = anchor.place + (side * stride if np.isfinite(estimate) else 0)
    if np.isfinite(estimate):
        # Wald's limit is only a guess, so one look at it is enough for a better one.
        look = restricted.maximize(anchor.parameters + side * stride * anchor.tangent, GLANCE)
        seen, _, change = _correction(look, place, anchor.tangent, top, critical)
        if look.converged and abs(change) < stride / 2:
            anchor, place = seen, place + change
    for _ in range(ITERATIONS):
        run = restricted.maximize(anchor.parameters + (place - anchor.place) * anchor.tangent)
        if not run.converged:
            # Too far for this start, as when cutpoints cross: go there in stages.
            place = (place + anchor.place) / 2
            continue
        anchor, root, change = _correction(run, place, anchor.tangent, top, critical)
        if abs(root - critical) < NEAR:
            better = restricted.best(run)
            if better is run:
                return place + change
            anchor, root, change = _correction(better, place, anchor.tangent, top, critical)
            outside = side * np.inf
        inside, outside = (place, outside) if root < critical else (inside, place)
        target = place + np.clip(change, -stride, stride)
        if not min(inside, outside) < target < max(inside, outside):
            middle = (inside + outside) / 2
            target = middle if np.isfinite(middle) else place + np.sign(middle) * stride
        place, stride = float(target), 2 * stride
    return np.nan


def _correction(
    run: Run, place: float, along: Array, top: float, critical: float
) -> tuple[_Anchor, float, float]:
    """Return the anchor at a restricted maximum, the root there, and Newton's change of place."""
    assert run.point.information is not None
    tangent = along - run.curvature.solve(run.point.information @ along)
    root = np.sqrt(2 * max(top - run.value, 0))
    change = (root - critical) * root / (run.point.score @ tangent) if root > 1e-3 else np.nan
    return _Anchor(place, run.parameters, tangent), float(root), float(change)
