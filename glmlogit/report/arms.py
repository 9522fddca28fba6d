"""The table of a trial's main result."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from glmlogit.errors import check_choice
from glmlogit.families.links import ODDS_RATIO, RISK_DIFFERENCE, RISK_RATIO
from glmlogit.records.description import Description
from glmlogit.records.effects import Arms, Effect, Predictors
from glmlogit.records.status import Status
from glmlogit.report.cells import INTERVALS, MARKS, Style
from glmlogit.report.counts import tally_cell
from glmlogit.report.footnotes import paragraphs
from glmlogit.report.frames import effect_record
from glmlogit.report.grid import THIS, Cell, Column, Figure, Grid, Legend, Note, Row, printable
from glmlogit.report.marks import mark_notes
from glmlogit.report.model_text import (
    penalty_text,
    readings,
    separation_text,
    shared_test,
    steps_in,
    table_alerts,
    terms_text,
)
from glmlogit.report.names import Names
from glmlogit.report.numbers import fixed
from glmlogit.report.sample_text import sample_notes
from glmlogit.report.shown import Shown
from glmlogit.report.table import Table, frame_of

COMPARISONS = {
    RISK_DIFFERENCE: "Risk difference, % points",
    RISK_RATIO: "Risk ratio",
    ODDS_RATIO: "Odds ratio",
}
# A difference of risks below this is the rounding of two equal ones.
NO_DIFFERENCE = 1e-10
Entry = tuple[Row, dict[str, Any] | None]


def _heading(text: str) -> Entry:
    return Row(text, (Cell(),) * 3, bold=True), None


def _ordered(found: Arms, names: Names) -> list[Hashable]:
    return sorted(found.risks, key=lambda arm: names.rank(found.predictor, arm))


def _risk_entries(found: Arms, names: Names, style: Style) -> Iterator[Entry]:
    variable = names.variable(found.predictor)
    style = replace(style, decimals=style.digits - 1)
    yield _heading(f"Risk by {names.prose.variable(found.predictor)}, %")
    for arm in _ordered(found, names):
        label, (others, events) = names.level(found.predictor, arm), found.counts[arm]
        total, share = others + events, events / (others + events)
        tally = {"events": round(events), "n": round(total)}
        counts, percent = tally_cell(*tally.values()), Figure(100 * share, fixed(100 * share, 1))
        cells = (
            Cell(f"{counts.text} ({percent.text})", (*counts.figures, percent)),
            style.estimate(found.risks[arm], RISK_DIFFERENCE),
            Cell(),
        )
        record = {
            "variable": variable,
            "level": label,
            **tally,
            "observed": share,
            "measure": "risk",
        }
        yield (
            Row(label, cells, 1),
            record | effect_record(found.risks[arm], RISK_DIFFERENCE, "estimate"),
        )


def _comparison_entries(
    found: Arms, names: Names, style: Style, benefit: str | None
) -> Iterator[Entry]:
    variable, control = (
        names.variable(found.predictor),
        names.level(found.predictor, next(iter(found.risks))),
    )
    for arm in (arm for arm in _ordered(found, names) if arm in found.comparisons):
        label, effects = names.level(found.predictor, arm), found.comparisons[arm]
        shared = {"variable": variable, "level": label, "versus": control}
        yield _heading(f"{label} versus {control}")
        for (measure, name), effect in zip(COMPARISONS.items(), effects, strict=True):
            row = Row(name, (Cell(), style.estimate(effect, measure), style.p(effect.p_value)), 1)
            yield (
                row,
                shared | {"measure": measure.column} | effect_record(effect, measure, "estimate"),
            )
        name, cell, record = _needed_to_treat(effects[0], style, benefit)
        yield Row(name, (Cell(), cell, Cell()), 1), shared | {"measure": "nnt"} | record


def _needed_to_treat(
    difference: Effect, style: Style, benefit: str | None
) -> tuple[str, Cell, dict[str, Any]]:
    """Return the label, the cell and the record of the reciprocal of a difference.

    If the difference's interval holds zero, this one runs out to infinity and comes back on the
    other side (Altman, 1998). The record then has a negative upper limit.
    """
    if is_zero := abs(difference.estimate) < NO_DIFFERENCE:
        difference = difference._replace(estimate=0.0)
    sign = -1 if difference.estimate < 0 else 1
    limits = (difference.conf_low, difference.conf_high)[::-sign]
    values = [1 / (sign * one) if one else math.inf for one in (difference.estimate, *limits)]
    own, other = ("fewer", "more")[::-sign]
    number, near, far = (fixed(abs(value), 1 if abs(value) < 100 else 0) for value in values)
    label, kind, opposite = (
        f"Number needed to treat for one {own} event",
        "",
        f"{far} for one {other}",
    )
    if benefit:
        kind, opposite = ("NNTB ", f"NNTH {far}") if benefit == own else ("NNTH ", f"NNTB {far}")
        label = "Number needed to treat"
    text = f"{kind}{number}" or "—"
    if is_zero:
        label, text = "Number needed to treat", number
        near = near and (near if benefit else f"{near} for one {own}")
    if values[2] < 0:
        text += f" ({kind}{near} to ∞ to {opposite})"
    elif near:
        text += f" {INTERVALS[style.interval].format(near, far)}"
    record = effect_record(difference._replace(p_value=math.nan), RISK_DIFFERENCE, "estimate")
    remarks = (
        record["note"],
        "the risks are equal" if is_zero else f"for one {own} event",
        "the interval passes through infinity" * (values[2] < 0),
    )
    record |= dict(zip(("estimate", "conf_low", "conf_high"), values, strict=True))
    # A spreadsheet keeps the text, as three bare numbers would lose their direction.
    cell = Cell(text if number else "—", marks=MARKS.get(difference.status, ""))
    return label, cell, record | {"note": "; ".join(filter(None, remarks))}


def arms_table(
    found: Arms,
    description: Description,
    predictors: Predictors,
    names: Names,
    style: Style,
    benefit: str | None,
    title: str | None,
) -> Table:
    """Lay out the observed and the adjusted risk of each arm, and then the comparisons."""
    check_choice("benefit", benefit, (None, "fewer", "more"))
    outcome = names.prose.outcome(description.recipe.outcome)
    entries = [
        *_risk_entries(found, names, style),
        *_comparison_entries(found, names, style, benefit),
    ]
    columns = (
        Column("Events/N (%)", "", ("Events", "N", "%")),
        style.estimate_column("Estimate"),
        Column("p", "", ("p",)),
    )
    others = [one for one in predictors.each if one is not found.predictor]
    adjusted = terms_text(description, predictors, names, others)
    brief = [penalty_text(description), adjusted and f"Estimates are adjusted for {adjusted}."]
    key = "NNTB and NNTH, number needed to treat for one to benefit and for one to be harmed."
    notes = paragraphs(
        [
            f"Risks are of {outcome.odds_of()}; CI, confidence interval.",
            key if benefit else "",
            *sample_notes(description, names),
        ],
        [
            Note(
                f"{outcome.title} by "
                f"{description.method.name}{adjusted and f', adjusted for {adjusted}'}.",
                " ".join(filter(None, brief)),
            ),
            separation_text(description),
            *(Note(step.note) for step in steps_in(description, names, "estimation", "model")),
            *readings(description, names, of_risks=True),
            Note(names.filled(found.step.note), adjusted and "The odds ratio is a marginal one."),
            Note(shared_test(description, None)),
        ],
    )
    effects = [*found.risks.values(), *(one for own in found.comparisons.values() for one in own)]
    infinite = [
        measure
        for k, measure in enumerate(COMPARISONS)
        if any(own[k].status == Status.INFINITE for own in found.comparisons.values())
    ]
    notes += mark_notes(effects, [description], style, infinite or [ODDS_RATIO])
    rows, alerts = tuple(row for row, _ in entries), tuple(table_alerts(description, names))
    methods = names.filled(found.step.methods)
    caption = f"Risk of {outcome.odds_of()}, by {names.prose.variable(found.predictor)}"
    return Table(
        Grid(printable(title or ""), "Measure", columns, rows, alerts, tuple(notes)),
        partial(frame_of, [record for _, record in entries if record]),
        Legend(
            caption,
            (f"For {THIS}, {methods[0].lower()}{methods[1:]}", shared_test(description, None)),
            True,
            (Shown(description, predictors, names, has_risks=True),),
        ),
    )
