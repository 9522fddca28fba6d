"""How well the way of fitting would do on new rows: the bootstrap, and cross-validation."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.threads import calm_blas
from glmlogit.data.repeating import repeat
from glmlogit.data.resampling import Resampler, held_out_shares
from glmlogit.diagnostics.separation import need_finite
from glmlogit.errors import (
    InferenceWarning,
    NotDefinedError,
    OptionError,
    check_alpha,
    listing,
    warn,
)
from glmlogit.estimands.predictions import linear_predictors
from glmlogit.estimands.quantities import LOG
from glmlogit.estimators.fit import Fit, need, need_events
from glmlogit.estimators.pooling import completed_fits
from glmlogit.evaluation import performance, recalibration
from glmlogit.evaluation.forecast import Forecast, need_risks, questions
from glmlogit.evaluation.ranking import concordance
from glmlogit.evaluation.recalibration import slope_beside
from glmlogit.evaluation.refitting import (
    REASONS,
    SEPARATED,
    Refitter,
    check_count,
)
from glmlogit.evaluation.uncertainty import forecast_rows
from glmlogit.progress import progress

RESAMPLES, MAX_REFITS = 500, 1_000_000
# The optimism of one sample differs from the mean that refits estimate. Its standard deviation is
# taken as this share of it; docs/methods-prediction.md gives the basis.
UNSURE = 2 / 3
# R² has no lower bound, and one wild refit would otherwise outweigh all the others.
LOWEST_R2 = -1
# The spread of the optimism is measured without this share of the refits at either end.
TAIL = 0.1


def _auc(fit: Fit, forecast: Forecast, parts: Mapping[str, Forecast]) -> Array:
    ranked = [(part.ranking, part.tallies) for part in parts.values()]
    if fit.recipe.outcome.is_ordered:
        ranked = [(ranked[0][0], forecast.tallies)]
    return np.asarray(np.mean([concordance(*pair)[0] for pair in ranked], axis=0))


def point_measures(fit: Fit, forecast: Forecast) -> dict[str, Array]:
    """Return the measures that are validated, for a forecast or a stack of them."""
    parts = questions(fit, forecast)
    found = {
        "auc": _auc(fit, forecast, parts),
        "brier": forecast.mean(forecast.squared_errors),
        "log_loss": forecast.mean(forecast.log_losses),
    }
    for label, part in parts.items():
        intercept = recalibration.calibration_intercept(part)
        found[performance.named("calibration_intercept", label)] = intercept
        found[performance.named("calibration_slope", label)] = recalibration.calibration_line(part)[
            1
        ]
    if performance.has_plain_null(fit):
        null = forecast.shares()
        share = performance.nagelkerke(found["log_loss"], null.mean(null.log_losses))
        found["nagelkerke_r2"] = np.maximum(share, LOWEST_R2)
    return found


def _stacked(fit: Fit, forecast: Forecast) -> Array:
    return np.column_stack(list(point_measures(fit, forecast).values()))


def _bootstrap(refitter: Refitter, count: int, random: np.random.Generator) -> list[Array]:
    """Return the optimism of each refit: on its own sample, less on the original (Efron, 1983)."""
    draws, tallies = refitter.resampler.bootstrap(random), refitter.tallies[:, None]

    def optimism(refits: tuple[Array, Array, Array]) -> list[Array]:
        factors, usable, probabilities = refits
        if not usable.any():
            return []
        own = Forecast(probabilities[:, usable], tallies * factors[usable])
        original = Forecast(own.probabilities, np.broadcast_to(tallies, own.tallies.shape))
        return list(_stacked(refitter.fit, own) - _stacked(refitter.fit, original))

    stacks, total = refitter.refit(islice(draws, count)), -(-count // refitter.batch)
    return repeat(optimism, stacks, lambda parts: list(chain(*parts)), "Bootstrap", total)


def _cross(
    refitter: Refitter, folds: int, repeats: int, random: np.random.Generator
) -> list[Array]:
    """Return the measures of each repeat's out-of-fold predictions: pooled, but for the AUC.

    Holding out an event lowers its fold's predictions, so between folds ties would be broken
    against the outcome (Forman and Scholz, 2010). The AUC compares rows within a fold only.
    """
    fit = refitter.fit
    blocks, totals = [refitter.resampler.block], refitter.tallies.sum(axis=1)
    seeds = random.integers(2**63, size=repeats).tolist()
    draws = (held for seed in seeds for held in held_out_shares(blocks, totals, folds, seed))
    samples = (1 - next(draws) for _ in progress(range(folds * repeats), "Cross-validation"))
    found = []
    for _ in range(repeats):
        held = []
        for factors, usable, probabilities in refitter.refit(islice(samples, folds)):
            for fold in np.flatnonzero(usable & (factors < 1).any(axis=1)):
                rows = factors[fold] < 1
                tallies = refitter.tallies[:, rows] * (1 - factors[fold, rows])
                held.append(Forecast(probabilities[:, fold, rows], tallies))
        if held:
            pooled = Forecast.joined(held)
            within = pd.Series([float(_auc(fit, one, questions(fit, one))) for one in held])
            measures = point_measures(fit, pooled) | {"auc": within.mean()}
            found.append(np.column_stack(list(measures.values())))
    return found


class _Optimism(NamedTuple):
    """One dataset's `apparent` measures, their optimism in each refit, and what became of those."""

    apparent: performance.Measures
    draws: pd.DataFrame
    left_out: Counter[str]
    tamed: Counter[str]


def _optimism(refits: int, folds: int | None, seed: int | None, fit: Fit) -> _Optimism:
    """Validate a fit of one complete dataset."""
    resampler = Resampler.of(need(fit.dataset, "validate()"), "validate()")
    refitter, random = Refitter(fit, resampler, copies=folds is None), np.random.default_rng(seed)
    with calm_blas(len(fit.layout)), np.errstate(all="ignore"):
        forecast, sample = forecast_rows(fit, None, "validate()")
        names = list(point_measures(fit, forecast))
        apparent = performance.measure(fit, forecast, sample, names)
        if folds is None:
            draws = _bootstrap(refitter, refits, random)
        else:
            own = apparent.quantities
            held_out = _cross(refitter, folds, refits // folds, random)
            draws = [own.scale.back(own.values) - row for row in held_out]
    table = pd.DataFrame(np.vstack([np.zeros((0, len(names))), *draws]), columns=names)
    return _Optimism(apparent, table, refitter.left_out, refitter.tamed)


def validate(
    fit: Fit,
    bootstrap: int | None = None,
    folds: int | None = None,
    repeats: int = 1,
    seed: int | None = 0,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Tabulate the apparent measures, their optimism, and the corrected `estimate`.

    Each imputation is validated alone, with the same seed, and the figures are then pooled.
    """
    refits = _count_refits(bootstrap, folds, repeats, seed)
    check_alpha(alpha)
    need_risks(fit, "validate()")
    need_events(fit, "validate()")
    need(fit.dataset, "validate()").example.in_memory("validate()")
    need_finite(fit, "to validate")
    each = repeat(partial(_optimism, refits, folds, seed), completed_fits(fit), list)
    left_out = sum((own.left_out for own in each), Counter[str]())
    tamed, requested = sum(own.tamed[SEPARATED] for own in each), refits * len(each)
    account = _account(left_out, tamed, requested, "resamples" if folds is None else "folds")
    apparent = performance.measure_table(fit, alpha, [own.apparent for own in each])
    corrected = [_corrected(own, is_bootstrap=folds is None) for own in each]
    found = performance.measure_table(fit, alpha, corrected)
    table = found[performance.LIMITS].copy()
    table.insert(0, "apparent", apparent["estimate"])
    table.insert(1, "optimism", apparent["estimate"] - found["estimate"])
    used, separated = requested - left_out.total(), left_out[SEPARATED] + tamed
    draws = pd.concat([own.draws for own in each])
    gaps = _gaps(draws, "resamples" if folds is None else "repeats", apparent["undefined"])
    shared = [performance.pooling_note(len(each)), account]
    notes = [
        "; ".join(filter(None, (*shared, found["method"][name], gaps.get(name))))
        for name in table.index
    ]
    table = table.assign(resamples=used, separated=separated, note=notes)
    table.attrs = {reason: left_out[reason] for reason in REASONS} | {
        "method": "bootstrap" if folds is None else "cross-validation",
        "requested": requested,
        "used": used,
        "separated": separated,
        "seed": seed,
        "imputations": len(each),
    }
    return table


def factor_beside_offset(bootstrap: int, seed: int | None, fit: Fit) -> float:
    """Return the validated calibration slope of a logit fit's terms, with its offset held fixed."""
    resampler = Resampler.of(need(fit.dataset, "shrink()"), "shrink()")
    refitter, offset = Refitter(fit, resampler, copies=True), np.asarray(resampler.block.offset)
    samples, optimism = islice(resampler.bootstrap(np.random.default_rng(seed)), bootstrap), []
    tallies = refitter.tallies[:, None]
    with calm_blas(len(fit.layout)), np.errstate(all="ignore"):
        for factors, usable, chances in refitter.refit(samples):
            log_odds = np.log(chances[1, usable] / chances[0, usable])
            drawn = slope_beside(offset, log_odds, tallies * factors[usable])
            optimism += list(drawn - slope_beside(offset, log_odds, tallies))
        own = linear_predictors(fit.estimate, resampler.block).values
        return float(slope_beside(offset, own, tallies)[0] - np.nanmean(optimism))


def _count_refits(bootstrap: int | None, folds: int | None, repeats: int, seed: int | None) -> int:
    if getattr(bootstrap, "shape", None):
        raise OptionError(
            "validate() takes no data, because it resamples the rows of the fit. To judge the "
            "model on new rows, use performance(data)."
        )
    if folds is not None and bootstrap is not None:
        raise OptionError("Pass bootstrap= or folds=, not both.")
    if folds is None and repeats != 1:
        raise OptionError(
            "repeats= is only for cross-validation, with folds=. For more bootstrap resamples, "
            "raise bootstrap=."
        )
    given = {"bootstrap": (bootstrap, 1), "folds": (folds, 2), "seed": (seed, 0)}
    for name, (value, least) in (given | {"repeats": (repeats or 0, 1)}).items():
        if value is not None:
            check_count(name, value, least)
    refits = int(bootstrap or RESAMPLES) if folds is None else int(folds) * int(repeats)
    if refits > MAX_REFITS:
        raise OptionError(
            f"This validation needs {refits:,} refits, and the limit is {MAX_REFITS:,}. Lower "
            "bootstrap=, folds= or repeats=."
        )
    return refits


@np.errstate(all="ignore")
def _corrected(optimism: _Optimism, is_bootstrap: bool) -> performance.Measures:
    """Subtract the optimism from each measure, and widen its variance for that correction.

    The apparent variance is that of fixed predictions, and is too small for a model that was fitted
    to the same rows, so it is raised in proportion to the squared error out of sample. A
    bootstrap's draws also show how far the apparent figure strays from the true one, and the larger
    of the two variances serves.
    """
    brier, found = np.exp(optimism.apparent.by_name["brier"].value), {}
    means = optimism.draws.mean().to_dict()
    overfitting = np.fmax(1 - means["brier"] / brier, 1)
    for name, measure in optimism.apparent.by_name.items():
        scale, value = measure.scale, np.array(measure.value)
        estimate = float(scale.back(value) - means[name])
        variance = overfitting * measure.variance * scale.slope(value) ** 2
        draws = optimism.draws[name].to_numpy()
        if is_bootstrap and len(draws := draws[~np.isnan(draws)]) > 1:
            variance = np.maximum(variance, _central_variance(draws))
        variance = float(variance + (UNSURE * means[name]) ** 2)
        if scale is LOG:
            found[name] = performance.Measure.of_positive(max(estimate, 0), variance)
        else:
            found[name] = measure._replace(
                value=float(scale.back(np.array(estimate))), variance=variance
            )
    return optimism.apparent._replace(by_name=found)


def _central_variance(draws: Array) -> float:
    """Return the variance of the normal distribution that has the same central range.

    A refit that is nearly separated can have any log loss. With few events the plain variance is
    that of one or two such refits, and so depends on the seed more than on the data.
    """
    low, high = np.quantile(draws, [TAIL, 1 - TAIL])
    return float(((high - low) / (2 * special.ndtri(TAIL))) ** 2)


def _account(left_out: Counter[str], tamed: int, refits: int, kind: str) -> str:
    """Say what became of the resamples that gave no ordinary fit, and warn if any was left out."""
    lost = left_out.total()
    used = [f"{tamed:,} of the {kind} used were separated"] if tamed else []
    if not lost:
        return "".join(used)
    causes = [f"{n:,} {why}" for key, why in REASONS.items() if (n := left_out[key])]
    note = f"{lost:,} of {refits:,} {kind} left out: {listing(causes, quote=False)}"
    if lost == refits:
        raise NotDefinedError(
            f"Nothing is left to validate on; {note}. Merge rare levels, and try again."
        )
    warn(
        f"{note}. Such {kind} tend to be the most overfitted, so the optimism may be understated. "
        "To keep more of them, merge rare levels.",
        InferenceWarning,
    )
    return "; ".join([note, *used])


def _gaps(draws: pd.DataFrame, kind: str, undefined: pd.Series) -> dict[str, str]:
    """Say of each measure in how many usable resamples it was not defined."""
    gaps = {
        name: f"not defined: {undefined[name]}"
        if undefined[name]
        else f"not defined in {count:,} of {len(draws):,} {kind}"
        for name, count in draws.isna().sum().items()
        if count or undefined[name]
    }
    if "auc" in gaps and kind == "repeats" and not undefined["auc"]:
        gaps["auc"] += ", whose folds each lack a class; use fewer folds"
    if gaps:
        warn("; ".join(f"{name} is {gap}" for name, gap in gaps.items()) + ".", InferenceWarning)
    return gaps
