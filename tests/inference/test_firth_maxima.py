"""Firth's objective with several maxima, against scipy's search of it from many starts."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import close

from glmlogit import clogit, example_data, glm, logit, mnlogit, ologit, screen
from glmlogit.engine import starts

CUTOFF = stats.chi2.isf(0.05, 1)


def tails(link, linear):
    """Return the logarithms of the risk, of its complement, and of its derivative."""
    if link == "probit":
        return special.log_ndtr(linear), special.log_ndtr(-linear), stats.norm._logpdf(linear)
    risk, rest = special.log_expit(linear), special.log_expit(-linear)
    return risk, rest, risk + rest


def penalised(coefficients, design, y, link):
    risk, rest, density = tails(link, design @ coefficients)
    information = design.T * np.exp(2 * density - risk - rest) @ design
    return y @ risk + (1 - y) @ rest + np.linalg.slogdet(information)[1] / 2


def highest(objective, centre, held=None, value=0.0):
    """Maximise from starts that are up to five times a centre, with one coefficient held."""
    free = np.delete(centre, [] if held is None else held)
    starts = np.linspace(0.2, 5, 8)[:, None] * free

    def loss(own):
        return -max(objective(own if held is None else np.insert(own, held, value)), -1e9)

    with np.errstate(all="ignore"):
        return max(-optimize.minimize(loss, start).fun for start in starts)


def skewed(seed, rows=40):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.lognormal(size=rows), "b": random.normal(size=rows)})
    linear = 1.5 * (frame.a - 1.2) + frame.b
    return frame.assign(y=1 * (random.random(rows) < special.expit(linear)))


def fitted(seed, link):
    frame = skewed(seed)
    design, y = np.column_stack([np.ones(len(frame)), frame.a, frame.b]), frame.y.to_numpy()
    result = glm("y ~ a + b", frame, link=link).fit("firth")
    return result, lambda coefficients: penalised(coefficients, design, y, link)


@pytest.mark.parametrize(("seed", "link"), [(53, "logit"), (1067, "logit"), (720, "probit")])
def test_the_estimate_is_the_highest_maximum(seed, link):
    result, objective = fitted(seed, link)
    estimate = result.params.to_numpy()
    assert objective(estimate) == pytest.approx(highest(objective, estimate), abs=1e-7)


@pytest.mark.parametrize(("seed", "link"), [(122, "logit"), (200, "probit")])
def test_limits_and_tests_follow_the_highest_maximum_despite_many_events(seed, link):
    result, objective = fitted(seed, link)
    estimate = result.params.to_numpy()
    for held in (0, 2):
        places = [*result.conf_int().iloc[held], 0]
        drops = [
            2 * (objective(estimate) - highest(objective, estimate, held, at)) for at in places
        ]
        assert drops[:2] == pytest.approx([CUTOFF] * 2, rel=1e-4)
        assert stats.chi2.sf(drops[2], 1) == pytest.approx(result.pvalues.iloc[held], rel=1e-3)


def with_outlier(size, rows):
    """One event has a huge `a`. That makes a narrow peak near zero, and the rest a wide one."""
    frame = skewed(1, rows)
    frame.loc[0, ["a", "y"]] = size, 1
    return logit("y ~ a + b", frame).fit("firth"), logit("y ~ a + b", frame[1:]).fit("firth")


@pytest.mark.parametrize("size", [1e3, 1e5, 1e8])
def test_one_outlier_does_not_hold_a_strong_slope_at_zero(size):
    result, without = with_outlier(size, rows=300)
    assert result.params.to_numpy() == pytest.approx(without.params.to_numpy(), rel=1e-6)
    assert result.conf_int().to_numpy() == pytest.approx(without.conf_int().to_numpy(), rel=1e-4)


@pytest.mark.parametrize(("size", "rows"), [(1e3, 40), (1e5, 100)])
def test_an_interval_holds_a_second_maximum_beyond_a_gap(size, rows):
    result, without = with_outlier(size, rows)
    low, high = result.conf_int().loc["a"]
    assert low < 2 / size
    assert high > without.params["a"]


def test_matched_pairs_get_the_results_of_their_differences():
    # A pair's conditional likelihood is that of a logit on its difference, without an intercept.
    frame = skewed(53)
    differences = frame[["a", "b"]].mul(2 * frame.y - 1, axis=0)
    pairs = pd.concat([differences.assign(y=1), differences.assign(y=0) * 0]).reset_index()
    result = clogit("y ~ a + b", pairs, groups="index").fit("firth")
    estimate = result.params.to_numpy()

    def objective(coefficients):
        return penalised(coefficients, differences.to_numpy(), np.ones(len(frame)), "logit")

    assert objective(estimate) == pytest.approx(highest(objective, estimate), abs=1e-7)
    for limit in result.conf_int().loc["b"]:
        drop = 2 * (objective(estimate) - highest(objective, estimate, 1, limit))
        assert drop == pytest.approx(CUTOFF, rel=1e-4)


def test_a_screen_gives_the_estimate_of_a_single_fit():
    frame = skewed(1)
    frame.loc[0, ["a", "y"]] = 30, 1
    single = logit("y ~ b + a", frame).fit("firth").odds_ratios().loc["a"]
    screened = screen("y ~ b", frame, ["a"], method="firth").to_frame().iloc[0]
    for name in ("odds_ratio", "conf_low", "conf_high", "p_value"):
        assert screened[name] == pytest.approx(single[name], rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b + rare", {}),
        ("y ~ a + b", {"cluster": "group", "correlation": "exchangeable"}),
        ("y ~ a + b + rare", {"cluster": "group", "correlation": "exchangeable"}),
        ("y ~ a + b + rare + (1 | group)", {}),
    ],
)
def test_an_outlier_does_not_mislead_separated_or_grouped_fits(formula, options):
    frame = skewed(1, 300).assign(group=np.arange(300) // 5)
    frame["rare"] = (frame.y == 0) & (frame.index % 6 == 1)
    frame.loc[0, ["a", "y"]] = 9999, 1
    result, without = (logit(formula, rows, **options).fit("firth") for rows in (frame, frame[1:]))
    assert result.params["a"] == pytest.approx(without.params["a"], rel=0.01)


def births(rows, column, value):
    frame = example_data("birthwt")
    frame.loc[rows, column] = value
    return frame, np.column_stack([np.ones(len(frame)), frame[["age", "lwt", "smoke"]]])


def test_a_second_maximum_does_not_shorten_the_interval_of_another_predictor():
    frame, design = births(31, "age", 999)
    result = logit("low ~ age + lwt + smoke", frame).fit("firth")
    objective = partial(penalised, design=design, y=frame.low.to_numpy(), link="logit")
    estimate = result.params.to_numpy()
    for limit in result.conf_int().loc["smoke"]:
        drop = 2 * (objective(estimate) - highest(objective, estimate, 3, limit))
        assert drop == pytest.approx(CUTOFF, rel=1e-3)


def test_outliers_that_share_their_leverage_do_not_hide_the_slope_of_the_rest():
    frame, design = births(example_data("birthwt").query("low == 0").index[:5], "lwt", 9999)
    result = logit("low ~ age + lwt + smoke", frame).fit("firth")
    rest = logit("low ~ age + lwt + smoke", frame.query("lwt < 9999")).fit("firth").params
    objective = partial(penalised, design=design, y=frame.low.to_numpy(), link="logit")
    assert 0 < 2 * (objective(result.params.to_numpy()) - objective(rest.to_numpy())) < CUTOFF
    assert result.conf_int().conf_low["lwt"] < rest["lwt"]


@pytest.mark.parametrize("size", [100, 1e3, 1e4])
def test_a_model_too_large_for_random_starts_still_finds_both_maxima(size, monkeypatch):
    searched = with_outlier(size, rows=40)[0].coefficients()
    monkeypatch.setattr(starts, "MOST_WORK", 0)
    close(with_outlier(size, rows=40)[0].coefficients().iloc[:, :6], searched.iloc[:, :6], 1e-3)


def test_sets_with_two_cases_and_more_parameters_than_rows():
    random = np.random.default_rng(0)
    values, sizes = random.normal(size=(63, 7)), np.tile([4, 5], 7)
    frame = pd.DataFrame(values).add_prefix("x").assign(group=np.arange(14).repeat(sizes))
    frame["y"] = frame.groupby("group").cumcount() < 2
    result = clogit(f"y ~ {' + '.join(frame.columns[:7])}", frame, groups="group").fit("firth")

    def objective(coefficients):
        loglik, information = 0, 0
        for rows in np.split(values, sizes.cumsum()[:-1]):
            totals = np.array([first + second for first, second in combinations(rows, 2)])
            chances = special.softmax(totals @ coefficients)
            loglik += np.log(chances[0])
            information += np.cov(totals.T, aweights=chances, ddof=0)
        return loglik + np.linalg.slogdet(information)[1] / 2

    close(result.params, optimize.minimize(lambda own: -objective(own), np.zeros(7)).x, 1e-4, 1e-5)


def graded(seed, rows):
    """Three classes, and one x so large that its class has a probability of exactly 1."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(50, 10, rows), "z": random.normal(size=rows)})
    latent = 0.08 * (frame.x - 50) + frame.z / 2 + random.logistic(size=rows)
    frame["grade"] = np.digitize(latent, [-1, 0.5])
    frame.loc[0, ["x", "grade"]] = 99_999, 2
    return frame


@pytest.mark.parametrize("model", [ologit, mnlogit])
@pytest.mark.parametrize("rows", [40, 60, 100])
def test_an_outlier_whose_probability_rounds_to_one_still_gets_its_search(model, rows):
    first, second = (
        model(f"grade ~ {terms}", graded(rows, rows)).fit("firth").coefficients().sort_index()
        for terms in ("x + z", "z + x")
    )
    close(first.iloc[:, :6], second.iloc[:, :6], 1e-3, 1e-6)
    slopes = first[first.index.get_level_values(-1).isin(["x", "z"])]
    assert (slopes.p_value < 0.999).all()
    assert not ((slopes.p_value > 0.05) & (slopes.conf_low * slopes.conf_high > 0)).any()
