"""statsmodels' habits end in an error that names ours."""

import re

import pytest
from support import ROOT, simulated

import glmlogit
from glmlogit import logit
from glmlogit.hints import INSTEAD

MODEL = logit("y ~ x", simulated())


@pytest.mark.parametrize(
    "habit, words",
    [
        ("glmlogit.Logit", "logit("),
        ("glmlogit.Logit", "logit("),
        ("glmlogit.add_constant", "has an intercept"),
        ("MODEL.fit(maxiter=50)", "max_iter="),
        ("MODEL.fit(cov_type='cluster', cov_kwds={})", "cluster='site'"),
        ("MODEL.fit(cov_kwds={})", "cluster='site'"),
        ("MODEL.fit(method='bfgs')", "fit() alone"),
        ("MODEL.fit(flick=True)", "Did you mean 'flic'"),
        ("MODEL.fit_regularized(method='l1', alpha=1)", "l1_ratio="),
        ("MODEL.fit().predict(linear=True)", "scale='logit'"),
        ("MODEL.exog_names", "params.index"),
        ("glmlogit.glm('y ~ x', simulated(), family=None)", "link="),
        ("MODEL.fit().get_margeff()", "margins()"),
        ("MODEL.fit().pred_table()", "thresholds("),
        ("MODEL.fit().fittedvalues", "scale='logit'"),
        ("MODEL.fit().resid_dev", "deviance_residual"),
        ("MODEL.fit().summary2()", "coefficients()"),
        ("MODEL.fit().summary().tables", "coefficients()"),
        ("MODEL.fit().t_test('x')", "estimate("),
        ("MODEL.fit().get_prediction()", "predict_interval()"),
        ("MODEL.fit().get_influence()", "influence()"),
    ],
)
def test_a_habit_is_shown_the_way(habit, words):
    with pytest.raises((AttributeError, TypeError, glmlogit.OptionError), match=re.escape(words)):
        exec(habit)


def test_other_missing_names_stay_ordinary_errors():
    assert not hasattr(glmlogit, "Logit") and not hasattr(MODEL.fit(), "get_margeff")
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        _ = MODEL.fit().nothing


def test_every_hint_names_what_exists_and_is_in_the_manual():
    page, result = (ROOT / "docs" / "migrating.md").read_text(encoding="utf-8"), MODEL.fit()
    for theirs, ours in INSTEAD.items():
        assert f"| {', '.join(theirs.split())} | {ours} |" in page.replace("`", "")
        for name in re.findall(r"(\w+)\(", ours):
            assert any(hasattr(owner, name) for owner in (glmlogit, MODEL, result)), name
        for column in re.findall(r"influence\(\)\['(\w+)'\]", ours):
            assert column in result.influence()
