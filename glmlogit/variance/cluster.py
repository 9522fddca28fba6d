"""Cluster-robust covariances (Liang and Zeger, 1986): plain, and bias-reduced."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Coordinates, Estimate
from glmlogit.engine.linalg import covariance_root, dense, sandwich
from glmlogit.errors import InferenceWarning, counted, listing
from glmlogit.progress import progress
from glmlogit.records.description import Errors
from glmlogit.records.findings import Alert, TestResult
from glmlogit.records.section import Section
from glmlogit.records.steps import mention
from glmlogit.variance.adjustment import adjust_clusters, uncertain_scores
from glmlogit.variance.model import (
    EstimatingEquations,
    Jacobian,
    Reader,
    Variance,
    few_degrees_of_freedom,
    hotelling_test,
    variances,
)
from glmlogit.variance.sandwich import DEGENERATE, Sandwich, lone_directions
from glmlogit.variance.satterthwaite import (
    NARROW,
    CovarianceMoments,
    Satterthwaite,
    mean_moments,
    read_summary,
)
from glmlogit.variance.totals import (
    Grouping,
    both_ways,
    cluster_totals,
    first_way,
    second_way,
    spread,
)

# With fewer clusters, plain sandwich intervals are known to be too narrow.
FEW_CLUSTERS = 30
# The two constants of a joint test and of two-way clustering; docs/algorithm.md gives their basis.
TOWARD_RANK, LEAST_SHARE = 0.5, 0.5


@dataclass(frozen=True)
class Clustered(Sandwich):
    """A sandwich of the clusters' summed scores: "CR0", or "CR1", which is that times G / (G - 1).

    With two ways of clustering it is the sum of theirs, less that of their pairs (Cameron, Gelbach
    and Miller, 2011).
    """

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        scores = uncertain_scores(equations)
        totals = [cluster_totals(scores, way)[1] for way in _ways(equations)]
        meats = [spread(sums) if kind == "CR1" else dense(sums.T @ sums) for sums in totals]
        counts = [sums.shape[0] for sums in totals[:2]]
        meat = meats[0] if len(meats) == 1 else meats[0] + meats[1] - meats[2]
        # A two-way sum can be negative in directions that many clusters inform, so each way is
        # searched alone for what rests on one cluster.
        each = [
            lone_directions(equations, *pair)
            for pair in zip(meats, np.subtract(counts, 1), strict=False)
        ]
        lone = [directions for directions in each if directions is not None]
        matrix, label = sandwich(equations.bread, meat), _label(equations, counts, kind)
        return cls(matrix, kind, label, np.inf, min(counts) - 1, np.vstack(lone) if lone else None)

    def errors(self, jacobian: Jacobian) -> Array:
        # A two-way variance can come out negative, and is then no variance of zero.
        errors = super().errors(jacobian)
        return np.where(errors > 0, errors, np.nan)

    def describe(self, roles: Roles, sampling: Sampling | None) -> Errors:
        sentence = (
            f"Standard errors were cluster-robust ({self.kind}; Liang and Zeger, 1986), "
            f"{self._clustering(roles)}."
        )
        return Errors(self.label, sentence)

    def _clustering(self, roles: Roles) -> str:
        if roles.second_cluster:
            return (
                f"clustered both by {mention(roles.cluster)} and by "
                f"{mention(roles.second_cluster)} (Cameron et al., 2011)"
            )
        return f"with {self.rank + 1:,.0f} clusters defined by {mention(roles.cluster)}"

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[Alert]:
        yield from super().cautions(estimate, layout)
        own = variances(self.matrix, estimate.coordinates.transform)
        scale = variances(estimate.covariance, estimate.coordinates.transform)
        below = (own < -DEGENERATE * scale) & np.isfinite(estimate.values)
        if negative := [parameter.label for parameter in compress(layout.parameters, below)]:
            yield Alert(
                InferenceWarning,
                f"There is no standard error for {listing(negative, quote=False)}: its two-way "
                f"{self.kind} variance is negative, as can happen with few clusters.",
                "Drop cov_type= to use the default, CR2, whose variances are never negative.",
            )
        if not self.has_own_df and self.rank + 1 < FEW_CLUSTERS:
            yield Alert(
                InferenceWarning,
                f"With only {self.rank + 1:.0f} clusters, {self.kind} standard errors are too "
                "small and intervals too narrow.",
                "Drop cov_type= to use the default, CR2, which corrects for few clusters.",
            )


@dataclass(frozen=True)
class BiasReduced(Clustered):
    """CR2 (Bell and McCaffrey, 2002), with degrees of freedom for each quantity.

    Attributes
    ----------
    satterthwaite
        Gives those degrees of freedom, for each way of clustering that has large clusters.
    strata
        The number of strata within which the clusters were drawn.
    """

    satterthwaite: tuple[Satterthwaite, ...] = ()
    strata: int = 1

    has_own_df = True

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        ways = progress(_ways(equations), "Ways of clustering")
        found = [adjust_clusters(equations, way) for way in ways]
        counts = [one.clusters for one in found[:2]]
        label, bread = _label(equations, counts, kind), equations.bread
        if len(found) > 1 and found[2].clusters == max(counts):
            # One way is nested in the other, which then holds all the dependence.
            found = [min(found[:2], key=lambda one: one.clusters)]
        meat = (
            found[0].meat if len(found) == 1 else two_way_meat(bread, *(one.meat for one in found))
        )
        rank = min(counts) - 1
        satterthwaite = tuple(
            one.satterthwaite for one in found[:2] if one.satterthwaite is not None
        )
        return replace(
            cls.of(equations, meat, kind, label, rank or np.nan, rank), satterthwaite=satterthwaite
        )

    def degrees_of_freedom(self, jacobian: Jacobian) -> Array | float:
        if not self.satterthwaite:
            return self.df
        known = np.flatnonzero(np.isfinite(errors := self.errors(jacobian)))
        df = np.full(len(errors), np.nan)
        if not isinstance(jacobian, Matrix):
            jacobian = self._of_model(dense(jacobian)[known])
        elif len(known) < len(df):
            jacobian = jacobian.take(known)
        each = [one.df(jacobian) for one in self.satterthwaite]
        df[known] = np.fmin(with_strata(np.min(each, axis=0), self.rank, self.strata), self.df)
        return df.clip(1)

    def standing_for(self, each: Sequence[tuple[Variance, Array]]) -> Variance | None:
        shape, moved = each[0][1].shape, []
        if shape[0] > NARROW:
            # The moments of p parameters are p⁴/8 numbers, so a wide model has none to average.
            return None
        for variance, into in each:
            ways = variance.satterthwaite if isinstance(variance, BiasReduced) else ()
            # The moments of a separated model leave out some directions, and cannot be used.
            own = [
                replace(moments, whitening=into @ moments.whitening)
                for moments in (way.summary for way in ways)
                if isinstance(moments, CovarianceMoments) and moments.whitening.shape == shape
            ]
            if not len(own) == len(ways) == len(self.satterthwaite):
                return None
            moved.append(own)
        return replace(self, satterthwaite=tuple(map(mean_moments, zip(*moved, strict=True))))

    def _of_model(self, rows: Array) -> Array:
        """Return the derivatives by the model's parameters, which are usually all of them."""
        return rows

    def joint_test(self, rows: Array, distances: Array) -> TestResult:
        return self.hotelling(self.wald_statistic(rows, distances), rows)

    def hotelling(self, statistic: float, rows: Array) -> TestResult:
        """Refer the Wald statistic of these restrictions to their own degrees of freedom."""
        df = self.df
        if np.isfinite(statistic):
            each = [one.joint_df(self._of_model(rows)) for one in self.satterthwaite]
            df = min([df, *with_strata(np.array(each), self.rank, self.strata)])
            df = hotelling_df(max(df, 1), len(rows), self.rank)
        return hotelling_test(statistic, len(rows), df)

    def without_rows(self) -> Self:
        return replace(self, satterthwaite=tuple(one.summary for one in self.satterthwaite))

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"steadiness": [one.summary.saved() for one in self.satterthwaite]}

    @classmethod
    def read_fields(cls, saved: Section, coordinates: Coordinates, read: Reader) -> dict[str, Any]:
        saved.check("steadiness", len(ways := saved.sections("steadiness")) <= 2)
        summaries = tuple(read_summary(way, coordinates) for way in ways)
        return super().read_fields(saved, coordinates, read) | {"satterthwaite": summaries}

    def describe(self, roles: Roles, sampling: Sampling | None) -> Errors:
        sentence = (
            "Standard errors were cluster-robust and bias-reduced (CR2; Bell and McCaffrey, 2002), "
            f"{self._clustering(roles)}. Each estimate had its own degrees of freedom, allowing "
            "for the correlation within clusters (Imbens and Kolesár, 2016)."
        )
        return Errors(
            self.label, sentence, "t", "Hotelling-type Wald", "Pustejovsky and Tipton, 2018"
        )

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[Alert]:
        yield from super().cautions(estimate, layout)
        yield from few_degrees_of_freedom(self, estimate, layout)


def with_strata(df: Array | float, design_df: float, strata: int) -> Array:
    """Lower degrees of freedom that were found without strata by what the strata's means cost.

    That cost is added to the reciprocal, so that clusters which are alike get the design's own.
    """
    return np.asarray(df / (1 + df * (1 / design_df - 1 / (design_df + strata - 1))))


def hotelling_df(df: float, count: int, rank: float) -> float:
    """Raise the degrees of freedom of a covariance for a joint test of `count` restrictions.

    A Wishart matrix turns singular at df restrictions, but a clustered one only at its rank. Left
    as it is, a test of many restrictions would almost never reject.
    """
    return df + TOWARD_RANK * (count - 1) * (1 - df / rank)


def _ways(equations: EstimatingEquations) -> tuple[Grouping, ...]:
    two_way = equations.dataset.recipe.roles.second_cluster
    return (first_way, second_way, both_ways) if two_way else (first_way,)


def _label(equations: EstimatingEquations, counts: list[int], kind: str) -> str:
    roles = equations.dataset.recipe.roles
    names = " and ".join(filter(None, (roles.cluster, roles.second_cluster)))
    sizes = " and ".join([*(f"{count:,}" for count in counts[:-1]), counted(counts[-1], "cluster")])
    return f"clustered by {names} ({sizes}, {kind})"


def two_way_meat(bread: Array, first: Array, second: Array, both: Array) -> Array:
    """Sum the meats of the two ways, less that of their pairs, but keep a share of the last.

    The plain sum can be negative in some direction, or by chance far too small.
    """
    root, floor = covariance_root(bread), LEAST_SHARE * both
    values, vectors = np.linalg.eigh(root.T @ (first + second - both - floor) @ root)
    added = np.linalg.pinv(root).T @ vectors * np.sqrt(values.clip(0))
    return np.asarray(floor + added @ added.T)
