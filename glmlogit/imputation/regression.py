"""Draws of a model's parameters, and of its group effects, for any family.

A group effect is a standard normal variable that joins the design as further columns. Their
coefficients take the place of its standard deviation and its correlations, so the family needs to
know nothing of groups, and any number of groupings can be nested or crossed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, beside
from glmlogit.engine.linalg import TINY, Curvature
from glmlogit.engine.newton import Settings, newton
from glmlogit.engine.objective import Point
from glmlogit.families.base import Family
from glmlogit.families.holding import Latent
from glmlogit.imputation.groups import Groups
from glmlogit.imputation.stacks import Streams, by_chain, draw, split, times

# A draw's own error is a standard error, and Newton's last step squares this one.
ROUGHLY = Settings(max_iter=25, tol=0.1)
# The first fit must go further, since an outlier can force short steps far from the end.
FIRST_FIT = Settings(max_iter=50, tol=1e-4)
# The prior SD of the slope of a dummy or a standardised column. It keeps separated models finite.
PRIOR_SD = 2.5
# An eigenvalue of the columns' correlations below this is rounding.
ALIASED = 1e-11
# A draw may lower the log posterior by this much more than twice what its curvature predicts.
SLACK = 2.0
# An earlier information matrix serves while it predicts that fall to within this share.
STALE = 0.15
# Group effects and parameters are drawn in turn this many times at first, and then in each cycle.
FIRST_SWEEPS, SWEEPS = 50, 2
# Classes that share no latent variable get an effect each, up to this many.
MOST_EFFECTS = 3
# The slice sampler narrows its range at most this often. A group that is still waiting stays put.
NARROWINGS = 12


class Effect(NamedTuple):
    """A random effect of some groups. It multiplies these columns of `Block.random`, or just 1."""

    groups: Groups
    columns: slice | None = None

    def design(self, block: Block, values: Array) -> Array:
        """Return its columns of the design, given its value in each row."""
        if self.columns is None or block.random is None:
            return values[None]
        return np.asarray(block.random[:, self.columns].T * values)


def linear_predictors(family: Family, block: Block, parameters: Array) -> Array:
    """Return the family's linear predictors, given each chain's parameters, with the rows last."""
    parts = ((times(one.matrix, parameters), one.offset) for one in family.predictors(block))
    return np.array([own if offset is None else own + offset for own, offset in parts])


def log_chances(family: Family, block: Block, predictors: Array) -> Array:
    """Return the logarithm of each class's probability. What is impossible is just very rare."""
    return np.asarray(np.log(np.fmax(family.class_probabilities(block, predictors), TINY)))


def row_logliks(family: Family, block: Block, predictors: Array) -> Array:
    """Return each row's log-likelihood."""
    chances = log_chances(family, block, predictors)
    logliks = np.einsum("kn,kn->n", family.class_shares(block)[-len(chances) :], chances)
    return np.asarray(logliks if block.counts is None else logliks * block.counts)


@dataclass(frozen=True)
class _Posterior:
    """The likelihood of a prepared block times a normal prior, as an objective to maximise."""

    family: Family
    block: Block
    centre: Array
    precision: Array

    @cached_property
    def reach(self) -> Array:
        matrix = self.block.matrix
        return np.asarray(np.abs(matrix.extent()).max(axis=0)[self.family.columns(matrix.width)])

    @property
    def exact(self) -> bool:
        return self.family.is_exact

    def evaluate(self, parameters: Array, information: bool) -> Point:
        value, score, matrix = self.family.evaluate(self.block, parameters, information)
        distance, precision = parameters - self.centre, self.precision
        pull, matrix = precision @ distance, None if matrix is None else matrix + precision
        return Point(parameters, value - float(pull @ distance) / 2, score - pull, matrix)


class _Parameters:
    """One chain's `drawn` parameters of a model, and the fit that its next draw starts from."""

    def __init__(self, family: Family, block: Block, own: int) -> None:
        """Choose a weak prior around the model without predictors, and start from there.

        The slopes of the block's `own` columns, which come before any effects, are correlated as
        their estimates are. Independent ones would hold back the large and opposite coefficients
        of nearly collinear columns, such as a year and its square.
        """
        width, has_intercept = block.matrix.width, block.groups is None
        self.family, self.drawn, columns = family, np.zeros(0), family.columns(width)
        self._centre = self._estimate = family.start(family.totals(block), width, has_intercept)
        information = np.asarray(family.evaluate(block, self._centre, True)[2])
        is_slope = columns >= has_intercept
        is_related = is_slope & (columns < own) & (information.diagonal() > TINY)
        scale = is_related / np.sqrt(information.diagonal().clip(TINY))
        precision = information * scale * scale[:, None]
        np.fill_diagonal(precision, 1)
        # The data say nothing of aliased directions, so there the prior must be a proper one.
        if Curvature(precision - ALIASED * np.eye(len(columns))).damped:
            aliased = linalg.eigh(precision, subset_by_value=(-np.inf, ALIASED))[1]
            precision += aliased @ aliased.T
        self._precision = (precision - np.diag(~is_slope * (1 - ALIASED))) / PRIOR_SD**2

    def draw(self, block: Block, random: np.random.Generator) -> Array:
        """Draw from the normal approximation to the posterior.

        Under separation the posterior falls steeply on one side, which that approximation misses.
        A draw that lands there is pulled back toward the estimate.
        """
        posterior = _Posterior(self.family, block, self._centre, self._precision)
        standard = random.standard_normal(len(self._centre))
        if len(self.drawn) and self._draw_as_before(posterior, standard):
            return self.drawn
        settings = ROUGHLY if len(self.drawn) else FIRST_FIT
        run = newton(posterior, self._estimate, settings, bounded=True)
        if not np.isfinite(run.value):
            run = newton(posterior, self._centre, FIRST_FIT, bounded=True)
        self._estimate, self._curvature = run.parameters, run.curvature
        error = normal_error(run.curvature, standard)
        for share in 0.5 ** np.arange(8):
            self.drawn = self._estimate + share * error
            drop = run.value - posterior.evaluate(self.drawn, False).value
            if drop < standard @ standard + SLACK:
                break
        return self.drawn

    def _draw_as_before(self, posterior: _Posterior, standard: Array) -> bool:
        """Draw after one step with the last information, which is most of the cost of a fit.

        Returns whether that served: whether the posterior at the draw is about what it predicts.
        """
        point, curvature = posterior.evaluate(self._estimate, False), self._curvature
        step = curvature.solve(point.score)
        drawn = self._estimate + step + normal_error(curvature, standard)
        rise, fall = point.score @ step / 2, standard @ standard / 2
        miss = posterior.evaluate(drawn, False).value - (point.value + rise - fall)
        if not abs(miss) < STALE * fall:
            return False
        self._estimate, self.drawn = self._estimate + step, drawn
        return True


class Regression:
    """The present draw of one model in each chain: its `parameters`, and its effects' `values`.

    Given a `trunk`, which has one chain, all of them start from its draw.
    """

    def __init__(
        self, family: Family, effects: Sequence[Effect], random: Streams, trunk: Regression | None
    ) -> None:
        self.dimensions = (
            1 if isinstance(family, Latent) else min(family.n_classes - 1, MOST_EFFECTS)
        )
        self.family, self.effects, self.random = family, [*effects] * self.dimensions, random
        self._chains: list[_Parameters] = []
        if trunk:
            self.family, self._chains = trunk.family, list(map(copy, trunk._chains * len(random)))
            self.values: list[Array] = [np.tile(own, len(random)) for own in trunk.values]
        else:
            self.values = [draw(random, "standard_normal", len(one.groups)) for one in self.effects]
        self.parameters = np.array([one.drawn for one in self._chains])

    def effects_in(self, rows: Array | slice) -> list[Array]:
        """Return the value of each effect in some rows."""
        pairs = zip(self.effects, self.values, strict=True)
        return [values[effect.groups.codes[rows]] for effect, values in pairs]

    def with_effects(self, block: Block, values: Sequence[Array]) -> Block:
        """Add the effects to a block's design, given their values in its rows."""
        if not self.effects:
            return block
        columns = (one.design(block, own) for one, own in zip(self.effects, values, strict=True))
        return replace(block, matrix=beside(block.matrix, *columns))

    def predictors(self, block: Block, values: Sequence[Array]) -> Array:
        """Return the linear predictors of a block in which the effects have these values."""
        return linear_predictors(self.family, self.with_effects(block, values), self.parameters)

    def draw(self, block: Block) -> None:
        """Draw the effects and the parameters anew, given a block of all the rows."""
        sweeps = SWEEPS if self.effects else 1
        if not self._chains:
            sweeps, own = FIRST_SWEEPS if self.effects else 0, block.matrix.width
            wholes = self._prepared(replace(block, offset=None))
            self.family = self.family.widened(wholes[0].matrix.width - own)
            self._chains = [_Parameters(self.family, one, own) for one in wholes]
            del wholes  # frees a copy of the design
            self._draw_parameters(block)
        shared = [_shared_columns(one, block.matrix, len(self.random)) for one in self.effects]
        for _ in range(sweeps):
            for position in range(len(self.effects)):
                self._draw_effect(block, position)
            for position, columns in enumerate(shared):
                each = by_chain(self.values[position], len(self.random)), columns, self.random
                self.values[position] = np.concatenate(list(map(_restandardised, *each)))
            self._draw_parameters(block)

    def _prepared(self, block: Block) -> list[Block]:
        whole = self.family.prepare(self.with_effects(block, self.effects_in(slice(None))))
        return split(whole, len(self.random))

    def _draw_parameters(self, block: Block) -> None:
        each = map(_Parameters.draw, self._chains, self._prepared(block), self.random)
        self.parameters = np.array(list(each))

    def _draw_effect(self, block: Block, position: int) -> None:
        """Draw one effect in all its groups at once, given the other effects and the parameters."""
        groups, values = self.effects[position].groups, self.effects_in(slice(None))
        at_zero, at_one = (
            self.predictors(
                block, [*values[:position], np.full(len(block), at), *values[position + 1 :]]
            )
            for at in (0.0, 1.0)
        )
        slopes = at_one - at_zero
        observations = self.family.class_shares(block) * (
            1 if block.counts is None else block.counts
        )

        def logliks(trial: Array, wanted: Array) -> Array:
            rows = np.flatnonzero(wanted[groups.codes])
            codes = groups.codes[rows]
            predictors = at_zero.take(rows, axis=1) + slopes.take(rows, axis=1) * trial[codes]
            # Only matched sets need their block for this, and they have no effects.
            chances = log_chances(self.family, block, predictors)
            found = np.einsum("kn,kn->n", observations.take(rows, axis=1), chances)
            return np.bincount(codes, found, len(groups))

        self.values[position] = _elliptical_slice(logliks, self.values[position], self.random)


def normal_error(curvature: Curvature, standard: Array) -> Array:
    """Turn standard normal numbers into ones whose precision is the curvature's matrix."""
    return np.asarray(linalg.blas.dtrsv(curvature.factor, standard, lower=True, trans=1))


def _elliptical_slice(
    logliks: Callable[[Array, Array], Array], values: Array, random: Streams
) -> Array:
    """Move independent variables with standard normal priors (Murray, Adams and MacKay, 2010).

    `logliks` gives the log-likelihood of each variable that a mask asks for. The method has no step
    size, so it serves pairs as well as groups of thousands.
    """
    waiting, moved = np.ones(len(values), bool), values.copy()
    level = logliks(values, waiting) - draw(random, "standard_exponential", len(values))
    other = draw(random, "standard_normal", len(values))
    angle = 2 * np.pi * draw(random, "random", len(values))
    low, high = angle - 2 * np.pi, angle
    for _ in range(NARROWINGS):
        trial = values * np.cos(angle) + other * np.sin(angle)
        accepted = waiting & (logliks(trial, waiting) > level)
        moved[accepted], waiting = trial[accepted], waiting & ~accepted
        if not waiting.any():
            break
        low, high = np.where(angle < 0, angle, low), np.where(angle < 0, high, angle)
        # A chain that has finished must draw no more, or its company would change its values.
        pairs = zip(random, by_chain(waiting, len(random)), strict=True)
        shares = [one.random(len(own)) if own.any() else own for one, own in pairs]
        angle = low + (high - low) * np.concatenate(shares)
    return moved


def _shared_columns(effect: Effect, design: Matrix, chains: int) -> list[Array]:
    """Return orthonormal bases of the columns that can trade places with a random intercept."""
    groups = effect.groups.single or effect.groups
    if effect.columns is not None:
        return [np.zeros((len(groups), 0))] * chains
    each = by_chain(design.dense, chains).swapaxes(0, 1)
    return [linalg.orth(dense[:, groups.first][~groups.varies(dense)].T) for dense in each]


def _restandardised(values: Array, shared: Array, random: np.random.Generator) -> Array:
    """Take from some effects a draw of their regression on the `shared` columns, and of their SD.

    The parameters are drawn next, and make up for it. This is parameter expansion (Liu and Wu,
    1999), without which large groups would hold an intercept or an SD near its start.
    """
    if (df := len(values) - shared.shape[1] - 1) < 1:
        return values
    residuals = values - shared @ (values @ shared)
    spread = np.sqrt(residuals @ residuals / random.chisquare(df))
    return np.asarray(residuals / spread + shared @ random.standard_normal(shared.shape[1]))
