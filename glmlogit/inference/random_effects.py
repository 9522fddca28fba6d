"""A fit's random effects: their SDs, each group's own, and the group of each predicted row."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.reading.dtypes import read_labels
from glmlogit.data.reading.frames import Frame
from glmlogit.data.recipe import Rows
from glmlogit.data.roles import Roles
from glmlogit.errors import (
    InferenceWarning,
    NotDefinedError,
    check_alpha,
    check_choice,
    counted,
    warn,
)
from glmlogit.estimands.quantities import Quantities
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.mixed import InGroups, Mixed
from glmlogit.inference.tabulation import infer, notes, tabulate
from glmlogit.records.groups import Components
from glmlogit.records.status import Status
from glmlogit.variance.pooled import Pooled

KNOWN, AVERAGED = "in its group", "averaged over groups"
# The step of a difference quotient, in a parameter of about unit size.
STEP = 1e-6


def mixed_family(fit: Fit, purpose: str) -> Mixed:
    """Return the family of a fit with random effects, or refuse the `purpose`."""
    if not isinstance(family := fit.estimate.family, Mixed):
        raise NotDefinedError(
            f"{purpose} is for a model with a random term. Add one, as in y ~ x + (1 | site)."
        )
    return family


def effect_names(fit: Fit, family: Mixed) -> list[str]:
    """Name each random effect after its coefficient."""
    return [
        "Intercept",
        *([fit.recipe.schema.columns[family.slope.column].name] if family.slope else []),
    ]


def component_values(fit: Fit, family: Mixed) -> Array:
    """Return the SDs and any correlation. Where no estimate is finite, they are inf or NaN."""
    values = family.components(fit.estimate.working)
    if all(one.variance and one.variance.matrix.any() for one in fit.imputations or [fit]):
        return values
    endless = any(one.verdict for one in fit.imputations or [fit])
    return np.append(np.inf if endless else np.nan, values[1:] * np.nan)


def summaries(family: Mixed, sd: Any) -> dict[str, Any]:
    """Return the latent ICC and, where effects are ratios, their median between two groups.

    That is the ratio of the higher group to the lower (Larsen et al., 2000).
    """
    link = family.held.link
    found = {"icc": 1 - link.variance / (sd**2 + link.variance)}
    if link.measure.is_ratio:
        found[f"median_{link.measure.column}"] = np.exp(np.sqrt(2) * special.ndtri(0.75) * sd)
    return found


@np.errstate(all="ignore")
def _wald_limits(fit: Fit, family: Mixed) -> Array:
    """Return Wald limits, from the logarithm of an SD and Fisher's z of a correlation."""

    def near_normal(parameters: Array) -> Array:
        values = family.components(parameters)
        return np.append(np.log(values[:2]), np.arctanh(values[2:]))

    working = fit.estimate.working
    moves = STEP * np.eye(len(working))
    jacobian = np.transpose(
        [near_normal(working + move) - near_normal(working - move) for move in moves]
    ) / (2 * STEP)
    values, status = near_normal(working), np.full(len(jacobian), Status.FINITE, object)
    columns = infer(fit, Quantities(pd.RangeIndex(len(values)), values, jacobian, status))
    limits = np.column_stack([columns["conf_low"], columns["conf_high"]])
    return np.concatenate([np.exp(limits[:2]), np.tanh(limits[2:])])


def random_effects(fit: Fit) -> pd.DataFrame:
    """Tabulate the SDs, any correlation, the ICC and the median odds ratio."""
    family = mixed_family(fit, "random_effects")
    names, values = effect_names(fit, family), component_values(fit, family)
    if (found := fit.components) is None:
        limits = (
            _wald_limits(fit, family)
            if isinstance(fit.variance, Pooled)
            else np.full((len(values), 2), np.nan)
        )
        found = Components(np.where(np.isfinite(values)[:, None], limits, np.nan), np.nan, np.nan)
    numbers = np.column_stack([values, found.limits])
    derived = summaries(family, numbers[0])
    index = [
        *(f"sd({name})" for name in names),
        *(["correlation"] if family.slope else []),
        *derived,
    ]
    rows = [*numbers, *derived.values()]
    table = pd.DataFrame(
        rows, pd.Index(index, name="parameter"), ["estimate", "conf_low", "conf_high"]
    )
    table.loc[index[len(names) - 1], ["statistic", "p_value"]] = found.statistic, found.p_value
    words = {0: "zero: the groups differ no more than by chance", np.inf: "infinite"}
    remarks = [words.get(value, "") for value in values[:2]] + [
        "at its limit" if abs(value) == 1 else "" for value in values[2:]
    ]
    remarks += [f"where {names[1]} is 0" if family.slope else ""] * len(derived)
    return table.assign(note=notes(fit, remarks))


def group_effects(fit: Fit, alpha: float) -> pd.DataFrame:
    """Tabulate each group's effects, with errors that allow for the estimated parameters.

    The variance is the conditional mean squared error of Booth and Hobert (1998).
    """
    check_alpha(alpha)
    family = mixed_family(fit, "group_effects()")
    found, unscaling = need(fit.groups, "group_effects()"), family.unscaling
    values, jacobian = (
        (found.effects @ unscaling.T).ravel(),
        np.concatenate(unscaling @ found.jacobians),
    )
    own = (unscaling @ found.covariances @ unscaling.T).diagonal(0, 1, 2).ravel()
    # With an SD of zero every effect is 0, and an interval of no width would claim too much.
    own = np.where(own > 0, own, np.nan)
    index = pd.MultiIndex.from_product(
        [found.ids, effect_names(fit, family)], names=[found.ids.name, "term"]
    )
    status = np.where(own > 0, "", "the estimated SD is zero")
    effects = Quantities(
        index if family.slope else found.ids, values, jacobian, status, own_variance=own
    )
    return tabulate(fit, effects, alpha)[["estimate", "std_error", "conf_low", "conf_high", "note"]]


def in_groups(
    fit: Fit, data: Any, average: bool, rows: Rows, block: Block | None
) -> tuple[Fit, Block | None, Array | None]:
    """Return a fit and a block that predict within known groups, and the kind of each prediction.

    `rows` were read from `data` or, without it, are the fit's own, with their `block`.
    """
    check_choice("average", average, (True, False))
    if not (average or fit.recipe.roles.has_random):
        return fit, block, None
    family, places = mixed_family(fit, "average=True"), np.full(rows.columns.n_rows, -1)
    if block is None:
        places = places if average else _places(fit, Frame(data), rows)
    elif not average and fit.groups:
        places = np.unique(np.asarray(block.clusters), return_inverse=True)[1]
    known = rows.spread((places >= 0) * 1.0)
    kinds = np.select([known == 1, known == 0], [KNOWN, AVERAGED], "")
    if not (known == 1).any():
        return fit, block, kinds
    _, modes, covariances, jacobians = need(fit.groups, "This")
    family = InGroups(
        family.held, family.slope, modes=modes, covariances=covariances, jacobians=jacobians
    )
    block = replace(block or fit.recipe.predictors(rows.columns), clusters=places)
    return replace(fit, estimate=replace(fit.estimate, family=family)), block, kinds


def _places(fit: Fit, frame: Frame, rows: Rows) -> Array:
    """Return the place of each new row's group among the fit's, or -1, and warn of new groups."""
    if (name := fit.recipe.roles.cluster or "") not in frame.names:
        return np.full(rows.columns.n_rows, -1)
    column = read_labels(name, frame.read([], Roles(cluster=name))[0][name])
    known = {label: k for k, label in enumerate(fit.groups.ids)} if fit.groups else {}
    places = np.array([*(known.get(level, -1) for level in column.levels or ()), -1])[column.values]
    places = places if rows.positions is None else places[rows.positions]
    if new := np.count_nonzero(places < 0):
        warn(
            f"The fit has no effect for the {name} of {counted(new, 'row')}, so those "
            f"predictions are {AVERAGED}. Pass average=True to ask for that in every row.",
            InferenceWarning,
        )
    return np.asarray(places)


def with_kind(name: Hashable, kinds: Array | None) -> Hashable:
    """Add to the name of some predictions which kinds they are, if there are several to be had."""
    if kinds is None:
        return name
    present = [kind for kind in (KNOWN, AVERAGED) if (kinds == kind).any()]
    return f"{name} {', or else '.join(present or [AVERAGED])}"
