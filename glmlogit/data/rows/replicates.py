"""A survey's replicate weights: each is the sample drawn again, in the way of its design."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.data.columns import Columns, role_values
from glmlogit.data.roles import Roles, role_key
from glmlogit.errors import DataError, OptionError

# Published weights are rounded, so their ratios are known only to about this.
ROUNDED = 2e-3
# Replicates whose singular value is below this share of the largest add no degree of freedom.
DEPENDENT = 1e-5
# Replicate weights average to the whole sample's. Beyond this ratio, they are something else.
SAME_SCALE = 1.5


class Replication(NamedTuple):
    """What each replicate's squared deviation is multiplied by, and the degrees of freedom."""

    method: str
    scales: Array
    df: int

    def covariance(self, deviations: Array) -> Array:
        """Combine a row for each replicate: its estimates less those of the whole sample.

        As in R and Stata they are centred on their mean, but not for successive differences,
        which the Census Bureau defines about the whole sample's estimate.
        """
        if self.method != "sdr":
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


def find_replication(rows: Source[Columns], roles: Roles) -> Replication | None:
    """Check the replicate weights against their method, and find any scales that were not given."""
    if (replicates := roles.replicates) is None:
        return None
    gram, sums, total, ratios = rows.reduce(partial(_summarize, roles))
    if not 1 / SAME_SCALE < (size := sums.mean() / total) < SAME_SCALE:
        raise DataError(
            f"The replicate weights average {size:.3g} times {roles.sampling_weights!r}. If they "
            "are factors, multiply each by that weight first."
        )
    values = np.linalg.eigvalsh(gram)
    if (rank := np.count_nonzero(values > DEPENDENT**2 * values[-1])) < 2:
        raise DataError("The replicate weights are all the same, so they give no variance.")
    found = [np.unique(np.concatenate(own)) for own in zip(*ratios, strict=True)]
    scales = replicates.scales or _implied_scales(replicates.method, found)
    if replicates.method == "brr" and min(ratios[0] for ratios in found) > ROUNDED:
        raise DataError(
            "No replicate weight is zero, as half of them are in plain balanced replication. If "
            "they were made by Fay's method, pass replicate_method='fay'."
        )
    return Replication(replicates.method, np.array(scales), int(rank) - 1)


def _summarize(roles: Roles, rows: Columns) -> tuple[Array, Array, float, list[list[Array]]]:
    """Return the weights' products and sums, and each replicate's extreme and middling ratios."""
    factors, weights = replicate_factors(rows, roles), role_values(rows, "sampling_weights")
    assert factors is not None
    assert weights is not None
    known = np.isfinite(factors).all(axis=1)
    factors, weights = factors[known], weights[known]
    whole = factors * weights[:, None]
    ratios = [_representatives(column) for column in factors.T]
    return whole.T @ whole, whole.sum(axis=0), float(weights.sum()), [ratios]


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
    plain = all(
        (np.abs(own[:, None] - [0, 1, own[-1]]).min(axis=1) < ROUNDED).all() for own in ratios
    )
    if plain and (tops > 1 + 1e-9).all() and (tops < 2 + ROUNDED).all():
        return list(1 / tops)
    raise OptionError(
        "These weights do not show the sizes of their strata. Take each replicate's multiplier, "
        "(n - 1) / n, from the survey's documentation, and pass the list as replicate_scale=."
    )
