"""Predictions beside what was observed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.partitioned import DaskSource, is_dask
from glmlogit.blocks.source import MemorySource, Source
from glmlogit.data.completed import each_frame, is_completed, refuse_other_rows
from glmlogit.data.dask.partitions import select_columns
from glmlogit.data.recipe import Recipe, Rows
from glmlogit.data.repeating import Answer, Combined, repeat
from glmlogit.data.rows.selection import refuse_empty
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Estimate
from glmlogit.errors import InferenceWarning, NotDefinedError, counted, warn
from glmlogit.estimands.predictions import portable, probabilities
from glmlogit.estimators.fit import Fit, need, need_events
from glmlogit.estimators.pooling import completed_fits
from glmlogit.families.base import Family
from glmlogit.inference.prediction import over_rows, read_new


class Scored(NamedTuple):
    """Rows to judge a model on. `predicted` and `observed` have a row per predicted class.

    `observed` is the share of a row's single observations in that class.
    """

    predicted: Array
    observed: Array
    block: Block


def over_frames(
    analysis: Callable[[Fit, Any], Answer],
    fit: Fit,
    data: Any,
    combine: Callable[[list[Answer]], Combined],
) -> Combined:
    """Apply an analysis of a fit and its `data=` to each imputation, or to the only frame."""
    return repeat(lambda case: analysis(*case), frames_to_judge(fit, data), combine)


def frames_to_judge(fit: Fit, data: Any) -> list[tuple[Fit, Any]]:
    """List each frame with the fit that predicts it. None stands for a fit's own rows.

    The pooled coefficients predict any `data=`. Without it, each imputation has its own fit.
    """
    need_events(fit, "A judgement of predictions")
    if data is None and (data := fit.data_or_own(None)) is None:
        return [(own, None) for own in completed_fits(fit)]
    if not is_completed(data):
        return [(fit, data)]
    refuse_other_rows(each_frame(data, lambda frame: fit.recipe.select(frame, True)[2]))
    return [(fit, frame) for frame in data]


def rows_to_judge(fit: Fit, data: Any, purpose: str) -> tuple[Rows, Block]:
    """Return the rows of the fit, or the complete rows of new data that hold the response."""
    if (data := fit.data_or_own(data)) is None:
        return need(fit.dataset, purpose).in_memory(purpose)
    rows = read_new(fit, data, response=True)
    refuse_empty(rows.exclusions)
    if any(rows.exclusions.missing.values()):
        warn(f"Left out of data=: {rows.exclusions}.", InferenceWarning)
    return rows, fit.recipe.block(rows.columns)


def sampling_of(fit: Fit, rows: Rows, block: Block) -> Sampling | None:
    """Return how rows were drawn. Where a fit takes rows of counts as its units, so does this."""
    if rows.sampling or block.trials is None or not fit.variance or fit.variance.kind == "model":
        return rows.sampling
    return Sampling.of_rows(block.copies().sum())


def is_in_sample(fit: Fit, data: Any) -> bool:
    """Whether these are the rows of the fit, also if they are passed again in any order."""
    if not fit.dataset or data is None:
        return bool(fit.dataset)
    own = [dataset.local[1] for dataset in fit.dataset.each if dataset.local]
    if not own or is_dask(data):
        return False
    sums, sizes = np.array(list(map(_column_sums, own))), np.abs(fit.dataset.extent).max(axis=0)
    for frame in data if is_completed(data) else [data]:
        rows = fit.recipe.read(frame, response=True).columns
        if rows.n_rows != len(own[0]):
            return False
        gaps = np.abs(sums - _column_sums(fit.recipe.block(rows)))
        if (gaps <= 1e-13 * rows.n_rows * sizes).all(axis=(1, 2)).any():
            return True
    return False


def _column_sums(block: Block) -> Array:
    """Sum each column with and without the response, which no order of the rows changes."""
    return block.matrix.transposed_times(np.array([block.response, np.ones(len(block))]))


def scored_source(fit: Fit, data: Any, purpose: str) -> tuple[Source[Scored], Sampling | None]:
    """Predict those rows, for an analysis that is a sum and so can run on Dask."""
    if is_dask(data := fit.data_or_own(data)):
        names, roles = fit.recipe.reads(response=True)
        roles = replace(roles.within(data.columns), strata=None, fpc=None)
        # Cluster codes would not hold across partitions.
        if design := roles.cluster or next(iter(roles.replicate_roles.values()), None):
            raise NotDefinedError(
                f"{purpose} on a new Dask frame cannot allow for clusters or replicates. Drop "
                f"{design!r} from it to treat the rows as independent."
            )
        if roles.subset and (inside := data[roles.subset] == 1).any().compute():
            data = data[inside]
        roles = replace(roles, subset=None)
        frame = select_columns(data, (*names, *roles.named.values()), roles.groups)
        blocks: Source[Block] = DaskSource(frame.to_delayed(), partial(_new_block, fit.recipe))
        sampling = None
    elif data is None and not (dataset := need(fit.dataset, purpose)).source.in_memory:
        blocks, sampling = dataset.source, dataset.sampling
    else:
        rows, block = rows_to_judge(fit, data, purpose)
        predicted = over_rows(fit, rows, partial(probabilities, fit.estimate), block)
        scored = _complete(fit.estimate.family, block, predicted, purpose)
        return MemorySource([scored], len(block)), sampling_of(fit, rows, block)
    return blocks.map(partial(_score, portable(fit.estimate), purpose)), sampling


def _new_block(recipe: Recipe, number: int, partition: Any) -> list[Block]:
    rows = recipe.read(partition, response=True).columns
    return [recipe.block(rows)] if rows.n_rows else []


def _score(estimate: Estimate, purpose: str, block: Block) -> Scored:
    return _complete(estimate.family, block, probabilities(estimate, block).values, purpose)


def _complete(family: Family, block: Block, predicted: Array, purpose: str) -> Scored:
    if (gaps := np.count_nonzero(np.isnan(predicted).any(axis=0))) > 0:
        raise NotDefinedError(
            f"{purpose} needs a prediction for every row, and the fit gives none for "
            f"{counted(gaps, 'row')}. Leave out those where predict() is NaN."
        )
    return Scored(np.minimum(predicted, 1), family.class_shares(block)[family.predicted], block)
