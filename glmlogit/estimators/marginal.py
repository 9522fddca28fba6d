"""The maximum of the likelihood that is integrated over random effects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy import linalg

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.linalg import Linear, dense, free_directions
from glmlogit.engine.maximize import Limit, Supremum, within_bounds
from glmlogit.engine.newton import Iteration, Run, Settings, newton
from glmlogit.engine.objective import Likelihood, Point, Uphill
from glmlogit.engine.profile import ACCURACY, Restricted
from glmlogit.estimators.grouped import by_group
from glmlogit.estimators.maximum import Maximum, estimate_at
from glmlogit.families.mixed import Linearised, Mixed
from glmlogit.records.groups import GroupEffects

# The quadrature is accurate to about this, and so can the last step be.
FINEST = 1e-6
# An SD under this is zero. The search does not start nearer to zero than NUDGE, as it is flat
# there.
ZERO, NUDGE = 1e-5, 0.1
# An SD beyond this is a latent correlation of 0.99, and is taken to be on its way to infinity.
ENDLESS = 20
# Steps between looks at that.
BURST = 8
# Rows in a block, which has many nodes for each.
ROWS = 2**15
# Large data start from a fit of one block in this many.
PILOT = 8


@dataclass(frozen=True)
class MixedRestricted(Restricted):
    """A mixed likelihood within a span that leaves L free."""

    def maximize(self, start: Array, settings: Settings = ACCURACY) -> Run:
        family, span = family_of(self.limit), self.limit.span
        factor = family.factor(start)
        np.fill_diagonal(
            factor, np.where(np.abs(factor.diagonal()) < NUDGE / 10, NUDGE, factor.diagonal())
        )

        def climb_from(likelihood: Likelihood, place: Array) -> Run:
            return newton(Uphill(likelihood, span), place, settings, span=span)

        return within_bounds(climb_from, self.limit.likelihood, family.with_factor(start, factor))


def family_of(limit: Limit) -> Mixed:
    """Return the family of a mixed model."""
    family = limit.likelihood.family
    assert isinstance(family, Mixed)
    return family


def with_effects(family: Mixed, limit: Limit) -> Limit:
    """Give an ordinary limit model random effects. What is separated stays so for any effect."""
    block, span, cone, more = by_group(limit), limit.span, limit.cone, family.entries
    if cone is not None:
        cone = replace(
            cone,
            null=np.pad(cone.null, ((0, more), (0, 0))),
            direction=np.pad(cone.direction, (0, more)),
        )
    likelihood = Likelihood(family, MemorySource.of(*block.split(ROWS)), limit.likelihood.basis)
    return Limit(
        likelihood,
        None if span is None else linalg.block_diag(dense(span), np.eye(more)),
        cone,
        limit.decided,
    )


@dataclass(frozen=True)
class MixedMaximum(Maximum):
    """The maximum of a mixed likelihood, and that of the `ordinary` one."""

    ordinary: Maximum

    @property
    def model(self) -> Limit:
        return self.supremum.limit

    def holding(self, rows: Array) -> Restricted:
        if self.supremum.kind == "none":
            return MixedRestricted(Limit(self.likelihood, free_directions(rows)))
        family = family_of(self.model)
        return MixedRestricted(
            with_effects(family, self.ordinary.holding(rows[:, : -family.entries]).limit)
        )


def find_mixed(ordinary: Maximum, limit: Limit, settings: Settings) -> MixedMaximum | None:
    """Climb from the ordinary estimate; return None if the variance grows without end."""
    family, start = family_of(limit), ordinary.estimate.working
    start = family.with_factor(
        np.pad(start, (0, family.entries)), np.diag([0.7, 0.3][: family.effects])
    )
    if limit.likelihood.source.n_rows > PILOT * ROWS / 2:
        start = _piloted(limit, start)
    run = climb(limit, start, settings)
    factor = family.factor(run.parameters)
    if np.abs(factor).max() > ENDLESS:
        return None
    # L is only known up to the signs of its columns, which pooling needs to be alike.
    factor = np.where(np.abs(factor) < ZERO, 0, factor)
    signs = family.with_factor(
        np.ones(len(start)), np.tile(np.where(factor.diagonal() < 0, -1, 1), (len(factor), 1))
    )
    estimate = estimate_at(limit.likelihood, run, run.value, run.curvature, limit.cone)
    working = family.with_factor(run.parameters, factor) * signs
    estimate = replace(
        estimate, working=working, inverse_information=estimate.covariance * np.outer(signs, signs)
    )
    assert run.point.information is not None
    point = Point(
        working, run.value, np.zeros(len(working)), run.point.information * np.outer(signs, signs)
    )
    run = replace(run, point=point, step=point.score)
    origin = np.append(ordinary.origin, start[-family.entries :])
    return MixedMaximum(
        estimate,
        run,
        limit.likelihood,
        origin,
        Supremum(run, limit),
        ordinary,
    )


def _piloted(limit: Limit, start: Array) -> Array:
    """Improve a start by fitting a few blocks, which tell L and how much the coefficients grow."""
    few = MemorySource.of(*limit.likelihood.source.gather()[::PILOT])
    pilot = climb(
        replace(limit, likelihood=replace(limit.likelihood, source=few)),
        start,
        Settings(BURST, 0.05),
    )
    (own, factor), (ordinary, _) = (
        np.split(one, [-family_of(limit).entries]) for one in (pilot.parameters, start)
    )
    if not (pilot.converged and ordinary.any()):
        return start
    growth = np.clip(own @ ordinary / (ordinary @ ordinary), 1, ENDLESS)
    return np.append(growth * ordinary, np.copysign(np.abs(factor).clip(NUDGE), factor))


def climb(limit: Limit, start: Array, settings: Settings) -> Run:
    """Maximise a mixed likelihood, but stop once the variance is `ENDLESS`."""
    return within_bounds(partial(_in_bursts, limit.span, settings), limit.likelihood, start)


def _in_bursts(
    span: Linear | None, settings: Settings, likelihood: Likelihood, start: Array
) -> Run:
    objective, history = Uphill(likelihood, span), tuple[Iteration, ...]()
    while True:
        steps = min(BURST, settings.max_iter - len(history))
        with calm_blas(len(start)):
            run = newton(objective, start, Settings(steps, max(settings.tol, FINEST)), span=span)
        history, start = history + run.history, run.parameters
        if (
            run.converged
            or len(run.history) < BURST
            or np.abs(family_of(Limit(likelihood)).factor(start)).max() > ENDLESS
        ):
            return replace(run, history=history)


def linearised(limit: Limit, parameters: Array) -> Linearised:
    """Linearise a mixed model at these parameters. Its groups are in the order of their codes."""
    pieces = limit.likelihood.blocks.map(partial(family_of(limit).linearised, parameters)).gather()
    effects, fixed, cross, random = zip(*pieces, strict=True)
    return Linearised(
        np.concatenate(effects),
        reduce(np.add, fixed),
        np.concatenate(cross),
        np.concatenate(random),
    )


def likeliest_effects(maximum: MixedMaximum, ids: pd.Index) -> GroupEffects:
    """Return the groups' effects, with what their uncertainty needs."""
    limit, working = maximum.model, maximum.estimate.working
    family, model = family_of(limit), linearised(limit, working)
    between = family.factor(working) @ family.factor(working).T
    covariances = between @ np.linalg.inv(np.eye(family.effects) + model.random @ between)
    # At the mode u = LL's, where s is the group's score for u; so a change D of LL' moves u by (1 +
    # LL'M)⁻¹Ds.
    scores, shrinkage = (
        model.effects @ np.linalg.pinv(between),
        np.eye(family.effects) - covariances @ model.random,
    )
    halves = [family.factor(unit) @ family.factor(working).T for unit in np.eye(family.entries)]
    moves = shrinkage @ np.stack([scores @ (half + half.T) for half in halves], axis=2)
    return GroupEffects(
        ids, model.effects, covariances, np.concatenate([-covariances @ model.cross, moves], axis=2)
    )
