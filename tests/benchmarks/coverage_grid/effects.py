"""Trials, propensity weights, attributable fractions, doses, families of contrasts and fractions.

The truth is that of the population, which a large fixed sample of the covariates stands for.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from coverage_grid import correlated_noise, covers
from glmlogit import clogit, impute, logit, mnlogit

EVERYONE = np.random.default_rng(0).uniform(-1.7, 1.7, (2, 400_000))


def covariates(random, size):
    return pd.DataFrame(random.uniform(-1.7, 1.7, (size, 4)), columns=["u", "v", "s", "t"])


def in_trial(arm, u, v):
    """The log-odds, with a curve and an interaction that no working model here has."""
    return -1 + arm * (0.6 + u) + 0.7 * v + 0.4 * u**2


TRIAL = [expit(in_trial(arm, *EVERYONE)).mean() for arm in (0, 1)]


def main_result(result, name, truth):
    table, (first, second) = result.risks(name).to_frame(), truth
    table = table.drop_duplicates("measure", keep="last").set_index("measure")
    truths = {
        "risk": second,
        "risk_difference": second - first,
        "risk_ratio": second / first,
        "odds_ratio": second * (1 - first) / (first * (1 - second)),
    }
    return {
        name.replace("risk_", "").replace("_", " "): covers(table.loc[name], one)
        for name, one in truths.items()
    }


def trial(random, size, sites=1, kind=""):
    frame = covariates(random, size).assign(site=np.arange(size) * sites // size)
    frame["arm"] = (frame.site if kind == "clusters" else frame.index) % 2
    noise = correlated_noise(random, (frame.site.to_numpy(), 0.1 * (sites > 1)))
    frame["y"] = 1 * (noise < in_trial(frame.arm, frame.u, frame.v))
    formula = "y ~ arm + u + v + s + t" + " + (1 | site)" * (kind == "random")
    if kind == "imputed":
        frame = frame.assign(y=frame.y.mask(random.random(size) < 0.2 * expit(frame.v)))
        frame = impute(
            frame.assign(u=frame.u.mask(random.random(size) < 0.2)), formula, 5, cycles=3
        )
    return main_result(
        logit(formula, frame, cluster="site" if kind == "clusters" else None).fit(), "arm", TRIAL
    )


def in_cohort(exposure, u, v):
    return -1 + 0.7 * exposure + 0.8 * u + 0.6 * v


def score(u, v):
    return expit(-0.5 + 0.7 * u + 0.5 * v)


TILTS = {"all": lambda e: e**0, "treated": lambda e: e, "overlap": lambda e: e * (1 - e)}
RISKS = [expit(in_cohort(exposure, *EVERYONE)) for exposure in (0, 1)]
COHORT = {name: np.average(RISKS, 1, tilt(score(*EVERYONE))) for name, tilt in TILTS.items()}


def cohort(random, size, sites=1):
    frame = covariates(random, size).assign(site=np.arange(size) * sites // size)
    first, second = (
        correlated_noise(random, (frame.site.to_numpy(), 0.2 * (sites > 1))) for _ in "ay"
    )
    frame["a"] = 1 * (expit(first) < score(frame.u, frame.v))
    return frame.assign(y=1 * (second < in_cohort(frame.a, frame.u, frame.v)))


def weighted(random, size, sites=1, survey=False):
    frame, found = cohort(random, size, sites), {}
    options = {"cluster": "site"} if sites > 1 else {}
    if survey:
        frame = frame.assign(weight=random.lognormal(0, 0.5, size), stratum=frame.site // 2)
        options |= {"sampling_weights": "weight", "strata": "stratum"}
    right, wrong = (logit(f"a ~ {terms}", frame, **options).fit() for terms in ("u + v + s", "u"))
    for target, (first, second) in COHORT.items():
        result = logit("y ~ a", frame, propensity=right, target=target, **options).fit()
        found[target] = covers(
            result.odds_ratios().iloc[0], second * (1 - first) / (first * (1 - second))
        )
    for name, terms, exposure in (("outcome", "u", right), ("propensity", "u + v", wrong)):
        result = logit(f"y ~ a + {terms}", frame, propensity=exposure, **options).fit()
        found[f"difference with the {name} model wrong"] = covers(
            result.margins("a").iloc[0], np.diff(COHORT["all"])[0]
        )
    return found


def three_exposures(random):
    frame = covariates(random, 500)
    chances = softmax(np.c_[0 * frame.u, 0.6 * frame.u, 0.6 * frame.v - 0.3], axis=1)
    frame["a"] = random.multinomial(1, chances).argmax(axis=1)
    frame["y"] = random.binomial(1, expit(in_cohort(frame.a == 2, frame.u, frame.v)))
    result = logit("y ~ C(a)", frame, propensity=mnlogit("a ~ u + v", frame).fit()).fit()
    return main_result(result, "a", COHORT["all"])


NOW = np.average(RISKS, 0, [1 - score(*EVERYONE), score(*EVERYONE)]).mean()


def fractions_attributable(random):
    result = logit("y ~ a + u + v", cohort(random, 300)).fit()
    found = {
        "cohort of 300": covers(
            result.attributable_fraction("a").iloc[0], 1 - RISKS[0].mean() / NOW
        )
    }
    # A rare disease, with an odds ratio of 2.5 for an exposure that a fifth or a half have.
    old = np.tile(random.binomial(1, 0.5, 100), 3)
    case, controls = np.repeat([1, 0, 0], 100), np.array([0.2, 0.5])
    cases = 2.5 * controls / (1 + 1.5 * controls)
    frame = pd.DataFrame({"case": case, "old": old, "set": np.arange(300) % 100})
    frame["a"] = random.binomial(1, np.where(case, cases[old], controls[old]))
    tables = {
        "100 cases and 200 controls": logit("case ~ a + old", frame)
        .fit()
        .attributable_fraction("a", case_control=True),
        "the same in matched sets": clogit("case ~ a", frame, groups="set")
        .fit()
        .attributable_fraction("a"),
    }
    return found | {name: covers(one.iloc[0], cases.mean() * 0.6) for name, one in tables.items()}


def assay(random):
    frame = pd.DataFrame(
        {"dose": np.tile(2.0 ** np.arange(5), 2), "drug": np.repeat([0, 1], 5), "n": 10}
    )
    frame["dead"] = random.binomial(10, expit(1.3 * np.log(frame.dose * (1 + frame.drug) / 5)))
    found = {}
    for name, sign in (("parallel", "+"), ("separate", "*")):
        result = logit(f"dead ~ drug {sign} log(dose)", frame, trials="n").fit()
        table = result.effective_dose("dose", [0.5, 0.9], by="drug")
        found |= {
            f"{name} ED50": covers(table.iloc[0], 5),
            f"{name} ED90": covers(table.iloc[1], 5 * 9 ** (1 / 1.3)),
            f"{name} potency": (
                table.potency_low.iloc[2] <= 2 <= table.potency_high.iloc[2],
                np.inf,
            ),
        }
    return found


def ratios(random):
    frame = covariates(random, 200)
    frame["y"] = random.binomial(1, expit(0.4 * frame.u + 0.8 * frame.v))
    table = logit("y ~ u + v", frame).fit().estimate(["u / v", "v / u"])
    return {
        "a strong denominator": covers(table.iloc[0], 0.5),
        "a weak one": covers(table.iloc[1], 2),
    }


def families(random):
    frame = covariates(random, 400).assign(level=random.choice(5, 400, p=[0.1, 0.1, 0.2, 0.3, 0.3]))
    frame["y"] = random.binomial(1, expit(frame.u - 0.5))
    result = logit("y ~ C(level) + u", frame).fit()
    tables = {
        adjust: result.contrast("level", pairwise=True, adjust=adjust)
        for adjust in ("tukey", "holm")
    }
    return {
        f"all ten by {adjust.capitalize()}": (
            ((one.conf_low <= 1) & (one.conf_high >= 1)).all(),
            np.inf,
        )
        for adjust, one in tables.items()
    }


def proportions(random, size):
    frame = covariates(random, size)
    mean = expit(0.8 * frame.u - 1)
    frame["share"] = random.beta(3 * mean, 3 * (1 - mean))
    result = logit("share ~ u + v", frame, fractional=True).fit()
    slope = (0.8 * mean * (1 - mean)).mean()
    return {
        "coefficient": covers(result.coefficients().loc["u"], 0.8),
        "slope": covers(result.margins("u").iloc[0], slope),
    }


DESIGNS = {
    "`risks`, 80 patients and a wrong model": partial(trial, size=80),
    "`risks`, 500 patients and a wrong model": partial(trial, size=500),
    "`risks`, 20 randomised clusters of 20": partial(trial, size=400, sites=20, kind="clusters"),
    "`risks`, 20 random centres of 20": partial(trial, size=400, sites=20, kind="random"),
    "`risks`, 300 patients with imputations": partial(trial, size=300, kind="imputed"),
    "Propensity, 150 rows": partial(weighted, size=150),
    "Propensity, 1,000 rows": partial(weighted, size=1000),
    "Propensity, 20 clusters of 20": partial(weighted, size=400, sites=20),
    "Propensity, survey of 40 units of 10": partial(weighted, size=400, sites=40, survey=True),
    "Propensity, three exposures in 500 rows": three_exposures,
    "Attributable fraction": fractions_attributable,
    "Effective doses, ten groups of 10": assay,
    "Ratio of coefficients, 200 rows": ratios,
    "Pairwise contrasts of five levels, 400 rows": families,
    "Fractional, 30 rows": partial(proportions, size=30),
    "Fractional, 300 rows": partial(proportions, size=300),
}
