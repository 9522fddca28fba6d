"""CR2 and its degrees of freedom, against their definitions and closed forms."""

import json
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import close, quietly, simulated

from glmlogit import InferenceWarning, OptionError, clogit, glm, load, logit, mnlogit, ologit
from glmlogit.blocks.matrix import Matrix
from glmlogit.variance import adjustment, cluster_moments, leverages, satterthwaite

FRAME = simulated(3, 400).assign(
    site=lambda f: f.set**2 // 400, year=lambda f: f.set % 7, many=lambda f: f.index % 33
)
MODELS = {
    "logit": lambda f, **o: logit("y ~ x + g", f, **o),
    "mnlogit": lambda f, **o: mnlogit("grade ~ x + h", f, **o),
    "ologit": lambda f, **o: ologit("grade ~ x + g", f, **o),
    "clogit": lambda f, **o: clogit("y ~ x + g", f, groups="set", **o),
}
SHOWN = ["estimate", "std_error", "conf_low", "conf_high", "df"]


def fitted(model, **options):
    with quietly():
        return model.fit(**options)


@pytest.mark.parametrize("name", MODELS)
def test_cr2_is_its_definition_in_every_family(name):
    result = fitted(MODELS[name](FRAME, cluster="site"))
    estimate, (block,) = result._fit.estimate, result._fit.maximum.likelihood.blocks.gather()
    root, meat = np.linalg.cholesky(estimate.covariance), 0
    for site in np.unique(block.clusters):
        own = block.take(np.flatnonzero(block.clusters == site))
        _, score, information = estimate.family.evaluate(own, estimate.working, True)
        values, vectors = np.linalg.eigh(root.T @ information @ root)
        adjusted = root @ vectors @ (vectors.T @ root.T @ score / np.sqrt(1 - values))
        meat += np.outer(adjusted, adjusted)
    close(result._fit.variance.matrix, meat, 1e-6, 1e-9)


def test_two_groups_of_equal_clusters_get_the_t_test_of_their_means():
    events = np.array([3, 9, 5, 7, 4, 8, 6, 6, 2, 10])
    frame = pd.DataFrame({"site": range(10), "x": [0] * 4 + [1] * 6, "y": events, "n": 20})
    result = logit("y ~ x", frame, trials="n", cluster="site").fit()
    test = stats.ttest_ind(events[4:], events[:4], equal_var=False)
    found = result.margins("x").iloc[0]
    close(found.std_error, np.sqrt(events[:4].var(ddof=1) / 4 + events[4:].var(ddof=1) / 6) / 20)
    close(found.statistic, test.statistic)
    close(result.coefficients().df, [3, (1 / 4 + 1 / 6) ** 2 / (1 / 48 + 1 / 180)])
    close(result.wald_test("x").p_value, result.pvalues["x"])


def test_clusters_of_one_row_give_hc2():
    frame = simulated(0, 3000).assign(row=range(3000))
    close(
        logit("y ~ x + g", frame, cluster="row").fit().bse,
        logit("y ~ x + g", frame).fit(cov_type="HC2").bse,
    )


def test_degrees_of_freedom_are_those_of_the_correlated_rows():
    result = fitted(logit("y ~ x + h", FRAME, cluster="site"))
    (found,), risk = result._fit.variance.satterthwaite, result.predict().to_numpy()
    design = (
        np.column_stack([np.ones(400), FRAME.x, FRAME.h == "q"])
        * np.sqrt(risk * (1 - risk))[:, None]
    )
    together = FRAME.site.to_numpy() == FRAME.site.to_numpy()[:, None]
    moves = design @ result._fit.estimate.coordinates.transform @ found.shifts
    rows = np.eye(400) + together * (moves @ moves.T)
    residual = np.eye(400) - design @ np.linalg.pinv(design)
    values, vectors = np.linalg.eigh(residual * together)
    weights = np.linalg.pinv(design) @ (vectors / np.sqrt(values)) @ vectors.T
    for own, df in zip(weights, result.coefficients().df, strict=True):
        sums = (pd.get_dummies(FRAME.site).to_numpy().T * own) @ residual
        covariance = sums @ rows @ sums.T
        close(df, np.trace(covariance) ** 2 / (covariance**2).sum(), 1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_the_method_for_wide_models_agrees(name, monkeypatch):
    narrow = fitted(MODELS[name](FRAME, cluster="site"))
    expected, tests = narrow.coefficients()[SHOWN], narrow.anova()
    monkeypatch.setattr(cluster_moments, "NARROW", 0)
    wide = fitted(MODELS[name](FRAME, cluster="site"))
    close(wide.coefficients()[SHOWN], expected, 1e-7)
    close(wide.anova().df_denominator, tests.df_denominator, 1e-7)


@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("name", ["logit", "mnlogit", "ologit"])
def test_clusters_held_as_rows_agree_with_whole_matrices(name, weights, monkeypatch):
    frame = FRAME.assign(weight=np.random.default_rng(0).lognormal(size=len(FRAME)))
    model = MODELS[name](frame, cluster="site", sampling_weights=weights)
    monkeypatch.setattr(cluster_moments, "AT_ONCE", 3)
    whole = fitted(model, cov_type="CR2")
    expected, tests = whole.coefficients()[SHOWN], whole.anova().df_denominator
    monkeypatch.setattr(leverages, "MOST_NUMBERS", 0)
    for narrow in (30, 0):
        monkeypatch.setattr(cluster_moments, "NARROW", narrow)
        result = fitted(model, cov_type="CR2")
        assert len(result._fit.variance.satterthwaite[0].batches) > 1
        close(result.coefficients()[SHOWN], expected, 1e-7)
        close(result.anova().df_denominator, tests, 1e-7)


@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("model", [logit, mnlogit])
def test_small_clusters_in_different_columns_agree_with_whole_matrices(model, weights, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "weight": rng.lognormal(size=600)}).assign(
        y=rng.integers(2 if model is logit else 3, size=600),
        level=rng.choice(list("abcdefghijkl"), 600),
        person=rng.integers(150, size=600),
    )
    found = []
    for few, batch in ((np.inf, 2**19), (np.inf, 20_000), (0, 5_000)):
        monkeypatch.setattr(leverages, "FEW_PARAMETERS", few)
        monkeypatch.setattr(leverages, "FULL", np.inf)
        monkeypatch.setattr(leverages, "BATCH", batch)
        monkeypatch.setattr(cluster_moments, "NARROW", 0)
        panel = model("y ~ x * level", frame, cluster="person", sampling_weights=weights)
        result = fitted(panel, cov_type="CR2")
        found.append(np.append(result.coefficients()[SHOWN], result.anova().df_denominator))
    close(found[1], found[0], 1e-7)
    close(found[2], found[0], 1e-7)


@pytest.mark.parametrize(("model", "classes"), [(ologit, 12), (ologit, 35), (mnlogit, 12)])
def test_risks_of_many_classes_get_the_degrees_of_freedom_of_the_full_formula(
    model, classes, monkeypatch
):
    frame = FRAME.assign(score=np.random.default_rng(0).permutation(400) % classes)
    fit = partial(fitted, model("score ~ x + g", frame, cluster="site"))
    found = fit().predict_interval(frame[:20])
    monkeypatch.setattr(satterthwaite, "ROUNDING", -1)
    monkeypatch.setattr(Matrix, "without_zeros", lambda matrix: Matrix.of(matrix.to_array()))
    close(found, fit().predict_interval(frame[:20]), 1e-9)


@pytest.mark.parametrize("weights", [None, "weight"])
def test_the_series_for_slight_leverages_agrees_with_eigenvectors(weights, monkeypatch):
    frame = simulated(1, 6000).assign(site=lambda f: f.index % 200, weight=lambda f: 1 + f.x**2)
    model = logit("y ~ x + g", frame, cluster="site", sampling_weights=weights)
    quick = model.fit(cov_type="CR2").coefficients()[SHOWN]
    monkeypatch.setattr(leverages, "DEGREE", 1)
    assert abs(model.fit(cov_type="CR2").bse / quick.std_error - 1).max() > 1e-7
    monkeypatch.setattr(leverages, "SLIGHT", 0)
    close(model.fit(cov_type="CR2").coefficients()[SHOWN], quick, 1e-11, 0)


def test_whole_matrices_agree_with_rows_when_the_reference_level_has_no_events(monkeypatch):
    frame = FRAME.assign(y=FRAME.y * (FRAME.g != "a"))
    model = glm("y ~ x + g", frame, "log", cluster="site")
    whole = fitted(model).coefficients().loc["x", SHOWN]
    monkeypatch.setattr(leverages, "MOST_NUMBERS", 0)
    close(fitted(model).coefficients().loc["x", SHOWN], whole, 1e-9)


def test_taking_small_clusters_as_a_whole_changes_almost_nothing(monkeypatch):
    frame = simulated(1, 6000)
    frame["site"] = np.where(frame.index < 2500, frame.index // 400, frame.index // 3)
    model = logit("y ~ x + g", frame, cluster="site")
    quick = model.fit()
    (found,) = quick._fit.variance.satterthwaite
    assert 0 < found.count - found.small_count < 50
    monkeypatch.setattr(adjustment, "SMALL", 0)
    close(quick.bse, model.fit().bse, 1e-3)
    close(np.diff(quick.conf_int()), np.diff(model.fit().conf_int()), 5e-3)


@pytest.mark.parametrize("cluster", ["site", ["site", "year"]])
@pytest.mark.parametrize("name", MODELS)
def test_order_of_rows_and_dask_change_nothing(name, cluster):
    expected = fitted(MODELS[name](FRAME, cluster=cluster)).coefficients()[SHOWN]
    shuffled = FRAME.sample(frac=1, random_state=0).reset_index(drop=True)
    spread = dd.from_pandas(FRAME if name == "clogit" else shuffled, 4)
    with dask.config.set(scheduler="synchronous"):
        for frame in (shuffled, spread):
            close(
                fitted(MODELS[name](frame, cluster=cluster)).coefficients()[SHOWN], expected, 1e-6
            )


def test_the_coding_of_a_model_changes_no_interval():
    frame = FRAME.assign(far=FRAME.x * 1e4 + 1e9)
    found = [
        fitted(logit(formula, frame, cluster="site")).contrast("g")[SHOWN]
        for formula in ("y ~ x + g", "y ~ 0 + g + x", "y ~ far + g")
    ]
    close(found[1], found[0], 1e-7)
    close(found[2], found[0], 1e-7)
    risks = [
        fitted(mnlogit("grade ~ h", FRAME, baseline=k, cluster="site")).margins("h")[SHOWN]
        for k in (0, 2)
    ]
    close(*risks, 1e-7)


def test_the_warning_counts_effective_degrees_of_freedom():
    frame = simulated().assign(rare=lambda f: f.site < 3, few=lambda f: f.index % 10)
    logit("y ~ x", frame, cluster="few").fit()
    with pytest.warns(
        InferenceWarning, match=r"inform rare.* \(\d\.\d\)\. The numbers.*With under 4"
    ) as caught:
        result = logit("y ~ x + rare", frame, cluster="site").fit()
    assert "x (" not in str(caught[0].message)
    assert "Few clusters inform" in str(result.check()) and " df " in str(result.summary())
    for source in ("Bell RM", "Imbens GW"):
        assert source in result.methods_text()
    assert "CR2" in result.table().to_markdown()


def test_a_nested_second_way_adds_nothing():
    one, two = (
        fitted(logit("y ~ x", FRAME, cluster=c)).coefficients()[SHOWN]
        for c in ("site", ["set", "site"])
    )
    close(one, two)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + C(many)"])
@pytest.mark.parametrize("cluster", ["site", ["site", "year"]])
def test_a_saved_model_keeps_its_intervals_and_no_cluster(formula, cluster, tmp_path):
    frame, path = FRAME.assign(site="hospital " + FRAME.site.astype(str)), tmp_path / "model.json"
    result = fitted(logit(formula, frame, cluster=cluster))
    result.save(path)
    close(load(path).coefficients()[SHOWN], result.coefficients()[SHOWN])
    close(load(path).predict_interval(frame), result.predict_interval(frame))
    close(load(path).wald_test("x").p_value, result.wald_test("x").p_value)
    assert "hospital" not in path.read_text()
    for way in json.loads(path.read_text())["covariance"]["steadiness"]:
        assert len(way.pop("terms", [])) <= 1
        assert len(way.pop("df", [])) in (0, 34)
        assert all(set(packed["shape"]) <= {4, 34, 55} for packed in way.values())


def test_the_exposure_of_few_uneven_clusters_is_covered():
    random, site = (
        np.random.default_rng(0),
        np.repeat(np.arange(12), 4 * np.arange(1, 13) ** 2 // 3),
    )
    covered = []
    for _ in range(200):
        latent = (random.normal(size=12)[site] + 2 * random.normal(size=len(site))) / np.sqrt(5)
        frame = pd.DataFrame(
            {"site": site, "x": site % 2, "y": stats.norm.cdf(latent) < expit(site % 2 - 1)}
        )
        low, high = fitted(logit("y ~ x", frame, cluster="site")).conf_int().loc["x"]
        covered.append(low < 1 < high)
    assert np.mean(covered) > 0.925


@pytest.mark.parametrize(
    ("options", "cov_type", "message"),
    [
        ({}, "CR2", "needs clusters"),
        ({"cluster": "site"}, "HC3", "'CR1' .as in Stata"),
        ({"cluster": ["site", "year", "g"]}, None, "two different"),
        ({"cluster": ["site", "year"], "sampling_weights": "z"}, None, "first stage"),
        ({"sampling_weights": "z", "cluster": "site"}, "HC3", "drop cov_type"),
        ({"sampling_weights": "z"}, "CR2", "drop cov_type"),
    ],
)
def test_impossible_requests(options, cov_type, message):
    with pytest.raises(OptionError, match=message):
        logit("y ~ x", FRAME, **options).fit(cov_type=cov_type)
