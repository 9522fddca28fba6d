"""How much a CR2 covariance varies between samples, which sets its degrees of freedom.

The variance of one quantity is matched to a scaled chi-squared (Satterthwaite), and that of several
to a Wishart (Pustejovsky and Tipton, 2018). Its moments are those under normal scores that are
correlated within clusters (Imbens and Kolesár, 2016). docs/algorithm.md has the formulas.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, reduce
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.blocks.source import add
from glmlogit.engine.estimate import Coordinates
from glmlogit.engine.linalg import TINY, Linear, dense, sandwich
from glmlogit.records.section import Section, packed
from glmlogit.variance.model import variances

# Up to this many parameters, the covariance of all the covariance's entries is held: p⁴/8 numbers.
NARROW = 30
# A coefficient is involved in a combination from this share of the largest one's part in it.
INVOLVED = 1e-6
# An entry of an inverse is taken as zero below this share of the largest in its row.
ROUNDING = 1e-13


class Satterthwaite(Protocol):
    """Degrees of freedom for combinations of the working parameters, given as rows."""

    @property
    def summary(self) -> CovarianceMoments | ByCoefficient:
        """A form that holds no single cluster: quick for many rows, and fit to be saved."""

    def df(self, rows: Array | Matrix) -> Array:
        """Return each combination's degrees of freedom. A `Matrix` has the rows of predictions."""

    def joint_df(self, rows: Array) -> float:
        """Return the degrees of freedom of the combinations' covariance matrix."""


@dataclass(frozen=True)
class CovarianceMoments:
    """The `mean` of the estimated covariance, and the `covariance` of its upper triangle.

    Both are for whitened parameters: a combination is first multiplied by `whitening`.
    """

    whitening: Array
    mean: Array
    covariance: Array

    @property
    def summary(self) -> CovarianceMoments:
        return self

    def saved(self) -> dict[str, Any]:
        """Return it as JSON, with only the upper triangle of the covariance."""
        upper = self.covariance[np.triu_indices_from(self.covariance)]
        own = {"whitening": self.whitening, "mean": self.mean, "covariance": upper}
        return {name: packed(values) for name, values in own.items()}

    def turned(self, turn: Array) -> tuple[Array, Array]:
        """Return the two moments of turn V turn', where V is the estimated covariance."""
        (a, b), (i, j) = np.triu_indices(len(turn)), np.triu_indices(len(self.mean))
        # This takes the upper triangle of V to that of the product.
        pairs = (turn[a][:, i] * turn[b][:, j] + turn[a][:, j] * turn[b][:, i]) / (1 + (i == j))
        return sandwich(turn, self.mean), sandwich(pairs, self.covariance)

    def df(self, rows: Array | Matrix) -> Array:
        whitening, mean, covariance = self.whitening, self.mean, self.covariance
        if isinstance(rows, Matrix):
            # The risk of one class among many ordered ones uses just two of the cutpoints.
            used, rows = rows.occupied()
            if len(whitening := whitening[used]) < len(mean):
                turn, triangle = np.linalg.qr(whitening.T)
                whitening, (mean, covariance) = triangle.T, self.turned(turn.T)
        rows, (i, j) = rows @ whitening, np.triu_indices(len(mean))
        squares = rows[:, i] * rows[:, j] * (2 - (i == j))
        return np.asarray(2 * (squares @ mean[i, j]) ** 2 / variances(covariance, squares))

    def joint_df(self, rows: Array) -> float:
        rows, (i, j) = (
            standardised(rows @ self.whitening, self.mean),
            np.triu_indices(len(self.mean)),
        )
        products, twice = rows.T @ rows, 2 - (i == j)
        pairs = products[i][:, i] * products[j][:, j] + products[i][:, j] * products[j][:, i]
        total = twice @ (self.covariance * pairs) @ twice / 2
        return float(len(rows) * (len(rows) + 1) / total)


@dataclass(frozen=True)
class Concentration:
    """How far the variance in each direction rests on few clusters, in two p × p matrices.

    Parameters are whitened by `whitening`, so that the clusters' parts M of the estimated
    covariance sum to I on average. `root` is the square root of the sum of M², and `traces` is the
    sum of M times its trace. Both are raised so that k equal clusters give k - 1 df.
    """

    whitening: Array
    root: Array
    traces: Array

    @classmethod
    def of(cls, whitening: Array, squares: Array, traces: Array) -> Concentration:
        """Take the root of the summed `squares`, and allow for the degree of freedom lost."""
        values, vectors = np.linalg.eigh(squares)
        values = values.clip(0, 0.5)
        root, raising = (vectors * np.sqrt(own / (1 - values)) @ vectors.T for own in (values, 1))
        return cls(whitening, root, sandwich(raising, traces))

    @cached_property
    def _forms(self) -> tuple[Array, Array]:
        return self.whitening @ self.whitening.T, sandwich(self.whitening, self.root)

    def df(self, rows: Array | Matrix) -> Array:
        """Return each combination's degrees of freedom, erring toward too few."""
        whole, concentrated = (variances(form, rows) for form in self._forms)
        return np.asarray((whole / concentrated) ** 2)

    def joint_df(self, rows: Array) -> float:
        """Return the same for the combinations' covariance matrix."""
        basis = np.linalg.qr((rows @ self.whitening).T)[0]
        along = self.root @ basis
        traces = min(np.vdot(basis, along) ** 2, np.vdot(basis, self.traces @ basis))
        return float(len(rows) * (len(rows) + 1) / (np.vdot(along, along) + traces))


@dataclass(frozen=True)
class ByCoefficient:
    """For a wide model: the exact degrees of freedom of each coefficient that is not aliased.

    `of_terms` has those of each term's joint test, by the positions of its coefficients among them.
    Any other combination gets the larger of two cautious figures: the fewest among the coefficients
    that it involves, and that from the `concentration`. Files before format 4 have only the first.
    """

    coordinates: Coordinates
    of_coefficients: Array
    concentration: Concentration | None
    of_terms: Mapping[tuple[int, ...], float]

    @property
    def summary(self) -> ByCoefficient:
        return self

    def saved(self) -> dict[str, Any]:
        """Return it as JSON."""
        matrices = asdict(self.concentration) if self.concentration else {}
        terms = [{"positions": list(key), "df": df} for key, df in self.of_terms.items()]
        saved = {name: packed(own) for name, own in matrices.items()}
        return {"df": self.of_coefficients.tolist()} | saved | ({"terms": terms} if saved else {})

    @cached_property
    def _to_coefficients(self) -> Linear:
        """Turns a combination of working parameters into one of coefficients, each of length 1."""
        rows = dense(self.coordinates.transform)[~self.coordinates.aliased]
        turn = np.linalg.pinv(rows / np.linalg.norm(rows, axis=1, keepdims=True))
        turn[np.abs(turn) <= ROUNDING * np.abs(turn).max(axis=1, keepdims=True)] = 0
        return sparse.csr_array(turn) if np.count_nonzero(turn) < turn.size / 8 else turn

    def _involved(self, rows: Array | Matrix) -> tuple[Array, Array]:
        """Return the coefficients that may be involved, and mark those that each row involves."""
        used, rows = (rows if isinstance(rows, Matrix) else Matrix.of(rows)).occupied()
        reached = np.flatnonzero(abs(turn := self._to_coefficients[used]).sum(axis=0))
        parts = np.abs(turn[:, reached].T @ rows.T).T
        largest = parts.max(axis=1, keepdims=True, initial=0)
        return reached, parts > INVOLVED * largest

    def df(self, rows: Array | Matrix) -> Array:
        reached, involved = self._involved(rows)
        each = np.where(involved, self.of_coefficients[reached], np.inf)
        fewest = each.min(axis=1, initial=np.inf)
        if not self.concentration:
            return np.asarray(fewest)
        larger = np.fmax(fewest, self.concentration.df(rows))
        return np.asarray(np.where(involved.sum(axis=1) > 1, larger, fewest))

    def joint_df(self, rows: Array) -> float:
        reached, involved = self._involved(rows)
        positions = tuple(reached[involved.any(axis=0)].tolist())
        if len(positions) == len(rows) and positions in self.of_terms:
            return self.of_terms[positions]
        fewest = float(self.df(rows).min())
        if len(rows) == 1 or not self.concentration:
            return fewest
        return max(fewest, self.concentration.joint_df(rows))


def mean_moments(parts: Sequence[CovarianceMoments]) -> CovarianceMoments:
    """Average moments of the same parameters, after giving them all the whitening of the first."""
    whitening = parts[0].whitening
    turned = (part.turned(np.linalg.solve(whitening, part.whitening)) for part in parts)
    return CovarianceMoments(whitening, *(sums / len(parts) for sums in reduce(add, turned)))


def read_summary(saved: Section, coordinates: Coordinates) -> CovarianceMoments | ByCoefficient:
    """Read either form of `Satterthwaite.summary` from a model file."""
    size = coordinates.transform.shape[1]
    if "df" in saved.entries:
        df, concentration = saved.array("df", int((~coordinates.aliased).sum())), None
        if "whitening" in saved.entries:
            shape = ((whitening := saved.array("whitening", size, None)).shape[1],) * 2
            matrices = (saved.array(name, *shape) for name in ("root", "traces"))
            concentration = Concentration(whitening, *matrices)
        terms = {
            tuple(one.items("positions", int)): one.number("df")
            for one in (saved.sections("terms") if concentration else ())
        }
        return ByCoefficient(coordinates, df, concentration, terms)
    saved.check("whitening", size <= NARROW)
    whitening = saved.array("whitening", size, None)
    saved.check("whitening", (rank := whitening.shape[1]) <= size)
    covariance = np.zeros((rank * (rank + 1) // 2,) * 2)
    upper = np.triu_indices_from(covariance)
    covariance[upper] = covariance.T[upper] = saved.array("covariance", len(upper[0]))
    return CovarianceMoments(whitening, saved.array("mean", rank, rank), covariance)


def standardised(rows: Array, mean: Array) -> Array:
    """Return combinations of these rows whose estimated covariance has the mean I."""
    rows = np.linalg.qr(rows.T)[0].T
    values, vectors = np.linalg.eigh(rows @ mean @ rows.T)
    return np.asarray((vectors / np.sqrt(values.clip(TINY))).T @ rows)
