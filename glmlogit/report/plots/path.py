"""Coefficients and cross-validated loss along a path of penalties."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glmlogit.records.figures import PathCurves
from glmlogit.report.plots.canvas import COLOURS, DASHES, FONT_SIZE, axes, finish, label, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LONGEST_LABEL = 30


def coefficient_paths(found: PathCurves, ax: Axes | None) -> Axes:
    """Draw each slope that ever leaves zero, and name the first to do so."""
    alphas, values, shown = found.alphas, found.values, np.arange(len(found.labels))
    named, others = shown[: 2 * len(COLOURS)], shown[2 * len(COLOURS) :]
    ax = axes(ax, width=5)
    ax.axhline(0, color="0.6", linewidth=0.5)
    if len(others):
        # One line, broken by gaps, draws thousands of paths at once.
        gaps = np.vstack([values[:, others], np.full(len(others), np.nan)])
        ax.plot(np.tile(np.append(alphas, np.nan), len(others)), gaps.T.ravel(), "0.8", lw=0.5)
    lines, names = [], []
    for rank, k in enumerate(named):
        colour, dash = COLOURS[rank % len(COLOURS)], DASHES[rank % len(DASHES)]
        lines += ax.plot(alphas, values[:, k], dash, color=colour, linewidth=1)
        name = found.labels[k]
        names.append(plain(name if len(name) <= LONGEST_LABEL else name[:LONGEST_LABEL] + "…"))
    if lines:
        # matplotlib 3.9 drops a label that starts with an underscore, so names are set afterwards.
        key = ax.legend(
            lines,
            ["term"] * len(lines),
            fontsize=FONT_SIZE - 1,
            frameon=False,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
        for text, name in zip(key.get_texts(), names, strict=True):
            text.set_text(name)
    _strength_axis(found, ax)
    return finish(ax)


def validation_curve(found: PathCurves, ax: Axes | None) -> Axes:
    """Draw the held-out loss with a band of one standard error."""
    alphas, (low, loss, high) = found.alphas, found.values.T
    ax = axes(ax)
    ax.fill_between(alphas, low, high, color="0.88", linewidth=0)
    ax.plot(alphas, loss, color=COLOURS[0], linewidth=1)
    _strength_axis(found, ax)
    return finish(ax)


def _strength_axis(found: PathCurves, ax: Axes) -> None:
    """Put alpha below, the count of nonzero slopes above, and a line at each rule's choice."""
    alphas = found.alphas
    ax.set_xscale("log")
    label(ax, "Strength of the penalty, alpha", found.axis)
    if found.nonzero is not None:
        top, ticks = (
            ax.secondary_xaxis("top"),
            np.unique(np.linspace(0, len(alphas) - 1, 7).astype(int)),
        )
        top.set_xticks(alphas[ticks], list(map(str, found.nonzero[ticks])), fontsize=FONT_SIZE)
        top.minorticks_off()
        top.set_xlabel("Nonzero slopes", fontsize=FONT_SIZE)
    if found.choices:
        for rule, words, side in (("min", "minimum ", "right"), ("1se", " 1 SE", "left")):
            alpha = found.choices[rule]
            ax.axvline(alpha, color="0.4", linewidth=0.6, linestyle=":")
            place = ax.get_xaxis_transform()
            ax.text(alpha, 0.99, words, transform=place, ha=side, va="top", size=FONT_SIZE - 1)
