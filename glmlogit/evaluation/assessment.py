"""The figures of performance that a report shows."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from glmlogit.data.repeating import mean_of
from glmlogit.errors import NotDefinedError
from glmlogit.estimators.fit import Fit
from glmlogit.evaluation.curves import calibration_curves
from glmlogit.evaluation.performance import performance
from glmlogit.evaluation.scored import over_frames
from glmlogit.evaluation.uncertainty import labelled_forecast
from glmlogit.evaluation.validation import validate
from glmlogit.records.assessment import Assessment


def _of_sample(fit: Fit, data: Any, alpha: float) -> Assessment:
    table, curves = performance(fit, data, alpha), calibration_curves(fit, data, 10, alpha)
    frames = over_frames(partial(labelled_forecast, purpose="report()"), fit, data, list)
    counts = mean_of([sample.counts(forecast) for forecast, sample, _ in frames])
    kind: Any = "apparent" if table.attrs["in_sample"] else "external"
    return Assessment(kind, table, curves, np.rint(counts), frames[0][2].exclusions)


def assessments(fit: Fit, data: Any, bootstrap: int | None, alpha: float) -> list[Assessment]:
    """Judge a fit in its own rows if it can be, and by the bootstrap and in `data` if asked."""
    found: dict[str, Assessment] = {}
    if fit.dataset or data is None:
        with suppress(NotDefinedError):
            own = _of_sample(fit, None, alpha)
            found[own.kind] = own
    if bootstrap is not None:
        found["bootstrap"] = Assessment("bootstrap", validate(fit, bootstrap, alpha=alpha))
    if data is not None:
        new = _of_sample(fit, data, alpha)
        found[new.kind] = new
    return list(found.values())
