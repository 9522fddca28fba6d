"""What all figures share. Only this module imports matplotlib when the code runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmlogit.errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A journal's single column, in inches, and a type size that is legible there.
COLUMN_WIDTH = 3.5
FONT_SIZE = 8
# Series differ by dash and marker as well as by colour, so that they survive greyscale.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")
DASHES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v")


def axes(ax: Axes | None, width: float = COLUMN_WIDTH, height: float = 2.8) -> Axes:
    """Return the user's axes, or new ones of this size in inches."""
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT_SIZE)
    return ax


def plain(text: object) -> str:
    """Keep users' text from being read as mathematics."""
    return str(text).replace("$", r"\$")


def label(ax: Axes, x: str, y: str) -> None:
    """Name the two axes."""
    ax.set_xlabel(plain(x), fontsize=FONT_SIZE)
    ax.set_ylabel(plain(y), fontsize=FONT_SIZE)
