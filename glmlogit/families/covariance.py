"""The covariance of normal random effects, and the parameters that describe it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array


class Effect(NamedTuple):
    """One random effect, such as the slope of x in each subject.

    Attributes
    ----------
    grouping
        The number of its grouping.
    first
        The place of the first effect that it may be correlated with, which may be its own.
    centre, scale
        The effect is fitted for the column (z - centre) / scale, which makes the parameters about
        equal in size. A centre needs the `first` effect to be an intercept.
    """

    grouping: int
    first: int
    centre: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Covariance:
    """Writes the covariance of all the `effects` as LL', with L lower triangular.

    The parameters are the entries of L that join effects which may be correlated. Their signs are
    free, so a variance of zero is an ordinary point and no boundary.
    """

    effects: tuple[Effect, ...]

    @cached_property
    def entries(self) -> Array:
        """The rows of L that hold the parameters, and their columns."""
        firsts = np.array([effect.first for effect in self.effects])
        return np.array(np.nonzero(np.tril(firsts[:, None] == firsts)))

    @property
    def size(self) -> int:
        """The number of parameters."""
        return int(self.entries.shape[1])

    @cached_property
    def basis(self) -> Array:
        """The derivative of L by each parameter."""
        basis = np.zeros((self.size, len(self.effects), len(self.effects)))
        basis[np.arange(self.size), *self.entries] = 1
        return basis

    @cached_property
    def pairs(self) -> Array:
        """The two effects of each correlation, with the later one first."""
        return np.asarray(self.entries.T[self.entries[0] != self.entries[1]])

    @cached_property
    def by_grouping(self) -> list[Array]:
        """The places of each grouping's effects. A grouping may have none."""
        groupings = np.array([effect.grouping for effect in self.effects])
        return [np.flatnonzero(groupings == k) for k in range(groupings.max() + 1)]

    @cached_property
    def scaling(self) -> Array:
        """The matrix T for which zT are the fitted columns, and Tu the effects of z itself."""
        scaling = np.zeros((len(self.effects),) * 2)
        for k, (_, first, centre, scale) in enumerate(self.effects):
            scaling[first, k] = -centre / scale
            scaling[k, k] = 1 / scale
        return scaling

    def columns(self, given: Array) -> Array:
        """Return what each effect multiplies as it is fitted, with the rows on the last axis.

        An effect of each row comes last, and has no column among those that are `given`.
        """
        own = np.ones((len(self.effects) - given.shape[1], len(given)))
        return np.asarray(self.scaling.T @ np.concatenate([given.T, own]))

    def factor(self, parameters: Array) -> Array:
        """Return L, from the end of a model's parameters."""
        factor = np.zeros((len(self.effects),) * 2)
        factor[*self.entries] = parameters[-self.size :]
        return factor

    def with_factor(self, parameters: Array, factor: Array) -> Array:
        """Return a model's parameters with another L."""
        return np.append(parameters[: -self.size], factor[*self.entries])

    @np.errstate(all="ignore")
    def components(self, parameters: Array) -> Array:
        """Return each effect's SD, and then the correlation of each of the `pairs`."""
        factor = self.scaling @ self.factor(parameters)
        sds = np.linalg.norm(factor, axis=1)
        correlations = (factor @ factor.T / np.outer(sds, sds))[*self.pairs.T]
        return np.append(sds, correlations.round(12).clip(-1, 1))
