"""Predictions beside what was observed."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.selection import refuse_empty
from glmlogit.errors import InferenceWarning, NotDefinedError, counted, warn
from glmlogit.inference.fitted import Fitted
from glmlogit.inference.prediction import over_rows, probabilities


@dataclass(frozen=True)
class Scored:
    """Rows to judge a model on. `predicted` and `observed` have a row per predicted class.

    `observed` is the share of a row's single observations in that class, `counts` is their
    number, and `weights` is that times any sampling weight.
    """

    predicted: Array
    observed: Array
    weights: Array
    counts: Array
    clusters: Array | None
    in_sample: bool

    @classmethod
    def of(cls, block: Block, predicted: Array, in_sample: bool) -> "Scored":
        """Pair a block with its predictions."""
        ones, response = np.ones(len(block)), block.response
        observed = response[None] if len(predicted) == 1 else np.eye(len(predicted))[:, response]
        counts = ones if block.counts is None else block.counts
        return cls(predicted, observed, block.weighted(ones), counts, block.clusters, in_sample)


def score_rows(fitted: Fitted, data: Any, purpose: str) -> Scored:
    """Predict the rows of the fit, or the complete rows of new data that hold the response."""
    if data is None:
        rows, block = fitted.need_data(purpose).in_memory(purpose)
    else:
        rows = fitted.recipe.read(data, response=True)
        refuse_empty(rows.exclusions)
        if any(rows.exclusions.missing.values()):
            warn(f"Left out of data=: {rows.exclusions}.", InferenceWarning)
        block = fitted.recipe.block(rows.columns)
    predicted = over_rows(fitted, rows, partial(probabilities, fitted.fit), block)
    if (gaps := np.count_nonzero(np.isnan(predicted).any(axis=0))) > 0:
        raise NotDefinedError(
            f"{purpose} needs a prediction for every row, and {counted(gaps, 'row')} have none. "
            "For a separated fit, use fit(method='firth') or fit_regularized()."
        )
    return Scored.of(block, predicted, data is None)
