"""Predictions for the rows of the fit or for new ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.partitioned import is_dask, map_frame
from glmlogit.blocks.threads import in_order
from glmlogit.data.dask.partitions import select_columns
from glmlogit.data.recipe import Rows
from glmlogit.engine.basis import to_working
from glmlogit.engine.estimate import Estimate, divergence
from glmlogit.errors import (
    InferenceWarning,
    NotDefinedError,
    OptionError,
    check_choice,
    check_fraction,
    counted,
    warn,
)
from glmlogit.inference.fitted import Fit, estimable

# Cells of design that are built at once.
CELLS = 2**19


class Predicted(NamedTuple):
    """Values with the rows on their last axis, and how many rows the data cannot estimate."""

    values: Array
    aliased: int


def linear_predictors(estimate: Estimate, block: Block, *, comparable: bool = True) -> Predicted:
    """Return a block's predictors: ±inf or NaN under separation, and NaN if not estimable.

    They are fit for `Family.probabilities` if `comparable`, and otherwise on the logit scale.
    """
    family, cone = estimate.family, estimate.cone
    own = family.predictors(family.prepare(block))
    if cone is None:
        values = np.array([predictor.predictor(estimate.finite) for predictor in own])
    else:
        working = to_working(family, estimate.coordinates.basis, block)
        moved = family.predictors(working, cone.direction if comparable else None)
        values = np.array(
            [p.predictor(estimate.working) + divergence(cone, p.matrix) for p in moved]
        )
    if not estimate.coordinates.aliased.any():
        return Predicted(values, 0)
    known = np.array([estimable(estimate, predictor.matrix) for predictor in own])
    return Predicted(np.where(known, values, np.nan), int(np.count_nonzero(~known.all(axis=0))))


def probabilities(estimate: Estimate, block: Block) -> Predicted:
    """Return a block's probabilities, a row for each class that the family predicts."""
    linear = linear_predictors(estimate, block)
    return linear._replace(values=estimate.family.probabilities(block, linear.values))


def intervals(fit: Fit, critical: float, block: Block) -> Predicted:
    """Return probability, standard error and limits by class, from the logit's delta method."""
    estimate, covariance = fit.estimate, fit.need_covariance("A prediction interval")
    linear = linear_predictors(estimate, block)
    estimates = estimate.family.probabilities(block, linear.values)
    # At the limit the delta method would give an interval of no width.
    finite = np.where(np.isfinite(linear.values).all(axis=0), linear.values, np.nan)
    working, table = to_working(estimate.family, estimate.coordinates.basis, block), []
    for risk, (logit, gradient) in zip(
        estimates, estimate.family.log_odds(working, finite), strict=True
    ):
        error = covariance.errors(gradient)
        limits = expit(logit - critical * error), expit(logit + critical * error)
        table += [risk, error * expit(logit) * expit(-logit), *limits]
    return linear._replace(values=np.array(table))


def over_rows(
    fit: Fit, rows: Rows, compute: Callable[[Block], Predicted], block: Block | None = None
) -> Array:
    """Compute block by block, building the design only a block at a time unless it is given."""
    columns, recipe = rows.columns, fit.recipe
    size = max(1024, CELLS // min(len(fit.layout), 64))
    if block is None and recipe.roles.groups is not None:
        block = recipe.predictors(columns)
    if block is None:
        cuts = range(0, columns.n_rows, size)
        pieces: list[Any] = [columns.take(slice(start, start + size)) for start in cuts]
    else:
        pieces = block.split(size)

    def visit(piece: Any) -> Predicted:
        with np.errstate(all="ignore"):
            return compute(recipe.predictors(piece) if block is None else piece)

    found = list(in_order(visit, pieces))
    values = np.concatenate([part.values for part in found], axis=-1)
    explain_gaps(int(np.isnan(values[0]).sum()), sum(part.aliased for part in found))
    return values


def explain_gaps(gaps: int, aliased: int) -> None:
    """Warn of predictions that are NaN although their rows are complete."""
    if aliased:
        warn(
            f"The prediction is NaN in {counted(aliased, 'row')}: the fitted data cannot estimate "
            "it, since it depends on an aliased column, such as an empty cell of an interaction.",
            InferenceWarning,
        )
    if gaps > aliased:
        warn(
            f"The prediction is NaN in {counted(gaps - aliased, 'row')}: under separation it "
            "differs between the separating directions, so the data do not determine it.",
            InferenceWarning,
        )


def portable(estimate: Estimate) -> Estimate:
    """Return a fit that workers can predict with, which must not itself read a Dask frame."""
    if estimate.cone is not None and not estimate.cone.rows.in_memory:
        raise NotDefinedError(
            "Too many distinct rows are separated to predict from their limit on Dask. Use "
            "fit(method='firth') or fit_regularized()."
        )
    return estimate


def wherever(analysis: Callable[..., Any], fit: Fit, data: Any, *options: Any) -> Any:
    """Apply a row-by-row analysis at once or, if the rows are a Dask frame's, lazily."""
    lazily = fit.dataset.lazily if data is None and fit.dataset else None
    if lazily is None and not is_dask(data):
        return analysis(fit, data, *options)
    variables, roles = fit.recipe.reads()
    bare = replace(fit, estimate=portable(fit.estimate), dataset=None, solution=None)
    names = (*variables, *roles.named.values())
    function = partial(_with_options, analysis, bare, options)
    empty = function(pd.DataFrame(columns=list(dict.fromkeys(names)), dtype=float))
    if lazily is not None:
        return lazily(function, empty)
    return map_frame(select_columns(data, names, roles.groups), function, empty)


def _with_options(
    analysis: Callable[..., Any], fit: Fit, options: tuple[Any, ...], data: pd.DataFrame
) -> Any:
    return analysis(fit, data, *options)


def _frame(
    fit: Fit, data: Any, compute: Callable[[Block], Predicted], labels: pd.Index
) -> pd.DataFrame:
    if data is None:
        rows, block = fit.need_data("Predicting without data=").in_memory("This prediction")
    else:
        rows, block = fit.recipe.read(data), None
    values = np.zeros((len(labels), 0))
    if rows.columns.n_rows:
        values = over_rows(fit, rows, compute, block)
    return pd.DataFrame(rows.spread(values).T, rows.index.copy(), labels, copy=False)


def predict(fit: Fit, data: Any = None, scale: str = "probability") -> pd.DataFrame:
    """Return a column of probabilities for each predicted class, or of log-odds."""
    return wherever(_predict, fit, data, scale)


def _predict(fit: Fit, data: Any, scale: str) -> pd.DataFrame:
    check_choice("scale", scale, ("probability", "logit"))
    outcome = fit.recipe.outcome
    if scale == "logit":
        compute = partial(linear_predictors, fit.estimate, comparable=False)
        return _frame(fit, data, compute, pd.Index(outcome.predictor_names, name=outcome.name))
    labels = pd.Index(outcome.predicted, name=outcome.name)
    return _frame(fit, data, partial(probabilities, fit.estimate), labels)


def predict_one(fit: Fit, data: Any = None, scale: str = "probability") -> pd.Series:
    """Return the prediction of a model that has only one."""
    return predict(fit, data, scale).iloc[:, 0].rename(scale)


def predict_interval(fit: Fit, data: Any = None, alpha: float = 0.05) -> pd.DataFrame:
    """Return probabilities with intervals; with several classes, under a heading for each."""
    return wherever(_predict_interval, fit, data, alpha)


def _predict_interval(fit: Fit, data: Any, alpha: float) -> pd.DataFrame:
    check_fraction("alpha", alpha)
    critical = fit.need_covariance("A prediction interval").critical(alpha)
    outcome, names = fit.recipe.outcome, ["estimate", "std_error", "conf_low", "conf_high"]
    labels = pd.Index(names)
    if len(outcome.predicted) > 1:
        codes = np.divmod(np.arange(len(names) * len(outcome.predicted)), len(names))
        labels = pd.MultiIndex([outcome.predicted, names], codes, names=[outcome.name, None])
    return _frame(fit, data, partial(intervals, fit, critical), labels)


def classify(fit: Fit, data: Any = None, threshold: float | None = None) -> pd.Series:
    """Return the event where p ≥ threshold or, without one, the likeliest class."""
    return wherever(_classify, fit, data, threshold)


def _classify(fit: Fit, data: Any, threshold: float | None) -> pd.Series:
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise OptionError(f"threshold= must be a probability from 0 to 1, not {threshold!r}.")
    outcome, frame = fit.recipe.outcome, _predict(fit, data, "probability")
    values = frame.to_numpy()
    codes = values.argmax(axis=1) if threshold is None else (values[:, 0] >= threshold) * 1
    labels = pd.Series(outcome.levels, name=outcome.name).take(codes).set_axis(frame.index)
    return labels.where(~np.isnan(values).any(axis=1))
