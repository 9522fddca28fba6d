"""Rao's (1948) score test, which takes the place of the likelihood ratio where cells are sparse."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import linalg, special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.estimate import divergence, uncertain
from glmlogit.engine.linalg import Curvature
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import NotDefinedError
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.base import Family
from glmlogit.records.findings import SCORE, TestResult

# The score test is the default where sparse cells would move the ratio statistic by more than this
# many of its standard deviations. docs/algorithm.md gives its basis.
SPARSE = 0.15
# A direction with less than this share of the largest information has none but for rounding.
UNINFORMED = 1e-10


def efficient_directions(information: Array, null_covariance: Array, directions: Array) -> Array:
    """Return, as columns, what some directions add to the smaller model.

    They are uncorrelated with its estimates and with each other, and each has an information of 1.
    The score statistic is the sum of the squared scores along them.
    """
    added = directions - null_covariance @ (information @ directions)
    values, vectors = np.linalg.eigh(added.T @ information @ added)
    informed = values > UNINFORMED * information.diagonal().max()
    return np.asarray(added @ (vectors[:, informed] / np.sqrt(values[informed])))


def has_score_test(fit: Fit) -> bool:
    """Whether a fit maximises the plain likelihood of independent rows or matched sets."""
    is_plain = fit.estimator.is_maximum_likelihood and not fit.recipe.roles.dependence
    return bool(is_plain and fit.likelihood)


def may_be_sparse(fit: Fit) -> bool:
    """Whether the whole model is sparse enough that some test of it may be."""
    if not (has_score_test(fit) and fit.estimate.converged):
        return False
    likelihood, estimate = need(fit.likelihood, "A score test").likelihood, fit.estimate
    excess = partial(_excess, likelihood, estimate.working, estimate.covariance)
    return fit.is_separated or fit.remember("sparseness", excess) > SPARSE * np.sqrt(2)


def score_test(fit: Fit, rows: Array, given: Array, if_sparse: bool) -> TestResult | None:
    """Test that combinations are zero, where any `given` ones already are.

    Rows that the smaller model separates, such as a centre without events, say nothing about the
    hypothesis, and add no degrees of freedom. With `if_sparse`, return None wherever the likelihood
    ratio will do.
    """
    maximum, variance = need(fit.likelihood, "A score test"), need(fit.variance, "A score test")
    if if_sparse and not (len(rows) > len(given) and may_be_sparse(fit)):
        return None
    if not has_score_test(fit):
        raise NotDefinedError(
            "A score test is for maximum likelihood without random effects. Use method='lr'."
        )
    if not len(rows):
        return TestResult.chi_squared(np.nan, 0, SCORE)
    model, run = maximum.at_zero(rows)
    likelihood, (parameters, _, score, information) = model.likelihood, run.point
    assert information is not None
    with calm_blas(len(parameters)), np.errstate(all="ignore"):
        if likelihood.family.has_own_fisher and not (model.cone or likelihood.family.softened):
            information = likelihood.blocks.reduce(
                partial(likelihood.family.fisher, parameters=parameters)
            )
        directions = np.linalg.qr(rows.T)[0]
        if len(given):
            directions = directions @ linalg.null_space(given @ directions)
        smaller = Curvature(information, model.span).inverse()
        added = efficient_directions(information, smaller, directions)
        count = added.shape[1]
        # The chi-squared cutoff of a ratio does not hold at an infinite estimate, however large the
        # expected counts are.
        is_infinite = divergence(fit.estimate.cone, Matrix.of(directions.T)).any()
        if if_sparse and not (run.converged and count):
            return None
        if if_sparse and not is_infinite:
            excess = partial(_excess, likelihood, parameters)
            shift = excess(smaller + added @ added.T) - excess(smaller)
            if not shift > SPARSE * np.sqrt(2 * count):
                return None
    statistic = float(((score @ added) ** 2).sum()) if run.converged else np.nan
    return variance.referred(statistic / variance.dispersion, count, SCORE)


def _excess(likelihood: Likelihood, parameters: Array, covariance: Array) -> float:
    """Return about how far sparse cells raise the mean of a model's likelihood-ratio statistic.

    In a table this is the leading term of Williams's (1976) correction: a sixth of the sum of the
    reciprocals of the expected counts. Any model has that sum in the variances of its log-odds.
    """
    share = partial(_reciprocal_counts, likelihood.family, parameters, covariance)
    with np.errstate(all="ignore"):
        return float(likelihood.blocks.reduce(share)) / 6


def _reciprocal_counts(family: Family, parameters: Array, covariance: Array, block: Block) -> float:
    if block.groups is None and not len(block := uncertain(family, block)):
        return 0.0
    linear = np.array([one.predictor(parameters) for one in family.predictors(block)])
    terms = [
        special.expit(values) * special.expit(-values) * gradient.quadratic(covariance) ** 2
        for values, gradient in family.log_odds(block, linear)
    ]
    # With a row of log-odds for every class, one of them is implied by the others.
    distinct = max(len(terms) - 1, 1) / len(terms)
    return float(distinct * np.nansum(block.weighted(np.array(terms))))
