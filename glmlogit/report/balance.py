"""A paper's first table, before and after propensity weighting."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import pandas as pd

from glmlogit.records.characteristics import BALANCED, Balance, Characteristic
from glmlogit.records.steps import named
from glmlogit.report.cells import check_digits
from glmlogit.report.characteristics import variable_lines
from glmlogit.report.counts import number_cell, tally_cell
from glmlogit.report.footnotes import paragraphs
from glmlogit.report.grid import Cell, Column, Grid, Legend, Row, printable
from glmlogit.report.names import Names
from glmlogit.report.prose import capitalised
from glmlogit.report.table import Table

STAGES = ("before", "after")


def _rows(
    pair: tuple[Characteristic, Characteristic], groups: dict[int, str], names: Names, digits: int
) -> Iterator[tuple[Row, list[dict[str, Any]]]]:
    """Yield one variable's rows with their records. Levels get percentages, but no counts."""
    each = (variable_lines(one, names, digits, "to") for one in pair)
    for lines in zip(*each, strict=True):
        cells, records = [], []
        for stage, one, line in zip(STAGES, pair, lines, strict=True):
            for k, group in groups.items():
                numbers = (
                    {n: v for n, v in line.numbers[k].items() if n != "n"} if line.numbers else {}
                )
                cells.append(
                    number_cell(numbers["percent"], digits) if line.depth else line.cells[k]
                )
                place = {
                    "variable": names.column(one.name),
                    "level": line.level,
                    "weighting": stage,
                }
                records += [place | {"group": group, **numbers, "smd": one.difference}] * bool(
                    numbers
                )
            cells.append(Cell() if line.depth else number_cell(one.difference, 2))
        label = lines[0].label if lines[0].depth else lines[0].label.replace(", n (%)", ", %")
        yield Row(label, tuple(cells), lines[0].depth), records


def balance_table(found: Balance, names: Names, digits: int, title: str | None) -> Table:
    """Lay out the groups and their standardised differences, unweighted and then weighted."""
    check_digits("digits", digits, 0)
    before, by = found.before, found.before.by or ""
    ordered: list[Hashable] = names.in_order(by, before.groups)
    groups = {1 + before.groups.index(group): names.value(by, group) for group in ordered}
    columns = tuple(
        Column(heading, f"{stage.capitalize()} weighting", (heading, "")[: 1 + (k >= 0)])
        for stage in STAGES
        for k, heading in (*groups.items(), (-1, "SMD"))
    )
    counts: dict[str, Any] = {
        f"{capitalised(names.unit)}, n": [before.sizes[1:]] * 2,
        "Effective sample size": found.effective_sizes,
    }
    rows = [
        Row(
            label,
            tuple(
                cell
                for own in sizes
                for cell in (*(tally_cell(own[k - 1]) for k in groups), Cell())
            ),
        )
        for label, sizes in counts.items()
    ]
    records = []
    for pair in zip(before.variables, found.after.variables, strict=True):
        for row, own in _rows(pair, groups, names, digits):
            rows.append(row)
            records += own
    order = ["variable", "level", "weighting", "group", "percent", "mean", "sd", "smd"]
    sizes = {
        (stage, group): own[k - 1]
        for stage, own in zip(STAGES, found.effective_sizes, strict=True)
        for k, group in groups.items()
    }
    frame = pd.DataFrame(records, columns=order)
    frame["effective_n"] = [
        sizes[key] for key in zip(frame["weighting"], frame["group"], strict=True)
    ]
    methods = (
        "We judged balance by standardised differences, before and after weighting (Austin and "
        "Stuart, 2015)."
    )
    grid = Grid(
        printable(title or ""), "Characteristic", columns, tuple(rows), (), _notes(found, names)
    )
    exposure = names.prose.column(by)
    caption = f"Characteristics of the {names.unit} by {exposure}, before and after weighting"
    return Table(grid, frame.copy, Legend(caption, (methods,), leads=True))


def _notes(found: Balance, names: Names) -> tuple[str, ...]:
    before, survey, names = found.before, found.before.roles.sampling_weights, names.prose
    pairs = ", averaged over pairs of groups" * (len(before.groups) > 2)
    private = named(map(names.column, before.identifiers))
    notes = [
        f"Groups are by {names.column(before.by or '')}.",
        f"SD, standard deviation; SMD, standardised mean difference{pairs}. One under "
        f"{BALANCED} is usually taken as balanced.",
        names.filled(found.step.note),
        names.filled(found.step.reading),
        f"All figures but the counts are also weighted by {names.column(survey)}."
        if survey
        else "",
        f"Figures are means over {before.m} imputations." if before.m > 1 else "",
        private and f"Left out as possible identifiers: {private}.",
    ]
    return tuple(paragraphs(notes))
