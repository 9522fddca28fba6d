"""Two exposures together: their joint effects, and interaction on both scales."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import dense
from glmlogit.estimands.averages import (
    Averages,
    Averaging,
    Averand,
    Totals,
    as_quantities,
    averages,
    set_to,
)
from glmlogit.estimands.contrasts import contrast_weights
from glmlogit.estimands.predictions import portable
from glmlogit.estimands.quantities import Quantities, combinations, status_of, with_references
from glmlogit.estimators.fit import Fit
from glmlogit.records.effects import Comparison, Predictor, Section


class JointPlan(NamedTuple):
    """The quantities of an interaction table, as combinations of the cells' log odds or log risks.

    Cells are in the order of the exposures' `reference_first` levels, the second varying fastest.
    """

    exposures: tuple[Predictor, Predictor]
    is_standardised: bool

    @property
    def cells(self) -> list[tuple[Hashable, Hashable]]:
        """The levels of both in each cell."""
        first, second = self.exposures
        return list(itertools.product(first.reference_first, second.reference_first))

    def ratios(self, fit: Fit) -> Quantities:
        """Evaluate four log ratios for every cell, one kind after another.

        They are against the joint reference; against the first exposure's reference; against the
        second's; and the ratio of ratios.
        """
        own, no_first, no_second, neither = self._corners()
        weights = np.vstack(
            [own - neither, own - no_first, own - no_second, own - no_first - no_second + neither]
        )
        return with_references(self._combined(fit, weights), np.asarray(~weights.any(axis=1)))

    def additive(self, fit: Fit) -> Quantities:
        """Evaluate RERI for every cell, and then AP, with the delta method's derivatives.

        RERI = R11 - R10 - R01 + 1 is the relative excess risk due to interaction, and AP = RERI/R11
        the proportion attributable to it (Hosmer and Lemeshow, 1992).
        """
        own, no_first, no_second, neither = self._corners()
        logs = self._combined(fit, own - neither)
        with np.errstate(all="ignore"):
            ratios = np.exp(logs.values)
            slopes = ratios[:, None] * dense(logs.jacobian)
            first, second = no_first.argmax(axis=1), no_second.argmax(axis=1)
            excess, excess_slopes = (
                ratios - ratios[first] - ratios[second] + 1,
                slopes - slopes[first] - slopes[second],
            )
            share = excess / ratios
            jacobian = np.vstack(
                [excess_slopes, (excess_slopes - share[:, None] * slopes) / ratios[:, None]]
            )
        finite = np.isfinite(logs.values)
        known = np.tile(finite & finite[first] & finite[second], 2)
        values = np.where(known, np.append(excess, share), np.nan)
        status = status_of(values, np.ones(len(values), bool), ~np.isfinite(jacobian).all(axis=1))
        return Quantities(
            pd.RangeIndex(len(values)), values, jacobian, status, variance=logs.variance
        )

    def _corners(self) -> Array:
        """Pick for each cell itself, and the cells with either or both exposures at reference."""
        width, places = len(self.exposures[1].reference_first), np.arange(len(self.cells))
        return np.asarray(
            np.eye(len(places))[[places, places % width, places - places % width, 0 * places],]
        )

    def _combined(self, fit: Fit, weights: Array) -> Quantities:
        first, second = self.exposures
        if not self.is_standardised:
            # From the joint reference to a cell: change the second exposure, and then the first.
            steps = (
                Section(
                    second,
                    tuple(
                        Comparison(((first, first.reference),), b, second.reference)
                        for _, b in self.cells
                    ),
                ),
                Section(
                    first,
                    tuple(Comparison(((second, b),), a, first.reference) for a, b in self.cells),
                ),
            )
            cells = sum(contrast_weights(fit, [step]) for step in steps)
            return combinations(fit.estimate, weights @ cells, pd.RangeIndex(len(weights)))
        averands: list[Averand] = [
            partial(set_to, ((first, a), (second, b))) for a, b in self.cells
        ]
        with np.errstate(all="ignore"):
            totals, variance = averages(
                fit, Averaging(fit.recipe, portable(fit.estimate), {}), averands
            )
            logs = [one.as_risks().log() for one in totals]
            zero = Totals(*(np.zeros_like(part) for part in logs[0]))
            found = [zero] * len(weights)
            for row, cell in np.argwhere(weights):
                found[row] = found[row].plus(logs[cell], weights[row, cell])
        # The joint reference against itself is zero, with no uncertainty.
        quantities = as_quantities(fit, Averages(found, variance))
        return replace(
            quantities,
            jacobian=np.where(weights.any(axis=1, keepdims=True), dense(quantities.jacobian), 0),
        )
