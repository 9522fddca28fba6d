"""Rows of counts, whose chances vary about the model's by a beta distribution."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.special import logit as log_odds

from coverage_grid import covers, holds, size_and_power
from glmlogit import glm, logit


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


def litters(random, trials, risk, correlation):
    """Compare two groups of rows."""

    def row(effect):
        frame = pd.DataFrame({"n": random.permutation(trials), "x": np.arange(len(trials)) % 2})
        chance = expit(log_odds(risk) + effect * frame.x)
        if correlation:
            size = 1 / correlation - 1
            chance = random.beta(size * chance, size * (1 - chance))
        frame["y"] = random.binomial(frame.n, chance)
        return logit("y ~ x", frame, trials="n").fit().coefficients().loc["x"]

    tests = size_and_power(lambda effect: {"test": row(effect).p_value}, 1)
    return {"default": covers(row(0.5), 0.5), **tests}


def tally(random):
    """Eight rows that only count independent people, under a log link."""
    frame = pd.DataFrame({"x": np.repeat([0, 1], 4), "z": np.tile(range(4), 2), "n": 100})

    def p_values(effect):
        events = random.binomial(100, np.exp(-2.3 + 0.35 * frame.z + effect * frame.x))
        return {
            "test": glm("y ~ x + z", frame.assign(y=events), "log", trials="n").fit().pvalues["x"]
        }

    return size_and_power(p_values, 0.4)


UNEVEN = np.rint(np.geomspace(20, 200, 40)).astype(int)
WIDE = np.rint(np.geomspace(5, 1000, 100)).astype(int)
DESIGNS = {
    "40 binomial counts of 50": partial(counts, trials=[50] * 40, correlation=0),
    "The same counts, dispersion 1.5": partial(counts, trials=[50] * 40, correlation=0.01),
    "The same counts, dispersion 6": partial(counts, trials=[50] * 40, correlation=0.1),
    "40 counts of 20 to 200, correlation 0.05": partial(counts, trials=UNEVEN, correlation=0.05),
    "100 counts of 5 to 1,000, correlation 0.05": partial(counts, trials=WIDE, correlation=0.05),
    "60 litters of 7 to 13, risk 4%, correlation 0.2": partial(
        litters, trials=7 + np.arange(60) % 7, risk=0.04, correlation=0.2
    ),
    "12 counts of 50, dispersion 2": partial(
        litters, trials=[50] * 12, risk=0.27, correlation=0.02
    ),
    "25 counts of 5 to 29, correlation 0.05": partial(
        litters, trials=5 + np.arange(25), risk=0.15, correlation=0.05
    ),
    "Risk ratio from a tally of 8 rows": tally,
}
