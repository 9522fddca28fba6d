"""Matched sets: which of them say anything, and what must be constant within them."""

from collections import Counter

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, role_key, role_values
from glmlogit.data.expressions import Expression
from glmlogit.data.outcomes import BinaryOutcome, truth_of
from glmlogit.data.recipe import response_column
from glmlogit.data.selection import BROKEN, Exclusions, Roles
from glmlogit.errors import DataError, listing
from glmlogit.formula.scope import Scope

# The recursion holds a few tables of rows × cases for a set.
MAX_SET_CELLS = 25_000_000
CONCORDANT = "in matched sets whose outcome does not vary"


def informative_sets(
    given: Columns, rows: Columns, events: Array, roles: Roles, response: Expression, scope: Scope
) -> tuple[Columns, Exclusions, Counter[str]]:
    """Of complete rows in set order, keep the sets with both outcomes; count the other sets."""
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
    idle = (cells == 0) & (sizes > 0)
    if not idle.any():
        return rows, Exclusions.of(rows, {}), Counter()
    broken = _might_vary(given, idle, response, scope)
    sets = {BROKEN: broken, CONCORDANT: idle & ~broken}
    exclusions = Exclusions.of(rows, {why: chosen[groups] for why, chosen in sets.items()})
    dropped = Counter({why: int(chosen.sum()) for why, chosen in sets.items()})
    return rows.take(np.flatnonzero(~idle[groups])), exclusions, dropped


def _might_vary(given: Columns, idle: Array, response: Expression, scope: Scope) -> Array:
    """Return which idle sets have, with their incomplete rows, both outcomes or an unknown one."""
    groups = given[role_key("groups")].values
    chosen, found = np.append(idle, False)[groups], np.zeros(len(idle), bool)
    for role in ("subset", "freq_weights", "sampling_weights"):
        if (values := role_values(given, role)) is not None:
            chosen &= values != 0
    for name in response.columns:
        if (unknown := given[name].missing()) is not None:
            found[groups[chosen & unknown]] = True
            chosen &= ~unknown
    if chosen.any():
        column = response_column(response, given.take(np.flatnonzero(chosen)), scope).labelled()
        meanings = [v if truth_of(v) is None else str(truth_of(v)) for v in column.levels or ()]
        codes = pd.factorize(np.array(meanings, object))[0][column.values]
        some = np.zeros(len(idle), int)
        some[groups[chosen]] = codes
        found[groups[chosen][codes != some[groups[chosen]]]] = True
    return found


def two_values(response: Column) -> Array:
    """Code one partition's response as 0 and 1, either way round, before the event is known."""
    column = response.labelled()
    if len(column.levels or ()) > 2:
        # Only several spellings of yes and no can be this many; anything else is refused here.
        outcome = BinaryOutcome.learn("The response", column, None, None)
        return outcome.encode(column, Columns({}, pd.RangeIndex(len(column.values))), None)
    truths = {truth_of(level) for level in column.levels or ()}
    return column.values * float(truths not in ({True}, {False}))
