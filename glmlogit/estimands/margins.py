"""Adjusted risks, and their differences, ratios and slopes: for `margins()`, and for a table."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from glmlogit.errors import OptionError, check_choice
from glmlogit.estimands.at_means import at_means
from glmlogit.estimands.averages import (
    Averages,
    Averaging,
    Averand,
    Totals,
    as_quantities,
    averages,
    set_to,
    shifted,
    slope,
)
from glmlogit.estimands.levels import level_averages
from glmlogit.estimands.null_slopes import with_null_slopes
from glmlogit.estimands.predictions import portable
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimands.quantities import (
    IDENTITY,
    LOG,
    LOG_ODDS,
    Quantities,
    labelled_index,
    with_references,
)
from glmlogit.estimands.sections import By, compared_values, named_values
from glmlogit.estimands.slopes import Differences
from glmlogit.estimands.values import checked_values
from glmlogit.estimators.fit import Fit
from glmlogit.estimators.weighting import propensity_of
from glmlogit.families.links import EffectMeasure
from glmlogit.records.effects import Predictor, Section, Setting

_SCALES = {"difference": IDENTITY, "ratio": LOG, "risk": LOG_ODDS}


@dataclass(frozen=True)
class MarginPlan:
    """What `margins()` is to estimate for one predictor.

    Attributes
    ----------
    pairs
        Each value with the one that it is compared with, or with None; none for the average slope.
    within
        The levels of the predictors in whose subgroups the average is taken.
    held
        Each setting of the continuous modifiers.
    named
        The predictors of `by=`, which the index names.
    """

    predictor: Predictor
    scale: str
    pairs: list[tuple[Hashable, Hashable]]
    within: dict[Predictor, list[Hashable]]
    held: list[Setting]
    named: list[Predictor]
    is_at_means: bool

    @classmethod
    def plan(
        cls, fit: Fit, predictor: Predictor, scale: str, by: By, among: Any, at: Any, versus: Any
    ) -> MarginPlan:
        """Check a user's options, and fill in what they leave open."""
        check_choice("scale", scale, _SCALES)
        is_at_means = isinstance(at, str) and at == "mean" and at not in (predictor.levels or ())
        at = None if is_at_means else at
        pairs: list[tuple[Hashable, Hashable]] = []
        if at is None and not predictor.levels:
            if scale != "difference" or versus is not None:
                raise OptionError(
                    f"{predictor.name!r} is continuous: say which values to compare, with at= and "
                    "versus=."
                )
        elif scale == "risk":
            if versus is not None:
                raise OptionError(
                    "scale='risk' gives risks without comparing them, so it takes no versus=. "
                    "Drop versus=, or add its value to at=."
                )
            values = predictor.reference_first if at is None else checked_values(predictor, at)
            pairs = [(value, None) for value in values]
        else:
            pairs = compared_values(fit, predictor, at, versus)
        asked = named_values(fit, by)
        if any(set(other.columns) & set(predictor.columns) for other in asked):
            raise OptionError(
                f"by= must name a variable other than {predictor.name!r}. To average over one of "
                "its levels, use among=."
            )
        within = {other: values for other, values in asked.items() if other.levels}
        chosen = among_levels(fit, predictor, among)
        for other in chosen.keys() & within.keys():
            raise OptionError(f"{other.name!r} is in both by= and among=. Keep one of them.")
        held = itertools.product(
            *([(p, v) for v in values] for p, values in asked.items() if p not in within)
        )
        return cls(
            predictor,
            scale,
            pairs,
            chosen | within,
            list(held),
            list(asked),
            is_at_means,
        )

    def __call__(self, fit: Fit) -> Quantities:
        """Evaluate them by class, subgroup, setting and pair."""
        averaging = Averaging(fit.recipe, portable(fit.estimate), self.within)
        average = partial(at_means if self.is_at_means else averages, fit, averaging)
        with np.errstate(all="ignore"):
            found = (
                self._compared(fit, averaging, average)
                if self.pairs
                else self._slopes(fit, average)
            )
        outcome = fit.recipe.outcome
        labels: list[tuple[Hashable, ...]] = []
        classes = [None] if outcome.has_event else outcome.predicted
        for level, group, held in itertools.product(classes, averaging.groups, self.held):
            modifiers = map(dict(group + held).get, self.named)
            labels += itertools.product(
                [level],
                *([one] for one in modifiers),
                [value for value, _ in self.pairs] or ["slope"],
            )
        names = ["outcome", *(other.name for other in self.named), self.predictor.name]
        margins = as_quantities(fit, found, labelled_index(labels, names), _SCALES[self.scale])
        if self.scale == "risk":
            return margins
        is_difference = bool(self.pairs) and self.scale == "difference"
        return with_null_slopes(fit, margins, self.predictor, self.pairs, is_difference)

    def _compared(
        self, fit: Fit, averaging: Averaging, average: Callable[[list[Averand]], Averages]
    ) -> Averages:
        values = dict.fromkeys(v for pair in self.pairs for v in pair if v is not None)
        cells = list(itertools.product(self.held, values))
        quick = (
            None
            if self.is_at_means or any(self.held)
            else level_averages(fit, averaging, self.predictor, list(values))
        )
        totals, variance = quick or average(
            [partial(set_to, (*held, (self.predictor, v))) for held, v in cells]
        )
        turn = {"ratio": Totals.log, "risk": Totals.log_odds}.get(self.scale, lambda own: own)
        risks = dict(zip(cells, map(turn, map(Totals.as_risks, totals)), strict=True))
        effects = [
            risks[held, value]
            if versus is None
            else risks[held, value].plus(risks[held, versus], -1)
            for held in self.held
            for value, versus in self.pairs
        ]
        return Averages(effects, variance)

    def _slopes(self, fit: Fit, average: Callable[[list[Averand]], Averages]) -> Averages:
        differences = Differences.of(fit, self.predictor)
        totals, variance = average([partial(slope, differences, held) for held in self.held])
        # Where its own coefficient is infinite, the slope of 0 in separated rows is no estimate.
        lost = fit.estimate.lost[fit.layout.positions(self.predictor.term_names)].any()
        return Averages([one._replace(pushed=one.pushed + lost) for one in totals], variance)


def among_levels(fit: Fit, predictor: Predictor, among: Any) -> dict[Predictor, list[Hashable]]:
    """Read among=: a level of the predictor itself, or a dict of one level for each of several."""
    if among is None:
        return {}
    asked = among if isinstance(among, Mapping) else {predictor.name: among}
    found = {find_predictors(fit).named(name): level for name, level in asked.items()}
    if any(not other.levels or np.ndim(level) for other, level in found.items()):
        raise OptionError(
            "among= takes one level of the variable, as in among=1 for the treated. It also takes "
            "a dict that gives one level for each of some categorical predictors, as in "
            "among={'sex': 'female'}."
        )
    weights = propensity_of(fit)
    if weights and any(set(other.columns) & set(weights.exposure) for other in found):
        raise OptionError(
            "With propensity weights, target= chooses the population, so among= cannot. For the "
            "effect on the treated, pass target='treated' to the model, and drop among=."
        )
    return {other: checked_values(other, level, between=False) for other, level in found.items()}


def standardised(section: Section, measure: EffectMeasure, fit: Fit) -> Quantities:
    """Evaluate a section's comparisons as ratios or differences of average risks.

    An effect per unit compares everyone's value plus that unit with the values as observed. An
    effect within a level of a modifier is averaged over the rows at that level.
    """
    predictor = section.predictor
    strata = list(dict.fromkeys(comparison.within for comparison in section.comparisons))
    own = section.comparisons[: len(section.comparisons) // len(strata)]
    values = list(dict.fromkeys(value for c in own for value in (c.value, c.versus)))
    averands: list[Averand] = [
        partial(shifted, predictor, cast(float, value))
        if own[0].unit
        else partial(set_to, ((predictor, value),))
        for value in values
    ]
    within = {
        modifier: [dict(stratum)[modifier] for stratum in strata] for modifier in section.modifiers
    }
    with np.errstate(all="ignore"):
        totals, variance = averages(
            fit, Averaging(fit.recipe, portable(fit.estimate), within), averands
        )
        totals = list(map(Totals.as_risks, totals))
        risks = dict(
            zip(values, map(Totals.log, totals) if measure.is_ratio else totals, strict=True)
        )
        found = as_quantities(
            fit, Averages([risks[c.value].plus(risks[c.versus], -1) for c in own], variance)
        )
    if predictor.linear or not own[0].unit:
        pairs = [(c.value, c.versus) for c in own]
        found = with_null_slopes(fit, found, predictor, pairs, not measure.is_ratio)
    is_reference = np.array([comparison.is_reference for comparison in section.comparisons])
    return with_references(found, is_reference)
