"""Random effects and GEE with every family that they can hold."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from support import ROOT, close, dataset, quietly

from glmlogit import FormulaError, SeparationWarning, glm, load, ologit

R = json.loads((ROOT / "tests" / "reference" / "groups.json").read_text())
CHILDREN = dataset("bacteria").assign(
    y=lambda f: 1 * (f.y == "y"), visit=lambda f: f.week.rank(method="dense")
)
SCHOOLS = dataset("apiclus1").assign(band=lambda f: np.digitize(f.ell, [15, 25, 40]))
INVERSE = {"probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}


def mixed(name, **options):
    if name == "ordinal":
        return ologit("band ~ I(meals / 10) + (1 | dnum)", SCHOOLS, **options)
    return glm("y ~ trt + week + (1 | ID)", CHILDREN, name, **options)


def ratings(seed=0, groups=30, size=12):
    random = np.random.default_rng(seed)
    judge, x = np.arange(groups).repeat(size), random.normal(size=groups * size)
    effects = random.normal(size=(2, groups))[:, judge]
    latent = effects[0] + (1 + 0.7 * effects[1]) * x + random.logistic(size=len(x))
    z = random.integers(0, 2, len(x))
    return pd.DataFrame({"judge": judge, "x": x, "z": z, "y": np.digitize(latent, [-1, 0, 1.5])})


@pytest.mark.parametrize("name", ["probit", "cloglog", "ordinal"])
def test_a_random_intercept_equals_glmer_or_clmm(name):
    result, wanted = mixed(name).fit(cov_type="model"), R[name]
    close(result.params, wanted["params"], 1e-5)
    # R's errors come from differences of its likelihood, and its modes from a looser search.
    close(result.bse, wanted["bse"], 1e-4)
    close(result.group_effects().estimate[:5], wanted["effects"], 1e-4)
    close(result.random_effects.estimate.iloc[0], wanted["sd"], 1e-5)
    close(result.llf, wanted["loglik"], 1e-7)
    if "fitted" in wanted:
        close(result.predict()[:5], wanted["fitted"], 1e-5)


@pytest.mark.parametrize(
    ("link", "options"),
    [
        ("probit", {"correlation": "exchangeable"}),
        ("cloglog", {"correlation": "ar1", "time": "visit"}),
        ("log", {"correlation": "exchangeable"}),
    ],
)
def test_gee_equals_geepack(link, options, tmp_path):
    result = glm("y ~ trt + week", CHILDREN, link, cluster="ID", **options).fit(cov_type="CR0")
    wanted = R[f"gee_{link}"]
    close(result.params, wanted["params"], 1e-6)
    close(result.bse, wanted["bse"], 1e-6)
    close(result.correlation, wanted["correlation"], 1e-6)
    result.save(tmp_path / "model.json")
    close(load(tmp_path / "model.json").predict_interval(CHILDREN), result.predict_interval())


@pytest.mark.parametrize(("link", "latent"), [("probit", 1), ("cloglog", np.pi**2 / 6)])
def test_averaged_risks_and_the_icc_follow_the_link(link, latent):
    result = mixed(link).fit()
    sd, icc = result.random_effects.estimate[:2]
    close(icc, sd**2 / (sd**2 + latent))
    new = pd.DataFrame({"trt": "drug", "week": [0, 5, 11]})
    means = result.params["Intercept"] + result.params["week"] * new.week
    wanted = [
        integrate.quad(lambda u, m=m: INVERSE[link](m + sd * u) * stats.norm.pdf(u), -9, 9)[0]
        for m in means
    ]
    close(result.predict(new), wanted, 1e-8)
    close(INVERSE[link](result.predict(new, scale="logit")), wanted, 1e-8)
    assert ("median_hazard_ratio" in result.random_effects.index) == (link == "cloglog")


@pytest.mark.parametrize("nominal", [(), "z"])
def test_an_ordinal_likelihood_with_a_slope_is_the_double_integral(nominal):
    frame = ratings(groups=12)
    with quietly():
        result = ologit("y ~ x + z + (1 + x | judge)", frame, nominal=nominal).fit()
    first, second, correlation = result.random_effects.estimate[:3]
    if nominal:
        above = result.params.to_numpy().reshape(3, 3) @ [np.ones(len(frame)), frame.x, frame.z]
    else:
        linear = frame[["x", "z"]].to_numpy() @ result.params[:2]
        above = linear - result.params[2:].to_numpy()[:, None]
    places, weights = special.roots_hermitenorm(60)
    u, v = (one.ravel()[:, None] for one in np.meshgrid(places, places))
    slopes = second * (correlation * u + np.sqrt(1 - correlation**2) * v)
    shifted = above[:, None] + first * u + slopes * frame.x.to_numpy()
    chances = -np.diff(special.expit(shifted), axis=0, prepend=1, append=0)
    own = chances[frame.y, :, frame.index].reshape(12, 12, -1).prod(axis=1)
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)
    close(result.llf, np.log(own @ weights).sum(), 1e-6)
    close(result.predict(average=True), (weights @ chances).T, 1e-7)


@pytest.mark.parametrize("name", ["probit", "ordinal"])
def test_averaged_intervals_are_the_delta_method(name, tmp_path):

    result = mixed(name).fit()
    fit, slopes = result._fit, []
    for step in 1e-6 * np.eye(len(fit.estimate.working)):
        moved = (replace(fit.estimate, working=fit.estimate.working + s * step) for s in (1, -1))
        above, below = (type(result)(replace(fit, estimate=e)).predict(average=True) for e in moved)
        slopes.append(np.ravel(above - below) / 2e-6)
    errors = np.sqrt(np.einsum("ir,ij,jr->r", slopes, fit.variance.matrix, slopes))
    close(result.predict_interval(average=True).iloc[:, 1:-1:4].to_numpy().ravel(), errors, 1e-5)
    result.save(tmp_path / "model.json", group_ids=True)
    rows = SCHOOLS if name == "ordinal" else CHILDREN
    loaded = load(tmp_path / "model.json").predict_interval(rows)
    close(loaded.iloc[:, :-1], result.predict_interval().iloc[:, :-1])


def test_two_classes_are_the_binary_model():
    ordinal = ologit("y ~ trt + week + (1 | ID)", CHILDREN).fit()
    binary = glm("y ~ trt + week + (1 | ID)", CHILDREN).fit()
    close(ordinal.conf_int().iloc[:3], binary.conf_int().iloc[1:], 1e-5)
    close(ordinal.predict_interval()[1], binary.predict_interval().iloc[:, :4], 1e-5)
    close(ordinal.group_effects().iloc[:, :4], binary.group_effects().iloc[:, :4], 1e-4, 1e-7)


def test_a_level_in_the_top_class_alone_is_separated_in_an_ordinal_mixed_model():
    frame = ratings().assign(rare=lambda f: (f.y == 3) & (f.index % 9 == 0))
    with pytest.warns(SeparationWarning):
        result = ologit("y ~ x + rare + (1 | judge)", frame).fit()
    others = ologit("y ~ x + (1 | judge)", frame[~frame.rare]).fit()
    assert result.params.iloc[1] == np.inf
    close(result.params.drop(result.params.index[1]), others.params, 1e-5)


def test_the_test_of_proportional_odds_keeps_the_random_term():
    formula, frame = "y ~ x + z + (1 | judge)", ratings()
    smaller, larger = (ologit(formula, frame, nominal=n).fit(cov_type="model") for n in ((), "z"))
    close(smaller.proportional_odds_test().statistic["z"], 2 * (larger.llf - smaller.llf), 1e-6)


def test_a_pooled_sd_has_the_degrees_of_freedom_of_rubins_rules():
    whole = ratings(groups=60)
    frames = [whole.assign(y=whole.y.where(whole.index < 400, ratings(k, 60).y)) for k in range(3)]
    fits = [ologit("y ~ x + (1 | judge)", one).fit(cov_type="model")._fit for one in frames]
    sds = np.array([one.estimate.working[-1] for one in fits])
    between = sds.var(ddof=1) * 4 / 3
    total = np.mean([one.variance.matrix[-1, -1] for one in fits]) + between
    share, complete = between / total, 720 - 5
    df = 1 / (share**2 / 2 + (complete + 3) / ((complete + 1) * complete * (1 - share)))
    margin = stats.t.isf(0.025, df) * np.sqrt(total) / sds.mean()
    found = ologit("y ~ x + (1 | judge)", frames).fit(cov_type="model").random_effects.iloc[0, :3]
    assert df < 30
    close(found, sds.mean() * np.exp([0, -margin, margin]), 1e-6)


def test_the_log_link_has_no_likelihood_to_integrate():
    with pytest.raises(FormulaError, match="probit or cloglog"):
        mixed("log")


def test_an_aliased_column_changes_nothing_with_nominal_and_random_terms():
    frame = ratings().assign(twice=lambda f: 2 * f.x)
    with quietly():
        first, second = (
            ologit(f"y ~ x + z{more} + (1 | judge)", frame, nominal="z").fit()
            for more in ("", " + twice")
        )
    close(
        second.coefficients().dropna(subset="estimate").iloc[:, :5],
        first.coefficients().iloc[:, :5],
        1e-6,
    )
