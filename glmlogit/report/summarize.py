"""Choosing and wording what a summary says."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.layout import Layout
from glmlogit.data.recipe import Recipe
from glmlogit.errors import counted, listing
from glmlogit.families.links import EffectMeasure
from glmlogit.records.description import Description, Sample, Statistics
from glmlogit.records.findings import TestResult
from glmlogit.records.status import MANY_INFINITE, Meaning, Status
from glmlogit.records.steps import Stage, facts_under
from glmlogit.report.model_text import readings, steps_in
from glmlogit.report.names import Names
from glmlogit.report.numbers import fixed, number, p_value, ratio_with_interval
from glmlogit.report.summary import Summary

LONGEST_FORMULA = 400
# A lasso's zeros are listed up to this many, and beyond it only counted.
MOST_ZEROS = 20
# Beyond this size of coefficient, its exponential overflows.
LARGEST_EXPONENT = 700
_FOOTNOTES: dict[str, str] = {
    Meaning.INTERACTION: "A ratio of odds ratios, or one within a level; see contrast().",
    Meaning.CONDITIONAL: "Holds only with its modifiers at 0 or their reference; see contrast().",
    Meaning.CURVE: "One part of a curve or coding, and no odds ratio by itself; see contrast().",
    Meaning.TRANSFORMED: "Per unit of the transformed value; see contrast().",
    Meaning.ODDS: "Odds, not an odds ratio, since there is no intercept; see contrast().",
    Status.ABSORBS: "Includes the effect of an aliased column.",
    "profile": "Profile-likelihood limit and likelihood-ratio p.",
    "tail": "One-sided limit and p, from the probability of data so extreme.",
    "wald": "Wald interval and p.",
}


def summarize(
    description: Description,
    table: pd.DataFrame,
    statistics: Statistics,
    model_test: TestResult | None,
    alpha: float,
    method: str | None,
) -> Summary:
    """Word a fit's `summary_table` and its figures."""
    recipe, sample, separation = description.recipe, description.sample, description.separation
    how = " ".join(filter(None, [description.method.name, description.method.detail]))
    names = Names().over(recipe.wording)
    facts = {
        "Modelled": (
            names.outcome(recipe.outcome) if names.labels or names.levels else recipe.outcome
        ).modelled
    }
    facts |= _data_facts(recipe, sample) if sample else {}
    facts |= _step_facts(description, names, "imputation", "design") if sample else {}
    facts["Method"] = f"{how}, {description.course}"
    facts |= _step_facts(description, names, "model")
    facts |= _fit_facts(statistics, sample) if sample else {}
    if model_test is not None and np.isfinite(model_test.p_value):
        facts["All slopes zero"] = model_test.text
    facts |= _step_facts(description, names, "estimation")
    facts["Standard errors"] = description.errors.label if description.errors else ""
    if lost := description.missing_information:
        fraction = f"up to {lost.largest:.0%}, for {lost.parameter.label}"
        facts["Missing information"] = "; ".join(filter(None, (fraction, lost.shortfall)))
    if separation is not None:
        # Without a warning above, this is the only place to say what was found.
        unwarned = description.is_separated and not description.lost
        facts["Separation"] = separation.message if unwarned else separation.kind
    header, rows, notes = _coefficients(description, names, table, alpha, method)
    formula = " ".join(recipe.schema.formula.text.split())
    return Summary(
        recipe.outcome.title,
        formula if len(formula) <= LONGEST_FORMULA else formula[:LONGEST_FORMULA] + " …",
        tuple(alert.message for alert in description.alerts),
        tuple((name, fact) for name, fact in facts.items() if fact),
        header,
        rows,
        (
            *notes,
            *_references(recipe, names),
            *readings(description, names),
            *(sample.notes if sample else ()),
        ),
    )


def _references(recipe: Recipe, names: Names) -> list[str]:
    """Name the level that the coefficients of each categorical factor are compared with."""
    factors = {
        part.factor.name: part.factor
        for parameter in recipe.layout.parameters
        for part in parameter.parts
        if part.level is not None and str(part.field).startswith("T.")
    }
    levels = [
        names.factor_level(one, (one.levels or ())[one.reference]) for one in factors.values()
    ]
    return [f"Reference levels: {listing(levels, 12, quote=False)}."] if levels else []


def _step_facts(description: Description, names: Names, *stages: Stage) -> dict[str, str]:
    steps = list(steps_in(description, names, *stages))
    return {step.heading: " ".join(facts_under(step.heading, steps)) for step in steps}


def _data_facts(recipe: Recipe, sample: Sample) -> dict[str, str]:
    census, roles, outcome = sample.census, recipe.roles, recipe.outcome
    counts = census.classes if sample.observed is None else sample.observed
    facts, total = {"Rows": f"{census.nobs:,.0f}"}, counts.sum()
    observed = "" if sample.observed is None else f" of the {total:,.0f} observed"
    if roles.freq_weights:
        facts["Rows"] += f" ({counted(sample.n_rows, 'row')} repeated by {roles.freq_weights})"
    if roles.groups:
        facts["Rows"] += f" in {counted(census.sets, 'group')} ({roles.groups})"
    if outcome.is_fraction:
        facts["Mean"] = f"{census.totals[1] / census.totals.sum():.3g}"
    elif outcome.has_event:
        trials = f" of {counted(total, 'trial')}" if roles.trials else ""
        facts["Events"] = f"{counts[1]:,.0f}{trials}{observed} ({counts[1] / total:.1%})"
    else:
        classes = [f"{v}: {n:,.0f}" for v, n in zip(outcome.levels, counts, strict=True)]
        facts["Classes"] = listing(classes, 12, quote=False) + observed
    return facts | {"Rows left out": str(sample.exclusions), "Offset": roles.offset or ""}


def _fit_facts(statistics: Statistics, sample: Sample) -> dict[str, str]:
    def listed(*figures: tuple[str, float]) -> list[str]:
        return [form.format(value) for form, value in figures if not np.isnan(value)]

    likelihood = ("{:,.3f}", statistics.loglik), ("(null model {:,.3f})", statistics.null_loglik)
    figures = listed(
        ("deviance {:,.3f}", statistics.deviance),
        ("AIC {:,.2f}", statistics.aic),
        ("BIC {:,.2f}", statistics.bic),
        ("McFadden R² {:.3f}", statistics.mcfadden_r2),
    )
    facts = {"Log-likelihood": " ".join(listed(*likelihood)), "Fit": ", ".join(figures)}
    if left := sample.informative:
        size = counted(left.classes.sum(), "observation")
        size += f" in {counted(left.clusters, 'cluster')}" if left.clusters else ""
        facts["Not separated"] = ", ".join(
            [size, *listed(("McFadden R² {:.3f}", statistics.informative_r2))]
        )
    return facts | {"Null model": statistics.null_model}


def _coefficients(
    description: Description, names: Names, table: pd.DataFrame, alpha: float, method: str | None
) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...], list[str]]:
    """Return the header, the rows and the notes of the table of coefficients."""
    layout, outcome, errors = (
        description.recipe.layout,
        description.recipe.outcome,
        description.errors,
    )
    usual, measure = method or description.method.interval, description.measure
    zeros = layout.slopes & (table["estimate"].to_numpy() == 0) & (errors is None)
    removed = table["meaning"].to_numpy() == Meaning.MATCHED
    shown = ~(removed | (zeros & (zeros.sum() > MOST_ZEROS)))
    lost = (
        ~np.isfinite(table["estimate"].to_numpy())
        & (table["status"] != Status.ALIASED).to_numpy()
        & layout.slopes
    )
    is_many = np.isinf(table["estimate"]).sum() > MANY_INFINITE
    together = lost & (is_many and usual == "wald" and not description.has_likelihood)
    shown &= ~together
    marks: dict[str, str] = {}
    rows, previous = [], None
    for parameter, line in compress(zip(layout.parameters, table.itertuples(), strict=True), shown):
        if parameter.outcome != previous:
            previous = parameter.outcome
            rows.append((outcome.heading(previous), *[""] * 8))
        odd = line.method if line.method != usual and not np.isnan(line.estimate) else ""
        keys = [key for key in (line.meaning, line.status, odd) if key in _FOOTNOTES]
        letters = [marks.setdefault(key, chr(ord("a") + len(marks))) for key in keys]
        name = (names.parameter(parameter) if names.has_label(parameter) else parameter.name) + (
            f" ({','.join(letters)})" if keys else ""
        )
        has_ratio = parameter.role == "slope" and line.meaning != Meaning.CURVE
        rows.append((name if previous is None else f"  {name}", *_cells(line, has_ratio, measure)))
    ratio, of = outcome.name_of(measure), measure.of
    if outcome.is_fraction and of == "risk":
        of = outcome.predicts
    header = ["", "coef", "std err", errors.statistic if errors else "", "df", "p", ratio]
    header += [f"{100 * (1 - alpha):g}% interval", "FMI"]
    spoken = names.outcome(outcome) if names.labels or names.levels else outcome
    notes = [f"{ratio.capitalize()}s are for the {of} of {spoken.odds_of()}."]
    # Degrees of freedom that all coefficients share are stated above the table.
    hidden = {
        "df": table["df"].nunique() < 2,
        "FMI": "fmi" not in table,
        ratio: not measure.is_ratio,
    }
    kept: Sequence[int] = [k for k, name in enumerate(header) if not hidden.get(name)]
    if errors is None:
        symmetric = outcome.anchored() != outcome
        kept, notes = (
            (0, 1) if symmetric else (0, 1, 6),
            _notes_without_errors(description, notes[0], symmetric, zeros),
        )
    elif usual == "wald":
        notes[0] += " Intervals and p-values are Wald."
    else:
        notes[0] += f" Intervals and p-values are from the {description.method.qualifier}profile"
        notes[0] += f" likelihood; {errors.statistic} is the signed root of its ratio test."
    notes += _lost_notes(layout, names, table["estimate"].to_numpy(), together)
    notes += ["FMI is the fraction of missing information."] if "fmi" in table else []
    notes += [f"({letter}) {measure.reworded(_FOOTNOTES[key])}" for key, letter in marks.items()]
    if terms := {parameter.term: None for parameter in compress(layout.parameters, removed)}:
        notes.append(
            f"Conditioning leaves no effect of {listing(terms, quote=False)} itself to estimate."
        )
    return tuple(header[k] for k in kept), tuple(tuple(row[k] for k in kept) for row in rows), notes


def _lost_notes(layout: Layout, names: Names, values: Array, together: Array) -> list[str]:
    """Count the estimates that separation takes, by their limit, and name the first few."""
    notes = []
    for limit, own in {
        "-inf": values < 0,
        "+inf": values > 0,
        "not determined": np.isnan(values),
    }.items():
        if labels := [names.parameter(one) for one in compress(layout.parameters, together & own)]:
            notes.append(
                f"Not listed, {counted(len(labels), 'slope')} {limit}: "
                f"{listing(labels, 8, quote=False)}."
            )
    return [*notes, "result.separation has them all."] if notes else []


def _notes_without_errors(
    description: Description, odds: str, symmetric: bool, zeros: Array
) -> list[str]:
    if symmetric:
        odds = "Only differences between classes are log odds ratios; odds_ratios() gives those."
    subject, layout = description.method.without_errors.capitalize(), description.recipe.layout
    notes = [odds, f"{subject} has no standard errors, intervals or p-values."]
    if count := zeros.sum():
        unlisted = ", and not listed" if count > MOST_ZEROS else ""
        notes.append(f"Exactly zero{unlisted}: {count:,} of {layout.slopes.sum():,} slopes.")
    return notes


def _cells(line: Any, has_ratio: bool, measure: EffectMeasure) -> list[str]:
    if np.isnan(line.estimate):
        return [str(line.status), *[""] * 7]
    ratio = interval = ""
    if not measure.is_ratio:
        interval = " to ".join(filter(None, map(number, (line.conf_low, line.conf_high))))
    elif has_ratio:
        ratio, low, high = ratio_with_interval((line.ratio, line.conf_low, line.conf_high))
        interval = f"{low} to {high}" if low and high else ""
        if LARGEST_EXPONENT < abs(line.estimate) < np.inf:
            ratio, interval = "too large" if line.estimate > 0 else "too small", "see units="
    return [
        "+inf" if line.estimate == np.inf else number(line.estimate),
        number(line.std_error),
        "" if np.isnan(line.statistic) else f"{line.statistic:.2f}",
        "" if np.isnan(line.df) else f"{line.df:.1f}",
        p_value(line.p_value),
        ratio,
        interval,
        fixed(getattr(line, "fmi", np.nan), 2),
    ]
