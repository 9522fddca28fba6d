"""The likelihood-ratio test of two models that differ in their random terms."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np
from scipy import special

from glmlogit.blocks.matrix import Array
from glmlogit.errors import NotDefinedError
from glmlogit.estimators.components import mixture_p
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.marginal import MixedMaximum, with_row_effects_only
from glmlogit.estimators.mixed import RandomEffects, has_rows_to_spare
from glmlogit.records.findings import TestResult

PURPOSE = "lr_test()"
# A column is a combination of others if this share of its square, or less, is left over.
SPANNED = 1e-12


def refuse_other_nodes(first: Fit, second: Fit) -> None:
    """Refuse Laplace's approximation beside a better one, since the gap would pass for a gain."""
    mixed = [one.estimator for one in (first, second) if isinstance(one.estimator, RandomEffects)]
    if len({estimator.nodes == 1 for estimator in mixed}) > 1:
        raise NotDefinedError(f"{PURPOSE} needs nodes=1 in both fits, or in neither.")


def _correlated_sets(fit: Fit) -> list[tuple[frozenset[str], Array]]:
    """Return the grouping and the columns of each set of correlated effects in the formula."""
    columns = need(fit.dataset, PURPOSE).in_memory(PURPOSE)[1].random
    written = [(k, effect) for k, effect in enumerate(fit.layout.effects) if effect.grouping]
    sets = (list(own) for _, own in groupby(written, lambda pair: pair[1].first))
    return [
        (frozenset(own[0][1].grouping), np.asarray(columns)[:, [k for k, _ in own]]) for own in sets
    ]


def _spans(columns: Array, others: Array) -> bool:
    left = others - columns @ np.linalg.lstsq(columns, others)[0]
    return bool(((left**2).sum(axis=0) <= SPANNED * (others**2).sum(axis=0)).all())


def added_variances(larger: Fit, smaller: Fit) -> tuple[int, int]:
    """Count the SDs, and the SDs and correlations together, that one formula adds to another."""
    wide, narrow = _correlated_sets(larger), _correlated_sets(smaller)
    for grouping, columns in narrow:
        if not any(grouping == other and _spans(own, columns) for other, own in wide):
            raise NotDefinedError(
                "The random terms are not nested: each one of the argument must lie within a term "
                "of the same grouping in the fit that lr_test() is called on. Otherwise compare "
                "their aic."
            )
    signed = [(1, own.shape[1]) for _, own in wide] + [(-1, own.shape[1]) for _, own in narrow]
    return sum(sign * q for sign, q in signed), sum(sign * q * (q + 1) // 2 for sign, q in signed)


def _has_row_effects(fit: Fit) -> bool:
    return not all(effect.grouping for effect in fit.layout.effects)


def _refitted(fit: Fit, by_row: bool) -> MixedMaximum:
    if by_row != _has_row_effects(fit):
        estimator = replace(cast(RandomEffects, fit.estimator), by_row=by_row)
        fit = estimator.fit(need(fit.dataset, PURPOSE))
    return cast(MixedMaximum, need(fit.likelihood, PURPOSE))


def random_terms_test(larger: Fit, smaller: Fit, coefficients: int) -> TestResult:
    """Test the random terms that one fit adds to another, with any further `coefficients`."""
    if coefficients and not larger.estimator.is_maximum_likelihood:
        raise NotDefinedError(
            "Firth's penalty depends on the fixed terms, so give both fits the same ones to test "
            "their random terms."
        )
    # Overdispersion would pass for a variance between groups, so an effect for each row of counts
    # is in both models if it is in either. If the rows are themselves a grouping, it is in neither.
    by_row = has_rows_to_spare(need(larger.dataset, PURPOSE)) and (
        _has_row_effects(larger) or _has_row_effects(smaller)
    )
    wide = _refitted(larger, by_row)
    if smaller.layout.effects:
        value = _refitted(smaller, by_row).value_like(wide)
    else:
        plain = need(smaller.likelihood, PURPOSE)
        value = with_row_effects_only(plain, wide).value_like(wide) if by_row else plain.run.value
    sds, variances = added_variances(larger, smaller)
    statistic, df = max(2 * (wide.run.value - value), 0), variances + coefficients
    if not sds:
        return TestResult(statistic, df, float(special.chdtrc(df, statistic)), "Likelihood ratio")
    return TestResult(statistic, df, mixture_p(statistic, df), "Likelihood ratio at a boundary")
