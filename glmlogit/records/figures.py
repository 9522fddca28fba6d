"""The numbers behind each figure."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.layout import Parameter
from glmlogit.data.design.outcomes import BinaryOutcome
from glmlogit.records.effects import Predictor, Setting

# An estimate with its lower and upper limit.
Interval = tuple[float, float, float]


class EffectCurves(NamedTuple):
    """Probabilities, or odds ratios against `versus`, along one variable.

    Attributes
    ----------
    values
        By class, stratum, (estimate, lower limit, upper limit) and place on the `grid`.
    strata, held
        Where the `by=` variable is for each curve, and where the rest are.
    mean_offset
        Whether an offset is held at its mean.
    spread
        The edges of a histogram of a continuous variable, and its heights.
    tests
        The p-values of the variable as a whole and, for a curve, of its non-linearity.
    observed
        If asked for, by stratum: places along the variable, and each class's share there.
    """

    variable: str
    grid: list[Any]
    is_discrete: bool
    values: Array
    classes: Sequence[Hashable]
    strata: list[dict[str, Hashable]]
    held: dict[str, Hashable]
    mean_offset: bool
    versus: Hashable | None
    spread: tuple[Array, Array] | None
    tests: dict[str, float]
    observed: Sequence[tuple[Array, Array]] = ()


class Boundary(NamedTuple):
    """Probabilities by class over the `grids` of two variables, and any rows as (x, y, class)."""

    variables: tuple[str, str]
    grids: list[list[Any]]
    probabilities: Array
    held: dict[str, Hashable]
    mean_offset: bool
    rows: tuple[Array, Array, Array] | None


class Overlap(NamedTuple):
    """Observations along the separating direction or, without one, the fitted log-odds.

    `involved` are the slopes of that direction; a single one is on its own scale.
    """

    kind: str
    involved: tuple[Parameter, ...]
    outcome: Hashable | None
    places: Array
    classes: Array
    separated: Array


class ProfileCurve(NamedTuple):
    """Twice the drop of the objective at some `values`, and where it reaches the `cutoff`."""

    parameter: Parameter
    values: Array
    drops: Array
    estimate: float
    std_error: float
    limits: Array
    cutoff: float


class InfluencePoints(NamedTuple):
    """Each row's leverage, Pearson residual and Cook's distance, its label and any matched set."""

    leverage: Array
    residual: Array
    distance: Array
    labels: Any
    sets: Array | None


class CalibrationCurve(NamedTuple):
    """Bins, a smooth curve with its band, and the weight of each class between `edges`."""

    bins: pd.DataFrame
    predicted: Array
    observed: Array
    band: Array
    edges: Array
    spread: Array

    @property
    def reach(self) -> float:
        """The largest probability to show."""
        return float(max(self.edges[-1], self.bins["conf_high"].max(), self.observed.max()))


class RankingCurve(NamedTuple):
    """Every threshold, and the two areas."""

    cuts: pd.DataFrame
    auc: Interval
    average_precision: Interval


class PathCurves(NamedTuple):
    """Something against the strength of a penalty.

    Attributes
    ----------
    values
        A column for each of `labels`, and a row for each alpha.
    nonzero
        The count of nonzero slopes at each alpha; None for a ridge.
    choices
        The alpha that each rule of cross-validation chose.
    """

    alphas: Array
    values: Array
    labels: list[str]
    axis: str
    nonzero: Array | None
    choices: dict[str, float]


class ImputedValues(NamedTuple):
    """One variable's observed values, and by imputation its imputed ones and their mean by cycle.

    With `levels`, the values are their codes.
    """

    name: str
    levels: tuple[Hashable, ...] | None
    observed: Array
    imputed: Array
    means: Array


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
