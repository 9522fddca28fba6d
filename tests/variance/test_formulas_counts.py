"""The errors of counts, in a model whose only parameter is their common log-odds."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close, quietly
from textbook import interval

from glmlogit import logit


def around_a_half(misses):
    """Counts of 100 that miss 50 by these amounts, in both directions."""
    return pd.DataFrame({"y": 50 + np.r_[misses, np.negative(misses)], "n": 100})


def test_a_default_error_is_never_below_that_of_independent_people():
    """The large rows are overdispersed, and those that alone inform x fit exactly."""
    sizes = np.r_[[400] * 10, [10] * 30]
    events = np.r_[200 + 60 * np.resize([1, -1], 10), np.resize([5, 5, 5, 4, 6], 30)]
    frame = pd.DataFrame({"y": events, "n": sizes, "x": sizes == 10})
    with quietly():
        model = logit("y ~ 0 + C(x)", frame, trials="n")
        default, robust, binomial = (
            model.fit(cov_type=kind).bse for kind in (None, "HC3", "model")
        )
    assert robust.iloc[1] < 0.5 * binomial.iloc[1]
    close(default, np.maximum(robust, binomial), 1e-7)


def test_a_robust_interval_is_on_t_with_the_rows_less_the_parameters():
    frame = around_a_half([2, 5, 9, 14])
    result = logit("y ~ 1", frame, trials="n").fit(cov_type="HC1")
    close(result.conf_int(), [interval(0, stats.sem(frame.y) / 25, 7)])


@pytest.mark.parametrize(
    ("misses", "level", "is_below"),
    [
        ([8, 7, 5, 3, 1], 0.2, False),
        ([8, 7, 5, 4, 2], 0.2, True),
        ([10, 9, 7, 4, 4], 0.01, False),
        ([10, 9, 7, 4, 5], 0.01, True),
    ],
)
def test_the_default_is_quasi_binomial_at_twenty_percent_and_warns_at_one(misses, level, is_below):
    frame = around_a_half(misses)
    pearson = ((frame.y - 50) ** 2).sum() / 25
    p_value = stats.chi2.sf(pearson, 9)
    assert 0.7 < p_value / level < 1.3 and (p_value < level) == is_below
    with warnings.catch_warnings(record=True, action="always") as heard:
        result = logit("y ~ 1", frame, trials="n").fit()
    assert bool(heard) == (p_value < 0.01)
    if not heard:
        close(result.aic, 2 - 2 * stats.binom.logpmf(frame.y, 100, 0.5).sum())
    dispersion, df = (pearson / 9, 9) if p_value < 0.2 else (1, np.inf)
    close(result.conf_int(), [interval(0, np.sqrt(dispersion / 250), df)])
