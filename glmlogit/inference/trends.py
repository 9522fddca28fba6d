"""The scores that a test for trend gives to the levels of a variable."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlogit.data.design.factors import Factor, find_level
from glmlogit.errors import OptionError, listing
from glmlogit.estimators.fit import Fit
from glmlogit.records.effects import Predictor, Trend

_NUMBER = re.compile(r"(?:(?<![\w.%])-)?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d*\.?\d+|\binf\b)")
# A rank that is written out, as in "Q1 (lowest)" or "2. Sometimes".
_RANK = re.compile(r"([a-z][a-z ]*)(\d+)(?: ?\(.*\))?|(\d+)([._):]) ?[a-z].*")
# How a band is written with an open lower end, an open upper end, or two ends.
_BELOW = re.compile(r"[<≤]=?|\b(?:less than|under|below|up to|or (?:less|fewer|younger))\b")
_ABOVE = re.compile(r"[>≥]=?|\+|\b(?:more than|over|above|or (?:more|older))\b")
_BETWEEN = re.compile(r"[-–,]|\bto\b")


def find_trend(
    fit: Fit, predictor: Predictor, order: Sequence[Hashable] | None, given: Any
) -> Trend:
    """Score the levels of a predictor: as `given`, or numbers as they are and labels by rank.

    `order` is the user's own order of the levels, if there is one.
    """
    name = predictor.name
    if len(predictor.terms) > 1 or len(predictor.terms[0]) > 1:
        raise OptionError(
            f"{name!r} has other terms than its own, so it has no single trend. Drop them, or drop "
            "it from trend=."
        )
    factor = fit.recipe.schema.factors[predictor.terms[0][0].name]
    if (levels := factor.levels) is None:
        raise OptionError(
            f"trend= is for ordered categories. {name!r} is a number, whose own p-value is its "
            "test for trend."
        )
    if given is None and all(isinstance(level, Real) for level in levels):
        return Trend(dict(zip(levels, np.array(levels, float).tolist(), strict=True)))
    if isinstance(given, Mapping | pd.Series):
        order = [levels[find_level(name, level, levels)] for level, _ in given.items()]
        given = [score for _, score in given.items()]
    order = order or _order_of(name, factor)
    scores = np.arange(len(order)) if given is None else np.asarray(given)
    usable = scores.dtype.kind in "iuf" and scores.shape == (len(set(order)),) == (len(levels),)
    if not (usable and np.isfinite(scores).all() and (given is None or np.ptp(scores))):
        raise OptionError(
            f"trend= needs one number for each level of {name!r}, and not the same for all. Its "
            f"levels in the rows used are {listing(levels, 12)}."
        )
    return Trend(dict(zip(order, (scores * 1.0).tolist(), strict=True)), given is not None)


def _order_of(name: str, factor: Factor) -> Sequence[Hashable]:
    """Return the levels from lowest to highest, if their type or their labels leave no doubt."""
    levels: Any = factor.levels
    if factor.ordered:
        return list(levels)
    if all(isinstance(level, Real) for level in levels):
        return sorted(levels)
    labels = [str(level).casefold().replace("−", "-") for level in levels]
    if (places := _ranks(labels) or _places_of_bands(labels)) is None:
        raise OptionError(
            f"trend= needs the order of {listing(levels)}, and their labels leave it in doubt. "
            f"Make {name!r} an ordered Categorical, list its levels from lowest to highest in "
            f"levels=, or score each one, as in trend={{{name!r}: {{{levels[0]!r}: 0, ...}}}}."
        )
    return [levels[k] for k in sorted(range(len(levels)), key=places.__getitem__)]


def _ranks(labels: Sequence[str]) -> list[Any] | None:
    """Return the ranks in labels that differ in nothing else that could be a quantity."""
    found = [match for label in labels if (match := _RANK.fullmatch(label))]
    ranks = [int(match[2] or match[3]) for match in found]
    stems = {match[1] or match[4] for match in found}
    # "Under 5" and "Over 5" are bands, not ranks.
    is_plain = len(stems) == 1 and not any(end.search(min(stems)) for end in (_BELOW, _ABOVE))
    return ranks if is_plain and len(set(ranks)) == len(labels) else None


class _Band(NamedTuple):
    """The two ends of a label such as "10-19 mg", and its unit."""

    low: float
    high: float
    unit: str

    @classmethod
    def read(cls, label: str) -> _Band | None:
        numbers = [float(number.replace(",", "")) for number in _NUMBER.findall(label)]
        rest, below = _BELOW.subn("", _NUMBER.sub(" ", label))
        rest, above = _ABOVE.subn("", rest)
        rest, between = _BETWEEN.subn("", rest)
        words = re.sub(r"[][()]", " ", rest).split()
        unit = " ".join(dict.fromkeys(re.sub(r"(?<=\w\w)s$", "", word) for word in words))
        if len(numbers) == 2 and between == 1 and numbers[0] <= numbers[1]:
            return cls(numbers[0], numbers[1], unit)
        if len(numbers) == 1 and below + above <= 1 and not between:
            return cls(-math.inf if below else numbers[0], math.inf if above else numbers[0], unit)
        return None


def _places_of_bands(labels: Sequence[str]) -> list[Any] | None:
    """Return what sorts amounts or bands, if they have one unit and do not overlap."""
    bands = [band for label in labels if (band := _Band.read(label))]
    if len({band[:2] for band in bands}) < len(labels) or len({b.unit for b in bands} - {""}) > 1:
        return None
    gaps = [later.low - earlier.high for earlier, later in pairwise(sorted(bands))]
    # A unit may stand in only some labels, as in "0-39 g" and "40-79", if the bands then join up.
    units = {band.unit for band in bands if band.high != 0}
    is_clear = min(gaps, default=0) >= 0 and (len(units) <= 1 or max(gaps) <= 1)
    return bands if is_clear else None
