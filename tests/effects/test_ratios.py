"""Ratios of coefficients and effective doses, against MASS and against Fieller's definition."""

import json

import numpy as np
import pandas as pd
import pytest
from support import BIRTHWT, ROOT, close, dataset, quietly, simulated

import glmlogit
from glmlogit import NotDefinedError, OptionError, glm, logit

R = json.loads((ROOT / "tests" / "reference" / "effects.json").read_text())
WORMS = pd.DataFrame(R["worms"]).assign(n=20)
BIRTHS = logit(BIRTHWT, dataset("birthwt")).fit()
LIMITS = ["conf_low", "conf_high"]


def assay(terms="sex + log(dose)", link="logit"):
    return glm(f"dead ~ {terms}", WORMS, link, trials="n").fit(cov_type="model")


@pytest.mark.parametrize(
    "options", [{}, {"sampling_weights": "w", "cluster": "site"}], ids=["plain", "survey"]
)
def test_a_wald_test_just_rejects_each_of_fiellers_limits(options):
    result = logit("y ~ x + z", simulated(), **options).fit()
    row = result.estimate("z / x").iloc[0]
    close(row.estimate, result.params["z"] / result.params["x"])
    close(row.p_value, result.pvalues["z"])
    for limit in row[LIMITS]:
        close(result.wald_test(f"z = {limit!r} * x".replace("np.float64", "")).p_value, 0.05, 1e-6)


def test_a_denominator_that_may_be_zero_leaves_the_limits_unbounded():
    row = BIRTHS.estimate("smoke / age").iloc[0]
    assert row[LIMITS].tolist() == [-np.inf, np.inf]
    for end in row.note.split(" from ")[1].removesuffix(" are ruled out").split(" to "):
        close(BIRTHS.wald_test(f"smoke = {end} * age").p_value, 0.05, 1e-2)


def test_ratios_as_people_write_them():
    a, b, c = BIRTHS.params[["smoke", "lwt", "ht"]]
    written = {
        "-smoke / lwt": -a / b,
        "smoke / 2": a / 2,
        "-(smoke / lwt)": -a / b,
        "60 * (smoke / lwt)": 60 * a / b,
        "smoke / lwt * 60": 60 * a / b,
        "(smoke + ht) / (1 - lwt)": (a + c) / (1 - b),
        "-1 / lwt": -1 / b,
    }
    close(BIRTHS.estimate(list(written))["estimate"], list(written.values()))
    for text in ("ht + smoke / lwt", "smoke / lwt / ht", "C(race) / lwt", "smoke / 0"):
        with pytest.raises(OptionError, match="Cannot read"):
            BIRTHS.estimate(text)


def test_a_ratio_with_an_infinite_coefficient_has_no_interval():
    with quietly():
        row = logit("HG ~ NV + EH", dataset("endometrial")).fit().estimate("EH / NV").iloc[0]
    assert row[LIMITS].isna().all() and "separated" in row.note


@pytest.mark.parametrize("link", R["doses"])
def test_doses_equal_those_of_mass(link):
    found = assay(link=link).effective_dose("dose", [0.5, 0.9], by="sex")
    close(np.log(found["estimate"]), R["doses"][link]["log_dose"], 1e-6)
    close(found["std_error"] / found["estimate"], R["doses"][link]["std_error"], 1e-5)


@pytest.mark.parametrize(
    "form",
    ["dose", "np.log10(dose)", "log(dose + 1)", "sqrt(dose)", "I(-log(dose))", "scale(dose)"],
)
def test_the_risk_at_a_dose_and_the_band_at_its_limits_are_the_risk_asked_for(form):
    result = assay(f"sex * {form}")
    row = result.effective_dose("dose", 0.6, at={"sex": "M"}).iloc[0]
    doses = pd.DataFrame({"dose": row[["estimate", *LIMITS]].astype(float), "sex": "M"})
    band = result.predict_interval(doses)[["estimate", "conf_high", "conf_low"]]
    close(np.diagonal(band), [0.6] * 3, 1e-8)


def test_relative_potency():
    parallel = assay()
    found = parallel.effective_dose("dose", by="sex")[["potency", "potency_low", "potency_high"]]
    ratio = parallel.estimate("sex[T.M] / log(dose)")[["estimate", *LIMITS]]
    close(found.iloc[1], np.exp(ratio.iloc[0]))
    # Separate lines are independent, so the variances of their log doses add.
    found = assay("sex * log(dose)").effective_dose("dose", 0.9, by="sex")
    error = np.hypot(*(found["std_error"] / found["estimate"]))
    close(found["potency"].iloc[1], np.divide(*found["estimate"]))
    close(np.log(found["potency_high"] / found["potency"]).iloc[1], 1.959964 * error, 1e-6)


def test_a_saved_model_gives_the_same_doses(tmp_path):
    assay().save(path := tmp_path / "model.json")
    first, second = (r.effective_dose("dose", by="sex") for r in (assay(), glmlogit.load(path)))
    close(first[["estimate", *LIMITS]], second[["estimate", *LIMITS]])


@pytest.mark.parametrize(
    "terms", ["dose + I(dose**2)", "I((dose - 8)**2)", "C(dose)", "rcs(dose, 3)"]
)
def test_a_dose_that_has_no_inverse_is_refused(terms):
    with pytest.raises(NotDefinedError, match="rises or falls"):
        assay(terms).effective_dose("dose")


def test_the_effect_plot_shows_the_observed_proportions():
    axes = assay().plot.effect("dose", by="sex", observed=True)
    marks = [line.get_xydata() for line in axes.lines if line.get_linestyle() == "None"]
    expected = WORMS.sort_values(["sex", "dose"])
    close(np.vstack(marks), np.c_[expected.dose, expected.dead / 20])
    (line,) = (
        one for one in BIRTHS.plot.effect("lwt", observed=True).lines if one.get_marker() == "o"
    )
    assert len(line.get_xdata()) == 10
