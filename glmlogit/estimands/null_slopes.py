"""Margins that are zero whenever one log odds ratio is, in a mixed model, GEE or a Firth fit.

A risk difference is then that log odds ratio times a factor which depends on the baseline risk.
With few groups the baseline is very uncertain, and the delta method counts that against the
difference even though it cannot bring the difference to zero. With few events, it understates the
error of a risk that happens to be low.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import dense
from glmlogit.estimands.contrasts import design_at, slope_weights
from glmlogit.estimands.quantities import Product, Quantities
from glmlogit.estimators.fit import Fit
from glmlogit.records.effects import Predictor

# A margin over a log odds ratio of less than this would be mostly rounding error.
NEGLIGIBLE = 1e-6


def with_null_slopes(
    fit: Fit,
    found: Quantities,
    predictor: Predictor,
    pairs: Sequence[tuple[Hashable, Hashable]],
    is_difference: Array | bool,
) -> Quantities:
    """Write margins as a `Product`, where one log odds ratio of zero makes them zero.

    The margins compare these `pairs` of values, perhaps in several subgroups, for one class of the
    outcome after another. Without pairs they are slopes. `is_difference` marks the differences of
    two risks, which lie between -1 and 1.
    """
    if not (_has_one_effect(fit, predictor) and (pairs or predictor.linear)):
        return found
    settings = [{predictor: value} for pair in pairs or [(1.0, 0.0)] for value in pair]
    design = design_at(fit.recipe.schema, [(predictor.terms, settings)]).to_array()
    weights, keeps_sign = _by_class(fit, design[::2] - design[1::2], len(found.values))
    rows, jacobian = dense(weights @ fit.estimate.coordinates.transform), dense(found.jacobian)
    ratios, lengths = rows @ fit.estimate.working, np.linalg.norm(rows, axis=1)
    # A margin of zero is zero in every row, so the sampling of the rows adds nothing to it.
    rows = np.pad(rows, ((0, 0), (0, jacobian.shape[1] - rows.shape[1])))
    is_zero = np.abs(ratios) < NEGLIGIBLE * lengths
    with np.errstate(all="ignore"):
        factors = np.where(is_zero, np.vecdot(jacobian, rows) / lengths**2, found.values / ratios)
        at_zero = rows * factors[:, None]
        growth = np.where(is_zero[:, None], 0, (jacobian - at_zero) / found.values[:, None])
    largest = np.where(is_difference & fit.estimate.family.is_bounded, 1, np.inf)
    return replace(found, product=Product(weights, factors, at_zero, growth, keeps_sign, largest))


def _has_one_effect(fit: Fit, predictor: Predictor) -> bool:
    """Whether a fit with groups, or by Firth's method, gives a predictor one effect in all rows."""
    roles, terms, columns = fit.recipe.roles, fit.recipe.schema.formula.random, {*predictor.columns}
    outcome = fit.recipe.outcome
    random = (factor for own in terms for term in own.terms for factor in term)
    involved = {name for term in predictor.terms for factor in term for name in factor.columns}
    return bool(
        (roles.dependence or fit.estimator.is_always_finite)
        and (outcome.has_event or outcome.is_ordered)
        and involved == columns
        and roles.offset not in columns
        and not any(columns.intersection(factor.columns) for factor in random)
    )


def _by_class(fit: Fit, differences: Array, count: int) -> tuple[Array, Array]:
    """Return `Product.weights` and `keeps_sign` of `count` margins, from design `differences`.

    The lowest and the highest class each depend on one cutpoint. A class between them is a product
    only if the log odds ratio is the same at the cutpoints on both its sides.
    """
    outcome, each = fit.recipe.outcome, slope_weights(fit, differences)
    classes = 1 if outcome.has_event else len(outcome.predicted)
    weights, transform = [], fit.estimate.coordinates.transform
    for k in range(classes):
        below, above = each[np.clip([k - 1, k], 0, len(each) - 1)]
        is_shared = np.isclose(below @ transform, above @ transform, atol=0).all(axis=1)
        weights.append(np.tile(below * is_shared[:, None], (count // classes // len(below), 1)))
    is_end = np.isin(np.arange(classes), [0, classes - 1])
    return np.concatenate(weights), is_end.repeat(count // classes)
