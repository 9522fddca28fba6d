"""Independent rows: the four models, few events, separation, and measures of performance."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from coverage_grid import covers, holds
from glmlogit import clogit, logit, mnlogit, ologit

FORMULA = "y ~ x + a + b + c"


def patients(random, rows, intercept):
    """An exposure with a log odds ratio of 1 in 30% of the rows, and three normal covariates."""
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    frame["x"] = (np.arange(rows) < 0.3 * rows) * 1
    frame["base"] = intercept + 0.5 * frame.a - 0.5 * frame.b
    frame["y"] = (random.logistic(size=rows) < frame.base + frame.x) * 1
    return frame if frame.y.sum() > 1 else patients(random, rows, intercept)


def margins(result, frame):
    """Adjusted risks are those of the sample's own covariates."""
    without, exposed = (expit(frame.base + x).mean() for x in (0, 1))
    return {
        "risk": covers(result.margins("x", scale="risk").loc[0], without),
        "difference": covers(result.margins("x").iloc[0], exposed - without),
        "ratio": covers(result.margins("x", scale="ratio").iloc[0], exposed / without),
    }


def binary(random, rows=500, intercept=-1.0):
    frame = patients(random, rows, intercept)
    model, risk = logit(FORMULA, frame), expit(frame.base + frame.x)
    result = model.fit()
    return {
        "Wald": covers(result.coefficients().loc["x"], 1),
        "profile": covers(result.contrast("x", method="profile").iloc[0], np.e),
        "HC3": covers(model.fit(cov_type="HC3").coefficients().loc["x"], 1),
        **margins(result, frame),
        "slope": covers(result.margins("a").iloc[0], 0.5 * (risk * (1 - risk)).mean()),
        "prediction": covers(result.predict_interval(frame[:1]).iloc[0], risk[0]),
        "test": holds(result.anova().p_value["c"]),
    }


def few_events(random, rows, intercept):
    frame = patients(random, rows, intercept)
    model = logit(FORMULA, frame)
    return {
        "default": covers(model.fit().contrast("x").iloc[0], np.e),
        "Firth": covers(model.fit("firth").contrast("x").iloc[0], np.e),
    }


def firth_margins(random):
    frame = patients(random, 400, -4.0)
    frame[list("defg")] = random.normal(size=(len(frame), 4))
    return margins(logit(f"{FORMULA} + d + e + f + g", frame).fit("firth"), frame)


def empty_site(random):
    site = np.repeat(np.arange(6), [60, 60, 60, 60, 60, 3])
    frame = pd.DataFrame({"site": site, "x": np.arange(len(site)) % 2, "base": 0.2 * site - 1.5})
    frame["y"] = (random.logistic(size=len(site)) < frame.base + frame.x) * (site < 5)
    return margins(logit("y ~ x + C(site)", frame).fit(), frame)


def other_models(random):
    frame = patients(random, 500, 0.0)
    linear = frame.base + frame.x
    frame["grade"] = np.digitize(linear + random.logistic(size=500), [-1, 0.3, 1.5])
    frame["kind"] = (np.outer(linear, [0, 1, 0.5]) + random.gumbel(size=(500, 3))).argmax(axis=1)
    frame["set"] = np.arange(500) % 125
    chances = softmax(linear.to_numpy().reshape(4, 125).T, axis=1)
    frame["case"] = random.multinomial(1, chances).T.ravel()
    ordinal = ologit("grade ~ x + a + b", frame).fit()
    return {
        "`mnlogit`": covers(
            mnlogit("kind ~ x + a + b", frame).fit().coefficients().loc[(1, "x")], 1
        ),
        "`ologit`": covers(ordinal.coefficients().loc["x"], 1),
        "`clogit`": covers(
            clogit("case ~ x + a + b", frame, groups="set").fit().coefficients().loc["x"], 1
        ),
        "proportional-odds test": holds(ordinal.proportional_odds_test().p_value["overall"]),
    }


def joint_exposures(random, intercept, scale):
    frame = pd.DataFrame(
        {"a": np.arange(2000) % 2, "b": np.arange(2000) % 5 < 2, "c": random.normal(size=2000)}
    )
    base = intercept + 0.5 * frame.c
    frame["y"] = (
        random.logistic(size=2000) < base + 0.5 * frame.a + 0.4 * frame.b + 0.3 * frame.a * frame.b
    )
    shifts = np.array([0, 0.5, 0.4, 1.2])
    cells = (
        np.exp(shifts)
        if scale == "odds_ratio"
        else expit(np.add.outer(shifts, base.to_numpy())).mean(axis=1)
    )
    excess = (cells[3] - cells[2] - cells[1]) / cells[0] + 1
    result = logit("y ~ a + b + c", frame).fit()
    *_, reri, share = (
        row for _, row in result.interaction("a", "b", scale=scale).to_frame().iterrows()
    )
    return {"RERI": covers(reri, excess), "AP": covers(share, excess * cells[0] / cells[3])}


@cache
def developed():
    """A fitted model, and how it does on a million new rows."""
    random = np.random.default_rng(0)
    result = logit(FORMULA, patients(random, 300, -1.0)).fit()
    population = patients(random, 1_000_000, -1.0)
    return result, result.performance(population).estimate


def performance(random):
    (result, truth), frame = developed(), patients(random, 500, -1.0)
    table = result.performance(frame)
    found = {f"`{name}`": covers(table.loc[name], truth[name]) for name in table.index[:-1]}
    risks, first = result.predict(frame), result.calibration_table(frame).iloc[2]
    inside = risks.between(first.low, first.high)
    return found | {"calibration bin": covers(first, expit(frame.base + frame.x)[inside].mean())}


DESIGNS = {
    "500 rows, about 170 events": binary,
    "100 rows, about 12 events": partial(few_events, rows=100, intercept=-2.6),
    "30 rows, about 7 events": partial(few_events, rows=30, intercept=-1.7),
    "Firth margins, about 13 events and 8 slopes": firth_margins,
    "A trial with a site of 3 patients and no events": empty_site,
    "Interaction of odds ratios, about 100 events": partial(
        joint_exposures, intercept=-3.5, scale="odds_ratio"
    ),
    "Interaction of risk ratios, about 750 events": partial(
        joint_exposures, intercept=-1.0, scale="risk_ratio"
    ),
    "Other models, 500 rows": other_models,
    "Performance on 500 new rows": performance,
}
