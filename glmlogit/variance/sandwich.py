"""Sandwich covariances (White, 1982): what they share, and HC0 to HC3 for independent units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Self

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.linalg import covariance_root, sandwich
from glmlogit.errors import InferenceWarning, NotDefinedError, counted, listing
from glmlogit.families.base import Family
from glmlogit.records.description import Errors
from glmlogit.records.findings import Alert
from glmlogit.variance.model import EstimatingEquations, Jacobian, Variance
from glmlogit.variance.quasi import overdispersion, rows_to_spare

# The power of 1 - leverage that each kind divides a squared score by.
LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# A sandwich this far below the model-based variance is zero but for rounding.
DEGENERATE = 1e-8
# A standard error that misses this share of its variance is not given.
UNSEEN = 0.1


@dataclass(frozen=True)
class Sandwich(Variance):
    """The bread times the covariance of the units' scores times the bread.

    Attributes
    ----------
    lone_directions
        Rows that span the directions which a single unit informs, such as one cluster's dummy, or
        None. A sandwich gives them no variance at all. Each is one model-based error long.
    """

    lone_directions: Array | None = None

    trusts_model = False

    @classmethod
    def of(cls, bread: Array, meat: Array, kind: str, label: str, df: float, rank: float) -> Self:
        """Assemble a sandwich."""
        lone = _lone_directions(bread, meat, rank)
        return cls(sandwich(bread, meat), kind, label, df, rank, lone)

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        (dataset, _, parameters, bread), power = equations, LEVERAGE_POWERS[kind]
        likelihood, census, df = equations.likelihood, dataset.census, np.inf
        if power and not likelihood.family.has_hat_values:
            raise NotDefinedError(
                "HC2 and HC3 need one hat value per observation, which only the binary model "
                "has. Use cov_type='HC0' or 'HC1'."
            )
        if dataset.recipe.roles.trials:
            df = rows_to_spare(equations, "A robust covariance")
        if (units := census.sets or census.nobs) <= len(parameters):
            noun = "matched set" if census.sets else "observation"
            raise NotDefinedError(
                f"A robust covariance of {counted(len(parameters), 'parameter')} needs more "
                f"independent units than that, and there are {counted(units, noun)}. Drop "
                "cov_type= for model-based errors."
            )
        meat = likelihood.blocks.reduce(partial(_meat, likelihood.family, parameters, bread, power))
        if kind == "HC1":
            meat *= units / (units - len(parameters))
        detail = "" if np.isinf(df) else f", one unit for each count, t on {df:,.0f} df"
        return cls.of(bread, meat, kind, f"robust ({kind}{detail})", df, np.inf)

    def errors(self, jacobian: Jacobian) -> Array:
        errors, lone = super().errors(jacobian), self.lone_directions
        if lone is not None:
            along = jacobian.times(lone).T if isinstance(jacobian, Matrix) else jacobian @ lone.T
            errors[(along**2).sum(axis=1) > UNSEEN * errors**2] = np.nan
        return errors

    def words(self, roles: Roles, sampling: Sampling | None) -> Errors:
        sentence = f"Standard errors were robust sandwich estimates ({self.kind}; White, 1982)"
        if np.isinf(self.df):
            return Errors(self.label, f"{sentence}.")
        units = f"with each count as one unit and {self.df:,.0f} degrees of freedom"
        return Errors(self.label, f"{sentence}, {units}.", "t")

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[Alert]:
        if self.for_overdispersion:
            yield overdispersion("the more trials, the more so", "robust")
        if self.lone_directions is None:
            return
        unknown = np.isnan(self.errors(estimate.coordinates.transform)) & np.isfinite(
            estimate.values
        )
        if lost := [parameter.label for parameter in compress(layout.parameters, unknown)]:
            yield Alert(
                InferenceWarning,
                f"There is no standard error for {listing(lost, quote=False)}: a robust variance "
                "cannot be estimated for what rests on a single cluster, set or observation.",
                "Do not report it, or merge its level with another.",
            )


def _lone_directions(bread: Array, meat: Array, rank: float) -> Array | None:
    """Find where no unit has a score, as along the dummy of one cluster."""
    if not np.isfinite(meat + bread).all():
        return None
    root = covariance_root(bread)
    effects, directions = np.linalg.eigh(root.T @ meat @ root)
    flat = effects < DEGENERATE
    # More parameters than clusters leave directions over anyway; those belong to no one cluster.
    if not flat.any() or np.count_nonzero(~flat) >= rank:
        return None
    return np.asarray((root @ directions[:, flat]).T)


def _meat(family: Family, parameters: Array, bread: Array, power: int, block: Block) -> Array:
    scores, units = family.scores(block, parameters)
    weights = units.squared_weights()
    if power:
        spare = 1 - units.weighted(family.leverage(block, parameters, bread)) / units.copies()
        # A row that is fitted exactly has no residual to enlarge.
        weights = weights / np.where(spare > DEGENERATE, spare, 1) ** power
    return scores.gram(weights)
