"""scipy's limited-memory BFGS."""

import numpy as np
from scipy import optimize

from glmlogit.blocks.matrix import Array
from glmlogit.engine.newton import Iteration
from glmlogit.estimators.penalized.objective import Ascent, Controls, Penalized, Start


def lbfgs(objective: Penalized, start: Start, controls: Controls) -> Ascent:
    """Run L-BFGS on variables of about equal curvature, stopping it by our own conditions."""
    first = point = latest = objective.evaluate(start.parameters)
    scale = ~objective.held / np.sqrt(objective.diagonal(first))
    history: list[Iteration] = []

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
        if objective.violation(point) <= controls.tol:
            raise StopIteration

    if controls.max_iter and objective.violation(first) > controls.tol:
        limits = {"maxiter": controls.max_iter, "maxfun": 50 * controls.max_iter, "maxls": 50}
        options = limits | {"ftol": 0, "gtol": 0}
        origin = np.zeros(len(scale))
        optimize.minimize(loss, origin, (), "L-BFGS-B", True, callback=accept, options=options)
    return Ascent(point, tuple(history))
