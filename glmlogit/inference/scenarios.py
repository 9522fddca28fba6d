"""Rows in which chosen variables are set to chosen values."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, clean_label
from glmlogit.data.dataset import Dataset
from glmlogit.data.describe import discrete_levels, distribution
from glmlogit.data.design.factors import find_level
from glmlogit.data.design.schema import Variable
from glmlogit.errors import OptionError


def as_list(values: Any) -> list[Any]:
    """Accept one value for several."""
    return list(values) if np.ndim(values) or isinstance(values, range) else [values]


def checked_values(dataset: Dataset, name: str, values: Any) -> list[Hashable]:
    """Return the levels or numbers that a user means for a predictor."""
    variable, levels = dataset.recipe.schema.variables[name], discrete_levels(dataset, name)
    if not as_list(values):
        raise OptionError(f"Give at least one value of {name!r}.")
    numeric = variable.kind == "number" and levels in (None, (0, 1))
    if levels is not None and not numeric:
        return [levels[find_level(name, value, levels)] for value in as_list(values)]
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in as_list(values)):
        raise OptionError(f"{name!r} is a number, so it cannot be set to {values!r}.")
    return [clean_label(value) for value in as_list(values)]


def typical_value(dataset: Dataset, name: str) -> Hashable:
    """Return a predictor's reference level, or its median."""
    levels = discrete_levels(dataset, name)
    return levels[0] if levels else clean_label(distribution(dataset, name).quantiles([0.5])[0])


def column_of(variable: Variable, values: Sequence[Any]) -> Column:
    """Return these values as a column of the variable's type."""
    if variable.levels is None:
        return Column(variable.kind, np.array(values, float))
    position = {level: k for k, level in enumerate(variable.levels)}
    codes: Array = np.array([position[value] for value in values], np.intp)
    return Column(variable.kind, codes, variable.levels, variable.ordered)


def made_up_rows(dataset: Dataset, settings: Sequence[Mapping[str, Any]]) -> Columns:
    """Return a row for each setting; the variables that they leave out are at typical values."""
    columns = {}
    for name, variable in dataset.recipe.schema.variables.items():
        if name in settings[0]:
            columns[name] = column_of(variable, [setting[name] for setting in settings])
        else:
            columns[name] = column_of(variable, [typical_value(dataset, name)] * len(settings))
    return Columns(columns, pd.RangeIndex(len(settings)))
