"""Adjusted risks after Firth's method, and beside separation."""

import numpy as np
import pandas as pd
import pytest
from support import close, quietly, simulated

from glmlogit import logit, mnlogit, ologit

FRAME = simulated()
SHOWN = ["estimate", "std_error", "conf_low", "conf_high"]


def test_firth_risks_use_the_corrected_intercept():
    frame = FRAME.assign(y=FRAME.y * (FRAME.index % 9 == 0))
    model = logit("y ~ x + h", frame)
    found = model.fit("firth").margins("h", scale="risk")
    close(found[SHOWN], model.fit("firth", flic=True).margins("h", scale="risk")[SHOWN])
    close(
        found[SHOWN],
        logit("y ~ 0 + h + x", frame).fit("firth").margins("h", scale="risk")[SHOWN],
        1e-6,
    )
    assert found.note.str.contains("corrected intercept").all()


@pytest.mark.parametrize("design", [{}, {"cluster": "site"}, {"sampling_weights": "one"}])
@pytest.mark.parametrize(
    ("model", "response"), [(logit, "y"), (mnlogit, "grade"), (ologit, "grade")]
)
def test_a_site_without_events_only_dilutes_the_difference(model, response, design):
    empty = FRAME[:3].assign(g="d", y=0, grade=0)
    with quietly():
        whole, rest = (
            model(f"{response} ~ h + x + g", frame.assign(one=1), **design).fit().margins("h")
            for frame in (pd.concat([FRAME, empty], ignore_index=True), FRAME)
        )
    close(whole[SHOWN], rest[SHOWN] * 300 / 303, 1e-3)
    assert not whole.note.any()


def test_only_what_is_itself_separated_loses_its_interval():
    with quietly():
        result = logit("y ~ g + h", FRAME.assign(y=FRAME.y * (FRAME.g != "c"))).fit()
    assert list(result.margins("g").conf_low.isna()) == [False, True]
    assert list(result.margins("g", scale="risk").conf_low.isna()) == [False, False, True]
    assert list(result.margins("h", by="g").conf_low.isna()) == [False, False, True]
    assert np.isfinite(result.margins("h", scale="ratio").conf_low).all()


def test_among_by_and_at_mean_are_averages_of_predictions():
    frame = FRAME.assign(t=FRAME.h == "q")
    result = logit("y ~ t * x + I(z**2) + g", frame).fit()

    def difference(rows):
        return (result.predict(rows.assign(t=True)) - result.predict(rows.assign(t=False))).mean()

    close(result.margins("t", among=True).estimate, difference(frame[frame.t]))
    close(result.margins("t", among={"g": "b"}).estimate, difference(frame[frame.g == "b"]))
    found = result.margins("t", by={"g": ["c", "a"], "x": [-1, 1]}).estimate
    close(found, [difference(frame[frame.g == g].assign(x=x)) for g, x, _ in found.index])
    means = frame.assign(x=frame.x.mean(), z=frame.z.mean())
    risks = [
        1 / (1 + np.exp(-result.predict(means.assign(t=t), "logit").mean())) for t in (False, True)
    ]
    close(result.margins("t", at="mean").estimate, risks[1] - risks[0])


def test_the_slope_at_the_means_has_its_closed_form():
    result = logit("y ~ x + z + h", FRAME).fit()
    row = np.array([1, FRAME.x.mean(), FRAME.z.mean(), (FRAME.h == "q").mean()])
    risk, slope = 1 / (1 + np.exp(-row @ result.params)), result.params["x"]
    gradient = risk * (1 - risk) * (np.eye(4)[1] + (1 - 2 * risk) * slope * row)
    expected = [slope * risk * (1 - risk), np.sqrt(gradient @ result.cov_params() @ gradient)]
    close(result.margins(at="mean").loc["x", SHOWN[:2]], [expected], 1e-7)
