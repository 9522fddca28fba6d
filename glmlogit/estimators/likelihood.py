"""Maximum likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from glmlogit.data.columns import Roles
from glmlogit.data.dataset import Dataset
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.newton import Settings
from glmlogit.errors import ConvergenceWarning, counted
from glmlogit.estimators.fit import Estimator, Fit, problem_of
from glmlogit.estimators.maximum import Maximum
from glmlogit.records.description import Method
from glmlogit.records.findings import Alert
from glmlogit.variance.choice import VARIANCES, variance_kind
from glmlogit.variance.model import EstimatingEquations


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """Newton's method on the likelihood or, under separation, on its limit."""

    cov_type: str | None = None
    settings: Settings = field(default_factory=Settings)

    key = "ml"
    is_maximum_likelihood = True
    # The class that finds and holds the maximum of its objective.
    maximum: ClassVar[type[Maximum]] = Maximum

    def method(self, roles: Roles) -> Method:
        return Method("weighted pseudo-likelihood" if roles.is_survey else "maximum likelihood")

    def fit(self, dataset: Dataset) -> Fit:
        kind = variance_kind(dataset.recipe.roles, self.cov_type)
        return self._fit(dataset, kind)

    def refit(self, dataset: Dataset) -> Fit:
        return self._fit(dataset, "model")

    def _fit(self, dataset: Dataset, kind: str) -> Fit:
        dataset.check_size()
        maximum = self.maximum.find(problem_of(dataset), self.settings)
        estimate = self._reported(maximum)
        equations = EstimatingEquations(
            dataset, maximum.fitted_likelihood, estimate.working, estimate.covariance
        )
        variance = VARIANCES[kind].estimate(equations, kind)
        return LikelihoodFit(dataset.recipe, self, estimate, dataset, variance, maximum)

    def _reported(self, maximum: Maximum) -> Estimate:
        """Return the estimate to report, which is usually the maximum itself."""
        return maximum.estimate


@dataclass(frozen=True)
class LikelihoodFit(Fit):
    """A fit with rows, a variance and a maximum."""

    estimator: MaximumLikelihood
    _maximum: Maximum

    @property
    def maximum(self) -> Maximum:
        return self._maximum

    def shortfalls(self) -> Iterator[Alert]:
        if not self.estimate.converged:
            steps = len(self.estimate.history)
            advice = "Raise max_iter=."
            if steps < self.estimator.settings.max_iter:
                advice = (
                    "The information is nearly singular: look for extreme values, weights "
                    "or offsets."
                )
            evidence = f"The fit did not converge in {counted(steps, 'step')}."
            yield Alert(ConvergenceWarning, evidence, f"Do not report it. {advice}")
