"""Spreadsheets, in which numbers are numbers and labels never become formulas."""

import io
import math
import re
from typing import Any

import pandas as pd

from glmlogit.errors import require
from glmlogit.report.grid import Cell, Column, Figure, Grid

# A spreadsheet would run these on opening a CSV file. A signed number is only a number.
_FORMULA = re.compile(r"[=@]|[-+](?![\d.]*$)")


def _defused(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def csv(frame: pd.DataFrame) -> bytes:
    """Render a frame, with the byte-order mark by which Excel knows UTF-8."""
    return str(frame.astype(object).map(_defused).to_csv(index=False)).encode("utf-8-sig")


def _number_format(text: str) -> str:
    """Show a number to the decimals that the other formats print."""
    decimals = len(text.strip("()").partition(".")[2])
    plain = f"0.{'0' * decimals}" if decimals else "#,##0"
    if text[0] == "(":
        return f'"("{plain}")"'
    return f'[{text}]"{text}";{plain}' if text[0] in "<>" else plain


def _put(sheet: Any, row: int, column: int, content: str | Figure, **font: Any) -> Any:
    styles, cell = require("openpyxl.styles", "office"), sheet.cell(row, column)
    if isinstance(content, Figure) and math.isfinite(content.value):
        cell.value, cell.number_format = content.value, _number_format(content.text)
    elif text := content if isinstance(content, str) else content.text:
        # openpyxl takes "=1+1" for a formula and "#N/A" for an error.
        cell.value = text
        cell.data_type, cell.quotePrefix = "s", bool(_FORMULA.match(text))
    cell.font = styles.Font(name="Calibri", size=11, **font)
    cell.alignment = styles.Alignment(horizontal="right" if column > 1 else "left")
    return cell


def _spread(column: Column, cell: Cell) -> list[str | Figure]:
    contents: list[str | Figure] = [*cell.figures] or [cell.text]
    return contents + [""] * (len(column.parts) - len(contents))


def _rule(sheet: Any, row: int, width: int) -> None:
    """Draw a line above a row."""
    styles = require("openpyxl.styles", "office")
    for column in range(1, width + 1):
        sheet.cell(row, column).border = styles.Border(top=styles.Side("thin"))


def _head(sheet: Any, grid: Grid, top: int, marked: bool) -> tuple[int, int]:
    """Write the headings; return the next row, and the number of columns."""
    headings = [("", grid.stub), *((c.group, part) for c in grid.columns for part in c.parts)]
    headings += [("", "Note")] * marked
    row = top + bool(grid.spans)
    for k, (group, heading) in enumerate(headings):
        _put(sheet, top, k + 1, group if group != headings[k - 1][0] else "", bold=True)
        letter = _put(sheet, row, k + 1, heading, bold=True).column_letter
        sheet.column_dimensions[letter].width = 14 if k else min(grid.lengths[0] + 4, 70)
    for ruled in (top, row + 1):
        _rule(sheet, ruled, len(headings))
    return row + 1, len(headings)


def workbook(grid: Grid) -> bytes:
    """Render a .xlsx file with a column for each figure, unrounded but formatted."""
    book, styles = require("openpyxl", "office").Workbook(), require("openpyxl.styles", "office")
    sheet, above = book.active, list(filter(None, (grid.title, *grid.alerts)))
    sheet.title, book.properties.creator = "Table", None
    for number, text in enumerate(above, 1):
        _put(sheet, number, 1, text, bold=True)
    marked = any(cell.marks for row in grid.rows for cell in row.cells)
    first, width = _head(sheet, grid, len(above) + 1, marked)
    for number, row in enumerate(grid.rows, first):
        label = _put(sheet, number, 1, row.label, bold=row.bold)
        label.alignment = styles.Alignment(horizontal="left", indent=row.depth)
        pairs = list(zip(grid.columns, row.cells, strict=True))
        contents = [content for column, cell in pairs for content in _spread(column, cell)]
        marks = "; ".join(f"{c.group} {cell.marks}".strip() for c, cell in pairs if cell.marks)
        for column, content in enumerate([*contents, *[marks] * marked], 2):
            _put(sheet, number, column, content)
        if row.ruled:
            _rule(sheet, number, width)
    _rule(sheet, first + len(grid.rows), width)
    for number, note in enumerate(grid.notes, first + len(grid.rows)):
        _put(sheet, number, 1, note).alignment = styles.Alignment(vertical="top", wrap_text=True)
        sheet.merge_cells(start_row=number, end_row=number, start_column=1, end_column=width)
        # Excel does not fit a row's height to merged cells.
        sheet.row_dimensions[number].height = 15 * (1 + len(note) // (14 * width))
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()
