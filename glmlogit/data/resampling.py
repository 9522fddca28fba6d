"""Resamples of a fit. Each is a factor for every row's weight, so no design is rebuilt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource
from glmlogit.data.dataset import Dataset, in_blocks
from glmlogit.data.recipe import Rows
from glmlogit.families.binary import single_trials


@dataclass(frozen=True)
class Resampler:
    """The rows of a fit, split so that each has one class. `owners` are the rows they came from.

    The units that are drawn are whole clusters or, without any, single observations.
    """

    dataset: Dataset
    rows: Rows
    block: Block
    owners: Array

    @classmethod
    def of(cls, dataset: Dataset, purpose: str) -> Resampler:
        """Prepare rows that are in memory."""
        rows, block = dataset.in_memory(purpose)
        return cls(dataset, rows, *single_trials(block))

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        """Return each row's kind of unit, and how many units there are of each kind."""
        block = self.block
        if block.clusters is not None:
            names, codes = np.unique_inverse(block.clusters)
            return codes, np.ones(len(names), np.int64)
        counts = np.ones(len(block)) if block.counts is None else block.counts
        return np.arange(len(block)), np.rint(counts).astype(np.int64)

    def bootstrap(self, random: np.random.Generator) -> Iterator[Array]:
        """Yield samples with replacement, without end, within any survey strata."""
        codes, sizes = self._units
        home = np.zeros(len(sizes), np.intp)
        if self.block.strata is not None:
            home[codes] = self.block.strata
        strata = [(members, sizes[members].sum()) for members in _groups(home)]
        while True:
            factors = np.empty(len(sizes))
            for members, total in strata:
                # Drawing all n of a small stratum would halve its variance (Rao and Wu, 1988).
                drawn = max(total - (self.block.strata is not None), 1)
                times = random.multinomial(drawn, sizes[members] / total)
                factors[members] = times * (total / drawn) / sizes[members]
            yield factors[codes]

    def resampled(self, factors: Array, *, copies: bool) -> Dataset:
        """Return the dataset with each row's weight multiplied. It serves estimates, not errors.

        Bootstrap `copies` of an observation stay one observation, of more weight, so that no
        inner cross-validation tests on one copy what it learned from another.
        """
        kept, family = np.flatnonzero(factors), self.dataset.recipe.outcome.family
        block, factors = self.block.take(kept), factors[kept]
        counts = None if block.counts is None else np.rint(block.counts * factors)
        if copies and counts is not None:
            # Which observations of a row were drawn is not known. A draw is one of two on average.
            counts = np.ceil(counts / 2).clip(1, block.counts)
        block = replace(block, weights=block.weighted(factors), counts=counts)
        classes = np.rint(family.totals(replace(block, weights=counts)))
        census = self.dataset.census._replace(classes=classes, totals=family.totals(block))
        columns = self.rows.columns.take(self.owners[kept])
        return replace(
            self.dataset,
            source=in_blocks(family, block),
            extent=block.matrix.extent(),
            census=census,
            sampling=None,
            pieces=MemorySource([(columns, block)], len(block)),
            local=(Rows(columns, columns.index, None, self.rows.exclusions), block),
        )


def _groups(labels: Array) -> list[Array]:
    """Return the positions that share each label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
