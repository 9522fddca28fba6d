"""Profile limits against a log-likelihood that is written out here and maximised by scipy."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import quietly

from glmlogit import glm, logit, ologit
from glmlogit.blocks.partitioned import DaskSource
from glmlogit.engine import edge
from glmlogit.engine.profile import Restricted
from glmlogit.estimators.maximum import Maximum


def best_loglik(design, y, held=None, value=0.0, penalised=False, start=0):
    """Maximise with one coefficient held. Separated rows run off until they no longer count."""
    free = design if held is None else np.delete(design, held, axis=1)
    offset = 0 if held is None else value * design[:, held]

    def loss(coefficients):
        linear = free @ coefficients + offset
        risk = special.expit(linear)
        total, residuals = np.logaddexp(0, (1 - 2 * y) * linear).sum(), risk - y
        if penalised:
            rooted = design * np.sqrt(risk * (1 - risk))[:, None]
            basis, triangle = np.linalg.qr(rooted)
            total -= np.log(np.abs(triangle.diagonal())).sum()
            residuals -= (basis**2).sum(axis=1) * (0.5 - risk)
        return total, free.T @ residuals

    return -optimize.minimize(loss, start + np.zeros(free.shape[1]), jac=True, tol=1e-9).fun


def sites(seed, count=12, rows=14):
    """Levels of uneven size. A third have no events, and in one of the rest u + v separates."""
    random = np.random.default_rng(seed)
    site = np.arange(count).repeat(random.integers(rows // 2, 2 * rows, count))
    x, u, v = random.normal(size=(3, len(site)))
    y = (random.random(len(site)) < special.expit(x - 1)) | (np.diff(site, prepend=-1) > 0)
    y &= (site % 3 != seed % 3) & (np.diff(site, append=count) == 0)
    own = site == (seed + 1) % 3 + 3
    columns = {"x": x, "u": u * own, "v": v * own, "site": [f"h{k:02}" for k in site]}
    return pd.DataFrame({"y": np.where(own, u + v > 0, y) * 1, **columns})


def design_of(frame, table):
    dummies = pd.get_dummies(frame.site).rename(columns="site[T.{}]".format)
    return frame.join(dummies).assign(Intercept=1)[table.index].to_numpy(float)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("formula", ["y ~ x + site", "y ~ x + u + v + site"])
def test_the_likelihood_ratio_is_alpha_at_the_limit_of_an_infinite_estimate(formula, seed):
    frame = sites(seed)
    with quietly():
        table = logit(formula, frame).fit().coefficients()
    design, y = design_of(frame, table), frame.y.to_numpy()
    top, infinite = best_loglik(design, y), np.flatnonzero(np.isinf(table.estimate))
    assert len(infinite) > 3
    for k in infinite:
        row = table.iloc[k]
        limit = row.conf_low if row.estimate > 0 else row.conf_high
        assert np.exp(best_loglik(design, y, k, limit) - top) == pytest.approx(0.05, rel=1e-5)
        assert np.exp(best_loglik(design, y, k) - top) == pytest.approx(row.p_value, rel=1e-5)


@pytest.mark.parametrize("method", ["ml", "firth"])
@pytest.mark.parametrize(("seed", "count"), [(1, 6), (2, 15)])
def test_the_ratio_test_just_rejects_each_limit_of_a_finite_estimate(method, seed, count):
    frame = sites(seed, count, 40)
    with quietly():
        table = logit("y ~ x + site", frame).fit(method).coefficients(method="profile")
    design, y, penalised = design_of(frame, table), frame.y.to_numpy(), method == "firth"
    top = best_loglik(design, y, penalised=penalised)
    for k in np.flatnonzero(np.isfinite(table.estimate))[:4]:
        for limit in table.iloc[k][["conf_low", "conf_high"]]:
            statistic = 2 * (top - best_loglik(design, y, k, limit, penalised))
            assert statistic == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-6)


def test_empty_levels_need_no_new_decision_beside_a_continuous_separator(monkeypatch):
    held, holding = [], Maximum.holding
    monkeypatch.setattr(Maximum, "holding", lambda *both: held.append(1) or holding(*both))
    with quietly():
        table = logit("y ~ x + u + v + site", sites(1, 66)).fit().coefficients()
    assert np.isinf(table.estimate).sum() > 20 and len(held) <= 3
    assert table.p_value[np.isinf(table.estimate)].notna().all()


def test_sparse_information_gives_the_same_limits_and_can_be_pickled(monkeypatch):
    with quietly():
        model = logit("y ~ x + site", sites(1))
        expected = model.fit().coefficients()
        monkeypatch.setattr(edge, "WIDE", 0)
        monkeypatch.setattr(edge, "SPARSE", 1)
        pd.testing.assert_frame_equal((result := model.fit()).coefficients(), expected, rtol=1e-7)
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).coefficients(), expected)


def test_on_dask_all_levels_share_their_passes(monkeypatch):
    frame, passes, reduce = sites(1, 66), [], DaskSource.reduce
    with quietly():
        expected = logit("y ~ x + site", frame).fit().coefficients()
        result = logit("y ~ x + site", dd.from_pandas(frame, npartitions=2)).fit()
    monkeypatch.setattr(DaskSource, "reduce", lambda *given: passes.append(1) or reduce(*given))
    pd.testing.assert_frame_equal(result.coefficients(), expected, rtol=1e-6)
    assert len(passes) < np.isinf(expected.estimate).sum() + 10


def graded(seed):
    """Three grades in nine levels. The last level has one row, which is in the top grade."""
    random = np.random.default_rng(seed)
    x, level = random.standard_t(3, 120), np.append(random.integers(0, 8, 119), 8)
    grade = np.append(np.digitize(x + random.logistic(size=120), [-1, 1])[:-1], 2)
    return pd.DataFrame({"grade": grade, "x": x, "level": level})


def ratios_with_curves_apart(frame, dummies):
    """Return the likelihood ratio at zero of each dummy, where x has a slope at each cutpoint."""
    x, grade, size = frame.x.to_numpy(), frame.grade.to_numpy(), 4 + dummies.shape[1]

    def loss(own):
        above = special.expit(own[:2, None] + own[2:4, None] * x + dummies @ own[4:])
        chances = np.choose(grade, [1 - above[0], above[0] - above[1], above[1]])
        return -np.log(chances.clip(1e-300)).sum()

    def best(*held):
        apart = {"type": "ineq", "fun": lambda own: own[0] - own[1] + (own[2] - own[3]) * x}
        zeros = [{"type": "eq", "fun": lambda own, k=k: own[k]} for k in held]
        start = np.append([1, -1], np.zeros(size - 2))
        return -optimize.minimize(loss, start, constraints=[apart, *zeros], tol=1e-12).fun

    return np.exp(np.array([best(k) for k in range(4, size)]) - best())


def test_a_start_at_which_curves_cross_does_not_end_a_search_early():
    """The penalty on crossing curves is steep, so secants from there would hide the later gains."""
    frame = graded(25)
    with quietly():
        result = ologit("grade ~ x + C(level, contr.sum)", frame, nominal="x").fit()
    expected = ratios_with_curves_apart(frame, np.vstack([np.eye(8), -np.ones(8)])[frame.level])
    np.testing.assert_allclose(result.pvalues.iloc[2:10], expected, rtol=1e-4)


def test_a_separated_row_still_keeps_the_curves_apart():
    frame = graded(0)
    frame.loc[0, ["grade", "x", "level"]] = 0, -40, 9
    with quietly():
        result = ologit("grade ~ x + C(level)", frame, nominal="x").fit()
    expected = ratios_with_curves_apart(frame, np.eye(10)[frame.level, 1:])
    assert result.pvalues.iloc[9] == pytest.approx(expected[7], rel=1e-4)


def test_a_limit_is_found_though_some_rows_are_predicted_to_the_last_digit():
    """At the upper limit of the slope, only rounding says where sites c and g should lie."""
    x = [1.3, -0.2, -2.8, 2.6, 3.4, -1.3, -0.4, -0.2, 3.2, 3.5, -0.3, 4.0, 0.0]
    y, shift = [1, 1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 1, 0], np.zeros(13)
    shift[[5, 10]] = -1.1, 0.6
    frame = pd.DataFrame({"x": x, "y": y, "site": [*"abcccdddefggh"], "shift": shift})
    with quietly():
        result = logit("y ~ x + site", frame, offset="shift").fit()
    slope = result.conf_int(alpha=0.01, method="profile").loc["x", "conf_high"]
    # Every site but d is then fitted perfectly.
    own = frame.query("site == 'd'")
    linear, signs = slope * own.x + own["shift"], 1 - 2 * own.y
    loss = optimize.minimize_scalar(lambda a: np.logaddexp(0, signs * (a + linear)).sum()).fun
    assert 2 * (result.llf + loss) == pytest.approx(stats.chi2.isf(0.01, 1), rel=1e-5)


def test_a_limit_is_found_in_few_fits_where_the_profile_is_flat_at_the_estimate(monkeypatch):
    """Both rows of one level are predicted almost surely, so its standard error is astronomical."""
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=80), [-1, 12])
    frame = pd.DataFrame({"x": x, "own": np.arange(82) >= 80, "y": 2 * x > random.normal(size=82)})
    fits, maximize = [], Restricted.maximize
    monkeypatch.setattr(Restricted, "maximize", lambda *given: fits.append(1) or maximize(*given))
    with quietly():
        result = glm("y ~ x + own", frame, "probit").fit()
        limits = result.conf_int(method="profile").iloc[2]
    assert result.bse.iloc[2] > 1e9 and len(fits) < 30
    signs = 2 * frame.y - 1

    def loss(own, held):
        return -special.log_ndtr(signs * (own[0] + own[1] * x + held * frame.own)).sum()

    for limit in limits:
        drop = result.llf + optimize.minimize(loss, [0, 2], limit, tol=1e-9).fun
        assert 2 * drop == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-5)


def test_firths_limit_follows_the_highest_maximum_when_few_rows_hold_the_events():
    random = np.random.default_rng(30)
    frame = pd.DataFrame(random.lognormal(size=(25, 4))).add_prefix("x")
    frame["y"], frame["n"] = np.arange(25) < 3, random.choice([2, 20], 25)
    limits = logit("y ~ x0 + x1 + x2 + x3", frame, freq_weights="n").fit("firth").conf_int()
    people = frame.loc[frame.index.repeat(frame.n)].assign(Intercept=1)
    design, y = people[limits.index].to_numpy(float), people.y.to_numpy(float)
    starts, limit = random.normal(size=(20, 4)), limits.conf_low["x1"]
    with np.errstate(all="ignore"):
        highest = np.nanmax([best_loglik(design, y, 2, limit, True, one) for one in starts])
    statistic = 2 * (best_loglik(design, y, penalised=True) - highest)
    assert statistic == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-5)
