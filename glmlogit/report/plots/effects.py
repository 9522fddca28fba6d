"""What the model predicts as one variable changes, or two."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Dataset
from glmlogit.data.describe import check_variable, discrete_levels, distribution
from glmlogit.errors import OptionError, check_choice, listing
from glmlogit.families.binary import single_trials
from glmlogit.inference.contrasts import contrast, modifiers
from glmlogit.inference.fitted import Fitted
from glmlogit.inference.scenarios import checked_values, typical_value
from glmlogit.inference.surfaces import banded_surface, held_values, surface
from glmlogit.report.names import Names
from glmlogit.report.plots import canvas
from glmlogit.report.plots.canvas import COLOURS, DASHES, FONT_SIZE, MARKERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS, GRID = 101, 120
MOST_CURVES, MOST_DOTS = 20, 3000


class Curve(NamedTuple):
    """Rows of estimates, lower limits and upper limits, for one class in one stratum."""

    outcome: Hashable | None
    stratum: int
    values: Array


def _strata(dataset: Dataset, by: str | Mapping[str, Any] | None) -> list[dict[str, Hashable]]:
    if by is None:
        return [{}]
    asked = {by: None} if isinstance(by, str) else by
    if not isinstance(asked, Mapping) or len(asked) != 1:
        raise OptionError("by= is one variable, or a dict that gives its values.")
    ((given, values),) = asked.items()
    name = check_variable(dataset.recipe.schema, given)
    if values is None:
        quartiles = distribution(dataset, name).quantiles([0.25, 0.5, 0.75]).tolist()
        values = list(discrete_levels(dataset, name) or dict.fromkeys(quartiles))
    return [{name: value} for value in checked_values(dataset, name, values)]


def _span(dataset: Dataset, name: str, points: int) -> list[Any]:
    values = distribution(dataset, name).values
    return list(np.linspace(values[0], values[-1], points).tolist())


def _ratio_curves(
    fitted: Fitted, name: str, grid: list[Any], held: Mapping[str, Hashable], alpha: float
) -> Array:
    versus = typical_value(fitted.need_data("plot.effect()"), name)
    by = {other: [held[other]] for other in modifiers(fitted.recipe.schema, name)}
    method = "wald" if fitted.covariance else None
    table = contrast(
        fitted, name, at=grid, versus=versus, by=by or None, alpha=alpha, method=method
    )
    values = table.reindex(columns=["odds_ratio", "conf_low", "conf_high"]).to_numpy()
    values = np.where((values > 0) & (values < np.inf), values, np.nan)
    return np.asarray(values.reshape(-1, len(grid), 3).transpose(0, 2, 1))


def _held_text(fitted: Fitted, names: Names, held: Mapping[str, Hashable]) -> str:
    settings = [f"{names.column(n)} = {names.value(n, value)}" for n, value in held.items()]
    settings += ["the mean offset"] * (fitted.recipe.roles.offset not in (None, *held))
    if len(settings) > 6:
        return "Other variables are at their reference or median, or as given."
    return f"At {listing(settings, 7, quote=False)}." * bool(settings)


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
            handles += ax.plot(grid, estimate, marker=marker * marked, markevery=20, **look)
    return handles


def effect(
    fitted: Fitted,
    variable: str,
    names: Names,
    *,
    by: str | Mapping[str, Any] | None,
    at: Mapping[str, Any],
    scale: str | None,
    alpha: float,
    ax: Axes | None,
) -> Axes:
    """Draw the probability, or the odds ratio, against a variable."""
    check_choice("scale", scale, (None, "probability", "odds_ratio"))
    dataset, outcome = fitted.need_data("plot.effect()"), fitted.recipe.outcome
    ratios = scale == "odds_ratio" or (scale is None and fitted.recipe.roles.groups is not None)
    fitted = fitted.against_baseline() if ratios else fitted
    name, strata = check_variable(fitted.recipe.schema, variable), _strata(dataset, by)
    classes = fitted.layout.outcomes if ratios else outcome.predicted
    if not 0 < len(strata) * len(classes) <= MOST_CURVES or name in strata[0]:
        raise OptionError(f"by= must name another variable, for at most {MOST_CURVES} curves.")
    levels, held = discrete_levels(dataset, name), held_values(dataset, [name, *strata[0]], at)
    grid = list(levels or _span(dataset, name, POINTS))
    found = [
        _ratio_curves(fitted, name, grid, held | stratum, alpha)
        if ratios
        else banded_surface(fitted, {name: grid}, held | stratum, alpha)
        for stratum in strata
    ]
    curves = [Curve(c, j, v[k]) for k, c in enumerate(classes) for j, v in enumerate(found)]
    ax = canvas.axes(ax, height=2.9 + 0.07 * len(curves))
    handles = _draw_curves(ax, grid, curves, levels is not None, len(strata))
    if levels:
        ticks = [canvas.wrapped(names.value(name, v), max(44 // len(grid), 8)) for v in grid]
        ax.set_xticks(range(len(grid)), ticks, rotation=90 * (len(grid) > 6))
        ax.set_xlim(-0.5, len(grid) - 0.5)
    if len(curves) > 1:
        _key(ax, fitted, names, handles, curves, strata)
    _scale(ax, fitted, names, name, ratios)
    if ratios:
        held = {
            other: held[other] for other in modifiers(fitted.recipe.schema, name) if other in held
        }
    band = f" {'Bars' if levels else 'Bands'} are {100 * (1 - alpha):g}% Wald intervals."
    gaps = " Where missing, the data give none." * any(np.isnan(c.values).any() for c in curves)
    canvas.caption(
        ax, (_held_text(fitted, names, held) + (band + gaps) * bool(fitted.covariance)).strip()
    )
    return canvas.finish(ax)


def _key(
    ax: Axes,
    fitted: Fitted,
    names: Names,
    handles: list[Any],
    curves: list[Curve],
    strata: list[dict[str, Hashable]],
) -> None:
    outcome, several = fitted.recipe.outcome, len(curves) > len(strata)
    titles = [names.outcome(outcome).name] * several + list(map(names.column, strata[0]))
    texts = [
        ", ".join(
            [names.outcome_level(outcome, curve.outcome)] * several
            + [names.value(other, value) for other, value in strata[curve.stratum].items()]
        )
        for curve in curves
    ]
    canvas.legend(ax, handles, texts, ", ".join(titles))


def _scale(ax: Axes, fitted: Fitted, names: Names, name: str, ratios: bool) -> None:
    outcome = names.outcome(fitted.recipe.outcome)
    if ratios:
        versus = names.value(name, typical_value(fitted.need_data("plot.effect()"), name))
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        low, high = np.log(ax.get_ylim())
        ax.set_yticks(canvas.ratio_ticks(low, high, 0.1))
        ax.axhline(1, color="0.6", linewidth=0.6, linestyle="--", zorder=0)
        canvas.label(
            ax, names.column(name), f"Odds ratio for {outcome.odds_of()}, against {versus}"
        )
    else:
        ax.set_ylim(max(ax.get_ylim()[0], -0.01), min(ax.get_ylim()[1], 1.01))
        event = outcome.odds_of() if len(outcome.predicted) == 1 else "each class"
        canvas.label(ax, names.column(name), f"Probability of {event}")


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


def _dots(ax: Axes, fitted: Fitted, names: Names, x: str, y: str) -> None:
    dataset, outcome = fitted.need_data("plot.boundary()"), names.outcome(fitted.recipe.outcome)
    if dataset.local is None:
        return
    rows, (units, owners) = dataset.local[0].columns, single_trials(dataset.local[1])
    shown = np.random.default_rng(0).permutation(len(owners))[:MOST_DOTS]
    handles = []
    for k in range(len(outcome.levels)):
        own = owners[shown[units.response[shown] == k]]
        colour = COLOURS[k % len(COLOURS)]
        look: dict[str, Any] = {"color": colour, "mfc": colour if k % 2 else "none", "mew": 0.6}
        places = rows[x].values[own], rows[y].values[own]
        handles += ax.plot(*places, MARKERS[k % len(MARKERS)], ms=2.8, clip_on=False, **look)
    texts = [outcome.having(k) for k in range(len(handles))]
    sample = f"{MOST_DOTS:,} rows at random" * (len(owners) > MOST_DOTS)
    canvas.legend(ax, handles, texts, sample)


def boundary(
    fitted: Fitted,
    x: str | None,
    y: str | None,
    names: Names,
    *,
    at: Mapping[str, Any],
    ax: Axes | None,
) -> Axes:
    """Draw contours of the probability over two variables, and the rows."""
    dataset = fitted.need_data("plot.boundary()")
    x, y = _plane(dataset, x, y)
    held, grids = held_values(dataset, [x, y], at), [_span(dataset, n, GRID) for n in (x, y)]
    across, up = (values.ravel().tolist() for values in np.meshgrid(*grids))
    found = surface(fitted, {x: across, y: up}, held).reshape(-1, GRID, GRID)
    several = len(found) > 1
    height = found.max(axis=0)
    ax = canvas.axes(ax, height=3.4)
    ax.contourf(
        *grids,
        np.nan_to_num(height, nan=-1),
        np.linspace(0, 1, 11) + np.linspace(-1, 1, 11) * 1e-9,
        cmap="Greys",
        vmin=0,
        vmax=3.5,
    )
    if np.isnan(height).any():
        ax.contourf(*grids, np.isnan(height) * 1.0, [0.5, 1.5], colors="none", hatches=["...."])
    _contours(ax, grids, found)
    _dots(ax, fitted, names, x, y)
    canvas.label(ax, names.column(x), names.column(y))
    event = "the likeliest class" if several else names.outcome(fitted.recipe.outcome).odds_of()
    text = f"Contours: probability of {event}. {_held_text(fitted, names, held)}"
    canvas.caption(ax, text + " Dotted: not determined." * bool(np.isnan(height).any()))
    return canvas.finish(ax)


def _contours(ax: Axes, grids: list[list[Any]], found: Array) -> None:
    """Draw thin lines of equal probability, and a thick one where the likeliest class changes."""
    height = np.ma.masked_invalid(found.max(axis=0))
    if not height.count():
        return
    levels = [p for p in (0.1, 0.25, 0.5, 0.75, 0.9) if height.min() < p < height.max()]
    if len(levels) < 3 and (inner := height[(height > 1e-6) & (height < 1 - 1e-6)]).count():
        levels = sorted(
            {float(f"{p:.2g}") for p in np.quantile(inner.compressed(), [0.15, 0.5, 0.85])}
            | {*levels}
        )
    if levels and np.unique(height.compressed()).size > 2:
        lines = ax.contour(*grids, height, levels, colors="0.3", linewidths=0.5)
        ax.clabel(lines, fmt="%g", fontsize=FONT_SIZE - 1.5)
    classes = found if len(found) > 1 else np.concatenate([1 - found, found])
    for k in range(1, len(classes)):
        lead = np.ma.masked_invalid(classes[k] - np.delete(classes, k, axis=0).max(axis=0))
        if lead.min() < 0 < lead.max():
            ax.contour(*grids, lead, [0], colors="black", linewidths=1.3)
