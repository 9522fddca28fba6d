"""Figures by which to judge imputations: their chains, and their values beside observed ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from glmlogit.errors import require
from glmlogit.records.figures import ImputedValues
from glmlogit.report.names import Names
from glmlogit.report.plots import canvas
from glmlogit.report.plots.canvas import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ACROSS, BARS = 3, 20
IMPUTED = COLOURS[2]


def panels(
    found: Sequence[ImputedValues], draw: Callable[[Axes, ImputedValues, Names], None], names: Names
) -> Figure:
    """Draw a panel for each variable."""
    columns, rows = min(len(found), ACROSS), -(-len(found) // ACROSS)
    figure: Figure = require("matplotlib.pyplot", "plot").figure(
        figsize=(2.4 * columns + 0.3, 2.2 * rows), layout="constrained"
    )
    for k, one in enumerate(found, 1):
        ax = canvas.axes(figure.add_subplot(rows, columns, k))
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax, one, names)
        canvas.finish(ax)
    return figure


def chains(ax: Axes, found: ImputedValues, names: Names) -> None:
    """Draw the mean imputed value in each cycle. Chains that have converged mix, with no trend."""
    cycles = np.arange(1, found.means.shape[1] + 1)
    ax.plot(
        cycles,
        found.means.T,
        color=IMPUTED,
        alpha=0.5,
        linewidth=0.6,
        marker="." if len(cycles) == 1 else "",
    )
    ax.locator_params("x", integer=True, min_n_ticks=1)
    canvas.label(
        ax, "Cycle", f"Mean {'code of ' if found.levels else ''}{names.column(found.name)}"
    )


def distributions(ax: Axes, found: ImputedValues, names: Names) -> None:
    """Draw the shares of the observed values in grey, and those of each imputation as a line."""
    edges = (
        np.arange(len(found.levels) + 1) - 0.5
        if found.levels
        else np.histogram_bin_edges(found.observed, BARS)
    )
    observed = ax.stairs(
        np.histogram(found.observed, edges)[0] / len(found.observed), edges, fill=True, color="0.8"
    )
    for values in found.imputed:
        imputed = ax.stairs(
            np.histogram(values, edges)[0] / len(values),
            edges,
            color=IMPUTED,
            alpha=0.35,
            linewidth=0.6,
        )
    if found.levels:
        ticks = [canvas.wrapped(names.value(found.name, level), 12) for level in found.levels]
        ax.set_xticks(range(len(ticks)), ticks, rotation=90 if len("".join(ticks)) > 24 else 0)
    canvas.label(ax, names.column(found.name), "Share")
    canvas.legend(ax, [observed, imputed], ["Observed", "Imputed"])
