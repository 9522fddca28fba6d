"""A fit's random effects: their SDs and correlations, the ICCs, and each group's own effects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import sandwich
from glmlogit.errors import NotDefinedError, OptionError, check_alpha, listing
from glmlogit.estimands.quantities import Quantities
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.mixed import Mixed
from glmlogit.formula.random import Grouping, grouping_name
from glmlogit.inference.tabulation import infer, notes, tabulate
from glmlogit.records.groups import Components
from glmlogit.records.status import Status
from glmlogit.records.steps import named
from glmlogit.variance.pooled import Pooled

# The step of a difference quotient, in a parameter of about unit size.
STEP = 1e-6
# The median distance between two normal draws, in SDs.
MEDIAN_GAP = np.sqrt(2) * special.ndtri(0.75)


def mixed_family(fit: Fit, purpose: str) -> Mixed:
    """Return the family of a fit with random effects, or refuse the `purpose`."""
    if not isinstance(family := fit.estimate.family, Mixed):
        raise NotDefinedError(
            f"{purpose} is for a model with a random term. Add one, as in y ~ x + (1 | site)."
        )
    return family


def component_values(fit: Fit, family: Mixed) -> Array:
    """Return the SDs and the correlations. Where no estimate is finite, they are inf or NaN."""
    values = family.covariance.components(fit.estimate.working)
    if all(one.variance and one.variance.matrix.any() for one in fit.imputations or [fit]):
        return values
    is_endless = any(one.verdict for one in fit.imputations or [fit])
    is_known = is_endless and len(fit.layout.groupings) == 1
    return np.append(np.inf if is_known else np.nan, values[1:] * np.nan)


def named_components(fit: Fit) -> dict[tuple[Grouping, tuple[str, ...]], float]:
    """Return each SD and correlation under its grouping and the names of its effects."""
    if not isinstance(family := fit.estimate.family, Mixed):
        return {}
    effects = fit.layout.effects
    places = [*([k] for k in range(len(effects))), *family.covariance.pairs[:, ::-1]]
    keys = (
        (effects[own[0]].grouping, tuple(effects[k].column.name for k in own)) for own in places
    )
    return dict(zip(keys, component_values(fit, family).tolist(), strict=True))


def group_counts(fit: Fit) -> dict[Grouping, float]:
    """Count the groups of each random grouping, if the fit has its rows."""
    if not (fit.dataset and fit.layout.groupings):
        return {}
    codes = np.asarray(fit.dataset.example.in_memory("This")[1].groupings).T
    counts = dict(zip(fit.recipe.roles.groupings, map(len, map(np.unique, codes)), strict=True))
    return {grouping: counts[grouping] for grouping in fit.layout.groupings}


class Summary(NamedTuple):
    """An ICC or a median ratio. `distance` takes the SDs, and `shown` turns that into the value."""

    name: str
    grouping: Grouping
    distance: Callable[[Array], float]
    shown: Callable[[Array], Array]


def summaries(fit: Fit, family: Mixed) -> Iterator[Summary]:
    """Yield each grouping's latent ICC and, where effects are ratios, its median ratio.

    The ICC is the correlation of two rows that share a group, and so also share any groups around
    it. The ratio is that of the higher of two groups to the lower (Larsen et al., 2000).
    """
    effects, link = family.covariance.effects, family.held.link
    places = [k for k, effect in enumerate(fit.layout.effects) if not effect.column.parts]
    is_whole = len(places) == len({effect.grouping for effect in effects})
    for k in places:
        if not (grouping := fit.layout.effects[k].grouping):
            continue
        end = "" if len(fit.layout.groupings) == 1 else f"({grouping_name(grouping)})"
        around = family.around[effects[k].grouping]
        shared = [j for j in places if effects[j].grouping in around]

        def ratio(sds: Array, shared: list[int] = shared) -> float:
            others = sum(sds[j] ** 2 for j in places if j not in shared)
            return float(np.sqrt(np.square(sds[shared]).sum() / (link.variance + others)))

        if is_whole:
            yield Summary(f"icc{end}", grouping, ratio, lambda root: 1 - 1 / (1 + root**2))
        if link.measure.is_ratio:
            name = f"median_{link.measure.column}{end}"
            yield Summary(name, grouping, itemgetter(k), lambda sd: np.exp(MEDIAN_GAP * sd))


def _jacobian(function: Callable[[Array], Array], parameters: Array) -> Array:
    moves = STEP * np.eye(len(parameters))
    changes = [function(parameters + move) - function(parameters - move) for move in moves]
    return np.asarray(np.transpose(changes) / (2 * STEP))


def _wald_limits(fit: Fit, family: Mixed) -> Array:
    """Return Wald limits, from the logarithm of an SD and Fisher's z of a correlation."""
    count, working = len(family.covariance.effects), fit.estimate.working

    def near_normal(parameters: Array) -> Array:
        values = family.covariance.components(parameters)
        return np.append(np.log(values[:count]), np.arctanh(values[count:]))

    values, jacobian = near_normal(working), _jacobian(near_normal, working)
    status = np.full(len(jacobian), Status.FINITE, object)
    columns = infer(fit, Quantities(pd.RangeIndex(len(values)), values, jacobian, status))
    limits = np.column_stack([columns["conf_low"], columns["conf_high"]])
    return np.concatenate([np.exp(limits[:count]), np.tanh(limits[count:])])


def _recovered(summary: Summary, values: Array, limits: Array, correlations: Array) -> Array:
    """Return a summary and its limits, from those of the SDs (Zou and Donner, 2008).

    Each SD's limits say how far it alone would move the summary. Those distances are combined as
    standard errors would be. With one SD, they are just its limits transformed.
    """
    centre, moves = summary.distance(values), np.zeros((len(values), 2))
    for k, side in np.ndindex(moves.shape):
        moved = np.where(np.arange(len(values)) == k, limits[k, side], values)
        moves[k, side] = summary.distance(moved) - centre
    signs, found = np.sign(moves[:, 1] - moves[:, 0]), [centre]
    for side, reach in ((-1, moves.min(axis=1)), (1, moves.max(axis=1))):
        length = np.sqrt((signs * reach) @ correlations @ (signs * reach))
        found.append(centre + side * (np.inf if np.isinf(reach).any() else length))
    return summary.shown(np.clip(found, 0, None))


@np.errstate(all="ignore")
def random_effects(fit: Fit) -> pd.DataFrame:
    """Tabulate the SDs, the correlations, the ICCs and the median odds ratios."""
    family = mixed_family(fit, "random_effects")
    values, count = component_values(fit, family), len(fit.layout.effects)
    if (found := fit.components) is None:
        unknown = np.full((len(values), 2), np.nan)
        limits = _wald_limits(fit, family) if isinstance(fit.variance, Pooled) else unknown
        found = Components(np.where(np.isfinite(values)[:, None], limits, np.nan), unknown)
    slopes = _jacobian(family.covariance.components, fit.estimate.working)[:count]
    covariance = sandwich(slopes, need(fit.variance, "random_effects").matrix)
    errors = np.sqrt(covariance.diagonal())
    correlations = np.where(np.eye(count), 1, np.nan_to_num(covariance / np.outer(errors, errors)))
    rows = dict(zip(fit.layout.variances, np.column_stack([values, *found]), strict=True))
    for summary in summaries(fit, family):
        numbers = _recovered(summary, values[:count], found.limits[:count], correlations)
        rows[summary.name] = np.append(numbers, [np.nan] * 2)
    columns = ["estimate", "conf_low", "conf_high", "statistic", "p_value"]
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="parameter"), columns)
    words = {0: "zero: the groups differ no more than by chance", np.inf: "infinite"}
    remarks = [words.get(value, "") for value in values[:count]]
    remarks += ["at its limit" if abs(value) == 1 else "" for value in values[count:]]
    varied = dict.fromkeys(one.column.name for one in fit.layout.effects if one.column.parts)
    where = f"where {named(varied)} {'is' if len(varied) == 1 else 'are'} 0" if varied else ""
    return table.assign(note=notes(fit, remarks + [where] * (len(rows) - len(remarks))))


def chosen_grouping(fit: Fit, group: str | None, purpose: str) -> int:
    """Return the number of the grouping that `group=` names, or of the only one."""
    mixed_family(fit, purpose)
    groupings = fit.layout.groupings
    if group is None:
        found = list(groupings)
    else:
        # The classes of (1 | school/class) are called school:class, and also just class.
        parts = {part.strip(" `") for part in str(group).split(":")}
        found = [one for one in groupings if one == (group,) or set(one) == parts]
        found = found or [one for one in groupings if one[-1] == group]
    if len(found) != 1:
        raise OptionError(
            f"{purpose} needs group= to name one of this model's groupings: "
            f"{listing(list(map(grouping_name, groupings)))}."
        )
    return fit.recipe.roles.groupings.index(found[0])


def group_effects(fit: Fit, alpha: float, group: str | None) -> pd.DataFrame:
    """Tabulate each group's effects, with errors that allow for the estimated parameters.

    The variance is the conditional mean squared error of Booth and Hobert (1998).
    """
    check_alpha(alpha)
    number = chosen_grouping(fit, group, "group_effects()")
    groups, covariance = need(fit.groups, "group_effects()"), mixed_family(fit, "").covariance
    places, found, ids = covariance.by_grouping[number], groups.effects[number], groups.ids[number]
    scaling = covariance.scaling[np.ix_(places, places)]
    values, jacobian = (
        (found.effects @ scaling.T).ravel(),
        np.concatenate(scaling @ found.jacobians),
    )
    own = (scaling @ found.covariances @ scaling.T).diagonal(0, 1, 2).ravel()
    # With an SD of zero every effect is 0, and an interval of no width would claim too much.
    own = np.where(own > 0, own, np.nan)
    terms = [fit.layout.effects[k].column.name for k in places]
    if len(terms) > 1:
        levels = [ids.get_level_values(k).repeat(len(terms)) for k in range(ids.nlevels)]
        ids = pd.MultiIndex.from_arrays([*levels, terms * len(ids)], names=[*ids.names, "term"])
    status = np.where(own > 0, "", "the estimated SD is zero")
    effects = Quantities(ids, values, jacobian, status, own_variance=own)
    return tabulate(fit, effects, alpha)[["estimate", "std_error", "conf_low", "conf_high", "note"]]
