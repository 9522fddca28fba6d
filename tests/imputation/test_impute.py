"""Chained equations: what they keep, what they refuse, and whether they undo a bias."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit
from support import close, simulated

from glmlogit import DataError, InferenceWarning, OptionError, impute, logit


def with_gaps(frame, names, share=0.2):
    random = np.random.default_rng(0)
    return frame.assign(
        **{name: frame[name].mask(random.random(len(frame)) < share) for name in names}
    )


def test_only_the_gaps_change_and_a_seed_repeats():
    whole = simulated().assign(
        flag=lambda f: f.z > 3, grade=lambda f: pd.Categorical(f.grade, ordered=True), other=np.nan
    )
    types = {"x": "float32", "w": "Int64", "g": "category", "flag": "boolean"}
    frame = with_gaps(whole.astype(types), ["y", "x", "w", "g", "h", "flag", "grade"]).set_axis(
        np.arange(300) // 2
    )
    before, formula = frame.copy(), "y ~ x * g + log(w) + h + grade"
    found = impute(frame, formula, m=3, auxiliary=["flag"])
    pd.testing.assert_frame_equal(frame, before)
    for one, again in zip(found, impute(frame, formula, m=3, auxiliary=["flag"]), strict=True):
        pd.testing.assert_frame_equal(one, again)
        pd.testing.assert_frame_equal(one.mask(frame.isna().to_numpy()), frame)
        assert one.drop(columns="other").notna().all(axis=None) and one.x.isin(frame.x).all()
    assert not found[0].equals(found[1]) and not found[0].equals(
        impute(frame, formula, 2, 1, auxiliary=["flag"])[0]
    )
    models = found.missingness().model
    assert [models[name].split()[0] for name in ("x", "h", "g", "grade")] == [
        "predictive",
        "logistic",
        "multinomial",
        "proportional-odds",
    ]
    text = logit(formula, found).fit().methods_text()
    assert "3 imputations by chained equations" in text and "auxiliary variables flag" in text
    assert len(found.plot.chains().axes) == len(found.plot.distributions().axes) == 7


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_frames_come_back_as_they_were(convert):
    frame = with_gaps(simulated()[["y", "x", "g"]], ["x", "g"])
    found = impute(convert(frame), "y ~ x + g", m=2)
    assert found[0].schema == convert(frame).schema
    close(
        logit("y ~ x + g", found).fit().params,
        logit("y ~ x + g", impute(frame, "y ~ x + g", m=2)).fit().params,
    )


@pytest.mark.parametrize(
    ("formula", "effect"), [("x * z", lambda f: f.x * f.z), ("x + z + I(x**2)", lambda f: f.x**2)]
)
def test_an_interaction_or_a_curve_survives(formula, effect):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=12_000), "z": random.integers(0, 2, 12_000)})
    frame["y"] = random.logistic(size=len(frame)) < 0.8 * effect(frame) + 0.3 * frame.x - 1
    gaps = frame.assign(
        x=frame.x.mask(random.random(len(frame)) < expit(2 * frame.y * frame.z - 1))
    )
    whole = logit(f"y ~ {formula}", frame).fit().params
    close(logit(f"y ~ {formula}", impute(gaps, f"y ~ {formula}", m=5)).fit().params, whole, 0, 0.1)
    assert abs(logit(f"y ~ {formula}", gaps).fit().params["z"] - whole["z"]) > 0.5


def test_separation_gives_no_wild_draws():
    frame = simulated().assign(male=lambda f: f.x > 0, pregnant=lambda f: (f.x < -0.5) * 1.0)
    frame = with_gaps(frame, ["pregnant"], 0.3)
    shares = [
        one.pregnant[frame.pregnant.isna() & frame.male].mean()
        for one in impute(frame, "y ~ male + pregnant", m=60)
    ]
    assert np.mean(shares) < 0.03 and max(shares) < 0.25


def test_the_design_predicts_and_what_was_left_out_is_named():
    frame = with_gaps(simulated().assign(x=lambda f: 0.1 * f.x + f.z + 5 * (f.g == "a")), ["x"])
    design = {"sampling_weights": "z", "strata": "g"}
    found = impute(frame, "y ~ x + h", m=2, **design)
    assert (found[0].x - frame.z - 5 * (frame.g == "a")).abs().max() < 0.6
    logit("y ~ x + h", found, **design).fit()
    with pytest.warns(InferenceWarning, match="without regard to w and x:h"):
        logit("y ~ x * h + w", found, **design).fit()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"auxiliary": ["empty"]}, DataError, "'empty' has no observed value"),
        ({"auxiliary": ["name"]}, DataError, "'name' has 300 different values.*identifier"),
        ({"auxiliary": ["id"]}, DataError, "'id' has 300 different values.*identifier"),
        ({"auxiliary": ["sight"]}, DataError, "no column 'sight'"),
        ({"sampling_weights": "v"}, DataError, "part of the design"),
        ({"freq_weights": "w"}, OptionError, "Repeat the rows"),
        ({"m": 1}, OptionError, "m= must be"),
    ],
)
def test_what_cannot_be_imputed(options, error, message):
    frame = simulated().assign(
        empty=np.nan, id=range(300), name=lambda f: "p" + f.id.astype(str), v=1.0
    )
    with pytest.raises(error, match=message):
        impute(with_gaps(frame, ["x", "v"]), "y ~ x", **options)


def test_imputed_values_follow_their_cluster():
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(30), 10)
    level = random.normal(size=30)[site]
    whole = pd.DataFrame(
        {"site": site, "x": level + 0.3 * random.normal(size=300), "y": np.arange(300) % 2}
    )
    whole["kind"] = np.where(level > 0, "urban", "rural")
    gaps = random.random(300) < 0.3
    frame = whole.assign(x=whole.x.mask(gaps), kind=whole.kind.mask(gaps))
    for formula, options in (
        ("y ~ x + kind + (1 | site)", {}),
        ("y ~ x + kind", {"cluster": "site"}),
    ):
        completed = impute(frame, formula, m=2, **options)
        assert np.corrcoef(completed[0].x[gaps], whole.x[gaps])[0, 1] > 0.8
        assert (completed[0].kind == whole.kind)[gaps].mean() > 0.9
    assert "in the rest of each site" in logit(formula, completed, **options).fit().methods_text()
    with pytest.warns(InferenceWarning, match="without regard to the clusters of site"):
        logit(formula, impute(frame, formula, m=2), **options).fit()
