"""A survey's replicate weights: each is the sample drawn again, in the way of its design."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.data.columns import Columns, role_values
from glmlogit.data.roles import REPLICATE_METHODS, Roles, role_key
from glmlogit.errors import DataError, OptionError

# Published weights are rounded, so their ratios are known only to about this.
ROUNDED = 2e-3
# Replicates whose singular value is below this share of the largest add no degree of freedom.
DEPENDENT = 1e-5
# Replicate weights average to the whole sample's. Beyond this ratio, they are something else.
SAME_SCALE = 1.5
# The range in which a row's variance under the replicates must lie, where 1 is exact: for weights
# that only drop or keep units, and for those that were adjusted afterwards. Adjustment adds more
# noise to half-samples than to a jackknife.
UNADJUSTED, ADJUSTED, ADJUSTED_JACKKNIFE = (0.95, 1.05), (0.6, 1.7), (0.6, 1.4)
# Units that were certain to be drawn have no variance, and may hold up to this share of the rows.
MOST_CERTAIN = 0.9


class Replication(NamedTuple):
    """What each replicate's squared deviation is multiplied by, and the degrees of freedom."""

    method: str
    scales: Array
    df: int

    def covariance(self, deviations: Array) -> Array:
        """Combine a row for each replicate: its estimates less those of the whole sample.

        As in R and Stata they are centred on their mean, but not for successive differences and
        the paired jackknife, which are defined about the whole sample's estimate.
        """
        if self.method not in ("sdr", "jk2"):
            deviations = deviations - deviations[self.scales > 0].mean(axis=0)
        return np.asarray((deviations.T * self.scales) @ deviations)


def replicate_factors(rows: Columns, roles: Roles) -> Array | None:
    """Return each row's replicate weights over its sampling weight, if the rows have them."""
    keys = list(map(role_key, roles.replicate_roles))
    if not keys or keys[0] not in rows:
        return None
    with np.errstate(all="ignore"):
        return np.asarray(
            np.array([rows[key].values for key in keys]) / role_values(rows, "sampling_weights")
        ).T


def find_replication(
    rows: Source[Columns], used: Source[Columns], roles: Roles
) -> Replication | None:
    """Check the replicate weights against their method, and find any scales that were not given."""
    if (replicates := roles.replicates) is None:
        return None
    gram, sums, total, ratios = rows.reduce(partial(_summarize, roles))
    if not 1 / SAME_SCALE < (size := sums.mean() / total) < SAME_SCALE:
        raise DataError(
            f"The replicate weights average {size:.3g} times {roles.sampling_weights!r}. If they "
            "are factors, multiply each by that weight first."
        )
    if _rank(gram) < 2:
        raise DataError("The replicate weights are all the same, so they give no variance.")
    found = [np.unique(np.concatenate(own)) for own in zip(*ratios, strict=True)]
    scales = replicates.scales or _implied_scales(replicates.method, found)
    if replicates.method == "brr" and min(ratios[0] for ratios in found) > ROUNDED:
        raise DataError(
            "No replicate weight is zero, as half of them are in plain balanced replication. If "
            "they were made by Fay's method, pass replicate_method='fay'."
        )
    if not replicates.trusted:
        _check_scales(rows, roles, np.array(scales), found)
    gram = gram if used is rows else used.reduce(partial(_gram, roles))
    return Replication(replicates.method, np.array(scales), _rank(gram) - 1)


def _rank(gram: Array) -> int:
    values = np.linalg.eigvalsh(gram)
    return int(np.count_nonzero(values > DEPENDENT**2 * values[-1]))


def _known_factors(roles: Roles, rows: Columns) -> tuple[Array, Array]:
    """Return the replicate factors and the sampling weights of the rows that have them all."""
    factors, weights = replicate_factors(rows, roles), role_values(rows, "sampling_weights")
    assert factors is not None
    assert weights is not None
    known = np.isfinite(factors).all(axis=1)
    return factors[known], weights[known]


def _gram(roles: Roles, rows: Columns) -> Array:
    """Return the products of the replicate weights, whose rank less one is the design's df.

    The whole sample's weights are a mean of the replicates', except in a paired jackknife, which
    has only one replicate for each pair. There they are added.
    """
    factors, weights = _known_factors(roles, rows)
    if roles.replicates and roles.replicates.method == "jk2":
        factors = np.column_stack([factors, np.ones(len(factors))])
    whole = factors * weights[:, None]
    return np.asarray(whole.T @ whole)


def _check_scales(rows: Source[Columns], roles: Roles, scales: Array, ratios: list[Array]) -> None:
    """Refuse weights that contradict their method.

    Under every method, a row's squared factors less 1, times the scales, sum to about 1. That is
    what makes the variance of a total of independent rows unbiased.
    """
    assert roles.replicates is not None
    method = roles.replicates.method
    band = ADJUSTED_JACKKNIFE if method.startswith("jk") else ADJUSTED
    band = UNADJUSTED if _only_drop_units(ratios) and method != "bootstrap" else band
    sums = rows.reduce(partial(_row_variances, roles, scales, band))
    count, low, high, undropped, total, unscaled = sums
    # A simple jackknife drops every row once, and a paired one only half of them.
    is_partial = method == "jk1" and undropped > count / 4
    if low > MOST_CERTAIN * count or high > count / 2 or is_partial:
        is_paired = method != "jk2" and bool(0.9 < unscaled / count < 1.2)
        raise DataError(
            f"The replicate weights do not look like those of {REPLICATE_METHODS[method]}, which "
            f"would make variances about {total / count:.2g} times what they should be. "
            + "If each replicate changes one pair of units, pass replicate_method='jk2'. "
            * is_paired
            + "Check the method in the survey's documentation. If that gives a multiplier, pass "
            "it as replicate_scale=."
        )


def _row_variances(
    roles: Roles, scales: Array, band: tuple[float, float], rows: Columns
) -> tuple[float, ...]:
    """Count all rows, those below and above a band, and those that no replicate drops.

    Also sum the rows' variances, with the scales and without.
    """
    factors = _known_factors(roles, rows)[0]
    own, undropped = (factors - 1) ** 2 @ scales, (np.abs(factors) > ROUNDED).all(axis=1).sum()
    outside = (own < band[0]).sum(), (own > band[1]).sum()
    return len(own), *outside, undropped, own.sum(), ((factors - 1) ** 2).sum()


def _only_drop_units(ratios: list[Array]) -> bool:
    """Whether each replicate drops some rows, raises others by one factor, and leaves the rest."""
    return all(
        (np.abs(own[:, None] - [0, 1, own[-1]]).min(axis=1) < ROUNDED).all() for own in ratios
    )


def _summarize(roles: Roles, rows: Columns) -> tuple[Array, Array, float, list[list[Array]]]:
    """Return the weights' products and sums, and each replicate's extreme and middling ratios."""
    factors, weights = _known_factors(roles, rows)
    ratios = [_representatives(column) for column in factors.T]
    return _gram(roles, rows), weights @ factors, float(weights.sum()), [ratios]


def _representatives(ratios: Array) -> Array:
    """Return one value from each run of ratios that differ only by rounding, and the extremes."""
    ordered = np.sort(ratios)
    first = np.unique(np.floor(ordered / ROUNDED), return_index=True)[1]
    return np.append(ordered[first], ordered[-1:])


def _implied_scales(method: str, ratios: list[Array]) -> list[float]:
    """Read Fay's factor, or each stratum's size, from weights that were not adjusted afterwards."""
    if method == "fay":
        moves = np.abs(np.concatenate(ratios) - 1)
        moves = moves[moves > ROUNDED]
        if len(moves) and np.ptp(moves) < 2 * ROUNDED:
            return [1 / (len(ratios) * round(float(np.median(moves)), 3) ** 2)] * len(ratios)
        raise OptionError(
            "These weights do not show Fay's coefficient. Take it from the survey's documentation, "
            "and pass it as in fay=0.5."
        )
    # Dropping one of a stratum's n units multiplies the others by n / (n - 1).
    tops = np.array([own[-1] for own in ratios])
    if _only_drop_units(ratios) and (tops > 1 + 1e-9).all() and (tops < 2 + ROUNDED).all():
        return list(1 / tops)
    raise OptionError(
        "These weights do not show the sizes of their strata. Take each replicate's multiplier, "
        "(n - 1) / n, from the survey's documentation, and pass the list as replicate_scale=."
    )
