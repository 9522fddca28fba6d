"""Newton's method with a line search. For these likelihoods it is also IRLS and Fisher scoring."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import TINY, Curvature, Linear
from glmlogit.engine.objective import Objective, Point
from glmlogit.progress import steps

# Armijo's share of the promised gain that a step must deliver.
SUFFICIENT = 1e-4
# No step is longer than this or than the current estimate, so none leaps into a flat tail.
RADIUS = 10.0
# A step from information worse conditioned than this may be mostly rounding error.
TRUSTED = 1e-10
# A step this many squared standard errors long is at the floor of the arithmetic.
FLOOR = 1e-19
# BFGS corrections that are kept.
SECANTS = 10
# The rounding error of a summed log-likelihood, relative to its size.
SUM_ERROR = 1e-13
# The shares of a step that a line search tries: two halvings, and then fifths.
SHARES = np.cumprod([1, 0.5, 0.5, *[0.2] * 27]).tolist()
# A step that moves no linear predictor further than this is negligible.
UNSEEN = 1e-4
# A column that reaches further than this has an outlier, which forces tiny steps far from the end.
OUTLIER = 1e3


@dataclass(frozen=True)
class Settings:
    """When an optimiser stops. The last three are for the gradient solvers of a penalised fit.

    Newton's method compares `tol` with its step, and a penalised solver with its gradient.
    """

    max_iter: int = 100
    tol: float = 1e-9
    learning_rate: float | None = None
    batch_size: int | None = None
    seed: int = 0


class Iteration(NamedTuple):
    """One step: the objective after it, its size, and the share of it that was taken."""

    loglik: float
    step_size: float
    step_length: float


@dataclass(frozen=True)
class Run:
    """Where Newton's method stopped: the last point evaluated, and the step from there."""

    point: Point
    step: Array
    curvature: Curvature
    converged: bool
    history: tuple[Iteration, ...]

    @property
    def parameters(self) -> Array:
        """The estimate."""
        return np.asarray(self.point.parameters + (self.step if self.converged else 0))

    @property
    def value(self) -> float:
        """The objective at the estimate."""
        gain = float(self.point.score @ self.step) / 2 if self.converged else 0
        return float(self.point.value + gain)

    @property
    def diagonal(self) -> Array:
        """The diagonal of the information at the last point."""
        return np.asarray(np.abs(np.asarray(self.point.information).diagonal()))


@np.errstate(all="ignore")
def newton(
    objective: Objective,
    start: Array,
    settings: Settings,
    *,
    span: Linear | None = None,
    guess: Curvature | None = None,
    patience: float = np.inf,
    bounded: bool = False,
) -> Run:
    """Maximise an objective from a start, moving only within the columns of `span`.

    A `guess` at the information is used, with secant corrections, for as long as it works; the
    run still ends on a fresh one. After `patience` steps the run gives up if it seems to be
    heading for infinity. If the maximum is known to be `bounded`, steps may be lengthened.
    """
    point = objective.evaluate(start, guess is None)
    curvature, previous, exact_travel, errors = guess, np.inf, np.inf, np.inf
    secants: list[tuple[Array, Array]] = []
    history: list[Iteration] = []
    for _ in steps():
        fresh = point.information is not None
        if point.information is not None:
            curvature = Curvature(point.information, span)
            secants = [] if objective.exact else secants
        assert curvature is not None
        step = corrected_step(curvature.solve, secants, point.score)
        size = _size(step, point, objective.reach)
        converged = fresh and size <= settings.tol and not curvature.damped
        # Under separation, exact steps keep moving some predictor by about 1.
        travel = np.abs(step * objective.reach).max(initial=0)
        leaving = fresh and travel > max(1, exact_travel * 0.7) and len(history) >= patience
        if converged or leaving or len(history) >= settings.max_iter:
            break
        exact_travel = travel if fresh else exact_travel
        rate = size / previous if previous else np.inf
        refresh = guess is None or (travel > 1 and len(history) + 1 >= patience)
        # A step's largest entry shrinks unevenly. Its length in standard errors does not.
        earlier, errors = errors, np.sqrt(abs(point.score @ step))
        rates = rate, min(rate, errors / earlier)
        refresh = refresh or _worth_refreshing(size, *rates, settings.tol, len(step), fresh)
        point = point._replace(information=None)  # frees p × p numbers for the pass
        found = _line_search(objective, point, step, refresh, bounded and rate > 0.5)
        if found is None:
            break
        trial, length = found
        if (point.score - trial.score) @ step > 0:
            secants = [*secants[1 - SECANTS :], (length * step, point.score - trial.score)]
        point, previous = trial, size
        history.append(Iteration(point.value, size, length))
    if point.information is None:
        point = objective.evaluate(point.parameters, True)
        assert point.information is not None
        curvature = Curvature(point.information, span)
        step = curvature.solve(point.score)
    assert curvature is not None
    return Run(point, step, curvature, converged and np.isfinite(point.value), tuple(history))


def proves_overlap(run: Run, movement: float) -> bool:
    """Whether the last step, which moved no predictor further than this, proves a finite maximum.

    The score is A'w with w > 0. Correcting w by the step gives A'u = 0, and u stays positive
    while the step is short; by Stiemke's lemma no direction then separates the data.
    """
    return movement < 0.5 and run.curvature.conditioning > TRUSTED


def _worth_refreshing(
    size: float, rate: float, steady: float, tol: float, parameters: int, fresh: bool
) -> bool:
    """Whether to compute the information anew: at the end, or if reusing it has become slow.

    `rate` is how fast the steps' size is shrinking, and `steady` is a less erratic measure of that.
    """
    if fresh or not rate:
        return size * size <= tol
    # Measured: such a pass costs about this many that give the score alone.
    price = min(2 + parameters / 30, 15)
    return bool(2 * size * rate <= tol or size * min(steady, 1) ** (price + 5) > tol)


def _size(step: Array, point: Point, reach: Array) -> float:
    """Measure a step: relative to the estimate, or absolutely where that is near zero."""
    if not np.isfinite(step).all():
        return np.inf
    moves = np.abs(step)
    if abs(point.score @ step) < FLOOR and moves @ reach < UNSEEN:
        return 0.0
    units = np.maximum(np.abs(point.parameters), OUTLIER / np.maximum(reach, OUTLIER))
    return float((moves / units).max(initial=0))


def corrected_step(
    solve: Callable[[Array], Array], secants: list[tuple[Array, Array]], score: Array
) -> Array:
    """Solve with the information after BFGS updates (Nocedal and Wright, algorithm 7.4).

    The `score` may have several columns.
    """
    shares = []
    for move, change in reversed(secants):
        shares.append(move @ score / (move @ change))
        score = score - np.multiply.outer(change, shares[-1])
    step = solve(score)
    for (move, change), share in zip(secants, reversed(shares), strict=True):
        step = step + np.multiply.outer(move, share - change @ step / (move @ change))
    return step


def trial_lengths(parameters: Array, step: Array) -> tuple[Iterator[float], float]:
    """Return the multiples of a step to try in turn, and the largest that `RADIUS` allows."""
    longest = float(np.abs(step).max(initial=0))
    limit = max(RADIUS, float(np.abs(parameters).max(initial=0))) / max(longest, TINY)
    return (min(1, limit) * share for share in (SHARES if longest < np.inf else ())), limit


def _line_search(
    objective: Objective, point: Point, step: Array, information: bool, lengthen: bool
) -> tuple[Point, float] | None:
    """Return a better point along the step and the share of the step taken, if there is one."""
    lengths, limit = trial_lengths(point.parameters, step)
    slope, rounding = float(point.score @ step), SUM_ERROR * (1 + abs(point.value))
    for length in lengths:
        trial = objective.evaluate(point.parameters + length * step, information)
        gain = trial.value - point.value
        # Where rounding hides the gain, the slope at the trial still shows an overshoot.
        level = abs(gain) < 1e4 * rounding and trial.score @ step > -slope / 2
        if gain >= SUFFICIENT * length * slope - rounding or level:
            break
    else:
        return None
    # In the exponential tail of an outlier, each full step gains only a factor e.
    while lengthen and trial.score @ step > 0 and 2 <= 2 * length <= limit:
        further = objective.evaluate(point.parameters + 2 * length * step, information)
        if not (further.score @ step > 0 and further.value >= trial.value - rounding):
            break
        trial, length = further, 2 * length
    return trial, length
