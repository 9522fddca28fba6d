"""The tests and standardised differences of a first table, from the formulas of their papers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close, simulated
from textbook import linearised

from glmlogit import describe

SURVEY = {"sampling_weights": "z", "strata": "stratum", "cluster": "unit"}
FRAME = simulated(4).assign(unit=lambda f: f.site % 12, stratum=lambda f: f.site % 3)


def p_value(data, name, by, **options):
    return describe(data, [name], by, p_values=True, **options).to_frame().p_value.iloc[0]


@pytest.mark.parametrize("median", [False, True])
def test_three_groups_of_a_survey_get_the_adjusted_wald_test(median):
    x, z = FRAME.x.round(1).to_numpy(), FRAME.z.to_numpy()
    values = (1 + np.sign(x[:, None] - x)) @ z / (2 * z.sum()) if median else x
    members = pd.get_dummies(FRAME.g).to_numpy().T
    steps, covariance, df = linearised(
        lambda weights: np.diff(members @ (weights * values) / (members @ weights)), FRAME, **SURVEY
    )
    statistic = steps @ np.linalg.solve(covariance, steps) * (df - 1) / (2 * df)
    found = p_value(FRAME.assign(x=x), "x", "g", median=median, **SURVEY)
    close(found, stats.f.sf(statistic, 2, df - 1), 1e-6)


def test_three_levels_in_three_groups_get_the_mean_of_yang_and_daltons_differences():
    shares, distances = pd.crosstab(FRAME.g, FRAME.w, normalize="index").to_numpy()[:, 1:], []
    for pair in itertools.combinations(shares, 2):
        spread = np.mean([np.diag(one) - np.outer(one, one) for one in pair], axis=0)
        difference = np.subtract(*pair)
        distances.append(np.sqrt(difference @ np.linalg.solve(spread, difference)))
    close(describe(FRAME, ["C(w)"], "g").to_frame().smd.iloc[0], np.mean(distances))


def test_the_chi_squared_tests_of_imputations_are_combined_by_d2():
    """The formulas are those of Li, Meng, Raghunathan and Rubin (1991)."""
    m, k = 4, 3
    frames = [
        FRAME.assign(sign=(FRAME.x.where(FRAME.index % 3 > 0, simulated(seed).x) > 0.5))
        for seed in range(10, 10 + m)
    ]
    statistics = np.array(
        [stats.chi2_contingency(pd.crosstab(one.sign, one.grade)).statistic for one in frames]
    )
    r = (1 + 1 / m) * np.sqrt(statistics).var(ddof=1)
    d2 = (statistics.mean() / k - (m + 1) / (m - 1) * r) / (1 + r)
    assert d2 > 1
    expected = stats.f.sf(d2, k, k ** (-3 / m) * (m - 1) * (1 + 1 / r) ** 2)
    close(p_value(frames, "sign", "grade"), expected, 1e-7)
