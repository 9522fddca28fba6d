"""Each large cluster's leverage, and the matrix by which CR2 enlarges its score.

Clusters that inform most of the parameters each have a whole matrix. Otherwise each cluster keeps
only the columns that it uses, and no more rows than it has. Either way, clusters of one shape are
worked on together, in batches.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from operator import iadd
from typing import NamedTuple, TypeAlias

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import Source
from glmlogit.blocks.threads import in_order
from glmlogit.engine.linalg import SINGULAR_COVARIANCE, Linear, covariance_root
from glmlogit.families.base import Family
from glmlogit.progress import progress
from glmlogit.variance.cluster_moments import Clusters, crossing
from glmlogit.variance.totals import Grouping, distinct

# A cluster alone informs any direction in which its leverage is this near 1.
ALONE = 1e-7
# The series of (1 - x)^(-1/2) to this degree errs by under 1e-11 for leverages up to this size.
DEGREE, SLIGHT = 5, 0.018
# A cluster's rows are multiplied out, or made a triangle, at this many times its columns.
TALL = 4
# Whole matrices are held for up to this many numbers in all, provided that the parameters are
# this few, or that a cluster typically informs this share of them.
MOST_NUMBERS, FEW_PARAMETERS, FULL = 2**23, 24, 0.5
# The largest array that is made for a batch of clusters has about this many numbers.
BATCH = 2**17
# This many rows have been gathered from several blocks, and are worth multiplying on threads.
THREADED_ROWS = 2**17

# Some rows Z, where a cluster's information is the sum of Z'Z over its own. With them come each
# row's place among the wanted clusters and, in a survey, its sampling weight.
_Piece: TypeAlias = tuple[Matrix, Array, Array]
# The informations so far, if any, and the rows that have yet to be added to them.
_Sums: TypeAlias = tuple[Array | None, list[_Piece]]
NOTHING: _Sums = None, []


class Wanted(NamedTuple):
    """The clusters whose information is wanted, by their ascending `codes`, and at what fit.

    Sampling weights enter a score's variance squared, but its information only once. So if the
    rows are `weighted`, each cluster also needs its information with those weights squared.
    """

    family: Family
    parameters: Array
    grouping: Grouping
    codes: Array
    weighted: bool

    def pieces(self, block: Block) -> Iterator[_Piece]:
        """Yield the rows that these clusters have in a block."""
        codes, labels = distinct(self.grouping(block))
        places = np.where(np.isin(codes, self.codes), self.codes.searchsorted(codes), -1)[labels]
        if not len(inside := np.flatnonzero(places >= 0)):
            return
        if len(inside) < len(block):
            block, places = block.take(inside), places[inside]
        # numpy sorts short integers in linear time.
        places = places.astype(np.min_scalar_type(len(self.codes)))
        roots = self.family.information_roots(block, self.parameters)
        for rows, owners in progress(roots, "Summing clusters"):
            if block.weights is not None:
                rows = rows.scale_rows(np.sqrt(block.weights[owners]))
            weights = block.sampling_weights()[owners] if self.weighted else np.zeros(0)
            yield rows, places[owners], weights


class _Root(NamedTuple):
    """A cluster's information, as Z'Z for these `rows` Z, which are zero outside the `columns`."""

    columns: Array
    rows: Array


def whole_informations(wanted: Wanted, blocks: Source[Block], scores: Linear) -> Array | None:
    """Return the clusters' informations, and then any with squared weights, if they suit that form.

    The clusters' `scores` show which columns they use, which affects only the speed.
    """
    count, size = scores.shape
    # A cluster's rank is at most the columns that it uses, and its rows times their predictors.
    rank = min((scores != 0).sum(), blocks.n_rows * (wanted.family.n_classes - 1)) / (count or 1)
    if count * size**2 > MOST_NUMBERS or (size > FEW_PARAMETERS and rank < FULL * size):
        return None
    # Multiplying a few rows at a time would be slow, so rows wait until each cluster has many.
    join = partial(_summed, wanted, min(TALL * size * count, MOST_NUMBERS // max(2 * size, 1)))
    sums = blocks.reduce(
        lambda block: reduce(join, ((None, [one]) for one in wanted.pieces(block)), NOTHING), join
    )
    return _summed(wanted, 0, sums, NOTHING)[0]


def _summed(wanted: Wanted, enough: int, first: _Sums, second: _Sums) -> _Sums:
    earlier = [own for own, _ in (first, second) if own is not None]
    waiting, size = first[1] + second[1], len(wanted.parameters)
    if (length := sum(len(rows) for rows, _, _ in waiting)) <= enough:
        return reduce(np.add, earlier) if earlier else None, waiting
    matrices, labels, weights = zip(*waiting, strict=True)
    rows, places = np.empty((1 + wanted.weighted, length, size)), np.concatenate(labels)
    np.concatenate([matrix.to_array(copy=False) for matrix in matrices], out=rows[0])
    if wanted.weighted:
        np.multiply(rows[0], np.sqrt(np.concatenate(weights))[:, None], out=rows[1])
    order, counts = np.argsort(places, kind="stable"), np.bincount(places)
    starts, total = np.cumsum(counts) - counts, np.zeros((len(rows), len(wanted.codes), size, size))

    def multiply(count: int) -> None:
        """Sum the clusters with this many rows here, which can share one call of the product."""
        (alike,) = np.nonzero(counts == count)
        own = rows.take(order[starts[alike, None] + np.arange(count)], axis=1)
        total[:, alike] = own.mT @ own

    list(in_order(multiply, np.unique(counts).tolist(), threaded=length >= THREADED_ROWS))
    return reduce(iadd, earlier, total), []


def leveraged(
    wanted: Wanted, bread: Array, blocks: Source[Block], wholes: Array | None
) -> tuple[Array, list[Clusters]]:
    """Return the clusters' places among the wanted codes, and the clusters in that order.

    Without their `whole_informations`, the clusters are read from the blocks as rows.
    """
    size, count = len(bread), len(wanted.codes)
    if wholes is not None:
        whitening = covariance_root(bread)
        # Clusters of like leverage share a batch, so that more batches can use the series.
        batches = _batches(np.argsort(np.tensordot(wholes[0], bread)), size**2)
        basis = _shared_basis(whitening, wholes[0].sum(axis=0))
        found = in_order(
            lambda own: _from_whole(basis, whitening.T @ wholes[:, own] @ whitening), batches
        )
    else:
        kinds = (False, True) if wanted.weighted else (False,)
        roots = [blocks.reduce(partial(_roots, wanted, squared), _joined) for squared in kinds]
        alike = defaultdict(list)
        for place in range(count):
            alike[tuple(own[place].rows.shape for own in roots)].append(place)
        batches = [
            batch
            for shapes, places in alike.items()
            for batch in _batches(np.array(places), shapes[0][1] * size)
        ]
        found = (_from_rows(bread, *(_popped(own, batch) for own in roots)) for batch in batches)
    return np.concatenate(batches), list(progress(found, "Adjusting clusters", len(batches)))


def _batches(places: Array, numbers: int) -> list[Array]:
    """Split clusters into batches, given how many numbers each cluster needs."""
    step = max(BATCH // max(numbers, 1), 1)
    return [places[first : first + step] for first in range(0, len(places), step)]


def _popped(roots: dict[int, _Root], places: Array) -> _Root:
    """Remove some roots of one shape, and return them stacked along a new first axis."""
    return _Root(*map(np.array, zip(*map(roots.pop, places.tolist()), strict=True)))


def _shared_basis(whitening: Array, information: Array) -> Array:
    """Invert the whitening, by rows that are zero in any direction that has no information.

    Under separation the bread is singular, and the plain pseudo-inverse would not have such rows.
    """
    basis, half = np.linalg.pinv(whitening), whitening.T @ information
    inner = half @ whitening
    return np.asarray(basis + np.linalg.lstsq(inner, half - inner @ basis, SINGULAR_COVARIANCE)[0])


def _from_whole(basis: Array, whitened: Array) -> Clusters:
    """Enlarge clusters whose informations are in coordinates where the bread is the identity."""
    leverage, identity = whitened[0], np.eye(len(basis))
    # No eigenvalue is above the root of the sum of the squared entries.
    if np.einsum("gij,gij->g", leverage, leverage).max() <= SLIGHT**2:
        enlargement = identity + leverage * (1 - 0.5 / DEGREE)
        for power in range(DEGREE - 1, 0, -1):
            enlargement = identity + leverage @ enlargement * (1 - 0.5 / power)
    else:
        values, vectors = np.linalg.eigh(leverage)
        enlargement = vectors * _enlargement(values)[:, None] @ vectors.mT
    columns = np.arange(basis.shape[1])[None]
    return Clusters(columns, basis[None], leverage, enlargement, whitened[-1])


def _enlargement(leverages: Array) -> Array:
    return np.asarray(np.where(1 - leverages > ALONE, 1 - leverages, np.inf) ** -0.5)


def _roots(wanted: Wanted, squared: bool, block: Block) -> dict[int, _Root]:
    """Return the rows of each wanted cluster within one block, perhaps with `squared` weights."""
    found: dict[int, _Root] = {}
    for rows, places, weights in wanted.pieces(block):
        rows = rows.scale_rows(np.sqrt(weights)) if squared else rows
        (present, labels), order = distinct(places.astype(int)), np.argsort(places, kind="stable")
        pieces = (_shortened(*own) for own in rows.take(order).occupied_by(np.bincount(labels)))
        found = _joined(found, dict(zip(present.tolist(), pieces, strict=True)))
    return found


def _joined(first: dict[int, _Root], second: dict[int, _Root]) -> dict[int, _Root]:
    shared = {code: _stacked(first[code], second[code]) for code in first.keys() & second}
    return first | second | shared


def _stacked(first: _Root, second: _Root) -> _Root:
    if np.array_equal(first.columns, second.columns):
        return _shortened(first.columns, np.concatenate([first.rows, second.rows]))
    # Sets are quicker than numpy on lists this short.
    columns = np.array(sorted({*first.columns.tolist(), *second.columns.tolist()}))
    rows = np.zeros((len(first.rows) + len(second.rows), len(columns)))
    rows[: len(first.rows), columns.searchsorted(first.columns)] = first.rows
    rows[len(first.rows) :, columns.searchsorted(second.columns)] = second.rows
    return _shortened(columns, rows)


def _shortened(columns: Array, rows: Array, tall: int = TALL) -> _Root:
    """Replace many rows by as few as there are columns, with the same Z'Z."""
    is_tall = rows.shape[-2] > tall * rows.shape[-1]
    return _Root(columns, np.array(np.linalg.qr(rows, "r") if is_tall else rows))


def _from_rows(bread: Array, stacked: _Root, squared: _Root | None = None) -> Clusters:
    """Turn each cluster's rows Z so that ZBZ' is diagonal, and take those as its basis."""
    columns, rows = _shortened(*stacked, 1)
    values, turn = np.linalg.eigh(rows @ bread[crossing(columns, columns)] @ rows.mT)
    # A direction without leverage keeps its place in the batch, as a row of zeros.
    turn /= np.sqrt(np.where(values > SINGULAR_COVARIANCE, values, np.inf))[:, None]
    basis, leverage = turn.mT @ rows, values[..., None]
    independent = leverage * np.eye(values.shape[1])
    if squared:
        along = basis @ bread[crossing(columns, squared.columns)] @ squared.rows.mT
        independent = along @ along.mT
    return Clusters(columns, basis, leverage, _enlargement(leverage), independent)
