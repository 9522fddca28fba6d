"""Many binary logistic fits at once, each of which adds a few columns of its own to shared ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.engine.batch import CONDITIONING, SETTLED, STEPS, Shared, signed_risks
from glmlogit.engine.newton import RADIUS
from glmlogit.engine.starts import VAGUE, vagueness

# A column on a scale beyond this, or under its inverse, is left to the guards of a single fit.
WIDEST = 1e50
# Firth's steps converge only linearly, so a fit needs more of them than of Newton's.
FIRTH_STEPS = 25
# The odds are held below overflow.
LARGEST_LOG_ODDS = 700


class Points(NamedTuple):
    """Each fit's objective and its derivatives. `value` is NaN unless it was asked for."""

    value: Array
    score: Array
    information: Array


@dataclass(frozen=True)
class Added:
    """Fits that extend a `shared` one. In their parameters, the added coefficients come last.

    Attributes
    ----------
    values, scale
        The added columns, as (fits, columns, rows), and what each was divided by.
    weights
        Each fit's weights. A row in which its columns are missing has none.
    sides
        The sign of a coefficient that is infinite, since its column is nonzero only where that
        sign predicts the outcome. For any other it is 0.
    usable
        Whether a fit's columns vary enough to be fitted here.
    is_penalised
        Whether the objective has Firth's penalty.
    """

    shared: Shared
    values: Array
    scale: Array
    weights: Array
    sides: Array
    usable: Array
    is_penalised: bool = False

    @classmethod
    def of(cls, shared: Shared, added: Array, centred: bool) -> Added:
        """Scale the columns. They may be `centred` only if the shared ones hold an intercept."""
        weights = shared.weights * ~np.isnan(added[:, 0])
        values, total = np.where(weights[:, None] > 0, added, 0), weights.sum(axis=1)[:, None]
        # A coefficient is infinite if its column never has the sign that is against the outcome.
        toward = values * (2 * shared.response - 1)
        low, high = toward.min(axis=2), toward.max(axis=2)
        sides, largest = np.sign(np.sign(low) + np.sign(high)), np.maximum(high, -low)
        means = np.vecdot(weights[:, None], values) / total
        values -= (means * (centred & (sides == 0)))[..., None]
        values *= weights[:, None] > 0
        scale = np.sqrt(np.vecdot(weights[:, None] * values, values) / total)
        varies = scale > np.maximum(np.sqrt(CONDITIONING) * largest, 1 / WIDEST)
        usable = (varies & (largest < WIDEST)).all(axis=1)
        values /= scale[..., None]
        values[~usable] = 0
        return cls(shared, values, scale, weights, sides, usable)

    def take(self, chosen: Array) -> Added:
        """Keep the fits that a mask chooses."""
        if chosen.all():
            return self
        each = self.values, self.scale, self.weights, self.sides, self.usable
        values, scale, weights, sides, usable = (own[chosen] for own in each)
        return Added(self.shared, values, scale, weights, sides, usable, self.is_penalised)

    def limit(self, held: int | None = None) -> Added:
        """Give no weight to the rows that infinite coefficients separate.

        The coefficient of a `held` column counts as finite, so it sets no rows aside.
        """
        infinite = (self.sides != 0) & (np.arange(self.sides.shape[1]) != held)
        if not infinite.any():
            return self
        separated = ((self.values != 0) & infinite[..., None]).any(axis=1)
        return replace(self, weights=self.weights * ~separated)

    def along(self, parameters: Array) -> Array:
        """Return each fit's columns times its parameters, without the offset."""
        size = len(self.shared.columns)
        linear = parameters[:, :size] @ self.shared.columns
        for column, coefficient in zip(
            self.values.swapaxes(0, 1), parameters.T[size:], strict=True
        ):
            linear += coefficient[:, None] * column
        return np.asarray(linear)

    def evaluate(self, parameters: Array, with_value: bool = True) -> Points:
        """Evaluate each fit. The information has a floor under its diagonal.

        With Firth's penalty, the information is that of rows which each gain their leverage in
        weight. It is near enough to the Hessian for Newton's steps.
        """
        linear, response = self.along(parameters), self.shared.response
        if np.ndim(self.shared.offset):
            linear += self.shared.offset
        # One exponential serves for everything, and is several times as quick as tanh or expit.
        risks = np.exp(np.minimum(linear, LARGEST_LOG_ODDS, out=linear))
        rest, value = 1 + risks, np.full(len(linear), np.nan)
        np.reciprocal(rest, out=rest)
        risks *= rest
        if with_value:
            linear *= response
            linear += np.log(rest)
            value = np.vecdot(self.weights, linear)
        # Arrays that have served are written over, so that fewer pass through the cache.
        residuals = np.subtract(response, risks, out=linear)
        variances = np.multiply(risks, rest, out=rest)
        residuals *= self.weights
        information = self._gram(weighted := self.weights * variances)
        if self.is_penalised:
            leverages = weighted * self._quadratic(np.linalg.inv(information))
            value += np.linalg.slogdet(information)[1] / 2
            residuals += leverages * (0.5 - risks)
            information = self._gram(weighted + leverages * variances)
        scores = [residuals @ self.shared.columns.T, np.vecdot(residuals[:, None], self.values)]
        return Points(value, np.hstack(scores), information)

    def is_vague(self, parameters: Array) -> Array:
        """Return which fits have a row that could give Firth's objective a second maximum."""
        linear = self.along(parameters) + self.shared.offset
        information = self._gram(self.weights * (1 - signed_risks(linear) ** 2) / 4)
        variances = self._quadratic(np.linalg.inv(information))
        return vagueness(linear, variances, self.weights) >= VAGUE

    def _gram(self, weights: Array) -> Array:
        """Return X'WX for each fit, with the floor."""
        shared, (count, width, rows) = self.shared, self.values.shape
        size = len(shared.columns)
        gram = np.empty((count, size + width, size + width))
        weighted = weights[:, None] * self.values
        gram[:, :size, :size] = shared.gram(weights)
        cross = (weighted.reshape(-1, rows) @ shared.columns.T).reshape(count, width, size)
        gram[:, size:, :size], gram[:, :size, size:] = cross, cross.swapaxes(1, 2)
        own = np.vecdot(weighted[:, None], self.values[:, :, None])
        gram[:, size:, size:] = own + shared.floor * np.eye(width)
        return gram

    def _quadratic(self, covariance: Array) -> Array:
        """Return x'Cx for each row of each fit."""
        size = len(self.shared.columns)
        own = 2 * covariance[:, size:, :size] @ self.shared.columns
        own += covariance[:, size:, size:] @ self.values
        return np.asarray(self.shared.quadratic(covariance) + (own * self.values).sum(axis=1))

    def cumulants(self, columns: Array) -> tuple[Array, Array, Array]:
        """Return each column's score at the shared fit, with its variance and third cumulant."""
        shared = self.shared
        signed = signed_risks(shared.estimate @ shared.columns + shared.offset)
        variances = self.weights[:, None] * ((1 - signed**2) / 4)
        centred = columns - (np.vecdot(variances, columns) / variances.sum(axis=2))[..., None]
        squares = variances * centred * centred
        score = np.vecdot(self.weights[:, None] * (shared.response - (1 + signed) / 2), centred)
        return score, squares.sum(axis=2), -np.vecdot(squares * centred, signed)


class Maxima(NamedTuple):
    """Each fit's estimates, its inverse information, and whether it is `proven` a maximum."""

    estimates: Array
    covariance: Array
    proven: Array

    def take(self, chosen: Array) -> Maxima:
        """Keep some of the fits."""
        return Maxima(*(own[chosen] for own in self))


def fit_each_added(added: Added) -> Maxima:
    """Maximise each likelihood or, where coefficients are infinite, its limit.

    Those coefficients are left at zero. The proof for the rest is that of `batch.fit_many`.
    """
    limit, size = added.limit(), len(added.shared.columns)
    # Newton's first step overshoots for a rare exposure. This one is exact for a Poisson count.
    score, variance, third = limit.cumulants(limit.values)
    bend = (third * score / variance**2).clip(-0.9)
    first = np.nan_to_num(score / variance * np.log1p(bend) / bend) * (added.sides == 0)
    start = np.hstack([np.tile(added.shared.estimate, (len(first), 1)), first])
    estimates, covariance, settled = _climb(limit, start, STEPS)
    # The floor is taken back out of the variances.
    covariance += added.shared.floor * covariance @ covariance
    variances = covariance.diagonal(axis1=1, axis2=2).copy()
    variances[:, size:] *= added.sides == 0
    # The trace of the inverse bounds the smallest eigenvalue of the information.
    is_sound = np.abs(variances).sum(axis=1) * CONDITIONING * limit.weights.sum(axis=1) < 1
    return Maxima(estimates, covariance, settled & is_sound & limit.weights.any(axis=1))


def with_penalty(added: Added, plain: Maxima) -> tuple[Added, Maxima]:
    """Go on from the maxima of the likelihoods to Firth's estimates.

    An estimate is not proven if the objective may have a higher maximum.
    """
    penalised = replace(added, usable=plain.proven, is_penalised=True)
    maxima = _climb(penalised, plain.estimates, FIRTH_STEPS)
    is_vague = added.is_vague(maxima.estimates) | added.limit().is_vague(plain.estimates)
    return penalised, maxima._replace(proven=maxima.proven & ~is_vague)


def _climb(added: Added, start: Array, steps: int) -> Maxima:
    """Take Newton's steps, each fit only until it has settled."""
    estimates, settled, (count, size) = start.copy(), np.zeros(len(start), bool), start.shape
    widest = np.tile(np.abs(added.shared.columns).max(axis=1), (count, 1))
    reach = np.hstack([widest, np.abs(added.values).max(axis=2)])
    information = np.tile(np.eye(size), (count, 1, 1))
    active, added = np.flatnonzero(added.usable), added.take(added.usable)
    for _ in range(steps):
        if not len(active):
            break
        _, score, information[active] = added.evaluate(estimates[active], with_value=False)
        step = np.linalg.solve(information[active], score[..., None])[..., 0].clip(-RADIUS, RADIUS)
        estimates[active] += step
        # The errors come from before the last step, so that has to be negligible itself.
        settled[active] = done = np.vecdot(np.abs(step), reach[active]) < SETTLED / 100
        active, added = active[~done], added.take(~done)
    return Maxima(estimates, np.linalg.inv(information), settled)
