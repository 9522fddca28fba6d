"""Wide designs, held in scipy's sparse arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from glmlogit.blocks.matrix import Array, Matrix

# With more levels than this, a factor's dummies cost more than scipy's overhead for sparse arrays.
MANY_LEVELS = 64
# One term of a sparse product takes about as long as this many of a dense one.
SPARSE_COST = 100


@dataclass(frozen=True)
class WideMatrix(Matrix):
    """A design for the penalised solvers: dense columns, and the rest in the CSR array `entries`.

    Centring would fill in a sparse column, so its mean is kept in `shift` and subtracted within
    each product. Use only the methods defined here: the others of Matrix ignore `entries`.
    """

    entries: Any = None
    shift: Array | None = None

    @staticmethod
    def like(matrix: Matrix) -> WideMatrix:
        """Store narrow factors as dense columns, and wide ones as sparse entries."""
        if isinstance(matrix, WideMatrix):
            return matrix
        matrix, entries = matrix.unpacked(), None
        if matrix.indicators:
            entries = sparse_rows(factors_of(matrix))
        return WideMatrix(matrix.dense, matrix.dense_columns, (), matrix.width, entries)

    @staticmethod
    def of_sparse(rows: Any, full: Array, intercept: bool) -> WideMatrix:
        """Copy a CSR array, after a column of ones if asked. The `full` columns become dense."""
        dense = np.ones((intercept + len(full), rows.shape[0]))
        width = rows.shape[1] + intercept
        parts = rows.data.astype(float), rows.indices + intercept, rows.indptr.copy()
        entries = sparse.csr_array(parts, (rows.shape[0], width))
        if len(full):
            dense[int(intercept) :] = rows[:, full].toarray().T
            entries.data[np.isin(rows.indices, full)] = 0
            entries.eliminate_zeros()
        columns = np.append(np.zeros(int(intercept), int), full + intercept)
        return WideMatrix(dense, columns, (), width, entries)

    def times(self, coefficients: Array) -> Array:
        own, dense = coefficients[..., self.dense_columns], self.dense
        if len(dense) > 64:
            # Under a lasso most columns have no coefficient, and need not be read.
            used = np.flatnonzero(np.atleast_2d(own).any(axis=0))
            if 4 * len(used) < len(dense):
                own, dense = own[..., used], dense[used]
        product: Array = np.dot(own, dense)
        if self.entries is not None:
            product += (self.entries @ coefficients.T).T
        if self.shift is not None:
            product -= np.expand_dims(coefficients @ self.shift, -1)
        return product

    def transposed_times(self, residuals: Array) -> Array:
        shape = (*residuals.shape[:-1], self.width)
        product = np.zeros(shape) if self.entries is None else (self.entries.T @ residuals.T).T
        if self.shift is not None:
            product -= residuals.sum(axis=-1, keepdims=True) * self.shift
        product[..., self.dense_columns] = np.dot(residuals, self.dense.T)
        return product

    def gram(self, weights: Array | None = None) -> Array:
        gram = super().gram(weights)
        weights = np.ones(len(self)) if weights is None else weights
        if self.entries is not None:
            weighted = self.entries.T.multiply(weights)
            cross = weighted @ self.dense.T
            gram = gram + (weighted @ self.entries).toarray()
            gram[:, self.dense_columns] += cross
            gram[self.dense_columns] += cross.T
        if self.shift is not None:
            sums = self.transposed_times(weights) + weights.sum() / 2 * self.shift
            gram -= np.outer(sums, self.shift)
            gram -= np.outer(self.shift, sums)
        return gram

    def to_array(self, copy: bool = True) -> Array:
        array = super().to_array(copy)
        if self.entries is not None:
            array = array + self.entries.toarray()
        return array if self.shift is None else array - self.shift

    def take(self, rows: Array | slice) -> WideMatrix:
        entries = None if self.entries is None else self.entries[rows]
        return replace(self, dense=np.ascontiguousarray(self.dense[:, rows]), entries=entries)

    @staticmethod
    def stacked(pieces: Sequence[WideMatrix]) -> WideMatrix:
        """Put matrices that store their columns alike one above another."""
        first, parts = pieces[0], [piece.entries for piece in pieces]
        entries = None if first.entries is None else sparse.vstack(parts, "csr")
        return replace(first, dense=np.hstack([piece.dense for piece in pieces]), entries=entries)

    @property
    def cells(self) -> int:
        """The number of values that are stored."""
        return int(self.dense.size + (0 if self.entries is None else self.entries.nnz))

    def only(self, columns: Array) -> WideMatrix:
        """Select columns by position, in rising order."""
        places = np.full(self.width, -1)
        places[columns] = np.arange(len(columns))
        places = places[self.dense_columns]
        kept = np.flatnonzero(places >= 0)
        matrix = WideMatrix(self.dense[kept], places[kept], (), len(columns))
        if len(kept) == len(columns):
            return matrix
        shift = None if self.shift is None else self.shift[columns]
        return replace(matrix, entries=self.entries[:, columns], shift=shift)

    def squared(self) -> WideMatrix:
        """Square each entry."""
        matrix, entries = replace(self, dense=self.dense**2), self.entries
        if entries is None:
            return matrix
        if self.shift is None:
            return replace(matrix, entries=_refilled(entries, entries.data**2))
        values = entries.data * (entries.data - 2 * self.shift[entries.indices])
        return replace(matrix, entries=_refilled(entries, values), shift=-(self.shift**2))

    def rescaled(self, shift: Array, scale: Array) -> WideMatrix:
        """Return the columns (x - shift) / scale of a matrix that has no shift yet."""
        dense = np.subtract(self.dense, shift[self.dense_columns, None], order="C")
        dense *= 1 / scale[self.dense_columns, None]
        if (old := self.entries) is None:
            return replace(self, dense=dense)
        values = (1 / scale).take(old.indices)
        entries, shift = _refilled(old, np.multiply(values, old.data, out=values)), shift / scale
        shift[self.dense_columns] = 0
        return replace(self, dense=dense, entries=entries, shift=shift)


def _refilled(entries: Any, values: Array) -> Any:
    """Return other values in the same places, sharing the indices."""
    return sparse.csr_array((values, entries.indices, entries.indptr), entries.shape)


def has_many_levels(matrix: Matrix) -> bool:
    """Whether a matrix has a factor that should not be expanded into dense dummies."""
    return any(len(part.columns) > MANY_LEVELS for part in matrix.indicators)


def factors_of(matrix: Matrix) -> Matrix:
    """Return a matrix with zeros in place of its dense columns."""
    return replace(matrix, dense=matrix.dense[:0], dense_columns=np.zeros(0, int))


def sparse_rows(matrix: Matrix) -> sparse.csr_array:
    """Return a matrix as a CSR array."""
    count, first = len(matrix.dense) + len(matrix.indicators), len(matrix.dense)
    values, columns = np.ones((len(matrix), count)), np.empty((len(matrix), count), np.int32)
    values[:, :first], columns[:, :first] = matrix.dense.T, matrix.dense_columns
    for k, part in enumerate(matrix.indicators, first):
        own = part.columns[part.codes]
        values[:, k], columns[:, k] = part.weighted(own >= 0), own.clip(0)
    edges = np.append(0, (stored := values != 0).sum(axis=1).cumsum())
    return sparse.csr_array((values[stored], columns[stored], edges), (len(matrix), matrix.width))


def rows_in_use(matrix: Matrix) -> tuple[Array, Any]:
    """Return `Matrix.occupied`, but with the rows in a CSR array if a factor has many levels."""
    if not has_many_levels(matrix):
        return matrix.occupied()
    rows = sparse_rows(matrix)
    columns = np.flatnonzero(np.bincount(rows.indices))
    return columns, rows[:, columns]


def in_own_columns(matrix: Matrix, sizes: Array, most: float) -> tuple[Array, Array] | None:
    """Return the rows in just the columns that their own run uses, and those columns by run.

    The runs of rows have these `sizes`. One that uses fewer columns than another is filled up with
    column -1. If any uses the `most` that would save work, return None.
    """
    entries, runs = sparse_rows(matrix).tocoo(), np.arange(len(sizes)).repeat(sizes)
    pairs, which = np.unique_inverse(runs[entries.row] * matrix.width + entries.col)
    owners, used = np.divmod(pairs, matrix.width)
    places = np.arange(len(pairs)) - np.searchsorted(owners, owners)
    if (count := places.max(initial=0) + 1) >= most:
        return None
    rows, columns = np.zeros((len(matrix), count)), np.full((len(sizes), count), -1, np.intp)
    rows[entries.row, places[which]], columns[owners, places] = entries.data, used
    return rows, columns


def extended(rows: Any, columns: Array) -> Any:
    """Add dense columns on the right of a dense or CSR array."""
    if isinstance(rows, np.ndarray):
        return np.hstack([rows, columns])
    return sparse.hstack([rows, sparse.csr_array(columns)], "csr")


def cross_product(rows: Any, weights: Array | None = None) -> Array:
    """Return X'WX as a dense array, for a dense or sparse array X and weights of either sign."""
    if not isinstance(rows, np.ndarray):
        rows = rows.tocsr()
        sizes = np.diff(rows.indptr).astype(np.intp)
        if SPARSE_COST * (sizes @ sizes) < len(sizes) * rows.shape[1] ** 2:
            right = rows if weights is None else _refilled(rows, rows.data * weights.repeat(sizes))
            return np.asarray((rows.T.tocsr() @ right).toarray())
        rows = rows.toarray()
    return np.asarray(rows.T @ (rows if weights is None else rows * weights[:, None]))
