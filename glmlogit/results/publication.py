"""From a result to the paper."""

from __future__ import annotations

from glmlogit.results.evaluation import Evaluation


class Result(Evaluation):
    """A fitted model: what all four models share."""
