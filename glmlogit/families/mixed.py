"""The binary model with a normal random intercept, and perhaps a random slope, for each group."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, overlay
from glmlogit.blocks.source import add
from glmlogit.families.base import Sums
from glmlogit.families.binary import Binary
from glmlogit.families.quadrature import derivatives, effect_columns, find_modes, posteriors

# An average risk is a sum over normal deviates this far out, and over the SD at most this far
# apart. The error of that trapezoid rule is then under 1e-12, up to the widest SD.
FURTHEST, SPACING, WIDEST = 10, 0.7, 100


class Slope(NamedTuple):
    """The design column with a random slope, which acts on (column - centre) / scale."""

    column: int
    centre: float
    scale: float


class Linearised(NamedTuple):
    """The linear mixed model that matches this one at each group's likeliest effects.

    With the fixed and random columns X and Z, and the rows' information W there, it has X'WX, and
    for each group Z'WX and Z'WZ.
    """

    effects: Array
    fixed: Array
    cross: Array
    random: Array

    def information(self, factor: Array) -> Array:
        """Return the coefficients' information if the groups' covariance is LL'."""
        between, flat = factor @ factor.T, (-1, len(self.fixed))
        posterior = between @ np.linalg.inv(np.eye(len(factor)) + self.random @ between)
        return np.asarray(
            self.fixed - self.cross.reshape(flat).T @ (posterior @ self.cross).reshape(flat)
        )


@dataclass(frozen=True)
class Mixed(Binary):
    """logit P(event) = x'β + z'Lv, where each group draws its standard normal v.

    The parameters are β and then the lower triangle of L. Its signs are free, so a variance of
    zero is an ordinary point and no boundary. A likelihood needs a block of whole `groups`.
    Predictions are averaged over v.
    """

    slope: Slope | None = None

    @property
    def effects(self) -> int:
        """The number of random effects in a group."""
        return 1 if self.slope is None else 2

    @property
    def ancillary(self) -> int:
        return self.effects * (self.effects + 1) // 2

    @property
    def unscaling(self) -> Array:
        """The map from a group's effects to those of the slope's column as it was given."""
        if self.slope is None:
            return np.eye(1)
        return np.array([[1, -self.slope.centre / self.slope.scale], [0, 1 / self.slope.scale]])

    def factor(self, parameters: Array) -> Array:
        """Return L."""
        factor = np.zeros((self.effects, self.effects))
        factor[np.tril_indices(self.effects)] = parameters[-self.ancillary :]
        return factor

    def with_factor(self, parameters: Array, factor: Array) -> Array:
        """Return the parameters with another L."""
        return np.append(parameters[: -self.ancillary], factor[np.tril_indices(self.effects)])

    @np.errstate(all="ignore")
    def components(self, parameters: Array) -> Array:
        """Return each effect's SD, and then any correlation."""
        factor = self.unscaling @ self.factor(parameters)
        sds = np.linalg.norm(factor, axis=1)
        correlation = (factor[1:] @ factor[0] / sds.prod()).round(12)
        return np.append(sds, correlation.clip(-1, 1))

    def size(self, width: int) -> int:
        return width + self.ancillary

    def columns(self, width: int) -> Array:
        return np.pad(np.arange(width), (0, self.ancillary))

    def lift(self, transform: Array) -> Array:
        return np.asarray(linalg.block_diag(transform, np.eye(self.ancillary)))

    def prepare(self, block: Block) -> Block:
        if self.slope is None:
            return block
        values = block.matrix.times((np.arange(block.matrix.width) == self.slope.column) * 1.0)
        return replace(block, covariate=(values - self.slope.centre) / self.slope.scale)

    def _fixed(self, block: Block, parameters: Array) -> Array:
        return block.predictor(parameters[: -self.ancillary])

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        found = posteriors(block, self._fixed(block, parameters), self.factor(parameters))
        sums: Sums = reduce(
            add, ((one.logliks.sum(), *derivatives(one, information)) for one in found)
        )
        return sums

    def quadrature_error(self, parameters: Array, block: Block) -> float:
        """Return the largest error of any group's integrals."""
        found = posteriors(block, self._fixed(block, parameters), self.factor(parameters))
        return float(max(one.errors.max() for one in found))

    def linearised(self, parameters: Array, block: Block) -> Linearised:
        """Find the likeliest effects of a block's groups, and the information there."""
        fixed, factor = self._fixed(block, parameters), self.factor(parameters)
        (starts, sizes), columns = block.sets(), effect_columns(block)
        effects = find_modes(block, fixed, factor).centres @ factor.T
        predictor = fixed + (columns * np.repeat(effects.T, sizes, 1)).sum(axis=0)
        weights, labels = (
            block.weighted(self.link.derivative(predictor)),
            np.arange(len(starts)).repeat(sizes),
        )
        cross = [
            block.matrix.scale_rows(weights * one).sums_by(labels, len(starts)).toarray()
            for one in columns
        ]
        random = np.add.reduceat(columns[:, None] * columns * weights, starts, 2).T
        return Linearised(effects, block.matrix.gram(weights), np.stack(cross, axis=1), random)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        """Return x'β, and then each entry of z'L, whose length is the row's SD between groups."""
        width, columns = block.matrix.width, effect_columns(block)
        effect, node = np.tril_indices(self.effects)
        found = [replace(block, matrix=block.matrix.moved(np.arange(width), self.size(width)))]
        for own in (node == k for k in range(self.effects)):
            matrix = Matrix(columns[effect[own]], width + np.flatnonzero(own), (), self.size(width))
            found.append(replace(block, matrix=matrix, offset=None))
        return found

    def probabilities(self, block: Block, predictors: Array) -> Array:
        return self.class_probabilities(block, predictors)[1:]

    def class_probabilities(self, block: Block, predictors: Array) -> Array:
        smaller = _smaller_tail(predictors[0], np.linalg.norm(predictors[1:], axis=0))[0]
        return np.where(predictors[0] > 0, [smaller, 1 - smaller], [1 - smaller, smaller])

    @np.errstate(all="ignore")
    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        spread, sign = np.linalg.norm(predictors[1:], axis=0), np.where(predictors[0] > 0, -1, 1)
        smaller, *slopes = _smaller_tail(predictors[0], spread)
        by_mean, by_spread = np.nan_to_num(slopes / (smaller * (1 - smaller)))
        width, (effect, node) = block.matrix.width, np.tril_indices(self.effects)
        moves = effect_columns(block)[effect] * np.nan_to_num(predictors[1:] / spread)[node]
        random = Matrix(
            moves * sign * by_spread, width + np.arange(self.ancillary), (), self.size(width)
        )
        fixed = block.matrix.scale_rows(by_mean).moved(np.arange(width), self.size(width))
        return iter([(sign * special.logit(smaller), overlay([fixed, random]))])


def _smaller_tail(mean: Array, spread: Array) -> Array:
    """Average the risk over normal log-odds around -|mean|, with its slopes by mean and spread."""
    step = SPACING / np.clip(np.nan_to_num(spread).max(initial=0), 1.4, WIDEST)
    places = step * np.arange(-(FURTHEST // step), FURTHEST // step + 1)
    weights, low, sums = special.softmax(-(places**2) / 2), -np.abs(mean), np.zeros((3, len(mean)))
    for place, weight in zip(places, weights, strict=True):
        risk = special.expit(low + place * spread)
        slope = weight * risk * (1 - risk)
        sums += weight * risk, slope, slope * place
    return sums
