"""The design-based covariance of a survey, by Taylor linearisation (Binder, 1983)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, summing
from glmlogit.data.columns import Roles
from glmlogit.data.design.layout import Layout
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.linalg import dense
from glmlogit.errors import counted
from glmlogit.families.base import Family
from glmlogit.records.description import Errors
from glmlogit.variance.cluster import cluster_scores
from glmlogit.variance.model import EstimatingEquations, Variance
from glmlogit.variance.sandwich import Sandwich, squared_weights


@dataclass(frozen=True)
class DesignBased(Sandwich):
    """A sandwich of the sampling units' scores about their stratum's mean."""

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        sampling, recipe = equations.dataset.sampling, equations.dataset.recipe
        assert sampling is not None
        rank = sampling.units - sampling.strata
        # As R's survey: design df + 1 - p, with an ordinal model's cutpoints as one intercept.
        df = rank + 1 - len(equations.parameters) + max(recipe.layout.cutpoints.sum() - 1, 0)
        design = [f"{sampling.strata:,} strata"] if recipe.roles.strata else []
        design += [counted(sampling.units, "cluster")] if recipe.roles.cluster else []
        label = f"design-based ({', '.join([*design, f't on {max(df, 0):,} df'])})"
        meat = _design_meat(equations, sampling)
        return cls.of(equations.bread, meat, kind, label, float(df) if df > 0 else np.nan, rank)

    def words(self, roles: Roles, sampling: Sampling | None) -> Errors:
        design = ["strata of {strata}"] if roles.strata else []
        if roles.cluster:
            design.append((f"{sampling.units:,} " if sampling else "") + "clusters of {cluster}")
        allowing = f", allowing for {' and '.join(design)}" if design else ""
        sentence = (
            f"Standard errors were design-based, by Taylor linearisation (Binder, 1983){allowing}, "
            f"with {np.nan_to_num(self.df):,.0f} degrees of freedom."
        )
        return Errors(self.label, sentence, "t")

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[str]:
        if np.isnan(self.df):
            yield (
                "The design has no degrees of freedom left for intervals or p-values. Use "
                "fewer terms."
            )
        yield from super().cautions(estimate, layout)


def _design_meat(equations: EstimatingEquations, sampling: Sampling) -> Array:
    """Sum n/(n - 1) times the units' squared deviations from their stratum's mean."""
    likelihood, drawn = equations.likelihood, np.maximum(sampling.drawn, 2)
    factors = drawn / (drawn - 1)
    if sampling.cluster_strata is None:
        share = partial(_unclustered, likelihood.family, equations.parameters, factors)
        squares, totals = likelihood.blocks.reduce(share)
    else:
        clusters, sums = cluster_scores(equations)
        strata = sampling.cluster_strata[clusters]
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
    return scores.gram(squared_weights(units) * factors[strata]), totals
