"""Saved models predict as the originals did, hold no rows, and run no code."""

import base64
import copy
import json
import math
import pickle
import struct
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy import log1p as squash  # noqa: F401  (a formula uses it)
from support import ROOT, close, dataset, quietly, simulated

import glmlogit
from glmlogit import DataError, FormulaError, InferenceWarning, NotDefinedError
from glmlogit.records.section import DamageError, Section, packed
from glmlogit.storage import document

KEPT = ROOT / "tests" / "models"
KNOTS, LIMIT, DOSES = np.array([2.0, 3.5]), -0.5, {"a": 0, "b": 1.5, "c": 4}
FORMULAS = [
    "1",
    "0 + g + x:h",
    ". - grade - site - set - w",
    "bs(z, df=5) + cr(x, df=3):h + cc(set, df=2)",
    "bs(z, knots=KNOTS, degree=2, extrapolation='clip') + cr(x, knots=np.linspace(-1, 1, 3))",
    "0 + bs(center(z), df=4, include_intercept=True, extrapolation='extend')",
    "poly(x, 3) + poly(z, 2, raw=True) + I(scale(w) + scale(w)**2) + standardize(set)",
    "C(g, Sum) * x + C(w, contr.poly) + C(h, Treatment('q'))",
    "C(g, [[1, 0], [0, 2], [1, 1]]) + C(w, levels=[3, 2, 1])",
    "I((x > LIMIT) & (g != 'a')) + I(LIMIT**w) + squash(z) + np.sin(2 * math.pi * z / KNOTS[1])",
    "pd.cut(z, [0, 2, 4, 9]) + np.where(x > 0, x, 0) + I(g.isin(['a']).astype(int))",
    "x.clip(-1, 1) + z.between(2, 3) + np.maximum(w, 2)",
    "I(g.map(DOSES).astype(float)) + h.str.upper() + C(np.where(x > 0, 'up', 'down'))",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(result, path):
    result.save(path)
    return glmlogit.load(path)


def same(first, second):
    assert first.index.equals(second.index)
    assert first.equals(second), (first, second)


@pytest.mark.parametrize("right", FORMULAS)
def test_formulas_predict_identically(right, path):
    frame = simulated()
    result = glmlogit.logit(f"y ~ {right}", frame).fit()
    loaded, new = reloaded(result, path), frame.iloc[::7].copy()
    new.loc[0, "x"] = math.nan
    same(loaded.predict_interval(new), result.predict_interval(new))
    same(loaded.odds_ratios(), result.odds_ratios())
    assert reloaded(loaded, path.with_name("again.json")).formula == result.formula
    assert path.read_bytes() == path.with_name("again.json").read_bytes()


@pytest.mark.parametrize(
    ("model", "response", "options", "fit"),
    [
        ("logit", "h", {"event": "p", "offset": "z", "reference": {"g": "c"}}, {}),
        ("logit", "I(grade > 1)", {"freq_weights": "w"}, {"cov_type": "HC3"}),
        ("logit", "y", {"trials": "w", "cluster": "site"}, {}),
        ("logit", "y", {"sampling_weights": "z", "strata": "h", "cluster": "site"}, {}),
        ("logit", "y", {}, {"method": "firth", "flic": True}),
        ("mnlogit", "grade", {"baseline": 2}, {}),
        ("ologit", "grade", {"offset": "z", "order": [3, 2, 1, 0]}, {}),
        ("clogit", "y", {"groups": "set"}, {}),
    ],
)
def test_models_keep_their_inference(model, response, options, fit, path):
    result = getattr(glmlogit, model)(f"{response} ~ cr(x, df=2) + g", simulated(), **options).fit(
        **fit
    )
    loaded, new = pickle.loads(pickle.dumps(reloaded(result, path))), simulated(1)
    assert type(loaded) is type(result)
    for method in ("coefficients", "conf_int", "odds_ratios", "cov_params"):
        same(getattr(loaded, method)(), getattr(result, method)())
    for method in ["predict", "predict_interval"] + ["performance", "calibration_table"] * (
        model != "clogit"
    ):
        same(getattr(loaded, method)(new), getattr(result, method)(new))
    assert loaded.wald_test("g") == result.wald_test("g")
    assert loaded.summary().rows == result.summary().rows
    assert loaded.equation() == result.equation()
    with pytest.raises(NotDefinedError, match="saved model"):
        loaded.predict()


@pytest.mark.parametrize(
    ("model", "response", "options"),
    [
        ("logit", "y", {}),
        ("mnlogit", "grade", {"baseline": 2}),
        ("ologit", "grade", {}),
        ("clogit", "y", {"groups": "set"}),
    ],
)
@pytest.mark.parametrize("exempt", [[], ["x", "I(2 * x)"]])
def test_penalised_models(model, response, options, exempt, path):
    with quietly():
        model = getattr(glmlogit, model)(
            f"{response} ~ x + I(2 * x) + z + g", simulated(), **options
        )
        result = model.fit_regularized(0.02, l1_ratio=0.5, unpenalized=exempt)
    loaded = reloaded(result, path)
    same(loaded.predict(simulated(1)), result.predict(simulated(1)))
    same(loaded.params, result.params)
    same(loaded.odds_ratios(), result.odds_ratios())
    assert dict(loaded.summary().facts)["Penalty"] == dict(result.summary().facts)["Penalty"]


def test_a_loaded_firth_fit_never_passes_wald_off_as_profile(path):
    result = glmlogit.logit("HG ~ NV + PI + EH", dataset("endometrial")).fit("firth")
    loaded = reloaded(result, path)
    same(loaded.pvalues, result.pvalues)
    same(loaded.conf_int(0.1, "wald"), result.conf_int(0.1, "wald"))
    assert "profile" in str(loaded.summary())
    for refused in (lambda: loaded.conf_int(0.1), lambda: loaded.summary(0.1), loaded.anova):
        with pytest.raises(NotDefinedError, match="wald"):
            refused()


def test_a_profile_limit_that_was_not_found_stays_on_its_own_side(path):
    counts = pd.DataFrame(
        {"x": range(5), "last": [0, 0, 0, 0, 1], "k": [5, 80, 20, 95, 0], "n": 100}
    )
    with quietly():
        result = glmlogit.logit("k ~ x + last", counts, trials="n").fit("firth")
        limits, loaded = result.conf_int(), reloaded(result, path).conf_int()
    assert limits.loc["last"].isna().tolist() == [True, False]
    pd.testing.assert_frame_equal(loaded, limits)


def test_aliasing_and_raw_timestamps_survive(path):
    frame = simulated().query("not (g == 'c' and h == 'q')")
    frame = frame.assign(when=1.7e9 + 100 * frame.x, year=2000 + frame.z)
    with quietly():
        result = glmlogit.logit("y ~ g * h + when + year + I(year**2)", frame).fit()
    loaded, new = reloaded(result, path), frame.assign(g="c")
    assert loaded.aliased == result.aliased == ["g[T.c]:h[T.q]"]
    with pytest.warns(InferenceWarning, match="aliased"):
        found = loaded.predict_interval(new)
        same(found, result.predict_interval(new))
    same(found["std_error"].isna(), new.h == "q")


def test_awkward_names_and_labels(path):
    frame = simulated().rename(columns={"x": "dose (µg)", "z": "np", "w": "C"})
    frame = frame.assign(
        g=frame.g.map({"a": 'say "no"', "b": "é\\", "c": "高"}), flag=frame.h == "p"
    )
    result = glmlogit.logit(
        "y ~ center(`dose (µg)`) + np.log(np) + C(C) + g + C(flag)", frame
    ).fit()
    same(reloaded(result, path).predict(frame), result.predict(frame))
    with pytest.raises(DataError, match="does not know"):
        glmlogit.load(path).predict(frame.assign(g="new"))


def test_a_new_process_predicts_identically(path):
    frame = simulated()
    result = glmlogit.logit("y ~ bs(z, knots=KNOTS) + cr(x, df=3) + g", frame).fit()
    result.save(path)
    frame.to_pickle(path.with_name("rows"))
    code = (
        "import glmlogit, pandas; "
        "print(glmlogit.load('model.json').predict(pandas.read_pickle('rows')).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=path.parent)
    assert json.loads(printed) == result.predict(frame).tolist()


def test_a_dask_fit_saves(path):
    frame = simulated()
    result = glmlogit.logit("y ~ scale(x) + g", dd.from_pandas(frame, 2)).fit()
    same(reloaded(result, path).predict(frame), result.predict(frame))


@pytest.mark.parametrize("name", ["logit", "firth", "mnlogit", "ologit", "clogit", "penalized"])
def test_version_1_files_load_for_good(name):
    expect = json.loads((KEPT / "expected.json").read_text())[name]
    loaded, rows = glmlogit.load(KEPT / f"{name}-v1.json"), dataset(expect["data"]).iloc[::12]
    close(loaded.predict(rows), expect["predictions"], 1e-12)
    if "intervals" in expect:
        close(loaded.predict_interval(rows), expect["intervals"], 1e-9)


@pytest.mark.parametrize("name", ["clustered", "survey"])
def test_version_1_files_keep_the_limits_that_their_release_gave(name):
    expect = json.loads((KEPT / "limits-v1.json").read_text())[name]
    close(glmlogit.load(KEPT / f"{name}-v1.json").conf_int(), expect, 1e-12)


@pytest.mark.parametrize("name", json.loads((KEPT / "expected-v2.json").read_text()))
def test_version_2_files_load_for_good(name):
    """The expected values are those of the fits before they were saved."""
    expect = json.loads((KEPT / "expected-v2.json").read_text())[name]
    loaded, rows = glmlogit.load(KEPT / f"{name}-v2.json"), dataset(expect["data"]).dropna()[::40]
    close(loaded.predict(rows), expect["predictions"], 1e-9)
    close(loaded.conf_int(), expect["limits"], 1e-9)
    close(loaded.predict_interval(rows).select_dtypes("number"), expect["intervals"], 1e-9)
    assert expect["words"] in " ".join(str(loaded.table()).split())


@pytest.mark.parametrize("name", json.loads((KEPT / "expected-v3.json").read_text()))
def test_version_3_files_load_for_good(name):
    expect = json.loads((KEPT / "expected-v3.json").read_text())[name]
    loaded, rows = glmlogit.load(KEPT / f"{name}-v3.json"), dataset("pima_test")[::40]
    close(loaded.predict(rows), expect["predictions"], 1e-9)
    # Each of the marks that the file's own release gave is still there, among any further ones.
    marks = {name: bounds.ticks for name, bounds in loaded._fit.bounds.items()}
    points = loaded.points(at=marks).to_frame()["points"].to_numpy()
    close(
        np.abs(points[:, None] - expect["points"]).min(axis=0),
        0 * np.array(expect["points"]),
        0,
        1e-9,
    )
    assert expect["words"] in loaded.methods_text()
    with pytest.warns(glmlogit.InferenceWarning, match="'glu'"):
        loaded.predict(rows.assign(glu=5.5))


def test_the_file_holds_no_rows(path):
    sizes = []
    for rows in (300, 30_000):
        frame = simulated(0, rows).assign(site=lambda frame: "clinic-" + frame.site.astype(str))
        frame.index = "patient-" + frame.index.astype(str)
        glmlogit.logit("y ~ x + center(z) + g", frame, cluster="site").fit().save(path)
        text = path.read_text()
        assert "clinic-" not in text and "patient-" not in text
        assert not any(
            repr(value) in text for value in [*frame.x[:300], frame.x.max(), frame.z.min()]
        )
        sizes.append(len(text))
    assert sizes[1] < sizes[0] + 300


def test_levels_that_name_rows_are_refused(path):
    frame = simulated(0, 60).assign(
        name=[f"{'AB'[k % 2]} person {chr(0x4E00 + k)}" for k in range(60)]
    )
    for result in (
        glmlogit.logit("y ~ name.str.startswith('A')", frame).fit(),
        glmlogit.logit("y ~ name", frame).fit_regularized(0.1),
    ):
        with pytest.raises(NotDefinedError, match="single rows"):
            result.save(path)
    assert not path.exists()


def test_separated_and_unconverged_fits_are_refused(path):
    model = glmlogit.logit("HG ~ NV + PI + EH", dataset("endometrial"))
    with quietly():
        results = {
            "firth.*keeps the estimates finite": model.fit(),
            "penalty on every term": model.fit_regularized(0.1, unpenalized=["NV"]),
            "did not converge": glmlogit.logit("y ~ x", simulated()).fit(max_iter=1),
        }
    for message, result in results.items():
        with pytest.raises(NotDefinedError, match=message):
            result.save(path)
    assert not path.exists()


def log(values):
    """Shadowed by the formula's own log, so it must not be what is saved."""
    raise AssertionError


def double(values):
    return 2 * values


@pytest.mark.parametrize("term", ["double(x)", "x.apply(lambda v: v * v)", "I([v * v for v in x])"])
def test_other_code_is_refused_on_saving(term, path):
    path.write_text("before")
    with pytest.raises(FormulaError, match="allow-list"):
        glmlogit.logit(f"y ~ log(z) + {term}", simulated()).fit().save(path)
    assert path.read_text() == "before"


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path.write_text("before")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        glmlogit.logit("y ~ x", simulated()).fit().save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["before"]


@pytest.fixture
def saved():
    return json.loads((KEPT / "logit-v1.json").read_text())


def load_forged(saved, path):
    path.write_text(json.dumps(saved | {"sha256": document.checksum(saved)}))
    return glmlogit.load(path)


@pytest.mark.parametrize(
    "code",
    [
        "open(MARK, 'w') and Q('age')",
        "Q('age') + __import__('pathlib').Path(MARK).touch()",
        "Q('age').to_csv(MARK)",
        "np.save(MARK, Q('age'))",
        "np.log(Q('age'), out=open(MARK, 'w'))",
        "pd.read_pickle(Q('age'))",
        "Q('age').__class__",
        "Q('age').map(lambda v: open(MARK, 'w'))",
        "Q('age').clip(**{'lower': 1})",
        "[v for v in Q('age')]",
        "f'{Q(\"age\")}'",
        "Q('age') + 9**9**9",
        "Q('age') + 'a' * 10000000000",
        "Q('age').astype('str') * 10000000000",
        "np.where(Q('age') > 1, '%9999999999d', '') % 1",
        "Q('age').astype('U1000000000')",
        "np.power(np.where(Q('age') > 1, 99999999999999999999, 2), 999999999)",
        "np.power(np.where(Q('age') > 1, 2, None), 999999999)",
        "poly(Q('age'), 1000000000, True)",
        "pd.cut(Q('age'), 1000000000)",
        "center(Q('age'), _state=1)",
        "-" * 500 + "Q('age')",
        "import os",
    ],
)
@pytest.mark.parametrize("place", ["response", "factor"])
def test_loading_refuses_other_code(code, place, saved, path):
    mark = path.with_name("ran")
    target = saved["response"] if place == "response" else saved["factors"][0]
    target["code"] = code.replace("MARK", repr(str(mark)))
    with pytest.raises(DataError, match="allow-list"):
        load_forged(saved, path)
    assert not mark.exists()


def test_terms_cannot_outgrow_the_file(saved, path):
    wide = next(factor for factor in saved["factors"] if factor["name"] == "C(race)")
    extra = [wide | {"name": f"f{k}", "levels": list(range(20))} for k in range(5)]
    saved["factors"] += extra
    saved["terms"].append([factor["name"] for factor in extra])
    with pytest.raises(DataError, match="differ in number"):
        load_forged(saved, path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1]", "not a glmlogit model"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "newer.*Upgrade"),
        (lambda text: text.replace('"formula": "low', '"formula": "high'), "checksum"),
        (lambda text: text.replace('"estimates": [', '"estimates": [NaN, '), "'estimates'"),
    ],
)
def test_damaged_and_newer_files(change, message, path):
    path.write_text(change((KEPT / "logit-v1.json").read_text()))
    with pytest.raises(DataError, match=f"Cannot load .*model.json.*{message}"):
        glmlogit.load(path)


def test_a_packed_array_is_as_documented_and_damage_to_it_is_refused():
    values = np.array([[0.1, -2.0, 1e-300], [3.0, 4.0, np.pi]])
    entry = packed(np.asfortranarray(values))
    assert struct.unpack("<6d", base64.b64decode(entry["base64"])) == tuple(values.ravel())
    assert (Section({"a": entry}, "the file").array("a", 2, 3) == values).all()
    changes = [{"shape": shape} for shape in ([3, 2], [6], [10**30, 3], [2, "3"], None)]
    changes += [{"base64": text} for text in ("", "é", entry["base64"][:-4], 1)]
    for change in [*changes, packed(values * np.inf)]:
        with pytest.raises(DamageError):
            Section({"a": entry | change}, "the file").array("a", 2, 3)


def test_spacing_and_order_are_free(saved, path):
    path.write_text(json.dumps(saved, indent=4, sort_keys=True))
    same(glmlogit.load(path).params, glmlogit.load(KEPT / "logit-v1.json").params)


def places(value, trail=()):
    keys = (
        value
        if isinstance(value, dict)
        else range(len(value))[:3]
        if isinstance(value, list)
        else ()
    )
    for key in keys:
        yield (*trail, key)
        yield from places(value[key], (*trail, key))


@pytest.mark.parametrize("name", ["logit", "mnlogit"])
def test_any_broken_entry_gives_our_error_or_a_working_model(name, path):
    whole, random = json.loads((KEPT / f"{name}-v1.json").read_text()), np.random.default_rng(0)
    rows = dataset({"logit": "birthwt", "mnlogit": "housing"}[name]).head(3)
    wrong, refused = [None, "x", -1, 10**30, [], {}, [[1], 2], True], 0
    for *trail, last in (found := list(places(whole))):
        saved = parent = copy.deepcopy(whole)
        for key in trail:
            parent = parent[key]
        parent[last] = wrong[random.integers(len(wrong))]
        try:
            with quietly():
                assert len(load_forged(saved, path).predict_interval(rows)) == 3
        except glmlogit.GlmlogitError:
            refused += 1
    assert refused > 0.7 * len(found)


def test_learned_state_is_never_relearned(saved, path):
    stateful = [factor for factor in saved["factors"] if factor["states"]]
    assert len(stateful) >= 4
    for state in (factor["states"][0] for factor in stateful):
        for key in list(state):
            value = state.pop(key)
            with pytest.raises(DataError, match=key):
                load_forged(saved, path)
            state[key] = value


def gapped(frame):
    return frame.assign(x=frame.x.mask(frame.index % 7 == 0))


TOLD = {
    "complete cases": lambda f: glmlogit.logit("y ~ x + z", gapped(f)).fit(),
    "survey": lambda f: glmlogit.logit(
        "y ~ x", f, sampling_weights="z", strata="h", cluster="site"
    ).fit(),
    "few clusters": lambda f: glmlogit.logit("y ~ x", f, cluster="g").fit(cov_type="CR1"),
    "floor": lambda f: glmlogit.logit("y ~ x", f, cluster="site").fit("firth"),
    "imputed": lambda f: glmlogit.logit(
        "y ~ x", glmlogit.impute(gapped(f), "y ~ x", m=3), cluster="site"
    ).fit("firth"),
    "shrunk": lambda f: glmlogit.logit("y ~ x + z", f).fit().shrink(0.9),
    "mixed": lambda f: glmlogit.ologit("grade ~ x + (1 | site)", f).fit(),
}


@pytest.mark.parametrize("name", TOLD)
def test_a_saved_model_keeps_its_methods_text(name, path):
    with quietly():
        result = TOLD[name](simulated())
    wanted = result.methods_text().replace("Analyses used", "The saved model was read by")
    assert ("raised where needed" in wanted) == (name in ("floor", "imputed"))
    for _ in range(2):
        result.save(path)
        result = glmlogit.load(path)
        assert result.methods_text() == wanted


VERSION_4 = {
    name: expected
    for path in sorted(KEPT.glob("expected-v4*.json"))
    for name, expected in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("name", VERSION_4)
def test_version_4_files_load_for_good(name):
    """The expected values are those of the fits before they were saved."""
    expect = VERSION_4[name]
    loaded, rows = glmlogit.load(KEPT / f"{name}-v4.json"), dataset(expect["data"]).dropna()
    rows = rows.query(expect["rows"])
    close(loaded.conf_int(), expect["limits"], 1e-9)
    close(loaded.predict_interval(rows).select_dtypes("number"), expect["intervals"], 1e-9)
    assert expect["words"] in loaded.methods_text()
    if "components" in expect:
        close(loaded.random_effects.iloc[:, :3], expect["components"], 1e-9)
