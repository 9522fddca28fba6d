"""Judging a model over imputations, against Rubin's rules worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import close, quietly, simulated

from glmlogit import (
    DataError,
    InferenceWarning,
    NotDefinedError,
    from_coefficients,
    load,
    logit,
    mnlogit,
    predictions,
)

FORMULA, M = "y ~ x + z + g", 4
LIMITS = ["estimate", "conf_low", "conf_high"]


def completions(seed):
    """Frames that differ in a third of `x`, and in a few outcomes."""
    frame, frames = simulated(seed), []
    for k in range(M):
        other = simulated(100 * seed + k)
        x, y = frame.x.where(frame.index % 3 > 0, other.x), frame.y.where(frame.index > 19, other.y)
        frames.append(frame.assign(x=x, y=y))
    return frames


OLD, NEW = completions(1), completions(2)
POOLED, PLAIN = logit(FORMULA, OLD).fit(), logit(FORMULA, OLD[0]).fit()


def rubin(values, errors, complete):
    """The mean, its standard error, and Barnard and Rubin's degrees of freedom."""
    between = (1 + 1 / M) * np.var(values, ddof=1)
    total = np.mean(np.square(errors)) + between
    observed = (complete + 1) / (complete + 3) * complete * (1 - between / total)
    return np.mean(values), np.sqrt(total), 1 / ((between / total) ** 2 / (M - 1) + 1 / observed)


def rubins_limits(limits, df=None):
    """Pool rows of an estimate and its limits, which came from t on `df` or the normal."""
    critical = stats.t.isf(0.025, df or np.inf)
    mean, error, df = rubin(limits[:, 0], (limits[:, 2] - limits[:, 0]) / critical, df or 299)
    return mean + stats.t.isf(0.025, df) * error * np.array([0, -1, 1])


SCALES = {
    **dict.fromkeys(["auc", "calibration_slope", "nagelkerke_r2", "tjur_r2"], (np.array, np.array)),
    **dict.fromkeys(["brier", "log_loss", "observed_expected"], (np.log, np.exp)),
    "average_precision": (special.logit, special.expit),
}


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
@pytest.mark.parametrize("is_new", [False, True])
def test_performance_follows_rubins_rules_on_the_scale_of_each_interval(options, is_new):
    pooled = logit(FORMULA, OLD, **options).fit()
    if is_new:
        table, each = pooled.performance(NEW), [pooled.performance(frame) for frame in NEW]
    else:
        table = pooled.performance()
        each = [logit(FORMULA, frame, **options).fit().performance() for frame in OLD]
    for name, (forth, back) in SCALES.items():
        limits = forth(np.array([one.loc[name, LIMITS] for one in each], float))
        close(table.loc[name, LIMITS], back(rubins_limits(limits, 39 if options else None)), 1e-7)
    assert table.attrs["in_sample"] is not is_new
    assert table["note"].str.contains("pooled over 4 imputations").all()


def test_spiegelhalters_test_pools_its_numerator():
    risks = [PLAIN.predict(frame) for frame in NEW]
    sums = [((frame.y - p) * (1 - 2 * p)).sum() for frame, p in zip(NEW, risks, strict=True)]
    errors = [np.sqrt(((1 - 2 * p) ** 2 * p * (1 - p)).sum()) for p in risks]
    mean, error, df = rubin(sums, errors, 299)
    p_value = 2 * stats.t.sf(abs(mean / error), df)
    row = PLAIN.performance(NEW).loc["spiegelhalter_z"]
    close([row.estimate, row.p_value], [mean / error, p_value])
    close(PLAIN.spiegelhalter_test(NEW).p_value, p_value)


def test_a_measure_at_the_end_of_its_range_in_one_frame_is_not_there_on_average():
    frame = pd.DataFrame({"y": [0, 0, 0, 1, 1, 1], "p": [0.1, 0.2, 0.3, 0.6, 0.7, 0.8]})
    frames = [frame, frame.assign(p=[0.1, 0.2, 0.65, 0.6, 0.7, 0.8])]
    with pytest.warns(InferenceWarning, match="separate"):
        table = predictions(frames, outcome="y", risk="p").performance()
    close(table.loc["average_precision", LIMITS], [(1 + 11 / 12) / 2, np.nan, np.nan])


def test_calibration_has_common_edges_and_lott_and_reiters_interval():
    table = PLAIN.calibration_table(NEW, bins=4)
    risks, events = (np.array(v) for v in zip(*((PLAIN.predict(f), f.y) for f in NEW), strict=True))
    assert table["n"].sum() == 300 and (table["low"].to_numpy()[1:] > table["high"][:-1]).all()
    for row in table.itertuples():
        inside = (risks >= row.low) & (risks <= row.high)
        sizes, counts = inside.sum(axis=1), (inside * events).sum(axis=1)
        size, rate = sizes.mean(), counts.sum() / sizes.sum()
        close([row.n, row.events, row.observed], [size, counts.mean(), rate])
        between = (1 + 1 / M) * np.var((counts - rate * sizes) / size, ddof=1)
        increase = between / (rate * (1 - rate) / size)
        critical = stats.t.isf(0.025, (M - 1) * (1 + 1 / increase) ** 2)
        for limit in (row.conf_low, row.conf_high):
            close(
                abs(rate - limit), critical * np.sqrt(limit * (1 - limit) / size * (1 + increase))
            )


def test_thresholds_are_those_of_the_mean_counts():
    counts, at = ["tp", "fp", "fn", "tn"], [0.3, 0.5]
    means = sum(PLAIN.thresholds(frame, at)[counts] for frame in NEW) / M
    table = PLAIN.thresholds(NEW, at)
    close(table[counts], means)
    close(table["precision"], means.tp / (means.tp + means.fp))
    close(table["net_benefit"], (means.tp - means.fp * np.array([3 / 7, 1])) / 300)
    assert PLAIN.best_threshold("youden", NEW) == PLAIN.best_threshold("youden", pd.concat(NEW))


def test_validation_is_within_each_imputation():
    table = POOLED.validate(20)
    each = [logit(FORMULA, frame).fit().validate(20) for frame in OLD]
    estimates = pd.DataFrame([one["estimate"] for one in each])
    # Losses are pooled on the log scale.
    losses = estimates.columns.isin(["brier", "log_loss"])
    means = np.where(losses, stats.gmean(estimates.abs()), estimates.mean())
    close(table["estimate"], means, 1e-6, 1e-8)
    close(table["estimate"] + table["optimism"], POOLED.performance().estimate[table.index])
    widths = [one.conf_high - one.conf_low for one in each]
    assert (table.conf_high - table.conf_low > sum(widths) / M).all()
    assert table.attrs["used"] == 80


def test_the_auc_test_pools_the_difference():
    other = logit("y ~ z + h", OLD).fit()
    each = [POOLED.auc_test(other, frame) for frame in NEW]
    found = POOLED.auc_test(other, NEW)
    wanted = rubins_limits(np.array([[t.difference, t.conf_low, t.conf_high] for t in each]))
    close([found.difference, found.conf_low, found.conf_high], wanted)
    close(found.auc, POOLED.performance(NEW).loc["auc", "estimate"])
    scored = predictions([f.assign(p=other.predict(f)) for f in NEW], outcome="y", risk="p")
    close(POOLED.auc_test(scored, NEW).z, found.z)
    with pytest.raises(DataError, match="3 imputations|other 3"):
        POOLED.auc_test(logit("y ~ h", OLD[:3]).fit())
    with pytest.raises(NotDefinedError, match="nested"):
        POOLED.auc_test(logit("y ~ x", OLD).fit())


def test_recalibration_is_the_mean_of_those_in_each_frame():
    updated = POOLED.recalibrate(NEW)
    close(updated.params, sum(POOLED.recalibrate(frame).params for frame in NEW) / M)
    table = updated.performance()
    close(table.loc["calibration_slope", "estimate"], 1)
    assert table.attrs["in_sample"] and "4 imputations" in updated.methods_text()


def test_a_shrunk_pooled_fit_has_the_validated_slope_and_margins():
    slope = POOLED.validate(20).loc["calibration_slope", "estimate"]
    shrunk = POOLED.shrink(bootstrap=20)
    close(shrunk.params[1:], slope * POOLED.params[1:])

    def intercept(frame):
        linear = shrunk.predict(frame, scale="logit") - shrunk.params["Intercept"]
        return optimize.brentq(lambda a: (special.expit(a + linear) - frame.y).sum(), -9, 9)

    close(shrunk.params["Intercept"], np.mean([intercept(frame) for frame in OLD]), 1e-7)
    risks = [[shrunk.predict(f.assign(g=level)).mean() for level in "abc"] for f in OLD]
    close(
        shrunk.margins("g", scale="risk")["estimate"],
        special.expit(special.logit(risks).mean(axis=0)),
    )
    assert shrunk.validate(5).attrs["used"] == 20


def lines(axes):
    return np.concatenate([np.unique(line.get_xydata().round(9), axis=0) for line in axes.lines])


SAME = {
    "performance": lambda r: r.performance()["estimate"],
    "calibration": lambda r: r.calibration_table(),
    "thresholds": lambda r: r.thresholds().drop(columns="in_sample"),
    "bootstrap": lambda r: r.validate(10)["estimate"],
    "folds": lambda r: r.validate(folds=3)["estimate"],
    "shrink": lambda r: r.shrink(bootstrap=10).params,
    "Hosmer-Lemeshow": lambda r: r.hosmer_lemeshow().p_value,
    **{
        name: lambda r, name=name: lines(getattr(r.plot, name)())
        for name in ("roc", "precision_recall", "decision_curve")
    },
    "smooth curve": lambda r: r.plot.calibration().lines[1].get_xydata(),
}


@pytest.mark.parametrize("name", SAME)
def test_identical_frames_give_the_figures_of_one(name):
    close(SAME[name](logit(FORMULA, [OLD[0]] * 3).fit()), SAME[name](PLAIN), 1e-6, 1e-8)


def test_the_band_of_the_smooth_curve_grows_with_the_differences_between_frames():
    def width(frames):
        (band, *_) = PLAIN.plot.calibration(frames).collections
        x, y = band.get_paths()[0].vertices.T
        return np.ptp(y[x == x[np.abs(x - 0.5).argmin()]])

    assert width([NEW[0], NEW[0].assign(y=NEW[0].y.where(NEW[0].index > 99, 1))]) > 2 * width(
        NEW[0]
    )


def test_any_model_takes_imputed_frames(tmp_path):
    wanted = POOLED.performance(NEW)[LIMITS]
    POOLED.save(tmp_path / "model.json")
    close(load(tmp_path / "model.json").performance(NEW)[LIMITS], wanted)
    close(from_coefficients(FORMULA, POOLED.params, NEW).performance()[LIMITS], wanted)
    scored = [frame.assign(p=POOLED.predict(frame)) for frame in NEW]
    close(predictions(scored, outcome="y", risk="p").performance()[LIMITS], wanted, 1e-7)
    several = mnlogit("grade ~ x", OLD).fit()
    close(several.calibration_table(NEW).groupby("outcome")["n"].sum(), [300] * 4)
    POOLED.report(tmp_path / "paper.html", data=NEW, bootstrap=5, diagnostics=False)
    text = (tmp_path / "paper.html").read_text(encoding="utf-8")
    assert "20 bootstrap samples from 4 imputations" in text and "in each imputation" in text


def test_frames_must_be_completions_of_the_same_rows_and_warn_once():
    with pytest.raises(DataError, match="differ in their rows"):
        PLAIN.performance([NEW[0], NEW[1][:200]])
    with pytest.warns(InferenceWarning, match="Left out") as caught:
        PLAIN.performance([frame.assign(z=frame.z.mask(frame.index < 5)) for frame in NEW])
    assert len(caught) == 1
    with quietly(), pytest.raises(DataError, match="from 0 to 1"):
        predictions([NEW[0].assign(p=0.3), NEW[0].assign(p=30)], outcome="y", risk="p")
