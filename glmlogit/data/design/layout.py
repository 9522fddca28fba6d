"""What each entry of the flat parameter vector means. Nothing else parses names."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.schema import Part, RandomEffect
from glmlogit.formula.random import Grouping, grouping_name


class Parameter(NamedTuple):
    """One parameter.

    `outcome` is set where each outcome has its own coefficients. A slope that all outcomes share is
    then listed under each, and `is_repeat` after the first.
    """

    name: str
    term: str
    role: Literal["intercept", "slope", "cutpoint"]
    parts: tuple[Part, ...] = ()
    outcome: Hashable | None = None
    is_repeat: bool = False

    @property
    def label(self) -> str:
        """The name, with any outcome in front."""
        return self.name if self.outcome is None else f"{self.outcome}:{self.name}"

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of the data that it involves."""
        return tuple(dict.fromkeys(c for p in self.parts for c in p.factor.expression.columns))


@dataclass(frozen=True)
class Layout:
    """The coefficients in order, and after them the variances of any random `effects`.

    Its length and its index are those of the coefficients, which users see as `params`.
    """

    parameters: tuple[Parameter, ...]
    effects: tuple[RandomEffect, ...] = ()

    def __len__(self) -> int:
        return len(self.parameters)

    @cached_property
    def outcomes(self) -> tuple[Hashable | None, ...]:
        """The outcomes that have coefficients of their own, or just None."""
        return tuple(dict.fromkeys(parameter.outcome for parameter in self.parameters))

    @property
    def index(self) -> pd.Index:
        """The index of a Series of parameters."""
        return self._index.copy()

    @cached_property
    def _index(self) -> pd.Index:
        if self.outcomes == (None,):
            return _term_index(*(parameter.name for parameter in self.parameters)).copy(deep=True)
        pairs = [(parameter.outcome, parameter.name) for parameter in self.parameters]
        # Levels in their own order leave the codes sorted, so that .loc stays quick and quiet.
        levels = [list(dict.fromkeys(column)) for column in zip(*pairs, strict=True)]
        codes = np.divmod(np.arange(len(pairs)), len(levels[1]))
        return pd.MultiIndex(levels, codes, names=["outcome", "term"])

    @cached_property
    def variances(self) -> tuple[str, ...]:
        """The name of each random effect's SD, and then of each correlation."""
        effects = self.effects
        sds = [f"sd({effect.column.name}{self.within(effect.grouping)})" for effect in effects]
        pairs = [
            f"correlation({other.column.name}, {effect.column.name}{self.within(effect.grouping)})"
            for k, effect in enumerate(effects)
            for other in effects[effect.first : k]
        ]
        is_plain = len(pairs) == 1 and len(self.groupings) == 1
        return (*sds, *(["correlation"] if is_plain else pairs))

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        """The groupings that the formula gives random effects."""
        return tuple(dict.fromkeys(effect.grouping for effect in self.effects if effect.grouping))

    def within(self, grouping: Grouping) -> str:
        """Return the end of a name that says which grouping is meant, unless it is the only one."""
        if not grouping and ("row",) in self.groupings:
            return " | row of counts"
        return "" if self.groupings == (grouping,) else f" | {grouping_name(grouping)}"

    @cached_property
    def distinct(self) -> Array:
        """Which parameters do not repeat an earlier one."""
        return np.array([not parameter.is_repeat for parameter in self.parameters], bool)

    @cached_property
    def originals(self) -> Array:
        """The position at which each parameter is first listed."""
        places = np.arange(len(self))
        return np.where(self.distinct, places, places % (len(self) // len(self.outcomes)))

    @cached_property
    def slopes(self) -> Array:
        """Which parameters are neither intercepts nor cutpoints."""
        return np.array([parameter.role == "slope" for parameter in self.parameters], bool)

    @cached_property
    def cutpoints(self) -> Array:
        """Which parameters are an ordinal model's cutpoints."""
        return np.array([parameter.role == "cutpoint" for parameter in self.parameters], bool)

    def positions(self, terms: Iterable[str]) -> Array:
        """Return the positions of these terms' slopes, in order."""
        return np.array(sorted(k for term in terms for k in self.terms.get(term, ())), int)

    @cached_property
    def terms(self) -> dict[str, Array]:
        """The positions of each term's slopes."""
        positions: dict[str, list[int]] = {}
        for k in np.flatnonzero(self.slopes):
            positions.setdefault(self.parameters[k].term, []).append(int(k))
        return {term: np.array(found) for term, found in positions.items()}


@lru_cache(maxsize=8)
def _term_index(*names: str) -> pd.Index:
    """Remember an index for loops of small fits, where making it is a twentieth of the time."""
    return pd.Index(list(names), name="term")
