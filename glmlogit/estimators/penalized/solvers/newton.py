"""Newton's method: the engine's, by Cholesky, and a truncated one by conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from glmlogit.blocks.matrix import Array
from glmlogit.engine import newton as engine
from glmlogit.engine.linalg import compact
from glmlogit.engine.objective import Point, Ridge
from glmlogit.estimators.penalized.objective import Ascent, Controls, Penalized, Start, search

MOST_PRODUCTS = 500
# Times that a step is solved again without the parameters that it took across zero.
CORRECTIONS = 4


def newton(objective: Penalized, start: Start, controls: Controls) -> Ascent:
    """Factorise the information at each step."""
    likelihood, size = objective.likelihood, len(start.parameters)
    family, span = likelihood.family, None
    # A ridge puts the optimum at the family's centre, so the search can stay there: a weak one
    # would leave the information singular in the other directions.
    free = ~objective.held & (np.arange(size) >= size - family.anchored.size(likelihood.width))
    if not free.all():
        span = compact(family.centre(np.eye(size)[:, free]))
    smooth = Ridge(likelihood, objective.ridge, objective.centre)
    settings = engine.Settings(controls.max_iter, controls.tol / 10)
    run = engine.newton(smooth, family.centre(start.parameters), settings, span=span, bounded=True)
    history = tuple(step._replace(loglik=step.loglik * likelihood.total) for step in run.history)
    return Ascent(objective.evaluate(run.parameters), history)


def newton_cg(objective: Penalized, start: Start, controls: Controls) -> Ascent:
    """Solve for each step only as exactly as it deserves, by products with the information.

    Under a lasso, each step stays within one orthant (Byrd, Chin, Nocedal and Oztoprak, 2016).
    """
    point, damping = objective.evaluate(start.parameters), float(objective.lasso.any())
    history: list[engine.Iteration] = []
    while len(history) < controls.max_iter:
        if (violation := objective.violation(point)) <= controls.tol:
            break
        slope, parameters = objective.slope(point), point.parameters
        orthant = np.sign(np.where(parameters, parameters, slope)) * (objective.lasso > 0)
        # Loose while the quadratic model is poor, and never tighter than the last step needs.
        forcing = np.sqrt(np.linalg.norm(slope) / abs(point.value))
        accuracy = min(0.2, max(forcing, 0.3 * controls.tol / violation))
        # More columns than rows may be free, which leaves a lasso's information singular.
        extra = damping * np.abs(slope).max()
        step = _truncated_step(objective, point, orthant, extra, accuracy)
        if (found := search(objective, point, step, orthant=orthant)) is None:
            break
        damping *= 0.5 if found[1] == 1 else 4
        history.append(objective.record(point, *found))
        point = found[0]
    return Ascent(point, tuple(history))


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
    """Solve a system in the variables that `scale` evens out; where it is zero, nothing moves."""
    operator = LinearOperator((len(scale),) * 2, lambda v: scale * times(scale * v), dtype=float)
    solution = cg(operator, scale * target, rtol=0, atol=enough, maxiter=MOST_PRODUCTS)[0]
    return np.asarray(scale * solution)
