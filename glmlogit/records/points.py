"""A model as points to add up, for a nomogram or a table."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.outcomes import BinaryOutcome
from glmlogit.records.effects import Predictor, Setting


class Axis(NamedTuple):
    """The points for some values of a predictor, `within` one setting of any that modify it."""

    predictor: Predictor
    within: Setting
    values: list[Hashable]
    points: Array


class Points(NamedTuple):
    """The axes, and how their total becomes a risk.

    Attributes
    ----------
    origin, per_point
        The linear predictor at no points, and what each point adds to it.
    most
        The highest total that is worth showing.
    risks, totals
        Round risks, and the total that gives each.
    needs_decimal
        Whether one point changes the risk so much that whole points would be too coarse.
    """

    outcome: BinaryOutcome
    axes: list[Axis]
    origin: float
    per_point: float
    most: float
    risks: Array
    totals: Array
    needs_decimal: bool
