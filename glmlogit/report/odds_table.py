"""The odds-ratio table of one fit."""

from glmlogit.report.cells import Style, count_cell, count_column, records
from glmlogit.report.footnotes import footnotes, table_alerts
from glmlogit.report.grid import Grid, Row, printable
from glmlogit.report.lines import Content
from glmlogit.report.table import Table, frame_of


def odds_grid(content: Content, style: Style, title: str | None = None) -> Grid:
    """Lay out counts, any crude estimates, and the model's own."""
    description, groups = content.description, ["Crude", "Adjusted"] if content.crude else [""]
    columns = [count_column(content)] if description.sample else []
    columns += [column for group in groups for column in style.columns(group, description)]
    rows: list[Row] = []
    for line in content.lines:
        cells = [count_cell(description.recipe.outcome, line)] if description.sample else []
        cells += [cell for k in range(len(groups)) for cell in style.cells(line, k, description)]
        panel = len(line.path) == 1 and bool(rows)
        rows.append(Row(line.label, tuple(cells), line.depth, line.bold, panel))
    alerts, notes = tuple(table_alerts(description)), tuple(footnotes(content))
    return Grid(printable(title or ""), "Variable", tuple(columns), tuple(rows), alerts, notes)


def odds_table(content: Content, style: Style, title: str | None = None) -> Table:
    """Return the table with its numbers."""
    return Table(odds_grid(content, style, title), frame_of(records(content)))
