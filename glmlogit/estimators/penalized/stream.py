"""A penalised fit to rows that arrive in chunks and are then forgotten.

Rows are fitted exactly until there are enough to place the estimate. Their log-likelihood is then
replaced by its quadratic expansion at that estimate, and so on for each lot of later rows. The
error is of second order in how far the estimate moves afterwards, so rows should come shuffled.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource
from glmlogit.blocks.sparse import WideMatrix
from glmlogit.engine.objective import Point
from glmlogit.errors import OptionError
from glmlogit.estimators.penalized.exempt import Reduction, plain_coordinates
from glmlogit.estimators.penalized.fits import calm
from glmlogit.estimators.penalized.objective import MeanLikelihood, Penalized, Start
from glmlogit.estimators.penalized.request import Penalty
from glmlogit.estimators.penalized.scaling import Moments, Scaling
from glmlogit.estimators.penalized.solvers.choice import SOLVERS
from glmlogit.estimators.penalized.solvers.coordinate import LARGEST_GRAM, proximal_newton
from glmlogit.estimators.penalized.task import Prepared, Solved, Task, choose_scaling

# Rows are held until there are this many, and this many for each parameter of a full expansion.
HELD_ROWS, ROWS_PER_PARAMETER = 2000, 10
# Until every class has been seen, a ridge worth this many observations keeps intercepts finite.
PRIOR = 0.01


class _Expansion(NamedTuple):
    """A log-likelihood to second order. For a wide model, the information is only its diagonal."""

    parameters: Array
    value: float
    score: Array
    information: Array

    def at(self, parameters: Array) -> _Expansion:
        move = parameters - self.parameters
        bend = self.information @ move if self.information.ndim == 2 else self.information * move
        value = self.value + (self.score - bend / 2) @ move
        return _Expansion(parameters, value, self.score - bend, self.information)


@dataclass(frozen=True, kw_only=True)
class _Remembering(MeanLikelihood):
    """The likelihood of the rows at hand, and the expansion of those that are gone."""

    past: _Expansion

    def evaluate(self, parameters: Array, information: bool) -> Point:
        point, past = super().evaluate(parameters, information), self.past.at(parameters)
        matrix = point.information
        return Point(
            parameters,
            point.value + past.value / self.total,
            point.score + past.score / self.total,
            None if matrix is None else matrix + past.information / self.total,
        )


@dataclass(frozen=True)
class Stream:
    """What is kept between chunks: the `held` rows, and sums over those that are gone."""

    held: Block | None = None
    totals: Array | None = None
    moments: Moments | None = None
    scaling: Scaling | None = None
    past: _Expansion | None = None

    def joined(self, chunk: Block) -> Block:
        """Return the held rows followed by these."""
        if self.held is None:
            return chunk
        matrix = WideMatrix.like(self.held.matrix).above(WideMatrix.like(chunk.matrix))
        weights = [block.weighted(np.ones(len(block))) for block in (self.held, chunk)]
        return Block(matrix, np.append(self.held.response, chunk.response), np.concatenate(weights))


def check_streamable(penalty: Penalty) -> None:
    """Refuse what only all rows together can settle."""
    if penalty.vanishes or penalty.unpenalized:
        raise OptionError(
            "A stream cannot be checked for separation, so partial_fit needs a penalty on every "
            "term. Give a finite C or a positive alpha, and no unpenalized=."
        )
    if penalty.tuned or isinstance(penalty.class_weight, str):
        raise OptionError(
            "alpha='cv' and class_weight='balanced' need all rows at once. For partial_fit, give "
            "alpha as a number and the class weights as a dict."
        )


def absorb(stream: Stream, task: Task, rows: Block) -> tuple[Stream, Solved]:
    """Fit the stream's past together with these rows, which include any that it held."""
    with calm(task):
        prepared, moments, totals = _prepare(stream, task, rows)
        penalty, plain, size = task.penalty, prepared.likelihood, len(prepared.origin)
        solver = SOLVERS[prepared.solver]
        full = prepared.solver == "newton" or (size <= LARGEST_GRAM and not solver.local)
        nothing = np.zeros(size), 0.0, np.zeros(size), np.zeros((size, size) if full else size)
        past = stream.past or _Expansion(*nothing)
        if past.information.ndim != 1 + full:
            raise OptionError("The solver cannot change within a stream. Clone the estimator.")
        alpha = penalty.strength(prepared.total)
        objective = prepared.objective(alpha)
        whole = replace(
            objective,
            likelihood=_Remembering(**vars(plain), past=past),
            ridge=objective.ridge
            + (prepared.price == 0) * (not totals.all()) * PRIOR / plain.total,
        )
        run = proximal_newton if full and prepared.solver == "coordinate" else solver.run
        posed = whole if full else _as_ridge(whole, plain, past)
        start = prepared.origin if stream.past is None else past.parameters
        ascent = run(posed, Start(start), penalty.controls(prepared.solver))
        point = whole.evaluate(ascent.point.parameters)
        solved = prepared.solved(alpha, whole, ascent._replace(point=point))
        if len(rows) < max(HELD_ROWS, ROWS_PER_PARAMETER * size * full):
            return replace(stream, held=rows), solved
        past = _extended(past.at(point.parameters), plain)
    return Stream(None, totals, moments, prepared.scaling, past), solved


def _prepare(stream: Stream, task: Task, rows: Block) -> tuple[Prepared, Moments, Array]:
    """Prepare rows in the stream's working columns, which are fixed once it has a past."""
    problem, penalty = task.problem, task.penalty
    family, width = problem.family, problem.width
    if (factors := penalty.class_factors(task.levels, problem.totals)) is not None:
        rows = family.reweigh(factors, rows)
    moments, totals = Moments.of(rows), family.totals(rows)
    if stream.moments is not None and stream.totals is not None:
        moments, totals = stream.moments.merged(moments), stream.totals + totals
    columns, free = family.columns(width), np.arange(width) < problem.intercept
    reduction = Reduction(
        problem, free, np.zeros(len(columns), bool), plain_coordinates(family, width)
    )
    scaling = stream.scaling or choose_scaling(penalty, reduction, MemorySource.of(rows), moments)
    # A column that has been constant so far may vary later.
    scaling = replace(scaling, idle=np.zeros(width, bool))
    source, reach = MemorySource.of(scaling(rows)), np.ones(len(columns))
    likelihood = MeanLikelihood(family, source, float(totals.sum()), width, reach)
    price = np.where(free, 0, moments.unit if penalty.standardized else 1) / scaling.scale
    solver = penalty.solver
    if solver == "auto":
        solver = "coordinate" if penalty.l1_ratio or len(columns) <= LARGEST_GRAM else "newton-cg"
    origin = family.start(totals, width, problem.intercept)
    parts = price[columns], moments.unit[columns], origin, factors, solver
    return Prepared(task, reduction, scaling, likelihood, *parts), moments, totals


def _as_ridge(whole: Penalized, plain: MeanLikelihood, past: _Expansion) -> Penalized:
    """Fold a diagonal expansion into the ridge, where every solver can see it."""
    ridge = whole.ridge + past.information / plain.total
    pull = (past.information * past.parameters + past.score) / plain.total
    return replace(
        whole, likelihood=plain, ridge=ridge, centre=np.where(ridge > 0, pull / ridge, 0)
    )


def _extended(past: _Expansion, likelihood: MeanLikelihood) -> _Expansion:
    """Add the expansion of more rows, at the same parameters."""
    family, parameters, full = likelihood.family, past.parameters, past.information.ndim == 2

    def expand(block: Block) -> tuple[float, Array, Array]:
        value, score, information = family.evaluate(block, parameters, full)
        if information is None:
            matrix = WideMatrix.like(block.matrix)
            fit = family.probabilities(block, matrix.times(parameters.reshape(-1, matrix.width)))
            variances = block.weighted(fit * (1 - fit))
            information = matrix.squared().transposed_times(variances).ravel()
        return value, score, information

    value, score, information = likelihood.source.reduce(expand)
    return _Expansion(
        parameters, past.value + value, past.score + score, past.information + information
    )
