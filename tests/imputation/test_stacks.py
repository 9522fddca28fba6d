"""Chains that advance together draw what each would draw alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import simulated

from glmlogit import impute
from glmlogit.imputation import chain, matching

DESIGNS = {
    "each kind": ("y ~ x * g + h + I(x / z)", {}),
    "large factor": ("y ~ x * C(site)", {}),
    "ordinal": ("grade ~ x + h", {"order": [0, 1, 2, 3], "offset": "z"}),
    "auxiliary": ("y ~ h + z", {"auxiliary": ["x", "share"]}),
    "cut-off": ("I(x > 0) ~ h + z", {}),
    "fraction": ("share ~ x", {"fractional": True, "cluster": "site"}),
    "trials": ("events ~ x", {"trials": "w"}),
    "weights": ("y ~ x + h", {"sampling_weights": "z"}),
    "case-control": ("case ~ x + h", {"sampling_weights": "by_case"}),
    "clusters": ("y ~ x + h + of_set", {"cluster": "set"}),
    "few clusters": ("case ~ x + z", {"cluster": "w"}),
    "random slope": ("y ~ x + (1 + x | site)", {}),
    "matched": ("case ~ x + h + x:of_set", {"groups": "set"}),
}


def incomplete():
    frame, random = simulated(), np.random.default_rng(0)
    frame = frame.assign(
        case=frame.y,
        by_case=frame.z * (20 - 19 * frame.y),
        share=expit(frame.x + random.normal(size=300)),
        events=random.binomial(frame.w, expit(frame.x)),
        of_set=np.sin(frame.set).mask(frame.set % 6 == 0),
    )
    names = ["y", "x", "g", "h", "share"]
    return frame.assign(**{name: frame[name].mask(random.random(300) < 0.2) for name in names})


@pytest.mark.parametrize("design", DESIGNS)
def test_a_chain_does_not_depend_on_its_company(design, monkeypatch):
    formula, options = DESIGNS[design]
    monkeypatch.setattr(chain, "SETTLING_CYCLES", 2)
    together = impute(incomplete(), formula, m=4, cycles=3, **options)
    monkeypatch.setattr(chain, "STACKED_ROWS", 1)
    alone = impute(incomplete(), formula, m=3, cycles=3, **options)
    for one, other in zip(alone, together[:3], strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)
    for name, values in together._run.values.items():
        np.testing.assert_allclose(values.means[:3], alone._run.values[name].means)
        np.testing.assert_allclose(values.means[:, -1], values.imputed.mean(axis=1))


def test_tied_predictions_keep_the_order_of_their_rows():
    values = np.random.default_rng(0).normal(size=(3, 500)).round(1)
    assert np.array_equal(matching._stable_order(values), values.argsort(kind="stable"))
