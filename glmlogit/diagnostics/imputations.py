"""Whether a pooled fit has enough imputations, and whether they suit its model."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from glmlogit.errors import InferenceWarning, listing
from glmlogit.estimands.coefficients import coefficients
from glmlogit.estimators.fit import Fit
from glmlogit.formula.terms import term_name
from glmlogit.inference.tabulation import infer
from glmlogit.records.description import MissingInformation
from glmlogit.records.findings import Alert
from glmlogit.variance.pooled import Pooled


def missing_information(fit: Fit) -> MissingInformation | None:
    """Return the largest fraction of missing information among a pooled fit's slopes."""
    if not isinstance(fit.variance, Pooled):
        return None
    fractions = infer(fit, coefficients(fit))["fmi"]
    fractions = np.where(fit.layout.slopes | ~fit.layout.slopes.any(), np.nan_to_num(fractions), 0)
    return MissingInformation(
        fit.variance.m, float(fractions.max()), fit.layout.parameters[fractions.argmax()]
    )


def omissions(fit: Fit) -> Iterator[Alert]:
    """Warn of what the model has and the imputation models lacked, which biases it toward 0."""
    if not (fit.dataset and (imputed := fit.dataset.imputed) and imputed.used):
        return
    formula, roles = fit.recipe.schema.formula, fit.recipe.roles
    if not imputed.missing.keys() & set(formula.columns):
        return
    wanted = [*formula.columns, roles.sampling_weights, roles.strata]
    lacking = [name for name in wanted if name and name not in imputed.used]
    for term in (term for term in formula.terms if len(term) > 1):
        columns = frozenset(name for factor in term for name in factor.columns)
        if columns & imputed.missing.keys() and not any(
            columns <= known for known in imputed.crossed
        ):
            lacking.append(term_name(term))
    if roles.cluster and roles.cluster != imputed.cluster:
        lacking.append(f"the clusters of {roles.cluster}")
    if lacking:
        yield Alert(
            InferenceWarning,
            f"The missing values were imputed without regard to {listing(lacking, quote=False)}, "
            "which may bias the estimates.",
            "Give impute() this formula and design.",
        )
