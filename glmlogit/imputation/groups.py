"""Rows that belong together: the groups of a random term, clusters, matched sets or many strata."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from glmlogit.blocks.matrix import Array, Matrix, beside, summing
from glmlogit.imputation.stacks import shifted

# A variable belongs to its groups if chance alone would make it constant in them this rarely.
CHANCE = 0.01
# On standardised columns, a deviation from a group's mean below this is rounding.
ROUNDING = 1e-9
# The groups' means of the predictors get slopes only with this many groups for each slope.
GROUPS_PER_SLOPE = 5


@dataclass(frozen=True, eq=False)
class Groups:
    """Each row's group as a code from 0 up, and the `first` row of each group.

    In a stack of chains, `single` has the groups of one.
    """

    name: str
    codes: Array
    first: Array
    single: Groups | None = None
    _stacks: dict[int, Groups] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, labels: Array) -> Groups:
        """Number the labels that occur."""
        _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
        return cls(name, codes, first)

    def stacked(self, chains: int) -> Groups:
        """Repeat the groups for each chain. The answer is kept, as groups compare by identity."""
        codes = shifted(self.codes, len(self), chains)
        new = Groups(self.name, codes, shifted(self.first, len(self.codes), chains), self)
        return self if chains == 1 else self._stacks.setdefault(chains, new)

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        return sparse.csr_array(summing(self.codes, len(self)) / np.bincount(self.codes)[:, None])

    def means(self, values: Array) -> Array:
        """Average values, which have the rows on their last axis, within each group."""
        return np.asarray(self._averaging @ values.T).T

    def varies(self, columns: Array) -> Array:
        """Return which of some standardised columns differ within any group."""
        deviations = np.abs(columns - columns.take(self.first[self.codes], axis=1))
        return np.asarray(deviations.max(axis=1, initial=0) > ROUNDING)

    def shared_values(self, values: Array) -> Array | None:
        """Return each group's one value, if the coded `values` are a property of the groups.

        A missing value is -1, and so is the value of a group in which none is observed. Rows
        may also agree by chance, as when few groups have two values or one value is very common.
        """
        codes, values = self.codes[values >= 0], values[values >= 0]
        shared = np.full(len(self), -1)
        shared[codes] = values
        if (shared[codes] != values).any():
            return None
        sizes, counts = np.unique_counts(np.bincount(codes)[np.unique(codes)])
        log_shares = np.log(np.unique_counts(values).counts / len(values))
        log_chance = counts @ [logsumexp(size * log_shares) for size in sizes]
        return shared if log_chance < np.log(CHANCE) else None

    def within_and_between(self, design: Matrix, varying: Array) -> Matrix:
        """Split the `varying` dense columns into group means and the deviations from those.

        Predictors often relate to a variable in one way within groups, and in another between them.
        """
        dense = design.dense.copy()
        means = self.means(dense[varying]).take(self.codes, axis=1)
        dense[varying] -= means
        within = replace(design, dense=dense)
        return beside(within, means) if self.can_estimate(len(means)) else within

    def can_estimate(self, slopes: int) -> bool:
        """Whether there are enough groups for this many slopes between them."""
        return len(self.single or self) > GROUPS_PER_SLOPE * slopes

    def drawn_means(self, residuals: Array, counts: Array, random: np.random.Generator) -> Array:
        """Draw each row's group effect in a linear model, from residuals that still contain it.

        The two variances are drawn around those of a one-way analysis of variance.
        """
        sizes = np.bincount(self.codes, counts, len(self))
        rows, groups = sizes.sum(), np.count_nonzero(sizes)
        if not 1 < groups < rows:
            return np.zeros(len(residuals))
        residuals = residuals - counts @ residuals / rows
        means = np.bincount(self.codes, counts * residuals, len(self)) / sizes.clip(1)
        within = counts @ (residuals - means[self.codes]) ** 2 / random.chisquare(rows - groups)
        mean_square = sizes @ means**2 / random.chisquare(groups - 1)
        between = (mean_square - within) * (groups - 1) / (rows - sizes @ sizes / rows)
        if not between > 0:
            return np.zeros(len(residuals))
        trust = np.where(sizes > 0, between / (between + within / sizes.clip(1)), 0)
        effects = random.normal(trust * means, np.sqrt(between * (1 - trust)))
        return np.asarray(effects[self.codes])
