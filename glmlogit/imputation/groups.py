"""What the other rows of a cluster say about a row, as a predictor for imputing it."""

from __future__ import annotations

import numpy as np

from glmlogit.blocks.matrix import Array


def neighbours(values: Array, known: Array, clusters: Array) -> Array:
    """Predict each row's cluster effect from the `known` values of the cluster's other rows.

    That is their mean deviation, shrunk the more the fewer they are. A row's own value is left out,
    or it would predict itself among the observed rows alone. A cluster of -1 is no cluster.
    """
    known, size = known & (clusters >= 0), clusters.max(initial=0) + 1
    if not known.any():
        return np.zeros(len(values))
    centred = np.where(known, values - values[known].mean(), 0)
    counts, sums = (np.bincount(clusters[known], own, size) for own in (None, centred[known]))
    prior = _rows_of_prior(float(centred @ centred), counts[counts > 0], sums[counts > 0])
    found = (sums[clusters] - centred) / (counts[clusters] - known + prior)
    return np.asarray(np.where(clusters >= 0, found, 0))


def _rows_of_prior(squares: float, counts: Array, sums: Array) -> float:
    """Return the variance within clusters over that between them, by one-way ANOVA."""
    rows, explained = counts.sum(), sums**2 @ (1 / counts)
    if not 1 < len(counts) < rows:
        return 1.0
    within = max(squares - explained, 0) / (rows - len(counts))
    between = (explained - (len(counts) - 1) * within) / (rows - counts @ counts / rows)
    # The imputation model gives this predictor a slope of its own, so a rough figure will do.
    return float(np.clip(within / between, 1e-6, 20)) if between > 0 else 20.0
