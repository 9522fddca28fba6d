"""Other links, and Firth's method where the data are often separated."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax

from coverage_grid import correlated_noise, covers
from glmlogit import clogit, glm, logit, mnlogit, ologit


def links(random):
    frame = pd.DataFrame({"x": random.integers(0, 2, 300), "z": random.uniform(-1, 1, 300)})
    linear, found = 0.5 * frame.x + 0.3 * frame.z - 1.2, {}
    for link, risk in {
        "probit": ndtr(linear),
        "cloglog": -np.expm1(-np.exp(linear)),
        "log": np.exp(linear),
    }.items():
        result = glm("y ~ x + z", frame.assign(y=random.binomial(1, risk)), link).fit()
        found[link] = covers(result.coefficients().loc["x"], 0.5)
    return found


def other_models(random):
    frame = pd.DataFrame({"x": np.tile([0, 1], 15), "set": np.arange(30) // 2})
    frame["kind"] = np.argmax(random.gumbel(size=(30, 3)) + np.outer(frame.x, [0, 2, 0]), axis=1)
    frame["grade"] = np.digitize(3 * frame.x + random.logistic(size=30), [0, 1])
    frame["case"] = random.multinomial(1, softmax([0, 2]), 15).ravel()
    if min(frame.kind.nunique(), frame.grade.nunique()) < 3:
        return {}
    fits = {
        "`mnlogit`": (mnlogit("kind ~ x", frame), 2),
        "`ologit`": (ologit("grade ~ x", frame), 3),
        "`clogit`": (clogit("case ~ x", frame, groups="set"), 2),
    }
    return {
        name: covers(model.fit("firth").odds_ratios().iloc[0], np.exp(truth))
        for name, (model, truth) in fits.items()
    }


def rare(random, clusters, size, survey=False, correlation=None, alike=0.2):
    """Those exposed, in whole clusters (`x`) or singly (`w`), have about one event between them."""
    site = np.arange(clusters).repeat(size)
    frame = pd.DataFrame(
        {"site": site, "x": (site < clusters * 0.3) * 1, "w": random.binomial(1, 0.3, len(site))}
    )
    frame["y"] = (correlated_noise(random, (site, alike)) < -1.5 - 2 * (frame.x + frame.w)) * 1
    if frame.y.sum() < 2:
        return {}
    options = {"sampling_weights": "weight", "strata": "stratum"} if survey else {}
    if correlation:
        options = {"correlation": correlation, "time": "visit" if correlation == "ar1" else None}
    frame = frame.assign(
        visit=frame.index, weight=random.lognormal(0, 0.6, len(site)), stratum=site // 2
    )
    table = logit("y ~ x + w", frame, cluster="site", **options).fit("firth").coefficients()
    return {"between clusters": covers(table.loc["x"], -2), "within": covers(table.loc["w"], -2)}


def rare_by_link(random):
    """The same with a working correlation, in 40 clusters of 5, under each other link."""
    site, found = np.arange(200) // 5, {}
    frame = pd.DataFrame({"site": site, "x": (site < 12) * 1, "w": random.binomial(1, 0.3, 200)})
    draws = expit(correlated_noise(random, (site, 0.4)))
    for link, risk, base, slope in (
        ("probit", ndtr, -0.9, -1),
        ("cloglog", lambda linear: -np.expm1(-np.exp(linear)), -1.6, -2),
        ("log", np.exp, -1.7, -2),
    ):
        frame["y"] = 1 * (draws < risk(base + slope * (frame.x + frame.w)))
        if frame.y.sum() > 1:
            model = glm("y ~ x + w", frame, link, cluster="site", correlation="exchangeable")
            table = model.fit("firth").coefficients()
            found[f"{link} between"] = covers(table.loc["x"], slope)
            found[f"{link} within"] = covers(table.loc["w"], slope)
    return found


DESIGNS = {
    "Other links, 300 rows": links,
    "Firth in other models, 30 rows": other_models,
    "Firth, 10 clusters of 20": partial(rare, clusters=10, size=20),
    "Firth, 50 clusters of 4": partial(rare, clusters=50, size=4),
    "Firth, survey of 30 units of 7": partial(rare, clusters=30, size=7, survey=True),
    "Firth with GEE, other links": rare_by_link,
    **{
        f"Firth with GEE, {kind}, {n} clusters of {size}, latent correlation {alike}": partial(
            rare, clusters=n, size=size, correlation=kind, alike=alike
        )
        for kind in ("exchangeable", "ar1")
        for n, size, alike in ((50, 4, 0.2), (20, 5, 0.7))
    },
}
