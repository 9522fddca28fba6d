"""Maximising a likelihood, and under separation that of the rows which still overlap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource
from glmlogit.engine.basis import Basis, glance, is_large, pilot_rows, to_working
from glmlogit.engine.geometry import UndecidedError
from glmlogit.engine.linalg import Curvature, Linear, compact, dense, pivots
from glmlogit.engine.newton import Iteration, Run, Settings, newton, proves_overlap
from glmlogit.engine.objective import Likelihood, Ridge
from glmlogit.engine.separation import Cone, find_cone
from glmlogit.families.base import Family

# Steps before separation is suspected. Suspicion costs only time: the answer is the same.
PATIENCE, PATIENCE_AFTER_PILOT = 9, 2
# In a tail thinner than the logit's, steps toward infinity shrink, so they are only counted. A
# row's information there is at most STEEPEST times its score, which the proof of overlap must allow
# for.
SCORING_STEPS, STEEPEST = 15, 1e3
# The pilot's ridge, in observations: it keeps a separated subsample finite and moves little else.
PILOT_RIDGE = 1.0
# Its sampling error is far larger than what further steps would gain.
ROUGHLY = Settings(5, 1e-3)


@dataclass(frozen=True)
class Limit:
    """The model left once separated rows are set aside. Without separation, the model itself.

    It has a maximum over the directions in `span`, unless separation could not be `decided`.
    """

    likelihood: Likelihood
    span: Linear | None = None
    cone: Cone | None = None
    decided: bool = True

    def maximize(self, start: Array, settings: Settings) -> Run:
        """Fit this model."""
        climb = partial(newton, settings=settings, span=self.span, bounded=self.decided)
        return within_bounds(climb, self.likelihood, start)


def within_bounds(
    climb: Callable[[Likelihood, Array], Run], likelihood: Likelihood, start: Array
) -> Run:
    """Maximise a likelihood whose parameters may be bounded by a steep penalty.

    The penalty is raised in stages, each starting where the last ended. A maximum that pays no
    penalty is the final one, so the stages stop there. Without bounds there is only one stage.
    """
    history = tuple[Iteration, ...]()
    for family in (*likelihood.family.softened, likelihood.family):
        is_last = family is likelihood.family
        run = climb(likelihood if is_last else replace(likelihood, family=family), start)
        history, start, point = history + run.history, run.parameters, run.point
        if is_last or not run.converged:
            break
        if likelihood.evaluate(point.parameters, False).value == point.value:
            break
    return replace(run, history=history)


@dataclass(frozen=True)
class Supremum:
    """The highest likelihood that can be approached: the limit model, and Newton's run on it."""

    run: Run
    limit: Limit

    @property
    def kind(self) -> str:
        """How the data are separated. With no row left, the limit model has likelihood 1."""
        if self.limit.cone is None:
            return "none" if self.limit.decided else "undecided"
        return "complete" if self.run.value == 0 else "quasi-complete"


@np.errstate(all="ignore")
def find_limit(likelihood: Likelihood, span: Linear | None = None) -> Limit:
    """Decide separation within a span, and send the separated rows to infinity."""
    try:
        found = find_cone(likelihood, span)
    except UndecidedError:
        return Limit(likelihood, span, decided=False)
    if found is None:
        return Limit(likelihood, span)
    cone, source = found
    # The limit model is flat along the cone, so any complement of it will do.
    directions = np.eye(len(cone.null)) if span is None else dense(span)
    complement = compact(np.delete(directions, pivots(cone.null.T), axis=1))
    return Limit(replace(likelihood, source=source), complement, cone)


def pilot(likelihood: Likelihood, start: Array, total: float) -> tuple[Array, Curvature | None]:
    """Fit a subsample of large data; return a start, and a guess at the information."""
    family, source = likelihood.family, likelihood.source
    size = family.size(len(likelihood.basis.shift))
    if not is_large(source, size):
        return start, None
    sample = source.sample(pilot_rows(size))
    softest = (*family.softened, family)[0]
    parameters, information = sample.reduce(
        partial(_fit_sample, softest, likelihood.basis, start, total)
    )
    # Bounds that hold in the subsample may leave another row with no probability at all.
    if family.softened and not np.isfinite(likelihood.evaluate(parameters, False).value):
        return start, None
    return parameters, Curvature(information) if source.in_memory else None


def _fit_sample(
    family: Family, basis: Basis, start: Array, total: float, sample: Block
) -> tuple[Array, Array]:
    weight = family.totals(sample).sum()
    strength = np.full(len(start), PILOT_RIDGE * weight / len(sample))
    working = to_working(family, basis, sample)

    def ridged(block: Block) -> Ridge:
        source = MemorySource.of(*block.for_threads())
        share = len(block) / len(working)
        return Ridge(
            Likelihood(family, source, Basis.identity(basis.width)), share * strength, start
        )

    few = glance(working)
    first = ridged(few).evaluate(start, True).information
    assert first is not None
    guess = Curvature(first * (len(working) / len(few)))
    run = newton(ridged(working), start, ROUGHLY, guess=guess)
    assert run.point.information is not None
    return run.parameters, run.point.information * (total / weight)


def maximize(
    likelihood: Likelihood,
    start: Array,
    settings: Settings,
    *,
    span: Linear | None = None,
    guess: Curvature | None = None,
) -> Supremum:
    """Maximise from a start along the columns of `span`, and decide separation."""
    large = is_large(likelihood.source, len(start))
    patience = PATIENCE_AFTER_PILOT if large else PATIENCE
    brief, steepness = settings, 1.0
    if not likelihood.exact:
        brief, steepness = (
            replace(settings, max_iter=min(settings.max_iter, SCORING_STEPS)),
            STEEPEST,
        )
    climb = partial(newton, settings=brief, span=span, guess=guess, patience=patience)
    first = within_bounds(climb, likelihood, start)
    if first.converged and proves_overlap(
        first, steepness * float(np.abs(first.step) @ likelihood.reach)
    ):
        return Supremum(first, Limit(likelihood, span))
    limit = find_limit(likelihood, span)
    remaining = replace(settings, max_iter=settings.max_iter - len(first.history))
    run = limit.maximize(first.parameters, remaining)
    return Supremum(replace(run, history=first.history + run.history), limit)
