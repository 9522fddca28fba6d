"""What a fit with random effects says of its groups."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from glmlogit.blocks.matrix import Array


class Components(NamedTuple):
    """The 95% limits of each SD and any correlation, and the test of the last variance."""

    limits: Array
    statistic: float
    p_value: float


class GroupEffects(NamedTuple):
    """Each group's likeliest effects, for a slope's column as the family scales it.

    Attributes
    ----------
    covariances
        Those of the true effects around them, if the parameters were known.
    jacobians
        Their derivatives by the working parameters.
    """

    ids: pd.Index
    effects: Array
    covariances: Array
    jacobians: Array
