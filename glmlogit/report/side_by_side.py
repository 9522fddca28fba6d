"""Several models in one table."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from glmlogit.errors import check_choice
from glmlogit.formula.random import Grouping
from glmlogit.records.description import Description, Statistics
from glmlogit.records.steps import named
from glmlogit.report import footnotes, legends
from glmlogit.report.cells import Style
from glmlogit.report.counts import count_cells, count_columns
from glmlogit.report.frames import records
from glmlogit.report.grid import Cell, Figure, Grid, Legend, Note, Row, brief, printable
from glmlogit.report.lines import CONSTANTS, INTERACTIONS, TREND, UNGROUPED, Content, Line
from glmlogit.report.marks import mark_notes
from glmlogit.report.model_text import adjustment_text, method_notes, table_alerts
from glmlogit.report.names import Names
from glmlogit.report.odds_table import Series, effect_rows
from glmlogit.report.prose import capitalised
from glmlogit.report.sample_text import sample_notes
from glmlogit.report.sharing import owners_of, runs_of, with_estimates_listed
from glmlogit.report.table import Table, frame_of

# More models than this have no room for counts of their own, unless those are asked for.
MOST_COUNTED = 3
# By column of the frame: the label and the decimals.
STATISTICS = {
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
        if description.recipe.outcome.has_event and not description.recipe.outcome.is_fraction:
            found["model_events"] = round(sample.census.classes[1])
        if sample.informative:
            found["informative_n"] = round(sample.informative.classes.sum())
    shown = [name for name in STATISTICS if "informative_n" in found or "informative" not in name]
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
        steps = enumerate(line.path)
        return [
            last,
            *(
                len(ranks) * (step in (CONSTANTS, TREND, UNGROUPED)) + ranks[line.path[: k + 1]]
                for k, step in steps
            ),
        ]

    return sorted(lines.values(), key=place)


def _series(contents: Mapping[str, Content], style: Style) -> list[Series]:
    """Give the models one column of counts if they agree on every line, and else one each."""
    seen: dict[tuple[Hashable, ...], list[Cell]] = {}
    counted = [content for content in contents.values() if count_columns(content, style)]
    agree = all(
        seen.setdefault(line.path, cells := count_cells(content, style, line)) == cells
        for content in counted
        for line in content.lines
    )
    headings = {tuple(count_columns(content, style)) for content in counted}
    if not agree or len(headings) > 1:
        return [Series(content, 0, name, name) for name, content in contents.items()]
    return [Series(content, 0, name) for name, content in contents.items()]


def _statistic_rows(
    series: Sequence[Series],
    figures: Sequence[Mapping[Any, float]],
    style: Style,
    shown: Mapping[Hashable, tuple[str, int]],
    is_asked: bool,
) -> list[Row]:
    """Return a row for each figure that is `shown`, which has a label and a number of decimals."""
    rows: list[Row] = []
    for name, (label, decimals) in shown.items():
        cells = []
        for own, one in zip(figures, series, strict=True):
            text = f"{(value := own.get(name, math.nan)):,.{decimals}f}"
            blanks = [Cell()] * len(one.columns(style))
            blanks[-1 - one.has_p] = (
                Cell("—") if math.isnan(value) else Cell(text, (Figure(value, text),))
            )
            cells += blanks
        if is_asked or any(cell.figures for cell in cells):
            rows.append(Row(label, tuple(cells), ruled=not rows))
    return rows


def _random_rows(
    statistics: Sequence[Statistics], names: Names
) -> dict[str, dict[Hashable, tuple[str, int]]]:
    """Label the counts of groups, and the SDs and correlations, that any of the models has."""

    def of(grouping: Grouping) -> str:
        return " within ".join(map(names.prose.column, grouping[::-1])) or "row"

    groups, variances = dict[Hashable, tuple[str, int]](), dict[Hashable, tuple[str, int]]()
    for own in statistics:
        groups |= {grouping: (capitalised(names.groups(grouping)), 0) for grouping in own.groups}
        for grouping, effects in own.variances:
            listed = named(
                "intercept" if one == "Intercept" else f"slope of {names.prose.column(one)}"
                for one in effects
            )
            kind = "SD" if len(effects) == 1 else "Correlation"
            variances[grouping, effects] = f"{kind} of {listed}, by {of(grouping)}", 2
    return {"groups": groups, "random_effects": variances}


def _chosen(statistics: Sequence[str] | None) -> list[str]:
    names = {name.removeprefix("model_"): name for name in STATISTICS}
    names = (
        dict(list(names.items())[:3])
        | {name: name for name in ("groups", "random_effects")}
        | names
    )
    if statistics is None:
        return list(names.values())
    listed = [statistics] if isinstance(statistics, str) else list(statistics)
    for name in listed:
        check_choice("statistics", name, names)
    return [names[name] for name in listed]


def _once(texts: Mapping[str, Iterable[str]]) -> list[str]:
    """Say each sentence once, and name the models that it is about unless that is all of them."""
    listed = with_estimates_listed({name: list(own) for name, own in texts.items()}, named)
    notes: list[str] = []
    for own, run in runs_of(owners_of(listed), len(texts)):
        if len(own) == len(texts):
            notes += run
        else:
            lead, (text,) = f"{named(own)}: ", footnotes.paragraphs(run)
            notes.append(Note(lead + text, brief(text) and lead + brief(text)))
    return notes


def _comparability(contents: Mapping[str, Content], same_rows: bool) -> list[str]:
    """Warn where fit statistics or odds ratios do not mean the same in each column."""
    found = []
    with_rows = {name: c.description.sample for name, c in contents.items() if c.description.sample}
    if not same_rows:
        sizes = [f"{name}: N = {d.census.classes.sum():,.0f}" for name, d in with_rows.items()]
        found.append(
            f"The models were fitted on different rows ({'; '.join(sizes)}). Their fit "
            "statistics "
            "cannot be compared, and estimates may differ because the samples do."
        )
    if len(with_rows) < len(contents):
        found.append(
            "A saved or given model has no sample, so that may differ between these models."
        )
    mixed = [
        c.description.method.name for c in contents.values() if c.description.recipe.layout.effects
    ]
    if len({"Laplace" in name for name in mixed}) > 1:
        found.append(
            "Only some of the mixed models use Laplace's approximation, so their fit statistics "
            "cannot be compared."
        )
    recipes = [content.description.recipe for content in contents.values()]
    kinds = {
        (r.outcome.name, frozenset(r.outcome.levels), r.roles.groups, r.roles.sampling_weights)
        for r in recipes
    }
    if len(kinds) > 1 and same_rows:
        found.append(
            "The models differ in their outcome, their weights or the groups that they condition "
            "on, so their fit statistics cannot be compared."
        )
    return found


def _adjustments(contents: Mapping[str, Content]) -> list[str]:
    """Say what each model adjusts for, if the table does not show it."""
    if not any(content.numbers.hidden for content in contents.values()):
        return ["Each estimate is adjusted for the others in its column."]
    texts = {name: adjustment_text(content) for name, content in contents.items()}
    if len(texts) > 1 and len(set(texts.values())) == 1:
        return [f"Each model {next(iter(texts.values()))}."]
    return [
        f"{name if name.startswith('Model') else f'Model “{name}”'} {text}."
        for name, text in texts.items()
        if text != f"is {name.lower()}"
    ]


def _notes(contents: Mapping[str, Content], nulls: Sequence[str]) -> list[str]:
    def each(write: Callable[[Content], Iterable[str]]) -> list[str]:
        return _once({model: write(content) for model, content in contents.items()})

    def method(content: Content) -> list[str]:
        of_risks = content.numbers.is_standardised
        return method_notes(content.description, content.names, content.method, of_risks)

    return footnotes.paragraphs(
        [
            *each(
                lambda c: [
                    footnotes.measure_text(c.numbers.measure, c.description, c.spoken_outcome)
                ]
            ),
            *each(lambda c: sample_notes(c.description, c.names)[1:]),
        ],
        [
            *_adjustments(contents),
            *each(footnotes.reading_notes),
            *_once(
                {
                    name: [null and Note(f"The null model {null}.")]
                    for name, null in zip(contents, nulls, strict=False)
                }
            ),
        ],
        [*each(method), footnotes.tests_text(contents)],
    )


def side_by_side(
    contents: Mapping[str, Content],
    statistics: Sequence[Statistics],
    same_rows: bool,
    style: Style,
    title: str | None,
    shown: Sequence[str] | None,
) -> Table:
    """Tabulate the effects of several fits, and the statistics that are to be `shown`."""
    listed, warnings = list(contents.values()), _comparability(contents, same_rows)
    about, chosen = [content.description for content in listed], _chosen(shown)
    figures, series = list(map(_figures, about, statistics)), _series(contents, style)
    style = style.fitted_to(pair for content in listed for pair in content.measured)
    lines = _merged(listed)
    if style.counts is None and len(series) > MOST_COUNTED and series[0].count_group is not None:
        style = replace(style, counts="none")
        series = _series(contents, style)
    # Counts that all models share stand once, in front.
    sharing = max(listed, key=lambda content: bool(content.description.sample))
    shared = count_columns(sharing, style) if series[0].count_group is None else []
    counted = {
        line.path: line for content in listed for line in content.lines if line.counts is not None
    }
    random, labelled = _random_rows(statistics, listed[0].names), dict[Hashable, tuple[str, int]]()
    for name in chosen:
        labelled |= random[name] if name in random else {name: STATISTICS[name]}
    pairs = zip(figures, statistics, strict=True)
    everything: list[dict[Any, float]] = [
        {**plain, **own.groups, **own.variances} for plain, own in pairs
    ]
    rows = effect_rows(lines, series, style)
    rows += _statistic_rows(series, everything, style, labelled, shown is not None)
    if shared:
        fronts = itertools.chain((counted.get(line.path) for line in lines), itertools.repeat(None))
        rows = [
            row._replace(cells=(*count_cells(sharing, style, next(fronts)), *row.cells))
            for row in rows
        ]
    nulls = [own.null_model for own in statistics] if "mcfadden_r2" in chosen else []
    effects = [effect for content in listed for effect in content.effects]
    grid = Grid(
        printable(title or ""),
        "Variable",
        (*shared, *(column for one in series for column in one.columns(style))),
        tuple(rows),
        (
            *_once({name: table_alerts(c.description, c.names) for name, c in contents.items()}),
            *warnings,
        ),
        (*_notes(contents, nulls), *mark_notes(effects, about, style)),
    )
    frame = partial(
        frame_of,
        [
            {"model": model, **record, **own, "model_note": " ".join(warnings)}
            for (model, content), own in zip(contents.items(), figures, strict=True)
            for record in records(content) or [{"variable": "", "level": "", "within": ""}]
        ],
    )
    models = tuple(legends.shown(content, name) for name, content in contents.items())
    methods = legends.analyses(listed)
    return Table(
        grid,
        frame,
        Legend(f"{legends.caption_of(listed[0])}, by model", methods, models=models),
    )
