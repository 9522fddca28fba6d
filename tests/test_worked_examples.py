"""Figures from textbooks and papers, and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import BIRTHWT, close, dataset, quietly

from glmlogit import SeparationWarning, clogit, logit, ologit


def test_study_hours():
    result = logit("passed ~ hours", data=dataset("study_hours")).fit()
    close(result.params, [-4.6296, 1.4245], atol=5e-5)
    close(result.bse, [2.6145, 0.7602], atol=5e-5)
    close(result.odds_ratios().loc["hours", "odds_ratio"], 4.16, atol=5e-3)
    close(result.predict(pd.DataFrame({"hours": [2, 3.25, 4]})), [0.14, 0.5, 0.74], atol=5e-3)


def test_two_blobs_in_under_ten_steps():
    random = np.random.default_rng(0)
    points = [random.normal(centre, 1, (100, 2)) for centre in ([-1.5, -1], [1.5, 1])]
    frame = pd.DataFrame(np.vstack(points), columns=["a", "b"]).assign(y=np.repeat([0, 1], 100))
    result = logit("y ~ a + b", frame).fit()
    close(result.params, [0.032, 2.922, 1.707], atol=5e-4)
    assert len(result.history) < 10
    assert result.history.loglik.diff().min() > -1e-12


def test_hosmer_and_lemeshow_table_2_2():
    result = logit("low ~ age + lwt + C(race) + ftv", dataset("birthwt")).fit()
    names = ["Intercept", "age", "lwt", "C(race)[T.2]", "C(race)[T.3]", "ftv"]
    assert list(result.params.index) == names
    close(result.params, [1.2954, -0.0238, -0.0142, 1.0039, 0.4331, -0.0493], atol=5e-5)
    close(result.deviance, 222.573, atol=5e-4)
    assert (result.nobs, result.df_model, result.df_resid) == (189, 5, 183)
    close(result.llr, 2 * (result.llf - result.llnull))
    close(result.llr_pvalue, stats.chi2.sf(result.llr, 5))
    close(result.bic, result.deviance + 6 * np.log(189))


def test_endometrial():
    model = logit("HG ~ NV + PI + EH", dataset("endometrial"))
    with pytest.warns(SeparationWarning, match="All 13 rows with NV = 1 have HG = 1") as caught:
        result = model.fit()
    assert [warning.filename for warning in caught] == [__file__]
    assert (result.separation.kind, len(result.separation.rows)) == ("quasi-complete", 13)
    close(result.params, [4.3045, np.inf, -0.04218, -2.9026], atol=5e-5)
    profile = result.coefficients(method="profile").loc["NV"]
    close(profile[["conf_low", "conf_high"]], [1.284, np.inf], atol=5e-4)
    close(profile.p_value, 0.0022, atol=5e-5)
    firth = model.fit(method="firth")
    close([firth.params["NV"], *firth.conf_int().loc["NV"]], [2.9293, 0.6097, 7.8546], atol=5e-5)
    close(firth.pvalues["NV"], 0.00912, atol=5e-6)
    assert firth.separation.infinite == {"NV": np.inf}


def test_smoking_and_birth_weight():
    frame, limits = dataset("birthwt"), ["conf_low", "conf_high"]
    result = logit(BIRTHWT, frame).fit()
    ratios = result.odds_ratios(method="profile").loc["smoke", ["odds_ratio", *limits]]
    close(ratios, [2.79, 1.31, 6.19], atol=5e-3)
    close(result.margins("smoke")[["estimate", *limits]], [[0.192, 0.052, 0.333]], atol=5e-4)
    ratio = result.margins("smoke", scale="ratio")
    close(ratio[["estimate", *limits]], [[1.81, 1.18, 2.77]], atol=5e-3)
    crossed = logit(BIRTHWT + " + smoke:C(race)", frame).fit()
    close(crossed.lr_test(result).p_value, 0.332, atol=5e-4)
    close(crossed.contrast("smoke", by="race").p_interaction, [0.332] * 3, atol=5e-4)


def test_housing_and_infert():
    result = ologit(
        "Sat ~ Infl + Type + Cont",
        dataset("housing"),
        order=["Low", "Medium", "High"],
        freq_weights="Freq",
        reference={"Infl": "Low", "Cont": "Low"},
    ).fit()
    close(result.params[["Infl[T.High]", "Cont[T.High]"]], [1.2888, 0.3603], atol=5e-5)
    matched = clogit("case ~ spontaneous + induced", dataset("infert"), groups="stratum").fit()
    close(matched.params, [1.9859, 1.4090], atol=5e-5)


def test_two_by_two_table_has_woolfs_error_and_haldanes_correction():
    cells = np.array([12, 5, 7, 20])
    table = {"y": [1, 0, 1, 0], "x": [1, 1, 0, 0], "n": cells}
    model, signs = logit("y ~ x", table, freq_weights="n"), np.array([1, -1, -1, 1])
    close(model.fit().params["x"], signs @ np.log(cells))
    close(model.fit().bse["x"], np.sqrt((1 / cells).sum()))
    close(model.fit("firth").params["x"], signs @ np.log(cells + 0.5))


def test_discordant_pairs():
    pairs = {"set": np.repeat([1, 2, 3], 2), "y": [1, 0] * 3, "x": [1, 0, 0, 1, 1, 1]}
    pairs["n"] = np.repeat([30, 10, 25], 2)
    with quietly():
        result = clogit("y ~ x", pairs, groups="set", freq_weights="n").fit()
    close(np.exp(result.params), [3])
    close(result.bse, [np.sqrt(1 / 30 + 1 / 10)])
