"""Fits with some combinations held fixed: the one mechanism behind profiles and ratio tests."""

from dataclasses import dataclass

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.estimate import Solution
from glmlogit.engine.firth import Firth
from glmlogit.engine.linalg import Linear, free_directions
from glmlogit.engine.maximize import Limit, find_limit
from glmlogit.engine.newton import Run, Settings, newton

# The objective's error is of the second order in this, and Newton's own gain corrects that.
ACCURACY = Settings(200, 2e-5)
# Firth's penalty can give the restricted likelihood several maxima when events are this scarce
# for each parameter, or when the data are separated and not much less so.
SCARCE, SCARCE_IF_SEPARATED = 3, 10
EXTRA_STARTS = 16
# Rows × parameters² beyond which further starts would take minutes.
MOST_WORK = 5e6


@dataclass(frozen=True)
class Restricted:
    """The objective of a solution, free to move only within a span."""

    solution: Solution
    limit: Limit

    @classmethod
    def within(cls, solution: Solution, span: Linear) -> "Restricted":
        """Restrict to a span. Separation there is decided once, whatever the values held."""
        if solution.firth is None and solution.supremum.kind != "none":
            return cls(solution, find_limit(solution.likelihood, span))
        return cls(solution, Limit(solution.likelihood, span))

    @classmethod
    def holding(cls, solution: Solution, rows: Array) -> "Restricted":
        """Hold these independent combinations of working parameters."""
        return cls.within(solution, free_directions(rows))

    def maximize(self, start: Array, settings: Settings = ACCURACY) -> Run:
        """Climb from a start that has the values to hold."""
        if self.solution.firth is None:
            return self.limit.maximize(start, settings)
        return newton(Firth(self.limit.likelihood), start, settings, span=self.limit.span)

    def best(self, run: Run) -> Run:
        """Look for a higher maximum with the same values held, where there can be one."""
        if not self._may_have_several():
            return run
        information, covariance = run.point.information, self.solution.estimate.inverse_information
        assert information is not None and covariance is not None
        random, first = np.random.default_rng(0), run
        spread = np.linalg.cholesky(covariance)
        for attempt in range(EXTRA_STARTS):
            # Other maxima lie further out, in the directions that separate the data best.
            move = spread @ random.standard_normal(len(spread)) * (1 + attempt % 2)
            move += self.solution.optimum.parameters * (attempt % 4) / 2
            start = first.parameters + first.curvature.solve(information @ move)
            other = self.maximize(start)
            if other.converged and (other.value > run.value + 1e-7 or not run.converged):
                run = other
        return run

    def _may_have_several(self) -> bool:
        solution, likelihood = self.solution, self.solution.likelihood
        size = len(solution.origin)
        if solution.firth is None or likelihood.source.n_rows * size**2 > MOST_WORK:
            return False
        events = likelihood.source.reduce(likelihood.family.totals).min()
        scarce = SCARCE if solution.supremum.kind == "none" else SCARCE_IF_SEPARATED
        return bool(size > 1 and events < scarce * size)


def supremum_at_zero(solution: Solution, rows: Array) -> float:
    """Return the best objective with these combinations at zero; NaN if the fit fails."""
    if not len(rows):
        return solution.optimum.value
    restricted = Restricted.holding(solution, rows)
    start = solution.origin - np.linalg.lstsq(rows, rows @ solution.origin, rcond=None)[0]
    covariance = solution.estimate.inverse_information
    with calm_blas(len(solution.origin)), np.errstate(all="ignore"):
        if solution.supremum.kind == "none" and covariance is not None:
            # The quadratic approximation is usually the better start.
            estimate, toward = solution.optimum.parameters, covariance @ rows.T
            near = estimate - toward @ np.linalg.lstsq(rows @ toward, rows @ estimate, None)[0]
            near -= np.linalg.lstsq(rows, rows @ near, rcond=None)[0]
            start = max(start, near, key=lambda at: solution.likelihood.evaluate(at, False).value)
        run = restricted.best(restricted.maximize(start))
    return run.value if run.converged else np.nan
