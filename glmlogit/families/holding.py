"""What random effects and GEE ask of the family that they hold, and what they pass on to it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.families.base import Bounded, Constraints, Family, Scores, Sums
from glmlogit.families.links import Link, Logit


@dataclass(frozen=True)
class Latent(Family):
    """A family whose class is decided by one latent variable, which a random effect can shift.

    The log-likelihood is that of some binary `events`, plus a `remainder` that no shift changes.
    """

    link: Link = field(default_factory=Logit, kw_only=True)

    # How far the `predictors` move when the latent variable rises by 1.
    rise: ClassVar[int] = 1

    @abstractmethod
    def events(self, block: Block) -> Block:
        """Return binary rows, in the order of the block's, with a column for each parameter.

        Their linear predictors rise with the latent variable. Separated ones have no weight.
        """

    def remainder(self, block: Block, events: Block, parameters: Array, information: bool) -> Sums:
        """Return what `evaluate` has for a block, beyond the likelihood of its `events`."""
        zero: Any = 0.0
        return zero, zero, zero if information else None

    @abstractmethod
    def log_odds_slopes(self, predictors: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the logit of each predicted class, and its derivative by each predictor."""

    @abstractmethod
    def gradient(self, matrix: Matrix, slopes: Array) -> Matrix:
        """Turn each row's derivatives by the predictors into derivatives by the parameters."""

    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        for values, slopes in self.log_odds_slopes(predictors):
            yield values, self.gradient(block.matrix, slopes)


@dataclass(frozen=True)
class Holder(Family):
    """A model of rows that depend on each other, which holds the family of a single row.

    The classes, the design and separation are those of the `held` family.
    """

    held: Latent

    @abstractmethod
    def saved(self) -> dict[str, Any]:
        """Return what a model file needs of it, beyond the parameters."""

    @property
    def base(self) -> Family:
        return self.held

    @property
    def in_full(self) -> Self:
        return replace(self, held=self.held.in_full)

    @property
    def softened(self) -> tuple[Family, ...]:
        return tuple(replace(self, held=cast(Latent, one)) for one in self.held.softened)

    @property
    def predicted(self) -> slice:
        return self.held.predicted

    @property
    def has_hat_values(self) -> bool:
        return self.held.has_hat_values

    @property
    def is_likelihood(self) -> bool:
        return self.held.is_likelihood

    @property
    def is_bounded(self) -> bool:
        return self.held.is_bounded

    @property
    def gap_reason(self) -> str:
        return self.held.gap_reason

    @property
    def n_classes(self) -> int:
        return self.held.n_classes

    def size(self, width: int) -> int:
        return self.held.size(width)

    def columns(self, width: int) -> Array:
        return self.held.columns(width)

    def lift(self, transform: Array) -> Array:
        return self.held.lift(transform)

    def totals(self, block: Block) -> Array:
        return self.held.totals(block)

    def class_shares(self, block: Block) -> Array:
        return self.held.class_shares(block)

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        return self.held.start(totals, width, intercept)

    def bounds_reached(self, block: Block, parameters: Array) -> list[Bounded]:
        size = self.held.size(block.matrix.width)
        found, more = self.held.bounds_reached(block, parameters[:size]), len(parameters) - size
        return [one._replace(rows=np.pad(one.rows, ((0, 0), (0, more)))) for one in found]

    def scores(self, block: Block, parameters: Array) -> Scores:
        raise NotImplementedError

    def information_roots(self, block: Block, parameters: Array) -> Iterator[tuple[Matrix, Array]]:
        raise NotImplementedError

    def jeffreys(
        self, block: Block, parameters: Array, covariance: Array, information: bool
    ) -> tuple[Array, Array | None]:
        raise NotImplementedError

    def constraints(self, block: Block) -> Iterator[Constraints]:
        return self.held.constraints(block)

    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        return self.held.limit(block, owners, slots)

    def separated(self, block: Block) -> Array:
        return self.held.separated(block)

    def certain(self, block: Block) -> Array:
        return self.held.certain(block)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        return self.held.predictors(block, direction)

    def probabilities(self, block: Block, predictors: Array) -> Array:
        return self.held.probabilities(block, predictors)

    def class_probabilities(self, block: Block, predictors: Array) -> Array:
        return self.held.class_probabilities(block, predictors)

    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        return self.held.log_odds(block, predictors)
