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
from glmlogit.blocks.sparse import MANY_LEVELS, factors_of
from glmlogit.engine.linalg import Linear, dense
from glmlogit.families.mixed import GroupEffects
from glmlogit.integration.laplace import Normal
from glmlogit.integration.pieces import Part, Piece
from glmlogit.integration.system import System

# An SD of this many standard errors of the overall mean changes no degrees of freedom. It stands in
# for zero where L has to be inverted.
NEGLIGIBLE = 0.02
# An SD that is as good as infinite.
WIDE = 50


class Moments(NamedTuple):
    """What Kenward and Roger's (1997) formulas need. They add across pieces.

    Each entry of the effects' covariance has a matrix D, the derivative of V by that entry.

    Attributes
    ----------
    information, within
        X'V⁻¹X; and the same if the effects varied so much that only comparisons within groups
        counted.
    losses, products
        X'V⁻¹DV⁻¹X for each entry, and X'V⁻¹DV⁻¹DV⁻¹X for each pair of entries.
    traces
        ½ tr(V⁻¹DV⁻¹D) for each pair, which is the information on the entries.
    """

    information: Array
    within: Array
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
            factors = factors_of(matrix)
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
        piece, weights = self.piece, self.system.weights[:, None]
        if values.shape[1] > MANY_LEVELS:
            # Forming the matrix first avoids a copy of every column for every event.
            return np.asarray((piece.transposed @ (piece.design * weights)) @ values)
        return np.asarray(piece.transposed @ (weights * (piece.design @ values)))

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
        """Return X'V⁻¹X, what it loses as LL' moves by each unit U, and each UZ'V⁻¹X."""
        solved = self._covariance_times(self.cross)
        shrunk = self.cross - self._gram_times(solved)
        moved = np.array([self.piece.mapped(unit, shrunk) for unit in units])
        return self.fixed - self.cross.T @ solved, shrunk.T @ moved, moved

    def moments(self, units: Array) -> Moments:
        """Return the moments for these symmetric `units`, one for each entry of LL'."""
        information, losses, moved = self.sensitivity(units)
        products = [moved.transpose(0, 2, 1) @ self._shrunk(self._gram_times(own)) for own in moved]
        wide = self.at(WIDE * np.eye(len(self.system.factor)))
        within = self.fixed - self.cross.T @ wide._covariance_times(self.cross)
        return Moments(
            information, within, losses, np.stack(products, axis=1), self._traces(units) / 2
        )

    def _traces(self, units: Array) -> Array:
        """Return tr(BUBU) for each pair of units, without forming B = Z'V⁻¹Z.

        For v rather than the effects themselves, B is I - H⁻¹. Its block for the inner effects is
        block diagonal, less a product through the covariance of the outer ones.
        """
        system, pattern, first = self.system, self.system.pattern, self.piece.parts[0]
        factor, least = system.factor.copy(), NEGLIGIBLE / np.sqrt(system.weights.sum() + 1)
        if (small := np.flatnonzero(np.abs(factor.diagonal()) < least)).size:
            factor[small, small] = least
            system = System(pattern, system.weights, factor)
        inverse = np.linalg.inv(factor)
        units, alone = inverse @ units @ inverse.T, system.roots @ system.roots.transpose(0, 2, 1)
        own = first.block(units)[:, None]
        whole, shared = (
            own @ (np.eye(len(first.effects)) - alone),
            own @ (system.inner_covariances - alone),
        )
        traces = np.einsum("jgab,kgba->jk", whole, whole - 2 * shared)
        if not len(pattern.outer):
            return np.asarray(traces)
        covariance, inner, outer = system.outer_covariance, {}, {}
        for j, unit in enumerate(units):
            if own[j].any():
                middle = _diagonal(system.roots.transpose(0, 2, 1) @ own[j] @ system.roots)
                inner[j] = covariance @ dense(system.cross.T @ (middle @ system.cross))
            else:
                blocks = self._outer_blocks(unit)
                outer[j] = (moved := blocks @ covariance), dense(blocks) - moved
        for j, k in np.ndindex(traces.shape):
            if j in inner and k in inner:
                traces[j, k] += np.einsum("ab,ba->", inner[j], inner[k])
            elif j in inner:
                traces[j, k] = traces[k, j] = np.vdot(inner[j], outer[k][0])
            elif k in outer:
                traces[j, k] = np.einsum("ab,ba->", outer[j][1], outer[k][1])
        return np.asarray((traces + traces.T) / 2)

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
