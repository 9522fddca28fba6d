"""Judging and shipping a model."""

from __future__ import annotations

from typing import Any

import pandas as pd

from glmlogit.evaluation import calibration
from glmlogit.results.analyses import Analyses


class Evaluation(Analyses):
    """How well a result predicts, and how it leaves this process."""

    def calibration_table(
        self, data: Any = None, bins: int = 10, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Compare observed with predicted rates in bins of about equal size.

        Parameters
        ----------
        data : DataFrame, optional
            New rows with their response; by default, those of the fit.
        bins : int
            The most bins. Tied predictions share one, so there may be fewer.
        alpha : float
            One minus the confidence level of the Wilson interval on each observed rate.

        Returns
        -------
        DataFrame
            By bin, and with several classes by class: the range `low` to `high`, `n`, `events`,
            `expected`, the rates `predicted` and `observed`, `conf_low` and `conf_high`.
        """
        return calibration.calibration_table(self._checked, data, bins, alpha)
