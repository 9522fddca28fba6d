"""A pickled or copied estimator holds no training rows, and predicts as before."""

import copy
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import quietly

from glmlogit import NotDefinedError
from glmlogit.sklearn import LogitClassifier

ROWS = 3000
# Options, the form of X, and the response.
ROUTES = {
    "array": ({}, np.asarray, "noisy"),
    "sparse": ({}, sparse.csr_array, "noisy"),
    "frame": ({"alpha": "cv", "folds": 2}, pd.DataFrame, "three"),
    "formula": ({"formula": "y ~ center(a) * b + C(flag)"}, pd.DataFrame, "noisy"),
    "exempt": ({"unpenalized": "a"}, pd.DataFrame, "noisy"),
    "aliased": ({"C": np.inf, "formula": "a + b + I(a + b)"}, pd.DataFrame, "noisy"),
    "quasi-complete": ({"C": np.inf}, np.asarray, "flagged"),
    "complete": ({"C": np.inf}, pd.DataFrame, "split"),
    "complete, three": ({"C": np.inf, "formula": "a"}, pd.DataFrame, "bands"),
    "stream": ({}, np.asarray, "noisy"),
    "stream of frames": ({"formula": "a + b"}, pd.DataFrame, "three"),
    "stream by sgd": ({"solver": "sgd"}, sparse.csr_array, "noisy"),
}


def people(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(ROWS, 2)), [f"MRN{k}" for k in range(ROWS)], ["a", "b"])
    X["flag"], noise = random.integers(0, 2, ROWS) * 1.0, random.logistic(size=ROWS)
    noisy = X.a + noise > 0
    responses = {"noisy": noisy, "flagged": noisy | (X.flag > 0), "split": X.a + X.b > 0.3}
    bands = {"three": np.digitize(X.a + noise, [-1, 1]), "bands": np.digitize(X.a, [-1, 1])}
    return X, responses | bands


def through_joblib(estimator):
    joblib.dump(estimator, buffer := io.BytesIO())
    return joblib.load(io.BytesIO(buffer.getvalue()))


@pytest.mark.parametrize("route", ROUTES)
def test_no_route_leaves_rows_in_a_pickle(route):
    (X, responses), (options, form, response) = people(0), ROUTES[route]
    y, a = responses[response], X.a  # noqa: F841  (the formula must not take these along)
    estimator = LogitClassifier(**options)
    with quietly():
        if route.startswith("stream"):
            estimator.partial_fit(form(X), y, np.unique(y))
        else:
            estimator.fit(form(X), y)
        new = form(pd.concat([X, people(1)[0]]))
        params, expected = estimator.result_.params, estimator.predict_proba(new)
        content = pickle.dumps(estimator)
        assert len(content) < 8 * ROWS / 2 and b"MRN" not in content
        assert not any(value.tobytes() in content for value in X[["a", "b"]].abs().to_numpy().flat)
        for twin in (pickle.loads(content), copy.deepcopy(estimator), through_joblib(estimator)):
            np.testing.assert_array_equal(twin.predict_proba(new), expected)
            pd.testing.assert_frame_equal(pd.DataFrame(twin.result_.params), pd.DataFrame(params))
            with pytest.raises(NotDefinedError, match="needs the rows"):
                twin.result_.predict()


def test_pickling_takes_nothing_from_the_original():
    X, responses = people(0)
    estimator = LogitClassifier().fit(X, responses["noisy"])
    pickle.dumps(estimator)
    assert len(estimator.result_.predict()) == ROWS


def test_an_unfitted_estimator_takes_no_rows_from_the_users_variables():
    age, y, cutoff = np.random.default_rng(0).normal(size=500), np.arange(500) % 2, 0.123456
    content = pickle.dumps(LogitClassifier(formula="y ~ np.abs(age) + I(age > cutoff)"))
    assert age.tobytes() not in content
    assert y.tobytes() not in content
    assert pickle.loads(content)._scope["cutoff"] == cutoff
