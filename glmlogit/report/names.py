"""What a reader calls the variables, levels and values of a model."""

from __future__ import annotations

import difflib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glmlogit.data.columns import clean_label
from glmlogit.data.design.layout import Parameter
from glmlogit.data.design.outcomes import Outcome
from glmlogit.data.recipe import Recipe
from glmlogit.errors import OptionError, suggestion
from glmlogit.records.effects import Predictor
from glmlogit.report.grid import printable

Labels: TypeAlias = Mapping[str, str | None] | None
Levels: TypeAlias = Mapping[str, Mapping[Any, str]] | None

# A key this like a variable that has no label is taken for a slip of the pen.
NEAR_MISS = 0.8


def as_dict(option: str, given: Any) -> dict[str, Any]:
    """Accept a mapping by variable, or None."""
    if not isinstance(given, Mapping | None):
        raise OptionError(f"{option}= takes a dict by variable, not {type(given).__name__}.")
    return dict(given or {})


def _key(name: object) -> str:
    """Let I(x>2) find I(x > 2). A column's name keeps its spaces."""
    return str(name).replace(" ", "") if "(" in str(name) else str(name)


def _given(texts: Mapping[Any, Any]) -> dict[Any, str]:
    """Drop the None or empty label that Stata and SPSS files give an unlabelled variable."""
    present = {key: text for key, text in texts.items() if pd.isna(text) is not True}
    return {key: printable(text) for key, text in present.items() if printable(text)}


def value_text(value: Hashable) -> str:
    """Write a level, or a number without the noise of its last bits."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, float):
        return np.format_float_positional(value, 12, fractional=False, trim="-")
    return printable(value)


def brief_text(value: Hashable) -> str:
    """Write a value as it was given, or shorten a measured one such as a median."""
    exact = value_text(value)
    if not isinstance(value, float) or len(exact) <= 8:
        return exact
    return np.format_float_positional(value, max(4, len(f"{value:.0f}")), True, False, "-")


@dataclass(frozen=True)
class Names:
    """The user's labels for variables, and for their levels."""

    labels: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, Mapping[Hashable, str]] = field(default_factory=dict)

    @classmethod
    def checked(cls, recipes: Iterable[Recipe], labels: Labels, levels: Levels) -> Names:
        """Accept labels for a whole data set, but not ones that were plainly meant otherwise."""
        texts, coded = as_dict("labels", labels), as_dict("levels", levels)
        coded = {name: {} if mapping is None else mapping for name, mapping in coded.items()}
        if any(isinstance(text, Mapping) for text in texts.values()) or not all(
            isinstance(mapping, Mapping) for mapping in coded.values()
        ):
            raise OptionError(
                "labels= names variables and levels= names their levels, as in "
                "labels={'race': 'Race'}, levels={'race': {1: 'White', 2: 'Black'}}."
            )
        known: set[str] = set()
        for recipe in recipes:
            schema, roles = recipe.schema, recipe.roles.named.values()
            known |= {*schema.variables, *schema.factors, recipe.outcome.name, *roles}
        _refuse_slips("labels", texts, known)
        _refuse_slips("levels", coded, known)
        return cls(
            {_key(name): text for name, text in _given(texts).items()},
            {
                _key(name): {clean_label(level): text for level, text in _given(mapping).items()}
                for name, mapping in coded.items()
            },
        )

    def column(self, name: str) -> str:
        """Name a column of the data."""
        return self.labels.get(_key(name), printable(name))

    def variable(self, predictor: Predictor) -> str:
        """Name a predictor. An expression without a label shows those of its columns."""
        for key in _keys(predictor):
            if key in self.labels:
                return self.labels[key]
        if predictor.derived is None:
            return printable(predictor.name)
        columns = predictor.derived.expression.columns
        if _is_banded(predictor):
            return self.column(columns[0])
        return self._expression(predictor.name, columns)

    def _expression(self, text: str, columns: Sequence[str]) -> str:
        bare = re.sub(r"^[IC]\((.*)\)$", r"\1", text)
        choices = "|".join(map(re.escape, sorted(columns, key=len, reverse=True)))
        pattern = rf"`?(?<![\w'\"])({choices})(?![\w'\"(])`?"
        return printable(re.sub(pattern, lambda match: self.column(match[1]), bare))

    def level(self, predictor: Predictor, value: Hashable) -> str:
        """Name a level or a value of a predictor."""
        return self._level(_keys(predictor), value) or value_text(value)

    def value(self, column: str, value: Hashable) -> str:
        """Name a level or a value of a column."""
        return self._level([_key(column), _key(f"C({column})")], value) or brief_text(value)

    def rank(self, predictor: Predictor, value: Hashable) -> int:
        """Return a level's place in `levels`, if that names them all; and otherwise 0."""
        order = self._order(_keys(predictor), predictor.levels) if predictor.levels else {}
        return order.get(str(value), 0)

    def in_order(self, column: str, levels: Sequence[Hashable]) -> list[Any]:
        """Sort a column's levels likewise."""
        order = self._order([_key(column), _key(f"C({column})")], levels)
        return sorted(levels, key=lambda level: order.get(str(level), 0))

    def _order(self, keys: Iterable[str], levels: Sequence[Hashable]) -> dict[str, int]:
        for key in (key for key in keys if key in self.levels):
            order = {str(level): k for k, level in enumerate(self.levels[key])}
            if all(str(level) in order for level in levels):
                return order
        return {}

    def _level(self, keys: Iterable[str], value: Hashable) -> str | None:
        for mapping in (self.levels[key] for key in keys if key in self.levels):
            if (text := mapping.get(value, mapping.get(str(value)))) is not None:
                return text
        return None

    def setting(self, setting: Iterable[tuple[Predictor, Hashable]]) -> str:
        """Say where some predictors are held."""
        return ", ".join(f"{self.variable(p)} = {self.level(p, value)}" for p, value in setting)

    def outcome_level(self, outcome: Outcome, level: Hashable) -> str:
        """Name a class of the response."""
        return self._level([_key(outcome.name)], level) or printable(level)

    def outcome(self, outcome: Outcome) -> Outcome:
        """Return the response as it is to be spoken of."""
        levels = tuple(self.outcome_level(outcome, level) for level in outcome.levels)
        name = self.labels.get(_key(outcome.name), re.sub(r"^I(?=\()", "", outcome.name))
        return replace(outcome, name=printable(name), levels=levels)

    def parameter(self, parameter: Parameter) -> str:
        """Name a coefficient without formulaic's brackets."""
        parts = []
        for factor, level, part in parameter.parts:
            columns = factor.expression.columns
            whole = len(columns) == 1 and (level is not None or part is not None)
            name = self.column(columns[0]) if whole else self._expression(factor.name, columns)
            name = self.labels.get(_key(factor.name), name)
            if level is not None:
                keys = map(_key, (factor.name, columns[0]))
                name += f" = {self._level(keys, level) or value_text(level)}"
            elif part is not None:
                name += f" (part {part})"
            parts.append(name)
        return " × ".join(parts) or printable(parameter.name)

    def coefficient(self, outcome: Outcome, parameter: Parameter) -> str:
        """Name it with its class, where each class has its own."""
        if parameter.outcome is None:
            return self.parameter(parameter)
        return f"{self.parameter(parameter)}, for {self.outcome_level(outcome, parameter.outcome)}"


def _is_banded(predictor: Predictor) -> bool:
    """Whether an expression only groups the values of one column, as pd.cut does."""
    single = predictor.derived is not None and len(predictor.derived.expression.columns) == 1
    return single and not isinstance(predictor.reference, bool | None)


def _keys(predictor: Predictor) -> list[str]:
    """Return the keys under which a user may have named a predictor."""
    own = [f.name for term in predictor.terms for f in term if f.columns == (predictor.name,)]
    if predictor.derived is not None and _is_banded(predictor):
        own = list(predictor.derived.expression.columns)
    return [_key(name) for name in (predictor.name, *own)]


def _refuse_slips(option: str, given: Mapping[str, Any], known: set[str]) -> None:
    keys, named = set(map(_key, known)), set(map(_key, given))
    unnamed = [name.casefold() for name in known if _key(name) not in named]
    for name in (name for name in given if _key(name) not in keys):
        near = difflib.get_close_matches(str(name).casefold(), unnamed, 1, NEAR_MISS)
        if near or not named & keys:
            hint = suggestion(name, sorted(known))
            raise OptionError(f"{option}= names {name!r}, which is not in the model.{hint}")
