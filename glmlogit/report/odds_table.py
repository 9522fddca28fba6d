"""The table of one fit's effects, and the columns and rows that a comparison shares with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from glmlogit.report.cells import Style, heading_of
from glmlogit.report.counts import count_cells, count_columns
from glmlogit.report.footnotes import footnotes
from glmlogit.report.frames import records
from glmlogit.report.grid import Cell, Column, Grid, Legend, Row, printable
from glmlogit.report.legends import legend_of
from glmlogit.report.lines import Content, Line
from glmlogit.report.marks import mark_notes
from glmlogit.report.model_text import table_alerts
from glmlogit.report.table import Table, frame_of


class Series(NamedTuple):
    """One set of estimates, the heading above its columns, and any above counts before them."""

    content: Content
    position: int = 0
    group: str = ""
    count_group: str | None = None

    @property
    def has_p(self) -> bool:
        """Whether it has a column of p-values."""
        return (
            bool(self.content.description.errors)
            and not self.content.numbers.measure.has_errors_beneath
        )

    def columns(self, style: Style) -> list[Column]:
        """Return its headings."""
        content, name = self.content, heading_of(self.content.numbers.measure)
        counts = [] if self.count_group is None else count_columns(content, style, self.count_group)
        if not self.has_p:
            heading = f"{name} (SE)" if content.description.errors else name
            return [*counts, Column(heading, self.group, (heading,))]
        return [
            *counts,
            style.estimate_column(name, self.group),
            Column(content.p_heading, self.group, (content.p_heading,)),
        ]

    def cells(self, style: Style, line: Line | None) -> list[Cell]:
        """Write one line."""
        content, (effect, test) = self.content, line.picked(self.position) if line else (None, None)
        counts = [] if self.count_group is None else count_cells(content, style, line)
        estimate = (
            style.estimate(effect, content.numbers.measure, limits=self.has_p) if effect else Cell()
        )
        tested = effect if effect and content.tests_estimates else test
        p = style.p(
            line.trends[self.position]
            if line and line.trends
            else tested.p_value
            if tested
            else math.nan
        )
        return [*counts, estimate, p] if self.has_p else [*counts, estimate if effect else p]


def effect_rows(lines: Sequence[Line], series: Sequence[Series], style: Style) -> list[Row]:
    """Write lines across some sets of estimates. Coefficients get a row of errors beneath."""
    known, rows = [{line.path: line for line in one.content.lines} for one in series], []
    for line in lines:
        own = [(one, paths.get(line.path)) for one, paths in zip(series, known, strict=True)]
        cells = tuple(cell for one, found in own for cell in one.cells(style, found))
        rows.append(
            Row(
                line.label,
                cells,
                line.depth,
                line.bold,
                len(line.path) == 1 and line is not lines[0],
            )
        )
        if series[0].content.numbers.measure.has_errors_beneath:
            errors = tuple(style.error(found.picked(0)[0] if found else None) for _, found in own)
            rows += [Row("", errors)] if any(cell.text for cell in errors) else []
    return rows


def odds_table(
    content: Content, style: Style, title: str | None, notes: Sequence[str], legend: Legend
) -> Table:
    """Lay out counts, any crude estimates, and the model's own."""
    style = style.fitted_to(content.measured)
    series = [Series(content, 0, "Crude" if content.crude else "", "")]
    series += [Series(content, 1, "Adjusted")] if content.crude else []
    grid = Grid(
        printable(title or ""),
        content.stub,
        tuple(column for one in series for column in one.columns(style)),
        tuple(effect_rows(content.lines, series, style)),
        tuple(table_alerts(content.description, content.names)),
        (*notes, *mark_notes(content.effects, [content.description], style)),
    )
    return Table(grid, partial(frame_of, records(content)), legend)


def effects_table(content: Content, style: Style, title: str | None = None) -> Table:
    """Return the table of `table()`."""
    return odds_table(content, style, title, footnotes(content), legend_of(content))
