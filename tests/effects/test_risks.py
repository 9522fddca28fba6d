"""A trial's main result and attributable fractions, against closed forms and stacked equations."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from stacking import error_of, solved
from support import close, dataset, people, quietly, simulated

import glmlogit
from glmlogit import NotDefinedError, OptionError, clogit, logit

ROWS = simulated(1, 600).assign(arm=lambda f: 1 * (f.h == "q"))
DESIGN = np.c_[np.ones(600), ROWS.arm, ROWS.x, ROWS.arm * ROWS.x]
Z = 1.959963984540054


def measures(table):
    return table.to_frame().set_index("measure")


def error(row):
    return (row.conf_high - row.conf_low) / (2 * Z)


def test_an_unadjusted_trial_has_the_textbooks_numbers():
    found = measures(
        logit("y ~ arm", people("arm", [(0, 60, 200), (1, 30, 200)])).fit().risks("arm")
    )
    assert found.loc["risk", ["events", "n"]].to_numpy().tolist() == [[60, 200], [30, 200]]
    close(found["estimate"], [0.3, 0.15, -0.15, 0.5, 30 * 140 / (170 * 60), 1 / 0.15])
    variances = {
        "risk_difference": (0.3 * 0.7 + 0.15 * 0.85) / 200,
        "risk_ratio": 1 / 60 + 1 / 30 - 2 / 200,
        "odds_ratio": 1 / 60 + 1 / 140 + 1 / 30 + 1 / 170,
    }
    for name, variance in variances.items():
        limits = found.loc[name, ["conf_low", "conf_high"]].astype(float)
        close(error(np.log(limits) if "ratio" in name else limits) ** 2, variance * 400 / 399, 1e-7)


@pytest.mark.parametrize("cluster", [None, "site"])
def test_errors_are_those_of_the_stacked_equations(cluster):
    def equations(values):
        beta, untreated, treated = values[:4], *values[4:]
        risks = expit(beta[0] + beta[2] * ROWS.x), expit(beta[:2].sum() + beta[2:].sum() * ROWS.x)
        scores = DESIGN.T * (ROWS.y.to_numpy() - expit(DESIGN @ beta))
        return np.vstack([scores, risks[0] - untreated, risks[1] - treated])

    root, covariance = solved(equations, np.zeros(6), clusters=cluster and ROWS.site.to_numpy())
    result = logit("y ~ arm * x", ROWS, cluster=cluster).fit(cov_type="CR1" if cluster else None)
    row = measures(result.risks("arm")).loc["risk_difference"]
    close(
        [row.estimate, error(row)],
        [root[5] - root[4], error_of(covariance, np.array([-1, 1]))],
        1e-6,
    )


def test_errors_are_those_of_ye_and_others_under_a_wrong_model():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=20_000), "arm": random.binomial(1, 0.3, 20_000)})
    frame["y"] = random.binomial(1, expit(2 * frame.x * (1 - 2 * frame.arm) + frame.x**2 - 1))
    result = logit("y ~ arm + x", frame).fit()
    gap = result.predict(frame.assign(arm=1)) - result.predict(frame.assign(arm=0))
    residuals, variance = frame.y - result.predict(), gap.var()
    for arm, sign in ((0, -1), (1, 1)):
        own = frame.arm == arm
        variance += residuals[own].var() / own.mean() + 2 * sign * residuals[own].cov(gap[own])
    row = measures(result.risks("arm")).loc["risk_difference"]
    close(error(row), np.sqrt(variance / len(frame)), 2e-3)


def test_the_number_needed_to_treat_passes_through_infinity():
    """Altman's (1998) example has a difference of 10%, with limits of -5% and 25%."""
    result = logit("y ~ arm", people("arm", [(0, 34, 85), (1, 25, 83)])).fit()
    found = measures(result.risks("arm"))
    low, high = found.loc["risk_difference", ["conf_low", "conf_high"]]
    close(found.loc["nnt", ["conf_low", "conf_high"]], [-1 / low, -1 / high])
    near, far = f"{-1 / low:.1f}", f"{1 / high:.1f}"
    assert f"NNTB 10.1 (NNTB {near} to ∞ to NNTH {far})" in str(
        result.risks("arm", benefit="fewer")
    )
    assert f"NNTH 10.1 (NNTH {near} to ∞ to NNTB {far})" in str(result.risks("arm", benefit="more"))
    assert f"10.1 ({near} to ∞ to {far} for one more)" in str(result.risks("arm"))
    assert "for one fewer)" in str(result.risks("arm", versus=1))


def test_tallies_and_counts_give_what_their_people_do():
    tally = ROWS.groupby(["arm", "g", "y"]).size().reset_index(name="n")
    counts = ROWS.groupby(["arm", "g"]).y.agg(y="sum", n="size").reset_index()
    results = [
        logit("y ~ arm + g", frame, **options).fit()
        for frame, options in (
            (ROWS, {}),
            (tally, {"freq_weights": "n"}),
            (counts, {"trials": "n"}),
        )
    ]
    for analysis in (lambda r: r.risks("arm").to_frame(), lambda r: r.attributable_fraction("g")):
        first, *others = (analysis(one)[["estimate", "conf_low", "conf_high"]] for one in results)
        for other in others:
            close(other, first, 1e-7)


@pytest.mark.parametrize(
    ("terms", "data", "options"),
    [
        ("", ROWS, {"sampling_weights": "w", "cluster": "site"}),
        ("", ROWS, {"cluster": "site", "correlation": "exchangeable"}),
        ("+ (1 | site)", ROWS, {}),
        ("", [ROWS.assign(x=ROWS.x.mask(ROWS.index % 5 == 0, k)) for k in (-1, 0, 1)], {}),
    ],
    ids=["survey", "GEE", "random", "imputed"],
)
def test_every_design_has_the_risks_of_margins(terms, data, options):
    result = logit(f"y ~ g + x {terms}", data, **options).fit()
    found, margins = measures(result.risks("g")), result.margins("g")
    close(found.loc["risk", "estimate"], result.margins("g", scale="risk")["estimate"])
    close(found.loc["risk_difference", "estimate"], margins["estimate"])
    close(error(found.loc["risk_difference"]), error(margins), 0.03)


@quietly()
def test_four_centres_give_the_difference_the_p_value_of_the_odds_ratio():
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"site": np.arange(600) // 150, "arm": np.arange(600) % 2})
    frame["y"] = random.binomial(
        1, expit(0.6 * frame.arm + np.array([-3, -2, -1, 0.5])[frame.site])
    )
    result = logit("y ~ arm + (1 | site)", frame).fit()
    close(result.risks("arm").to_frame()["p_value"].dropna(), [result.pvalues["arm"]] * 3, 1e-6)


def test_counts_leave_out_imputed_outcomes():
    frame = ROWS.assign(y=ROWS.y.mask(ROWS.index % 7 == 0))
    table = logit("y ~ arm + x", glmlogit.impute(frame, "y ~ arm + x", m=2)).fit().risks("arm")
    observed = frame.groupby("arm").y.agg(["sum", "count", "mean"])
    close(measures(table).loc["risk", ["events", "n", "observed"]], observed)
    assert "model-based" not in str(table)


def test_an_arm_without_events_is_marked_and_firth_gives_it_limits():
    model = logit("y ~ arm", people("arm", [(0, 8, 40), (1, 0, 40)]))
    with quietly():
        table = model.fit().risks("arm")
    assert "†" in str(table) and measures(table).loc["nnt", ["conf_low", "conf_high"]].isna().all()
    assert measures(model.fit("firth").risks("arm"))["conf_high"].notna().all()


def test_a_cohorts_fraction_is_that_of_the_stacked_equations():
    def equations(values):
        beta, risks = values[:4], expit(DESIGN @ values[:4])
        without = expit(beta[0] + beta[2] * ROWS.x)
        return np.vstack(
            [DESIGN.T * (ROWS.y.to_numpy() - risks), (1 - values[4]) * risks - without]
        )

    root, covariance = solved(equations, np.zeros(5))
    row = logit("y ~ arm * x", ROWS).fit().attributable_fraction("arm").iloc[0]
    close([row.estimate, row.std_error], [root[4], np.sqrt(covariance[4, 4])], 1e-6)
    close(np.log((1 - row.conf_low) / (1 - row.estimate)), Z * row.std_error / (1 - row.estimate))


def test_a_two_by_two_table_has_the_fractions_of_levin_and_of_walter():
    a, b, c, d = 60, 140, 40, 360
    result = logit("y ~ x", people("x", [(1, a, a + b), (0, c, c + d)])).fit()
    close(result.attributable_fraction("x").estimate, [1 - 0.1 / (100 / 600)])
    close(result.attributable_fraction("x", among=1).estimate, [1 - 0.1 / 0.3])
    row = result.attributable_fraction("x", case_control=True).iloc[0]
    close(row.estimate, 1 - c * (b + d) / (d * (a + c)))
    walter = a / (c * (a + c)) + b / (d * (b + d))
    close((row.std_error / (1 - row.estimate)) ** 2, walter * 600 / 599, 1e-7)


def test_matched_pairs_have_the_case_based_fraction():
    """With n10 and n01 discordant pairs it is the exposed share of cases times 1 - n01 / n10."""
    kinds = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [20, 45, 15, 70], axis=0)
    frame = pd.DataFrame({"x": kinds.ravel(), "case": [1, 0] * 150, "pair": np.arange(300) // 2})
    row = clogit("case ~ x", frame, groups="pair").fit().attributable_fraction("x").iloc[0]

    def equations(values):
        gap = kinds[:, 0] - kinds[:, 1]
        return np.array(
            [gap * expit(-values[0] * gap), 1 - np.exp(-values[0] * kinds[:, 0]) - values[1]]
        )

    close(row.estimate, 65 / 150 * (1 - 15 / 45))
    close(row.std_error, np.sqrt(solved(equations, np.zeros(2))[1][1, 1]), 1e-6)


def test_refusals():
    result = logit("y ~ arm + x", ROWS).fit()
    with pytest.raises(OptionError, match=r"C\(x\)"):
        result.risks("x")
    with pytest.raises(OptionError, match="versus="):
        result.attributable_fraction("x")
    matched = clogit("case ~ spontaneous", dataset("infert"), groups="stratum").fit()
    with pytest.raises(NotDefinedError, match="no risks"):
        matched.risks("spontaneous")
