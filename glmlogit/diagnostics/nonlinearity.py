"""A screen for non-linearity in a large fit: score tests of all its variables, from one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, overlay
from glmlogit.blocks.source import add
from glmlogit.data.columns import Columns
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimands.values import distribution
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.base import Sums

KNOTS = (1 / 3, 2 / 3)
ROWS_AT_ONCE = 2**14
# A hinge with this share of its information, or less, left after the model's columns adds nothing.
REDUNDANT = 1e-9


def _sums(
    estimate: Estimate, knots: dict[str, Array], start: Array, piece: tuple[Columns, Block]
) -> Sums:
    """Evaluate the fit's likelihood with a hinge at each knot added to its design."""
    values = {name: piece[0][name].values for name in knots}
    found: list[Sums] = []
    first = 0
    for block in piece[1].split(ROWS_AT_ONCE):
        rows, first = slice(first, first + len(block)), first + len(block)
        hinges = np.concatenate([(values[n][rows] - k[:, None]).clip(0) for n, k in knots.items()])
        working = to_working(estimate.family, estimate.coordinates.basis, block)
        old, width = working.matrix.width, working.matrix.width + len(hinges)
        added = Matrix(hinges, np.arange(old, width), (), width)
        matrix = overlay([working.matrix.moved(np.arange(old), width), added])
        sums = estimate.family.evaluate(replace(working, matrix=matrix), start, True)
        found = [reduce(add, found, sums)]
    return found[0]


def screen_nonlinearity(fit: Fit, names: Sequence[str]) -> dict[str, float]:
    """Return each variable's p-value for a change of slope at its tertiles, by Rao's test.

    It takes rows to be independent, so it only chooses which variables get a proper test.
    """
    dataset, estimate = need(fit.dataset, "A test of linearity"), fit.estimate
    knots = {
        name: distribution(fit, find_predictors(fit).columns[name]).quantiles(KNOTS)
        for name in names
    }
    old = estimate.coordinates.basis.width
    width = old + len(KNOTS) * len(names)
    start = estimate.family.lift(np.eye(width, old)) @ estimate.working
    _, score, information = dataset.pieces.reduce(partial(_sums, estimate, knots, start))
    assert information is not None
    owners, tests = (estimate.family.columns(width) - old) // len(KNOTS), {}
    for k, name in enumerate(names):
        own, cross = (
            information[owners == k][:, owners == k],
            information[owners == k][:, owners < 0],
        )
        # A knot at the variable's lowest value adds nothing to its straight line.
        values, vectors = np.linalg.eigh(own - cross @ estimate.covariance @ cross.T)
        kept = values > REDUNDANT * np.trace(own)
        efficient = score[owners == k] - cross @ estimate.covariance @ score[owners < 0]
        statistic = (efficient @ vectors[:, kept]) ** 2 @ (1 / values[kept])
        tests[name] = float(special.chdtrc(kept.sum(), statistic)) if kept.any() else 0.0
    return tests
