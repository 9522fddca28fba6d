"""Random effects, against lme4, integration by brute force, and closed forms."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, logsumexp
from support import ROOT, close, dataset, quietly

import glmlogit
from glmlogit import (
    DataError,
    FormulaError,
    InferenceWarning,
    NotDefinedError,
    OptionError,
    SeparationWarning,
    logit,
)
from glmlogit.estimators import marginal
from glmlogit.integration import pieces
from glmlogit.sklearn import LogitClassifier

R = json.loads((ROOT / "tests" / "reference" / "groups.json").read_text())
CHILDREN = dataset("bacteria").assign(
    y=lambda f: 1 * (f.y == "y"), visit=lambda f: f.week.rank(method="dense")
)


def pairs(*counts):
    answers = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], counts, axis=0).ravel()
    person, later = np.divmod(np.arange(len(answers)), 2)
    return pd.DataFrame({"approves": answers, "later": later, "person": person})


def sites(seed=0, groups=30, size=12, sd=1.0, slope=0.0):
    random = np.random.default_rng(seed)
    site, effects = np.arange(groups).repeat(size), random.normal(size=(2, groups))
    x, w = random.normal(2, 1, len(site)), random.integers(0, 2, len(site))
    linear = -1 + sd * effects[0, site] + (0.5 + slope * effects[1, site]) * (x - 1) + 0.5 * w
    return pd.DataFrame({"y": random.binomial(1, expit(linear)), "x": x, "w": w, "site": site})


MODELS = {
    "children": lambda: logit("y ~ trt + week + (1 | ID)", CHILDREN),
    "schools": lambda: logit("awards ~ I(meals / 10) + (1 | dnum)", dataset("apiclus1")),
    "counts": lambda: logit(
        "ncases ~ I(alcgp == '120+') + (1 | agegp)",
        dataset("esoph").assign(n=lambda f: f.ncases + f.ncontrols),
        trials="n",
    ),
    "survey": lambda: logit("highbp ~ I(zinc / 10) + (1 | stratid)", dataset("nhanes2")),
    "offset": lambda: logit("y ~ (1 | ID) + trt", CHILDREN, offset="visit"),
    "pairs_100": lambda: logit("approves ~ later + (1|person)", pairs(794, 150, 86, 570)),
}


@pytest.mark.parametrize("name", MODELS)
def test_random_intercepts_equal_glmer(name):
    result, expected = MODELS[name]().fit("ml", "model"), R[name]
    close(result.params, expected["params"], 1e-4, 1e-4)
    close(result.bse, expected["bse"], 1e-3)
    close(result.random_effects.estimate.iloc[0], expected["sd"], 1e-4, 1e-4)
    close(result.group_effects().estimate.sort_index()[:5], expected["effects"], 1e-3, 1e-4)
    close(result.predict()[:5], expected["fitted"], 1e-3)
    # For counts, glmer leaves out a constant.
    assert name == "counts" or abs(result.llf - expected["loglik"]) < 1e-3


def test_pairs_have_the_conditional_odds_ratio():
    """That is exact for pairs (Neuhaus et al., 1994), and takes more than 25 nodes."""
    result = MODELS["pairs_100"]().fit()
    close(result.params["later"], np.log(86 / 150), 1e-6)
    assert abs(R["pairs"]["sd"] - result.random_effects.estimate.iloc[0]) > 1e-3


def test_plain_profile_and_test_of_the_sd():
    result = MODELS["children"]().fit(cov_type="model")
    table, ordinary = result.random_effects, logit("y ~ trt + week", CHILDREN).fit()
    sd = table.loc["sd(Intercept)"]
    close(sd[["conf_low", "conf_high"]], R["children"]["limits"], 1e-3)
    close(sd.statistic, 2 * (result.llf - ordinary.llf))
    close(sd.p_value, stats.chi2.sf(sd.statistic, 1) / 2)
    close(table.estimate["icc"], sd.estimate**2 / (sd.estimate**2 + np.pi**2 / 3))
    close(table.conf_high["median_odds_ratio"], np.exp(0.9538726 * sd.conf_high), 1e-6)
    close(result.aic, 10 - 2 * result.llf)


def brute_loglik(frame, intercept, slope, sd, slope_sd, correlation):
    grid = np.arange(-6, 6.01, 0.3)
    first, second = (axis.ravel() for axis in np.meshgrid(grid, grid))
    own = slope_sd * (correlation * first + np.sqrt(1 - correlation**2) * second)
    linear = intercept + sd * first + np.outer(frame.x, slope + own)
    rows = -np.logaddexp(0, linear * (1 - 2 * frame.y.to_numpy()[:, None]))
    prior = stats.norm.logpdf(first) + stats.norm.logpdf(second) + 2 * np.log(0.3)
    return logsumexp(rows.reshape(frame.site.nunique(), -1, len(prior)).sum(1) + prior, 1).sum()


@pytest.fixture(scope="module")
def sloped():
    frame = sites(3, 25, 20, 1.2, 0.9).assign(x=lambda f: f.x - 1.5)
    return frame, logit("y ~ x + (1 + x | site)", frame).fit(cov_type="model")


def test_random_slopes_equal_brute_force(sloped):
    frame, result = sloped
    best = np.append(result.params, result.random_effects.estimate[:3])
    close(result.llf, brute_loglik(frame, *best), 1e-7)

    def score(values):
        steps = 1e-4 * np.eye(5)
        return [
            (brute_loglik(frame, *values + h) - brute_loglik(frame, *values - h)) / 2e-4
            for h in steps
        ]

    close(score(best), np.zeros(5), atol=1e-3)
    information = -optimize.approx_fprime(best, score, 1e-4)
    close(result.bse, np.sqrt(np.linalg.inv(information).diagonal()[:2]), 1e-3)


@pytest.mark.parametrize(("row", "limit"), [(0, "conf_low"), (1, "conf_high"), (2, "conf_low")])
def test_their_profile_limits_equal_brute_force(sloped, row, limit):
    frame, result = sloped
    table = result.random_effects
    start = np.delete(np.append(result.params, table.estimate[:3]), 2 + row)

    def loss(values):
        return -brute_loglik(frame, *np.insert(values, 2 + row, table[limit].iloc[row]))

    bounds = np.delete([(-9, 9)] * 4 + [(-0.99, 0.99)], 2 + row, 0)
    found = optimize.minimize(loss, start, bounds=bounds, tol=1e-7)
    close(2 * (result.llf + found.fun), stats.chi2.isf(0.05, 1), 2e-3)


def test_order_counts_and_labels_change_nothing():
    frame = sites().assign(x=lambda f: f.x.round())
    expected = logit("y ~ x + w + (1 | site)", frame).fit()
    shuffled = frame.sample(frac=1, random_state=0).assign(site=lambda f: "s" + f.site.astype(str))
    counts = frame.groupby(["site", "x", "w"]).y.agg(y="sum", n="size").reset_index()
    for result in (
        logit("y ~ x + (1 | `the site`) + w", shuffled.rename(columns={"site": "the site"})).fit(),
        logit("y ~ x + w + (1 | site)", counts, trials="n").fit(),
        logit(
            "y ~ x + w + (1 | site)", frame.value_counts().reset_index(), freq_weights="count"
        ).fit(),
    ):
        close(result.conf_int(), expected.conf_int(), 1e-6)
        close(result.random_effects.conf_high, expected.random_effects.conf_high, 1e-3)
    close(
        logit("y ~ x + w + (1 | site)", shuffled).fit().predict().sort_index(),
        expected.predict(),
        1e-6,
    )


def test_blocks_and_a_pilot_change_nothing(monkeypatch):
    model = logit("y ~ x + w + (1 | site)", sites(groups=100))
    expected = model.fit().conf_int()
    for module in (marginal, pieces):
        monkeypatch.setattr(module, "ROWS", 100)
    close(model.fit().conf_int(), expected, 1e-6)


def test_a_variance_of_zero_is_a_result():
    frame = pd.concat([sites(groups=1, size=40).assign(site=k) for k in range(8)])
    result, ordinary = logit("y ~ x + (1 | site)", frame).fit(), logit("y ~ x", frame).fit()
    sd = result.random_effects.iloc[0]
    assert result.converged and (sd.estimate, sd.conf_low, sd.p_value) == (0, 0, 1)
    assert sd.conf_high > 0 and "no more than by chance" in str(result.summary())
    close(result.bse, ordinary.bse, 1e-6)
    assert result.group_effects().conf_low.isna().all()


def test_a_ratio_test_leaves_a_variance_of_zero():
    """Without the term, the groups differ, though with it they do not."""
    frame = pd.DataFrame({"site": range(12), "t": [0, 1] * 6, "y": [10, 30] * 6, "n": 40})
    larger, smaller = (
        logit(f"y ~ {t} + (1 | site)", frame, trials="n").fit(cov_type="model") for t in "t1"
    )
    assert larger.random_effects.estimate.iloc[0] == 0 < smaller.random_effects.estimate.iloc[0]
    close(larger.anova().statistic, [2 * (larger.llf - smaller.llf)], 1e-6)
    close(larger.lr_test(smaller).statistic, larger.llr, 1e-6)


def test_few_large_groups_get_the_t_test_of_their_log_odds():
    events = np.array([41, 52, 47, 58, 44, 55, 61, 49, 57, 64]) * 10_000
    frame = pd.DataFrame({"site": range(10), "t": [0] * 5 + [1] * 5, "y": events, "n": 10**6})
    log_odds = np.log(events / (10**6 - events))
    expected = stats.ttest_ind(log_odds[5:], log_odds[:5])
    result = logit("y ~ t + (1 | site)", frame, trials="n").fit()
    for method in ("wald", "profile"):
        close(result.conf_int(method=method).loc["t"], expected.confidence_interval(), 2e-3)
    close(result.anova().p_value, [expected.pvalue], 2e-3)
    assert result.wald_test("t").df_denominator == pytest.approx(
        result.coefficients().df["t"], 1e-3
    )


def test_margins_average_over_the_effects():
    frame = sites(sd=2)
    result = logit("y ~ w + (1 | site)", frame).fit()
    sd, risks = result.random_effects.estimate.iloc[0], result.margins("w", scale="risk")
    for w, linear in enumerate(result.params.cumsum()):
        mean = integrate.quad(lambda u, at=linear: expit(at + sd * u) * stats.norm.pdf(u), -9, 9)
        close(risks.estimate.iloc[w], mean[0], 1e-8)
        close(result.predict({"w": w}), [mean[0]], 1e-8)
    robust = logit("y ~ w", frame, cluster="site").fit().margins("w", scale="risk")
    close(risks.std_error, robust.std_error, 0.1)


def test_gradients_of_averaged_risks(sloped):
    fit = sloped[1]._fit
    family, block = fit.estimate.family, fit.likelihood.likelihood.blocks.gather()[0]

    def log_odds(parameters):
        linear = np.array([one.predictor(parameters) for one in family.predictors(block)])
        return next(family.log_odds(block, linear))

    numerical = optimize.approx_fprime(fit.estimate.working, lambda at: log_odds(at)[0], 1e-7)
    close(log_odds(fit.estimate.working)[1].to_array(), numerical, 1e-4, 1e-5)


def test_predictions_say_what_they_are():
    result = logit("y ~ x + (1 | site)", sites()).fit()
    new = pd.DataFrame({"x": [1, np.nan, 1, 1], "site": [3.0, 3, 99, np.nan]}, list("abcd"))
    with pytest.warns(InferenceWarning, match="no effect for the site of 2 rows"):
        table = result.predict_interval(new)
    assert list(table.note) == ["in its group", "", *["averaged over groups"] * 2]
    close(table.estimate["a"], expit(result.params.sum() + result.group_effects().estimate[3]))
    averaged = result.predict(new, average=True)
    assert averaged.name == "probability averaged over groups"
    close(averaged[["a", "c", "d"]], [table.estimate["c"]] * 3)
    assert result.predict().name == "probability in its group"
    assert result.classify().equals((result.predict(average=True) >= 0.5).astype(int).rename("y"))


def test_separated_rows_leave_the_rest_as_it_was():
    frame = sites().assign(rare=lambda f: (f.index % 40 == 0) * 1)
    frame.loc[frame.rare == 1, "y"] = 1
    with pytest.warns(SeparationWarning, match="All 9 rows with rare = 1"):
        result = logit("y ~ x + rare + (1 | site)", frame).fit()
    rest = logit("y ~ x + (1 | site)", frame[frame.rare == 0]).fit()
    close(result.params, [*rest.params, np.inf], 1e-5)
    close(result.random_effects.conf_high, rest.random_effects.conf_high, 1e-3)
    assert 0 < result.conf_int().iloc[2, 0] < 5 and "+inf" in str(result.summary())
    assert (result.predict()[frame.rare == 1] == 1).all()


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (pairs(20, 0, 0, 15), "does not vary within any group of person"),
        (pairs(20, 8, 0, 15), "almost completely determine"),
    ],
)
def test_an_infinite_variance_is_separation(frame, words):
    model = logit("approves ~ later + (1 | person)", frame)
    with pytest.warns(SeparationWarning, match=words):
        result = model.fit()
    assert model.check_separation().kind == "complete" and result.params.isna().all()
    assert list(result.random_effects.estimate) == [np.inf, 1, np.inf]
    with quietly():
        assert all(
            words in " ".join(str(text).split()) for text in (result.summary(), result.check())
        )
        assert "separation" in result.methods_text() and "Not determined" in str(result.table())


def test_complete_separation():
    with pytest.warns(SeparationWarning, match="Complete"):
        result = logit("y ~ x + (1 | site)", sites().assign(y=lambda f: f.x > 2)).fit()
    assert result.params["x"] == np.inf and result.random_effects.estimate.isna().all()
    assert "no finite SD" in str(result.summary())


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ x + (1 | site + w)", {}, FormulaError, "for crossed groups"),
        ("y ~ x + (0 | site)", {}, FormulaError, "no intercept and no slope"),
        ("y ~ x + (1 | site) + (x | site)", {}, FormulaError, "unless it starts with 0"),
        ("y ~ x + (1 | site) + (0 + C(w) | site)", {}, DataError, "can tell apart"),
        ("y ~ x + (1 | site/one)", {}, DataError, "into the same groups"),
        ("y ~ x + (1 | site/row)", {}, DataError, "'site:row' has one observation"),
        ("y ~ x + 1 | site", {}, FormulaError, r"such as \+ \(1 \| site\)"),
        ("y ~ x + (1 | C(site))", {}, FormulaError, "column that names the groups"),
        ("y ~ x + (1 | site)", {"sampling_weights": "row"}, OptionError, "survey"),
        ("y ~ x + (1 | site)", {"cluster": "site"}, OptionError, "already allows"),
        ("y ~ x + (1 | row)", {}, DataError, "one observation"),
        ("y ~ x + (1 | one)", {}, DataError, "only one cluster"),
        ("y ~ C(w) + (1 | w)", {}, DataError, "an intercept of its own"),
        ("y ~ w + (w | twin)", {}, DataError, "does not vary within any group"),
    ],
)
def test_refusals(formula, options, error, words):
    frame = sites().assign(row=lambda f: f.index + 1, one=1, twin=lambda f: 2 * f.site + f.w)
    with pytest.raises(error, match=words):
        logit(formula, frame, **options).fit()


def test_what_is_not_offered():
    model, ordinary = logit("y ~ x + (1 | site)", sites()), logit("y ~ x", sites()).fit()
    for attempt in (
        lambda: model.fit_regularized(0.1),
        lambda: ordinary.lr_test(model.fit()),
        lambda: ordinary.random_effects,
        lambda: logit("y ~ x + (1 | site)", dd.from_pandas(sites(), 1)).fit(),
    ):
        with pytest.raises(NotDefinedError):
            attempt()
    for attempt in (
        lambda: glmlogit.mnlogit("y ~ x + (1 | site)", sites()),
        lambda: glmlogit.glm("y ~ x + (1 | site)", sites(), "log"),
        lambda: LogitClassifier(formula="x + (1 | site)").fit(sites()[["x", "site"]], sites().y),
    ):
        with pytest.raises(FormulaError, match="Only logit"):
            attempt()
    assert len(logit("y ~ I((x > 2) | (w > 0))", sites()).fit().params) == 2


def test_a_file_holds_ids_only_if_asked(tmp_path):
    frame = sites().assign(site=lambda f: "clinic-" + f.site.astype(str))
    result, path = logit("y ~ x + (1 | site)", frame).fit(), tmp_path / "model.json"
    result.save(path)
    loaded = glmlogit.load(path)
    assert "clinic-" not in path.read_text() and loaded.random_effects.equals(result.random_effects)
    close(loaded.conf_int(), result.conf_int())
    with pytest.warns(InferenceWarning, match="averaged"):
        close(loaded.predict(frame), result.predict(average=True))
    result.save(path, group_ids=True)
    pd.testing.assert_frame_equal(
        glmlogit.load(path).predict_interval(frame), result.predict_interval()
    )


def test_pooling_follows_rubins_rules(tmp_path):
    frames = [sites().assign(x=lambda f, k=k: f.x.where(f.index % 7 > 0, k)) for k in range(3)]
    pooled, fits = (
        logit("y ~ x + (1 | site)", frames).fit(),
        [logit("y ~ x + (1 | site)", one).fit() for one in frames],
    )
    values, errors = np.array([one.params for one in fits]), np.array([one.bse for one in fits])
    close(pooled.bse**2, (errors**2).mean(0) + 4 / 3 * values.var(0, ddof=1))
    sd = pooled.random_effects.iloc[0]
    close(sd.estimate, np.mean([one.random_effects.estimate.iloc[0] for one in fits]))
    assert 0 < sd.conf_low < sd.estimate < sd.conf_high
    pooled.save(tmp_path / "model.json")
    close(glmlogit.load(tmp_path / "model.json").conf_int(), pooled.conf_int())


def test_aliased_columns_and_the_caterpillar():
    frame = sites().assign(twice=lambda f: 2 * f.x)
    with quietly():
        result = logit("y ~ x + twice + w + (1 | site)", frame).fit()
    close(result.predict(frame), logit("y ~ x + w + (1 | site)", frame).fit().predict(), 1e-6)
    ax = result.plot.caterpillar()
    close(ax.lines[-1].get_xdata(), np.sort(result.group_effects().estimate))
    assert ax.get_yticklabels()[0].get_text() == str(result.group_effects().estimate.idxmin())


def test_every_step_of_a_mixed_fit_counts_toward_max_iter():
    model = logit("union ~ married + (1 | nr)", dataset("wagepan").head(400))
    steps = len(model.fit().history)
    with quietly():
        assert steps > 3 and not model.fit(max_iter=steps - 2).converged
