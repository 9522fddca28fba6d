"""Discrimination, calibration and overall accuracy, with intervals."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import MemorySource
from glmlogit.blocks.threads import by_column, one_blas_thread
from glmlogit.data.repeating import mean_of
from glmlogit.engine.basis import Basis
from glmlogit.engine.estimate import fit_intercepts
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import (
    InferenceWarning,
    NotDefinedError,
    check_alpha,
    check_choice,
    listing,
    warn,
)
from glmlogit.estimands.quantities import (
    IDENTITY,
    LOG,
    LOG_ODDS,
    Quantities,
    Scale,
    pool,
    statistics,
)
from glmlogit.estimators.fit import Fit
from glmlogit.evaluation import recalibration
from glmlogit.evaluation.forecast import Forecast, need_risks, questions
from glmlogit.evaluation.ranking import average_precision, concordance
from glmlogit.evaluation.scored import is_in_sample, over_frames
from glmlogit.evaluation.smoothing import smooth
from glmlogit.evaluation.uncertainty import SamplingUnits, forecast_rows
from glmlogit.inference.statistics import has_constant, null_model_note
from glmlogit.inference.tabulation import infer, notes
from glmlogit.records.findings import TestResult
from glmlogit.records.status import BIAS_REDUCED, IN_SAMPLE, NEWCOMBE

ONE_CLASS = "the rows have only one class, or lack one"
CONSTANT = "the predictions are constant"
CERTAIN = "some predictions are exactly 0 or 1"
APART = "the predictions separate the classes"
NO_SPREAD = "no interval, since these rows give no estimate of its variance"


SHARE, SIGNED_SHARE, AT_MOST_ONE = Scale.within(0, 1), Scale.within(-1, 1), Scale.within(-np.inf, 1)
# This measure is a test: its estimate is shown over its standard error, and has no interval.
Z = "spiegelhalter_z"
# An AUC gets Newcombe's interval where the smaller class times 1 - AUC is under this, as a
# proportion needs Wilson's where under five events are expected.
FEW_MISPLACED = 5
LIMITS = ["estimate", "conf_low", "conf_high"]


class Measure(NamedTuple):
    """A value on the `scale` where it is near normal, and its variance there.

    A value of NaN has the reason why it is `undefined`. A variance of NaN means no interval. An
    AUC has the effective `sizes` of its two classes, unless it must keep DeLong's interval.
    """

    value: float = np.nan
    variance: float = np.nan
    scale: Scale = IDENTITY
    undefined: str = ""
    sizes: tuple[float, float] = (np.nan, np.nan)

    @property
    def is_sparse(self) -> bool:
        """Whether this is an AUC that has too few rows out of order for DeLong's interval."""
        return bool(np.min(self.sizes) * min(self.value, 1 - self.value) < FEW_MISPLACED)

    @classmethod
    def of(cls, value: float, variance: float, scale: Scale = IDENTITY) -> Measure:
        """Drop a variance of zero, as of an AUC of 1, which would claim certainty."""
        is_known = variance > 1e-24 * value**2 + 1e-300
        return cls(float(value), variance if is_known else np.nan, scale)

    @classmethod
    def of_positive(cls, estimate: float, variance: float) -> Measure:
        """Move an estimate and its variance to the log scale."""
        relative = cls.of(1, float(np.divide(variance, estimate**2))).variance
        return cls(float(np.log(estimate)), relative, LOG)


class Measures(NamedTuple):
    """Some measures of one sample, by name."""

    by_name: Mapping[str, Measure]
    sample: SamplingUnits

    @property
    def quantities(self) -> Quantities:
        """The measures on their own scales, with the degrees of freedom of the design."""
        values, variances, scales, reasons, _ = zip(*self.by_name.values(), strict=True)
        index, df = pd.Index(list(self.by_name), name="measure"), self.sample.df
        found = statistics(index, np.array(values), np.array(variances), df, Scale.by_row(scales))
        return replace(found, status=np.array(reasons, object))


def measure_table(fit: Fit, alpha: float, imputations: Sequence[Measures]) -> pd.DataFrame:
    """Pool the measures of one or more imputations, and give them limits and p-values.

    The column `undefined` says why any estimate is NaN, and `method` names any departure from
    the usual interval.
    """
    each = [measures.quantities for measures in imputations]
    pooled = pool(each, imputations[0].sample.residual_df)
    by_measure = list(zip(*(one.by_name.values() for one in imputations), strict=True))
    is_scored = np.array([any(one.is_sparse for one in own) for own in by_measure])
    if is_scored.any():
        sizes = np.mean([[one.sizes for one in own] for own in by_measure], axis=1)
        sizes[~is_scored] = np.nan
        pooled = replace(pooled, score_variance=partial(auc_variance, *sizes.T))
    columns = infer(fit, pooled, alpha)
    is_reduced = any(one.sample.design and one.sample.design.leverages for one in imputations)
    methods = ([NEWCOMBE] * int(scored) + [BIAS_REDUCED] * is_reduced for scored in is_scored)
    columns["method"] = np.array(list(map("; ".join, methods)), object)
    if (at_end := np.isinf(pooled.values)).any():
        # At the end of its range in one imputation, a measure has no mean on its own scale.
        plain_means = mean_of([own.scale.back(own.values) for own in each])
        columns["estimate"] = np.where(at_end, plain_means, columns["estimate"])
    return pd.DataFrame(columns | {"undefined": pooled.status}, pooled.index)


def auc_variance(others: Array, events: Array, auc: Array) -> Array:
    """Return Hanley and McNeil's variance at a true AUC, in Newcombe's (2006) symmetric form."""
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return np.asarray(auc * (1 - auc) * (1 + ((others + events) / 2 - 1) * shape) / others / events)


@dataclass(frozen=True)
class Judge:
    """The measures of forecasts of one sample. Their variances treat the predictions as fixed."""

    sample: SamplingUnits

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
        area = Measure.of(float(estimate), variance, SHARE)
        if len(forecast.totals) > 2 or not self.sample.small_sample:
            return area
        if np.isnan(variance) or forecast.ranking.starts[-1] == 0:
            return area
        # A score interval needs no variance from the rows, and so serves an AUC of 1 too.
        others, events = forecast.totals**2 / self.sample.squares(forecast.tallies).sum(axis=1)
        scored = Measure(float(estimate), max(variance, 0), SHARE, sizes=(others, events))
        return scored if scored.is_sparse or variance > 0 else area

    def average_precision(self, forecast: Forecast) -> Measure:
        """Return the average precision, with an interval formed on the logit scale."""
        if not forecast.totals.all():
            return Measure(undefined=ONE_CLASS)
        mean, influence = average_precision(forecast.ranking, forecast.tallies)
        if mean > 1 - 1e-12:
            return Measure(np.inf, scale=LOG_ODDS)
        variance = self.sample.variance(forecast, forecast.ranking.unsorted(influence))
        return Measure.of(special.logit(mean), variance / (mean * (1 - mean)) ** 2, LOG_ODDS)

    def loss(self, forecast: Forecast, losses: Array) -> Measure:
        """Return a mean loss, with an interval formed on the log scale."""
        mean = float(forecast.mean(losses))
        variance = self.sample.variance(forecast, (losses - mean) / forecast.totals.sum())
        return Measure.of_positive(mean, variance)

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
        coefficient = recalibration.Coefficient.of(forecast, intercept, estimate if slope else None)
        variance = coefficient.model_variance
        if not self.sample.is_simple:
            variance = self.sample.variance(forecast, coefficient.influence())
        # In the sample the intercept is 0 but for rounding, which would print as 1e-17.
        return Measure.of(round(estimate, 12) + 0.0, variance)

    def observed_expected(self, forecast: Forecast) -> Measure:
        """Return the events over the sum of the predictions."""
        risks = forecast.probabilities[1]
        expected = forecast.weights @ risks
        if not expected:
            return Measure(undefined=CERTAIN)
        ratio = float(forecast.totals[1] / expected)
        influence = (np.array([[0], [1]]) - ratio * risks) / expected
        variance = self.sample.variance(forecast, influence) if forecast.totals.all() else np.nan
        return Measure.of_positive(ratio, variance)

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
        return Measure.of(misses @ weights / weights.sum(), variance, SHARE)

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
            name: Measure.of(
                float(value), self.sample.variance(forecast, influence) / total, AT_MOST_ONE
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
        return Measure.of(means[1] - means[0], variance, SIGNED_SHARE)

    def spiegelhalter(self, forecast: Forecast) -> Measure:
        """Return the Brier score less what calibration implies (Spiegelhalter, 1986)."""
        rest, risks = forecast.probabilities
        terms = np.array([-risks, rest]) * (rest - risks)
        variance = self.sample.squares(forecast.weights) @ ((rest - risks) ** 2 * rest * risks)
        if not variance > 1e-20 * forecast.totals.sum():
            return Measure(undefined="every prediction is 0, 1/2 or 1")
        if self.sample.sampling is not None:
            variance = self.sample.variance(forecast, terms - forecast.mean(terms))
        if not variance > 0:
            return Measure(undefined="the clusters give no estimate of its variance")
        return Measure(float(forecast.mean(terms)), variance / forecast.totals.sum() ** 2)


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
    fit: Fit, forecast: Forecast, sample: SamplingUnits, only: Sequence[str] = ()
) -> Measures:
    """Return every measure that applies to this kind of model, or `only` some of them."""
    judge, parts = Judge(sample), questions(fit, forecast)
    binary = len(parts) == 1

    def ranked(part: Forecast) -> Forecast:
        # Weights and a design go by the rows' own order.
        return part.in_order if sample.is_simple else part

    def auc(part: Forecast) -> Measure:
        return judge.auc(ranked(part), [ranked(part)])

    overall = partial(judge.auc, forecast, list(parts.values()), fit.recipe.outcome.is_ordered)
    tasks: dict[str, Callable[[], Any]] = {"auc": partial(auc, forecast) if binary else overall}
    if binary:
        tasks["average_precision"] = lambda: judge.average_precision(ranked(forecast))
    tasks["brier"] = lambda: judge.loss(forecast, forecast.squared_errors)
    tasks["log_loss"] = lambda: judge.loss(forecast, forecast.log_losses)
    for label, part in parts.items():
        if not binary:
            tasks[named("auc", label)] = partial(auc, part)
        for name, slope in (("calibration_intercept", False), ("calibration_slope", True)):
            tasks[named(name, label)] = partial(judge.calibration, part, slope=slope)
        tasks[named("observed_expected", label)] = partial(judge.observed_expected, part)
        tasks[named("ici", label)] = partial(lambda own: judge.ici(ranked(own)), part)
    tasks["r2"] = lambda: judge.pseudo_r2(forecast, null_forecast(fit, forecast, sample.block))
    if binary:
        tasks |= {
            "tjur_r2": partial(judge.tjur, forecast),
            Z: partial(judge.spiegelhalter, forecast),
        }
    # One task gives every kind of R².
    wanted = {name: task for name, task in tasks.items() if not only or name in (*only, "r2")}
    found = _completed(wanted, len(sample.block))
    return Measures({name: found[name] for name in only or found}, sample)


def _completed(tasks: Mapping[str, Callable[[], Any]], rows: int) -> dict[str, Measure]:
    """Run tasks that each give a measure or several by name, on threads if the rows are many."""
    # The first task sorts the rows. While it does, other threads take those that need no order.
    names = sorted(tasks, key=lambda name: name.startswith(("average_precision", "ici")))
    with one_blas_thread():
        done = by_column(
            lambda name: np.errstate(all="ignore")(tasks[name])(), names, rows, "Measuring", most=4
        )
    by_name, found = dict(zip(names, done, strict=True)), dict[str, Measure]()
    for name in tasks:
        found |= own if isinstance(own := by_name[name], dict) else {name: own}
    return found


def named(name: str, label: str) -> str:
    """Name a measure of one of several yes-or-no questions."""
    return f"{name}[{label}]" if label else name


def pooling_note(m: int) -> str:
    """Say that figures were pooled, if they were."""
    return f"pooled over {m} imputations" if m > 1 else ""


def _measure_rows(small_sample: bool, fit: Fit, data: Any) -> Measures:
    forecast, sample = forecast_rows(fit, data, "performance()")
    return measure(fit, forecast, replace(sample, small_sample=small_sample))


def performance(
    fit: Fit, data: Any = None, alpha: float = 0.05, small_sample: bool = True
) -> pd.DataFrame:
    """Tabulate the measures, and warn of any that these rows leave undefined."""
    check_alpha(alpha)
    check_choice("small_sample", small_sample, (True, False))
    imputations = over_frames(partial(_measure_rows, small_sample), fit, data, list)
    found, in_sample = measure_table(fit, alpha, imputations), is_in_sample(fit, data)
    columns = {name: found[name].to_numpy(copy=True) for name in (*LIMITS, "p_value")}
    remarks = _remarks(fit, found)
    if (is_test := found.index == Z).any():
        columns["estimate"][is_test] = found["statistic"][Z]
        columns["conf_low"][is_test] = columns["conf_high"][is_test] = np.nan
    # The fit has all but forced z to 0 in its own rows, so there its test would have no power.
    columns["p_value"][~is_test | in_sample] = np.nan
    shared = [IN_SAMPLE * in_sample, "separated fit" if fit.estimate.cone else ""]
    shared.append(pooling_note(len(imputations)))
    note = notes(fit, *([remark] * len(found) for remark in shared), found["method"], remarks)
    table = pd.DataFrame({**columns, "note": note}, found.index)
    table.attrs = {"in_sample": in_sample, "imputations": len(imputations)}
    return table


def _remarks(fit: Fit, found: pd.DataFrame) -> list[str]:
    """Return a remark on each measure, and warn of those that are not defined."""
    remarks, reasons = {}, dict[str, list[str]]()
    for name, why, low in zip(found.index, found["undefined"], found["conf_low"], strict=True):
        remarks[name] = f"not defined: {why}" if why else NO_SPREAD if np.isnan(low) else ""
        if why:
            reasons.setdefault(why, []).append(name)
    if reasons:
        causes = [
            f"{listing(names, 12, quote=False)}, because {why}" for why, names in reasons.items()
        ]
        warn(
            f"These measures are not defined here, and are NaN: {'; '.join(causes)}.",
            InferenceWarning,
        )
    if fit.recipe.roles.offset is not None:
        for name in ("mcfadden_r2", "nagelkerke_r2"):
            null = f"the null model {null_model_note(fit)}"
            remarks[name] = f"{null}; {remarks[name]}".removesuffix("; ")
    return list(remarks.values())


def _spiegelhalter(fit: Fit, data: Any) -> Measures:
    forecast, sample = forecast_rows(fit, data, "Spiegelhalter's test")
    with np.errstate(all="ignore"):
        return Measures({Z: Judge(sample).spiegelhalter(forecast)}, sample)


def spiegelhalter_test(fit: Fit, data: Any = None) -> TestResult:
    """Test calibration without bins. The statistic is the square of z."""
    need_risks(fit, "Spiegelhalter's test", binary=True)
    found = over_frames(_spiegelhalter, fit, data, partial(measure_table, fit, 0.05)).loc[Z]
    if found["undefined"]:
        raise NotDefinedError(
            f"Spiegelhalter's test is not defined here, because {found['undefined']}. Read "
            "calibration_table() instead."
        )
    statistic = float(found["statistic"] ** 2)
    if is_in_sample(fit, data):
        return TestResult(statistic, 1, np.nan, f"Spiegelhalter ({IN_SAMPLE}; pass new data=)")
    df = None if np.isinf(found["df"]) else float(found["df"])
    return TestResult(statistic, 1, float(found["p_value"]), "Spiegelhalter", df)
