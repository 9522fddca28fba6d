"""The bootstrap and cross-validation, against rms and against refitting by hand."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from support import BIRTHWT, close, dataset, quietly, reference_cases, simulated

import glmlogit
from glmlogit import InferenceWarning, NotDefinedError, OptionError
from glmlogit.data.resampling import Resampler, held_out_shares
from glmlogit.estimators.elastic_net import ElasticNet
from glmlogit.evaluation import refitting

FIGURES = ["apparent", "optimism", "estimate", "conf_low", "conf_high", "resamples", "separated"]


def draws(result, count, seed=0):
    resampler = Resampler.of(result._fit.dataset, "")
    return np.array(list(islice(resampler.bootstrap(np.random.default_rng(seed)), count)))


def test_birthwt_against_rms():
    expect = next(c for c in reference_cases("performance.json") if c["name"] == "validation")[
        "expect"
    ]
    table = glmlogit.logit(BIRTHWT, dataset("birthwt")).fit().validate(2000)
    # Each is about three Monte Carlo standard errors of the difference.
    for name, tolerance in {"auc": 0.003, "calibration_slope": 0.015, "brier": 0.0012}.items():
        close(table.loc[name, "estimate"], expect[name], 0, tolerance)
    assert (table["resamples"] == 2000).all() and table["separated"].all()


@pytest.mark.parametrize(
    ("model", "formula", "options", "fit"),
    [
        ("logit", "y ~ x + g", {"offset": "z"}, lambda model: model.fit()),
        ("logit", "y ~ x + g", {"cluster": "site"}, lambda model: model.fit()),
        ("logit", "y ~ x + g", {}, lambda model: model.fit("firth", flic=True)),
        (
            "logit",
            "y ~ x + g",
            {},
            lambda model: model.fit_regularized(0.02, l1_ratio=1, tol=1e-10),
        ),
        ("mnlogit", "grade ~ x + g", {}, lambda model: model.fit()),
        ("mnlogit", "grade ~ x + g", {}, lambda model: model.fit_regularized(C=0.1, tol=1e-10)),
        ("ologit", "grade ~ x + g", {}, lambda model: model.fit()),
    ],
)
def test_bootstrap_is_refitting_by_hand(model, formula, options, fit):
    frame, gaps = simulated(1), []
    result = fit(getattr(glmlogit, model)(formula, frame, **options))
    table = result.validate(3, seed=7)
    for times in draws(result, 3, seed=7):
        sample = frame.loc[frame.index.repeat(np.rint(times).astype(int))]
        with quietly():
            refit = fit(getattr(glmlogit, model)(formula, sample, **options))
        gaps.append(refit.performance()["estimate"] - refit.performance(frame)["estimate"])
    close(table["optimism"], pd.concat(gaps, axis=1).mean(axis=1)[table.index], 1e-5, 1e-7)
    close(table["estimate"], table["apparent"] - table["optimism"])


def test_leave_one_out_is_refitting_by_hand():
    frame = simulated(2, 40)
    with pytest.warns(InferenceWarning, match="auc is not defined.*fewer folds"):
        table = glmlogit.logit("y ~ x", frame).fit().validate(folds=40)
    risks = [
        glmlogit.logit("y ~ x", frame.drop(k)).fit().predict(frame.loc[[k]]) for k in range(40)
    ]
    close(table.loc["brier", "estimate"], ((pd.concat(risks) - frame.y) ** 2).mean())


@pytest.mark.parametrize("options", [{"bootstrap": 60}, {"folds": 5, "repeats": 3}])
def test_fitting_at_once_changes_nothing(options, monkeypatch):
    frame = dataset("birthwt").iloc[::2].assign(when=lambda frame: 1.7e9 + frame.lwt, twin=1)
    with quietly():
        result = glmlogit.logit(
            "low ~ age + when + twin + ht + C(race) + C(ftv > 3)", frame.query("ftv <= 3")
        ).fit()
        together = result.validate(**options)
        monkeypatch.setattr(refitting, "CELLS", 0)
        close(result.validate(**options)[FIGURES], together[FIGURES], 1e-6, 1e-8)
    assert together["separated"].iloc[0] > 0


def test_seed_decides_the_table():
    result = glmlogit.logit("y ~ x", simulated()).fit()
    for options in ({"bootstrap": 20}, {"folds": 3, "repeats": 2}):
        assert result.validate(**options).equals(result.validate(**options))
        assert not result.validate(**options).equals(result.validate(**options, seed=1))


def test_clusters_are_drawn_whole_within_strata():
    frame = simulated().assign(band=lambda frame: frame.site % 4)
    result = glmlogit.logit(
        "y ~ x", frame, cluster="site", strata="band", sampling_weights="w"
    ).fit()
    for factors in draws(result, 5):
        by_site = pd.Series(factors).groupby(frame.site)
        assert (by_site.nunique() == 1).all()
        close(by_site.first().groupby(np.arange(40) % 4).sum(), 10)


def test_folds_are_stratified_and_hold_each_observation_once():
    frame = dataset("esoph").assign(n=lambda frame: frame.ncases + frame.ncontrols)
    fitted = glmlogit.logit("ncases ~ agegp", frame, trials="n").fit(cov_type="model")._fit
    block = Resampler.of(fitted.dataset, "").block
    held = np.array(list(held_out_shares([block], fitted.dataset.census.totals, 10, 0)))
    close(held.sum(axis=0), 1)
    close((held * block.counts) @ block.response, frame.ncases.sum() / 10)


@pytest.mark.parametrize("options", [{"bootstrap": 1500}, {"folds": 5, "repeats": 400}])
def test_grouping_the_same_people_changes_only_the_draws(options):
    frame = simulated(3).assign(n=1)
    grouped = frame.groupby(["g", "h"], as_index=False)[["y", "n"]].sum()
    singly = glmlogit.logit("y ~ g + h", frame).fit().validate(**options)
    counted = glmlogit.logit("y ~ g + h", grouped, trials="n").fit().validate(**options)
    close(counted["apparent"], singly["apparent"], 1e-8, 1e-10)
    close(counted.loc[["auc", "brier"], "optimism"], singly.loc[["auc", "brier"], "optimism"], 0.15)


def test_separated_resamples_are_counted_exactly():
    frame = simulated(4, 60).assign(rare=lambda frame: 1 * (frame.groupby("y").cumcount() < 2))
    model = glmlogit.logit("y ~ rare", frame)
    drawn = draws(model.fit(), 200)[:, frame.rare == 1] > 0
    events = frame.y[frame.rare == 1].to_numpy() == 1
    classes = drawn[:, events].any(axis=1) * 1 + drawn[:, ~events].any(axis=1)
    separated, lacking = (classes == 1).sum(), (classes == 0).sum()
    assert separated and lacking
    with pytest.warns(InferenceWarning) as caught:
        table = model.fit().validate(200)
    assert f"left out: {lacking} without some level" in str(caught[0].message)
    assert (table.attrs["separated"], table.attrs["used"]) == (separated, 200 - lacking)
    with quietly():
        table = model.fit("firth").validate(200)
    assert (table.attrs["separated"], table.attrs["used"]) == (separated, 200 - lacking)
    assert table["note"].str.contains(f"{separated} of the resamples used were separated").all()


def test_tuning_is_repeated_and_keeps_copies_together(monkeypatch):
    refits, fit = [], ElasticNet.fit
    monkeypatch.setattr(
        ElasticNet, "refit", lambda *given: refits.append(fit(*given)) or refits[-1]
    )
    result = glmlogit.logit("y ~ x + z + g", simulated()).fit_regularized("cv", l1_ratio=1, folds=3)
    result.validate(2)
    assert len({refit.penalty.alpha for refit in refits} | {result.alpha}) == 3
    block = refits[0].dataset.local[1]
    assert block.weights.max() > 1
    assert np.isin(list(held_out_shares([block], np.ones(2), 3, 0)), (0, 1)).all()


def test_a_separated_or_unconverged_fit_is_refused():
    with quietly():
        separated = glmlogit.logit("HG ~ NV + PI + EH", dataset("endometrial")).fit()
        short = glmlogit.logit("y ~ x", simulated()).fit(max_iter=1)
    with pytest.raises(NotDefinedError, match="firth"):
        separated.validate()
    with pytest.raises(NotDefinedError, match="did not converge"):
        short.validate()


@pytest.mark.parametrize(
    "options",
    [
        {"bootstrap": 0},
        {"bootstrap": True},
        {"bootstrap": 10**9},
        {"bootstrap": 5, "folds": 5},
        {"folds": 1},
        {"folds": 301},
        {"folds": 2, "repeats": 0},
        {"repeats": 2},
        {"seed": -1},
    ],
)
def test_bad_options(options):
    with pytest.raises(OptionError):
        glmlogit.logit("y ~ x", simulated()).fit().validate(**options)


def test_cross_validation_does_not_break_ties_against_the_outcome():
    # Every fold ranks smokers first, so there is nothing to overfit. Pooled, the AUC is 0.52.
    table = glmlogit.logit("low ~ smoke", dataset("birthwt")).fit().validate(folds=10, repeats=5)
    close(table.loc["auc", "estimate"], table.loc["auc", "apparent"], atol=0.002)


def test_the_fitted_rows_are_in_sample_however_they_are_passed():
    frame = simulated()
    result = glmlogit.logit("y ~ x + g", frame).fit()
    for data, expected in (
        (frame[::-1], True),
        (frame.assign(x=-frame.x), False),
        (frame[1:], False),
    ):
        assert result.performance(data).attrs["in_sample"] is expected
        assert result.thresholds(data).in_sample.all() == expected


def test_separated_resamples_keep_the_slope_near_its_truth():
    """Left out, they gave a slope about 0.1 too high in these samples."""
    random, misses = np.random.default_rng(0), []

    def patients(rows):
        x = random.normal(size=(rows, 8))
        x[:, 3:] = x[:, 3:] > 1
        y = random.logistic(size=rows) < x[:, :5] @ [0.6, 0.5, 0.4, 0.7, 0.7] - 1.5
        return pd.DataFrame(x).add_prefix("x").assign(y=y)

    new = patients(5000)
    with quietly():
        while len(misses) < 15:
            result = glmlogit.logit("y ~ .", patients(80)).fit()
            if result.separation.kind == "none":
                slopes = [
                    t.estimate["calibration_slope"]
                    for t in (result.validate(30), result.performance(new))
                ]
                misses.append(slopes[0] - slopes[1])
    assert abs(np.mean(misses)) < 0.06
