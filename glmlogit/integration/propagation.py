"""Expectation propagation (Minka, 2001): a normal posterior that matches each event's moments.

Laplace's approximation replaces each event's likelihood by a parabola at one point, which is poor
when a group has few rows and the groups differ much. Here the parabola, called a site, is chosen so
that the event's linear predictor has the right mean and variance, given all the other sites. For
mixed models that comes close to the exact likelihood (Hall and others, 2020).
"""

from __future__ import annotations

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.families.binary import single_trials
from glmlogit.families.links import Link
from glmlogit.integration.laplace import MOST_STEPS, Normal, find_mode
from glmlogit.integration.quadrature import CELLS, hermite_rule
from glmlogit.integration.system import Pattern, System

# The sweeps end once they move the linear predictors by this share of what the first did, or by
# SETTLED.
REDUCTION, SETTLED = 1e-3, 1e-8
# The rules to choose from, and the nodes wanted for each unit of variance on the logit's scale.
RULES, NODES_PER_VARIANCE = np.array([4, 6, 9, 13, 19, 29, 45, 75, 125, 250]), 9


def _averaged(link: Link, outcomes: Array, means: Array, variances: Array) -> Array:
    """Return `Link.pointwise` for likelihoods that are averaged over normal predictors."""
    ratios = variances * (np.pi**2 / 3 / link.variance)
    wanted = 3 + 5 * np.sqrt(ratios) + NODES_PER_VARIANCE * ratios
    choices, found = np.searchsorted(RULES[:-1], wanted), np.empty((3, len(means)))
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
    return found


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
    previous, enough, share = np.inf, 0.0, 1.0
    for _ in range(MOST_STEPS):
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
        # Sites that all move at once can overshoot, so the steps are damped when they grow.
        share, previous = share * (0.7 if size > 0.9 * previous and share > 0.3 else 1), size
        sites = sites + share * change
    (precision, shift), residuals = sites, shifts - weights * predictor
    pulls, growth = shift - precision * centre, 1 + precision * spread
    heights = (shift + pulls) * centre + spread * pulls**2 / growth - np.log(growth)
    height = counts @ (logs - heights / 2) + (shifts + residuals) @ predictor / 2
    return Normal(effects, system, predictor, residuals, height, 0 * fixed, sites + share * change)
