"""The intervals of bootstrap(), from 199 resamples, and those of performance over imputations."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from coverage_grid import correlated_noise, covers, surveys
from coverage_grid.clusters import sites
from glmlogit import clogit, from_coefficients, impute, logit

RESAMPLES = 199


def judged(random, result, truths, function=lambda fit: fit.params):
    table = result.bootstrap(function, RESAMPLES, int(random.integers(2**32)))
    return {f"`{name}`": covers(table.loc[name], truth) for name, truth in truths.items()}


def people(random, rows):
    frame = pd.DataFrame({"x": random.normal(size=rows), "w": random.integers(0, 2, rows)})
    return frame.assign(y=random.binomial(1, expit(frame.x + 0.5 * frame.w - 1)))


def with_gaps(random, rows):
    frame = people(random, rows)
    frame["x"] = frame.x.mask(random.random(rows) < 0.15 + 0.3 * frame.y)
    return impute(frame, "y ~ x + w", 5, int(random.integers(2**32)), cycles=1)


def independent(random):
    def function(fit):
        b = fit.params
        return {"x": b["x"], "odds ratio": np.exp(b["w"]), "ratio": -b["Intercept"] / b["x"]}

    truths = {"x": 1, "odds ratio": np.exp(0.5), "ratio": 1}
    return judged(random, logit("y ~ x + w", people(random, 150)).fit(), truths, function)


def clustered(random, sizes, exposed):
    result = logit("y ~ x + w", sites(random, sizes, exposed), cluster="site").fit()
    return judged(random, result, {"Intercept": -1, "x": 0.5, "w": 0.5})


def survey(random):
    design = {"sampling_weights": "weight", "strata": "stratum", "cluster": "unit"}
    result = logit(surveys.FORMULA, surveys.sample(random, 15, 2, 200), **design).fit()
    return judged(random, result, surveys.population(15, 200)[1][["x", "age"]])


def matched(random, pairs=80):
    x = random.normal(size=(pairs, 2))
    first = random.random(pairs) < expit(0.7 * (x[:, 0] - x[:, 1]))
    frame = pd.DataFrame({"x": x.ravel(), "y": np.column_stack([first, ~first]).ravel()})
    result = clogit("y ~ x", frame.assign(pair=frame.index // 2), groups="pair").fit()
    return judged(random, result, {"x": 0.7})


def two_way(random):
    firm, year = np.divmod(np.arange(30 * 12), 12)
    frame = pd.DataFrame({"firm": firm, "year": year, "a": firm % 2, "b": year % 2})
    noise = correlated_noise(random, (firm, 0.2), (year, 0.1))
    frame["y"] = (noise < 0.5 * (frame.a + frame.b) - 1) * 1
    result = logit("y ~ a + b", frame, cluster=["firm", "year"]).fit(cov_type="CR1")
    return judged(random, result, {"a": 0.5, "b": 0.5})


def imputed(random):
    return judged(random, logit("y ~ x + w", with_gaps(random, 300)).fit(), {"x": 1, "w": 0.5})


def imputed_performance(random):
    """The true equation is judged, so it is calibrated. Its AUC is that of a very large sample."""
    true = partial(from_coefficients, "y ~ x + w", {"Intercept": -1, "x": 1, "w": 0.5})
    if not TRUTH:
        TRUTH.update(true(people(np.random.default_rng(0), 10**6)).performance().estimate)
    model = true(with_gaps(random, 500))
    table, bins = model.performance(), model.calibration_table(bins=5)
    names = ("auc", "brier", "calibration_slope", "calibration_intercept")
    found = {f"`{name}`": covers(table.loc[name], TRUTH[name]) for name in names}
    return found | {"a bin": covers(bins.iloc[-1], bins.predicted.iloc[-1])}


TRUTH = {}
DESIGNS = {
    "Bootstrap, 150 rows": independent,
    "Bootstrap, 10 clusters of 20": partial(clustered, sizes=[20] * 10, exposed=5),
    "Bootstrap, survey of 30 units in 15 strata": survey,
    "Bootstrap, 80 matched pairs": matched,
    "Bootstrap, 30 firms in 12 years": two_way,
    "Bootstrap, imputed, m = 5": imputed,
    "Performance over imputations, m = 5": imputed_performance,
}
