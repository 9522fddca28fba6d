"""The forest plot: a table's lines on a logarithmic axis."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np

from glmlogit.errors import NotDefinedError
from glmlogit.records.effects import Effect
from glmlogit.records.status import Status
from glmlogit.report.cells import Style
from glmlogit.report.footnotes import informative_text, mark_notes, table_alerts
from glmlogit.report.lines import Content, Line
from glmlogit.report.plots import canvas
from glmlogit.report.plots.canvas import COLUMN_WIDTH, FONT_SIZE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = FONT_SIZE - 1
LONGEST_LABEL = 26
MOST_LINES = 400
# In inches: a line, a character, and the least room for the intervals.
LINE, CHARACTER, PANEL = 0.165, 0.058, 1.0
# Beyond a millionfold, one wild interval would flatten the rest; it gets an arrow.
FURTHEST = math.log(1e6)


def _shown(content: Content) -> list[Line]:
    lines = [line for line in content.lines if line.effects or line.counts is None]
    if not 0 < len(lines) <= MOST_LINES:
        raise NotDefinedError(
            f"A forest plot shows from 1 to {MOST_LINES} lines, not {len(lines):,}. Use table()."
        )
    return lines


def _label(line: Line) -> str:
    indent = "  " * line.depth
    return textwrap.fill(
        line.label, LONGEST_LABEL, initial_indent=indent, subsequent_indent=f"{indent} "
    )


def _heights(lines: list[Line]) -> list[float]:
    return [max(1 + 0.7 * _label(line).count("\n"), len(line.effects) * 1.0) for line in lines]


def _estimates(line: Line, style: Style) -> list[str]:
    return list(dict.fromkeys(str(style.ratio(effect)) for effect in line.effects))


def _small_print(content: Content) -> str:
    description = content.description
    penalised = "" if description.errors else "Penalised estimates, without intervals."
    informative = informative_text(description, content.names)
    return " ".join(
        filter(None, [*table_alerts(description), penalised, *mark_notes([content]), informative])
    )


def _margins(lines: list[Line], style: Style) -> tuple[float, float]:
    """Return the inches that the labels take, and those of the printed estimates."""
    labels = [part for line in lines for part in _label(line).split("\n")]
    left = max(len(text) + sum(c >= canvas.FIRST_CJK for c in text) for text in labels)
    right = max(len(text) for line in lines for text in ["OR (95% CI)", *_estimates(line, style)])
    return 1.08 * CHARACTER * left, CHARACTER * right


def size(content: Content, style: Style) -> tuple[float, float]:
    """Return the figure's width and height: a journal's column, if the text allows."""
    lines, small_print = _shown(content), _small_print(content)
    below = 0.75 + 0.2 * content.crude + 0.11 * math.ceil(len(small_print) / 60)
    width = max(COLUMN_WIDTH, sum(_margins(lines, style)) + PANEL + 0.2)
    return width, LINE * sum(_heights(lines)) + below


def _limits(effects: list[Effect]) -> tuple[float, float]:
    """Return the axis's range of log odds ratios, with room for arrows."""
    values = np.array([0.0, *(value for effect in effects for value in effect[:3])])
    inside = values[np.abs(values) < FURTHEST]
    low, high = inside.min(), inside.max()
    span = (high - low) or 1
    return (
        low - span * (0.25 if (values <= -FURTHEST).any() else 0.06),
        high + span * (0.25 if (values >= FURTHEST).any() else 0.06),
    )


def _interval(ax: Axes, effect: Effect, y: float, limits: tuple[float, float], crude: bool) -> None:
    colour, (estimate, low, high) = "0.5" if crude else "black", effect[:3]
    if math.isnan(estimate):
        return
    low, high = (estimate if math.isnan(limit) else limit for limit in (low, high))
    ends = np.exp(np.clip([low, high], *limits))
    ax.plot(ends, [y, y], color=colour, linewidth=0.9, solid_capstyle="butt")
    for beyond, end, arrow in ((low < limits[0], 0, "<"), (high > limits[1], 1, ">")):
        if beyond:
            ax.plot(ends[end], y, arrow, color=colour, markersize=3.5, clip_on=False)
    if limits[0] <= estimate <= limits[1]:
        hollow = effect.status == Status.REFERENCE
        face = "white" if hollow else colour
        marker = "o" if crude and not hollow else "s"
        ax.plot(math.exp(estimate), y, marker, color=colour, mfc=face, ms=3.5, mew=0.7, zorder=3)


def _print(ax: Axes, text: str, y: float, colour: str = "black", weight: str = "normal") -> None:
    ax.annotate(
        text,
        (1, y),
        (6, 0),
        xycoords=ax.get_yaxis_transform(),
        textcoords="offset points",
        va="center",
        annotation_clip=False,
        color=colour,
        fontsize=SIZE,
        fontweight=weight,
    )


def _labels(ax: Axes, lines: list[Line], places: list[float]) -> None:
    """Set the labels flush left, so that their indents show."""
    ax.set_yticks(places, [canvas.plain(_label(line)) for line in lines], fontsize=SIZE, ha="left")
    for line, text in zip(lines, ax.get_yticklabels(), strict=True):
        text.set_fontweight("bold" if line.bold else "normal")
    canvas.set_fonts(ax)
    widest = max(text.get_window_extent().width for text in ax.get_yticklabels())
    ax.tick_params(axis="y", length=0, pad=widest * 72 / ax.figure.dpi + 5, labelsize=SIZE)
    ax.spines[["left", "top", "right"]].set_visible(False)


def forest(content: Content, style: Style, ax: Axes | None = None) -> Axes:
    """Draw each line's odds ratio and interval, and print them beside it."""
    lines, limits = _shown(content), _limits(content.effects)
    ax = canvas.axes(ax, *size(content, style))
    heights = _heights(lines)
    places = (np.cumsum(heights) - np.divide(heights, 2)).tolist()
    ax.set_xscale("log")
    for line, place in zip(lines, places, strict=True):
        single = len(line.effects) < 2 or line.effects[0].status == Status.REFERENCE
        for k, effect in enumerate(line.effects[-1:] if single else line.effects):
            y, crude = place if single else place + 0.75 * (k - 0.5), not (single or k)
            _interval(ax, effect, y, limits, crude)
            _print(ax, str(style.ratio(effect)), y, "0.4" if crude else "black")
    heading = style.columns("", content.description)[0].heading
    _print(ax, heading, -0.5, weight="bold")
    ax.axvline(1, color="0.6", linewidth=0.6, linestyle="--", zorder=0)
    ticks = canvas.ratio_ticks(*limits, 0.24)
    ax.set_xticks(ticks, [f"{tick:.10g}" if tick < 1e4 else f"{tick:.0e}" for tick in ticks])
    ax.tick_params(axis="x", labelsize=SIZE)
    ax.minorticks_off()
    ax.set(xlim=np.exp(limits), ylim=(sum(heights) + 0.2, -0.2))
    _labels(ax, lines, places)
    axis = f"{content.description.measure.name.capitalize()} for {content.outcome.odds_of()}"
    ax.set_xlabel(canvas.wrapped(axis, 48), fontsize=SIZE)
    key = "Grey circles are crude, and black squares adjusted. " if content.crude else ""
    canvas.caption(ax, key + _small_print(content), 52)
    return canvas.finish(ax)
