"""Whether a pooled fit has enough imputations."""

from __future__ import annotations

import numpy as np

from glmlogit.estimands.coefficients import coefficients
from glmlogit.estimators.fit import Fit
from glmlogit.records.description import MissingInformation
from glmlogit.variance.pooled import Pooled


def missing_information(fit: Fit) -> MissingInformation | None:
    """Return the largest share of a slope's variance that lies between a fit's imputations.

    The FMI of the coefficients adds a term for few degrees of freedom, which more imputations
    would not lower. With five clusters, that term alone is a third.
    """
    if not isinstance(fit.variance, Pooled):
        return None
    found = coefficients(fit)
    # An infinite estimate differs between imputations only by where each fit stopped.
    fractions = np.where(np.isfinite(found.values), fit.variance.missing_share(found.jacobian), 0)
    fractions = np.where(fit.layout.slopes | ~fit.layout.slopes.any(), np.nan_to_num(fractions), 0)
    return MissingInformation(
        fit.variance.m, float(fractions.max()), fit.layout.parameters[fractions.argmax()]
    )
