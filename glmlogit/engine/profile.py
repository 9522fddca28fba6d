"""Profile-likelihood limits for a linear combination of the parameters."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import calm_blas, in_order
from glmlogit.engine.linalg import Curvature, Linear
from glmlogit.engine.maximize import Limit
from glmlogit.engine.newton import Run, Settings, trial_lengths
from glmlogit.engine.objective import Objective
from glmlogit.engine.search import Search, in_step

ITERATIONS = 100
# Cells of a design that keeps one thread busy but not two, so that the two sides can run at once.
ONE_LONG_BLOCK = range(2**16, 2**18)
# The objective's error is of the second order in this, and Newton's own gain corrects that.
ACCURACY = Settings(200, 2e-5)
# One evaluation, for a first look.
GLANCE = Settings(0, 0.05)
# From a root this near its target, Newton's last correction leaves an error of about the square.
NEAR = 1e-4
# Below this root the profile is flat, and its slope is mostly rounding.
FLAT = 1e-3
# With a score below LEVEL, the likelihood can rise no further. A fit that has not converged in
# BRIEF steps is checked for that before it goes on.
LEVEL, BRIEF = 1e-9, 30


class Anchor(NamedTuple):
    """A point on the profile, and how the parameters move there per unit of the combination."""

    place: float
    parameters: Array
    tangent: Array

    def toward(self, place: float) -> Array:
        """Guess the parameters at another place."""
        return np.asarray(self.parameters + (place - self.place) * self.tangent)


@dataclass(frozen=True)
class Restricted:
    """A likelihood that is free to move only within the span of a limit model."""

    limit: Limit
    near: ClassVar[float] = NEAR

    @property
    def objective(self) -> Objective | None:
        """The objective for a single search, or None if each trial value needs a whole fit."""
        return None if self.limit.likelihood.family.softened else self.limit.likelihood

    def maximize(self, start: Array, settings: Settings = ACCURACY) -> Run:
        """Climb from a start that has the values to hold."""
        run = self.limit.maximize(start, replace(settings, max_iter=min(settings.max_iter, BRIEF)))
        if len(run.history) == BRIEF and not (run.converged or self._is_level(run)):
            run = self.limit.maximize(run.parameters, settings)
        if run.converged or not self._is_level(run):
            return run
        # The ridge keeps the flat directions out of the profile's tangent.
        information = np.asarray(run.point.information) + LEVEL * np.eye(len(start))
        return Run(run.point, 0 * start, Curvature(information, self.limit.span), True, run.history)

    def _is_level(self, run: Run) -> bool:
        """Whether a run has reached the best value, though its parameters may never settle.

        That happens when the only rows that inform some direction are predicted almost surely.
        """
        assert self.limit.span is not None
        score = self.limit.span.T @ run.point.score
        return bool(np.isfinite(run.value) and np.abs(score).max(initial=0) < LEVEL)

    def best(self, run: Run) -> Run:
        """Look for a higher maximum with the same values held. A concave objective has none."""
        return run


class Profile(NamedTuple):
    """The best objective as a function of a combination, the `row`. It is `top` at the `estimate`.

    Searches start from the `anchor`, in strides of about `width`. The estimate was found within
    `span`, and its `covariance` is given if the information is too costly to compute at each step.
    `diagonal` is that of the information. If the objective may have several maxima, `others` holds
    the parameters and values of any lower ones that are known.
    """

    restricted: Restricted
    top: float
    estimate: float
    anchor: Anchor
    width: float
    row: Array
    diagonal: Array
    span: Linear | None
    covariance: Array | None
    others: tuple[Array, Array] | None = None

    def limits(self, critical: float) -> Array:
        """Return where the signed root of the likelihood ratio reaches ∓`critical`.

        An infinite estimate is its own limit on that side. A limit that cannot be found is NaN.
        """
        source, size = self.restricted.limit.likelihood.source, len(self.anchor.parameters)
        visit = in_order if source.in_memory and source.n_rows * size in ONE_LONG_BLOCK else map
        with calm_blas(size):
            return np.array(list(visit(partial(_outer_limit, self, critical), (-1, 1))))

    def drops(self, places: Array) -> Array:
        """Return the likelihood-ratio statistic at these ascending places; NaN where it fails."""
        drops, middle = np.full(len(places), np.nan), np.abs(places - self.anchor.place).argmin()
        with calm_blas(len(self.anchor.parameters)), np.errstate(all="ignore"):
            for sweep in (range(middle, len(places)), range(middle - 1, -1, -1)):
                anchor = self.anchor
                for k in sweep:
                    run = self.restricted.best(self.restricted.maximize(anchor.toward(places[k])))
                    if run.converged:
                        anchor = Anchor(places[k], run.parameters, anchor.tangent)
                        drops[k] = 2 * (self.top - run.value)
        return drops


def _searched(
    profile: Profile, objective: Objective, critical: float, wald: float
) -> Anchor | None:
    """Look for a limit in one search from Wald's. Return None if that does not settle it."""
    anchor, covariance = profile.anchor, profile.covariance
    evaluate = partial(objective.evaluate, information=covariance is None)
    search = Search(
        profile.row, profile.top, critical, False, objective.reach, profile.diagonal, profile.span
    )
    solve = None if covariance is None else covariance.__matmul__
    steps = search.steps(evaluate(anchor.toward(wald)), solve, objective.exact)
    point, is_reached = in_step([steps], lambda asked: [evaluate(asked[0])])[0]
    place = float(profile.row @ point.parameters)
    is_reached &= (place - anchor.place) * (wald - anchor.place) > 0
    return Anchor(place, point.parameters, anchor.tangent) if is_reached else None


def _outer_limit(profile: Profile, critical: float, side: int) -> float:
    """Return a limit that lies beyond every maximum which is high enough, even across a gap."""
    limit = _limit(profile, critical, side)
    for parameters, value in zip(*profile.others or ((), ()), strict=True):
        place = float(profile.row @ parameters)
        if 2 * (profile.top - value) < critical**2 and side * (place - limit) > 0:
            anchor = Anchor(place, parameters, profile.anchor.tangent)
            limit = _limit(profile._replace(estimate=place, anchor=anchor), critical, side)
    return limit


@np.errstate(all="ignore")
def _limit(profile: Profile, critical: float, side: int) -> float:
    """Solve by Newton's method on the root, which is nearly linear, within a bracket."""
    restricted, top, estimate, anchor, width, *_ = profile
    if estimate == side * np.inf:
        return estimate
    inside, outside, stride = estimate, side * np.inf, critical * width
    place = anchor.place + (side * stride if np.isfinite(estimate) else 0)
    if np.isfinite(estimate) and restricted.objective:
        if found := _searched(profile, restricted.objective, critical, place):
            if profile.others is None:
                return found.place
            anchor, place = found, found.place
    elif np.isfinite(estimate):
        # Wald's limit is only a guess, so one look at it is enough for a better one.
        look = restricted.maximize(anchor.toward(place), GLANCE)
        seen, _, change = _correction(look, place, anchor.tangent, top, critical)
        if look.converged and abs(change) < stride / 2:
            anchor, place = seen, place + change
    for _ in range(ITERATIONS):
        run = restricted.maximize(anchor.toward(place))
        if not run.converged:
            # Too far for this start, as when cutpoints cross: go there in stages. Where the profile
            # is nearly flat at the estimate, Wald's limit can be too far by many powers of ten.
            allowed = trial_lengths(anchor.parameters, (place - anchor.place) * anchor.tangent)[1]
            move = (place - anchor.place) * min(allowed, 0.5)
            place, stride = anchor.place + move, min(stride, 2 * abs(move))
            continue
        anchor, root, change = _correction(run, place, anchor.tangent, top, critical)
        if root > critical - restricted.near and (better := restricted.best(run)) is not run:
            anchor, root, change = _correction(better, place, anchor.tangent, top, critical)
            outside = side * np.inf
        if abs(root - critical) < restricted.near:
            return place + change
        inside, outside = (place, outside) if root < critical else (inside, place)
        target = place + np.clip(change, -stride, stride)
        if not min(inside, outside) < target < max(inside, outside):
            middle = (inside + outside) / 2
            target = middle if np.isfinite(middle) else place + np.sign(middle) * stride
        place, stride = float(target), 2 * stride
    return np.nan


def _correction(
    run: Run, place: float, along: Array, top: float, critical: float
) -> tuple[Anchor, float, float]:
    """Return the anchor at a restricted maximum, the root there, and Newton's change of place."""
    assert run.point.information is not None
    tangent = along - run.curvature.solve(run.point.information @ along)
    root = np.sqrt(2 * max(top - run.value, 0))
    change = (root - critical) * root / (run.point.score @ tangent) if root > FLAT else np.nan
    return Anchor(place, run.parameters, tangent), float(root), float(change)
