"""Firth's method in every model and design."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit
from support import ROOT, close, dataset, quietly, simulated

import glmlogit
from glmlogit import clogit, glm, logit, mnlogit, ologit
from glmlogit.engine.firth import Firth

R = json.loads((ROOT / "tests" / "reference" / "remedies.json").read_text())
MODELS = {
    "mnlogit": lambda frame, terms, **more: mnlogit(f"grade ~ {terms}", frame, **more),
    "ologit": lambda frame, terms, **more: ologit(f"grade ~ {terms}", frame, **more),
    "clogit": lambda frame, terms, **more: clogit(f"y ~ {terms}", frame, groups="set", **more),
    "probit": lambda frame, terms, **more: glm(f"y ~ {terms}", frame, "probit", **more),
    "cloglog": lambda frame, terms, **more: glm(f"y ~ {terms}", frame, "cloglog", **more),
}


def separated():
    frame = simulated(1, 120).assign(w=lambda f: 1 + f.set % 2)
    return frame.assign(rare=1 * ((frame.y == 0) & (frame.grade == 0) & (frame.index % 2 == 0)))


@pytest.mark.parametrize("name", MODELS)
def test_the_adjustment_is_the_slope_of_the_penalty(name):
    maximum = MODELS[name](separated(), "x + g", freq_weights="w").fit()._fit.maximum
    objective, at = Firth(maximum.likelihood), maximum.estimate.working * 0.8
    for k, step in enumerate(1e-5 * np.eye(len(at))):
        above, below = (objective.evaluate(at + sign * step, False).value for sign in (1, -1))
        close(objective.evaluate(at, False).score[k], (above - below) / 2e-5, 1e-6, 1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_separated_data_get_finite_estimates_and_limits(name, tmp_path):
    model = MODELS[name](separated(), "x + rare")
    assert 'fit(method="firth")' in str(model.check_separation()).replace("\n", " ")
    result = model.fit("firth")
    assert result.converged and np.isfinite(result.conf_int()).all(axis=None)
    assert (result.coefficients().method == "profile").all() and "Firth" in result.methods_text()
    assert "separation" in str(result.check())
    result.save(tmp_path / "model.json")
    close(glmlogit.load(tmp_path / "model.json").conf_int(), result.conf_int())


def test_multinomial_equals_brmultinom():
    result = mnlogit("race ~ I(lwt / 50) + smoke + I(ptl > 1)", dataset("birthwt")).fit("firth")
    close(result.params, R["multinomial"]["params"], 1e-6)


@pytest.mark.parametrize(("b", "c"), [(7, 0), (12, 5), (1, 0)])
def test_pairs_get_a_half_added(b, c):
    exposed = np.repeat([[1, 0], [0, 1], [1, 1]], [b, c, 4], axis=0).ravel()
    frame = pd.DataFrame(
        {"x": exposed, "y": [1, 0] * (b + c + 4), "set": np.arange(len(exposed)) // 2}
    )
    result = clogit("y ~ x", frame, groups="set").fit("firth")
    close(np.exp(result.params), [(b + 0.5) / (c + 0.5)])
    for limit in result.conf_int().iloc[0]:
        heights = [
            stats.beta.logpdf(expit(at), b + 1.5, c + 1.5) for at in (result.params["x"], limit)
        ]
        close(2 * np.subtract(*heights), stats.chi2.isf(0.05, 1), 1e-5)


def test_ordinal_equals_a_direct_maximum():
    frame = separated()
    result = ologit("grade ~ x + rare", frame).fit("firth")

    def chances(values):
        below = expit(values[2:, None] - frame[["x", "rare"]].to_numpy() @ values[:2])
        return np.diff(below, axis=0, prepend=0, append=1)

    def loss(values):
        slopes = (
            np.array([chances(values + h) - chances(values - h) for h in 1e-5 * np.eye(5)]) / 2e-5
        )
        information = np.einsum("akn,bkn,kn->ab", slopes, slopes, 1 / chances(values))
        return (
            -np.log(chances(values)[frame.grade, frame.index]).sum()
            - np.linalg.slogdet(information)[1] / 2
        )

    found = optimize.minimize(loss, result.params.to_numpy() + 0.1, jac="3-point", tol=1e-6)
    close(result.params, found.x, 1e-4, 1e-4)


def test_corrected_intercepts_reproduce_the_shares_of_the_classes():
    frame = separated()
    result = mnlogit("grade ~ x + rare", frame).fit("firth", flic=True)
    close(result.predict().mean(), frame.grade.value_counts(normalize=True).sort_index(), 1e-7)


@pytest.mark.parametrize(
    "design", [{"cluster": "site"}, {"sampling_weights": "w", "cluster": "site"}]
)
def test_a_robust_error_is_at_least_that_of_independent_rows(design, tmp_path):
    frame = separated().assign(w=3)
    with quietly():
        result, plain = (logit("y ~ x + rare", frame, **own).fit("firth") for own in (design, {}))
    close(result.params, plain.params)
    assert (result.bse >= plain.bse * (1 - 1e-9)).all() and result.bse["rare"] < 1.2 * plain.bse[
        "rare"
    ]
    assert (
        result.coefficients().method == "wald"
    ).all() and "raised where needed" in result.methods_text()
    risks = [one.margins("rare", scale="risk").std_error for one in (result, plain)]
    assert risks[0].iloc[1] > 0.9 * risks[1].iloc[1]
    result.save(tmp_path / "model.json")
    close(glmlogit.load(tmp_path / "model.json").conf_int(), result.conf_int())
