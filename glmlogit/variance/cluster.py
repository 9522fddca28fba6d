"""The cluster-robust covariance (Liang and Zeger, 1986)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, summing
from glmlogit.data.columns import Roles
from glmlogit.data.design.layout import Layout
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Estimate, uncertain
from glmlogit.engine.linalg import Linear, dense
from glmlogit.errors import counted
from glmlogit.families.base import Family
from glmlogit.records.description import Errors
from glmlogit.variance.model import EstimatingEquations, Variance
from glmlogit.variance.sandwich import Sandwich

# With fewer clusters, sandwich intervals are known to be too narrow; see docs/inference.md.
FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Clustered(Sandwich):
    """A sandwich of the clusters' summed scores, times G / (G - 1)."""

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        clusters, sums = cluster_scores(equations)
        count = len(clusters)
        meat = dense(sums.T @ sums) * count / max(count - 1, 1)
        label = (
            f"clustered by {equations.dataset.recipe.roles.cluster} ({counted(count, 'cluster')})"
        )
        return cls.of(equations.bread, meat, kind, label, np.inf, count - 1)

    def words(self, roles: Roles, sampling: Sampling | None) -> Errors:
        sentence = (
            "Standard errors were cluster-robust (Liang and Zeger, 1986), with "
            f"{self.rank + 1:,.0f} clusters of {{cluster}}."
        )
        return Errors(self.label, sentence)

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[str]:
        yield from super().cautions(estimate, layout)
        if self.rank + 1 < FEW_CLUSTERS:
            yield (
                f"With only {self.rank + 1:.0f} clusters, clustered standard errors are too small "
                f"and intervals too narrow. They need about {FEW_CLUSTERS} or more."
            )


def cluster_scores(equations: EstimatingEquations) -> tuple[Array, Linear]:
    """Return the clusters that are not wholly separated, and a row of summed scores for each."""
    likelihood = equations.likelihood
    share = partial(_by_cluster, likelihood.family, equations.parameters)
    clusters, sums = _merged(likelihood.blocks.reduce(share, _join))
    return clusters, sums.toarray() if sums.nnz > sums.shape[0] * sums.shape[1] / 8 else sums


_ClusterSums = list[tuple[Array, sparse.csr_array]]


def _by_cluster(family: Family, parameters: Array, block: Block) -> _ClusterSums:
    if not len(block := uncertain(family, block)):
        return [(np.zeros(0, int), sparse.csr_array((0, len(parameters))))]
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
