"""A methods paragraph that says what one fit really did."""

import platform
from collections.abc import Iterator

from glmlogit._version import __version__
from glmlogit.data.design.factors import Factor
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.shapes import outer_function
from glmlogit.errors import counted, some
from glmlogit.formula.terms import term_name
from glmlogit.records.description import Description, Errors
from glmlogit.records.effects import Predictor, Predictors
from glmlogit.report import footnotes
from glmlogit.report.footnotes import MOST_NAMED, named
from glmlogit.report.grid import printable
from glmlogit.report.names import Names
from glmlogit.report.references import REFERENCES

_CURVES = {
    "cr": "a natural cubic spline",
    "cs": "a natural cubic spline",
    "cc": "a cyclic cubic spline",
    "bs": "a B-spline",
    "poly": "a polynomial",
}


def _cited(text: str, sources: str) -> str:
    return f"{text} ({sources})" if sources else text


def _model(description: Description, names: Names) -> Iterator[str]:
    outcome, method = names.outcome(description.recipe.outcome), description.method
    how = _cited(method.name, method.sources)
    if method.detail:
        how += f", {method.detail.removesuffix(')')}; {method.detail_source})"
    title = outcome.title.lower().replace(" (proportional odds)", " with proportional odds")
    yield (
        f"We modelled the {description.measure.of} of {outcome.odds_of()} by "
        f"{_cited(title, outcome.source)}, fitted by {how}."
    )
    yield printable(description.penalty)
    if groups := description.recipe.roles.groups:
        yield f"Sets were matched by {names.column(groups)}, and the likelihood was exact."


def _form(factor: Factor) -> str:
    function = outer_function(factor.expression)
    if function in _CURVES:
        text = f"{_CURVES[function]} with {counted(len(factor.fields or [0]), 'degree')} of freedom"
        return f"{text} and {footnotes.knots_text(factor)}" if factor.knots else text
    text = factor.name[2:-1] if function == "I" else factor.name
    return printable(text) if factor.expression.code else "linear"


def _predictor(schema: Schema, names: Names, predictor: Predictor) -> str:
    if predictor.levels:
        form = f"reference: {names.level(predictor, predictor.reference)}"
    elif predictor.linear:
        form = "linear"
    else:
        form = f"as {named([_form(schema.factors[own.name]) for own in predictor.expressions])}"
    return f"{names.variable(predictor)} ({form})"


def _terms(description: Description, predictors: Predictors, names: Names) -> Iterator[str]:
    schema, roles = description.recipe.schema, description.recipe.roles
    kept = [p for p in predictors.each if not (p.is_constant or p.matched)]
    items = [_predictor(schema, names, predictor) for predictor in kept]
    yield f"The model included {named(items) or 'no predictors'}."
    crossed = {frozenset(among): among for t, among in predictors.of_term.items() if len(t) > 1}
    if items := [" × ".join(map(names.variable, a)) for a in crossed.values() if len(a) > 1]:
        yield f"It also had the interaction{'s' if len(items) > 1 else ''} {named(items)}."
    if not schema.absorbs_constant:
        yield "It had no intercept."
    if roles.offset:
        yield f"It had {names.column(roles.offset)} as an offset."
    yield from footnotes.dropped_notes(predictors, names)
    removed = set(map(term_name, predictors.terms_among(p for p in predictors.each if p.matched)))
    if lost := {names.parameter(p): None for p in description.aliased if p.term not in removed}:
        yield f"Because of collinearity or empty cells, {named([*lost])} could not be estimated."


def _sample(description: Description, names: Names) -> Iterator[str]:
    roles, outcome = description.recipe.roles, names.outcome(description.recipe.outcome)
    if sample := description.sample:
        complete = "complete-case " if any(sample.exclusions.missing.values()) else ""
        yield f"The {complete}analysis used {footnotes.sample_text(sample, roles, outcome)}."
        yield footnotes.exclusions_text(sample.exclusions, names)
    if roles.freq_weights:
        yield f"Rows were repeated by the frequency weight {names.column(roles.freq_weights)}."
    if roles.subset:
        yield f"The analysis was restricted to the subset {names.column(roles.subset)}."
    if roles.sampling_weights:
        yield f"Observations had the sampling weight {names.column(roles.sampling_weights)}."


def _separation(description: Description, names: Names) -> Iterator[str]:
    source, outcome = "Albert and Anderson, 1984", description.recipe.outcome
    if not description.converged:
        yield "The fit did not converge, so its estimates must not be reported."
    if description.separation is None:
        return
    if (kind := description.separation.kind) == "none":
        yield f"An exact check found no separation ({source})."
    elif kind == "undecided":
        yield f"Whether the data are separated ({source}) could not be decided."
    else:
        items = [names.coefficient(outcome, p) for p in description.lost if p.role == "slope"]
        shown = (
            some(items, MOST_NAMED)
            if any(p.outcome is not None for p in description.lost)
            else named(items)
        )
        effect = f"there is no finite estimate for {shown}"
        effect = effect if items else "finite maximum-likelihood estimates do not exist"
        yield f"The data showed {kind} separation ({source}), so {effect}."
        yield footnotes.informative_text(description, names)


def _inference(
    description: Description, predictors: Predictors, alpha: float, method: str | None, crude: bool
) -> Iterator[str]:
    layout, ratios = description.recipe.layout, f"{description.measure.name}s"
    likelihood = description.has_likelihood and method != "wald"
    inference = description.inference(method, "confidence intervals")
    kinds = "crude and adjusted " if crude else ""
    yield f"We report {kinds}{ratios} with {100 * (1 - alpha):g}% {inference}."
    if likelihood and method is None and any(p.role == "slope" for p in description.lost):
        yield "Infinite estimates have profile-likelihood limits and likelihood-ratio p-values."
    if crude:
        added = "" if description.recipe.schema.absorbs_constant else ", each with an intercept"
        yield f"Crude {ratios} came from separate models on the same rows{added}."
    if any(len(layout.positions(predictor.term_names)) > 1 for predictor in predictors.each):
        errors = description.errors or Errors("")
        test = _cited(f"{errors.joint_test} tests", errors.joint_source)
        if likelihood:
            scaled = "F " if errors.statistic == "t" else ""
            test = f"{description.method.qualifier}likelihood-ratio {scaled}tests"
        yield f"Variables with several parameters were tested as a whole by {test}."


def methods(
    description: Description,
    predictors: Predictors,
    names: Names,
    alpha: float,
    method: str | None,
    crude: bool,
) -> tuple[str, list[str]]:
    """Return the paragraph, and the sources that it cites."""
    sentences = [*_model(description, names), *_terms(description, predictors, names)]
    sentences += [*_sample(description, names), *_separation(description, names)]
    if description.errors is None:
        sentences.append("We give no intervals or p-values, which a penalised fit lacks.")
    else:
        columns = {
            role: names.column(name) for role, name in description.recipe.roles.named.items()
        }
        sentences.append(description.errors.sentence.format_map(columns))
        sentences += _inference(description, predictors, alpha, method, crude)
    software = f"glmlogit {__version__} with Python {platform.python_version()}"
    # A saved model may have been fitted by another version.
    use = "Analyses used" if description.sample else "The saved model was read by"
    paragraph = " ".join(filter(None, [*sentences, f"{use} {software}."]))
    return paragraph, [source for key, source in REFERENCES.items() if key in paragraph]
