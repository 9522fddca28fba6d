"""The clusters and strata behind a robust or design-based covariance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, Roles, role_key, role_values
from glmlogit.errors import DataError, OptionError, listing


@dataclass(frozen=True)
class Sampling:
    """The units that were drawn independently: clusters or, without them, single observations.

    Attributes
    ----------
    drawn
        The number of units in each stratum. A survey counts them before any row is left out.
    cluster_strata
        The stratum of each cluster code, or None without clusters.
    units, strata
        How many of each have rows in the fit.
    """

    drawn: Array
    cluster_strata: Array | None
    units: int
    strata: int


def nest_clusters(columns: Columns) -> Columns:
    """Make the same cluster id in two strata two clusters."""
    clusters, strata = role_values(columns, "cluster"), role_values(columns, "strata")
    if clusters is None or strata is None:
        return columns
    pairs = (strata + 1.0) * (clusters.max(initial=0) + 1.0) + clusters
    nested = Column("number", np.where(clusters < 0, np.nan, pairs)).labelled()
    return columns.assign({role_key("cluster"): nested})


def count_units(rows: Columns, n_strata: int) -> tuple[Array, Array | None]:
    """Count the units in each stratum, and give each cluster's stratum (-1 if it is absent)."""
    clusters, strata = role_values(rows, "cluster"), role_values(rows, "strata")
    strata = np.zeros(rows.n_rows, int) if strata is None else strata
    if clusters is not None:
        home = np.full(len(rows.whole[role_key("cluster")].levels or ()), -1)
        home[clusters[clusters >= 0]] = strata[clusters >= 0]
        return np.bincount(home[home >= 0], minlength=n_strata), home
    found = rows.counts()
    counts = np.ones(rows.n_rows) if found is None else found
    if (weights := role_values(rows, "sampling_weights")) is not None:
        counts *= ~np.isnan(weights)
    if (groups := role_values(rows, "groups")) is not None:
        first = np.unique(groups, return_index=True)[1]
        counts, strata = counts[first] * (groups[first] >= 0), strata[first]
    return np.bincount(strata[strata >= 0], counts[strata >= 0], n_strata), None


def find_sampling(given: Columns, used: Columns, roles: Roles) -> Sampling | None:
    """Describe the sampling, if the model has clusters or a survey design."""
    if roles.cluster is None and not roles.is_survey:
        return None
    names = given[role_key("strata")].levels if roles.strata else None
    present = count_units(used, len(names or [0]))
    drawn, home = count_units(given, len(names or [0])) if roles.is_survey else present
    return checked_sampling(drawn, home, present[0], names, roles, used.n_rows)


def checked_sampling(
    drawn: Array, home: Array | None, present: Array, names: Any, roles: Roles, n_rows: int
) -> Sampling:
    """Refuse strata outside a survey, and a stratum with one unit. `names` labels any strata."""
    lonely = np.flatnonzero((drawn == 1) & (present > 0))
    unit = "cluster" if roles.cluster else "observation"
    clustered = roles.cluster and not len(lonely) and present.sum() < n_rows
    if roles.strata and not (roles.sampling_weights or roles.groups or clustered):
        raise OptionError(
            "strata= names the strata of a survey: it changes the standard errors and matches "
            f"nothing. For matched sets use clogit(..., groups={roles.strata!r}), and to adjust "
            f"for strata add C({roles.strata}) as a term. For a survey, pass sampling_weights= "
            "too: a column of ones if all rows weigh the same."
        )
    if len(lonely) and names is None:
        raise DataError(f"The rows used have only one {unit}; a variance needs at least two.")
    if len(lonely):
        raise DataError(
            f"In {roles.strata!r}, stratum {listing([names[k] for k in lonely])} has only one "
            f"{unit}, so its variance cannot be estimated. Merge it with a similar stratum."
        )
    return Sampling(drawn, home, int(present.sum()), int(np.count_nonzero(present)))
