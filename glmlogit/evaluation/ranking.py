"""Measures of how well predictions order the rows. Rows are on the last axis of every array."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmlogit.blocks.matrix import Array

# Equal rows can get predictions that differ in the last bits, by their place in a block.
TIED = 1e-11


@dataclass(frozen=True)
class Ranking:
    """Rows in ascending order. The ties of the row at place i fill `starts[i]` to `ends[i]`."""

    order: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, log_odds: Array) -> Ranking:
        """Sort, and find the ties."""
        order, size = np.argsort(log_odds), log_odds.shape[-1]
        opens = np.ones((*log_odds.shape[:-1], size + 1), bool)
        opens[..., 1:-1] = np.diff(np.take_along_axis(log_odds, order, -1)) > TIED
        places = np.arange(size + 1)
        starts = np.maximum.accumulate(opens * places, axis=-1)
        ends = np.minimum.accumulate(np.where(opens, places, size)[..., ::-1], axis=-1)[..., ::-1]
        return cls(order, starts[..., :-1], ends[..., 1:])

    def sorted(self, values: Array) -> Array:
        """Put values of the rows in this order."""
        return _taken(values, self.order)

    def unsorted(self, values: Array) -> Array:
        """Undo `sorted`, for a single ranking."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return values.take(places, axis=-1)

    def below(self, weights: Array) -> tuple[Array, Array]:
        """Return the sum of sorted weights below each row: without its ties, and with them."""
        running = np.zeros((*weights.shape[:-1], weights.shape[-1] + 1))
        np.cumsum(weights, axis=-1, out=running[..., 1:])
        return _taken(running, self.starts), _taken(running, self.ends)

    def from_top(self, weights: Array) -> Array:
        """Return the sum of sorted weights above each row and tied with it."""
        return _taken(np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1], self.starts)


def _taken(values: Array, places: Array) -> Array:
    if places.ndim == 1:
        return values.take(places, axis=-1)
    return np.take_along_axis(values, places[(None,) * (values.ndim - places.ndim)], -1)


def concordance(ranking: Ranking, tallies: Array) -> tuple[Array, Array]:
    """Return the share of pairs of unequal class that are in order, ties counting half.

    `tallies` has the weight of each class, lowest first. With two, this is the AUC. Also return
    the sorted rows' influence by class, which is then that of DeLong et al. (1988).
    """
    tallies = ranking.sorted(tallies)
    totals = tallies.sum(axis=-1, keepdims=True)
    below = np.add(*ranking.below(tallies)) / 2
    agreeing, beaten, beating = np.zeros_like(below), 0.0, 0.0
    for k in range(1, len(tallies)):
        beaten, beating = beaten + below[k - 1], beating + (totals[-k] - below[-k])
        agreeing[k] += beaten
        agreeing[-k - 1] += beating
    rivals = totals.sum(axis=0) - totals
    pairs = (totals * rivals).sum(axis=0) / 2
    share = np.einsum("k...n,k...n->...", tallies, agreeing)[..., None] / (2 * pairs)
    return share[..., 0], (agreeing - share * rivals) / pairs


def average_precision(ranking: Ranking, tallies: Array) -> tuple[float, Array]:
    """Return the mean precision at the events' own cuts, and the sorted rows' influence on it."""
    others, events = ranking.sorted(tallies)
    flagged = ranking.from_top(others + events)
    precision = ranking.from_top(events) / flagged
    mean = float(events @ precision / events.sum())
    # A row is flagged at every cut at or below its own, and moves the precision there.
    gained, lost = ranking.below(np.array([events, events * precision]) / flagged)[1]
    return mean, np.array([-lost, precision - mean + gained - lost]) / events.sum()
