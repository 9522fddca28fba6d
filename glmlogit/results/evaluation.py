"""Judging and shipping a model."""

from __future__ import annotations

from typing import Any

import pandas as pd

from glmlogit.evaluation import calibration, performance, thresholds, validation
from glmlogit.files import PathLike
from glmlogit.report.equation import equation
from glmlogit.results.analyses import Analyses
from glmlogit.storage import document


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

    def performance(self, data: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Measure discrimination, calibration and overall accuracy.

        Parameters
        ----------
        data : DataFrame, optional
            New rows with their response. By default those of the fit, which flatter it; see
            `validate`.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            `estimate`, `conf_low`, `conf_high` and `note` for `auc`, `average_precision`, `brier`,
            `log_loss`, `calibration_intercept`, `calibration_slope`, `observed_expected`, `ici`,
            `mcfadden_r2`, `nagelkerke_r2` and `tjur_r2`; and `spiegelhalter_z` with its `p_value`.
            With several classes, calibration is by class or by cutpoint.

        Warns
        -----
        InferenceWarning
            Naming any measure that these rows leave undefined, which is NaN.
        """
        return performance.performance(self._checked, data, alpha)

    def thresholds(self, data: Any = None, at: Any = None) -> pd.DataFrame:
        """Tabulate what predicting the event at `p >= threshold` does, for a binary model.

        Parameters
        ----------
        data : DataFrame, optional
            New rows with their response; by default, those of the fit.
        at : float or list of float, optional
            The thresholds; by default every distinct prediction, in ascending order.

        Returns
        -------
        DataFrame
            `threshold`, the counts `tp`, `fp`, `fn` and `tn`, `sensitivity`, `specificity`,
            `precision`, `npv`, `f1`, `net_benefit` and `in_sample`. A rate of no rows is NaN.
        """
        return thresholds.thresholds(self._checked, data, at)

    def best_threshold(
        self,
        method: str | None = None,
        data: Any = None,
        *,
        miss_cost: float | None = None,
        false_alarm_cost: float | None = None,
        recall: float | None = None,
        precision: float | None = None,
    ) -> float:
        """Choose the threshold for `classify` by one rule, for a binary model.

        Parameters
        ----------
        method : {"youden", "f1"}, optional
            The cut with the largest sensitivity plus specificity, or the largest F1.
        data : DataFrame, optional
            The rows to choose on; by default those of the fit, on which the cut will do better
            than on others.
        miss_cost, false_alarm_cost : float, optional
            What each error costs, 1 if left out. The cut of least expected cost for calibrated
            probabilities needs no rows: `miss_cost=10` gives 1/11.
        recall : float, optional
            The highest cut with at least this sensitivity.
        precision : float, optional
            The most sensitive cut with at least this precision.
        """
        return thresholds.best_threshold(
            self._checked,
            method,
            data,
            miss_cost=miss_cost,
            false_alarm_cost=false_alarm_cost,
            recall=recall,
            precision=precision,
        )

    def validate(
        self,
        bootstrap: int | None = None,
        *,
        folds: int | None = None,
        repeats: int = 1,
        seed: int | None = 0,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate the performance on new rows, by refitting to resamples of these.

        Each resample is fitted as the original was. Clusters are resampled whole.

        Parameters
        ----------
        bootstrap : int, optional
            The number of bootstrap samples; 500 unless `folds` is given.
        folds, repeats : int, optional
            Instead, stratified k-fold cross-validation, repeated this often.
        seed : int or None
            The same seed gives the same table; None gives a fresh one.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            By measure: the in-sample figure `apparent`, its `optimism`, and the corrected
            `estimate` with `conf_low` and `conf_high`; the `resamples` used, how many were
            `separated`, and a `note`.

        Warns
        -----
        InferenceWarning
            Counting the resamples that gave no model and were left out.
        """
        return validation.validate(self._fit, bootstrap, folds, repeats, seed, alpha)

    def equation(self, format: str = "text", digits: int | None = None) -> str:
        """Write the model out, with splines as polynomials, so that it can be worked by hand.

        Parameters
        ----------
        format : {"text", "latex"}
            The LaTeX needs amsmath.
        digits : int, optional
            Significant digits, or decimals if that keeps more. By default 6, and more where
            large terms cancel.
        """
        return equation(self._fit, format, digits)

    def save(self, path: PathLike) -> None:
        """Write the model, without its rows, to a JSON file that `glmlogit.load` reads.

        Parameters
        ----------
        path : str or Path
            An existing file is replaced at once and whole, or not at all.

        Raises
        ------
        NotDefinedError
            For a fit that is separated or did not converge, or whose levels identify rows.
        FormulaError
            For an expression outside the allow-list, such as a function of your own.
        """
        document.save(self._fit, path)
