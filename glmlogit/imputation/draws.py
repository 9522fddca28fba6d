"""Drawing one variable's missing values, given the rest. Each draw names an observed row to copy.

Parameters are drawn too, or the imputations would be too alike (Rubin, 1987).
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import MemorySource
from glmlogit.engine.basis import Basis
from glmlogit.engine.linalg import Curvature
from glmlogit.engine.newton import Settings, newton
from glmlogit.engine.objective import Likelihood
from glmlogit.families.base import Family
from glmlogit.families.binary import Binary

# A missing value is copied from one of this many observed rows with the nearest predictions.
DONORS = 5
# The ridge of the linear model, in observations: just enough for collinear columns.
RIDGE = 1e-4
# A draw's own error is about 1 standard error, so the estimate need not be exact.
ROUGHLY = Settings(max_iter=25, tol=1e-2)


def predicted_means(
    known: Array, values: Array, unknown: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """Predict observed rows by least squares, and missing ones by a draw from its posterior.

    The designs have a row for each column. This is matching of type 1 (Morris et al., 2014).
    """
    curvature = Curvature(known @ known.T + RIDGE * np.eye(len(known)))
    centred = values - values.mean()
    estimate = curvature.solve(known @ centred)
    fitted = estimate @ known
    spread = np.sqrt(
        ((centred - fitted) ** 2).sum() / random.chisquare(max(len(values) - len(known), 1))
    )
    return fitted, (estimate + spread * _noise(curvature, random)) @ unknown


def _noise(curvature: Curvature, random: np.random.Generator) -> Array:
    """Draw from the normal distribution whose precision is the curvature's matrix."""
    standard = random.standard_normal(len(curvature.factor))
    return np.asarray(
        linalg.solve_triangular(
            curvature.factor, standard, trans="T", lower=True, check_finite=False
        )
    )


def matched(fitted: Array, wanted: Array, random: np.random.Generator) -> Array:
    """Choose for each wanted prediction one of the observed rows that are nearest to it."""
    order = np.argsort(fitted)
    ordered, count = fitted[order], min(DONORS, len(order))
    # The nearest are `count` neighbours in that order. They move up past each midpoint of two ends.
    starts = np.searchsorted((ordered[: len(order) - count] + ordered[count:]) / 2, wanted)
    chosen = ordered[starts + random.integers(count, size=len(wanted))]
    # Rows with one prediction are all equally near, and are drawn by the Bayesian bootstrap.
    running = np.append(0, np.cumsum(random.exponential(size=len(order))))
    low, high = (np.searchsorted(ordered, chosen, side) for side in ("left", "right"))
    places = np.searchsorted(running, random.uniform(running[low], running[high]), "right") - 1
    return np.asarray(order[places.clip(low, high - 1)])


def drawn_classes(
    family: Family,
    known: Array,
    classes: Array,
    unknown: Array,
    start: Array | None,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """Draw each missing row's class from a model with drawn parameters; also return its estimate.

    The model is fitted with a few made-up rows of every class around the mean row (White, Daniel
    and Royston, 2010). Under separation, its estimates and their variance are then still finite.
    """
    width, count = len(known), family.n_classes
    steps = np.hstack([np.eye(width)[:, 1:], -np.eye(width)[:, 1:], np.zeros((width, 1))])
    made_up = np.tile(known.mean(axis=1, keepdims=True) + steps, count)
    weights = np.append(np.ones(len(classes)), np.full(made_up.shape[1], width / made_up.shape[1]))
    response = np.append(classes, np.repeat(np.arange(count), steps.shape[1]))
    # A binary response is a share, and any other is a code.
    response = response.astype(float if isinstance(family, Binary) else int)
    block = Block(Matrix.of(np.hstack([known, made_up]).T), response, weights)
    likelihood = Likelihood(family, MemorySource.of(block), Basis.identity(width))
    start = family.start(family.totals(block), width, True) if start is None else start
    run = newton(likelihood, start, ROUGHLY, bounded=True)
    drawn = run.parameters + _noise(run.curvature, random)
    rows = Block(Matrix.of(unknown.T), np.zeros(unknown.shape[1], int))
    # Drawn cutpoints may cross. The chances are then still positive, and are scaled to add to 1.
    running = family.class_probabilities(
        rows, np.array([one.predictor(drawn) for one in family.predictors(rows)])
    ).cumsum(axis=0)
    return np.asarray(
        (running[:-1] < random.random(len(rows)) * running[-1]).sum(axis=0)
    ), run.parameters
