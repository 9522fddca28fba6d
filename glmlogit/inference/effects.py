"""The numbers of an odds-ratio table: adjusted and crude estimates, and tests of whole terms."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.schema import Schema
from glmlogit.data.submodels import only_terms, with_terms
from glmlogit.errors import NotDefinedError, check_choice, check_fraction
from glmlogit.formula.terms import Term, term_name
from glmlogit.inference.coefficients import ABSORBS, ALIASED, INFINITE, UNDETERMINED
from glmlogit.inference.comparisons import Section
from glmlogit.inference.contrasts import parameter_weights
from glmlogit.inference.estimates import infer, infer_parameters
from glmlogit.inference.fitted import Fit, fit_dataset
from glmlogit.inference.hypotheses import TestResult, joint_test, positions_of
from glmlogit.inference.predictors import Predictor, find_predictors
from glmlogit.inference.scenarios import column_of
from glmlogit.progress import progress

REFERENCE = "reference"
# An odds ratio of exactly 1 that the data had no say in, or that a lasso chose.
FIXED, UNSELECTED = "1 by the formula", "not selected"


class Effect(NamedTuple):
    """A log odds ratio with its inference, and how separation or aliasing bears on it."""

    estimate: float
    conf_low: float
    conf_high: float
    p_value: float
    method: str
    condition: str
    converged: bool

    @property
    def ratios(self) -> tuple[float, float, float]:
        """The odds ratio and its limits."""
        with np.errstate(over="ignore"):
            ratio, low, high = np.exp(self[:3]).tolist()
        return ratio, low, high


@dataclass(frozen=True)
class Estimated:
    """A section's effects for each outcome, and its joint test if it has several parameters."""

    effects: dict[Hashable, tuple[Effect, ...]]
    test: TestResult | None = None


def _differences(schema: Schema, sections: Sequence[Section]) -> Array:
    """Return the difference of design rows that each comparison makes.

    Factors outside a predictor's own terms cancel, so they are left at zero, and no typical
    value is needed for them.
    """
    size = 2 * sum(len(section.comparisons) for section in sections)
    known: dict[str, Array] = {
        name: np.zeros(size, np.intp)
        if factor.levels is not None
        else np.zeros(size if factor.fields is None else (len(factor.fields), size))
        for name, factor in schema.factors.items()
    }
    start = 0
    for section in sections:
        settings = [
            dict(section.held) | dict(comparison.within) | {section.predictor: value}
            for comparison in section.comparisons
            for value in (comparison.value, comparison.versus)
        ]
        for name, values in _factor_values(schema, section, settings).items():
            known[name][..., start : start + len(settings)] = values
        start += len(settings)
    design = schema.matrix(Columns({}, pd.RangeIndex(size)), known).to_array()
    return np.asarray(design[::2] - design[1::2])


def _factor_values(
    schema: Schema, section: Section, settings: list[dict[Predictor, Hashable]]
) -> dict[str, Array]:
    columns, values = {}, {}
    for predictor in settings[0]:
        chosen = [setting[predictor] for setting in settings]
        if predictor.derived is None:
            columns[predictor.name] = column_of(schema.variables[predictor.name], chosen)
        else:
            levels = predictor.derived.levels
            values[predictor.name] = np.array([levels.index(v) if levels else v for v in chosen])
    rows = Columns(columns, pd.RangeIndex(len(settings)))
    names = {factor.name for term in section.predictor.terms for factor in term} - set(values)
    return values | {name: schema.factors[name].values(rows, schema.scope) for name in names}


def _inferred(
    fit: Fit, weights: Array, values: Array, rows: Array, alpha: float, method: str | None
) -> pd.DataFrame:
    """Add intervals and p-values. A loaded Firth fit has the profiles of its coefficients only."""
    if fit.saved_profile is None or method == "wald":
        return infer(fit, values, rows, alpha, method)
    if (np.count_nonzero(weights, axis=1) > 1).any() or (weights < 0).any():
        raise NotDefinedError(
            "A saved Firth fit holds no profile limits for contrasts. Pass method='wald', or fit "
            "the model again."
        )
    table = infer_parameters(fit, alpha, method).iloc[weights.argmax(axis=1)]
    limits = {
        name: table[name].to_numpy() * weights.max(axis=1) for name in ("conf_low", "conf_high")
    }
    return table.reset_index(drop=True).assign(estimate=values, **limits)


def _effects(
    fit: Fit, sections: Sequence[Section], alpha: float, method: str | None
) -> list[Effect]:
    """Estimate every comparison, for one outcome after another."""
    estimate, repeats = fit.estimate, len(fit.layout.outcomes)
    weights = parameter_weights(fit, _differences(fit.recipe.schema, sections))
    found = fit.combine(weights)
    reference = np.tile([c.is_reference for s in sections for c in s.comparisons], repeats)
    # A main effect whose twin was aliased keeps its number, marked, as in the summary.
    alone = np.tile([not s.held for s in sections for _ in s.comparisons], repeats)
    column = np.abs(weights).argmax(axis=1)
    absorbs = ~found.estimable & alone & (np.count_nonzero(weights, axis=1) == 1)
    absorbs &= ~estimate.coordinates.aliased[column]
    values = found.values.copy()
    values[absorbs] = weights[absorbs, column[absorbs]] * estimate.values[column[absorbs]]
    table = pd.DataFrame({"estimate": values, "method": ""})
    if fit.covariance is not None or method is not None:
        table = _inferred(fit, weights, values, found.rows, alpha, method)
    table = table.reindex(columns=Effect._fields[:5])
    fixed = ~weights.any(axis=1)
    table.loc[reference | fixed, ["conf_low", "conf_high", "p_value"]] = np.nan
    conditions = {
        REFERENCE: reference,
        FIXED: fixed,
        ALIASED: ~found.estimable & ~absorbs,
        INFINITE: np.isinf(values),
        UNDETERMINED: np.isnan(values),
        ABSORBS: absorbs,
        UNSELECTED: (values == 0) & (fit.covariance is None),
    }
    table["condition"] = np.select(list(conditions.values()), list(conditions), "")
    undecided = fit.solution is not None and fit.solution.supremum.kind == "undecided"
    table["converged"] = estimate.converged and not (undecided and fit.options.method == "ml")
    return [Effect(*row) for row in table.itertuples(index=False)]


def _test(fit: Fit, terms: Sequence[str], after: Sequence[str], method: str | None) -> TestResult:
    positions, already = positions_of(fit, terms), positions_of(fit, after)
    by_ratio = method != "wald" and fit.has_likelihood
    return joint_test(fit, positions, already, "lr" if by_ratio else "wald")


def _has_joint_test(fit: Fit, predictor: Predictor) -> bool:
    """Whether a predictor has several parameters, and dropping them drops nothing else.

    In 0 + g the levels of g also hold the intercept, and in g / x they hold the effect of x.
    """
    schema = fit.recipe.schema
    if fit.covariance is None or len(positions_of(fit, predictor.term_names)) < 2:
        return False
    present = set(map(frozenset, schema.formula.terms))
    present |= {frozenset()} if schema.absorbs_constant else set()
    return all(
        frozenset(term) - {factor} in present
        for term in predictor.terms
        for factor in term
        if predictor.name in (factor.name, *factor.columns)
        and schema.factors[factor.name].spans_intercept
    )


def estimate_sections(
    fit: Fit,
    sections: Sequence[Section],
    alpha: float = 0.05,
    method: str | None = None,
    *,
    tests: bool = True,
) -> list[Estimated]:
    """Estimate sections within one fit."""
    check_fraction("alpha", alpha)
    check_choice("method", method, (None, "wald", "profile"))
    if not sections:
        return []
    effects, outcomes = _effects(fit, sections, alpha, method), fit.layout.outcomes
    found, start, stride = [], 0, len(effects) // len(outcomes)
    for section in progress(sections, "Testing terms"):
        end = start + len(section.comparisons)
        own = {
            outcome: tuple(effects[k * stride + start : k * stride + end])
            for k, outcome in enumerate(outcomes)
        }
        tested = tests and _has_joint_test(fit, section.predictor)
        test = _test(fit, section.predictor.term_names, (), method) if tested else None
        found.append(Estimated(own, test))
        start = end
    return found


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


def crude_sections(
    fit: Fit,
    sections: Sequence[Section],
    alpha: float = 0.05,
    method: str | None = None,
    *,
    tests: bool = True,
) -> list[Estimated]:
    """Estimate each section from the same rows, with only its predictor and its modifiers."""
    dataset, predictors = fit.need_data("crude=True"), find_predictors(fit)
    fit.need_covariance("A comparison with crude estimates")
    found = []
    for section in progress(sections, "Crude fits"):
        terms = predictors.terms_among([section.predictor, *section.modifiers])
        crude = fit_dataset(_alone(dataset, terms), fit.options)
        found += estimate_sections(crude, [section], alpha, method, tests=tests)
    return found


def interaction_tests(
    fit: Fit, method: str | None = None
) -> dict[tuple[Predictor, ...], TestResult]:
    """Test each interaction, after any of higher order that contain it."""
    if fit.covariance is None:
        return {}
    of_term = find_predictors(fit).of_term
    present = set(map(frozenset, of_term))
    crossing: dict[frozenset[Predictor], list[Term]] = {}
    for term, involved in of_term.items():
        if len(term) > 1 and len(involved) > 1:
            crossing.setdefault(frozenset(involved), []).append(term)
    tests = {}
    for among, terms in crossing.items():
        # In a / b the term a:b also holds b's main effect, so dropping it would test that too.
        if all(frozenset(term) - {factor} in present for term in terms for factor in term):
            higher = [term_name(t) for more in crossing if among < more for t in crossing[more]]
            tests[of_term[terms[0]]] = _test(fit, list(map(term_name, terms)), higher, method)
    return tests
