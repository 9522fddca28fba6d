"""The linear mixed model that matches a piece at its likeliest effects.

It has the events' weights W, and so the covariance V = W⁻¹ + ZLL'Z'. It gives the optimiser its
curvature, the groups their uncertainty, and the standard errors their degrees of freedom.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import Linear, dense
from glmlogit.families.mixed import GroupEffects
from glmlogit.integration.laplace import Normal
from glmlogit.integration.pieces import Part, Piece
from glmlogit.integration.system import System


class Moments(NamedTuple):
    """What Kenward and Roger's (1997) formulas need. They add across pieces.

    Each entry of the effects' covariance has a matrix D, the derivative of V by that entry.

    Attributes
    ----------
    information
        X'V⁻¹X.
    losses, products
        X'V⁻¹DV⁻¹X for each entry, and X'V⁻¹DV⁻¹DV⁻¹X for each pair of entries.
    traces
        ½ tr(V⁻¹DV⁻¹D) for each pair, which is the information on the entries.
    """

    information: Array
    losses: Array
    products: Array
    traces: Array


@dataclass(frozen=True)
class Linearised:
    """A piece's `system`, with X'WX as `fixed`, Z'WX as `cross`, and the effects' own `scores`."""

    system: System
    fixed: Array
    cross: Array
    scores: Array

    @classmethod
    def of(cls, normal: Normal, remainder: Array | float) -> Linearised:
        """Linearise at an approximation, given any information that the events do not hold."""
        system, piece = normal.system, normal.system.pattern.piece
        matrix, cross = piece.events.matrix, np.zeros((piece.size, piece.events.matrix.width))
        cross[:, matrix.dense_columns] = piece.transposed @ (matrix.dense * system.weights).T
        if matrix.indicators:
            factors = replace(matrix, dense=matrix.dense[:0], dense_columns=np.zeros(0, int))
            for places, column in zip(piece.places, piece.columns, strict=True):
                cross += factors.scale_rows(column * system.weights).sums_by(places, piece.size)
        scores = piece.transposed @ normal.residuals
        return cls(system, matrix.gram(system.weights) + remainder, cross, scores)

    @property
    def piece(self) -> Piece:
        """The rows."""
        return self.system.pattern.piece

    def at(self, factor: Array) -> Linearised:
        """Return the model with the same weights and another L."""
        return replace(self, system=System(self.system.pattern, self.system.weights, factor))

    def _gram_times(self, values: Array) -> Array:
        """Multiply columns by Z'WZ."""
        weighted = self.system.weights[:, None] * (self.piece.design @ values)
        return np.asarray(self.piece.transposed @ weighted)

    def _covariance_times(self, values: Array) -> Array:
        """Multiply columns by the covariance of the effects around their estimates."""
        piece, factor = self.piece, self.system.factor
        return piece.mapped(factor, self.system.solve(piece.mapped(factor.T, values)))

    def _shrunk(self, values: Array) -> Array:
        """Turn Z'WY into Z'V⁻¹Y."""
        return np.asarray(values - self._gram_times(self._covariance_times(values)))

    def _changes(self, basis: Array) -> Array:
        """Return the change of LL' along each of a `basis` of changes of L, times the scores."""
        halves = basis @ self.system.factor.T
        return np.transpose([self.piece.mapped(half + half.T, self.scores) for half in halves])

    def average_information(self, basis: Array) -> Array:
        """Approximate the information on the coefficients and L (Gilmour and others, 1995)."""
        changes = self._changes(basis) / np.sqrt(2)
        cross = np.hstack([self.cross, self._gram_times(changes)])
        lower, width = changes.T @ cross, len(self.fixed)
        total = np.vstack([np.hstack([self.fixed, lower[:, :width].T]), lower])
        return np.asarray(total - cross.T @ self._covariance_times(cross))

    def sensitivity(self, units: Array) -> tuple[Array, Array, Array]:
        """Return X'V⁻¹X, what it loses as LL' moves by each of the `units`, and Z'V⁻¹X."""
        solved = self._covariance_times(self.cross)
        shrunk = self.cross - self._gram_times(solved)
        losses = np.array([shrunk.T @ self.piece.mapped(unit, shrunk) for unit in units])
        return self.fixed - self.cross.T @ solved, losses, shrunk

    def moments(self, units: Array) -> Moments:
        """Return the moments for these symmetric `units`, one for each entry of LL'."""
        information, losses, shrunk = self.sensitivity(units)
        moved = np.array([self.piece.mapped(unit, shrunk) for unit in units])
        products = [moved.transpose(0, 2, 1) @ self._shrunk(self._gram_times(own)) for own in moved]
        return Moments(information, losses, np.stack(products, axis=1), self._traces(units) / 2)

    def _traces(self, units: Array) -> Array:
        """Return tr(BUBU) for each pair of units, without forming B = Z'V⁻¹Z.

        With the inner effects integrated out, B would have the diagonal blocks `inner`, and the
        blocks `cross` and `outer`. Integrating the outer effects too subtracts a product through
        their covariance, which is small enough to be dense.
        """
        system, pattern, first = self.system, self.system.pattern, self.piece.parts[0]
        near, far = self.piece.columns[pattern.inner], self.piece.columns[pattern.outer]
        gram, own = pattern.inner_sums(near, near * system.weights), first.block(units)
        through = gram @ first.block(system.factor) @ system.roots
        inner = gram - through @ through.transpose(0, 2, 1)
        scaled = own[:, None] @ inner
        traces = np.einsum("jgab,kgba->jk", scaled, scaled)
        if not len(far):
            return np.asarray(traces)
        weighted, rest = far * system.weights, self._outer_blocks
        whitened = pattern.crossed_sums(system.whitened, weighted)
        outer = pattern.outer_sums(far, weighted) - dense(whitened.T @ whitened)
        near = near - pattern.by_row(through, system.whitened)
        cross, factor = pattern.crossed_sums(near, weighted), rest(system.factor)
        covariance = factor @ (factor @ system.outer_covariance).T

        def between(matrices: Array) -> Array:
            return dense(cross.T @ pattern.crossed_sums(pattern.by_row(matrices, near), weighted))

        kept = np.eye(len(outer)) - covariance @ outer
        outer, is_inner = outer @ kept, np.asarray(own.any(axis=(1, 2)))
        spans = {j: between(np.broadcast_to(own[j], inner.shape)) for j in np.flatnonzero(is_inner)}
        others = {k: rest(units[k]) for k in np.flatnonzero(~is_inner)}
        turned = {j: covariance @ span for j, span in spans.items()}
        turned |= {k: unit @ outer for k, unit in others.items()}
        for j, k in zip(*np.tril_indices(len(units)), strict=True):
            if is_inner[j] == is_inner[k]:
                traces[j, k] += (turned[j] * turned[k].T).sum()
            if is_inner[j] and is_inner[k]:
                traces[j, k] -= 2 * (covariance * between(scaled[j] @ own[k])).sum()
            traces[k, j] = traces[j, k]
        for j, span in spans.items():
            left = kept.T @ span
            for k, unit in others.items():
                traces[j, k] = traces[k, j] = ((unit @ left) * kept.T).sum()
        return np.asarray(traces)

    def _outer_blocks(self, matrix: Array) -> Linear:
        """Repeat each outer grouping's block of a matrix along a diagonal, once for each group."""
        parts = self.piece.parts[1:]
        blocks = [_diagonal(np.tile(p.block(matrix), (len(p.groups), 1, 1))) for p in parts]
        return blocks[0] if len(blocks) == 1 else sparse.block_diag(blocks, "csr")

    def uncertainty(self, effects: Array, basis: Array) -> dict[int, tuple[Part, GroupEffects]]:
        """Describe each grouping's estimated effects, given those of v and the `basis` of L.

        At the mode u = LL's, where s are the scores. So a change D of LL' moves u by Ds, less what
        the scores then fall by.
        """
        system, piece, factor = self.system, self.piece, self.system.factor
        changes, found = self._changes(basis), {}
        jacobians = -self._covariance_times(np.hstack([self.cross, self._gram_times(changes)]))
        jacobians[:, len(self.fixed) :] += changes
        inner, size = system.pattern.shape
        for part in piece.parts:
            own = part.block(factor)
            if part is piece.parts[0]:
                covariances = system.inner_covariances
                loadings = -sparse.csr_array(_diagonal(own @ system.roots) @ system.cross)
            else:
                places = part.by_group(np.arange(piece.size) - inner)
                covariances = system.outer_covariance[places[:, :, None], places[:, None]]
                chosen = sparse.eye_array(size, format="csr")[places.ravel()]
                loadings = _diagonal(np.tile(own, (len(places), 1, 1))) @ chosen
            estimates = part.by_group(effects) @ own.T
            found[part.grouping] = (
                part,
                GroupEffects(
                    estimates, own @ covariances @ own.T, part.by_group(jacobians), loadings
                ),
            )
        return found


def _diagonal(blocks: Array) -> sparse.csr_array:
    """Put square blocks along the diagonal of a sparse matrix."""
    count, size = blocks.shape[:2]
    columns = np.tile(np.arange(count * size).reshape(count, size), size).ravel()
    edges = size * np.arange(count * size + 1)
    return sparse.csr_array((blocks.ravel(), columns, edges), (count * size,) * 2)
