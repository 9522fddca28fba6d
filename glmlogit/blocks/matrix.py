"""The design matrix of one block: dense columns beside factors kept as codes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]

# Up to this many columns, BLAS on a block's temporary dummies beats counting by code.
NARROW_FACTOR = 8
# `@` keeps the GIL unless its result has more entries than this. np.dot always releases it, but
# first copies an array that is not contiguous.
GIL_OUTPUTS = 500


@dataclass(frozen=True, slots=True)
class Indicator:
    """The dummy columns of a factor, perhaps times a number, stored as one code for each row.

    Row i has `values[i]` (1 without values) in column `columns[codes[i]]`. A reference level has
    column -1: products write it to a spare last slot and drop that, so they need no special case.
    """

    codes: Array
    columns: Array
    values: Array | None = None

    def weighted(self, weights: Array) -> Array:
        """Multiply per-row weights by the entries."""
        return weights if self.values is None else weights * self.values

    def totals(self, weights: Array) -> Array:
        """Sum per-row weights by level."""
        return np.bincount(self.codes, weights, len(self.columns))


@dataclass(frozen=True, slots=True)
class Matrix:
    """A matrix of `width` columns, stored column by column.

    `dense[k]` is column `dense_columns[k]`. A column that is not stored is zero. None is stored
    twice, except that indicators may have the same `columns` if no cell has a value in both. Stacks
    of vectors have the rows of the matrix on their last axis.
    """

    dense: Array
    dense_columns: Array
    indicators: tuple[Indicator, ...]
    width: int

    @classmethod
    def of(cls, rows: Array) -> Matrix:
        """Wrap an ordinary rows-by-columns array."""
        return cls(rows.T, np.arange(rows.shape[1]), (), rows.shape[1])

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    def _is_plain(self) -> bool:
        """Whether `dense` holds every column, in order."""
        return bool(self.dense_columns.tolist() == list(range(self.width)))

    def times(self, coefficients: Array) -> Array:
        """Return Xb for a vector b, or for each row of a stack of them."""
        product: Array = coefficients[..., self.dense_columns] @ self.dense
        if self.indicators:
            padded = np.concatenate([coefficients, np.zeros((*coefficients.shape[:-1], 1))], -1)
            for part in self.indicators:
                product += part.weighted(padded[..., part.columns].take(part.codes, axis=-1))
        return product

    def transposed_times(self, residuals: Array) -> Array:
        """Return X'r for a vector r, or for each row of a stack of them."""
        product = np.zeros((*residuals.shape[:-1], self.width + 1))
        product[..., self.dense_columns] = _long_product(residuals, self.dense)
        for part in self.indicators:
            for index in np.ndindex(residuals.shape[:-1]):
                product[index][part.columns] += part.totals(part.weighted(residuals[index]))
        return product[..., :-1]

    def gram(self, weights: Array | None = None) -> Array:
        """Return X'WX for non-negative weights."""
        # A product of an array with its own transpose costs half: numpy calls syrk.
        rooted = self.dense if weights is None else self.dense * np.sqrt(weights)
        inner: Array = np.dot(rooted, rooted.T) if rooted.flags.forc else rooted @ rooted.T
        if self._is_plain():
            return inner
        dense = self.dense_columns
        gram = np.zeros((self.width + 1, self.width + 1))
        gram[np.ix_(dense, dense)] = inner
        for position, part in enumerate(self.indicators):
            weighted = part.weighted(np.ones(len(self)) if weights is None else weights)
            gram[part.columns, part.columns] += part.totals(part.weighted(weighted))
            for column, values in zip(dense, self.dense, strict=True):
                gram[column, part.columns] += part.totals(weighted * values)
                gram[part.columns, column] = gram[column, part.columns]
            for other in self.indicators[:position]:
                shape = len(part.columns), len(other.columns)
                cells = part.codes.astype(np.intp, copy=False) * shape[1] + other.codes
                table = np.bincount(cells, other.weighted(weighted), shape[0] * shape[1])
                gram[np.ix_(part.columns, other.columns)] += table.reshape(shape)
                gram[np.ix_(other.columns, part.columns)] += table.reshape(shape).T
        return gram[:-1, :-1]

    def quadratic(self, form: Array) -> Array:
        """Return x'Vx for each row x and a symmetric V."""
        inner = form[np.ix_(self.dense_columns, self.dense_columns)]
        total: Array = np.einsum("ji,ji->i", inner @ self.dense, self.dense)
        if not self.indicators:
            return total
        padded = np.zeros((self.width + 1, self.width + 1))
        padded[:-1, :-1] = form
        for position, part in enumerate(self.indicators):
            columns = part.columns[part.codes]
            cross = np.einsum("ji,ji->i", padded[self.dense_columns][:, columns], self.dense)
            for other in self.indicators[:position]:
                cross += other.weighted(padded[columns, other.columns[other.codes]])
            total += part.weighted(2 * cross + part.weighted(padded[columns, columns]))
        return total

    def row_norms(self) -> Array:
        """Return the Euclidean length of each row."""
        squares = np.einsum("ji,ji->i", self.dense, self.dense)
        for part in self.indicators:
            squares += part.weighted(part.weighted((part.columns >= 0)[part.codes]))
        norms: Array = np.sqrt(squares)
        return norms

    def extent(self) -> Array:
        """Return bounds on each column, as the rows -minimum and maximum.

        They are exact for dense columns; a factor's columns share theirs.
        """
        extent = np.zeros((2, self.width + 1))
        extent[0, self.dense_columns] = -self.dense.min(axis=1, initial=np.inf)
        extent[1, self.dense_columns] = self.dense.max(axis=1, initial=-np.inf)
        for part in self.indicators:
            largest = 1 if part.values is None else np.abs(part.values).max(initial=0)
            extent[:, part.columns] = extent[:, part.columns].clip(largest)
        return extent[:, :-1]

    def take(self, rows: Array | slice) -> Matrix:
        """Select rows by position; a slice copies nothing."""
        # take() would first copy all of a view, and indexing returns the transposed layout.
        dense = self.dense[:, rows]
        dense = dense if isinstance(rows, slice) else np.ascontiguousarray(dense)
        parts = tuple(
            Indicator(p.codes[rows], p.columns, None if p.values is None else p.values[rows])
            for p in self.indicators
        )
        return Matrix(dense, self.dense_columns, parts, self.width)

    def scale_rows(self, factors: Array) -> Matrix:
        """Multiply each row by a number."""
        parts = tuple(replace(part, values=part.weighted(factors)) for part in self.indicators)
        return Matrix(self.dense * factors, self.dense_columns, parts, self.width)

    def absolute(self) -> Matrix:
        """Return the absolute values, which bound the rounding error of a product."""
        parts = tuple(
            p if p.values is None else replace(p, values=np.abs(p.values)) for p in self.indicators
        )
        return Matrix(np.abs(self.dense), self.dense_columns, parts, self.width)

    def moved(self, destinations: Array, width: int) -> Matrix:
        """Send column j to `destinations[j]` of a matrix of this width; -1 drops it."""
        lookup = np.append(destinations, -1)
        columns = lookup[self.dense_columns]
        kept = columns >= 0
        parts = tuple(replace(part, columns=lookup[part.columns]) for part in self.indicators)
        return Matrix(self.dense if kept.all() else self.dense[kept], columns[kept], parts, width)

    def unpacked(self) -> Matrix:
        """Expand factors of few levels into dense dummies, which are quicker to multiply often."""
        if not self.indicators:
            return self
        pieces = {b"dense": Matrix(self.dense, self.dense_columns, (), self.width)}
        wide = []
        for part in self.indicators:
            levels = np.flatnonzero(part.columns >= 0)
            if len(levels) > NARROW_FACTOR:
                wide.append(replace(part, codes=part.codes.astype(np.intp, copy=False)))
            else:
                dummies = part.weighted(part.codes == levels[:, None])
                if (key := part.columns.tobytes()) in pieces:
                    dummies = dummies + pieces[key].dense
                pieces[key] = Matrix(dummies, part.columns[levels], (), self.width)
        return replace(overlay(list(pieces.values())), indicators=tuple(wide))

    def to_array(self, copy: bool = True) -> Array:
        """Return an ordinary rows-by-columns array. Unless a `copy`, it may be a view."""
        if not copy and self._is_plain():
            return self.dense.T
        array = np.zeros((self.width + 1, len(self)))
        array[self.dense_columns] = self.dense
        for part in self.indicators:
            array[part.columns[part.codes], np.arange(len(self))] += part.weighted(
                np.ones(len(self))
            )
        return array[:-1].T

    def occupied(self) -> tuple[Array, Array]:
        """Return the columns that may be other than zero, and the rows of just those."""
        if not self.indicators:
            return self.dense_columns, self.dense.T
        found = [self.dense_columns, *(part.columns[part.codes] for part in self.indicators)]
        columns = np.setdiff1d(np.concatenate(found), -1)
        places = np.full(self.width, -1)
        places[columns] = np.arange(len(columns))
        return columns, self.moved(places, len(columns)).to_array()

    def occupied_by(self, sizes: Array) -> Iterator[tuple[Array, Array]]:
        """Yield what `occupied` gives for each run of rows, whose lengths are the `sizes`.

        The columns are in no particular order. They are found for all runs at once, which is far
        quicker than one by one where runs are short.
        """
        ends, shared = np.cumsum(sizes), len(self.dense)
        if not self.indicators:
            yield from ((self.dense_columns, rows) for rows in np.split(self.dense.T, ends[:-1]))
            return
        columns = np.array([part.columns[part.codes] for part in self.indicators], np.intp)
        values = np.array([part.weighted(np.ones(len(self))) for part in self.indicators])
        columns[values == 0] = -1
        runs, stored = np.repeat(np.arange(len(sizes)), sizes), columns >= 0
        pairs, places = np.unique_inverse((runs * self.width + columns)[stored])
        firsts = np.searchsorted(pairs, np.arange(len(sizes) + 1) * self.width)
        # Each entry's column within its run. Reference levels go to a spare last one.
        columns[stored] = places + shared - firsts[runs[np.nonzero(stored)[1]]]
        used, positions = pairs % self.width, np.arange(sizes.max(initial=0))
        for size, end, first, last in np.c_[sizes, ends, firsts[:-1], firsts[1:]].tolist():
            rows, run = np.zeros((size, shared + last - first + 1)), slice(end - size, end)
            rows[:, :shared] = self.dense[:, run].T
            rows[positions[:size], columns[:, run]] = values[:, run]
            yield np.concatenate([self.dense_columns, used[first:last]]), rows[:, :-1]

    def without_zeros(self) -> Matrix:
        """Return the same matrix, no longer storing the dense columns that are all zero."""
        if (used := self.dense.any(axis=1)).all() or not used.any():
            return self
        return replace(self, dense=self.dense[used], dense_columns=self.dense_columns[used])

    def dense_sums_by(self, labels: Array, count: int) -> Array:
        """Sum the rows that share a label, in the order of `dense_columns` and for those alone."""
        return np.asarray(summing(labels, count) @ self.dense.T)

    def sums_by(self, labels: Array, count: int) -> sparse.csr_array:
        """Sum the rows that share a label, for labels below `count`."""
        sums = sparse.coo_array(self.dense_sums_by(labels, count))
        shape = (count, self.width)
        total = sparse.csr_array((sums.data, (sums.row, self.dense_columns[sums.col])), shape)
        for part in self.indicators:
            columns = part.columns[part.codes]
            used = columns >= 0
            entries = part.weighted(np.ones(len(self)))[used]
            total += sparse.csr_array((entries, (labels[used], columns[used])), shape)
        return total


@dataclass(frozen=True)
class Recombination:
    """New columns from old: most are only moved, and the `mixed` ones are weighted sums."""

    destinations: Array
    mixed: Array
    weights: Array
    width: int

    @classmethod
    def of(cls, transform: Array) -> Recombination:
        """Describe multiplication on the right by this matrix."""
        plain = (np.count_nonzero(transform, axis=0) == 1) & (transform.sum(axis=0) == 1)
        destinations = np.full(len(transform), -1)
        destinations[np.nonzero(transform.T[plain])[1]] = np.flatnonzero(plain)
        mixed = np.setdiff1d(np.arange(len(plain)), destinations)
        return cls(destinations, mixed, transform.T[mixed], len(plain))

    def __call__(self, matrix: Matrix) -> Matrix:
        moved = matrix.moved(self.destinations, self.width)
        if not len(self.mixed):
            return moved
        return overlay([moved, Matrix(matrix.times(self.weights), self.mixed, (), self.width)])


def summing(labels: Array, count: int) -> sparse.csc_array:
    """Return the matrix that sums rows by their labels, which are below `count`."""
    size = len(labels)
    return sparse.csc_array((np.ones(size), labels, np.arange(size + 1)), (count, size))


def indicators(codes: Array, count: int, values: Array) -> Matrix:
    """Return the matrix of `count` columns that has each row's value in the column of its code."""
    part = Indicator(codes, np.arange(count), values)
    return Matrix(np.zeros((0, len(codes))), np.zeros(0, int), (part,), count)


def _long_product(left: Array, right: Array) -> Array:
    """Return left @ right.T, for few rows of great length, while letting other threads run."""
    length, outputs = right.shape[1], len(right) * (left.size // max(right.shape[1], 1))
    if length < 4096 or not 0 < outputs <= GIL_OUTPUTS:
        return np.asarray(left @ right.T)
    batches = GIL_OUTPUTS // outputs + 1
    whole = length // batches * batches
    first = left[..., :whole].reshape(-1, batches, whole // batches).transpose(1, 0, 2)
    second = right[:, :whole].reshape(len(right), batches, -1).transpose(1, 2, 0)
    rest = left[..., whole:] @ right[:, whole:].T
    return np.asarray(rest + (first @ second).sum(axis=0).reshape(rest.shape))


def overlay(pieces: Sequence[Matrix]) -> Matrix:
    """Add matrices of one shape, no two of which store the same column."""
    if len(pieces) == 1:
        return pieces[0]
    return Matrix(
        np.concatenate([piece.dense for piece in pieces], dtype=float),
        np.concatenate([piece.dense_columns for piece in pieces]),
        tuple(part for piece in pieces for part in piece.indicators),
        pieces[0].width,
    )


def beside(matrix: Matrix, *columns: Array) -> Matrix:
    """Add columns on the right of a matrix. Each array is a stack of them."""
    if not columns:
        return matrix
    dense = np.concatenate([matrix.dense, *columns])
    width = matrix.width + len(dense) - len(matrix.dense)
    places = np.append(matrix.dense_columns, np.arange(matrix.width, width))
    return Matrix(dense, places, matrix.indicators, width)


def side_by_side(matrix: Matrix, factors: Array) -> Matrix:
    """Return copies of a matrix side by side, the rows of copy k scaled by `factors[k]`."""
    starts = matrix.width * np.arange(len(factors))
    dense = (factors[:, None] * matrix.dense).reshape(len(factors) * len(matrix.dense), len(matrix))
    parts = tuple(
        Indicator(
            part.codes, np.where(part.columns < 0, -1, part.columns + start), part.weighted(f)
        )
        for start, f in zip(starts, factors, strict=True)
        for part in matrix.indicators
    )
    columns = (starts[:, None] + matrix.dense_columns).ravel()
    return Matrix(dense, columns, parts, matrix.width * len(factors))


def stack(pieces: Sequence[Matrix]) -> Matrix:
    """Put matrices that store their columns alike one above another."""
    parts = tuple(
        Indicator(
            np.concatenate([part.codes for part in alike]),
            alike[0].columns,
            None if alike[0].values is None else np.concatenate([part.values for part in alike]),
        )
        for alike in zip(*(piece.indicators for piece in pieces), strict=True)
    )
    dense = np.concatenate([piece.dense for piece in pieces], axis=1)
    return Matrix(dense, pieces[0].dense_columns, parts, pieces[0].width)
