"""Observed against predicted rates, in bins of predicted probability."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.matrix import Array
from glmlogit.errors import NotDefinedError, OptionError, check_fraction
from glmlogit.evaluation.scored import Scored, score_rows
from glmlogit.inference.fitted import Fitted
from glmlogit.inference.hypotheses import TestResult

# Equal rows can get predictions that differ in the last bits, by their place in a block.
TIED = 1e-11


def assign_bins(predicted: Array, weights: Array, bins: int) -> Array:
    """Cut at weighted quantiles, closed on the right; ties stay together, so bins may be fewer."""
    order = np.argsort(predicted)
    ordered = predicted[order]
    last_of_tie = np.append(np.flatnonzero(np.diff(ordered) > TIED * ordered[1:]), len(order) - 1)
    running = np.cumsum(weights[order])[last_of_tie]
    ranks = np.floor(np.round((running[-1] - 1) * np.arange(1, bins) / bins, 6))
    ends = np.searchsorted(running, ranks + 1e-6, "right").clip(max=len(running) - 1)
    return np.searchsorted(np.unique(ordered[last_of_tie[ends]]), predicted)


def wilson(rates: Array, sizes: Array, alpha: float) -> tuple[Array, Array]:
    """Return Wilson's (1927) score interval for proportions."""
    spread = special.ndtri(alpha / 2) ** 2 / sizes
    half = np.sqrt(spread * rates * (1 - rates) + spread**2 / 4)
    low, high = ((rates + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
    return np.where(rates > 0, low, 0), np.where(rates < 1, high, 1)


def bin_table(scored: Scored, k: int, labels: Array, alpha: float) -> pd.DataFrame:
    """Tabulate class k in the given bins."""
    predicted, observed, weights = scored.predicted[k], scored.observed[k], scored.weights
    total, counts = np.bincount(labels, weights), scored.counts
    rates = np.bincount(labels, weights * observed) / total
    means = np.bincount(labels, weights * predicted) / total
    # Unequal weights (Kish) and clusters both make a bin worth fewer observations.
    sizes = total**2 / np.bincount(labels, weights**2 / counts)
    if scored.clusters is not None:
        cells = (
            pd.Series(weights * (observed - rates[labels])).groupby([labels, scored.clusters]).sum()
        )
        squares = (cells**2).groupby(level=0).agg(["sum", "size"]).to_numpy().T
        with np.errstate(all="ignore"):
            clustered = (
                rates * (1 - rates) * total**2 * (squares[1] - 1) / (squares[0] * squares[1])
            )
        sizes = np.fmin(sizes, np.maximum(clustered, 1))
    low, high = wilson(rates, sizes, alpha)
    ranges = pd.Series(predicted).groupby(labels).agg(["min", "max"]).to_numpy().T
    table = {
        "low": ranges[0],
        "high": ranges[1],
        "n": np.rint(np.bincount(labels, counts)).astype(np.int64),
        "events": np.rint(np.bincount(labels, counts * observed)).astype(np.int64),
        "expected": np.bincount(labels, counts * predicted),
        "predicted": means,
        "observed": rates,
        "conf_low": low,
        "conf_high": high,
    }
    return pd.DataFrame(table, pd.RangeIndex(1, len(total) + 1, name="bin"))


def calibration_table(
    fitted: Fitted, data: Any = None, bins: int = 10, alpha: float = 0.05
) -> pd.DataFrame:
    """Tabulate calibration; with several classes, for each against the rest."""
    if isinstance(bins, bool) or not isinstance(bins, int | np.integer) or not 1 <= bins <= 10_000:
        raise OptionError(f"bins= must be a whole number from 1 to 10,000, not {bins!r}.")
    check_fraction("alpha", alpha)
    scored, classes = (
        score_rows(fitted, data, "A calibration table"),
        fitted.recipe.outcome.predicted,
    )
    tables = [
        bin_table(scored, k, assign_bins(scored.predicted[k], scored.weights, bins), alpha)
        for k in range(len(classes))
    ]
    table = tables[0] if len(tables) == 1 else pd.concat(tables, keys=classes, names=["outcome"])
    table.attrs["in_sample"] = scored.in_sample
    return table


def hosmer_lemeshow(fitted: Fitted, data: Any = None, bins: int = 10) -> TestResult:
    """Test calibration by bins: on bins - 2 df in the sample, and on all of them in new data."""
    roles = fitted.recipe.roles
    if roles.is_survey or roles.cluster is not None:
        raise NotDefinedError(
            "The Hosmer-Lemeshow test assumes independent, equally weighted rows. Use "
            "calibration_table(), whose intervals allow for weights and clusters."
        )
    table = calibration_table(fitted, data, bins)
    variances = table["expected"] * (1 - table["predicted"])
    misses = table["events"] - table["expected"]
    # A bin of separated rows is certain and right, and adds nothing.
    informative = (variances > 0) | (misses != 0)
    df = int(informative.sum()) - 2 * (data is None)
    if df < 1:
        raise NotDefinedError(
            f"The predictions fall into {informative.sum()} bins, and the Hosmer-Lemeshow test "
            "needs three. Read calibration_table() instead."
        )
    statistic = (misses[informative] ** 2 / variances[informative]).sum()
    return TestResult.chi_squared(statistic, df, "Hosmer-Lemeshow")
