"""screen() equals one fit for each exposure."""

import numpy as np
import pandas as pd
import pytest
from support import close, quietly, simulated

from glmlogit import DataError, logit, screen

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
