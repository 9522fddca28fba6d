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
from glmlogit.inference.estimates import standard_errors
from glmlogit.inference.fitted import Fit
from glmlogit.inference.penalized import FittedPath, separation_of, shortfall_message

Alert = tuple[str, type[GlmlogitWarning]]


def convergence_message(fit: Fit) -> str:
    """Say that a fit did not converge, and what may help."""
    steps = len(fit.estimate.history)
    if fit.applied is not None and fit.options.penalty is not None:
        return shortfall_message(fit.applied, steps, fit.options.penalty)
    advice = "Raise max_iter=."
    if steps < fit.options.settings.max_iter:
        advice = "The information is nearly singular: look for extreme values, weights or offsets."
    return f"The fit did not converge in {counted(steps, 'step')}. Do not report it. {advice}"


def _untuned_message(count: int) -> str:
    return (
        f"Within cross-validation, {counted(count, 'fit')} did not converge, so the choice of "
        "alpha may be wrong. Raise max_iter=, or use solver='auto'."
    )


def aliasing_message(fit: Fit) -> str:
    """Name each aliased column and what it depends on."""
    coordinates, parameters = fit.estimate.coordinates, fit.layout.parameters
    matched, reasons = fit.recipe.roles.groups is not None, {}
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


def alerts(fit: Fit) -> list[Alert]:
    """Return each thing that is wrong with a fit, the gravest first."""
    found: list[Alert] = []
    if not fit.estimate.converged:
        found.append((convergence_message(fit), ConvergenceWarning))
    if fit.applied is not None and fit.applied.unconverged:
        found.append((_untuned_message(fit.applied.unconverged), ConvergenceWarning))
    supremum = fit.unpenalized if fit.solution is None else fit.solution.supremum
    if supremum is not None and supremum.kind != "none" and fit.options.method != "firth":
        found.append((str(separation_of(fit)), SeparationWarning))
    if fit.estimate.coordinates.aliased.any():
        found.append((aliasing_message(fit), DesignWarning))
    for name, factor in fit.recipe.schema.factors.items():
        if factor.levels is not None and len(factor.levels) == 1:
            message = f"{name} is {factor.levels[0]!r} in every row used, so it is dropped."
            found.append((message, DesignWarning))
    sampling, covariance = fit.dataset and fit.dataset.sampling, fit.covariance
    if covariance is not None and np.isnan(covariance.df):
        message = (
            "The design has no degrees of freedom left for intervals or p-values. Use fewer terms."
        )
        found.append((message, InferenceWarning))
    if covariance is not None and covariance.blind is not None:
        lost = np.flatnonzero(np.isnan(standard_errors(fit)) & np.isfinite(fit.estimate.values))
        names = listing([fit.layout.parameters[k].label for k in lost], quote=False)
        message = (
            f"There is no standard error for {names}: a variance between clusters cannot be "
            "estimated for what rests on a single cluster."
        )
        found += [(message, InferenceWarning)] * bool(names)
    if sampling and covariance and covariance.kind == "cluster" and sampling.units < FEW_CLUSTERS:
        message = (
            f"With only {sampling.units} clusters, clustered standard errors are too small and "
            f"intervals too narrow. They need about {FEW_CLUSTERS} or more."
        )
        found.append((message, InferenceWarning))
    return found


def path_alerts(found: FittedPath) -> list[Alert]:
    """Return what is wrong with a path: with its first unconverged fit, or else with any."""
    short = [k for k, solved in enumerate(found.path.fits) if not solved.estimate.converged]
    listed, validation = alerts(found.at(short[0] if short else 0)), found.path.validation
    if short:
        where = f"At {len(short)} of {len(found.path.fits)} alphas the path is not at its optimum."
        listed[0] = f"{where} {listed[0][0]}", ConvergenceWarning
    if validation is not None and validation.unconverged:
        listed.append((_untuned_message(validation.unconverged), ConvergenceWarning))
    return listed
