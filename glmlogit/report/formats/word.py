"""Word documents. Only this module imports python-docx."""

import datetime
import io
from collections.abc import Sequence
from typing import Any

from glmlogit.errors import require
from glmlogit.report.formats.parts import Alert, Heading, Part, Picture
from glmlogit.report.grid import Grid

# Lengths are in points. A character's width is generous for Times at TABLE_SIZE.
TABLE_SIZE, NOTE_SIZE, MARGIN, INDENT = 9, 8, 72, 9
CHARACTER, PADDING = 4.6, 13
NARROWEST_LABEL, TALLEST_PICTURE = 90, 560
# Word counts rules in eighths of a point.
HEAVY, LIGHT = 8, 4


def _points(length: float) -> Any:
    return require("docx.shared", "office").Pt(length)


def _add(parent: Any, tag: str, **attributes: object) -> Any:
    """Append an element for which python-docx has no interface."""
    oxml = require("docx.oxml", "office")
    element = oxml.OxmlElement(f"w:{tag}")
    for name, value in attributes.items():
        element.set(oxml.ns.qn(f"w:{name}"), str(value))
    parent.append(element)
    return element


def _write(paragraph: Any, text: str, size: float, *, bold: bool = False, gap: float = 1) -> Any:
    run = paragraph.add_run(text)
    run.font.size, run.bold = _points(size), bold or None
    form = paragraph.paragraph_format
    form.space_before = form.space_after = _points(gap)
    form.line_spacing = 1
    return form


def _rule(cells: Sequence[Any], **sides: int) -> None:
    for cell in cells if sides else ():
        borders = _add(cell._tc.get_or_add_tcPr(), "tcBorders")
        for side, size in sides.items():
            _add(borders, side, val="single", sz=size, space=0, color="000000")


def _widths(grid: Grid, room: float) -> list[float]:
    """Give the numbers the width that keeps them on one line, and the labels what is left."""
    label, *others = (length * CHARACTER + PADDING for length in grid.lengths)
    label = min(label * 1.15, max(room - sum(others), NARROWEST_LABEL))
    shrink = min(1, (room - label) / max(sum(others), 1))
    return [label, *(width * shrink for width in others)]


def _head(table: Any, grid: Grid) -> None:
    align = require("docx.enum.text", "office").WD_ALIGN_PARAGRAPH
    if grid.spans:
        cells, first = table.add_row().cells, 1
        kept = [cells[0]]
        for group, size in grid.spans:
            kept.append(cells[first].merge(cells[first + size - 1]))
            _write(kept[-1].paragraphs[0], group, TABLE_SIZE, bold=True).alignment = align.CENTER
            first += size
        _write(cells[0].paragraphs[0], "", TABLE_SIZE)
        _rule(kept, top=HEAVY)
    cells, headings = table.add_row().cells, [column.heading for column in grid.columns]
    _write(cells[0].paragraphs[0], grid.stub, TABLE_SIZE, bold=True)
    for cell, heading in zip(cells[1:], headings, strict=True):
        _write(cell.paragraphs[0], heading, TABLE_SIZE, bold=True).alignment = align.RIGHT
    _rule(cells, **({} if grid.spans else {"top": HEAVY}), bottom=LIGHT)
    for row in table.rows:
        _add(row._tr.get_or_add_trPr(), "tblHeader")


def _table(file: Any, grid: Grid, room: float) -> None:
    right = require("docx.enum.text", "office").WD_ALIGN_PARAGRAPH.RIGHT
    for text in filter(None, (grid.title, *grid.alerts)):
        _write(file.add_paragraph(), text, TABLE_SIZE + 1, bold=True, gap=4).keep_with_next = True
    table = file.add_table(0, 1 + len(grid.columns))
    table.autofit = False
    for column, width in zip(table.columns, _widths(grid, room), strict=True):
        column.width = _points(width)
    _head(table, grid)
    for row in grid.rows:
        added = table.add_row()
        _add(added._tr.get_or_add_trPr(), "cantSplit")
        cells = added.cells
        form = _write(cells[0].paragraphs[0], row.label, TABLE_SIZE, bold=row.bold)
        form.left_indent = _points(INDENT * row.depth)
        form.keep_with_next = not any(cell.text for cell in row.cells[:-1]) or None
        for cell, content in zip(cells[1:], row.cells, strict=True):
            _write(cell.paragraphs[0], str(content), TABLE_SIZE).alignment = right
        sides = {"top": LIGHT} if row.ruled else {}
        _rule(cells, **sides, **({"bottom": HEAVY} if row is grid.rows[-1] else {}))
    for note in grid.notes or [""]:
        _write(file.add_paragraph(), note, NOTE_SIZE, gap=2)


def _picture(file: Any, picture: Picture, room: float) -> None:
    paragraph = file.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    width = min(72 * picture.width, room)
    shape = paragraph.add_run().add_picture(io.BytesIO(picture.png), _points(width))
    if (excess := shape.height.pt / TALLEST_PICTURE) > 1:
        shape.width, shape.height = _points(width / excess), _points(TALLEST_PICTURE)
    _write(file.add_paragraph(), picture.caption, NOTE_SIZE + 1, gap=2)


def _blank(parts: Sequence[Part]) -> tuple[Any, float]:
    """Return an empty document, turned sideways if a table needs that, and its width of text."""
    file = require("docx", "office").Document()
    properties = file.core_properties
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.datetime.now(datetime.UTC)
    file.styles["Normal"].font.name = "Times New Roman"
    page = file.sections[0]
    page.left_margin = page.right_margin = _points(MARGIN)
    grids = [part for part in parts if isinstance(part, Grid)]
    needed = max((sum(_widths(grid, 1e6)[1:]) for grid in grids), default=0) + NARROWEST_LABEL
    if needed > page.page_width.pt - 2 * MARGIN:
        page.orientation = require("docx.enum.section", "office").WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    return file, page.page_width.pt - 2 * MARGIN


def document(parts: Sequence[Part]) -> bytes:
    """Render a .docx file, in which each grid is a native table with a journal's three rules."""
    file, room = _blank(parts)
    for part in parts:
        match part:
            case Heading(text, level):
                file.add_heading(text, level)
            case Alert(text):
                file.add_paragraph().add_run(text).bold = True
            case Picture():
                _picture(file, part, room)
            case Grid():
                _table(file, part, room)
            case _:
                file.add_paragraph(part)
    buffer = io.BytesIO()
    file.save(buffer)
    return buffer.getvalue()
