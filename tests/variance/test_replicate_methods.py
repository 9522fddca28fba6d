"""Replicate weights are used only by the method that made them."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard
from support import close, dataset, quietly, simulated

from glmlogit import GlmlogitError, InferenceWarning, logit

ZONES = 15
ROWS = simulated(0, 900).assign(unit=np.arange(900) // 30, zone=np.arange(900) // 60)
UNIT, ZONE = ROWS[["unit"]].to_numpy(), ROWS[["zone"]].to_numpy()
SIGNS = hadamard(16)[1:][ROWS.zone] * (2 * (UNIT % 2) - 1)
FACTORS = {
    "jk1": (np.arange(2 * ZONES) != UNIT) * 2 * ZONES / (2 * ZONES - 1),
    "jk2": np.where(np.arange(ZONES) == ZONE, 2 * (UNIT % 2), 1),
    "jkn": np.where(np.arange(2 * ZONES) // 2 == ZONE, 2 * (np.arange(2 * ZONES) != UNIT), 1),
    "brr": 1 + SIGNS,
    "fay": 1 + 0.7 * SIGNS,
}


def replicated(factors, method, rows=ROWS, **options):
    weights = pd.DataFrame(factors * rows[["z"]].to_numpy()).add_prefix("r")
    design = {"replicate_weights": list(weights), "replicate_method": method}
    return logit("y ~ h", rows.join(weights), sampling_weights="z", **design, **options).fit()


def test_the_paired_jackknife_sums_squares_about_the_whole_sample():
    def slope(weights):
        totals = pd.Series(weights).groupby([ROWS.h, ROWS.y]).sum().unstack()
        return np.diff(np.log(totals[1] / totals[0]))[0]

    slopes = np.array([slope(ROWS.z * column) for column in FACTORS["jk2"].T])
    found = replicated(FACTORS["jk2"], "jk2").coefficients().iloc[1]
    close(found[["std_error", "df"]], [np.linalg.norm(slopes - slope(ROWS.z)), ZONES], 1e-7)


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize(("made", "said"), list(itertools.product(FACTORS, [*FACTORS, "sdr"])))
def test_a_method_gives_the_right_error_or_is_refused(made, said, is_adjusted):
    factors = FACTORS[made] * 1.0
    if is_adjusted:
        # Each replicate is post-stratified to the whole sample's totals.
        totals = pd.DataFrame(factors * ROWS[["z"]].to_numpy()).groupby(ROWS.g).transform("sum")
        factors *= ROWS.groupby("g")[["z"]].transform("sum").to_numpy() / totals.to_numpy()
    scale = {"jkn": {"replicate_scale": 0.5}, "fay": {"fay": 0.3}}.get(made, {})
    expected = replicated(factors, made, **scale).bse
    try:
        close(replicated(factors, said).bse, expected, 0.04)
    except GlmlogitError:
        assert said != made or (is_adjusted and scale)


def drawn(sizes, count, fewer=0):
    """The bootstrap factors of the rows, when each stratum of n units gives n - fewer draws."""
    random = np.random.default_rng(0)
    strata = [random.multinomial(n - fewer, [1 / n] * n, count).T * n / (n - fewer) for n in sizes]
    return np.vstack(strata)[ROWS.unit]


@pytest.mark.parametrize("sizes", [[2] * 15, [3] * 10, [2, 3, 4, 6, 15], [30]])
def test_a_bootstrap_of_all_units_gets_the_multiplier_of_r(sizes):
    # R's bootweights() takes the harmonic mean of the strata's sizes for n.
    factors, n = drawn(sizes, 60), 1 / np.mean(1 / np.array(sizes))
    expected = replicated(factors, "bootstrap", replicate_scale=n / (n - 1) / 59).bse
    close(replicated(factors, "bootstrap").bse, expected)
    weights = pd.DataFrame(factors * ROWS[["z"]].to_numpy()).add_prefix("r")
    design = {"replicate_weights": list(weights), "replicate_method": "bootstrap"}
    cut = dd.from_pandas(ROWS.join(weights), 4)
    close(
        logit("y ~ h", cut, sampling_weights="z", **design)._dataset.sampling.replication.scales,
        n / (n - 1) / 59,
    )


@pytest.mark.parametrize("certain", [0, 450])
@pytest.mark.parametrize("sizes", [[2] * 15, [3] * 10, [30]])
def test_a_rescaled_bootstrap_keeps_its_multiplier(sizes, certain):
    factors = drawn(sizes, 60, 1)
    factors[:certain] = 1
    expected = replicated(factors, "bootstrap", replicate_scale=1 / 59).bse
    close(replicated(factors, "bootstrap").bse, expected)


def test_a_bootstrap_that_hides_its_strata_is_refused_where_they_matter():
    adjusted = drawn([3] * 10, 60) * np.random.default_rng(1).uniform(0.95, 1.05, (900, 60))
    for factors in (adjusted, drawn([2] * 15, 12)):
        with pytest.raises(GlmlogitError, match=r"n / \(\(n - 1\).*replicate_scale"):
            replicated(factors, "bootstrap")
    with pytest.raises(GlmlogitError, match="do not look like"):
        replicated(drawn([4, 4, 4, 6, 6, 6], 60), "brr")


@pytest.mark.parametrize("fay", [0.25, 0.31, 0.4])
def test_fays_coefficient_must_be_the_one_that_the_weights_show(fay):
    with pytest.raises(GlmlogitError, match="coefficient of 0.3,"):
        replicated(FACTORS["fay"], "fay", fay=fay)


@pytest.mark.parametrize("certain", [8, 14])
@pytest.mark.parametrize("said", ["jk1", "jk2", "jkn", "sdr"])
def test_certainty_strata_do_not_hide_a_wrong_method(said, certain):
    factors = np.where(certain > ZONE, 1, FACTORS["brr"])
    with quietly():
        found, expected = (replicated(factors, "brr", replicate_scale=s) for s in (None, 1 / 16))
    close(found.bse, expected.bse)
    with pytest.raises(GlmlogitError, match="do not look like"):
        replicated(factors, said)


def test_the_refusal_names_the_paired_jackknife():
    with pytest.raises(GlmlogitError, match="0.5 times.*'jk2'"):
        replicated(FACTORS["jk2"], "jkn")


@pytest.mark.parametrize("method", ["jk2", "jkn", "brr", "fay"])
def test_degrees_of_freedom_follow_the_subset(method):
    rows = ROWS.assign(kept=ROWS.zone < 4)
    assert replicated(FACTORS[method], method, rows, subset="kept").df_resid == 4


def test_two_way_errors_are_the_sum_less_the_pairs_where_that_is_not_positive_definite():
    schools = dataset("apiclus1").assign(band=lambda d: d.meals // 5)
    schools["pair"] = schools.dnum * 100 + schools.band

    def covariance(cluster):
        model = logit("awards ~ ell + meals + stype", schools, cluster=cluster)
        with quietly():
            return model.fit(cov_type="CR1").cov_params()

    expected = covariance("dnum") + covariance("band") - covariance("pair")
    assert np.linalg.eigvalsh(expected)[0] < 0
    close(covariance(["dnum", "band"]), expected)
    # R's vcovCL gives this.
    close(np.sqrt(expected.loc["ell", "ell"]), 0.013346, 1e-4)


def test_a_negative_two_way_variance_is_named_as_such():
    frame = simulated(2, 200).assign(a=lambda d: d.index % 4, b=lambda d: d.site % 4)
    with pytest.warns(InferenceWarning) as caught:
        logit("y ~ x + z", frame, cluster=["a", "b"]).fit(cov_type="CR1")
    text = " ".join(str(one.message) for one in caught)
    assert "variance is negative" in text and "single cluster" not in text
