"""Generalised variance-inflation factors (Fox and Monette, 1992)."""

import numpy as np
import pandas as pd
from scipy import linalg

from glmlogit.engine.linalg import Curvature, dense, sandwich
from glmlogit.errors import NotDefinedError
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimators.fit import Fit, need
from glmlogit.records.effects import Predictor


def _joined(fit: Fit) -> list[list[Predictor]]:
    """Group predictors that interact, whose own collinearity is only a matter of coding."""
    predictors, groups, seen = find_predictors(fit), [], set()
    for first in predictors.each:
        if first in seen:
            continue
        group = [first]
        seen.add(first)
        for member in group:
            others = [other for other in predictors.modifiers(member) if other not in seen]
            seen.update(others)
            group += others
        groups.append(group)
    return groups


def variance_inflation(fit: Fit) -> pd.DataFrame:
    """Tabulate `gvif`, its `df`, and `per_df`, the df-th root that reads like a plain VIF."""
    need(fit.variance, "Variance inflation")
    estimate, schema = fit.estimate, fit.recipe.schema
    if not schema.absorbs_constant:
        raise NotDefinedError("Variance inflation needs a model with an intercept.")
    transform, spans = dense(estimate.coordinates.transform), {}
    for group in _joined(fit):
        own = fit.layout.positions({name for p in group for name in p.term_names})
        if len(own := own[np.isfinite(estimate.values[own]) & fit.layout.distinct[own]]):
            # Any basis of a group gives the same factor; a year and its square are a bad one.
            spans[" × ".join(p.name for p in group)] = np.linalg.qr(transform[own].T)[0].T
    sizes = np.array([len(span) for span in spans.values()], int)
    logarithms = np.zeros(len(spans))
    if len(spans) > 1:
        covariance = sandwich(np.vstack(list(spans.values())), estimate.covariance)
        precision = Curvature(covariance).inverse()
        for k, end in enumerate(np.cumsum(sizes)):
            own_block = (slice(end - sizes[k], end),) * 2
            both = linalg.block_diag(covariance[own_block], precision[own_block])
            logarithms[k] = np.linalg.slogdet(both)[1]
    with np.errstate(over="ignore"):
        table = {"gvif": np.exp(logarithms), "df": sizes, "per_df": np.exp(logarithms / sizes)}
    return pd.DataFrame(table, pd.Index(list(spans), name="variable"))
