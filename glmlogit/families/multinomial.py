"""The softmax likelihood, with one class as the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, side_by_side
from glmlogit.families.base import Constraints, Family, Scores, Sums


@dataclass(frozen=True)
class Multinomial(Family):
    """log P(k) / P(baseline) = x'β_k. The parameters are the β_k, one class after another."""

    classes: int
    baseline: int = 0

    @property
    def n_classes(self) -> int:
        return self.classes

    @property
    def others(self) -> Array:
        """The classes that have parameters."""
        return np.flatnonzero(np.arange(self.classes) != self.baseline)

    def size(self, width: int) -> int:
        return width * len(self.others)

    def columns(self, width: int) -> Array:
        return np.tile(np.arange(width), len(self.others))

    def lift(self, transform: Array) -> Array:
        return np.kron(np.eye(len(self.others)), transform)

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        start = np.zeros((len(self.others), width))
        if intercept and totals.all():
            start[:, 0] = np.log(totals[self.others] / totals[self.baseline])
        return start.ravel()

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        loglik, fitted, residuals = self._pointwise(block, parameters)
        matrix, width = block.matrix, block.matrix.width
        score = matrix.transposed_times(block.weighted(residuals[self.others])).ravel()
        if not information:
            return loglik, score, None
        total = -side_by_side(matrix, fitted[self.others]).gram(block.weights)
        for position, k in enumerate(self.others):
            # 1 - p as the sum of the other classes: subtraction would lose it in the tail.
            rest = fitted[:k].sum(axis=0) + fitted[k + 1 :].sum(axis=0)
            own = slice(position * width, (position + 1) * width)
            total[own, own] = matrix.gram(block.weighted(fitted[k] * rest))
        return loglik, score, total

    def scores(self, block: Block, parameters: Array) -> Scores:
        _, _, residuals = self._pointwise(block, parameters)
        return Scores(side_by_side(block.matrix, residuals[self.others]), block)

    def information_roots(self, block: Block, parameters: Array) -> Iterator[tuple[Matrix, Array]]:
        # The information is the variance of the score: a term for each class that may happen.
        fitted = self._pointwise(block, parameters)[1]
        for k, chance in enumerate(fitted):
            residuals = (self.others == k)[:, None] - fitted[self.others]
            yield side_by_side(block.matrix, residuals * np.sqrt(chance)), np.arange(len(block))

    def jeffreys(
        self, block: Block, parameters: Array, covariance: Array, information: bool
    ) -> tuple[Array, Array | None]:
        # Each class gains half its share of the row's leverage as observations (Bull et al., 2002).
        fitted = self._pointwise(block, parameters)[1]
        shares = np.array(
            [roots.quadratic(covariance) for roots, _ in self.information_roots(block, parameters)]
        )
        added = block.weighted(shares - fitted * shares.sum(axis=0)) / 2
        return block.matrix.transposed_times(added[self.others]).ravel(), None

    def leverage(self, block: Block, parameters: Array, covariance: Array) -> Array:
        fitted, matrix = self._pointwise(block, parameters)[1][self.others], block.matrix
        by_class = covariance.reshape(len(fitted), matrix.width, len(fitted), matrix.width)
        own = sum(chance * matrix.quadratic(by_class[k, :, k]) for k, chance in enumerate(fitted))
        return np.asarray((own - side_by_side(matrix, fitted).quadratic(covariance)).clip(0))

    def constraints(self, block: Block) -> Iterator[Constraints]:
        for step in range(1, self.classes):
            rival = (block.response + step) % self.classes
            matrix = self._difference(block.matrix, block.response, rival)
            yield Constraints(matrix, np.arange(len(block)), rival)

    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        mask = np.zeros((len(block), self.classes), bool)
        mask[owners, slots] = True
        return replace(block, mask=mask)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        matrix, width = block.matrix, block.matrix.width
        if direction is not None:
            leader = self._linear(matrix, direction).argmax(axis=0)
            everyone = (np.full(len(block), k) for k in range(self.classes))
            return [replace(block, matrix=self._difference(matrix, k, leader)) for k in everyone]
        places = np.full((self.classes, width), -1)
        places[self.others] = np.arange(self.size(width)).reshape(-1, width)
        return [replace(block, matrix=matrix.moved(place, self.size(width))) for place in places]

    def probabilities(self, block: Block, predictors: Array) -> Array:
        odds = np.exp(predictors - predictors.max(axis=0))
        probabilities: Array = odds / odds.sum(axis=0)
        return probabilities

    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        for k in range(self.classes):
            rivals = np.where(np.arange(self.classes)[:, None] == k, -np.inf, predictors)
            rest = np.logaddexp.reduce(rivals, axis=0)
            slopes = -np.exp(rivals - rest)
            slopes[k] = 1
            yield predictors[k] - rest, side_by_side(block.matrix, slopes[self.others])

    def _linear(self, matrix: Matrix, parameters: Array) -> Array:
        coefficients = np.zeros((self.classes, matrix.width))
        coefficients[self.others] = parameters.reshape(len(self.others), matrix.width)
        return matrix.times(coefficients)

    def _difference(self, matrix: Matrix, plus: Array, minus: Array) -> Matrix:
        others = self.others[:, None]
        return side_by_side(matrix, (plus == others) * 1.0 - (minus == others))

    def _pointwise(self, block: Block, parameters: Array) -> tuple[float, Array, Array]:
        linear = self._linear(block.matrix, parameters)
        if block.mask is not None:
            linear[block.mask.T] = -np.inf
        linear -= linear.max(axis=0)
        fitted = np.exp(linear)
        total = fitted.sum(axis=0)
        fitted /= total
        observed = block.response, np.arange(len(block))
        loglik = block.weighted(linear[observed] - np.log(total)).sum()
        residuals = -fitted
        residuals[observed] = 0
        residuals[observed] = -residuals.sum(axis=0)
        return float(loglik), fitted, residuals
