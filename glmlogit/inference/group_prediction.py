"""Predictions of a fit with random effects: within a known group, or averaged over groups."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.reading.dtypes import read_labels
from glmlogit.data.reading.frames import Frame, collected
from glmlogit.data.recipe import Rows
from glmlogit.data.roles import Roles
from glmlogit.engine.basis import to_working
from glmlogit.errors import (
    InferenceWarning,
    check_alpha,
    check_choice,
    counted,
    warn,
)
from glmlogit.estimands.predictions import Predicted, linear_predictors, risks
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.quadrature import effect_columns
from glmlogit.inference.prediction import INTERVAL, over_rows, read_new
from glmlogit.inference.random_effects import mixed_family
from glmlogit.variance.model import critical_value

KNOWN, AVERAGED = "in its group", "averaged over groups"


def _rows(fit: Fit, data: Any, average: bool) -> tuple[Rows, Block]:
    """Return rows whose `clusters` are their groups' places among the fit's, or -1."""
    if data is None:
        rows, block = need(fit.dataset, "Predicting without data=").in_memory("This prediction")
        assert block.clusters is not None
        places = np.unique(block.clusters, return_inverse=True)[1]
        return rows, replace(
            block, clusters=places if fit.groups and not average else np.full(len(block), -1)
        )
    data = collected(data)
    rows, frame, name = read_new(fit, data), Frame(data), fit.recipe.roles.cluster or ""
    places = np.full(rows.columns.n_rows, -1)
    if name in frame.names and not average:
        column = read_labels(name, frame.read([], Roles(cluster=name))[0][name])
        known = {label: k for k, label in enumerate(fit.groups.ids)} if fit.groups else {}
        places = np.array([*(known.get(level, -1) for level in column.levels or ()), -1])[
            column.values
        ]
        places = places if rows.positions is None else places[rows.positions]
        if new := np.count_nonzero(places < 0):
            warn(
                f"The fit has no effect for the {name} of {counted(new, 'row')}, so those "
                f"predictions are {AVERAGED}. Pass average=True to ask for that in every row.",
                InferenceWarning,
            )
    return rows, replace(fit.recipe.predictors(rows.columns), clusters=places)


def _predicted(fit: Fit, alpha: float | None, block: Block) -> Predicted:
    """Return the log-odds and, for an `alpha`, their errors and critical values."""
    estimate, family, variance = fit.estimate, mixed_family(fit, "This"), need(fit.variance, "This")
    assert block.clusters is not None
    linear, found = linear_predictors(estimate, block), np.full((3, len(block)), np.nan)
    for rows in filter(
        len, (np.flatnonzero(block.clusters < 0), np.flatnonzero(block.clusters >= 0))
    ):
        part, places = block.take(rows), block.clusters[rows]
        if places[0] < 0:
            risk = next(risks(estimate, part, linear.values[:, rows]))
            values, jacobian, own = risk.values, risk.jacobian, np.zeros(len(rows))
        else:
            groups, working = (
                need(fit.groups, "This"),
                to_working(family, estimate.coordinates.basis, part),
            )
            columns = effect_columns(working)
            values = linear.values[0, rows] + np.einsum("an,na->n", columns, groups.effects[places])
            moves = np.einsum("an,nap->np", columns, groups.jacobians[places])
            jacobian = Matrix.of(family.predictors(working)[0].matrix.to_array() + moves)
            own = np.einsum("an,nab,bn->n", columns, groups.covariances[places], columns)
        found[0, rows] = values
        if alpha is not None:
            found[1, rows] = np.where(
                np.isfinite(values), np.sqrt(variance.errors(jacobian) ** 2 + own), np.nan
            )
            found[2, rows] = critical_value(alpha, variance.degrees_of_freedom(jacobian))
    return linear._replace(values=found)


def _over_rows(
    fit: Fit, data: Any, alpha: float | None, average: bool
) -> tuple[Rows, Array, Array]:
    """Return the rows, what is `_predicted` for them, and 1 for each whose group is known."""
    rows, block = _rows(fit, data, average)
    assert block.clusters is not None
    found = (
        over_rows(fit, rows, partial(_predicted, fit, alpha), block)
        if len(block)
        else np.zeros((3, 0))
    )
    return rows, rows.spread(found), rows.spread((block.clusters >= 0) * 1.0)


def predict(fit: Fit, data: Any, scale: str, average: bool) -> pd.Series:
    """Return probabilities or log-odds, under a name that says which kind they are."""
    check_choice("scale", scale, ("probability", "logit"))
    rows, (log_odds, _, _), known = _over_rows(fit, data, None, average)
    kind = (
        AVERAGED
        if not (known == 1).any()
        else f"{KNOWN}, or else {AVERAGED}"
        if (known == 0).any()
        else KNOWN
    )
    return pd.Series(
        log_odds if scale == "logit" else special.expit(log_odds),
        rows.index.copy(),
        name=f"{scale} {kind}",
    )


def predict_interval(fit: Fit, data: Any, alpha: float, average: bool) -> pd.DataFrame:
    """Return probabilities with intervals, and a `note` of each one's kind."""
    check_alpha(alpha)
    rows, (log_odds, errors, critical), known = _over_rows(fit, data, alpha, average)
    risk, low, high = special.expit(
        [log_odds, log_odds - critical * errors, log_odds + critical * errors]
    )
    table = pd.DataFrame(
        dict(zip(INTERVAL, (risk, errors * risk * (1 - risk), low, high), strict=True)),
        rows.index.copy(),
    )
    return table.assign(note=np.select([known == 1, known == 0], [KNOWN, AVERAGED], ""))
