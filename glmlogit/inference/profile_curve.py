"""The profile of one coefficient, point by point."""

from typing import NamedTuple

import numpy as np
from scipy import special

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import calm_blas
from glmlogit.engine.linalg import dense
from glmlogit.errors import NotDefinedError, OptionError, listing, suggestion
from glmlogit.inference.estimates import infer_parameters
from glmlogit.inference.fitted import Fit
from glmlogit.inference.restricted import Restricted

POINTS = 41


class ProfileCurve(NamedTuple):
    """Twice the drop of the objective at some `values`, and where it reaches the `cutoff`."""

    values: Array
    drops: Array
    estimate: float
    std_error: float
    limits: Array
    cutoff: float


def find_slope(fit: Fit, term: str | None) -> int:
    """Return the position of the slope that is named; by default the first, if any, infinite."""
    parameters, slopes = fit.layout.parameters, np.flatnonzero(fit.layout.slopes)
    if not len(slopes):
        raise NotDefinedError("The model has no slopes to profile. Use conf_int(method='profile').")
    if term is None:
        return int(slopes[np.isinf(fit.estimate.values[slopes]).argmax()])
    found = [k for k in slopes if term in (parameters[k].label, parameters[k].name)]
    found = found or [k for k in slopes if parameters[k].variables == (term,)]
    if len(found) != 1:
        labels = [parameters[k].label for k in found or slopes]
        hint = "" if found else suggestion(term, labels)
        raise OptionError(f"{term!r} must name one slope, such as {listing(labels)}.{hint}")
    return int(found[0])


def profile_curve(fit: Fit, position: int, alpha: float) -> ProfileCurve:
    """Refit with a coefficient held at values that reach somewhat past its limits."""
    solution = fit.need_likelihood("A profile")
    found = infer_parameters(fit, alpha, "profile", tests=False, among=np.array([position]))
    estimate, error, *limits = found[["estimate", "std_error", "conf_low", "conf_high"]].iloc[0]
    if np.isnan(limits).any():
        raise NotDefinedError(
            f"{fit.layout.parameters[position].label} has no profile: it is aliased or not "
            "determined, or the fit did not converge. See summary()."
        )
    row = dense(fit.estimate.coordinates.transform)[position]
    if np.isfinite(estimate):
        assert solution.estimate.inverse_information is not None
        toward, anchor = solution.estimate.inverse_information @ row, solution.optimum.parameters
        ends = estimate + 1.4 * (np.array(limits) - estimate)
    else:
        toward, anchor = row, solution.origin
        limit = limits[int(estimate < 0)]
        reach = max(abs(limit), np.linalg.norm(row)) * np.sign(estimate)
        ends = limit + np.array([-1, 5]) * reach
    values, drops = np.linspace(ends.min(), ends.max(), POINTS), np.full(POINTS, np.nan)
    restricted = Restricted.holding(solution, row[None])
    middle = int(np.abs(values - row @ anchor).argmin())
    with calm_blas(len(anchor)), np.errstate(all="ignore"):
        for sweep in (range(middle, POINTS), range(middle - 1, -1, -1)):
            start = anchor
            for k in sweep:
                run = restricted.maximize(
                    start + (values[k] - row @ start) * toward / (row @ toward)
                )
                if (run := restricted.best(run)).converged:
                    start, drops[k] = run.parameters, 2 * (solution.optimum.value - run.value)
    cutoff = float(special.chdtri(1, alpha))
    return ProfileCurve(values, drops, estimate, error, np.array(limits), cutoff)
