"""The likelihood-ratio test of two models that differ in their random terms."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from scipy import special

from glmlogit.errors import NotDefinedError
from glmlogit.estimators.components import mixture_p
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.mixed import RandomEffects
from glmlogit.inference.random_effects import named_components
from glmlogit.records.findings import TestResult

PURPOSE = "lr_test()"


def random_terms(fit: Fit) -> set[tuple[frozenset[str], frozenset[str]]]:
    """Return the SDs and correlations that a formula asks for, whatever their order."""
    named = named_components(fit)
    return {(frozenset(grouping), frozenset(effects)) for grouping, effects in named if grouping}


def random_terms_test(larger: Fit, smaller: Fit, coefficients: int) -> TestResult:
    """Test the random terms that one fit adds to another, with any further `coefficients`."""
    if not random_terms(smaller) < random_terms(larger):
        raise NotDefinedError(
            "The random terms are not nested: each SD and correlation of the argument must be in "
            "the fit that lr_test() is called on too. Otherwise compare their aic."
        )
    if coefficients and not larger.estimator.is_maximum_likelihood:
        raise NotDefinedError(
            "Firth's penalty depends on the fixed terms, so give both fits the same ones to test "
            "their random terms."
        )
    wide, narrow = cast(RandomEffects, larger.estimator), smaller.estimator
    if isinstance(narrow, RandomEffects) and (wide.nodes == 1) != (narrow.nodes == 1):
        raise NotDefinedError(f"{PURPOSE} needs nodes=1 in both fits, or in neither.")
    # An effect for each row of counts must be in both models or in neither. The smaller model has
    # the last word, since its test for overdispersion is right if the hypothesis is.
    by_row = isinstance(narrow, RandomEffects) and bool(narrow.by_row)
    if wide.by_row != by_row:
        larger = replace(wide, by_row=by_row).fit(need(larger.dataset, PURPOSE))
    values = [need(fit.likelihood, PURPOSE).run.value for fit in (larger, smaller)]
    added = random_terms(larger) - random_terms(smaller)
    statistic, df = max(2 * (values[0] - values[1]), 0), len(added) + coefficients
    if all(len(effects) == 2 for _, effects in added):
        return TestResult(statistic, df, float(special.chdtrc(df, statistic)), "Likelihood ratio")
    return TestResult(statistic, df, mixture_p(statistic, df), "Likelihood ratio at a boundary")
