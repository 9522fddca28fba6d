"""A floor under the robust covariance of Firth's estimate."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import covariance_root, sandwich
from glmlogit.families.base import Family
from glmlogit.variance.model import EstimatingEquations, Variance
from glmlogit.variance.sandwich import Sandwich


def at_least_independent(variance: Variance, equations: EstimatingEquations) -> Variance:
    """Raise a sandwich, in each direction, to the covariance that independent rows would give.

    A level without events has almost no residuals, and so almost no robust variance, though its
    estimate is the least certain of all. Morel's correction, which Mondol and Rahman (2019) use,
    adds a share of that covariance, but the share vanishes as clusters grow many.
    """
    family, root = equations.likelihood.family, covariance_root(equations.bread)
    meat = equations.likelihood.blocks.reduce(
        partial(_independent_meat, family, equations.parameters)
    )
    root = root @ np.linalg.cholesky(root.T @ meat @ root)
    values, vectors = np.linalg.eigh(sandwich(np.linalg.pinv(root), variance.matrix))
    added = sandwich(root @ vectors, np.diag((1 - values).clip(0)))
    if isinstance(variance, Sandwich):
        variance = replace(variance, lone_directions=None)
    label = f"{variance.label}, and no less than for independent rows"
    return replace(variance, matrix=variance.matrix + added, label=label, added=added)


def _independent_meat(family: Family, parameters: Array, block: Block) -> Array:
    weights = block.weighted(block.sampling_weights())
    return np.asarray(family.evaluate(replace(block, weights=weights), parameters, True)[2])
