"""The odds-ratio table of one fit."""

from glmlogit.report.cells import Style, count_cell, count_column, records
from glmlogit.report.footnotes import footnotes, table_alerts
from glmlogit.report.grid import Grid, Row, printable
from glmlogit.report.lines import Content
from glmlogit.report.table import Table, frame_of


def odds_grid(content: Content, style: Style, title: str | None = None) -> Grid:
    """Lay out counts, any crude estimates, and the model's own."""
    fit, groups = content.fit, ["Crude", "Adjusted"] if content.crude else [""]
    counted, inference = fit.dataset is not None, fit.covariance is not None
    columns = [count_column(content)] * counted
    columns += [column for group in groups for column in style.columns(group, inference)]
    rows: list[Row] = []
    for line in content.lines:
        cells = [count_cell(fit.recipe.outcome, line)] * counted
        cells += [cell for k in range(len(groups)) for cell in style.cells(line, k, inference)]
        panel = len(line.path) == 1 and bool(rows)
        rows.append(Row(line.label, tuple(cells), line.depth, line.bold, panel))
    alerts, notes = tuple(table_alerts(fit)), tuple(footnotes(content))
    return Grid(printable(title or ""), "Variable", tuple(columns), tuple(rows), alerts, notes)


def odds_table(content: Content, style: Style, title: str | None = None) -> Table:
    """Return the table with its numbers."""
    return Table(odds_grid(content, style, title), frame_of(records(content)))
