"""A paper's first table: the sample, overall and by group."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.records.characteristics import MATCHED, Characteristic, Characteristics
from glmlogit.records.steps import named
from glmlogit.report.cells import INTERVALS, Style
from glmlogit.report.counts import number_cell, share_cell, tally_cell
from glmlogit.report.footnotes import paragraphs
from glmlogit.report.grid import THIS, Cell, Column, Figure, Grid, Legend, Note, Row, printable
from glmlogit.report.names import Names
from glmlogit.report.numbers import fixed, significant
from glmlogit.report.prose import capitalised
from glmlogit.report.table import Table, columns_of

_SUMMARIES = {
    "mean": "mean (SD)",
    "median": "median (IQR)",
    "range": "median (range)",
    "levels": "n (%)",
}
_FIGURES = {
    "mean": ("mean", "sd"),
    "median": ("median", "q1", "q3"),
    "range": ("median", "min", "max"),
}


class _Line(NamedTuple):
    """A row's label and depth, and its cell and its numbers in each column of observations."""

    label: str
    depth: int
    cells: list[Cell]
    level: str = ""
    numbers: Sequence[dict[str, float]] = ()


def _spread_cell(figures: Array, decimals: int, interval: str) -> Cell:
    texts = [fixed(value, decimals) for value in figures]
    if not texts[0]:
        return Cell("—")
    spread = INTERVALS[interval].format(*texts[1:]) if len(texts) == 3 else f"({texts[1] or '—'})"
    return Cell(f"{texts[0]} {spread}", tuple(map(Figure, figures, texts)))


def variable_lines(
    found: Characteristic, names: Names, digits: int, interval: str
) -> Iterator[_Line]:
    """Yield the lines that describe one variable."""
    head = f"{names.column(found.name)}, {_SUMMARIES[found.kind]}"
    if found.kind != "levels":
        # Decimals are added only for a variable whose spread would otherwise vanish.
        spread = found.figures[0, -1] - (found.figures[0, 1] if found.kind != "mean" else 0)
        spread = spread if spread > 0 else found.figures[0, 0]
        cells = [
            _spread_cell(own, max(digits, significant(spread)), interval) for own in found.figures
        ]
        numbers = [
            {"n": count, **dict(zip(_FIGURES[found.kind], own, strict=True))}
            for (count,), own in zip(found.counts, found.figures, strict=True)
        ]
        yield _Line(head, 0, cells, "", numbers)
    else:
        yield _Line(head, 0, [Cell()] * len(found.figures))
        for level in names.in_order(found.name, found.levels):
            label, k = names.value(found.name, level), found.levels.index(level)
            pairs = list(zip(found.counts[:, k], found.figures[:, k], strict=True))
            numbers = [{"n": count, "percent": 100 * share} for count, share in pairs]
            yield _Line(
                label,
                1,
                [share_cell(count, share, digits) for count, share in pairs],
                label,
                numbers,
            )
    if found.missing[0]:
        yield _Line("Missing, n", 1, list(map(tally_cell, found.missing)))


def _why_blank(found: Characteristic) -> str:
    """Return the note on a blank comparison, with a place for the names of its variables."""
    if found.test is None or math.isnan(found.test.p_value):
        return f"A comparison is blank for {{}}, as {found.reason}."
    is_partial = not found.counts[1:].sum(axis=1).all()
    rest = "; the p-value compares only the other groups" * is_partial
    return f"The SMD is blank for {{}}, as {found.reason}{rest}."


def _is_compared(found: Characteristics) -> bool:
    """Whether there is a column of standardised differences. Matching variables alone have none."""
    return len(found.groups) > 1 and any(one.reason != MATCHED for one in found.variables)


def _matching_notes(found: Characteristics, names: Names) -> Iterator[str]:
    """Say that the groups were compared within sets, and which variables therefore were not."""
    if not found.is_matched:
        return
    sets = names.groups([found.roles.groups or ""])
    if _is_compared(found):
        yield f"Comparisons are within {sets}."
    if matched := [names.column(one.name) for one in found.variables if one.reason == MATCHED]:
        yield (
            f"No comparison is made for {named(matched)}, which "
            f"{'is' if len(matched) == 1 else 'are'} constant within {sets}."
        )


def _notes(found: Characteristics, names: Names) -> tuple[list[str], list[str]]:
    """Return the footnotes, and the sentences for the methods."""
    names = names.prose
    kinds, weights = {one.kind for one in found.variables}, found.roles.sampling_weights
    terms = {"mean": "SD, standard deviation", "median": "IQR, interquartile range"}
    short = [text for kind, text in terms.items() if kind in kinds]
    short += [
        "SMD, standardised mean difference"
        + (", averaged over pairs of groups" if len(found.groups) > 2 else "")
    ] * _is_compared(found)
    tests = list(
        dict.fromkeys(
            one.test.method
            for one in found.variables
            if one.test and not math.isnan(one.test.p_value)
        )
    )
    reasons: dict[str, list[str]] = {}
    for one in found.variables:
        if one.reason and one.reason != MATCHED:
            reasons.setdefault(_why_blank(one), []).append(names.column(one.name))
    tested = named(
        [name if name.startswith(("Welch", "Fisher")) else f"the {name}" for name in tests]
    )
    notes = [
        f"{'; '.join(short)}." if short else "",
        f"The table is of the subset “{names.column(found.roles.subset)}”."
        if found.roles.subset
        else "",
        "Counts are unweighted; percentages and other figures are weighted by "
        f"{names.column(weights)}."
        if weights
        else "",
        "Figures leave out missing values."
        if any(one.missing[0] for one in found.variables)
        else "",
        f"{names.count(found.ungrouped).capitalize()} without {names.column(found.by or '')} were "
        "left out."
        if found.ungrouped
        else "",
        f"Figures are means over {found.m} imputations." if found.m > 1 else "",
        Note(f"P-values are from {tested}{', combined by the D2 rule' if found.m > 1 else ''}.")
        if tests
        else "",
        *_matching_notes(found, names),
        *(why.format(named(own)) for why, own in reasons.items()),
        "A dash is a figure that needs more values."
        if any(one.kind != "levels" and np.isnan(one.figures).any() for one in found.variables)
        else "",
        f"Left out as possible identifiers: {named(list(map(names.column, found.identifiers)))}."
        if found.identifiers
        else "",
    ]
    summaries = {
        "mean": "means (SD)",
        "median": "medians (IQR)",
        "range": "medians (range)",
        "levels": "counts (%)",
    }
    described = named([text for kind, text in summaries.items() if kind in kinds])
    methods = [
        f"{THIS} describes the {names.unit} by "
        f"{described}{', weighted for the design' if weights else ''}."
    ]
    if _is_compared(found):
        within = f" within {names.groups([found.roles.groups or ''])}" * found.is_matched
        methods.append(
            f"Groups were compared{within} by standardised "
            f"differences{tested and f', and tested by {tested}'}"
            + (", combined over the imputations by the D2 rule." if tested and found.m > 1 else ".")
        )
    return paragraphs(notes), methods


def characteristics_table(
    found: Characteristics, names: Names, style: Style, digits: int, title: str | None
) -> Table:
    """Lay out a column for all the observations, one for each group, and their comparison."""
    by, compared = found.by or "", _is_compared(found)
    places = [0, *(1 + found.groups.index(group) for group in names.in_order(by, found.groups))]
    headings = ["Overall", *(names.value(by, found.groups[k - 1]) for k in places[1:])]
    tested = found.is_tested
    columns = [
        Column(heading, names.column(by) if k else "", (heading, "", ""))
        for k, heading in zip(places, headings, strict=True)
    ]
    columns += [
        Column(name, "", (name,)) for name, shown in (("SMD", compared), ("p", tested)) if shown
    ]
    blanks = (Cell(),) * (len(columns) - len(places))
    rows, records = (
        [
            Row(
                f"{capitalised(names.unit)}, n",
                (*(tally_cell(found.sizes[k]) for k in places), *blanks),
            )
        ],
        [],
    )
    for grouping, sizes in found.clusters:
        counts = (tally_cell(sizes[k]) for k in places)
        rows.append(Row(f"{capitalised(names.groups(grouping))}, n", (*counts, *blanks)))
    for one in found.variables:
        p_value = one.test.p_value if one.test else math.nan
        ends = [number_cell(one.difference, 2)] * compared + [style.p(p_value)] * tested
        shared = {"smd": one.difference} if len(found.groups) > 1 else {}
        shared |= {"p_value": p_value} if tested else {}
        for line in variable_lines(one, names, digits, style.interval):
            rows.append(
                Row(
                    line.label,
                    (*(line.cells[k] for k in places), *(blanks if line.depth else ends)),
                    line.depth,
                )
            )
            records += [
                {
                    "variable": names.column(one.name),
                    "level": line.level,
                    "group": heading,
                    **line.numbers[k],
                    "missing": round(one.missing[k]),
                    **shared,
                }
                for k, heading in zip(places, headings, strict=True)
                if line.numbers
            ]
    notes, methods = _notes(found, names)
    order = [
        "variable",
        "level",
        "group",
        "n",
        "missing",
        "percent",
        *dict.fromkeys(itertools.chain(*_FIGURES.values())),
        "smd",
        "p_value",
    ]
    present = {"n"}.union(*records)
    frame = partial(columns_of, records, [name for name in order if name in present], ["n"])
    caption = f"Characteristics of the {names.unit}" + (
        f", by {names.prose.column(by)}" if by else ""
    )
    grid = Grid(
        printable(title or ""), "Characteristic", tuple(columns), tuple(rows), (), tuple(notes)
    )
    return Table(grid, frame, Legend(caption, tuple(methods), leads=True))
