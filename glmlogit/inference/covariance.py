"""The covariance of the estimate: model-based, robust, clustered or design-based."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse, special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, summing
from glmlogit.data.dataset import Dataset
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.linalg import dense, sandwich
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import NotDefinedError, counted
from glmlogit.families.base import Family

HC_TYPES = ("HC0", "HC1", "HC2", "HC3")
# With fewer clusters, sandwich intervals are known to be too narrow; see docs/inference.md.
FEW_CLUSTERS = 30
# A sandwich this far below the model-based variance is zero but for rounding.
DEGENERATE = 1e-8
# A standard error that misses this share of its variance is not given.
UNSEEN = 0.1


@dataclass(frozen=True)
class Covariance:
    """A covariance in working coordinates.

    Attributes
    ----------
    kind
        "model", "HC0" to "HC3", "cluster" or "survey".
    df
        Degrees of freedom of the t distribution; infinite for the normal.
    rank
        The most restrictions that it can test at once.
    blind
        Rows that span the directions which only one cluster informs, or None. A sandwich gives
        them no variance at all. Each is one model-based standard error long.
    """

    matrix: Array
    kind: str = "model"
    description: str = "model-based"
    df: float = np.inf
    rank: float = np.inf
    blind: Array | None = None

    def errors(self, rows: Matrix) -> Array:
        """Return standard errors of combinations; NaN where they rest on a single cluster."""
        variances = rows.quadratic(self.matrix).clip(0)
        if self.blind is not None:
            unseen = (rows.times(self.blind) ** 2).sum(axis=0)
            variances[unseen > UNSEEN * variances] = np.nan
        return np.asarray(np.sqrt(variances))

    def critical(self, alpha: float) -> float:
        """Return the two-sided critical value."""
        if np.isinf(self.df):
            return float(-special.ndtri(alpha / 2))
        return float(-special.stdtrit(self.df, alpha / 2))

    def p_values(self, statistics: Array) -> Array:
        """Return two-sided p-values."""
        lower = -np.abs(statistics)
        tail = special.ndtr(lower) if np.isinf(self.df) else special.stdtr(self.df, lower)
        return np.asarray(2 * tail)


def estimate_covariance(
    dataset: Dataset, likelihood: Likelihood, parameters: Array, bread: Array, cov_type: str | None
) -> Covariance:
    """Return the covariance that the model's design and `cov_type` call for.

    `bread` is the inverse information of `likelihood` at `parameters`.
    """
    sampling, census = dataset.sampling, dataset.census
    if sampling is None and cov_type is None:
        return Covariance(bread)
    if sampling is None:
        assert cov_type is not None
        power = {"HC2": 1, "HC3": 2}.get(cov_type, 0)
        meat = likelihood.blocks.reduce(partial(_meat, likelihood.family, parameters, bread, power))
        if cov_type == "HC1":
            units = census.sets or census.classes.sum()
            meat *= units / np.float64(units - len(parameters))
        return Covariance(sandwich(bread, meat), cov_type, f"robust ({cov_type})")
    meat = _design_meat(likelihood, parameters, sampling)
    roles, rank = dataset.recipe.roles, sampling.units - sampling.strata
    matrix, blind = sandwich(bread, meat), _blind_directions(bread, meat, rank)
    clusters = counted(sampling.units, "cluster")
    if not roles.is_survey:
        description = f"clustered by {roles.cluster} ({clusters})"
        return Covariance(matrix, "cluster", description, np.inf, rank, blind)
    # As R's survey: design df + 1 - p, with an ordinal model's cutpoints as one intercept.
    cuts = sum(parameter.role == "cutpoint" for parameter in dataset.recipe.layout.parameters)
    df = rank + 1 - len(parameters) + max(cuts - 1, 0)
    design = [f"{sampling.strata:,} strata"] * bool(roles.strata) + [clusters] * bool(roles.cluster)
    description = f"design-based ({', '.join([*design, f't on {max(df, 0):,} df'])})"
    return Covariance(matrix, "survey", description, df if df > 0 else np.nan, rank, blind)


def _blind_directions(bread: Array, meat: Array, rank: int) -> Array | None:
    """Find where no cluster has a score, as along the dummy of one cluster."""
    scale = np.sqrt(np.where(bread.diagonal() > 0, bread.diagonal(), 1))
    if not np.isfinite(meat + bread).all():
        return None
    values, vectors = np.linalg.eigh(bread / scale / scale[:, None])
    root = (scale[:, None] * vectors * np.sqrt(values.clip(0)))[:, values > 1e-13]
    effects, directions = np.linalg.eigh(root.T @ meat @ root)
    flat = effects < DEGENERATE
    # More parameters than clusters leave directions over anyway; those belong to no one cluster.
    if not flat.any() or np.count_nonzero(~flat) >= rank:
        return None
    return np.asarray((root @ directions[:, flat]).T)


def _squared_weights(units: Block) -> Array:
    """Return the sum of squared weights over the single observations of each row."""
    squares = units.weighted(units.weighted(np.ones(len(units))))
    return squares if units.counts is None else squares / units.counts


def _meat(family: Family, parameters: Array, bread: Array, power: int, block: Block) -> Array:
    scores, units = family.scores(block, parameters)
    weights = _squared_weights(units)
    if power:
        leverage = family.leverage(units, parameters, bread)
        if leverage is None:
            raise NotDefinedError(
                "HC2 and HC3 need one hat value per observation, which only the binary model "
                "has. Use cov_type='HC0' or 'HC1'."
            )
        weights = weights / (1 - leverage) ** power
    return scores.gram(weights)


def _design_meat(likelihood: Likelihood, parameters: Array, sampling: Sampling) -> Array:
    """Sum n/(n - 1) times the units' squared deviations from their stratum's mean."""
    drawn = np.maximum(sampling.drawn, 2)
    factors = drawn / (drawn - 1)
    if sampling.cluster_strata is None:
        share = partial(_unclustered, likelihood.family, parameters, factors)
        squares, totals = likelihood.blocks.reduce(share)
    else:
        pieces = likelihood.blocks.reduce(
            partial(_by_cluster, likelihood.family, parameters), _join
        )
        clusters, sums = _merged(pieces)
        strata = sampling.cluster_strata[clusters]
        if sums.nnz > sums.shape[0] * sums.shape[1] / 8:
            sums = sums.toarray()
        squares = dense(sums.T @ (sums * factors[strata, None]))
        totals = dense(summing(strata, len(drawn)) @ sums)
    return np.asarray(squares - totals.T @ (totals * (factors / drawn)[:, None]))


def _unclustered(
    family: Family, parameters: Array, factors: Array, block: Block
) -> tuple[Array, Array]:
    scores, units = family.scores(block, parameters)
    strata = np.zeros(len(units), int) if units.strata is None else units.strata
    weighted = scores.scale_rows(units.weighted(np.ones(len(units))))
    totals = weighted.sums_by(strata, len(factors)).toarray()
    return scores.gram(_squared_weights(units) * factors[strata]), totals


_ClusterSums = list[tuple[Array, sparse.csr_array]]


def _by_cluster(family: Family, parameters: Array, block: Block) -> _ClusterSums:
    scores, units = family.scores(block, parameters)
    assert units.clusters is not None
    clusters, labels = np.unique(units.clusters, return_inverse=True)
    weighted = scores if units.weights is None else scores.scale_rows(units.weights)
    return [(clusters, weighted.sums_by(labels, len(clusters)))]


def _join(first: _ClusterSums, second: _ClusterSums) -> _ClusterSums:
    # Merging only when the list has doubled keeps both time and memory linear.
    pieces = first + second
    doubled = sum(len(clusters) for clusters, _ in pieces) > 2 * len(pieces[0][0])
    return [_merged(pieces)] if doubled else pieces


def _merged(pieces: _ClusterSums) -> tuple[Array, sparse.csr_array]:
    clusters, labels = np.unique(np.concatenate([ids for ids, _ in pieces]), return_inverse=True)
    return clusters, summing(labels, len(clusters)) @ sparse.vstack([s for _, s in pieces], "csr")
