"""The softmax likelihood, with one class as the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, side_by_side
from glmlogit.families.base import Constraints, Family, Scores, Sums

# Above this probability, the variance of a class's log-odds would lose digits in a difference.
NEAR_CERTAIN = 0.9
# The variances under this many covariances are remembered: a clustered fit has three.
REMEMBERED = 3


@dataclass
class _Gradients:
    """The gradients of all classes' log-probabilities: (e - p) ⊗ x, where e marks the class.

    They share the part p ⊗ x, so the variances of all cost about as much as those of one class.
    """

    others: Array
    matrix: Matrix
    fitted: Array
    known: list[tuple[Array, Array]] = field(default_factory=list)

    def variances(self, covariance: Array) -> Array:
        """Return the variance of each class's log-probability in each row."""
        matrix, others, fitted = self.matrix, self.others, self.fitted[self.others]
        if matrix.indicators:
            marks = others[:, None] == np.arange(len(self.fitted))[:, None, None]
            return np.array([side_by_side(matrix, e - fitted).quadratic(covariance) for e in marks])
        by_class = covariance.reshape(len(others), matrix.width, -1)[:, matrix.dense_columns]
        mean, cross = side_by_side(matrix, fitted), np.zeros_like(self.fitted)
        moved = mean.times(by_class.reshape(-1, len(covariance)))
        moved = moved.reshape(len(others), *matrix.dense.shape)
        cross[others] = np.einsum("kjn,jn->kn", moved, matrix.dense)
        total = (self.fitted * cross).sum(axis=0) - 2 * cross
        blocks = covariance.reshape((len(others), matrix.width) * 2)
        total[others] += [matrix.quadratic(blocks[k, :, k]) for k in range(len(others))]
        return np.asarray(total)

    def remembered(self, covariance: Array) -> Array:
        """Return the `variances`, which are worked out only for the first class that asks."""
        found = next((own for form, own in self.known if form is covariance), None)
        if found is None:
            found = self.variances(covariance)
            self.known = [(covariance, found), *self.known[: REMEMBERED - 1]]
        return found


@dataclass(frozen=True)
class _LogOddsGradient(Matrix):
    """The gradient of the log-odds of class `k`, whose variances come from the `shared` ones."""

    shared: _Gradients
    k: int

    def quadratic(self, form: Array) -> Array:
        if self.indicators:
            return super().quadratic(form)
        fitted = self.shared.fitted[self.k]
        variances = self.shared.remembered(form)[self.k] / (1 - fitted.clip(max=NEAR_CERTAIN)) ** 2
        if len(certain := np.flatnonzero(fitted > NEAR_CERTAIN)):
            variances[certain] = self.take(certain).quadratic(form)
        return np.asarray(variances)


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
        # 1 - p as the sum of the other classes: subtraction would lose it in the tail.
        rest = (1 - np.eye(self.classes)) @ fitted
        for position, k in enumerate(self.others):
            own = slice(position * width, (position + 1) * width)
            total[own, own] = matrix.gram(block.weighted(fitted[k] * rest[k]))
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
        shares = fitted * _Gradients(self.others, block.matrix, fitted).variances(covariance)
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
        # Odds are taken against the likeliest rival, which is the runner-up for the leading class.
        leads = np.arange(self.classes)[:, None] == predictors.argmax(axis=0)
        behind = np.where(leads, -np.inf, predictors)
        tops = np.nan_to_num([predictors.max(axis=0), behind.max(axis=0)], neginf=0)
        odds, odds_behind = np.exp(predictors - tops[0]), np.exp(behind - tops[1])
        shared = _Gradients(self.others, block.matrix, odds / odds.sum(axis=0))
        for k, is_leader in enumerate(leads):
            rivals = np.where(is_leader, odds_behind, odds)
            rivals[k] = 0
            slopes = rivals / -(total := rivals.sum(axis=0))
            slopes[k] = 1
            own = side_by_side(block.matrix, slopes[self.others])
            yield (
                predictors[k] - np.where(is_leader, tops[1], tops[0]) - np.log(total),
                _LogOddsGradient(
                    own.dense, own.dense_columns, own.indicators, own.width, shared, k
                ),
            )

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
