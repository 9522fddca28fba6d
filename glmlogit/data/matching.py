"""Matched sets: which of them say anything, and what must be constant within them."""

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, role_key
from glmlogit.data.outcomes import BinaryOutcome, truth_of
from glmlogit.data.recipe import role_values
from glmlogit.data.selection import Exclusions, Roles
from glmlogit.errors import DataError, listing

# The recursion holds a few tables of rows × cases for a set.
MAX_SET_CELLS = 25_000_000
CONCORDANT = "in matched sets whose outcome does not vary"


def informative_sets(rows: Columns, events: Array, roles: Roles) -> tuple[Columns, Exclusions, int]:
    """Of rows in set order, keep the sets with both outcomes; also count the sets left out."""
    column = rows[role_key("groups")]
    groups, names = column.values, column.levels or ()
    for role in ("freq_weights", "sampling_weights", "cluster", "strata"):
        if (values := role_values(rows, role)) is not None:
            varying = groups[1:][(groups[1:] == groups[:-1]) & (values[1:] != values[:-1])]
            if len(varying):
                raise DataError(
                    f"{role}= applies to whole matched sets, but {roles.named[role]!r} varies "
                    f"within set {listing([names[k] for k in np.unique(varying)], 4)}."
                )
    sizes, cases = column.counts(), column.counts(events)
    cells = sizes * np.minimum(cases, sizes - cases)
    if cells.max(initial=0) > MAX_SET_CELLS:
        worst = int(cells.argmax())
        raise DataError(
            f"Set {names[worst]!r} has {sizes[worst]:,} rows with {cases[worst]:,.0f} cases, too "
            f"many for the exact likelihood (rows × cases may be {MAX_SET_CELLS:,}). With sets "
            f"this large, logit with C({roles.groups}) as a term gives nearly the same answer."
        )
    kept = (cells > 0)[groups]
    exclusions = Exclusions(0, {CONCORDANT: int(np.count_nonzero(~kept))}, {})
    dropped = int(np.count_nonzero((cells == 0) & (sizes > 0)))
    return rows.take(np.flatnonzero(kept)) if dropped else rows, exclusions, dropped


def two_values(response: Column) -> Array:
    """Code one partition's response as 0 and 1, either way round, before the event is known."""
    column = response.labelled()
    if len(column.levels or ()) > 2:
        # Only several spellings of yes and no can be this many; anything else is refused here.
        outcome = BinaryOutcome.learn("The response", column, None, None)
        return outcome.encode(column, Columns({}, pd.RangeIndex(len(column.values))), None)
    truths = {truth_of(level) for level in column.levels or ()}
    return column.values * float(truths not in ({True}, {False}))
