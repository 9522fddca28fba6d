"""What expectation propagation misses in small groups, found by quadrature.

With two rows in a group and an SD of 2, expectation propagation leaves that SD 4% too low. Nearly
all of its error lies within the groups of the largest grouping. If the other effects were known,
those groups could be integrated both exactly and by expectation propagation. The difference between
the two, with the other effects at their modes, is added to the log-likelihood.
"""

from __future__ import annotations

from dataclasses import replace
from operator import sub
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.families.links import Link
from glmlogit.integration.laplace import Normal, find_mode
from glmlogit.integration.pieces import Piece
from glmlogit.integration.propagation import propagate
from glmlogit.integration.quadrature import Level, Quadrature, Rows
from glmlogit.integration.system import Pattern


class Correction(NamedTuple):
    """The terms to add to `Normal.integral`, and the two approximations that they came from."""

    terms: tuple[float, Array, Array]
    mode: Normal
    alone: Normal


def _largest_alone(piece: Piece) -> Pattern:
    """Return the pattern of a piece that has only its largest grouping."""
    first = piece.parts[0]
    own = first._replace(effects=np.arange(len(first.effects)))
    return Pattern(replace(piece, columns=piece.columns[first.effects], parts=(own,)))


def _exact(
    link: Link, piece: Piece, fixed: Array, factor: Array, accuracy: float
) -> tuple[float, Array, Array]:
    """Return what `Normal.integral` approximates, for a piece with one grouping."""
    rule = Quadrature(link, (Level(factor, np.zeros(0)),), accuracy)
    loglik, by_predictor, by_factor = 0.0, np.zeros(len(fixed)), np.zeros(factor.shape)
    for found in rule.posteriors(Rows.of(piece, fixed)):
        shares = found.shares.repeat(found.rows.sizes, axis=1)
        loglik += found.logliks.sum()
        by_predictor[found.positions] += np.einsum("kn,kn->n", shares, found.residuals)
        by_factor += np.einsum("kg,akg,bkg->ab", found.shares, found.pulls, found.effects)
    return loglik, by_predictor, by_factor


def correct_small_groups(
    link: Link,
    pattern: Pattern,
    fixed: Array,
    factor: Array,
    accuracy: float,
    earlier: Correction | None,
) -> Correction:
    """Find the correction and its derivatives, starting from any `earlier` one."""
    piece, first = pattern.piece, pattern.piece.parts[0]
    mode = find_mode(link, pattern, fixed, factor, earlier and earlier.mode)
    is_outer = np.arange(piece.size) >= first.span.stop
    given = fixed + piece.design @ piece.mapped(factor, mode.effects * is_outer)
    inner = earlier.alone.system.pattern if earlier else _largest_alone(piece)
    alone = propagate(link, inner, given, first.block(factor), earlier and earlier.alone)
    exact, approximate = (
        _exact(link, inner.piece, given, first.block(factor), accuracy),
        alone.integral(),
    )
    value, by_given, by_own = map(sub, exact, approximate)
    # The modes move with the parameters. As in Laplace's approximation, one solve allows for that.
    scores = piece.transposed @ by_given
    adjoint = mode.system.solve(piece.mapped(factor.T, scores) * is_outer)
    through = -mode.system.weights * (piece.design @ piece.mapped(factor, adjoint))
    by_factor = piece.outer(scores, mode.effects * is_outer)
    by_factor += piece.outer(piece.transposed @ through, mode.effects)
    by_factor += piece.outer(piece.transposed @ mode.residuals, adjoint)
    by_factor[first.effects[:, None], first.effects] += by_own
    return Correction((value, by_given + through, by_factor), mode, alone)
