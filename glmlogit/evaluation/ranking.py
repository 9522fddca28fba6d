"""Measures of how well predictions order the rows. Rows are on the last axis of every array."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmlogit.blocks.matrix import Array

# Equal rows can get predictions that differ in the last bits, by their place in a block.
TIED = 1e-11


@dataclass(frozen=True)
class Ranking:
    """Rows in ascending order. The ties of the row at place i fill `starts[i]` to `ends[i]`.

    Rows that were sorted beforehand have no `order`.
    """

    order: Array | None
    starts: Array
    ends: Array

    @classmethod
    def of(cls, log_odds: Array) -> Ranking:
        """Sort, and find the ties."""
        order = np.argsort(log_odds)
        opens = np.ones((*log_odds.shape[:-1], log_odds.shape[-1] + 1), bool)
        np.greater(np.diff(_taken(log_odds, order)), TIED, out=opens[..., 1:-1])
        starts, ends = (np.arange(k, log_odds.shape[-1] + k) + np.zeros_like(order) for k in (0, 1))
        # Only the tied rows need a search, and there are often few.
        tied = np.nonzero(~(opens[..., :-1] & opens[..., 1:]))
        firsts, lasts = opens[..., :-1][tied], opens[..., 1:][tied]
        runs = np.cumsum(firsts) - 1
        starts[tied], ends[tied] = tied[-1][firsts][runs], tied[-1][lasts][runs] + 1
        return cls(order, starts, ends)

    def sorted(self, values: Array) -> Array:
        """Put values of the rows in this order."""
        return values if self.order is None else _taken(values, self.order)

    def unsorted(self, values: Array) -> Array:
        """Undo `sorted`, for a single ranking."""
        if self.order is None:
            return values
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return values.take(places, axis=-1)

    def through(self, weights: Array) -> Array:
        """Return the sum of sorted weights below each row and tied with it."""
        return _taken(_running(weights), self.ends)

    def halfway(self, weights: Array) -> Array:
        """Return the sum of sorted weights below each row, and half of those tied with it."""
        running = _running(weights)
        total = _taken(running, self.starts)
        total += _taken(running, self.ends)
        total /= 2
        return total

    def from_top(self, weights: Array) -> Array:
        """Return the sum of sorted weights above each row and tied with it."""
        return _taken(np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1], self.starts)


def _running(weights: Array) -> Array:
    running = np.zeros((*weights.shape[:-1], weights.shape[-1] + 1))
    np.cumsum(weights, axis=-1, out=running[..., 1:])
    return running


def _taken(values: Array, places: Array) -> Array:
    if places.ndim == 1:
        return values.take(places, axis=-1)
    # One flat index is several times as quick as `np.take_along_axis`.
    stack, length = places.shape[:-1], values.shape[-1]
    flat = places + length * np.arange(np.prod(stack)).reshape(*stack, 1)
    return np.asarray(values.reshape(*values.shape[: -places.ndim], -1).take(flat, axis=-1))


def concordance(ranking: Ranking, tallies: Array) -> tuple[Array, Array]:
    """Return the share of pairs of unequal class that are in order, ties counting half.

    `tallies` has the weight of each class, lowest first. With two, this is the AUC. Also return
    the sorted rows' influence by class, which is then that of DeLong et al. (1988).
    """
    tallies = ranking.sorted(tallies)
    totals = tallies.sum(axis=-1, keepdims=True)
    below = ranking.halfway(tallies)
    agreeing, beaten, beating = np.zeros_like(below), 0.0, 0.0
    for k in range(1, len(tallies)):
        beaten, beating = beaten + below[k - 1], beating + (totals[-k] - below[-k])
        agreeing[k] += beaten
        agreeing[-k - 1] += beating
    rivals = totals.sum(axis=0) - totals
    pairs = (totals * rivals).sum(axis=0) / 2
    share = np.einsum("k...n,k...n->...", tallies, agreeing)[..., None] / (2 * pairs)
    agreeing -= share * rivals
    agreeing /= pairs
    return share[..., 0], agreeing


def average_precision(ranking: Ranking, tallies: Array) -> tuple[float, Array]:
    """Return the mean precision at the events' own cuts, and the sorted rows' influence on it."""
    others, events = ranking.sorted(tallies)
    flagged = ranking.from_top(others + events)
    precision = ranking.from_top(events) / flagged
    mean = float(events @ precision / events.sum())
    # A row is flagged at every cut at or below its own, and moves the precision there.
    gained, lost = ranking.through(shares := events / flagged), ranking.through(shares * precision)
    return mean, np.array([-lost, precision - mean + gained - lost]) / events.sum()
