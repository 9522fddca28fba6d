"""A penalised problem, standardised once and then solved at one strength or along a path."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.engine.basis import Basis
from glmlogit.engine.estimate import Estimate, Problem
from glmlogit.engine.maximize import Supremum
from glmlogit.engine.objective import Likelihood
from glmlogit.estimators.penalized.exempt import Reduction, reduce_problem
from glmlogit.estimators.penalized.objective import (
    MeanLikelihood,
    Penalized,
    PenalizedRun,
    Start,
    held_in_memory,
)
from glmlogit.estimators.penalized.penalty import AppliedPenalty, Penalty
from glmlogit.estimators.penalized.scaling import Moments, Scaling, measure
from glmlogit.estimators.penalized.solvers.choice import SOLVERS, choose_solver
from glmlogit.families.base import Family

# No ridge sets a coefficient to zero, so its path starts where this much lasso would, as glmnet's.
LEAST_L1_RATIO = 1e-3
# Below this l1_ratio, glmnet's path ends while the slopes are still shrunk by about a tenth, which
# is too much for large data. Ours goes on to where this much lasso would end.
MOSTLY_RIDGE = 0.1
# The last strength over the first, as in glmnet; and with more columns than rows.
PATH_END, WIDE_PATH_END = 1e-4, 1e-2


@dataclass(frozen=True)
class Task:
    """A Problem with a Penalty.

    `exempt` marks the design columns that `penalty.unpenalized` names. `levels` are the labels of
    the classes, and `weight_scale` is what the user's weights were divided by.
    """

    problem: Problem
    penalty: Penalty
    exempt: Array
    levels: Sequence[Hashable]
    weight_scale: float = 1.0


class PenalizedSolution(NamedTuple):
    """A penalised estimate, its penalty, and the check of any unpenalised columns."""

    estimate: Estimate
    applied: AppliedPenalty
    supremum: Supremum | None

    def without_rows(self) -> PenalizedSolution:
        """Return a copy that predicts alike, but holds neither rows nor the columns' extremes."""
        estimate, applied, supremum = self
        cone, basis = estimate.cone and estimate.cone.boundary(), estimate.coordinates.basis
        coordinates = replace(estimate.coordinates, basis=basis.without_reach())
        if supremum is not None:
            empty = Likelihood(estimate.family, MemorySource.of(), Basis.identity(0))
            supremum = replace(supremum, limit=replace(supremum.limit, likelihood=empty, cone=cone))
        return PenalizedSolution(
            replace(estimate, coordinates=coordinates, cone=cone), applied, supremum
        )


@dataclass(frozen=True)
class WorkingTask:
    """A task whose columns have been checked, centred and scaled, ready for any strength.

    `price` is the lasso's weight on each working parameter at alpha = 1, and `deviations` is the
    standard deviation of each user's parameter's column. `origin` is the fit without predictors,
    and `factors` are the class weights.
    """

    task: Task
    reduction: Reduction
    scaling: Scaling
    likelihood: MeanLikelihood
    price: Array
    deviations: Array
    origin: Array
    factors: Array | None
    solver: str

    @cached_property
    def held(self) -> Array:
        """The parameters that never move."""
        columns = self.likelihood.family.columns(self.likelihood.width)
        return np.asarray(self.reduction.held | self.scaling.idle[columns])

    @property
    def total(self) -> float:
        """The sum of the weights as the user gave them, which is the n of alpha = 1 / (C n)."""
        return self.likelihood.total * self.task.weight_scale

    def objective(self, alpha: float) -> Penalized:
        """Return the objective at one strength."""
        share = self.task.penalty.l1_ratio
        lasso, ridge = alpha * share * self.price, alpha * (1 - share) * self.price**2
        return Penalized(self.likelihood, lasso, ridge, self.held)

    def solve(self, alpha: float) -> PenalizedSolution:
        """Fit at one strength."""
        return next(self.path(np.array([alpha])))

    def path(self, alphas: Array, start: Array | None = None) -> Iterator[PenalizedSolution]:
        """Fit at each of these falling strengths, starting in line with the last two fits."""
        settings = self.task.penalty.settings(self.solver)
        found, carried = [self.origin if start is None else start], None
        for k, alpha in enumerate(alphas):
            objective, guess = self.objective(float(alpha)), found[-1]
            if k >= 2:
                guess = self._extrapolated(found[-2], found[-1], alphas[k - 2 : k + 1])
            run = SOLVERS[self.solver].run(objective, Start(guess, carried), settings)
            if k >= 2 and not np.isfinite(run.point.value):
                run = SOLVERS[self.solver].run(objective, Start(found[-1]), settings)
            found, carried = [found[-1], run.point.parameters], run.carried
            yield self.solution(float(alpha), objective, run)

    def _extrapolated(self, before: Array, last: Array, alphas: Array) -> Array:
        first, second = np.diff(np.log(alphas))
        if not 0 < second / first < 2 or second < -0.5:
            return last
        guess = last + (last - before) * (second / first)
        stops = (self.price > 0) & (self.task.penalty.l1_ratio > 0)
        return np.where(stops & (guess * last <= 0), 0, guess)

    @cached_property
    def null(self) -> PenalizedRun:
        """The fit with every penalised coefficient at zero."""
        objective = self.objective(0)
        free = self.reduction.free
        inner, kept = objective.within(np.flatnonzero(free | (np.arange(len(free)) == 0)))
        inner = replace(inner, held=inner.held | (self.price[kept] > 0))
        newton, parameters = SOLVERS["newton"], self.origin.copy()
        found = newton.run(inner, Start(parameters[kept]), Penalty(0).settings("newton"))
        parameters[kept] = found.point.parameters
        return PenalizedRun(objective.evaluate(parameters), found.history)

    def grid(self, count: int) -> Array:
        """Return strengths from where the first coefficient enters, as glmnet spaces them."""
        charged = (self.price > 0) & ~self.held
        scores, prices = np.abs(self.null.point.score[charged]), self.price[charged]
        if not scores.any():
            scores = prices = np.ones(1)
        share = self.task.penalty.l1_ratio
        wide = self.likelihood.source.n_rows < len(self.scaling.scale) - 1
        top = base = (scores / prices).max() / max(share, LEAST_L1_RATIO)
        if share < MOSTLY_RIDGE:
            base = min(top, scores.max() / np.median(prices) ** 2 / MOSTLY_RIDGE)
        return np.asarray(np.geomspace(top, base * (WIDE_PATH_END if wide else PATH_END), count))

    def solution(self, alpha: float, objective: Penalized, run: PenalizedRun) -> PenalizedSolution:
        """Express a solver's answer in the user's terms."""
        penalty, reduction, family = self.task.penalty, self.reduction, self.likelihood.family
        point, tol = run.point, penalty.settings(self.solver).tol
        working = self.scaling.original(point.parameters)
        # Adding a constant to every class's coefficient changes no probability, so the penalty
        # picks the constant: a lasso centres them on their median, and a ridge on their mean.
        if penalty.l1_ratio == 1:
            working = family.centre(working, np.median)
        by_mean = (self.price == 0) | (penalty.l1_ratio == 0)
        working = np.where(by_mean, family.centre(working), working) + 0.0  # no negative zeros
        loglik = (point.value + objective.ridge @ point.parameters**2 / 2) * self.likelihood.total
        if self.factors is not None:
            loglik = reduction.problem.source.reduce(partial(loglik_of, family, working))
        violation, weights = objective.violation(point), self.factors
        decided = reduction.supremum is None or reduction.supremum.limit.decided
        coordinates, cone = reduction.coordinates, reduction.cone
        converged = violation <= tol and decided
        estimate = Estimate(
            family, coordinates, working, None, float(loglik), converged, run.history, cone
        )
        applied = AppliedPenalty(
            alpha,
            1 / (alpha * self.total) if alpha else np.inf,
            float(penalty.l1_ratio),
            penalty.standardized,
            penalty.unpenalized,
            None if weights is None else dict(zip(self.task.levels, weights.tolist(), strict=True)),
            self.solver,
            -objective.value(point),
            violation,
            tol,
        )
        return PenalizedSolution(estimate, applied, reduction.supremum)


def loglik_of(family: Family, parameters: Array, block: Block) -> float:
    """Return a block's log-likelihood."""
    return family.evaluate(family.prepare(block), parameters, False)[0]


def prepare(task: Task, *, path: bool = False) -> WorkingTask:
    """Check the unpenalised columns, weight the classes, and scale the design."""
    penalty, posed, family = task.penalty, task.problem, task.problem.family
    exempt = task.exempt | penalty.vanishes | (np.arange(posed.width) < posed.intercept)
    reduction = reduce_problem(posed, exempt)
    problem, columns = reduction.problem, family.columns(reduction.problem.width)
    factors = penalty.class_factors(task.levels, posed.totals)
    totals = posed.totals if factors is None else posed.totals * factors

    def weighted(source: Source[Block]) -> Source[Block]:
        return source if factors is None else source.map(partial(family.reweigh, factors))

    source = weighted(problem.source)
    given, seen = measure(family, source)
    if problem is not posed:
        given = measure(family, weighted(posed.source))[0]
    scaling, units = choose_scaling(penalty, reduction, source, seen), np.zeros(problem.width)
    units[~reduction.free] = given.unit[~exempt] if penalty.standardized else 1
    reach = 2 * np.sqrt(source.n_rows) * scaling.spread[columns]
    working = held_in_memory(source, scaling)
    likelihood = MeanLikelihood(family, working, float(totals.sum()), problem.width, reach)
    return WorkingTask(
        task,
        reduction,
        scaling,
        likelihood,
        (units / scaling.scale)[columns],
        given.unit[family.columns(posed.width)],
        _origin(penalty, likelihood, totals, problem.intercept),
        factors,
        _solver(penalty, len(columns), source, path),
    )


def choose_scaling(
    penalty: Penalty, reduction: Reduction, source: Source[Block], moments: Moments
) -> Scaling:
    """Choose the working columns of a source that has these moments."""
    intercept, width = reduction.problem.intercept, reduction.problem.width
    scaling = Scaling.of(reduction.problem.family, moments, intercept)
    if penalty.learning_rate is not None and not penalty.standardized:
        # A rate that the user chose is a rate for the columns that the user sees.
        return replace(scaling, shift=np.zeros(width), scale=np.ones(width))
    exposed = (reduction.free | (not penalty.standardized)) & (np.arange(width) >= intercept)
    return scaling.despite_outliers(source, exposed, intercept) if exposed.any() else scaling


def _origin(penalty: Penalty, likelihood: MeanLikelihood, totals: Array, intercept: bool) -> Array:
    """Start without predictors or, at the user's own rate, from zero if the family allows it."""
    origin = likelihood.family.start(totals, likelihood.width, intercept)
    if penalty.learning_rate is not None and likelihood.evaluate(0 * origin, False).value > -np.inf:
        return np.zeros(len(origin))
    return origin


def _solver(penalty: Penalty, size: int, source: Source[Block], path: bool) -> str:
    if penalty.solver != "auto":
        return penalty.solver
    if penalty.vanishes:
        return "newton"
    lasso = penalty.l1_ratio > 0
    return choose_solver(size, source.n_rows, lasso=lasso, path=path, in_memory=source.in_memory)
