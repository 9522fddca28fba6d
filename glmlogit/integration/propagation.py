"""Expectation propagation (Minka, 2001): a normal posterior that matches each event's moments.

Laplace's approximation replaces each event's likelihood by a parabola at one point, which is poor
when a group has few rows and the groups differ much. Here the parabola, called a site, is chosen so
that the event's linear predictor has the right mean and variance, given all the other sites. For
mixed models that comes close to the exact likelihood (Hall and others, 2020).
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from glmlogit.blocks.matrix import Array
from glmlogit.families.binary import single_trials
from glmlogit.families.links import Link
from glmlogit.integration.laplace import Normal, find_mode
from glmlogit.integration.quadrature import CELLS, hermite_rule
from glmlogit.integration.system import Pattern, System

# The sweeps end once they move the linear predictors by this share of what the first did, or by
# SETTLED.
REDUCTION, SETTLED = 1e-3, 1e-8
# The most sweeps, and how many of the latest ones each step is extrapolated from.
MOST_SWEEPS, REMEMBERED = 50, 4
# With fewer cells of rows by nodes than this, one rule for all rows is quicker than several.
FEW_CELLS = 2**14
# The rules to choose from, and the nodes wanted for each unit of variance on the logit's scale.
RULES, NODES_PER_VARIANCE = np.array([4, 6, 9, 13, 19, 29, 45, 75]), 9
# Where those are too few, the sum is over these values of the link's own error, in its SDs.
ERRORS = np.arange(-18, 18.1, 0.3)


def _averaged(link: Link, outcomes: Array, means: Array, variances: Array) -> Array:
    """Return `Link.pointwise` for likelihoods that are averaged over normal predictors."""
    ratios = variances * (np.pi**2 / 3 / link.variance)
    wanted = 3 + 5 * np.sqrt(ratios) + NODES_PER_VARIANCE * ratios
    choices, found = np.searchsorted(RULES[:-1], wanted), np.empty((3, len(means)))
    wide = np.flatnonzero(wanted > RULES[-1])
    choices[wide] = 0
    if len(means) * RULES[choices.max()] < FEW_CELLS:
        choices[:] = choices.max()
    for choice in np.flatnonzero(np.bincount(choices)):
        (nodes, log_weights), chosen = (
            hermite_rule(RULES[choice]),
            np.flatnonzero(choices == choice),
        )
        for rows in np.array_split(chosen, 1 + len(chosen) * len(nodes) // CELLS):
            predictors = means[rows] + nodes[:, None] * np.sqrt(variances[rows])
            logs, residuals, curvatures = link.pointwise(outcomes[rows], predictors)
            logs += log_weights[:, None]
            shares = np.exp(logs - (top := logs.max(axis=0)))
            mass = shares.sum(axis=0)
            mean = np.einsum("kn,kn->n", shares, residuals) / mass
            second = np.einsum("kn,kn->n", shares, curvatures - residuals**2) / mass
            found[:, rows] = top + np.log(mass), mean, second + mean**2
    for rows in np.array_split(wide, 1 + len(wide) * len(ERRORS) // CELLS) if len(wide) else ():
        found[:, rows] = _averaged_widely(link, outcomes[rows], means[rows], variances[rows])
    return found


def _averaged_widely(link: Link, outcomes: Array, means: Array, variances: Array) -> Array:
    """Return the same for wide normals, against which the link is nearly a step.

    An event is a predictor above the link's error. The chance of that is smooth in the error, so
    the sum is taken over the error instead.
    """
    errors = ERRORS * np.sqrt(link.variance)
    weights, scales = link.derivative(errors), (2.0 * outcomes - 1) / np.sqrt(variances)
    distances = (means - errors[:, None]) * scales
    densities, mass = np.exp(-(distances**2) / 2) / np.sqrt(2 * np.pi), weights @ ndtr(distances)
    slopes = scales * (weights @ densities) / mass
    bends = weights @ (distances * densities) / (mass * variances)
    return np.array([np.log(mass / weights.sum()), slopes, bends + slopes**2])


def _extrapolated(latest: Sequence[tuple[Array, Array]]) -> Array:
    """Combine the latest proposed sites so that their errors cancel most (Anderson, 1965).

    Sites that all move at once overshoot where groups are small and differ much, and plain sweeps
    then settle slowly.
    """
    proposals, errors = map(np.array, zip(*latest, strict=True))
    steps = (errors[-1] - errors[:-1]).reshape(len(errors) - 1, errors[0].size)
    gram = steps @ steps.T
    if not np.isfinite(gram).all():
        return np.asarray(proposals[-1])
    shares = np.linalg.lstsq(gram, steps @ errors[-1].ravel(), 1e-10)[0]
    combined = proposals[-1] - np.tensordot(shares, proposals[-1] - proposals[:-1], 1)
    # A site's precision cannot be negative, so a site that would lose most of it stays as proposed.
    return np.asarray(np.where(combined[0] > proposals[-1, 0] / 2, combined, proposals[-1]))


def propagate(
    link: Link, pattern: Pattern, fixed: Array, factor: Array, earlier: Normal | None
) -> Normal:
    """Approximate a piece's posterior, starting from any `earlier` approximation.

    Once the sites match, the log-likelihood does not change with them, so `Normal.integral` has its
    exact derivatives.

    A site is exp(shift η - precision η² / 2). Identical trials share one site, so that counts give
    the same result as single rows.
    """
    piece = pattern.piece
    units, owners = single_trials(piece.events)
    counts = units.weighted(np.ones(len(units)))
    if earlier is None or (sites := earlier.sites) is None:
        means = find_mode(link, pattern, fixed, factor, None).predictor[owners]
        _, residuals, precisions = link.pointwise(units.response, means)
        sites = np.array([precisions, residuals + precisions * means])
    enough, latest, following = 0.0, deque[tuple[Array, Array]](maxlen=REMEMBERED), sites
    for _ in range(MOST_SWEEPS):
        sites = following
        weights, shifts = (np.bincount(owners, counts * own, len(fixed)) for own in sites)
        system = System(pattern, weights, factor)
        effects = system.solve(
            piece.mapped(factor.T, piece.transposed @ (shifts - weights * fixed))
        )
        predictor = fixed + piece.design @ piece.mapped(factor, effects)
        # The cavity is the distribution of a trial's predictor without that trial's own site.
        (precision, shift), variances = sites * np.minimum(counts, 1), system.variances[owners]
        spread = variances / (1 - precision * variances)
        centre = predictor[owners] - spread * (shift - precision * predictor[owners])
        logs, slopes, curvatures = _averaged(link, units.response, centre, spread)
        matched = (curvatures / (1 - curvatures * spread).clip(1e-8)).clip(0)
        change = np.array([matched, matched * centre + slopes * (1 + matched * spread)]) - sites
        pulls = change[1] - change[0] * predictor[owners]
        size = float((np.abs([change[0], pulls]).max(axis=0) * (counts > 0)).max())
        enough = enough or max(SETTLED, REDUCTION * min(size, 0.1))
        if not size > enough:
            break
        latest.append((sites + change, np.array([change[0], pulls]) * np.sqrt(counts)))
        following = _extrapolated(latest)
    (precision, shift), residuals = sites, shifts - weights * predictor
    pulls, growth = shift - precision * centre, 1 + precision * spread
    heights = (shift + pulls) * centre + spread * pulls**2 / growth - np.log(growth)
    height = counts @ (logs - heights / 2) + (shifts + residuals) @ predictor / 2
    return Normal(effects, system, predictor, residuals, height, 0 * fixed, sites + change)
