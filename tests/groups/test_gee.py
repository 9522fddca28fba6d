"""Estimating equations, against geepack and against their definition with whole matrices."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import ROOT, close, dataset, quietly

import glmlogit
from glmlogit import DataError, InferenceWarning, OptionError, SeparationWarning, logit

R = json.loads((ROOT / "tests" / "reference" / "groups.json").read_text())
CHILDREN = dataset("bacteria").assign(
    y=lambda f: 1 * (f.y == "y"), visit=lambda f: f.week.rank(method="dense")
)
SAME = {"correlation": "exchangeable"}


def children(frame=CHILDREN, formula="y ~ trt + week", **options):
    return logit(formula, frame, cluster="ID", **options)


MODELS = {
    "exchangeable": lambda: children(**SAME),
    "ar1": lambda: children(
        CHILDREN.sample(frac=1, random_state=0), correlation="ar1", time="visit"
    ),
    "uneven": lambda: logit("awards ~ I(meals / 10)", dataset("apiclus1"), cluster="dnum", **SAME),
}


@pytest.mark.parametrize("name", MODELS)
def test_equal_to_geepack(name):
    with quietly():
        result = MODELS[name]().fit(cov_type="CR0")
    for key, expected in R[name].items():
        close(getattr(result, key), expected, 1e-5)


@pytest.mark.parametrize(
    ("time", "trials"), [(None, 1), ("week", 1), (None, 1 + CHILDREN.visit % 2)]
)
def test_the_default_errors_are_cr2_of_the_whitened_rows(time, trials):
    frame, kind = CHILDREN.assign(n=trials), "ar1" if time else "exchangeable"
    result, pieces = children(frame, "y ~ week", correlation=kind, time=time, trials="n").fit(), []
    for _, own in frame.groupby("ID"):
        design, gaps = (
            np.c_[np.ones(len(own)), own.week],
            np.abs(own.week.values - own.week.values[:, None]),
        )
        risk, n = expit(design @ result.params), own.n.to_numpy()
        spread = np.sqrt(n * risk * (1 - risk))
        root = np.linalg.cholesky(result.correlation ** (gaps / 2 if time else gaps > 0))
        pieces.append(
            np.linalg.solve(root, np.c_[design * spread[:, None], (own.y - n * risk) / spread])
        )
    close(sum(one[:, :2].T @ one[:, 2] for one in pieces), [0, 0], atol=1e-5)
    bread, scores = np.linalg.inv(sum(one[:, :2].T @ one[:, :2] for one in pieces)), []
    for one in pieces:
        values, vectors = np.linalg.eigh(np.eye(len(one)) - one[:, :2] @ bread @ one[:, :2].T)
        scores.append(bread @ one[:, :2].T @ (vectors / np.sqrt(values)) @ vectors.T @ one[:, 2])
    close(result.bse, np.linalg.norm(scores, axis=0), 1e-4)


def test_the_unit_of_time_changes_nothing():
    seconds = CHILDREN.assign(week=1.7e9 + 604_800 * CHILDREN.week)
    first, second = (
        children(f, "y ~ trt", correlation="ar1", time="week").fit() for f in (CHILDREN, seconds)
    )
    close(first.conf_int(), second.conf_int(), 1e-6)


def test_a_cluster_may_be_huge():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"ID": np.repeat(range(12), [100_000] + [30] * 11)})
    frame = frame.assign(x=random.normal(size=len(frame)), visit=frame.index)
    frame["y"] = random.binomial(1, expit(frame.x + random.normal(size=12)[frame.ID]))
    with quietly():
        for options in (SAME, {"correlation": "ar1", "time": "visit"}):
            result = children(frame, "y ~ x", **options).fit()
            assert result.converged and 0.5 < result.params["x"] < 1.1


def test_separated_rows_are_set_aside():
    frame = CHILDREN.assign(rare=(CHILDREN.y == 1) & (CHILDREN.index % 20 == 0))
    with pytest.warns(SeparationWarning):
        result = children(frame, "y ~ week + rare", **SAME).fit()
    rest = children(frame[~frame.rare], "y ~ week", **SAME).fit()
    close(result.params, [*rest.params, np.inf], 1e-6)
    close(result.conf_int()[:2], rest.conf_int(), 1e-5)
    with quietly():
        complete = children(frame.assign(x=frame.y), "y ~ x", **SAME).fit()
        assert complete.params["x"] == np.inf and "Complete" in str(complete.summary())


def test_a_correlation_at_its_end_is_reported():
    frame = pd.DataFrame({"ID": np.repeat(range(20), 2), "y": np.repeat([0, 1], 20)})
    with pytest.warns(InferenceWarning, match="end of its possible range"):
        assert children(frame, "y ~ 1", **SAME).fit().correlation == 0.99


def test_saving_and_pooling(tmp_path):
    frames = [
        CHILDREN.assign(week=CHILDREN.week.where(CHILDREN.index % 9 > 0, k)) for k in range(3)
    ]
    options = {"correlation": "ar1", "time": "visit"}
    pooled = children(frames, **options).fit()
    close(
        pooled.correlation, np.mean([children(one, **options).fit().correlation for one in frames])
    )
    for result in (pooled, children(**SAME).fit()):
        result.save(path := tmp_path / "model.json")
        loaded = glmlogit.load(path)
        assert loaded.correlation == result.correlation and "X01" not in path.read_text()
        assert "population-averaged" in str(loaded.table())
        close(loaded.conf_int(), result.conf_int())


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"correlation": "ar1"}, OptionError, "go together"),
        ({"time": "week"}, OptionError, "go together"),
        ({"correlation": "unstructured"}, OptionError, "exchangeable"),
        ({"correlation": "ar1", "time": "one"}, DataError, "repeats within"),
        ({"correlation": "ar1", "time": "trt"}, DataError, "needs numbers"),
        (SAME | {"cluster": None}, OptionError, "needs cluster="),
        (SAME | {"cluster": "row"}, DataError, "one observation"),
        (SAME | {"sampling_weights": "one"}, OptionError, "survey"),
        (SAME | {"freq_weights": "one"}, OptionError, "Repeat the rows"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        logit(
            "y ~ week", CHILDREN.assign(one=1, row=CHILDREN.index), **{"cluster": "ID"} | options
        ).fit()
