"""The one loop that repeats an analysis: over imputations, resamples or a survey's replicates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeVar

from glmlogit.blocks.source import add
from glmlogit.errors import without_repeats
from glmlogit.progress import progress

Data = TypeVar("Data")
Answer = TypeVar("Answer")
Combined = TypeVar("Combined")


def repeat(
    analysis: Callable[[Data], Answer],
    datasets: Iterable[Data],
    combine: Callable[[list[Answer]], Combined],
    description: str = "Imputations",
    total: int | None = None,
) -> Combined:
    """Apply an analysis to each dataset in turn, and combine the answers.

    Long work shows a progress bar with this `description`, and a warning that several datasets
    share is given once. The datasets may be made lazily, and `total` then says how many will come.
    """
    with without_repeats():
        answers = [analysis(dataset) for dataset in progress(datasets, description, total)]
    return combine(answers)


def mean_of(answers: Sequence[Any]) -> Any:
    """Average numbers or arrays, or tuples of them place by place."""
    if len(answers) == 1:
        return answers[0]
    if isinstance(answers[0], tuple):
        return tuple(map(mean_of, zip(*answers, strict=True)))
    return reduce(add, answers) / len(answers)
