"""The logistic regression of what happened on the predicted log-odds (Cox, 1958)."""

import numpy as np
from scipy.special import expit

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import MemorySource
from glmlogit.engine.batch import fit_many
from glmlogit.engine.estimate import Problem
from glmlogit.engine.newton import Settings
from glmlogit.estimators.maximum import Maximum
from glmlogit.evaluation.forecast import Forecast
from glmlogit.evaluation.ranking import TIED
from glmlogit.families.binary import Binary


def calibration_intercept(forecast: Forecast) -> Array:
    """Return the shift of the log-odds that makes the predictions right on average, or NaN."""
    log_odds, usable = _finite(forecast)
    found = _fit(np.ones((1, log_odds.shape[-1])), forecast.tallies, np.zeros(1), log_odds, usable)
    return found[..., 0]


def calibration_line(forecast: Forecast) -> tuple[Array, Array]:
    """Return the intercept and slope of the observed on the predicted log-odds, or NaN."""
    log_odds, usable = _finite(forecast)
    centre = np.average(log_odds, -1, forecast.weights)
    centred = log_odds - centre[..., None]
    spread = np.sqrt(np.average(centred**2, -1, forecast.weights))
    usable, spread = usable & (spread > TIED), np.maximum(spread, TIED)
    columns = np.stack([np.ones_like(centred), centred / spread[..., None]], -2)
    start = np.stack([centre, spread], -1)
    found = _fit(columns, forecast.tallies, start, np.zeros(1), usable)
    slope = found[..., 1] / spread
    return found[..., 0] - slope * centre, slope


def _finite(forecast: Forecast) -> tuple[Array, Array]:
    """Return log-odds that are safe to compute with, and the forecasts that they are true for."""
    finite = np.isfinite(forecast.log_odds)
    usable = (finite | (forecast.weights == 0)).all(axis=-1) & forecast.totals.all(axis=0)
    return np.where(finite, forecast.log_odds, 0), usable


def _fit(columns: Array, tallies: Array, start: Array, offset: Array, usable: Array) -> Array:
    estimates, proven = fit_many(columns, tallies, start, offset)
    columns = np.broadcast_to(columns, (*proven.shape, *columns.shape[-2:]))
    offset = np.broadcast_to(offset, tallies.shape[1:])
    for index in map(tuple, np.argwhere(usable & ~proven)):
        estimates[index] = _fit_one(columns[index], tallies[:, *index], offset[index])
    return np.where(usable[..., None], estimates, np.nan)


def _fit_one(columns: Array, tallies: Array, offset: Array) -> Array:
    weights = tallies.sum(axis=0)
    block = Block(Matrix.of(columns.T), tallies[1] / weights, weights, offset=offset)
    block = block.take(np.flatnonzero(weights))
    source, totals = MemorySource.of(block), tallies.sum(axis=-1)
    problem = Problem(Binary(), source, block.matrix.extent(), True, totals, True)
    estimate = Maximum.find(problem, Settings()).estimate
    exists = estimate.converged and np.isfinite(estimate.values).all()
    return estimate.values if exists else np.full(len(columns), np.nan)


def influence(forecast: Forecast, intercept: float, slope: float | None) -> tuple[Array, float]:
    """Return the rows' influence on the slope, or else the intercept, and its model variance."""
    fitted = expit(intercept + (1 if slope is None else slope) * forecast.log_odds)
    variances = forecast.weights * fitted * (1 - fitted)
    lever = np.ones_like(fitted)
    if slope is not None:
        lever = forecast.log_odds - variances @ forecast.log_odds / variances.sum()
    variance = 1 / (variances @ lever**2)
    return np.array([-fitted, 1 - fitted]) * (lever * variance), float(variance)


def slope_beside(offset: Array, log_odds: Array, tallies: Array) -> Array:
    """Return each resample's calibration slope, with the offset's coefficient fixed at 1."""
    own = log_odds - offset
    own = own - own.mean(axis=-1, keepdims=True)
    spread = np.maximum(own.std(axis=-1), TIED)
    columns = np.stack([np.ones_like(own), own / spread[:, None]], -2)
    start = np.stack([(log_odds - offset).mean(axis=-1), spread], -1)
    tallies = np.broadcast_to(tallies, (2, *own.shape))
    return np.asarray(_fit(columns, tallies, start, offset, spread > TIED)[:, 1] / spread)
