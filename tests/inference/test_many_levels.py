"""A factor of many levels, many of them without events."""

import numpy as np
import pandas as pd
import pytest
from support import close, quietly

from glmlogit import OptionError, SeparationWarning, clogit, glm, logit, mnlogit, ologit
from glmlogit.estimands import levels
from glmlogit.estimators.maximum import Maximum


def hospitals(count=60):
    """Every other one has no events, and the last has only events."""
    random, site = np.random.default_rng(0), np.arange(count).repeat(12)
    y = ((random.random(len(site)) < 0.3) | (np.arange(len(site)) % 12 == 0)) & (site % 2 == 0) | (
        site == count - 1
    )
    return pd.DataFrame(
        {
            "y": y,
            "x": random.normal(size=len(site)),
            "site": [f"h{k:03}" for k in site],
            "w": 1 + site % 3,
        }
    )


@pytest.fixture(scope="module")
def result():
    with quietly():
        return logit("y ~ x + site", hospitals(), freq_weights="w").fit()


def test_every_empty_level_has_a_limit_and_a_p_value(result):
    table = result.coefficients()
    assert len(result.separation.infinite) == 30 and table.p_value.notna().all()
    assert np.isfinite(table.conf_high[table.estimate == -np.inf]).all()
    assert "h057" in str(result.summary()) and "Geyer" in result.methods_text()


def test_without_a_likelihood_the_summary_counts_them():
    with quietly():
        text = " ".join(str(logit("y ~ x + site", hospitals()).fit("ml", "HC1").summary()).split())
    assert "Not listed, 29 slopes -inf" in text and "1 slope +inf" in text and "h057" not in text


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (logit, "y ~ x + site", {"freq_weights": "w"}),
        (logit, "y ~ x + site + ward", {"reference": {"site": "h001"}}),
        (glm, "y ~ x + site", {"link": "cloglog", "offset": "w"}),
        (ologit, "grade ~ x + site", {}),
        (mnlogit, "grade ~ site", {}),
        (clogit, "y ~ x + site", {"groups": "place"}),
        (logit, "y ~ x + C(site, Sum)", {"subset": "early"}),
        (logit, "y ~ site * x", {}),
        (ologit, "rank ~ x + site", {"nominal": "x"}),
        (logit, "y ~ x + site + (1 | place)", {}),
    ],
)
def test_quick_limits_equal_those_of_the_general_method(model, formula, options, monkeypatch):
    frame = hospitals(6).assign(place=lambda rows: rows.index % 12)
    frame["grade"] = frame.y * (1 + (frame.x > 0))
    frame["rank"] = frame.y * (1 + frame.index % 2)
    frame["early"] = frame.site != "h005"
    # One ward has no events either, so some rows are separated twice over.
    frame["ward"] = np.where(~frame.y & (frame.place > 8), "quiet", "busy")
    with quietly():
        quick, general = (model(formula, frame, **options).fit() for _ in range(2))
        with monkeypatch.context() as patch:
            patch.setattr(Maximum, "holding", None)
            found = quick.coefficients()
        monkeypatch.setattr(Maximum, "edge", None)
        expected = general.coefficients()
    assert np.isinf(found.estimate).sum() > 1
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


def test_a_reference_without_events_is_named_with_one_that_works():
    with pytest.warns(
        SeparationWarning, match=r"h001, is itself separated.*reference=\{'site': 'h000'\}"
    ):
        logit("y ~ x + site", hospitals(), reference={"site": "h001"}).fit()


@pytest.mark.parametrize("scale", ["risk", "difference", "ratio"])
def test_margins_equal_those_of_a_design_for_each_level(result, scale, monkeypatch):
    quick = result.margins("site", scale=scale)
    monkeypatch.setattr(levels, "FEW_LEVELS", np.inf)
    pd.testing.assert_frame_equal(quick, result.margins("site", scale=scale), rtol=1e-9)


def test_influence_has_the_changes_that_are_asked_for():
    with quietly():
        result = logit("y ~ x + site", hospitals(110)).fit()
    usual, asked = result.influence(), result.influence(["site", "x"])
    assert list(usual.filter(like="dfbetas")) == ["dfbetas_Intercept", "dfbetas_x"]
    assert asked.filter(like="dfbetas").shape[1] == 110
    close(usual.dfbetas_x, asked.dfbetas_x)
    with pytest.raises(OptionError, match="site"):
        result.influence("sit")
