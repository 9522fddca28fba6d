"""Datasets of imputed frames, which are imputed again if an analysis needs more than they knew."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlogit.data.columns import Column
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.factors import response_column
from glmlogit.data.design.outcomes import Outcome
from glmlogit.data.design.schema import Schema
from glmlogit.data.loading import read_completed, read_dataset
from glmlogit.data.reading.frames import Frame
from glmlogit.data.recipe import Recipe
from glmlogit.data.specification import Specification
from glmlogit.formula.scope import capture_scope
from glmlogit.imputation.plan import Request
from glmlogit.imputation.rows import Incomplete, read_incomplete
from glmlogit.imputation.run import Run, columns_read, run_imputation


def request_of(
    specification: Specification, frame: Frame, confounders: Schema | None, **options: Any
) -> Request:
    """Read a model's formula against a frame, and join it with the options of `impute`."""
    formula = specification.parse(frame)
    scope = capture_scope(formula, frame.names, len(frame.native), specification.remembered)
    request = Request(formula, scope, specification.roles, specification.outcome, **options)
    return _adjusted(request, confounders)


def _adjusted(request: Request, confounders: Schema | None) -> Request:
    """Add the terms of a propensity model. They bear on the outcome, which weights alone hide."""
    if confounders is None:
        return request
    own, theirs = request.formula, confounders.formula
    terms = {frozenset(term): term for term in (*theirs.terms, *own.terms)}.values()
    formula = replace(
        own, terms=tuple(sorted(terms, key=len)), float32=own.float32 | theirs.float32
    )
    return replace(request, formula=formula, scope={**confounders.scope, **request.scope})


def incomplete_rows(frame: Frame, request: Request, drop: bool = True) -> Incomplete:
    """Read the rows that a request would impute."""
    return read_incomplete(frame, request.formula, request.roles, request.auxiliary, drop)


def read_and_impute(
    specification: Specification, confounders: Schema | None, frame: Frame
) -> Dataset:
    """Impute whatever a model's columns lack, with all that it knows, and read the frames."""
    request = request_of(specification, frame, confounders)
    if not (data := incomplete_rows(frame, request)).gaps:
        return read_dataset(specification, frame.native)
    return RunImputer(specification, confounders, run_imputation(frame, data, request, {})).read()


def read_imputations(imputer: RunImputer) -> Dataset:
    """Read the frames of a run, or new ones if the model needs more than that run knew."""
    run = imputer.run
    if not run.frames.is_intact():
        imputer = replace(imputer, is_intact=False)
        return imputer.agreeing(imputer.read())
    asked = request_of(imputer.specification, run.frames.example, imputer.confounders)
    if (agreeing := _agreeing(run, asked)) is None:
        return read_dataset(imputer.specification, run.original)
    return replace(imputer, run=agreeing).read()


def _agreeing(run: Run, asked: Request) -> Run | None:
    """Return a run that knows all of an analysis: this one if it does, or else a new one.

    Frames whose rows were repeated serve no analysis with other frequency weights. If that has no
    gaps either, it needs no run at all.
    """
    request, original = run.extended(asked), Frame(run.original)
    formula, data = request.formula, incomplete_rows(original, request)
    if data.gaps.keys().isdisjoint(formula.columns):
        return run if request.roles.freq_weights == run.request.roles.freq_weights else None
    observed = data.rows.take(np.flatnonzero(~data.lacking(formula.response.columns)))
    response = response_column(formula.response, observed, request.scope)
    if not (added := tuple(run.lacks(asked, request.outcome(formula.response.name, response)))):
        return run
    again = run_imputation(original, data, request, run.options)
    return replace(again, imputed=replace(again.imputed, added=added))


@dataclass(frozen=True)
class RunImputer:
    """The `run` behind a model. It can be made again if the user left its frames intact."""

    specification: Specification
    confounders: Schema | None
    run: Run
    is_intact: bool = True

    def __getstate__(self) -> dict[str, Any]:
        # A pickled result must not carry names, addresses or whatever else the frames hold. The
        # formula is kept as it was read, since "y ~ . - name" cannot be read without that column.
        frame = self.run.frames.example
        specification = replace(self.specification, revised=self.specification.parse(frame))
        asked = request_of(specification, frame, self.confounders)
        return vars(self) | {
            "specification": specification,
            "run": self.run.with_only([*columns_read(asked), *columns_read(self.run.request)]),
        }

    def read(self, recipe: Recipe | None = None) -> Dataset:
        """Read the run's frames, by a recipe that is given or else learned from them."""
        dataset = read_completed(self.specification, self.run.frames, recipe)
        # The user's names are kept, since a later call may come from where they cannot be seen.
        remembering = replace(self.specification, remembered=dataset.recipe.schema.scope)
        imputer = replace(self, specification=remembering)
        return replace(dataset, imputed=self.run.imputed, imputer=imputer)

    def agreeing(self, dataset: Dataset) -> Dataset:
        recipe, run = dataset.recipe, self.run
        model = recipe.schema.formula, recipe.schema.scope, self.specification.roles
        asked = _adjusted(Request(*model, _Learned(recipe.outcome)), self.confounders)
        lacking = tuple(run.lacks(asked, recipe.outcome))
        if not lacking or run.frames.gaps.keys().isdisjoint(asked.formula.columns):
            return dataset
        if not self.is_intact:
            return replace(dataset, imputed=replace(run.imputed, lacking=lacking))
        again = _agreeing(run, asked) or run
        return dataset if again is run else replace(self, run=again).read(recipe)


@dataclass(frozen=True)
class _Learned:
    """Stands in for the function that learns an outcome, where that is known already."""

    outcome: Outcome

    def __call__(self, name: str, column: Column) -> Outcome:
        return self.outcome
