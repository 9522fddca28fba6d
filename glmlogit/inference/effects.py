"""The numbers of an odds-ratio table: adjusted and crude estimates, counts, and tests of terms."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Dataset
from glmlogit.data.submodels import only_terms, with_terms
from glmlogit.errors import NotDefinedError
from glmlogit.estimands.contrasts import table_contrasts
from glmlogit.estimands.predictors import cross_tabulate, find_predictors, has_margin
from glmlogit.estimands.sections import plan_sections
from glmlogit.estimators.fit import Fit, need
from glmlogit.formula.terms import Term, term_name
from glmlogit.inference.hypotheses import terms_test
from glmlogit.inference.tabulation import infer
from glmlogit.progress import progress
from glmlogit.records.effects import Effect, Effects, Predictor, Section, SectionEffects
from glmlogit.records.findings import TestResult


def estimate_effects(
    fit: Fit,
    units: Mapping[str, float | str],
    at: Mapping[str, Any],
    alpha: float,
    method: str | None,
    *,
    crude: bool = False,
    tests: bool = True,
) -> Effects:
    """Choose the comparisons of a table, and estimate them."""
    fit = fit.against_baseline()
    sections, tests = plan_sections(fit, units, at), tests and bool(fit.variance)
    ways = [_crude_sections, _sections] if crude else [_sections]
    estimates = [way(fit, sections, alpha, method, tests) for way in ways]
    interactions = _interaction_tests(fit, method) if tests else {}
    return Effects(find_predictors(fit), sections, estimates, _counts(fit, sections), interactions)


def _sections(
    fit: Fit, sections: Sequence[Section], alpha: float, method: str | None, tests: bool
) -> list[SectionEffects]:
    """Estimate sections within one fit."""
    if not sections:
        return []
    quantities = table_contrasts(fit, sections)
    table = pd.DataFrame({"method": ""} | infer(fit, quantities, alpha, method))
    undecided = fit.supremum and fit.supremum.kind == "undecided"
    converged = fit.estimate.converged and (fit.estimator.is_always_finite or not undecided)
    table = table.assign(status=quantities.status, converged=converged).reindex(
        columns=Effect._fields
    )
    rows = map(Effect._make, table.itertuples(index=False))
    found: list[dict[Hashable, tuple[Effect, ...]]] = [{} for _ in sections]
    for outcome in fit.layout.outcomes:
        for section, own in zip(sections, found, strict=True):
            own[outcome] = tuple(islice(rows, len(section.comparisons)))
    return [
        SectionEffects(own, _whole_test(fit, section.predictor, method) if tests else None)
        for section, own in zip(progress(sections, "Testing terms"), found, strict=True)
    ]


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
    several = len(fit.layout.positions(predictor.term_names)) > 1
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


def _crude_sections(
    fit: Fit, sections: Sequence[Section], alpha: float, method: str | None, tests: bool
) -> list[SectionEffects]:
    """Estimate each section from the same rows, with only its predictor and its modifiers."""
    dataset, found = need(fit.dataset, "crude=True"), []
    need(fit.variance, "A comparison with crude estimates")
    for section in progress(sections, "Crude fits"):
        terms = find_predictors(fit).terms_among([section.predictor, *section.modifiers])
        found += _sections(
            fit.estimator.fit(_alone(dataset, terms)), [section], alpha, method, tests
        )
    return found


def _interaction_tests(fit: Fit, method: str | None) -> dict[tuple[Predictor, ...], TestResult]:
    """Test each interaction, after any of higher order that contain it."""
    of_term, tests = find_predictors(fit).of_term, {}
    crossing: dict[frozenset[Predictor], list[Term]] = {}
    for term, involved in of_term.items():
        if len(term) > 1 and len(involved) > 1 and not all(p.matched for p in involved):
            crossing.setdefault(frozenset(involved), []).append(term)
    for among, terms in crossing.items():
        # In a / b the term a:b also holds b's main effect, so dropping it would test that too.
        if all(has_margin(fit, set(term) - {factor}) for term in terms for factor in term):
            higher = [term_name(t) for more in crossing if among < more for t in crossing[more]]
            tests[of_term[terms[0]]] = terms_test(fit, list(map(term_name, terms)), higher, method)
    return tests


def _counts(fit: Fit, sections: Sequence[Section]) -> Sequence[Array | None]:
    """Count each section by its level, if it has levels, within those of its modifiers."""
    if not fit.dataset:
        return [None] * len(sections)
    groups = [[*(s.modifiers if s.has_cells else ()), s.predictor] for s in sections]
    return cross_tabulate(fit.dataset, [[p for p in group if p.levels] for group in groups])
