"""What a user must be told about a fit, as warnings when it is made and as notes afterwards."""

import numpy as np

from glmlogit.errors import (
    ConvergenceWarning,
    DesignWarning,
    GlmlogitWarning,
    InferenceWarning,
    SeparationWarning,
    counted,
    listing,
)
from glmlogit.inference.covariance import FEW_CLUSTERS
from glmlogit.inference.fitted import Fitted
from glmlogit.inference.separation import describe_separation

Alert = tuple[str, type[GlmlogitWarning]]


def convergence_message(fitted: Fitted) -> str:
    """Say that a fit did not converge, and what may help."""
    steps = len(fitted.fit.history)
    advice = "Raise max_iter=."
    if steps < fitted.options.settings.max_iter:
        advice = "The information is nearly singular: look for extreme values, weights or offsets."
    return f"The fit did not converge in {counted(steps, 'step')}. Do not report it. {advice}"


def aliasing_message(fitted: Fitted) -> str:
    """Name each aliased column and what it depends on."""
    coordinates, parameters = fitted.fit.coordinates, fitted.layout.parameters
    matched, reasons = fitted.recipe.roles.groups is not None, {}
    for k, direction in zip(
        np.flatnonzero(coordinates.aliased), coordinates.invisible.T, strict=True
    ):
        used = [parameters[j] for j in np.flatnonzero(direction) if j != k]
        names = list(dict.fromkeys(p.name if p.role == "slope" else "the intercept" for p in used))
        if any(p.role == "slope" for p in used):
            reason = f"is collinear with {listing(names, quote=False)}" + " within sets" * matched
        elif matched:
            reason = "is constant within each matched set"
        else:
            reason = "is constant" if names else "is zero in every row (an empty cell)"
        reasons[parameters[k].name] = f"{parameters[k].name} {reason}"
    shown = "; ".join(list(reasons.values())[:6])
    more = f"; and {len(reasons) - 6:,} more" * (len(reasons) > 6)
    return f"Aliased, so not estimated (NaN): {shown}{more}."


def alerts(fitted: Fitted) -> list[Alert]:
    """Return each thing that is wrong with a fit, the gravest first."""
    found: list[Alert] = []
    if not fitted.fit.converged:
        found.append((convergence_message(fitted), ConvergenceWarning))
    separated = fitted.solution is not None and fitted.solution.supremum.kind != "none"
    if separated and fitted.options.method != "firth":
        found.append((str(describe_separation(fitted)), SeparationWarning))
    if fitted.fit.coordinates.aliased.any():
        found.append((aliasing_message(fitted), DesignWarning))
    for name, factor in fitted.recipe.schema.factors.items():
        if factor.levels is not None and len(factor.levels) == 1:
            message = f"{name} is {factor.levels[0]!r} in every row used, so it is dropped."
            found.append((message, DesignWarning))
    sampling, covariance = fitted.dataset and fitted.dataset.sampling, fitted.covariance
    if covariance is not None and np.isnan(covariance.df):
        message = (
            "The design has no degrees of freedom left for intervals or p-values. Use fewer terms."
        )
        found.append((message, InferenceWarning))
    if sampling and covariance and covariance.kind == "cluster" and sampling.units < FEW_CLUSTERS:
        message = (
            f"With only {sampling.units} clusters, clustered standard errors are too small and "
            f"intervals too narrow. They need about {FEW_CLUSTERS} or more."
        )
        found.append((message, InferenceWarning))
    return found
