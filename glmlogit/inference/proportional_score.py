"""The score test of proportional odds, with expected information (Peterson and Harrell, 1990).

It needs no fit with a slope for each cutpoint, and so holds its level where classes are sparse.
Scores and information are found once, for a model in which every column has such slopes.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy import linalg, special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, side_by_side
from glmlogit.data.design.outcomes import Outcome
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.linalg import sandwich
from glmlogit.estimands.predictions import linear_predictors
from glmlogit.estimators.fit import Fit, need
from glmlogit.inference.score import UNINFORMED, efficient_directions
from glmlogit.records.findings import SCORE, TestResult
from glmlogit.variance.means import GroupedDesign, Influences

# A class that is fitted as less likely than this is held at zero, and gives no information.
IMPOSSIBLE = 1e-12


def cutpoint_score_tests(fit: Fit, own: Outcome, larger: Iterable[Outcome]) -> list[TestResult]:
    """Test a fit's `own` nominal terms against each outcome that has more of them."""
    dataset, estimate = need(fit.dataset, "This test"), fit.estimate
    basis, schema = estimate.coordinates.basis, fit.recipe.schema
    score, diagonal, beside = dataset.source.reduce(partial(_sums, estimate))
    information = _tridiagonal(diagonal, beside)

    def span(outcome: Outcome) -> Array:
        return outcome.family_in(schema, basis).lift(np.eye(basis.width))

    fitted = span(own)
    smaller = sandwich(fitted, linalg.pinvh(sandwich(fitted.T, information), rtol=UNINFORMED))
    each = [efficient_directions(information, smaller, span(outcome)) for outcome in larger]
    statistics = [((score @ added) ** 2).sum() if estimate.converged else np.nan for added in each]
    if need(fit.variance, "This test").trusts_model:
        return [
            TestResult.chi_squared(statistic, added.shape[1], SCORE)
            for statistic, added in zip(statistics, each, strict=True)
        ]
    sampling = dataset.sampling or Sampling.of_rows(dataset.census.nobs)
    design = GroupedDesign.of_outcomes(dataset.source, sampling)
    covariance = design.variance(dataset.source.map(partial(_influences, estimate))).matrix
    return [
        _rao_scott(statistic, sandwich(added.T, covariance), float(np.min(design.df)))
        for statistic, added in zip(statistics, each, strict=True)
    ]


def _rao_scott(statistic: float, effects: Array, design_df: float) -> TestResult:
    """Refer a score statistic to F, by the mean and spread of its design `effects` (1984).

    Effects that were estimated on few degrees of freedom seem more uneven than they are, which
    Huynh and Feldt's (1976) correction undoes.
    """
    count, total, name = len(effects), np.trace(effects), "Rao–Scott score"
    if not (count and total > 0 and design_df > 1):
        return TestResult.f(np.nan, count, np.nan, name)
    seeming = total**2 / (effects**2).sum()
    df = ((design_df + 1) * seeming - 2) / (design_df - seeming) if seeming < design_df else count
    df, ratio = float(np.clip(df, 1, count)), float(statistic / total)
    return TestResult(
        ratio, df, float(special.fdtrc(df, df * design_df, ratio)), name, df * design_df
    )


def _by_cutpoint(estimate: Estimate, block: Block) -> tuple[Block, Array, Array, Array]:
    """Return rows in working coordinates, and their derivatives by each cutpoint's predictor.

    These are the score, the expected information, and minus that between neighbouring cutpoints.
    """
    linear = linear_predictors(estimate, block).values
    working = to_working(estimate.family, estimate.coordinates.basis, block)
    # Separation may leave a predictor undetermined, but only where it no longer matters.
    above = np.arange(len(linear))[:, None] >= block.response
    linear = np.where(np.isnan(linear), np.where(above, np.inf, -np.inf), linear)
    chances = estimate.family.probabilities(working, linear)
    inverse = 1 / np.where(chances > IMPOSSIBLE, chances, np.inf)
    density = special.expit(linear) * special.expit(-linear)
    seen = estimate.family.class_shares(block) * inverse
    return (
        working,
        density * (seen[:-1] - seen[1:]),
        density**2 * (inverse[:-1] + inverse[1:]),
        density[:-1] * density[1:] * inverse[1:-1],
    )


def _sums(estimate: Estimate, block: Block) -> tuple[Array, Array, Array]:
    working, scores, *informations = _by_cutpoint(estimate, block)
    diagonal, beside = (
        np.array([working.matrix.gram(row) for row in block.weighted(own)]) for own in informations
    )
    return working.matrix.transposed_times(block.weighted(scores)).ravel(), diagonal, -beside


def _influences(estimate: Estimate, block: Block) -> Influences:
    working, scores, _, _ = _by_cutpoint(estimate, block)
    return Influences(side_by_side(working.matrix, scores), block, np.zeros(len(block), int))


def _tridiagonal(diagonal: Array, beside: Array) -> Array:
    """Join the information of each cutpoint, and that between neighbours, into one matrix."""
    count, width, _ = diagonal.shape
    whole, cuts = np.zeros((count, width, count, width)), np.arange(count)
    whole[cuts, :, cuts] = diagonal
    whole[cuts[1:], :, cuts[:-1]] = whole[cuts[:-1], :, cuts[1:]] = beside
    return whole.reshape(count * width, -1)
