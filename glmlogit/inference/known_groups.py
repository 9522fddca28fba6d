"""Which of a mixed model's groups each predicted row is in, if the fit knows them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.reading.dtypes import read_labels
from glmlogit.data.reading.frames import Frame
from glmlogit.data.recipe import Rows
from glmlogit.data.roles import Roles
from glmlogit.data.rows.groupings import joined_labels
from glmlogit.errors import InferenceWarning, check_choice, counted, warn
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.mixed import InGroups
from glmlogit.formula.random import grouping_name
from glmlogit.inference.random_effects import mixed_family
from glmlogit.records.steps import named

KNOWN, AVERAGED = "in its group", "averaged over groups"


def in_groups(
    fit: Fit, data: Any, average: bool, rows: Rows, block: Block | None
) -> tuple[Fit, Block | None, Array | None]:
    """Return a fit and a block that predict within known groups, and the kind of each prediction.

    `rows` were read from `data` or, without it, are the fit's own, with their `block`.
    """
    check_choice("average", average, (True, False))
    if not (average or fit.recipe.roles.has_random):
        return fit, block, None
    family, groupings = mixed_family(fit, "average=True"), fit.recipe.roles.groupings
    places = np.full((len(groupings), rows.columns.n_rows), -1)
    for k in range(0 if average else len(groupings)):
        if block is None:
            places[k] = _places(fit, k, Frame(data), rows)
        elif fit.groups:
            places[k] = np.unique_inverse(np.asarray(block.groupings)[:, k])[1]
    patterns, which = np.unique_inverse(2 ** np.arange(len(places)) @ (places >= 0))
    kinds = np.array([*(_kind(list(map(grouping_name, groupings)), own) for own in patterns), ""])
    kinds = kinds[np.nan_to_num(rows.spread(which * 1.0), nan=-1).astype(int)]
    if not patterns.any():
        return fit, block, kinds
    _, effects, shared = need(fit.groups, "This")
    family = InGroups(family.held, family.covariance, family.around, groups=effects, shared=shared)
    block = replace(block or fit.recipe.predictors(rows.columns), groupings=places.T)
    return replace(fit, estimate=replace(fit.estimate, family=family)), block, kinds


def _kind(names: list[str], pattern: int) -> str:
    """Describe a prediction, given a bit for each grouping that says whether its group is known."""
    known = [bool(pattern >> k & 1) for k in range(len(names))]
    if len(set(known)) == 1:
        return KNOWN if known[0] else AVERAGED
    others = (name for name, is_known in zip(names, known, strict=True) if not is_known)
    return f"in its {named(compress(names, known))}, averaged over {named(others)}"


def _places(fit: Fit, number: int, frame: Frame, rows: Rows) -> Array:
    """Return the place of each new row's group among the fit's, or -1, and warn of new groups."""
    if not set(grouping := fit.recipe.roles.groupings[number]) <= set(frame.names):
        return np.full(rows.columns.n_rows, -1)
    series = frame.read([], Roles(groupings=(grouping,)))[0]
    column = joined_labels([read_labels(name, series[name]) for name in grouping])
    known = {label: k for k, label in enumerate(fit.groups.ids[number])} if fit.groups else {}
    places = np.array([*(known.get(level, -1) for level in column.levels or ()), -1])[column.values]
    places = places if rows.positions is None else places[rows.positions]
    if new := np.count_nonzero(places < 0):
        warn(
            f"The fit has no effect for the {grouping_name(grouping)} of {counted(new, 'row')}, so "
            "those predictions are averaged over its groups. Pass average=True to average over "
            "all groups in every row.",
            InferenceWarning,
        )
    return np.asarray(places)


def with_kind(name: Hashable, kinds: Array | None) -> Hashable:
    """Add to the name of some predictions which kinds they are, if there are several to be had."""
    if kinds is None:
        return name
    present = sorted(
        set(kinds.tolist()) - {""}, key=lambda kind: (kind != KNOWN, kind == AVERAGED, kind)
    )
    return f"{name} {', or else '.join(present or [AVERAGED])}"
