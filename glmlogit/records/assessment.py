"""How well a model did in one sample, for a report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.rows.selection import Exclusions
from glmlogit.records.figures import CalibrationCurve


class Assessment(NamedTuple):
    """A `table` of performance: "apparent", corrected by the "bootstrap", or "external".

    Those of one sample also have its calibration curves, the single observations in each class,
    and what was left out.
    """

    kind: Literal["apparent", "bootstrap", "external"]
    table: pd.DataFrame
    curves: Mapping[str, CalibrationCurve] | None = None
    classes: Array | None = None
    exclusions: Exclusions | None = None
