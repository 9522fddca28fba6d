"""The decision boundary over two predictors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Dataset
from glmlogit.data.describe import check_variable, discrete_levels
from glmlogit.errors import OptionError
from glmlogit.families.binary import single_trials
from glmlogit.inference.fitted import Fit
from glmlogit.inference.surfaces import held_values, surface
from glmlogit.report.names import Names
from glmlogit.report.plots import canvas
from glmlogit.report.plots.canvas import COLOURS, FONT_SIZE, MARKERS
from glmlogit.report.plots.effects import held_text, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID, MOST_DOTS = 120, 3000


def _plane(dataset: Dataset, x: str | None, y: str | None) -> tuple[str, str]:
    """Return the two variables: those named, then the first continuous ones."""
    schema = dataset.recipe.schema
    given = [None if name is None else check_variable(schema, name) for name in (x, y)]
    spare = (n for n in schema.variables if n not in given and not discrete_levels(dataset, n))
    first, second = (name or next(spare, None) for name in given)
    if (
        first is None
        or second is None
        or first == second
        or any(discrete_levels(dataset, name) for name in (first, second))
    ):
        raise OptionError(
            "A boundary needs two continuous predictors. For one, or for a categorical one, use "
            "plot.effect(variable, by=...)."
        )
    return first, second


def _dots(ax: Axes, fit: Fit, names: Names, x: str, y: str) -> None:
    dataset, outcome = fit.need_data("plot.boundary()"), names.outcome(fit.recipe.outcome)
    if dataset.local is None:
        return
    rows, (units, owners) = dataset.local[0].columns, single_trials(dataset.local[1])
    shown = np.random.default_rng(0).permutation(len(owners))[:MOST_DOTS]
    handles, size = [], 2.8 if len(shown) < 300 else 1.7
    for k in range(len(outcome.levels)):
        own = owners[shown[units.response[shown] == k]]
        colour = COLOURS[k % len(COLOURS)]
        look: dict[str, Any] = {"color": colour, "mfc": colour if k % 2 else "none", "mew": 0.6}
        places = rows[x].values[own], rows[y].values[own]
        handles += ax.plot(*places, MARKERS[k % len(MARKERS)], ms=size, clip_on=False, **look)
    texts = [outcome.having(k) for k in range(len(handles))]
    sample = f"{MOST_DOTS:,} rows at random" * (len(owners) > MOST_DOTS)
    canvas.legend(ax, handles, texts, sample)


def boundary(
    fit: Fit,
    x: str | None,
    y: str | None,
    names: Names,
    *,
    at: Mapping[str, Any],
    ax: Axes | None,
) -> Axes:
    """Draw contours of the probability over two variables, and the rows."""
    dataset = fit.need_data("plot.boundary()")
    x, y = _plane(dataset, x, y)
    held, grids = held_values(dataset, [x, y], at), [span(dataset, n, GRID) for n in (x, y)]
    across, up = (values.ravel().tolist() for values in np.meshgrid(*grids))
    found = surface(fit, {x: across, y: up}, held).reshape(-1, GRID, GRID)
    several = len(found) > 1
    height = found.max(axis=0)
    ax = canvas.axes(ax, height=3.4)
    # The outer edges take in probabilities of exactly 0 and 1.
    edges = np.linspace(-1e-9, 1 + 1e-9, 11)
    ax.contourf(*grids, np.nan_to_num(height, nan=-1), edges, cmap="Greys", vmin=0, vmax=3.5)
    if np.isnan(height).any():
        ax.contourf(*grids, np.isnan(height) * 1.0, [0.5, 1.5], colors="none", hatches=["...."])
    _contours(ax, grids, found)
    _dots(ax, fit, names, x, y)
    canvas.label(ax, names.column(x), names.column(y))
    event = "the likeliest class" if several else names.outcome(fit.recipe.outcome).odds_of()
    rest = held_text(names, held, fit.recipe.roles.offset)
    text = f"Contours: probability of {event}. {rest}".strip()
    canvas.caption(ax, text + " Dotted: not determined." * bool(np.isnan(height).any()))
    return canvas.finish(ax)


def _contours(ax: Axes, grids: list[list[Any]], found: Array) -> None:
    """Draw thin lines of equal probability, and a thick one where the likeliest class changes."""
    height = np.ma.masked_invalid(found.max(axis=0))
    if not height.count():
        return
    levels = [p for p in (0.1, 0.25, 0.5, 0.75, 0.9) if height.min() < p < height.max()]
    if len(levels) < 3 and (inner := height[(height > 1e-6) & (height < 1 - 1e-6)]).count():
        typical = np.quantile(inner.compressed(), [0.15, 0.5, 0.85])
        levels = sorted({*levels, *(float(f"{p:.2g}") for p in typical)})
    if levels and np.unique(height.compressed()).size > 2:
        lines = ax.contour(*grids, height, levels, colors="0.3", linewidths=0.5)
        ax.clabel(lines, fmt="%g", fontsize=FONT_SIZE - 1, colors="black", zorder=4)
    classes = found if len(found) > 1 else np.concatenate([1 - found, found])
    for k in range(1, len(classes)):
        lead = np.ma.masked_invalid(classes[k] - np.delete(classes, k, axis=0).max(axis=0))
        if lead.min() < 0 < lead.max():
            ax.contour(*grids, lead, [0], colors="black", linewidths=1.3)
