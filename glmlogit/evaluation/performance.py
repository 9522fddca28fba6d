"""Discrimination, calibration and overall accuracy, with intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import MemorySource
from glmlogit.blocks.threads import one_blas_thread
from glmlogit.engine.basis import Basis
from glmlogit.engine.estimate import fit_intercepts
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import (
    InferenceWarning,
    NotDefinedError,
    check_alpha,
    listing,
    warn,
)
from glmlogit.estimators.fit import Fit
from glmlogit.evaluation import recalibration
from glmlogit.evaluation.forecast import Forecast, questions
from glmlogit.evaluation.ranking import average_precision, concordance
from glmlogit.evaluation.scored import is_in_sample
from glmlogit.evaluation.smoothing import smooth
from glmlogit.evaluation.uncertainty import SamplingUnits, forecast_rows
from glmlogit.inference.statistics import has_constant, null_model_note
from glmlogit.inference.tabulation import notes
from glmlogit.records.findings import TestResult
from glmlogit.records.status import IN_SAMPLE
from glmlogit.variance.model import critical_value, two_sided_p

ONE_CLASS = "the rows have only one class, or lack one"
CONSTANT = "the predictions are constant"
CERTAIN = "some predictions are exactly 0 or 1"
APART = "the predictions separate the classes"
NO_SPREAD = "no interval, since these rows give no estimate of its variance"


class Measure(NamedTuple):
    """An estimate with its interval, or NaN with the reason why it is `undefined`."""

    estimate: float = np.nan
    conf_low: float = np.nan
    conf_high: float = np.nan
    p_value: float = np.nan
    undefined: str = ""


@dataclass(frozen=True)
class Judge:
    """The measures of forecasts of one sample. Intervals treat the predictions as fixed."""

    sample: SamplingUnits
    alpha: float

    def _interval(
        self, estimate: float, variance: float, low: float = -np.inf, high: float = np.inf
    ) -> Measure:
        # A variance of zero, as of an AUC of 1, would claim certainty.
        error = np.sqrt(variance) if variance > 1e-24 * estimate**2 + 1e-300 else np.nan
        limits = estimate + critical_value(self.alpha, self.sample.df) * error * np.array([-1, 1])
        return Measure(float(estimate), *limits.clip(low, high).tolist())

    def _on_log_scale(self, estimate: float, variance: float) -> Measure:
        ratio = self._interval(1, float(np.divide(variance, estimate**2))).conf_high - 1
        return Measure(estimate, estimate * np.exp(-ratio), estimate * np.exp(ratio))

    def auc(self, forecast: Forecast, parts: list[Forecast], ordered: bool = False) -> Measure:
        """Return the concordance of ordered classes, or else the mean AUC of the `parts`."""
        if np.count_nonzero(forecast.totals) < (2 if ordered else len(forecast.totals)):
            return Measure(undefined=ONE_CLASS)
        if ordered or len(parts) == 1:
            estimate, influence = concordance(parts[0].ranking, forecast.tallies)
            influence = parts[0].ranking.unsorted(influence)
        else:
            estimate, influence = np.zeros(()), np.zeros_like(forecast.tallies)
            for k, part in enumerate(parts):
                share, own = concordance(part.ranking, part.tallies)
                sides = (np.arange(len(parts)) == k) * 1
                estimate += share / len(parts)
                influence += part.ranking.unsorted(own)[sides] / len(parts)
        find = self.sample.delong_variance if len(parts) == 1 else self.sample.variance
        variance = find(forecast, influence)
        return self._interval(float(estimate), variance if variance < np.inf else np.nan, 0, 1)

    def average_precision(self, forecast: Forecast) -> Measure:
        """Return the average precision, with an interval formed on the logit scale."""
        if not forecast.totals.all():
            return Measure(undefined=ONE_CLASS)
        mean, influence = average_precision(forecast.ranking, forecast.tallies)
        if mean > 1 - 1e-12:
            return Measure(1.0)
        variance = self.sample.variance(forecast, forecast.ranking.unsorted(influence))
        found = self._interval(special.logit(mean), variance / (mean * (1 - mean)) ** 2)
        return Measure(mean, *special.expit(found[1:3]))

    def loss(self, forecast: Forecast, losses: Array) -> Measure:
        """Return a mean loss, with an interval formed on the log scale."""
        mean = float(forecast.mean(losses))
        variance = self.sample.variance(forecast, (losses - mean) / forecast.totals.sum())
        return self._on_log_scale(mean, variance)

    def calibration(self, forecast: Forecast, *, slope: bool) -> Measure:
        """Return the calibration slope, or the intercept with the slope held at 1."""
        if not forecast.totals.all():
            return Measure(undefined=ONE_CLASS)
        if not np.isfinite(forecast.log_odds).all():
            return Measure(undefined=CERTAIN)
        if slope and forecast.ranking.starts[-1] == 0:
            return Measure(undefined=CONSTANT)
        if slope:
            intercept, estimate = map(float, recalibration.calibration_line(forecast))
        else:
            intercept = estimate = float(recalibration.calibration_intercept(forecast))
        if np.isnan(estimate):
            return Measure(undefined=APART)
        influence, variance = recalibration.influence(
            forecast, intercept, estimate if slope else None
        )
        if not self.sample.is_simple:
            variance = self.sample.variance(forecast, influence)
        # In the sample the intercept is 0 but for rounding, which would print as 1e-17.
        return self._interval(round(estimate, 12) + 0.0, variance)

    def observed_expected(self, forecast: Forecast) -> Measure:
        """Return the events over the sum of the predictions."""
        risks = forecast.probabilities[1]
        expected = forecast.weights @ risks
        if not expected:
            return Measure(undefined=CERTAIN)
        ratio = float(forecast.totals[1] / expected)
        influence = (np.array([[0], [1]]) - ratio * risks) / expected
        variance = self.sample.variance(forecast, influence) if forecast.totals.all() else np.nan
        return self._on_log_scale(ratio, variance)

    def ici(self, forecast: Forecast) -> Measure:
        """Return the mean distance of the smooth curve from the diagonal.

        That is off by at most the curve's own mean distance from the truth, so the curve's mean
        standard error gives a cautious interval, even where the true index is 0.
        """
        if not forecast.totals.all():
            return Measure(undefined=ONE_CLASS)
        curve = smooth(forecast, self.sample.squares(forecast.weights), self.sample.count)
        risks, weights = map(forecast.ranking.sorted, (forecast.probabilities[1], forecast.weights))
        misses = np.abs(np.interp(risks, curve.predicted, curve.observed) - risks)
        error = np.interp(risks, curve.predicted, curve.errors) @ weights / weights.sum()
        variance = error**2 * self.sample.design_effect(forecast)
        return self._interval(misses @ weights / weights.sum(), variance, 0, 1)

    def pseudo_r2(self, forecast: Forecast, null: Forecast) -> dict[str, Measure]:
        """Return McFadden's and Nagelkerke's R², which are negative if the null model is better."""
        names = ("mcfadden_r2", "nagelkerke_r2")
        loss, base = forecast.mean(forecast.log_losses), null.mean(null.log_losses)
        if not base > 0 or np.count_nonzero(forecast.totals) < 2 or np.isinf(loss):
            return dict.fromkeys(names, Measure(undefined=CERTAIN if np.isinf(loss) else ONE_CLASS))
        own, other = forecast.log_losses - loss, null.log_losses - base
        share, kept, most = nagelkerke(loss, base), np.exp(2 * (loss - base)), -np.expm1(-2 * base)
        found = (
            (1 - loss / base, (other * (loss / base) - own) / base),
            (share, (other * (kept - share * (1 - most)) - own * kept) * (2 / most)),
        )
        total = forecast.totals.sum() ** 2
        return {
            name: self._interval(
                float(value), self.sample.variance(forecast, influence) / total, high=1
            )
            for name, (value, influence) in zip(names, found, strict=True)
        }

    def tjur(self, forecast: Forecast) -> Measure:
        """Return the events' mean prediction less that of the non-events."""
        if not forecast.totals.all():
            return Measure(undefined=ONE_CLASS)
        risks = forecast.probabilities[1]
        means = forecast.tallies @ risks / forecast.totals
        influence = (risks - means[:, None]) * ([-1, 1] / forecast.totals)[:, None]
        variance = self.sample.variance(forecast, influence) * (forecast.ranking.starts[-1] > 0)
        return self._interval(means[1] - means[0], variance, -1, 1)

    def spiegelhalter(self, forecast: Forecast) -> Measure:
        """Return Spiegelhalter's (1986) z: the Brier score against what calibration implies."""
        rest, risks = forecast.probabilities
        terms = np.array([-risks, rest]) * (rest - risks)
        variance = self.sample.squares(forecast.weights) @ ((rest - risks) ** 2 * rest * risks)
        if not variance > 1e-20 * forecast.totals.sum():
            return Measure(undefined="every prediction is 0, 1/2 or 1")
        if self.sample.sampling is not None:
            variance = self.sample.variance(forecast, terms - forecast.mean(terms))
        statistic = forecast.mean(terms) * forecast.totals.sum() / np.sqrt(variance)
        if not np.isfinite(statistic):
            return Measure(undefined="the clusters give no estimate of its variance")
        return Measure(float(statistic), p_value=float(two_sided_p(statistic, self.sample.df)))


def nagelkerke(loss: Array, null_loss: Array) -> Array:
    """Return Nagelkerke's R² from the mean log losses of a model and of the null model."""
    return np.asarray(np.expm1(2 * (loss - null_loss)) / np.expm1(-2 * null_loss))


def has_plain_null(fit: Fit) -> bool:
    """Whether the null model just predicts each class's share."""
    return has_constant(fit) and fit.recipe.roles.offset is None


def null_forecast(fit: Fit, forecast: Forecast, block: Block) -> Forecast:
    """Fit intercepts and offset alone to the rows being judged."""
    if has_plain_null(fit) or np.count_nonzero(forecast.totals) < 2:
        return forecast.shares()
    family, intercept = fit.recipe.outcome.family, has_constant(fit)
    if not intercept and block.offset is None:
        return Forecast(np.full((family.n_classes, 1), 1 / family.n_classes), forecast.tallies)
    if not forecast.totals.all():
        # The cutpoints around an absent class have no estimate.
        return Forecast(np.full((family.n_classes, 1), np.nan), forecast.tallies)
    block = replace(block, matrix=Matrix.of(np.ones((len(block), int(intercept)))))
    likelihood = Likelihood(family, MemorySource.of(block), Basis.identity(int(intercept)))
    run = fit_intercepts(likelihood, family.start(forecast.totals, int(intercept), intercept))
    linear = np.array([part.predictor(run.parameters) for part in family.predictors(block)])
    return Forecast(family.class_probabilities(block, linear), forecast.tallies)


def measure(
    fit: Fit, forecast: Forecast, sample: SamplingUnits, alpha: float
) -> dict[str, Measure]:
    """Return every measure that applies to this kind of model."""
    judge, parts = Judge(sample, alpha), questions(fit, forecast)
    binary = len(parts) == 1
    with np.errstate(all="ignore"), one_blas_thread():
        found = {"auc": judge.auc(forecast, list(parts.values()), fit.recipe.outcome.is_ordered)}
        if binary:
            found["average_precision"] = judge.average_precision(forecast)
        found["brier"] = judge.loss(forecast, forecast.squared_errors)
        found["log_loss"] = judge.loss(forecast, forecast.log_losses)
        for label, part in parts.items():
            if not binary:
                found[named("auc", label)] = judge.auc(part, [part])
            found[named("calibration_intercept", label)] = judge.calibration(part, slope=False)
            found[named("calibration_slope", label)] = judge.calibration(part, slope=True)
            found[named("observed_expected", label)] = judge.observed_expected(part)
            found[named("ici", label)] = judge.ici(part)
        found |= judge.pseudo_r2(forecast, null_forecast(fit, forecast, sample.block))
        if binary:
            found["tjur_r2"] = judge.tjur(forecast)
            found["spiegelhalter_z"] = judge.spiegelhalter(forecast)
    return found


def named(name: str, label: str) -> str:
    """Name a measure of one of several yes-or-no questions."""
    return f"{name}[{label}]" if label else name


def performance(fit: Fit, data: Any = None, alpha: float = 0.05) -> pd.DataFrame:
    """Tabulate the measures, and warn of any that these rows leave undefined."""
    check_alpha(alpha)
    found = measure(fit, *forecast_rows(fit, data, "performance()"), alpha)
    reasons: dict[str, list[str]] = {}
    for name, value in found.items():
        if value.undefined:
            reasons.setdefault(value.undefined, []).append(name)
    if reasons:
        causes = [f"{listing(names, 12, quote=False)}, as {why}" for why, names in reasons.items()]
        warn(f"Not defined here, so NaN: {'; '.join(causes)}.", InferenceWarning)
    table = pd.DataFrame(list(found.values()), pd.Index(list(found), name="measure"))
    in_sample = is_in_sample(fit, data)
    shared = [IN_SAMPLE if in_sample else "", "separated fit" if fit.estimate.cone else ""]
    own = {name: _remark(value) for name, value in found.items()}
    if in_sample:
        # The fit has all but forced Spiegelhalter's z to 0, so its test would have no power.
        table["p_value"] = np.nan
    if fit.recipe.roles.offset is not None:
        for name in ("mcfadden_r2", "nagelkerke_r2"):
            own[name] = f"the null model {null_model_note(fit)}; {own[name]}".removesuffix("; ")
    table["note"] = notes(fit, *([one] * len(own) for one in shared), own.values())
    table = table.drop(columns="undefined")
    table.attrs["in_sample"] = in_sample
    return table


def _remark(value: Measure) -> str:
    if value.undefined:
        return f"not defined: {value.undefined}"
    return NO_SPREAD if np.isnan(value.conf_low) and np.isnan(value.p_value) else ""


def spiegelhalter_test(fit: Fit, data: Any = None) -> TestResult:
    """Test calibration without bins. The statistic is the square of z."""
    forecast, sample = forecast_rows(fit, data, "Spiegelhalter's test")
    with np.errstate(all="ignore"):
        found = Judge(sample, 0.05).spiegelhalter(forecast)
    if found.undefined:
        raise NotDefinedError(
            f"Spiegelhalter's test is not defined here, as {found.undefined}. Read "
            "calibration_table() instead."
        )
    if is_in_sample(fit, data):
        return TestResult(
            found.estimate**2, 1, np.nan, f"Spiegelhalter ({IN_SAMPLE}; pass new data=)"
        )
    df = None if sample.sampling is None else sample.df
    return TestResult(found.estimate**2, 1, found.p_value, "Spiegelhalter", df)
