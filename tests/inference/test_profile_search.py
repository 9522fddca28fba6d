"""Profile limits against a log-likelihood that is written out here and maximised by scipy."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import quietly

from glmlogit import logit
from glmlogit.blocks.partitioned import DaskSource
from glmlogit.engine import edge
from glmlogit.estimators.maximum import Maximum


def best_loglik(design, y, held=None, value=0.0, penalised=False):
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

    return -optimize.minimize(loss, np.zeros(free.shape[1]), jac=True, tol=1e-9).fun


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
