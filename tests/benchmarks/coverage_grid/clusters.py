"""Rows in clusters, with a latent correlation of 0.2 unless another is given."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from coverage_grid import correlated_noise, covers, holds
from glmlogit import clogit, logit, mnlogit, ologit

# Most of the rows are in the few largest.
UNEVEN = np.rint(5 * (1083 / 5) ** (np.linspace(0, 1, 40) ** 2)).astype(int)


def sites(random, sizes, exposed, correlation=0.2):
    """`x` is given to whole clusters and `w` to single rows. Both have a log odds ratio of 0.5."""
    site = np.repeat(np.arange(len(sizes)), sizes)
    order = random.permutation(len(sizes))[site]
    frame = pd.DataFrame({"site": site, "x": (order < exposed) * 1, "region": order % 8})
    frame["w"] = random.integers(0, 2, len(site))
    frame["latent"] = 0.5 * (frame.x + frame.w) - correlated_noise(random, (site, correlation))
    return frame.assign(y=(frame.latent > 1) * 1, grade=np.digitize(frame.latent, [-1, 0, 1]))


def binary(random, sizes, exposed, correlation=0.2):
    frame = sites(random, sizes, exposed, correlation)
    result = logit("y ~ x + w", frame, cluster="site").fit()
    table, difference = (
        result.coefficients(),
        (expit(0.5 * frame.w - 0.5) - expit(0.5 * frame.w - 1)).mean(),
    )
    prediction = result.predict_interval({"x": 0, "w": 1}).iloc[0]
    return {
        "between clusters": covers(table.loc["x"], 0.5),
        "within": covers(table.loc["w"], 0.5),
        "difference": covers(result.margins("x").iloc[0], difference),
        "prediction": (covers(prediction, expit(-0.5))[0], table.df["Intercept"]),
    }


def joint_tests(random):
    frame = sites(random, [30] * 30, 0)
    frame["level"] = random.integers(0, 8, len(frame))
    tests = logit("y ~ C(region) + C(level) + w", frame, cluster="site").fit().anova().p_value
    ordinal = ologit("grade ~ C(level) + w", frame, cluster="site").fit()
    return {
        "`anova` between clusters": holds(tests["C(region)"]),
        "within": holds(tests["C(level)"]),
        "proportional-odds test": holds(ordinal.proportional_odds_test().p_value["overall"]),
    }


def other_models(random):
    frame = sites(random, [24] * 12, 6)
    shared = [
        -np.log(-np.log(expit(correlated_noise(random, (frame.site, 0.2))))) for _ in range(3)
    ]
    frame["kind"] = (np.outer(frame.x, [0, 0.5, 0]) + np.transpose(shared)).argmax(axis=1)
    # In matched pairs, the effect is +2 in about half of the clusters and 0 in the others.
    frame = frame.assign(set=frame.index // 2, first=frame.index % 2)
    effects = np.repeat(2 * random.integers(0, 2, 12), 12)
    frame["case"] = random.multinomial(1, softmax(np.outer(effects, [0, 1]), axis=1)).ravel()
    share = expit([0, 2]).mean()
    matched = clogit("case ~ first", frame, groups="set", cluster="site").fit()
    return {
        "`mnlogit`": covers(
            mnlogit("kind ~ x + w", frame, cluster="site").fit().coefficients().loc[(1, "x")], 0.5
        ),
        "`ologit`": covers(
            ologit("grade ~ x + w", frame, cluster="site").fit().coefficients().loc["x"], 0.5
        ),
        "`clogit`": covers(matched.coefficients().loc["first"], np.log(share / (1 - share))),
    }


def two_way(random, firms, by_firm, by_year):
    firm, year = np.divmod(np.arange(firms * 12), 12)
    frame = pd.DataFrame({"firm": firm, "year": year, "a": firm % 2, "b": year % 2})
    frame["c"] = random.normal(size=firms)[firm] + random.normal(size=12)[year]
    noise = correlated_noise(random, (firm, by_firm), (year, by_year))
    frame["y"] = (noise < 0.5 * (frame.a + frame.b + frame.c) - 1) * 1
    table = logit("y ~ a + b + c", frame, cluster=["firm", "year"]).fit().coefficients()
    return {
        label: covers(table.loc[name], 0.5)
        for name, label in zip("abc", ["by firm", "by year", "by both"], strict=True)
    }


DESIGNS = {
    "10 clusters of 20": partial(binary, sizes=[20] * 10, exposed=5),
    "100 clusters of 5": partial(binary, sizes=[5] * 100, exposed=50),
    "40 clusters of 20, 4 exposed": partial(binary, sizes=[20] * 40, exposed=4),
    "40 clusters of 5 to 1,083": partial(binary, sizes=UNEVEN, exposed=20),
    "The same clusters, correlation 0.02": partial(
        binary, sizes=UNEVEN, exposed=20, correlation=0.02
    ),
    "One cluster of 2,000 and 39 of 30, correlation 0.02": partial(
        binary, sizes=[2000] + [30] * 39, exposed=20, correlation=0.02
    ),
    "30 clusters of 30, factors of 8 levels": joint_tests,
    "Other models, 12 clusters of 24": other_models,
    "Two-way clusters: 50 firms in 12 years": partial(two_way, firms=50, by_firm=0.2, by_year=0.1),
    "The same two-way clusters, no year effect": partial(two_way, firms=50, by_firm=0.2, by_year=0),
    "Two-way clusters: 12 by 12, no correlation": partial(two_way, firms=12, by_firm=0, by_year=0),
}
