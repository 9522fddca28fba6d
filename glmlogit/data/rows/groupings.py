"""The groups of random terms: which group each row is in, and how the groupings nest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.block import is_nested
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns
from glmlogit.data.roles import Roles, role_key
from glmlogit.formula.random import Grouping, grouping_name


def grouping_key(number: int) -> str:
    """Return the key among the columns of the grouping at this place in `Roles.groupings`."""
    return role_key(f"grouping[{number}]")


def group_codes(rows: Columns, roles: Roles) -> Array | None:
    """Return each row's group, with a column for each grouping, unless new rows lack one."""
    keys = [grouping_key(k) for k in range(len(roles.groupings))]
    if not (keys and all(key in rows for key in keys)):
        return None
    return np.array([rows[key].values for key in keys], np.intp).T


def joined_labels(columns: list[Column]) -> Column:
    """Return the combinations of some labels, as tuples. Where one is missing, so is the result."""
    if len(columns) == 1:
        return columns[0]
    codes = np.array([column.values for column in columns], np.intp)
    known, joined = (codes >= 0).all(axis=0), np.zeros(codes.shape[1], np.intp)
    for own in codes:
        joined = np.unique_inverse(joined * (own.max(initial=0) + 2) + own)[1]
    _, first, joined[known] = np.unique(joined[known], return_index=True, return_inverse=True)
    parts = (
        [(column.levels or ())[code] for code in own[known][first]]
        for column, own in zip(columns, codes, strict=True)
    )
    return Column("category", np.where(known, joined, -1), tuple(zip(*parts, strict=True)))


def with_groupings(rows: Columns, roles: Roles) -> tuple[Columns, Roles]:
    """Add each grouping to the rows in use, and take the outermost groupings as their clusters.

    Clusters are the units that are independent of each other, which resampling and the measures of
    performance need. Nested groupings have one way of clustering. Of crossed ones, the two with
    the fewest groups are kept.
    """
    if not roles.groupings:
        return rows, roles
    keys = {name: role_key(role) for role, name in roles.grouping_roles.items()}
    labels = [joined_labels([rows.whole[keys[name]] for name in one]) for one in roles.groupings]
    rows = replace(rows, whole={**rows.whole, **{grouping_key(k): c for k, c in enumerate(labels)}})
    codes = [rows[grouping_key(k)].values for k in range(len(labels))]
    outermost: list[int] = []
    for k in sorted(range(len(codes)), key=lambda k: np.count_nonzero(np.bincount(codes[k]))):
        if not any(is_nested(codes[k], codes[other]) for other in outermost):
            outermost.append(k)
    ways = dict(zip(("cluster", "second_cluster"), outermost, strict=False))
    whole = {**rows.whole, **{role_key(way): labels[k] for way, k in ways.items()}}
    names = [*(grouping_name(roles.groupings[k]) for k in ways.values()), None]
    return replace(rows, whole=whole), replace(roles, cluster=names[0], second_cluster=names[1])


def group_index(labels: Sequence[Any], grouping: Grouping) -> pd.Index:
    """Return the labels of some groups as an index, with a level for each of their columns."""
    if len(grouping) == 1:
        return pd.Index(labels, name=grouping[0])
    return pd.MultiIndex.from_tuples(labels, names=grouping)
