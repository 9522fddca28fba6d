"""The functions that a formula may call without importing anything."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.formula.adapter import builtin_transform
from glmlogit.formula.splines import Spline


@dataclass(frozen=True)
class Categories:
    """What `C(values, contrasts, levels=)` asks for."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None


_FORMULAIC = "I poly center scale standardize contr Treatment Sum Helmert Diff Poly"
_NUMPY = "abs exp exp2 expm1 log log10 log1p log2 sqrt"

FUNCTIONS: dict[str, Any] = {
    **{name: builtin_transform(name) for name in _FORMULAIC.split()},
    **{name: getattr(np, name) for name in _NUMPY.split()},
    **{name: Spline(name) for name in ("bs", "cr", "cs", "cc")},
    "C": Categories,
    "exp10": partial(np.power, 10.0),  # formulaic's own computes x ** 10
    "np": np,
    "pd": pd,
}

# What users of R and Stata reach for.
HINTS = {
    "factor": "Write C(x).",
    "relevel": "Pass reference={'x': level}.",
    "offset": "Pass the column's name as offset=.",
    "cbind": "Put the count of events on the left, and pass the total's column as trials=.",
    "strata": "Use clogit(..., groups=).",
    "cluster": "Pass the column's name as cluster=.",
    "ifelse": "Write np.where(condition, a, b).",
    "ln": "Write log(x).",
    "cut": "Write pd.cut(x, [edges]).",
    **dict.fromkeys(("ns", "rcs", "s"), "A natural cubic spline is cr(x, df=3)."),
}
