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
