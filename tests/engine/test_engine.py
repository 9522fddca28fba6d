"""Matrix products, rank, the line search, convergence and threads."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import close, quietly, same_fit, simulated
from threadpoolctl import threadpool_info, threadpool_limits

from glmlogit import ConvergenceWarning, DesignWarning, InferenceWarning, NotDefinedError, logit
from glmlogit.blocks.matrix import side_by_side
from glmlogit.blocks.threads import one_blas_thread

FRAME = simulated()


@pytest.mark.parametrize("rows", [200, 5003])
def test_products_of_coded_columns_equal_those_of_dummies(rows):
    matrix = logit("y ~ x * C(site) + g * h + z", simulated(0, rows))._dataset.local[1].matrix
    random = np.random.default_rng(0)
    weights, labels = random.random(rows), random.integers(0, 3, rows)
    for each in (matrix, matrix.unpacked(), side_by_side(matrix, random.normal(size=(2, rows)))):
        array, vectors = each.to_array(), random.normal(size=(2, each.width))
        form = vectors.T @ vectors
        close(each.times(vectors), vectors @ array.T)
        close(each.transposed_times(weights), weights @ array)
        close(each.transposed_times(np.array([weights, labels])), [weights, labels] @ array)
        close(each.gram(weights), array.T * weights @ array)
        close(each.quadratic(form), ((array @ form) * array).sum(axis=1))
        close(each.row_norms(), np.linalg.norm(array, axis=1))
        close(each.sums_by(labels, 3).toarray(), np.eye(3)[:, labels] @ array)


@pytest.mark.parametrize("degree", [2, 3])
def test_powers_of_a_raw_year(degree):
    formula = "y ~ x + " + " + ".join(f"I(year ** {k + 1})" for k in range(degree))
    frames = [FRAME.assign(year=FRAME.site // 2 + origin) for origin in (2000, -10)]
    raw, centred = (logit(formula, frame).fit() for frame in frames)
    close(raw.llf, centred.llf, 1e-11)
    close(raw.tvalues.iloc[[1, -1]], centred.tvalues.iloc[[1, -1]], 1e-8)
    close(raw.predict_interval(), centred.predict_interval(), 1e-6)
    close(raw.wald_test("year").statistic, centred.wald_test("year").statistic, 1e-6)


@pytest.mark.parametrize("outlier", [1e6, 1e10, 1e30])
@pytest.mark.parametrize("columns", [["x"], ["x", "site"]])
def test_a_well_predicted_outlier_changes_nothing(outlier, columns):
    frame = FRAME.astype({"site": float})
    frame.loc[0, [*columns, "y"]] = [*[outlier] * len(columns), 1]
    same_fit(logit("y ~ x + site", frame).fit(), logit("y ~ x + site", frame[1:]).fit(), 1e-8)


def test_line_search_where_plain_irls_runs_away():
    frame = pd.DataFrame(
        {"y": [0, 1, 0, 0, 0, 0], "x": [0, 0, 1, 2, 60, -3], "w": [2, 1, 90, 3, 2, 1]}
    )
    result = logit("y ~ x", frame, freq_weights="w").fit()
    residuals = frame.w * (frame.y - result.predict())
    close([residuals.sum(), residuals @ frame.x], [0, 0])
    assert result.history.loglik.diff().min() > -1e-12


@pytest.mark.parametrize("offset", [30, 800, -1e4])
def test_a_constant_offset_only_moves_the_intercept(offset):
    moved = logit("y ~ x", FRAME.assign(o=offset), offset="o").fit()
    plain = logit("y ~ x", FRAME).fit()
    close(moved.params, plain.params - [offset, 0])
    close(moved.llnull, plain.llnull)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda f: 0.1 * f.x - 0.7 * f.z + 1e4, "is collinear with the intercept, x and z"),
        (lambda f: (f.g == "a") * 1e-9, r"collinear with the intercept, g\[T.b\] and g\[T.c\]"),
        (lambda f: np.where(f.x > 0, 0.1 + 0.2, 0.3), "is constant"),
        (lambda f: 0.0, "is zero in every row"),
    ],
)
def test_the_later_column_is_aliased_and_named(column, message):
    with pytest.warns(DesignWarning, match=f"extra .*{message}"):
        result = logit("y ~ x + z + g + extra + h", FRAME.assign(extra=column)).fit()
    without = logit("y ~ x + z + g + h", FRAME).fit()
    assert result.aliased == ["extra"]
    close(result.params.drop("extra"), without.params)
    close(result.aic, without.aic)
    close(result.predict(), without.predict())


def test_an_empty_cell_cannot_be_predicted_or_contrasted():
    frame = FRAME[(FRAME.g != "a") | (FRAME.h != "q")]
    with pytest.warns(DesignWarning):
        result = logit("y ~ g * h", frame).fit()
    assert "includes an aliased column" in result.coefficients().note["h[T.q]"]
    with pytest.warns(InferenceWarning, match="NaN in 1 row"):
        predicted = result.predict({"g": ["a", "c"], "h": ["q", "q"]})
    close(predicted, [np.nan, frame.query("g == 'c' and h == 'q'").y.mean()])
    with pytest.warns(InferenceWarning):
        assert list(result.contrast("h").odds_ratio.isna()) == [True, False, False]
    with pytest.warns(InferenceWarning):
        assert result.margins("h").estimate.isna().all()
    with pytest.raises(NotDefinedError, match="aliased"):
        result.wald_test(f"{result.aliased[0]} = 0")
    assert list(result.anova().df) == [2, 1, 1]


def test_a_fit_that_does_not_converge_says_so_everywhere():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        result = logit("y ~ x", FRAME).fit(max_iter=1)
    assert not result.converged
    assert result.separation.kind == "none"
    for text in (repr(result), str(result.summary()), result.summary().as_html()):
        assert "not converge" in text
    for table in (
        result.coefficients(),
        result.odds_ratios(),
        result.contrast("x"),
        result.margins("x"),
    ):
        assert table.note.str.contains("not converged").all()
    for output in (result.predict, result.conf_int, result.cov_params, result.calibration_table):
        with pytest.warns(ConvergenceWarning):
            output()


def test_thread_limits_are_respected_restored_and_do_not_change_a_bit():
    frame = simulated(0, 120_000)
    before = [library["num_threads"] for library in threadpool_info()]
    free = logit("y ~ x + z + g + C(site)", frame).fit()
    assert [library["num_threads"] for library in threadpool_info()] == before
    with threadpool_limits(1):
        with one_blas_thread() as threads:
            assert threads == 1
        held = logit("y ~ x + z + g + C(site)", frame).fit()
    assert free.params.equals(held.params)
    assert free.bse.equals(held.bse)


def test_a_factor_never_becomes_dense_dummies():
    frame = simulated(0, 100_000).assign(level=np.arange(100_000) % 300)
    tracemalloc.start()
    logit("y ~ x + C(level)", frame).fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 300 * 8 / 5


def test_rounding_does_not_draw_a_bystander_into_an_alias():
    frame = FRAME.assign(t=1.7e9 + 1e3 * FRAME.z, huge=1e9 * FRAME.z, tiny=1e-9 * FRAME.x)
    with pytest.warns(DesignWarning, match=r"huge is collinear with the intercept and t\."):
        result = logit("y ~ tiny + t + huge", frame).fit()
    close(result.predict(), logit("y ~ x + z", frame).fit().predict(), 1e-7)


@pytest.mark.parametrize("aliased", [False, True])
def test_a_wide_fit_is_exact_although_its_first_glance_misses_a_rare_column(aliased):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(50_000, 70))).add_prefix("x")
    frame["rare"] = (frame.index % 2000 == 7) * 1.0
    design = np.column_stack([np.ones(len(frame)), frame])
    frame["y"] = random.binomial(1, expit(frame.x0 - frame.x1 + frame.rare - 1))
    with quietly():
        result = logit("y ~ .", frame.assign(twin=frame.x3 - frame.x4) if aliased else frame).fit()
    assert result.aliased == ["twin"] * aliased
    risks = expit(design @ result.params.dropna())
    covariance = np.linalg.inv(design.T * (risks * (1 - risks)) @ design)
    close(covariance @ design.T @ (frame.y - risks), 0, atol=1e-10)
    close(result.bse.dropna(), np.sqrt(covariance.diagonal()), 1e-8)
