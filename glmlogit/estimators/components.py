"""Profile limits and tests for the SDs of random effects, and for their correlation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import linalg, optimize, special

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.linalg import Curvature, dense, sandwich
from glmlogit.engine.maximize import Limit
from glmlogit.engine.newton import Settings, newton
from glmlogit.engine.objective import Likelihood, Point, Uphill
from glmlogit.estimators.marginal import (
    NUDGE,
    MixedMaximum,
    climb,
    family_of,
    linearised,
    with_effects,
)
from glmlogit.families.mixed import Linearised, Mixed
from glmlogit.progress import progress

# A restricted maximum near a boundary may never converge, but its value settles long before.
ENOUGH = Settings(30, 1e-4)
# Limits are found to this share of a standard error.
NEAR = 1e-4
# No search starts with an SD or an angle nearer than this to a place where the slope is always 0.
CLEAR = 0.02
# A likelihood ratio under this share of the log-likelihood is rounding.
NO_GAIN = 1e-9
# A profile that has not fallen far enough by this SD has no upper limit.
LARGEST_SD = 40


@dataclass(frozen=True)
class _Polar:
    """A mixed likelihood whose last parameters are the SDs and the arc cosine of a correlation."""

    inner: Likelihood
    effects: int
    exact: bool = True

    @property
    def reach(self) -> Array:
        return self.inner.reach

    def plain(self, parameters: Array) -> Array:
        """Return the family's own parameters."""
        if self.effects == 1:
            return parameters
        sd, angle = parameters[-2:]
        return np.append(parameters[:-2], [sd * np.cos(angle), sd * np.sin(angle)])

    def evaluate(self, parameters: Array, information: bool) -> Point:
        if self.effects == 1:
            return self.inner.evaluate(parameters, information)
        sd, angle = parameters[-2:]
        along, across = (
            np.array([np.cos(angle), np.sin(angle)]),
            np.array([-np.sin(angle), np.cos(angle)]),
        )
        _, value, score, matrix = self.inner.evaluate(self.plain(parameters), information)
        jacobian = linalg.block_diag(np.eye(len(score) - 2), np.array([along, sd * across]))
        if matrix is not None:
            matrix, twist = sandwich(jacobian, matrix), score[-2:] @ across
            matrix[-2:, -2:] -= [[0, twist], [twist, -sd * score[-2:] @ along]]
        return Point(parameters, value, jacobian @ score, matrix)


@dataclass(frozen=True)
class _Profiler:
    """Profiles from the `best` polar parameters, with the coefficients free within a `span`.

    Given a `linearised` model, its profiles have the term that restricted maximum likelihood adds
    there. Without it, a profile of few groups lies too low, as the estimate does.
    """

    objective: _Polar
    best: Array
    span: Array
    linearised: Linearised | None

    def _restriction(self, parameters: Array) -> float:
        if self.linearised is None:
            return 0.0
        factor = family_of(Limit(self.objective.inner)).factor(self.objective.plain(parameters))
        return -Curvature(self.linearised.information(factor), self.span).log_determinant / 2

    def limits(self, k: int, width: float, cutoff: float, ends: tuple[float, float]) -> list[float]:
        """Return where the profile of parameter k, from the end, has fallen by half the cutoff."""
        size, count = self.span.shape
        free = np.delete(np.eye(len(self.best) - size), k, axis=1)
        span, visited = linalg.block_diag(self.span, free), {self.best[k]: self.best}

        @cache
        def height(place: float) -> float:
            start = visited[min(visited, key=lambda seen: abs(seen - place))].copy()
            start[size:] = np.abs(start[size:]).clip(CLEAR)
            start[size + 2 :] = np.arccos(np.cos(start[size + 2 :])).clip(CLEAR, np.pi - CLEAR)
            start[k] = place
            run = newton(Uphill(self.objective, span), start, ENOUGH, span=span)
            visited[place] = run.parameters
            return run.value + self._restriction(run.parameters)

        top = self.best[k]
        if self.linearised:
            near = max(top - 2 * width, ends[0]), min(top + (2 + count) * width, ends[1])
            top = optimize.minimize_scalar(
                lambda place: -height(place), bounds=near, options={"xatol": width / 50}
            ).x

        def excess(place: float) -> float:
            return float(np.sqrt(2 * max(height(top) - height(place), 0)) - np.sqrt(cutoff))

        found = []
        for side, end in zip((-1, 1), ends, strict=True):
            inside = outside = top
            stride = np.sqrt(cutoff) * width * 1.1
            while outside != end and excess(outside) < 0:
                inside, outside, stride = (
                    outside,
                    float(np.clip(outside + side * stride, *ends)),
                    2 * stride,
                )
            found.append(
                end
                if excess(outside) < 0
                else optimize.brentq(excess, inside, outside, xtol=NEAR * width)
            )
        return [min(found[0], self.best[k]), max(found[1], self.best[k])]


@np.errstate(all="ignore")
def profile_limits(maximum: MixedMaximum, alpha: float, restricted: bool) -> Array:
    """Return a row of limits for each of the family's `components`."""
    estimate, family = maximum.estimate, family_of(maximum.model)
    size, values = len(estimate.working) - family.entries, family.components(estimate.working)
    # The intercept's SD is wanted where the slope's column is 0, so that column is not centred.
    scale, uncentred = 1.0, family
    if family.slope:
        scale, uncentred = (
            family.slope.scale,
            replace(family, slope=family.slope._replace(centre=0.0)),
        )
    units = np.array([1, scale, 1])[: len(values)]
    best = np.concatenate(
        [estimate.working[:size], (values * units)[:2], np.arccos(np.nan_to_num(values[2:]))]
    )
    objective = _Polar(replace(maximum.model.likelihood, family=uncentred), family.effects)
    span = maximum.ordinary.model.span
    model = linearised(Limit(objective.inner), objective.plain(best)) if restricted else None
    profiler = _Profiler(objective, best, np.eye(size) if span is None else dense(span), model)
    cutoff, limits = special.chdtri(1, alpha), list[Any]()
    errors = np.sqrt(estimate.covariance.diagonal()[size:]).clip(1e-4, 1)
    with calm_blas(len(best)):
        for k in progress(range(len(values)), "Profiling"):
            place = k - len(values)
            if k < 2:
                found = np.array(profiler.limits(place, errors[k], cutoff, (0, LARGEST_SD)))
                limits.append(np.where(found < LARGEST_SD, found / units[k], np.inf))
            elif limits[0][0] and limits[1][0]:
                width = min(errors[1] / best[-2], 0.5)
                limits.append(np.cos(profiler.limits(place, width, cutoff, (0, np.pi)))[::-1])
            else:
                # If an SD may be zero, the correlation may be anything.
                limits.append([-1, 1])
    return np.array(limits, float)


def boundary_test(maximum: MixedMaximum) -> tuple[float, float]:
    """Test that the last random effect has no variance; return the likelihood ratio and p.

    Zero is the edge of its range, so the statistic is an even mixture of two chi-squareds (Stram
    and Lee, 1994).
    """
    family, smaller = family_of(maximum.model), maximum.ordinary.run
    if family.slope:
        start = maximum.estimate.working[:-2].copy()
        start[-1] = max(start[-1], NUDGE)
        smaller = climb(with_effects(Mixed(family.held), maximum.ordinary.model), start, Settings())
    statistic = 2 * (maximum.run.value - smaller.value) if smaller.converged else np.nan
    if statistic < NO_GAIN * abs(smaller.value):
        return 0.0, 1.0
    tails = [special.chdtrc(df, statistic) for df in (family.effects - 1, family.effects) if df]
    return statistic, float(sum(tails) / 2)
