"""The bias reduction of CR2, for any family, from each cluster's score and information.

A fit leans toward every cluster, which shrinks its score. With the cluster's information I and the
bread B, multiplying the score by (1 - IB)^(-1/2) undoes that. docs/algorithm.md derives it.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import Source
from glmlogit.engine.estimate import Coordinates, constant_of, uncertain
from glmlogit.engine.linalg import Linear, covariance_root, dense
from glmlogit.families.base import Family, Scores
from glmlogit.variance.cluster_moments import ByCluster, Clusters, times
from glmlogit.variance.leverages import Wanted, leveraged, whole_informations
from glmlogit.variance.model import EstimatingEquations
from glmlogit.variance.satterthwaite import Satterthwaite
from glmlogit.variance.totals import Grouping, cluster_totals

# A cluster whose leverage is under this is small. Its score is scaled by one number, which errs by
# under half of this share, and small clusters cannot bring any df below its inverse.
SMALL = 1 / 200


class Adjusted(NamedTuple):
    """The meat of CR2, and what gives its degrees of freedom if some clusters are large.

    `scores` has the enlarged score of each cluster in `codes`: first the small, then any large.
    """

    meat: Array
    codes: Array
    scores: tuple[Linear, ...]
    satterthwaite: Satterthwaite | None

    @property
    def clusters(self) -> int:
        """The number of clusters."""
        return len(self.codes)


def uncertain_scores(equations: EstimatingEquations) -> Source[Scores]:
    """Return the scores of the units that are not wholly separated."""
    family = equations.likelihood.family
    return _uncertain_blocks(equations).map(partial(family.scores, parameters=equations.parameters))


def _uncertain_blocks(equations: EstimatingEquations) -> Source[Block]:
    return equations.likelihood.blocks.map(partial(uncertain, equations.likelihood.family))


def adjust_clusters(equations: EstimatingEquations, grouping: Grouping) -> Adjusted:
    """Enlarge each cluster's score by its leverage, and sum their squares."""
    family, parameters, bread = equations.likelihood.family, equations.parameters, equations.bread
    blocks, weighted = _uncertain_blocks(equations), equations.dataset.recipe.roles.is_survey
    codes, scores = cluster_totals(uncertain_scores(equations), grouping)
    wanted = Wanted(family, parameters, grouping, codes, weighted)
    # The leverages sum to the number of parameters, so with this few clusters many will be large.
    # Their informations are then needed anyway, and save working out the leverage of every row.
    is_few = len(codes) * SMALL <= 2 * len(bread)
    wholes = whole_informations(wanted, blocks, scores) if is_few else None

    def traces(form: Array) -> Array:
        if wholes is not None:
            return np.tensordot(wholes[0], form)
        by_row = blocks.map(partial(_leverage, family, parameters, form))
        return dense(cluster_totals(by_row, grouping)[1])[:, 0]

    leverage = traces(bread)
    # With correlated rows a cluster counts by the square of its size, so that is judged too.
    large = (leverage > SMALL) | (leverage**2 > SMALL * (leverage @ leverage) / max(len(bread), 1))
    small = scores[~large] * (1 - leverage[~large, None]) ** -0.5
    meat = dense(small.T @ small)
    if not large.any() or not np.isfinite(bread).all():
        return Adjusted(meat, codes, (scores if large.any() else small,), None)
    wanted = wanted._replace(codes=codes[large])
    own = whole_informations(wanted, blocks, scores[large]) if wholes is None else wholes[:, large]
    order, batches = leveraged(wanted, bread, blocks, own)
    places = np.flatnonzero(large)[order]
    adjusted, shifts = _enlarged(dense(scores[places]), batches, bread), _shared_shifts(equations)
    placed = np.append(np.flatnonzero(~large), places)
    moves = np.vstack([small @ shifts, adjusted @ shifts])
    shifts = shifts * np.sqrt(heterogeneity(moves, traces(shifts @ shifts.T)[placed]))
    coordinates = Coordinates.of(family, equations.likelihood.basis)
    layout = equations.dataset.recipe.layout
    terms = [np.unique(layout.originals[layout.positions([term])]) for term in layout.terms]
    satterthwaite = ByCluster(
        batches, bread, shifts, meat, int(np.count_nonzero(~large)), coordinates, terms
    )
    return Adjusted(meat + adjusted.T @ adjusted, codes[placed], (small, adjusted), satterthwaite)


def _leverage(family: Family, parameters: Array, covariance: Array, block: Block) -> Scores:
    leverage = family.leverage(block, parameters, covariance)
    units = block if block.groups is None else block.take(block.set_starts())
    return Scores(Matrix.of(leverage[:, None]), units)


def _enlarged(scores: Array, batches: list[Clusters], bread: Array) -> Array:
    """Enlarge the large clusters' scores, in place, along each direction of their leverage."""
    ends = np.cumsum([len(batch.leverage) for batch in batches])
    for own, batch in zip(np.split(scores, ends[:-1]), batches, strict=True):
        along = batch.basis @ (bread[batch.columns] @ own[..., None])
        added = batch.basis.mT @ (times(batch.enlargement, along) - along)
        own[np.arange(len(own))[:, None], batch.columns] += added[..., 0]
    return scores


def _shared_shifts(equations: EstimatingEquations) -> Array:
    """Return, as columns equally many standard errors long, how a cluster's parameters may differ.

    Rows are correlated as if each cluster had intercepts of its own. In a model without any, as of
    matched sets, it is the slopes that may differ.
    """
    likelihood, schema = equations.likelihood, equations.dataset.recipe.schema
    if schema.intercept:
        directions = likelihood.intercepts
    elif (constant := constant_of(likelihood)) is not None:
        directions = likelihood.family.lift(constant[:, None])
    else:
        return covariance_root(equations.bread)
    if directions.shape[1] == 1:
        # `heterogeneity` cancels the length of a single direction, which saves a pass.
        return np.asarray(directions)
    information = likelihood.evaluate(equations.parameters, True).information
    return np.asarray(
        directions @ covariance_root(np.linalg.pinv(directions.T @ information @ directions))
    )


def heterogeneity(moves: Array, sizes: Array) -> float:
    """Estimate the variance of the clusters' shifts from their scores along them, by moments.

    Each cluster has the same say, or one very large cluster would judge itself. The estimate is
    raised by its standard error, since missing a correlation costs coverage and assuming one does
    not. That changes no df where clusters are alike.
    """
    known, width = sizes > 0, moves.shape[1]
    if not known.any():
        return 0.0
    excess = ((moves[known] ** 2).sum(axis=1) / sizes[known] - 1).sum()
    return float((max(excess, 0) + np.sqrt(2 * known.sum() / width)) * width / sizes.sum())
