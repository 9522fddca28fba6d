"""What a table says around its cells: the event, the rows, the adjustment and the method."""

from collections.abc import Sequence

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.factors import Factor
from glmlogit.data.design.outcomes import Outcome
from glmlogit.data.design.shapes import inner_text
from glmlogit.data.roles import Roles
from glmlogit.data.rows.selection import MISSING, Exclusions
from glmlogit.errors import InferenceWarning, SeparationWarning, counted, listing
from glmlogit.records.description import Description, Sample
from glmlogit.records.effects import Predictors
from glmlogit.records.status import NOT_CONVERGED, Status
from glmlogit.report.cells import MARKS
from glmlogit.report.grid import printable
from glmlogit.report.lines import Content
from glmlogit.report.names import Names, brief_text

MOST_NAMED = 40


def named(items: Sequence[str]) -> str:
    """List names in prose."""
    return listing(items, MOST_NAMED, quote=False)


def table_alerts(description: Description) -> list[str]:
    """Say what must be read before any number."""
    found = [printable(a.message) for a in description.alerts if a.category is InferenceWarning]
    warned = any(alert.category is SeparationWarning for alert in description.alerts)
    if warned and not description.is_separated:
        found.insert(0, "Separation is undecided, so these estimates may not exist.")
    if not description.converged:
        found.insert(0, "The fit did not converge. Do not report these estimates.")
    return found


def sample_text(sample: Sample, roles: Roles, outcome: Outcome) -> str:
    """Count the observations, the events or classes, and any matched sets."""
    text = counted(sample.census.classes.sum(), "observation")
    if roles.trials or roles.freq_weights:
        text += f" in {counted(sample.n_rows, 'row')} of counts"
    if roles.groups:
        text += f" in {counted(sample.census.sets, 'matched set')}"
    return text + _by_class(sample.census.classes, outcome)


def _by_class(counts: Array, outcome: Outcome) -> str:
    if outcome.has_event:
        return f", with {counted(counts[1], outcome.event_noun)}"
    classes = [f"{level}: {n:,.0f}" for level, n in zip(outcome.levels, counts, strict=True)]
    return f" ({', '.join(classes)})"


def informative_text(description: Description, names: Names) -> str:
    """Say what the finite estimates rest on, if separation takes some rows wholly."""
    if not (description.sample and (left := description.sample.informative)):
        return ""
    clusters = f" in {counted(left.clusters, 'cluster')}" if left.clusters else ""
    classes = _by_class(left.classes, names.outcome(description.recipe.outcome))
    return (
        "The finite estimates rest on what separation leaves: "
        f"{counted(left.classes.sum(), 'observation')}{clusters}{classes}."
    )


def exclusions_text(exclusions: Exclusions, names: Names) -> str:
    """Say which rows were left out."""
    if not exclusions.count:
        return f"No {exclusions.unit}s were excluded."
    gaps = [f"{names.column(name)}: {n:,}" for name, n in exclusions.lacking.items() if n]
    reasons = [
        f"{count:,} {printable(why)}" + (f" ({', '.join(gaps)})" if why == MISSING else "")
        for why, count in exclusions.reasons.items()
        if count
    ]
    verb = "was" if exclusions.count == 1 else "were"
    if len(reasons) == 1:
        return f"Of {counted(exclusions.given, exclusions.unit)}, {reasons[0]} {verb} excluded."
    given = counted(exclusions.given, exclusions.unit)
    return f"Of {given}, {exclusions.count:,} were excluded: {named(reasons)}."


def adjustment_text(content: Content) -> str:
    """Name all that the model holds."""
    names, recipe = content.names, content.description.recipe
    items: dict[str, None] = {}
    for term, among in content.numbers.predictors.of_term.items():
        if len(term) == 1 and len(among) > 1:
            # One expression of several columns, such as a ratio, is no product of them.
            items[printable(term[0].name.removeprefix("I"))] = None
        elif not (any(p.is_constant for p in among) or all(p.matched for p in among)):
            items[" × ".join(map(names.variable, among))] = None
    if recipe.roles.offset:
        items[f"the offset {names.column(recipe.roles.offset)}"] = None
    without = "" if recipe.schema.absorbs_constant else ", without an intercept"
    return (named(list(items)) or "no predictors") + without


def dropped_notes(predictors: Predictors, names: Names) -> list[str]:
    """Report predictors that have no line."""
    return [
        f"{names.variable(predictor)} has only one level in these rows, so it was dropped."
        if predictor.is_constant
        else f"Matching leaves no effect of {names.variable(predictor)} itself to estimate."
        for predictor in predictors.each
        if predictor.is_constant or predictor.matched
    ]


def knots_text(factor: Factor) -> str:
    """List a spline's knots, and name their scale if it is not the column's own."""
    scale = inner_text(factor.expression)
    knots = named([brief_text(knot) for knot in factor.knots])
    return f"knots at {knots}" + (f" on the scale of {printable(scale)}" if scale else "")


def method_text(content: Content) -> str:
    """Name the model, how it was fitted, and where intervals and p-values come from."""
    description = content.description
    text = f"{description.recipe.outcome.title} by {description.method.name}"
    if description.errors is None:
        return (
            f"{text}. {printable(description.penalty)} A penalised fit has no intervals or "
            "p-values."
        )
    text += f"; {description.inference(content.method)}"
    if description.errors.sentence:
        text += f", from standard errors that are {printable(description.errors.label)}"
    if description.separation and description.is_separated and not description.lost:
        text += f". The data show {description.separation.kind} separation, so maximum-likelihood"
        text += " estimates do not exist"
    return f"{text}."


def tests_text(contents: Sequence[Content]) -> str:
    """Say what the p-values are that stand beside no odds ratio."""
    kinds = dict.fromkeys(test.method for content in contents for test in content.tests)
    test = " or ".join(kinds).lower().replace("wald", "Wald").replace("d ratio", "d-ratio")
    scope = ""
    if any(len(content.description.recipe.layout.outcomes) > 1 for content in contents):
        scope += ", over all classes"
    if any(section.held for content in contents for section in content.numbers.sections):
        scope += ", including its interactions"
    texts = {
        True: f"The p-value on a heading is a {test} test of the whole variable{scope}.",
        False: f"Interactions have {test} tests.",
    }
    tested = {
        line.bold for c in contents for line in c.lines if any(line.tests) and not line.effects
    }
    return " ".join(text for heading, text in texts.items() if heading in tested)


def reading_notes(content: Content) -> list[str]:
    """Explain lines that are missing, or are not plain levels."""
    names, notes = content.names, dropped_notes(content.numbers.predictors, content.names)
    curves = [s.predictor for s in content.numbers.sections if not s.predictor.levels]
    if curved := [names.variable(predictor) for predictor in curves if not predictor.linear]:
        notes.append(
            f"Values of {named(curved)} are points at which the model is read, not groups."
        )
    notes += [
        f"The spline in {names.column(factor.expression.columns[0])} has {knots_text(factor)}."
        for factor in content.description.recipe.schema.factors.values()
        if factor.knots
    ]
    for section in content.numbers.sections:
        if len(section.comparisons[0].within) < len(section.held):
            notes.append(
                f"For {names.variable(section.predictor)}, modifiers that a line does not name "
                f"are held at {names.setting(section.held)}."
            )
    return notes


def mark_notes(contents: Sequence[Content]) -> list[str]:
    """Explain each mark that some cell has."""
    effects = [effect for content in contents for effect in content.effects]
    conditions = {effect.status for effect in effects}
    notes: list[tuple[str, str]] = []
    infinite = [effect for effect in effects if effect.status == Status.INFINITE]
    if infinite:
        text = f"Separation: the log {contents[0].description.measure.name} is infinite."
        if any(effect.method == "profile" for effect in infinite):
            text += " The interval is by profile likelihood and the p-value by likelihood ratio."
        if any(np.isnan(effect.p_value) for effect in infinite):
            text += " No Wald interval or p-value exists."
        notes.append((Status.INFINITE, text))
    elif Status.UNDETERMINED not in conditions and any(c.description.lost for c in contents):
        notes.append(
            (Status.INFINITE, "Separation: an estimate not shown here is infinite; see summary().")
        )
    explained = {
        Status.UNDETERMINED: (
            "Not determined: under separation, the data do not fix even its direction."
        ),
        Status.ALIASED: "Aliased: not estimable, because of collinearity or an empty cell.",
        Status.ABSORBS: "A number so marked includes the effect of an aliased term.",
    }
    notes += [(condition, text) for condition, text in explained.items() if condition in conditions]
    if not all(effect.converged for effect in effects):
        notes.append((NOT_CONVERGED, "Not converged: the fit reached no certain optimum."))
    joined: dict[str, str] = {}
    for condition, text in notes:
        joined[MARKS[condition]] = f"{joined.get(MARKS[condition], MARKS[condition])} {text}"
    return list(joined.values())


def measure_text(content: Content) -> str:
    """Spell out the heading of the estimates."""
    measure = content.description.measure
    return f"{measure.abbreviation}, {measure.name} for {content.outcome.odds_of()}"


def footnotes(content: Content) -> list[str]:
    """Return all the notes under one fit's table."""
    description, names, sections = content.description, content.names, content.numbers.sections
    roles, sample = description.recipe.roles, description.sample
    first = [measure_text(content) + ("; CI, confidence interval." if description.errors else ".")]
    if sample:
        first.append(f"N = {sample_text(sample, roles, content.outcome)}.")
        first += [exclusions_text(sample.exclusions, names), informative_text(description, names)]
        if weights := roles.sampling_weights:
            first.append(
                f"Counts are unweighted; estimates are weighted by {names.column(weights)}."
            )
    model = [
        f"{'Adjusted: one model with' if len(sections) > 1 else 'Model:'} "
        f"{adjustment_text(content)}."
    ]
    if content.crude:
        company = " with those that it interacts with" if any(s.held for s in sections) else ""
        company += ", and the offset" if roles.offset else ""
        company += "" if description.recipe.schema.absorbs_constant else ", with an intercept"
        model.insert(0, f"Crude: each variable alone{company}, on the same rows.")
    paragraphs = [
        first,
        model + reading_notes(content),
        [method_text(content), tests_text([content])],
    ]
    return [
        *(" ".join(filter(None, sentences)) for sentences in paragraphs),
        *mark_notes([content]),
    ]
