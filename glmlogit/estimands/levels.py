"""Average risks at every level of a large factor, from one design instead of one for each level."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block, concatenate
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import in_order
from glmlogit.engine.estimate import Estimate
from glmlogit.estimands.averages import Averages, Averaging, Totals, set_to
from glmlogit.estimands.predictions import linear_predictors
from glmlogit.estimators.fit import Fit
from glmlogit.families.binary import Binary
from glmlogit.records.effects import Predictor

# Up to this many levels, a design for each is quick enough.
FEW_LEVELS = 20
# The cells of levels by rows that are held at once.
CELLS = 2**18


def level_averages(
    fit: Fit, averaging: Averaging, predictor: Predictor, values: Sequence[Hashable]
) -> Averages | None:
    """Return what `averages` would with the predictor set to each value, or None if this cannot.

    A factor without interactions moves the linear predictor of every row by the same amount.
    """
    estimate, recipe, dataset = fit.estimate, fit.recipe, fit.dataset
    plain = type(estimate.family) is Binary and not estimate.coordinates.aliased.any()
    alone = predictor.levels and len(predictor.terms) == len(predictor.terms[0]) == 1
    if (
        len(values) <= FEW_LEVELS
        or not (plain and alone and dataset and dataset.local)
        or averaging.by
        or fit.draws_rows
    ):
        return None
    if recipe.roles.offset in predictor.columns or (fit.variance and fit.variance.draws_covariates):
        return None
    rows, block = dataset.local[0].columns, dataset.local[1]
    first = np.zeros(len(values), int)
    each = concatenate(
        [
            set_to(((predictor, value),), recipe, rows.take(first[:1]), block.take(first[:1]))[
                0
            ].block
            for value in values
        ]
    )
    own = linear_predictors(estimate, each).values[0]
    anchor, finite = int(np.isfinite(own).argmax()), np.flatnonzero(np.isfinite(own))
    anchored = set_to(((predictor, values[anchor]),), recipe, rows, block)[0].block
    if not np.isfinite(linear_predictors(estimate, anchored).values).all():
        return None
    basis, weights = estimate.coordinates.basis, block.weighted(np.ones(len(block)))
    working, moves = replace(anchored, matrix=basis(anchored.matrix)), basis(each.matrix).to_array()
    moves, weights = moves - moves[anchor], weights / weights.sum()
    # A separated level stays at its limit, with no interval.
    risks, gradients = np.where(np.isnan(own), np.nan, own > 0), np.zeros(moves.shape)
    batches = np.array_split(finite, min(len(finite), 1 + len(finite) * len(block) // CELLS))
    visit = partial(_means, estimate, working, working.predictor(estimate.working), weights)
    for batch, found in zip(
        batches, in_order(visit, [moves[batch] for batch in batches]), strict=True
    ):
        risks[batch], gradients[batch] = found
    totals = [
        Totals(np.array([[risk]]), gradient[None, None], np.array([float(is_limit)]), np.array(0))
        for risk, gradient, is_limit in zip(risks, gradients, ~np.isfinite(own), strict=True)
    ]
    return Averages(totals, None)


def _means(
    estimate: Estimate, working: Block, linear: Array, weights: Array, moves: Array
) -> tuple[Array, Array]:
    """Return the mean risk, and its gradient, once every row has each of the `moves`."""
    assert isinstance(estimate.family, Binary)
    link, moved = estimate.family.link, linear + (moves @ estimate.working)[:, None]
    slopes = link.derivative(moved) * weights
    return link.inverse(moved) @ weights, working.matrix.transposed_times(slopes) + slopes.sum(
        axis=1
    )[:, None] * moves
