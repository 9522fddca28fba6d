"""The table of an effect in subgroups."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.records.description import Description
from glmlogit.records.effects import Effect, Section
from glmlogit.records.status import WITHOUT_ESTIMATE
from glmlogit.records.steps import again_text, named
from glmlogit.report.cells import Style
from glmlogit.report.footnotes import measure_text, paragraphs, reading_notes, which_tests
from glmlogit.report.grid import THIS, Legend, Note
from glmlogit.report.legends import analyses, caption_of, shown
from glmlogit.report.lines import Content, Line, cell_counts, per_measured, shown_order
from glmlogit.report.model_text import method_notes, table_alerts, terms_text
from glmlogit.report.odds_table import odds_table
from glmlogit.report.sample_text import imputed_again, sample_notes
from glmlogit.report.table import Table


@dataclass(frozen=True)
class Subgroups(Content):
    """The first section of its numbers is the overall effect, and each other one a modifier's.

    `others` describes the model of each modifier.
    """

    others: Sequence[Description] = ()
    stub = "Subgroup"
    test_column = "p_interaction"
    p_heading = "p for interaction"
    tests_estimates = False

    @property
    def exposure(self) -> str:
        """The variable, and the comparison if there is only one."""
        first, names = self.numbers.sections[0], self.names.prose.with_units
        name, compared = (
            names.variable(first.predictor),
            [c for c in first.comparisons if not c.is_reference],
        )
        if len(compared) > 1:
            return name
        ((_, value, versus, unit),) = compared
        if unit:
            return ", ".join(per_measured(name, first.predictor, unit, first.unit_name))
        return (
            f"{name} ({names.level(first.predictor, value)} versus "
            f"{names.level(first.predictor, versus)})"
        )

    @property
    def arms(self) -> tuple[Hashable, ...]:
        first = self.numbers.sections[0]
        compared = [one for one in first.comparisons if not one.is_reference]
        is_binary = len(first.predictor.levels or ()) == 2 and len(compared) == 1
        return (compared[0].value, compared[0].versus) if is_binary and not compared[0].unit else ()

    @cached_property
    def lines(self) -> list[Line]:
        numbers, names, outcome = self.numbers, self.names, self.description.recipe.outcome
        lines = []
        for level in self.description.recipe.layout.outcomes:
            if level is not None:
                lines.append(
                    Line(
                        (level,),
                        self.outcome.odds_of(names.outcome_level(outcome, level)),
                        0,
                        level,
                        bold=True,
                    )
                )
            for section, table, found in zip(
                numbers.sections, numbers.counts, numbers.estimates[0], strict=True
            ):
                name = names.variable(section.modifiers[0]) if section.held else "Overall"
                path = (level, *(modifier.name for modifier in section.modifiers), None)
                top = Line(
                    path, name, int(level is not None), level, name, bold=True, tests=(found.test,)
                )
                lines += [top] if section.held else []
                lines += self._section_lines(top, section, table, found.effects[level])
        return lines

    def _section_lines(
        self, top: Line, section: Section, table: Array | None, effects: Sequence[Effect]
    ) -> Iterator[Line]:
        pairs = [(section.comparisons[k], effects[k]) for k in shown_order(section, self.names)]
        for within, run in itertools.groupby(pairs, lambda pair: pair[0].within):
            line, own, counts = top, list(run), table if section.has_cells else None
            for modifier, value in within:
                label = self.names.level(modifier, value)
                line = replace(
                    top,
                    path=(*top.path, value),
                    label=label,
                    level=label,
                    depth=top.depth + 1,
                    bold=False,
                    tests=(),
                )
                counts = None if counts is None else counts[(modifier.levels or ()).index(value)]
            total = None if counts is None else counts.reshape(-1, counts.shape[-1]).sum(axis=0)
            compared = [effect for comparison, effect in own if not comparison.is_reference]
            if len(compared) == 1:
                levels = section.predictor.levels or ()
                arms = () if counts is None else (counts[levels.index(a)] for a in self.arms)
                yield replace(line, counts=total, arms=tuple(arms), effects=tuple(compared))
                continue
            yield line
            for comparison, effect in own:
                label = self.names.level(section.predictor, comparison.value)
                cell = cell_counts(section, comparison, table) if section.predictor.levels else None
                yield replace(
                    line,
                    path=(*line.path, comparison.value),
                    label=label,
                    within=label,
                    depth=line.depth + 1,
                    bold=False,
                    tests=(),
                    counts=cell,
                    totals=total,
                    effects=(effect,),
                )

    @property
    def departures(self) -> list[str]:
        """How any modifier's model differs from the overall one, in its rows or its groups."""
        notes, names, overall = [], self.names.prose, self.description
        totals = [0 if table is None else round(table.sum()) for table in self.numbers.counts]
        for section, other, total in zip(
            self.numbers.sections[1:], self.others, totals[1:], strict=True
        ):
            name, roles = names.variable(section.modifiers[0]), other.recipe.roles
            if roles != overall.recipe.roles:
                kind = "random effects" if overall.recipe.roles.has_random else "clusters"
                rest = f", and standard errors are {other.errors.label}" if other.errors else ""
                notes.append(
                    f"In its own model, {name} has fixed effects in place of {kind}{rest}."
                )
            assert overall.sample and other.sample
            if lost := overall.sample.census.classes.sum() - other.sample.census.classes.sum():
                notes.append(
                    f"Missing values of {name} leave {names.count(lost)} out of its model."
                )
            elif total < totals[0]:
                notes.append(f"Missing values of {name} were imputed, and are not in its counts.")
        return notes

    @property
    def legend(self) -> Legend:
        """What a document says of the table, or of its figure."""
        modifiers = [
            self.names.prose.variable(one.modifiers[0]) for one in self.numbers.sections[1:]
        ]
        exposure = self.names.prose.variable(self.numbers.sections[0].predictor)
        method = (
            f"In {THIS}, we examined whether the association with {exposure} differed by "
            f"{named(modifiers)}, from one model with an interaction"
            f"{' for each' * (len(self.others) > 1)}."
        )
        is_again = imputed_again(self.names, *self.others)
        again = [again_text("to allow for each interaction")] if is_again else []
        return Legend(
            f"{caption_of(self)} by {self.exposure}, in subgroups",
            (method, *self.departures, *again, *analyses([self])),
            models=(
                shown(self)._replace(
                    has_tests=False, crossed=tuple(zip(modifiers, self.others, strict=True))
                ),
            ),
        )


def _test_notes(content: Subgroups) -> Iterator[str]:
    """Say which test each p for interaction is from, what it leaves out, and why one is blank."""
    numbers, made, is_partial = content.numbers, [], False
    blank: dict[str, list[str]] = {}
    for section, found in zip(numbers.sections[1:], numbers.estimates[0][1:], strict=True):
        name, test = content.names.prose.variable(section.modifiers[0]), found.test
        if test and not math.isnan(test.p_value):
            made.append((test.method, name))
            effects = itertools.chain(*found.effects.values())
            is_partial |= any(effect.status in WITHOUT_ESTIMATE for effect in effects)
        elif test and test.df:
            blank.setdefault("a subgroup's estimate has no standard error", []).append(name)
        else:
            blank.setdefault("fewer than two subgroups have an estimate", []).append(name)
    if made:
        scale = f" of equal {content.outcome.name_of(numbers.measure)}s" * numbers.is_standardised
        yield (
            f"The p for interaction is from {which_tests(made, scale)}, with no allowance for the "
            "number of tests."
        )
    if is_partial:
        yield "It compares only the subgroups that have an estimate."
    for reason, modifiers in blank.items():
        yield f"The p for interaction is blank for {named(modifiers)}, as {reason}."


def subgroup_table(content: Subgroups, style: Style, title: str | None) -> Table:
    """Lay out the overall effect, and then each subgroup's."""
    description, names, numbers = content.description, content.names, content.numbers
    adjusted = terms_text(description, numbers.predictors, names, numbers.hidden)
    notes = paragraphs(
        [
            measure_text(numbers.measure, description, content.spoken_outcome),
            *sample_notes(description, names, *content.others),
        ],
        [
            Note(
                f"Estimates are for {content.exposure}. Those of each variable's subgroups come "
                "from one model with that variable and its interaction"
                f"{adjusted and f', and every model has {adjusted}'}.",
                f"Estimates are for {content.exposure}{adjusted and f', adjusted for {adjusted}'}.",
            ),
            *content.departures,
            *reading_notes(content),
        ],
        [
            *method_notes(description, names, content.method, numbers.is_standardised),
            *_test_notes(content),
        ],
    )
    table = odds_table(content, style, title, notes, content.legend)
    alerts = dict.fromkeys(
        text for one in (description, *content.others) for text in table_alerts(one, names)
    )
    frame = partial(_by_exposure, table)
    return Table(replace(table._grid, alerts=tuple(alerts)), frame, content.legend)


def _by_exposure(table: Table) -> pd.DataFrame:
    return table._frame().rename(columns={"within": "exposure"})
