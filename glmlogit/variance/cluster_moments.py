"""The moments of a CR2 covariance, worked out from the clusters themselves.

`satterthwaite.py` says what they are for, and has the summaries that replace the clusters.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.threads import in_order
from glmlogit.engine.estimate import Coordinates
from glmlogit.engine.linalg import covariance_root, dense, sandwich
from glmlogit.progress import progress
from glmlogit.variance.satterthwaite import (
    INVOLVED,
    NARROW,
    ByCoefficient,
    Concentration,
    CovarianceMoments,
    standardised,
)

# A wider model counts the covariances between this many of the clusters that matter most to a
# quantity, or fewer, to stay within so many products and rows. Between the others they are
# negligible.
MOST_PAIRED, FEWEST_PAIRED, PRODUCTS, WIDEST = 64, 4, 5e6, 2048
# It follows this many quantities at a time, which bounds the memory.
AT_ONCE = 128
# The moments are worked out on threads if the clusters' triangles hold this many numbers in all.
THREADED = 2**17


class Clusters(NamedTuple):
    """Large clusters whose arrays have the same shapes, stacked along the first axis.

    Each has a `basis` of rows Z, which are zero outside its `columns`. With the bread B, ZBZ' is
    the identity. The other matrices are in that basis: the cluster's information is Z'HZ, where H
    is its `leverage`, and CR2 multiplies its score by the `enlargement`, (1 - H)^(-1/2). If its
    rows were `independent`, its score would have that covariance: H, but for sampling weights.

    Clusters that share their columns and basis hold them once. A diagonal matrix may be one column.
    """

    columns: Array
    basis: Array
    leverage: Array
    enlargement: Array
    independent: Array


@dataclass(frozen=True)
class ByCluster:
    """The exact moments, from `batches` of large clusters and a total for the small ones.

    Attributes
    ----------
    shifts
        A root of the covariance of the clusters' own parameters, which correlates their rows.
    small_meat, small_count
        What the small clusters add to the meat, and their number. They are taken as alike.
    terms
        The positions of each term's coefficients.
    """

    batches: list[Clusters]
    bread: Array
    shifts: Array
    small_meat: Array
    small_count: int
    coordinates: Coordinates
    terms: Sequence[Array]

    @property
    def count(self) -> int:
        """The number of clusters, large and small."""
        return sum(len(batch.leverage) for batch in self.batches) + self.small_count

    @cached_property
    def summary(self) -> CovarianceMoments | ByCoefficient:
        if len(self.bread) <= NARROW:
            return self._moments()
        kept = ~self.coordinates.aliased
        rows, places = dense(self.coordinates.transform)[kept], np.cumsum(kept) - 1
        terms = [places[own[kept[own]]] for own in self.terms]
        with np.errstate(all="ignore"):
            # A term with as many coefficients as there are clusters has no test.
            joint = {
                tuple(own.tolist()): self.joint_df(rows[own])
                for own in progress(terms, "Degrees of freedom of terms")
                if 1 < len(own) < self.count
            }
        of_terms = {positions: df for positions, df in joint.items() if np.isfinite(df)}
        return replace(self._by_coefficient, of_terms=of_terms)

    @cached_property
    def _by_coefficient(self) -> ByCoefficient:
        """The summary of a wide model, without the joint tests, which predictions do not need."""
        with np.errstate(all="ignore"):
            df = self.df(dense(self.coordinates.transform)[~self.coordinates.aliased])
        df = np.nan_to_num(df, nan=1).clip(1, self.count)
        return ByCoefficient(self.coordinates, df, self._concentration(), {})

    def _concentration(self) -> Concentration:
        toward = covariance_root(self.bread)
        values, vectors = np.linalg.eigh(sandwich(toward.T, self._mean_meat))
        # A direction that one cluster informs alone has no variance, and no part here.
        turn, spreads = vectors[:, values > INVOLVED], np.sqrt(values[values > INVOLVED])
        standard = toward @ (turn / spreads)
        small, count = sandwich(standard.T, self.small_meat), max(self.small_count, 1)
        squares, traces = small @ small / count, np.trace(small) * small / count
        for a, c in self._own(standard):
            squares += _summed(a, c @ c.mT @ a)
            traces += _summed(a, np.einsum("grn,grn->g", a, c)[:, None, None] * c)
        return Concentration.of(toward @ (turn * spreads), squares, traces)

    def _beside(self, arrays: list[Array]) -> Iterator[tuple[Clusters, Array]]:
        """Pair each batch with its own array, and show progress if the work on them is long."""
        return progress(zip(self.batches, arrays, strict=True), "Weighing clusters", len(arrays))

    @cached_property
    def _correlations(self) -> list[Array]:
        """For each cluster, the covariance of its true score in its basis."""
        along = ((one, one.basis @ self.shifts[one.columns]) for one in self.batches)
        moves = ((one, times(one.leverage, shifts)) for one, shifts in along)
        return [one.independent + move @ move.mT for one, move in moves]

    def _meat(self, covariances: list[Array]) -> Array:
        """Add to the small clusters' meat a covariance for each large one, given in its basis."""
        meat = self.small_meat.copy()
        for (columns, basis, *_), own in self._beside(covariances):
            cells = np.ravel_multi_index(crossing(columns, columns), meat.shape)
            summed = own if len(basis) > 1 else own.sum(axis=0)
            np.add.at(meat.reshape(-1), cells.ravel(), (basis.mT @ summed @ basis).ravel())
        return meat

    @cached_property
    def _total(self) -> Array:
        """The covariance of the estimate that the true scores imply."""
        return sandwich(self.bread, self._meat(self._correlations))

    @cached_property
    def _variances(self) -> list[Array]:
        """For each cluster, the covariance of its fitted score in its basis."""
        found = []
        for (columns, basis, leverage, *_), own in self._beside(self._correlations):
            total = basis @ self._total[crossing(columns, columns)] @ basis.mT
            half = times(leverage, own - times(leverage, total / 2).mT)
            found.append(own - half - half.mT)
        return found

    def _own(self, toward: Array) -> Iterator[tuple[Array, Array]]:
        """Yield two arrays A and C for each cluster, where A'C is its part of the mean variance."""
        for batch, variance in self._beside(self._variances):
            along = times(batch.enlargement, batch.basis @ toward[batch.columns])
            yield along, variance @ along

    @cached_property
    def _mean_meat(self) -> Array:
        """The mean of the estimated meat."""
        pairs = ((one.enlargement, own) for one, own in self._beside(self._variances))
        return self._meat([times(by, times(by, own).mT) for by, own in pairs])

    def _links(self, toward: Array, k: int, wanted: Array) -> tuple[Array, Array]:
        """Return b and e by (cluster, quantity, column), for some clusters of the k-th batch."""
        columns, basis, leverage, enlargement, _ = (
            own if len(own) == 1 else own[wanted] for own in self.batches[k]
        )
        along = times(enlargement, basis @ toward[columns])
        return times(leverage, along).mT @ basis, along.mT @ self._correlations[k][wanted] @ basis

    def _of_chosen(self, toward: Array, chosen: Array) -> tuple[Array, Array]:
        """Return b and f for the clusters that are `chosen` for each quantity, equally many.

        Two different clusters have the covariance -b'f - f'b.
        """
        places = np.cumsum(chosen, axis=0) - 1
        b, e = np.zeros((2, places[-1, 0] + 1, *toward.shape[::-1]))
        starts = np.cumsum([0, *(len(batch.leverage) for batch in self.batches)])
        for k, (batch, start) in enumerate(zip(self.batches, starts[:-1], strict=True)):
            wanted = np.flatnonzero(chosen[start : start + len(batch.leverage)].any(axis=1))
            if not len(wanted):
                continue
            used = np.flatnonzero(chosen[start + wanted].any(axis=0))
            g, n = np.nonzero(chosen[np.ix_(start + wanted, used)])
            clusters, quantities = wanted[g], used[n, None]
            target = places[start + clusters[:, None], quantities], quantities
            columns = batch.columns[clusters % len(batch.columns)]
            for joined, links in zip((b, e), self._links(toward[:, used], k, wanted), strict=True):
                joined[(*target, columns)] = links[g, n]
        return b, np.tensordot(e, self.bread, 1) - np.tensordot(b, self._total / 2, 1)

    def _leading(self, parts: Array, together: int) -> Array:
        """Mark, in each column of `parts`, the clusters whose covariances are worth counting."""
        most = min(PRODUCTS / len(self.bread) ** 2, WIDEST / together)
        largest = np.argsort(-parts, axis=0)[: int(np.clip(most, FEWEST_PAIRED, MOST_PAIRED))]
        chosen = np.zeros(parts.shape, bool)
        np.put_along_axis(chosen, largest, True, 0)
        return chosen

    def df(self, rows: Array | Matrix) -> Array:
        if len(self.bread) <= NARROW:
            return self.summary.df(rows)
        if isinstance(rows, Matrix):
            # The rows of a prediction are too many to follow through the clusters.
            return self._by_coefficient.df(rows)
        keys, known = [row.tobytes() for row in rows], self._known
        found = np.array([known.get(key, np.nan) for key in keys])
        new = np.flatnonzero(np.isnan(found))
        for first in progress(range(0, len(new), AT_ONCE), "Degrees of freedom"):
            chosen = new[first : first + AT_ONCE]
            found[chosen] = self._followed(rows[chosen])
        if len(known) + len(new) <= 2 * len(self.bread):
            known.update(zip(keys, found, strict=True))
        return found

    @cached_property
    def _known(self) -> dict[bytes, float]:
        """The degrees of freedom first found, since each table asks for the same ones again."""
        return {}

    def _followed(self, rows: Array) -> Array:
        """Return the degrees of freedom of a few quantities, by following them through clusters."""
        toward = self.bread @ rows.T
        parts = np.concatenate([np.einsum("grn,grn->gn", *pair) for pair in self._own(toward)])
        small = np.einsum("pn,pn->n", self.small_meat @ toward, toward)
        total = 2 * (parts**2).sum(axis=0) + 2 * small**2 / max(self.small_count, 1)
        b, f = self._of_chosen(toward, self._leading(parts, 1))
        total += [_between(b[:, k, None], f[:, k, None]) for k in range(len(rows))]
        return np.asarray(2 * (parts.sum(axis=0) + small) ** 2 / total)

    def joint_df(self, rows: Array) -> float:
        if len(self.bread) <= NARROW:
            return self.summary.joint_df(rows)
        toward = np.linalg.qr(self.bread @ rows.T)[0]
        toward = toward @ standardised(np.eye(len(rows)), sandwich(toward.T, self._mean_meat)).T
        # The trace of a cluster's part, and that of its square, from the smaller of two products.
        products = (c @ a.mT if a.shape[1] < len(rows) else a.mT @ c for a, c in self._own(toward))
        parts, squares = np.hstack(
            [(np.einsum("gii->g", m), np.einsum("gij,gji->g", m, m)) for m in products]
        )
        chosen = self._leading(parts[:, None], len(rows)).repeat(len(rows), axis=1)
        small = sandwich(toward.T, self.small_meat)
        total = parts @ parts + squares.sum() + _between(*self._of_chosen(toward, chosen))
        total += (np.trace(small) ** 2 + (small**2).sum()) / max(self.small_count, 1)
        return float(len(rows) * (len(rows) + 1) / total)

    def _in_full(self, whitening: Array) -> Iterator[tuple[Array, ...]]:
        """Yield, for each batch, four matrices of whitened parameters with a row for each cluster.

        They are its part of the mean variance, bf' + fb', b and f. The first three are symmetric,
        and are given as upper triangles.
        """
        i, j = np.triu_indices(whitening.shape[1])
        total = sandwich(np.linalg.pinv(whitening), self._total) / 2
        correlations = self._correlations

        def of_batch(k: int) -> tuple[Array, ...]:
            batch, correlation = self.batches[k], correlations[k]
            basis = batch.basis @ whitening[batch.columns]
            along = times(batch.enlargement, basis)
            b, moved = along.mT @ times(batch.leverage, basis), along.mT @ correlation
            f = moved @ basis - b @ total
            same = f @ b
            same = same[:, i, j] + same[:, j, i]
            return (moved @ along)[:, i, j] - same, same, b[:, i, j], f.reshape(len(f), -1)

        is_large = (self.count - self.small_count) * len(i) > THREADED
        return in_order(of_batch, range(len(self.batches)), threaded=is_large)

    def _moments(self) -> CovarianceMoments:
        whitening = covariance_root(self.bread)
        i, j = np.triu_indices(size := whitening.shape[1])
        own, same, b, f = map(np.concatenate, zip(*self._in_full(whitening), strict=True))
        # The place of each entry of a symmetric matrix in its upper triangle.
        place = np.zeros((size, size), int)
        place[i, j] = place[j, i] = np.arange(len(i))
        small, every = sandwich(whitening.T, self.small_meat), place.ravel()
        # At [a, c, b, d], sum P[a, c] P[b, d] over pairs of clusters, whose covariance is P.
        within = (own.T @ own - same.T @ same)[every][:, every]
        within += np.outer(small, small) / max(self.small_count, 1)
        bb, bf, ff = (
            products.reshape((size,) * 4).transpose(0, 2, 1, 3)
            for products in ((b.T @ b)[every][:, every], (b.T @ f)[every], f.T @ f)
        )
        half = bb.reshape(size**2, -1) @ ff.reshape(size**2, -1).T
        half += bf.reshape(size**2, -1) @ bf.transpose(1, 0, 3, 2).reshape(size**2, -1).T
        total = within.reshape((size,) * 4).transpose(0, 2, 1, 3) + (half + half.T).reshape(
            (size,) * 4
        )
        covariance = total[i, j][:, i, j] + total[i, j][:, j, i]
        mean = own.sum(axis=0)[place] + small
        return CovarianceMoments(whitening, (mean + mean.T) / 2, (covariance + covariance.T) / 2)


def times(matrices: Array, other: Array) -> Array:
    """Multiply by square matrices, or by diagonal ones that are given as single columns."""
    return np.asarray(matrices * other if matrices.shape[-1] == 1 else matrices @ other)


def crossing(rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return the index that takes from a matrix each cluster's own rows and columns."""
    return rows[:, :, None], columns[:, None, :]


def _summed(first: Array, second: Array) -> Array:
    """Return the sum over clusters of A'C, given each one's A and C."""
    return np.tensordot(first, second, ((0, 1), (0, 1)))


def _between(b: Array, f: Array) -> float:
    """Return what the covariances between different clusters add, given their links."""
    clusters, count, size = b.shape
    half = b.reshape(-1, size) @ f.reshape(-1, size).T
    blocks = (half + half.T).reshape(clusters, count, clusters, count)
    blocks[np.arange(clusters), :, np.arange(clusters)] = 0
    return float(
        (np.einsum("gshs->gh", blocks) ** 2).sum() + np.einsum("gsht,gths->", blocks, blocks)
    )
