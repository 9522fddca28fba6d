"""One model for each of many exposures: all at once where they are plain, and otherwise singly."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.block import concatenate
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.threads import in_order
from glmlogit.data.reading.dtypes import read_column
from glmlogit.data.reading.frames import Frame
from glmlogit.data.recipe import Rows
from glmlogit.data.roles import Roles
from glmlogit.data.sample import names_rows
from glmlogit.engine.basis import to_working
from glmlogit.engine.batch import Added, Shared, fit_each_added
from glmlogit.engine.estimate import uncertain
from glmlogit.engine.linalg import dense, free_directions
from glmlogit.engine.saddlepoint import is_skewed, saddlepoint
from glmlogit.errors import GlmlogitError
from glmlogit.estimands.coefficients import coefficients
from glmlogit.estimands.quantities import LOG, statistics
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.pooling import completed_fits
from glmlogit.families.binary import Binary
from glmlogit.families.links import ODDS_RATIO
from glmlogit.inference.statistics import has_constant
from glmlogit.inference.tables import with_ratios
from glmlogit.inference.tabulation import infer, tabulate
from glmlogit.progress import progress
from glmlogit.variance.model import critical_value, two_sided_p

# The cells of exposures by rows that are fitted at once, and the most of products of covariates.
CELLS, MOST_PRODUCTS = 2**16, 2**24
# Quantities hold a square matrix, which bounds the exposures in one batch.
MOST_EXPOSURES = 200
SADDLEPOINT = "saddlepoint limits and p-value"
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
    small_sample: bool,
) -> pd.DataFrame:
    """Tabulate each exposure's odds ratios, adjusted for the terms of a `base` fit.

    Those in `singly` have options that only a fit of their own applies. With `small_sample`, an
    exposure whose score is too skewed for Wald inference gets the saddlepoint's.
    """
    taken = {*base.recipe.schema.formula.columns, *base.recipe.roles.named.values()}
    found = {name: [_failed(name, "already in the model")] for name in exposures if name in taken}
    with np.errstate(all="ignore"):
        plain = [name for name in exposures if name not in found and name not in singly]
        found |= _together(base, data, plain, alpha, small_sample)
    for name in progress([name for name in exposures if name not in found], "Screening"):
        try:
            found[name] = list(_singly(name, fit_with(name), alpha, small_sample))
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


def _singly(name: str, fit: Fit, alpha: float, small_sample: bool) -> Iterator[Line]:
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
    variance = need(fit.variance, "screen()")
    errors = f"{variance.label} errors" * variance.for_overdispersion
    for position, (term, row) in zip(own, table.iterrows(), strict=True):
        figures, remarks = row[COLUMNS[2:6]].to_numpy(float), [row["note"], errors]
        if small_sample and (better := _single_saddlepoint(fit, position, row, alpha)) is not None:
            figures[1:], remarks = better, [*remarks, SADDLEPOINT]
        yield name, term, *figures, size, kind, "; ".join(filter(None, remarks))


@np.errstate(all="ignore")
def _single_saddlepoint(fit: Fit, position: int, wald: pd.Series, alpha: float) -> Array | None:
    """Return the limits and p-value of one coefficient, if its score is skewed.

    The saddlepoint takes rows to be independent. Its deviate is therefore divided by the root of
    any design effect, which also holds the variance between any imputations.
    """
    fits = completed_fits(fit)
    is_plain = fit.estimator.is_maximum_likelihood and fit.estimate.family == Binary()
    if not (is_plain and fit.estimate.converged and np.isfinite(wald["std_error"])):
        return None
    if not need(fits[0].dataset, "screen()").local:
        return None
    row = dense(fit.estimate.coordinates.transform[[position]])[0]
    independent = np.sqrt(row @ fit.estimate.covariance @ row)
    each = [_as_added(one, position) for one in fits]
    if not is_skewed(each[0][0], wald["estimate"] / independent)[0]:
        return None
    inflation = max(wald["std_error"] / independent, 1)
    critical = float(critical_value(alpha, wald["df"]) * inflation)
    deviate, *limits = np.mean([saddlepoint(*one, critical)[:, 0] for one in each], axis=0)
    found = np.append(np.exp(limits), two_sided_p(deviate / inflation, wald["df"]))
    return None if np.isnan(found).any() else found


def _as_added(fit: Fit, position: int) -> tuple[Added, Array]:
    """Write a fit as one column that is added to the rest, and give its estimate in that form."""
    model, estimate = need(fit.maximum, "screen()").model, fit.estimate
    span = np.eye(len(estimate.working)) if model.span is None else dense(model.span)
    row = dense(estimate.coordinates.transform[[position]]) @ span
    directions = span @ np.column_stack([dense(free_directions(row)), row[0] / (row**2).sum()])
    block = uncertain(estimate.family, concatenate(model.likelihood.blocks.gather()))
    columns = block.matrix.times(directions.T)
    # Under separation the estimate may have a part outside the span, which moves no row in use.
    values = np.linalg.lstsq(columns.T, block.matrix.times(estimate.working))[0]
    shared = Shared.of(replace(block, matrix=Matrix.of(columns[:-1].T)), values[:-1])
    added = Added.of(shared, columns[-1:], centred=False)
    return added, np.append(values[:-1], values[-1] * added.scale)[None]


def _together(
    base: Fit, data: Any, names: Sequence[str], alpha: float, small_sample: bool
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
            small_sample,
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
    small_sample: bool,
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
    estimates, errors, proven = fit_each_added(added := Added.of(shared, values, centred))
    slopes, variances = estimates[:, -1] / added.scale, (errors / added.scale) ** 2
    columns = infer(base, statistics(pd.Index(numbers), slopes, variances, np.inf, LOG), alpha)
    figures = np.array([columns[name] for name in ("estimate", *COLUMNS[3:6])])
    if learns:
        proven &= ~np.isnan(values).any(axis=1)
    skewed = proven & small_sample & is_skewed(added, columns["statistic"])
    if skewed.any():
        critical = float(critical_value(alpha, np.inf))
        deviates, *limits = saddlepoint(added.take(skewed), estimates[skewed], critical)
        figures[1:, skewed] = [*np.exp(limits), two_sided_p(deviates, np.inf)]
        proven &= ~np.isnan(figures).any(axis=0)
    sizes = added.weights.sum(axis=1).round()
    lines = zip(numbers, figures.T.tolist(), sizes.tolist(), skewed.tolist(), strict=True)
    return [
        (name, name, *own, size, "none", SADDLEPOINT * is_rare)
        for name, own, size, is_rare in compress(lines, proven)
    ]
