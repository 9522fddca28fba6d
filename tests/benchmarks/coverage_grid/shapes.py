"""Crossed and nested random terms. `x` is given to whole groups and `w` to single rows."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from coverage_grid import covers, holds
from coverage_grid.groups import NODES, WEIGHTS
from glmlogit import logit, ologit

LATENT = np.pi**2 / 3


def crossed(random, subjects, items, each, sd, ordinal=False):
    """Each subject answers some of the items, and half of the items are treated."""
    subject = np.arange(subjects).repeat(each)
    item = np.concatenate([random.permutation(items)[:each] for _ in range(subjects)])
    frame = pd.DataFrame({"subject": subject, "item": item, "x": item % 2})
    frame["w"], effects = random.normal(size=len(frame)), random.normal(0, 0.7, items)
    latent = random.normal(0, sd, subjects)[subject] + effects[item] + 0.5 * (frame.x + frame.w)
    frame["y"] = np.digitize(
        latent + random.logistic(size=len(frame)), [-1, 0.5, 2] if ordinal else [0.5]
    )
    result = (ologit if ordinal else logit)("y ~ x + w + (1 | subject) + (1 | item)", frame).fit()
    table, spread = result.coefficients(), result.random_effects
    found = {
        "between items": covers(table.loc["x"], 0.5),
        "within": covers(table.loc["w"], 0.5),
        "subjects' SD": covers(spread.iloc[0], sd),
        "items' SD": covers(spread.iloc[1], 0.7),
        "ICC": covers(spread.loc["icc(subject)"], sd**2 / (sd**2 + 0.49 + LATENT)),
    }
    if spread.estimate.iloc[1]:
        own = result.group_effects(group="item")
        found["an item"] = covers(own.iloc[0], effects[own.index[0]])
    return found


def nested(random, towns, mothers, children, sd):
    mother = np.arange(towns * mothers).repeat(children)
    frame = pd.DataFrame({"mother": mother, "town": mother // mothers})
    frame["x"], frame["w"] = frame.town % 2, random.normal(size=len(frame))
    linear = random.normal(size=towns)[frame.town] + random.normal(0, sd, len(mother))[mother]
    frame["y"] = random.binomial(1, expit(linear + 0.5 * (frame.x + frame.w - 1)))
    result = logit("y ~ x + w + (1 | town) + (1 | mother)", frame).fit()
    table, spread, total = result.coefficients(), result.random_effects, 1 + sd**2 + LATENT
    return {
        "between towns": covers(table.loc["x"], 0.5),
        "within": covers(table.loc["w"], 0.5),
        "towns' SD": covers(spread.iloc[0], 1),
        "mothers' SD": covers(spread.iloc[1], sd),
        "towns' ICC": covers(spread.loc["icc(town)"], 1 / total),
        "mothers' ICC": covers(spread.loc["icc(mother)"], 1 - LATENT / total),
    }


def crossed_slopes(random):
    subject, item = np.divmod(np.arange(30 * 20), 20)
    frame = pd.DataFrame({"subject": subject, "item": item, "w": (subject + item) % 2 - 0.5})
    first, second = random.normal(size=(2, 30))[:, subject]
    slopes = 0.5 + 0.5 * first + 0.866 * second + random.normal(0, 0.5, 20)[item]
    frame["y"] = random.binomial(
        1, expit(first + random.normal(0, 0.7, 20)[item] + slopes * frame.w)
    )
    result = logit("y ~ w + (1 + w | subject) + (1 + w | item)", frame).fit()
    spread = result.random_effects
    return {
        "the slope": covers(result.coefficients().loc["w"], 0.5),
        "its SD": covers(spread.loc["sd(w | subject)"], 1),
        "correlation": covers(spread.loc["correlation(Intercept, w | subject)"], 0.5),
    }


def separated(random):
    """About 20 exposed rows, which have no event in about half of the samples."""
    site = np.arange(25).repeat(12)
    frame = pd.DataFrame({"site": site, "x": site % 2, "w": random.binomial(1, 0.07, len(site))})
    linear = random.normal(size=25)[site] - 1.5 + 0.5 * frame.x - 2.5 * frame.w
    frame["y"] = random.binomial(1, expit(linear))
    table = logit("y ~ x + w + (1 | site)", frame).fit(method="firth").coefficients()
    return {
        "between groups": covers(table.loc["x"], 0.5),
        "the rare exposure": covers(table.loc["w"], -2.5),
    }


def counts(random, sites, rows, trials, sd):
    site = np.arange(sites).repeat(rows)
    frame = pd.DataFrame({"site": site, "w": np.arange(len(site)) % 2, "n": trials})
    linear = random.normal(0, 0.7, sites)[site] + random.normal(0, sd, len(site))
    frame["y"] = random.binomial(trials, expit(linear + 0.5 * frame.w - 1))
    result = logit("y ~ w + (1 | site)", frame, trials="n").fit()
    return {
        "within": covers(result.coefficients().loc["w"], 0.5),
        "(no effect for each row)": (
            "overdispersed" not in result.methods_text(),
            np.inf,
        ),
    }


def centres(random, sd):
    """Four centres of very different sizes, with a covariate that differs between them."""
    site = np.repeat(range(4), [400, 160, 25, 15])
    frame = pd.DataFrame({"site": site, "w": np.arange(600) % 2})
    frame["z"] = random.binomial(1, np.array([0.35, 0.75, 0.4, 0.8])[site])
    frame["y"] = random.binomial(1, expit(random.normal(0, sd, 4)[site] - 1.4 - 0.7 * frame.w))
    result = logit("y ~ w + z + (1 | site)", frame).fit()
    risks = expit(np.add.outer([-1.4, -2.1], sd * NODES)) @ WEIGHTS / WEIGHTS.sum()
    return {
        "treatment": covers(result.coefficients().loc["w"], -0.7),
        "difference": covers(result.margins("w").iloc[0], np.diff(risks)[0]),
        "test of the covariate": holds(result.pvalues["z"]),
    }


DESIGNS = {
    "Crossed, 30 subjects by 16 items": partial(crossed, subjects=30, items=16, each=16, sd=1),
    "Crossed, 300 subjects with 3 of 20 items, SD 2": partial(
        crossed, subjects=300, items=20, each=3, sd=2
    ),
    "Crossed and ordinal, 30 by 12": partial(
        crossed, subjects=30, items=12, each=12, sd=1, ordinal=True
    ),
    "Crossed slopes, 30 by 20": crossed_slopes,
    "Nested, 30 towns of 5 mothers of 2, SD 1.5": partial(
        nested, towns=30, mothers=5, children=2, sd=1.5
    ),
    "Nested, 10 towns of 4 groups of 10": partial(nested, towns=10, mothers=4, children=10, sd=0.7),
    "Separated with random intercepts, by Firth's method": separated,
    **{
        f"Counts in {sites} groups of {rows}, SD {sd} between rows": partial(
            counts, sites=sites, rows=rows, trials=30, sd=sd
        )
        for sites, rows, sd in [(20, 10, 1), (20, 10, 0.2), (8, 4, 0.4), (20, 10, 0)]
    },
    **{f"Four uneven centres, SD {sd}": partial(centres, sd=sd) for sd in (0, 0.6)},
}
