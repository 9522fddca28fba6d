"""Joint tests of linear restrictions, by Wald or by likelihood ratio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special

from glmlogit.blocks.matrix import Array, Matrix
from glmlogit.engine.estimate import divergence
from glmlogit.engine.linalg import dense
from glmlogit.errors import (
    InferenceWarning,
    NotDefinedError,
    check_choice,
    listing,
    warn,
)
from glmlogit.formula.terms import term_name
from glmlogit.inference.covariance import Covariance
from glmlogit.inference.fitted import Fit
from glmlogit.inference.restricted import supremum_at_zero
from glmlogit.progress import progress


@dataclass(frozen=True)
class TestResult:
    """One test: a chi-squared statistic or, with `df_denominator`, an F statistic."""

    __test__ = False

    statistic: float
    df: int
    p_value: float
    method: str
    df_denominator: float | None = None
    hypothesis: str = ""

    @classmethod
    def chi_squared(cls, statistic: float, df: int, method: str) -> "TestResult":
        """Refer a statistic to the chi-squared distribution."""
        statistic = float(np.maximum(statistic, 0)) if df else np.nan
        return cls(statistic, int(df), float(special.chdtrc(df, statistic)), method)

    def __str__(self) -> str:
        if self.df_denominator is None:
            shape = f"χ²({self.df})"
        else:
            shape = f"F({self.df}, {self.df_denominator:g})"
        p_value = "< 1e-300" if self.p_value < 1e-300 else f"= {self.p_value:.3g}"
        subject = f" test of {self.hypothesis}" if self.hypothesis else ""
        return f"{self.method}{subject}: {shape} = {self.statistic:,.2f}, p {p_value}"

    __repr__ = __str__


def wald_result(covariance: Covariance, statistic: float, df: int) -> TestResult:
    """Refer a Wald statistic to chi-squared or, for a survey, to F as regTermTest does."""
    if np.isinf(covariance.df):
        return TestResult.chi_squared(statistic, df, "Wald")
    ratio = float(np.maximum(statistic, 0)) / df if df else np.nan
    return TestResult(
        ratio, df, float(special.fdtrc(df, covariance.df, ratio)), "Wald", covariance.df
    )


def ratio_result(fit: Fit, larger: float, smaller: float, df: int) -> TestResult:
    """Refer twice a difference of objectives to chi-squared."""
    name = "Penalised likelihood ratio" if fit.options.method == "firth" else "Likelihood ratio"
    return TestResult.chi_squared(2 * (larger - smaller), df, name)


def quadratic_form(covariance: Covariance, rows: Array, distances: Array) -> float:
    """Return d'(RVR')⁻¹d, or NaN if the covariance cannot support that many restrictions."""
    if not len(rows):
        return 0.0
    if covariance.blind is not None and np.isnan(covariance.errors(Matrix.of(rows))).any():
        return np.nan
    # Orthonormal rows first: a raw year and its square are almost parallel.
    basis, triangle = np.linalg.qr(rows.T)
    whitened = linalg.solve_triangular(triangle, distances, trans="T", check_finite=False)
    values, vectors = np.linalg.eigh(basis.T @ covariance.matrix @ basis)
    if len(rows) > covariance.rank or not values[0] > 1e-13 * values[-1]:
        return np.nan
    return float((whitened @ vectors) ** 2 @ (1 / values))


def wald_statistic(fit: Fit, rows: Array) -> float:
    """Return the Wald statistic for combinations of working parameters being zero, or NaN."""
    if (divergence(fit.estimate.cone, Matrix.of(rows)) != 0).any():
        return np.nan
    covariance = fit.need_covariance("A Wald test")
    return quadratic_form(covariance, rows, rows @ fit.estimate.working)


def dropping(fit: Fit, positions: Array) -> Array:
    """Return the independent restrictions, in working coordinates, of leaving parameters out.

    An aliased column that stays can take over from one that goes, and then nothing is lost.
    """
    coordinates = fit.estimate.coordinates
    rows, invisible = dense(coordinates.transform[positions]), coordinates.invisible[positions]
    if not invisible.any():
        return rows
    basis = coordinates.basis
    scale = basis.scale[fit.estimate.family.columns(len(basis.scale))][positions, None]
    invisible = (invisible * scale)[:, invisible.any(axis=0)]
    unit = invisible / np.linalg.norm(invisible, axis=0)
    return np.asarray(linalg.null_space(unit.T, 1e-10).T @ (rows * scale))


def use_likelihood(fit: Fit, method: str | None) -> bool:
    """Decide between the likelihood ratio, where it is valid, and Wald."""
    check_choice("method", method, (None, "wald", "lr"))
    loaded = fit.need_covariance("A test").kind == "model" and fit.dataset is None
    if method is None and loaded:
        raise NotDefinedError(
            "A saved model has no rows for a likelihood ratio. Use method='wald'."
        )
    if method == "lr":
        fit.need_likelihood("A likelihood-ratio test")
    return method != "wald" and fit.has_likelihood


def joint_test(
    fit: Fit, positions: Array, already: Array | None = None, method: str | None = None
) -> TestResult:
    """Test leaving some parameters out of the model that lacks those `already` gone."""
    already = np.zeros(0, int) if already is None else already
    before, after = dropping(fit, already), dropping(fit, np.union1d(already, positions))
    df = len(after) - len(before)
    if not use_likelihood(fit, method):
        difference = wald_statistic(fit, after) - wald_statistic(fit, before)
        return wald_result(fit.need_covariance("A test"), difference, df)
    solution = fit.need_likelihood("A likelihood-ratio test")

    def best(rows: Array) -> float:
        return fit.remember(("zero", rows.tobytes()), lambda: supremum_at_zero(solution, rows))

    return ratio_result(fit, best(before), best(after), df)


def positions_of(fit: Fit, terms: Sequence[str]) -> Array:
    """Return the positions of these terms' parameters."""
    known = fit.layout.terms
    return np.array(sorted(k for term in terms for k in known.get(term, ())), int)


def term_test(fit: Fit, name: str, method: str | None = None) -> TestResult:
    """Test a term after all others but those that contain it (type II)."""
    terms = {term_name(term): set(term) for term in fit.recipe.schema.formula.terms}
    containing = [other for other, factors in terms.items() if terms[name] < factors]
    positions, already = positions_of(fit, [name]), positions_of(fit, containing)
    return joint_test(fit, positions, already, method)


def tabulate_tests(tests: dict[str, TestResult]) -> pd.DataFrame:
    """Tabulate tests by term, and warn of those that could not be made."""
    columns = ["statistic", "df", "p_value", "method"]
    if any(test.df_denominator is not None for test in tests.values()):
        columns.insert(2, "df_denominator")
    if failed := [name for name, test in tests.items() if np.isnan(test.p_value)]:
        warn(
            f"There is no test of {listing(failed)}: it is aliased, or a Wald test meets an "
            "infinite estimate or too few clusters, or a fit without it failed.",
            InferenceWarning,
        )
    rows = [[getattr(test, column) for column in columns] for test in tests.values()]
    return pd.DataFrame(rows, pd.Index(list(tests), name="term"), columns)


def anova(fit: Fit, method: str | None = None) -> pd.DataFrame:
    """Test each term, respecting marginality."""
    use_likelihood(fit, method)
    names = progress(list(fit.layout.terms), "Testing terms")
    return tabulate_tests({name: term_test(fit, name, method) for name in names})
