"""The solvers by name, and which of them suits a problem."""

from collections.abc import Callable
from typing import NamedTuple

from glmlogit.engine.newton import Settings
from glmlogit.estimators.penalized.objective import Penalized, PenalizedRun, Start
from glmlogit.estimators.penalized.solvers.coordinate import LARGEST_GRAM, coordinate
from glmlogit.estimators.penalized.solvers.gradient import gradient_descent, saga, sgd
from glmlogit.estimators.penalized.solvers.newton import lbfgs, newton, newton_cg

# Up to this many parameters a factorisation is quick whatever the shape of the data.
ALWAYS_NEWTON = 100
# From this many of both parameters and rows, passes over the data are all that counts. Measured
# on sparse matrices, L-BFGS needs about half as many as Newton-CG, which is the more exact.
LARGE = 20_000


class Solver(NamedTuple):
    """A solver, its default `max_iter` and `tol`, and the other settings (`options`) it takes.

    `lasso` says that it finds exact zeros, and `local` that it needs the rows in memory.
    """

    run: Callable[[Penalized, Start, Settings], PenalizedRun]
    max_iter: int
    tol: float
    lasso: bool = False
    local: bool = False
    options: tuple[str, ...] = ()


_BATCHED = ("learning_rate", "batch_size")
SOLVERS = {
    "newton": Solver(newton, 100, 1e-8),
    "newton-cg": Solver(newton_cg, 200, 1e-8, local=True),
    # Its line search compares values, which stop differing at about the root of the precision.
    "lbfgs": Solver(lbfgs, 5000, 1e-7),
    "coordinate": Solver(coordinate, 1000, 1e-8, lasso=True),
    "gd": Solver(gradient_descent, 10_000, 1e-8, lasso=True, options=_BATCHED[:1]),
    "sgd": Solver(sgd, 1000, 1e-3, local=True, options=_BATCHED),
    "saga": Solver(saga, 2000, 1e-8, lasso=True, local=True, options=_BATCHED),
}


# The solvers that draw their batches at random.
STOCHASTIC = tuple(name for name, solver in SOLVERS.items() if "batch_size" in solver.options)


def choose_solver(size: int, rows: int, *, lasso: bool, path: bool, in_memory: bool) -> str:
    """Choose for this many parameters and rows."""
    if lasso:
        return "coordinate"
    # Where a pass reads the data again, the fewest passes win.
    if size <= (2 * LARGEST_GRAM if not in_memory else max(ALWAYS_NEWTON, min(rows // 4, 500))):
        # Along a path, one information matrix can serve several penalties.
        return "coordinate" if path and in_memory and size > ALWAYS_NEWTON else "newton"
    return "newton-cg" if in_memory and min(size, rows) < LARGE else "lbfgs"
