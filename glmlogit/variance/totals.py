"""The sampling covariance of weighted totals, such as those of the scores, under a design."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, summing
from glmlogit.blocks.source import Source
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.linalg import Linear, dense
from glmlogit.families.base import Scores

# Gives each row of a block the code of its cluster.
Grouping: TypeAlias = Callable[[Block], Array]


def first_way(block: Block) -> Array:
    """Group rows by their cluster."""
    assert block.clusters is not None
    return block.clusters


def second_way(block: Block) -> Array:
    """Group rows by the second of two columns of clusters."""
    assert block.second_clusters is not None
    return block.second_clusters


def both_ways(block: Block) -> Array:
    """Group rows by the pair of their two clusters."""
    return np.asarray((first_way(block).astype(np.int64) << 32) + second_way(block))


def distinct(codes: Array) -> tuple[Array, Array]:
    """Return the distinct codes, ascending, and the place of each code among them."""
    if codes.min(initial=0) < 0 or codes.max(initial=0) > 4 * len(codes):
        return np.unique_inverse(codes)
    # Counting is several times as quick as sorting.
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[codes]


def cluster_totals(terms: Source[Scores], grouping: Grouping = first_way) -> tuple[Array, Linear]:
    """Return the clusters' codes, ascending, and a row of weighted totals for each.

    Rows that are wholly separated must have been left out, if their clusters are not to count.
    """
    clusters, sums = _merged(terms.reduce(partial(_by_cluster, grouping), _join))
    is_sparse = not isinstance(sums, np.ndarray) and sums.nnz <= np.prod(sums.shape) / 8
    return clusters, sums if is_sparse else dense(sums)


_ClusterSums = list[tuple[Array, Linear]]


def _by_cluster(grouping: Grouping, terms: Scores) -> _ClusterSums:
    matrix, units = terms
    clusters, labels = distinct(grouping(units))
    weighted = matrix if units.weights is None else matrix.scale_rows(units.weights)
    if len(matrix.dense) < matrix.width:
        return [(clusters, weighted.sums_by(labels, len(clusters)))]
    sums = weighted.dense_sums_by(labels, len(clusters))
    return [(clusters, sums.take(np.argsort(matrix.dense_columns), axis=1))]


def _join(first: _ClusterSums, second: _ClusterSums) -> _ClusterSums:
    # Merging only when the list has doubled keeps both time and memory linear.
    pieces = first + second
    doubled = sum(len(clusters) for clusters, _ in pieces) > 2 * len(pieces[0][0])
    return [_merged(pieces)] if doubled else pieces


def _merged(pieces: _ClusterSums) -> tuple[Array, Linear]:
    if len(pieces) == 1:
        return pieces[0]
    clusters, labels = distinct(np.concatenate([ids for ids, _ in pieces]))
    sums, adding = [sums for _, sums in pieces], summing(labels, len(clusters)).tocsr()
    if all(isinstance(one, np.ndarray) for one in sums):
        return clusters, adding @ np.concatenate(sums)
    return clusters, adding @ sparse.vstack(list(map(sparse.csr_array, sums)), "csr")


def replicate_totals(terms: Source[Scores]) -> Array:
    """Return, for each replicate, its weighted totals less those of the whole sample."""
    return terms.reduce(_replicate_share)


def _replicate_share(terms: Scores) -> Array:
    matrix, units = terms
    assert units.replicates is not None
    return matrix.transposed_times(units.weighted(units.replicates.T - 1))


def covariance_of_totals(terms: Source[Scores], sampling: Sampling) -> Array:
    """Return the covariance of the weighted totals of terms that sum to zero."""
    if sampling.replication:
        return sampling.replication.covariance(replicate_totals(terms))
    if sampling.second_units:
        first, second, both = (
            spread(cluster_totals(terms, way)[1]) for way in (first_way, second_way, both_ways)
        )
        return np.asarray(first + second - both)
    if sampling.cluster_strata is not None:
        return covariance_of_clusters(*cluster_totals(terms), sampling)
    return _about_strata(*terms.reduce(partial(_unclustered, _factors(sampling))), sampling)


def covariance_of_clusters(clusters: Array, sums: Linear, sampling: Sampling) -> Array:
    """Return the covariance of some totals, given the `sums` within each of these clusters."""
    assert sampling.cluster_strata is not None
    strata = sampling.cluster_strata[clusters]
    squares = dense(sums.T @ (sums * _factors(sampling)[strata, None]))
    return _about_strata(squares, dense(summing(strata, len(sampling.drawn)) @ sums), sampling)


def _factors(sampling: Sampling) -> Array:
    """Return each stratum's n / (n - 1), times the share of its population that was not drawn."""
    drawn, unsampled = sampling.drawn, 1 - sampling.fractions
    return np.asarray(unsampled * np.where(drawn > 1, drawn / np.maximum(drawn - 1, 1), 1))


def _about_strata(squares: Array, totals: Array, sampling: Sampling) -> Array:
    """Measure units from their stratum's mean, or a lonely one from the mean of all, which is 0."""
    centring = np.where(sampling.drawn > 1, _factors(sampling) / np.maximum(sampling.drawn, 1), 0)
    return np.asarray(squares - totals.T @ (totals * centring[:, None]))


def spread(sums: Linear) -> Array:
    """Return the sum of the clusters' squared totals, times G / (G - 1)."""
    count = sums.shape[0]
    return np.asarray(dense(sums.T @ sums) * count / max(count - 1, 1))


def _unclustered(factors: Array, terms: Scores) -> tuple[Array, Array]:
    matrix, units = terms
    strata, weights = units.strata, units.weighted(np.ones(len(units)))
    if strata is None:
        strata, totals = np.zeros(len(units), int), matrix.transposed_times(weights[None])
    else:
        totals = matrix.scale_rows(weights).sums_by(strata, len(factors)).toarray()
    return matrix.gram(units.squared_weights() * factors[strata]), totals
