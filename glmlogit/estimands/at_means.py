"""Predictions for one made-up row in each group: that of the mean covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.columns import Column, Columns
from glmlogit.estimands.averages import Averages, Averaging, Averand, Changed, in_stretches
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimators.fit import Fit


def at_means(fit: Fit, averaging: Averaging, averands: Sequence[Averand]) -> Averages:
    """Predict with numbers at their means, before any curve, and factors at their shares."""
    pieces = in_stretches(fit.population)
    sizes, factors = pieces.reduce(averaging.sizes), fit.recipe.schema.factors
    names = [
        name
        for name, predictor in find_predictors(fit).columns.items()
        if not predictor.levels
        and not any(factors[factor.name].shape.jumps for factor in predictor.expressions)
    ]
    sums = pieces.reduce(partial(_column_sums, averaging, names))
    means, found = dict(zip(names, np.nan_to_num(sums / sizes), strict=True)), []
    for averand in averands:
        designs = pieces.reduce(partial(_design_sums, averaging, averand, means)) / sizes[:, None]
        changes = [_mean_rows(own, fit.recipe.schema.width) for own in designs]
        found.append(averaging.summed(changes, changes[0].block, np.eye(len(sizes))))
    return Averages(found, None)


def _mean_rows(means: Array, width: int) -> Changed:
    """Make a row for each group from the means of `_design_sums`."""
    offset, factors, design, random = np.split(means, [1, 2, 2 + width], axis=1)
    block = Block(Matrix.of(design), np.zeros(len(means), int), offset=offset[:, 0], random=random)
    return Changed(block, factors[:, 0])


def _column_sums(averaging: Averaging, names: list[str], piece: tuple[Columns, Block]) -> Array:
    values = np.array([piece[0][name].values for name in names], float).reshape(
        len(names), len(piece[1])
    )
    return np.asarray(values @ averaging.weights(piece).T)


def _design_sums(
    averaging: Averaging, averand: Averand, means: Mapping[str, Array], piece: tuple[Columns, Block]
) -> Array:
    """Sum the offset, the factor, the design row and any random columns, by change and group."""
    weights, (rows, block) = averaging.weights(piece), piece
    rows = rows.assign(
        {name: Column("number", own[weights.argmax(axis=0)]) for name, own in means.items()}
    )
    ones, found = np.ones(len(block)), []
    for changed, factors in averand(averaging.recipe, rows, block):
        offset = 0 if changed.offset is None else changed.offset
        found.append(
            np.column_stack(
                [
                    weights @ (offset * ones),
                    weights @ (factors * ones),
                    changed.matrix.transposed_times(weights),
                    *([] if changed.random is None else [weights @ changed.random]),
                ]
            )
        )
    return np.array(found)
