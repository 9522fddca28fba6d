"""An analysis that needs more than its imputations knew imputes again, and says so."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import close, quietly, simulated

from glmlogit import InferenceWarning, clogit, glm, impute, logit, mnlogit, ologit

FRAME = simulated().assign(x=lambda f: f.x.mask(f.index % 4 == 0), chosen=lambda f: f.g != "a", n=3)
SETTINGS = {"m": 3, "seed": 5, "cycles": 2}


def again(result):
    return dict(result.summary().facts).get("Imputed again", "").removeprefix("to allow for ")


@pytest.mark.parametrize(
    ("model", "formula", "options", "reason"),
    [
        (logit, "y ~ x * z", {}, "x:z"),
        (logit, "y ~ x + z + g", {}, "g"),
        (logit, "y ~ x + z", {"offset": "w"}, "offset='w'"),
        (logit, "y ~ x + z", {"subset": "chosen"}, "subset='chosen'"),
        (logit, "y ~ x + z", {"freq_weights": "w"}, "freq_weights='w'"),
        (logit, "y ~ x + z", {"sampling_weights": "w"}, "sampling_weights='w'"),
        (logit, "y ~ x + z", {"cluster": "site"}, "the groups of site"),
        (logit, "y ~ x + z + (1 | site)", {}, "the groups of site"),
        (glm, "y ~ x + z", {"link": "probit"}, "this model of the outcome"),
        (clogit, "y ~ x + z", {"groups": "set"}, "this model of the outcome and groups='set'"),
        (ologit, "grade ~ x + z", {"order": [0, 1, 2, 3]}, "this model of the outcome"),
        (logit, "grade ~ x + z", {"trials": "n"}, "trials='n'"),
    ],
)
def test_a_model_gets_what_impute_would_have_given_it(model, formula, options, reason):
    first = impute(FRAME, f"{formula.split()[0]} ~ x + z", **SETTINGS)
    with quietly():
        found = model(formula, first, **options).fit()
        wanted = model(formula, impute(FRAME, formula, **SETTINGS, **options), **options).fit()
    assert found.params.equals(wanted.params) and (again(found), again(wanted)) == (reason, "")
    assert f"imputed again, with the same seed, to allow for {reason}." in found.methods_text()


@pytest.fixture(scope="module")
def frames():
    return impute(FRAME, "y ~ x * z + (1 | site/h)", **SETTINGS)


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (logit, "y ~ z:x + z + x", {"event": 0}),
        (logit, "y ~ x", {"cluster": "site", "correlation": "exchangeable"}),
        (mnlogit, "y ~ x + z", {}),
        (glm, "y ~ g", {"link": "probit"}),
    ],
)
def test_a_smaller_model_or_one_without_gaps_keeps_the_frames(model, formula, options, frames):
    result = model(formula, frames, **options).fit()
    assert result.imputations[0].equals(frames[0]) and not again(result)


def test_the_options_and_the_other_columns_are_kept():
    first = impute(FRAME, "y ~ x + z", **SETTINGS, auxiliary="w", strata="g")
    result = mnlogit("grade ~ x", first).fit()
    wanted = impute(FRAME, "grade ~ x", **SETTINGS, auxiliary=["y", "z", "w"], strata="g")
    assert result.imputations[2].equals(wanted[2]) and again(result) == "the outcome grade"


def test_a_fresh_seed_is_drawn_once():
    frames = impute(FRAME, "y ~ x", m=2, seed=None)
    assert logit("y ~ x + z", frames).fit().params.equals(logit("y ~ x + z", frames).fit().params)


def test_another_cut_off_is_another_term():
    cut = 0
    frames = impute(FRAME, "y ~ I(x > cut)", **SETTINGS)
    assert not again(logit("y ~ I(x > cut)", frames).fit())
    cut += 1
    assert again(logit("y ~ I(x > cut)", frames).fit()) == "I(x > cut)"


def test_a_plain_list_is_taken_as_it_is():
    frames = list(impute(FRAME, "y ~ x", **SETTINGS))
    each = [logit("y ~ x * z", frame).fit().params for frame in frames]
    close(logit("y ~ x * z", frames).fit().params, np.mean(each, axis=0), 1e-7)


def test_changes_to_the_frames_are_never_lost():
    frames = impute(FRAME, "y ~ x + z", **SETTINGS)
    for frame in frames:
        frame["high"], frame["z"] = frame.x > 0, frame.z / 10
    for formula, lacking in (("y ~ x + high", "high"), ("y ~ x * z", "x:z")):
        with pytest.warns(InferenceWarning, match=f"without regard to {lacking},"):
            result = logit(formula, frames).fit()
        assert result.params.equals(logit(formula, list(frames)).fit().params)
    with pytest.warns(InferenceWarning, match="frames were changed"):
        logit("y ~ x + z", frames).fit().nonlinearity_test("x")


def test_a_later_change_to_the_data_changes_nothing():
    frame = FRAME.copy()
    frames, wanted = (impute(one, "y ~ x", **SETTINGS) for one in (frame, FRAME))
    frame.loc[:, "z"] = 0.0
    assert logit("y ~ x + z", frames).fit().params.equals(logit("y ~ x + z", wanted).fit().params)


def sample(log_odds, rows=6000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=rows)})
    frame["a"], frame["b"] = random.integers(0, 2, (2, rows))
    frame["y"] = random.binomial(1, expit(frame.eval(log_odds)))
    gaps = frame.assign(**{name: frame[name].mask(random.random(rows) < 0.5) for name in "xa"})
    formula = "y ~ x + a + b"
    return logit(formula, impute(gaps, formula, m=5)).fit(), logit(formula, frame).fit()


def test_subgroups(tmp_path):
    pooled, _ = sample("1.2 * x * b - 0.5")
    table = pooled.subgroups("x", "b")
    close(np.log(table.to_frame().odds_ratio.dropna().iloc[-2:]), [0, 1.2], 0, 0.17)
    sentence = "imputed again, with the same seed, to allow for x × b."
    assert sentence in " ".join(str(table).split()) and not again(pooled)
    pooled.report(tmp_path / "paper.html", tables=[table], diagnostics=False)
    assert (tmp_path / "paper.html").read_text("utf-8").count("imputed again") == 1


def test_interaction():
    found, wanted = (one.interaction("a", "b") for one in sample("1.5 * a * b - 1"))
    ratios = (np.log(one.to_frame().estimate.iloc[:4].dropna()) for one in (found, wanted))
    close(*ratios, 0, 0.2)
    assert "to allow for a × b." in " ".join(str(found).split())


def test_nonlinearity():
    found, wanted = (one.nonlinearity_test("x") for one in sample("0.4 * x**2 - 0.5"))
    # Half of the information is lost. Imputing a straight line would also halve the curve.
    assert found.statistic * found.df > wanted.statistic / 4 and "imputed again" in found.text


def test_proportional_odds():
    random = np.random.default_rng(0)
    x, latent = random.integers(0, 2, 1500), random.logistic(size=1500)
    frame = pd.DataFrame({"x": x, "y": (latent > -0.5 - x) * 1 + (latent > 0.5 + x)})
    gaps = frame.assign(x=frame.x.mask(random.random(1500) < 0.5))
    tests = [
        ologit("y ~ x", data).fit().proportional_odds_test(method="wald").statistic.iloc[0]
        for data in (impute(gaps, "y ~ x", m=10, order=[0, 1, 2]), gaps)
    ]
    # Imputing under proportional odds would leave a quarter of the complete cases' statistic.
    assert tests[0] > 0.6 * tests[1]


def test_options_that_only_a_fit_needs_are_handed_on():
    frame, design = FRAME.assign(size=60), {"sampling_weights": "w", "cluster": "site"}
    more = {"fpc": "size", "unit": "women", "labels": {"x": "Dose"}, "reference": {"g": "b"}}
    frames = impute(frame, "y ~ x + g", **SETTINGS, **design, **more)
    found, wanted = (logit("y ~ x + g", frames, **design, **own).fit() for own in ({}, more))
    assert str(found.table()) == str(wanted.table())
    assert (logit("y ~ x + g", frames, **design, fpc=None).fit().bse > found.bse).all()
    assert "300 women" in logit("y ~ x", frames).fit().methods_text()


@pytest.mark.parametrize(
    "design",
    [
        {"cluster": "site"},
        {"cluster": "site", "correlation": "exchangeable"},
        {"sampling_weights": "w", "strata": "h", "subset": "kept"},
        {"freq_weights": "w"},
    ],
)
def test_a_model_takes_the_design_of_its_imputations_unless_it_sets_its_own(design):
    frame = simulated().assign(
        x=lambda rows: rows.x.where(rows.z < 4), kept=lambda rows: rows.w < 3
    )
    with quietly():
        done = impute(frame, "y ~ x + z", m=2, **design)
        taken, repeated = (logit("y ~ x + z", done, **own).fit() for own in ({}, design))
        plain = logit("y ~ x + z", done, **dict.fromkeys(design)).fit()
    assert taken.bse.equals(repeated.bse) and not taken.bse.equals(plain.bse)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x * z + g", {}), ("y ~ x + g", {"subset": "late"}), ("y ~ z", {"cluster": "g"})],
)
def test_frames_that_were_never_made_are_read_as_if_they_had_been(formula, options):
    frame = FRAME.assign(g=FRAME.g.mask(FRAME.index % 7 == 1), late=FRAME.index > 20)
    unseen = impute(frame, "y ~ x * z + g", **SETTINGS, **options)
    with quietly():
        found = logit(formula, unseen, **options).fit()
        assert not unseen._run.frames.made
        wanted = logit(formula, list(unseen), **options).fit()
    assert found.params.equals(wanted.params) and found.bse.equals(wanted.bse)


def test_a_change_to_one_frame_reaches_the_fit():
    frames = impute(FRAME, "y ~ x + z", **SETTINGS)
    before = logit("y ~ x + z", frames).fit().params
    frames[-1]["z"] *= 2
    after = logit("y ~ x + z", frames).fit().params
    assert after.equals(logit("y ~ x + z", list(frames)).fit().params) and not after.equals(before)
    assert frames[1:][1] is frames[2]
