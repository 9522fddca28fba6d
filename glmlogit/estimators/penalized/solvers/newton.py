"""Newton's method in three forms: by Cholesky, by conjugate gradients, and scipy's L-BFGS."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, cg

from glmlogit.blocks.matrix import Array
from glmlogit.engine import newton as engine
from glmlogit.engine.linalg import compact
from glmlogit.engine.newton import Settings
from glmlogit.engine.objective import Point
from glmlogit.estimators.penalized.objective import Penalized, PenalizedRun, Start, search
from glmlogit.progress import steps

MOST_PRODUCTS = 500
# Times that a step is solved again without the parameters that it took across zero.
CORRECTIONS = 4


def newton(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Factorise the information at each step."""
    likelihood, size = objective.likelihood, len(start.parameters)
    family, span = likelihood.family, None
    # Under a ridge, the class coefficients sum to zero at the optimum, so the search keeps them
    # so. A weak ridge would leave the information singular in the other directions.
    free = ~objective.held & (np.arange(size) >= size - family.anchored.size(likelihood.width))
    if not free.all():
        span = compact(family.centre(np.eye(size)[:, free]))
    tight, centred = replace(settings, tol=settings.tol / 10), family.centre(start.parameters)
    run = engine.newton(objective.smooth, centred, tight, span=span, bounded=True)
    history = tuple(step._replace(loglik=step.loglik * likelihood.total) for step in run.history)
    return PenalizedRun(objective.evaluate(run.parameters), history)


def newton_cg(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Truncated Newton: find each step roughly, without ever forming the information.

    Under a lasso, each step stays within one orthant (Byrd, Chin, Nocedal and Oztoprak, 2016).
    """
    point, damping = objective.evaluate(start.parameters), float(objective.lasso.any())
    history: list[engine.Iteration] = []
    for _ in steps(settings.max_iter):
        if (violation := objective.violation(point)) <= settings.tol:
            break
        slope, parameters = objective.slope(point), point.parameters
        orthant = np.sign(np.where(parameters, parameters, slope)) * (objective.lasso > 0)
        # Loose while the quadratic model is poor, and never tighter than the last step needs.
        forcing = np.sqrt(np.linalg.norm(slope) / abs(point.value))
        accuracy = min(0.2, max(forcing, 0.3 * settings.tol / violation))
        # More columns than rows may be free, which leaves a lasso's information singular.
        extra = damping * np.abs(slope).max()
        step = _truncated_step(objective, point, orthant, extra, accuracy)
        if (found := search(objective, point, step, orthant=orthant)) is None:
            break
        damping *= 0.5 if found[1] == 1 else 4
        history.append(objective.record(point, *found))
        point = found[0]
    return PenalizedRun(point, tuple(history))


def _truncated_step(
    objective: Penalized, point: Point, orthant: Array, damping: float, accuracy: float
) -> Array:
    slope, parameters = objective.slope(point), point.parameters
    curvature, diagonal = objective.curvature(parameters), objective.diagonal(point) + damping

    def times(vector: Array) -> Array:
        return curvature(vector) + damping * vector

    free = ~objective.held & ((orthant != 0) | (objective.lasso == 0))
    enough = accuracy * float(np.linalg.norm(slope / np.sqrt(diagonal)))
    first = step = _conjugate_gradients(times, slope, free / np.sqrt(diagonal), enough)
    for _ in range(CORRECTIONS):
        if not (crossing := (parameters + step) * orthant < 0).any():
            break
        free, step = free & ~crossing, np.where(crossing, -parameters, step)
        step += _conjugate_gradients(times, slope - times(step), free / np.sqrt(diagonal), enough)
    return step if slope @ step > 0 else first


def _conjugate_gradients(
    times: Callable[[Array], Array], target: Array, scale: Array, enough: float
) -> Array:
    """Solve times(x) = target, preconditioned by `scale`. Where that is zero, so is x."""
    operator = LinearOperator((len(scale),) * 2, lambda v: scale * times(scale * v), dtype=float)
    solution = cg(operator, scale * target, rtol=0, atol=enough, maxiter=MOST_PRODUCTS)[0]
    return np.asarray(scale * solution)


def lbfgs(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Run L-BFGS on variables of about equal curvature, stopping it by our own conditions."""
    first = point = latest = objective.evaluate(start.parameters)
    scale = ~objective.held / np.sqrt(objective.diagonal(first))
    history: list[engine.Iteration] = []

    def loss(variables: Array) -> tuple[float, Array]:
        nonlocal latest
        latest = objective.evaluate(first.parameters + scale * variables)
        if not np.isfinite(latest.value):
            # Cutpoints have crossed. The line search can back away from a number, but not from inf.
            return 1 - 2 * first.value, np.zeros(len(scale))
        return -latest.value, -scale * latest.score

    def accept(_: Array) -> None:
        nonlocal point
        history.append(objective.record(point, latest))
        point = latest
        if objective.violation(point) <= settings.tol:
            raise StopIteration

    if settings.max_iter and objective.violation(first) > settings.tol:
        limits = {"maxiter": settings.max_iter, "maxfun": 50 * settings.max_iter, "maxls": 50}
        options = limits | {"ftol": 0, "gtol": 0}
        origin = np.zeros(len(scale))
        optimize.minimize(loss, origin, (), "L-BFGS-B", True, callback=accept, options=options)
    return PenalizedRun(point, tuple(history))
