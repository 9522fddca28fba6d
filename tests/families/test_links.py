"""The links: against R, in their tails, and in what outputs call their effects."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, dataset, quietly, simulated

import glmlogit
from glmlogit import InferenceWarning, NotDefinedError, OptionError, SeparationWarning, glm
from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Matrix
from glmlogit.families.links import LINKS, Link, Logit

R = json.loads((ROOT / "tests" / "reference" / "remedies.json").read_text())
MEASURES = {"probit": "probit coefficient", "cloglog": "hazard ratio", "log": "risk ratio"}
every_link = pytest.mark.parametrize("link", MEASURES)


@every_link
def test_equal_to_glm_and_sandwich(link):
    births, expected = dataset("birthwt"), R[link]
    with quietly():
        model = glm("low ~ age + lwt + C(race) + smoke + ht", births, link)
        result, robust, firth = model.fit(), model.fit(cov_type="HC3"), model.fit("firth")
        clustered = glm(result.formula, births, link, cluster="age").fit(cov_type="CR1")
    close(result.params, expected["params"], 1e-7)
    close(result.bse, expected["HC0" if link == "log" else "bse"], 1e-7)
    close(robust.bse, expected["HC3"], 1e-7)
    close(clustered.bse, expected["CR1"], 1e-7)
    close(firth.params, expected["firth"], 1e-6)
    close(result.influence().deviance_residual[::20], expected["residuals"], 1e-7)
    close(result.influence().cooks_distance[::20], expected["cook"], 1e-6)
    assert link == "log" or abs(result.aic - expected["aic"]) < 1e-7


@pytest.fixture(scope="module", params=MEASURES)
def fitted(request):
    """A saturated model, whose risks are the observed ones under any link."""
    options = {"cov_type": "HC0"}
    return (
        request.param,
        glm("y ~ g", simulated()).fit(**options),
        glm("y ~ g", simulated(), request.param).fit(**options),
    )


def test_risks_and_their_measures_do_not_depend_on_the_link(fitted):
    _, usual, other = fitted
    for analysis in (
        lambda result: result.performance().iloc[:, :3],
        lambda result: result.calibration_table(),
        lambda result: result.predict_interval()[["estimate", "std_error"]],
        lambda result: result.margins("g", scale="ratio").iloc[:, 1:-1],
        lambda result: result.influence()[["fitted", "residual", "leverage"]],
        lambda result: result.validate(5).estimate,
    ):
        close(analysis(other), analysis(usual), 1e-6, 1e-8)


@every_link
def test_no_output_says_odds(link):
    frame = simulated().assign(y=lambda f: f.y * (f.g != "c"), x=lambda f: f.x / 9)
    with quietly():
        result = glm("y ~ x * h + g + cr(z, df=3)", frame, link).fit()
        texts = [result.summary(), result.table(crude=True), result.methods_text(), result.check()]
        texts += [result.odds_ratios().to_string(), result.contrast("h").to_string()]
        texts += [result.plot.forest().get_xlabel(), result.subgroups("x", "h")]
    assert all(MEASURES[link] in str(text).lower() for text in texts[:3])
    assert not [text for text in texts if "odds" in str(text).lower()]


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_terms_are_derivatives_even_in_the_far_tails(link):
    predictor = np.array([-300, -45, -8, -1, 0.3, 2.5, 6, 45, 300.0])

    def loglik(share, at):
        return [
            link.terms(Block(Matrix.of(np.ones((1, 1))), np.array([share])), np.array([one]))[0]
            for one in at
        ]

    with np.errstate(all="ignore"):
        for share in (0.0, 1.0):
            block = Block(Matrix.of(np.ones((9, 1))), np.full(9, share))
            slopes = (
                np.subtract(loglik(share, predictor + 1e-6), loglik(share, predictor - 1e-6)) / 2e-6
            )
            close(link.terms(block, predictor)[1], slopes, 1e-5, 1e-300)
        logs = [np.log(link.terms(block, predictor + step)[2][2:7]) for step in (1e-6, -1e-6)]
    close(link.information_slope(predictor)[2:7], np.subtract(*logs) / 2e-6, 1e-5)


@every_link
def test_an_outlier_on_the_wrong_side_is_fitted(link):
    frame = simulated(rows=3000)
    frame.loc[0, ["x", "y"]] = -60, 1
    with quietly():
        result = glm("y ~ x", frame, link).fit()
    assert result.converged and result.separation.kind == "none"


@every_link
def test_separation_is_decided_for_each_link(link):
    frame = simulated()
    none, every = (
        frame.assign(y=frame.y * (frame.g != "c")),
        frame.assign(y=frame.y | (frame.g == "c")),
    )
    with pytest.warns(SeparationWarning, match="g = c"):
        result = glm("y ~ h + g", none, link).fit()
    close(result.params, [*glm("y ~ h + g", none[none.g != "c"], link).fit().params, -np.inf], 1e-7)
    assert np.isfinite(glm("y ~ h + g", none, link).fit("firth").conf_int()).all(axis=None)
    assert (glm("y ~ g", every, link).check_separation().kind == "none") == (link == "log")
    line = pd.DataFrame({"x": range(6), "y": [0, 0, 0, 1, 1, 1]})
    assert glm("y ~ x", line, link).check_separation().kind == (
        "none" if link == "log" else "complete"
    )


def test_the_log_link_gives_the_risk_ratio_of_a_table():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [80, 20, 30, 70]})
    model = glm("y ~ x", table, "log", freq_weights="n")
    result = model.fit()
    close([result.params["x"], result.bse["x"] ** 2], [np.log(3.5), 1 / 20 + 1 / 70 - 2 / 100])
    for attempt in (
        lambda: result.aic,
        lambda: result.llf,
        lambda: result.anova("lr"),
    ):
        with pytest.raises(NotDefinedError):
            attempt()
    with pytest.raises(OptionError, match="only robust"):
        model.fit(cov_type="model")


def test_risks_above_one_are_counted():
    with pytest.warns(InferenceWarning, match="above 1 in"):
        result = glm("y ~ x", simulated(), "log").fit()
    risks = np.exp(result.predict(scale="logit"))
    assert f"above 1 in {(risks > 1).sum()} rows" in str(result.table())
    close(result.margins("x").estimate, [result.params["x"] * risks.mean()], 1e-6)
    with pytest.warns(InferenceWarning, match=f"above 1 in {(risks > 1).sum()} rows"):
        close(result.predict(), risks.clip(upper=1))
        assert (result.predict_interval()["conf_high"] <= 1).all()
    with quietly():
        assert 0.5 < result.performance().estimate["auc"] < 1


@every_link
def test_dask_pooling_surveys_and_saving(link, tmp_path):
    frame, formula = simulated(), "y ~ h + g"
    result = glm(formula, frame, link).fit()
    close(glm(formula, dd.from_pandas(frame, 3), link).fit().bse, result.bse, 1e-7)
    close(glm(formula, [frame, frame], link).fit().bse, result.bse, 1e-7)
    survey = glm("y ~ h", frame, link, sampling_weights="z").fit().margins("h")
    close(
        survey.std_error,
        glm("y ~ h", frame, sampling_weights="z").fit().margins("h").std_error,
        1e-6,
    )
    result.save(tmp_path / "model.json")
    loaded = glmlogit.load(tmp_path / "model.json")
    close(loaded.predict_interval(frame), result.predict_interval())
    assert loaded.equation() == result.equation() and MEASURES[link] in str(loaded.table())
    fits = {"logit": glm(formula, frame).fit(), link: result}
    assert "risk difference" in str(glmlogit.compare(fits, scale="risk_difference"))
    assert MEASURES[link] in " ".join(str(glmlogit.compare(fits)).split())


def test_the_logit_s_own_terms_are_the_general_ones():
    block = glm("y ~ g", simulated())._dataset.local[1]
    predictor = np.linspace(-30, 30, len(block))
    for own, general in zip(
        Logit().terms(block, predictor), Link.terms(Logit(), block, predictor), strict=True
    ):
        close(own, general)
