"""The maximum of the likelihood that is integrated over random effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np
from scipy import linalg, sparse

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource, Source, add
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.basis import Basis
from glmlogit.engine.edge import Edge
from glmlogit.engine.linalg import Curvature, Linear, compact, dense, free_directions
from glmlogit.engine.maximize import Limit, Supremum, within_bounds
from glmlogit.engine.newton import Iteration, Run, Settings, newton
from glmlogit.engine.objective import Likelihood, Point, Uphill
from glmlogit.engine.profile import ACCURACY, Restricted
from glmlogit.errors import NotDefinedError
from glmlogit.estimators.grouped import held_family, limit_rows
from glmlogit.estimators.maximum import Maximum, curvature_to_invert, estimate_at
from glmlogit.families.covariance import Covariance, Effect
from glmlogit.families.mixed import GroupEffects, Mixed
from glmlogit.integration.laplace import Normal
from glmlogit.integration.likelihood import MixedLikelihood, observed_information
from glmlogit.integration.linearised import Linearised, Moments
from glmlogit.integration.pieces import ROWS, arranged

# With approximate information the search stops at this step. One with the exact one follows.
ROUGHLY = 2e-3
# With this many rows the first step that is shorter than LARGE_STEP is the last. The estimate is
# then good to its square, and the standard errors to four digits.
LARGE, LARGE_STEP = 10**5, 5e-4
# An SD under this is zero. The search does not start nearer to zero than NUDGE, as it is flat
# there.
ZERO, NUDGE = 1e-5, 0.1
# The SDs from which a search starts, for the first effect of a term and for its other slopes.
FIRST_SD, OTHER_SD = 0.7, 0.3
# A restricted fit ends on a step of this share of the smallest standard error. The gain of that
# step is counted, so a likelihood ratio errs by well under its square.
RESTRICTED_STEP = 0.02
# From a root of the ratio statistic this near its target, one Newton step gives a profile limit to
# about a thousandth of a standard error.
NEAR = 0.01
# An SD beyond this is a latent correlation of 0.99, and is taken to be on its way to infinity.
ENDLESS = 20
# Steps between looks at that.
BURST = 12
# Large data start from a fit of one piece in this many.
PILOT = 8


def mixed_likelihood(limit: Limit) -> MixedLikelihood:
    """Return the likelihood of a mixed model."""
    assert isinstance(limit.likelihood, MixedLikelihood)
    return limit.likelihood


def with_effects(family: Mixed, limit: Limit, nodes: int | None) -> Limit:
    """Give an ordinary limit model random effects. What is separated stays so for any effect."""
    span, cone, more = limit.span, limit.cone, family.covariance.size
    blocks, order, is_nested = arranged(
        _with_row_groups(limit_rows(limit), len(family.covariance.by_grouping)), family.covariance
    )
    likelihood = MixedLikelihood(
        family, MemorySource.of(*blocks), limit.likelihood.basis, tuple(order), is_nested, nodes
    )
    span = None if span is None else compact(linalg.block_diag(dense(span), np.eye(more)))
    return Limit(
        likelihood,
        span,
        cone and cone.widened(likelihood.family.size(likelihood.basis.width)),
        limit.decided,
    )


def _with_row_groups(block: Block, groupings: int) -> Block:
    """Make each row of counts a group, if the model has a grouping for that."""
    if block.groupings is None:
        block = replace(
            block, groupings=np.zeros((len(block), 0), int), random=np.zeros((len(block), 0))
        )
    assert block.groupings is not None
    if groupings <= block.groupings.shape[1]:
        return block
    block = block.take(np.arange(len(block)).repeat(np.rint(block.copies()).astype(int)))
    codes = np.column_stack([np.asarray(block.groupings), np.arange(len(block))])
    return replace(block, groupings=codes, weights=block.trials, counts=block.trials)


@dataclass(frozen=True)
class MixedRestricted(Restricted):
    """A mixed likelihood within a span that leaves L free. No search goes finer than `finest`."""

    finest: float
    near = NEAR
    objective = None

    def maximize(self, start: Array, settings: Settings = ACCURACY) -> Run:
        settings = replace(settings, tol=max(settings.tol, self.finest))
        return climb(self.limit, _off_zero(mixed_likelihood(self.limit), start), settings)


def _off_zero(likelihood: MixedLikelihood, start: Array) -> Array:
    """Move a start away from any SD of zero, where the likelihood is flat."""
    covariance = likelihood.family.covariance
    diagonal = (factor := covariance.factor(start)).diagonal()
    np.fill_diagonal(factor, np.where(np.abs(diagonal) < NUDGE / 10, NUDGE, diagonal))
    return covariance.with_factor(start, factor)


@dataclass(frozen=True)
class MixedEdge(Edge):
    """The ordinary model says which rows return. The `mixed` likelihood is then evaluated."""

    mixed: MixedLikelihood

    @cached_property
    def is_bounded(self) -> bool:
        return bool(self.mixed.family.softened)

    def evaluator(self, held: Source[list[Block]]) -> Callable[[dict[int, Array]], list[Point]]:
        rows = MemorySource.of(*(blocks[0] for blocks in held.gather()))
        plain = Likelihood(self.likelihood.family, rows, Basis.identity(self.mixed.basis.width))
        likelihood = with_effects(self.mixed.family, Limit(plain), self.mixed.nodes).likelihood
        return lambda asked: [likelihood.evaluate(asked[0], self.is_bounded)]

    def started(self, parameters: Array) -> Array:
        return _off_zero(self.mixed, parameters)


@dataclass(frozen=True)
class MixedMaximum(Maximum):
    """The maximum of a mixed likelihood, and that of the `ordinary` one.

    `found_moments` holds the `moments` if the last step of the fit has already computed them.
    """

    likelihood: MixedLikelihood
    ordinary: Maximum
    found_moments: Moments | None = None

    @cached_property
    def edge(self) -> Edge | None:
        if (plain := self.ordinary.edge) is None or not self.run.converged:
            return None
        run, reach = self.run, self.likelihood.reach
        return MixedEdge(plain.likelihood, plain.cone, run, self.origin, reach, self.likelihood)

    @property
    def model(self) -> Limit:
        return self.supremum.limit

    @cached_property
    def linearised(self) -> list[tuple[Normal, Linearised]]:
        """Each piece's normal approximation and linearised model, at the estimate."""
        with calm_blas(0):
            return self.likelihood.linearised(self.estimate.working)

    @property
    def least_error(self) -> float:
        """The smallest standard error of a working parameter, or 1 if all are larger."""
        errors = np.sqrt(self.estimate.covariance.diagonal())
        return float(errors[errors > 0].min(initial=1))

    @property
    def moments(self) -> Moments:
        """The sums over the groups from which the degrees of freedom are computed."""
        return self.found_moments or _moments(self.likelihood, self.linearised)

    def holding(self, rows: Array) -> Restricted:
        finest = RESTRICTED_STEP * self.least_error
        if self.supremum.kind == "none":
            return MixedRestricted(Limit(self.likelihood, free_directions(rows)), finest)
        family, nodes = self.likelihood.family, self.likelihood.nodes
        ordinary = self.ordinary.holding(rows[:, : -family.covariance.size])
        return MixedRestricted(with_effects(family, ordinary.limit, nodes), finest)

    def _start_at_zero(self, rows: Array) -> Array:
        start = super()._start_at_zero(rows)
        if not self.likelihood.has_nodes or self.supremum.kind != "none":
            return start
        return _aimed(self._holding(rows).limit, self.likelihood, start)[0]

    def _better_start(self, null: Array, quadratic: Array) -> Array:
        # Integrals are costly, so the ordinary likelihood judges a start that leaves L much alone.
        size, plain = self.likelihood.family.covariance.size, self.ordinary.likelihood
        values = [plain.evaluate(start[:-size], False).value for start in (null, quadratic)]
        if (
            values[1] >= values[0]
            and np.abs(quadratic - self.run.parameters)[-size:].max() < FIRST_SD
        ):
            return quadratic
        return super()._better_start(null, quadratic)

    @cached_property
    def unpenalised(self) -> MixedMaximum:
        """The same estimate, with the plain likelihood as the objective of restricted fits."""
        if self.likelihood.jeffreys is None:
            return self
        return replace(self, likelihood=replace(self.likelihood, jeffreys=None))

    def value_like(self, other: MixedMaximum) -> float:
        """Return its height by the method of another maximum, so that their errors cancel."""
        if self.likelihood.is_uncorrected or not other.likelihood.is_uncorrected:
            return self.run.value
        alike = replace(self.model, likelihood=replace(self.likelihood, may_use_nodes=False))
        return climb(alike, self.estimate.working, Settings(tol=ROUGHLY)).value

    def group_effects(self) -> tuple[dict[int, GroupEffects], sparse.csr_array]:
        """Return each grouping's effects in the order of its codes, and the errors they share."""
        basis, found = self.likelihood.family.covariance.basis, {}
        pieces = [model.uncertainty(normal.effects, basis) for normal, model in self.linearised]
        for grouping in pieces[0]:
            parts, effects = zip(*(piece[grouping] for piece in pieces), strict=True)
            *arrays, loadings = zip(*effects, strict=True)
            order, count = np.argsort(np.hstack([p.groups for p in parts])), len(parts[0].effects)
            rows = (count * order[:, None] + np.arange(count)).ravel()
            found[grouping] = GroupEffects._make(
                [
                    *(np.concatenate(own)[order] for own in arrays),
                    sparse.csr_array(sparse.block_diag(loadings))[rows],
                ]
            )
        shared = [sparse.csr_array(normal.system.outer_covariance) for normal, _ in self.linearised]
        return found, sparse.csr_array(sparse.block_diag(shared))


def find_mixed(ordinary: Maximum, limit: Limit, settings: Settings) -> MixedMaximum | None:
    """Climb from the ordinary estimate; return None if a variance grows without end."""
    likelihood = mixed_likelihood(limit)
    covariance = likelihood.family.covariance
    sds = [FIRST_SD if k == own.first else OTHER_SD for k, own in enumerate(covariance.effects)]
    origin = np.append(ordinary.origin, np.diag(sds)[*covariance.entries])
    start = np.append(ordinary.estimate.working, origin[-covariance.size :])
    early = tuple[Iteration, ...]()
    if len(likelihood.pieces) > PILOT / 2 and likelihood.source.n_rows > PILOT * ROWS / 2:
        start = _piloted(limit, start)
    elif likelihood.has_nodes:
        start, early = _aimed(limit, likelihood, start, min(BURST, settings.max_iter))
    if not likelihood.exact or likelihood.source.n_rows > LARGE:
        least = LARGE_STEP if likelihood.exact else ROUGHLY
        settings = replace(settings, tol=max(settings.tol, least))
    run = climb(limit, start, replace(settings, max_iter=settings.max_iter - len(early)))
    run = replace(run, history=early + run.history)
    if np.abs(covariance.factor(run.parameters)).max() > ENDLESS:
        return None
    moments = None
    if not likelihood.exact and run.converged:
        with calm_blas(0):
            run, moments = _finished(likelihood, run, limit.span)
    # L is only known up to the signs of its columns, which pooling needs to be alike.
    factor = covariance.factor(run.parameters)
    factor[np.abs(factor) < ZERO] = 0
    signs = np.tile(np.where(factor.diagonal() < 0, -1, 1), (len(factor), 1))
    signs = covariance.with_factor(np.ones(len(start)), signs)
    loglik = run.value
    if likelihood.jeffreys:
        loglik = replace(likelihood, jeffreys=None).evaluate(run.parameters, False).value
    estimate = estimate_at(likelihood, run, loglik, curvature_to_invert(limit, run), limit.cone)
    working, both = covariance.with_factor(run.parameters, factor) * signs, np.outer(signs, signs)
    estimate = replace(estimate, working=working, inverse_information=estimate.covariance * both)
    assert run.point.information is not None
    point = Point(working, run.value, np.zeros(len(working)), run.point.information * both)
    run = replace(run, point=point, step=point.score)
    return MixedMaximum(estimate, run, likelihood, origin, Supremum(run, limit), ordinary, moments)


def with_row_effects_only(ordinary: Maximum, like: MixedMaximum) -> MixedMaximum:
    """Fit an ordinary model of counts with an effect for each row, by the method of another fit."""
    family = Mixed(held_family(ordinary), Covariance((Effect(0, 0),)), ())
    limit = with_effects(family, ordinary.model, like.likelihood.nodes)
    if like.likelihood.jeffreys:
        limit = Limit(replace(mixed_likelihood(limit), jeffreys=ordinary.likelihood))
    if (maximum := find_mixed(ordinary, limit, Settings())) is None:
        raise NotDefinedError(
            "Without the groups, the variance between rows has no finite estimate."
        )
    return maximum


def _moments(likelihood: MixedLikelihood, pieces: list[tuple[Normal, Linearised]]) -> Moments:
    """Add the moments of the pieces, for each entry of the covariance of the effects."""
    basis = likelihood.family.covariance.basis
    units = np.maximum(basis, basis.transpose(0, 2, 1))
    with calm_blas(0):
        return Moments(*reduce(add, (model.moments(units) for _, model in pieces)))


def _finished(
    likelihood: MixedLikelihood, run: Run, span: Linear | None
) -> tuple[Run, Moments | None]:
    """Replace the approximate information at the end of a run, and take a last step with it.

    If that step is not short, the approximation hid a flat direction, and the search goes on. The
    moments are taken at the same point as the information, where that saves a factorisation.
    """
    moments = None
    for attempt in range(1, 4):
        point = likelihood.evaluate(run.parameters, False)
        if not likelihood.has_nodes:
            moments = _moments(likelihood, likelihood.linearised(run.parameters, are_latest=True))
        point = point._replace(information=run.point.information)
        point = point._replace(information=observed_information(likelihood, point, span))
        curvature = Curvature(np.asarray(point.information), span)
        step = curvature.solve(point.score)
        if converged := not curvature.damped and np.abs(step).max() < ROUGHLY:
            break
        history, settings = run.history, Settings(tol=ROUGHLY / 30**attempt)
        run = climb(Limit(likelihood, span), run.parameters, settings)
        run = replace(run, history=history + run.history)
    return Run(point, step, curvature, converged, run.history), moments


def _aimed(
    limit: Limit, likelihood: MixedLikelihood, start: Array, most: int = BURST
) -> tuple[Array, tuple[Iteration, ...]]:
    """Take the first, long steps with few nodes, and return their end with their history.

    If they do not settle in the `most` steps that are allowed, the start itself is returned.
    """
    rough = replace(limit, likelihood=replace(likelihood, is_rough=True))
    run = climb(rough, start, Settings(most, 0.05))
    return (run.parameters, run.history) if run.converged else (start, ())


def _piloted(limit: Limit, start: Array) -> Array:
    """Improve a start by fitting a few pieces, which tell L and how much the coefficients grow."""
    likelihood = mixed_likelihood(limit)
    few = replace(likelihood, source=MemorySource.of(*likelihood.source.gather()[::PILOT]))
    pilot = _aimed(limit, few, start)[0]
    (own, factor), (ordinary, _) = (
        np.split(one, [-likelihood.family.covariance.size]) for one in (pilot, start)
    )
    if pilot is start or not ordinary.any():
        return start
    growth = np.clip(own @ ordinary / (ordinary @ ordinary), 1, ENDLESS)
    return np.append(growth * ordinary, np.copysign(np.abs(factor).clip(NUDGE), factor))


def climb(limit: Limit, start: Array, settings: Settings) -> Run:
    """Maximise a mixed likelihood, but stop once a variance is `ENDLESS`."""
    return within_bounds(partial(_in_bursts, limit.span, settings), limit.likelihood, start)


def _in_bursts(
    span: Linear | None, settings: Settings, likelihood: Likelihood, start: Array
) -> Run:
    assert isinstance(likelihood, MixedLikelihood)
    objective, history = Uphill(likelihood, span), tuple[Iteration, ...]()
    # A quadrature's last step can be no finer than its own error.
    tol = max(settings.tol, likelihood.accuracy * likelihood.has_nodes)
    while True:
        steps = min(BURST, settings.max_iter - len(history))
        with calm_blas(len(start)):
            run = newton(objective, start, Settings(steps, tol), span=span)
        history, start = history + run.history, run.parameters
        is_endless = np.abs(likelihood.family.covariance.factor(start)).max() > ENDLESS
        if run.converged or len(run.history) < BURST or is_endless:
            return replace(run, history=history)
