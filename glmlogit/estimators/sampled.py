"""A fit made ready for effects in the population that its rows were drawn from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.data.columns import Columns
from glmlogit.data.dataset import Dataset
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.binary import single_trials
from glmlogit.variance.model import EstimatingEquations
from glmlogit.variance.sampled import default_sandwich


def with_sampled_rows(fit: Fit, purpose: str) -> Fit:
    """Return a fit whose averages allow for sampled covariates, and for a wrong model.

    Model-based errors become robust ones. Those of random effects and of Firth's method stay as a
    floor, since few groups or sparse data leave too few residuals for a sandwich.
    """
    dataset, variance = need(fit.dataset, purpose), need(fit.variance, purpose)
    if fit.draws_rows or variance.draws_covariates:
        return fit.estimator.for_risks(fit)
    roles, asked = fit.recipe.roles, getattr(fit.estimator, "cov_type", None)
    are_people = asked in (None, "model") and not (roles.has_design or variance.for_overdispersion)
    if roles.trials and are_people:
        fit = replace(fit.estimator.fit(dataset := _as_people(dataset)), resampled=fit.resampled)
        variance = need(fit.variance, purpose)
    if variance.kind == "model" and fit.maximum and not fit.estimator.is_always_finite:
        parts = need(fit.maximum, purpose).model, fit.estimate.working, fit.estimate.covariance
        with np.errstate(all="ignore"):
            fit = replace(fit, variance=default_sandwich(EstimatingEquations(dataset, *parts)))
    return replace(fit.estimator.for_risks(fit), draws_rows=True)


def _as_people(dataset: Dataset) -> Dataset:
    """Split rows of counts into their events and their non-events, as if they were a tally."""
    recipe, census = dataset.recipe, dataset.census
    return replace(
        dataset,
        recipe=replace(recipe, roles=replace(recipe.roles, trials=None)),
        source=dataset.source.map(_split_block),
        pieces=dataset.pieces.map(_split_piece),
        census=census._replace(nobs=census.classes.sum()),
        local=None,
    )


def _split_block(block: Block) -> Block:
    return single_trials(block)[0]


def _split_piece(piece: tuple[Columns, Block]) -> tuple[Columns, Block]:
    block, owners = single_trials(piece[1])
    return piece[0].take(owners), block
