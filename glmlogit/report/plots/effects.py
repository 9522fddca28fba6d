"""What the model predicts as one variable changes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Dataset
from glmlogit.data.describe import check_variable, discrete_levels, distribution
from glmlogit.errors import NotDefinedError, OptionError, check_choice, listing
from glmlogit.inference.comparisons import round_values
from glmlogit.inference.contrasts import contrast, modifiers
from glmlogit.inference.fitted import Fit
from glmlogit.inference.scenarios import checked_values, typical_value
from glmlogit.inference.surfaces import banded_surface, held_values
from glmlogit.report.names import Names
from glmlogit.report.plots import canvas
from glmlogit.report.plots.canvas import COLOURS, DASHES, MARKERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS, MOST_CURVES = 101, 20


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
        quartiles: list[Any] = round_values(distribution(dataset, name), (0.25, 0.5, 0.75))
        values = list(discrete_levels(dataset, name) or sorted(set(quartiles)))
    return [{name: value} for value in checked_values(dataset, name, values)]


def span(dataset: Dataset, name: str, points: int) -> list[Any]:
    """Return evenly spaced values over a variable's range."""
    values = distribution(dataset, name).values
    return list(np.linspace(values[0], values[-1], points).tolist())


def _ratio_curves(
    fit: Fit, name: str, grid: list[Any], held: Mapping[str, Hashable], alpha: float
) -> Array:
    versus = typical_value(fit.need_data("plot.effect()"), name)
    by = {other: [held[other]] for other in modifiers(fit.recipe.schema, name)}
    method = "wald" if fit.covariance else None
    table = contrast(fit, name, at=grid, versus=versus, by=by or None, alpha=alpha, method=method)
    values = table.reindex(columns=["odds_ratio", "conf_low", "conf_high"]).to_numpy()
    values = np.where((values > 0) & (values < np.inf), values, np.nan)
    return np.asarray(values.reshape(-1, len(grid), 3).transpose(0, 2, 1))


def held_text(names: Names, held: Mapping[str, Hashable], offset: str | None) -> str:
    """Say where the variables are that a figure does not draw."""
    settings = [f"{names.column(n)} = {names.value(n, value)}" for n, value in held.items()]
    settings += ["the mean offset"] * (offset not in (None, *held))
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
    fit: Fit,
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
    dataset, outcome = fit.need_data("plot.effect()"), fit.recipe.outcome
    ratios = scale == "odds_ratio" or (scale is None and fit.recipe.roles.groups is not None)
    fit = fit.against_baseline() if ratios else fit
    name, strata = check_variable(fit.recipe.schema, variable), _strata(dataset, by)
    classes = fit.layout.outcomes if ratios else outcome.predicted
    if not 0 < len(strata) * len(classes) <= MOST_CURVES or name in strata[0]:
        raise OptionError(f"by= must name another variable, for at most {MOST_CURVES} curves.")
    levels, held = discrete_levels(dataset, name), held_values(dataset, [name, *strata[0]], at)
    grid = names.in_order(name, levels) if levels else span(dataset, name, POINTS)
    found = [
        _ratio_curves(fit, name, grid, held | stratum, alpha)
        if ratios
        else banded_surface(fit, {name: grid}, held | stratum, alpha)
        for stratum in strata
    ]
    if np.isnan(found).all():
        raise NotDefinedError(f"No value along {name!r} is finite and estimable. See table().")
    curves = [Curve(c, j, v[k]) for k, c in enumerate(classes) for j, v in enumerate(found)]
    ax = canvas.axes(ax, height=2.9 + 0.07 * len(curves))
    handles = _draw_curves(ax, grid, curves, levels is not None, len(strata))
    if levels:
        ticks = [canvas.wrapped(names.value(name, v), max(44 // len(grid), 8)) for v in grid]
        ax.set_xticks(range(len(grid)), ticks, rotation=90 * (len(grid) > 6))
        ax.set_xlim(-0.5, len(grid) - 0.5)
    if len(curves) > 1:
        _key(ax, fit, names, handles, curves, strata)
    _scale(ax, fit, names, name, ratios)
    if ratios:
        held = {n: held[n] for n in modifiers(fit.recipe.schema, name) if n in held}
    offset = fit.recipe.roles.offset
    text = held_text(names, held, None if ratios or offset in (name, *strata[0]) else offset)
    if fit.covariance is not None:
        text += f" {'Bars' if levels else 'Bands'} are {100 * (1 - alpha):g}% Wald intervals."
        text += " Where missing, the data give none." * bool(np.isnan(found).any())
    canvas.caption(ax, text.strip())
    return canvas.finish(ax)


def _key(
    ax: Axes,
    fit: Fit,
    names: Names,
    handles: list[Any],
    curves: list[Curve],
    strata: list[dict[str, Hashable]],
) -> None:
    outcome, several = fit.recipe.outcome, len(curves) > len(strata)
    titles = [names.outcome(outcome).name] * several + list(map(names.column, strata[0]))
    texts = [
        ", ".join(
            [names.outcome_level(outcome, curve.outcome)] * several
            + [names.value(other, value) for other, value in strata[curve.stratum].items()]
        )
        for curve in curves
    ]
    canvas.legend(ax, handles, texts, ", ".join(titles))


def _scale(ax: Axes, fit: Fit, names: Names, name: str, ratios: bool) -> None:
    outcome = names.outcome(fit.recipe.outcome)
    if ratios:
        versus = names.value(name, typical_value(fit.need_data("plot.effect()"), name))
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
