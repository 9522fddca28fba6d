"""The softmax likelihood with coefficients for every class, which only a penalty identifies."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.families.base import Family, Sums
from glmlogit.families.multinomial import Multinomial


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
        # p_k (1 - p_k) is the sum of p_k p_j over the other classes, so each pair serves twice.
        total = np.zeros((self.classes, matrix.width) * 2)
        for j, k in combinations(range(self.classes), 2):
            gram = matrix.gram(block.weighted(fitted[j] * fitted[k]))
            total[j, :, k] = total[k, :, j] = -gram
            total[j, :, j] += gram
            total[k, :, k] += gram
        return loglik, score, total.reshape(len(score), len(score))

    def curvature(self, block: Block, parameters: Array) -> Callable[[Array], Array]:
        fitted = self._pointwise(block, parameters)[1]
        weighted = block.weighted(fitted)

        def times(vector: Array) -> Array:
            moves = self._linear(block.matrix, vector)
            moves -= np.einsum("ki,ki->i", fitted, moves)
            return block.matrix.transposed_times(weighted * moves).ravel()

        return times
