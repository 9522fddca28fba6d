"""The errors of counts, in a model whose only parameter is their common log-odds."""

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


def test_a_robust_interval_is_on_t_with_the_rows_less_the_parameters():
    frame = around_a_half([2, 5, 9, 14])
    result = logit("y ~ 1", frame, trials="n").fit(cov_type="HC1")
    close(result.conf_int(), [interval(0, stats.sem(frame.y) / 25, 7)])


@pytest.mark.parametrize(("last", "overdispersed"), [(4, False), (5, True)])
def test_the_default_is_quasi_binomial_once_pearsons_test_rejects_at_one_percent(
    last, overdispersed
):
    frame = around_a_half([10, 9, 7, 4, last])
    pearson = ((frame.y - 50) ** 2).sum() / 25
    p_value = stats.chi2.sf(pearson, 9)
    assert 0.007 < p_value < 0.013 and (p_value < 0.01) == overdispersed
    with quietly():
        result = logit("y ~ 1", frame, trials="n").fit()
    dispersion, df = (pearson / 9, 9) if overdispersed else (1, np.inf)
    close(result.conf_int(), [interval(0, np.sqrt(dispersion / 250), df)])
