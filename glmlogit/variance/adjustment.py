"""The bias reduction of CR2, for any family, from each cluster's score and information.

A fit leans toward every cluster, which shrinks its score. With the cluster's information I and the
bread B, multiplying the score by (1 - IB)^(-1/2) undoes that. docs/algorithm.md derives it.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, overlay
from glmlogit.blocks.source import Source
from glmlogit.engine.estimate import Coordinates, constant_of, uncertain
from glmlogit.engine.linalg import SINGULAR_COVARIANCE, Linear, covariance_root, dense
from glmlogit.families.base import Family, Scores
from glmlogit.variance.model import EstimatingEquations
from glmlogit.variance.satterthwaite import ByCluster, Cluster, Satterthwaite
from glmlogit.variance.totals import Grouping, cluster_totals

# A cluster whose leverage is under this is small. Its score is scaled by one number, which errs by
# under half of this share, and small clusters cannot bring any df below its inverse.
SMALL = 1 / 200
# A cluster alone informs any direction in which its leverage is this near 1.
ALONE = 1e-7
# A cluster's rows are reduced to a triangle once they are this many times its columns.
TALL = 4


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


class _Root(NamedTuple):
    """A cluster's information, as Z'Z for these `rows` Z, which are zero outside the `columns`."""

    columns: Array
    rows: Array


def uncertain_scores(equations: EstimatingEquations) -> Source[Scores]:
    """Return the scores of the units that are not wholly separated."""
    family = equations.likelihood.family
    return _uncertain_blocks(equations).map(partial(family.scores, parameters=equations.parameters))


def _uncertain_blocks(equations: EstimatingEquations) -> Source[Block]:
    return equations.likelihood.blocks.map(partial(uncertain, equations.likelihood.family))


def adjust_clusters(equations: EstimatingEquations, grouping: Grouping) -> Adjusted:
    """Enlarge each cluster's score by its leverage, and sum their squares."""
    family, parameters, bread = equations.likelihood.family, equations.parameters, equations.bread
    blocks = _uncertain_blocks(equations)
    codes, totals = cluster_totals(
        blocks.map(partial(_with_leverage, family, parameters, bread)), grouping
    )
    scores, leverage = totals[:, :-1], dense(totals[:, [-1]])[:, 0]
    # With correlated rows a cluster counts by the square of its size, so that is judged too.
    large = (leverage > SMALL) | (leverage**2 > SMALL * (leverage @ leverage) / max(len(bread), 1))
    small = scores[~large] * (1 - leverage[~large, None]) ** -0.5
    meat = dense(small.T @ small)
    if not large.any() or not np.isfinite(bread).all():
        return Adjusted(meat, codes, (scores if large.any() else small,), None)
    find_roots = partial(_roots, family, parameters, grouping, codes[large])
    roots, is_weighted = (
        blocks.reduce(find_roots, _joined),
        equations.dataset.recipe.roles.is_survey,
    )
    # Sampling weights enter a score's variance squared, but its information only once.
    squared = blocks.map(_weighted_twice).reduce(find_roots, _joined) if is_weighted else {}
    adjusted, clusters = dense(scores[large]), []
    for score, code in zip(adjusted, codes[large].tolist(), strict=True):
        columns, rows = roots.pop(code)
        clusters.append(cluster := _rotated(columns, rows, bread, squared.get(code)))
        gains = (cluster.enlargement - 1) / cluster.leverages
        score[columns] += gains * (cluster.root @ (bread[columns] @ score)) @ cluster.root
    shifts = _shared_shifts(equations)
    moves = np.empty((len(codes), shifts.shape[1]))
    moves[large], moves[~large] = adjusted @ shifts, small @ shifts
    sizes = cluster_totals(
        blocks.map(partial(_leverage, family, parameters, shifts @ shifts.T)), grouping
    )[1]
    shifts = shifts * np.sqrt(heterogeneity(moves, dense(sizes)[:, 0]))
    coordinates = Coordinates.of(family, equations.likelihood.basis)
    layout = equations.dataset.recipe.layout
    terms = [np.unique(layout.originals[layout.positions([term])]) for term in layout.terms]
    satterthwaite = ByCluster(
        clusters, bread, shifts, meat, int(np.count_nonzero(~large)), coordinates, terms
    )
    ordered = np.append(codes[~large], codes[large])
    return Adjusted(meat + adjusted.T @ adjusted, ordered, (small, adjusted), satterthwaite)


def _weighted_twice(block: Block) -> Block:
    return replace(block, weights=block.weighted(block.sampling_weights()))


def _leverage(family: Family, parameters: Array, covariance: Array, block: Block) -> Scores:
    leverage = family.leverage(block, parameters, covariance)
    units = block if block.groups is None else block.take(block.set_starts())
    return Scores(Matrix.of(leverage[:, None]), units)


def _with_leverage(family: Family, parameters: Array, bread: Array, block: Block) -> Scores:
    """Return each unit's score with its leverage as a last column."""
    (scores, units), size = family.scores(block, parameters), len(parameters)
    leverage = _leverage(family, parameters, bread, block).matrix.moved(np.array([size]), size + 1)
    return Scores(overlay([scores.moved(np.arange(size), size + 1), leverage]), units)


def _roots(
    family: Family, parameters: Array, grouping: Grouping, wanted: Array, block: Block
) -> dict[int, _Root]:
    """Return the information of the wanted clusters within one block."""
    found: dict[int, _Root] = {}
    if not len(block := block.take(np.flatnonzero(np.isin(grouping(block), wanted)))):
        return found
    weights = np.sqrt(block.weighted(np.ones(len(block))))
    for matrix, owners in family.information_roots(block, parameters):
        order = np.argsort(grouping(block)[owners], kind="stable")
        ordered = matrix.scale_rows(weights[owners]).take(order)
        codes, starts = np.unique(grouping(block)[owners[order]], return_index=True)
        spans = map(slice, starts, [*starts[1:], len(order)])
        pieces = (_shortened(*ordered.take(span).occupied()) for span in spans)
        found = _joined(found, dict(zip(codes.tolist(), pieces, strict=True)))
    return found


def _joined(first: dict[int, _Root], second: dict[int, _Root]) -> dict[int, _Root]:
    return (
        first
        | second
        | {code: _stacked(first[code], second[code]) for code in first.keys() & second}
    )


def _stacked(first: _Root, second: _Root) -> _Root:
    if np.array_equal(first.columns, second.columns):
        return _shortened(first.columns, np.concatenate([first.rows, second.rows]))
    columns = np.union1d(first.columns, second.columns)
    rows = np.zeros((len(first.rows) + len(second.rows), len(columns)))
    rows[: len(first.rows), np.searchsorted(columns, first.columns)] = first.rows
    rows[len(first.rows) :, np.searchsorted(columns, second.columns)] = second.rows
    return _shortened(columns, rows)


def _shortened(columns: Array, rows: Array, tall: int = TALL) -> _Root:
    """Replace many rows by as few as there are columns, with the same Z'Z."""
    is_tall = len(rows) > tall * len(columns)
    return _Root(columns, np.array(np.linalg.qr(rows, "r") if is_tall else rows))


def _rotated(columns: Array, rows: Array, bread: Array, squared: _Root | None) -> Cluster:
    """Turn a cluster's rows so that ZBZ' is diagonal, and drop those without leverage.

    `squared` is its information under the squares of any sampling weights.
    """
    rows = _shortened(columns, rows, 1).rows
    leverages, turn = np.linalg.eigh(rows @ bread[columns][:, columns] @ rows.T)
    kept = leverages > SINGULAR_COVARIANCE
    spare = 1 - leverages[kept]
    enlargement = np.where(spare > ALONE, spare, np.inf) ** -0.5
    root, independent = turn[:, kept].T @ rows, np.eye(len(spare))
    if squared:
        along = root @ bread[columns][:, squared.columns] @ squared.rows.T / leverages[kept, None]
        independent = along @ along.T
    return Cluster(columns, root, leverages[kept], enlargement, independent)


def _shared_shifts(equations: EstimatingEquations) -> Array:
    """Return, as columns one standard error long, how a cluster's parameters may differ.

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
