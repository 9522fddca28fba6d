"""Word documents. Only this module imports python-docx."""

import datetime
import io
from collections.abc import Sequence
from typing import Any

from glmlogit.errors import require
from glmlogit.report.formats.parts import Alert, Heading, Part, Picture
from glmlogit.report.grid import Grid

# Lengths are in points. A character's width is generous for Times in a cell.
MARGIN, INDENT = 72, 9
# Paragraph styles, which restyle a whole table at once in Word: their size, and the space around.
CELL, TITLE, NOTE = "TableText", "TableTitle", "TableNote"
STYLES = {CELL: (9, 1), TITLE: (10, 4), NOTE: (8, 2)}
CHARACTER, PADDING = 4.5, 14
# The characters of cells that fit across a page turned sideways.
WIDEST = 115
NARROWEST_LABEL = 90
# Room on a page for a heading above a picture and a caption beneath it.
AROUND_PICTURE = 90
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


def _write(paragraph: Any, text: str, style: str, *, bold: bool = False) -> Any:
    # Assigning paragraph.style would search all the styles again for every cell.
    paragraph._p.style = style
    paragraph.add_run(text).bold = bold or None
    return paragraph.paragraph_format


def _rule(cells: Sequence[Any], **sides: int) -> None:
    for cell in cells if sides else ():
        borders = _add(cell._tc.get_or_add_tcPr(), "tcBorders")
        for side, size in sides.items():
            _add(borders, side, val="single", sz=size, space=0, color="000000")


def _widths(grid: Grid, room: float) -> list[float]:
    """Give the numbers the width that keeps them on one line, and the labels what is left."""
    label, *others = (length * CHARACTER + PADDING for length in grid.lengths)
    # Headings are bold, and so wider.
    headings = (len(column.heading) * CHARACTER * 1.2 + PADDING for column in grid.columns)
    others = list(map(max, others, headings))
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
            _write(kept[-1].paragraphs[0], group, CELL, bold=True).alignment = align.CENTER
            first += size
        _write(cells[0].paragraphs[0], "", CELL)
        _rule(kept, top=HEAVY)
    cells, headings = table.add_row().cells, [column.heading for column in grid.columns]
    _write(cells[0].paragraphs[0], grid.stub, CELL, bold=True)
    for cell, heading in zip(cells[1:], headings, strict=True):
        _write(cell.paragraphs[0], heading, CELL, bold=True).alignment = align.RIGHT
    _rule(cells, **({} if grid.spans else {"top": HEAVY}), bottom=LIGHT)
    for row in table.rows:
        _add(row._tr.get_or_add_trPr(), "tblHeader")


def _table(file: Any, grid: Grid, room: float) -> None:
    right = require("docx.enum.text", "office").WD_ALIGN_PARAGRAPH.RIGHT
    for text in filter(None, (grid.title, *grid.alerts)):
        _write(file.add_paragraph(), text, TITLE, bold=True).keep_with_next = True
    table = file.add_table(0, 1 + len(grid.columns))
    table.autofit = False
    margins = _add(table._tbl.tblPr, "tblCellMar")
    margins.getprevious().addprevious(margins)  # The schema wants it before tblLook.
    for side in ("left", "right"):
        _add(margins, side, w=50, type="dxa")
    for column, width in zip(table.columns, _widths(grid, room), strict=True):
        column.width = _points(width)
    _head(table, grid)
    for row in grid.rows:
        added = table.add_row()
        _add(added._tr.get_or_add_trPr(), "cantSplit")
        cells = added.cells
        form = _write(cells[0].paragraphs[0], row.label, CELL, bold=row.bold)
        form.left_indent = _points(INDENT * row.depth)
        form.keep_with_next = not any(cell.text for cell in row.cells[:-1]) or None
        for cell, content in zip(cells[1:], row.cells, strict=True):
            _write(cell.paragraphs[0], str(content), CELL).alignment = right
        sides = {"top": LIGHT} if row.ruled else {}
        _rule(cells, **sides, **({"bottom": HEAVY} if row is grid.rows[-1] else {}))
    for note in grid.notes or [""]:
        _write(file.add_paragraph(), note, NOTE)


def _picture(file: Any, picture: Picture, room: float) -> None:
    paragraph = file.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    width = min(72 * picture.width, room)
    shape = paragraph.add_run().add_picture(io.BytesIO(picture.png), _points(width))
    page = file.sections[0]
    tallest = page.page_height.pt - page.top_margin.pt - page.bottom_margin.pt - AROUND_PICTURE
    if (excess := shape.height.pt / tallest) > 1:
        shape.width, shape.height = _points(width / excess), _points(tallest)
    _write(file.add_paragraph(), picture.caption, NOTE)


def _blank(parts: Sequence[Part]) -> tuple[Any, float]:
    """Return an empty document, turned sideways if a table needs that, and its width of text."""
    file = require("docx", "office").Document()
    properties = file.core_properties
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.datetime.now(datetime.UTC)
    file.styles["Normal"].font.name = "Times New Roman"
    kind = require("docx.enum.style", "office").WD_STYLE_TYPE.PARAGRAPH
    for name, (size, gap) in STYLES.items():
        style = file.styles.add_style(name, kind)
        style.base_style, style.font.size = file.styles["Normal"], _points(size)
        form = style.paragraph_format
        form.space_before, form.space_after, form.line_spacing = _points(gap), _points(gap), 1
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
                for panel in part.panels(WIDEST):
                    _table(file, panel, room)
            case _:
                file.add_paragraph(part)
    buffer = io.BytesIO()
    file.save(buffer)
    return buffer.getvalue()
