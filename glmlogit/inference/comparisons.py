"""Which comparisons a table makes of each predictor, before anything is estimated."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.data.columns import Column, Columns, clean_label
from glmlogit.data.describe import SKETCH, Distribution, distribution
from glmlogit.data.design.factors import find_level
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.shapes import has_steps
from glmlogit.errors import NotDefinedError, OptionError, suggestion
from glmlogit.inference.coefficients import unit_size
from glmlogit.inference.fitted import Fit
from glmlogit.inference.predictors import Predictor, find_predictors
from glmlogit.inference.scenarios import as_list

CURVE_QUANTILES = (0.5, 0.1, 0.25, 0.75, 0.9)
MODIFIER_QUANTILES = (0.5, 0.25, 0.75)
# With more combinations of modifiers than this, they vary one at a time.
MOST_STRATA = 12
MOST_STEPS = 12
# Cells of the matrix of all comparisons by all parameters.
MOST_CELLS = 20_000_000

Setting = tuple[tuple[Predictor, Hashable], ...]


class Comparison(NamedTuple):
    """One value against another, `within` some values of modifiers; or one more `unit`."""

    within: Setting
    value: Hashable
    versus: Hashable
    unit: float | None = None

    @property
    def is_reference(self) -> bool:
        """Whether it compares a value with itself."""
        return self.value == self.versus


@dataclass(frozen=True)
class Section:
    """The comparisons of a predictor. Modifiers that one does not name are as `held`."""

    predictor: Predictor
    comparisons: tuple[Comparison, ...]
    held: Setting = ()

    @property
    def modifiers(self) -> tuple[Predictor, ...]:
        """The predictors that it interacts with."""
        return tuple(modifier for modifier, _ in self.held)

    @property
    def has_cells(self) -> bool:
        """Whether each comparison is within one level of every modifier, so rows can be counted."""
        crossed = all(len(c.within) == len(self.held) for c in self.comparisons)
        return crossed and all(modifier.levels for modifier in self.modifiers)


def plan_sections(
    fit: Fit, units: Mapping[str, float | str], at: Mapping[str, Any]
) -> list[Section]:
    """Choose the comparisons. `at` gives values of a predictor, its reference first."""
    predictors = find_predictors(fit)
    units, at = _by_predictor(fit, "units", units), _by_predictor(fit, "at", at)
    sections, count = [], 0
    for predictor in predictors.each:
        if predictor.levels is not None and len(predictor.levels) < 2:
            continue
        pairs = _pairs(fit, predictor, units.get(predictor.name), at.get(predictor.name))
        choices = {
            other: _values(fit, other, at.get(other.name), MODIFIER_QUANTILES)
            for other in predictors.modifiers(predictor)
        }
        strata = _strata({other: values for other, (values, _) in choices.items()})
        count += len(strata) * len(pairs) * len(fit.layout.outcomes)
        if count * len(fit.layout) > MOST_CELLS:
            raise NotDefinedError(
                f"A table of over {count:,} rows on {len(fit.layout):,} parameters is too "
                "large. Use odds_ratios(), or contrast() for one variable."
            )
        comparisons = tuple(Comparison(within, *pair) for within in strata for pair in pairs)
        held = tuple((other, usual) for other, (_, usual) in choices.items())
        sections.append(Section(predictor, comparisons, held))
    return sections


def predictor_named(fit: Fit, name: str) -> Predictor | None:
    """Find a predictor by its column, or by its expression with any spacing."""

    def index() -> dict[str, Predictor]:
        known: dict[str, Predictor] = {}
        each = find_predictors(fit).each
        for predictor in each:
            for factor in (factor for term in predictor.terms for factor in term):
                if factor.columns == (predictor.name,) or factor.name == predictor.name:
                    known[factor.name.replace(" ", "")] = predictor
        return known | {predictor.name: predictor for predictor in each}

    known = fit.remember("predictor names", index)
    return known.get(name) or known.get(str(name).replace(" ", ""))


def _by_predictor(fit: Fit, option: str, given: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for name, value in given.items():
        if (predictor := predictor_named(fit, name)) is None:
            hint = suggestion(name, [other.name for other in find_predictors(fit).each])
            raise OptionError(f"{option}= names {name!r}, which is not a predictor.{hint}")
        found[predictor.name] = value
    return found


def _pairs(
    fit: Fit, predictor: Predictor, unit: float | str | None, at: Any
) -> list[tuple[Hashable, Hashable, float | None]]:
    if unit is not None and not predictor.linear:
        raise OptionError(
            f"units= names {predictor.name!r}, whose odds ratio is not the same for each unit. "
            f"Choose values to compare with at={{{predictor.name!r}: [reference, ...]}}."
        )
    if unit is not None or (predictor.linear and not predictor.levels and np.size(at) < 2):
        size = 1.0 if unit is None else unit_size(fit, predictor.name, unit)
        return [(size, 0.0, size)]
    values, reference = _values(fit, predictor, at, CURVE_QUANTILES)
    if len(values) < 2 and at is not None:
        # One value fixes a modifier; the predictor's own rows still need several.
        values = _ordered(predictor, {*values, *_values(fit, predictor, None, (0.1, 0.9))[0]})
    return [(value, reference, None) for value in values]


def _ordered(predictor: Predictor, values: set[Any]) -> list[Hashable]:
    return [v for v in predictor.levels if v in values] if predictor.levels else sorted(values)


def _values(
    fit: Fit, predictor: Predictor, at: Any, quantiles: tuple[float, ...]
) -> tuple[list[Hashable], Hashable]:
    """Return the values to show, and the reference among them."""
    name, levels = predictor.name, predictor.levels
    if at is None and levels:
        return list(levels), predictor.reference
    if at is None:
        given = _landmarks(fit, predictor, quantiles)
    elif levels:
        given = [levels[find_level(name, value, levels)] for value in as_list(at)]
    else:
        given = [clean_label(value) for value in as_list(at)]
        if not all(isinstance(value, int | float) and math.isfinite(value) for value in given):
            raise OptionError(f"{name!r} is a number, so it cannot be set to {at!r}.")
    if not given:
        raise OptionError(f"at= gives no value for {name!r}.")
    return _ordered(predictor, set(given)), given[0]


def _tally(schema: Schema, predictor: Predictor, piece: tuple[Columns, Block]) -> Distribution:
    return Distribution.of(predictor.values(schema, piece[0]), piece[1].weights, SKETCH)


def _landmarks(fit: Fit, predictor: Predictor, levels: tuple[float, ...]) -> list[Hashable]:
    dataset = fit.dataset
    if dataset is None:
        raise NotDefinedError(
            f"A saved model does not know the values of {predictor.name!r}, at which a curve or an "
            f"interaction is shown. Give them: at={{{predictor.name!r}: [reference, ...]}}."
        )
    if predictor.derived:
        found = dataset.pieces.reduce(partial(_tally, dataset.recipe.schema, predictor))
    else:
        found = fit.remember(
            ("distribution", predictor.name), lambda: distribution(dataset, predictor.name)
        )
    values = round_values(found, levels)
    return values if predictor.derived else _on_every_step(fit, predictor, found, values)


def _on_every_step(
    fit: Fit, predictor: Predictor, found: Distribution, values: list[Hashable]
) -> list[Hashable]:
    """Add a value between any cut-offs that these miss; with only steps, keep one on each."""
    schema, name = fit.recipe.schema, predictor.name
    own = [factor for factor in schema.factors.values() if name in factor.expression.columns]
    steps = [f for f in own if has_steps(f) and f.expression.columns == (name,)]
    if not steps:
        return values
    candidates = np.append(np.array(values, float), found.values)
    rows = Columns({name: Column("number", candidates)}, pd.RangeIndex(len(candidates)))
    coded = np.vstack([factor.values(rows, schema.scope) for factor in steps])
    states = np.unique(coded, axis=1, return_inverse=True)[1].ravel()
    # x * (x > 3) has a condition, but is a curve.
    if states.max() >= MOST_STEPS:
        return values
    shown = pd.Series(values, states[: len(values)], object)
    middles = pd.Series(found.values).groupby(states[len(values) :]).quantile(0.5, "lower")
    kept = shown[~shown.index.duplicated()] if len(steps) == len(own) else shown
    return [*kept, *map(clean_label, middles.drop(shown.index, errors="ignore"))]


def round_values(found: Distribution, levels: tuple[float, ...]) -> list[Hashable]:
    """Return round values near these quantiles, or all values if there are as few."""
    low, high, points = found.values[0], found.values[-1], found.quantiles(levels)
    if len(found.values) <= len(levels):
        middle = found.values[np.abs(found.values - points[0]).argmin()]
        return [clean_label(value) for value in (middle, *found.values)]
    if not np.ptp(points):
        points = np.append(points, [low, high])
    decimals = 1 - math.floor(math.log10(np.ptp(points)))
    if (found.values == np.rint(found.values)).all():
        decimals = 0
    # Rounding must not leave the data, where a spline or a logarithm may be undefined.
    rounded = [(round(float(point), decimals), float(point)) for point in points]
    return [clean_label(near if low <= near <= high else exact) for near, exact in rounded]


def _strata(choices: dict[Predictor, list[Hashable]]) -> list[Setting]:
    settings = [[(other, value) for value in values] for other, values in choices.items()]
    if math.prod(map(len, settings)) <= MOST_STRATA:
        return list(itertools.product(*settings))
    return [(one,) for setting in settings for one in setting]
