"""The maximum of a likelihood, and maxima with some combinations of parameters held fixed.

Holding combinations fixed is the one mechanism behind profiles and likelihood-ratio tests.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.basis import find_basis
from glmlogit.engine.edge import Edge
from glmlogit.engine.estimate import Coordinates, Estimate, Problem, divergence, fit_intercepts
from glmlogit.engine.linalg import Curvature, dense, free_directions
from glmlogit.engine.maximize import Limit, Supremum, find_limit, maximize, pilot
from glmlogit.engine.newton import Run, Settings
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.profile import Anchor, Profile, Restricted
from glmlogit.engine.separation import Cone
from glmlogit.progress import one_clock

# Information conditioned worse than this leaves a standard error fewer than five digits.
SINGULAR = 1e-11


@dataclass(frozen=True)
class Maximum:
    """An estimate, and how it was reached.

    Attributes
    ----------
    run
        The run on the objective that was maximised.
    origin
        The working parameters of a model without predictors.
    supremum
        That of the plain likelihood, which says how the data are separated.
    """

    estimate: Estimate
    run: Run
    likelihood: Likelihood
    origin: Array
    supremum: Supremum
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    # A profile computes the information at every step for up to this many parameters. With more,
    # it is quicker to correct the estimate's own information by secants.
    most_with_fresh_information: ClassVar[float] = 12

    @classmethod
    def find(cls, problem: Problem, settings: Settings) -> Self:
        """Decide rank and separation, and maximise."""
        family, size = problem.family, problem.family.size(problem.width)
        with calm_blas(size), np.errstate(all="ignore"):
            basis = find_basis(family, problem.source, problem.extent, problem.intercept)
            family = problem.bind(basis) if problem.bind else family
            likelihood = Likelihood(family, problem.source, basis)
            origin = family.start(problem.totals, basis.width, problem.intercept)
            if problem.has_offset and problem.intercept:
                origin = fit_intercepts(likelihood, origin).parameters
            start, guess = pilot(likelihood, origin, problem.totals.sum())
            climb = partial(maximize, likelihood, start, guess=guess)
            return cls._climb(likelihood, origin, climb, settings)

    @classmethod
    def _climb(
        cls,
        likelihood: Likelihood,
        origin: Array,
        climb: Callable[[Settings], Supremum],
        settings: Settings,
    ) -> Self:
        """Maximise the objective, given a way to `climb` the plain likelihood."""
        supremum = climb(settings)
        run, limit = supremum.run, supremum.limit
        curvature = curvature_to_invert(limit, run)
        estimate = estimate_at(likelihood, run, run.value, curvature, limit.cone)
        return cls(estimate, run, likelihood, origin, supremum)

    @property
    def model(self) -> Limit:
        """The model that the estimate belongs to: under separation, the limit model."""
        return self.supremum.limit if self.estimate.cone else Limit(self.likelihood)

    def holding(self, rows: Array) -> Restricted:
        """Return the objective with these independent combinations held.

        Separation is decided once for them, whatever the values at which they are held.
        """
        limit = self.supremum.limit
        if limit.cone is not None and not divergence(limit.cone, Matrix.of(rows)).any():
            # Holding what is finite leaves the same rows separated.
            return Restricted(
                replace(limit, span=limit.span @ free_directions(dense(rows @ limit.span)))
            )
        span = free_directions(rows)
        if self.supremum.kind == "none":
            return Restricted(Limit(self.likelihood, span))
        return Restricted(find_limit(self.likelihood, span))

    def _holding(self, rows: Array) -> Restricted:
        """Remember the last `holding`, since a test and its limits are asked for together."""
        last: tuple[bytes, Restricted] | None = self._memo.get("holding")
        if last is None or last[0] != rows.tobytes():
            last = self._memo["holding"] = rows.tobytes(), self.holding(rows)
        return last[1]

    def value_at_zero(self, rows: Array) -> float:
        """Return the best objective with these combinations at zero; NaN if that fit fails."""
        if not len(rows):
            return self.run.value
        if len(rows) == 1:
            self.foresee(rows, np.array([np.nan]))
        if rows.tobytes() not in self._memo:
            self.at_zero(rows)
        return float(self._memo[rows.tobytes()])

    @cached_property
    def edge(self) -> Edge | None:
        """The quick way to profile infinite estimates, if there are any."""
        cone = self.estimate.cone
        if cone is None or not (self.run.converged and cone.rows.in_memory):
            return None
        return Edge(self.likelihood, cone, self.run, self.origin, self.likelihood.reach)

    def foresee(self, rows: Array, criticals: Array) -> None:
        """Find together, and remember, the tests and limits of any infinite combinations.

        No limit is sought for a critical value of NaN. What is not found here is found when it is
        asked for.
        """
        if (edge := self.edge) is None:
            return
        tried, new = self._memo.setdefault("tried", set()), []
        for k, critical in enumerate(criticals):
            if (key := (rows[k].tobytes(), str(critical))) not in tried:
                tried |= {key, (key[0], "nan")}
                new.append(k)
        rows, criticals = rows[new], criticals[new]
        with calm_blas(len(self.origin)):
            for k, (zero, *limits) in edge.profiles(rows, criticals):
                if not np.isnan(zero):
                    self._memo[rows[k].tobytes()] = zero
                if not np.isnan(limits).any():
                    self._memo[rows[k].tobytes(), criticals[k]] = np.sort(limits)

    def at_zero(self, rows: Array) -> tuple[Limit, Run]:
        """Fit the model with these combinations at zero. Only its objective is remembered."""
        with calm_blas(len(self.origin)), np.errstate(all="ignore"), one_clock():
            restricted = self._holding(rows)
            run = restricted.best(restricted.maximize(self._start_at_zero(rows)))
        self._memo[rows.tobytes()] = run.value if run.converged else np.nan
        return restricted.limit, run

    def _start_at_zero(self, rows: Array) -> Array:

        def projected(parameters: Array) -> Array:
            return np.asarray(parameters - np.linalg.lstsq(rows, rows @ parameters)[0])

        starts = [projected(self.origin)]
        if self.estimate.cone is None and self.supremum.kind != "undecided":
            # The quadratic approximation is usually the better start.
            best, toward = self.run.parameters, self.estimate.covariance @ rows.T
            starts.append(projected(best - toward @ np.linalg.lstsq(rows @ toward, rows @ best)[0]))
            return self._better_start(*starts)
        return starts[0]

    def _better_start(self, null: Array, quadratic: Array) -> Array:
        """Choose between the null model's parameters and the quadratic approximation."""
        return max(null, quadratic, key=lambda start: self.likelihood.evaluate(start, False).value)

    def profile(self, row: Array, value: float) -> Profile:
        """Return the profile of one combination, whose estimate may be infinite."""
        finite = np.isfinite(value)
        toward = self.estimate.covariance @ row if finite else row
        start = self.run.parameters if finite else self.origin
        width = float(np.sqrt(row @ toward))
        anchor = Anchor(value if finite else float(row @ start), start, toward / width**2)
        is_wide = len(row) > self.most_with_fresh_information
        guide = self.run.diagonal, self.model.span, self.estimate.covariance if is_wide else None
        return Profile(self._holding(row[None]), self.run.value, value, anchor, width, row, *guide)

    def limits(self, row: Array, value: float, critical: float) -> Array:
        """Return where the root of the ratio statistic reaches `critical`, or else NaN."""
        if (key := (row.tobytes(), critical)) not in self._memo:
            self._memo[key] = self.profile(row, value).limits(critical)
        return np.asarray(self._memo[key])


def curvature_to_invert(limit: Limit, run: Run) -> Curvature:
    """Return the curvature at the end of a run, from which to find the covariance.

    Where many rows are held at a bound, the steep penalty drowns the data's information in
    rounding. That of one of the two stages before is then used, which is still as good as a wall.
    """
    likelihood, curvature = limit.likelihood, run.curvature
    for family in reversed(likelihood.family.softened[-2:]):
        if likelihood.exact and curvature.conditioning <= SINGULAR:
            point = replace(likelihood, family=family).evaluate(run.parameters, True)
            curvature = Curvature(np.asarray(point.information), limit.span)
    return curvature


def estimate_at(
    likelihood: Likelihood, run: Run, loglik: float, curvature: Curvature, cone: Cone | None
) -> Estimate:
    """Return the estimate where a run ended, given the plain likelihood's curvature there."""
    return Estimate(
        likelihood.family,
        Coordinates.of(likelihood.family, likelihood.basis),
        run.parameters,
        curvature.inverse(),
        loglik,
        bool(run.converged and curvature.conditioning > SINGULAR),
        run.history,
        cone,
    )
