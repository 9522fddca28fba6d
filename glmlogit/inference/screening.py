"""One model for each of many exposures: all at once where they are plain, and otherwise singly."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.threads import in_order
from glmlogit.data.reading.dtypes import read_column
from glmlogit.data.reading.frames import Frame
from glmlogit.data.recipe import Rows
from glmlogit.data.roles import Roles
from glmlogit.data.sample import names_rows
from glmlogit.engine.basis import to_working
from glmlogit.engine.batch import Shared, fit_each_added
from glmlogit.errors import GlmlogitError
from glmlogit.estimands.coefficients import coefficients
from glmlogit.estimands.quantities import LOG, statistics
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.links import ODDS_RATIO
from glmlogit.inference.statistics import has_constant
from glmlogit.inference.tables import with_ratios
from glmlogit.inference.tabulation import infer, tabulate
from glmlogit.progress import progress

# The cells of exposures by rows that are fitted at once, and the most of products of covariates.
CELLS, MOST_PRODUCTS = 2**16, 2**24
# Quantities hold a square matrix, which bounds the exposures in one batch.
MOST_EXPOSURES = 200
COLUMNS = [
    "exposure",
    "term",
    "odds_ratio",
    "conf_low",
    "conf_high",
    "p_value",
    "n",
    "separation",
    "note",
]

Line = tuple[Any, ...]


def screen_exposures(
    base: Fit,
    data: Any,
    exposures: Sequence[str],
    fit_with: Callable[[str], Fit],
    alpha: float,
    singly: Collection[str],
) -> pd.DataFrame:
    """Tabulate each exposure's odds ratios, adjusted for the terms of a `base` fit.

    Those in `singly` have options that only a fit of their own applies.
    """
    taken = {*base.recipe.schema.formula.columns, *base.recipe.roles.named.values()}
    found = {name: [_failed(name, "already in the model")] for name in exposures if name in taken}
    with np.errstate(all="ignore"):
        plain = [name for name in exposures if name not in found and name not in singly]
        found |= _together(base, data, plain, alpha)
    for name in progress([name for name in exposures if name not in found], "Screening"):
        try:
            found[name] = list(_singly(name, fit_with(name), alpha))
        except GlmlogitError as error:
            found[name] = [_failed(name, str(error))]
    table = pd.DataFrame([line for name in exposures for line in found[name]], columns=COLUMNS)
    rates, tested = np.full(len(table), np.nan), table["p_value"].notna().to_numpy()
    if tested.any():
        # Importing scipy.stats takes longer than most fits.
        from scipy import stats

        rates[tested] = stats.false_discovery_control(table["p_value"][tested])
    table.insert(COLUMNS.index("p_value") + 1, "fdr", rates)
    return table.astype({"n": "Int64"}).set_index("exposure")


def _failed(name: str, reason: str) -> Line:
    return name, name, *[np.nan] * 4, None, "", reason


def _singly(name: str, fit: Fit, alpha: float) -> Iterator[Line]:
    own = np.array([k for k, one in enumerate(fit.layout.parameters) if name in one.variables], int)
    if not len(own):
        yield _failed(name, "constant")
        return
    dataset = need(fit.dataset, "screen()")
    if names_rows(dataset, fit.recipe.schema.variables[name].levels or ()):
        yield _failed(name, "left out, as its levels may identify people")
        return
    table = with_ratios(tabulate(fit, coefficients(fit, own), alpha), ODDS_RATIO)
    size = round(dataset.census.nobs)
    kinds = {one.supremum.kind for one in fit.imputations or [fit] if one.supremum}
    kind = fit.verdict.kind if fit.verdict else min(kinds, key=lambda kind: (kind == "none", kind))
    for term, row in table.iterrows():
        yield name, term, *row[COLUMNS[2:6]], size, kind, row["note"]


def _together(
    base: Fit, data: Any, names: Sequence[str], alpha: float
) -> Iterator[tuple[str, list[Line]]]:
    """Yield the numeric exposures whose estimates the quick fit proves to be finite."""
    recipe, estimate, dataset = base.recipe, base.estimate, need(base.dataset, "screen()")
    ordinary = base.estimator.key == "ml" and set(recipe.roles.named) <= {"offset", "freq_weights"}
    if (
        not (ordinary and dataset.local)
        or base.is_separated
        or len(estimate.working) ** 2 * dataset.source.n_rows > MOST_PRODUCTS
    ):
        return
    frame, rows = Frame(data), recipe.read(data, response=True)
    block = to_working(estimate.family, estimate.coordinates.basis, recipe.block(rows.columns))
    # Knots and cuts that were learned from all rows would be others without an exposure's gaps.
    learns = any(factor.state for factor in recipe.schema.factors.values())
    fit_batch, size = (
        partial(
            _batch,
            base,
            frame,
            rows,
            Shared.of(block, estimate.working),
            learns,
            has_constant(base),
            alpha,
        ),
        min(max(CELLS // len(block), 1), MOST_EXPOSURES),
    )
    batches = [names[start : start + size] for start in range(0, len(names), size)]
    for lines in progress(in_order(fit_batch, batches), "Screening", len(batches)):
        yield from ((line[0], [line]) for line in lines)


@np.errstate(all="ignore")
def _batch(
    base: Fit,
    frame: Frame,
    rows: Rows,
    shared: Shared,
    learns: bool,
    centred: bool,
    alpha: float,
    names: Sequence[str],
) -> list[Line]:
    numbers = {}
    for name, series in frame.read(names, Roles())[0].items():
        with suppress(GlmlogitError):
            if (column := read_column(name, series)).kind == "number":
                numbers[name] = (
                    column.values if rows.positions is None else column.values[rows.positions]
                )
    if not numbers:
        return []
    values = np.array(list(numbers.values()), float)
    estimates, errors, proven = fit_each_added(shared, values, centred)
    found = statistics(pd.Index(numbers), estimates, errors**2, np.inf, LOG)
    columns, sizes = infer(base, found, alpha), ~np.isnan(values) @ shared.weights
    figures = *(columns[name] for name in ("estimate", *COLUMNS[3:6])), sizes.round()
    if learns:
        proven &= ~np.isnan(values).any(axis=1)
    return [
        (name, name, *own, "none", "")
        for name, own in compress(zip(numbers, np.transpose(figures).tolist(), strict=True), proven)
    ]
