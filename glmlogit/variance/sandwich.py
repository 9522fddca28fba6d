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
from glmlogit.data.columns import Roles
from glmlogit.data.design.layout import Layout
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Estimate
from glmlogit.engine.linalg import sandwich
from glmlogit.errors import NotDefinedError, counted, listing
from glmlogit.families.base import Family
from glmlogit.records.description import Errors
from glmlogit.variance.model import SINGULAR_COVARIANCE, EstimatingEquations, Jacobian, Variance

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
        (dataset, likelihood, parameters, bread), power = equations, LEVERAGE_POWERS[kind]
        if power and not likelihood.family.has_hat_values:
            raise NotDefinedError(
                "HC2 and HC3 need one hat value per observation, which only the binary model "
                "has. Use cov_type='HC0' or 'HC1'."
            )
        units = dataset.census.sets or dataset.census.classes.sum()
        if units <= len(parameters):
            noun = "matched set" if dataset.census.sets else "observation"
            raise NotDefinedError(
                f"A robust covariance of {counted(len(parameters), 'parameter')} needs more "
                f"independent units than that, and there are {counted(units, noun)}. Drop "
                "cov_type= for model-based errors."
            )
        meat = likelihood.blocks.reduce(partial(_meat, likelihood.family, parameters, bread, power))
        if kind == "HC1":
            meat *= units / (units - len(parameters))
        return cls.of(bread, meat, kind, f"robust ({kind})", np.inf, np.inf)

    def errors(self, jacobian: Jacobian) -> Array:
        errors, lone = super().errors(jacobian), self.lone_directions
        if lone is not None:
            along = jacobian.times(lone).T if isinstance(jacobian, Matrix) else jacobian @ lone.T
            errors[(along**2).sum(axis=1) > UNSEEN * errors**2] = np.nan
        return errors

    def words(self, roles: Roles, sampling: Sampling | None) -> Errors:
        sentence = f"Standard errors were robust sandwich estimates ({self.kind}; White, 1982)."
        return Errors(self.label, sentence)

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[str]:
        if self.lone_directions is None:
            return
        unknown = np.isnan(self.errors(estimate.coordinates.transform)) & np.isfinite(
            estimate.values
        )
        if lost := [parameter.label for parameter in compress(layout.parameters, unknown)]:
            yield (
                f"There is no standard error for {listing(lost, quote=False)}: a robust variance "
                "cannot be estimated for what rests on a single cluster or set."
            )


def _lone_directions(bread: Array, meat: Array, rank: float) -> Array | None:
    """Find where no unit has a score, as along the dummy of one cluster."""
    scale = np.sqrt(np.where(bread.diagonal() > 0, bread.diagonal(), 1))
    if not np.isfinite(meat + bread).all():
        return None
    values, vectors = np.linalg.eigh(bread / scale / scale[:, None])
    root = (scale[:, None] * vectors * np.sqrt(values.clip(0)))[:, values > SINGULAR_COVARIANCE]
    effects, directions = np.linalg.eigh(root.T @ meat @ root)
    flat = effects < DEGENERATE
    # More parameters than clusters leave directions over anyway; those belong to no one cluster.
    if not flat.any() or np.count_nonzero(~flat) >= rank:
        return None
    return np.asarray((root @ directions[:, flat]).T)


def squared_weights(units: Block) -> Array:
    """Return the sum of squared weights over the single observations of each row."""
    return units.weighted(units.sampling_weights())


def _meat(family: Family, parameters: Array, bread: Array, power: int, block: Block) -> Array:
    scores, units = family.scores(block, parameters)
    weights = squared_weights(units)
    if power:
        leverage = units.sampling_weights() * family.leverage(block, parameters, bread)
        weights = weights / (1 - leverage) ** power
    return scores.gram(weights)
