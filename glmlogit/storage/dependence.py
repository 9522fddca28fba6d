"""Random effects and working correlations as JSON. Groups' ids are written only on request."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmlogit.data.recipe import Recipe
from glmlogit.data.roles import Dependence, Roles
from glmlogit.engine.estimate import Estimate
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.base import Family
from glmlogit.families.correlated import CORRELATIONS, Autoregressive, Exchangeable
from glmlogit.families.holding import Holder, Latent
from glmlogit.families.mixed import Mixed, Slope
from glmlogit.records.groups import Components, GroupEffects
from glmlogit.records.section import Section, with_gaps

# Stands for a limit of infinity, which JSON lacks.
LARGEST = 1e300


def write_dependence(fit: Fit, group_ids: bool) -> dict[str, Any] | None:
    """Describe what the family knows beyond the working parameters."""
    family = fit.estimate.family
    groups = need(fit.groups, "group_ids=") if group_ids else None
    if not isinstance(family, Holder):
        return None
    found = fit.components
    return family.saved() | {
        "components": found
        and {
            "limits": with_gaps(found.limits.clip(max=LARGEST).ravel()),
            "test": with_gaps(np.array(found[1:])),
        },
        "groups": groups
        and {"ids": groups.ids.tolist()}
        | {name: own.tolist() for name, own in zip(groups._fields[1:], groups[1:], strict=True)},
    }


def read_structure(saved: Section, roles: Roles) -> Dependence:
    """Return the kind of dependence, which the roles must allow."""
    kind = saved.get("kind", str)
    saved.check(
        "kind",
        kind in ("random", *CORRELATIONS) and roles.cluster and bool(roles.time) == (kind == "ar1"),
    )
    return Dependence(kind)


def read_family(saved: Section, recipe: Recipe, held: Family) -> Family:
    """Return the family that the fit predicts with, given that of a single row."""
    if recipe.roles.dependence is None:
        return held
    saved.check("model", isinstance(held, Latent))
    assert isinstance(held, Latent)
    saved.check("link", held.is_likelihood or not recipe.roles.has_random)
    saved = saved.section("dependence")
    if recipe.roles.time:
        return Autoregressive(
            held, correlation=saved.number("correlation"), step=saved.number("step")
        )
    if recipe.roles.dependence.kind in CORRELATIONS:
        return Exchangeable(held, correlation=saved.number("correlation"))
    if not saved.has("slope"):
        return Mixed(held)
    slope = saved.section("slope")
    slope.check("scale", slope.number("scale") > 0)
    return Mixed(
        held,
        Slope(
            slope.whole("column", recipe.schema.width),
            slope.number("centre"),
            slope.number("scale"),
        ),
    )


def read_groups(
    saved: Section, recipe: Recipe, estimate: Estimate
) -> tuple[Components | None, GroupEffects | None]:
    """Return what was kept of any random effects."""
    components = groups = None
    if not isinstance(family := estimate.family, Mixed):
        return None, None
    saved = saved.section("dependence")
    if saved.has("components"):
        own = saved.section("components")
        limits = own.array("limits", 2 * family.entries, gaps=True).reshape(-1, 2)
        components = Components(
            np.where(limits == LARGEST, np.inf, limits), *own.array("test", 2, gaps=True).tolist()
        )
    if saved.has("groups"):
        own = saved.section("groups")
        ids = pd.Index(own.labels("ids"), name=recipe.roles.cluster)
        shape = len(ids), family.effects
        groups = GroupEffects(
            ids,
            own.array("effects", *shape),
            own.array("covariances", *shape, family.effects),
            own.array("jacobians", *shape, len(estimate.working)),
        )
    return components, groups
