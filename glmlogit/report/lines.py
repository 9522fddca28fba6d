"""The lines of an odds-ratio table, which tables, comparisons and forest plots all show."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.inference.comparisons import Comparison, Section, plan_sections
from glmlogit.inference.effects import (
    Effect,
    Estimated,
    crude_sections,
    estimate_sections,
    interaction_tests,
)
from glmlogit.inference.fitted import Fit
from glmlogit.inference.hypotheses import TestResult
from glmlogit.inference.predictors import cross_tabulate
from glmlogit.report.names import Names, as_dict, brief_text

INTERACTIONS = "Interaction"


@dataclass(frozen=True)
class Line:
    """A heading, a level or a test.

    Attributes
    ----------
    path
        Identifies the line across models; a heading's is the start of those beneath it.
    counts
        The single observations in each class.
    effects, tests
        One for each set of estimates, crude first; or none.
    """

    path: tuple[Hashable, ...]
    label: str
    depth: int
    outcome: Hashable | None = None
    variable: str = ""
    within: str = ""
    level: str = ""
    bold: bool = False
    counts: Array | None = None
    effects: tuple[Effect, ...] = ()
    tests: tuple[TestResult | None, ...] = ()


@dataclass(frozen=True)
class Content:
    """All that a table says of one fit."""

    fit: Fit
    names: Names
    sections: tuple[Section, ...]
    lines: tuple[Line, ...]
    alpha: float
    crude: bool

    @property
    def effects(self) -> list[Effect]:
        """Every estimate shown."""
        return [effect for line in self.lines for effect in line.effects]

    @property
    def tests(self) -> list[TestResult]:
        """Every joint test shown."""
        return [test for line in self.lines for test in line.tests if test is not None]


def gather(
    fit: Fit,
    names: Names,
    *,
    units: Any = None,
    at: Any = None,
    alpha: float = 0.05,
    method: str | None = None,
    crude: bool = False,
    tests: bool = True,
) -> Content:
    """Estimate and label the lines of a fit."""
    fit = fit.against_baseline()
    planned = plan_sections(fit, as_dict("units", units), as_dict("at", at))
    sections = [_in_order(section, names) for section in planned]
    ways = [crude_sections] * crude + [estimate_sections]
    estimated = [way(fit, sections, alpha, method, tests=tests) for way in ways]
    counts, outcome, lines = _counts(fit, sections), fit.recipe.outcome, []
    for level in fit.layout.outcomes:
        if level is not None:
            label = names.outcome(outcome).odds_of(names.outcome_level(outcome, level))
            lines.append(Line((level,), label, 0, level, bold=True))
        for section, table, *found in zip(sections, counts, *estimated, strict=True):
            top = Line((level, section.predictor.name), "", int(level is not None), level)
            top = replace(top, variable=names.variable(section.predictor))
            lines += _section_lines(top, names, section, table, found)
    if tests and (crossed := interaction_tests(fit, method)):
        lines.append(Line((INTERACTIONS, None), INTERACTIONS, 0, bold=True))
        for predictors, test in crossed.items():
            label = " × ".join(map(names.variable, predictors))
            path = (INTERACTIONS, None, frozenset(p.name for p in predictors))
            lines.append(Line(path, label, 1, variable=label, tests=(*[None] * crude, test)))
    return Content(fit, names, tuple(sections), tuple(lines), alpha, crude)


def _in_order(section: Section, names: Names) -> Section:
    """Put levels in the order in which the user named them."""
    strata = dict.fromkeys(comparison.within for comparison in section.comparisons)
    places = {
        within: ([(section.modifiers.index(p), names.rank(p, value)) for p, value in within], k)
        for k, within in enumerate(strata)
    }
    ranks = {c.value: 0 for c in section.comparisons}
    ranks = {value: names.rank(section.predictor, value) for value in ranks}
    ordered = sorted(section.comparisons, key=lambda c: (places[c.within], ranks[c.value]))
    return replace(section, comparisons=tuple(ordered))


def _counts(fit: Fit, sections: Sequence[Section]) -> Sequence[Array | None]:
    """Count each section by its level, if it has levels, within those of its modifiers."""
    if fit.dataset is None:
        return [None] * len(sections)
    groups = [[*section.modifiers * section.has_cells, section.predictor] for section in sections]
    return cross_tabulate(fit.dataset, [[p for p in group if p.levels] for group in groups])


def _section_lines(
    top: Line, names: Names, section: Section, table: Array | None, found: Sequence[Estimated]
) -> Iterator[Line]:
    predictor, first = section.predictor, section.comparisons[0]
    tests = tuple(estimated.test for estimated in found)
    effects = zip(*(estimated.effects[top.outcome] for estimated in found), strict=True)
    per = (
        "" if first.unit is None else f"per {'unit' if first.unit == 1 else brief_text(first.unit)}"
    )
    head = replace(
        top, path=(*top.path, per), label=", ".join(filter(None, (top.variable, per))), bold=True
    )
    if per and not section.held:
        counts = None if predictor.levels else table
        yield replace(head, level=per, counts=counts, effects=next(effects), tests=tests)
        return
    yield replace(head, tests=tests)
    below = replace(head, depth=head.depth + 1, bold=False)
    if table is not None and predictor.levels and not section.has_cells:
        tallies = zip(predictor.levels, table, strict=True)
        for value, counts in sorted(tallies, key=lambda pair: names.rank(predictor, pair[0])):
            label = names.level(predictor, value)
            yield replace(below, path=(*head.path, value), label=label, level=label, counts=counts)
    pairs = zip(section.comparisons, effects, strict=True)
    for within, run in itertools.groupby(pairs, lambda pair: pair[0].within):
        stratum = below
        if within:
            label, key = names.setting(within), tuple((p.name, value) for p, value in within)
            stratum = replace(below, path=(*head.path, key), label=label, within=label)
        if within and not per:
            yield stratum
            stratum = replace(stratum, depth=stratum.depth + 1)
        for comparison, effect in run:
            line = replace(stratum, counts=_cell(section, comparison, table), effects=effect)
            label = per or names.level(predictor, comparison.value)
            if not per:
                line = replace(line, path=(*line.path, comparison.value), label=label)
            yield replace(line, level=label)


def _cell(section: Section, comparison: Comparison, table: Array | None) -> Array | None:
    predictor, setting = section.predictor, list(comparison.within)
    if table is None or not section.has_cells or bool(predictor.levels) == bool(comparison.unit):
        return None
    setting += [(predictor, comparison.value)] * bool(predictor.levels)
    return np.asarray(table[tuple((p.levels or ()).index(value) for p, value in setting)])
