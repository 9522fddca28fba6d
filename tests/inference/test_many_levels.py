"""A factor of many levels, many of them without events."""

import numpy as np
import pandas as pd
import pytest
from support import close, quietly

from glmlogit import OptionError, SeparationWarning, logit
from glmlogit.estimands import levels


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


def test_the_summary_is_short(result):
    text = " ".join(str(result.summary()).split())
    assert "Not listed, 29 slopes -inf" in text and "1 slope +inf" in text and "h057" not in text
    assert "profile-likelihood limits" not in result.methods_text()
    assert result.pvalues.isna().sum() == 30 and len(result.separation.infinite) == 30
    assert 0 < result.contrast("site", at="h001", method="profile").conf_high.iloc[0] < 1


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
