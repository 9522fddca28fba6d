"""The rows of a fit as blocks, with the counts and the sampling design that go with them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from glmlogit.blocks.block import Block, block_rows
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.data.bounds import Bounds, Span, spans_of, widest
from glmlogit.data.columns import LARGEST, Columns, role_values
from glmlogit.data.imputed import Imputed
from glmlogit.data.recipe import Recipe, Rows
from glmlogit.data.rows.selection import Exclusions
from glmlogit.data.rows.survey import Sampling
from glmlogit.errors import DataError, NotDefinedError, counted, listing
from glmlogit.families.base import Family

# The information matrix then takes 3.2 GB.
MAX_PARAMETERS = 20_000
# From this many levels, a factor whose levels mostly occur once is taken for an identifier.
MANY_LEVELS = 200


class Census(NamedTuple):
    """Sums over the rows used, which add across blocks.

    Attributes
    ----------
    nobs
        Rows, each as often as its frequency weight.
    classes, totals
        Single observations in each class, and their weight in the likelihood.
    sets
        Matched sets, each as often as its frequency weight.
    binomial, saturated
        With trials: the log binomial coefficients, and the best log-likelihood without them.
    """

    nobs: float
    classes: Array
    totals: Array
    sets: float
    binomial: float
    saturated: float


def take_census(family: Family, block: Block, rows: Columns) -> Census:
    """Count the observations, events and sets of a block, given the rows that it was made of."""
    repeats, trials = role_values(rows, "freq_weights"), role_values(rows, "trials")
    totals = classes = family.totals(block)
    if block.weights is not block.counts:
        classes = family.totals(replace(block, weights=block.counts))
    each = np.broadcast_to(1.0, len(block)) if repeats is None else repeats
    sets = 0.0 if block.groups is None else each[block.set_starts()].sum()
    binomial = saturated = 0.0
    if trials is not None:
        share, events = block.response, np.rint(block.response * trials)
        binomial = each @ (gammaln(trials + 1) - gammaln(events + 1) - gammaln(trials - events + 1))
        saturated = block.weighted(xlogy(share, share) + xlogy(1 - share, 1 - share)).sum()
    nobs = len(block) if repeats is None else repeats.sum()
    return Census(nobs, np.rint(classes), totals, sets, binomial, saturated)


@dataclass(frozen=True)
class Dataset:
    """The rows of a fit as blocks, with what is known about them.

    Attributes
    ----------
    extent
        For each design column, minus its lowest value and its highest.
    level_counts
        For each categorical factor, the single observations at each level.
    notes
        What was dropped from the design, in words.
    pieces
        The variables beside their block: one piece in memory, and many on Dask.
    local
        The labelled rows and their one whole block, if they are in memory.
    lazily
        On Dask, applies a function to the used rows of each partition. It also takes an empty
        result, which tells Dask the columns and dtypes.
    headers
        The names of all the frame's columns, used or not.
    completions, imputed
        For multiple imputations, the dataset of each and how they were made. The rest then
        describes their average, and serves for counts but not for a fit.
    spans
        On Dask, the extremes of the numeric columns, which would otherwise take another pass.
    """

    recipe: Recipe
    source: Source[Block]
    extent: Array
    census: Census
    exclusions: Exclusions
    sampling: Sampling | None
    level_counts: Mapping[str, Array]
    notes: tuple[str, ...]
    pieces: Source[tuple[Columns, Block]]
    local: tuple[Rows, Block] | None
    lazily: Callable[[Callable[[Any], Any], Any], Any] | None = None
    headers: tuple[str, ...] = ()
    completions: tuple[Dataset, ...] = ()
    imputed: Imputed | None = None
    spans: Mapping[str, Span] | None = None

    @property
    def has_offset(self) -> bool:
        """Whether the model has an offset."""
        return self.recipe.roles.offset is not None

    @property
    def example(self) -> Dataset:
        """Rows to study the design on: these, or those of the first imputation."""
        return self.completions[0] if self.completions else self

    def bounds(self) -> dict[str, Bounds]:
        """Return round bounds on the numeric columns."""
        schema, spans = self.recipe.schema, self.spans
        if spans is None:
            spans = self.pieces.reduce(lambda piece: spans_of(schema, piece[0]), widest)
        return {name: span.rounded() for name, span in spans.items() if name in schema.variables}

    def changed(self, change: Callable[[Dataset], Dataset]) -> Dataset:
        """Apply a change to this dataset, or to each of its imputations."""
        if self.imputed is None:
            return change(self)
        return averaged(list(map(change, self.completions)), self.imputed)

    def in_memory(self, purpose: str) -> tuple[Rows, Block]:
        """Return the rows and their block, in one order, for an analysis that needs them all."""
        if self.completions:
            raise NotDefinedError(
                f"{purpose} needs single rows, and those differ between the imputations. Pass one "
                "frame as data= where that is offered, or fit() one imputation alone."
            )
        if self.local is None:
            raise NotDefinedError(
                f"{purpose} would gather every row of the Dask frame in this process, so it does "
                "not run. Use a sample that fits in memory: frame.sample(frac=...).compute()."
            )
        return self.local

    def check_size(self) -> None:
        """Refuse a design that an unpenalised Newton fit cannot serve, before memory is taken."""
        schema, outcome = self.recipe.schema, self.recipe.outcome
        for name, counts in self.level_counts.items():
            _refuse_identifier(name, counts)
        sizes = np.abs(self.extent).max(axis=0)
        if (tiny := (sizes > 0) & (sizes < 1 / LARGEST)).any():
            raise DataError(
                f"{schema.columns[tiny.argmax()].name!r} is never above {1 / LARGEST:g} in size, "
                "so the variance of its coefficient would overflow. Give it in smaller units."
            )
        size = outcome.family.size(schema.width)
        if size > schema.width + len(outcome.levels) or schema.width == 1:
            _refuse_identifier(outcome.name, self.census.classes)
        if size > MAX_PARAMETERS:
            widest = sorted(schema.term_widths.items(), key=lambda item: -item[1])[:3]
            causes = [f"{term} has {counted(width, 'column')}" for term, width in widest]
            if size > schema.width:
                causes.append(f"{outcome.name} has {len(outcome.levels):,} classes")
            raise DataError(
                f"The model has {size:,} parameters, over the {MAX_PARAMETERS:,} of a Newton fit: "
                f"{listing(causes, quote=False)}. Merge levels, or use fit_regularized()."
            )


def _refuse_identifier(name: str, counts: Array) -> None:
    """Refuse a factor that is an ID or a measurement, given its levels' counts."""
    once = np.count_nonzero(counts <= 1)
    if len(counts) >= MANY_LEVELS and once > len(counts) / 2:
        raise DataError(
            f"{name!r} has {len(counts):,} levels, and {once:,} of them occur only once. It looks "
            "like an identifier or a measurement, so its levels cannot be estimated. Leave it out, "
            "use it as a number, pass it as cluster= or groups=, or use fit_regularized()."
        )


def in_blocks(family: Family, block: Block) -> MemorySource[Block]:
    """Cut a block into ones that fit the cache."""
    size = block_rows(block.matrix, family.size(block.matrix.width), len(block))
    return MemorySource.of(*block.split(size)) if len(block) > size else MemorySource.of(block)


def averaged(completions: Sequence[Dataset], imputed: Imputed) -> Dataset:
    """Join imputations into one dataset, in which each of their rows counts 1/m."""
    first, m = completions[0], len(completions)
    whole = [piece for one in completions for piece in one.pieces.gather()]
    pieces = MemorySource[tuple[Columns, Block]](whole, first.source.n_rows).map(
        partial(_diluted, m)
    )
    return replace(
        first,
        source=pieces.map(itemgetter(1)),
        extent=np.max([one.extent for one in completions], axis=0),
        census=Census._make(
            sum(parts) / m for parts in zip(*(one.census for one in completions), strict=True)
        ),
        pieces=pieces,
        local=None,
        completions=tuple(completions),
        imputed=imputed,
    )


def _diluted(m: int, piece: tuple[Columns, Block]) -> tuple[Columns, Block]:
    (rows, block), share = piece, np.full(len(piece[1]), 1 / m)
    counts = share if block.counts is None else share * block.counts
    return rows, replace(block, weights=block.weighted(share), counts=counts)
