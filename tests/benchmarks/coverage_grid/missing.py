"""Gaps at random that depend on the outcome, and so bias the complete cases."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from coverage_grid import covers, holds
from glmlogit import impute, logit

# The formula, and the true coefficients that are judged.
PLAIN = "y ~ x + z + g + h", {"x": 0.7, "z": 0.5, "g[T.b]": 0.5}
CROSSED = "y ~ x * z + g + h", {"x": 0.7, "z": 0.5, "x:z": -0.6}


def patients(random, truth, rows=500):
    """A number x and two factors, g and h, each lack about a quarter of their values."""
    z = random.integers(0, 2, rows)
    x = random.normal(0.5 * z)
    g = (np.outer(x, [0, 0.4, -0.4]) + random.gumbel(size=(rows, 3))).argmax(axis=1)
    linear = 0.7 * x + 0.5 * z + 0.5 * (g == 1) + truth.get("x:z", 0) * x * z - 1
    frame = pd.DataFrame({"y": (random.logistic(size=rows) < linear) * 1, "z": z, "x": x})
    frame["g"], frame["h"] = np.array(list("abc"))[g], random.choice(list("pqr"), rows)
    chance = expit(2 * frame.y * frame.z - 1.7)
    return frame.assign(**{name: frame[name].mask(random.random(rows) < chance) for name in "xgh"})


def imputed(random, formula, truth):
    frame = patients(random, truth)
    result = logit(formula, impute(frame, formula, 10, int(random.integers(2**32)), cycles=5)).fit()
    found = {
        f"`{name}`": covers(result.coefficients().loc[name], value) for name, value in truth.items()
    }
    complete = logit(formula, frame).fit().coefficients().loc["z"]
    return found | {
        "D1": holds(result.wald_test("h").p_value),
        "(`z` in the complete cases)": covers(complete, truth["z"]),
    }


def clustered_gaps(random, groups=40, size=10):
    site = np.repeat(np.arange(groups), size)
    x = (random.normal(size=groups)[site] + random.normal(size=len(site))) / np.sqrt(2)
    z = random.normal(size=len(site))
    y = random.binomial(1, expit(0.8 * x + 0.5 * z + 1.2 * random.normal(size=groups)[site]))
    gaps = random.random(len(site)) < expit(-1 + 0.7 * y + 0.5 * z)
    frame = pd.DataFrame({"y": y, "x": np.where(gaps, np.nan, x), "z": z, "site": site})
    formula = "y ~ x + z + (1 | site)"
    result = logit(formula, impute(frame, formula, m=10, seed=int(random.integers(2**31)))).fit()
    table = result.coefficients()
    return {
        "`x`": covers(table.loc["x"], 0.8),
        "`z`": covers(table.loc["z"], 0.5),
        "SD": covers(result.random_effects.loc["sd(Intercept)"], 1.2),
    }


DESIGNS = {
    "Imputed, m = 10": partial(imputed, formula=PLAIN[0], truth=PLAIN[1]),
    "Imputed with an interaction": partial(imputed, formula=CROSSED[0], truth=CROSSED[1]),
    "Imputed in 40 groups of 10, with random intercepts": clustered_gaps,
}
