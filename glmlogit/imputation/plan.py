"""What to impute, by which models and from which columns. Every chain follows one plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.columns import Column, Columns, role_values
from glmlogit.data.design.factors import Factor, response_column
from glmlogit.data.design.outcomes import Outcome
from glmlogit.data.design.schema import Schema, learn_schema
from glmlogit.data.design.shapes import Shape, shape_of
from glmlogit.data.imputed import Imputed
from glmlogit.data.roles import Roles, role_key
from glmlogit.formula.random import Grouping
from glmlogit.formula.scope import Scope
from glmlogit.formula.terms import Formula
from glmlogit.imputation.design import Design, widened
from glmlogit.imputation.groups import Groups
from glmlogit.imputation.refusals import (
    refuse_computed_outcome,
    refuse_tally,
    refuse_unfit,
    refuse_unseen_classes,
    refuse_unseen_levels,
)
from glmlogit.imputation.rows import Incomplete
from glmlogit.imputation.sampling import Weights
from glmlogit.imputation.stacks import stacked
from glmlogit.imputation.targets import (
    Method,
    Target,
    as_predictors,
    decided_classes,
    find_target,
)

# An auxiliary variable that is missing in over this share of a variable's gaps predicts it only
# where it is observed. Elsewhere it would hand back the values that were imputed before.
SHARED_GAPS = 0.5
# A chain forgets its start by about the missing share in each cycle. By default it runs until this
# much is left, within these numbers of cycles.
FORGOTTEN, FEWEST_CYCLES, MOST_CYCLES = 0.01, 10, 100
# The missing share of a class of the outcome counts as if it had this many more complete rows.
STEADYING_ROWS = 5


@dataclass(frozen=True)
class Request:
    """The analysis that imputations are to agree with, and the options of `impute`.

    `outcome` learns the response from its name and column, or gives None if its model is unknown.
    """

    formula: Formula
    scope: Scope
    roles: Roles
    outcome: Callable[[str, Column], Outcome | None]
    auxiliary: tuple[str, ...] = ()
    m: int = 20
    seed: int = 0
    cycles: int | None = None

    def with_auxiliary(self, names: Iterable[str]) -> Request:
        """Take as auxiliary variables those of these columns that the model does not read."""
        taken = {*self.formula.columns, *self.roles.named.values()}
        return replace(self, auxiliary=tuple(n for n in dict.fromkeys(names) if n not in taken))


@dataclass(frozen=True)
class Plan:
    """The rows to impute, with any observed values in their gaps, and the models for them.

    Attributes
    ----------
    design, outcome, block
        The analysis model, and all that its block has but for the design.
    wide, known
        The design from which the variables predict each other, and the values of its factors.
    further
        As predictors, the columns that are in no term: auxiliary ones, and those of the design.
    groupings, random_groups
        All groups of rows, from the fewest to the most, and those of each random term.
    """

    rows: Columns
    design: Design
    outcome: Outcome | None
    block: Block
    wide: Design
    known: Mapping[str, Array]
    further: Mapping[str, Array]
    groupings: Sequence[Groups]
    random_groups: Mapping[Grouping, Groups]
    targets: Sequence[Target]
    weights: Weights
    imputed: Imputed
    chains: int = 1

    def stacked(self, chains: int) -> Plan:
        """Repeat for each of several chains all but the columns, which a `State` copies."""
        return replace(
            self,
            block=stacked(self.block, chains),
            groupings=[groups.stacked(chains) for groups in self.groupings],
            random_groups={key: one.stacked(chains) for key, one in self.random_groups.items()},
            targets=[target.stacked(chains) for target in self.targets],
            weights=self.weights._replace(predictors=np.tile(self.weights.predictors, chains)),
            chains=chains,
        )

    @cached_property
    def factors_beside(self) -> dict[str, list[Factor]]:
        """For each target, the factors of the terms that read it and of any random slopes."""
        wide, found = self.wide.schema, {}
        slopes = [term for one in self.design.schema.formula.random for term in one.terms]
        for name in (target.name for target in self.targets):
            terms = [term for term in wide.formula.terms if any(name in f.columns for f in term)]
            names = dict.fromkeys(factor.name for term in terms + slopes for factor in term)
            found[name] = [wide.factors[one] for one in names]
        return found


def make_plan(request: Request, data: Incomplete) -> Plan:
    """Learn the analysis model from some rows, and choose a model for each variable with gaps."""
    formula, given = request.formula, data.rows
    for name in (*formula.columns, *request.auxiliary):
        refuse_unfit(name, given[name], name in request.auxiliary)
    # Any observed values will do to learn levels and knots from.
    rows = given.assign({name: _recycled(given[name], gap) for name, gap in data.gaps.items()})
    wide, known = learn_schema(widened(formula), rows, request.scope, {})
    response = response_column(formula.response, rows, wide.scope)
    outcome = request.outcome(formula.response.name, response)
    factors = {factor.name: wide.factors[factor.name] for factor in formula.factors}
    schema = replace(wide, formula=replace(formula, intercept=True), factors=factors)
    schema = outcome.adapt(schema) if outcome else schema
    block = _block(rows, coded_response(schema, outcome, rows))
    groupings, random_groups = data.groupings(request.roles, request.auxiliary)
    weights = _weights(data, formula, outcome, block)
    design = dict(_design_columns(request.roles, rows, block, groupings, weights))
    refuse_tally(formula, request.roles, data, request.auxiliary, groupings)
    grouped = {groups.name for groups in groupings}
    auxiliary = [name for name in request.auxiliary if name not in grouped]
    further = design | {name: as_predictors(rows[name]) for name in auxiliary}
    targets = _targets(request, data, outcome, groupings, [*further], block.copies())
    refuse_computed_outcome(formula, targets)
    if outcome and has_classes(outcome, block):
        classes = np.where(data.lacking(formula.response.columns), -1, block.response)
        refuse_unseen_classes(targets, classes, outcome)
        targets = [
            one._replace(decides=decided_classes(one, classes)) if one.name in auxiliary else one
            for one in targets
        ]
    for name in (name for name in (*formula.variables, *auxiliary) if name not in grouped):
        refuse_unseen_levels(targets, name, given[name], _is_coded(name, formula))
    if formula.response.code:
        further |= {name: as_predictors(rows[name]) for name in formula.response.columns}
    imputed = Imputed(
        request.m,
        {name: int(gap.sum()) for name, gap in data.gaps.items()},
        {target.name: target.model for target in targets},
        request.cycles or _cycles(targets, outcome, block),
        (*formula.columns, *request.auxiliary),
        request.auxiliary,
        tuple(design),
        tuple(groups.name for groups in groupings),
        {target.name: target.unit.name for target in targets if target.unit is not None},
        tuple(target.name for target in targets if target.method is Method.PREDICTOR),
    )
    own = Design.of(schema, rows, known)
    is_wide = (schema.formula.terms, schema.intercept) == (wide.formula.terms, True)
    models = own, outcome, block, own if is_wide else Design.of(wide, rows, known), known, further
    return Plan(rows, *models, groupings, random_groups, targets, weights, imputed)


def has_classes(outcome: Outcome | None, block: Block) -> bool:
    """Whether each row's outcome is one class, rather than a count or a fraction."""
    return outcome is not None and not outcome.is_fraction and block.trials is None


def coded_response(schema: Schema, outcome: Outcome | None, rows: Columns) -> Array:
    """Return the response as the family takes it or, without a model, as plain numbers."""
    column = response_column(schema.formula.response, rows, schema.scope)
    if outcome is None:
        return column.values * 1.0
    return outcome.encode(column, rows, role_values(rows, "trials"))


def _recycled(column: Column, gaps: Array) -> Column:
    values = column.values.copy()
    values[gaps] = np.resize(values[~gaps], gaps.sum())
    return replace(column, values=values)


def _block(rows: Columns, response: Array) -> Block:
    """Return the analysis model's block, with no design yet and without sampling weights."""
    counts, sets = rows.counts(), role_values(rows, "groups")
    return Block(
        Matrix.of(np.zeros((rows.n_rows, 0))),
        response,
        counts,
        counts,
        offset=role_values(rows, "offset"),
        groups=None if sets is None else sets.astype(np.intp),
        trials=role_values(rows, "trials"),
    )


def _weights(data: Incomplete, formula: Formula, outcome: Outcome | None, block: Block) -> Weights:
    """Study the sampling weights. If outcomes are missing, the weights must help to impute them."""
    values = role_values(data.rows, "sampling_weights")
    is_known = has_classes(outcome, block) and data.gaps.keys().isdisjoint(formula.response.columns)
    classes = block.response if is_known and block.groups is None else None
    return Weights.of(np.ones(len(block)) if values is None else values * 1.0, classes)


def _design_columns(
    roles: Roles, rows: Columns, block: Block, groupings: Sequence[Groups], weights: Weights
) -> Iterator[tuple[str, Array]]:
    """Yield the columns of the design that serve as predictors, each under its name.

    Strata that were chosen by the outcome do not. They would explain it wholly, and leave the
    analysis model nothing to say. Weights that have a model of their own are named, but add none.
    """
    if len(weights.predictors) or weights.by_class:
        yield roles.named["sampling_weights"], weights.predictors
    classes = np.unique_inverse(block.response).inverse_indices
    for role in ("strata", "offset", "trials", "time"):
        name = roles.named.get(role)
        if name is None or name in (groups.name for groups in groupings):
            continue
        column = rows[role_key(role)]
        if Groups.of(name, column.values).shared_values(classes) is not None:
            continue
        yield name, as_predictors(column if column.levels is None else column.labelled())


def _is_coded(name: str, formula: Formula) -> bool:
    """Whether the formula takes a column's numbers for categories, as in C(race)."""
    return any(name in one.columns and shape_of(one) is Shape.CODED for one in formula.factors)


def _targets(
    request: Request,
    data: Incomplete,
    outcome: Outcome | None,
    groupings: Sequence[Groups],
    further: Sequence[str],
    counts: Array,
) -> list[Target]:
    """List the variables with gaps in the order of drawing: outcome, predictors, auxiliaries."""
    formula, gaps, targets = request.formula, data.gaps, []
    response = formula.response
    for name, gap in gaps.items():
        target = find_target(name, data.rows[name], _is_coded(name, formula), groupings, counts)
        helpers = [
            other
            for other in further
            if other not in gaps or gaps[other][gap].mean() <= SHARED_GAPS
        ]
        companions = [other for other in further if other not in helpers]
        method = Method.PREDICTOR if outcome else Method.DIRECT
        if name in request.auxiliary:
            method, helpers, companions = Method.DIRECT, list(further), []
        elif name in response.columns:
            is_mixed = len(response.columns) > 1
            is_plain = outcome and not (outcome.is_fraction or is_mixed or target.unit)
            method = Method.OUTCOME if is_plain else Method.DIRECT
            helpers += response.columns if is_mixed else ()
        target = target._replace(helpers=(*helpers,), companions=(*companions,))
        targets.append(target._replace(method=method, is_outcome=name in response.columns))
    return sorted(
        targets, key=lambda one: (not one.is_outcome, one.name in request.auxiliary, one.gaps.size)
    )


def _cycles(targets: Sequence[Target], outcome: Outcome | None, block: Block) -> int:
    """Choose enough cycles for the class of the outcome that lacks the most of some variable."""
    classes = block.response.astype(np.intp) * has_classes(outcome, block)
    sizes = np.bincount(classes, block.copies()) + STEADYING_ROWS
    share = max(
        (np.bincount(classes[one.gaps], minlength=len(sizes)) / sizes).max() for one in targets
    )
    return int(np.clip(np.ceil(np.log(FORGOTTEN) / np.log(share)), FEWEST_CYCLES, MOST_CYCLES))
