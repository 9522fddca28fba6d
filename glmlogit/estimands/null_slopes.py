"""Margins of a mixed model that are zero exactly when one log odds ratio is.

A risk difference is then that log odds ratio times a factor which depends on the baseline risk.
With few groups the baseline is very uncertain, and the delta method counts that against the
difference even though it cannot bring the difference to zero.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from glmlogit.engine.linalg import dense
from glmlogit.estimands.contrasts import design_at
from glmlogit.estimands.quantities import Quantities
from glmlogit.estimators.fit import Fit
from glmlogit.records.effects import Predictor


def with_null_slopes(
    fit: Fit, found: Quantities, predictor: Predictor, pairs: Sequence[tuple[Hashable, Hashable]]
) -> Quantities:
    """Add the derivatives that margins would have at zero, where that is one coefficient's zero.

    The margins compare these `pairs` of values, perhaps in several subgroups. Without pairs they
    are slopes.
    """
    schema, estimate, columns = fit.recipe.schema, fit.estimate, set(predictor.columns)
    random = (f for own in schema.formula.random for term in own.terms for f in term)
    involved = {name for term in predictor.terms for factor in term for name in factor.columns}
    if (
        not (schema.formula.random and fit.recipe.outcome.has_event and (pairs or predictor.linear))
        or involved != columns
        or fit.recipe.roles.offset in columns
        or any(columns.intersection(factor.columns) for factor in random)
    ):
        return found
    settings = [{predictor: value} for pair in pairs or [(1.0, 0.0)] for value in pair]
    design = design_at(schema, [(predictor.terms, settings)]).to_array()
    rows = dense((design[::2] - design[1::2]) @ estimate.coordinates.transform)
    rows = np.tile(rows, (len(found.values) // len(rows), 1))
    with np.errstate(all="ignore"):
        at_zero = rows * (found.values / (rows @ estimate.working))[:, None]
    jacobian = dense(found.jacobian)
    # A margin of zero is zero in every row, so the sampling of the rows adds nothing to it.
    at_zero = np.pad(at_zero, ((0, 0), (0, jacobian.shape[1] - at_zero.shape[1])))
    usable = np.isfinite(at_zero + jacobian).all(axis=1) & at_zero.any(axis=1)
    return replace(found, null_jacobian=np.where(usable[:, None], at_zero, jacobian))
