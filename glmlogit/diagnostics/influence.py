"""Residuals, leverage, Cook's distance and DFBETAs by row (Pregibon, 1981)."""

from collections import Counter
from collections.abc import Sequence
from functools import singledispatch

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.roles import role_key
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.linalg import dense
from glmlogit.errors import OptionError, suggestion
from glmlogit.estimands.predictions import probabilities
from glmlogit.estimands.values import as_list
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.base import Family
from glmlogit.families.binary import Binary, linear_predictor
from glmlogit.families.conditional import Conditional
from glmlogit.records.figures import InfluencePoints

# A row with leverage this near 1 is fitted exactly, and its scaled figures are 0/0.
EXACT = 1e-10
# In a model of over MANY parameters, a term of over WIDE gets its changes only on request.
MANY, WIDE = 100, 20


@singledispatch
def _row_figures(
    family: Family, estimate: Estimate, toward: Array, block: Block
) -> dict[str, Array]:
    """Return the diagnostics of a block of working rows: by default, first-order ones."""
    return _by_scores(family, estimate, toward, block)


@_row_figures.register
def _binary(family: Binary, estimate: Estimate, toward: Array, block: Block) -> dict[str, Array]:
    """Follow R's glm, which drops a whole row of counts and steps by its deviance residual."""
    working, covariance = estimate.working, estimate.covariance
    predictor = linear_predictor(block, working)
    residual, variance, losses = family.residual_terms(block, predictor)
    deviance = np.sign(residual) * np.sqrt(2 * block.weighted(losses).clip(0))
    pearson = _pearson(block, residual, variance)
    information = block.weighted(family.terms(block, working)[2])
    leverage = information * block.matrix.quadratic(covariance)
    spare = np.where(leverage < 1 - EXACT, 1 - leverage, np.nan)
    return {
        "fitted": family.link.inverse(predictor),
        "residual": residual,
        "pearson_residual": pearson,
        "deviance_residual": deviance,
        "standardized_residual": deviance / np.sqrt(spare),
        "studentized_residual": np.sign(residual)
        * np.sqrt(deviance**2 + leverage * pearson**2 / spare),
        "leverage": leverage.clip(0, 1),
        "cooks_distance": (pearson / spare) ** 2 * leverage / len(working),
        "changes": block.matrix.times(toward) * np.sqrt(information) * deviance / spare,
    }


@_row_figures.register
def _matched(
    family: Conditional, estimate: Estimate, toward: Array, block: Block
) -> dict[str, Array]:
    """Give each row its own residual, and the influence of its whole set."""
    residual, sizes = (
        family.residuals(block, estimate.working)[1],
        np.diff(block.set_starts(), append=len(block)),
    )
    chance, figures = block.response - residual, _by_scores(family, estimate, toward, block)
    return {
        "fitted": chance,
        "residual": residual,
        "pearson_residual": _pearson(block, residual, chance * (1 - chance)),
        **{name: np.repeat(values, sizes, axis=-1) for name, values in figures.items()},
    }


def _pearson(block: Block, residual: Array, variance: Array) -> Array:
    return np.where(residual == 0, 0, residual * np.sqrt(block.weighted(1 / variance)))


def _by_scores(family: Family, estimate: Estimate, toward: Array, block: Block) -> dict[str, Array]:
    working, covariance = estimate.working, estimate.covariance
    scores, units = family.scores(block, working)
    weights = units.weighted(np.ones(len(units)))
    return {
        "leverage": weights * family.leverage(block, working, covariance),
        "cooks_distance": weights**2 * scores.quadratic(covariance) / len(working),
        "changes": scores.times(toward) * weights,
    }


def _class_residuals(estimate: Estimate, block: Block) -> dict[str, Array]:
    """Measure how far each row's own class falls short of certainty; that has no sign."""
    chance = probabilities(estimate, block).values[block.response, np.arange(len(block))]
    return {
        "fitted": chance,
        "residual": 1 - chance,
        "pearson_residual": np.sqrt(block.weighted((1 - chance) / chance)),
        "deviance_residual": np.sqrt(np.abs(2 * block.weighted(np.log(chance)))),
    }


def _deleted_deviation(figures: dict[str, Array], parameters: int) -> Array | float:
    """Return the residual deviation without each row, by which R's dfbetas() also divides."""
    if "standardized_residual" not in figures:
        return 1.0
    residuals, standardized = figures["deviance_residual"], figures["standardized_residual"]
    spare = len(residuals) - parameters - 1
    return np.asarray(np.sqrt((residuals @ residuals - standardized**2) / spare))


def row_figures(fit: Fit, chosen: Array) -> dict[str, Array]:
    """Return the diagnostics in the order of the block; "changes" has a row for each chosen."""
    purpose, estimate = "influence()", fit.estimate
    block = need(fit.dataset, purpose).in_memory(purpose)[1]
    blocks = need(fit.maximum, purpose).model.likelihood.blocks
    toward = dense(estimate.coordinates.transform[chosen]) @ estimate.covariance
    pieces = blocks.reduce(lambda piece: [_row_figures(estimate.family, estimate, toward, piece)])
    figures = {name: np.concatenate([p.pop(name) for p in pieces], -1) for name in [*pieces[0]]}
    with np.errstate(all="ignore"):
        return figures if "fitted" in figures else _class_residuals(estimate, block) | figures


def influence_points(fit: Fit) -> InfluencePoints:
    """Return what the influence plot draws. The rows of a matched set go by its name."""
    rows, block = need(fit.dataset, "plot.influence()").in_memory("plot.influence()")
    figures, labels = row_figures(fit, np.zeros(0, int)), rows.columns.index
    if block.groups is not None:
        sets = rows.columns[role_key("groups")]
        labels = np.array([f"set {level}" for level in sets.levels or ()])[sets.values]
    distance = np.nan_to_num(figures["cooks_distance"])
    return InfluencePoints(
        figures["leverage"], figures["pearson_residual"], distance, labels, block.groups
    )


def _chosen(fit: Fit, terms: str | Sequence[str] | None) -> Array:
    """Return the parameters of the terms or columns named; by default all, unless they are many."""
    parameters = fit.layout.parameters
    if terms is None:
        widths = Counter(one.term for one in parameters)
        return np.flatnonzero(
            [len(parameters) <= MANY or widths[one.term] <= WIDE for one in parameters]
        )
    known = [{one.term, one.name, *one.variables} for one in parameters]
    for name in set(as_list(terms)) - set().union(*known):
        raise OptionError(
            f"terms= names {name!r}, which is not in the model.{suggestion(name, fit.layout.terms)}"
        )
    return np.flatnonzero([not own.isdisjoint(as_list(terms)) for own in known])


def influence(fit: Fit, terms: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Tabulate the diagnostics of each row, under the caller's index."""
    figures, estimate = row_figures(fit, chosen := _chosen(fit, terms)), fit.estimate
    rows = need(fit.dataset, "influence()").in_memory("influence()")[0]
    changes, transform = figures.pop("changes"), dense(estimate.coordinates.transform[chosen])
    changes[~np.isfinite(estimate.values[chosen])] = np.nan
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.einsum("ij,ij->i", transform @ estimate.covariance, transform))
        scaled = changes / errors[:, None] / _deleted_deviation(figures, len(estimate.working))
    labels = [fit.layout.parameters[k].label for k in chosen]
    names = [*figures, *(f"{kind}_{label}" for kind in ("dfbeta", "dfbetas") for label in labels)]
    values = rows.spread(np.vstack([*figures.values(), changes, scaled]))
    return pd.DataFrame(values.T, rows.index.copy(), names, copy=False)
