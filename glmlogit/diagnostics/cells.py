"""Cells of the categorical predictors in which an estimate rests on few observations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.schema import Schema
from glmlogit.errors import counted, listing
from glmlogit.estimands.predictors import cross_tabulate, find_predictors
from glmlogit.estimators.fit import Fit, need
from glmlogit.records.effects import Predictor

# A term with more cells than this is not tabulated.
MOST_CELLS = 100_000


def sparse_cells(fit: Fit, fewest: int) -> list[str]:
    """Describe each cell with a count under `fewest`, the sparsest first."""
    dataset, of_term = need(fit.dataset, "check()"), find_predictors(fit).of_term
    crossed = ([p for p in involved if p.levels] for involved in of_term.values())
    groups = [
        group
        for group in {frozenset(group): group for group in crossed}.values()
        if 1 < math.prod(_shape(group)) <= MOST_CELLS and not all(p.matched for p in group)
    ]
    count = _by_class if fit.recipe.roles.groups is None else _discordant
    cells = sorted(count(dataset, groups, fewest), key=lambda cell: cell[0])
    return [text for _, text in cells]


def _shape(group: Sequence[Predictor]) -> list[int]:
    return [len(predictor.levels or ()) for predictor in group]


def _named(group: Sequence[Predictor], place: Iterable[int]) -> str:
    pairs = zip(group, place, strict=True)
    return " and ".join(f"{p.name} = {(p.levels or ())[k]}" for p, k in pairs)


def _by_class(
    dataset: Dataset, groups: list[list[Predictor]], fewest: int
) -> Iterator[tuple[float, str]]:
    outcome = dataset.recipe.outcome
    for group, table in zip(groups, cross_tabulate(dataset, groups), strict=True):
        scarcest = outcome.scarcest(table)
        for place in map(tuple, np.argwhere(scarcest < fewest)):
            counts = [f"{n:,.0f} {v}" for v, n in zip(outcome.levels, table[place], strict=True)]
            if outcome.has_event:
                counts = [f"{counted(table[place][1], 'event')} in {table[place].sum():,.0f}"]
            yield scarcest[place], f"{_named(group, place)} has {listing(counts, quote=False)}"


def _discordant(
    dataset: Dataset, groups: list[list[Predictor]], fewest: int
) -> Iterator[tuple[float, str]]:
    """Count matched sets instead, since only those whose members differ say anything."""
    tables = dataset.tally(partial(_tally_sets, dataset.recipe.schema, groups))
    for group, table in zip(groups, tables, strict=True):
        varying = [k for k, predictor in enumerate(group) if not predictor.matched]
        for place in map(tuple, np.argwhere(table.min(axis=-1) < fewest)):
            # The two levels of one exposure mirror each other.
            if len(varying) > 1 or table.shape[varying[0]] > 2 or place[varying[0]]:
                cases, controls = table[place]
                yield (
                    min(cases, controls),
                    f"{_named(group, place)} has {counted(cases, 'discordant set')} in which it "
                    f"holds for a case, and {controls:,.0f} in which it holds for a control",
                )


def _tally_sets(
    schema: Schema, groups: list[list[Predictor]], piece: tuple[Columns, Block]
) -> tuple[Array, ...]:
    """Count by cell the sets with a case in it and a control outside, and the other way round."""
    rows, block = piece
    starts, tables = block.set_starts(), []
    sets = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(block)))
    repeats = np.ones(len(starts)) if block.counts is None else block.counts[starts]
    sides = np.array([block.response, 1 - block.response])
    for group in groups:
        size = math.prod(shape := _shape(group))
        cells = np.ravel_multi_index([p.codes(schema, rows) for p in group], shape)
        keys, members = np.unique_inverse(sets * size + cells)
        owners, own = np.divmod(keys, size)
        inside = np.array([np.bincount(members, side) for side in sides])
        outside = np.add.reduceat(sides, starts, axis=1)[:, owners] - inside
        counts = [
            np.bincount(own, one * repeats[owners], size) for one in inside * outside[::-1] > 0
        ]
        tables.append(np.transpose(counts).reshape(*shape, 2))
    return tuple(tables)
