"""Plain text and Markdown."""

import re
import textwrap

from tabulate import SEPARATING_LINE, tabulate

from glmlogit.report.grid import Grid

WIDTH = 100
NARROWEST_LABEL = 30
# "<" before a digit opens no tag, so <0.001 stays legible in the source.
_MARKUP = re.compile(r"[\\`*_|\[\]$~^@]|<(?![\d ])|&(?=[#\w])|^[#>+-]|(?<=\d)[.)](?= )")


def paragraph(text: str, indent: int = 0, first: str = "") -> str:
    """Wrap prose to the width of a terminal."""
    hanging = " " * indent
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=hanging, break_on_hyphens=False
    )


def text(grid: Grid) -> str:
    """Render for a terminal."""
    room = max(WIDTH - sum(length + 4 for length in grid.lengths[1:]), NARROWEST_LABEL)
    rows: list[list[str] | str] = []
    for row in grid.rows:
        indent = "  " * row.depth
        label = textwrap.fill(
            row.label, room, initial_indent=indent, subsequent_indent=indent + " "
        )
        rows += [SEPARATING_LINE] * row.ruled
        rows.append([label, *map(str, row.cells)])
    headings = [grid.stub, *(column.heading for column in grid.columns)]
    if grid.spans:
        above = ["", *(name for group, size in grid.spans for name in [group, *[""] * (size - 1)])]
        headings = [f"{group}\n{heading}" for group, heading in zip(above, headings, strict=True)]
    body = tabulate(
        rows,
        headings,
        disable_numparse=True,
        preserve_whitespace=True,
        colalign=["left"] + ["right"] * len(grid.columns) if rows else None,
    )
    sections = [
        [paragraph(grid.title), *(paragraph(alert, 2, "! ") for alert in grid.alerts)],
        [line.rstrip() for line in body.splitlines()],
        [paragraph(note, 2) for note in grid.notes],
    ]
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in sections)))


def _escaped(text: str) -> str:
    """Escape what Markdown would interpret; only a paragraph's first number can start a list."""

    def escape(match: re.Match[str]) -> str:
        if match[0] in ".)" and not text[: match.start()].isdigit():
            return match[0]
        return {"<": "&lt;", "&": "&amp;"}.get(match[0], f"\\{match[0]}")

    return _MARKUP.sub(escape, text)


def _bold(text: str) -> str:
    return text and f"**{_escaped(text)}**"


def markdown(grid: Grid) -> str:
    """Render as a pipe table, which has one row of headings."""
    headings = [f"{c.group} {c.heading}".strip() for c in grid.columns]
    rows = [
        [_escaped(heading) for heading in (grid.stub, *headings)],
        [":--", *["--:"] * len(grid.columns)],
    ]
    for row in grid.rows:
        label = "&emsp;" * row.depth + (_bold if row.bold else _escaped)(row.label)
        rows.append([label, *(_escaped(str(cell)) for cell in row.cells)])
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    above = map(_bold, (grid.title, *grid.alerts))
    return "\n\n".join(filter(None, [*above, body, *map(_escaped, grid.notes)]))
