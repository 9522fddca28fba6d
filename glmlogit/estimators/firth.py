"""Firth's (1993) penalised likelihood, with the profile inference of Heinze and Schemper (2002)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from glmlogit.blocks.block import concatenate
from glmlogit.blocks.matrix import Array
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.engine.basis import is_large
from glmlogit.engine.batch import Shared, reaches_same_maximum
from glmlogit.engine.estimate import Estimate, constant_of
from glmlogit.engine.firth import Firth
from glmlogit.engine.linalg import dense, free_directions, sandwich
from glmlogit.engine.maximize import Limit, Supremum
from glmlogit.engine.newton import Run, Settings, newton
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.profile import ACCURACY, Restricted
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.likelihood import MaximumLikelihood
from glmlogit.estimators.maximum import Maximum, estimate_at
from glmlogit.families.binary import Binary
from glmlogit.records.description import FLIC, Method
from glmlogit.variance.choice import VARIANCES, variance_kind
from glmlogit.variance.model import EstimatingEquations, Variance
from glmlogit.variance.sandwich import at_least_independent

# The penalty can give the restricted likelihood several maxima when events are this scarce for
# each parameter, or when the data are separated and not much less so.
SCARCE, SCARCE_IF_SEPARATED = 3, 10
EXTRA_STARTS = 16
# Rows × parameters² beyond which further starts would take minutes.
MOST_WORK = 5e6
# Another maximum must be this much higher to be more than the same one found again.
HIGHER = 1e-7


def may_have_several(
    rows: Array | int, size: int, fewest: Array, is_separated: Array | bool
) -> Array:
    """Return whether further starts are called for, given the `fewest` observations of a class."""
    scarce = np.where(is_separated, SCARCE_IF_SEPARATED, SCARCE)
    return np.asarray((size > 1) & (rows * size**2 <= MOST_WORK) & (fewest < scarce * size))


@dataclass(frozen=True)
class FirthMaximum(Maximum):
    """The maximum of the penalised likelihood. The plain one only decides separation."""

    # The penalty needs the information at each step anyway.
    most_with_fresh_information = np.inf

    @classmethod
    def _climb(
        cls,
        likelihood: Likelihood,
        origin: Array,
        climb: Callable[[Settings], Supremum],
        settings: Settings,
    ) -> Self:
        supremum = climb(Settings())
        # On large data the two estimates are close, if both exist.
        close = is_large(likelihood.source, len(origin)) and supremum.limit.cone is None
        start = supremum.run.parameters if close else origin
        run = newton(Firth(likelihood), start, settings)
        plain = newton(likelihood, run.parameters, replace(settings, max_iter=0))
        estimate = estimate_at(likelihood, run, plain.point.value, plain.curvature, None)
        return cls(estimate, run, likelihood, origin, supremum)

    def holding(self, rows: Array) -> Restricted:
        return _PenalizedRestricted(Limit(self.likelihood, free_directions(rows)), self)

    @cached_property
    def shared(self) -> Shared | None:
        """The rows in a form for trying many starts at once, which the binary logit has."""
        if self.likelihood.family != Binary() or not self.likelihood.source.in_memory:
            return None
        return Shared.of(concatenate(self.likelihood.blocks.gather()), self.run.parameters)

    @cached_property
    def may_have_several(self) -> bool:
        """Whether the objective may have several maxima once a combination is held."""
        source, size = self.likelihood.source, len(self.origin)
        family, width = self.likelihood.family, self.likelihood.basis.width
        # A few rows can give several maxima however often they are repeated.
        by_row = source.reduce(lambda block: family.totals(replace(block, weights=None)))
        totals = np.minimum(source.reduce(family.totals), by_row)
        fewest = totals.min()
        if family.size(width + 1) == size + 1:
            # Classes that share their slopes pool their information, so what counts for a slope is
            # all that lie outside the largest class. With two classes, that is the rarer one.
            fewest, size = totals.sum() - totals.max(), width
        return bool(may_have_several(source.n_rows, size, fewest, self.supremum.kind != "none"))


@dataclass(frozen=True)
class _PenalizedRestricted(Restricted):
    maximum: FirthMaximum

    @property
    def objective(self) -> Firth | None:
        # Among several maxima, a whole fit at each place follows the highest one more often.
        return None if self.maximum.may_have_several else Firth(self.limit.likelihood)

    def maximize(self, start: Array, settings: Settings = ACCURACY) -> Run:
        return newton(Firth(self.limit.likelihood), start, settings, span=self.limit.span)

    def best(self, run: Run) -> Run:
        if not self.maximum.may_have_several:
            return run
        random, first = np.random.default_rng(0), run
        spread = np.linalg.cholesky(self.maximum.estimate.covariance)
        assert first.point.information is not None
        # Other maxima lie further out, in the directions that separate the data best.
        attempts = np.arange(EXTRA_STARTS)[:, None]
        moves = random.standard_normal((EXTRA_STARTS, len(spread))) @ spread.T * (1 + attempts % 2)
        moves += self.maximum.run.parameters * (attempts % 4) / 2
        starts = first.parameters + first.curvature.solve(first.point.information @ moves.T).T
        if first.converged and (shared := self.maximum.shared):
            shared = shared._replace(estimate=first.parameters)
            if reaches_same_maximum(
                shared, starts, dense(self.limit.span), first.point.information
            ).all():
                return run
        for start in starts:
            other = self.maximize(start)
            if other.converged and (other.value > run.value + HIGHER or not run.converged):
                run = other
        return run


@dataclass(frozen=True)
class FirthLikelihood(MaximumLikelihood):
    """Firth's method. With `flic`, the intercept is then refitted (Puhr et al., 2017).

    If `flic` is None, it is refitted for predictions but not among the coefficients.
    """

    flic: bool | None = None

    key = "firth"
    is_always_finite = True
    is_maximum_likelihood = False
    maximum = FirthMaximum

    def method(self, roles: Roles) -> Method:
        kind = self.settled or variance_kind(roles, self.cov_type)
        return Method(
            "Firth's penalised likelihood",
            "Firth, 1993; Heinze and Schemper, 2002",
            "with corrected intercept (FLIC)" if self.flic else "",
            FLIC if self.flic else "",
            "penalised ",
            "profile" if VARIANCES[kind].trusts_model else "wald",
        )

    def _variance(self, equations: EstimatingEquations) -> Variance:
        variance = super()._variance(equations)
        return variance if variance.trusts_model else at_least_independent(variance, equations)

    def without_penalty(self) -> MaximumLikelihood:
        return MaximumLikelihood(self.cov_type, self.settings, settled=self.settled)

    def for_risks(self, fit: Fit) -> Fit:
        variance, maximum = need(fit.variance, "A risk"), need(fit.maximum, "A risk")
        corrected = replace(self, flic=self.flic is not False)
        estimate = corrected._reported(maximum)
        if variance.trusts_model:
            # A risk's variance is in proportion to the events, and so has twice as many df.
            df = min(variance.df, 2 * need(fit.dataset, "A risk").census.classes.min())
            variance = replace(variance, matrix=estimate.covariance * variance.dispersion, df=df)
        return replace(fit, estimator=corrected, estimate=estimate, variance=variance)

    def for_predictions(self, fit: Fit) -> Fit:
        if self.flic is not None or not fit.maximum or not fit.recipe.outcome.has_risks:
            return fit
        maximum, corrected = need(fit.maximum, "A risk"), replace(self, flic=True)
        if not fit.recipe.schema.intercept and constant_of(maximum.likelihood) is None:
            return fit
        found = corrected._at(maximum, need(fit.dataset, "A risk"), corrected._variance)
        return replace(found, steps=fit.steps, resampled=fit.resampled)

    def can_profile(self, layout: Layout) -> Array:
        return np.asarray(layout.slopes | (not self.flic))

    def _reported(self, maximum: Maximum) -> Estimate:
        """Refit the intercept by maximum likelihood, if asked and if the columns span one.

        The slopes keep their covariance. The mean log-odds, weighted by information, is independent
        of them, and takes its variance from the refit.
        """
        estimate, likelihood = maximum.estimate, maximum.likelihood
        if not self.flic or (constant := constant_of(likelihood)) is None:
            return estimate
        span = likelihood.family.lift(constant[:, None])
        run = newton(likelihood, estimate.working, Settings(), span=span, bounded=True)
        assert run.point.information is not None
        through = np.eye(len(span)) - run.curvature.solve(run.point.information)
        covariance = sandwich(through, estimate.covariance) + run.curvature.inverse()
        return replace(
            estimate, working=run.parameters, inverse_information=covariance, loglik=run.value
        )
