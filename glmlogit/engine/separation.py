"""Albert and Anderson's (1984) separation, decided for any family and any source.

A subsample narrows the search to a few dimensions. All rows are projected onto those, and the
problem is solved on a small working set, which takes in violated rows until there are none.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, Recombination, stack
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.engine.basis import Basis, pilot_rows, to_working
from glmlogit.engine.geometry import (
    FEW_DIMENSIONS,
    Split,
    UndecidedError,
    nearest_in_cone,
    overlap_null_space,
    split,
)
from glmlogit.engine.linalg import EPSILON, Linear, dense
from glmlogit.engine.objective import Likelihood
from glmlogit.families.base import Constraints, Family
from glmlogit.progress import steps

# Rows of length 1 that agree this closely are tied: some thousand roundings, to cover the
# error of a null space. It is raised for columns whose own rounding is larger.
TIE = 1e-12
ROUNDS = 500
# Separated rows of up to this many cells are brought from a Dask frame into memory.
FEW_CELLS = 2**19


@dataclass(frozen=True)
class _Rows:
    """The constraint rows of a block, within any restriction, scaled to length 1."""

    family: Family
    basis: Basis
    restriction: Recombination | None
    tie: float

    def __call__(self, block: Block) -> Iterator[tuple[Constraints, Array]]:
        for piece in self.family.constraints(to_working(self.family, self.basis, block)):
            lengths = piece.matrix.row_norms()
            if self.restriction is not None:
                piece = piece._replace(matrix=self.restriction(piece.matrix))
            yield piece, 1 / np.where(lengths > 0, lengths, np.inf)

    def narrow(self, sample: Block) -> Array:
        """Return a space that holds every separating direction, from the rows of a sample."""
        pieces, room = list[Matrix](), 4 * len(sample)
        for piece, scale in self(sample):
            # Any of the rows will do, so pieces that cannot be stacked on the first are left out.
            if pieces and len(piece.matrix.indicators) != len(pieces[0].indicators):
                break
            pieces.append(piece.matrix.scale_rows(scale))
            if (room := room - len(scale)) < 0:
                break
        rows = stack(pieces)
        if rows.width > FEW_DIMENSIONS:
            return overlap_null_space(rows.unpacked(), self.tie)
        return split(rows.to_array(), self.tie).null

    def project(self, null: Array, block: Block) -> Array:
        """Return the distinct rows that do not vanish in this space."""
        found = [np.zeros((0, null.shape[1]))]
        for piece, scale in self(block):
            # Three probes find the vanishing and repeated rows before the full product is made.
            probed = piece.matrix.times(_probes(null.shape[1]) @ null.T) * scale
            lengths = np.sqrt(np.einsum("ji,ji->i", probed, probed))
            live = np.flatnonzero(lengths > self.tie / 100)
            live = live[np.argsort(-lengths[live], kind="stable")]
            live = live[np.unique(_key(probed[:, live]), return_index=True)[1]]
            rows = (piece.matrix.take(live).times(null.T) * scale[live]).T
            found.append(rows[np.linalg.norm(rows, axis=1) > self.tie])
        return np.concatenate(found)

    def limit(self, direction: Array, block: Block) -> Block:
        """Mark the rows that this direction separates, which gives the limit model's block."""
        owners, slots = [np.zeros(0, int)], [np.zeros(0, int)]
        for piece, scale in self(block):
            apart = piece.matrix.times(direction) * scale > self.tie
            owners.append(piece.owners[apart])
            slots.append(piece.slots[apart])
        return self.family.limit(block, np.concatenate(owners), np.concatenate(slots))


def _probes(size: int) -> Array:
    return np.random.default_rng(0).standard_normal((3, size))


def _key(probed: Array) -> Array:
    """Hash each row, given its probe values, so that parallel rows get the same key."""
    unit = np.round(probed / np.linalg.norm(probed, axis=0), 12)
    key: Array = unit[0] + np.copysign(2, unit[2]) + 1j * unit[1]
    return key


def _keys(rows: Array) -> Array:
    return _key(_probes(rows.shape[1]) @ rows.T)


def _distinct(*pieces: Array) -> Array:
    rows = np.concatenate(pieces)
    return np.asarray(rows[np.unique(_keys(rows), return_index=True)[1]])


@dataclass(frozen=True)
class _Worst:
    """Picks the few hundred distinct rows that point most against a direction."""

    direction: Array

    def __call__(self, *pieces: Array) -> Array:
        rows, count = _distinct(*pieces), 200 + 4 * len(self.direction)
        if not self.direction.any():
            return rows[:: max(1, len(rows) // count)]
        cosines = rows @ self.direction / np.linalg.norm(rows, axis=1)
        return rows[np.argsort(cosines, kind="stable")[:count]]

    def unseparated(self, null: Array, tie: float, rows: Array) -> Array:
        """Pick among the rows that are not yet separated, nor known to overlap."""
        rows = rows[rows @ self.direction <= tie]
        return self(rows[np.linalg.norm(rows @ null, axis=1) > tie])

    def negative(self, tie: float, rows: Array) -> Array:
        """Pick among the rows that the direction puts on the wrong side."""
        return self(rows[rows @ self.direction < -tie])


@dataclass(frozen=True)
class Cone:
    """The directions in which the likelihood keeps rising, so that estimates go to infinity.

    Attributes
    ----------
    null
        Orthonormal columns that span them.
    direction
        One that separates every row that can be separated.
    rows, working
        The separated rows in the coordinates of `null`: all, and the few that sufficed.
    """

    null: Array
    direction: Array
    rows: Source[Array]
    working: Array
    tie: float

    def widened(self, size: int) -> Self:
        """Return the cone of a model with further parameters, which separate nothing."""
        more = (0, size - len(self.direction))
        null, direction = np.pad(self.null, (more, (0, 0))), np.pad(self.direction, more)
        return replace(self, null=null, direction=direction)

    def signs(self, combinations: Array) -> Array:
        """Return +1 or -1 for combinations that keep that sign over the cone, otherwise NaN.

        They are given, none of them zero, in the coordinates of `null`.
        """
        unit = combinations / np.linalg.norm(combinations, axis=1, keepdims=True)
        lean = unit @ (self.null.T @ self.direction)
        signs = np.where(np.abs(lean) > self.tie, np.sign(lean), np.nan)
        unit *= np.sign(lean)[:, None]
        keys, first, inverse = np.unique(_keys(unit + (lean == 0)[:, None]), True, True)
        pending = ~np.isnan(signs[first])
        if len(keys) > 20:
            pending &= ~self.rows.reduce(partial(_among, keys), np.logical_or)
        return np.where(self._never_negative(unit[first], pending)[inverse], signs, np.nan)

    def distinct(self, combinations: Matrix, noise: Array) -> tuple[Array, Array, Array]:
        """Return the rows that may move along the cone, the distinct ones, and which each one is.

        In a wide cone, three probes tell that without the full product.
        """
        rows = np.arange(len(combinations))
        if self.null.shape[1] <= FEW_DIMENSIONS:
            return rows, rows, rows
        probed = combinations.times(_probes(self.null.shape[1]) @ self.null.T)
        live = np.flatnonzero(np.linalg.norm(probed, axis=0) > noise / 100)
        _, first, copies = np.unique(_key(probed[:, live]), True, True)
        return live, live[first], copies

    def boundary(self) -> Cone:
        """Return the same cone with only the rows that bound it, which the signs depend on.

        A row that is a non-negative sum of others adds nothing. If a row is no such sum of those
        kept so far, the row that lies furthest out in its direction is on the boundary.
        """
        pending = np.concatenate(self.rows.gather())
        pending = pending / np.linalg.norm(pending, axis=1, keepdims=True)
        axis = self.null.T @ self.direction
        kept, furthest = pending[:0], (pending @ axis).argmin()
        while len(pending):
            if furthest is not None:
                kept = np.vstack([kept, pending[furthest]])
                pending, furthest = np.delete(pending, furthest, axis=0), None
                continue
            weights = nearest_in_cone(kept, pending[0])
            miss = pending[0] - weights @ kept
            if np.linalg.norm(miss) > self.tie * max(1, weights.sum()):
                furthest = (pending @ miss / (pending @ axis)).argmax()
            else:
                pending = pending[1:][~_covered(pending[1:], kept[weights > 0], self.tie)]
        return replace(self, rows=MemorySource([kept], len(kept)), working=kept)

    def _never_negative(self, unit: Array, pending: Array) -> Array:
        """Return which `pending` combinations are never negative over the cone; True for others.

        By Farkas's lemma, they are exactly the non-negative sums of the separated rows.
        """
        holds, working = np.ones(len(unit), bool), self.working
        while len(open_ := np.flatnonzero(pending)):
            rows = working / np.linalg.norm(working, axis=1, keepdims=True)
            weights = nearest_in_cone(rows, unit[open_[0]])
            witness = weights @ rows - unit[open_[0]]
            distance = np.linalg.norm(witness)
            if distance <= self.tie * max(1, weights.sum()):
                pending[open_[_covered(unit[open_], rows[weights > 0], self.tie)]] = False
            else:
                error = max(self.tie, 100 * EPSILON * max(1, weights.sum()) / distance)
                worst = _Worst(witness / distance)
                violated = self.rows.reduce(partial(worst.negative, error), worst)
                violated = violated[~np.isin(_keys(violated), _keys(working))]
                if len(violated):
                    working = np.concatenate([working, violated])
                    continue
                refuted = np.append(open_[unit[open_] @ worst.direction < -10 * error], open_[0])
                holds[refuted] = pending[refuted] = False
            pending[open_[0]] = False
        return holds


def _covered(unit: Array, support: Array, tie: float) -> Array:
    """Return which rows are non-negative sums of these few independent ones."""
    shares = unit @ np.linalg.pinv(support)
    return np.asarray(np.linalg.norm(shares.clip(0) @ support - unit, axis=1) <= tie)


def _among(keys: Array, rows: Array) -> Array:
    return np.isin(keys, _keys(rows))


def _within(null: Array, tie: float, rows: Array) -> Array:
    projected = rows @ null
    return np.asarray(projected[np.linalg.norm(projected, axis=1) > tie])


def _if_few(*pieces: Array | None) -> Array | None:
    """Return the distinct rows, unless they are too many to bring from a distributed source."""
    known = [piece for piece in pieces if piece is not None]
    rows = _distinct(*known) if len(known) == len(pieces) else None
    return rows if rows is not None and rows.size <= FEW_CELLS else None


def find_cone(
    likelihood: Likelihood, span: Linear | None = None
) -> tuple[Cone, Source[Block]] | None:
    """Return the separating directions within a span, and the limit model; None under overlap.

    The directions are in the coordinates of the span.
    Raises UndecidedError when the arithmetic cannot tell.
    """
    family, source, basis = likelihood.family, likelihood.source, likelihood.basis
    tie = max(TIE, 8 * basis.rounding.max(initial=0))
    rows = _Rows(family, basis, None if span is None else Recombination.of(dense(span)), tie)
    outer = source.sample(pilot_rows(family.size(len(basis.shift)))).reduce(rows.narrow)
    size = outer.shape[1]
    if not size:
        return None
    projected = source.keep(partial(rows.project, outer))
    working, found = np.zeros((0, size)), Split(np.eye(size), np.zeros(size))
    for _ in steps(ROUNDS, "Deciding separation"):
        worst = _Worst(found.direction)
        violated = projected.reduce(partial(worst.unseparated, found.null, tie), worst)
        if not len(violated):
            break
        if np.isin(_keys(violated), _keys(working)).all():
            raise UndecidedError
        working = np.concatenate([working, violated])
        found = split(working, tie)
    else:
        raise UndecidedError
    if not found.direction.any():
        return None
    null, direction = outer @ found.null, outer @ found.direction
    null[np.linalg.norm(null, axis=1) <= tie] = 0
    within = partial(_within, found.null, tie)
    separated = projected.keep(within)
    if not separated.in_memory and (few := separated.reduce(_if_few, _if_few)) is not None:
        separated = MemorySource([few], len(few))
    cone = Cone(null, direction, separated, within(working), tie)
    return cone, source.keep(partial(rows.limit, direction))
