"""Several models in one table."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

from glmlogit.records.description import Description, Statistics
from glmlogit.report import footnotes
from glmlogit.report.cells import Style, records
from glmlogit.report.grid import Cell, Figure, Grid, Row, printable
from glmlogit.report.lines import INTERACTIONS, Content, Line
from glmlogit.report.table import Table, frame_of

# By column of the frame: the label and the decimals.
_STATISTICS = {
    "model_n": ("N", 0),
    "model_events": ("Events", 0),
    "informative_n": ("N not separated", 0),
    "parameters": ("Parameters", 0),
    "loglik": ("Log-likelihood", 1),
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "mcfadden_r2": ("McFadden R²", 3),
    "informative_r2": ("McFadden R², not separated", 3),
}


def _figures(description: Description, statistics: Statistics) -> dict[str, float]:
    found, sample = statistics._asdict(), description.sample
    if sample:
        found["model_n"] = round(sample.census.classes.sum())
        if description.recipe.outcome.has_event:
            found["model_events"] = round(sample.census.classes[1])
        if sample.informative:
            found["informative_n"] = round(sample.informative.classes.sum())
    shown = [name for name in _STATISTICS if "informative_n" in found or "informative" not in name]
    return {name: found.get(name, math.nan) for name in shown}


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
    descriptions = [content.description for content in contents]
    known = [{line.path: line for line in content.lines} for content in contents]
    rows = []
    for line in _merged(contents):
        pairs = zip(known, descriptions, strict=True)
        cells = [cell for own, about in pairs for cell in style.cells(own.get(line.path), 0, about)]
        rows.append(Row(line.label, tuple(cells), line.depth, line.bold))
    estimates = len(rows)
    for name, (label, decimals) in _STATISTICS.items():
        cells = []
        for own_figures, description in zip(figures, descriptions, strict=True):
            value = own_figures.get(name, math.nan)
            text = f"{value:,.{decimals}f}"
            cell = Cell("—") if math.isnan(value) else Cell(text, (Figure(value, text),))
            cells += [cell, Cell()] if description.errors else [cell]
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


def _comparability(contents: Mapping[str, Content], same_rows: bool) -> list[str]:
    """Warn where fit statistics or odds ratios do not mean the same in each column."""
    found = []
    with_rows = {name: c.description.sample for name, c in contents.items() if c.description.sample}
    if not same_rows:
        sizes = [f"{name}: N = {d.census.classes.sum():,.0f}" for name, d in with_rows.items()]
        found.append(
            f"The models were fitted on different rows ({'; '.join(sizes)}). Their fit statistics "
            "cannot be compared, and odds ratios may differ because the samples do."
        )
    if len(with_rows) < len(contents):
        found.append("A saved model keeps no rows, so they may differ between these models.")
    recipes = [content.description.recipe for content in contents.values()]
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


def _notes(contents: Mapping[str, Content], statistics: Sequence[Statistics]) -> list[str]:
    def each(write: Callable[[Content], str]) -> list[str]:
        return _by_model({model: write(content) for model, content in contents.items()})

    def sample(content: Content) -> str:
        description, names = content.description, content.names
        if description.sample is None:
            return ""
        excluded = footnotes.exclusions_text(description.sample.exclusions, names)
        return f"{excluded} {footnotes.informative_text(description, names)}".strip()

    listed = list(contents.values())
    nulls = [s.null_model and f"The null model {s.null_model}." for s in statistics]
    first = [
        *each(lambda content: f"{footnotes.measure_text(content)}."),
        f"CI, confidence interval. Each {listed[0].description.measure.name} is adjusted "
        "for the others in its column.",
        *each(sample),
        *each(lambda content: " ".join(footnotes.reading_notes(content))),
        *_by_model(dict(zip(contents, nulls, strict=True))),
    ]
    methods = " ".join([*each(footnotes.method_text), footnotes.tests_text(listed)]).strip()
    return [" ".join(first), methods, *footnotes.mark_notes(listed)]


def side_by_side(
    contents: Mapping[str, Content],
    statistics: Sequence[Statistics],
    same_rows: bool,
    style: Style,
    title: str | None,
) -> Table:
    """Tabulate the odds ratios and fit statistics of several fits."""
    listed, warnings = list(contents.values()), _comparability(contents, same_rows)
    about = {name: content.description for name, content in contents.items()}
    figures = list(map(_figures, about.values(), statistics))
    alerts = [f"{name}: {text}" for name in about for text in footnotes.table_alerts(about[name])]
    grid = Grid(
        printable(title or ""),
        "Variable",
        tuple(column for name in about for column in style.columns(name, about[name])),
        tuple(_rows(listed, figures, style)),
        (*alerts, *warnings),
        tuple(_notes(contents, statistics)),
    )
    frame = frame_of(
        [
            {"model": model, **record, **own, "model_note": " ".join(warnings)}
            for (model, content), own in zip(contents.items(), figures, strict=True)
            for record in records(content) or [{"variable": "", "level": "", "within": ""}]
        ]
    )
    return Table(grid, frame)
