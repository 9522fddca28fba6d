"""Word documents. Only this module imports python-docx."""

import datetime
import io
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from glmlogit.errors import require
from glmlogit.progress import one_clock, progress
from glmlogit.report.formats.parts import Alert, Heading, Part, Picture
from glmlogit.report.grid import Cell, Grid

# Lengths are in points. The margins narrow before a page is turned sideways.
MARGIN, NARROW_MARGIN, INDENT = 72, 48, 9
# Paragraph styles, which restyle a whole table at once in Word: their size, and the space around.
CELL, TITLE, NOTE = "TableText", "TableTitle", "TableNote"
STYLES = {CELL: (9, 1), TITLE: (10, 8), NOTE: (8, 2)}
# The width of a digit in a cell, which is also ample for a letter; and the room beside the text.
CHARACTER, PADDING = 4.5, 9
# Columns are this much wider where there is room, as a reader's font may be.
AMPLE = 1.3
_NARROW = re.compile(r"[ .,:;/()\[\]iltfjr-]")
# The width of text on a page turned sideways, and the characters of cells that surely fit in it.
SIDEWAYS, WIDEST = 792 - 2 * NARROW_MARGIN, 140
NARROWEST_LABEL = 90
# Room on a page for a heading above a picture and a caption beneath it.
AROUND_PICTURE = 90
# The height of a table's line, and the lines that its head and the space around it take.
LINE, HEAD_LINES = 13.5, 6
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


def _length(text: str) -> float:
    """Return about how wide some text is in Times."""
    text = max(text.split("\n"), key=len)
    return CHARACTER * (
        len(text)
        - 0.4 * len(_NARROW.findall(text))
        + 0.6 * sum(c.isupper() or c in "%<>mw" or c > "\u2e7f" for c in text)
    )


def _natural_widths(grid: Grid) -> list[float]:
    """Return the widths that keep each label, and each number, on one line."""
    # Headings are bold, and so wider. They may wrap between their words.
    others = [
        PADDING
        + max(
            [
                1.1 * _length(max([column.heading[:12], *column.heading.split()], key=_length)),
                *(_length(str(row.cells[k])) for row in grid.rows),
            ]
        )
        for k, column in enumerate(grid.columns)
    ]
    label = PADDING + max(
        [_length(grid.stub), *(1.1 * _length(row.label) + INDENT * row.depth for row in grid.rows)]
    )
    return [label, *others]


def _widths(grid: Grid, room: float) -> list[float]:
    """Give the numbers the width that keeps them on one line, and the labels what is left."""
    label, *others = _natural_widths(grid)
    label = min(label, max(room - AMPLE * sum(others), NARROWEST_LABEL))
    stretch = min((room - label) / max(sum(others), 1), AMPLE)
    return [
        min(label * AMPLE, room - stretch * sum(others)),
        *(width * stretch for width in others),
    ]


def _page_height(file: Any) -> float:
    page = file.sections[-1]
    return float(page.page_height.pt - page.top_margin.pt - page.bottom_margin.pt)


def _height(grid: Grid, widths: Sequence[float]) -> float:
    """Return about how tall a table is, with its title and its notes."""
    rows = (
        max(
            math.ceil(_length(row.label) / widths[0]),
            *(1 + str(cell).count("\n") for cell in row.cells),
            1,
        )
        for row in grid.rows
    )
    texts = (
        math.ceil(_length(text) / sum(widths)) for text in (grid.title, *grid.alerts, *grid.notes)
    )
    return LINE * (sum(rows) + sum(texts) + HEAD_LINES)


def _stacked(part: Part) -> Part:
    """Put each interval beneath its estimate, if a table is too wide for one panel without that."""
    if not isinstance(part, Grid) or _least_width(part) <= SIDEWAYS:
        return part

    def broken(cell: Cell) -> Cell:
        return cell._replace(text=re.sub(r" (?=[(\[])", "\n", cell.text, count=1))

    rows = tuple(row._replace(cells=tuple(map(broken, row.cells))) for row in part.rows)
    return replace(part, rows=rows)


def _head(table: Any, grid: Grid) -> None:
    align = require("docx.enum.text", "office").WD_ALIGN_PARAGRAPH
    if grid.spans:
        cells, first = table.add_row().cells, 1
        kept = [cells[0]]
        for group, size in grid.spans:
            kept.append(cells[first].merge(cells[first + size - 1]))
            paragraph = kept[-1].paragraphs[0]
            if group:
                # A paragraph's border stops short of its cell, so two headings' rules stay apart.
                _add(
                    _add(paragraph._p.get_or_add_pPr(), "pBdr"),
                    "bottom",
                    val="single",
                    sz=LIGHT,
                    space=1,
                    color="000000",
                )
            _write(paragraph, group, CELL, bold=True).alignment = align.CENTER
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
        row.cells[0].paragraphs[0].paragraph_format.keep_with_next = True


def _table(file: Any, grid: Grid, room: float) -> None:
    right = require("docx.enum.text", "office").WD_ALIGN_PARAGRAPH.RIGHT
    widths = _widths(grid, room)
    indent = _points(max(room - sum(widths), 0))
    for text in filter(None, (grid.title, *grid.alerts)):
        form = _write(file.add_paragraph(), text, TITLE, bold=True)
        form.keep_with_next, form.right_indent = True, indent
    table = file.add_table(0, 1 + len(grid.columns))
    table.autofit = False
    margins = _add(table._tbl.tblPr, "tblCellMar")
    margins.getprevious().addprevious(margins)  # The schema wants it before tblLook.
    for side in ("left", "right"):
        _add(margins, side, w=50, type="dxa")
    for column, width in zip(table.columns, widths, strict=True):
        column.width = _points(width)
    _head(table, grid)
    is_whole = _height(grid, widths) < _page_height(file)
    pairs = itertools.zip_longest(grid.rows, grid.rows[1:])
    for row, following in progress(pairs, "Writing rows", len(grid.rows)):
        added = table.add_row()
        _add(added._tr.get_or_add_trPr(), "cantSplit")
        cells = added.cells
        form = _write(cells[0].paragraphs[0], row.label, CELL, bold=row.bold)
        form.left_indent = _points(INDENT * row.depth)
        # A long table may break anywhere but after a heading, or between an estimate and its
        # error. The last row stays with the one before it, and with the notes.
        ends = is_whole or following is None or following is grid.rows[-1]
        form.keep_with_next = ends or following.depth > row.depth or not following.label or None
        for cell, content in zip(cells[1:], row.cells, strict=True):
            _write(cell.paragraphs[0], str(content), CELL).alignment = right
        sides = {"top": LIGHT} if row.ruled else {}
        _rule(cells, **sides, **({"bottom": HEAVY} if row is grid.rows[-1] else {}))
    for note in grid.notes or [""]:
        form = _write(file.add_paragraph(), note, NOTE)
        form.right_indent, form.keep_with_next = indent, note not in ("", *grid.notes[-1:]) or None


def _picture(file: Any, picture: Picture, room: float) -> None:
    paragraph = file.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    paragraph.paragraph_format.space_before = _points(12)
    width = min(72 * picture.width, room)
    shape = paragraph.add_run().add_picture(io.BytesIO(picture.png), _points(width))
    tallest = _page_height(file) - AROUND_PICTURE
    if (excess := shape.height.pt / tallest) > 1:
        shape.width, shape.height = _points(width / excess), _points(tallest)
    _write(file.add_paragraph(), picture.caption, NOTE)


def _blank() -> Any:
    """Return an empty document with our styles."""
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
    for level in (1, 2, 3):
        font = file.styles[f"Heading {level}"].font
        font.name, font.color.rgb = (
            "Times New Roman",
            require("docx.shared", "office").RGBColor(0, 0, 0),
        )
        # The theme's font would override the one that is named.
        fonts = font.element.rPr.rFonts.attrib
        for name in [name for name in fonts if name.lower().endswith("theme")]:
            del fonts[name]
    return file


def _least_width(part: Part) -> float:
    """Return the width of text that a part cannot do with less of."""
    label, *others = _natural_widths(part) if isinstance(part, Grid) else [0.0]
    return min(label, NARROWEST_LABEL) + sum(others)


def _start_pages(file: Any, parts: Sequence[Part], sideways: bool) -> float:
    """Begin pages that are upright or turned, and return their width of text."""
    is_empty = not (file.paragraphs or file.tables)
    page = file.sections[0] if is_empty else file.add_section()
    orientations = require("docx.enum.section", "office").WD_ORIENT
    page.orientation = orientations.LANDSCAPE if sideways else orientations.PORTRAIT
    page.page_width, page.page_height = sorted(
        (page.page_width, page.page_height), reverse=sideways
    )
    spare = (page.page_width.pt - AMPLE * max(map(_least_width, parts))) / 2
    page.left_margin = page.right_margin = _points(margin := min(max(spare, NARROW_MARGIN), MARGIN))
    return float(page.page_width.pt - 2 * margin)


def _write_part(file: Any, part: Part, room: float) -> None:
    match part:
        case Heading(text, level):
            file.add_heading(text, level)
        case Alert(text):
            file.add_paragraph().add_run(text).bold = True
        case Picture():
            _picture(file, part, room)
        case Grid():
            for panel in part.panels(WIDEST) if _least_width(part) > SIDEWAYS else [part]:
                _table(file, panel, room)
        case _:
            file.add_paragraph(part)


@one_clock()
def document(parts: Sequence[Part]) -> bytes:
    """Render a .docx file, in which each grid is a native table with a journal's rules.

    Only a table that fits no upright page is turned sideways, with any heading before it.
    """
    file, parts = _blank(), list(map(_stacked, parts))
    turned = [
        _least_width(part) > file.sections[0].page_width.pt - 2 * NARROW_MARGIN for part in parts
    ]
    for k in reversed(range(len(parts) - 1)):
        turned[k] = turned[k + 1] if isinstance(parts[k], Heading) else turned[k]
    for sideways, run in itertools.groupby(zip(turned, parts, strict=True), lambda pair: pair[0]):
        own = [part for _, part in run]
        room = _start_pages(file, own, sideways)
        for part in own:
            _write_part(file, part, room)
    buffer = io.BytesIO()
    file.save(buffer)
    return buffer.getvalue()
