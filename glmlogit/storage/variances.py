"""A variance as JSON: sums over all rows, and nothing about single rows or clusters."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmlogit.data.roles import Roles
from glmlogit.engine.estimate import Coordinates
from glmlogit.storage.reading import Section
from glmlogit.variance.choice import VARIANCES
from glmlogit.variance.cluster import BiasReduced
from glmlogit.variance.mixed import FewGroups
from glmlogit.variance.model import Variance
from glmlogit.variance.pooled import Pooled, Within
from glmlogit.variance.quasi import Quasi
from glmlogit.variance.sandwich import Sandwich
from glmlogit.variance.steadiness import NARROW, ByCoefficient, CovarianceMoments


def write_variance(variance: Variance) -> dict[str, Any]:
    """Describe a variance of the working parameters."""
    variance = variance.without_rows()
    lone = variance.lone_directions if isinstance(variance, Sandwich) else None
    steadiness = variance.steadiness if isinstance(variance, BiasReduced) else ()
    own: dict[str, Any] = {}
    if isinstance(variance, FewGroups):
        own = {name: getattr(variance, name).tolist() for name in ("linearised", "bias", "swings")}
    if isinstance(variance, Pooled):
        within = [
            write_variance(one) | {"jacobian": rows.tolist()} for one, rows in variance.within
        ]
        own = {"m": variance.m, "between": variance.between.tolist(), "within": within}
    return own | {
        "kind": variance.kind,
        "description": variance.label,
        "df": None if np.isinf(variance.df) else float(np.nan_to_num(variance.df)),
        "rank": None if np.isinf(variance.rank) else float(variance.rank),
        "matrix": variance.matrix.tolist(),
        "blind": None if lone is None else lone.tolist(),
        "dispersion": variance.dispersion,
        "for_overdispersion": variance.for_overdispersion,
        "steadiness": [_write_steadiness(one.summary) for one in steadiness],
    }


def _write_steadiness(summary: CovarianceMoments | ByCoefficient) -> dict[str, Any]:
    if isinstance(summary, ByCoefficient):
        return {"df": summary.df.tolist()}
    return {
        "whitening": summary.whitening.tolist(),
        "mean": summary.mean.tolist(),
        "covariance": summary.covariance[np.triu_indices_from(summary.covariance)].tolist(),
    }


def read_variance(saved: Section, coordinates: Coordinates, roles: Roles) -> Variance:
    """Rebuild it."""
    size, kind = coordinates.transform.shape[1], saved.get("kind", str)
    saved.check(
        "kind",
        kind in ("pooled", "mixed")
        or (kind in VARIANCES and (kind == "replicate") == bool(roles.replicates)),
    )
    df, rank = (saved.number(key) if saved.has(key) else np.inf for key in ("df", "rank"))
    matrix = saved.array("matrix", size, size)
    shared = matrix, kind, saved.get("description", str), df if df > 0 else np.nan, rank
    if kind == "pooled":
        within = tuple(_within(one, coordinates, roles) for one in saved.sections("within"))
        saved.check("within", 0 < len(within) <= saved.get("m", int) > 1)
        variance: Variance = Pooled(
            *shared,
            between=saved.array("between", size, size),
            m=saved.get("m", int),
            within=within,
        )
    elif kind == "mixed":
        saved.check("df", 0 < df < np.inf)
        linearised, bias = (saved.array(name, size, size) for name in ("linearised", "bias"))
        variance = FewGroups(
            *shared,
            linearised=linearised,
            bias=bias,
            swings=saved.array("swings", None, size, size),
        )
    else:
        variance = VARIANCES[kind](*shared)
    variance = replace(variance, for_overdispersion=saved.get("for_overdispersion", bool))
    if isinstance(variance, Quasi):
        saved.check("dispersion", saved.number("dispersion") > 0)
        return replace(variance, scale=saved.number("dispersion"))
    if isinstance(variance, Sandwich) and saved.has("blind"):
        variance = replace(variance, lone_directions=saved.array("blind", None, size))
    if isinstance(variance, BiasReduced):
        ways = saved.sections("steadiness")
        saved.check("steadiness", len(ways) <= 2)
        return replace(
            variance, steadiness=tuple(_steadiness(way, coordinates, size) for way in ways)
        )
    return variance


def _steadiness(
    saved: Section, coordinates: Coordinates, size: int
) -> CovarianceMoments | ByCoefficient:
    if "df" in saved.entries:
        return ByCoefficient(coordinates, saved.array("df", size))
    saved.check("whitening", size <= NARROW)
    whitening, entries = saved.array("whitening", size, size), size * (size + 1) // 2
    covariance, upper = np.zeros((entries, entries)), np.triu_indices(entries)
    covariance[upper] = covariance.T[upper] = saved.array("covariance", len(upper[0]))
    return CovarianceMoments(whitening, saved.array("mean", size, size), covariance)


def _within(saved: Section, coordinates: Coordinates, roles: Roles) -> Within:
    saved.check("kind", saved.get("kind", str) != "pooled")
    jacobian = saved.array("jacobian", *coordinates.transform.shape[1:] * 2)
    own = replace(coordinates, transform=coordinates.transform @ jacobian)
    return Within(read_variance(saved, own, roles), jacobian)
