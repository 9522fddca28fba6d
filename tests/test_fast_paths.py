"""Each fast path gives what the general one does, on random models."""

import numpy as np
import pandas as pd
import pytest
from support import close, quietly, simulated

from glmlogit import GlmlogitError, glm, logit, screen
from glmlogit.data.reading import frames
from glmlogit.engine import starts
from glmlogit.estimands import levels
from glmlogit.evaluation import refitting

TERMS = ["x", "g", "x * h", "0 + x", "0 + g", "0 + x:z", "scale(x)", "cr(z, df=3) + h", "1"]
OPTIONS = [{}, {"freq_weights": "w"}, {"offset": "shift"}, {"freq_weights": "w", "offset": "shift"}]


def random_model(seed):
    """Every right side is tried in turn, on rows and with options that vary."""
    random = np.random.default_rng(seed)
    frame = simulated(seed, 200).assign(shift=random.normal(0, 0.3, 200))
    return f"y ~ {TERMS[seed % len(TERMS)]}", frame, OPTIONS[random.integers(4)], random


@pytest.mark.parametrize("seed", range(18))
def test_a_screen_equals_the_single_fits(seed):
    formula, frame, options, random = random_model(seed)
    exposures = {
        "far": random.normal(50, 10, 200),
        "gaps": np.where(random.random(200) < 0.2, np.nan, random.normal(size=200)),
        "rare": (random.random(200) < 0.02) * 1.0,
        "same": 2.0,
    }
    frame = frame.assign(**exposures)
    found = screen(formula, frame, list(exposures), **options).to_frame()
    for name in exposures:
        with quietly():
            result = logit(f"{formula} + {name}", frame, **options).fit()
            expected = result.odds_ratios().loc[name]
        columns = ["odds_ratio", "conf_low", "conf_high", "p_value"]
        close(found.loc[name, columns], expected[columns], 1e-6, 0)
        assert found.loc[name, "n"] == result.nobs


def test_a_screen_refuses_what_the_single_fit_refuses():
    frame = simulated().assign(gap=lambda d: d.z.mask(d.index < 3))
    notes = screen("y ~ x", frame, ["z", "gap"], missing="raise").to_frame()["note"]
    assert [bool(note) for note in notes] == [False, True]
    assert "reference" in screen("y ~ x", frame, ["z"], reference={"z": 1}).to_frame()["note"]["z"]


def both_ways(monkeypatch, module, name, value, compute):
    """Compute by default, and again with a threshold that turns a fast path off."""
    with quietly():
        quick = compute()
        monkeypatch.setattr(module, name, value)
        return quick, compute()


@pytest.mark.parametrize("seed", range(8))
def test_resamples_that_are_fitted_at_once(seed, monkeypatch):
    formula, frame, options, _ = random_model(seed)
    result, how = logit(formula, frame, **options).fit(), [{"bootstrap": 6}, {"folds": 4}][seed % 2]
    found = both_ways(monkeypatch, refitting, "FEWEST", np.inf, lambda: result.validate(**how))
    close(found[0]["estimate"], found[1]["estimate"], 1e-5, 1e-7)


@pytest.mark.parametrize("seed", range(9))
def test_risks_at_many_levels_from_one_design(seed, monkeypatch):
    formula, frame, options, _ = random_model(seed)
    link = ["logit", "probit", "cloglog"][seed % 3]
    with quietly():
        result = glm(f"{formula} + C(k)", frame.assign(k=frame.site % 22), link, **options).fit()
    found = both_ways(
        monkeypatch, levels, "FEW_LEVELS", np.inf, lambda: result.margins("k", scale="risk")
    )
    close(*(one[["estimate", "conf_low", "conf_high"]] for one in found), 1e-7, 1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_firths_starts_that_are_tried_at_once(seed, monkeypatch):
    formula, frame, options, _ = random_model(seed)
    rows = pd.concat([frame[frame.y == 1][:3], frame[frame.y == 0][:20]])
    model = logit(f"{formula} + z", rows, **options)
    found = both_ways(
        monkeypatch, starts.Starts, "_together", None, lambda: model.fit("firth").conf_int()
    )
    close(*found, 1e-5, 1e-6)


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 2.0**-260])
def test_floats_that_are_read_at_once(value, monkeypatch):
    frame = simulated().assign(a=lambda d: d.x**2, b=lambda d: d.z.mask(d.w == 1, value))

    def compute():
        try:
            return str(logit("y ~ x + z + a + I(b > 0)", frame).fit().summary())
        except GlmlogitError as error:
            return str(error)

    quick, general = both_ways(monkeypatch, frames, "WIDE", np.inf, compute)
    assert quick == general
