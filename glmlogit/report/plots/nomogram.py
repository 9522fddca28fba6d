"""A nomogram: a ruler for each variable, and the risk that their points add up to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.bounds import Span
from glmlogit.records.figures import Points
from glmlogit.report.grid import Legend
from glmlogit.report.names import Names
from glmlogit.report.plots import canvas
from glmlogit.report.plots.canvas import FONT_SIZE
from glmlogit.report.points import METHOD, axis_name, percent, risk_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The figure's width and the height of a ruler, in inches; a tick, in rulers.
WIDTH, PITCH, TICK = 7.0, 0.42, 0.1
# About the points that a letter is wide, and the rulers that a line of text is high.
LETTER, LINE = 1.25, 0.26


def _runs(points: Array) -> list[slice]:
    """Cut a curve where it turns back, since each stretch needs a line of its own."""
    signs = np.sign(np.diff(points))
    moving = np.flatnonzero(signs)
    turns = moving[1:][signs[moving[1:]] != signs[moving[:-1]]].tolist()
    return [slice(a, b + 1) for a, b in zip([0, *turns], [*turns, len(points) - 1], strict=True)]


def _ruler(ax: Axes, y: float, places: Array, texts: Sequence[str], side: int = 1) -> None:
    """Draw ticks on one `side` of a line, where their labels have room, the outer ones first.

    The values may be uneven, so a tick without a label could not be read.
    """
    ax.hlines(y, places.min(), places.max(), "black", linewidth=0.8)
    taken: list[tuple[float, float]] = []
    for k in dict.fromkeys([0, len(places) - 1, *range(len(places))]):
        half = LETTER * (len(texts[k]) + 0.6) / 2
        if texts[k] and all(abs(places[k] - x) >= half + other for x, other in taken):
            taken.append((places[k], half))
            _label(ax, places[k], y + side * 1.6 * TICK, texts[k], side)
    ax.vlines([x for x, _ in taken], y, y + side * TICK, "black", linewidth=0.6)


def _label(ax: Axes, x: float, y: float, text: str, side: int) -> None:
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}
    edge = "bottom" if side > 0 else "top"
    ax.text(x, y, canvas.plain(text), ha="center", va=edge, size=FONT_SIZE - 1, bbox=backing)


def _tiers(places: Array, texts: Sequence[str]) -> Array:
    """Give each level's name the nearest line where it touches no other, since none may be lost."""
    ends, tiers = [-np.inf] * len(places), np.zeros(len(places), int)
    for k in np.argsort(places):
        half = LETTER * (len(texts[k]) + 1) / 2
        tiers[k] = next(tier for tier, end in enumerate(ends) if end <= places[k] - half)
        ends[tiers[k]] = places[k] + half
    return tiers


def _levels(ax: Axes, y: float, places: Array, texts: Sequence[str]) -> None:
    """Draw a ruler of categories, with longer ticks for names that would collide."""
    tops = y + TICK + LINE * _tiers(places, texts)
    ax.hlines(y, places.min(), places.max(), "black", linewidth=0.8)
    ax.vlines(places, y, tops, "black", linewidth=0.6)
    for x, top, text in zip(places, tops, texts, strict=True):
        _label(ax, x, top + 0.3 * TICK, text, 1)


def _numbers(ax: Axes, y: float, places: Array, texts: Sequence[str]) -> None:
    """Draw a ruler of a continuous variable, folded downward wherever its curve turns."""
    for k, run in enumerate(_runs(places)):
        own = [text if place or not k else "" for place, text in enumerate(texts[run])]
        if k:
            ax.vlines(places[run][0], y - _fold(k - 1), y - _fold(k), "black", linewidth=0.8)
        _ruler(ax, y - _fold(k), places[run], own, -1 if k else 1)


def _fold(turns: int) -> float:
    """Return how far below its ruler a stretch lies, after so many turns."""
    return TICK + (turns - 1) * (LINE + 2 * TICK) if turns else 0


def nomogram(found: Points, names: Names, ax: Axes | None) -> Axes:
    """Draw the points, each variable, the total and the risk, from top to bottom."""
    y, rulers = 0.0, []
    for axis in found.axes:
        texts = [names.level(axis.predictor, value) for value in axis.values]
        is_number = not axis.predictor.levels
        y -= 1 + (0 if is_number else LINE * _tiers(axis.points, texts).max())
        rulers.append((y, axis, texts, _numbers if is_number else _levels))
        if is_number and (turns := len(_runs(axis.points)) - 1):
            y -= _fold(turns) + LINE
    ax = canvas.axes(ax, WIDTH, PITCH * (3.6 - y))
    tens = np.arange(0, 101, 10)
    _ruler(ax, 0, tens, list(map(str, tens)))
    ax.vlines(tens, y - 0.3, 0, "0.9", linewidth=0.5, zorder=0)
    for place, axis, texts, draw in rulers:
        draw(ax, place, axis.points, texts)
    totals = np.array(Span(0, found.most, True).rounded().ticks)
    _ruler(ax, y - 1.3, 100 * totals / totals[-1], [f"{total:g}" for total in totals])
    _ruler(
        ax, y - 2.3, 100 * found.totals / totals[-1], [percent(risk)[:-1] for risk in found.risks]
    )
    headings = {0.0: "Points", **{place: axis_name(axis, names) for place, axis, *_ in rulers}}
    predicted = risk_name(found, names)
    headings |= {y - 1.3: "Total points", y - 2.3: f"{predicted} (%)"}
    ax.set_yticks(list(headings), [canvas.wrapped(text, 30) for text in headings.values()])
    ax.set(xlim=(-6, 106), ylim=(y - 2.7, 0.6), xticks=[])
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    canvas.LEGENDS[ax] = Legend(f"Nomogram: {predicted[0].lower()}{predicted[1:]}", (METHOD,))
    return canvas.finish(ax)
