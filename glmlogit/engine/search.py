"""Venzon and Moolgavkar's (1988) search for one point of a profile likelihood.

Each step both refits the other parameters and moves the held combination toward its target, so a
point costs about as many evaluations as one fit. A search is a generator that yields parameters and
is sent the objective there. Many searches can therefore share each pass over the data.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import Curvature, Linear
from glmlogit.engine.newton import SECANTS, corrected_step
from glmlogit.engine.objective import Point
from glmlogit.progress import steps

# A first step moves no linear predictor by much more than this. Later ones may be longer.
LONGEST = 3.0
# A search gives up after this many evaluations.
STEPS = 15
# A step is cut if it loses over twice the log-likelihood that was foreseen, and this much besides.
# So is one that ends where under FLAT of the drop is left, since the slope there is no guide.
SLACK, FLAT = 1.0, 1e-3
# The search ends when the log-likelihood could rise by under GAIN, and the next step would move a
# linear predictor by under NEAR. That step is still taken, so the final error is far smaller.
GAIN, NEAR = 1e-8, 3e-4
# Secants from a far steeper place can hide a gain. So the score that is left must also promise
# less than this, when each parameter is taken alone with its information at the estimate.
PLAIN_GAIN = 1e-6

Found = TypeVar("Found")
Steps = Generator[Array, Point, Found]
Solve = Callable[[Array], Array]


class Search(NamedTuple):
    """A search along the profile of the combination `row`, for an objective whose best is `top`.

    It looks for the place where the root of the ratio statistic is `critical`, or else for the
    place zero. The parameters move within `span`, and `reach` is that of the objective.
    `diagonal` is that of the information at the estimate.
    """

    row: Array
    top: float
    critical: float | None
    is_infinite: bool
    reach: Array
    diagonal: Array
    span: Linear | None = None

    def _change(self, place: float, drop: float, slope: float) -> float:
        """Return how far to move the combination, given the drop from the top and its slope."""
        if self.critical is None:
            return -place
        # Toward an infinite estimate the drop shrinks exponentially, so its logarithm is nearly
        # linear. Around a finite one its root is.
        ratio = np.divide(self.critical**2 / 2, drop)
        return float((np.log(ratio) if self.is_infinite else 2 * np.sqrt(ratio) - 2) * drop / slope)

    def _met_bound(self, point: Point, later: Point, step: Array) -> bool:
        """Whether a step's loss comes from the quadratic penalty of a bound.

        Newton's next step then ends on that bound, which shorter steps would only creep toward.
        A loss in the likelihood's own tails is nearly linear, and has too little curvature.
        """
        if not self.is_infinite or later.information is None:
            return False
        return bool(step @ later.information @ step / 2 > point.value - later.value - SLACK)

    def steps(self, point: Point, solve: Solve | None, is_exact: bool) -> Steps[tuple[Point, bool]]:
        """Go on from a first point. Return the last, and whether it is the one that is sought.

        Points that come with their information are used as in Newton's method. Otherwise `solve`
        guesses at its inverse. Secants correct both, unless the information `is_exact`.
        """
        secants, step, later = list[tuple[Array, Array]](), 0 * self.row, point
        longest, lowest, is_walled = LONGEST, -np.inf, False
        for _ in range(STEPS if np.isfinite(point.value) else 0):
            is_flat = self.critical and self.top - later.value < FLAT * (self.top - point.value)
            is_flat, has_lost = is_flat and not is_walled, not later.value > lowest
            if is_flat or (has_lost and not self._met_bound(point, later, step)):
                longest, later = LONGEST, (yield point.parameters + (step := step / 4))
                continue
            if (point.score - later.score) @ step > 0:
                secants = [*secants[1 - SECANTS :], (step, point.score - later.score)]
            point, is_walled = later, has_lost
            if point.information is not None:
                curvature = Curvature(point.information, self.span)
                if curvature.damped and self.is_infinite:
                    # The profile itself may be level here. Curvature along it changes no step.
                    raised = np.outer(self.row, self.row / (self.row @ self.row))
                    curvature = Curvature(point.information + raised, self.span)
                solve = curvature.solve
                secants = [] if is_exact else secants
            assert solve is not None
            free, toward = corrected_step(solve, secants, np.array([point.score, self.row]).T).T
            tangent = toward / (self.row @ toward)
            climb = free - tangent * (self.row @ free)
            gain, slope = point.score @ climb / 2, point.score @ tangent
            # Far from the profile, a gain may be promised that exceeds the whole drop.
            drop = self.top - point.value
            change = self._change(
                float(self.row @ point.parameters), max(drop - gain, drop / 10), -slope
            )
            # Beyond a bound, the drop is the penalty's, and says nothing of the profile.
            step = climb + (change := 0.0 if is_walled else change) * tangent
            if not np.isfinite(travel := np.abs(step * self.reach).max() / 2):
                break
            if abs(gain) < GAIN and travel < NEAR and not is_walled:
                if ((point.score - slope * self.row) ** 2 / (self.diagonal + 1)).sum() < PLAIN_GAIN:
                    value = float(point.value + gain + change * slope)
                    return Point(point.parameters + step, value, 0 * step, point.information), True
                secants = []
            share = min(1, longest / travel)
            foreseen = share * change * (slope - share * change / (self.row @ toward) / 2)
            lowest = point.value + 2 * min(foreseen, 0) - SLACK
            longest = min(2 * longest, 8 * LONGEST) if share < 1 else LONGEST
            later = yield point.parameters + (step := share * step)
        return point, False


@np.errstate(all="ignore")
def in_step(
    searches: list[Steps[Found]], evaluate: Callable[[dict[int, Array]], list[Point]]
) -> list[Found]:
    """Run searches side by side. `evaluate` is given the parameters that each open one asks for."""
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    found = {}
    for _ in steps(description="Profiling"):
        asked = {}
        for k, point in answers.items():
            try:
                asked[k] = searches[k].send(point)
            except StopIteration as end:
                found[k] = end.value
        if not asked:
            break
        answers = dict(zip(asked, evaluate(asked), strict=True))
    return [found[k] for k in range(len(searches))]
