"""The intervals of adjusted risks and of interaction, from their definitions."""

import numpy as np
import pytest
from scipy import linalg, special
from scipy.special import expit
from support import close, simulated
from textbook import LIMITS, derivative, interval, linearised, logistic_fit

from glmlogit import logit

SURVEY = {"sampling_weights": "z", "strata": "stratum", "cluster": "unit"}
FRAME = simulated(2, 400).assign(
    a=lambda f: 1 * (f.g == "b"),
    b=lambda f: 1 * (f.h == "q"),
    unit=lambda f: f.site % 16,
    stratum=lambda f: f.site % 4,
)


def columns(frame):
    return np.column_stack([np.ones(len(frame)), frame.x, frame.a, frame.b, frame.a * frame.b])


CELLS = np.array([columns(FRAME.assign(a=a, b=b)) for a in (0, 1) for b in (0, 1)])


def risks_in_cells(weights):
    return expit(CELLS @ logistic_fit(columns(FRAME), FRAME.y.to_numpy(), weights))


def test_a_surveys_risks_within_groups_count_the_drawing_of_the_covariates():
    members = np.array([FRAME.b == 0, FRAME.b == 1] * 2)

    def log_odds(weights):
        totals = (risks_in_cells(weights) * members) @ weights
        return special.logit(totals / (members @ weights))[[0, 2, 1, 3]]

    values, covariance, df = linearised(log_odds, FRAME, **SURVEY)
    table = logit("y ~ x + a * b", FRAME, **SURVEY).fit().margins("a", scale="risk", by="b")
    close(table[LIMITS], expit(interval(values, np.sqrt(covariance.diagonal()), df)), 1e-6)


def test_a_surveys_interaction_of_risks_has_the_delta_methods_intervals():
    def measures(weights):
        risks = risks_in_cells(weights) @ weights
        _, second, first, both = risks / risks[0]
        excess = both - first - second + 1
        return np.array([np.log(both / first / second), excess, excess / both])

    values, covariance, df = linearised(measures, FRAME, **SURVEY)
    limits = interval(values, np.sqrt(covariance.diagonal()), df)
    table = logit("y ~ x + a * b", FRAME, **SURVEY).fit().interaction("a", "b", scale="risk_ratio")
    close(table.to_frame()[LIMITS][-3:], [np.exp(limits[0]), *limits[1:]], 1e-6)


@pytest.mark.parametrize(("cov_type", "rows"), [("model", 30), ("quasi", 30), ("quasi", 80)])
def test_firths_risks_have_a_refitted_intercept_and_twice_as_many_df_as_events(cov_type, rows):
    frame = FRAME[:rows].assign(n=6, y=lambda f: f.y * (1 + f.index % 2))
    result = logit("y ~ x + a", frame, trials="n").fit("firth", cov_type)
    X, y, beta = columns(frame)[:, :3], frame.y.to_numpy(), result.params.to_numpy(copy=True)
    risk = expit(X @ beta)
    variances, df, dispersion = 6 * risk * (1 - risk), 2 * y.sum(), 1
    if cov_type == "quasi":
        df, dispersion = min(df, rows - 3), ((y - 6 * risk) ** 2 / variances).sum() / (rows - 3)
    of_slopes = np.linalg.inv(X.T * variances @ X)[1:, 1:]

    beta[0] += logistic_fit(X[:, :1], y / 6, 6, X @ beta)[0]
    variances = 6 * expit(X @ beta) * expit(-X @ beta)
    # The log-odds at the centre of information are independent of the slopes.
    uncentring = np.eye(3)
    uncentring[0, 1:] = -variances @ X[:, 1:] / variances.sum()
    covariance = uncentring @ linalg.block_diag(1 / variances.sum(), of_slopes) @ uncentring.T

    def log_odds(at):
        return special.logit(expit(CELLS[::2, :rows, :3] @ at).mean(axis=1))

    slopes = derivative(log_odds, beta)
    errors = np.sqrt(dispersion * np.diag(slopes @ covariance @ slopes.T))
    limits = expit(interval(log_odds(beta), errors, df))
    close(result.margins("a", scale="risk")[LIMITS], limits, 1e-6)


def test_firths_sandwich_is_raised_to_that_of_independent_rows_in_each_direction():
    frame = FRAME.assign(y=FRAME.y * (1 - FRAME.a * FRAME.b))
    result = logit("y ~ x + a * b", frame, **SURVEY).fit("firth")
    X, y, z = columns(frame), frame.y.to_numpy(), frame.z.to_numpy()
    risk = expit(X @ result.params.to_numpy())
    bread = np.linalg.inv(X.T * (z * risk * (1 - risk)) @ X)
    sandwich = linearised(lambda weights: bread @ X.T @ (weights * (y - risk)), frame, **SURVEY)[1]
    floor = bread @ (X.T * (z**2 * risk * (1 - risk)) @ X) @ bread
    ratios, vectors = linalg.eigh(sandwich, floor)
    assert ratios.min() < 1 < ratios.max()
    raised = floor @ vectors @ np.diag(ratios.clip(1)) @ vectors.T @ floor
    close(result.cov_params(), raised, 1e-6)
