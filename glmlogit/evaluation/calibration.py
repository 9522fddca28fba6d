"""Observed against predicted rates, in bins of predicted probability."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array, indicators
from glmlogit.blocks.source import Source
from glmlogit.data.distribution import SKETCH, Distribution
from glmlogit.data.repeating import mean_of, repeat
from glmlogit.data.rows.survey import Sampling
from glmlogit.errors import NotDefinedError, OptionError, check_alpha
from glmlogit.estimators.fit import Fit
from glmlogit.evaluation.forecast import need_risks
from glmlogit.evaluation.ranking import TIED
from glmlogit.evaluation.scored import Scored, is_in_sample, over_frames, scored_source
from glmlogit.families.base import Scores
from glmlogit.records.findings import TestResult
from glmlogit.variance.model import critical_value
from glmlogit.variance.pooled import ENDLESS, combined_test
from glmlogit.variance.totals import covariance_of_totals


def bin_edges(spread: Distribution, bins: int, count: float) -> Array:
    """Return the top of each bin but the last: a quantile, with every prediction tied to it."""
    values = spread.values
    last_of_tie = np.append(np.flatnonzero(np.diff(values) > TIED * values[1:]), len(values) - 1)
    # Ranks count observations, so the scale of any sampling weights must not matter.
    running = np.cumsum(spread.weights)[last_of_tie] * (count / spread.weights.sum())
    ranks = np.floor(np.round((running[-1] - 1) * np.arange(1, bins) / bins, 6))
    ends = np.searchsorted(running, ranks + 1e-6, "right")
    return np.unique(values[last_of_tie[ends[ends < len(running) - 1]]] * (1 + TIED / 2))


def wilson(rates: Array, sizes: Array, critical: Array) -> tuple[Array, Array]:
    """Return Wilson's (1927) score interval for proportions, at these critical values."""
    spread = critical**2 / sizes
    half = np.sqrt(spread * rates * (1 - rates) + spread**2 / 4)
    low, high = ((rates + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
    return np.where(rates > 0, low, 0), np.where(rates < 1, high, 1)


@dataclass(frozen=True)
class _Bins:
    """Sums by bin, and the bins' ranges (-minimum, maximum)."""

    sums: Array
    ranges: Array

    @classmethod
    def of(cls, scored: Scored, k: int, edges: Array) -> "_Bins":
        predicted, observed = scored.predicted[k], scored.observed[k]
        labels, weights = (
            np.searchsorted(edges, predicted),
            scored.block.weighted(np.ones(len(predicted))),
        )
        counts = weights / scored.block.sampling_weights()
        terms = [size * value for size in (weights, counts) for value in (1, observed, predicted)]
        sums = [np.bincount(labels, term, len(edges) + 1) for term in [*terms, weights**2 / counts]]
        ranges = np.full((2, len(edges) + 1), -np.inf)
        np.maximum.at(ranges[0], labels, -predicted)
        np.maximum.at(ranges[1], labels, predicted)
        return cls(np.array(sums), ranges)

    def __add__(self, other: "_Bins") -> "_Bins":
        return _Bins(self.sums + other.sums, np.maximum(self.ranges, other.ranges))

    def influences(self, k: int, edges: Array, scored: Scored) -> Scores:
        """Return each row's influence on the observed rate of its bin."""
        labels, (total, events) = np.searchsorted(edges, scored.predicted[k]), self.sums[:2]
        moves = (scored.observed[k] - (events / total)[labels]) / total[labels]
        return Scores(indicators(labels, len(total), moves), scored.block)

    def effective_sizes(self, variances: Array | None) -> Array:
        """Count what each bin is worth, given the `variances` of their rates under any design."""
        (total, events), squares = self.sums[:2], self.sums[-1]
        # Unequal weights (Kish) and clusters both make a bin worth fewer observations.
        rates, sizes = events / total, total**2 / squares
        if variances is not None:
            sizes = np.fmin(sizes, np.maximum(rates * (1 - rates) / variances.clip(0), 1))
        return np.asarray(np.nan_to_num(sizes))


def _tabulate(alpha: float, imputations: Sequence[tuple[_Bins, Array]]) -> pd.DataFrame:
    """Tabulate the mean counts of some imputations' bins, given the effective size of each bin."""
    (bins, sizes), m = zip(*imputations, strict=True), len(imputations)
    whole = reduce(operator.add, bins)
    total, events, expected, n, counted_events, counted_expected, _ = whole.sums / m
    rates, size, df = events / total, np.mean(sizes, axis=0), np.full(len(total), np.inf)
    if m > 1:
        # The variance between imputations reduces each size, and sets the degrees of freedom (Lott
        # and Reiter, 2020). Rates are linearised, since a bin may be empty in one imputation.
        moves = np.array([own.sums[1] - rates * own.sums[0] for own in bins]) / total
        between = (1 + 1 / m) * moves.var(axis=0, ddof=1)
        increase = np.where(rates * (1 - rates) > 0, between * size / (rates * (1 - rates)), 0)
        size, df = size / (1 + increase), np.minimum((m - 1) * (1 + 1 / increase) ** 2, ENDLESS)
    low, high = wilson(rates, size, critical_value(alpha, df))
    table = {
        "low": -whole.ranges[0],
        "high": whole.ranges[1],
        "n": mean_counts(n * m, m),
        "events": mean_counts(counted_events * m, m),
        "expected": counted_expected,
        "predicted": expected / total,
        "observed": rates,
        "conf_low": low,
        "conf_high": high,
    }
    return pd.DataFrame(table, pd.RangeIndex(1, len(total) + 1, name="bin"))


def mean_counts(sums: Any, m: int) -> Any:
    """Turn counts that were summed over m frames into means. Those of one frame are integers."""
    counts = np.rint(sums).astype(np.int64)
    return counts if m == 1 else counts / m


def _spreads(limit: int | None, scored: Scored) -> tuple[float, tuple[Distribution, ...]]:
    """Return the number of observations, and the distribution of each class's predictions."""
    block = scored.block
    weights, count = (
        block.weighted(np.ones(len(block))),
        len(block) if block.counts is None else block.counts.sum(),
    )
    return count, tuple(Distribution.of(row, weights, limit) for row in scored.predicted)


def _binned(edges: list[Array], scored: Scored) -> tuple[_Bins, ...]:
    return tuple(_Bins.of(scored, k, own) for k, own in enumerate(edges))


def _sized_bins(
    edges: list[Array], alpha: float, frame: tuple[Source[Scored], Sampling | None]
) -> list[tuple[_Bins, Array]]:
    """Return each class's bins in one frame, with their effective sizes."""
    (source, sampling), found = frame, []
    for k, bins in enumerate(source.reduce(partial(_binned, edges))):
        variances = None
        if sampling and sampling.df:
            influences = source.map(partial(bins.influences, k, edges[k]))
            # Wilson's interval is normal, so few degrees of freedom widen it (Korn and Graubard,
            # 1998).
            widening = critical_value(alpha, sampling.df) / critical_value(alpha, np.inf)
            variances = covariance_of_totals(influences, sampling).diagonal() * widening**2
        found.append((bins, bins.effective_sizes(variances)))
    return found


def calibration_table(
    fit: Fit, data: Any = None, bins: int = 10, alpha: float = 0.05
) -> pd.DataFrame:
    """Tabulate calibration; with several classes, for each against the rest."""
    if isinstance(bins, bool) or not isinstance(bins, int | np.integer) or not 1 <= bins <= 10_000:
        raise OptionError(f"bins= must be a whole number from 1 to 10,000, not {bins!r}.")
    check_alpha(alpha)
    frames = over_frames(partial(scored_source, purpose="A calibration table"), fit, data, list)
    limit, outcome = None if frames[0][0].in_memory else SKETCH, fit.recipe.outcome
    # The edges are common to all imputations, so that a bin means the same in each.
    count, spreads = mean_of([source.reduce(partial(_spreads, limit)) for source, _ in frames])
    edges = [bin_edges(spread, bins, count) for spread in spreads]
    with np.errstate(all="ignore"):
        by_frame = repeat(partial(_sized_bins, edges, alpha), frames, list)
        tables = [_tabulate(alpha, of_class) for of_class in zip(*by_frame, strict=True)]
    table = (
        tables[0]
        if outcome.has_event
        else pd.concat(tables, keys=outcome.predicted, names=["outcome"])
    )
    if not all(spread.exact for spread in spreads):
        table["note"] = "edges are approximate quantiles; the counts are exact"
    table.attrs = {"in_sample": is_in_sample(fit, data), "imputations": len(frames)}
    return table


def hosmer_lemeshow(fit: Fit, data: Any = None, bins: int = 10) -> TestResult:
    """Test calibration by bins: on bins - 2 df in the sample, and on all of them in new data."""
    need_risks(fit, "The Hosmer-Lemeshow test", binary=True)
    if fit.recipe.roles.has_design:
        raise NotDefinedError(
            "The Hosmer-Lemeshow test assumes independent, equally weighted rows. Use "
            "calibration_table(), whose intervals allow for weights and clusters."
        )
    tests = over_frames(partial(_hosmer_lemeshow, bins), fit, data, list)
    if pooled := combined_test(tests):
        return replace(pooled, method=f"{pooled.method}, pooled by D2")
    return tests[0]


def _hosmer_lemeshow(bins: int, fit: Fit, data: Any) -> TestResult:
    table = calibration_table(fit, data, bins)
    variances = table["expected"] * (1 - table["predicted"])
    misses = table["events"] - table["expected"]
    # A bin of separated rows is certain and right, and adds nothing.
    informative = (variances > 0) | (misses != 0)
    df = int(informative.sum()) - 2 * table.attrs["in_sample"]
    if df < 1:
        raise NotDefinedError(
            f"The predictions fall into {informative.sum()} bins, and the Hosmer-Lemeshow test "
            "needs three. Read calibration_table() instead."
        )
    statistic = (misses[informative] ** 2 / variances[informative]).sum()
    return TestResult.chi_squared(statistic, df, "Hosmer-Lemeshow")
