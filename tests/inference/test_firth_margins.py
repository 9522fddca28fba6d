"""After Firth's method, a risk difference or ratio is tested through its coefficient."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import quietly, simulated

from glmlogit import logit, ologit


def arms(events, sizes):
    outcomes = [np.arange(size) < count for count, size in zip(events, sizes, strict=True)]
    return pd.DataFrame({"treated": np.repeat([1, 0], sizes), "y": 1 * np.concatenate(outcomes)})


@pytest.mark.parametrize("options", [{}, {"flic": False}, {"cov_type": "HC0"}])
def test_every_measure_of_an_arm_without_events_has_one_p_value(options):
    result = logit("y ~ treated", arms([0, 20], [15, 100])).fit("firth", **options)
    tables = [
        result.risks("treated").to_frame(),
        *(result.margins("treated", scale=scale) for scale in ("difference", "ratio")),
        result.table(scale="risk_difference").to_frame(),
    ]
    p_values = pd.concat([table.p_value for table in tables]).dropna()
    assert p_values.to_numpy() == pytest.approx(result.pvalues["treated"], rel=1e-6)


def test_the_classes_at_the_ends_of_an_ordinal_outcome_share_the_test_too():
    frame = simulated(rows=40).assign(grade=lambda d: d.y + (d.z > d.z.median()))
    result = ologit("grade ~ x", frame).fit("firth")
    assert result.margins("x").p_value.iloc[[0, -1]].tolist() == pytest.approx(
        [result.pvalues["x"]] * 2, rel=1e-6
    )


def test_the_risk_difference_keeps_its_level_in_a_small_arm():
    # The delta method rejects 8% of these tables, which are listed with their probabilities.
    rejected = total = 0
    for events in itertools.product(range(7), range(17, 34, 4)):
        with quietly():
            margin = logit("y ~ treated", arms(events, [8, 100])).fit("firth").margins("treated")
        chance = stats.binom.pmf(events, [8, 100], 0.25).prod()
        rejected += chance * (margin.conf_low.item() * margin.conf_high.item() > 0)
        total += chance
    assert 0.01 < rejected / total < 0.05


@pytest.mark.parametrize(("events", "sizes"), [([4, 1], [5, 100]), ([1, 19], [20, 20])])
def test_a_risk_difference_stays_within_its_possible_values(events, sizes):
    result = logit("y ~ treated", arms(events, sizes)).fit("firth")
    risks = result.risks("treated").to_frame().query("measure == 'risk_difference'")
    for table in (
        risks,
        result.margins("treated"),
        result.table(scale="risk_difference").to_frame(),
    ):
        assert table[["conf_low", "conf_high"]].abs().max(axis=None) == 1


def test_a_long_profile_does_not_make_a_risk_difference_meaningless():
    margin = logit("y ~ treated", arms([2, 0], [10, 200])).fit("firth").margins("treated")
    exact = stats.binomtest(2, 10).proportion_ci()
    # Stretched without a bound, this limit would pass 1.
    assert exact.high < margin.conf_high.item() < 0.9


def test_a_table_says_whose_test_it_shows():
    table = logit("y ~ treated", arms([3, 20], [15, 100])).fit("firth").table(scale="risk_ratio")
    notes = " ".join(table.notes)
    assert "penalised likelihood-ratio test takes the place" in notes
    assert "Wald" not in notes
