"""The sentences that say what one fit really did, and the paragraph that they make."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from glmlogit._version import __version__
from glmlogit.data.design.factors import Factor
from glmlogit.data.design.shapes import outer_function
from glmlogit.data.recipe import Recipe
from glmlogit.errors import counted, some
from glmlogit.families.links import COEFFICIENT, MARGINS, EffectMeasure
from glmlogit.formula.terms import term_name
from glmlogit.records.description import Account, Description, Errors
from glmlogit.records.effects import Predictor, Predictors
from glmlogit.records.steps import (
    AVERAGED,
    CORRELATION,
    COUNT,
    DOUBLY_ROBUST,
    MOST_NAMED,
    PREDICTIONS,
    PROPENSITY,
    RANDOM_EFFECTS,
    facts_under,
    named,
)
from glmlogit.report.grid import printable
from glmlogit.report.model_text import (
    RISKS_AVERAGED,
    caveats,
    dropped_notes,
    knots_text,
    risk_inference,
    steps_in,
)
from glmlogit.report.names import Names
from glmlogit.report.references import REFERENCES
from glmlogit.report.sample_text import exclusions_text, informative_text, sample_text
from glmlogit.report.sharing import sentence
from glmlogit.report.shown import Shown

_QUANTILES = {2: "median", 3: "tertiles", 4: "quartiles", 5: "quintiles", 10: "deciles"}
# Beyond this many different ratios of cases to controls, only their range is given.
MOST_RATIOS = 4
# The gap between two sentences, unless it is in the name of a column.
_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])(?![^⟦]*⟧)")
_CURVES = {
    "cr": "a natural cubic spline",
    "cs": "a natural cubic spline",
    "cc": "a cyclic cubic spline",
    "bs": "a B-spline",
    "rcs": "a restricted cubic spline",
    "poly": "a polynomial",
}


class Form(NamedTuple):
    """How a variable entered a model: as a "curve" or a "linear" term, or against a "reference"."""

    variable: str
    kind: str
    text: str = ""
    with_unit: str = ""


class Told(NamedTuple):
    """The sentences on one model, by the part of a methods section that they belong to.

    `groups` repeats those sentences of `sample` that count clusters or other groups. `inference`
    holds for the model in any table, while `reporting` is about the estimates that one table shows.
    """

    model: tuple[str, ...]
    terms: tuple[str, ...]
    forms: tuple[Form, ...]
    sample: tuple[str, ...]
    groups: tuple[str, ...]
    inference: tuple[str, ...]
    reporting: tuple[str, ...]


def _cited(text: str, sources: str) -> str:
    return f"{text} ({sources})" if sources else text


def _model(description: Description, names: Names, has_risks: bool) -> Iterator[str]:
    outcome, method = names.outcome(description.recipe.outcome, in_prose=True), description.method
    how = _cited(method.name, method.sources)
    if method.detail:
        how += f", {method.detail.removesuffix(')')}; {method.detail_source})"
    title = re.sub(r" \((.*)\)", r" with \1", outcome.title[0].lower() + outcome.title[1:])
    modelled = outcome.predicts if outcome.is_fraction else description.measure.of
    yield (
        f"We modelled the {modelled} of {outcome.odds_of()} by "
        f"{_cited(title, outcome.source)}, {'fitted by' if method.is_fitted else 'with'} {how}."
    )
    for step in description.steps_at("estimation", "model"):
        if has_risks or step.heading != PREDICTIONS:
            yield sentence(step.methods.replace(DOUBLY_ROBUST, ""), names)
        if step.heading in (CORRELATION, RANDOM_EFFECTS):
            yield names.filled(step.reading.replace(AVERAGED, ""))
        if has_risks:
            yield RISKS_AVERAGED * (AVERAGED in step.reading)
            yield DOUBLY_ROBUST.strip() * (DOUBLY_ROBUST in step.methods)


def _form(factor: Factor, names: Names) -> str:
    function = outer_function(factor.expression)
    if function in _CURVES:
        text = f"{_CURVES[function]} with {counted(len(factor.fields or [0]), 'degree')} of freedom"
        return f"{text} and {knots_text(factor)}" if factor.knots else text
    return (
        names.expression(factor.name, factor.expression.columns)
        if factor.expression.code
        else "a linear term"
    )


def _forms(recipe: Recipe, names: Names, kept: Sequence[Predictor]) -> Iterator[Form]:
    for predictor in kept:
        name = names.variable(predictor)
        if groups := len(predictor.quantile_groups):
            weighted = "weighted " if recipe.roles.sampling_weights else ""
            cuts = _QUANTILES.get(groups, "quantiles")
            yield Form(name, "curve", f"{groups} groups, divided at its {weighted}{cuts}", name)
        if predictor.levels:
            if names.identifiers.isdisjoint(predictor.columns):
                yield Form(name, "reference", names.level(predictor, predictor.reference))
        elif predictor.linear:
            yield Form(name, "linear")
        else:
            forms = [_form(recipe.schema.factors[own.name], names) for own in predictor.expressions]
            yield Form(name, "curve", named(forms), names.with_units.variable(predictor))


def form_sentences(forms: Sequence[Form]) -> Iterator[str]:
    """Say how each variable entered the model."""
    if linear := [form.variable for form in forms if form.kind == "linear"]:
        yield (
            f"We entered {named(linear)} as "
            f"{'linear terms' if len(linear) > 1 else 'a linear term'}."
        )
    yield from (f"We entered {f.with_unit} as {f.text}." for f in forms if f.kind == "curve")
    if references := [f"{f.text} for {f.variable}" for f in forms if f.kind == "reference"]:
        yield (
            f"The reference {'categories were' if len(references) > 1 else 'category was'} "
            f"{named(references)}."
        )


def _kept(predictors: Predictors) -> list[Predictor]:
    return [p for p in predictors.each if not (p.is_constant or p.matched)]


def _terms(description: Description, predictors: Predictors, names: Names) -> Iterator[str]:
    schema, roles = description.recipe.schema, description.recipe.roles
    included = named(map(names.variable, _kept(predictors)))
    yield f"The model included {included or 'no predictors'}."
    crossed = {frozenset(among): among for t, among in predictors.of_term.items() if len(t) > 1}
    if items := [" × ".join(map(names.variable, a)) for a in crossed.values() if len(a) > 1]:
        yield f"It also had the interaction{'s' if len(items) > 1 else ''} {named(items)}."
    if not schema.absorbs_constant:
        yield "It had no intercept."
    if roles.offset:
        yield f"It had {names.column(roles.offset)} as an offset."
    yield from dropped_notes(predictors, names)
    removed = set(map(term_name, predictors.terms_among(p for p in predictors.each if p.matched)))
    if lost := {names.parameter(p): None for p in description.aliased if p.term not in removed}:
        yield f"Because of collinearity or empty cells, {named([*lost])} could not be estimated."


def _sample(description: Description, names: Names) -> Iterator[str]:
    roles, outcome = description.recipe.roles, names.outcome(description.recipe.outcome)
    if sample := description.sample:
        imputation = [step.methods for step in steps_in(description, names, "imputation")]
        yield from imputation
        has_gaps = any(sample.exclusions.missing.values())
        complete = "complete-case " if has_gaps and not imputation else ""
        yield f"The {complete}analysis used {sample_text(sample, roles, names, outcome)}."
        yield exclusions_text(sample.exclusions, names, roles.groups)
        if roles.groups and sample.set_sizes:
            yield _ratio(sample.set_sizes, roles.groups, names)
    yield from (step.methods for step in steps_in(description, names, "design"))


def _ratio(sizes: Mapping[tuple[int, int], float], column: str, names: Names) -> str:
    """Give the matching ratio. It is called so only if the label of the groups says "matched"."""
    if len(sizes) > MOST_RATIOS:
        rows, cases = (
            f"{min(own)}" + f" to {max(own)}" * (max(own) > min(own))
            for own in (list(map(sum, sizes)), [cases for cases, _ in sizes])
        )
        return (
            f"The {names.groups([column])} had {rows} {names.unit} each, with {cases} "
            f"{'case' if cases == '1' else 'cases'}."
        )
    is_matched = "matched" in names.column(column).lower().split()
    ratio = "matching ratio of cases to controls" if is_matched else "ratio of cases to non-cases"
    each = (f"{a}:{b} in {names.groups([column], count)}" for (a, b), count in sizes.items())
    return f"The {ratio} was {named(each)}."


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
        slopes = (p for p in description.lost if p.role == "slope")
        items = list(dict.fromkeys(names.coefficient(outcome, p) for p in slopes))
        shown = (
            some(items, MOST_NAMED)
            if any(p.outcome is not None for p in description.lost)
            else named(items)
        )
        effect = f"there is no finite estimate for {shown}"
        effect = effect if items else "finite maximum-likelihood estimates do not exist"
        yield f"The data showed {kind} separation ({source}), so {effect}."
        yield informative_text(description, names)


def _separation_in_subgroups(shown: Shown, names: Names) -> list[str]:
    """Report the check for separation, and add any separation that only the subgroups have."""
    description, source = shown.description, "Albert and Anderson, 1984"
    sentences = list(_separation(description, names))
    separated = {name: other for name, other in shown.crossed if other.is_separated}
    if description.is_separated:
        separated = {name: other for name, other in separated.items() if other.lost}
    undecided = [
        name
        for name, other in shown.crossed
        if other.separation and other.separation.kind == "undecided"
    ]
    if (separated or undecided) and description.separation:
        sentences = [text for text in sentences if not text.startswith("An exact check")]
    if separated:
        is_lost = any(other.lost for other in separated.values())
        lacking = "some estimates there are not finite"
        sentences.append(
            f"The data showed separation ({source}) within the subgroups of {named(separated)}, so "
            f"{lacking if is_lost else 'finite maximum-likelihood estimates do not exist there'}."
        )
    if undecided:
        sentences.append(
            f"Whether the subgroups of {named(undecided)} are separated ({source}) could not be "
            "decided."
        )
    return sentences


def _reporting(shown: Shown, measure: EffectMeasure, alpha: float) -> Iterator[str]:
    description, method = shown.description, shown.method
    layout, ratios = description.recipe.layout, f"{description.recipe.outcome.name_of(measure)}s"
    likelihood = description.has_likelihood and method != "wald"
    inference = description.inference(method, "confidence intervals")
    if measure == MARGINS:
        inference = description.inference("wald")
    elif measure not in (description.measure, COEFFICIENT):
        inference = risk_inference(description, method, "confidence intervals")
    if measure.has_errors_beneath:
        tests = "likelihood-ratio" if "profile" in inference else "Wald"
        yield (
            f"We report {ratios} with standard errors. Any stars, and any "
            f"{100 * (1 - alpha):g}% limits in a figure, come from {tests} tests."
        )
    else:
        yield f"We report {ratios} with {100 * (1 - alpha):g}% {inference}."
    if (
        description.has_likelihood
        and method is None
        and any(p.role == "slope" for p in description.lost)
    ):
        yield (
            "For infinite estimates, limits and p-values are one-sided, and take the likelihood "
            "ratio as the probability of data so extreme (Geyer, 2009)."
        )
    if shown.crude:
        added = "" if description.recipe.schema.absorbs_constant else ", each with an intercept"
        if facts_under(PROPENSITY, description.steps):
            added += ", without the propensity weights"
        yield f"We also report crude {ratios}, from separate models of the same sample{added}."
    has_several = any(len(layout.positions(one.term_names)) > 1 for one in shown.predictors.each)
    if shown.has_tests and has_several and not measure.has_errors_beneath:
        errors = description.errors or Errors("")
        test = _cited(f"{errors.joint_test} tests", errors.joint_source)
        if likelihood:
            scaled = "F " if errors.statistic == "t" else ""
            name = errors.ratio_tests or f"likelihood-ratio {scaled}tests"
            test = f"{description.method.qualifier}{name}"
            test += " or, where cells were sparse, by score tests (Rao, 1948)" * shown.by_score
        yield f"Variables with several parameters were tested as a whole by {test}."


def _errors(description: Description, names: Names) -> str:
    return names.filled((description.errors or Errors("")).sentence)


def account(description: Description, names: Names) -> Account:
    """Return the sentences on a fit's rows, or those that its file kept."""
    sentences, names = list(map(printable, description.account.methods)), names.prose
    if not sentences:
        sentences = [*_sample(description, names), *_separation(description, names)]
        sentences.append(_errors(description, names))
    return Account(tuple(filter(None, sentences)), tuple(caveats(description, names)))


def tell(shown: Shown, alpha: float) -> Told:
    """Return all the sentences on a model, apart from any cautions."""
    description, predictors, names = shown.description, shown.predictors, shown.names.prose
    sample, inference, reporting = list(map(printable, description.account.methods)), [], []
    if not sample:
        sample, errors = list(_sample(description, names)), description.errors or Errors("")
        inference = _separation_in_subgroups(shown, names)
        inference += map(names.filled, _SENTENCES.split(errors.sentence))
    if shown.measure and description.errors is None:
        reporting.append(
            "We give no intervals or p-values for the coefficients, which "
            f"{description.method.without_errors} lacks."
        )
    elif shown.measure:
        reporting += _reporting(shown, shown.measure, alpha)
    return Told(
        tuple(_model(description, names, shown.has_risks)),
        tuple(_terms(description, predictors, names)),
        tuple(_forms(description.recipe, names, _kept(predictors))),
        tuple(sample),
        tuple(names.filled(step.methods) for step in description.steps if COUNT in step.methods),
        tuple(inference),
        tuple(reporting),
    )


def software(description: Description) -> str:
    """Name the software. A saved model may have been fitted by another version."""
    is_ours = description.sample or not description.method.is_fitted
    use = "Analyses used" if is_ours else "The saved model was read by"
    return f"{use} glmlogit {__version__} with Python {platform.python_version()}."


def sources(text: str) -> list[str]:
    """Return the works that a text cites, in alphabetical order."""
    return sorted(source for key, source in REFERENCES.items() if key in text)


def methods(shown: Shown, alpha: float) -> str:
    """Return the methods of one model as a paragraph."""
    told, cautions = tell(shown, alpha), caveats(shown.description, shown.names)
    sentences = [*told.model, *told.terms, *form_sentences(told.forms), *told.sample]
    sentences += [*told.inference, *told.reporting, *cautions, software(shown.description)]
    return " ".join(filter(None, sentences))
