"""The intervals of performance, against numerical derivatives of each measure's definition."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from scipy.special import expit
from support import close, simulated
from textbook import LIMITS, interval, linearised, logistic_fit

from glmlogit import logit, mnlogit, ologit, predictions

DESIGNS = {
    "independent": {},
    "clusters": {"cluster": "site"},
    "weights": {"sampling_weights": "w"},
    "survey": {"sampling_weights": "w", "strata": "stratum", "cluster": "site"},
}


def judged_rows(rows=160):
    """Two sets of risks, with ties, that are too low and too extreme, in sites that differ."""
    random, site = np.random.default_rng(3), np.arange(rows) % 12
    linear = random.normal(-0.5, 1.2, rows)
    y = random.binomial(1, expit(0.4 + 0.8 * linear + random.normal(size=12)[site]))
    risks = expit([linear, linear / 2 + random.normal(size=rows)])
    p, q = ((50 * risks).round() / 50).clip(0.02, 0.98)
    w = random.uniform(1, 6, rows)
    return pd.DataFrame({"y": y, "p": p, "q": q, "w": w, "site": site, "stratum": site % 3})


FRAME = judged_rows()
Y, P, Q = FRAME[["y", "p", "q"]].to_numpy().T


def judged(design, risk="p"):
    return predictions(FRAME, outcome="y", risk=risk, **DESIGNS[design])


def concordance(classes, scores, weights):
    pairs = classes[:, None] > classes
    agreeing = pairs * (1 + np.sign(scores[:, None] - scores)) / 2
    return (weights @ agreeing @ weights) / (weights @ pairs @ weights)


def measures(weights):
    """Return each measure on the scale of its interval."""
    mean, flagged = partial(np.average, weights=weights), P[:, None] <= P
    loss = -mean(Y * np.log(P) + (1 - Y) * np.log(1 - P))
    null = stats.entropy([mean(Y), 1 - mean(Y)])
    precision = (flagged @ (weights * Y)) / (flagged @ weights)
    line = np.column_stack([np.ones(len(P)), special.logit(P)])
    return {
        "auc": concordance(Y, P, weights),
        "average_precision": special.logit(mean(precision * Y) / mean(Y)),
        "brier": np.log(mean((Y - P) ** 2)),
        "log_loss": np.log(loss),
        "calibration_intercept": logistic_fit(line[:, :1], Y, weights, line[:, 1])[0],
        "calibration_slope": logistic_fit(line, Y, weights)[1],
        "observed_expected": np.log(mean(Y) / mean(P)),
        "mcfadden_r2": 1 - loss / null,
        "nagelkerke_r2": (1 - np.exp(2 * (loss - null))) / (1 - np.exp(-2 * null)),
        "tjur_r2": mean(P * Y) / mean(Y) - mean(P * (1 - Y)) / mean(1 - Y),
    }


@pytest.mark.parametrize("design", ["independent", "clusters", "survey"])
def test_each_measure_has_the_delta_methods_interval_on_its_own_scale(design):
    values, covariance, df = linearised(
        lambda weights: np.array([*measures(weights).values()]), FRAME, **DESIGNS[design]
    )
    limits = interval(values, np.sqrt(covariance.diagonal()), df, 0.1)
    expected = pd.DataFrame(limits, list(measures(np.ones(len(Y)))))
    logged = ["brier", "log_loss", "observed_expected"]
    expected.loc[logged] = np.exp(expected.loc[logged])
    expected.loc["average_precision"] = expit(expected.loc["average_precision"])
    if design == "independent":
        # These three then have DeLong's and Wald's intervals, which are compared with R's.
        expected = expected.drop(["auc", "calibration_intercept", "calibration_slope"])
    close(judged(design).performance(alpha=0.1).loc[expected.index, LIMITS], expected, 1e-6)


@pytest.mark.parametrize("model", [mnlogit, ologit])
def test_the_auc_of_several_classes_has_the_delta_methods_interval(model):
    result, new = model("grade ~ x + z", simulated(1)).fit(), simulated(2, 60)
    risks, grade = result.predict(new).to_numpy(), new.grade.to_numpy()

    def auc(weights):
        if model is ologit:
            return np.array([concordance(grade, 1 - risks[:, 0], weights)])
        return np.mean([[concordance(grade == k, risks[:, k], weights)] for k in range(4)], axis=0)

    (value,), ((variance,),), _ = linearised(auc, new)
    close(result.performance(new).loc["auc", LIMITS], interval(value, np.sqrt(variance)), 1e-6)


def lowess_matrix(weights):
    """Return what each outcome counts for in a local line through the nearest two thirds."""
    distances, share = P - P[:, None], (2 * len(P) // 3) / len(P)
    reach = np.abs(distances)
    held = (reach[:, None] <= reach[:, :, None]) @ weights / weights.sum()
    radii = np.where(held > share - 1e-12, reach, np.inf).min(axis=1, keepdims=True)
    kernels = weights * (1 - (reach / radii).clip(0, 1) ** 3) ** 3
    lines = np.stack([np.ones_like(distances), distances], axis=1)
    weighted = lines * kernels[:, None]
    return np.linalg.solve(weighted @ lines.mT, weighted)[:, 0]


@pytest.mark.parametrize("design", ["independent", "clusters", "survey"])
def test_the_ici_has_the_mean_standard_error_of_its_curve(design):
    weights = FRAME.w.to_numpy() if design == "survey" else np.ones(len(Y))
    smoother, shares = lowess_matrix(weights), weights / weights.sum()
    curve = smoother @ Y
    rates = curve.clip(0.5 / len(P), 1 - 0.5 / len(P))
    error = shares @ np.sqrt(smoother**2 @ (rates * (1 - rates)))
    # The design effect is that of the mean residual.
    (mean,), ((variance,),), df = linearised(
        lambda own: np.array([np.average(Y - P, weights=own)]), FRAME, **DESIGNS[design]
    )
    error *= np.sqrt(variance / (shares**2 @ (Y - P - mean) ** 2))
    limits = interval(shares @ np.abs(curve - P), error, df, 0.5)
    assert limits[0] > 0
    close(judged(design).performance(alpha=0.5).loc["ici", LIMITS], limits, 1e-6)


def test_clusters_that_balance_each_other_do_not_narrow_the_ici():
    ranks = np.argsort(np.argsort(Y - P))
    frame = FRAME.assign(site=ranks % 8)
    plain, clustered = (
        predictions(frame, outcome="y", risk="p", **design).performance().loc["ici"]
        for design in ({}, {"cluster": "site"})
    )
    close(
        (clustered.conf_high - clustered.estimate) / stats.t.isf(0.025, 7),
        (plain.conf_high - plain.estimate) / stats.norm.isf(0.025),
    )


@pytest.mark.parametrize("design", ["clusters", "survey"])
def test_spiegelhalters_test_under_a_design_is_a_t_test_of_his_terms(design):
    (mean,), ((variance,),), df = linearised(
        lambda weights: np.array([np.average((Y - P) * (1 - 2 * P), weights=weights)]),
        FRAME,
        **DESIGNS[design],
    )
    test, statistic = judged(design).spiegelhalter_test(), mean**2 / variance
    close(
        [test.statistic, test.df_denominator, test.p_value],
        [statistic, df, stats.f.sf(statistic, 1, df)],
        1e-6,
    )


@pytest.mark.parametrize("design", ["clusters", "survey"])
def test_two_aucs_under_a_design_are_compared_on_its_degrees_of_freedom(design):
    (difference,), ((variance,),), df = linearised(
        lambda weights: np.array([concordance(Y, P, weights) - concordance(Y, Q, weights)]),
        FRAME,
        **DESIGNS[design],
    )
    test = judged(design).auc_test(judged(design, "q"), alpha=0.1)
    close([test.conf_low, test.conf_high], interval(difference, np.sqrt(variance), df, 0.1), 1e-6)
    close(test.p_value, stats.f.sf(difference**2 / variance, 1, df), 1e-6)


def score_interval(rate, size, alpha):
    """Return the rates that the score test just rejects, which are Wilson's limits."""

    def excess(truth):
        return size * (rate - truth) ** 2 - stats.chi2.isf(alpha, 1) * truth * (1 - truth)

    return [optimize.brentq(excess, rate, end) for end in (0, 1)]


@pytest.mark.parametrize("design", ["clusters", "weights", "survey"])
def test_a_bin_has_wilsons_interval_at_the_smaller_of_two_effective_sizes(design):
    """One is Kish's, and the other Korn and Graubard's (1998)."""
    table = judged(design).calibration_table(bins=5, alpha=0.1)
    members = np.arange(len(table))[:, None] == np.searchsorted(table.high + 1e-9, P)
    rates, covariance, df = linearised(
        lambda weights: members @ (weights * Y) / (members @ weights), FRAME, **DESIGNS[design]
    )
    weights = np.ones(len(Y)) if design == "clusters" else FRAME.w.to_numpy()
    kish = (members @ weights) ** 2 / (members @ weights**2)
    widening = stats.t.isf(0.05, df) / stats.norm.isf(0.05)
    by_design = rates * (1 - rates) / covariance.diagonal() / widening**2
    assert (kish < by_design).any() and (by_design < kish).any()
    sizes = np.minimum(kish, by_design)
    close(
        table[LIMITS], [score_interval(*one, 0.1) for one in zip(rates, sizes, strict=True)], 1e-6
    )


def test_two_ways_of_clustering_add_their_variances_less_that_of_the_pairs():
    frame = FRAME.assign(year=np.arange(len(Y)) // 32, pair=lambda f: 12 * f.year + f.site)
    (value, first, _), (_, second, df), (_, pairs, _) = (
        linearised(
            lambda weights: np.log([np.average((Y - P) ** 2, weights=weights)]), frame, cluster=way
        )
        for way in ("site", "year", "pair")
    )
    table = predictions(frame, outcome="y", risk="p", cluster=["site", "year"]).performance()
    limits = interval(value.item(), np.sqrt(first + second - pairs).item(), df)
    close(table.loc["brier", LIMITS], np.exp(limits), 1e-6)


@pytest.mark.parametrize("method", [{"bootstrap": 1}, {"folds": 4}])
def test_validation_adds_two_thirds_of_the_optimism_to_the_apparent_error(method):
    result = logit("y ~ x + z + g", simulated()).fit()
    table = result.validate(alpha=0.2, **method)
    apparent = result.performance(alpha=0.2).loc[table.index, ["estimate", *LIMITS]]
    close(table.estimate, apparent.estimate - table.optimism)
    raised = np.sqrt(max(table.estimate["brier"] / table.apparent["brier"], 1))
    for name, (value, low, high) in apparent.iterrows():
        estimate, added = table.estimate[name], table.optimism[name] * 2 / 3 * stats.norm.isf(0.1)
        if name in ("brier", "log_loss"):
            margin = np.hypot(raised * value * np.log(high / value), added) / estimate
            close(table.loc[name, LIMITS], estimate * np.exp([-margin, margin]))
        else:
            close(
                table.loc[name, LIMITS],
                estimate + np.hypot(raised * (value - low), added) * np.r_[-1, 1],
            )
