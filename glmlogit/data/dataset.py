"""The rows of a fit as blocks, with the counts and the sampling design that go with them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from glmlogit.blocks.block import Block, block_rows
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.data.bounds import Bounds, Span, spans_of, widest
from glmlogit.data.columns import LARGEST, Columns, role_values
from glmlogit.data.imputed import Imputed
from glmlogit.data.labels import Wording
from glmlogit.data.reading.frames import Frame
from glmlogit.data.recipe import Recipe, Rows
from glmlogit.data.repeating import mean_of
from glmlogit.data.roles import Roles
from glmlogit.data.rows.selection import Exclusions
from glmlogit.data.rows.survey import Sampling
from glmlogit.errors import DataError, NotDefinedError, counted, listing
from glmlogit.families.base import Family
from glmlogit.formula.terms import Formula

# The information matrix then takes 3.2 GB.
MAX_PARAMETERS = 20_000
# From this many levels, a factor whose levels mostly occur once is taken for an identifier.
MANY_LEVELS = 200

Tally = TypeVar("Tally")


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
    # Fractions leave parts of an observation in each class, which must still add up.
    whole = np.rint(np.cumsum(classes))
    whole[1:] -= whole[:-1].copy()
    return Census(nobs, whole, totals, sets, binomial, saturated)


class Imputer(Protocol):
    """Makes imputations again for an analysis that needs more than they knew."""

    def agreeing(self, dataset: Dataset) -> Dataset:
        """Return a dataset with the same recipe, whose imputations allow for all of it."""


class Origin(Protocol):
    """The data that a dataset was read from, with the columns that its formula does not use."""

    def frames(self, dataset: Dataset, names: Collection[str]) -> list[Frame]:
        """Return the frame or, if these columns may differ between imputations, that of each."""

    def wording(self, dataset: Dataset, columns: Collection[str]) -> Wording:
        """Return the labels that the model was given, with those of these further columns."""

    def read(self, dataset: Dataset, formula: Formula, roles: Roles) -> Dataset:
        """Read the data again for a larger formula. The dataset's factors keep their coding."""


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
    headers, labels
        The names of all the frame's columns and, in memory, its own index of all its rows.
    completions, imputed
        In an `ImputedDataset`, the dataset of each imputation, and how they were made.
    imputer, gaps
        For our own imputations, what can make them again, and the rows that lacked each column.
    spans
        On Dask, the extremes of the numeric columns, which would otherwise take another pass.
    origin, places
        The data in memory that the rows came from, and their positions there unless they are all.
    is_reweighted
        Whether the rows have estimated weights, so that no likelihood describes them.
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
    labels: pd.Index | None = None
    completions: tuple[Dataset, ...] = ()
    imputed: Imputed | None = None
    spans: Mapping[str, Span] | None = None
    imputer: Imputer | None = None
    gaps: Mapping[str, Array] | None = None
    is_reweighted: bool = field(default=False, kw_only=True)
    origin: Origin | None = field(default=None, kw_only=True, repr=False)
    places: Array | slice | None = field(default=None, kw_only=True, repr=False)

    @property
    def has_offset(self) -> bool:
        """Whether the model has an offset."""
        return self.recipe.roles.offset is not None

    @property
    def drawn(self) -> Sampling:
        """How the rows were drawn: by their design, or else as independent rows or sets."""
        return self.sampling or Sampling.of_rows(self.census.sets or self.census.nobs)

    @property
    def needs_sandwich(self) -> bool:
        """Whether the information says nothing of the variance, even if rows are independent."""
        return self.is_reweighted or self.recipe.outcome.is_fraction

    @property
    def each(self) -> tuple[Dataset, ...]:
        """The datasets that have rows: this one, or each of its imputations."""
        return self.completions or (self,)

    @property
    def example(self) -> Dataset:
        """Rows to study the design on: these, or those of the first imputation."""
        return self.each[0]

    def tally(self, function: Callable[[tuple[Columns, Block]], Tally]) -> Tally:
        """Sum a function of the rows. With imputations, return the mean of their sums."""
        total: Tally = mean_of([dataset.pieces.reduce(function) for dataset in self.each])
        return total

    def bounds(self) -> dict[str, Bounds]:
        """Return round bounds on the numeric columns."""
        schema, spans = self.recipe.schema, self.spans
        if spans is None:
            pieces = (piece for dataset in self.each for piece in dataset.pieces.gather())
            spans = reduce(widest, (spans_of(schema, rows) for rows, _ in pieces))
        return {name: span.rounded() for name, span in spans.items() if name in schema.variables}

    def changed(self, change: Callable[[Dataset], Dataset]) -> Dataset:
        """Apply a change to this dataset, or to each of its imputations."""
        return change(self)

    def in_memory(self, purpose: str) -> tuple[Rows, Block]:
        """Return the rows and their block, in one order, for an analysis that needs them all."""
        if self.local is None:
            raise NotDefinedError(
                f"{purpose} would gather every row of the Dask frame into memory, so it is not "
                "available. Use a sample that fits in memory: frame.sample(frac=...).compute()."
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
                f"The values of {schema.columns[tiny.argmax()].name!r} are too small: none is "
                f"above {1 / LARGEST:g} in size, so the variance of its coefficient would "
                "overflow. Multiply the column by a large constant."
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
                f"The model has {size:,} parameters, and fit() allows at most {MAX_PARAMETERS:,}: "
                f"{listing(causes, quote=False)}. Merge levels, or use "
                "fit_regularized()."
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


@dataclass(frozen=True)
class ImputedDataset(Dataset):
    """Several completions of the same rows. It has their mean counts, and no rows of its own."""

    @classmethod
    def of(cls, completions: Sequence[Dataset], imputed: Imputed | None) -> ImputedDataset:
        """Hold datasets that share one recipe and one design."""
        first = completions[0]
        lacking = _NoSingleRows(first.source.n_rows)
        own = {
            "source": lacking,
            "pieces": lacking,
            "local": None,
            "extent": np.max([dataset.extent for dataset in completions], axis=0),
            "census": Census._make(mean_of([dataset.census for dataset in completions])),
            "completions": tuple(completions),
            "imputed": imputed,
        }
        return cls(**vars(first) | own)

    def changed(self, change: Callable[[Dataset], Dataset]) -> Dataset:
        changed = self.of(list(map(change, self.completions)), self.imputed)
        return replace(changed, imputer=self.imputer, gaps=self.gaps)

    def in_memory(self, purpose: str) -> tuple[Rows, Block]:
        raise _no_single_rows(purpose)


def _no_single_rows(purpose: str) -> NotDefinedError:
    return NotDefinedError(
        f"{purpose} needs the values of single rows, and those differ between the imputations. "
        "Pass one frame as data= if the method has that option, or fit the model to a single "
        "imputed data set."
    )


@dataclass(frozen=True)
class _NoSingleRows(Source[Any]):
    """Refuses every pass, so that no analysis takes one imputation for all of them."""

    n_rows: int
    in_memory: bool = True

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise _no_single_rows("This analysis")

    map = keep = reduce = sample = _refuse
