"""Samples from one finite population, whose own fit is the truth."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from coverage_grid import correlated_noise, covers, holds
from glmlogit import logit

FORMULA = "y ~ x + age + C(group)"
SIZE = 30


@cache
def population(strata, units):
    """Age differs between strata and between their sampling units, and predicts the outcome."""
    random = np.random.default_rng(0)
    unit = np.repeat(np.arange(strata * units), SIZE)
    frame = pd.DataFrame({"unit": unit, "stratum": unit // units})
    frame["age"] = random.normal(
        np.linspace(-1, 1, strata)[frame.stratum] + random.normal(0, 0.7, strata * units)[unit]
    )
    frame["x"], frame["group"] = random.integers(0, 2, len(unit)), random.integers(0, 8, len(unit))
    frame["y"] = (correlated_noise(random, (unit, 0.03)) < frame.age + 0.5 * frame.x - 1) * 1
    # Younger people are drawn half as often, and so weigh double.
    frame["weight"] = np.where(frame.age < 0, 2.0, 1.0)
    census = logit(FORMULA, frame).fit()
    risks = census.margins("x", scale="risk").estimate
    return frame, census.params, risks, census.performance().estimate


def sample(random, strata, drawn, units):
    everyone = population(strata, units)[0]
    chosen = np.concatenate([units * h + random.choice(units, drawn, False) for h in range(strata)])
    frame = everyone.iloc[(SIZE * chosen[:, None] + np.arange(SIZE)).ravel()]
    frame = frame.assign(half=np.arange(len(frame)) // SIZE % drawn)
    return frame[random.random(len(frame)) < 1 / frame.weight]


def judged(result, strata, units):
    _, params, risks, measures = population(strata, units)
    groups = [f"{name} = {value}" for name, value in params.items() if "group" in name]
    performance = result.performance()
    return {
        "coefficient": covers(result.coefficients().loc["x"], params["x"]),
        "risk": covers(result.margins("x", scale="risk").loc[0], risks[0]),
        "difference": covers(result.margins("x").iloc[0], risks[1] - risks[0]),
        "joint test": holds(result.wald_test(groups).p_value),
        "`brier`": covers(performance.loc["brier"], measures["brier"]),
    }


def stratified(random, strata, drawn=2, units=200):
    frame = sample(random, strata, drawn, units)
    design = {"sampling_weights": "weight", "strata": "stratum", "cluster": "unit"}
    return judged(logit(FORMULA, frame, **design).fit(), strata, units)


def replicated(random, strata=15, units=200):
    frame = sample(random, strata, 2, units)
    signs = hadamard(16)[1:][frame.stratum] * (2 * frame.half.to_numpy()[:, None] - 1)
    names = [f"rep{k}" for k in range(16)]
    frame = frame.assign(
        **dict(zip(names, frame.weight.to_numpy() * (1 + signs.T / 2), strict=True))
    )
    design = {"sampling_weights": "weight", "replicate_weights": names, "replicate_method": "fay"}
    return judged(logit(FORMULA, frame, **design).fit(), strata, units)


DESIGNS = {
    "Survey, 60 units in 30 strata": partial(stratified, strata=30),
    "Survey, 30 units in 15 strata": partial(stratified, strata=15),
    "The same survey by Fay's replicates": replicated,
}
