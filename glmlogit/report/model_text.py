"""Sentences on a model: what it holds, how it was fitted, and what a reader must be warned of."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from glmlogit.data.design.factors import Factor
from glmlogit.data.design.shapes import inner_text
from glmlogit.errors import InferenceWarning, SeparationWarning
from glmlogit.formula.terms import Term
from glmlogit.records.description import Description
from glmlogit.records.effects import Predictor, Predictors
from glmlogit.records.steps import (
    AVERAGED,
    CORRELATION,
    PROPENSITY,
    RANDOM_EFFECTS,
    Stage,
    Step,
    facts_under,
    named,
)
from glmlogit.report.grid import Note, printable
from glmlogit.report.lines import Content
from glmlogit.report.names import Names, brief_text
from glmlogit.report.numbers import significant
from glmlogit.report.sharing import sentence

RISKS_AVERAGED = "Risks are averaged over the random effects."


def steps_in(description: Description, names: Names, *stages: Stage) -> Iterator[Step]:
    """Yield the steps of some stages, in that order, with labels for the columns they mention."""
    for stage, *texts in description.steps_at(*stages):
        yield Step(stage, *map(names.filled, texts))


def readings(description: Description, names: Names, of_risks: bool | None = None) -> list[str]:
    """Say how any step changes the meaning of what is shown.

    `of_risks` is True if only risks are shown, False if only the model's ratios, and None for both.
    """
    found = []
    for step in description.steps:
        if of_risks and step.heading in (CORRELATION, RANDOM_EFFECTS):
            found.append(RISKS_AVERAGED * (AVERAGED in step.reading))
        else:
            found.append(step.reading if of_risks is None else step.reading.replace(AVERAGED, ""))
    return [names.filled(text) for text in found if text]


def caveats(description: Description, names: Names) -> list[str]:
    """Repeat the warnings about inference for a reader, who has no use for their remedies."""
    if description.account.cautions:
        return list(map(printable, description.account.cautions))
    warned = (alert for alert in description.alerts if alert.category is InferenceWarning)
    return [names.readable(description.recipe, alert.evidence) for alert in warned]


def table_alerts(description: Description, names: Names) -> list[str]:
    """Say what must be read before any number."""
    found = caveats(description, names)
    warned = any(alert.category is SeparationWarning for alert in description.alerts)
    if warned and not description.is_separated:
        found.insert(0, "Separation is undecided, so these estimates may not exist.")
    if not description.converged:
        found.insert(0, "The fit did not converge. Do not report these estimates.")
    return found


def terms_text(
    description: Description,
    predictors: Predictors,
    names: Names,
    only: Collection[Predictor] | None = None,
) -> str:
    """List a model's terms, or `only` those of some predictors. Without any, the text is empty."""
    recipe, names = description.recipe, names.prose
    items: dict[Term, str] = {}
    for term, among in predictors.of_term.items():
        if only is not None and not any(predictor in only for predictor in among):
            continue
        if len(term) == 1 and len(among) > 1:
            # One expression of several columns, such as a ratio, is no product of them.
            items[term] = f"({names.expression(term[0].name, term[0].columns)})"
        elif not (any(p.is_constant for p in among) or all(p.matched for p in among)):
            items[term] = " × ".join(map(names.variable, among))
    offset = [f"the offset {names.column(recipe.roles.offset)}"] if recipe.roles.offset else []
    return named(list(dict.fromkeys([*items.values(), *offset])))


def adjustment_text(content: Content) -> str:
    """Complete "The model ...": with what it adjusts for beside the variables that are shown."""
    numbers = content.numbers
    hidden = terms_text(content.description, numbers.predictors, content.names, numbers.hidden)
    shown = [
        p
        for p in numbers.predictors.each
        if p not in numbers.hidden and not (p.is_constant or p.matched)
    ]
    if len(shown) > 1:
        return f"adjusts each variable shown for the others{hidden and f', and for {hidden}'}"
    if hidden:
        return f"adjusts for {hidden}"
    is_weighted = facts_under(PROPENSITY, content.description.steps)
    return "adjusts by its propensity weights alone" if is_weighted else "is unadjusted"


def dropped_notes(predictors: Predictors, names: Names) -> list[str]:
    """Report predictors that have no line."""
    spoken = names.prose.variable
    return [
        f"{replace(names, place='heading').variable(predictor)} has only one level in this sample, "
        "so it was dropped."
        if predictor.is_constant
        else f"Conditioning leaves no effect of {spoken(predictor)} itself to estimate."
        for predictor in predictors.each
        if predictor.is_constant or predictor.matched
    ]


def knots_text(factor: Factor) -> str:
    """List a spline's knots, and name their scale if it is not the column's own."""
    scale = inner_text(factor.expression)
    values = list(map(float, factor.knots))
    # Knots of up to four digits may have been typed. Others get three, or more if they are close.
    if any(float(f"{knot:.4g}") != knot for knot in values):
        decimals = significant(min(np.diff(values), default=1.0))
        values = [round(knot, max(decimals, significant(knot, 3))) for knot in values]
    knots = named(map(brief_text, values))
    return f"knots at {knots}" + (f" on the scale of {printable(scale)}" if scale else "")


def method_notes(
    description: Description, names: Names, method: str | None, of_risks: bool
) -> list[str]:
    """Name the model, how it was fitted, and where intervals and p-values come from."""
    how = description.method
    text = f"{description.recipe.outcome.title} {'by' if how.is_fitted else 'with'} {how.name}"
    notes = [
        *(sentence(step.note, names) for step in description.steps_at("estimation", "model")),
        *readings(description, names, of_risks),
    ]
    if description.errors is None:
        lack = f"{how.without_errors.capitalize()} has no intervals or p-values."
        return [Note(printable(f"{text}.")), *notes, lack]
    text += (
        f"; {risk_inference(description, method) if of_risks else description.inference(method)}"
    )
    if description.errors.sentence:
        text += f", from standard errors that are {printable(description.errors.label)}"
    return [Note(f"{text}.", penalty_text(description)), separation_text(description), *notes]


def risk_inference(description: Description, method: str | None, noun: str = "intervals") -> str:
    """Name the intervals and p-values of compared risks, which `shared_test` may qualify."""
    is_wald = (method or description.method.interval) == "wald"
    if is_wald or not _shares_tests(description):
        return description.inference("wald", noun)
    return f"delta-method {noun}"


def penalty_text(description: Description) -> str:
    """Say that Firth's method was used. A brief footnote names no method but this one."""
    how = description.method
    return f"The model was fitted by {how.name}." if "Firth" in how.name else ""


def separation_text(description: Description) -> str:
    """Disclose separation where the method has kept every estimate finite."""
    if not (description.separation and description.is_separated) or description.lost:
        return ""
    kind = description.separation.kind
    return f"The data show {kind} separation, so maximum-likelihood estimates do not exist."


def standardised_text(
    description: Description, names: Names, per_unit: bool = False, method: str | None = None
) -> str:
    """Say how risks were adjusted."""
    predicted = "Means" if description.recipe.outcome.is_fraction else "Risks"
    text = (
        f"{predicted} were predicted at each level for all {names.unit} concerned, and averaged "
        "(marginal standardisation); intervals are by the delta method."
    )
    unit = (
        " An effect per unit compares every value raised by that much with those observed."
        * per_unit
    )
    text += f"{unit} {shared_test(description, method)}".rstrip()
    return Note(
        text + (" The intercept was corrected first." if description.method.qualifier else ""),
        unit.strip(),
    )


def _shares_tests(description: Description) -> bool:
    """Whether margins are tested through their coefficients, as with groups or Firth's method."""
    outcome, is_firth = description.recipe.outcome, "Firth" in description.method.name
    is_grouped = bool(description.recipe.roles.dependence)
    return (is_grouped or is_firth) and (outcome.has_event or outcome.is_ordered)


def shared_test(description: Description, method: str | None) -> str:
    """Say that margins are tested through their coefficients, if they are."""
    if not (_shares_tests(description) and description.errors):
        return ""
    is_wald = (method or description.method.interval) == "wald"
    test = "Wald" if is_wald else f"{description.method.qualifier}likelihood-ratio"
    return (
        f"Where an effect on risks rests on a single coefficient, that coefficient's {test} test "
        "takes the place of the delta method's, and the limits agree with it."
    )
