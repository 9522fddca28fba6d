"""The data that a model was made from, kept for analyses of columns outside its formula."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.completed import Completions, is_completed
from glmlogit.data.dataset import Dataset
from glmlogit.data.labels import Wording
from glmlogit.data.reading.frames import Frame
from glmlogit.data.roles import Roles
from glmlogit.data.specification import Specification
from glmlogit.errors import DataError
from glmlogit.formula.terms import Formula
from glmlogit.imputation.datasets import RunImputer
from glmlogit.imputing import read_for_model
from glmlogit.report.names import Names
from glmlogit.results.imputations import Imputations
from glmlogit.results.result import Result
from glmlogit.results.weighting import confounders_of, with_propensity

CHANGED = "The data were changed after this model was made. Make the model again, and fit() it."


@dataclass(frozen=True)
class KeptData:
    """A model's arguments, as an `Origin`. The `data` are a view of the caller's frame."""

    specification: Specification
    data: Any
    options: Mapping[str, Any]
    propensity: Result | None

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled result must not carry names, addresses or whatever else the frame holds.
        return type(None), ()

    def frames(self, dataset: Dataset, names: Collection[str]) -> list[Frame]:
        """Return the frame or, if these columns may differ between imputations, that of each."""
        data = self._data(dataset)
        if isinstance(data, Imputations):
            data = data._run.frames if dataset.completions else data._run.original
        if isinstance(data, Completions):
            return [data.example] if data.agree_in(names) else list(map(Frame, data))
        return list(map(Frame, data if is_completed(data) else [data]))

    def wording(self, dataset: Dataset, columns: Collection[str]) -> Wording:
        """Return the labels of the options and of the frame, also for these further columns."""
        known = {*dataset.recipe.names, *columns}
        names = Names.of_frame(labelled_frame(self.data), self.options, known, dataset.headers)
        return names.over(self.data._names) if isinstance(self.data, Imputations) else names

    def read(self, dataset: Dataset, formula: Formula, roles: Roles) -> Dataset:
        """Read the data for a larger formula, after checking that they still give this dataset."""
        schema, data = dataset.recipe.schema, self._data(dataset)
        same = replace(self.specification, remembered=schema.scope, earlier=dataset.recipe)
        if not dataset.imputer:
            again = read_for_model(same, data, None, None)
            if not np.allclose(_fingerprint(again), _fingerprint(dataset), rtol=1e-9, atol=0):
                raise DataError(CHANGED)
        wider = read_for_model(
            replace(same, roles=roles, revised=formula),
            data,
            "impute" if self.options.get("missing") == "impute" and not dataset.imputer else None,
            confounders_of(self.propensity),
        )
        recipe = replace(wider.recipe, wording=dataset.recipe.wording)
        wider = wider.changed(partial(replace, recipe=recipe))
        return with_propensity(wider, data, self.propensity, None)[0]

    def _data(self, dataset: Dataset) -> Any:
        """Return the imputations that the model really used, if it made its own."""
        imputer = dataset.imputer
        return Imputations(imputer.run, Names()) if isinstance(imputer, RunImputer) else self.data


def _fingerprint(dataset: Dataset) -> Array:
    """Return sums that change with any column of the model, whatever the order of the rows."""
    block = dataset.example.in_memory("A column outside the formula")[1]
    mixed = block.matrix.times(np.sqrt(np.arange(block.matrix.width) + 2.0))
    sizes = block.weighted(np.abs(mixed) * (1.0 + block.response))
    others = block.offset, block.clusters, block.second_clusters, block.groups, block.groupings
    products = (0.0 if own is None else np.sum(sizes @ own) for own in others)
    return np.array([len(block), sizes.sum(), *products])


def labelled_frame(data: Any) -> Any:
    """Return the data that carry a model's labels, without making the frames of imputations."""
    return data._run.frames.example.native if isinstance(data, Imputations) else data


def kept(data: Any) -> Any:
    """Return a view of some data that sorting, dropping or adding to them will not change."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if isinstance(data, Imputations):
        return replace(data, _run=data._run.snapshot())
    if isinstance(data, Mapping):
        return {name: copy.copy(values) for name, values in data.items()}
    return list(map(kept, data)) if is_completed(data) else copy.copy(data)
