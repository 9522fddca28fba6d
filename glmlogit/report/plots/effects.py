"""What the model predicts as one variable changes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.outcomes import Outcome
from glmlogit.errors import listing
from glmlogit.records.description import Description
from glmlogit.records.figures import EffectCurves
from glmlogit.report.names import Names
from glmlogit.report.plots import canvas
from glmlogit.report.plots.canvas import COLOURS, DASHES, MARKERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Curve(NamedTuple):
    """Rows of estimates, lower limits and upper limits, for one class in one stratum."""

    outcome: Hashable | None
    stratum: int
    values: Array


def held_text(names: Names, held: Mapping[str, Hashable], mean_offset: bool) -> str:
    """Say where the variables are that a figure does not draw."""
    settings = [f"{names.column(n)} = {names.value(n, value)}" for n, value in held.items()]
    settings += ["the mean offset"] if mean_offset else []
    if len(settings) > 6:
        return "Other variables are at their reference or median, or as given."
    return f"At {listing(settings, 7, quote=False)}." if settings else ""


def _draw_curves(
    ax: Axes, grid: list[Any], curves: list[Curve], discrete: bool, strata: int
) -> list[Any]:
    handles = []
    for k, (_, stratum, (estimate, low, high)) in enumerate(curves):
        # With classes and strata both, colour and marker tell the class, and dashes the stratum.
        both = 1 < strata < len(curves)
        first, second = (k // strata, stratum) if both else (k, k)
        colour, marker = COLOURS[first % len(COLOURS)], MARKERS[first % len(MARKERS)]
        look: dict[str, Any] = {"color": colour, "linewidth": 1.1, "markersize": 3.5}
        look |= {"linestyle": DASHES[second % len(DASHES)], "mew": 0.8}
        if discrete:
            places = np.arange(len(grid)) + 0.6 * ((k + 0.5) / len(curves) - 0.5)
            ax.vlines(places, low, high, colour, look["linestyle"] if both else "-", linewidth=0.9)
            look |= {"linestyle": "", "mfc": "white" if both and second % 2 else colour}
            handles += ax.plot(places, estimate, marker=marker, clip_on=False, **look)
        else:
            ax.fill_between(grid, low, high, color=colour, alpha=0.13, linewidth=0)
            marked = both or len(curves) > len(DASHES)
            handles += ax.plot(
                grid, estimate, marker=marker if marked else "", markevery=20, **look
            )
    return handles


def effect(
    found: EffectCurves, description: Description, names: Names, alpha: float, ax: Axes | None
) -> Axes:
    """Draw the probability, or the odds ratio, against a variable."""
    name, strata, outcome = found.variable, found.strata, description.recipe.outcome
    grid = names.in_order(name, found.grid) if found.is_discrete else found.grid
    values = found.values[..., [found.grid.index(value) for value in grid]]
    curves = [
        Curve(level, j, own)
        for level, panel in zip(found.classes, values, strict=True)
        for j, own in enumerate(panel)
    ]
    ax = canvas.axes(ax, height=2.9 + 0.07 * len(curves))
    handles = _draw_curves(ax, grid, curves, found.is_discrete, len(strata))
    if found.is_discrete:
        ticks = [canvas.wrapped(names.value(name, v), max(44 // len(grid), 8)) for v in grid]
        ax.set_xticks(range(len(grid)), ticks, rotation=90 if len(grid) > 6 else 0)
        ax.set_xlim(-0.5, len(grid) - 0.5)
    if len(curves) > 1:
        _key(ax, outcome, names, handles, curves, strata)
    _scale(ax, names.outcome(outcome), names, name, found.versus)
    text = held_text(names, found.held, found.mean_offset)
    if description.errors:
        text += (
            f" {'Bars' if found.is_discrete else 'Bands'} are {100 * (1 - alpha):g}% Wald "
            "intervals."
        )
        text += " Where missing, the data give none." if np.isnan(values).any() else ""
    canvas.caption(ax, text.strip())
    return canvas.finish(ax)


def _key(
    ax: Axes,
    outcome: Outcome,
    names: Names,
    handles: list[Any],
    curves: list[Curve],
    strata: list[dict[str, Hashable]],
) -> None:
    titles = list(map(names.column, strata[0]))
    texts = [[names.value(*setting) for setting in strata[c.stratum].items()] for c in curves]
    if len(curves) > len(strata):
        titles.insert(0, names.outcome(outcome).name)
        for curve, parts in zip(curves, texts, strict=True):
            parts.insert(0, names.outcome_level(outcome, curve.outcome))
    canvas.legend(ax, handles, [", ".join(parts) for parts in texts], ", ".join(titles))


def _scale(ax: Axes, outcome: Outcome, names: Names, name: str, versus: Hashable | None) -> None:
    if versus is not None:
        ratio = f"{outcome.measure.name.capitalize()} for {outcome.odds_of()}"
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        low, high = np.log(ax.get_ylim())
        ax.set_yticks(canvas.ratio_ticks(low, high, 0.1))
        ax.axhline(1, color="0.6", linewidth=0.6, linestyle="--", zorder=0)
        canvas.label(ax, names.column(name), f"{ratio}, against {names.value(name, versus)}")
    else:
        ax.set_ylim(max(ax.get_ylim()[0], -0.01), min(ax.get_ylim()[1], 1.01))
        event = outcome.odds_of() if outcome.has_event else "each class"
        canvas.label(ax, names.column(name), f"Probability of {event}")
