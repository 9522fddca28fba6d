"""Points, nomograms, and the warning for values far outside those of the fit."""

import json
import re

import dask.dataframe as dd
import numpy as np
import pytest
from scipy.special import expit
from support import close, dataset, fit_case, reference_cases, simulated

import glmlogit
from glmlogit import InferenceWarning, NotDefinedError, logit
from glmlogit.data.bounds import Span

CASES = [case for case in reference_cases("prediction.json") if "axes" in case["expect"]]
TRAIN, TEST, FRAME = dataset("pima_train"), dataset("pima_test"), simulated()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_points_equal_those_of_rms(case):
    result, expect = fit_case(case)[0], case["expect"]
    found = result.points().to_frame()
    for axis in expect["axes"]:
        assert set(axis["values"]) <= set(found["level"][found["variable"] == axis["variable"]])
    # A curve has further marks of its own, so it is compared at those that rms has.
    curves = [one for one in expect["axes"] if f"rcs({one['variable']}" in case["formula"]]
    at = {axis["variable"]: list(map(float, axis["values"])) for axis in curves}
    found = result.points(at=at).to_frame()
    axes = found[found["risk"].isna()].groupby("variable")
    assert set(axes.groups) == {axis["variable"] for axis in expect["axes"]}
    for name, own in axes:
        wanted = [axis for axis in expect["axes"] if axis["variable"] == name]
        assert own["level"].tolist() == [value for axis in wanted for value in axis["values"]]
        close(own["points"], np.concatenate([axis["points"] for axis in wanted]), 1e-6, 1e-6)
    totals = found.set_index("risk")["points"]
    shown = np.isin(expect["risks"], totals.index)
    assert shown.sum() >= 2
    close(totals[np.array(expect["risks"])[shown]], np.array(expect["totals"])[shown], 1e-6)


@pytest.mark.parametrize(
    "terms",
    ["x + z + g", "rcs(x, 4) + log(z) + g", "bs(x, df=4) + poly(z, 2) + g", "0 + g + x + z"],
)
def test_points_add_up_to_the_prediction(terms):
    result, random = logit(f"y ~ {terms}", FRAME).fit(), np.random.default_rng(0)
    at = {"x": random.uniform(-2, 2, 3).round(2), "z": random.uniform(1, 5, 3).round(2)}
    table = result.points(at=at)
    points = table.to_frame().set_index(["variable", "level"])["points"]
    origin, slope = map(float, re.findall(r"η = (\S+) \+ (\S+)", table.notes[1])[0])
    for x, z, g in zip(at["x"], at["z"], "abc", strict=True):
        total = points["x", f"{x:g}"] + points["z", f"{z:g}"] + points["g", g]
        close(expit(origin + slope * total), result.predict({"x": x, "z": z, "g": g})[0], 1e-3)
    assert result.plot.nomogram().get_yticklabels()[0].get_text() == "Points"


def test_the_nomogram_draws_each_value_at_its_points():
    result = logit("y ~ x + g", FRAME, levels={"g": {"b": "$5 or $6"}}).fit()
    places = {text.get_text(): text.get_position()[0] for text in result.plot.nomogram().texts}
    points = result.points().to_frame().set_index("level")["points"]
    close(
        [places[name] for name in ("a", r"\$5 or \$6", "c", "-1")],
        points[["a", "$5 or $6", "c", "-1"]],
    )


def test_a_loaded_model_has_the_same_points(tmp_path):
    result = logit("low ~ rcs(age, 4) + lwt + C(race) + smoke", dataset("birthwt")).fit()
    result.save(tmp_path / "model.json")
    loaded = glmlogit.load(tmp_path / "model.json").points().to_frame()
    close(loaded["points"], result.points().to_frame()["points"], 1e-9, 1e-9)


@pytest.mark.parametrize(
    "formula, options", [("y ~ x", {"offset": "z"}), ("y ~ 1", {}), ("y ~ x * z * C(site)", {})]
)
@pytest.mark.filterwarnings("ignore::glmlogit.GlmlogitWarning")
def test_a_model_that_points_cannot_hold_is_refused(formula, options):
    with pytest.raises(NotDefinedError, match="nomogram"):
        logit(formula, FRAME, **options).fit().points()


def loaded(result, path):
    result.save(path / "model.json")
    return glmlogit.load(path / "model.json")


MODELS = {
    "fit": lambda path: logit("type ~ glu + bmi", TRAIN).fit(),
    "spline": lambda path: logit("type ~ rcs(log(glu), 3) + bmi", TRAIN).fit(),
    "cut-off": lambda path: logit("type ~ I(glu > 126) + bmi", TRAIN).fit(),
    "mixed": lambda path: logit("type ~ glu + bmi + (1 | npreg)", TRAIN).fit(),
    "dask": lambda path: logit("type ~ log(glu) + bmi", dd.from_pandas(TRAIN, 3)).fit(),
    "loaded": lambda path: loaded(logit("type ~ glu + bmi", TRAIN).fit(), path),
    "shrunk": lambda path: loaded(logit("type ~ glu + bmi", TRAIN).fit().shrink(0.9), path),
    "given": lambda path: glmlogit.from_coefficients(
        "type ~ glu", {"Intercept": -5, "glu": 0.04}, TRAIN
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_other_units_warn_and_name_the_column(kind, tmp_path):
    result, rows = MODELS[kind](tmp_path), TEST.drop(columns="npreg")
    assert result.predict(rows).notna().all()
    for use in (result.predict, result.calibration_table):
        with pytest.warns(InferenceWarning, match="'glu' lay within 40 to 200") as caught:
            use(rows.assign(glu=rows.glu / 18))
        assert "bmi" not in str(caught[0].message)
    with pytest.warns(InferenceWarning, match="1 row, such as 999"):
        result.predict({"glu": [100, 999], "bmi": 30})


def test_a_saved_model_keeps_round_bounds_only(tmp_path):
    logit("y ~ x + z + C(site)", FRAME).fit_regularized(0.1).save(tmp_path / "model.json")
    bounds = json.loads((tmp_path / "model.json").read_text())["bounds"]
    assert bounds == {"x": [-3.5, 3.5, 0.5], "z": [1, 5, 0.5]}


@pytest.mark.parametrize("seed", range(50))
def test_bounds_hold_their_values_at_any_scale(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=1 + seed % 7) * 10.0 ** random.integers(-30, 30)
    values += random.choice([0, 1, 1e3, 1e15]) * values[0]
    bounds = Span.of(values).rounded()
    slack = 1e-8 * bounds.step + 1e-13 * np.abs(values).max()
    assert bounds.low - slack <= values.min() and values.max() <= bounds.high + slack
    assert not bounds.far(values).any()
    assert len(bounds.ticks) <= 17 and (bounds.low > 0) == (values.min() > 0)


def test_marked_values_stay_where_the_terms_are_defined():
    frame = FRAME.assign(u=FRAME.z - 1.9)
    found = logit("y ~ x + log(u + 1)", frame).fit().points(at={"x": [1]}).to_frame()
    levels = found.groupby("variable")["level"].first()
    close([float(levels["u"]), float(levels["x"])], [frame.u.min(), 1], 1e-3)
