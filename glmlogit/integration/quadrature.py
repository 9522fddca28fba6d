"""Integrating a binary likelihood over each group's random effects, and over nested groups.

A group's effects are Lv, with v standard normal. The rule is adaptive Gauss-Hermite quadrature (Liu
and Pierce, 1994): its nodes are moved and scaled to each group's own posterior of v. Groups within
a group are integrated in the same way at each node of the group around them (Rabe-Hesketh, Skrondal
and Pickles, 2005).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from glmlogit.blocks.block import rows_of
from glmlogit.blocks.matrix import Array, summing
from glmlogit.blocks.sparse import cross_product, extended
from glmlogit.engine.linalg import TINY, Linear
from glmlogit.families.links import Link
from glmlogit.integration.pieces import Piece
from glmlogit.integration.system import inverse_roots

# The rules to try, by their nodes along each effect, for one effect and for two.
RULES = {1: (5, 7, 9, 13, 19, 29, 45, 75, 125, 250), 2: (5, 7, 9, 13, 19, 29, 45, 75)}
# The nodes that six digits usually take, for each unit of the posterior's width in log-odds.
NODES_PER_WIDTH = 14
# The cells of rows by nodes that are held at once.
CELLS = 2**16
# The search for modes ends on a step that moves no log-odds further than this.
AT_MODE, MOST_STEPS = 0.03, 100


@cache
def hermite_rule(nodes: int) -> tuple[Array, Array]:
    """Return the nodes and log weights that average over a standard normal variable."""
    places, weights = special.roots_hermitenorm(nodes)
    return places, np.log(weights / weights.sum())


@cache
def _rule(nodes: int, effects: int) -> tuple[Array, Array]:
    """Return nodes as rows, and their log weights for an integrand that includes its density."""
    places, logs = hermite_rule(nodes)
    chosen = np.array(list(product(range(nodes), repeat=effects)))
    return places[chosen], (logs + places**2 / 2)[chosen].sum(axis=1)


@dataclass(frozen=True)
class Rows:
    """Events in the order of their groups.

    Attributes
    ----------
    predictor
        The linear predictor, without the effects that are still to be integrated.
    columns
        What each effect multiplies. In nested groupings it is only a row of ones.
    firsts
        For each level from the outermost, which events begin a group.
    """

    response: Array
    weights: Array | None
    predictor: Array
    columns: Array
    firsts: Array

    @classmethod
    def of(cls, piece: Piece, predictor: Array) -> Rows:
        """Take the events of a piece whose groupings nest."""
        firsts = np.array([np.diff(part.codes, prepend=-1) != 0 for part in piece.parts[::-1]])
        columns = piece.columns[piece.parts[0].effects]
        return cls(piece.events.response, piece.events.weights, predictor, columns, firsts)

    @cached_property
    def starts(self) -> Array:
        """The first event of each outermost group."""
        return np.flatnonzero(self.firsts[0])

    @cached_property
    def sizes(self) -> Array:
        """The number of events in each outermost group."""
        return np.diff(self.starts, append=len(self.response))

    def take(self, rows: Array) -> Rows:
        """Select whole groups by the positions of their events."""
        weights = None if self.weights is None else self.weights[rows]
        columns, firsts = self.columns.take(rows, 1), self.firsts.take(rows, 1)
        return Rows(self.response[rows], weights, self.predictor[rows], columns, firsts)


class Level(NamedTuple):
    """One grouping's L, and its derivative by each of the parameters that are its own."""

    factor: Array
    basis: Array


class Posterior(NamedTuple):
    """Some groups' posteriors on their nodes. Arrays run over (..., node, event or group).

    Attributes
    ----------
    rows, positions
        The groups' events, and where they were among those that were given.
    logliks, errors
        Each group's log-likelihood, and the error of its rule.
    effects, shares
        The v of each node, and its posterior probability.
    residuals, variances
        Each event's weighted score and information for its predictor. An inner group's totals
        stand at its first event.
    pulls
        The group's score for each of its effects.
    inner
        The posteriors of any groups within them, for the events repeated node after node.
    """

    rows: Rows
    positions: Array
    logliks: Array
    errors: Array
    effects: Array
    shares: Array
    residuals: Array
    variances: Array
    pulls: Array
    inner: list[Posterior]


@dataclass(frozen=True)
class Quadrature:
    """Integrates over `levels` of groups, of which the first is the outermost.

    A group gets at least the `fewest` nodes, and more until two integrals whose values are known
    come out within the `accuracy`.
    """

    link: Link
    levels: tuple[Level, ...]
    accuracy: float
    fewest: int = 0

    @property
    def _within(self) -> Quadrature:
        return replace(self, levels=self.levels[1:])

    def _terms(self, rows: Rows, predictors: Array) -> tuple[Array, Array, Array, list[Posterior]]:
        """Return `Link.pointwise` at each node's predictors, with any inner groups integrated."""
        if len(self.levels) == 1:
            terms = self.link.pointwise(rows.response, predictors)
            for own in terms if rows.weights is not None else ():
                own *= rows.weights
            return *terms, []
        repeated = rows.take(np.tile(np.arange(predictors.shape[1]), len(predictors)))
        repeated = replace(repeated, predictor=predictors.ravel(), firsts=repeated.firsts[1:])
        inner, totals = list(self._within.posteriors(repeated)), np.zeros((3, predictors.size))
        for found in inner:
            starts, pulls = found.rows.starts, found.pulls[0]
            mean = (found.shares * pulls).sum(axis=0)
            curvatures = np.add.reduceat(found.variances, starts, 1) - (pulls - mean) ** 2
            curvature = (found.shares * curvatures).sum(axis=0).clip(0)
            totals[:, found.positions[starts]] += found.logliks, mean, curvature
        logs, residuals, variances = totals.reshape(3, *predictors.shape)
        return logs, residuals, variances, inner

    def _modes(self, rows: Rows) -> tuple[Array, Array]:
        """Return each group's likeliest v, and a root R of its covariance RR' there."""
        factor, starts, sizes = self.levels[0].factor, rows.starts, rows.sizes
        loadings, predictor = factor.T @ rows.columns, rows.predictor.copy()
        centres = np.zeros((len(starts), len(factor)))
        for _ in range(MOST_STEPS):
            _, residuals, curvatures, _ = self._terms(rows, predictor[None])
            pull = np.add.reduceat(loadings * residuals, starts, 1).T
            sums = np.add.reduceat(loadings[:, None] * (loadings * curvatures), starts, 2).T
            roots = inverse_roots(sums + np.eye(len(factor)))
            step = np.einsum("gab,gcb,gc->ga", roots, roots, pull - centres)
            moves = (loadings * np.repeat(step.T, sizes, 1)).sum(axis=0)
            longest = np.maximum.reduceat(np.abs(moves), starts) + TINY
            # A step that is shortened so always gains in a logistic likelihood (Bach, 2010). Other
            # links bend about as slowly, and a poor mode would only cost more nodes.
            share = np.log1p(longest) / longest
            centres += step * share[:, None]
            predictor += moves * np.repeat(share, sizes)
            if not longest.max() > AT_MODE:
                break
        return centres, roots

    def _posterior(
        self, rows: Rows, positions: Array, centres: Array, roots: Array, nodes: int
    ) -> Posterior:
        factor, starts = self.levels[0].factor, rows.starts
        places, log_weights = _rule(nodes, len(factor))
        effects = places @ roots.transpose(1, 2, 0) + centres.T[:, None]
        shifts = np.repeat(np.tensordot(factor, effects, 1), rows.sizes, 2)
        predictors = np.einsum("akn,an->kn", shifts, rows.columns)
        predictors += rows.predictor
        logs, residuals, variances, inner = self._terms(rows, predictors)
        logs = np.add.reduceat(logs, starts, 1)
        logs += log_weights[:, None] - (effects**2).sum(axis=0) / 2
        shares = np.exp(logs - (top := logs.max(axis=0)))
        shares /= (mass := shares.sum(axis=0))
        logliks = top + np.log(mass * roots.diagonal(0, 1, 2).prod(axis=1))
        pulls = np.add.reduceat(residuals * rows.columns[:, None], starts, 2)
        # By parts, the slope of the log posterior has mean 0, and its product with v has mean -1.
        slopes = np.einsum("gab,akg->bkg", roots, np.tensordot(factor.T, pulls, 1) - effects)
        slopes *= shares
        second = places.T @ slopes + np.eye(len(factor))[..., None]
        errors = np.abs(slopes.sum(axis=1)).max(axis=0) + np.abs(second).max(axis=(0, 1))
        # The errors of the groups within it add up in those two integrals.
        errors /= np.add.reduceat(rows.firsts[-1], starts, dtype=int)
        return Posterior(
            rows, positions, logliks, errors, effects, shares, residuals, variances, pulls, inner
        )

    def posteriors(self, rows: Rows) -> Iterator[Posterior]:
        """Yield every group's posterior once, from the first rule that is accurate for it.

        A group that has to be tried again is yielded with no weight meanwhile.
        """
        (centres, roots), factor = self._modes(rows), self.levels[0].factor
        starts, sizes, rules = rows.starts, rows.sizes, RULES[len(factor)]
        widths = np.einsum("an,nab->nb", factor.T @ rows.columns, roots.repeat(sizes, 0))
        widths = np.sqrt(np.maximum.reduceat((widths**2).sum(axis=1), starts))
        # Integrating inner groups leaves a smoother likelihood, which needs fewer nodes.
        digits = -np.log10(self.accuracy) / len(self.levels)
        wanted = np.maximum(3 + NODES_PER_WIDTH * digits / 6 * widths, self.fewest)
        if len(rows.response) * wanted.max() ** len(factor) * len(self.levels) ** 3 < CELLS / 2:
            # With so few cells, one generous rule for all groups is quicker than trying several.
            wanted[:] = 1.2 * wanted.max()
        pending = np.ones(len(starts), bool)
        for nodes in rules:
            is_last = nodes == rules[-1]
            ready = np.flatnonzero(pending & ((wanted <= nodes) | is_last))
            batches = (
                np.cumsum(sizes[ready]) * nodes ** len(factor) * len(self.levels) ** 3 // CELLS
            )
            cuts = np.flatnonzero(np.diff(batches)) + 1
            for groups in np.split(ready, cuts) if len(ready) else ():
                chosen = rows_of(starts[groups], sizes[groups])
                found = self._posterior(
                    rows.take(chosen), chosen, centres[groups], roots[groups], nodes
                )
                pending[groups] = again = (found.errors > self.accuracy) & (not is_last)
                found.logliks[again] = found.errors[again] = found.shares[:, again] = 0
                yield found

    def mean_scores(self, found: Posterior, weights: Array | float = 1) -> tuple[Array, Array]:
        """Return each event's mean residual and the score of each L, with weights by group."""
        shares = found.shares * weights
        pulls = np.einsum("akg,bkg->ab", found.pulls * shares, found.effects)
        by_row, own = shares.repeat(found.rows.sizes, 1), np.tensordot(self.levels[0].basis, pulls)
        if len(self.levels) == 1:
            return (by_row * found.residuals).sum(axis=0), own
        residuals, within = np.zeros(by_row.size), np.zeros(1)
        for inner in found.inner:
            outer_shares = by_row.take(inner.positions[inner.rows.starts])
            means, score = self._within.mean_scores(inner, outer_shares)
            residuals[inner.positions] += means
            within = within + score
        return residuals.reshape(by_row.shape).sum(axis=0), np.append(own, within)

    def derivatives(self, found: Posterior, design: Linear, weights: Array) -> tuple[Linear, Array]:
        """Return each group's score, and the sum of the groups' information with these `weights`.

        The parameters are those of the `design`, which has a row for each event, and then those of
        each level. The information is its mean given v, less the score's variance (Louis, 1982).
        """
        rows, shares = found.rows, found.shares
        shifts = np.einsum("jab,bkg->jakg", self.levels[0].basis, found.effects)
        moves = np.einsum("jakn,an->jkn", np.repeat(shifts, rows.sizes, 3), rows.columns)
        if len(self.levels) > 1:
            scores, mean = self._inner_derivatives(found, design, moves, shares * weights)
        else:
            (count, size), by_row = (
                found.residuals.shape,
                np.repeat(shares * weights, rows.sizes, 1),
            )
            by_row *= found.variances
            weighted = moves * by_row
            cross = weighted.sum(axis=1) @ design
            corner = weighted.reshape(len(moves), -1) @ moves.reshape(len(moves), -1).T
            gram = cross_product(design, by_row.sum(axis=0))
            mean = np.vstack([np.hstack([gram, cross.T]), np.hstack([cross, corner])])
            edges = np.append(rows.starts + size * np.arange(count)[:, None], count * size)
            sums = sparse.csr_array(
                (found.residuals.ravel(), np.tile(np.arange(size), count), edges)
            )
            own = np.einsum("jakg,akg->kgj", shifts, found.pulls)
            scores = extended(sums @ design, own.reshape(shares.size, -1))
        # The scores have a row for each node and group, and are sparse if the design is.
        groups = np.tile(np.arange(len(weights)), len(shares))
        if sparse.issparse(scores):
            centres = sparse.csr_array((shares.ravel(), (groups, np.arange(len(groups))))) @ scores
        else:
            centres = np.einsum("kg,kgj->gj", shares, scores.reshape(*shares.shape, -1))
        roots = np.sqrt(shares * weights).reshape(-1, 1)
        return centres, mean - cross_product((scores - centres[groups]) * roots)

    def _inner_derivatives(
        self, found: Posterior, design: Linear, moves: Array, weights: Array
    ) -> tuple[Linear, Array]:
        """Return each group's score at each node, and the weighted sum of the information there."""
        (count, groups), size = weights.shape, design.shape[0]
        cells = np.arange(count * groups).repeat(np.tile(found.rows.sizes, count))
        scores, total, moves = 0, np.zeros(1), moves.reshape(len(moves), -1).T
        for inner in found.inner:
            owners = cells[inner.positions[inner.rows.starts]]
            wider = extended(design[inner.positions % size], moves[inner.positions])
            own, information = self._within.derivatives(inner, wider, weights.ravel()[owners])
            scores, total = scores + summing(owners, weights.size) @ own, total + information
        return scores, np.asarray(total)
