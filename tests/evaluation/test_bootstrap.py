"""bootstrap(): its resamples against refits by hand, and its errors against textbook formulas."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close, dataset, quietly, simulated

import glmlogit
from glmlogit import (
    InferenceWarning,
    NotDefinedError,
    OptionError,
    clogit,
    from_coefficients,
    logit,
    ologit,
)
from glmlogit.data.bootstrap import resampling_of
from glmlogit.data.resampling import Resampler, held_out_shares
from glmlogit.evaluation.bootstrap import percentile_limits

FRAME = simulated(1, 200).assign(
    site=lambda f: f.set // 2,
    stratum=lambda f: f.site % 5,
    lone=lambda f: f.stratum.mask(f.site == 0, 9),
    year=lambda f: f.index % 7,
    population=6,
    kept=lambda f: f.site % 3 > 0,
    n=lambda f: f.w + 1,
    events=lambda f: f.y * f.w,
    times=lambda f: f.set % 3 + 1,
)
LIMITS = ["conf_low", "conf_high"]


def params(result):
    return result.params


def refits(result, count=3):
    """The results that the function is given, after the first, which is the fit itself."""
    seen = []
    with quietly():
        result.bootstrap(lambda fit: seen.append(fit) or 0, count)
    return seen[1:]


def rows_of(refit):
    """The frame that a refit stands for, with a new id for each further copy of a site or a set."""
    index = refit._fit.dataset.local[0].index
    frame = FRAME.loc[index].assign(copy=pd.Series(0, index).groupby(level=0).cumcount().to_numpy())
    return frame.assign(site=frame.site + 100 * frame["copy"], set=frame.set + 100 * frame["copy"])


FITS = {
    "rows": lambda d: logit("y ~ x + g", d, offset="z", subset="kept").fit(cov_type="HC3"),
    "Firth": lambda d: logit("y ~ x", d).fit("firth", flic=True),
    "ordinal": lambda d: ologit("grade ~ x", d).fit(),
    "clusters": lambda d: logit("events ~ x", d, cluster="site", trials="n").fit(),
    "sets": lambda d: clogit("y ~ x", d, groups="set").fit(),
    "sets in clusters": lambda d: clogit("y ~ x", d, groups="set", cluster="site").fit(),
    "overdispersed": lambda d: logit("events ~ x", d, trials="n").fit(cov_type="quasi"),
    "mixed": lambda d: logit("y ~ x + (1 | site)", d).fit(),
    "GEE": lambda d: logit("y ~ x", d, cluster="site", correlation="exchangeable").fit(),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_resample_is_the_fit_of_a_frame_with_its_rows(kind):
    with quietly():
        for refit in refits(FITS[kind](FRAME)):
            frame = rows_of(refit)
            by_hand = FITS[kind](frame)
            assert frame["copy"].max() > 0 and refit.nobs == by_hand.nobs
            close(refit.params, by_hand.params, 1e-5)
            close(refit.bse, by_hand.bse, 1e-5)
            if kind in ("clusters", "mixed", "GEE"):
                assert frame.groupby("site").size().tolist() == [10] * 20


def test_a_penalty_is_tuned_again_with_the_copies_of_a_row_in_one_fold():
    result = logit("y ~ x + z + g", FRAME).fit_regularized("cv", l1_ratio=1, folds=3)
    first, second = refits(result, 2)
    assert len({result.alpha, first.alpha, second.alpha}) == 3
    rows, block = first._fit.dataset.local
    for held in held_out_shares([block], np.ones(2), 3, 0):
        assert pd.Series(held).groupby(rows.index).nunique().max() == 1
    by_hand = logit("y ~ x + z + g", rows_of(first)).fit_regularized(first.alpha, l1_ratio=1)
    close(first.params, by_hand.params, 1e-4, 1e-6)


def total_variance(result, count=1500):
    """The variance of the weighted total of centred outcomes, without the cost of any refit."""
    dataset, random = result._fit.dataset, np.random.default_rng(0)
    resampling, rate = resampling_of(dataset, "", counts_are_units=False), result.predict().iloc[0]
    blocks = (resampling.resample(k, random).local[1] for k in range(resampling.count(count)))
    totals = [block.weighted(block.response - rate).sum() for block in blocks]
    return resampling.variances(pd.DataFrame(totals))[0], rate


SURVEY = {"sampling_weights": "z", "cluster": "site", "strata": "stratum"}


@pytest.mark.parametrize(
    "options",
    [
        SURVEY,
        SURVEY | {"fpc": "population"},
        SURVEY | {"subset": "kept"},
        SURVEY | {"strata": "site", "cluster": "set"},
        SURVEY | {"strata": "lone", "lonely": "center"},
        {"sampling_weights": "z", "freq_weights": "w"},
        {"freq_weights": "w"},
        {"trials": "n", "freq_weights": "w"},
    ],
    ids=["strata", "fpc", "domain", "two units", "lonely", "weights", "frequencies", "trials"],
)
def test_the_variance_of_a_total_is_that_of_the_design(options):
    frame = FRAME.assign(z=FRAME.z * np.where(FRAME.site == 0, 5, 1))
    frame["y"] = frame.y.mask(frame.site == 0, 1)
    with quietly():
        result = logit("y ~ 1", frame, **options).fit(
            cov_type="model" * ("trials" in options) or None
        )
    variance, rate = total_variance(result)
    information = result._fit.dataset.census.totals.sum() * rate * (1 - rate)
    # The error of a variance from 1,500 resamples is under 4%.
    close(variance, (result.bse.iloc[0] * information) ** 2, 0.12)


def test_two_ways_of_clustering_add_up():
    frame = FRAME.assign(y=(1.2 * (FRAME.site % 2) + 0.1 * (FRAME.year % 2) + FRAME.x > 0.7) * 1)
    with quietly():
        result = logit("y ~ 1", frame, cluster=["site", "year"]).fit(cov_type="CR1")
    variance, rate = total_variance(result, 2400)
    close(variance, (result.bse.iloc[0] * 200 * rate * (1 - rate)) ** 2, 0.15)
    assert result.bootstrap(params, 30)["df"].iloc[0] == 6


def test_replicate_weights_give_the_fits_own_intervals():
    weights = {f"r{k}": FRAME.z * (FRAME.site != k) * 20 / 19 for k in range(20)}
    design = {"sampling_weights": "z", "replicate_weights": [*weights], "replicate_method": "jk1"}
    result = logit("y ~ x + g", FRAME.assign(**weights), **design).fit()
    columns = ["estimate", "std_error", *LIMITS, "df"]
    close(result.bootstrap(params)[columns], result.coefficients()[columns], 1e-6)
    with pytest.raises(OptionError, match="Drop n="):
        result.bootstrap(params, 50)


def test_the_limits_are_bias_corrected_percentiles_widened_for_few_units():
    with quietly():
        result, seen = logit("y ~ x", FRAME, cluster="site").fit(cov_type="CR1"), []
    row = result.bootstrap(lambda fit: seen.append(fit.params["x"]) or seen[-1], 300, alpha=0.1)
    estimate, *values = seen
    bias, critical = stats.norm.ppf(np.mean(np.less(values, estimate))), stats.t.isf(0.05, 19)
    levels = stats.norm.cdf(2 * bias + np.sqrt(20 / 19) * critical * np.array([-1, 1]))
    ranks = np.array([np.floor(301 * levels[0]), np.ceil(301 * levels[1])], int)
    close(row[LIMITS].iloc[0], np.sort(values)[ranks - 1])
    close(row["std_error"], np.std(values, ddof=1) * np.sqrt(20 / 19))


def test_limits_beyond_the_resamples_are_those_of_a_normal_tail():
    values = stats.norm.ppf(np.arange(1, 200) / 200, 3, 2)
    close(percentile_limits(values, 0, 4), [-5, 11], 0, 0.4)
    close(percentile_limits(values, 0.25, 1), [2, 6], 0, 0.04)


def test_a_quantity_that_few_clusters_inform_has_few_degrees_of_freedom():
    with quietly():
        result = logit("y ~ x + few", FRAME.assign(few=FRAME.site < 6), cluster="site").fit()
        table = result.bootstrap(lambda fit: np.exp(fit.params / 10), 60)
    close(table["df"], result.coefficients()["df"], 0.1)


def test_imputations_share_the_resamples_and_are_pooled():
    frames = [
        FRAME.assign(x=FRAME.x.where(FRAME.index % 3 > 0, np.roll(FRAME.x, k))) for k in (0, 1, 2)
    ]
    seen = []
    table = (
        logit("y ~ x", frames).fit().bootstrap(lambda f: seen.append(f.params["x"]) or seen[-1], 90)
    )
    estimates, values = np.hsplit(np.reshape(seen, (3, 31)), [1])
    total = values.var(axis=1, ddof=1).mean() * 200 / 199 + 4 / 3 * estimates.var(ddof=1)
    close(table[["estimate", "std_error", "resamples"]].iloc[0], [estimates.mean(), total**0.5, 90])
    assert table["df"].iloc[0] < 30 and "3 imputations" in table["note"].iloc[0]
    given = from_coefficients("y ~ x", {"Intercept": 0, "x": 1}, frames)
    risks = given.bootstrap(lambda fit: fit.predict().mean(), 6)
    close(risks["estimate"], np.mean([given.predict(frame) for frame in frames]))


def test_the_seed_decides_the_table():
    result = logit("y ~ x", FRAME).fit()
    table = result.bootstrap(params, 20)
    assert table.equals(result.bootstrap(params, 20)) and table.index.equals(result.params.index)
    assert not table.equals(result.bootstrap(params, 20, seed=1))


def test_failures_are_counted_and_many_leave_no_interval():
    result, calls = logit("y ~ x", FRAME).fit(), iter(range(101))

    def fragile(fit):
        call = next(calls)
        slope = fit.params["x"] / (0 if call == 7 else 1) if call != 9 else {}["x"]
        return {"seldom": slope, "often": np.nan if call % 10 == 3 else fit.params["x"]}

    with pytest.warns(InferenceWarning, match="1 where the function raised KeyError"):
        table = result.bootstrap(fragile, 100)
    assert table["failed"].tolist() == [1, 11] and table["resamples"].tolist() == [99, 89]
    assert table[LIMITS].isna().to_numpy().tolist() == [[False, False], [True, True]]
    assert "infinite in 1 " in table["note"]["seldom"] and "too many" in table["note"]["often"]


def test_a_strongly_biased_estimate_is_called_so():
    result = logit("y ~ C(year) * h", FRAME).fit()
    with pytest.warns(InferenceWarning, match="strongly biased"):
        result.bootstrap(lambda fit: fit.predict().var(), 150)


def test_a_resample_without_the_reference_level_fails():
    rare = FRAME.groupby("y").head(1).index
    result = logit("y ~ g", FRAME.assign(g=FRAME.g.mask(FRAME.index.isin(rare), "0"))).fit()
    with pytest.warns(InferenceWarning, match="without some level"):
        assert result.bootstrap(params, 60)[LIMITS].isna().all(axis=None)


def test_what_cannot_be_resampled_is_refused():
    result = logit("y ~ x", FRAME).fit()
    for function in ("params", lambda fit: fit.coefficients(), lambda fit: None, repr):
        with pytest.raises(OptionError, match="function"):
            result.bootstrap(function)
    with pytest.raises(OptionError, match="n="):
        result.bootstrap(params, 1)
    with pytest.warns(InferenceWarning, match="no finite spread"):
        assert result.bootstrap(lambda fit: fit.nobs, 10)[LIMITS].isna().all(axis=None)
    with quietly():
        model = logit("y ~ x + h", FRAME.assign(y=FRAME.y.where(FRAME.h == "p", 1)))
        with pytest.raises(NotDefinedError, match="firth"):
            model.fit().bootstrap(params)
        firth = model.fit("firth")
    with pytest.warns(InferenceWarning, match="separated"):
        firth.bootstrap(params, 20)


@pytest.mark.parametrize("kind", ["mixed", "GEE"])
def test_validation_refits_groups_that_are_drawn_twice_as_two(kind):
    with quietly():
        result, gaps = FITS[kind](FRAME), []
        resampler = Resampler.of(result._fit.dataset, "")
        for times in islice(resampler.bootstrap(np.random.default_rng(0)), 3):
            copies = [
                FRAME[times > k].assign(site=lambda f, k=k: f.site + 100 * k) for k in range(9)
            ]
            refit = FITS[kind](pd.concat(copies))
            gaps.append(refit.performance()["estimate"] - refit.performance(FRAME)["estimate"])
        table = result.validate(3)
    close(table["optimism"], (sum(gaps) / 3)[table.index], 1e-4, 1e-6)


def test_limits_within_the_resamples_follow_a_monotone_change():
    result = glmlogit.logit("type ~ glu + ped", dataset("pima_train")).fit()
    table = result.bootstrap(lambda f: [f.params["ped"], np.exp(f.params["ped"])], n=200, seed=2)
    close(np.exp(table.loc[0, LIMITS]), table.loc[1, LIMITS])
    few = result.bootstrap(lambda f: f.params["ped"], n=20)
    assert "extrapolated" in few["note"].iloc[0]


def test_a_contrast_keeps_the_default_values_of_the_original():
    frame = dataset("pima_train")
    result, median = glmlogit.logit("type ~ glu + bmi", frame).fit(), frame.glu.median()
    default, given = (
        result.bootstrap(lambda f, o=o: f.contrast("glu", at=130, **o).odds_ratio.iloc[0], n=60)
        for o in ({}, {"versus": median})
    )
    close(default[LIMITS], given[LIMITS])


def test_predictions_within_a_group_are_refused():
    frame = dataset("bacteria")
    result = glmlogit.logit("y ~ week + (1 | ID)", frame, event="y").fit()
    with pytest.raises(glmlogit.NotDefinedError, match="average=True"):
        result.bootstrap(lambda f: f.predict(frame[:1]), n=5)
    averaged = result.bootstrap(lambda f: f.predict(frame[:1], average=True), n=20)
    close(averaged.estimate, result.predict(frame[:1], average=True))


def test_shrinkage_leaves_an_offset_out_of_its_factor():
    births = dataset("birthwt").assign(many=100, constant=0.3, shift=lambda f: f.age / 20)

    def factor(**options):
        result = glmlogit.logit("low ~ lwt + smoke + ht", births, **options).fit()
        return result.shrink(bootstrap=100).params["smoke"] / result.params["smoke"]

    # With 18,900 people there is nothing to shrink, and the intercept absorbs a constant offset.
    close(factor(offset="shift", freq_weights="many"), 1, 0.02)
    close(factor(offset="constant"), factor(), 1e-6)
