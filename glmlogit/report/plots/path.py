"""Coefficients and cross-validated loss along a path of penalties."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glmlogit.inference.penalized import FittedPath
from glmlogit.report.plots.canvas import COLOURS, DASHES, FONT_SIZE, axes, finish, label, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LONGEST_LABEL = 30


def coefficient_paths(found: FittedPath, standardized: bool, ax: Axes | None) -> Axes:
    """Draw each slope that ever leaves zero, and name the first to do so."""
    layout, alphas = found.recipe.layout, found.path.alphas
    values = found.estimates * (found.path.deviations if standardized else 1)
    shown = np.flatnonzero(layout.slopes & np.isfinite(values).all(axis=0) & values.any(axis=0))
    entry = (values[:, shown] != 0).argmax(axis=0)
    shown = shown[np.lexsort((-np.abs(values[entry, shown]), entry))]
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
        name = layout.parameters[k].label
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
    _strength_axis(
        found, ax, "Coefficient per standard deviation" if standardized else "Coefficient"
    )
    return finish(ax)


def validation_curve(found: FittedPath, ax: Axes | None) -> Axes:
    """Draw the held-out loss with a band of one standard error."""
    validation = found.need_validation("This plot")
    alphas, loss, error = validation.alphas, validation.loss, validation.error
    ax = axes(ax)
    ax.fill_between(alphas, loss - error, loss + error, color="0.88", linewidth=0)
    ax.plot(alphas, loss, color=COLOURS[0], linewidth=1)
    _strength_axis(found, ax, f"Log loss ± 1 SE, {validation.folds} folds")
    return finish(ax)


def _strength_axis(found: FittedPath, ax: Axes, vertical: str) -> None:
    """Put alpha below, the count of nonzero slopes above, and a line at each rule's choice."""
    alphas, validation = found.path.alphas, found.path.validation
    ax.set_xscale("log")
    label(ax, "Strength of the penalty, alpha", vertical)
    if found.penalty.l1_ratio:
        top, ticks = (
            ax.secondary_xaxis("top"),
            np.unique(np.linspace(0, len(alphas) - 1, 7).astype(int)),
        )
        top.set_xticks(alphas[ticks], list(map(str, found.nonzero[ticks])), fontsize=FONT_SIZE)
        top.minorticks_off()
        top.set_xlabel("Nonzero slopes", fontsize=FONT_SIZE)
    if validation is not None:
        for rule, words, side in (("min", "minimum ", "right"), ("1se", " 1 SE", "left")):
            alpha = alphas[validation.best(rule)]
            ax.axvline(alpha, color="0.4", linewidth=0.6, linestyle=":")
            place = ax.get_xaxis_transform()
            ax.text(alpha, 0.99, words, transform=place, ha=side, va="top", size=FONT_SIZE - 1)
