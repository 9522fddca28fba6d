"""Plain text and Markdown."""

import itertools
import re
import textwrap

from tabulate import SEPARATING_LINE, tabulate

from glmlogit.report.grid import Grid

WIDTH = 100
NARROWEST_LABEL = NARROWEST_NOTE = 30
# "<" before a digit opens no tag, so <0.001 stays legible in the source.
_MARKUP = re.compile(r"[\\`*_|\[\]$~^@]|<(?![\d ])|&(?=[#\w])|^[#>+-]|(?<=\d)[.)](?= )")


def paragraph(text: str, indent: int = 0, first: str = "", width: int = WIDTH) -> str:
    """Wrap prose to the width of a terminal."""
    hanging = " " * indent
    return textwrap.fill(
        text, width, initial_indent=first, subsequent_indent=hanging, break_on_hyphens=False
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
        # Each shared heading must fit above its columns.
        ends = itertools.accumulate(size for _, size in grid.spans)
        for (group, size), end in zip(grid.spans, ends, strict=True):
            others = sum(length + 2 for length in grid.lengths[end - size + 1 : end])
            headings[end] = headings[end].rjust(len(group) - others - 2)
    body = tabulate(
        rows,
        headings,
        disable_numparse=True,
        preserve_whitespace=True,
        colalign=["left"] + ["right"] * len(grid.columns) if rows else None,
    )
    lines = [line.rstrip() for line in body.splitlines()]
    width = min(max(*map(len, lines), NARROWEST_NOTE), WIDTH)
    sections = [
        [paragraph(grid.title), *(paragraph(alert, 2, "! ") for alert in grid.alerts)],
        [*_spanning(grid, lines[1]), *lines],
        [paragraph(note, 2, width=width) for note in grid.notes],
    ]
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in sections)))


def _spanning(grid: Grid, rule: str) -> list[str]:
    """Return a line of the shared headings and one of their rules, given that under the columns."""
    first, *widths = map(len, rule.split())
    names, rules, remaining = [" " * first], [" " * first], iter(widths)
    for group, size in grid.spans:
        width = sum(itertools.islice(remaining, size)) + 2 * (size - 1)
        names.append(group.center(width))
        rules.append(("-" if group else " ") * width)
    return ["  ".join(parts).rstrip() for parts in (names, rules)] if grid.spans else []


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
