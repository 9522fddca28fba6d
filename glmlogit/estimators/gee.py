"""Generalised estimating equations: population-averaged effects, with a working correlation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource
from glmlogit.blocks.sparse import has_many_levels
from glmlogit.data.dataset import Dataset, in_blocks
from glmlogit.data.roles import Roles, role_key
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate, constant_of, uncertain
from glmlogit.engine.linalg import TINY, Curvature
from glmlogit.engine.maximize import Limit
from glmlogit.engine.newton import Iteration, Settings
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import ConvergenceWarning, DataError, InferenceWarning, OptionError, counted
from glmlogit.estimators.firth import FirthMaximum
from glmlogit.estimators.fit import Fit, Lacking, need
from glmlogit.estimators.grouped import GroupedEstimator, GroupedFit, by_group, held_family
from glmlogit.estimators.maximum import SINGULAR, Maximum
from glmlogit.families.correlated import SAFE, Autoregressive, Correlated, Exchangeable
from glmlogit.families.holding import Latent
from glmlogit.progress import steps
from glmlogit.records.description import FLIC, Method
from glmlogit.records.findings import Alert
from glmlogit.variance.choice import variance_kind
from glmlogit.variance.model import EstimatingEquations, Variance
from glmlogit.variance.sandwich import at_least_independent

# The correlation is found to about eight digits, which bounds those of the estimates.
FINEST = 1e-7
# No step moves a coefficient of a standardised column further than this.
LONGEST_STEP = 2.0
# The limits on the size of the correlation that Firth's equations are tried with, in turn.
STRONGEST = (SAFE, 0.5, 0.25, 0.1, 0.01)

NO_LIKELIHOOD = Lacking(
    "needs a likelihood, and a GEE model has none. Use Wald inference: conf_int(), wald_test() or "
    "anova()."
)


@dataclass(frozen=True)
class CorrelatedFit(GroupedFit):
    """A fit with a working correlation, which may have been `held` at the end of its range.

    `model` has the estimating equations at that correlation.
    """

    held: bool
    model: Limit

    @property
    def loglik(self) -> Lacking:
        return NO_LIKELIHOOD

    @property
    def likelihood(self) -> Lacking:
        return NO_LIKELIHOOD

    def shortfalls(self) -> Iterator[Alert]:
        remedy = (
            "Drop correlation= and keep cluster=. The standard errors still allow for the clusters."
        )
        if not self.estimate.converged:
            evidence = f"The fit did not converge in {counted(len(self.estimate.history), 'step')}."
            yield Alert(ConvergenceWarning, evidence, f"Do not report it. {remedy}")
        elif self.held:
            evidence = (
                "The working correlation is at the end of its possible range, which gives some "
                "rows extreme weights."
                if cast(Correlated, self.estimate.family).strongest == SAFE
                else "The equations have no solution at the estimated working correlation, so a "
                "smaller correlation was used."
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
                "With correlation=, the standard errors must be robust, because the working "
                "correlation may be wrong. Drop cov_type=, or pass 'CR0' or 'CR1'."
            )
        ordinary = self.ordinary(dataset)
        start, limit = self._start(ordinary)
        block = replace(by_group(limit), weights=None, counts=None)
        family = _structure(held_family(ordinary), dataset, block)
        block = replace(uncertain(family, block), mask=None)
        if len(block) == len(block.set_starts()):
            # Separation has left no two rows of one cluster, and the equations are the ordinary
            # ones.
            estimate, held = replace(start, family=family), False
        else:
            estimate, limit, held = self._solve(family, block, limit, start)
        equations = EstimatingEquations(dataset, limit, estimate.working, estimate.covariance)
        parts = estimate, dataset, self._variance(equations), ordinary, held, limit
        return CorrelatedFit(dataset.recipe, self, *parts)

    def _start(self, ordinary: Maximum) -> tuple[Estimate, Limit]:
        """Return the estimate for independent rows, and the model of the rows that inform it."""
        return ordinary.estimate, ordinary.model

    def _equations(self, likelihood: Likelihood, parameters: Array) -> tuple[Array, Array, Array]:
        """Return the estimating function, the information, and the matrix to take a step by."""
        _, _, score, information = likelihood.evaluate(parameters, True)
        assert information is not None
        return score, information, information

    @np.errstate(all="ignore")
    def _solve(
        self, family: Correlated, block: Block, limit: Limit, start: Estimate
    ) -> tuple[Estimate, Limit, bool]:
        basis, parameters = limit.likelihood.basis, start.working
        working = to_working(family, basis, block)
        source, history = _in_blocks(family, block), list[Iteration]()
        share, previous = 1.0, np.zeros(len(parameters))
        for _ in steps():
            residuals = family.pearson(working, parameters)[0]
            family = family.fitted_to(block, residuals / np.sqrt((residuals**2).mean()))
            likelihood = Likelihood(family, source, basis)
            score, information, slope = self._equations(likelihood, parameters)
            curvature = Curvature(slope, limit.span)
            size = float(np.abs(step := curvature.solve(score)).max(initial=0))
            converged = size <= max(self.settings.tol, FINEST) and not curvature.damped
            if converged or len(history) >= self.settings.max_iter or not np.isfinite(size):
                break
            # Steps that swing back and forth, as the correlation follows them, are shortened.
            share /= 2 if step @ previous < -(previous @ previous) / 2 else 1
            length, previous = share * min(1, LONGEST_STEP / max(size, TINY)), step
            parameters = parameters + length * step
            history.append(Iteration(np.nan, size, length))
        curvature = Curvature(information, limit.span)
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


@dataclass(frozen=True)
class FirthEquations(GeneralisedEquations):
    """GEE with Firth's adjustment, which keeps estimates finite (Mondol and Rahman, 2019).

    The slope of half the log determinant of the information is added to the equations. The scale
    is held at 1, so that with no correlation this is Firth's ordinary estimate. With `flic`, the
    intercept then solves its equation without the adjustment. If `flic` is None, only predictions
    have that intercept.
    """

    flic: bool | None = None

    key = "firth_gee"
    is_always_finite = True

    def method(self, roles: Roles) -> Method:
        return Method(
            "generalised estimating equations with Firth's penalty",
            "Liang and Zeger, 1986; Mondol and Rahman, 2019",
            "with corrected intercept (FLIC)" if self.flic else "",
            FLIC if self.flic else "",
        )

    def fit(self, dataset: Dataset) -> Fit:
        fit = super().fit(dataset)
        return self.for_risks(fit) if self.flic else fit

    def without_penalty(self) -> GeneralisedEquations:
        return GeneralisedEquations(self.cov_type, self.settings)

    def for_predictions(self, fit: Fit) -> Fit:
        return self.for_risks(fit) if self.flic is None and fit.dataset else fit

    def for_risks(self, fit: Fit) -> Fit:
        need(fit.dataset, "A risk")
        if self.flic is False:
            return fit
        assert isinstance(fit, CorrelatedFit)
        likelihood, parameters = fit.model.likelihood, fit.estimate.working
        if (constant := constant_of(fit.supremum.limit.likelihood)) is None:
            return fit
        for _ in range(Settings.max_iter):
            _, _, score, information = likelihood.evaluate(parameters, True)
            step = constant @ score / (constant @ information @ constant)
            parameters = parameters + constant * np.clip(step, -LONGEST_STEP, LONGEST_STEP)
            if abs(step) < Settings.tol:
                break
        converged = fit.estimate.converged and abs(step) < FINEST
        estimate = replace(fit.estimate, working=parameters, converged=bool(converged))
        return replace(fit, estimator=replace(self, flic=True), estimate=estimate)

    def _start(self, ordinary: Maximum) -> tuple[Estimate, Limit]:
        likelihood = ordinary.likelihood
        maximum = FirthMaximum.after(ordinary.supremum, likelihood, ordinary.origin, Settings())
        return maximum.estimate, Limit(likelihood)

    def _equations(self, likelihood: Likelihood, parameters: Array) -> tuple[Array, Array, Array]:
        score, information, _ = super()._equations(likelihood, parameters)
        covariance = Curvature(information).inverse()
        pull, guess = likelihood.blocks.reduce(
            partial(
                likelihood.family.jeffreys,
                parameters=parameters,
                covariance=covariance,
                information=True,
            )
        )
        return score + pull, information, information + guess

    def _solve(
        self, family: Correlated, block: Block, limit: Limit, start: Estimate
    ) -> tuple[Estimate, Limit, bool]:
        """Solve the equations, with a weaker correlation if they have no solution at its estimate.

        Rows with very unequal risks cannot be strongly correlated, and equations which say that
        they are may have no root. With no correlation there always is one.
        """
        for strongest in STRONGEST:
            found = super()._solve(replace(family, strongest=strongest), block, limit, start)
            if found[0].converged or self.settings.max_iter < Settings.max_iter:
                break
        return found

    def _variance(self, equations: EstimatingEquations) -> Variance:
        """Return the sandwich with two floors, and with the term of Morel and others (2003).

        A level without events has almost no residuals, so the sandwich is raised to the covariance
        of the working model. That overstates what a few events say about effects within clusters,
        so it is raised to the covariance of independent rows too.
        """
        sandwich, likelihood = super()._variance(equations), equations.likelihood
        family = replace(cast(Correlated, likelihood.family), correlation=0.0)
        alone = Likelihood(family, likelihood.source, likelihood.basis)
        bread = Curvature(super()._equations(alone, equations.parameters)[1]).inverse()
        floored = at_least_independent(
            at_least_independent(sandwich, equations),
            equations._replace(model=Limit(alone), bread=bread),
        )
        clusters, size = likelihood.source.reduce(lambda block: len(block.set_starts())), len(bread)
        matrix = floored.matrix + equations.bread * size / max(clusters - size, 2 * size)
        return replace(
            floored,
            matrix=matrix,
            label=f"{sandwich.label}, enlarged for sparse data",
            added=matrix - sandwich.matrix,
            added_because="The covariance was raised where needed to those of the working model "
            "and of independent observations, and corrected for few clusters (Morel et al., 2003).",
        )


def _in_blocks(family: Correlated, block: Block) -> MemorySource[Block]:
    """Cut the rows into blocks. Beside a factor of many levels, clusters of like size share one.

    Every whitened row of a block takes as much room as those of its largest cluster.
    """
    if not has_many_levels(block.matrix):
        return in_blocks(family, block)
    sizes = block.sets()[1]
    kinds = (np.log2(sizes) // 2).repeat(sizes)
    alike = (block.take(np.flatnonzero(kinds == kind)) for kind in np.unique(kinds))
    return MemorySource.of(*(own for one in alike for own in in_blocks(family, one).gather()))


def _structure(family: Latent, dataset: Dataset, block: Block) -> Correlated:
    """Return the working correlation that was asked for, in steps of the median gap in time."""
    roles = dataset.recipe.roles
    assert dataset.local is not None and block.groups is not None
    if block.times is None:
        return Exchangeable(family)
    gaps = np.diff(block.times)[np.diff(block.groups) == 0]
    if repeated := np.count_nonzero(gaps == 0):
        raise DataError(
            f"{roles.time!r} repeats within a cluster of {roles.cluster!r}, in "
            f"{counted(repeated, 'row')}. Such rows would be perfectly correlated: remove "
            "duplicates, or use correlation='exchangeable'."
        )
    step = float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0
    in_seconds = dataset.local[0].columns[role_key("time")].kind == "date"
    return Autoregressive(family, step=step, in_seconds=in_seconds)
