"""Rows of counts, whose chances vary about the model's by a beta distribution."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from coverage_grid import covers, holds
from glmlogit import logit


def counts(random, trials, correlation):
    frame = pd.DataFrame({"n": random.permutation(trials), "x": np.arange(len(trials)) % 2})
    frame["level"] = np.arange(len(trials)) // 2 % 4
    chance = expit(0.5 * frame.x - 1)
    if correlation:
        size = 1 / correlation - 1
        chance = random.beta(size * chance, size * (1 - chance))
    model = logit("y ~ x + C(level)", frame.assign(y=random.binomial(frame.n, chance)), trials="n")
    result = model.fit()
    found = {
        "default": covers(result.coefficients().loc["x"], 0.5),
        "test": holds(result.anova().p_value["C(level)"]),
        "HC3": covers(model.fit(cov_type="HC3").coefficients().loc["x"], 0.5),
    }
    if np.ptp(trials) == 0:
        found["profile"] = covers(result.contrast("x", method="profile").iloc[0], np.exp(0.5))
    return found


UNEVEN = np.rint(np.geomspace(20, 200, 40)).astype(int)
WIDE = np.rint(np.geomspace(5, 1000, 100)).astype(int)
DESIGNS = {
    "40 binomial counts of 50": partial(counts, trials=[50] * 40, correlation=0),
    "The same counts, dispersion 1.5": partial(counts, trials=[50] * 40, correlation=0.01),
    "The same counts, dispersion 6": partial(counts, trials=[50] * 40, correlation=0.1),
    "40 counts of 20 to 200, correlation 0.05": partial(counts, trials=UNEVEN, correlation=0.05),
    "100 counts of 5 to 1,000, correlation 0.05": partial(counts, trials=WIDE, correlation=0.05),
}
