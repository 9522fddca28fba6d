"""The softmax likelihood with coefficients for every class, which only a penalty identifies."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, side_by_side
from glmlogit.families.base import Family, Sums
from glmlogit.families.multinomial import Multinomial

# Up to this many classes, a product for each pair costs half as much as one for all.
FEW_CLASSES = 12
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Symmetric(Multinomial):
    """P(k) ∝ exp(x'β_k). Adding one vector to every β_k changes no probability."""

    @property
    def others(self) -> Array:
        return np.arange(self.classes)

    @property
    def anchored(self) -> Family:
        return Multinomial(self.classes)

    def centre(self, parameters: Array, average: Callable[..., Array] = np.mean) -> Array:
        by_class = parameters.reshape(self.classes, -1)
        return np.asarray(by_class - average(by_class, axis=0)).reshape(parameters.shape)

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        loglik, fitted, residuals = self._pointwise(block, parameters)
        matrix = block.matrix
        score = matrix.transposed_times(block.weighted(residuals)).ravel()
        if not information:
            return loglik, score, None
        pairs = _pair_by_pair if self.classes <= FEW_CLASSES else _all_pairs
        total, own = -pairs(block, fitted), np.arange(self.classes)
        # p_k (1 - p_k) is the sum of p_k p_j over the other classes, which does not cancel.
        total[own, :, own] = 0
        total[own, :, own] = -total.sum(axis=2)
        return loglik, score, total.reshape(len(score), len(score))

    def curvature(self, block: Block, parameters: Array) -> Callable[[Array], Array]:
        fitted = self._pointwise(block, parameters)[1]
        weighted = block.weighted(fitted)

        def times(vector: Array) -> Array:
            moves = self._linear(block.matrix, vector)
            moves -= np.einsum("ki,ki->i", fitted, moves)
            return block.matrix.transposed_times(weighted * moves).ravel()

        return times


def _pair_by_pair(block: Block, fitted: Array) -> Array:
    """Return X' diag(w p_j p_k) X at [j, :, k], for different classes j and k."""
    total = np.zeros((len(fitted), block.matrix.width) * 2)
    for j, k in combinations(range(len(fitted)), 2):
        total[j, :, k] = total[k, :, j] = block.matrix.gram(block.weighted(fitted[j] * fitted[k]))
    return total


def _all_pairs(block: Block, fitted: Array) -> Array:
    """As `_pair_by_pair`, from one large product for each stretch of rows."""
    classes, width = len(fitted), block.matrix.width
    total = np.zeros((classes * width,) * 2)
    for start in range(0, len(block), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        part = block.take(rows)
        columns = Matrix.of(part.matrix.times(np.eye(width)).T)
        total += side_by_side(columns, fitted[:, rows]).gram(part.weights)
    return total.reshape((classes, width) * 2)
