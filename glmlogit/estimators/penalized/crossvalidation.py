"""Seeded, stratified folds, and the loss of a path on the rows that each holds out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.errors import DataError, OptionError, counted
from glmlogit.estimators.penalized.task import Prepared, loglik_of, prepare
from glmlogit.families.binary import single_trials
from glmlogit.progress import progress

# numpy's hypergeometric sampler takes fewer items than this.
MOST_ITEMS = 10**9


@dataclass(frozen=True)
class CrossValidation:
    """The mean held-out log loss at each strength, and its standard error between folds."""

    alphas: Array
    loss: Array
    error: Array
    folds: int
    seed: int
    unconverged: int

    def best(self, rule: str) -> int:
        """Return the position of the least loss, or of the strongest penalty within 1 SE of it."""
        least = int(self.loss.argmin())
        allowed = self.loss[least] + (self.error[least] if rule == "1se" else 0)
        return int(np.argmax(self.loss <= allowed))

    def describe(self, rule: str) -> str:
        """Say how the strength was chosen."""
        how = "one-standard-error rule" if rule == "1se" else "least log loss"
        edge = ", at the weakest penalty tried" * (self.best(rule) == len(self.alphas) - 1)
        return f"chosen by {self.folds}-fold cross-validation ({how}{edge}; seed {self.seed})"


def deal(counts: Array, strata: Array, folds: int, seed: int) -> Iterator[Array]:
    """Deal out units that occur `counts` times, evenly within strata; yield each fold's counts."""
    random, left = np.random.default_rng(seed), counts.astype(np.int64)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    # As if dealt in turn, one stratum after another, so that the folds' totals are even too.
    edges = np.cumsum([0, *(left[units].sum() for units in members)])
    for fold in range(folds):
        taken, sizes = np.zeros_like(left), np.diff((edges + fold) // folds)
        for units, size in zip(members, sizes, strict=True):
            if left[units].sum() < MOST_ITEMS:
                taken[units] = random.multivariate_hypergeometric(left[units], size)
            else:
                taken[units] = random.binomial(left[units], 1 / (folds - fold))
        left -= taken
        yield taken


def held_out_shares(blocks: list[Block], totals: Array, folds: int, seed: int) -> Iterator[Array]:
    """Yield the share of each row that each fold holds out.

    Clusters and matched sets stay whole. A row of counts is split as its observations would be.
    """

    def joined(name: str) -> Array | None:
        values = [getattr(block, name) for block in blocks]
        return None if values[0] is None else np.concatenate(values)

    classes = np.concatenate([block.response for block in blocks]).astype(int)
    clusters, groups, repeats = map(joined, ("clusters", "groups", "counts"))
    labels = groups if clusters is None else clusters
    units = np.arange(len(classes)) if labels is None else np.unique(labels, return_inverse=True)[1]
    counts, strata = np.ones(units.max() + 1), np.full(units.max() + 1, len(totals))
    if repeats is not None and clusters is None:
        counts[units] = repeats
    # A unit of several rows goes by the rarest class that it has.
    np.minimum.at(strata, units, np.argsort(np.argsort(totals))[classes])
    if counts.sum() < folds:
        noun = "observation" if labels is None else "matched set" if clusters is None else "cluster"
        raise OptionError(f"folds={folds} is more than the {counted(counts.sum(), noun)} to share.")
    for taken in deal(counts, strata, folds, seed):
        yield (taken / counts.clip(1))[units]


def _blocks(source: Source[Block]) -> list[Block]:
    """Return the blocks with one class in each row: rows of events out of trials are split."""
    return source.reduce(lambda block: [block if block.counts is None else _split(block)])


def _split(block: Block) -> Block:
    return single_trials(block)[0] if (block.response % 1).any() else block


def _part(blocks: list[Block], shares: Array) -> Source[Block]:
    parts, whole = [], bool(np.isin(shares, (0, 1)).all())
    for block, own in zip(
        blocks, np.split(shares, np.cumsum(list(map(len, blocks)))), strict=False
    ):
        if len(rows := np.flatnonzero(own)):
            part = block.take(rows)
            parts.append(part if whole else replace(part, weights=part.weighted(own[rows])))
    return MemorySource.of(*parts)


def cross_validate(prepared: Prepared, alphas: Array) -> CrossValidation:
    """Fit the path without each fold, from standardisation on, and score it on that fold."""
    task, supremum = prepared.task, prepared.reduction.supremum
    problem, family, folds = task.problem, task.problem.family, task.penalty.folds
    blocks = _blocks(problem.source)
    # Rows that an unpenalised term separates have no loss at any strength.
    scored = blocks if supremum is None else _blocks(supremum.limit.likelihood.source)
    losses, weights, unconverged = np.zeros((folds, len(alphas))), np.zeros(folds), 0
    shares = held_out_shares(blocks, problem.totals, folds, task.penalty.seed)
    for fold in progress(range(folds), "Cross-validating"):
        share = next(shares)
        training, test = _training(prepared, _part(blocks, 1 - share)), _part(scored, share)
        if prepared.factors is not None:
            test = test.keep(partial(family.reweigh, prepared.factors))
        weights[fold] = test.reduce(family.totals).sum()
        held: list[Block] = test.reduce(lambda block: [block])
        for k, (estimate, _, _) in enumerate(training.path(alphas)):
            losses[fold, k] = (
                -sum(loglik_of(family, estimate.finite, b) for b in held) / weights[fold]
            )
            unconverged += not estimate.converged
    mean = np.average(losses, axis=0, weights=weights)
    variance = np.average((losses - mean) ** 2, axis=0, weights=weights) / (folds - 1)
    return CrossValidation(alphas, mean, np.sqrt(variance), folds, task.penalty.seed, unconverged)


def _training(prepared: Prepared, source: Source[Block]) -> Prepared:
    task = prepared.task
    totals = source.reduce(task.problem.family.totals)
    if (absent := (totals == 0) & (task.problem.totals > 0)).any():
        raise DataError(
            f"Class {task.levels[int(absent.argmax())]!r} lies wholly within one fold, so "
            "cross-validation cannot predict it. Merge it with another, or give alpha= a number."
        )
    problem = replace(task.problem, source=source, totals=totals)
    training = prepare(replace(task, problem=problem), path=True)
    if training.reduction.lost > prepared.reduction.lost:
        raise DataError(
            "Without one of the folds, an unpenalised term is separated or aliased, so the loss "
            "on that fold is not defined. Penalise the term, merge its sparse levels, or give "
            "alpha= a number."
        )
    return training
