"""Effects that differ between the groups of a mixed model, which has no random slope for them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import special

from glmlogit.blocks.block import is_nested
from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Dataset
from glmlogit.data.submodels import with_random
from glmlogit.errors import DataError, FormulaError
from glmlogit.estimators.components import mixture_p
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.marginal import MixedMaximum
from glmlogit.estimators.mixed import RandomEffects
from glmlogit.formula.random import Grouping, grouping_name
from glmlogit.formula.terms import Term, term_name
from glmlogit.progress import progress

PURPOSE = "check()"
# A term with more columns than this is not tried as a random slope.
WIDEST = 4
# The quick test is only approximate, so it passes on to a refit whatever is under this p-value.
SUSPECT = 0.1


def omitted_slopes(fit: Fit, alarm: float, most: int) -> Iterator[tuple[str, str, float]]:
    """Yield each grouping, term and p-value for which a random slope fits clearly better.

    A quick test ranks all the candidates, and the `most` likely ones are refitted. `alarm` is the
    chance of any false alarm.
    """
    dataset, maximum = need(fit.dataset, PURPOSE), cast(MixedMaximum, need(fit.likelihood, PURPOSE))
    quick = dict(_heterogeneity(dataset, maximum))
    suspects = sorted((key for key in quick if quick[key] < SUSPECT), key=quick.__getitem__)
    estimator, random = cast(RandomEffects, fit.estimator), dataset.recipe.schema.formula.random
    estimator = replace(estimator, nodes=1 if estimator.nodes == 1 else None)
    for grouping, term in progress(suspects[:most], "Trying random slopes"):
        place = [own.grouping for own in random].index(grouping)
        wider = list(random)
        wider[place] = replace(random[place], terms=(*random[place].terms, term))
        try:
            other = estimator.fit(with_random(dataset, tuple(wider), PURPOSE))
        except (DataError, FormulaError):
            continue
        if other.likelihood and other.estimate.converged:
            statistic = 2 * (
                other.likelihood.run.value
                - maximum.value_like(cast(MixedMaximum, other.likelihood))
            )
            if (p_value := mixture_p(statistic, other.n_free - fit.n_free)) < alarm / len(quick):
                yield grouping_name(grouping), term_name(term), p_value


def _heterogeneity(
    dataset: Dataset, maximum: MixedMaximum
) -> Iterator[tuple[tuple[Grouping, Term], float]]:
    """Yield the p-value of Cochran's Q for each term's slopes within each grouping's groups."""
    schema, block = dataset.recipe.schema, dataset.in_memory(PURPOSE)[1]
    for number, grouping in enumerate(dataset.recipe.roles.groupings):
        random = {t for own in schema.formula.random if own.grouping == grouping for t in own.terms}
        for term in schema.formula.terms:
            places = [
                k for k, column in enumerate(schema.columns) if column.term == term_name(term)
            ]
            if term in random or not 0 < len(places) <= WIDEST:
                continue
            units = (np.array(places)[:, None] == np.arange(schema.width)) * 1.0
            codes = np.asarray(block.groupings)[:, number]
            if not any(is_nested(codes, column) for column in block.matrix.times(units)):
                statistic, df = _cochran(maximum, number, units)
                yield (grouping, term), float(special.chdtrc(max(df, 1), statistic))


def _cochran(maximum: MixedMaximum, grouping: int, units: Array) -> tuple[float, int]:
    """Sum the squared scores of each group's own slopes, each over its information."""
    statistic, df, held = 0.0, -len(units), maximum.likelihood.family.held
    for rows, (normal, model) in zip(
        maximum.likelihood.source.gather(), maximum.linearised, strict=True
    ):
        codes = next(part.codes for part in model.piece.parts if part.grouping == grouping)
        owners = held.events(
            replace(rows, origins=np.arange(len(rows)), matrix=model.piece.block.matrix)
        ).origins
        weights = normal.system.weights
        for column in rows.matrix.times(units)[:, owners]:
            means = np.bincount(codes, weights * column) / np.bincount(codes, weights).clip(1e-300)
            centred = column - means[codes]
            scores, sums = (
                np.bincount(codes, centred * own) for own in (normal.residuals, weights * centred)
            )
            used = sums > 1e-9 * sums.max()
            statistic, df = statistic + (scores[used] ** 2 / sums[used]).sum(), df + used.sum()
    return statistic, df
