"""How often 95% intervals cover the true slope, in a seeded simulation."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from glmlogit import GlmlogitWarning, logit

REPEATS = 2000
SLOPE = 1.0


def independent(random, rows, intercept):
    """An exposure in 30% of the rows, and three normal covariates."""
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    frame["x"] = (np.arange(rows) < 0.3 * rows) * 1
    chance = expit(intercept + SLOPE * frame.x + 0.5 * frame.a - 0.5 * frame.b)
    return frame.assign(y=(random.random(rows) < chance) * 1)


def clustered(random, clusters, size=20):
    """Half of the clusters are exposed. A Gaussian copula keeps the marginal slope as it is."""
    site = np.repeat(np.arange(clusters), size)
    latent = np.sqrt(0.2) * random.normal(size=clusters)[site]
    latent += np.sqrt(0.8) * random.normal(size=len(site))
    events = ndtr(latent) < expit(-1 + SLOPE * (site % 2))
    return pd.DataFrame({"site": site, "x": site % 2, "y": events * 1})


def covers(result, method=None):
    """An interval that is missing, as Wald's is under separation, does not cover."""
    row = result.contrast("x", method=method).iloc[0]
    return bool(row.conf_low < np.exp(SLOPE) < row.conf_high)


def independent_trial(random, rows, intercept):
    frame = independent(random, rows, intercept)
    while frame.y.nunique() < 2:
        frame = independent(random, rows, intercept)
    model = logit("y ~ x + a + b + c", frame)
    result = model.fit()
    return {
        "Wald": covers(result, "wald"),
        "profile": covers(result, "profile"),
        "Firth": covers(model.fit("firth")),
        "separated": result.separation.kind != "none",
    }


def clustered_trial(random, clusters):
    frame = clustered(random, clusters)
    return {
        "Wald": covers(logit("y ~ x", frame).fit()),
        "cluster": covers(logit("y ~ x", frame, cluster="site").fit()),
    }


def main():
    warnings.simplefilter("ignore", GlmlogitWarning)
    scenarios = {
        "30 rows, about 7 events": (independent_trial, 30, -1.7),
        "100 rows, about 12 events": (independent_trial, 100, -2.6),
        "500 rows, about 170 events": (independent_trial, 500, -1.0),
        **{f"{count} clusters of 20": (clustered_trial, count) for count in (10, 30, 100)},
    }
    shares = {}
    for seed, (name, (trial, *arguments)) in enumerate(scenarios.items()):
        random = np.random.default_rng(seed)
        shares[name] = pd.DataFrame([trial(random, *arguments) for _ in range(REPEATS)]).mean()
    table = 100 * pd.DataFrame(shares).T[["Wald", "profile", "Firth", "cluster", "separated"]]
    print(f"\nPercent of {REPEATS:,} samples (standard error 0.5)")
    print(table.to_string(float_format="{:.1f}".format, na_rep=""))
