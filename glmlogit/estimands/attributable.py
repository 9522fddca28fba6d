"""The share of events that an exposure accounts for (Greenland and Drescher, 1993)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, overlay
from glmlogit.data.columns import Columns
from glmlogit.estimands.averages import (
    Averages,
    Averaging,
    Changed,
    Totals,
    as_quantities,
    set_to,
    unit_scores,
)
from glmlogit.estimands.predictions import portable, probabilities
from glmlogit.estimands.quantities import Quantities, Scale
from glmlogit.estimators.fit import Fit
from glmlogit.estimators.sampled import with_sampled_rows
from glmlogit.estimators.weighting import WeightedFit
from glmlogit.families.base import Scores
from glmlogit.records.effects import Setting

# The fraction is 1 - exp(-v), where v is the logarithm of the events now over those that would be.
FRACTION = Scale(lambda values: -np.expm1(-values), lambda values: np.exp(-values))


@dataclass(frozen=True)
class Events:
    """Counts events twice: as they are, and as they would be with a predictor at one `setting`.

    In a cohort both are sums of risks. If the count is `by_cases`, each case would be one over its
    own odds ratio (Bruzzi and others, 1985), which needs no risks. Events that are `observed` are
    counted, and not predicted.
    """

    averaging: Averaging
    setting: Setting
    by_cases: bool
    observed: bool

    def _changed(self, piece: tuple[Columns, Block]) -> Block:
        return set_to(self.setting, self.averaging.recipe, *piece)[0].block

    def by_row(self, piece: tuple[Columns, Block]) -> Array:
        """Return both counts for each row, at a weight of 1."""
        estimate, block, changed = self.averaging.estimate, piece[1], self._changed(piece)
        if self.by_cases:
            shift = changed.predictor(estimate.finite) - block.predictor(estimate.finite)
            counts = [block.response, block.response * np.exp(shift)]
        else:
            now = block.response if self.observed else probabilities(estimate, block).values[0]
            counts = [now, probabilities(estimate, changed).values[0]]
        return np.asarray(np.nan_to_num(counts) * self.averaging.members(piece[0]))

    def totals(self, piece: tuple[Columns, Block]) -> tuple[Totals, Totals]:
        """Sum both, with their gradients."""
        estimate, block, changed = self.averaging.estimate, piece[1], self._changed(piece)
        weights = self.averaging.weights(piece)
        counted = Totals(
            weights @ block.response[:, None],
            np.zeros((1, 1, len(estimate.working))),
            np.zeros(1),
            np.array(0),
        )
        if not self.by_cases:
            now, then = (
                self.averaging.summed([Changed(one)], block, weights) for one in (block, changed)
            )
            return counted if self.observed else now, then
        kept = block.weighted(self.by_row(piece)[1])[None]
        moves = changed.matrix.transposed_times(kept) - block.matrix.transposed_times(kept)
        is_known = estimate.estimable(Matrix.of(moves)).all()
        return counted, counted._replace(
            values=kept.sum(keepdims=True) * (1 if is_known else np.nan),
            gradients=(moves @ estimate.coordinates.transform)[None],
            aliased=np.array(int(not is_known)),
        )

    def influences(self, sums: Array, piece: tuple[Columns, Block]) -> Scores:
        """Return each unit's score, and after it its influence on the logarithm of the ratio."""
        (scores, units), block = unit_scores(self.averaging.estimate, piece[1]), piece[1]
        moves, size = np.subtract(*(self.by_row(piece) / sums[:, None])), scores.width
        own = Matrix.of(np.add.reduceat(moves, block.set_starts())[:, None])
        parts = [scores.moved(np.arange(size), size + 1), own.moved(np.array([size]), size + 1)]
        return Scores(overlay(parts), units)


def attributable(setting: Setting, among: Setting, by_cases: bool, fit: Fit) -> Quantities:
    """Evaluate the fraction of the events `among` some rows that a setting would prevent."""
    fit = with_sampled_rows(fit, "An attributable fraction")
    averaging = Averaging(fit.recipe, portable(fit.estimate), {p: [level] for p, level in among})
    # A weighted model describes rows whose exposure is not confounded, and not those observed.
    events = Events(averaging, setting, by_cases, isinstance(fit, WeightedFit))
    with np.errstate(all="ignore"):
        now, then = fit.population.reduce(events.totals, lambda a, b: tuple(map(Totals.plus, a, b)))
        ratio, sums = (
            now.log().plus(then.log(), -1),
            np.array([now.values.item(), then.values.item()]),
        )
        variance = fit.stacked(
            fit.population.map(partial(events.influences, sums)), ratio.gradients[0]
        )
        ratio = ratio._replace(gradients=np.append(ratio.gradients, np.ones((1, 1, 1)), axis=-1))
        return replace(as_quantities(fit, Averages([ratio], variance)), scale=FRACTION)
