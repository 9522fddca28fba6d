"""Rubin's (1987) rules: the variance within imputations, plus that between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Coordinates, Estimate
from glmlogit.engine.linalg import EPSILON, TINY, sandwich
from glmlogit.records.description import Errors
from glmlogit.records.findings import Alert, TestResult
from glmlogit.records.section import Section, packed
from glmlogit.variance.model import Jacobian, Reader, Variance

# With this many degrees of freedom F is chi-squared, and with more it is computed less well.
ENDLESS = 1e9


class Within(NamedTuple):
    """One imputation's variance, and the derivatives of what is pooled by its own parameters."""

    variance: Variance
    jacobian: Array


@dataclass(frozen=True)
class Pooled(Variance):
    """The total covariance of some estimates. `df` are those that complete data would have.

    Attributes
    ----------
    between
        The part of it that is due to the missing values: (1 + 1/m) times that between imputations.
    within
        The imputations whose own degrees of freedom are needed: all, or one that stands for all.
    """

    between: Array = field(kw_only=True)
    m: int = field(kw_only=True)
    within: tuple[Within, ...] = field(kw_only=True)
    trusts_model = False

    @classmethod
    def of(cls, values: Array, within: Sequence[Within], df: float) -> Pooled:
        """Pool a row of `values` for each imputation. Without a design, complete data have `df`."""
        m, first = len(values), within[0].variance
        deviations = values - values.mean(axis=0)
        between = deviations.T @ deviations * (1 + 1 / m) / (m - 1)
        total = sum((sandwich(one.jacobian, one.variance.matrix) / m for one in within), between)
        label, df = (
            f"{first.label}, pooled over {m} imputations",
            df if np.isinf(first.df) else first.df,
        )
        kept = tuple(within) if first.has_own_df else (within[0],)
        return cls(
            total,
            "pooled",
            label,
            df,
            first.rank,
            for_overdispersion=first.for_overdispersion,
            is_precaution=first.is_precaution,
            between=between,
            m=m,
            within=kept,
        )

    def merged(self) -> Pooled:
        """Let the first imputation's variance stand for all, if it can, so that a file is small.

        The parameters that were pooled must be the first imputation's own.
        """
        first = self.within[0]
        variance = first.variance.standing_for(self.within)
        return replace(self, within=(Within(variance, first.jacobian),)) if variance else self

    @property
    def method(self) -> str:
        return self.within[0].variance.method

    def errors(self, jacobian: Jacobian) -> Array:
        variance, own = self.within[0]
        return np.where(
            np.isnan(variance.errors(_through(jacobian, own))), np.nan, super().errors(jacobian)
        )

    def degrees_of_freedom(self, jacobian: Jacobian) -> Array:
        """Return Barnard and Rubin's (1999) degrees of freedom."""
        each = [
            variance.degrees_of_freedom(_through(jacobian, own)) for variance, own in self.within
        ]
        return self._reduced(
            np.minimum(sum(each) / len(each), self.df), self.missing_share(jacobian), self.m - 1
        )

    def further_columns(self, jacobian: Jacobian) -> dict[str, Array]:
        share = self.missing_share(jacobian)
        return {"fmi": share + (1 - share) * 2 / (self.degrees_of_freedom(jacobian) + 3)}

    def missing_share(self, jacobian: Jacobian) -> Array:
        """Return the share of each quantity's variance that is due to the missing values."""
        with np.errstate(all="ignore"):
            return np.asarray(
                (Variance(self.between).errors(jacobian) / self.errors(jacobian)) ** 2
            )

    @staticmethod
    def _reduced(complete: Any, share: Any, between_df: float) -> Array:
        observed = (1 - 2 / (complete + 3)) * complete * (1 - share)
        return np.asarray(1 / (share**2 / between_df + 1 / observed))

    def joint_test(self, rows: Array, distances: Array) -> TestResult:
        """Test by D1 (Li, Raghunathan and Rubin, 1991), on Reiter's (2007) degrees of freedom."""
        count, mean = len(rows), replace(Variance(self.matrix - self.between), rank=self.rank)
        statistic = (
            mean.wald_statistic(rows, distances)
            if not np.isnan(self.errors(rows)).any()
            else np.nan
        )
        if np.isnan(statistic):
            return TestResult.f(np.nan, count, np.nan, "D1")
        basis = np.linalg.qr(rows.T)[0].T
        increase = (
            np.trace(np.linalg.solve(sandwich(basis, mean.matrix), sandwich(basis, self.between)))
            / count
        )
        # A design's own test may shrink the statistic, and have fewer degrees of freedom.
        shrinkage, complete = np.mean(
            [self._complete_test(one, rows) for one in self.within], axis=0
        )
        df = _reiter(increase, count * (self.m - 1), complete)
        if np.isnan(df):
            df = float(
                self._reduced(complete, increase / (1 + increase), (self.m - 1) * (count + 1) / 2)
            )
        return TestResult.f(statistic * shrinkage / (count * (1 + increase)), count, df, "D1")

    def _complete_test(self, within: Within, rows: Array) -> tuple[float, float]:
        variance, own, unit = within.variance, rows @ within.jacobian, np.ones(len(rows))
        if (test := variance.joint_test(own, unit)).df_denominator is None:
            return 1.0, self.df
        return test.statistic * len(rows) / variance.wald_statistic(own, unit), test.df_denominator

    def without_rows(self) -> Self:
        return replace(
            self, within=tuple(Within(one.without_rows(), own) for one, own in self.within)
        )

    def saved(self) -> dict[str, Any]:
        within = [
            one.saved() | {"matrix": packed(one.matrix), "jacobian": rows.tolist()}
            for one, rows in self.within
        ]
        return super().saved() | {"m": self.m, "between": self.between.tolist(), "within": within}

    @classmethod
    def read_fields(cls, saved: Section, coordinates: Coordinates, read: Reader) -> dict[str, Any]:
        fields, within = super().read_fields(saved, coordinates, read), []
        shape = fields["matrix"].shape
        for section in saved.sections("within"):
            section.check("kind", section.get("kind", str) != "pooled")
            jacobian = section.array("jacobian", *shape)
            own = replace(coordinates, transform=coordinates.transform @ jacobian)
            within.append(Within(read(section, own), jacobian))
        saved.check("within", 0 < len(within) <= (m := saved.get("m", int)) > 1)
        return fields | {"between": saved.array("between", *shape), "m": m, "within": tuple(within)}

    def describe_fully(self, roles: Roles, sampling: Sampling | None) -> Errors:
        pooling = (
            f"Estimates from the {self.m} imputations were pooled by Rubin's rules (Rubin, 1987), "
            "with "
            "small-sample degrees of freedom (Barnard and Rubin, 1999)."
        )
        sentence = (
            f"{self.within[0].variance.describe_fully(roles, sampling).sentence} {pooling}".strip()
        )
        return Errors(
            self.label, sentence, "t", "pooled Wald (D1)", "Li et al., 1991; Reiter, 2007"
        )

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[Alert]:
        # The first imputation's parameters are the pooled ones, and its design is that of all.
        return self.within[0].variance.cautions(estimate, layout)


def combined_test(tests: Sequence[TestResult]) -> TestResult | None:
    """Combine tests by D2 (Li, Meng, Raghunathan and Rubin, 1991), through their p-values."""
    if len(tests) < 2:
        return None
    m, df = len(tests), max(float(np.mean([test.df for test in tests])), 1)
    statistics = special.chdtri(df, np.clip([test.p_value for test in tests], TINY, 1))
    increase = (1 + 1 / m) * np.sqrt(statistics).var(ddof=1) + EPSILON
    statistic = max(statistics.mean() / df - (m + 1) / (m - 1) * increase, 0) / (1 + increase)
    denominator = min(df ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2, ENDLESS)
    p_value = float(special.fdtrc(df, denominator, statistic))
    return TestResult(statistic, round(df), p_value, tests[0].method, denominator)


def _through(jacobian: Jacobian, inner: Array) -> Jacobian:
    return (
        Matrix.of(jacobian.times(inner.T).T) if isinstance(jacobian, Matrix) else jacobian @ inner
    )


def _reiter(increase: float, between_df: float, complete: float) -> float:
    """Return equations 1 and 2 of Reiter (2007), or NaN where they do not hold."""
    if between_df <= 4:
        return np.nan
    a, df = increase * between_df / (between_df - 2), (complete + 1) / (complete + 3) * complete
    two, four = df - 2 * (1 + a), df - 4 * (1 + a)
    if not four > 0:
        return np.nan
    terms = (
        two / ((1 + a) ** 2 * four)
        + 8 * two / ((1 + a) * four**2)
        + 4 / ((1 + a) * four)
        + 4 / (four * two)
        + 16 * two / four**3
        + 8 / four**2
    )
    return 4 + 1 / (1 / four + a**2 * terms / (between_df - 4))
