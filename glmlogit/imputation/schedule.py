"""The draws of one cycle, in an order that leaves the joint distribution as it is.

A variable may be drawn without the auxiliary variables that are missing along with it. Their values
then no longer fit its new ones, so they must be drawn anew before any other draw reads them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.imputation.targets import Target


def schedule(targets: Sequence[Target]) -> Iterator[Target]:
    """Yield each draw of a cycle as a target, with just the units and the helpers of that draw."""
    targets = [target for target in targets if len(target.missing)]
    for target, following in zip_longest(targets, targets[1:]):
        companions = [other for other in targets if other.name in target.companions]
        if not companions:
            yield target
            continue
        shared = np.intersect1d(target.gaps, np.concatenate([one.gaps for one in companions]))
        if target.unit is None and len(alone := np.setdiff1d(target.gaps, shared)):
            yield target._replace(missing=alone, helpers=(*target.helpers, *target.companions))
        yield _in_rows(target, shared)
        if len(companions) == 1 and companions[0] is following:
            # Its own draw comes next, so nothing reads its old values.
            continue
        for position, companion in enumerate(companions):
            stale = {later.name for later in companions[position + 1 :]}
            helpers = tuple(name for name in companion.helpers if name not in stale)
            yield _in_rows(companion, shared)._replace(helpers=helpers)


def _in_rows(target: Target, rows: Array) -> Target:
    """Keep a draw to some rows. A variable that belongs to groups is drawn in all of them."""
    if target.unit is not None:
        return target
    return target._replace(missing=np.intersect1d(target.missing, rows))
