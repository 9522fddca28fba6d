"""Integrating a binary likelihood over each group's random effects.

A group's effects are Lv, with v standard normal. The rule is adaptive Gauss-Hermite quadrature (Liu
and Pierce, 1994): its nodes are moved and scaled to each group's own posterior of v.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from glmlogit.blocks.block import Block, rows_of
from glmlogit.blocks.matrix import Array
from glmlogit.families.links import Link

# The rules to try, by their nodes along each effect, for one effect and for two.
RULES = {1: (5, 9, 13, 19, 29, 45, 75, 125, 250), 2: (5, 9, 13, 19, 29, 45, 75)}
# A group gets more nodes until two integrals whose values are known come out this near to them.
ACCURACY = 1e-6
# The nodes that this usually takes, for each unit of the posterior's width in log-odds.
NODES_PER_WIDTH = 14
# The cells of rows by nodes that are held at once.
CELLS = 2**17
# The search for modes ends on a step that moves no log-odds further than this.
AT_MODE, MOST_STEPS = 1e-3, 100


class Modes(NamedTuple):
    """By group: the likeliest v, and a root R of its covariance RR' there."""

    centres: Array
    roots: Array


def effect_columns(block: Block) -> Array:
    """Return what each random effect multiplies, with the rows on the last axis."""
    assert block.random is not None
    return np.ascontiguousarray(block.random.T)


def find_modes(link: Link, block: Block, fixed: Array, factor: Array) -> Modes:
    """Maximise every group's posterior at once, given the `fixed` predictors and L."""
    (starts, sizes), loadings = block.sets(), factor.T @ effect_columns(block)
    centres, predictor = np.zeros((len(starts), len(factor))), fixed.copy()
    for _ in range(MOST_STEPS):
        _, residuals, curvatures = link.pointwise(block.response, predictor)
        pull = np.add.reduceat(loadings * block.weighted(residuals), starts, 1).T
        weighted = loadings * block.weighted(curvatures)
        sums = np.add.reduceat(loadings[:, None] * weighted, starts, 2).T
        roots = _inverse_roots(sums + np.eye(len(factor)))
        step = np.einsum("gab,gcb,gc->ga", roots, roots, pull - centres)
        moves = (loadings * np.repeat(step.T, sizes, 1)).sum(axis=0)
        longest = np.maximum.reduceat(np.abs(moves), starts) + 1e-300
        # A step that is shortened so always gains in a logistic likelihood (Bach, 2010). Other
        # links bend about as slowly, and a poor mode would only cost more nodes.
        share = np.log1p(longest) / longest
        centres += step * share[:, None]
        predictor += moves * np.repeat(share, sizes)
        if not longest.max() > AT_MODE:
            break
    return Modes(centres, roots)


def _inverse_roots(matrices: Array) -> Array:
    # numpy's solvers are slow on many matrices of one number each.
    if matrices.shape[1] == 1:
        return np.asarray(matrices**-0.5)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(matrices)).transpose(0, 2, 1))


@cache
def _rule(nodes: int, effects: int) -> tuple[Array, Array]:
    """Return nodes as rows, and their log weights for an integrand that includes its density."""
    places, weights = special.roots_hermitenorm(nodes)
    chosen = np.array(list(product(range(nodes), repeat=effects)))
    logs = np.log(weights / weights.sum()) + places**2 / 2
    return places[chosen], logs[chosen].sum(axis=1)


class Posterior(NamedTuple):
    """Some groups' posteriors on their nodes. Arrays run over (..., node, row or group).

    Attributes
    ----------
    logliks, errors
        Each group's log-likelihood, and the error of its rule.
    effects, shares
        The v of each node, and its posterior probability.
    residuals, variances
        Each row's weighted score and information for its predictor.
    pulls
        The group's score for each of its effects.
    """

    block: Block
    logliks: Array
    errors: Array
    effects: Array
    shares: Array
    residuals: Array
    variances: Array
    pulls: Array


def _posterior(
    link: Link, block: Block, fixed: Array, factor: Array, modes: Modes, nodes: int
) -> Posterior:
    (starts, sizes), columns = block.sets(), effect_columns(block)
    places, log_weights = _rule(nodes, len(factor))
    effects = places @ modes.roots.transpose(1, 2, 0) + modes.centres.T[:, None]
    shifts = np.repeat(np.tensordot(factor, effects, 1), sizes, 2)
    predictor = shifts[0] + fixed
    for shift, column in zip(shifts[1:], columns[1:], strict=True):
        predictor += shift * column
    logs, residuals, variances = map(block.weighted, link.pointwise(block.response, predictor))
    logs = np.add.reduceat(logs, starts, 1)
    logs += log_weights[:, None] - (effects**2).sum(axis=0) / 2
    shares = np.exp(logs - (top := logs.max(axis=0)))
    shares /= (mass := shares.sum(axis=0))
    logliks = top + np.log(mass * modes.roots.diagonal(0, 1, 2).prod(axis=1))
    pulls = np.array([np.add.reduceat(residuals * column, starts, 1) for column in columns])
    # By parts, the slope of the log posterior has mean 0, and its product with v has mean -1.
    slopes = np.einsum("gab,akg->bkg", modes.roots, np.tensordot(factor.T, pulls, 1) - effects)
    slopes *= shares
    second = places.T @ slopes + np.eye(len(factor))[..., None]
    errors = np.abs(slopes.sum(axis=1)).max(axis=0) + np.abs(second).max(axis=(0, 1))
    return Posterior(block, logliks, errors, effects, shares, residuals, variances, pulls)


def posteriors(link: Link, block: Block, fixed: Array, factor: Array) -> Iterator[Posterior]:
    """Yield every group's posterior once, from the first rule that is accurate for it.

    A group that has to be tried again is yielded with no weight meanwhile.
    """
    modes, (starts, sizes) = find_modes(link, block, fixed, factor), block.sets()
    widths = np.einsum("an,nab->nb", factor.T @ effect_columns(block), modes.roots.repeat(sizes, 0))
    wanted = 3 + NODES_PER_WIDTH * np.sqrt(np.maximum.reduceat((widths**2).sum(axis=1), starts))
    pending, rules = np.ones(len(starts), bool), RULES[len(factor)]
    for nodes in rules:
        is_last = nodes == rules[-1]
        ready = np.flatnonzero(pending & ((wanted <= nodes) | is_last))
        batches = np.cumsum(sizes[ready]) * nodes ** len(factor) // CELLS
        for groups in np.split(ready, np.flatnonzero(np.diff(batches)) + 1) if len(ready) else ():
            rows = rows_of(starts[groups], sizes[groups])
            near = Modes(modes.centres[groups], modes.roots[groups])
            found = _posterior(link, block.take(rows), fixed[rows], factor, near, nodes)
            pending[groups] = again = (found.errors > ACCURACY) & (not is_last)
            found.logliks[again] = found.errors[again] = found.shares[:, again] = 0
            yield found


def derivatives(found: Posterior, information: bool) -> tuple[Array, Array | None]:
    """Return the score and information for the coefficients and then the lower triangle of L.

    The information is the mean of that given v, less the variance of the score (Louis, 1982).
    """
    block, shares = found.block, found.shares
    (starts, sizes), width = block.sets(), block.matrix.width
    effect, node = np.tril_indices(len(found.effects))
    own, by_row = found.pulls[effect] * found.effects[node], np.repeat(shares, sizes, 1)
    score = np.append(
        block.matrix.transposed_times(np.einsum("kn,kn->n", by_row, found.residuals)),
        np.einsum("kg,jkg->j", shares, own),
    )
    if not information:
        return score, None
    by_row *= found.variances
    moves = np.repeat(found.effects[node], sizes, 2) * effect_columns(block)[effect, None]
    weighted = (moves * by_row).reshape(len(own), -1)
    cross = block.matrix.transposed_times(weighted.reshape(moves.shape).sum(axis=1))
    corner = np.einsum("am,bm->ab", weighted, moves.reshape(len(own), -1))
    mean = np.block([[block.matrix.gram(by_row.sum(axis=0)), cross.T], [cross, corner]])

    (columns, rows), count = block.matrix.occupied(), len(shares)
    edges = np.append(starts + len(block) * np.arange(count)[:, None], count * len(block))
    summing = sparse.csr_array(
        (found.residuals.ravel(), np.tile(np.arange(len(block)), count), edges)
    )
    sums = (summing @ np.ascontiguousarray(rows)).reshape(*shares.shape, len(columns))
    scores = np.concatenate([sums, own.transpose(1, 2, 0)], axis=2)
    scores -= np.einsum("kg,kgj->gj", shares, scores)
    scores = (scores * np.sqrt(shares)[..., None]).reshape(shares.size, -1)
    places = np.append(columns, width + np.arange(len(own)))
    mean[places[:, None], places] -= scores.T @ scores
    return score, mean
