"""The parts of a document, besides paragraphs of text and grids."""

from typing import NamedTuple, TypeAlias

from glmlogit.report.grid import Grid


class Heading(NamedTuple):
    """The title of a document at level 1, or of a section or a subsection below that."""

    text: str
    level: int = 2


class Alert(NamedTuple):
    """A paragraph in bold."""

    text: str


class Picture(NamedTuple):
    """A PNG image, its width in inches, and what it shows."""

    png: bytes
    width: float
    caption: str


Part: TypeAlias = str | Heading | Alert | Picture | Grid
