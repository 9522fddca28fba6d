"""A model with a normal random intercept, and perhaps a random slope, for each group."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, overlay
from glmlogit.blocks.source import add
from glmlogit.families.base import Sums
from glmlogit.families.holding import Holder, Latent
from glmlogit.families.links import Link, Logit
from glmlogit.families.quadrature import derivatives, effect_columns, find_modes, posteriors

# An average risk is a sum over normal deviates this far out, and at most this many of the link's
# own SDs apart. The error of that trapezoid rule is then under 1e-8, up to the widest SD.
FURTHEST, SPACING, WIDEST = 10, 0.38, 100
# A smaller SD counts as this one, so that the steps still follow the normal density itself.
NARROWEST = 0.76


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
class Mixed(Holder):
    """Shifts a family's latent variable by z'Lv, where each group draws a standard normal v.

    The parameters are the family's own and then the lower triangle of L. Its signs are free, so a
    variance of zero is an ordinary point and no boundary. A likelihood needs a block of whole
    `groups`. Predictions are averaged over v.
    """

    slope: Slope | None = None

    @property
    def effects(self) -> int:
        """The number of random effects in a group."""
        return 1 if self.slope is None else 2

    @property
    def entries(self) -> int:
        """The number of parameters in L."""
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
        factor[np.tril_indices(self.effects)] = parameters[-self.entries :]
        return factor

    def with_factor(self, parameters: Array, factor: Array) -> Array:
        """Return the parameters with another L."""
        return np.append(parameters[: -self.entries], factor[np.tril_indices(self.effects)])

    @np.errstate(all="ignore")
    def components(self, parameters: Array) -> Array:
        """Return each effect's SD, and then any correlation."""
        factor = self.unscaling @ self.factor(parameters)
        sds = np.linalg.norm(factor, axis=1)
        correlation = (factor[1:] @ factor[0] / sds.prod()).round(12)
        return np.append(sds, correlation.clip(-1, 1))

    def saved(self) -> dict[str, Any]:
        return {"kind": "random", "slope": self.slope and self.slope._asdict()}

    def size(self, width: int) -> int:
        return self.held.size(width) + self.entries

    def columns(self, width: int) -> Array:
        return np.pad(self.held.columns(width), (0, self.entries))

    def lift(self, transform: Array) -> Array:
        return np.asarray(linalg.block_diag(self.held.lift(transform), np.eye(self.entries)))

    def prepare(self, block: Block) -> Block:
        columns = [np.ones(len(block))]
        if self.slope is not None:
            values = block.matrix.times((np.arange(block.matrix.width) == self.slope.column) * 1.0)
            columns.append((values - self.slope.centre) / self.slope.scale)
        return replace(block, random=np.array(columns).T)

    def _integrand(self, block: Block, parameters: Array) -> tuple[Link, Block, Array, Array]:
        """Return the link, the binary events, their predictors without the effects, and L."""
        events = self.held.events(block)
        fixed = events.predictor(parameters[: -self.entries])
        return self.held.link, events, fixed, self.factor(parameters)

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        link, events, fixed, factor = self._integrand(block, parameters)
        found = posteriors(link, events, fixed, factor)
        loglik, score, matrix = reduce(
            add, ((one.logliks.sum(), *derivatives(one, information)) for one in found)
        )
        own = slice(-self.entries)
        remainder = self.held.remainder(block, events, parameters[own], information)
        score[own] += remainder[1]
        if matrix is not None:
            matrix[own, own] += remainder[2]
        return loglik + remainder[0], score, matrix

    def quadrature_error(self, parameters: Array, block: Block) -> float:
        """Return the largest error of any group's integrals."""
        found = posteriors(*self._integrand(block, parameters))
        return float(max(one.errors.max() for one in found))

    def linearised(self, parameters: Array, block: Block) -> Linearised:
        """Find the likeliest effects of a block's groups, and the information there."""
        link, events, fixed, factor = self._integrand(block, parameters)
        (starts, sizes), columns = events.sets(), effect_columns(events)
        effects = find_modes(link, events, fixed, factor).centres @ factor.T
        predictor = fixed + (columns * np.repeat(effects.T, sizes, 1)).sum(axis=0)
        weights = events.weighted(link.pointwise(events.response, predictor)[2])
        labels = np.arange(len(starts)).repeat(sizes)
        cross = [
            events.matrix.scale_rows(weights * one).sums_by(labels, len(starts)).toarray()
            for one in columns
        ]
        random = np.add.reduceat(columns[:, None] * columns * weights, starts, 2).T
        remainder = self.held.remainder(block, events, parameters[: -self.entries], True)[2]
        information = np.add(events.matrix.gram(weights), np.asarray(remainder))
        return Linearised(effects, information, np.stack(cross, axis=1), random)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        """Return the family's own, and then each entry of z'L, whose length is the row's SD."""
        found = [self._widened(one) for one in self.held.predictors(block, direction)]
        size, (effect, node) = found[0].matrix.width, np.tril_indices(self.effects)
        for own in (np.flatnonzero(node == k) for k in range(self.effects)):
            matrix = Matrix(self._unknown(block)[effect[own]], size - self.entries + own, (), size)
            found.append(replace(block, matrix=matrix, offset=None))
        return found

    def _widened(self, block: Block) -> Block:
        width = block.matrix.width
        return replace(block, matrix=block.matrix.moved(np.arange(width), width + self.entries))

    def _unknown(self, block: Block) -> Array:
        """Return the columns of the effects that a prediction is averaged over."""
        return effect_columns(block)

    @cached_property
    def _on_log_odds(self) -> Latent:
        """The family that takes the log-odds of averaged risks as its predictors."""
        return replace(self.held, link=Logit())

    def _averaged(self, predictors: Array, slopes: bool = False) -> Array:
        spread = np.linalg.norm(predictors[-self.effects :], axis=0)
        return _averaged_log_odds(self.held.link, predictors[: -self.effects], spread, slopes)

    def link_values(self, predictors: Array) -> Array:
        return self.held.link.from_log_odds(self._averaged(predictors)[0])

    def probabilities(self, block: Block, predictors: Array) -> Array:
        return self._on_log_odds.probabilities(block, self._averaged(predictors)[0])

    def class_probabilities(self, block: Block, predictors: Array) -> Array:
        return self._on_log_odds.class_probabilities(block, self._averaged(predictors)[0])

    def _slopes(self, predictors: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield each class's log-odds, their derivatives by the predictors, and that by the SD."""
        averaged, by_mean, by_spread = self._averaged(predictors, slopes=True)
        for values, slopes in self._on_log_odds.log_odds_slopes(averaged):
            yield values, slopes * by_mean, (slopes * by_spread).sum(axis=0)

    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        loadings, (effect, node) = predictors[-self.effects :], np.tril_indices(self.effects)
        directions = np.nan_to_num(
            loadings / np.linalg.norm(loadings, axis=0).clip(np.finfo(float).tiny)
        )
        moves = self._unknown(block)[effect] * directions[node]
        for values, slopes, by_spread in self._slopes(predictors):
            fixed = self.held.gradient(block.matrix, slopes)
            width, size = fixed.width, fixed.width + self.entries
            random = Matrix(moves * by_spread, np.arange(width, size), (), size)
            yield (
                values,
                self._with_groups(
                    block, overlay([fixed.moved(np.arange(width), size), random]), slopes
                ),
            )

    def _with_groups(self, block: Block, gradient: Matrix, slopes: Array) -> Matrix:
        """Add to a gradient what comes through the estimated effects of known groups."""
        return gradient


@dataclass(frozen=True, eq=False)
class InGroups(Mixed):
    """Predicts within each row's own group, and averages only where that is not known.

    A block's `clusters` are places among the groups, or -1. The fields are those of `GroupEffects`.
    """

    modes: Array = field(kw_only=True)
    covariances: Array = field(kw_only=True)
    jacobians: Array = field(kw_only=True)

    def _known(self, block: Block) -> Array:
        assert block.clusters is not None
        return np.asarray(effect_columns(block) * (block.clusters >= 0))

    def _unknown(self, block: Block) -> Array:
        return np.asarray(effect_columns(block) - self._known(block))

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        shift = np.einsum("an,na->n", self._known(block), self.modes[block.clusters])
        offset = shift if block.offset is None else shift + block.offset
        return super().predictors(replace(block, offset=offset), direction)

    def _with_groups(self, block: Block, gradient: Matrix, slopes: Array) -> Matrix:
        columns = self._known(block) * self.held.rise * slopes.sum(axis=0)
        moves = np.einsum("an,nap->np", columns, self.jacobians[block.clusters])
        return Matrix.of(gradient.to_array() + moves)

    def own_variances(self, block: Block, predictors: Array) -> Iterator[Array | float]:
        columns = self._known(block)
        variance = np.einsum("an,nab,bn->n", columns, self.covariances[block.clusters], columns)
        for _, slopes, _ in self._slopes(predictors):
            yield variance * slopes.sum(axis=0) ** 2


@np.errstate(all="ignore")
def _averaged_log_odds(link: Link, means: Array, spread: Array, slopes: bool) -> Array:
    """Average risks over normal predictors, and return their log-odds.

    With `slopes`, the derivatives of those by the mean and by the SD follow.
    """
    log_odds, by_mean = (one.reshape(means.shape) for one in link.log_odds(means.ravel()))
    found = np.array([np.where(np.isinf(means), means, log_odds), by_mean, np.zeros(means.shape)])
    spread = np.broadcast_to(spread, means.shape)
    width = np.clip(
        np.nan_to_num(spread).max(initial=0) / np.sqrt(link.variance), NARROWEST, WIDEST
    )
    step = SPACING / width
    places = step * np.arange(-(FURTHEST // step), FURTHEST // step + 1)
    weights = special.softmax(-(places**2) / 2)
    # Each row sums whichever of the risk and its complement is small, to keep its precision.
    for sign, tail in ((1, link.inverse), (-1, link.complement)):
        cells = (spread != 0) & np.isfinite(means) & ((means > 0) == (sign < 0))
        centres, widths, sums = means[cells], spread[cells], np.zeros((3, cells.sum()))
        for place, weight in zip(places, weights, strict=True) if cells.any() else ():
            sums[0] += weight * tail(predictor := centres + place * widths)
            if slopes:
                sums[1] += (slope := weight * link.derivative(predictor))
                sums[2] += place * slope
        found[0][cells] = sign * special.logit(sums[0])
        found[1:, cells] = sums[1:] / (sums[0] * (1 - sums[0]))
    found[1:] = np.nan_to_num(found[1:], posinf=0)
    return found
