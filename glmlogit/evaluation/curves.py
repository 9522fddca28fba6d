"""The numbers behind the figures that judge predictions."""

from typing import Any

import numpy as np
import pandas as pd

from glmlogit.errors import OptionError, check_alpha
from glmlogit.estimators.fit import Fit
from glmlogit.evaluation.calibration import calibration_table
from glmlogit.evaluation.forecast import need_risks, questions
from glmlogit.evaluation.performance import Judge
from glmlogit.evaluation.smoothing import smooth
from glmlogit.evaluation.thresholds import cut_table, decision_rows, need_both_classes
from glmlogit.evaluation.uncertainty import forecast_rows
from glmlogit.records.figures import CalibrationCurve, RankingCurve
from glmlogit.variance.model import critical_value

BARS, THRESHOLDS = 50, 200


def calibration_curves(fit: Fit, data: Any, bins: int, alpha: float) -> dict[str, CalibrationCurve]:
    """Describe the calibration of the event, or of each class against the rest."""
    need_risks(fit, "A calibration plot")
    table, outcome = calibration_table(fit, data, bins, alpha), fit.recipe.outcome
    forecast, sample = forecast_rows(fit, data, "A calibration plot")
    codes, found = np.arange(len(outcome.levels)), {}
    for k in codes[1:] if len(codes) == 2 else codes:
        part = forecast.merged(codes == k)
        with np.errstate(all="ignore"):
            curve = smooth(part, sample.squares(part.weights), sample.count)
            reach = (
                critical_value(alpha, sample.df)
                * curve.errors
                * np.sqrt(sample.design_effect(part))
            )
        band = (curve.observed + reach * np.array([[-1], [1]])).clip(0, 1)
        edges = np.linspace(0, max(part.probabilities[1].max(), 1e-12), BARS + 1)
        spread = [np.histogram(part.probabilities[1], edges, weights=w)[0] for w in part.tallies]
        own = table if outcome.has_event else table.xs(outcome.levels[k])
        name = outcome.having(k) if len(codes) > 2 else ""
        found[name] = CalibrationCurve(
            own, curve.predicted, curve.observed, band, edges, np.array(spread)
        )
    return found


def ranking_curves(fit: Fit, data: Any, alpha: float, purpose: str) -> dict[str, RankingCurve]:
    """Describe how each yes-or-no question is ranked."""
    check_alpha(alpha)
    forecast, sample = forecast_rows(fit, data, purpose)
    judge, found = Judge(sample, alpha), {}
    for name, part in questions(fit, forecast).items():
        need_both_classes(part, purpose)
        with np.errstate(all="ignore"):
            areas = judge.auc(part, [part])[:3], judge.average_precision(part)[:3]
        found[name] = RankingCurve(cut_table(part), *areas)
    return found


def net_benefits(fit: Fit, data: Any, limits: tuple[float, float] | None) -> pd.DataFrame:
    """Return by threshold the net benefit of the `model` and of treating `all` (Vickers, 2006)."""
    if limits is not None and not (np.shape(limits) == (2,) and 0 <= limits[0] < limits[1] <= 1):
        raise OptionError(f"limits= takes two thresholds, such as (0.05, 0.5), not {limits!r}.")
    forecast = decision_rows(fit, data, "A decision curve")
    need_both_classes(forecast, "A decision curve")
    prevalence = forecast.totals[1] / forecast.totals.sum()
    # Beyond nearly all predictions the curve is flat, and would squeeze the rest into a corner.
    last = np.quantile(
        forecast.probabilities[1], 0.998, method="inverted_cdf", weights=forecast.weights
    )
    low, high = (0, max(1.1 * last, 1.5 * prevalence)) if limits is None else limits
    # A false alarm has infinite cost at a threshold of 1.
    cuts = np.linspace(low, min(high, max(0.99, (1 + low) / 2)), THRESHOLDS)
    benefits = {
        "model": cut_table(forecast, cuts)["net_benefit"].to_numpy(),
        "all": prevalence - (1 - prevalence) * cuts / (1 - cuts),
    }
    return pd.DataFrame(benefits, pd.Index(cuts, name="threshold"))
