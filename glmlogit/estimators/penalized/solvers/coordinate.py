"""Proximal Newton on a working set of columns (Lee, Sun and Saunders, 2014)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.newton import Iteration, Settings
from glmlogit.engine.objective import Point
from glmlogit.estimators.penalized.objective import Penalized, PenalizedRun, Start, search
from glmlogit.estimators.penalized.solvers.newton import newton_cg
from glmlogit.estimators.penalized.solvers.quadratic import Quadratic
from glmlogit.progress import steps

# With up to this many parameters, and more rows, choosing columns costs more than it saves.
NARROW = 256
# Beyond this many parameters in the working set, its information is not formed.
LARGEST_GRAM = 1200
FEWEST_NEWCOMERS = 32
# An old information matrix serves while each step cuts the violation to this share.
STALE = 0.05


class _Carried(NamedTuple):
    """What the next fit on a path reuses: the working set, its information, and all scores."""

    columns: Array
    model: Quadratic | None
    ridge: Array
    score: Array
    lasso: Array


def coordinate(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Solve on the columns likely to be nonzero; add any others that should be, and repeat."""
    parameters, last = start.parameters, start.carried
    history: tuple[Iteration, ...] = ()
    if last is None:
        score, bar = objective.evaluate(parameters).score, objective.lasso
    else:
        # The sequential strong rule (Tibshirani et al., 2012).
        score, bar = last.score, np.minimum(2 * objective.lasso - last.lasso, objective.lasso)
    while True:
        columns, complete = _working_set(objective, parameters, score, bar)
        inner, kept = objective.within(columns)
        # While columns are still waiting to enter, an exact answer would be wasted.
        rough = 0 if complete or last is not None else 0.01 * _excess(objective, parameters, score)
        budget = replace(
            settings, max_iter=settings.max_iter - len(history), tol=max(settings.tol, rough)
        )
        solver = proximal_newton if len(kept) <= LARGEST_GRAM else newton_cg
        found = solver(inner, Start(parameters[kept], _reusable(last, columns, inner)), budget)
        parameters = np.zeros(len(parameters))
        parameters[kept], history = found.point.parameters, history + found.history
        point = found.point if inner is objective else objective.evaluate(parameters)
        score, bar = point.score, objective.lasso
        stuck = inner.violation(found.point) > budget.tol or inner is objective
        if stuck or objective.violation(point) <= settings.tol:
            return PenalizedRun(
                point, history, _Carried(columns, found.carried, inner.ridge, score, bar)
            )
        if len(history) >= settings.max_iter or not (found.history or last or rough):
            return PenalizedRun(point, history)
        last = None


def _excess(objective: Penalized, parameters: Array, score: Array) -> float:
    return float(np.abs(objective.slope(Point(parameters, 0, score, None))).max())


def _working_set(
    objective: Penalized, parameters: Array, score: Array, bar: Array
) -> tuple[Array, bool]:
    """Return the nonzero columns plus the best whose score exceeds `bar`, and if none is left."""
    likelihood = objective.likelihood
    if len(parameters) <= min(NARROW, likelihood.source.n_rows):
        return np.arange(likelihood.width), True
    owners = likelihood.family.columns(likelihood.width)
    chosen = np.zeros(likelihood.width, bool)
    chosen[owners[(parameters != 0) | (objective.lasso == 0)]] = chosen[0] = True
    waiting = np.flatnonzero((np.abs(score) > bar) & ~chosen[owners] & ~objective.held)
    room = max(FEWEST_NEWCOMERS, int(chosen.sum()) // 2)
    order = np.argsort(objective.lasso[waiting] - np.abs(score[waiting]), kind="stable")
    chosen[owners[waiting[order[:room]]]] = True
    return np.flatnonzero(chosen), len(waiting) <= room


def _reusable(last: _Carried | None, columns: Array, inner: Penalized) -> Quadratic | None:
    if last is None or last.model is None or not np.array_equal(last.columns, columns):
        return None
    if np.array_equal(last.ridge, inner.ridge):
        return last.model
    return Quadratic(last.model.information + np.diag(inner.ridge - last.ridge))


def proximal_newton(objective: Penalized, start: Start, settings: Settings) -> PenalizedRun:
    """Step to the exact optimum of a quadratic model. Reuse its information while that pays."""
    model: Quadratic | None = start.carried
    point, previous = objective.evaluate(start.parameters, model is None), np.inf
    history: list[Iteration] = []
    for _ in steps():
        if fresh := point.information is not None:
            model = Quadratic(np.asarray(point.information))
        violation = objective.violation(point)
        if violation <= settings.tol or len(history) >= settings.max_iter:
            break
        assert model is not None
        slack = settings.tol * abs(point.value) / 2
        step = model.maximize(point.parameters, point.score, objective.lasso, objective.held, slack)
        step -= point.parameters
        lagging = not fresh and violation > STALE * previous
        renew = lagging or np.abs(step).max() > 0.5
        found = search(objective, point, step, information=renew)
        if found is None and fresh:
            break
        found = found or (objective.evaluate(point.parameters, True), 0.0)
        history.append(objective.record(point, *found))
        point, previous = found[0], violation
    return PenalizedRun(point._replace(information=None), tuple(history), model)
