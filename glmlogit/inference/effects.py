"""The numbers of a table of effects: adjusted and crude estimates, counts, and tests of terms."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Dataset
from glmlogit.data.submodels import only_terms, with_scores, with_terms
from glmlogit.errors import NotDefinedError, OptionError, check_choice
from glmlogit.estimands.coefficients import coefficients, unit_factors
from glmlogit.estimands.contrasts import table_contrasts
from glmlogit.estimands.margins import standardised
from glmlogit.estimands.predictors import (
    find_predictors,
    has_margin,
    identifiers_of,
    matched_terms,
    observed_counts,
)
from glmlogit.estimands.quantities import Quantities
from glmlogit.estimands.sections import plan_sections
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.links import COEFFICIENT, MARGINS, RISK_DIFFERENCE, RISK_RATIO, EffectMeasure
from glmlogit.formula.expressions import column_expression
from glmlogit.formula.terms import Term, term_name
from glmlogit.inference.hypotheses import terms_test
from glmlogit.inference.margin_effects import margin_effects
from glmlogit.inference.score import may_be_sparse
from glmlogit.inference.tabulation import as_effects, evaluate
from glmlogit.progress import progress
from glmlogit.records.effects import Effect, Effects, Predictor, Section, SectionEffects, Trend
from glmlogit.records.findings import SCORE, TestResult


@dataclass(frozen=True)
class Request:
    """What a table is to show of one fit.

    Attributes
    ----------
    keep
        The predictors to show, or None for all.
    trend
        For each predictor that gets a test for trend, the scores of its levels.
    tests
        Whether to test whole variables.
    """

    units: Mapping[str, float | str] = field(default_factory=dict)
    at: Mapping[str, Any] = field(default_factory=dict)
    alpha: float = 0.05
    method: str | None = None
    scale: str | None = None
    keep: Sequence[Predictor] | None = None
    trend: Mapping[Predictor, Trend] = field(default_factory=dict)
    crude: bool = False
    tests: bool = True

    def measure(self, fit: Fit) -> tuple[EffectMeasure, bool]:
        """Return the measure of the effects, and whether they compare averaged risks."""
        outcome = fit.recipe.outcome
        measures = {
            one.column: one
            for one in (RISK_RATIO, RISK_DIFFERENCE, COEFFICIENT, MARGINS, outcome.measure)
        }
        if isinstance(self.scale, str) and (ours := f"risk_{self.scale}") in measures:
            raise OptionError(f"scale={self.scale!r} is for margins(). Here, write scale={ours!r}.")
        check_choice("scale", self.scale, (None, *measures))
        measure = measures[self.scale] if self.scale else outcome.measure
        if measure in (outcome.measure, COEFFICIENT, MARGINS):
            return measure, False
        if not (outcome.has_event and outcome.has_risks):
            other = (
                "margins() gives the effects on each class, as does scale='margins'"
                if outcome.has_risks
                else "A conditional model has no risks to compare"
            )
            raise NotDefinedError(
                f"A table of {measure.name}s needs the risk of a binary outcome. {other}; drop "
                "scale=."
            )
        if self.method == "profile":
            raise NotDefinedError(f"A {measure.name} has only a Wald interval. Drop method=.")
        need(fit.dataset, f"A {measure.name}")
        return measure, True


def estimate_effects(fit: Fit, request: Request) -> Effects:
    """Choose the comparisons of a table, and estimate them."""
    fit = fit.against_baseline()
    predictors, (measure, averaged) = find_predictors(fit), request.measure(fit)
    if request.keep is None and (identifiers := identifiers_of(fit)):
        # A variable that interacts with an identifier would be shown within each of its levels.
        shown_with = {one: {one, *predictors.modifiers(one)} for one in predictors.each}
        request = replace(request, keep=[p for p in shown_with if not shown_with[p] & identifiers])
    shown = predictors.each if request.keep is None else request.keep
    hidden = tuple(
        p for p in predictors.each if p not in shown and not (p.is_constant or p.matched)
    )
    if measure == COEFFICIENT:
        return _coefficients(fit, request, hidden)
    if measure == MARGINS:
        if request.crude or request.at or request.trend or request.method == "profile":
            raise OptionError(
                "A table of marginal effects takes no crude=, at=, trend= or profile method. Use "
                "scale='risk_difference', or set smaller models beside it with compare()."
            )
        margins = margin_effects(fit, shown, request.units, request.alpha)
        return Effects(predictors, measure, [], [[]], [], {}, True, hidden, margins=margins)
    units = {name: unit for name, unit in request.units.items() if not _grouped(fit, name)}
    sections = plan_sections(fit, shown, units, request.at, averaged=averaged)
    ways = [_crude_sections, _sections] if request.crude else [_sections]
    estimates = [way(fit, sections, request) for way in ways]
    tested = request.tests and fit.variance and not averaged
    interactions = _interaction_tests(fit, set(shown), request.method) if tested else {}
    return Effects(
        predictors,
        measure,
        sections,
        estimates,
        section_counts(fit, sections),
        interactions,
        averaged,
        hidden,
        trends=request.trend,
    )


def section_effects(
    fit: Fit, sections: Sequence[Section], request: Request
) -> list[dict[Hashable, tuple[Effect, ...]]]:
    """Estimate the comparisons of each section, by outcome."""
    (measure, averaged), options = request.measure(fit), (request.alpha, request.method)
    if averaged:
        fit = fit.estimator.for_risks(fit)
        each = (averaged_effects(fit, section, measure) for section in sections)
        return [{None: tuple(as_effects(fit, one, *options))} for one in each]
    found: list[dict[Hashable, tuple[Effect, ...]]] = [{} for _ in sections]
    rows = iter(as_effects(fit, table_contrasts(fit, sections), *options) if sections else ())
    for outcome in fit.layout.outcomes:
        for section, own in zip(sections, found, strict=True):
            own[outcome] = tuple(islice(rows, len(section.comparisons)))
    return found


def averaged_effects(fit: Fit, section: Section, measure: EffectMeasure) -> Quantities:
    """Compare a section's average risks, once for both its estimates and its test."""
    quantities = partial(standardised, section, measure)
    return fit.remember((section, measure), partial(evaluate, fit, quantities))


def _sections(fit: Fit, sections: Sequence[Section], request: Request) -> list[SectionEffects]:
    """Estimate sections within one fit, and test them."""
    found, tests = section_effects(fit, sections, request), request.tests and fit.variance
    return [
        SectionEffects(
            own,
            _whole_test(fit, section.predictor, request.method) if tests else None,
            _trend(fit, section.predictor, request),
            _ungrouped(fit, section.predictor, request),
        )
        for section, own in zip(progress(sections, "Testing terms"), found, strict=True)
    ]


def _grouped(fit: Fit, name: str) -> str | None:
    """Return the predictor's own name if `name` means a number cut into groups, or else None."""
    predictors = find_predictors(fit)
    found = predictors.shown(name)
    is_cut = found and found.is_grouped and predictors.columns[found.columns[0]].levels is None
    return found.name if found and is_cut else None


def _ungrouped(
    fit: Fit, predictor: Predictor, request: Request
) -> tuple[Section, dict[Hashable, tuple[Effect, ...]]] | None:
    """Refit with a number itself in place of its groups, if `units` asks for its effect."""
    units = {_grouped(fit, name): unit for name, unit in request.units.items()}
    if predictor.name not in units:
        return None
    purpose, (column,) = "An effect per unit beneath the groups", predictor.columns
    need(fit.variance, purpose)
    if any(len(term) > 1 for term in predictor.terms):
        raise OptionError(
            f"{column!r} interacts with another variable, so it has no single effect per unit. "
            "Drop the interaction, or drop it from units=."
        )
    linear = (column_expression(column),)
    terms = [linear if one in predictor.terms else one for one in fit.recipe.schema.formula.terms]
    refitted = fit.refitted(partial(with_terms, terms=terms, purpose=purpose), purpose)
    shown, averaged = [find_predictors(refitted).columns[column]], request.measure(fit)[1]
    sections = plan_sections(
        refitted, shown, {column: units[predictor.name]}, {}, averaged=averaged
    )
    return sections[0], section_effects(refitted, sections, request)[0]


def _trend(fit: Fit, predictor: Predictor, request: Request) -> dict[Hashable, Effect] | None:
    """Refit with the levels' scores in place of their dummies; return that slope by outcome."""
    if predictor not in request.trend:
        return None
    purpose, (factor,) = "A test for trend", predictor.terms[0]
    need(fit.variance, purpose)
    levels = fit.recipe.schema.factors[factor.name].levels or ()
    scores = np.array([request.trend[predictor].scores[level] for level in levels])
    refitted = fit.refitted(
        partial(with_scores, name=factor.name, scores=scores, purpose=purpose),
        purpose,
    )
    slopes = coefficients(refitted, refitted.layout.positions([factor.name]))
    found = as_effects(refitted, slopes, request.alpha, request.method)
    found = [one if one.converged else one._replace(p_value=np.nan) for one in found]
    return dict(zip(fit.layout.outcomes, found, strict=True))


def _coefficients(fit: Fit, request: Request, hidden: tuple[Predictor, ...]) -> Effects:
    """Estimate the coefficients themselves: those that involve a predictor that is shown."""
    if request.crude or request.at:
        raise OptionError(
            "A table of coefficients shows one model as it was fitted. Drop crude= and at=, and "
            "set smaller models beside it with compare()."
        )
    parameters, matched = fit.layout.parameters, matched_terms(fit)
    terms = None if request.keep is None else {name for p in request.keep for name in p.term_names}
    shown = np.array(
        [
            k
            for k, p in enumerate(parameters)
            if p.term not in matched and (terms is None or p.term in terms)
        ],
        int,
    )
    effects = as_effects(fit, coefficients(fit, shown), request.alpha, request.method)
    units = unit_factors(fit, request.units)[shown].tolist()
    found = [
        (parameters[k], unit, effect.times(unit))
        for k, unit, effect in zip(shown, units, effects, strict=True)
    ]
    sections = [Section(predictor, ()) for predictor in request.trend]
    trends = [
        SectionEffects({}, None, _trend(fit, predictor, request)) for predictor in request.trend
    ]
    return Effects(
        find_predictors(fit),
        COEFFICIENT,
        sections,
        [trends],
        [],
        hidden=hidden,
        coefficients=found,
        trends=request.trend,
    )


def has_score_tests(fit: Fit) -> bool:
    """Whether sparse cells make any joint test in the default table a score test."""
    if not may_be_sparse(fit):
        return False
    each = [one for one in find_predictors(fit).each if not (one.is_constant or one.matched)]
    tests = [_whole_test(fit, predictor, None) for predictor in each]
    tests += _interaction_tests(fit, set(each), None).values()
    return any(test and test.method == SCORE for test in tests)


def _whole_test(fit: Fit, predictor: Predictor, method: str | None) -> TestResult | None:
    """Test a predictor, if it has several parameters and dropping them drops nothing else.

    In 0 + g the levels of g also hold the intercept, and in g / x they hold the effect of x.
    """
    factors = fit.recipe.schema.factors
    categorical = {
        factor for factor in predictor.expressions if factors[factor.name].spans_intercept
    }
    margins = (
        set(term) - {factor} for term in predictor.terms for factor in categorical & set(term)
    )
    positions = fit.layout.positions(predictor.term_names)
    several = np.count_nonzero(fit.layout.distinct[positions]) > 1
    if several and all(has_margin(fit, margin) for margin in margins):
        return terms_test(fit, predictor.term_names, (), method)
    return None


def _alone(dataset: Dataset, terms: list[Term]) -> Dataset:
    """Keep these terms beside an intercept, without which no estimate would be the crude one."""
    schema = dataset.recipe.schema
    if schema.absorbs_constant:
        try:
            return only_terms(dataset, [term_name(term) for term in terms])
        except NotDefinedError:
            pass  # They are coded by way of other terms, so their design is learned afresh.
    schema = replace(schema, formula=replace(schema.formula, intercept=True))
    dataset = replace(dataset, recipe=replace(dataset.recipe, schema=schema))
    return with_terms(dataset, terms, "A crude estimate for this formula")


def adjusted_only_for(fit: Fit, exposures: Sequence[Predictor], others: Sequence[Predictor]) -> Fit:
    """Refit on the same rows with only some exposures, their modifiers, and these others."""
    need(fit.variance, "adjusted_for=")
    predictors = find_predictors(fit)
    modifiers = [other for exposure in exposures for other in predictors.modifiers(exposure)]
    terms = predictors.terms_among([*exposures, *modifiers, *others])
    if len(terms) == len(predictors.of_term):
        return fit
    return fit.refitted(partial(_alone, terms=terms), "adjusted_for=")


def _crude_sections(
    fit: Fit, sections: Sequence[Section], request: Request
) -> list[SectionEffects]:
    """Estimate each section from the same rows, with only its predictor and its modifiers."""
    need(fit.variance, "A comparison with crude estimates")
    found, plain = [], replace(fit, estimator=fit.estimator.unweighted())
    for section in progress(sections, "Crude fits"):
        terms = find_predictors(fit).terms_among([section.predictor, *section.modifiers])
        found += _sections(
            plain.refitted(partial(_alone, terms=terms), "crude=True"), [section], request
        )
    return found


def _interaction_tests(
    fit: Fit, shown: set[Predictor], method: str | None
) -> dict[tuple[Predictor, ...], TestResult]:
    """Test each interaction of what is shown, after any of higher order that contain it."""
    of_term, tests = find_predictors(fit).of_term, {}
    crossing: dict[frozenset[Predictor], list[Term]] = {}
    for term, involved in of_term.items():
        if len(term) > 1 and len(involved) > 1 and not all(p.matched for p in involved):
            crossing.setdefault(frozenset(involved), []).append(term)
    for among, terms in crossing.items():
        # In a / b the term a:b also holds b's main effect, so dropping it would test that too.
        if among & shown and all(has_margin(fit, set(term) - {f}) for term in terms for f in term):
            higher = [term_name(t) for more in crossing if among < more for t in crossing[more]]
            tests[of_term[terms[0]]] = terms_test(fit, list(map(term_name, terms)), higher, method)
    return tests


def section_counts(fit: Fit, sections: Sequence[Section]) -> Sequence[Array | None]:
    """Count each section by its level, if it has levels, within those of its modifiers."""
    if not fit.dataset:
        return [None] * len(sections)
    groups = [[*(s.modifiers if s.has_cells else ()), s.predictor] for s in sections]
    return observed_counts(fit.dataset, groups)
