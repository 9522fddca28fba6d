"""Tests, contrasts, margins and intervals of predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.errors import OptionError
from glmlogit.inference import (
    contrasts,
    hypotheses,
    margins,
    nested,
    prediction,
    wald,
)
from glmlogit.inference.hypotheses import TestResult
from glmlogit.results.estimates import Estimates


class Analyses(Estimates):
    """The questions that a result answers beyond its coefficients."""

    def wald_test(self, hypothesis: str | Sequence[str] | Array) -> TestResult:
        """Test linear restrictions jointly.

        Parameters
        ----------
        hypothesis : str, list of str or array
            Equations such as "a = b, c = 0"; the name of a term, for all its coefficients, or
            else of a variable, for all terms of it alone; or a matrix R, for R @ params = 0.
        """
        return wald.wald_test(self._checked, hypothesis)

    def anova(self, method: str | None = None) -> pd.DataFrame:
        """Test each term after all others but those that contain it (type II), on the same rows.

        Parameters
        ----------
        method : {"lr", "wald"}, optional
            By default the likelihood ratio, but Wald under a robust, clustered or survey design.

        Returns
        -------
        DataFrame
            `statistic`, `df`, `p_value` and `method` by term.
        """
        return hypotheses.anova(self._checked, method)

    def lr_test(self, smaller: Analyses) -> TestResult:
        """Test a smaller model against this one by the likelihood ratio.

        Parameters
        ----------
        smaller : Result
            A fit on the same rows whose design lies within this one's.
        """
        if not isinstance(smaller, Analyses):
            raise OptionError(f"lr_test() takes a fitted model, not {type(smaller).__name__}.")
        return nested.lr_test(self._fit, smaller._fit)

    def nonlinearity_test(self, variable: str, method: str | None = None) -> TestResult:
        """Test whether a variable's effect on the log-odds bends.

        A spline or polynomial is tested against a straight line. A variable that enters as a
        straight line is tested against a natural spline of 3 degrees of freedom.

        Parameters
        ----------
        variable : str
            A numeric predictor.
        method : {"lr", "wald"}, optional
            As in `anova`.
        """
        return nested.nonlinearity_test(self._checked, variable, method)

    def contrast(
        self,
        variable: str,
        *,
        at: Any = None,
        versus: Any = None,
        by: contrasts.By = None,
        pairwise: bool = False,
        alpha: float = 0.05,
        method: str | None = None,
    ) -> pd.DataFrame:
        """Tabulate odds ratios between values of a variable, however it enters the model.

        Parameters
        ----------
        variable : str
            A predictor.
        at, versus : optional
            The values to compare, and the one to compare them with. By default: each level with
            the reference, one more unit of a linear term, or a curve's upper quartile with its
            lower. With `at` alone, `versus` is the reference or the median.
        by : str, list or dict, optional
            Modifiers, or a dict of the values to hold them at. Every variable that interacts with
            this one is added: at each level, or at its quartiles.
        pairwise : bool
            Compare every pair, with no adjustment for their number.
        alpha, method
            As in `conf_int`.

        Returns
        -------
        DataFrame
            `versus`, `odds_ratio` with its `conf_low` and `conf_high`, its logarithm as `estimate`
            with `std_error`, `statistic`, `p_value`, `method`, `note` and, if there are modifiers,
            `p_interaction`.
        """
        return contrasts.contrast(
            self._fit,
            variable,
            at=at,
            versus=versus,
            by=by,
            pairwise=pairwise,
            alpha=alpha,
            method=method,
        )

    def margins(
        self,
        variable: str,
        *,
        scale: str = "difference",
        by: str | None = None,
        at: Any = None,
        versus: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Tabulate a variable's effect on the probability, averaged over the rows of the fit.

        Parameters
        ----------
        variable : str
            A predictor. It is set to each value in every row, and the design is rebuilt.
        scale : {"difference", "ratio", "risk"}
            Risk differences, risk ratios, or the adjusted risks themselves. For a continuous
            variable without `at`, the difference is the average slope.
        by : str, optional
            A categorical predictor; the average is taken within each of its levels.
        at, versus : optional
            As in `contrast`.
        alpha : float
            One minus the confidence level of the delta-method intervals.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `conf_low`, `conf_high` and `note`; for effects also
            `statistic` and `p_value`.
        """
        return margins.margins(
            self._fit, variable, scale=scale, by=by, at=at, versus=versus, alpha=alpha
        )

    def predict_interval(self, data: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Predict probabilities with Wald confidence intervals, formed on the logit scale.

        Parameters
        ----------
        data : DataFrame, optional
            New rows; by default, those of the fit.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `conf_low` and `conf_high`; with several classes, under a
            heading for each.
        """
        return prediction.predict_interval(self._checked, data, alpha)
