"""Several models in one table."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from glmlogit.errors import NotDefinedError, OptionError
from glmlogit.evaluation.same_rows import same_rows
from glmlogit.inference import statistics
from glmlogit.inference.comparisons import predictor_named
from glmlogit.inference.fitted import Fit
from glmlogit.report import footnotes
from glmlogit.report.cells import Style, records
from glmlogit.report.grid import Cell, Figure, Grid, Row, printable
from glmlogit.report.lines import INTERACTIONS, Content, Line, gather
from glmlogit.report.names import Names, as_dict
from glmlogit.report.table import Table, frame_of


def _events(fit: Fit) -> float:
    classes = fit.need_data("Counting events").census.classes
    return float(classes[1]) if len(fit.recipe.outcome.predicted) == 1 else math.nan


def _loglik(fit: Fit) -> float:
    return math.nan if fit.recipe.roles.is_survey else statistics.loglik(fit)


# By column of the frame: the label, the decimals, and the figure.
_STATISTICS: dict[str, tuple[str, int, Callable[[Fit], float]]] = {
    "model_n": ("N", 0, lambda fit: fit.need_data("N").census.classes.sum()),
    "model_events": ("Events", 0, _events),
    "parameters": ("Parameters", 0, lambda fit: (~fit.estimate.coordinates.aliased).sum()),
    "loglik": ("Log-likelihood", 1, _loglik),
    "aic": ("AIC", 1, lambda fit: statistics.information_criterion(fit, "AIC")),
    "bic": ("BIC", 1, lambda fit: statistics.information_criterion(fit, "BIC")),
    "mcfadden_r2": ("McFadden R²", 3, statistics.mcfadden),
}


def _statistics(fit: Fit) -> dict[str, float]:
    found = {}
    for name, (_, decimals, compute) in _STATISTICS.items():
        try:
            value = float(compute(fit))
        except NotDefinedError:
            value = math.nan
        found[name] = value if decimals or math.isnan(value) else round(value)
    return found


def _shared_out(option: str, given: Any, fits: Sequence[Fit], linear: bool) -> list[dict[str, Any]]:
    """Give each model the entries that apply to it. One that applies to none is left to fail."""
    shares: list[dict[str, Any]] = [{} for _ in fits]
    for name, value in as_dict(option, given).items():
        found = [predictor_named(fit, name) for fit in fits]
        takers = [k for k, p in enumerate(found) if p and (p.linear or not linear)]
        for k in takers or [k for k, p in enumerate(found) if p] or [0]:
            shares[k][name] = value
    return shares


def _merged(contents: Sequence[Content]) -> list[Line]:
    """Return each distinct line once, under its heading, in order of first appearance."""
    ranks: dict[tuple[Hashable, ...], int] = {}
    lines: dict[tuple[Hashable, ...], Line] = {}
    for line in (line for content in contents for line in content.lines):
        lines.setdefault(line.path, line)
        for end in range(1, len(line.path) + 1):
            ranks.setdefault(line.path[:end], len(ranks))

    def place(line: Line) -> list[int]:
        last = line.path[:2] == (INTERACTIONS, None)
        return [last, *(ranks[line.path[: k + 1]] for k in range(len(line.path)))]

    return sorted(lines.values(), key=place)


def _rows(
    contents: Sequence[Content], figures: Sequence[Mapping[str, float]], style: Style
) -> list[Row]:
    inference = [content.fit.covariance is not None for content in contents]
    known = [{line.path: line for line in content.lines} for content in contents]
    rows = []
    for line in _merged(contents):
        pairs = zip(known, inference, strict=True)
        cells = [cell for own, full in pairs for cell in style.cells(own.get(line.path), 0, full)]
        rows.append(Row(line.label, tuple(cells), line.depth, line.bold))
    estimates = len(rows)
    for name, (label, decimals, _) in _STATISTICS.items():
        cells = []
        for own_figures, full in zip(figures, inference, strict=True):
            value = own_figures[name]
            text = f"{value:,.{decimals}f}"
            cells.append(Cell("—") if math.isnan(value) else Cell(text, (Figure(value, text),)))
            cells += [Cell()] * full
        if any(cell.figures for cell in cells):
            rows.append(Row(label, tuple(cells), ruled=len(rows) == estimates))
    return rows


def _by_model(texts: Mapping[str, str]) -> list[str]:
    """Say once what holds for all models, and otherwise name those that each text is about."""
    owners: dict[str, list[str]] = {}
    for model, text in texts.items():
        owners.setdefault(text, []).append(model)
    return [
        text if len(owners) == 1 else f"{footnotes.named(models)}: {text}"
        for text, models in owners.items()
        if text
    ]


def _comparability(fits: Mapping[str, Fit]) -> list[str]:
    """Warn where fit statistics or odds ratios do not mean the same in each column."""
    found = []
    with_rows = {name: fit.dataset for name, fit in fits.items() if fit.dataset}
    first = next(iter(with_rows.values()), None)
    if first and not all(same_rows(first, other) for other in list(with_rows.values())[1:]):
        sizes = [f"{name}: N = {d.census.classes.sum():,.0f}" for name, d in with_rows.items()]
        found.append(
            f"The models were fitted on different rows ({'; '.join(sizes)}). Their fit statistics "
            "cannot be compared, and odds ratios may differ because the samples do."
        )
    if len(with_rows) < len(fits):
        found.append("A saved model keeps no rows, so they may differ between these models.")
    recipes = [fit.recipe for fit in fits.values()]
    kinds = {
        (r.outcome.name, frozenset(r.outcome.levels), r.roles.groups, r.roles.sampling_weights)
        for r in recipes
    }
    if len(kinds) > 1:
        found.append(
            "The models differ in response, matching or weights, so their fit statistics cannot "
            "be compared."
        )
    return found


def _notes(contents: Mapping[str, Content], names: Names) -> list[str]:
    def each(write: Callable[[Content], str]) -> list[str]:
        return _by_model({model: write(content) for model, content in contents.items()})

    def event(content: Content) -> str:
        return f"OR, odds ratio for {names.outcome(content.fit.recipe.outcome).odds_of()}."

    def excluded(content: Content) -> str:
        dataset = content.fit.dataset
        return footnotes.exclusions_text(dataset, names) if dataset else ""

    def reading(content: Content) -> str:
        dropped = footnotes.dropped_notes(content.fit, names)
        return " ".join(dropped + footnotes.reading_notes(content))

    general = "CI, confidence interval. Each odds ratio is adjusted for the others in its column."
    first = " ".join([*each(event), general, *each(excluded), *each(reading)])
    listed = list(contents.values())
    methods = " ".join([*each(footnotes.method_text), footnotes.tests_text(listed)]).strip()
    return [first, methods, *footnotes.mark_notes(listed)]


def side_by_side(
    fits: Mapping[str, Fit],
    names: Names,
    style: Style,
    *,
    units: Any,
    at: Any,
    method: str | None,
    title: str | None,
) -> Table:
    """Tabulate the odds ratios and fit statistics of several fits."""
    listed = list(fits.values())
    fits = dict(zip(map(printable, fits), listed, strict=True))
    if len(fits) < len(listed) or "" in fits:
        raise OptionError("Each model needs a name of its own.")
    shares = (_shared_out("units", units, listed, True), _shared_out("at", at, listed, False))
    contents = {
        model: gather(fit, names, units=own_units, at=own_at, alpha=style.alpha, method=method)
        for (model, fit), own_units, own_at in zip(fits.items(), *shares, strict=True)
    }
    figures = list(map(_statistics, listed))
    columns = [c for name, f in fits.items() for c in style.columns(name, f.covariance is not None)]
    alerts = [f"{name}: {text}" for name, f in fits.items() for text in footnotes.table_alerts(f)]
    grid = Grid(
        printable(title or ""),
        "Variable",
        tuple(columns),
        tuple(_rows(list(contents.values()), figures, style)),
        (*alerts, *(warnings := _comparability(fits))),
        tuple(_notes(contents, names)),
    )
    frame = frame_of(
        [
            {"model": model, **record, **own, "model_note": " ".join(warnings)}
            for (model, content), own in zip(contents.items(), figures, strict=True)
            for record in records(content) or [{"variable": "", "level": "", "within": ""}]
        ]
    )
    return Table(grid, frame)
