"""Cumulative logits with their own slopes: the alternative to proportional odds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, side_by_side
from glmlogit.families.base import Constraints, Sums
from glmlogit.families.ordinal import LOWER, UPPER, Margins, Ordinal, margin_terms


@dataclass(frozen=True)
class Cumulative(Ordinal):
    """logit P(y ≤ j) = x'γ_j - offset. `Partial` makes a model of it that predicts."""

    def size(self, width: int) -> int:
        return width * (self.classes - 1)

    def columns(self, width: int) -> Array:
        return np.tile(np.arange(width), self.classes - 1)

    def lift(self, transform: Array) -> Array:
        return np.kron(np.eye(self.classes - 1), transform)

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        return np.kron(super().start(totals, 1, True), np.arange(width) == 0)

    def terms(self, block: Block, parameters: Array) -> Margins:
        linear = block.matrix.times(parameters.reshape(self.classes - 1, -1))
        edge = np.full((1, len(block)), np.inf)
        linear -= 0 if block.offset is None else block.offset
        bounds = np.concatenate([-edge, linear, edge])
        rows = np.arange(len(block))
        margins = np.array([bounds[block.response + 1, rows], -bounds[block.response, rows]])
        return margin_terms(block, margins)

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        terms, ones = self.terms(block, parameters), np.ones(len(block))
        upper, lower = terms.tails + terms.gap_slope
        rows = self._by_margins(block.matrix, block.response, upper, lower)
        score = rows.transposed_times(block.weighted(ones))
        if not information:
            return terms.loglik, score, None
        total = np.zeros((len(score), len(score)))
        for roots, _ in self.information_roots(block, parameters):
            total += roots.gram(block.weights)
        return terms.loglik, score, total

    def constraints(self, block: Block) -> Iterator[Constraints]:
        for slot, absent in ((UPPER, self.classes - 1), (LOWER, 0)):
            owners = np.flatnonzero(block.response != absent)
            slots = np.full(len(owners), slot)
            matrix, classes = block.matrix.take(owners), block.response[owners]
            yield Constraints(self._by_margins(matrix, classes, 1.0 - slots, slots), owners, slots)

    def _by_margins(self, matrix: Matrix, classes: Array, upper: Array, lower: Array) -> Matrix:
        cuts = np.arange(self.classes - 1)[:, None]
        return side_by_side(matrix, (classes == cuts) * upper - (classes - 1 == cuts) * lower)
