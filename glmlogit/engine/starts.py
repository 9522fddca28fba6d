"""The search for the highest maximum of Firth's penalised likelihood.

The penalty rewards a row for being informative. If the data hardly determine a row's log-odds, the
objective can have one maximum where that row is in doubt and another where it is nearly certain.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block, concatenate
from glmlogit.blocks.matrix import Array
from glmlogit.engine.batch import Shared
from glmlogit.engine.firth import Firth
from glmlogit.engine.linalg import Linear, covariance_root, dense
from glmlogit.engine.newton import Run, Settings, newton
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.profile import ACCURACY
from glmlogit.families.base import Family
from glmlogit.families.binary import Binary
from glmlogit.families.links import Link
from glmlogit.progress import progress

# In simulations, a second maximum always came with a row whose log-odds had a variance above 4,
# which is where a row with an even chance would have a leverage of 1.
VAGUE = 3.5
# If no linear predictor can have a variance as large as this, the rows need not be looked at.
PRECISE = 0.1
# A linear predictor with a variance above this is an outlier's, and the worst of them get a
# start of their own.
OUTLYING, MOST_OUTLIERS = 100.0, 4
# A row cannot come into doubt if its log-odds are over this many standard errors from zero.
OUT_OF_REACH = 5.0
# Rows × parameters² beyond which random starts would take minutes.
MOST_WORK = 5e6
# There is a start for each unit of the largest such variance, up to MOST_STARTS. Starts that climb
# together are cheap on small data. There are then FOR_ESTIMATE times as many for the estimate,
# and FOR_HELD times as many for a fit that holds some combination fixed.
MOST_STARTS, FOR_ESTIMATE, FOR_HELD = 16, 32, 6
# Other maxima mostly lie further out. A start is up to FURTHEST times the parameters, and is then
# moved at random by up to WIDEST standard errors.
FURTHEST, WIDEST = 6, 6
# Another maximum must be this much higher to be more than the same one found again.
HIGHER = 1e-7
# A start takes at most STEPS steps. None moves a linear predictor by more than half its size plus
# LONGEST_MOVE.
STEPS, LONGEST_MOVE = 100, 4
# A start stops within SETTLED squared standard errors of its own maximum, or within ARRIVED of
# the one that is already known.
SETTLED, ARRIVED = 1e-4, 0.05


def vagueness(log_odds: Array, variances: Array, weights: Array) -> Array:
    """Return the largest variance of log-odds that could be near zero, along the last axis.

    A row with a leverage of 1 does not count. It has a parameter to itself, and so one maximum.
    """
    leverages = weights * variances / (2 + 2 * np.cosh(log_odds))
    counts = (log_odds**2 < OUT_OF_REACH**2 * variances) & (np.abs(leverages - 1) > 1e-9)
    return np.asarray(variances.max(axis=-1, initial=0, where=counts & (weights > 0)))


class Ends(NamedTuple):
    """Where some starts ended, as rows of `parameters`, and the objective's `values` there."""

    parameters: Array
    values: Array


@dataclass(frozen=True)
class Starts:
    """Further starts around the maximum at which a `run` ended, spread by its `covariance`.

    `plain` is the run without the penalty. `origin` has the parameters of a model without
    predictors.
    """

    likelihood: Likelihood
    run: Run
    covariance: Array
    plain: Run
    origin: Array
    settings: Settings

    @cached_property
    def largest_variance(self) -> float:
        """The `vagueness` of the rows, or zero if that gives no sign of a second maximum."""
        reach = self.likelihood.reach
        is_precise = reach @ np.abs(self.covariance) @ reach < PRECISE
        if is_precise or not (self.run.converged and len(self.origin) > 1):
            return 0
        points = [(self.run.parameters, self.covariance)]
        # Several outliers can hold a slope near zero together, where none is vague by itself.
        if self.plain.converged and _is_away(self.plain.parameters, self.run):
            points.append((self.plain.parameters, self.plain.curvature.inverse()))
        in_block = partial(_vagueness, self.likelihood.family, points)
        variance = OUTLYING if len(self._outliers) else self.likelihood.blocks.reduce(in_block, max)
        return variance if variance >= VAGUE else 0

    @cached_property
    def others(self) -> Ends:
        """The other maxima that the starts lead to, with the highest first."""
        toward = np.array([self.plain.parameters, self.origin]) - self.run.parameters
        moves = np.vstack([self._moves(self.run, FOR_ESTIMATE), toward, self._outliers])
        parameters, values = self._ends(self.run, None, moves)
        distinct = np.unique(-values.round(2), return_index=True)[1]
        return Ends(parameters[distinct], values[distinct])

    def higher(self) -> Run | None:
        """Return a run to a higher maximum, if there is one."""
        return self._higher(self.run, self.others, None) if self.largest_variance else None

    def highest(self, run: Run, span: Linear) -> Run:
        """Return the highest maximum found by moving within `span`, or else the `run` itself."""
        while self.largest_variance:
            moves = self._moves(run, FOR_HELD)
            if len(others := self.others.parameters[:MOST_STARTS]):
                known = np.vstack([self.run.parameters, others])
                moves = np.vstack([moves, known - run.parameters])
            if not len(moves):
                break
            if not (higher := self._higher(run, self._ends(run, span, moves), span)):
                break
            run = higher
        return run

    def _higher(self, run: Run, ends: Ends, span: Linear | None) -> Run | None:
        """Finish the climb from the highest end, if that is higher than the run."""
        least = run.value + HIGHER if run.converged else -np.inf
        if not (ends.values > least).any():
            return None
        other = self._climb(ends.parameters[ends.values.argmax()], span)
        return other if other.converged and other.value > least else None

    def _climb(self, start: Array, span: Linear | None) -> Run:
        settings = self.settings if span is None else ACCURACY
        return newton(Firth(self.likelihood), start, settings, span=span)

    def _moves(self, run: Run, multiple: int) -> Array:
        """Return seeded random moves from where a run ended, mostly outward."""
        least = int(min(self.largest_variance, MOST_STARTS)) if self._affordable else 0
        count = np.clip(self._affordable if self._together else 0, least, multiple * least)
        random, root = np.random.default_rng(0), self._root
        shares = np.linspace(0, 1, count + 1)[1:, None]
        noise = WIDEST * shares * random.standard_normal((count, root.shape[1])) @ root.T
        return np.asarray((FURTHEST * random.permutation(shares) - 1) * run.parameters + noise)

    def _ends(self, run: Run, span: Linear | None, moves: Array) -> Ends:
        """Project each move into the span, and climb. Leave out the starts that come back."""
        assert run.point.information is not None
        starts = run.parameters + run.curvature.solve(run.point.information @ moves.T).T
        if self._together:
            parameters, values = self._together.climb(starts, run, span)
        else:
            runs = [self._climb(start, span) for start in progress(starts, "Searching")]
            parameters = np.array([one.parameters for one in runs])
            values = np.array([one.value for one in runs])
        kept = np.isfinite(values) & (_is_away(parameters, run) | (not run.converged))
        return Ends(parameters[kept], values[kept])

    @cached_property
    def _outliers(self) -> Array:
        """A move for each of the worst outliers, which brings its outcome into doubt."""
        family = self.likelihood.family
        in_block = partial(_toward_doubt, family, self.run.parameters, self.covariance)
        moves = self.likelihood.blocks.reduce(in_block)[:MOST_OUTLIERS]
        return np.reshape(moves, (-1, len(self.origin)))

    @cached_property
    def _root(self) -> Array:
        """A square root of the covariance, which every search uses for its random moves."""
        return covariance_root(self.covariance)

    @property
    def _affordable(self) -> int:
        """The number of starts that come to `MOST_WORK` together."""
        return int(MOST_WORK / (self.likelihood.source.n_rows * len(self.origin) ** 2))

    @cached_property
    def _together(self) -> _Together | None:
        """The rows in a form for climbing from all starts at once, which a binary model has."""
        family = self.likelihood.family
        if not (isinstance(family, Binary) and family.is_bounded and self._affordable):
            return None
        block = concatenate(self.likelihood.blocks.gather())
        return _Together(Shared.of(block, self.run.parameters), family.link)


@np.errstate(all="ignore")
def _vagueness(family: Family, points: list[tuple[Array, Array]], block: Block) -> float:
    """Return the largest `vagueness` of any class, at some pairs of parameters and covariance."""
    weights, predictors = block.weighted(np.ones(len(block))), family.predictors(block)
    return max(
        float(vagueness(log_odds, gradient.quadratic(covariance), weights))
        for parameters, covariance in points
        for log_odds, gradient in family.log_odds(
            block, np.array([one.predictor(parameters) for one in predictors])
        )
    )


def _toward_doubt(
    family: Family, parameters: Array, covariance: Array, block: Block
) -> list[Array]:
    """List the shortest moves that each leave an outlier's outcome no likelier than some rival.

    An outlier's probabilities may round to 0 or 1, so that it has no `vagueness`.
    """
    moves = []
    for rows, _, _ in family.constraints(block):
        values, variances = rows.times(parameters), rows.quadratic(covariance)
        found = np.flatnonzero((variances > OUTLYING) & (values**2 < OUT_OF_REACH**2 * variances))
        worst = found[np.argsort(-variances[found])[:MOST_OUTLIERS]]
        moves += list((rows.take(worst).times(covariance) * -values[worst] / variances[worst]).T)
    return moves


def _is_away(parameters: Array, run: Run) -> Array:
    """Return which rows of parameters have not arrived where a run ended."""
    apart = parameters - run.parameters
    return np.asarray(np.vecdot(apart @ run.point.information, apart) > ARRIVED)


class _Together(NamedTuple):
    """A binary model with Firth's penalty, evaluated at many parameters at once."""

    shared: Shared
    link: Link

    @np.errstate(all="ignore")
    def climb(self, starts: Array, known: Run, span: Linear | None) -> Ends:
        """Climb from each start, until it settles or arrives where a `known` run ended."""
        span = np.eye(starts.shape[1]) if span is None else dense(span)
        places, values = starts.copy(), np.full(len(starts), -np.inf)
        climbing, steps = np.arange(len(starts)), 0 * starts
        for _ in range(STEPS):
            reached, scores, information = self._evaluate(trials := places[climbing] + steps)
            rose = reached > values[climbing]
            places[climbing[rose]], values[climbing[rose]] = trials[rose], reached[rose]
            curvatures, scores = span.T @ information[rose] @ span, scores[rose]
            onward = np.linalg.solve(curvatures, (scores @ span)[..., None])[..., 0] @ span.T
            allowed = LONGEST_MOVE + np.abs(trials[rose] @ self.shared.columns) / 2
            excess = (np.abs(onward @ self.shared.columns) / allowed).max(axis=1, keepdims=True)
            # A step that failed to rise is tried again, shorter.
            steps /= 3
            steps[rose] = onward / np.maximum(excess, 1)
            goes_on = np.isfinite(values[climbing]) & _is_away(places[climbing], known)
            goes_on[rose] &= np.vecdot(scores, onward) > SETTLED
            if not goes_on.any():
                break
            climbing, steps = climbing[goes_on], steps[goes_on]
        return Ends(places, values)

    def _evaluate(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Return the objective, its score, and the information that `Binary.jeffreys` guesses."""
        shared, link = self
        predictors = parameters @ shared.columns + shared.offset
        logliks, residuals, variances = link.expected(shared.response, predictors)
        weighted = shared.weights * variances
        information = shared.gram(weighted)
        leverages = (weighted * shared.quadratic(np.linalg.inv(information))).clip(0, 1)
        values = logliks @ shared.weights + np.linalg.slogdet(information)[1] / 2
        residuals = shared.weights * residuals + leverages * link.information_slope(predictors) / 2
        information += shared.gram(leverages * variances)
        return (
            np.where(np.isfinite(values), values, -np.inf),
            residuals @ shared.columns.T,
            information,
        )
