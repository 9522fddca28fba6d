"""screen() equals one fit for each exposure."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from support import close, quietly, simulated

from glmlogit import DataError, logit, screen
from glmlogit.inference import screening

LIMITS = ["odds_ratio", "conf_low", "conf_high", "p_value"]


def exposed():
    frame, random = simulated(), np.random.default_rng(1)
    frame.index = frame.index[::-1]
    frame.loc[::17, "x"] = np.nan
    noise = random.normal(size=(4, len(frame)))
    return frame.assign(
        strong=frame.y + noise[0],
        year=2000 + noise[1].round(),
        gaps=np.where(noise[2] > 0.5, np.nan, noise[3]),
        single=(noise[3] > 0).astype("float32"),
        flag=noise[2] > 0,
        rare=1 * ((frame.y == 1) & (noise[1] > 1.5)),
        **{"odd name": noise[2]},
    )


@pytest.mark.parametrize(
    ("formula", "method", "options"),
    [
        ("y ~ x + h", "ml", {}),
        ("y ~ 1", "ml", {"freq_weights": "w", "offset": "z"}),
        ("y ~ cr(x, df=3)", "ml", {}),
        ("y ~ x", "ml", {"cluster": "site"}),
        ("y ~ x", "firth", {}),
    ],
)
def test_equal_to_single_fits(formula, method, options):
    frame, names = exposed(), ["strong", "year", "gaps", "single", "flag", "rare", "odd name", "g"]
    table = screen(formula, frame, names, method=method, **options).to_frame()
    assert list(table.index.unique()) == names
    for name in names:
        with quietly():
            result = logit(f"{formula} + `{name}`", frame, **options).fit(method)
            own = table.loc[[name]]
            close(own[LIMITS], result.odds_ratios().loc[own.term, LIMITS], 1e-8)
        assert (own.n == result.nobs).all() and (own.separation == result.separation.kind).all()


def sparse_exposures(seed):
    """Return rows with rare, separated and incomplete exposures, as numbers and as labels."""
    frame, random = simulated(rows=400), np.random.default_rng(seed)
    frame.loc[::31, "x"] = np.nan
    chance, case = random.random((4, 400)), frame.y == 1
    grade = pd.Series(random.choice(["low", "mid ", "top"], 400), frame.index)
    columns = {
        "rare": 1.0 * (chance[0] < np.where(case, 0.06, 0.01)),
        "no cases": ~case * (chance[1] < 0.04) * random.integers(1, 3, 400),
        "only cases": np.where(chance[0] > 0.9, np.nan, -1.0 * case * (chance[2] < 0.04)),
        "flag": chance[3] < 0.4,
        "text": grade.astype("string").mask(chance[1] > 0.9),
        "other text": grade.replace("low", "zero").astype("string").mask(chance[2] > 0.9, " "),
        "objects": grade.astype(object),
        "ordered": pd.Categorical(grade, ["top", "unused", "low", "mid "], ordered=True),
        "codes": pd.Categorical(random.integers(3, 7, 400)),
        "empty cells": grade.mask(case & (chance[2] < 0.03), "u").mask(
            ~case & (chance[2] < 0.03), "v"
        ),
    }
    return frame.assign(**columns), list(columns)


@pytest.mark.parametrize("method", ["ml", "firth"])
@pytest.mark.parametrize("options", [{}, {"freq_weights": "w", "offset": "z", "alpha": 0.01}])
def test_labels_and_separated_exposures_are_fitted_together_as_they_are_singly(
    method, options, monkeypatch
):
    frame, names = sparse_exposures(len(options))
    options = options | {"method": method, "small_sample": False}
    with mock.patch.object(screening, "_singly", wraps=screening._singly) as alone:
        together = screen("y ~ x", frame, names, **options).to_frame()
    # A few rows with a dose of 2 and no events could give Firth's objective a second maximum.
    assert [call.args[0] for call in alone.call_args_list] == ["no cases"] * (method == "firth")
    monkeypatch.setattr(screening, "fit_together", lambda *_: ())
    singly = screen("y ~ x", frame, names, **options).to_frame()
    pd.testing.assert_frame_equal(together, singly, rtol=1e-6, atol=0)
    assert (together.separation["empty cells"] == "quasi-complete").all()


def test_labels_that_a_single_fit_refuses_get_its_reason():
    frame = simulated(rows=40)
    bad = {
        "twins": ["a", "A"] * 20,
        "numbers": ["1,5", "2,5"] * 20,
        "days": ["2020-01-02", "2021-03-04"] * 20,
    }
    table = screen("y ~ x", frame.assign(**bad), list(bad)).to_frame()
    for note, reason in zip(
        table.note, ["only in case", "look like numbers", "dates"], strict=True
    ):
        assert reason in note
    names = frame[:20].assign(name=list("abcdefghijklmnopabcd"))
    assert "identify people" in screen("y ~ 1", names, ["name"]).to_frame().note.iloc[0]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x"])
def test_an_exposure_that_only_cases_have_gets_no_odds_ratio(formula):
    frame = simulated(rows=200).assign(
        stage=lambda rows: (rows.z - rows.z.median()).where(rows.y == 1)
    )
    row = screen(formula, frame, ["stage"]).to_frame().iloc[0]
    assert np.isnan(row.odds_ratio) and "both events and non-events" in row.note


def test_a_rare_reference_level_gets_the_saddlepoint():
    frame = pd.DataFrame({"g": list("aabbcc"), "y": [1, 0] * 3, "f": [4, 8, 30, 970, 30, 970]})
    table = screen("y ~ 1", frame, ["g"], freq_weights="f").to_frame()
    pair = frame[:4].assign(g=[0, 0, 1, 1])
    alone = screen("y ~ 1", pair, ["g"], freq_weights="f").to_frame()
    assert table.note.str.contains("saddlepoint").all()
    close(table[LIMITS][:1], alone[LIMITS], 1e-3)


def test_the_plot_counts_the_unit():
    frame = exposed()
    axes = screen("y ~ 1", frame, ["year", "gaps"], unit="patient").plot()
    words = " ".join(" ".join(text.get_text() for text in axes.texts).split())
    assert f"N = {frame.gaps.count()} to {len(frame)} patients." in words


def test_a_bad_exposure_gets_a_note_and_the_rest_their_rates():
    frame = exposed().assign(
        one=1, same="a", empty=np.nan, twice=lambda f: 2 * f.x, huge=np.inf, day=pd.Timestamp(0)
    )
    bad = ["one", "same", "empty", "twice", "huge", "day", "x", "y"]
    found = screen("y ~ x", frame, ["strong", *bad, "year", "gaps"])
    table = found.to_frame()
    assert table.odds_ratio[bad].isna().all() and (table.note[bad] != "").all()
    tested = table.drop(bad).sort_values("p_value")
    close(
        tested.fdr, np.minimum.accumulate((tested.p_value * 3 / [1, 2, 3]).to_numpy()[::-1])[::-1]
    )
    texts = [text.get_text() for text in found.plot().texts]
    assert " strong " in texts and "Not drawn: 8" in " ".join(" ".join(texts).split())
    with pytest.raises(DataError, match="strong"):
        screen("y ~ x", frame, ["strnog"])
    assert (
        screen("y ~ x", frame, ["g", "year"], reference={"g": "b"}).to_frame().term.iloc[0]
        == "g[T.a]"
    )
