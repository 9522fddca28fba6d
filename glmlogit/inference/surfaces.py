"""Predictions over a grid of some predictors, with the others at typical values."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.dataset import Dataset
from glmlogit.data.describe import check_variable
from glmlogit.errors import NotDefinedError, OptionError, check_fraction
from glmlogit.inference.fitted import Fit
from glmlogit.inference.prediction import intervals, probabilities
from glmlogit.inference.scenarios import checked_values, column_of, typical_value


def held_values(
    dataset: Dataset, varied: Sequence[str], at: Mapping[str, Any]
) -> dict[str, Hashable]:
    """Return where each other variable is held: as asked, or at its reference or median."""
    schema = dataset.recipe.schema
    asked = {check_variable(schema, name): value for name, value in at.items()}
    if any(name in varied or np.ndim(value) for name, value in asked.items()):
        raise OptionError("at= holds variables that are not drawn, each at one value.")
    return {
        name: checked_values(dataset, name, asked[name])[0]
        if name in asked
        else typical_value(dataset, name)
        for name in schema.variables
        if name not in varied
    }


def _offset_sum(block: Block) -> float:
    return 0.0 if block.offset is None else float(block.weighted(block.offset).sum())


def _grid(fit: Fit, varied: Mapping[str, Sequence[Any]], held: Mapping[str, Hashable]) -> Block:
    dataset, recipe = fit.need_data("This plot"), fit.recipe
    if recipe.roles.groups is not None:
        raise NotDefinedError(
            "Matching removes each set's baseline risk, so a conditional model has no probability "
            "to draw. Use plot.effect(), which draws its odds ratios."
        )
    size, variables = len(next(iter(varied.values()))), recipe.schema.variables
    columns = {name: column_of(variables[name], values) for name, values in varied.items()}
    for name, value in held.items():
        columns[name] = column_of(variables[name], [value]).take(np.zeros(size, int))
    block = recipe.predictors(Columns(columns, pd.RangeIndex(size)))
    if recipe.roles.offset is None:
        return block
    if recipe.roles.offset in columns:
        return replace(block, offset=columns[recipe.roles.offset].values)
    mean = dataset.source.reduce(_offset_sum) / dataset.census.totals.sum()
    return replace(block, offset=np.full(size, mean))


def surface(fit: Fit, varied: Mapping[str, Sequence[Any]], held: Mapping[str, Hashable]) -> Array:
    """Return a row of probabilities for each predicted class. An offset is at its mean."""
    with np.errstate(all="ignore"):
        return probabilities(fit.estimate, _grid(fit, varied, held)).values


def banded_surface(
    fit: Fit, varied: Mapping[str, Sequence[Any]], held: Mapping[str, Hashable], alpha: float
) -> Array:
    """Return, by class, the probabilities and their two limits, which are NaN under a penalty."""
    check_fraction("alpha", alpha)
    if fit.covariance is None:
        values = surface(fit, varied, held)
        return np.stack([values, values * np.nan, values * np.nan], axis=1)
    with np.errstate(all="ignore"):
        found = intervals(fit, fit.covariance.critical(alpha), _grid(fit, varied, held))
    return found.values.reshape(-1, 4, found.values.shape[-1])[:, [0, 2, 3]]
