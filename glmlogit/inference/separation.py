"""The verdict on separation, in the user's terms."""

from __future__ import annotations

import textwrap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.data.columns import Column, clean_label, role_values
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.layout import Parameter
from glmlogit.errors import NotDefinedError, counted, listing
from glmlogit.inference.fitted import Fit

# Sentences about levels before the rest are only counted.
MOST_FINDINGS = 4


@dataclass(frozen=True, repr=False)
class Separation:
    """Whether the maximum-likelihood estimate exists. It prints in words.

    Attributes
    ----------
    kind : str
        "none", "quasi-complete", "complete", or "undecided" if the arithmetic cannot tell.
    finding : str
        What in the data causes it, as sentences.
    """

    kind: str
    finding: str
    remedy: str = ""
    _limits: tuple[tuple[Hashable, float], ...] = ()
    _rows: pd.Index | None = field(default_factory=lambda: pd.Index([]))
    _direction: pd.Series | None = None

    @property
    def infinite(self) -> dict[Hashable, float]:
        """The coefficients that are +inf or -inf."""
        return {name: value for name, value in self._limits if np.isinf(value)}

    @property
    def undetermined(self) -> list[Hashable]:
        """The coefficients whose sign differs between separating directions."""
        return [name for name, value in self._limits if np.isnan(value)]

    @property
    def rows(self) -> pd.Index:
        """The index labels of the rows that are separated, wholly or from some class."""
        if self._rows is None:
            raise NotDefinedError(
                "Listing the separated rows would gather them from the Dask frame. Their "
                "predictions are exactly 0 or 1: filter predict(frame) instead."
            )
        return self._rows.copy()

    @property
    def direction(self) -> pd.Series | None:
        """Coefficients that separate those rows, scaled to a largest of 1; None under overlap."""
        return None if self._direction is None else self._direction.copy()

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}".strip()

    def __repr__(self) -> str:
        return textwrap.fill(str(self), 100)


def describe_separation(fit: Fit) -> Separation:
    """Return the verdict on the data of a fit, whatever its method."""
    return fit.remember("separation", lambda: _describe(fit))


def _describe(fit: Fit) -> Separation:
    dataset = fit.need_data("The verdict on separation")
    if fit.solution is None:
        raise NotDefinedError("A penalty keeps estimates finite. Ask model.check_separation().")
    supremum, layout = fit.solution.supremum, fit.layout
    kind, cone = supremum.kind, supremum.limit.cone
    if kind == "none":
        return Separation(kind, "No separation: the maximum-likelihood estimate exists.")
    if cone is None:
        return Separation(
            kind,
            "Separation is undecided: the classes overlap, or fail to, by no more than rounding "
            "error. Do not report these estimates.",
            _remedy(fit),
        )
    estimate = fit.estimate if fit.estimate.cone else replace(fit.estimate, cone=cone)
    lost = np.flatnonzero(~np.isfinite(estimate.values) & ~estimate.coordinates.aliased)
    direction = np.zeros(len(layout))
    direction[lost] = (estimate.coordinates.transform @ cone.direction)[lost]
    causes, rows, remaining = _causes(
        dataset, supremum.limit.likelihood.source, [layout.parameters[k] for k in lost]
    )
    effects = _effects([layout.parameters[k] for k in lost], estimate.values[lost])
    finding = f"{kind.capitalize()} separation. {causes}, so {effects}."
    if fit.options.method == "firth":
        finding = f"{kind.capitalize()} separation. {causes}, so by maximum likelihood {effects}."
    elif np.isfinite(estimate.values).any():
        rest = f"the remaining {counted(remaining, 'row')}"
        several = len(fit.recipe.outcome.levels) > 2
        finding += (
            f" The other estimates rest on {'the classes that still overlap' if several else rest}."
        )
    return Separation(
        kind,
        finding,
        _remedy(fit),
        tuple(zip(layout.index[lost], estimate.values[lost].tolist(), strict=True)),
        rows,
        pd.Series(direction / np.abs(direction).max(), layout.index, name="direction"),
    )


def _remedy(fit: Fit) -> str:
    if fit.options.method == "firth":
        return "Firth's estimates are finite."
    return fit.recipe.outcome.remedy if fit.has_likelihood else fit.recipe.outcome.GENERAL_REMEDY


def _effects(parameters: list[Parameter], values: Array) -> str:
    """Say what becomes of the coefficients; intercepts are named only if nothing else is lost."""
    slopes = any(parameter.role == "slope" for parameter in parameters)
    noun, states = "odds ratio", {"inf": "infinite", "-inf": "0 (coefficient -inf)"}
    if not slopes:
        noun, states = "estimate", {"inf": "+inf", "-inf": "-inf"}
    clauses = []
    for state, words in (states | {"nan": "not determined"}).items():
        pairs = zip(parameters, values, strict=True)
        names = [p.label for p, v in pairs if str(v) == state and (p.role == "slope") == slopes]
        if names:
            many = len(names) > 1
            subject = f"the {noun}{'s' * many} of {listing(names, quote=False)}"
            clauses.append(f"{subject} {'are' if many else 'is'} {words}")
    return ", and ".join(clauses)


def _separated(block: Block) -> Array:
    assert block.mask is not None
    return np.asarray(block.mask if block.mask.ndim == 1 else block.mask.any(axis=1))


def _causes(
    dataset: Dataset, limit: Source[Block], lost: list[Parameter]
) -> tuple[str, pd.Index | None, float]:
    """Return the cause in words, the separated rows if they are at hand, and how many remain."""
    outcome = dataset.recipe.outcome
    sets = list(dict.fromkeys(p.variables for p in lost if p.variables))
    names = list(dict.fromkeys(name for found in sets for name in found)) or list(
        dataset.recipe.schema.variables
    )
    findings: list[str] = []
    if dataset.local is None:
        index, unexplained = None, limit.reduce(_count_separated)
        remaining = limit.n_rows - unexplained
    else:
        rows, block = dataset.local
        separated = np.concatenate(limit.reduce(lambda piece: [_separated(piece)]))
        index = rows.index[np.flatnonzero(rows.spread(separated))]
        repeats = role_values(rows.columns, "freq_weights")
        evidence = _Evidence(
            dataset,
            block,
            separated,
            np.ones(len(block)) if repeats is None else repeats,
            separated.copy(),
        )
        remaining = evidence.repeats[~separated].sum()
        if block.groups is None:
            for chosen in dict.fromkeys([*((name,) for name in names), *sets]):
                if evidence.unexplained.any():
                    findings += evidence.about({name: rows.columns[name] for name in chosen})
        unexplained = evidence.repeats[evidence.unexplained].sum()
    if len(findings) > MOST_FINDINGS:
        findings[MOST_FINDINGS:] = [
            f"likewise in {counted(len(findings) - MOST_FINDINGS, 'more group')}"
        ]
    if unexplained:
        subject = f"{'a combination of ' * (len(names) > 1)}{listing(names, quote=False)}"
        where = counted(unexplained, "more row" if findings else "row")
        findings.append(f"{subject} {outcome.perfect_prediction} in {where}")
    text = "; ".join(findings)
    return text if text.startswith(tuple(names)) else text[0].upper() + text[1:], index, remaining


def _count_separated(block: Block) -> float:
    return float(np.count_nonzero(_separated(block)))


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
