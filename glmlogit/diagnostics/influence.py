"""Residuals, leverage, Cook's distance and DFBETAs by row (Pregibon, 1981)."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.engine.estimate import Estimate, Solution
from glmlogit.engine.linalg import dense
from glmlogit.families.base import Family
from glmlogit.families.binary import linear_predictor, pointwise
from glmlogit.families.conditional import Conditional
from glmlogit.inference.fitted import Fit
from glmlogit.inference.prediction import probabilities

# Central differences over this share of a standard error are good to about nine digits.
STEP = 1e-4
# A row with leverage this near 1 is fitted exactly, and its scaled figures are 0/0.
EXACT = 1e-10


def fitted_blocks(solution: Solution) -> Source[Block]:
    """Return the working rows of the model that was maximised: under separation, its limit."""
    return (solution.likelihood if solution.firth else solution.supremum.limit.likelihood).blocks


def traced_leverage(family: Family, parameters: Array, covariance: Array, block: Block) -> Array:
    """Return tr(V I) for the information I of each unit at weight 1.

    A family gives only the sum of the units' information, so this differences their scores.
    """
    values, vectors = np.linalg.eigh(covariance)
    total = np.zeros(len(block.set_starts()))
    for axis in (vectors * np.sqrt(values.clip(0))).T:
        for side in (-1, 1):
            scores = family.scores(block, parameters + side * STEP * axis).matrix
            total -= side * scores.times(axis) / (2 * STEP)
    return total.clip(0)


def _binary(estimate: Estimate, covariance: Array, toward: Array, block: Block) -> dict[str, Array]:
    """Follow R's glm, which drops a whole row of counts and steps by its deviance residual."""
    share, predictor = block.response, linear_predictor(block, estimate.working)
    _, residual, variance = pointwise(block, predictor)
    losses = share * np.logaddexp(0, -predictor) + (1 - share) * np.logaddexp(0, predictor)
    squares = 2 * block.weighted(losses + xlogy(share, share) + xlogy(1 - share, 1 - share))
    deviance = np.sign(residual) * np.sqrt(squares.clip(0))
    pearson = np.where(residual == 0, 0, residual * np.sqrt(block.weighted(1 / variance)))
    leverage = block.weighted(variance) * block.matrix.quadratic(covariance)
    rest = np.where(leverage < 1 - EXACT, 1 - leverage, np.nan)
    step = np.sqrt(block.weighted(variance)) * deviance / rest
    return {
        "fitted": expit(predictor),
        "residual": residual,
        "pearson_residual": pearson,
        "deviance_residual": deviance,
        "standardized_residual": deviance / np.sqrt(rest),
        "studentized_residual": np.sign(residual)
        * np.sqrt(deviance**2 + leverage * pearson**2 / rest),
        "leverage": leverage.clip(0, 1),
        "cooks_distance": (pearson / rest) ** 2 * leverage / len(estimate.working),
        "changes": block.matrix.times(toward) * step,
    }


def _by_scores(
    estimate: Estimate, covariance: Array, toward: Array, block: Block
) -> dict[str, Array]:
    """Take first-order figures from each unit's score. The rows of a matched set share theirs."""
    scores, units = estimate.family.scores(block, estimate.working)
    weights = units.weighted(np.ones(len(units)))
    figures = {
        "leverage": weights * traced_leverage(estimate.family, estimate.working, covariance, block),
        "cooks_distance": weights**2 * scores.quadratic(covariance) / len(estimate.working),
        "changes": scores.times(toward) * weights,
    }
    if block.groups is None:
        return figures
    sizes = np.diff(block.set_starts(), append=len(block))
    residual = Conditional().residuals(block, estimate.working)[1]
    chance = block.response - residual
    scaled = residual * np.sqrt(block.weighted(1 / (chance * (1 - chance))))
    return {
        "fitted": chance,
        "residual": residual,
        "pearson_residual": np.where(residual == 0, 0, scaled),
        **{name: np.repeat(values, sizes, axis=-1) for name, values in figures.items()},
    }


def _figures(estimate: Estimate, toward: Array, block: Block) -> list[dict[str, Array]]:
    assert estimate.inverse_information is not None
    scalar = (
        estimate.family.leverage(
            block.take(slice(0, 1)), estimate.working, estimate.inverse_information
        )
        is not None
    )
    return [
        (_binary if scalar else _by_scores)(estimate, estimate.inverse_information, toward, block)
    ]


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


def row_figures(fit: Fit, *, changes: bool) -> dict[str, Array]:
    """Return the diagnostics in the order of the block; "changes" has a row per parameter."""
    purpose, estimate = "influence()", fit.estimate
    block = fit.need_data(purpose).in_memory(purpose)[1]
    fit.need_covariance(purpose)
    assert fit.solution is not None and estimate.inverse_information is not None
    toward = dense(estimate.coordinates.transform @ estimate.inverse_information)[
        : None if changes else 0
    ]
    pieces = fitted_blocks(fit.solution).reduce(partial(_figures, estimate, toward))
    figures = {name: np.concatenate([p.pop(name) for p in pieces], -1) for name in [*pieces[0]]}
    with np.errstate(all="ignore"):
        return figures if "fitted" in figures else _class_residuals(estimate, block) | figures


def influence(fit: Fit) -> pd.DataFrame:
    """Tabulate the diagnostics of each row, under the caller's index."""
    figures, estimate = row_figures(fit, changes=True), fit.estimate
    rows = fit.need_data("influence()").in_memory("influence()")[0]
    changes, transform = figures.pop("changes"), dense(estimate.coordinates.transform)
    changes[~np.isfinite(estimate.values)] = np.nan
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.einsum("ij,ij->i", transform @ estimate.inverse_information, transform))
        scaled = changes / errors[:, None] / _deleted_deviation(figures, len(estimate.working))
    labels = [parameter.label for parameter in fit.layout.parameters]
    names = [*figures, *(f"{kind}_{label}" for kind in ("dfbeta", "dfbetas") for label in labels)]
    values = rows.spread(np.vstack([*figures.values(), changes, scaled]))
    return pd.DataFrame(values.T, rows.index.copy(), names, copy=False)
