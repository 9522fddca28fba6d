"""Effect modification: an exposure's effect in subgroups, and two exposures together."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from glmlogit.blocks.matrix import Array
from glmlogit.data.sample import column_named
from glmlogit.data.submodels import with_terms
from glmlogit.engine.estimate import ESTIMABLE
from glmlogit.engine.linalg import dense
from glmlogit.errors import NotDefinedError, OptionError, listing, suggestion
from glmlogit.estimands.contrasts import contrasts
from glmlogit.estimands.joint import JointPlan
from glmlogit.estimands.predictors import find_predictors, observed_counts
from glmlogit.estimands.sections import By, plan_sections
from glmlogit.estimands.values import as_list, checked_values
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.links import EffectMeasure
from glmlogit.formula.terms import Term, term_name
from glmlogit.inference.effects import Request, averaged_effects, section_counts, section_effects
from glmlogit.inference.hypotheses import method_for, restriction_test, terms_test
from glmlogit.inference.subgroup_models import codes_of, outside_term, read_again, roles_within
from glmlogit.inference.tabulation import as_effects, evaluate
from glmlogit.progress import progress
from glmlogit.records.effects import Effects, Joint, Predictor, Section, SectionEffects
from glmlogit.records.findings import TestResult
from glmlogit.records.status import WITHOUT_ESTIMATE, Status

# Fewer than two subgroups have an estimate, so there is nothing to compare.
NO_TEST = TestResult(np.nan, 0, np.nan, "Wald")


class Modified(NamedTuple):
    """The effects in subgroups, and the fits behind them: the overall one, then each modifier's."""

    effects: Effects
    fits: list[Fit]


def subgroup_effects(fit: Fit, variable: str, by: By, request: Request) -> Modified:
    """Estimate a variable's effect overall, and within each modifier from a model of its own.

    The test of each section after the first is that of its interaction.
    """
    purpose, predictors = "subgroups()", find_predictors(fit)
    need(fit.dataset, purpose)
    need(fit.variance, purpose)
    (measure, averaged), (exposure,) = request.measure(fit), predictors.listed("variable", variable)
    if measure.has_errors_beneath:
        raise OptionError(
            f"A table of subgroups cannot show {measure.name}s. Use "
            f"scale={fit.recipe.outcome.measure.column!r}."
        )
    asked = by if isinstance(by, Mapping) else dict.fromkeys(as_list(by))
    modifiers = {_modifier(fit, name, values): values for name, values in asked.items()}
    if not modifiers or any({*other.columns} & {*exposure.columns} for other in modifiers):
        raise OptionError(f"by= must name one or more variables other than {exposure.name!r}.")
    terms = [
        t
        for t in fit.recipe.schema.formula.terms
        if not (t in exposure.terms and set(predictors.of_term[t]) & modifiers.keys())
    ]
    overall = _with(fit, terms, purpose)
    _refuse_other_modifiers(overall, [exposure], averaged)
    sections = plan_sections(
        overall,
        [find_predictors(overall).named(exposure.name)],
        request.units,
        request.at,
        averaged=averaged,
    )
    if not sections:
        raise NotDefinedError(
            f"{exposure.name!r} has no effect to estimate in these rows. See table()."
        )
    for name in {*request.units, *request.at}:
        if predictors.shown(name) is not exposure:
            raise OptionError(
                f"units= and at= apply only to the exposure here, not for {name!r}. Give the "
                "values of a modifier as a dict in by=."
            )
    first, fits = sections[0], [overall]
    estimates = [SectionEffects(section_effects(overall, [first], request)[0])]
    counts = list(section_counts(fit, [first]))
    for modifier, values in progress(modifiers.items(), "Subgroups"):
        crossing = _crossing(fit, exposure, modifier)
        fits.append(crossed := _crossed(fit, terms, exposure, modifier, crossing))
        sections.append(section := _within(crossed, first, modifier.name, values, averaged))
        counts += section_counts(crossed, [section])
        test = (
            _same_in_all(crossed, section, measure)
            if averaged
            else _interaction_test(crossed, section, crossing, request.method)
        )
        estimates.append(SectionEffects(section_effects(crossed, [section], request)[0], test))
    predictors = find_predictors(overall)
    hidden = tuple(
        p for p in predictors.each if p.name != exposure.name and not (p.is_constant or p.matched)
    )
    return Modified(
        Effects(predictors, measure, sections, [estimates], counts, {}, averaged, hidden), fits
    )


def _modifier(fit: Fit, name: Any, values: Any) -> Predictor:
    """Return the predictor that `by=` names, or else a column of the data as a new one."""
    predictors, headers = find_predictors(fit), need(fit.dataset, "subgroups()").headers
    if not isinstance(name, str) or predictors.shown(name):
        return predictors.listed("by", name)[0]
    column = column_named(name, headers)
    if column in fit.recipe.schema.formula.response.columns:
        raise OptionError(f"by= names the response, {name!r}, which cannot make subgroups.")
    if column in fit.recipe.schema.variables:
        return predictors.listed("by", name)[0]
    if column not in headers:
        raise OptionError(
            f"by= names {name!r}, which is not in the model or its data.{suggestion(name, headers)}"
        )
    term = outside_term(fit, column, column != name, values is not None)
    return Predictor(column, (term,), None, None, None, False)


def _crossed(
    fit: Fit, terms: list[Term], exposure: Predictor, modifier: Predictor, crossing: list[Term]
) -> Fit:
    """Fit some terms with the products of an exposure and a modifier, which may be a new column."""
    is_new, roles = modifier not in find_predictors(fit).each, fit.recipe.roles
    if roles.cluster and (is_new or modifier.levels) and not modifier.derived:
        roles = roles_within(fit, codes_of(fit, modifier.name), modifier.name)
    if not is_new and roles == fit.recipe.roles:
        return _with(fit, [*terms, *crossing], "subgroups()")
    crossed = read_again(fit, [*terms, *modifier.terms * is_new, *crossing], roles)
    if roles != fit.recipe.roles:
        own = crossed.layout.positions(map(term_name, crossing))
        if crossed.estimate.coordinates.aliased[own].all():
            raise NotDefinedError(
                f"{exposure.name!r} does not vary within the groups of {modifier.name!r}, so it "
                "has no effect within them. Choose a column that joins several groups."
            )
    return crossed


def _with(fit: Fit, terms: Sequence[Term], purpose: str) -> Fit:
    """Return the fit of these terms, which may be the fit itself."""
    if set(terms) == set(fit.recipe.schema.formula.terms):
        return fit
    return fit.refitted(partial(with_terms, terms=terms, purpose=purpose), purpose)


def _crossing(fit: Fit, first: Predictor, second: Predictor) -> list[Term]:
    """Return the products of two predictors' own terms, written as the model has any of them."""
    predictors, known = (
        find_predictors(fit),
        {frozenset(term): term for term in fit.recipe.schema.formula.terms},
    )
    own = [
        predictors.terms_among([one]) if one in predictors.each else list(one.terms)
        for one in (first, second)
    ]
    if not all(own):
        lacking = (first, second)[own.index([])].name
        raise NotDefinedError(
            f"{lacking!r} has no main effect in the model. Add it to the formula, and fit() again."
        )
    return [known.get(frozenset(a + b), a + b) for a, b in itertools.product(*own)]


def _refuse_other_modifiers(fit: Fit, exposures: Sequence[Predictor], averaged: bool) -> None:
    predictors, names = find_predictors(fit), [one.name for one in exposures]
    others = {
        other.name for name in names for other in predictors.modifiers(predictors.named(name))
    } - set(names)
    if others and not averaged:
        raise NotDefinedError(
            f"The effect of {listing(names)} also depends on {listing(sorted(others))} in this "
            "model. "
            "Drop that interaction, read it with contrast(), or average over it with "
            "scale='risk_ratio'."
        )


def _within(fit: Fit, overall: Section, name: str, values: Any, averaged: bool) -> Section:
    """Repeat the overall comparisons within each level of a modifier."""
    exposure, modifier = map(find_predictors(fit).named, (overall.predictor.name, name))
    if not modifier.levels and (values is None or averaged):
        raise OptionError(
            f"{name!r} is continuous, so it does not define subgroups. Group it into bands, as "
            f"with pd.cut, or give the values at which to estimate the odds ratio: by={{{name!r}: "
            "[...]}."
        )
    levels = (
        list(modifier.levels or ())
        if values is None
        else checked_values(modifier, values, between=False)
    )
    comparisons = tuple(
        c._replace(within=((modifier, level),)) for level in levels for c in overall.comparisons
    )
    return Section(exposure, comparisons, comparisons[0].within, overall.unit_name)


def _differences(section: Section, status: Array) -> Array:
    """Return, as rows, the differences between those subgroups that have an estimate.

    `status` is that of each comparison of the section, for one outcome after another.
    """
    subgroups: dict[Hashable, list[int]] = {}
    for k, own in enumerate(status):
        outcome, place = divmod(k, len(section.comparisons))
        comparison = section.comparisons[place]
        if not (comparison.is_reference or own in WITHOUT_ESTIMATE):
            subgroups.setdefault((outcome, comparison._replace(within=())), []).append(k)
    pairs = [(own[0], other) for own in subgroups.values() for other in own[1:]]
    (first, second), each = np.array(pairs, int).reshape(-1, 2).T, np.eye(len(status))
    return np.asarray(each[second] - each[first])


def _interaction_test(
    fit: Fit, section: Section, crossing: Sequence[Term], interval: str | None
) -> TestResult:
    """Test the products of the exposure and a modifier.

    The test compares only the subgroups that are shown and have an estimate. One whose effect is
    not determined, such as one without events, would add degrees of freedom and no evidence.
    """
    shown = {comparison.within for comparison in section.comparisons}
    omits_levels = len(shown) < len(section.modifiers[0].levels or ())
    found = contrasts(fit, [section]) if omits_levels or fit.is_separated else None
    if found is None or not (omits_levels or Status.UNDETERMINED in list(found.status)):
        return terms_test(fit, list(map(term_name, crossing)), (), interval)
    rows = _differences(section, found.status) @ np.nan_to_num(dense(found.jacobian))
    if not rows.any():
        return NO_TEST
    return restriction_test(fit, linalg.orth(rows.T, ESTIMABLE).T, method_for(fit, interval))


def _same_in_all(fit: Fit, section: Section, measure: EffectMeasure) -> TestResult:
    """Test that standardised effects are the same in every subgroup, on their own scale."""
    fit = fit.estimator.for_risks(fit)
    found = averaged_effects(fit, section, measure)
    variance = found.variance or need(fit.variance, "A test")
    if not len(differences := _differences(section, found.status)):
        return NO_TEST
    used = differences.any(axis=0)
    with np.errstate(invalid="ignore"):
        rows, values = (
            differences[:, used] @ own[used] for own in (dense(found.jacobian), found.values)
        )
    return variance.joint_test(rows, values)


def joint_effects(fit: Fit, names: Sequence[str], request: Request) -> tuple[Joint, Fit]:
    """Estimate two exposures together, from the fit with their product added if it lacks that."""
    purpose, predictors, outcome = "interaction()", find_predictors(fit), fit.recipe.outcome
    dataset, (measure, averaged) = need(fit.dataset, purpose), request.measure(fit)
    need(fit.variance, purpose)
    if len(fit.layout.outcomes) > 1 or outcome.is_ordered:
        raise NotDefinedError(
            "RERI and AP need a binary outcome. With several classes, use subgroups()."
        )
    if not measure.is_ratio:
        raise OptionError(
            "interaction() needs a ratio scale, and reports additive interaction as RERI. Use "
            "scale='risk_ratio'."
        )
    exposures = predictors.listed("interaction", names)
    if len(exposures) != 2 or not all(
        p.levels and not (p.is_constant or p.matched) for p in exposures
    ):
        raise OptionError(
            "interaction() takes two different categorical exposures, each with an effect of its "
            "own. For a continuous one, put a cut-off in the formula, as I(age >= 65), or use "
            "subgroups()."
        )
    terms = dict.fromkeys([*fit.recipe.schema.formula.terms, *_crossing(fit, *exposures)])
    fit = _with(fit, list(terms), purpose)
    _refuse_other_modifiers(fit, exposures, averaged)
    first, second = (find_predictors(fit).named(one.name) for one in exposures)
    plan = JointPlan((first, second), averaged)
    used, size = fit.estimator.for_risks(fit) if averaged else fit, len(plan.cells)
    ratios = evaluate(used, plan.ratios) if averaged else plan.ratios(fit)
    found = as_effects(used, ratios, request.alpha, request.method) + as_effects(
        used, evaluate(used, plan.additive), request.alpha, None
    )
    cells, of_first, of_second, *measures = (
        dict(zip(plan.cells, found[k : k + size], strict=True)) for k in range(0, len(found), size)
    )
    both = [(a, b) for a, b in plan.cells if a != first.reference and b != second.reference]
    joint = Joint(
        (first, second),
        measure,
        averaged,
        cells,
        (of_first, {(b, a): effect for (a, b), effect in of_second.items()}),
        {cell: (measures[0][cell], measures[1][cell], measures[2][cell]) for cell in both},
        observed_counts(dataset, [[first, second]])[0],
        tuple(
            p for p in predictors.each if p not in exposures and not (p.is_constant or p.matched)
        ),
    )
    return joint, fit
