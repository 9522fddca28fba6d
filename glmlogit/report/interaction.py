"""The table of two exposures together, as Knol and VanderWeele (2012) recommend it."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.families.links import ODDS_RATIO, EffectMeasure
from glmlogit.records.description import Description
from glmlogit.records.effects import Effect, Joint, Predictor, Predictors
from glmlogit.report.cells import Style
from glmlogit.report.counts import tally_cell
from glmlogit.report.footnotes import paragraphs
from glmlogit.report.frames import effect_record
from glmlogit.report.grid import THIS, Cell, Column, Grid, Legend, Note, Row, printable
from glmlogit.report.legends import STANDARDISED
from glmlogit.report.marks import mark_notes
from glmlogit.report.model_text import method_notes, standardised_text, table_alerts, terms_text
from glmlogit.report.names import Names
from glmlogit.report.sample_text import imputed_again, sample_notes
from glmlogit.report.shown import Shown
from glmlogit.report.table import Table, frame_of

# Beyond this share of events, an odds ratio is well off the risk ratio.
COMMON = 0.1
_ADDITIVE = (
    EffectMeasure("RERI", "Relative excess risk due to interaction (RERI)", "risk", is_ratio=False),
    EffectMeasure("AP", "Attributable proportion (AP)", "risk", is_ratio=False),
)


class _Entry(NamedTuple):
    """A line: its section and label, what it estimates, and any observations by class."""

    section: str
    label: str
    measure: EffectMeasure
    effect: Effect
    counts: Array | None = None


def _entries(joint: Joint, names: Names) -> Iterator[_Entry]:
    def ordered(predictor: Predictor) -> list[Hashable]:
        return sorted(
            predictor.reference_first,
            key=lambda level: (level != predictor.reference, names.rank(predictor, level)),
        )

    def called(predictor: Predictor, level: Hashable) -> str:
        return f"{names.variable(predictor)}: {names.level(predictor, level)}"

    (first, second), measure = joint.exposures, joint.measure
    for b, a in itertools.product(ordered(second), ordered(first)):
        counts = joint.counts[(first.levels or ()).index(a), (second.levels or ()).index(b)]
        yield _Entry(
            "Joint exposure",
            f"{called(first, a)}, {called(second, b)}",
            measure,
            joint.cells[a, b],
            counts,
        )
    for (own, other), effects in zip(((first, second), (second, first)), joint.within, strict=True):
        for level, stratum in itertools.product(ordered(own)[1:], ordered(other)):
            section = f"{called(own, level)} versus {names.level(own, own.reference)}"
            yield _Entry(section, called(other, stratum), measure, effects[level, stratum])
    product = measure._replace(
        name=f"ratio of {measure.name}s",
        abbreviation=f"Multiplicative: ratio of {measure.abbreviation}s",
    )
    for (a, b), effects_of_pair in joint.measures.items():
        pair = f" of {called(first, a)} and {called(second, b)}" if len(joint.measures) > 1 else ""
        for kind, effect in zip((product, *_ADDITIVE), effects_of_pair, strict=True):
            yield _Entry(f"Interaction{pair}", kind.abbreviation, kind, effect)


def _caveats(joint: Joint, description: Description) -> tuple[list[str], list[str]]:
    """Return the alerts, and the notes, on what RERI and AP assume."""
    alerts, notes, (first, second) = [], [], joint.exposures
    if joint.measure == ODDS_RATIO:
        notes.append(
            "In RERI and AP, odds ratios stand in for risk ratios, which holds if the outcome is "
            "rare in the population."
        )
        totals = description.sample.census.totals if description.sample else np.ones(2)
        if description.recipe.outcome.has_risks and (share := totals[1] / totals.sum()) > COMMON:
            alerts.append(
                f"The outcome is common here ({share:.0%}). Unless cases were oversampled, RERI "
                "and "
                "AP from odds ratios are off, and should be taken from risk ratios."
            )
    alone = [
        e for (a, b), e in joint.cells.items() if (a == first.reference) != (b == second.reference)
    ]
    if any(effect.estimate < 0 for effect in alone):
        notes.append(
            "An exposure alone appears protective; RERI and AP are easiest to read with the "
            "lowest risk as the reference."
        )
    return alerts, notes


def interaction_table(
    joint: Joint,
    description: Description,
    predictors: Predictors,
    names: Names,
    style: Style,
    method: str | None,
    title: str | None,
) -> Table:
    """Lay out the joint effects, those within strata, and the measures of interaction."""
    entries, outcome = list(_entries(joint, names)), names.prose.outcome(description.recipe.outcome)
    style = style.fitted_to((entry.effect, entry.measure) for entry in entries)
    rows, records = [], []
    for section, run in itertools.groupby(entries, lambda entry: entry.section):
        rows.append(Row(section, (Cell(),) * 3, bold=True))
        for _, label, measure, effect, counts in run:
            tally = {} if counts is None else {"events": round(counts[1]), "n": round(counts.sum())}
            tally = {"n": tally["n"]} if tally and outcome.is_fraction else tally
            rows.append(
                Row(
                    label,
                    (
                        tally_cell(*tally.values()),
                        style.estimate(effect, measure),
                        style.p(effect.p_value),
                    ),
                    1,
                )
            )
            records.append(
                {"variable": section, "level": label, **tally, "measure": measure.column}
                | effect_record(effect, measure, "estimate")
            )
    events, (alerts, assumed) = f"{outcome.event_noun}s".capitalize(), _caveats(joint, description)
    columns = (
        Column("N", "", ("N",))
        if outcome.is_fraction
        else Column(f"{events}/N", "", (events, "N")),
        style.estimate_column("Estimate"),
        Column("p", "", ("p",)),
    )
    measure, adjusted = (
        joint.measure,
        terms_text(
            description,
            predictors,
            names,
            [p for p in predictors.each if p.name in {o.name for o in joint.others}],
        ),
    )
    notes = paragraphs(
        [
            f"Estimates are {outcome.name_of(measure)}s ({measure.abbreviation}) for "
            f"{outcome.odds_of()}; CI, "
            "confidence interval.",
            *sample_notes(description, names),
        ],
        [
            "The model has both exposures and their "
            f"product{adjusted and f', and adjusts for {adjusted}'}.",
            standardised_text(description, names) if joint.is_standardised else "",
            Note(
                "RERI is the joint ratio less the two single ones, plus 1, and AP is RERI over the "
                "joint ratio; both are 0 without interaction on the additive scale, and have "
                "delta-method intervals.",
                "RERI and AP are 0 without interaction on the additive scale.",
            ),
            *assumed,
        ],
        method_notes(description, names, method, joint.is_standardised),
    )
    notes += mark_notes([entry.effect for entry in entries], [description], style)
    both = " and ".join(map(names.prose.variable, joint.exposures))
    methods = [
        f"In {THIS}, we assessed the interaction of {both} on the multiplicative and additive "
        "scales (Knol and VanderWeele, 2012), "
        f"from {measure.name}s, with delta-method intervals for the relative excess risk due to "
        "interaction and the attributable proportion (Hosmer and Lemeshow, 1992).",
        *([STANDARDISED.format("risk ratios")] if joint.is_standardised else []),
        *imputed_again(names, description),
    ]
    grid = Grid(
        printable(title or ""),
        "Comparison",
        columns,
        tuple(rows),
        (*table_alerts(description, names), *alerts),
        tuple(notes),
    )
    return Table(
        grid,
        partial(frame_of, records),
        Legend(
            f"Interaction of {both} on {outcome.odds_of()}",
            tuple(methods),
            models=(Shown(description, predictors, names, has_risks=joint.is_standardised),),
        ),
    )
