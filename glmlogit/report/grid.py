"""A finished table: what every format renders."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from glmlogit.report.shown import Shown

# In the methods of a table or a figure, this stands for its name, such as "Table 2".
THIS = "⟦this⟧"

# Line breaks would break a row, and XML cannot hold the other control characters.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")


def printable(text: object) -> str:
    """Return a user's label on one line."""
    return _UNPRINTABLE.sub(" ", str(text)).strip()


class Note(str):
    """A footnote, with the `brief` form that it has where a methods section tells the rest."""

    brief: str

    def __new__(cls, text: str, brief: str = "") -> Note:
        note = super().__new__(cls, text)
        note.brief = brief
        return note


def brief(note: str) -> str:
    """Return a footnote as a report has it."""
    return note.brief if isinstance(note, Note) else note


class Figure(NamedTuple):
    """A number for a spreadsheet, and how the table writes it."""

    value: float
    text: str


class Cell(NamedTuple):
    """Text for a reader. A spreadsheet stores the `figures` instead, if there are any."""

    text: str = ""
    figures: tuple[Figure, ...] = ()
    marks: str = ""

    def __str__(self) -> str:
        return self.text + self.marks


class Column(NamedTuple):
    """A heading, one that it shares with its neighbours, and those of its cells' figures."""

    heading: str
    group: str = ""
    parts: tuple[str, ...] = ()


class Row(NamedTuple):
    """A label and a cell for each column. `ruled` sets it off from the rows above."""

    label: str
    cells: tuple[Cell, ...]
    depth: int = 0
    bold: bool = False
    ruled: bool = False


@dataclass(frozen=True)
class Grid:
    """A table whose `alerts` stand above it, and whose `notes` stand below."""

    title: str
    stub: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    alerts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each shared heading and the columns under it; nothing if there is none."""
        runs = itertools.groupby(column.group for column in self.columns)
        spans = [(group, len(list(run))) for group, run in runs]
        return spans if any(group for group, _ in spans) else []

    @property
    def lengths(self) -> list[int]:
        """The characters in each column's longest cell or heading, with the labels' first."""
        labels = [len(self.stub), *(len(row.label) + 2 * row.depth for row in self.rows)]
        return [max(labels)] + [
            max(
                [
                    len(column.heading),
                    *(len(line) for row in self.rows for line in str(row.cells[k]).split("\n")),
                ]
            )
            for k, column in enumerate(self.columns)
        ]

    def panels(self, room: int) -> list[Grid]:
        """Split between shared headings, so that no panel's cells take more characters."""
        lengths, cuts, end = self.lengths[1:], [0], 0
        for _, size in self.spans:
            start, end = end, end + size
            if start > cuts[-1] and sum(length + 2 for length in lengths[cuts[-1] : end]) > room:
                cuts.append(start)
        return [
            replace(
                self,
                title="" if start else self.title,
                alerts=() if start else self.alerts,
                columns=self.columns[start:end],
                rows=tuple(row._replace(cells=row.cells[start:end]) for row in self.rows),
                notes=self.notes if end is None else (),
            )
            for start, end in itertools.zip_longest(cuts, cuts[1:])
        ]


class Legend(NamedTuple):
    """What a document says of a table or a figure that is put into it.

    Attributes
    ----------
    caption
        For one that has no title.
    methods
        The sentences that it adds to the methods. `THIS` stands there for its number.
    leads
        Whether it goes before the model's own table, as a description of the sample does.
    models
        The models whose results it shows.
    """

    caption: str
    methods: tuple[str, ...] = ()
    leads: bool = False
    models: tuple[Shown, ...] = ()
