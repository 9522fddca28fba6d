"""The functions that a formula may call without importing anything."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from glmlogit.blocks.matrix import Array
from glmlogit.formula.knots import quantile_knots


@dataclass(frozen=True)
class Categories:
    """What `C(values, contrasts, levels=)` asks for."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None


_CUBIC = ("df", "knots", "lower_bound", "upper_bound", "constraints", "cyclic", "extrapolation")
_BASIS = (
    "df",
    "knots",
    "degree",
    "include_intercept",
    "lower_bound",
    "upper_bound",
    "extrapolation",
)


@dataclass(frozen=True)
class Spline:
    """One of formulaic's splines, with default knots at quantiles of the rows.

    A cubic one is centred by default, since its basis would otherwise contain the intercept.
    """

    name: str
    __is_stateful_transform__ = True

    def options(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """Return all the arguments after the first, by name."""
        names = _BASIS if self.name == "bs" else _CUBIC
        given = dict(zip(names[: len(arguments)], arguments, strict=True))
        defaults = {} if self.name == "bs" else {"constraints": "center"}
        return defaults | dict(**given, **named)

    def __call__(
        self, x: Any, *arguments: Any, _state: Any, _counts: Array | None = None, **named: Any
    ) -> Any:
        options = self.options(arguments, named)
        by_df = options.get("df") is not None and options.get("knots") is None
        if by_df and "knots" not in _state and (number := self._inner_knots(options)) > 0:
            values = np.asarray(x, float).ravel()
            low, high = options.get("lower_bound"), options.get("upper_bound")
            low = np.nanmin(values) if low is None else low
            high = np.nanmax(values) if high is None else high
            knots = quantile_knots(values, _counts, number, low, high)
            options |= {"df": None, "knots": knots.tolist()}
        return TRANSFORMS[self.name](x, _state=_state, **options)

    def _inner_knots(self, options: Mapping[str, Any]) -> int:
        df = operator.index(options["df"])
        if self.name == "bs":
            return df - int(options.get("degree", 3)) - bool(options.get("include_intercept"))
        constraints = options["constraints"]
        lost = 0 if constraints is None else len(np.atleast_2d(constraints))
        return df + lost - (1 if options.get("cyclic", self.name == "cc") else 2)


def _exp10(x: Any) -> Any:
    # formulaic's own computes x ** 10.
    return np.power(10.0, x)


_FORMULAIC = "I poly center scale standardize contr Treatment Sum Helmert Diff Poly"
_NUMPY = "abs exp exp2 expm1 log log10 log1p log2 sqrt"

FUNCTIONS: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in _FORMULAIC.split()},
    **{name: getattr(np, name) for name in _NUMPY.split()},
    **{name: Spline(name) for name in ("bs", "cr", "cs", "cc")},
    "C": Categories,
    "exp10": _exp10,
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
