"""Describing variables overall and by group: a paper's first table."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column
from glmlogit.data.design.factors import QuantileGroup
from glmlogit.data.distribution import Distribution
from glmlogit.data.sample import Variables, as_levels
from glmlogit.errors import DataError
from glmlogit.inference.group_tests import Grouped
from glmlogit.records.characteristics import MATCHED, Characteristic, Characteristics
from glmlogit.records.findings import TestResult
from glmlogit.variance.pooled import combined_test

# The quantiles that each kind of description gives.
QUANTILES = {"median": (0.5, 0.25, 0.75), "range": (0.5, 0.0, 1.0)}


def characteristics(
    sample: Variables,
    kinds: Mapping[str, str],
    by: str | None,
    tests: bool,
    small_sample: bool,
    cuts: Mapping[Hashable, QuantileGroup] | None = None,
) -> Characteristics:
    """Describe each variable as its kind says: by its "mean", "median", "range" or "levels".

    With `cuts`, the groups are those quantile groups of the column `by`.
    """
    block = sample.block
    grouping = (
        as_levels(by, (sample.in_groups(by, cuts) if cuts else sample).columns[by])
        if by
        else Column("category", np.zeros(len(block), int), ())
    )
    groups, grouped = grouping.levels or (), grouping.values >= 0
    if by and not groups:
        raise DataError(f"{by!r} is missing in every row, so by= cannot form groups from it.")
    members = np.array([grouped, *(grouping.values == k for k in range(len(groups)))])
    counts, found = _counts(block), []
    # Sets that each hold every group were made to compare those groups, such as cases and controls.
    has_sets = len(groups) > 1 and block.groups is not None
    is_matched = has_sets and bool(_in_set(block, members).all())
    for name, kind in kinds.items():
        column = sample.columns[name]
        if kind == "levels":
            column = as_levels(name, column if grouped.all() else _without(column, ~grouped))
        gaps = column.missing()
        present = members if gaps is None else members & ~gaps
        with np.errstate(all="ignore"):
            summarise = _shares if kind == "levels" else partial(_numbers, kind)
            figures, tally, difference = summarise(column, present, sample)
            test, reason = None, "it defines the groups" * (name == by)
            if is_matched and not reason:
                reason = _reason_within_sets(column, present, block)
                difference = np.nan if reason else summarise(column, *_balanced(present, sample))[2]
            if reason:
                difference = np.nan
            elif tests:
                rows = grouping.values, present[0], sample
                test = _test(kind, column, *rows, small_sample, is_matched)
        missing = (members & ~present) @ counts
        is_blank = np.isnan(difference) or (tests and (test is None or np.isnan(test.p_value)))
        if by and is_blank and not reason:
            reason = _reason(column, present[1:], counts)
        found.append(
            Characteristic(
                name, kind, column.levels or (), figures, tally, missing, difference, test, reason
            )
        )
    clusters = tuple(_count_groups(sample, members))
    parts = by, groups, members @ counts, int(counts @ ~grouped), found, sample.roles
    return Characteristics(*parts, is_tested=tests, clusters=clusters, is_matched=is_matched)


def _in_set(block: Block, members: Array) -> Array:
    """Count, for each column of the table and each row, the members in that row's set."""
    starts, sizes = block.sets()
    return np.repeat(np.add.reduceat(members * 1, starts, axis=1), sizes, axis=1)


def _balanced(present: Array, sample: Variables) -> tuple[Array, Variables]:
    """Return the rows of sets that hold every group, weighted so that a set counts alike in each.

    Otherwise sets with many controls would make the groups differ in what they were matched on.
    """
    counts = _in_set(block := sample.block, present[1:])
    shares = 1 / np.maximum((counts * present[1:]).sum(axis=0), 1)
    block = replace(block, weights=block.weighted(shares))
    return present & counts.all(axis=0), sample._replace(block=block)


def _reason_within_sets(column: Column, present: Array, block: Block) -> str:
    """Say why a variable cannot be compared within sets, if it cannot."""
    assert block.groups is not None
    rows = present[0] & _in_set(block, present[1:]).all(axis=0)
    if not rows.any():
        return "no set has a value in every group"
    varies = (np.diff(column.values[rows] * 1.0) != 0) & (np.diff(block.groups[rows]) == 0)
    return "" if varies.any() else MATCHED


def _count_groups(sample: Variables, members: Array) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Count the people, centres or matched sets that have a row in each column of the table."""
    block, roles = sample.block, sample.roles
    ways: dict[tuple[str, ...], Array | None] = {}
    if block.groupings is not None:
        ways = dict(zip(roles.groupings, block.groupings.T, strict=True))
    elif not roles.is_survey:
        given = (roles.cluster, block.clusters), (roles.second_cluster, block.second_clusters)
        ways = {(name,): codes for name, codes in given if name}
    for columns, codes in ways.items():
        if columns and codes is not None:
            yield columns, np.array([len(np.unique(codes[rows])) for rows in members])
    if roles.groups and block.groups is not None and (roles.groups,) not in ways:
        # A frequency weight repeats a whole set.
        firsts = (np.unique(block.groups[rows], return_index=True)[1] for rows in members)
        pairs = zip(members, firsts, strict=True)
        yield (
            (roles.groups,),
            np.array([block.copies()[rows][first].sum() for rows, first in pairs]),
        )


def _reason(column: Column, groups: Array, counts: Array) -> str:
    """Say why a variable cannot be compared, given which rows of each group have a value."""
    sizes = groups @ counts
    if len(groups) < 2:
        return "there is only one group"
    if not sizes.all():
        return "a group has no values"
    if not np.ptp(column.values[groups.any(axis=0)] * 1.0):
        return "it is constant"
    if sizes.min() < 2:
        return "a group has only one value"
    if not any(np.ptp(column.values[own] * 1.0) for own in groups):
        return "it is constant within each group"
    return "too few clusters or sampling units inform it"


def _without(column: Column, rows: Array) -> Column:
    column = column.labelled()
    return replace(column, values=np.where(rows, -1, column.values))


def _counts(block: Block) -> Array:
    return np.ones(len(block)) if block.counts is None else block.counts


def _shares(column: Column, present: Array, sample: Variables) -> tuple[Array, Array, float]:
    """Return shares and counts, and Yang and Dalton's (2012) standardised difference."""
    block, size = sample.block, len(column.levels or ())
    members = list(map(np.flatnonzero, present))
    totals, tally = (
        np.array([np.bincount(column.values.take(own), weights[own], size) for own in members])
        for weights in (block.weighted(np.ones(len(block))), _counts(block))
    )
    shares = totals / totals.sum(axis=1, keepdims=True)

    def distance(first: Array, second: Array) -> float:
        if np.isnan(first + second).any() or not size:
            return np.nan
        spread = (np.diag(first + second) - np.outer(first, first) - np.outer(second, second)) / 2
        # Groups that share no level are infinitely far apart.
        if not first @ second:
            return np.inf
        return float(np.sqrt((first - second) @ np.linalg.lstsq(spread, first - second)[0]))

    return shares, tally, _pairwise(distance, shares[1:])


def _numbers(
    kind: str, column: Column, present: Array, sample: Variables
) -> tuple[Array, Array, float]:
    """Return the figures and counts, and the difference of means over the pooled SD."""
    block, moments, quartiles = sample.block, [], []
    tally, weights = present @ _counts(block), block.weighted(np.ones(len(block)))
    for own, count in zip(present, tally, strict=True):
        values, shares = column.values[own] * 1.0, weights[own] / weights[own].sum()
        # Measured from one of the values, a constant has exactly its own mean and no spread.
        mean = values[0] + shares @ (values - values[0]) if count else np.nan
        moments.append((mean, np.sqrt(shares @ (values - mean) ** 2 * count / (count - 1))))
        if kind not in QUANTILES or not count:
            quartiles.append(np.full(3, np.nan))
        elif sample.roles.is_survey:
            quartiles.append(
                np.quantile(values, QUANTILES[kind], method="inverted_cdf", weights=shares)
            )
        else:
            quartiles.append(Distribution.of(values, weights[own]).quantiles(QUANTILES[kind]))

    def distance(first: Array, second: Array) -> float:
        gap, spread = abs(first[0] - second[0]), np.hypot(first[1], second[1]) / np.sqrt(2)
        return 0.0 if gap == spread == 0 else float(gap / spread)

    difference = _pairwise(distance, np.array(moments[1:]))
    return np.array(quartiles if kind in QUANTILES else moments), tally[:, None], difference


def _pairwise(distance: Callable[[Array, Array], float], groups: Array) -> float:
    """Average a distance over all pairs of groups."""
    found = [distance(*pair) for pair in itertools.combinations(groups, 2)]
    return float(np.mean(found)) if found else np.nan


def _test(
    kind: str,
    column: Column,
    groups: Array,
    present: Array,
    sample: Variables,
    small_sample: bool,
    is_matched: bool,
) -> TestResult | None:
    rows = np.flatnonzero(present)
    labels, codes = np.unique_inverse(groups[rows])
    if len(labels) < 2 or not np.ptp(column.values[rows] * 1.0):
        return None
    units, copies = (None if own is None else own[rows] for own in (sample.units, sample.copies))
    design = sample.sampling, units, copies, small_sample, sample.roles.is_survey, is_matched
    grouped = Grouped(codes, sample.block.take(rows), *design)
    compare = {
        "levels": grouped.compare_shares,
        "mean": grouped.compare_means,
        "median": grouped.compare_ranks,
    }
    return compare[kind](column.values[rows] * 1)


def pooled_characteristics(found: Sequence[Characteristics]) -> Characteristics:
    """Average the descriptions of some imputations, and combine their tests."""
    if len(found) == 1:
        return found[0]
    variables = []
    for own in zip(*(one.variables for one in found), strict=True):
        if len({(one.levels, one.figures.shape) for one in own}) > 1:
            raise DataError(
                f"The imputations differ in the levels of {own[0].name!r}, or of its groups. Merge "
                "rare levels."
            )
        means = {
            name: np.mean([getattr(one, name) for one in own], axis=0)
            for name in ("figures", "counts", "missing", "difference")
        }
        variables.append(
            own[0]._replace(
                **means,
                test=combined_test([one.test for one in own if one.test]),
                reason=max(one.reason for one in own),
            )
        )
    return found[0]._replace(
        sizes=np.mean([one.sizes for one in found], axis=0), variables=variables, m=len(found)
    )
