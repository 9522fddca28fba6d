"""A model with normal random effects, and its predictions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, overlay
from glmlogit.families.base import Sums
from glmlogit.families.covariance import Covariance
from glmlogit.families.holding import Holder, Latent
from glmlogit.families.links import Link, Logit

# An average risk is a sum over normal deviates this far out, and at most this many of the link's
# own SDs apart. The error of that trapezoid rule is then under 1e-8, up to the widest SD.
FURTHEST, SPACING, WIDEST = 10, 0.38, 100
# A smaller SD counts as this one, so that the steps still follow the normal density itself.
NARROWEST = 0.76
# With crossed groupings, a row's variance takes a number for each group of the smaller one.
ROWS_AT_ONCE = 2048


class GroupEffects(NamedTuple):
    """The estimated effects of one grouping's groups, for the columns as they were fitted.

    Attributes
    ----------
    covariances
        Those of each group's true effects around them, if the parameters were known.
    jacobians
        Their derivatives by the working parameters.
    loadings
        A row for each effect: how much it has of the errors that the groupings share.
    """

    effects: Array
    covariances: Array
    jacobians: Array
    loadings: sparse.csr_array


@dataclass(frozen=True)
class Mixed(Holder):
    """Shifts a family's latent variable by z'Lv, where each group draws a standard normal v.

    The parameters are the family's own and then those of the `covariance`. Predictions are averaged
    over v, and a `MixedLikelihood` integrates over it. For each grouping, `around` lists the
    groupings that it lies within, itself included.
    """

    covariance: Covariance
    around: tuple[tuple[int, ...], ...]

    def saved(self) -> dict[str, Any]:
        scaling = [[effect.centre, effect.scale] for effect in self.covariance.effects]
        return {"kind": "random", "scaling": scaling, "around": self.around}

    def size(self, width: int) -> int:
        return self.held.size(width) + self.covariance.size

    def columns(self, width: int) -> Array:
        return np.pad(self.held.columns(width), (0, self.covariance.size))

    def lift(self, transform: Array) -> Array:
        own = np.eye(self.covariance.size)
        return np.asarray(linalg.block_diag(self.held.lift(transform), own))

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        raise NotImplementedError

    def _columns(self, block: Block) -> Array:
        """Return what each effect multiplies, with the rows on the last axis."""
        return self.covariance.columns(np.asarray(block.random))

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        """Return the family's own, and then each entry of z'L, whose length is the row's SD."""
        found = [self._widened(one) for one in self.held.predictors(block, direction)]
        size, (effect, node) = found[0].matrix.width, self.covariance.entries
        columns = self._unknown(block)
        for own in (np.flatnonzero(node == k) for k in range(len(columns))):
            matrix = Matrix(columns[effect[own]], size - len(node) + own, (), size)
            found.append(replace(block, matrix=matrix, offset=None))
        return found

    def _widened(self, block: Block) -> Block:
        width = block.matrix.width
        wider = block.matrix.moved(np.arange(width), width + self.covariance.size)
        return replace(block, matrix=wider)

    def _unknown(self, block: Block) -> Array:
        """Return the columns of the effects that a prediction is averaged over."""
        return self._columns(block)

    @cached_property
    def _on_log_odds(self) -> Latent:
        """The family that takes the log-odds of averaged risks as its predictors."""
        return replace(self.held, link=Logit())

    def _averaged(self, predictors: Array, slopes: bool = False) -> Array:
        means, loadings = np.split(predictors, [-len(self.covariance.effects)])
        return _averaged_log_odds(self.held.link, means, np.linalg.norm(loadings, axis=0), slopes)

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
        loadings = predictors[-len(self.covariance.effects) :]
        effect, node = self.covariance.entries
        directions = np.nan_to_num(
            loadings / np.linalg.norm(loadings, axis=0).clip(np.finfo(float).tiny)
        )
        moves = self._unknown(block)[effect] * directions[node]
        for values, slopes, by_spread in self._slopes(predictors):
            fixed = self.held.gradient(block.matrix, slopes)
            width, size = fixed.width, fixed.width + len(node)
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

    A block's `groupings` are places among the `groups` of each grouping, or -1. `shared` is the
    covariance of the errors that their loadings are on.
    """

    groups: Mapping[int, GroupEffects] = field(kw_only=True)
    shared: sparse.csr_array = field(kw_only=True)

    def _known(self, block: Block) -> Iterator[tuple[GroupEffects, Array, Array]]:
        """Yield each grouping's effects, the rows' places there, and the columns where known."""
        assert block.groupings is not None
        columns = self._columns(block)
        for k, groups in self.groups.items():
            places = block.groupings[:, k]
            yield groups, places, columns[self.covariance.by_grouping[k]] * (places >= 0)

    def _unknown(self, block: Block) -> Array:
        columns = self._columns(block)
        for k, (_, _, known) in zip(self.groups, self._known(block), strict=True):
            columns[self.covariance.by_grouping[k]] -= known
        return columns

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        for groups, places, columns in self._known(block):
            offset = offset + np.einsum("an,na->n", columns, groups.effects[places])
        return super().predictors(replace(block, offset=offset), direction)

    def _with_groups(self, block: Block, gradient: Matrix, slopes: Array) -> Matrix:
        total, rates = gradient.to_array(), self.held.rise * slopes.sum(axis=0)
        for groups, places, columns in self._known(block):
            total += np.einsum("an,nap->np", columns * rates, groups.jacobians[places])
        return Matrix.of(total)

    def own_variances(self, block: Block, predictors: Array) -> Iterator[Array | float]:
        variance, loadings = np.zeros(len(block)), []
        for groups, places, columns in self._known(block):
            variance += np.einsum("an,nab,bn->n", columns, groups.covariances[places], columns)
            count, size = len(columns), groups.loadings.shape[0]
            cells = (count * places.clip(0)[:, None] + np.arange(count)).ravel()
            entries = columns.T.ravel(), cells, count * np.arange(len(block) + 1)
            loadings.append(sparse.csr_array(entries, (len(block), size)) @ groups.loadings)
        for first, second in combinations(sorted(loadings, key=lambda own: own.nnz), 2):
            for start in range(0, len(block), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                variance[rows] += 2 * second[rows].multiply(first[rows] @ self.shared).sum(axis=1)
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
