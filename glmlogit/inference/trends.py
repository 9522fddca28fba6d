"""The scores that a test for trend gives to the levels of a variable."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.errors import OptionError, listing
from glmlogit.estimators.fit import Fit
from glmlogit.records.effects import Predictor

_NUMBER = re.compile(r"(?<![\w.])-?\d*\.?\d+|\d*\.?\d+")


def trend_scores(fit: Fit, predictor: Predictor, order: Sequence[Hashable] | None) -> Array:
    """Score the levels of its factor: numbers as they are, and labels by their rank.

    `order` is the user's own order of the levels, if there is one.
    """
    name, schema = predictor.name, fit.recipe.schema
    if len(predictor.terms) > 1 or len(predictor.terms[0]) > 1:
        raise OptionError(
            f"{name!r} has other terms than its own, so it has no single trend. Drop them, or drop "
            "it from trend=."
        )
    levels = schema.factors[predictor.terms[0][0].name].levels
    if levels is None:
        raise OptionError(
            f"trend= is for ordered categories. {name!r} is a number, whose own p-value is its "
            "test for trend."
        )
    if all(isinstance(level, Real) for level in levels):
        return np.array(levels, float)
    variable = schema.variables.get(name)
    if order is None and (
        variable is None
        or variable.ordered
        or (variable.kind == "category" and list(levels) != sorted(levels, key=str))
    ):
        order = levels
    order = order or _by_their_numbers(levels)
    if order is None:
        raise OptionError(
            f"trend= needs the order of {listing(levels)}, and the alphabet does not give it. Make "
            f"{name!r} an ordered Categorical, or list its levels from lowest to highest in "
            "levels=."
        )
    return np.array([order.index(level) for level in levels], float)


def _by_their_numbers(levels: Sequence[Hashable]) -> list[Hashable] | None:
    """Sort labels such as Q1 or 10-19 by their first number, if those all differ."""
    found = [_NUMBER.search(str(level)) for level in levels]
    by_number = {
        float(match[0]): level for match, level in zip(found, levels, strict=True) if match
    }
    return (
        [by_number[number] for number in sorted(by_number)]
        if len(by_number) == len(levels)
        else None
    )
