"""Many small fits at once reach the maximum of each, and prove it."""

import numpy as np
import pytest
from scipy.special import expit

from glmlogit.engine.batch import fit_many


@pytest.mark.parametrize("count", [2, 12])
def test_fits_of_the_same_columns_solve_their_score_equations(count):
    random = np.random.default_rng(0)
    columns, tallies = random.normal(size=(3, 80)), random.poisson(1, (2, count, 80)) * 1.0
    estimates, proven = fit_many(columns, tallies, np.zeros(3))
    scores = (tallies[1] - tallies.sum(axis=0) * expit(estimates @ columns)) @ columns.T
    assert proven.all() and np.abs(scores).max() < 1e-9
