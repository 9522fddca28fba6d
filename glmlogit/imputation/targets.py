"""A variable with missing values, and what kind of model it gets."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import is_nested
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column
from glmlogit.errors import DataError
from glmlogit.imputation.groups import Groups
from glmlogit.imputation.matching import Numbers
from glmlogit.imputation.stacks import by_chain, shifted

# A model of more classes than this would have too many parameters to draw.
MOST_CLASSES = 30


class Method(Enum):
    """How a variable is drawn."""

    # From its own model times the likelihood of the analysis model.
    PREDICTOR = auto()
    # From the analysis model.
    OUTCOME = auto()
    # From its own model alone, which then has the outcome among its predictors.
    DIRECT = auto()


class Target(NamedTuple):
    """A variable with gaps. Its units are the rows or, if it is constant in them, some groups.

    Attributes
    ----------
    gaps, shown
        The rows that lack it, and what a plot shows for each row: the number, or the class's code.
    examples
        A row for each of its distinct values, in order. An imputed value is a copy of one.
    levels, numbers
        Its classes or, if it is a number, the scales of its values.
    unit, groupings
        Any groups that it belongs to, and the groups of its units.
    codes, missing
        The number of each unit's value, with -1 for unknown; and the units that have -1.
    counts
        How many units each one stands for.
    helpers
        The columns outside the formula that predict it.
    companions
        The auxiliary variables that are mostly missing along with it, and help only where observed.
    decides
        The class of the outcome that each value gives, if an auxiliary variable settles that.
    is_outcome
        Whether the outcome is computed from it.
    """

    name: str
    gaps: Array
    shown: Array
    examples: Array
    levels: tuple[Hashable, ...] | None
    numbers: Numbers | None
    unit: Groups | None
    groupings: list[Groups]
    codes: Array
    missing: Array
    counts: Array
    method: Method = Method.DIRECT
    helpers: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    is_outcome: bool = False
    decides: Array | None = None

    def stacked(self, chains: int) -> Target:
        """Repeat its units for each chain. All copy their values from the first chain's rows."""
        return self._replace(
            gaps=shifted(self.gaps, len(self.shown), chains),
            unit=self.unit and self.unit.stacked(chains),
            groupings=[groups.stacked(chains) for groups in self.groupings],
            codes=np.tile(self.codes, chains),
            missing=shifted(self.missing, len(self.codes), chains),
            counts=np.tile(self.counts, chains),
        )

    def donors(self, codes: Array) -> Array:
        """Return the row to copy into each gap, given the value of every unit."""
        return self.examples[codes[self.gaps if self.unit is None else self.unit.codes[self.gaps]]]

    @property
    def model(self) -> str:
        """The name of its model."""
        if self.method is Method.OUTCOME:
            return "the analysis model"
        if self.numbers is not None:
            return "predictive mean matching"
        return f"{'multinomial ' if len(self.examples) > 2 else ''}logistic regression"


def find_target(
    name: str,
    column: Column,
    is_coded: bool,
    groupings: Sequence[Groups],
    counts: Array,
) -> Target:
    """Describe a column with gaps. The `groupings` go from the fewest groups to the most."""
    gaps = column.missing()
    assert gaps is not None
    observed, codes = np.flatnonzero(~gaps), np.full(len(gaps), -1)
    values, first, codes[observed] = np.unique(
        column.values[observed], return_index=True, return_inverse=True
    )
    examples, levels, numbers, shown = observed[first], None, None, codes
    if len(values) == 2 or (len(values) > 2 and (is_coded or column.levels is not None)):
        if len(values) > MOST_CLASSES:
            raise DataError(
                f"{name!r} has {len(values):,} levels, and at most {MOST_CLASSES} can be imputed. "
                "Merge some levels."
            )
        levels = column.take(examples).labelled().levels
    else:
        numbers = Numbers.of(values * 1.0, np.bincount(codes[observed], counts[observed]))
        shown = column.values * 1.0
    unit, outer = None, list(groupings)
    for position, groups in enumerate(groupings):
        if (shared := groups.shared_values(codes)) is not None:
            around = (one for one in groupings[:position] if is_nested(groups.codes, one.codes))
            outer = [Groups.of(one.name, one.codes[groups.first]) for one in around]
            unit, codes, counts = groups, shared, np.ones(len(groups))
            break
    described = name, np.flatnonzero(gaps), shown, examples, levels, numbers
    return Target(*described, unit, outer, codes, np.flatnonzero(codes < 0), counts)


def decided_classes(target: Target, classes: Array) -> Array | None:
    """Return the class of each value of a number, if cut-offs of it give the observed `classes`.

    A regression would put some imputed values on the wrong side, and so blur the cut-offs.
    """
    known = (classes >= 0) & (target.codes >= 0) if target.unit is None else np.False_
    if target.numbers is None or not known.any():
        return None
    codes, own = np.unique([target.codes[known], classes[known].astype(np.intp)], axis=1)
    cuts = np.count_nonzero(np.diff(own))
    if not np.diff(codes).all() or cuts != classes.max() or cuts != len(np.unique(own)) - 1:
        return None
    nearest = np.searchsorted((codes[1:] + codes[:-1]) / 2, np.arange(len(target.examples)))
    return np.asarray(own[nearest])


def as_predictors(column: Column, chains: int = 1) -> Array:
    """Return a complete column as standardised numbers, or as dummies for all levels but one."""
    if column.levels is not None:
        return np.asarray(np.arange(1, len(column.levels))[:, None] == column.values, float)
    values = by_chain(column.values * 1.0, chains)
    spread = values.std(axis=1, keepdims=True)
    return np.reshape((values - values.mean(axis=1)[:, None]) / (spread + (spread == 0)), (1, -1))
