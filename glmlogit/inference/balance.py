"""How alike propensity weights make the groups, and what they cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column
from glmlogit.data.design.factors import find_level
from glmlogit.data.design.shapes import Shape
from glmlogit.data.sample import Variables, holds_codes, may_identify
from glmlogit.errors import NotDefinedError
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.weighting import EXPOSURE, WeightedFit, confounder_key, weighted_fits
from glmlogit.inference.characteristics import characteristics, pooled_characteristics
from glmlogit.records.characteristics import Balance, Characteristics, PropensityScores

BARS = 25


def _needed(fit: Fit, purpose: str) -> list[WeightedFit]:
    need(fit.dataset, purpose)
    if not (fits := weighted_fits(fit)):
        raise NotDefinedError(
            f"{purpose} shows what propensity weights do, and this fit has none. Pass "
            "propensity= to the model, or use describe(by=)."
        )
    return fits


def balance(fit: Fit) -> Balance:
    """Describe the covariates of both models by exposure, before and after weighting."""
    fits = _needed(fit, "balance()")
    before, after = (
        pooled_characteristics([_described(one, weighted) for one in fits])
        for weighted in (False, True)
    )
    sizes = np.mean([effective_sizes(one) for one in fits], axis=0)
    return Balance(before, after, sizes, fits[0].steps[0])


def effective_sizes(fit: WeightedFit) -> Array:
    """Return Kish's effective size of each exposure's group, before weighting and after."""
    weights, block = fit.weights, fit.weights.block
    factors = np.array([np.ones(len(block)), weights.factors])
    totals = block.weighted(factors) @ weights.exposures.T
    return np.asarray(totals**2 / (factors**2 * block.squared_weights() @ weights.exposures.T))


def _described(fit: WeightedFit, weighted: bool) -> Characteristics:
    rows, exposure = (
        need(fit.dataset, "balance()").in_memory("balance()")[0].columns,
        fit.weights.propensity.recipe,
    )
    block, outcome = fit.weights.block, exposure.outcome
    columns = {name: rows[confounder_key(name)] for name in exposure.schema.variables}
    own = set(exposure.schema.formula.response.columns)
    columns |= {name: rows[name] for name in fit.recipe.schema.variables if name not in own}
    factors = (f for recipe in (exposure, fit.recipe) for f in recipe.schema.factors.values())
    coded = {f.expression.columns[0] for f in factors if f.shape is Shape.CODED}
    kinds = {
        name: "levels" if name in coded or holds_codes(column, ()) else "mean"
        for name, column in columns.items()
    }
    private = [
        n
        for n in kinds
        if kinds[n] == "levels" and may_identify(columns[n].labelled(), block.counts)
    ]
    columns[outcome.name] = Column(
        "category", rows[EXPOSURE].values.astype(np.intp), outcome.levels
    )
    if weighted:
        block = replace(block, weights=block.weighted(fit.weights.factors))
    shown = {name: kind for name, kind in kinds.items() if name not in private}
    found = characteristics(
        Variables(columns, block, None, fit.recipe.roles), shown, outcome.name, False, False
    )
    return found._replace(identifiers=tuple(private))


def propensity_scores(fit: Fit, level: Any) -> list[PropensityScores]:
    """Return the histograms for one exposure; by default the treatment, or else every class."""
    fits = _needed(fit, "plot.overlap()")
    outcome = fits[0].weights.propensity.recipe.outcome
    if level is not None:
        return [_scores(fits, find_level(outcome.name, level, outcome.levels))]
    count = len(outcome.levels)
    return [_scores(fits, code) for code in (range(count) if count > 2 else [1])]


def _scores(fits: Sequence[WeightedFit], code: int) -> PropensityScores:
    """Return each group's histogram of the chance of one exposure, before and after weighting."""
    outcome = fits[0].weights.propensity.recipe.outcome
    edges, heights = np.linspace(0, 1, BARS + 1), np.zeros((2, len(outcome.levels), BARS))
    for weights in (one.weights for one in fits):
        for stage, factors in zip(heights, (1.0, weights.factors), strict=True):
            for row, members in zip(
                stage, weights.block.weighted(weights.exposures * factors), strict=True
            ):
                row += np.histogram(weights.chances[code], edges, weights=members)[0]
    return PropensityScores(
        outcome.name,
        outcome.levels,
        outcome.levels[code],
        edges,
        heights / heights.sum(axis=2, keepdims=True),
    )
