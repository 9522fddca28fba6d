"""All the words for separation: the verdict, its cause, what is left, and the remedy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, clean_label, role_values
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.layout import Parameter
from glmlogit.engine.estimate import Estimate, informative_rows
from glmlogit.engine.objective import Likelihood
from glmlogit.errors import NotDefinedError, counted, listing
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.base import Family
from glmlogit.families.binary import Binary
from glmlogit.records.description import Informative
from glmlogit.records.findings import Separation

# Sentences about levels before the rest are only counted.
MOST_FINDINGS = 4
# A factor with this many levels is more likely people or sites than an exposure.
MANY_GROUPS = 10


def describe_separation(fit: Fit) -> Separation:
    """Return the verdict on the data of a fit; for a penalised fit, on its unpenalised terms."""
    return fit.remember("separation", lambda: _describe(fit)) if fit.is_separated else fit.overlap()


def informative(fit: Fit) -> Informative | None:
    """Count what the finite estimates rest on, if separation takes some whole rows but not all."""
    if not (fit.estimate.cone and fit.supremum and fit.dataset):
        return None
    likelihood = fit.supremum.limit.likelihood
    classes, clusters = fit.remember("informative", lambda: informative_rows(likelihood))
    some = 0 < classes.sum() < fit.dataset.census.classes.sum()
    return (
        Informative(classes, 0 if fit.recipe.roles.second_cluster else len(clusters))
        if some
        else None
    )


def finite_method(fit: Fit) -> str:
    """Name the call that would give this model finite estimates under separation."""
    if fit.imputations:
        return finite_method(fit.imputations[0])
    if not fit.variance:
        return "a penalty on every term"
    return 'fit(method="firth")' + (" without nominal terms" if fit.recipe.outcome.nominal else "")


def need_finite(fit: Fit, purpose: str) -> None:
    """Refuse a fit that is separated, may be, or did not converge. `purpose` is "to ..."."""
    if fit.is_separated and not fit.estimator.is_always_finite:
        raise NotDefinedError(
            f"This fit is separated, so it is not a model {purpose}: it predicts some outcomes "
            f"with certainty. Use {finite_method(fit)}, which keeps the estimates finite."
        )
    if not fit.estimate.converged:
        raise NotDefinedError(f"This is not a model {purpose}. {next(fit.shortfalls()).message}")


def _remedy(fit: Fit, lost: list[Parameter]) -> str:
    if fit.estimator.is_always_finite:
        return "Firth's estimates are finite."
    if not fit.variance:
        return "For finite estimates, penalise these terms too, by a penalty above zero."
    remedy = f"For a finite estimate, use {finite_method(fit)}."
    if fit.recipe.outcome.family != Binary():
        return remedy
    factors = {part.factor.name: part.factor for parameter in lost for part in parameter.parts}
    for factor in factors.values():
        columns, levels = factor.expression.columns, factor.levels or ()
        if levels and (len(levels) >= MANY_GROUPS or columns == (fit.recipe.roles.cluster,)):
            return (
                f"If the levels of {columns[0]} are people or other groups to adjust for, drop "
                f"their dummies, which bias the other estimates, and use clogit(..., "
                f"groups={columns[0]!r}). Otherwise, merge sparse levels or use "
                f"{finite_method(fit)}."
            )
    return remedy


def _describe(fit: Fit) -> Separation:
    if fit.imputations:
        return _describe_pooled(fit)
    if fit.verdict:
        return fit.verdict
    dataset = need(fit.dataset, "The verdict on separation")
    supremum, layout = need(fit.supremum, "The verdict on separation"), fit.layout
    kind, cone = supremum.kind, supremum.limit.cone
    if cone is None:
        finding = (
            "Separation is undecided: the classes are so close to being separated that rounding "
            "error could change the answer. Do not report these estimates."
        )
        return Separation(kind, finding, _remedy(fit, []))
    estimate = replace(
        fit.estimate, cone=fit.estimate.cone or cone.widened(len(fit.estimate.working))
    )
    assert estimate.cone is not None
    lost, values = list(compress(layout.parameters, estimate.lost)), estimate.values[estimate.lost]
    direction = np.where(estimate.lost, estimate.coordinates.transform @ estimate.cone.direction, 0)
    causes, rows = _causes(dataset, supremum.limit.likelihood, lost)
    by = "by maximum likelihood " if fit.estimator.is_always_finite else ""
    finding = f"{kind.capitalize()} separation. {causes}, so {by}{_effects(fit, lost, values)}."
    if not by and np.isfinite(estimate.values).any():
        finding += f" The other estimates rest on {_remainder(fit)}."
    return Separation(
        kind,
        finding,
        _other_reference(fit, estimate) + _remedy(fit, lost),
        tuple(zip(layout.index[estimate.lost], values.tolist(), strict=True)),
        rows,
        pd.Series(direction / np.abs(direction).max(), layout.index, name="direction"),
    )


def _other_reference(fit: Fit, estimate: Estimate) -> str:
    """Name a reference that works, where the one in use has an outcome that never varies."""
    dataset, schema = need(fit.dataset, "The verdict on separation"), fit.recipe.schema
    if not (dataset.local and fit.recipe.outcome.has_risks) or fit.estimator.is_always_finite:
        return ""
    rows, separated = (
        dataset.local[0].columns,
        separated_rows(need(fit.supremum, "This").limit.likelihood),
    )
    for name, factor in schema.factors.items():
        own = fit.layout.positions([name])
        if (
            factor.levels is None
            or factor.reference is None
            or len(own) < 2
            or not estimate.lost[own].all()
        ):
            continue
        levels = factor.levels or ()
        left = np.bincount(factor.values(rows, schema.scope), ~separated, len(levels))
        if not left[factor.reference] and np.count_nonzero(left) > 1:
            return (
                f"The reference level, {levels[factor.reference]}, is itself separated, so no "
                "comparison with it is finite. Pass "
                f"reference={{{factor.expression.columns[0]!r}: {levels[left.argmax()]!r}}}. "
            )
    return ""


def _describe_pooled(fit: Fit) -> Separation:
    separated = {k: one for k, one in enumerate(fit.imputations, 1) if one.is_separated}
    found, lost = describe_separation(separated[min(separated)]), fit.estimate.lost
    which = (
        f"imputation{'s' if len(separated) > 1 else ''} {listing(list(separated))} of "
        f"{len(fit.imputations)}"
    )
    finding = f"The data are separated in {which}. In imputation {min(separated)}: {found.finding}"
    limits = tuple(zip(fit.layout.index[lost], fit.estimate.values[lost].tolist(), strict=True))
    return replace(found, finding=finding, _limits=limits or found._limits)


def _remainder(fit: Fit) -> str:
    if (left := informative(fit)) is None:
        return "the classes that still overlap"
    clusters = f" in {counted(left.clusters, 'cluster')}" if left.clusters else ""
    noun = "trial" if fit.recipe.roles.trials else "row"
    return f"the remaining {counted(left.classes.sum(), noun)}{clusters}"


def _effects(fit: Fit, parameters: list[Parameter], values: Array) -> str:
    """Say what becomes of the coefficients; intercepts are named only if nothing else is lost."""
    slopes = np.array([parameter.role == "slope" for parameter in parameters])
    noun, up, down = fit.recipe.outcome.measure.name, "infinite", "0 (coefficient -inf)"
    if not (slopes.any() and fit.recipe.outcome.measure.is_ratio):
        noun, up, down, slopes = "estimate", "+inf", "-inf", slopes | ~slopes.any()
    states = {up: values > 0, down: values < 0, "not determined": np.isnan(values)}
    clauses = []
    for words, own in states.items():
        if names := [parameter.label for parameter in compress(parameters, own & slopes)]:
            plural, verb = ("s", "are") if len(names) > 1 else ("", "is")
            clauses.append(f"the {noun}{plural} of {listing(names, quote=False)} {verb} {words}")
    return ", and ".join(clauses)


def separated_rows(limit: Likelihood) -> Array:
    """Return which rows of a limit model are separated, wholly or from some class."""
    return np.concatenate(limit.source.reduce(partial(_separated, limit.family)))


def _separated(family: Family, block: Block) -> list[Array]:
    return [np.asarray(family.separated(block).any(axis=1))]


def _apart(family: Family, block: Block) -> tuple[Array, float]:
    """Count by class the rows at each column of the mask, and all rows that are separated."""
    mask = family.separated(block)
    return family.class_shares(block) @ mask, float(mask.any(axis=1).sum())


def _causes(
    dataset: Dataset, limit: Likelihood, lost: list[Parameter]
) -> tuple[str, pd.Index | None]:
    """Return the cause in words, and the separated rows if they are at hand."""
    outcome, variables = dataset.recipe.outcome, dataset.recipe.schema.variables
    sets = list(dict.fromkeys(p.variables for p in lost if p.variables))
    names = list(dict.fromkeys(name for found in sets for name in found) or variables)
    findings: list[str] = []
    index, (apart, unexplained) = None, limit.source.reduce(partial(_apart, limit.family))
    if dataset.local is not None:
        rows, block = dataset.local
        separated = separated_rows(limit)
        index = rows.index[np.flatnonzero(rows.spread(separated))]
        repeats = role_values(rows.columns, "freq_weights")
        repeats = np.ones(len(block)) if repeats is None else repeats
        evidence = _Evidence(dataset, block, separated, repeats, separated.copy())
        for chosen in dict.fromkeys([*((name,) for name in names), *sets]):
            if block.groups is None and evidence.unexplained.any():
                findings += evidence.about({name: rows.columns[name] for name in chosen})
        unexplained = repeats[evidence.unexplained].sum()
    # A finding that is only counted has no text.
    worded = list(filter(None, findings))[:MOST_FINDINGS]
    if more := len(findings) - len(worded):
        findings = [*worded, f"likewise in {counted(more, 'more group')}"]
    if unexplained:
        subject = ("a combination of " if len(names) > 1 else "") + listing(names, quote=False)
        where = counted(unexplained, "more row" if findings else "row")
        findings.append(f"{subject} {outcome.perfect_prediction(apart)} in {where}")
    text = "; ".join(findings)
    return text if text.startswith(tuple(names)) else text[0].upper() + text[1:], index


@dataclass(frozen=True)
class _Evidence:
    """Finds groups of rows that are wholly separated, and crosses them off as explained."""

    dataset: Dataset
    block: Block
    separated: Array
    repeats: Array
    unexplained: Array

    def about(self, columns: dict[str, Column]) -> Iterator[str]:
        """Describe cells of these variables, or the two tails of one continuous variable."""
        factors = self.dataset.recipe.schema.factors.values()
        coded = {name for f in factors if f.levels is not None for name in f.expression.columns}
        discrete = [
            name in coded
            or column.levels is not None
            or ((column.values == 0) | (column.values == 1)).all()
            for name, column in columns.items()
        ]
        if all(discrete):
            yield from self._cells({name: column.labelled() for name, column in columns.items()})
        elif len(columns) == 1:
            yield from self._tails(*next(iter(columns.items())))

    def _cells(self, columns: dict[str, Column]) -> Iterator[str]:
        shape = [len(column.levels or ()) for column in columns.values()]
        cells = np.ravel_multi_index([column.values for column in columns.values()], shape)
        candidates = np.setdiff1d(cells[self.unexplained], pd.unique(cells[~self.separated]))
        for position, cell in enumerate(candidates):
            if position > MOST_FINDINGS:
                self.unexplained[np.isin(cells, candidates)] = False
                yield from [""] * (len(candidates) - position)
                return
            row = int(np.argmax(cells == cell))
            parts = [f"{name} = {(c.levels or ())[c.values[row]]}" for name, c in columns.items()]
            yield from self._say(cells == cell, " and ".join(parts))

    def _tails(self, name: str, column: Column) -> Iterator[str]:
        values, response, tails = column.values * 1.0, self.block.response, []
        for sign, relation in ((1, "≥"), (-1, "≤")):
            signed = sign * values
            unlike = ~self.separated | (response != response[signed.argmax()])
            tail = signed > signed[unlike].max(initial=-np.inf)
            if (tail & self.unexplained).any():
                tails.append(
                    (tail, f"{name} {relation} {clean_label(sign * signed[tail].min()):.10g}")
                )
        # Tails that leave rows unexplained are a coincidence of some other cause.
        if tails and np.logical_or.reduce([tail for tail, _ in tails])[self.unexplained].all():
            for tail, condition in tails:
                yield from self._say(tail, condition)

    def _say(self, rows: Array, condition: str) -> Iterator[str]:
        outcome, seen = self.dataset.recipe.outcome, np.unique(self.block.response[rows])
        count, absent = (
            self.repeats[rows].sum(),
            set(range(len(outcome.levels))) - set(seen.tolist()),
        )
        if not absent:
            return
        self.unexplained[rows] = False
        if len(seen) == 1:
            subject = f"all {counted(count, 'row')} with {condition} have"
            subject = f"the one row with {condition} has" if count == 1 else subject
            yield f"{subject} {outcome.having(int(seen[0]))}"
        else:
            classes = " or ".join(outcome.having(code) for code in sorted(absent)[:5])
            yield f"none of the {counted(count, 'row')} with {condition} has {classes}"
