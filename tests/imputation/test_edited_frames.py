"""A change to imputed frames reaches every later model, and no earlier one."""

import pandas as pd
import pytest
from support import close, simulated

from glmlogit import InferenceWarning, impute, logit

FRAME = simulated().assign(x=lambda f: f.x.mask(f.index % 4 == 0), k=lambda f: pd.Categorical(f.g))
FORMULA, LARGER = "y ~ x + z", "y ~ x * z"


def imputed(frame=FRAME):
    return impute(frame, FORMULA, m=3, cycles=2)


def shift_imputed(frame):
    frame.loc[FRAME.x.isna(), "x"] += 2


def recode_other(frame):
    frame["w"] += 1


def reorder_levels(frame):
    frame["k"] = frame.k.cat.reorder_categories(frame.k.cat.categories[::-1])


@pytest.mark.parametrize("edit", [shift_imputed, recode_other, reorder_levels])
@pytest.mark.parametrize("position", [0, 2])
def test_an_edit_to_any_frame_stops_imputing_again(edit, position):
    frames = imputed()
    edit(frames[position])
    with pytest.warns(InferenceWarning, match="without regard to x:z"):
        result = logit(LARGER, frames).fit()
    assert result.params.equals(logit(LARGER, list(frames)).fit().params)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_looking_at_the_frames_is_no_edit(library):
    columns = {name: FRAME[name].to_numpy() for name in "yxz"} | {"gap": FRAME.x.to_numpy()}
    module = pytest.importorskip(library)
    if library != "pyarrow":
        columns["objects"] = [object()] * len(FRAME)
    frames = imputed((module.table if library == "pyarrow" else module.DataFrame)(columns))
    before = logit(LARGER, frames).fit().params, str(logit(FORMULA, frames).fit().describe())
    list(frames)
    assert logit(LARGER, frames).fit().params.equals(before[0])
    assert str(logit(FORMULA, frames).fit().describe()) == before[1]


@pytest.mark.parametrize("route", ["given", "listed", "returned"])
def test_a_later_edit_changes_no_result(route):
    frames = imputed()
    listed = list(frames)
    result = logit(FORMULA, listed if route == "listed" else frames).fit()
    before = str(result.subgroups("z", "g")), str(result.describe(["w"]))
    for frame in result.imputations if route == "returned" else listed:
        frame.loc[:, ["z", "w"]] *= 2
    assert (str(result.subgroups("z", "g")), str(result.describe(["w"]))) == before


def mean_of(name, frames, formula=FORMULA):
    return logit(formula, frames).fit().describe([name]).to_frame()["mean"].dropna().item()


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("ignore_index", [False, True])
def test_sorted_frames_are_described_by_their_means(ignore_index):
    frames = imputed()
    for frame in frames:
        frame.sort_values("z", inplace=True, ignore_index=ignore_index)
    close(mean_of("x", frames), pd.concat(frames).x.mean())


def test_a_column_made_from_imputed_values_is_described_by_its_mean():
    frames = imputed()
    for frame in frames:
        frame["square"] = frame.x**2
    close(mean_of("square", frames), pd.concat(frames).square.mean())


def test_gaps_are_still_known_after_edits_that_move_no_row():
    frames = imputed()
    for frame in frames:
        shift_imputed(frame)
        frame["twice"] = 2 * frame.z
    close(mean_of("x", frames), FRAME.x.mean())
