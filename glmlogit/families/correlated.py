"""Generalised estimating equations for a binary response (Liang and Zeger, 1986).

Each working correlation R is a way to whiten a cluster's rows, that is, to multiply them by a root
of the inverse of R, at the cost of one pass. Whitened rows then count as independent ones do.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Indicator, Matrix
from glmlogit.blocks.sparse import (
    cross_product,
    factors_of,
    has_many_levels,
    in_own_columns,
    sparse_rows,
)
from glmlogit.families.base import Family, Scores, Sums
from glmlogit.families.holding import Holder

# A correlation stays within this share of the range in which its matrix can be inverted.
SAFE = 0.99
# A negative one may give a row of the largest cluster this many times the usual weight.
HEAVIEST = 5
# A row with less information than this would overflow its Pearson residual's square.
LEAST_INFORMATION = 1e-130
# A cluster that uses this share of the columns is quicker to whiten in all of them.
CROWDED = 1 / 8
SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60}


@dataclass(frozen=True)
class Correlated(Holder):
    """Estimating equations at one `correlation`. They have no likelihood.

    A block holds whole `groups`, in order of time, and has its `trials` in place of weights. An
    estimate of the correlation is no larger in size than `strongest`.
    """

    correlation: float = 0.0
    strongest: float = field(default=SAFE, kw_only=True)

    # Its name in `correlation=`, and in a sentence.
    key: ClassVar[str]
    name: ClassVar[str]

    @abstractmethod
    def whitened(self, block: Block, values: Array) -> Array:
        """Whiten values that have the rows on their last axis."""

    @abstractmethod
    def solved(self, block: Block, values: Array) -> Array:
        """Multiply values that have the rows on their last axis by the inverse of R."""

    @abstractmethod
    def fitted_to(self, block: Block, residuals: Array) -> Self:
        """Return it with the correlation that matches these residuals of mean square 1."""

    def bounds(self, block: Block) -> tuple[float, float]:
        """Return the range that the correlation is kept in."""
        return -self.strongest, self.strongest

    def saved(self) -> dict[str, Any]:
        return {"kind": self.key, "correlation": self.correlation, "step": None}

    def averaged(self, families: Sequence[Family]) -> Self:
        values = [one.correlation for one in families if isinstance(one, Correlated)]
        return replace(self, correlation=float(np.mean(values)))

    def pearson(self, block: Block, parameters: Array) -> tuple[Array, Array]:
        """Return each row's Pearson residual, and the root of its information."""
        _, scores, information = self.held.link.terms(block, block.predictor(parameters))
        roots = np.sqrt(information.clip(LEAST_INFORMATION))
        size = 1.0 if block.trials is None else np.sqrt(block.trials)
        return size * scores / roots, size * roots

    def _rows(self, block: Block, parameters: Array) -> tuple[Matrix, Array]:
        """Return the whitened design and residuals."""
        residuals, roots = self.pearson(block, parameters)
        matrix = _aligned(block.matrix.scale_rows(roots), block.sets()[1])
        return _combined(matrix, partial(self.whitened, block)), self.whitened(block, residuals)

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        matrix, residuals = self._rows(block, parameters)
        score = matrix.transposed_times(residuals)
        if information and matrix.indicators:
            # `Matrix.gram` would make a table of all the levels for each pair of indicators.
            return np.nan, score, cross_product(sparse_rows(matrix))
        return np.nan, score, matrix.gram() if information else None

    def jeffreys(
        self, block: Block, parameters: Array, covariance: Array, information: bool
    ) -> tuple[Array, Array | None]:
        # With the correlation held, this is the slope for independent rows, but with each row's
        # leverage taken from the hat matrix of the correlated ones (Mondol and Rahman, 2019).
        predictor, link = block.predictor(parameters), self.held.link
        columns, rows = block.matrix.occupied()
        rows = rows.T * self.pearson(block, parameters)[1]
        spread = covariance[np.ix_(columns, columns)] @ rows
        leverage = np.einsum("ij,ij->j", spread, self.solved(block, rows))
        pull = block.matrix.transposed_times(leverage * link.information_slope(predictor) / 2)
        guess = leverage.clip(0) * link.terms(block, predictor)[2]
        return pull, block.matrix.gram(guess) if information else None

    def scores(self, block: Block, parameters: Array) -> Scores:
        (matrix, residuals), starts = self._rows(block, parameters), block.set_starts()
        sums = _combined(matrix, lambda own: np.add.reduceat(own * residuals, starts, -1), starts)
        return Scores(sums, block.take(starts))

    def information_roots(self, block: Block, parameters: Array) -> Iterator[tuple[Matrix, Array]]:
        yield self._rows(block, parameters)[0], np.arange(len(block))


@dataclass(frozen=True)
class Exchangeable(Correlated):
    """Any two rows of a cluster have the same correlation."""

    key = name = "exchangeable"

    def whitened(self, block: Block, values: Array) -> Array:
        (starts, sizes), own = block.sets(), 1 - self.correlation
        shares = (1 - np.sqrt(own / (own + sizes * self.correlation))) / sizes
        means = np.repeat(np.add.reduceat(values, starts, -1) * shares, sizes, -1)
        return np.asarray((values - means) / np.sqrt(own))

    def solved(self, block: Block, values: Array) -> Array:
        return self.whitened(block, self.whitened(block, values))

    def bounds(self, block: Block) -> tuple[float, float]:
        others = block.sets()[1] - 1
        lowest = (1 - HEAVIEST) / (HEAVIEST * others.max() - others.mean())
        return self.strongest * lowest, self.strongest

    def fitted_to(self, block: Block, residuals: Array) -> Self:
        starts, sizes = block.sets()
        products = (np.add.reduceat(residuals, starts) ** 2).sum() - residuals @ residuals
        return replace(
            self, correlation=float(np.clip(products / (sizes @ (sizes - 1)), *self.bounds(block)))
        )


@dataclass(frozen=True)
class Autoregressive(Correlated):
    """Rows that are k times `step` apart in time have the kth power of the correlation.

    If the times were dates or durations, the step is `in_seconds`.
    """

    step: float = 1.0
    in_seconds: bool = False

    key, name = "ar1", "first-order autoregressive"

    def saved(self) -> dict[str, Any]:
        return (
            super().saved()
            | {"step": self.step}
            | ({"in_seconds": True} if self.in_seconds else {})
        )

    @property
    def gap(self) -> str:
        """The step in words, such as "14 days"."""
        if not self.in_seconds:
            return f"{self.step:g}"
        unit = next((unit for unit, length in SECONDS.items() if self.step >= length), "second")
        count = self.step / SECONDS.get(unit, 1)
        return f"{count:g} {unit}{'s' * (count != 1)}"

    def _gaps(self, block: Block) -> Array:
        """Return the steps since the row before; 0 for a cluster's first."""
        assert block.times is not None
        gaps = np.diff(block.times, prepend=0) / self.step
        gaps[block.set_starts()] = 0
        return np.asarray(gaps.round(9))

    def whitened(self, block: Block, values: Array) -> Array:
        links = _links(self.correlation, self._gaps(block))
        return np.asarray((values - links * np.roll(values, 1, -1)) / np.sqrt(1 - links**2))

    def solved(self, block: Block, values: Array) -> Array:
        links = _links(self.correlation, self._gaps(block))
        scaled = self.whitened(block, values) / np.sqrt(1 - links**2)
        return np.asarray(scaled - np.roll(links * scaled, -1, -1))

    def bounds(self, block: Block) -> tuple[float, float]:
        # A negative number has no fractional power.
        return 0.0 if (self._gaps(block) % 1).any() else -self.strongest, self.strongest

    def fitted_to(self, block: Block, residuals: Array) -> Self:
        """Fit the products of all pairs of residuals by least squares, as geepack does."""
        gaps, ones = self._gaps(block), np.ones(len(block))

        def loss(correlation: float) -> float:
            links = _links(correlation, gaps)
            return _pairs(links**2, ones) - 2 * _pairs(links, residuals)

        found = optimize.minimize_scalar(loss, bounds=self.bounds(block), options={"xatol": 1e-8})
        return replace(self, correlation=float(found.x))


def _aligned(matrix: Matrix, sizes: Array) -> Matrix:
    """Store a matrix so that each array of values stays in one column throughout a cluster.

    The kth indicator holds the kth of the factors' columns that a cluster uses.
    """
    if has_many_levels(matrix) and (
        own := in_own_columns(factors_of(matrix), sizes, CROWDED * matrix.width)
    ):
        columns, codes = np.unique_inverse(own[1].T)
        pairs = zip(codes.repeat(sizes, 1), np.ascontiguousarray(own[0].T), strict=True)
        return replace(matrix, indicators=tuple(Indicator(k, columns, v) for k, v in pairs))
    columns, rows = matrix.occupied()
    return Matrix(rows.T, columns, (), matrix.width)


def _combined(
    matrix: Matrix, combine: Callable[[Array], Array], kept: Array | slice = slice(None)
) -> Matrix:
    """Combine the rows within each cluster of an `_aligned` matrix, into the `kept` rows."""
    parts = tuple(
        Indicator(part.codes[kept], part.columns, combine(np.asarray(part.values)))
        for part in matrix.indicators
    )
    return replace(matrix, dense=combine(matrix.dense), indicators=parts)


def _links(correlation: float, gaps: Array) -> Array:
    """Return each row's correlation with the one before."""
    return np.asarray(np.sign(gaps) * correlation**gaps)


def _pairs(links: Array, values: Array) -> float:
    """Sum over pairs the product of their values and of all the links between them."""
    # Each row's running sum is its value plus its link times the sum before: a banded system.
    running = lapack.dtbtrs(np.array([links, -np.roll(links, -1)]), values, "L", diag="U")[0]
    return float(values @ (running - values))


CORRELATIONS: dict[str, type[Correlated]] = {one.key: one for one in (Exchangeable, Autoregressive)}
