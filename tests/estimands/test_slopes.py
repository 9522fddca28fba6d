"""Average slopes against the chain rule."""

import numpy as np
import pandas as pd
import pytest
from support import close

from glmlogit import DesignWarning, InferenceWarning, NotDefinedError, logit


@pytest.fixture(scope="module")
def incomes():
    random = np.random.default_rng(3)
    income = np.exp(random.normal(10, 1, 600)).round() * (random.random(600) < 0.7)
    y = random.random(600) < 0.2 + 0.03 * np.log1p(income)
    return pd.DataFrame({"x": income, "tiny": np.exp(-30 * random.random(600)), "y": y})


@pytest.mark.parametrize(
    ("right", "name", "derivatives"),
    [
        ("np.log1p(x)", "x", lambda x: [1 / (1 + x)]),
        ("log(x + 0.01)", "x", lambda x: [1 / (0.01 + x)]),
        ("np.arcsinh(x)", "x", lambda x: [1 / np.hypot(1, x)]),
        ("x + I(x**2)", "x", lambda x: [1 + 0 * x, 2 * x]),
        ("sqrt(x + 1)", "x", lambda x: [0.5 / np.sqrt(x + 1)]),
        ("log(tiny)", "tiny", lambda x: [1 / x]),
    ],
)
def test_the_slope_is_the_chain_rule_s(incomes, right, name, derivatives):
    result = logit(f"y ~ {right}", incomes).fit()
    risk, inner = result.predict(), result.params.to_numpy()[1:] @ derivatives(incomes[name])
    # The rows at 0 have one-sided differences, which are good to about five digits.
    close(result.margins(name).estimate, np.mean(risk * (1 - risk) * inner), 1e-5)


@pytest.mark.parametrize(
    ("right", "reason"),
    [
        ("sqrt(x)", "infinitely steep"),
        ("np.cbrt(x)", "infinitely steep"),
        ("I(x.between(1, 20000))", "step"),
        ("np.digitize(x, [1, 20000])", "step"),
        ("I((x / 9999).astype(int))", "step"),
    ],
)
def test_no_slope_is_made_up(incomes, right, reason):
    with pytest.raises(NotDefinedError, match=reason):
        logit(f"y ~ {right}", incomes).fit().margins("x")


@pytest.mark.parametrize("value", [0, 5, -3.3])
@pytest.mark.parametrize("at", [None, "mean"])
def test_an_aliased_constant_has_no_slope(incomes, value, at):
    with pytest.warns(DesignWarning, match="aliased"):
        result = logit("y ~ tiny + t", incomes.assign(t=value)).fit()
    with pytest.warns(InferenceWarning, match="NaN"):
        found = result.margins("t", at=at).iloc[0]
    assert np.isnan(found.estimate) and "aliased" in found.note


def test_a_constant_in_place_of_the_intercept_has_its_slope(incomes):
    result, risk = logit("y ~ 0 + t", incomes.assign(t=5)).fit(), incomes.y.mean()
    slope = risk * (1 - risk) * np.log(risk / (1 - risk)) / 5
    close(result.margins("t").estimate.iloc[0], slope, 1e-6)
