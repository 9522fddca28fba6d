"""Generalised estimating equations: population-averaged effects, with a working correlation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.data.dataset import Dataset, in_blocks
from glmlogit.data.roles import Roles
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate, uncertain
from glmlogit.engine.linalg import TINY, Curvature
from glmlogit.engine.maximize import Limit
from glmlogit.engine.newton import Iteration
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import ConvergenceWarning, DataError, InferenceWarning, OptionError, counted
from glmlogit.estimators.fit import Fit, Lacking
from glmlogit.estimators.grouped import GroupedEstimator, GroupedFit, by_group, held_family
from glmlogit.estimators.maximum import SINGULAR
from glmlogit.families.correlated import Autoregressive, Correlated, Exchangeable
from glmlogit.families.holding import Latent
from glmlogit.progress import steps
from glmlogit.records.description import Method
from glmlogit.records.findings import Alert
from glmlogit.variance.choice import estimate_variance, variance_kind
from glmlogit.variance.model import EstimatingEquations

# The correlation is found to about eight digits, which bounds those of the estimates.
FINEST = 1e-7
# No step moves a coefficient of a standardised column further than this.
LONGEST_STEP = 2.0

NO_LIKELIHOOD = Lacking(
    "needs a likelihood, and estimating equations have none. Use Wald inference: conf_int(), "
    "wald_test() or anova()."
)


@dataclass(frozen=True)
class CorrelatedFit(GroupedFit):
    """A fit with a working correlation, which may have been `held` at the end of its range."""

    held: bool

    @property
    def loglik(self) -> Lacking:
        return NO_LIKELIHOOD

    @property
    def likelihood(self) -> Lacking:
        return NO_LIKELIHOOD

    def shortfalls(self) -> Iterator[Alert]:
        remedy = "Use cluster= without correlation=, whose errors are as valid."
        if not self.estimate.converged:
            evidence = f"The fit did not converge in {counted(len(self.estimate.history), 'step')}."
            yield Alert(ConvergenceWarning, evidence, f"Do not report it. {remedy}")
        elif self.held:
            evidence = (
                "The working correlation is at the end of its possible range, which gives some "
                "rows extreme weights."
            )
            yield Alert(InferenceWarning, evidence, remedy)


@dataclass(frozen=True)
class GeneralisedEquations(GroupedEstimator):
    """Fisher scoring, with the correlation estimated anew from the residuals before each step.

    There is no objective, and so no line search. Separated rows are set aside.
    """

    key = "gee"
    is_maximum_likelihood = False

    def method(self, roles: Roles) -> Method:
        return Method("generalised estimating equations", "Liang and Zeger, 1986")

    def fit(self, dataset: Dataset) -> Fit:
        roles = dataset.recipe.roles
        if variance_kind(roles, self.cov_type) == "model":
            raise OptionError(
                "A working correlation need not be right, so its errors are robust. Drop "
                "cov_type=, or pass 'CR0' or 'CR1'."
            )
        ordinary = self.ordinary(dataset)
        start, limit = ordinary.estimate, ordinary.model
        block = replace(by_group(limit), weights=None, counts=None)
        family = _structure(held_family(ordinary), roles, block)
        block = replace(uncertain(family, block), mask=None)
        if len(block) == len(block.set_starts()):
            # Separation has left no two rows of one cluster, and the equations are the ordinary
            # ones.
            estimate, held = replace(start, family=family), False
        else:
            estimate, limit, held = self._solve(family, block, limit, start)
        equations = EstimatingEquations(dataset, limit, estimate.working, estimate.covariance)
        variance = estimate_variance(equations, self.cov_type)
        return CorrelatedFit(dataset.recipe, self, estimate, dataset, variance, ordinary, held)

    @np.errstate(all="ignore")
    def _solve(
        self, family: Correlated, block: Block, limit: Limit, start: Estimate
    ) -> tuple[Estimate, Limit, bool]:
        basis, parameters = limit.likelihood.basis, start.working
        working = to_working(family, basis, block)
        source, history = in_blocks(family, block), list[Iteration]()
        share, previous = 1.0, np.zeros(len(parameters))
        for _ in steps():
            residuals = family.pearson(working, parameters)[0]
            family = family.fitted_to(block, residuals / np.sqrt((residuals**2).mean()))
            likelihood = Likelihood(family, source, basis)
            _, _, score, information = likelihood.evaluate(parameters, True)
            assert information is not None
            curvature = Curvature(information, limit.span)
            size = float(np.abs(step := curvature.solve(score)).max(initial=0))
            converged = size <= max(self.settings.tol, FINEST) and not curvature.damped
            if converged or len(history) >= self.settings.max_iter or not np.isfinite(size):
                break
            # Steps that swing back and forth, as the correlation follows them, are shortened.
            share /= 2 if step @ previous < -(previous @ previous) / 2 else 1
            length, previous = share * min(1, LONGEST_STEP / max(size, TINY)), step
            parameters = parameters + length * step
            history.append(Iteration(np.nan, size, length))
        estimate = replace(
            start,
            family=family,
            working=parameters + (step if converged else 0),
            inverse_information=curvature.inverse(),
            converged=converged and curvature.conditioning > SINGULAR,
            history=tuple(history),
        )
        held = any(
            bound and np.isclose(family.correlation, bound) for bound in family.bounds(block)
        )
        return estimate, replace(limit, likelihood=likelihood), held


def _structure(family: Latent, roles: Roles, block: Block) -> Correlated:
    """Return the working correlation that was asked for, in steps of the median gap in time."""
    assert roles.dependence is not None and block.groups is not None
    if block.times is None:
        return Exchangeable(family)
    gaps = np.diff(block.times)[np.diff(block.groups) == 0]
    if repeated := np.count_nonzero(gaps == 0):
        raise DataError(
            f"{roles.time!r} repeats within a cluster of {roles.cluster!r}, in "
            f"{counted(repeated, 'row')}. Such rows would be perfectly correlated: remove "
            "duplicates, or use correlation='exchangeable'."
        )
    return Autoregressive(
        family, step=float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0
    )
