"""Quantities: the one form in which every estimand reaches a table or a figure."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.engine.estimate import Estimate, divergence
from glmlogit.engine.linalg import dense
from glmlogit.families.links import Logit
from glmlogit.records.status import Status
from glmlogit.variance.model import Jacobian, Variance
from glmlogit.variance.pooled import Pooled, Within


class Scale(NamedTuple):
    """How a value on the scale where it is near normal goes `back`, and the `slope` of that."""

    back: Callable[[Array], Array]
    slope: Callable[[Array], Array]

    @classmethod
    def within(cls, low: float, high: float) -> Scale:
        """Return the plain scale of a quantity whose limits cannot leave a range."""
        return cls(lambda values: np.clip(values, low, high), np.ones_like)

    @classmethod
    def by_row(cls, scales: Sequence[Scale]) -> Scale:
        """Give each of some quantities a scale of its own."""

        def joined(functions: Sequence[Callable[[Array], Array]]) -> Callable[[Array], Array]:
            return lambda values: np.hstack(list(map(operator.call, functions, values[:, None])))

        return cls(*map(joined, zip(*scales, strict=True)))


IDENTITY = Scale(np.array, np.ones_like)
LOG = Scale(np.exp, np.exp)
LOG_ODDS = Scale(Logit().inverse, Logit().derivative)


class Product(NamedTuple):
    """Margins written as a factor times a log odds ratio, so that both get the same test of zero.

    Attributes
    ----------
    weights
        The log odds ratio, as a combination of the user's parameters. A margin that is no such
        product has a row of zeros.
    factors
        Each margin over its log odds ratio.
    at_zero, growth
        The derivatives that a margin would have if it were zero, and those of the logarithm of its
        factor. At any other value, its derivatives are `at_zero` plus that value times `growth`.
    keeps_sign
        Whether the factor can never be zero. That of a middle class of an ordinal outcome can.
    largest
        The largest size that each margin can have.
    """

    weights: Array
    factors: Array
    at_zero: Array
    growth: Array
    keeps_sign: Array
    largest: Array


@dataclass(frozen=True)
class Quantities:
    """Some functions of the parameters, evaluated at the estimate.

    Attributes
    ----------
    values
        On a scale where they are near normal; ±inf or NaN as their `status` explains.
    jacobian
        Their derivatives by the working parameters. A row of NaN means that there is no interval.
    can_profile
        Which are linear in the parameters, so that the likelihood can be profiled along them.
    tested
        For which it makes sense to test a value of zero.
    variance
        In place of the fit's, if they depend on more than its parameters, such as averages over
        the rows. The columns of the Jacobian are then those of this variance.
    own_variance
        The variance that each would have even if the parameters were known, as a group's own
        effect has.
    score_variance
        For shares from 0 to 1 that get a score interval: the variance that independent
        observations would give each, as a function of its true value. It is NaN for any others.
    product
        For margins that are zero whenever a log odds ratio is, and are tested through it.
    """

    index: pd.Index
    values: Array
    jacobian: Jacobian
    status: Array
    scale: Scale = IDENTITY
    can_profile: Array | bool = False
    tested: Array | bool = True
    variance: Variance | None = None
    own_variance: Array | float = 0.0
    score_variance: Callable[[Array], Array] | None = None
    product: Product | None = None


def status_of(values: Array, estimable: Array, at_limit: Array | bool = False) -> Array:
    """Say why each value is not an ordinary number, the gravest reason last."""
    status = np.full(len(values), Status.FINITE, object)
    status[np.isinf(values)] = Status.INFINITE
    status[at_limit] = Status.AT_LIMIT
    status[np.isnan(values)] = Status.UNDETERMINED
    status[~estimable] = Status.NOT_ESTIMABLE
    return status


def combinations(estimate: Estimate, weights: Array, index: pd.Index) -> Quantities:
    """Evaluate linear combinations of the user's parameters, one in each row of `weights`."""
    rows = dense(weights @ estimate.coordinates.transform)
    estimable = estimate.estimable(Matrix.of(weights))
    values = rows @ estimate.working + divergence(estimate.cone, Matrix.of(rows))
    values[~estimable] = np.nan
    status = status_of(values, estimable)
    return Quantities(index, values, rows, status, can_profile=np.asarray(rows.any(axis=1)))


def labelled_index(labels: Sequence[tuple[Any, ...]], names: Sequence[str | None]) -> pd.Index:
    """Build an index from tuples, leaving out the levels that are None."""
    kept = [k for k, label in enumerate(labels[0]) if label is not None]
    columns = [pd.Index([label[k] for label in labels], name=names[k]) for k in kept]
    if len(columns) == 1:
        return columns[0]
    codes, levels = zip(*map(pd.factorize, columns), strict=True)
    return pd.MultiIndex(levels, codes, names=[names[k] for k in kept])


def with_references(found: Quantities, is_reference: Array) -> Quantities:
    """Mark the comparisons of something with itself, which are zero and have no interval."""
    return replace(
        found,
        values=np.where(is_reference, 0, found.values),
        jacobian=np.where(is_reference[:, None], np.nan, dense(found.jacobian)),
        status=np.where(is_reference, np.array(Status.REFERENCE, object), found.status),
    )


@dataclass(frozen=True)
class _Separate(Variance):
    """The variances of statistics that are never combined. `each` has their degrees of freedom."""

    each: Array = field(kw_only=True)
    has_own_df = True

    def degrees_of_freedom(self, jacobian: Jacobian) -> Array:
        return self.each


def statistics(
    index: pd.Index, values: Array, variances: Array, df: Array | float, scale: Scale = IDENTITY
) -> Quantities:
    """Hold statistics that have variances of their own. A variance of NaN means no interval."""
    known = np.isfinite(variances)
    jacobian = np.where(known[:, None], np.eye(len(values)), np.nan)
    matrix, each = np.diag(np.where(known, variances, 0)), np.broadcast_to(df, len(values))
    variance = _Separate(matrix, df=each.max(), each=each)
    status = np.full(len(values), Status.FINITE, object)
    return Quantities(index, values, jacobian, status, scale, variance=variance)


def pool(found: Sequence[Quantities], df: float) -> Quantities:
    """Pool the same quantities of each imputation by Rubin's rules, on their own scale.

    `df` is the complete-data degrees of freedom, for variances that have none of their own.
    Quantities without a variance are only averaged.
    """
    if len(found) == 1:
        return found[0]
    if found[0].product:
        return _pool_products(found, df)
    values = np.array([one.values for one in found])
    jacobians = np.array([dense(one.jacobian) for one in found])
    pairs = zip(found, np.nan_to_num(jacobians), strict=True)
    within = [Within(one.variance, jacobian) for one, jacobian in pairs if one.variance]
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    # What any one imputation leaves without an interval has none, and keeps that one's reason.
    has_interval = np.isfinite(jacobians).all(axis=(0, 2))
    reasons = zip(*(one.status for one in found), strict=True)
    with np.errstate(all="ignore"):
        return replace(
            found[0],
            values=values.mean(axis=0),
            jacobian=np.where(has_interval[:, None], np.eye(values.shape[1]), np.nan),
            status=np.array([next(filter(None, own), own[0]) for own in reasons], object),
            can_profile=False,
            variance=Pooled.of(finite, within, df) if within else None,
        )


@np.errstate(all="ignore")
def _pool_products(found: Sequence[Quantities], df: float) -> Quantities:
    """Pool margins together with the two parts of their `Product`, under one joint variance."""
    products, stacks = [one.product for one in found if one.product], []
    factors = np.mean([own.factors for own in products], axis=0)
    for one, own in zip(found, products, strict=True):
        # These are the quantities whose derivatives are `jacobian`, `at_zero` and `growth`: the
        # margin, its log odds ratio times the mean factor, and the logarithm of its own factor.
        values = [one.values, one.values * factors / own.factors, np.log(np.abs(own.factors))]
        jacobian = np.vstack([dense(one.jacobian), own.at_zero, own.growth])
        stacks.append(replace(one, values=np.hstack(values), jacobian=jacobian, product=None))
    pooled = pool(stacks, df)
    jacobian, at_zero, growth = np.split(dense(pooled.jacobian), 3)
    product = products[0]._replace(factors=factors, at_zero=at_zero, growth=growth)
    return replace(pooled, values=pooled.values[: len(factors)], jacobian=jacobian, product=product)
