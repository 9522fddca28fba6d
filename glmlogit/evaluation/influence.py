"""Residuals, leverage, Cook's distance and DFBETAs by row (Pregibon, 1981)."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.engine.linalg import dense
from glmlogit.families.base import Family
from glmlogit.families.binary import linear_predictor, pointwise
from glmlogit.families.conditional import Conditional
from glmlogit.fitting import Fit, Solution
from glmlogit.inference.fitted import Fitted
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


def _binary(fit: Fit, covariance: Array, toward: Array, block: Block) -> dict[str, Array]:
    """Follow R's glm, which drops a whole row of counts and steps by its deviance residual."""
    share, predictor = block.response, linear_predictor(block, fit.working)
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
        "cooks_distance": (pearson / rest) ** 2 * leverage / len(fit.working),
        "changes": block.matrix.times(toward) * step,
    }


def _by_scores(fit: Fit, covariance: Array, toward: Array, block: Block) -> dict[str, Array]:
    """Take first-order figures from each unit's score. The rows of a matched set share theirs."""
    scores, units = fit.family.scores(block, fit.working)
    weights = units.weighted(np.ones(len(units)))
    figures = {
        "leverage": weights * traced_leverage(fit.family, fit.working, covariance, block),
        "cooks_distance": weights**2 * scores.quadratic(covariance) / len(fit.working),
        "changes": scores.times(toward) * weights,
    }
    if block.groups is None:
        return figures
    sizes = np.diff(block.set_starts(), append=len(block))
    residual = Conditional().residuals(block, fit.working)[1]
    chance = block.response - residual
    scaled = residual * np.sqrt(block.weighted(1 / (chance * (1 - chance))))
    return {
        "fitted": chance,
        "residual": residual,
        "pearson_residual": np.where(residual == 0, 0, scaled),
        **{name: np.repeat(values, sizes, axis=-1) for name, values in figures.items()},
    }


def _figures(fit: Fit, toward: Array, block: Block) -> list[dict[str, Array]]:
    assert fit.covariance is not None
    scalar = fit.family.leverage(block.take(slice(0, 1)), fit.working, fit.covariance) is not None
    return [(_binary if scalar else _by_scores)(fit, fit.covariance, toward, block)]


def _class_residuals(fit: Fit, block: Block) -> dict[str, Array]:
    """Measure how far each row's own class falls short of certainty; that has no sign."""
    chance = probabilities(fit, block).values[block.response, np.arange(len(block))]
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


def row_figures(fitted: Fitted, *, changes: bool) -> dict[str, Array]:
    """Return the diagnostics in the order of the block; "changes" has a row per parameter."""
    purpose, fit = "influence()", fitted.fit
    block = fitted.need_data(purpose).in_memory(purpose)[1]
    fitted.need_covariance(purpose)
    assert fitted.solution is not None and fit.covariance is not None
    toward = dense(fit.coordinates.transform @ fit.covariance)[: None if changes else 0]
    pieces = fitted_blocks(fitted.solution).reduce(partial(_figures, fit, toward))
    figures = {name: np.concatenate([p.pop(name) for p in pieces], -1) for name in [*pieces[0]]}
    with np.errstate(all="ignore"):
        return figures if "fitted" in figures else _class_residuals(fit, block) | figures


def influence(fitted: Fitted) -> pd.DataFrame:
    """Tabulate the diagnostics of each row, under the caller's index."""
    figures, fit = row_figures(fitted, changes=True), fitted.fit
    rows = fitted.need_data("influence()").in_memory("influence()")[0]
    changes, transform = figures.pop("changes"), dense(fit.coordinates.transform)
    changes[~np.isfinite(fit.estimates)] = np.nan
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.einsum("ij,ij->i", transform @ fit.covariance, transform))
        scaled = changes / errors[:, None] / _deleted_deviation(figures, len(fit.working))
    labels = [parameter.label for parameter in fitted.layout.parameters]
    names = [*figures, *(f"{kind}_{label}" for kind in ("dfbeta", "dfbetas") for label in labels)]
    values = rows.spread(np.vstack([*figures.values(), changes, scaled]))
    return pd.DataFrame(values.T, rows.index.copy(), names, copy=False)
