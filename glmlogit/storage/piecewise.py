"""A spline or an orthogonal polynomial as plain polynomials, which can be worked by hand."""

import ast
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from glmlogit.blocks.matrix import Array
from glmlogit.formula.adapter import unwrap
from glmlogit.formula.functions import FUNCTIONS
from glmlogit.storage.allowlist import bind

# A coefficient below this share of the largest is rounding error from the interpolation.
ROUNDING = 1e-12


class Piece(NamedTuple):
    """From `low` to `high`, row j of `powers` gives each column's coefficient of (x - origin)^j."""

    low: float
    high: float
    origin: float
    powers: Array


class Piecewise(NamedTuple):
    """The columns of a basis as functions of its `argument`. A cyclic one has a `period`."""

    argument: ast.expr
    pieces: list[Piece]
    period: float | None = None


def piecewise(call: ast.Call, state: dict[str, Any]) -> Piecewise:
    """Find the polynomials by interpolating the basis itself, so they are those of predict()."""
    name, arguments = ast.unparse(call.func), bind(call)[1]
    argument = arguments.pop("x")
    options = {key: ast.literal_eval(node) for key, node in arguments.items()}

    def fit(
        low: float, high: float, origin: float, span: tuple[float, float], degree: int
    ) -> Piece:
        # Chebyshev's nodes lie strictly inside, and keep the interpolation well conditioned.
        nodes = np.mean(span) + np.ptp(span) / 2 * np.polynomial.chebyshev.chebpts1(degree + 1)
        values = unwrap(FUNCTIONS[name](nodes, _state=dict(state), **options))[0]
        unit = np.ptp(span)
        scaled = np.linalg.solve(polynomial.polyvander((nodes - origin) / unit, degree), values)
        scaled[np.abs(scaled) < ROUNDING * np.abs(scaled).max()] = 0
        return Piece(low, high, origin, scaled / unit ** np.arange(degree + 1)[:, None])

    if name == "poly":
        degree = options.get("degree", 1)
        if options.get("raw"):
            return Piecewise(argument, [Piece(-np.inf, np.inf, 0, np.eye(degree + 1)[:, 1:])])
        mean, spread = state["alpha"][0], np.sqrt(state["norms2"][1] / state["norms2"][0])
        return Piecewise(
            argument, [fit(-np.inf, np.inf, mean, (mean - spread, mean + spread), degree)]
        )
    knots, degree = np.unique(state["knots"]).tolist(), options.get("degree", 3)
    pieces = [fit(low, high, low, (low, high), degree) for low, high in pairwise(knots)]
    first, last = knots[0], knots[-1]
    beyond = options.get("extrapolation", "raise" if name == "bs" else "extend")
    if beyond in ("raise", "na") or (name, beyond) == ("cc", "extend"):
        return Piecewise(argument, pieces, last - first if beyond == "extend" else None)
    degree = 0 if beyond != "extend" else degree if name == "bs" else 1
    before = fit(-np.inf, first, first, (2 * first - last, first), degree)
    after = fit(last, np.inf, last, (last, 2 * last - first), degree)
    return Piecewise(argument, [before, *pieces, after])
