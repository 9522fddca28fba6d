"""The state of center(), scale(), poly() and splines, from sums over partitions.

Each state is the one that the transform would have learned from all rows at once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.errors import FormulaError
from glmlogit.formula.adapter import named_arguments, unwrap
from glmlogit.formula.evaluation import UnlearnedCall
from glmlogit.formula.functions import FUNCTIONS

_SUMMABLE = ("center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc", "rcs")


class RunningMoments(NamedTuple):
    """The count, mean, sum of squared deviations and range of some numbers."""

    size: int
    mean: float
    squares: float
    low: float
    high: float

    def merged(self, other: RunningMoments) -> RunningMoments:
        """Pool two samples without cancellation (Chan, Golub and LeVeque, 1983)."""
        size, gap = self.size + other.size, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.size * other.size / size
        low, high = min(self.low, other.low), max(self.high, other.high)
        return RunningMoments(size, self.mean + gap * other.size / size, squares, low, high)

    @property
    def spread(self) -> float:
        """A scale for the numbers."""
        return float(np.sqrt(self.squares / self.size)) or 1.0


@dataclass(frozen=True)
class CallSums:
    """The sums over some rows from which one stateful call learns.

    A second pass adds `detail`: the triangular factor of a polynomial's powers, or the column sums
    of a spline's basis.
    """

    position: int
    transform: str
    options: dict[str, Any]
    moments: RunningMoments
    detail: Array | None

    def __add__(self, other: CallSums) -> CallSums:
        detail: Any = self.detail
        if detail is not None and other.detail is not None:
            stacked = np.vstack([detail, other.detail])
            polynomial = self.transform == "poly"
            detail = np.linalg.qr(stacked, "r") if polynomial else stacked.sum(axis=0)
        moments = self.moments.merged(other.moments)
        return CallSums(self.position, self.transform, self.options, moments, detail)


def sum_call(name: str, call: UnlearnedCall, earlier: RunningMoments | None) -> CallSums:
    """Sum up the values that a call received in one partition, given any earlier pass's moments."""
    transform = next((key for key in _SUMMABLE if FUNCTIONS[key] is call.function), "")
    values = np.asarray(call.arguments[0], float)
    options = named_arguments(transform, call.arguments[1:], call.options) if transform else {}
    if options.get("df") is not None or (
        transform == "rcs" and not np.ndim(options.get("knots", 0))
    ):
        raise FormulaError(
            f"{name} puts its knots at quantiles, which sums over partitions cannot give exactly. "
            "Pass knots=[...] instead of df=, for example from frame['x'].quantile([...])."
        )
    if not transform or values.ndim != 1:
        raise FormulaError(
            f"{name} learns from its rows in a way that cannot be summed over partitions. Compute "
            "it as a column of the Dask frame first."
        )
    mean, low, high = float(values.mean()), values.min(), values.max()
    moments = RunningMoments(len(values), mean, ((values - mean) ** 2).sum(), low, high)
    detail: Any = None
    if earlier is not None and transform == "poly":
        standard = (values - earlier.mean) / earlier.spread
        detail = np.linalg.qr(np.vander(standard, options.get("degree", 1) + 1, True), "r")
    elif earlier is not None:
        basis = _spline(transform, values, _bounded(options, earlier) | {"constraints": None}, {})
        detail = np.array([column.sum() for column in unwrap(basis)[0].T])
    return CallSums(call.position, transform, options, moments, detail)


def _spline(transform: str, values: Array, options: dict[str, Any], state: dict[str, Any]) -> Any:
    try:
        return FUNCTIONS[transform](values, _state=state, **options)
    except (TypeError, ValueError) as error:
        raise FormulaError(f"Cannot compute {transform}(): {error}") from error


def _bounded(options: dict[str, Any], moments: RunningMoments) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value is not None}
    return options | {"lower_bound": moments.low, "upper_bound": moments.high} | given


def learned_state(sums: CallSums, earlier: RunningMoments | None) -> dict[str, Any] | None:
    """Return the state that all rows give a call, or None if that needs a second pass."""
    transform, options, moments = sums.transform, sums.options, sums.moments
    if transform in ("center", "scale", "standardize"):
        return _scaling(transform, options, moments)
    if transform == "poly":
        if options.get("raw"):
            return {}
        if earlier is None or sums.detail is None:
            return None
        return _recurrence(sums.detail, earlier)
    options = options if transform == "rcs" else _bounded(options, moments)
    if transform not in ("bs", "rcs") and isinstance(options.get("constraints", "center"), str):
        if sums.detail is None:
            return None
        options["constraints"] = sums.detail[None] / moments.size
    state: dict[str, Any] = {}
    _spline(transform, np.array([moments.low, moments.high]), options, state)
    return state


def _scaling(transform: str, options: dict[str, Any], moments: RunningMoments) -> dict[str, Any]:
    ddof = options.get("ddof", 0 if transform == "standardize" else 1)
    centre = options.get("center", True)
    scale = options.get("scale", options.get("rescale", transform != "center"))
    centre = moments.mean if centre is True else None if centre is False else centre
    squares = moments.squares + moments.size * (moments.mean - (centre or 0)) ** 2
    scale = np.sqrt(squares / (moments.size - ddof)) if scale is True else scale or None
    return {"ddof": ddof, "center": centre, "scale": scale}


def _recurrence(triangle: Array, moments: RunningMoments) -> dict[str, Any]:
    """Read the three-term recurrence off the R of a Vandermonde matrix (Golub and Welsch, 1969)."""
    diagonal = triangle.diagonal()
    ratios = triangle.diagonal(1)[: len(diagonal) - 1] / diagonal[:-1]
    alpha = moments.mean + moments.spread * np.diff(ratios, prepend=0)
    norms = (diagonal * moments.spread ** np.arange(len(diagonal))) ** 2
    return {"alpha": dict(enumerate(alpha)), "norms2": dict(enumerate(norms))}
