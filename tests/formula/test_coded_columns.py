"""A column is coded by its levels, whatever their type and size."""

import numpy as np
import pandas as pd
import pytest
from support import close

from glmlogit import logit


@pytest.mark.parametrize(
    "levels",
    [
        [3, 0, 255],
        [256, 0, 1],
        [-1, 0, 255],
        [0.5, 0.0, 2.0],
        [True, False],
        ["b", "c", "a"],
        pd.Categorical(["b", "c", "a"], ["c", "unused", "b", "a"]),
    ],
)
def test_coefficients_are_the_log_odds_ratios_of_the_levels(levels):
    random = np.random.default_rng(0)
    x = pd.Series(levels).take(random.integers(len(levels), size=200)).reset_index(drop=True)
    frame = pd.DataFrame({"x": x, "y": random.integers(2, size=200)})
    risks = frame.groupby("x", observed=True).y.mean().to_numpy()
    log_odds = np.log(risks / (1 - risks))
    found = logit("y ~ C(x)", frame).fit().params.to_numpy()
    close(found[1:], log_odds[1:] - log_odds[0])
