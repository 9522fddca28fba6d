"""Tests of the proportional-odds assumption."""

from itertools import compress

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.partial import PartialOutcome
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.linalg import free_directions
from glmlogit.engine.maximize import maximize
from glmlogit.engine.newton import Settings
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import NotDefinedError
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.maximum import estimate_at
from glmlogit.estimators.pooling import pooled_estimate
from glmlogit.families.cumulative import Cumulative
from glmlogit.inference.hypotheses import tabulate_tests, use_likelihood, wald_result
from glmlogit.progress import progress
from glmlogit.records.findings import TestResult
from glmlogit.variance.choice import COV_TYPES, estimate_variance
from glmlogit.variance.model import EstimatingEquations, Variance


def proportional_terms(fit: Fit) -> list[str]:
    """Name the terms that have one slope for all cutpoints."""
    outcome, kept = (
        fit.recipe.outcome,
        compress(fit.layout.parameters, fit.layout.slopes & ~fit.estimate.coordinates.aliased),
    )
    shared = (
        one for one in kept if not (isinstance(outcome, PartialOutcome) and outcome.is_nominal(one))
    )
    return list(dict.fromkeys(one.term for one in shared))


def proportional_odds_test(fit: Fit, method: str | None = None) -> pd.DataFrame:
    """Test whether all slopes, and each term's, are the same at every cutpoint."""
    by_ratio = use_likelihood(fit, method)
    dataset, basis = need(fit.dataset, "This test"), fit.estimate.coordinates.basis
    family = Cumulative(fit.estimate.family.n_classes)
    if family.classes < 3 or not (shared := proportional_terms(fit)):
        raise NotDefinedError(
            "With two classes, or no term that has one slope for all cutpoints, there is nothing "
            "to test. Use anova() for the terms."
        )
    likelihood = Likelihood(family, dataset.source, basis)
    start = family.start(dataset.census.totals, basis.width, True)
    terms = np.array([column.term for column in fit.recipe.schema.columns])
    slopes = ~basis.rank.aliased & np.isin(terms, shared)
    chosen = {"overall": slopes} | {term: slopes & (terms == term) for term in shared}
    transform = basis.combinations()[:, ~basis.rank.aliased]

    def equal_slopes(columns: Array) -> Array:
        return np.kron(np.diff(np.eye(family.classes - 1), axis=0), transform[columns])

    tests: dict[str, TestResult] = {}
    if by_ratio:
        for name, columns in progress(chosen.items(), "Testing terms"):
            span = free_directions(equal_slopes(slopes & ~columns))
            run = maximize(likelihood, start, Settings(), span=span).run
            value = run.value if run.converged else np.nan
            # Both maxima are those of the plain likelihood, also after Firth's method.
            statistic = np.maximum(2 * (value - need(fit.supremum, "This test").run.value), 0)
            tests[name] = need(fit.variance, "This test").ratio_test(
                statistic, equal_slopes(columns), "Likelihood ratio"
            )
        return tabulate_tests(tests)
    freed = [_freed(one, family) for one in fit.imputations or [fit]]
    estimate, variance = freed[0]
    if fit.imputations:
        estimates, variances = zip(*freed, strict=True)
        estimate, variance = pooled_estimate(
            estimates, variances, need(fit.variance, "This test").df
        )
    working = estimate.working if estimate.converged else estimate.working * np.nan
    for name, columns in chosen.items():
        tests[name] = wald_result(variance, working, estimate.cone, equal_slopes(columns))
    return tabulate_tests(tests)


def _freed(fit: Fit, family: Cumulative) -> tuple[Estimate, Variance]:
    """Fit slopes for each cutpoint, with the fit's own kind of variance."""
    dataset, basis = need(fit.dataset, "This test"), fit.estimate.coordinates.basis
    likelihood, kind = (
        Likelihood(family, dataset.source, basis),
        need(fit.variance, "This test").kind,
    )
    found = maximize(likelihood, family.start(dataset.census.totals, basis.width, True), Settings())
    estimate = estimate_at(
        likelihood, found.run, found.run.value, found.run.curvature, found.limit.cone
    )
    equations = EstimatingEquations(dataset, found.limit, estimate.working, estimate.covariance)
    return estimate, estimate_variance(equations, kind if kind in COV_TYPES else None)
