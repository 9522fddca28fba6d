"""The paired test of two AUCs (DeLong et al., 1988)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.reading.frames import Frame
from glmlogit.errors import (
    DataError,
    InferenceWarning,
    NotDefinedError,
    check_alpha,
    counted,
    warn,
)
from glmlogit.estimators.fit import Fit, need
from glmlogit.estimators.given import GivenRisks
from glmlogit.evaluation.forecast import Forecast, need_risks
from glmlogit.evaluation.ranking import Ranking, concordance
from glmlogit.evaluation.scored import is_in_sample
from glmlogit.evaluation.thresholds import need_both_classes
from glmlogit.evaluation.uncertainty import SamplingUnits, labelled_forecast
from glmlogit.inference.nested import is_within
from glmlogit.records.findings import AucTest
from glmlogit.records.status import IN_SAMPLE
from glmlogit.variance.model import critical_value, two_sided_p

PURPOSE = "auc_test()"


class _Side(NamedTuple):
    """One model's forecast, with a `key` for each row that finds it among the other's."""

    fit: Fit
    forecast: Forecast
    sample: SamplingUnits
    keys: pd.Index
    in_sample: bool

    @classmethod
    def of(cls, fit: Fit, data: Any, by_position: bool) -> _Side:
        need_risks(fit, PURPOSE, binary=True)
        forecast, sample, rows = labelled_forecast(fit, data, PURPOSE)
        keys = rows.columns.index
        if by_position:
            keys = pd.RangeIndex(len(keys)) if rows.positions is None else pd.Index(rows.positions)
        return cls(fit, forecast, sample, keys, is_in_sample(fit, data))

    @property
    def counts(self) -> Array:
        """The single observations of each class in each row."""
        return np.asarray(self.forecast.tallies / self.sample.block.sampling_weights())


def _data_for(fit: Fit, data: Any) -> Any:
    """Let another tool's predictions keep their own rows, unless `data` has their column."""
    if data is not None and isinstance(fit, GivenRisks):
        return data if set(fit.recipe.schema.variables) <= set(Frame(data).names) else None
    return data


def _pair(lead: _Side, other: _Side) -> Array:
    """Return the place of each of one side's rows among the other's, or -1."""
    if lead.keys.equals(other.keys):
        places = np.arange(len(lead.keys))
    elif lead.keys.is_unique and other.keys.is_unique:
        places = other.keys.get_indexer(lead.keys)
    else:
        raise DataError(
            "The rows cannot be paired, as their index repeats. Pass one frame as data=."
        )
    shared = places >= 0
    if not (shared.any() and np.allclose(lead.counts[:, shared], other.counts[:, places[shared]])):
        raise DataError(
            "The two do not have the same events in the same rows, so they cannot be paired. Give "
            "both the same outcome, event= and counts, and pass one frame as data=."
        )
    if shared.sum() < max(len(lead.keys), len(other.keys)):
        warn(
            f"The AUCs are those of the {counted(shared.sum(), 'row')} that both predict.",
            InferenceWarning,
        )
    return np.asarray(places)


def _are_nested(first: Fit, second: Fit) -> bool:
    """Whether one's terms, or else its columns, are among the other's."""
    terms = sorted(
        (set(map(frozenset, f.recipe.schema.formula.terms)) for f in (first, second)), key=len
    )
    one, other = (
        need(f.dataset, PURPOSE).example.in_memory(PURPOSE)[0].columns.index
        for f in (first, second)
    )
    return terms[0] <= terms[1] or (
        one.equals(other) and (is_within(first, second) or is_within(second, first))
    )


def _check_sample(first: _Side, second: _Side) -> None:
    """Refuse nested fits in their own rows, where z is not normal (Demler et al., 2012)."""
    if first.in_sample and second.in_sample and _are_nested(first.fit, second.fit):
        raise NotDefinedError(
            "DeLong's test is not valid for nested models in the rows that they were fitted to. "
            "Test the added terms with lr_test(), or pass new data=."
        )
    if first.in_sample or second.in_sample:
        warn(
            "These rows flatter a model that was fitted to them, and the test does not allow for "
            "that. For a fair comparison, pass new data=.",
            InferenceWarning,
        )


def auc_test(first: Fit, second: Fit, data: Any, alpha: float) -> AucTest:
    """Compare two AUCs in the rows that both predict, under any design that either has."""
    check_alpha(alpha)
    one, another = _data_for(first, data), _data_for(second, data)
    alike = one is not None and another is not None
    sides = _Side.of(first, one, alike), _Side.of(second, another, alike)
    lead, other = sorted(sides, key=lambda side: side.sample.is_simple)
    places = _pair(lead, other)
    _check_sample(*sides)
    shared = Forecast(lead.forecast.probabilities, lead.forecast.tallies * (places >= 0))
    need_both_classes(shared, PURPOSE)
    areas, influences = [], []
    with np.errstate(all="ignore"):
        for side in sides:
            ranking = Ranking.of(side.forecast.log_odds[slice(None) if side is lead else places])
            area, influence = concordance(ranking, shared.tallies)
            areas.append(float(area))
            influences.append(ranking.unsorted(influence))
        error = np.sqrt(lead.sample.delong_variance(shared, np.subtract(*influences)))
    difference, df = areas[0] - areas[1], lead.sample.df
    if not (error > 0 or difference == error == 0) or np.isinf(error):
        raise NotDefinedError(
            "These rows give no estimate of the variance of the difference: there are too few "
            "events or clusters. Read each AUC in performance()."
        )
    z, margin = difference / error if error else 0.0, float(critical_value(alpha, df) * error)
    return AucTest(
        float(z**2),
        1,
        float(two_sided_p(np.array(z), df)),
        f"DeLong ({IN_SAMPLE})" if any(side.in_sample for side in sides) else "DeLong",
        None if np.isinf(df) else df,
        auc=areas[0],
        other_auc=areas[1],
        conf_low=difference - margin,
        conf_high=difference + margin,
        alpha=alpha,
    )
