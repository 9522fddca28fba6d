"""Slow, plain versions of some statistics, which share no code with the package."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

LIMITS = ["conf_low", "conf_high"]


def derivative(function, at, step=1e-5):
    """Return central differences, with a last axis for the entries of `at`."""
    moves = step * np.eye(len(at))
    differences = [np.subtract(function(at + move), function(at - move)) for move in moves]
    return np.stack(differences, axis=-1) / (2 * step)


def interval(estimate, error, df=np.inf, alpha=0.05):
    """Return t limits along a last axis."""
    margin = stats.t.isf(alpha / 2, df) * error
    return np.stack([estimate - margin, estimate + margin], axis=-1)


def logistic_fit(design, y, weights, offset=0.0):
    """Return the weighted maximum-likelihood coefficients, by Newton's method."""
    beta = np.zeros(design.shape[1])
    for _ in range(50):
        risk = expit(design @ beta + offset)
        information = design.T * (weights * risk * (1 - risk)) @ design
        step = np.linalg.solve(information, design.T @ (weights * (y - risk)))
        beta += step
        if np.abs(step).max() < 1e-10:
            return beta
    raise AssertionError("Newton's method did not converge.")


def linearised(statistic, frame, sampling_weights=None, strata=None, cluster=None):
    """Return a function of the rows' weights, its covariance under a design, and the df.

    A unit's influence is the derivative by a factor on the weights of all its rows. Without a
    design, the sum of their squares is the infinitesimal jackknife.
    """
    weights = frame[sampling_weights].to_numpy() if sampling_weights else np.ones(len(frame))
    units = pd.factorize(frame[cluster])[0] if cluster else np.arange(len(frame))
    influence = derivative(lambda by: statistic(weights * by[units]), np.ones(units.max() + 1))
    if not (sampling_weights or cluster):
        return statistic(weights), influence @ influence.T, np.inf
    layers = frame[strata].groupby(units).first() if strata else np.zeros(units.max() + 1)
    parts = [influence[:, layers == layer] for layer in np.unique(layers)]
    covariance = sum(part.shape[1] * np.atleast_2d(np.cov(part)) for part in parts)
    return statistic(weights), covariance, len(layers) - len(parts)
