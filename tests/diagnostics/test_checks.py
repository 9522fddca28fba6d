"""Each check finds what was planted, and a sound model gets an all-clear."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import chdtrc, expit
from support import close, dataset, quietly, simulated

from glmlogit import clogit, logit, mnlogit, ologit
from glmlogit.diagnostics.nonlinearity import screen_nonlinearity


def findings(model, **options):
    with quietly():
        checks = model.fit(**options).check()
    assert all(finding.evidence and finding.remedy for finding in checks)
    return {finding.check: finding.evidence for finding in checks}


@pytest.mark.parametrize(
    "build",
    [
        lambda frame: logit("y ~ x + z + g", frame),
        lambda frame: logit("y ~ x * h + z + I(z**2)", frame, cluster="site"),
        lambda frame: mnlogit("grade ~ x + g", frame),
        lambda frame: ologit("grade ~ x + z + g", frame, sampling_weights="w"),
        lambda frame: clogit("y ~ x + z + g", frame, groups="set"),
    ],
)
def test_a_sound_model_gets_one_line(build):
    checks = build(simulated(0, 1000)).fit().check()
    assert checks.ok and checks.to_frame().empty
    assert str(checks).startswith("All clear") and "\n" not in str(checks)
    assert set(checks.to_frame(passed=True)["status"]) == {"ok"}


def test_separation_is_a_problem_that_firth_turns_into_a_caution():
    model = logit("HG ~ NV + PI + EH", dataset("endometrial"))
    with quietly():
        first = model.fit().check().to_frame().iloc[0]
    assert (first["check"], first["status"]) == ("separation", "problem")
    assert "13 rows with NV = 1" in first["evidence"] and "firth" in first["remedy"]
    assert set(model.fit(method="firth").check().to_frame()["status"]) == {"caution"}


@pytest.mark.parametrize("count", [1, 2])
def test_an_estimate_that_hangs_on_a_row_or_two_names_them(count):
    frame = dataset("endometrial").rename(index=lambda k: f"p{k}")
    flipped = frame.index[frame.NV == 1][:count]
    frame.loc[flipped, "HG"] = 0
    evidence = findings(logit("HG ~ NV + PI + EH", frame))["near-separation"]
    assert "NV would have no finite estimate" in evidence
    assert all(repr(label) in evidence for label in flipped)


def test_near_separation_along_a_number():
    frame = pd.DataFrame({"x": np.arange(200.0), "y": (np.arange(200) >= 100) * 1})
    frame.loc[95, "y"] = 1
    assert "row 95" in findings(logit("y ~ x", frame))["near-separation"]


@pytest.mark.parametrize(("events", "hangs"), [(2, True), (3, False)])
def test_counts_are_checked_as_the_single_rows_would_be(events, hangs):
    counts = pd.DataFrame({"a": [0, 1], "events": [40, events], "n": [100, 50]})
    single = pd.DataFrame(
        {"a": [0, 0, 1, 1], "y": [1, 0, 1, 0], "w": [40, 60, events, 50 - events]}
    )
    found = [
        findings(logit("events ~ a", counts, trials="n")),
        findings(logit("y ~ a", single, freq_weights="w")),
        findings(logit("y ~ a", single.loc[single.index.repeat(single.w)])),
    ]
    assert found[0].keys() == found[1].keys() == found[2].keys()
    assert ("near-separation" in found[0]) == hangs
    assert f"a = 1 has {events} events in 50" in found[0]["sparse cells"]


def test_wald_and_profile_disagree_on_a_rare_event():
    counts = pd.DataFrame({"a": [0, 1], "events": [40, 1], "n": [100, 50]})
    model = logit("events ~ a", counts, trials="n")
    low, high = np.exp(model.fit().conf_int(method="profile").loc["a"])
    assert f"against {low:.4g} to {high:.4g}" in findings(model)["Wald and profile"]


def test_near_separation_in_matched_sets():
    exposed = [1, 0] * 15 + [0, 1] + [1, 1] * 10
    frame = pd.DataFrame({"x": exposed, "y": [1, 0] * 26, "pair": np.arange(52) // 2 + 100})
    assert "group 115" in findings(clogit("y ~ x", frame, groups="pair"))["near-separation"]


def test_events_per_parameter():
    found = findings(logit("low ~ age + lwt + C(race) + smoke + ht + ui", dataset("birthwt")))
    assert list(found) == ["events per parameter"]
    assert "8.4 events per parameter" in found["events per parameter"]


def test_collinearity_and_aliasing():
    frame = simulated(0, 1000).assign(twin=lambda f: f.x + f.w / 20, copy=lambda f: 2 * f.z)
    found = findings(logit("y ~ x + twin + z + copy", frame))
    assert "twin" in found["collinearity"] and " z " not in found["collinearity"]
    assert "copy is collinear with z" in found["aliasing"]


@pytest.mark.parametrize(
    ("model", "response"), [(logit, "y"), (ologit, "grade"), (mnlogit, "grade")]
)
def test_a_wild_value_is_influential(model, response):
    frame = simulated(0, 500)
    frame.loc[7, ["x", response]] = 60, 0
    assert "without row 7" in findings(model(f"{response} ~ x + z", frame))["influential rows"]


def test_a_bend_is_found_until_it_is_modelled():
    frame = simulated(0, 1000)
    frame["y"] = (np.random.default_rng(1).random(1000) < expit(frame.x**2 - 1)) * 1
    evidence = findings(logit("y ~ x + z", frame))["non-linearity"]
    assert "in x (" in evidence and "z (" not in evidence
    assert "non-linearity" in findings(logit("y ~ center(x) + z", frame))
    assert "non-linearity" not in findings(logit("y ~ x + I(x**2) + z", frame))


@pytest.mark.parametrize("model", [logit, ologit, mnlogit, partial(clogit, groups="set")])
def test_the_screen_for_large_fits_is_the_score_test_of_a_model_with_hinges(model):
    frame = simulated(0, 500)
    if model in (ologit, mnlogit):
        frame["y"] = frame.grade
    result = model("y ~ x + z + g", frame).fit()
    low, high = np.quantile(frame.z[result.predict().index], [1 / 3, 2 / 3])
    hinges = frame.assign(a=(frame.z - low).clip(0), b=(frame.z - high).clip(0))
    larger = model("y ~ x + z + g + a + b", hinges).fit()._fit
    null = result.params.reindex(larger.layout.index, fill_value=0)
    working = np.linalg.solve(larger.estimate.coordinates.transform, null)
    _, _, score, information = larger.maximum.likelihood.evaluate(working, True)
    exact = chdtrc(len(null) - len(result.params), score @ np.linalg.solve(information, score))
    close(screen_nonlinearity(result._fit, ["x", "z"])["z"], exact, 1e-7)


def test_a_large_fit_still_has_its_bend_found(monkeypatch):
    monkeypatch.setattr("glmlogit.diagnostics.checks.MOST_WORK", 1)
    frame = simulated(0, 1000).assign(bent=lambda f: np.exp(2 * f.x))
    assert "in bent (" in findings(logit("y ~ z + bent", frame))["non-linearity"]


def test_odds_that_are_not_proportional():
    frame = simulated(0, 1500)
    spread = np.random.default_rng(2).logistic(size=1500) * np.where(frame.h == "p", 1, 3)
    frame["grade"] = np.digitize(spread, [-1, 1])
    assert "for h (" in findings(ologit("grade ~ h + z", frame))["proportional odds"]


def test_rows_lost_leave_out_those_outside_the_subset():
    frame = simulated(0, 1000).assign(kept=lambda f: f.index < 500)
    assert "rows lost" not in findings(logit("y ~ x", frame, subset="kept"))
    frame.loc[:199, "x"] = np.nan
    assert "200 of 500 rows (40%)" in findings(logit("y ~ x", frame, subset="kept"))["rows lost"]


def test_what_could_not_be_checked_is_said():
    model = logit("y ~ x + z", simulated())
    with quietly():
        stopped = model.fit(max_iter=1).check()
    assert [finding.check for finding in stopped] == ["convergence"]
    for checks in (stopped, model.fit_regularized(alpha=0.05).check()):
        assert "Not checked for this fit" in str(checks)
        assert checks.to_frame(passed=True).set_index("check").status["collinearity"] == "skipped"


def test_labels_stay_text_in_a_notebook():
    frame = simulated()
    frame.loc[:2, "g"] = "<b>"
    with quietly():
        html = logit("y ~ g", frame).fit().check()._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html


def test_levels_that_are_only_counted_leave_no_gap_in_the_explanation():
    level = np.arange(8).repeat(4)
    frame = pd.DataFrame({"f": [f"L{k}" for k in level], "x": np.tile([-2, -1, 1, 2], 8)})
    frame["y"] = np.isin(level, [1, 2]) & (frame.x > 0)
    text = str(logit("y ~ f + x", frame).check_separation())
    assert text.count("rows with f = ") == 3 and "; likewise in 3 more groups" in text
    assert "; ;" not in text
