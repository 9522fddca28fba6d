"""The estimator: scikit-learn's contract, its numbers, formulas and weights."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from support import classified, close, dataset, simulated

import glmlogit
from glmlogit import DataError, NotDefinedError, OptionError, SeparationWarning, logit
from glmlogit.sklearn import LogitClassifier, classifier

# From version 1.10, scikit-learn's own estimator warns that it prefers alpha = 1 / C.
pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")
TIGHT = {"solver": "newton-cg", "tol": 1e-10}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_estimator_checks(l1_ratio):
    estimator = LogitClassifier(l1_ratio=l1_ratio)
    results = estimator_checks.check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 50
    estimator_checks.check_dataframe_column_names_consistency("LogitClassifier", estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_numbers_are_scikit_learns(form, classes, intercept):
    (X, y), weights = classified(classes), np.linspace(0, 3, 200)
    options = {"C": 0.3, "fit_intercept": intercept, "class_weight": {"a": 2}}
    ours = LogitClassifier(**options).fit(form(X), y, weights)
    peer = LogisticRegression(**options, **TIGHT).fit(X, y, weights)
    close(ours.coef_, peer.coef_, 0, 1e-6)
    close(ours.intercept_, peer.intercept_, 0, 1e-6)
    close(ours.decision_function(form(X)), peer.decision_function(X), 0, 1e-5)
    close(ours.predict_proba(form(X)), peer.predict_proba(X), 0, 1e-6)
    assert (ours.predict(form(X)) == peer.predict(X)).all()
    named = pd.DataFrame(X).add_prefix("x")
    close(
        ours.result_.predict(named).to_numpy().reshape(200, -1)[:, -1], ours.predict_proba(X)[:, -1]
    )


@pytest.mark.filterwarnings("ignore:.*penalty.*")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_lasso_is_scikit_learns(classes, l1_ratio):
    X, y = classified(classes)
    X, options = X - X.mean(axis=0), {"C": 0.08, "l1_ratio": l1_ratio}
    # Before version 1.8, l1_ratio counted only beside this penalty.
    older = {"penalty": "elasticnet"} if LogisticRegression().l1_ratio is None else {}
    peer = LogisticRegression(
        **options, **older, solver="saga", tol=1e-11, max_iter=9999, random_state=0
    )
    ours = LogitClassifier(**options).fit(X, y)
    close(ours.coef_, peer.fit(X, y).coef_, 0, 1e-6)
    assert ((ours.coef_ == 0) == (peer.coef_ == 0)).all() and not ours.coef_.all()


def test_the_docstring_example():
    failed, attempted = doctest.testmod(classifier)
    assert attempted and not failed


def test_in_pipelines_searches_and_one_vs_rest():
    X, y = classified(3)

    def search(estimator):
        pipeline = make_pipeline(StandardScaler(), OneVsRestClassifier(estimator))
        grid = {"onevsrestclassifier__estimator__C": [0.01, 1]}
        return GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss").fit(X, y)

    ours, peer = search(LogitClassifier()), search(LogisticRegression(**TIGHT))
    close(ours.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"], 1e-7)


def test_the_result_is_that_of_the_formula(tmp_path):
    frame = simulated().rename(columns={"z": "z (mm)"}).assign(w=lambda f: f.w / 7)
    X, y = frame[["x", "z (mm)"]].copy(), frame.y.copy()
    fitted = LogitClassifier(0.5).fit(X, y, frame.w)
    X.iloc[:], y.iloc[:] = 0, 0
    result = pickle.loads(pickle.dumps(fitted.result_))
    expected = logit("y ~ x + `z (mm)`", frame, sampling_weights="w").fit_regularized(C=0.5)
    pd.testing.assert_series_equal(result.params, expected.params)
    close(
        [result.llf, result.llnull, result.alpha], [expected.llf, expected.llnull, expected.alpha]
    )
    close(result.predict(), expected.predict())
    result.save(tmp_path / "model.json")
    close(glmlogit.load(tmp_path / "model.json").predict(frame), expected.predict())


def test_a_sparse_result_has_no_rows():
    X, y = classified(2)
    result = LogitClassifier().fit(sparse.csr_array(X), y).result_
    assert "Ridge penalty" in str(result.summary())
    with pytest.raises(NotDefinedError, match="needs the rows"):
        result.predict()


@pytest.mark.parametrize("formula", ["x + g", "~ x + g", "y ~ x + g", "y ~ . - z", None])
def test_formula(formula):
    frame = simulated()
    X = frame[["x", "g"] if formula is None else ["x", "g", "z", "y"]]
    fitted = LogitClassifier(formula=formula).fit(X, frame.y)
    expected = logit("y ~ x + g", frame).fit_regularized(C=1)
    close([*fitted.intercept_, *fitted.coef_[0]], expected.params)
    close(fitted.predict_proba(frame[["g", "x"]][::-1])[:, 1], expected.predict()[::-1])
    with pytest.raises(DataError, match="missing values"):
        fitted.predict(frame.assign(x=np.nan))
    with pytest.raises(DataError, match="missing values"):
        fitted.fit(X.assign(x=frame.x.where(frame.index > 0)), frame.y)


def test_cross_validated_alpha():
    frame = simulated()
    options = {"l1_ratio": 1, "folds": 2, "standardize": True}
    fitted = LogitClassifier(alpha="cv", random_state=3, **options).fit(frame[["x", "z"]], frame.y)
    close(fitted.alpha_, logit("y ~ x + z", frame).fit_regularized("cv", seed=3, **options).alpha)
    with pytest.raises(OptionError, match="strength once"):
        LogitClassifier(2, alpha=1).fit(frame[["x"]], frame.y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_without_a_penalty_separation_is_caught(form):
    frame = dataset("endometrial")
    X = form(frame[["NV", "PI", "EH"]].to_numpy())
    with pytest.warns(SeparationWarning, match="All 13 rows with x0 = 1"):
        fitted = LogitClassifier(np.inf).fit(X, frame.HG)
    close(fitted.coef_[0], [np.inf, -0.04218, -2.9026], 1e-4)
    assert ((fitted.predict_proba(X)[:, 1] == 1) == (frame.NV == 1)).all()


@pytest.mark.parametrize("formula", [None, "."])
def test_a_row_with_a_whole_weight_stays_in_one_fold(formula):
    X, y = classified(2, rows=60, columns=12)
    X, options = pd.DataFrame(X).add_prefix("x"), {"l1_ratio": 1, "folds": 3, "formula": formula}
    plain = LogitClassifier(alpha="cv", **options).fit(X, y)
    heavy = LogitClassifier(alpha="cv", **options).fit(X, y, np.full(60, 1000))
    close(heavy.alpha_, plain.alpha_, 1e-7)


@pytest.mark.parametrize("formula", [None, "."])
@pytest.mark.parametrize(("classes", "kept"), [(4, "acd"), (3, "bc"), (3, "b"), (2, "a"), (2, "b")])
def test_a_class_without_weight_keeps_its_column(classes, kept, formula):
    X, y = classified(classes)
    X, used = pd.DataFrame(X).add_prefix("x"), np.isin(y, list(kept))
    options = {"formula": formula, "class_weight": {"a": 1, "b": 1}}
    fitted = LogitClassifier(**options).fit(X, y, used * 1.0)
    present, found = np.isin(np.unique(y), list(kept)), fitted.predict_proba(X)
    assert fitted.classes_.tolist() == np.unique(y).tolist() and not found[:, ~present].any()
    alone = LogitClassifier().fit(X[used], y[used]).predict_proba(X) if len(kept) > 1 else 1
    close(found[:, present], alone, 1e-7)
    scores = X.to_numpy() @ fitted.coef_.T + fitted.intercept_
    close(fitted.decision_function(X), scores.squeeze())
    close(softmax(np.c_[0 * scores, scores] if classes == 2 else scores, axis=1), found)
    assert (fitted.predict(X) == fitted.classes_[found.argmax(axis=1)]).all()


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_bagging_with_a_class_that_some_bags_miss(classes):
    X, y = classified(max(classes - 1, 2), rows=60)
    y = np.full(60, "a") if classes == 2 else y
    y[0] = "d"
    bag = BaggingClassifier(LogitClassifier(), n_estimators=8, random_state=0).fit(X, y)
    assert any(0 not in rows for rows in bag.estimators_samples_)
    close(bag.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(bag.decision_function(X)).all()
    close(np.exp(bag.predict_log_proba(X)), bag.predict_proba(X))


@pytest.mark.parametrize("formula", [None, "x + g", "x * C(g)"])
def test_an_unseen_level_is_refused_or_by_choice_is_the_reference(formula):
    frame = simulated()
    X = frame[["x", "g"]]
    new = X.assign(g=X.g.replace("c", "rare"))
    classifier = LogitClassifier(formula=formula).fit(X, frame.y)
    with pytest.raises(DataError, match="'rare'.*handle_unknown='reference'"):
        classifier.predict(new)
    classifier.set_params(handle_unknown="reference")
    wanted = classifier.predict_proba(X.assign(g=X.g.replace("c", "a")))
    close(classifier.predict_proba(new), wanted)
    close(classifier.predict_proba(new.astype({"g": "category"})), wanted)
    assert "rare" in set(new.g)
    with pytest.raises(DataError, match="missing"):
        classifier.predict(new.assign(g=new.g.where(new.x > 0)))


def test_an_unseen_code_is_the_reference_too():
    frame = simulated()
    classifier = LogitClassifier(formula="x + C(w)", handle_unknown="reference").fit(frame, frame.y)
    close(*(classifier.predict_proba(frame.assign(w=frame.w.replace(3, code))) for code in (9, 1)))


def test_feature_names_are_those_of_the_coefficients():
    frame = simulated()
    classifier = LogitClassifier().fit(frame[["x", "g"]], frame.y)
    names = classifier.get_feature_names_out()
    assert names.tolist() == ["x", "g[T.b]", "g[T.c]"]
    close(classifier.coef_[0], classifier.result_.params[names])
    with pytest.raises(ValueError, match="input_features"):
        classifier.get_feature_names_out(["g", "x"])
    classifier.fit(frame[["x", "z"]].to_numpy(), frame.y)
    assert classifier.get_feature_names_out().tolist() == ["x0", "x1"]
    assert classifier.get_feature_names_out(["a", "b"]).tolist() == ["a", "b"]
