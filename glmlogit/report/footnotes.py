"""What a table says around its cells: the event, the rows, the adjustment and the method."""

from collections.abc import Sequence

import numpy as np

from glmlogit.data.dataset import Dataset
from glmlogit.data.rows.selection import MISSING
from glmlogit.errors import InferenceWarning, counted, listing
from glmlogit.inference.alerts import alerts
from glmlogit.inference.coefficients import ABSORBS, ALIASED, INFINITE, NOT_CONVERGED, UNDETERMINED
from glmlogit.inference.effects import REFERENCE
from glmlogit.inference.fitted import Fit
from glmlogit.inference.predictors import find_predictors
from glmlogit.report.cells import MARKS
from glmlogit.report.grid import printable
from glmlogit.report.lines import Content
from glmlogit.report.names import Names

MOST_NAMED = 40


def named(items: Sequence[str]) -> str:
    """List names in prose."""
    return listing(items, MOST_NAMED, quote=False)


def separation_kind(fit: Fit) -> str | None:
    """Return the verdict on separation, if the fit holds one."""
    return None if fit.solution is None else fit.solution.supremum.kind


def table_alerts(fit: Fit) -> list[str]:
    """Say what must be read before any number."""
    found = [printable(text) for text, kind in alerts(fit) if kind is InferenceWarning]
    if separation_kind(fit) == "undecided" and fit.options.method == "ml":
        found.insert(0, "Separation is undecided, so these estimates may not exist.")
    if not fit.estimate.converged:
        found.insert(0, "The fit did not converge. Do not report these estimates.")
    return found


def sample_text(dataset: Dataset, names: Names) -> str:
    """Count the observations, the events or classes, and any matched sets."""
    census, roles = dataset.census, dataset.recipe.roles
    outcome = names.outcome(dataset.recipe.outcome)
    text = counted(census.classes.sum(), "observation")
    if roles.trials or roles.freq_weights:
        text += f" in {counted(dataset.source.n_rows, 'row')} of counts"
    if roles.groups:
        text += f" in {counted(census.sets, 'matched set')}"
    if len(outcome.predicted) == 1:
        return f"{text}, with {counted(census.classes[1], 'case' if roles.groups else 'event')}"
    classes = [f"{v}: {n:,.0f}" for v, n in zip(outcome.levels, census.classes, strict=True)]
    return f"{text} ({', '.join(classes)})"


def exclusions_text(dataset: Dataset, names: Names) -> str:
    """Say which rows were left out."""
    exclusions = dataset.exclusions
    if not exclusions.count:
        return f"No {exclusions.unit}s were excluded."
    gaps = [f"{names.column(name)}: {n:,}" for name, n in exclusions.lacking.items() if n]
    reasons = [
        f"{count:,} {printable(why)}" + f" ({', '.join(gaps)})" * (why == MISSING)
        for why, count in exclusions.reasons.items()
        if count
    ]
    verb = "was" if exclusions.count == 1 else "were"
    if len(reasons) == 1:
        return f"Of {counted(exclusions.given, exclusions.unit)}, {reasons[0]} {verb} excluded."
    given = counted(exclusions.given, exclusions.unit)
    return f"Of {given}, {exclusions.count:,} were excluded: {named(reasons)}."


def adjustment_text(fit: Fit, names: Names) -> str:
    """Name all that the model holds."""
    predictors = find_predictors(fit)
    items: dict[str, None] = {}
    for term, among in predictors.of_term.items():
        if len(term) == 1 and len(among) > 1:
            # One expression of several columns, such as a ratio, is no product of them.
            items[printable(term[0].name.removeprefix("I"))] = None
        elif all(p.levels is None or len(p.levels) > 1 for p in among):
            items[" × ".join(map(names.variable, among))] = None
    if offset := fit.recipe.roles.offset:
        items[f"the offset {names.column(offset)}"] = None
    schema = fit.recipe.schema
    without = ", without an intercept" * (not schema.absorbs_constant)
    return (named(list(items)) or "no predictors") + without


def dropped_notes(fit: Fit, names: Names) -> list[str]:
    """Report predictors that have no line."""
    return [
        f"{names.variable(predictor)} has only one level in these rows, so it was dropped."
        for predictor in find_predictors(fit).each
        if predictor.levels is not None and len(predictor.levels) == 1
    ]


def method_text(content: Content) -> str:
    """Name the model, how it was fitted, and where intervals and p-values come from."""
    fit = content.fit
    title, roles, covariance = fit.recipe.outcome.title, fit.recipe.roles, fit.covariance
    if covariance is None:
        return (
            f"{title} by penalised likelihood. {printable(fit.penalty_note)} A penalised fit "
            "has no intervals or p-values."
        )
    firth = fit.options.method == "firth"
    how = "weighted pseudo-likelihood" if roles.is_survey else "maximum likelihood"
    how = "Firth's penalised likelihood" if firth else how
    used = {e.method for e in content.effects if e.condition not in (REFERENCE, ALIASED)}
    usual = {e.method for e in content.effects if e.condition in ("", ABSORBS)} or used
    inference = "Wald intervals and p-values"
    if "profile" in usual:
        penalised = "penalised " * firth
        inference = f"{penalised}profile-likelihood intervals and likelihood-ratio p-values"
    if covariance.kind != "model":
        inference += f", from standard errors that are {printable(covariance.description)}"
    text = f"{title} by {how}; {inference}."
    if firth and separation_kind(fit) in ("complete", "quasi-complete"):
        text += f" The data show {separation_kind(fit)} separation, so maximum-likelihood"
        text += " estimates do not exist."
    return text


def tests_text(contents: Sequence[Content]) -> str:
    """Say what the p-values are that stand beside no odds ratio."""
    lines = [line for content in contents for line in content.lines if not line.effects]
    kinds = dict.fromkeys(test.method for content in contents for test in content.tests)
    test = " or ".join(kinds).lower().replace("wald", "Wald").replace("d ratio", "d-ratio")
    scope = ", over all classes" * any(len(c.fit.layout.outcomes) > 1 for c in contents)
    scope += ", including its interactions" * any(s.held for c in contents for s in c.sections)
    whole = f"The p-value on a heading is a {test} test of the whole variable{scope}."
    tested = {line.bold for line in lines if any(line.tests)}
    texts = [whole] * (True in tested) + [f"Interactions have {test} tests."] * (False in tested)
    return " ".join(texts)


def reading_notes(content: Content) -> list[str]:
    """Explain lines that are not plain levels."""
    names, notes = content.names, []
    curves = [s.predictor for s in content.sections if not s.predictor.levels]
    if curved := [names.variable(predictor) for predictor in curves if not predictor.linear]:
        notes.append(
            f"Values of {named(curved)} are points at which the model is read, not groups."
        )
    for section in content.sections:
        if len(section.comparisons[0].within) < len(section.held):
            notes.append(
                f"For {names.variable(section.predictor)}, modifiers that a line does not name "
                f"are held at {names.setting(section.held)}."
            )
    return notes


def mark_notes(contents: Sequence[Content]) -> list[str]:
    """Explain each mark that some cell has."""
    effects = [effect for content in contents for effect in content.effects]
    conditions, notes = {effect.condition for effect in effects}, []
    infinite = [effect for effect in effects if effect.condition == INFINITE]
    if infinite:
        text = "Separation: the log odds ratio is infinite."
        if any(effect.method == "profile" for effect in infinite):
            text += " The interval is by profile likelihood and the p-value by likelihood ratio."
        if any(np.isnan(effect.p_value) for effect in infinite):
            text += " No Wald interval or p-value exists."
        notes.append((INFINITE, text))
    elif UNDETERMINED not in conditions and any(c.fit.estimate.cone for c in contents):
        notes.append(
            (INFINITE, "Separation: an estimate not shown here is infinite; see summary().")
        )
    explained = {
        UNDETERMINED: "Not determined: under separation, the data do not fix even its direction.",
        ALIASED: "Aliased: not estimable, because of collinearity or an empty cell.",
        ABSORBS: "A number so marked includes the effect of an aliased term.",
    }
    notes += [(condition, text) for condition, text in explained.items() if condition in conditions]
    if not all(effect.converged for effect in effects):
        notes.append((NOT_CONVERGED, "Not converged: the fit reached no certain optimum."))
    joined: dict[str, str] = {}
    for condition, text in notes:
        joined[MARKS[condition]] = f"{joined.get(MARKS[condition], MARKS[condition])} {text}"
    return list(joined.values())


def footnotes(content: Content) -> list[str]:
    """Return all the notes under one fit's table."""
    fit, names, dataset = content.fit, content.names, content.fit.dataset
    first = f"OR, odds ratio for {names.outcome(fit.recipe.outcome).odds_of()}"
    first += "; CI, confidence interval." if fit.covariance else "."
    if dataset is not None:
        first += f" N = {sample_text(dataset, names)}. {exclusions_text(dataset, names)}"
        if weights := fit.recipe.roles.sampling_weights:
            first += f" Counts are unweighted; estimates are weighted by {names.column(weights)}."
    model = f"Model: {adjustment_text(fit, names)}."
    if len(content.sections) > 1:
        model = f"Adjusted: one model with {adjustment_text(fit, names)}."
    if content.crude:
        partners = " with those that it interacts with" * any(s.held for s in content.sections)
        offset = ", and the offset" * bool(fit.recipe.roles.offset)
        schema = fit.recipe.schema
        offset += ", with an intercept" * (not schema.absorbs_constant)
        model = f"Crude: each variable alone{partners}{offset}, on the same rows. {model}"
    rest = [*dropped_notes(fit, names), *reading_notes(content)]
    method = f"{method_text(content)} {tests_text([content])}".strip()
    return [first, " ".join([model, *rest]), method, *mark_notes([content])]
