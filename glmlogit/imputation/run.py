"""A finished imputation, and what another analysis would need that it did not know."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlogit.data.completed import Completions
from glmlogit.data.design.outcomes import Outcome
from glmlogit.data.imputed import Imputed
from glmlogit.data.reading.frames import Frame
from glmlogit.data.roles import Roles, option_of
from glmlogit.families.links import ODDS_RATIO
from glmlogit.formula.random import grouping_name
from glmlogit.formula.terms import Term, term_name
from glmlogit.imputation.chain import run_chains
from glmlogit.imputation.plan import Request, make_plan
from glmlogit.imputation.refusals import explaining_combinations
from glmlogit.imputation.rows import Incomplete
from glmlogit.records.figures import ImputedValues

# These roles decide which rows there are and what they mean, so an analysis must have the same.
# It may leave out the others.
DEFINING_ROLES = ("subset", "freq_weights", "trials", "groups")
OTHER_ROLES = ("offset", "sampling_weights", "strata", "time")


@dataclass(frozen=True)
class Run:
    """The completed `frames` for a `request`, with all that is needed to impute again.

    Attributes
    ----------
    original
        A private copy of the data with their gaps. Users may change the frames, and those changes
        must not be lost by imputing again.
    size
        The number of observations.
    options
        Those of `impute` that bear only on a fit, and are handed on to it.
    """

    request: Request
    outcome: Outcome | None
    original: Any
    frames: Completions
    imputed: Imputed
    values: Mapping[str, ImputedValues]
    size: float
    options: Mapping[str, Any]

    def snapshot(self) -> Run:
        """Return the same run, with frames that no one else can change."""
        return replace(self, frames=self.frames.snapshot())

    def with_only(self, names: Collection[str]) -> Run:
        """Return the same run, with every frame cut down to these columns."""
        made = {k: Frame(data).copy_of(names) for k, data in self.frames.made.items()}
        frames = replace(self.frames, first=Frame(self.frames.first).copy_of(names), made=made)
        return replace(self, original=Frame(self.original).copy_of(names), frames=frames)

    def extended(self, request: Request) -> Request:
        """Add to another analysis the options of this run, and the columns that it would lose."""
        known, roles = self.request, request.roles
        kept = {role: getattr(known.roles, role) for role in ("sampling_weights", "strata")}
        if not (roles.cluster or roles.groupings):
            names = (name for name in _group_columns(known.roles) if name != roles.groups)
            kept |= dict(zip(("cluster", "second_cluster"), names, strict=False))
        roles = replace(roles, **{r: n for r, n in kept.items() if not getattr(roles, r)})
        request = replace(request, roles=roles, m=known.m, seed=known.seed, cycles=known.cycles)
        return request.with_auxiliary(self.imputed.used)

    def lacks(self, request: Request, outcome: Outcome | None) -> Iterator[str]:
        """Name each part of another analysis that these imputations did not allow for."""
        known, formula = self.request, request.formula
        if formula.response != known.formula.response:
            yield f"the outcome {formula.response.name}"
        elif outcome and not _serves(self.outcome, outcome, request.roles):
            yield "this model of the outcome"
        terms = {frozenset(term) for term in known.formula.terms}
        for term in formula.terms:
            if frozenset(term) not in terms or not _same_constants(term, known, request):
                yield term_name(term)
        for role in (*DEFINING_ROLES, *OTHER_ROLES):
            had, has = (getattr(one.roles, role) for one in (known, request))
            if has != had and (has or role in DEFINING_ROLES):
                yield f"{option_of(role)}{has!r}"
        for name in _group_names(request.roles):
            if name not in _group_names(known.roles):
                yield f"the groups of {name}"
        slopes = {(one.grouping, term) for one in known.formula.random for term in one.terms}
        for one in formula.random:
            for term in (term for term in one.terms if (one.grouping, term) not in slopes):
                yield f"the random slope of {term_name(term)}"


def columns_read(request: Request) -> list[str]:
    """Name every column of the data that a request reads."""
    return [*request.formula.columns, *request.roles.named.values(), *request.auxiliary]


def run_imputation(
    frame: Frame, data: Incomplete, request: Request, options: Mapping[str, Any]
) -> Run:
    """Impute the rows that were read from a frame, with a chain for each imputation."""
    with explaining_combinations(request.formula, data.gaps):
        plan = make_plan(request, data)
        donors, values = zip(*run_chains(plan, request.seed), strict=True)
    gaps = {target.name: data.places[target.gaps] for target in plan.targets}
    sources = dict(zip(gaps, (data.places[own] for own in donors), strict=True))
    each = [{name: sources[name][k] for name in gaps} for k in range(request.m)]
    frames = Completions(data.frame.with_copies(gaps, each[0]), gaps, each)
    results = frames, plan.imputed, dict(zip(gaps, values, strict=True))
    size = plan.block.copies().sum()
    return Run(request, plan.outcome, frame.with_copies({}, {}), *results, size, options)


def _group_names(roles: Roles) -> list[str]:
    ways = (roles.cluster, roles.second_cluster, *map(grouping_name, roles.groupings))
    return [name for name in ways if name]


def _group_columns(roles: Roles) -> list[str]:
    ways = (roles.cluster, roles.second_cluster, *roles.grouping_roles.values(), roles.groups)
    return [name for name in ways if name]


def _same_constants(term: Term, first: Request, second: Request) -> bool:
    """Whether a term's functions and constants, such as the cut-off of I(x > cut), are the same."""
    pairs = ((first.scope[name], second.scope[name]) for factor in term for name in factor.free)
    return all(one is other or np.array_equal(one, other) for one, other in pairs)


def _serves(known: Outcome | None, needed: Outcome, roles: Roles) -> bool:
    """Whether one model of an outcome has another as a special case."""
    if known is None or known.is_fraction != needed.is_fraction:
        return False
    # Without an offset, it makes no difference to a logit which class the others are compared with.
    if not roles.offset and all(
        one.model in ("logit", "mnlogit") and one.measure == ODDS_RATIO for one in (known, needed)
    ):
        return True
    first, second = ((one.model, one.levels, one.measure) for one in (known, needed))
    return first == second and set(needed.nominal) <= set(known.nominal)
