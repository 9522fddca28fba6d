"""The lasso on a quadratic, solved exactly by an active-set method."""

import numpy as np
from scipy.linalg import blas

from glmlogit.blocks.matrix import Array
from glmlogit.engine.linalg import Curvature

# Added to the diagonal, relative to it. Where the free columns are dependent, the step then runs
# along their null space until a coefficient reaches zero, which removes the dependence.
DAMPING = 1e-10
ROUNDS = 50


class Quadratic:
    """An information matrix, with the factorisation of its last face kept for the next step.

    A face is a set of parameters that move without changing sign. One that reaches zero is pinned
    there by a rank-one correction of the inverse, which costs far less than factorising again.
    """

    def __init__(self, information: Array) -> None:
        self.information = information
        self._face = np.zeros(0, int)
        self._factor = np.zeros((0, 0))
        self._pins = np.zeros((0, 0))
        self._pinned: list[int] = []

    def maximize(self, start: Array, score: Array, lasso: Array, held: Array, tol: float) -> Array:
        """Return the θ that maximises score'd - d'Hd / 2 - lasso'|θ|, with d = θ - start."""
        found, slope = start.copy(), score
        for attempt in range(ROUNDS):
            entering = (found == 0) & (np.abs(slope) > lasso + tol) & ~held
            if attempt and not (entering & (lasso > 0)).any():
                break
            self._use(np.flatnonzero(((found != 0) | entering | (lasso == 0)) & ~held))
            face = self._face
            signs = np.sign(np.where(found, found, slope))[face] * (lasso[face] > 0)
            found[face] = self._walk(found[face], slope[face] - signs * lasso[face], signs)
            slope = score - self.information @ (found - start)
        return found

    def _use(self, face: Array) -> None:
        if np.array_equal(face, np.delete(self._face, self._pinned)):
            return
        matrix = self.information.take(face, axis=0).take(face, axis=1)
        matrix.flat[:: len(face) + 1] *= 1 + DAMPING
        self._face, self._factor, self._pinned = face, Curvature(matrix).factor, []
        self._pins = np.empty((len(face), len(face)))

    def _solve(self, vector: Array) -> Array:
        """Multiply by the inverse, with the pinned parameters held."""
        half = blas.dtrsv(self._factor, vector, lower=True)
        solution: Array = blas.dtrsv(self._factor, half, lower=True, trans=True)
        if self._pinned:
            pins = self._pins[: len(self._pinned)]
            solution -= (pins @ vector) @ pins
            solution[self._pinned] = 0
        return solution

    def _walk(self, position: Array, slope: Array, signs: Array) -> Array:
        """Go towards the optimum of the face, pinning each parameter that gets to zero first."""
        if not len(position):
            return position
        slope[self._pinned] = 0
        step = self._solve(slope)
        while len(crossing := np.flatnonzero((position + step) * signs < 0)):
            shares = -position[crossing] / step[crossing]
            first, share = int(crossing[shares.argmin()]), max(shares.min(), 0)
            position += share * step
            column = self._solve(np.eye(1, len(step), first)[0])
            if not column[first] > 0:
                # Rounding has used up this factorisation; the next round makes another.
                position[first], self._face, self._pinned = 0, self._face[:0], []
                return position
            step = (1 - share) * (step - column * (step[first] / column[first]))
            position[first] = step[first] = 0
            self._pins[len(self._pinned)] = column / np.sqrt(column[first])
            self._pinned.append(first)
        return np.asarray(position + step)
