"""Firth's (1993) penalised likelihood, with the profile inference of Heinze and Schemper (2002)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.engine.basis import is_large
from glmlogit.engine.estimate import Estimate, constant_of
from glmlogit.engine.firth import Firth
from glmlogit.engine.linalg import free_directions, sandwich
from glmlogit.engine.maximize import Limit, Supremum
from glmlogit.engine.newton import Run, Settings, newton
from glmlogit.engine.objective import Likelihood
from glmlogit.engine.profile import ACCURACY, Profile, Restricted
from glmlogit.engine.starts import Starts
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.likelihood import MaximumLikelihood
from glmlogit.estimators.maximum import Maximum, estimate_at
from glmlogit.records.description import FLIC, Method
from glmlogit.variance.choice import VARIANCES, variance_kind
from glmlogit.variance.model import EstimatingEquations, Variance
from glmlogit.variance.sandwich import at_least_independent


@dataclass(frozen=True)
class FirthMaximum(Maximum):
    """The maximum of the penalised likelihood. The plain one only decides separation."""

    starts: Starts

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
        return cls.after(climb(Settings()), likelihood, origin, settings)

    @classmethod
    def after(
        cls, supremum: Supremum, likelihood: Likelihood, origin: Array, settings: Settings
    ) -> Self:
        """Go on from the `supremum` of the plain likelihood to the highest penalised maximum."""
        objective = Firth(likelihood)
        # From the origin, one outlier can hold the search at a maximum that ignores the other rows.
        # On large data the plain estimate is close, if it exists, and needs no comparison.
        start = supremum.run.parameters
        if supremum.limit.cone or not is_large(likelihood.source, len(origin)):
            start = max(origin, start, key=lambda own: objective.evaluate(own, False).value)
        run = newton(objective, start, settings)
        while True:
            plain = newton(likelihood, run.parameters, replace(settings, max_iter=0))
            estimate = estimate_at(likelihood, run, plain.point.value, plain.curvature, None)
            starts = Starts(likelihood, run, estimate.covariance, supremum.run, origin, settings)
            if not (higher := starts.higher()):
                return cls(estimate, run, likelihood, origin, supremum, starts)
            run = higher

    def holding(self, rows: Array) -> Restricted:
        return _PenalizedRestricted(Limit(self.likelihood, free_directions(rows)), self.starts)

    def profile(self, row: Array, value: float) -> Profile:
        profile = super().profile(row, value)
        if not self.starts.largest_variance:
            return profile
        return profile._replace(others=self.starts.others)


@dataclass(frozen=True)
class _PenalizedRestricted(Restricted):
    starts: Starts

    @property
    def objective(self) -> Firth:
        return Firth(self.limit.likelihood)

    def maximize(self, start: Array, settings: Settings = ACCURACY) -> Run:
        return newton(self.objective, start, settings, span=self.limit.span)

    def best(self, run: Run) -> Run:
        return self.starts.highest(run, self.limit.span)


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
        fit = replace(fit, profile_variance=fit.profile_variance or fit.variance or None)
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
