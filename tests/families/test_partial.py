"""Partial proportional odds."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, dataset, simulated

import glmlogit
from glmlogit import (
    InferenceWarning,
    NotDefinedError,
    OptionError,
    SeparationWarning,
    mnlogit,
    ologit,
)

R = json.loads((ROOT / "tests" / "reference" / "remedies.json").read_text())["partial"]
HOMES, ORDER = dataset("housing"), ["Low", "Medium", "High"]


def homes(terms="Infl + Type + Cont", frame=HOMES, **options):
    return ologit(f"Sat ~ {terms}", frame, order=ORDER, freq_weights="Freq", **options)


def test_equal_to_clm():
    result = homes(nominal=["Cont"]).fit()
    # clm has the thresholds and their nominal effects first, with the opposite sign.
    places, signs = [0, 7, 6, 13, 1, 2, 3, 4, 5], np.repeat([-1, 1], [4, 5])
    close(result.params.iloc[places] * signs, R["params"], 1e-7)
    close(result.bse.iloc[places], R["bse"], 1e-7)
    close(result.params["Low"][1:6], result.params["Medium"][1:6])
    close([result.aic, result.anova().statistic["Infl"]], [R["aic"], R["influence"]])
    close(result.predict().to_numpy()[range(9), [0, 1, 2] * 3], R["fitted"], 1e-7)
    assert (
        list(result.anova().df) == list(result.anova("wald").df) == [2, 3, 2]
        and result.df_model == 7
    )
    assert result.wald_test("Infl").df == 2
    assert np.isfinite(result.conf_int(method="profile")).all(axis=None)


def test_the_test_of_proportional_odds_is_its_likelihood_ratio():
    ordinary, freed = homes().fit(), homes(nominal="Cont").fit()
    close(ordinary.proportional_odds_test().statistic["Cont"], 2 * (freed.llf - ordinary.llf), 1e-6)
    assert list(freed.proportional_odds_test().index) == ["overall", "Infl", "Type"]


def test_one_free_factor_is_the_multinomial_model():
    result, other = (
        homes("Type", nominal="Type").fit(),
        mnlogit("Sat ~ Type", HOMES, freq_weights="Freq").fit(),
    )
    close(result.predict_interval()[ORDER], other.predict_interval()[ORDER], 1e-7)


def crossing():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=600), random.logistic(size=600)
    return pd.DataFrame(
        {"x": x, "y": np.where(noise > 0.6 - 1.3 * x, 2, 1 * (noise > -0.6 - 0.6 * x))}
    )


@pytest.mark.filterwarnings("ignore:In the model's own data")
def test_curves_that_cross_give_no_prediction():
    assert "nominal=['x']" in " ".join(str(ologit("y ~ x", crossing()).fit().check()).split())
    with pytest.warns(InferenceWarning, match=r"cross in \d+ rows, where x is from .* y = 1 would"):
        result = ologit("y ~ x", crossing(), nominal="x").fit()
    with pytest.warns(InferenceWarning, match="curves of two cutpoints cross"):
        table = result.predict_interval({"x": [0, 9]})
    assert table.iloc[0].notna().all() and table.iloc[1].isna().all()
    assert "impossible risks" in str(result.check())


def test_outputs_designs_and_files(tmp_path):
    result = homes(nominal="Cont").fit()
    assert "Sat > Medium" in str(result.summary()) and "above Medium" in str(
        result.table(crude=True)
    )
    assert str(result.table()).count("79/87/229") == 2
    assert "slope at each cutpoint for Cont" in result.methods_text()
    result.save(tmp_path / "model.json")
    loaded = glmlogit.load(tmp_path / "model.json")
    close(loaded.predict_interval(HOMES), result.predict_interval())
    assert (
        loaded.anova("wald").equals(result.anova("wald")) and loaded.equation() == result.equation()
    )
    for frame in (dd.from_pandas(HOMES, 2), [HOMES, HOMES]):
        close(homes(frame=frame, nominal="Cont").fit().bse, result.bse, 1e-7)
    frame = simulated().assign(year=lambda f: 2000 + f.x)
    first, second = (
        ologit(f"grade ~ {x} + h", frame, nominal="h", cluster="site").fit() for x in ("x", "year")
    )
    close(first.anova().p_value, second.anova().p_value, 1e-6)


def test_a_level_in_the_top_class_alone_has_a_limit_at_the_last_cutpoint():
    frame = pd.DataFrame({"y": [0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2], "x": [0] * 10 + [1] * 3})
    with pytest.warns(SeparationWarning):
        result, binary = (
            ologit("y ~ x", frame, nominal="x").fit(),
            glmlogit.logit("I(y > 1) ~ x", frame).fit(),
        )
    assert np.isnan(result.params[0, "x"])
    close(result.conf_int().loc[(1, "x"), :], binary.conf_int().loc["x"], 1e-5)


def test_separation_and_refusals():
    frame = simulated().assign(grade=lambda f: f.grade.where((f.h == "p") | (f.grade < 3), 2))
    with pytest.warns(SeparationWarning, match="without nominal terms"):
        result = ologit("grade ~ x + h", frame, nominal="h").fit()
    assert np.isinf(result.params).tolist() == [False] * 8 + [True] and "-inf" in str(
        result.summary()
    )
    with pytest.raises(OptionError, match="Cont"):
        homes(nominal="Cnt")
    with pytest.raises(OptionError, match="two classes"):
        ologit("y ~ x", frame, nominal="x")
    with pytest.raises(NotDefinedError, match="curves touch"):
        homes(nominal="Cont").fit("firth")
