"""Random effects and working correlations as JSON. Groups' ids are written only on request."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmlogit.data.recipe import Recipe
from glmlogit.data.roles import Roles
from glmlogit.data.rows.groupings import group_index
from glmlogit.engine.estimate import Estimate
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.random_terms import covariance_of
from glmlogit.families.base import Family
from glmlogit.families.correlated import CORRELATIONS, Autoregressive, Exchangeable
from glmlogit.families.holding import Holder, Latent
from glmlogit.families.mixed import GroupEffects, Mixed
from glmlogit.formula.terms import RandomTerm, Term
from glmlogit.records.groups import Components, Groups
from glmlogit.records.section import Section, with_gaps

# Stands for a limit of infinity, which JSON lacks.
LARGEST = 1e300
# No model has more random effects than this for one row.
MOST_EFFECTS = 200


def write_dependence(fit: Fit, group_ids: bool) -> dict[str, Any] | None:
    """Describe any random terms, and what the family knows beyond the working parameters."""
    family = fit.estimate.family
    groups = need(fit.groups, "group_ids=") if group_ids else None
    if not isinstance(family, Holder):
        return None
    found, random = fit.components, fit.recipe.schema.formula.random
    terms = [
        vars(one) | {"terms": [[f.name for f in term] for term in one.terms]} for one in random
    ]
    return family.saved() | {
        **({"terms": terms} if terms else {}),
        "components": found
        and {
            "limits": with_gaps(found.limits.clip(max=LARGEST).ravel()),
            "tests": with_gaps(found.tests.ravel()),
        },
        "groups": groups and _write_groups(groups),
    }


def _write_groups(groups: Groups) -> dict[str, Any]:
    each = [
        {
            "ids": [ids.get_level_values(k).tolist() for k in range(ids.nlevels)],
            **{name: getattr(own, name).tolist() for name in own._fields[:-1]},
            "loadings": _write_sparse(own.loadings),
        }
        for number, ids in sorted(groups.ids.items())
        for own in [groups.effects[number]]
    ]
    return {"each": each, "size": groups.shared.shape[0], "shared": _write_sparse(groups.shared)}


def _write_sparse(matrix: sparse.csr_array) -> dict[str, Any]:
    arrays = {"values": matrix.data, "columns": matrix.indices, "edges": matrix.indptr}
    return {name: values.tolist() for name, values in arrays.items()}


def _read_sparse(saved: Section, rows: int, columns: int) -> sparse.csr_array:
    values, edges = saved.array("values", None), saved.array("edges", rows + 1).astype(int)
    places = saved.array("columns", len(values)).astype(int)
    saved.check("edges", edges[0] == 0 and edges[-1] == len(values) and (np.diff(edges) >= 0).all())
    saved.check("columns", ((places >= 0) & (places < columns)).all())
    return sparse.csr_array((values, places, edges), (rows, columns))


def current_form(saved: Section, roles: Roles) -> Section:
    """Bring the one random term of formats 3 and 4 into the form that holds any number."""
    if saved.get("kind", str) != "random" or "terms" in saved.entries:
        return saved
    slope = saved.section("slope").entries if saved.has("slope") else {}
    term = vars(RandomTerm((), column=slope.get("column"))) | {
        "grouping": [roles.cluster],
        "terms": [],
    }
    scaling = [[0, 1], *[[slope.get("centre"), slope.get("scale")]] * bool(slope)]
    entries = {"terms": [term], "scaling": scaling, "around": [[0]]}
    if saved.has("components"):
        own, gap = saved.section("components"), [None, None] * bool(slope)
        entries["components"] = own.entries | {"tests": gap + own.get("test", list) + gap}
    if saved.has("groups"):
        own = saved.section("groups")
        rows = len(ids := own.get("ids", list)) * len(scaling)
        none: dict[str, Any] = {"values": [], "columns": []}
        each = own.entries | {"ids": [ids], "loadings": none | {"edges": [0] * (rows + 1)}}
        entries["groups"] = {"each": [each], "size": 0, "shared": none | {"edges": [0]}}
    return Section(saved.entries | entries, saved.name)


def read_random_terms(
    saved: Section, read_terms: Callable[[Section], tuple[Term, ...]]
) -> tuple[RandomTerm, ...]:
    """Return the formula's random terms, given a way to read the terms of a section."""
    if saved.get("kind", str) != "random":
        return ()
    saved.check("terms", 0 < len(saved.sections("terms")) <= MOST_EFFECTS)
    return tuple(
        RandomTerm(
            tuple(own.items("grouping", str)),
            read_terms(own),
            own.get("intercept", bool),
            own.get("correlated", bool),
            own.get("column", int, type(None)),
        )
        for own in saved.sections("terms")
    )


def read_kind(saved: Section, roles: Roles) -> str:
    """Return the kind of dependence, which the roles must allow."""
    kind: str = saved.get("kind", str)
    saved.check(
        "kind",
        kind in ("random", *CORRELATIONS) and roles.cluster and bool(roles.time) == (kind == "ar1"),
    )
    return kind


def read_family(saved: Section, recipe: Recipe, held: Family) -> Family:
    """Return the family that the fit predicts with, given that of a single row."""
    if recipe.roles.dependence is None:
        return held
    saved.check("model", isinstance(held, Latent))
    assert isinstance(held, Latent)
    saved.check("link", held.is_likelihood or not recipe.roles.has_random)
    saved = current_form(saved.section("dependence"), recipe.roles)
    if recipe.roles.time:
        in_seconds = "in_seconds" in saved.entries and saved.get("in_seconds", bool)
        return Autoregressive(held, saved.number("correlation"), saved.number("step"), in_seconds)
    if recipe.roles.dependence in CORRELATIONS:
        return Exchangeable(held, correlation=saved.number("correlation"))
    scaling = saved.array("scaling", len(recipe.layout.effects), 2)
    saved.check("scaling", 0 < len(scaling) <= MOST_EFFECTS and (scaling[:, 1] > 0).all())
    around = tuple(map(tuple, saved.items("around", list)))
    saved.check("around", len(around) == len(recipe.roles.groupings))
    return Mixed(held, covariance_of(recipe, scaling.tolist()), around)


def read_groups(
    saved: Section, recipe: Recipe, estimate: Estimate
) -> tuple[Components | None, Groups | None]:
    """Return what was kept of any random effects."""
    components = None
    if not isinstance(family := estimate.family, Mixed):
        return None, None
    saved = current_form(saved.section("dependence"), recipe.roles)
    if saved.has("components"):
        own, size = saved.section("components"), 2 * family.covariance.size
        limits, tests = (own.array(n, size, gaps=True).reshape(-1, 2) for n in Components._fields)
        components = Components(np.where(limits == LARGEST, np.inf, limits), tests)
    if not saved.has("groups"):
        return components, None
    saved, ids, effects = saved.section("groups"), {}, {}
    size, groupings = saved.get("size", int), recipe.roles.groupings
    saved.check("each", len(saved.sections("each")) == len(groupings))
    for k, own in enumerate(saved.sections("each")):
        ids[k] = _read_ids(own, groupings[k])
        shape = len(ids[k]), len(family.covariance.by_grouping[k])
        effects[k] = GroupEffects(
            own.array("effects", *shape),
            own.array("covariances", *shape, shape[1]),
            own.array("jacobians", *shape, len(estimate.working)),
            _read_sparse(own.section("loadings"), shape[0] * shape[1], size),
        )
    return components, Groups(ids, effects, _read_sparse(saved.section("shared"), size, size))


def _read_ids(saved: Section, grouping: tuple[str, ...]) -> pd.Index:
    columns = saved.items("ids", list)
    saved.check("ids", len(columns) == len(grouping) and len(set(map(len, columns))) == 1)
    saved.check("ids", all(type(one) in (str, int, float, bool) for own in columns for one in own))
    ids = group_index(
        columns[0] if len(columns) == 1 else list(zip(*columns, strict=True)), grouping
    )
    saved.check("ids", len(ids) and ids.is_unique)
    return ids
