"""Average adjusted risks, and their differences, ratios and slopes."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.columns import Column, Columns
from glmlogit.data.dataset import Dataset
from glmlogit.data.describe import check_variable, discrete_levels, distribution
from glmlogit.data.design.shapes import has_steps
from glmlogit.data.recipe import Recipe
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate
from glmlogit.errors import InferenceWarning, NotDefinedError, OptionError, check_choice, warn
from glmlogit.inference.coefficients import UNDETERMINED, joined_notes
from glmlogit.inference.contrasts import NOT_ESTIMABLE, compared_values, is_linear, labelled_index
from glmlogit.inference.estimates import wald_columns
from glmlogit.inference.fitted import Fit
from glmlogit.inference.prediction import linear_predictors, portable
from glmlogit.inference.scenarios import checked_values, column_of

# Step of a central difference, in standard deviations: truncation and rounding both near 1e-10.
STEP = 1e-5
ROWS_AT_ONCE = 2**14
AT_LIMIT = "rests on separated rows, so it has no interval"


class _Stepping(NamedTuple):
    """How to take central differences: within a range, by a share of the spread or the value."""

    low: float
    high: float
    spread: float
    relative: bool
    share: float = STEP


class Totals(NamedTuple):
    """Weighted sums by [group, class]: of probabilities, then their gradients, then gaps."""

    values: Array
    gradients: Array
    separated: Array
    aliased: Array


@dataclass(frozen=True)
class _Averaging:
    """Sums predictions over rows after one variable has been changed."""

    recipe: Recipe
    estimate: Estimate
    name: str
    by: str | None
    groups: tuple[Hashable, ...]

    def predicted(self, rows: Columns, block: Block, column: Column) -> tuple[Block, Array, int]:
        """Rebuild the design, so that interactions, splines and an offset follow the variable."""
        offset = column.values if self.recipe.roles.offset == self.name else block.offset
        matrix = self.recipe.schema.matrix(rows.assign({self.name: column}))
        block = replace(block, matrix=matrix, offset=offset)
        linear = linear_predictors(self.estimate, block)
        working = to_working(self.estimate.family, self.estimate.coordinates.basis, block)
        if self.estimate.cone is not None:
            return working, linear.values, linear.aliased
        # A difference quotient would magnify the rounding of the user's coordinates.
        exact = [
            p.predictor(self.estimate.working) for p in self.estimate.family.predictors(working)
        ]
        return working, np.where(np.isnan(linear.values), np.nan, exact), linear.aliased

    def totals(
        self, rows: Columns, working: Block, linear: Array, aliased: int, weights: Array
    ) -> Totals:
        """Sum probabilities and their gradients with these weights."""
        family = self.estimate.family
        codes = (
            np.zeros(len(working), int)
            if self.by is None
            else rows[self.by].recoded(self.groups).values
        )
        member = codes == np.arange(len(self.groups))[:, None]
        found, finite = family.probabilities(working, linear), np.isfinite(linear).all(axis=0)
        slopes = np.where(finite, found * (1 - found), 0)
        pairs = zip(slopes, family.log_odds(working, np.where(finite, linear, 0)), strict=True)
        gradients = [
            matrix.transposed_times(member * weights * slope) for slope, (_, matrix) in pairs
        ]
        values = np.array([np.bincount(codes, weights * p, len(member)) for p in found]).T
        separated = np.bincount(codes, ~finite, len(member))
        return Totals(values, np.stack(gradients, axis=1), separated, np.array(aliased))

    def risk(self, value: Hashable, rows: Columns, block: Block) -> Totals:
        """Sum with the variable at one value in every row."""
        one = column_of(self.recipe.schema.variables[self.name], [value])
        predicted = self.predicted(rows, block, one.take(np.zeros(len(block), int)))
        return self.totals(rows, *predicted, block.weighted(np.ones(len(block))))

    def slope(self, stepping: _Stepping, rows: Columns, block: Block) -> Totals:
        """Sum central differences, kept inside the observed range, where a spline is defined."""
        low, high, spread, relative, share = stepping
        values = rows[self.name].values * 1.0
        step = share * (np.minimum(values, spread) if relative else spread)
        # At either end the difference is one-sided, and only as accurate as its step is short.
        step = np.where((values == low) | (values == high), step / 100, step)
        ends = np.maximum(values - step, low), np.minimum(values + step, high)
        below, above = (self.predicted(rows, block, Column("number", end)) for end in ends)
        weights = block.weighted(1 / (ends[1] - ends[0]))
        # On a separating boundary the probability jumps, and has no slope.
        weights[
            ((np.isinf(below[1]) | np.isinf(above[1])) & (below[1] != above[1])).any(axis=0)
        ] = np.nan
        return Totals(
            *map(np.add, self.totals(rows, *below, -weights), self.totals(rows, *above, weights))
        )


@dataclass(frozen=True)
class _Pass:
    """Applies one of those sums to a piece, a few rows at a time."""

    method: Any
    argument: Any

    def __call__(self, piece: tuple[Columns, Block]) -> tuple[Array, ...]:
        rows, block = piece
        cuts = (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(block), ROWS_AT_ONCE))
        found = [self.method(self.argument, rows.take(cut), block.take(cut)) for cut in cuts]
        return tuple(np.sum(parts, axis=0) for parts in zip(*found, strict=True))


def _no_slope(name: str, reason: str) -> NotDefinedError:
    return NotDefinedError(
        f"{name!r} {reason}, so it has no slope. Compare two values with "
        f"margins({name!r}, at=..., versus=...)."
    )


def _stepping(dataset: Dataset, name: str) -> _Stepping:
    factors = [f for f in dataset.recipe.schema.factors.values() if name in f.expression.columns]
    code = " ".join(factor.expression.code or "" for factor in factors)
    if any(map(has_steps, factors)):
        raise _no_slope(name, "enters the model through a step")
    found = distribution(dataset, name)
    # Near zero, a logarithm or a root bends within any fixed step.
    relative = found.values[0] > 0 and re.search(r"log|sqrt|/ Q|\*\* [-0]", code) is not None
    spread = float(np.ptp(found.quantiles([0.1, 0.9]))) or found.deviation
    return _Stepping(found.values[0], found.values[-1], spread, bool(relative))


def margins(
    fit: Fit,
    variable: str,
    *,
    scale: str = "difference",
    by: str | None = None,
    at: Any = None,
    versus: Any = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Tabulate a variable's average effect on the probability of each predicted class."""
    check_choice("scale", scale, ("difference", "ratio", "risk"))
    dataset, schema = fit.need_data("margins()"), fit.recipe.schema
    name, by = check_variable(schema, variable), by and check_variable(schema, by)
    groups = (None,) if by is None else discrete_levels(dataset, by)
    if groups is None or by == name:
        raise OptionError(f"by= must name another, categorical predictor; {by!r} is not one.")
    averaging = _Averaging(fit.recipe, portable(fit.estimate), name, by, groups)
    sizes = np.array([dataset.census.totals.sum()])
    if by is not None:
        sizes = dataset.pieces.reduce(_Pass(_group_sizes, averaging))[0]

    def average(method: Any, argument: Any) -> Totals:
        found = Totals(*dataset.pieces.reduce(_Pass(method, argument)))
        return found._replace(
            values=found.values / sizes[:, None], gradients=found.gradients / sizes[:, None, None]
        )

    levels = discrete_levels(dataset, name)
    effects: dict[tuple[Hashable, Hashable], Totals]
    if at is None and levels is None:
        if scale != "difference" or versus is not None:
            raise OptionError(
                f"{name!r} is continuous: say which values to compare, with at= and versus=."
            )
        stepping = _stepping(dataset, name)
        slope = average(averaging.slope, stepping)
        if not is_linear(schema, name):
            # Where there is no derivative, as for a root at 0, the quotient follows the step.
            longer = average(averaging.slope, stepping._replace(share=4 * STEP)).values
            if (
                np.abs(longer - slope.values) > 1e-3 * np.abs(longer) + 1e-6 / stepping.spread
            ).any():
                raise _no_slope(name, "is infinitely steep at some of its values")
        effects = {("slope", None): slope}
    elif scale == "risk":
        values = levels if at is None else checked_values(dataset, name, at)
        effects = {(value, None): average(averaging.risk, value) for value in values or ()}
    else:
        pairs = compared_values(dataset, name, at, versus)
        risks = {
            v: average(averaging.risk, v) for v in dict.fromkeys(v for pair in pairs for v in pair)
        }
        effects = {(a, b): _compared(risks[a], risks[b], scale) for a, b in pairs}
    return _tabulate(fit, effects, scale, averaging, alpha)


def _group_sizes(averaging: _Averaging, rows: Columns, block: Block) -> tuple[Array]:
    assert averaging.by is not None
    return (rows[averaging.by].recoded(averaging.groups).counts(block.weights) * 1.0,)


def _compared(first: Totals, second: Totals, scale: str) -> Totals:
    """Return a difference of risks, or of their logarithms."""
    if scale == "ratio":
        with np.errstate(all="ignore"):
            first, second = (
                one._replace(
                    values=np.log(one.values), gradients=one.gradients / one.values[..., None]
                )
                for one in (first, second)
            )
    with np.errstate(invalid="ignore"):
        values, gradients = first.values - second.values, first.gradients - second.gradients
    return Totals(
        values, gradients, first.separated + second.separated, first.aliased + second.aliased
    )


def _tabulate(
    fit: Fit, effects: dict[Any, Totals], scale: str, averaging: _Averaging, alpha: float
) -> pd.DataFrame:
    classes = fit.recipe.outcome.predicted
    cells = [
        (k, g, pair, effect)
        for k in range(len(classes))
        for g in range(len(averaging.groups))
        for pair, effect in effects.items()
    ]
    values = np.array([effect.values[g, k] for k, g, _, effect in cells])
    gradients = np.array([effect.gradients[g, k] for k, g, _, effect in cells])
    separated = np.array([effect.separated[g] > 0 for _, g, _, effect in cells])
    aliased = np.isnan(values) & [bool(effect.aliased) for *_, effect in cells]
    table = pd.DataFrame({"estimate": values})
    with np.errstate(all="ignore"):
        if fit.covariance is not None:
            errors = fit.covariance.errors(Matrix.of(gradients))
            table = _with_intervals(fit, values, np.where(separated, np.nan, errors), scale, alpha)
        if scale == "ratio":
            for column in table.columns.intersection(["estimate", "conf_low", "conf_high"]):
                table[column] = np.exp(table[column])
    notes = np.select(
        [aliased, np.isnan(values), separated], [NOT_ESTIMABLE, UNDETERMINED, AT_LIMIT], ""
    )
    if np.isnan(values).any():
        warn(
            f"A margin of {averaging.name!r} is NaN, {notes[np.isnan(values)][0]}.",
            InferenceWarning,
        )
    if cells[0][2][1] is not None:
        table.insert(0, "versus", [pair[1] for _, _, pair, _ in cells])
    labels = [
        (
            classes[k] if len(classes) > 1 else None,
            *[averaging.groups[g]] * bool(averaging.by),
            pair[0],
        )
        for k, g, pair, _ in cells
    ]
    index = labelled_index(labels, ["outcome", *filter(None, [averaging.by]), averaging.name])
    return table.assign(note=joined_notes(fit, notes.tolist())).set_axis(index)


def _with_intervals(
    fit: Fit, values: Array, errors: Array, scale: str, alpha: float
) -> pd.DataFrame:
    """Apply the delta method: to a ratio's logarithm, and to a risk's logit."""
    table = pd.DataFrame(wald_columns(fit, values, errors, alpha))
    if scale == "ratio":
        table["std_error"] *= np.exp(values)
    if scale == "risk":
        logits = wald_columns(
            fit, np.log(values / (1 - values)), errors / (values * (1 - values)), alpha
        )
        limits = {name: 1 / (1 + np.exp(-logits[name])) for name in ("conf_low", "conf_high")}
        table = table.drop(columns=["statistic", "p_value"]).assign(**limits)
    return table
