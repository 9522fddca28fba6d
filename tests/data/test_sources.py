"""Frames from lazy queries, other programs' files and tallies give the fit of the clean rows."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from formulaic.utils.stateful_transforms import stateful_transform
from support import close, quietly, same_fit, simulated

import glmlogit
from glmlogit import DataError, FormulaError, OptionError, describe, logit
from glmlogit.sklearn import LogitClassifier

ROWS = simulated().assign(risk=lambda d: d.z / 6, gap=lambda d: d.z.mask(d.index % 7 == 0))
PLAIN, OTHER = logit("y ~ x + z", ROWS[::2]).fit(), logit("y ~ z", ROWS[::2]).fit()
MIXED = logit("y ~ x + (1 | site)", ROWS.assign(y=ROWS.y | (ROWS.site < 9))).fit()

# Each call that takes data, and reads them more than once or might.
CALLS = {
    "logit": lambda d: logit("y ~ I(x > 0) + C(w)", d).fit(),
    "screen": lambda d: glmlogit.screen("y ~ x", d, ["z", "g"]),
    "impute": lambda d: glmlogit.impute(d, "y ~ gap + x", m=2, cluster="site"),
    "describe": lambda d: describe(d, ["x", "g"], by="y"),
    "predictions": lambda d: glmlogit.predictions(d, outcome="y", risk="risk").performance(),
    "given": lambda d: glmlogit.from_coefficients("y ~ x", {"Intercept": 0, "x": 1}, d).predict(),
    "auc_test": lambda d: PLAIN.auc_test(OTHER, d),
    "best_threshold": lambda d: PLAIN.best_threshold("f1", d),
    "report": lambda d: PLAIN.report("report.html", data=d, diagnostics=False),
    "mixed": MIXED.predict,
    "mixed interval": MIXED.predict_interval,
    **{
        name: getattr(PLAIN, name)
        for name in [
            "predict",
            "predict_interval",
            "classify",
            "performance",
            "calibration_table",
            "thresholds",
            "hosmer_lemeshow",
            "spiegelhalter_test",
            "recalibrate",
        ]
    },
    **{name: getattr(PLAIN.plot, name) for name in ("calibration", "roc", "decision_curve")},
}


@pytest.mark.parametrize("name", CALLS)
def test_a_lazy_frame_is_collected_once(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    collections = []

    def shuffled(frame):
        collections.append(len(frame))
        return frame.sample(fraction=1, shuffle=True, seed=len(collections))

    CALLS[name](pl.from_pandas(ROWS).lazy().map_batches(shuffled))
    assert collections == [len(ROWS)]


def labelled(values, labels):
    frame = ROWS.assign(v=values)
    frame.attrs = {"variable_value_labels": {"v": labels}}
    return frame


CODES, SEXES = (ROWS.h == "p") + 1.0, {1.0: "Male", 2.0: "Female"}
SMOKING = {0.0: "Never", 1.0: "Former", 2.0: "Current"}


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (CODES == 2, SEXES),
        (CODES - 1, SEXES),
        (CODES + 1, SEXES),
        ((ROWS.w > 1) * 1, SMOKING),
        (pd.Categorical(ROWS.h).codes, {0.0: "Male", 1.0: "Female"}),
    ],
)
def test_value_labels_do_not_outlive_a_recoding(values, labels):
    frame = labelled(values, labels)
    for table in (logit("y ~ C(v)", frame).fit().table(), describe(frame, ["C(v)"])):
        assert not any(text in str(table) for text in labels.values())


def test_value_labels_serve_the_codes_that_they_were_written_for():
    frame = labelled(CODES, SEXES | {9.0: "Refused"})
    assert "Female" in str(logit("y ~ C(v)", frame).fit().table())
    assert "ale" not in str(logit("y ~ C(3 - v)", frame).fit().table().to_frame()["level"])
    scale = labelled(ROWS.w * 1.0, {1.0: "Disagree", 3.0: "Agree"})
    assert list(describe(scale, ["C(v)"]).to_frame()["level"]) == ["Disagree", "2", "Agree"]


def test_given_levels_for_the_old_codes_are_refused():
    frame, levels = ROWS.assign(v=CODES - 1), {"v": SEXES}
    with pytest.raises(OptionError, match="recoded"):
        logit("y ~ v", frame, levels=levels).fit().table()
    with pytest.raises(OptionError, match="recoded"):
        describe(frame, ["v"], levels=levels)


@pytest.mark.parametrize("terms", ["I(v >= 5.7)", "I(v > cut)", "C(v)", "pd.cut(v, [0, 5.8, 9])"])
@pytest.mark.parametrize(
    "wrap",
    [pd.DataFrame, pl.from_pandas, lambda d: dd.from_pandas(d, 3), lambda d: d.astype(object)],
)
def test_a_widened_float32_is_the_decimal_that_was_typed(terms, wrap):
    typed = ROWS.assign(v=(5.4 + ROWS.z / 8).round(1))
    widened, cut = typed.astype({"v": "float32"}).astype({"v": float}), 5.8
    expected = logit(f"y ~ {terms}", typed).fit()
    cut = float(np.float32(cut))
    found = logit(f"y ~ {terms}", wrap(widened)).fit()
    pd.testing.assert_series_equal(found.params, expected.params)
    close(found.predict(widened), expected.predict(typed))


def test_the_zeros_of_a_sas_transport_file_are_zeros():
    clean = ROWS[["y", "x", "z"]].assign(w=ROWS.w - 1, v=ROWS.grade, flag=ROWS.h == "p") * 1.0
    read = clean.replace(0, 5.397605346934028e-79)
    for formula in ("y ~ x + z + flag + I(v > 0)", "y ~ C(v)"):
        fits = [logit(formula, one, sampling_weights="w").fit() for one in (read, clean)]
        assert str(fits[0].table()) == str(fits[1].table())


@pytest.mark.parametrize("terms", ["I(t > 0)", "I(t > 0) + x + z + u"])
@pytest.mark.parametrize("weights", ["k / 2", "k / 3 / 1000", "k * z"])
def test_sas_zeros_stay_zeros_after_arithmetic(weights, terms):
    clean = ROWS[["y", "x", "z"]].assign(k=ROWS.w - 1, v=ROWS.grade) * 1.0
    frames = [
        one.eval(f"w = {weights}").eval("t = v * (k + z * (x > 0))").eval("u = 7 * v")
        for one in (clean.replace(0, 2.0**-260), clean)
    ]
    found, expected = (logit(f"y ~ {terms}", one, sampling_weights="w").fit() for one in frames)
    assert found.nobs == (clean.k > 0).sum()
    close(found.params, expected.params)
    row = {"x": 0.0, "z": 1.0, "u": 0.0}
    close(found.predict(row | {"t": 7 * 2.0**-260}), expected.predict(row | {"t": 0.0}))


def test_numbers_that_are_truly_tiny_are_kept():
    chances = np.append([1e-70, 3e-79], ROWS.z[2:] / 6)
    for values in (ROWS.z * 1e-79, 10.0 ** (2 - 20 * ROWS.z), chances):
        frame = ROWS.assign(v=values, logged=np.log(values))
        close(logit("y ~ log(v)", frame).fit().params, logit("y ~ logged", frame).fit().params)


@stateful_transform
def from_median(x, _state=None):
    return x - _state.setdefault("median", np.median(x))


LEARNED = [
    "center(v)",
    "scale(v)",
    "standardize(v)",
    "scale(log(v), ddof=0)",
    "poly(v, 3)",
    "cr(v, knots=[2, 3])",
    "cc(v, knots=[2, 3])",
    "I(scale(v) ** 2)",
]
IN_MEMORY = ["cr(v, df=3)", "bs(v, df=4)", "rcs(v, 4)", "scale(poly(v, 2))", "from_median(v)"]


@pytest.mark.parametrize("terms", LEARNED + IN_MEMORY)
def test_learned_transforms_count_weights_and_trials(terms):
    people = simulated(1, 2000).assign(v=lambda d: (d.z**2 / 5 + 1).round(1))[["y", "v"]]
    tally = people.value_counts().rename("w").reset_index()
    counts = people.groupby("v")["y"].agg(y="sum", n="size").reset_index()
    expected = logit(f"y ~ {terms}", people).fit()
    models = [logit(f"y ~ {terms}", tally, freq_weights="w")]
    models.append(logit(f"y ~ {terms}", counts, trials="n"))
    if terms in LEARNED:
        models.append(logit(f"y ~ {terms}", dd.from_pandas(tally, 3), freq_weights="w"))
    for model in models:
        close(model.fit(cov_type="model").params, expected.params, 1e-7, 1e-8)


CUTOFF = {"z": 3.0}


def is_high(values):
    return values > CUTOFF["z"]


@pytest.mark.parametrize("formula", ["y ~ is_high(z) + x", "is_high(z) ~ x"])
def test_a_function_that_changes_is_refused(formula, monkeypatch):
    frame = simulated(0, 20_000)
    result = logit(formula, frame).fit()
    before, restored = result.performance(ROWS), pickle.loads(pickle.dumps(result))
    with monkeypatch.context() as patch:
        patch.setitem(CUTOFF, "z", 3.002)
        for one in (result, restored):
            with pytest.raises(FormulaError, match="no longer gives"):
                one.performance(ROWS)
    pd.testing.assert_frame_equal(result.performance(ROWS), before)


def test_a_pickled_classifier_keeps_no_sample_of_its_rows():
    classifier = LogitClassifier(formula="is_high(z)").fit(ROWS[["z"]], ROWS.y)
    assert not any(value.tobytes() in pickle.dumps(classifier) for value in ROWS.z.to_numpy())


def test_a_function_that_gives_conditions_or_steps_is_shown_as_they_are():
    expected = logit("y ~ I(z > 3)", ROWS).fit().table().to_frame().drop(columns="variable")
    for terms in ("np.greater(z, 3)", "is_high(z)"):
        found = logit(f"y ~ {terms}", ROWS).fit().table().to_frame()
        pd.testing.assert_frame_equal(found.drop(columns="variable"), expected)
    assert "z" in str(logit("y ~ z + is_high(z)", ROWS).fit().table())

    def band(values):
        return np.floor(values)

    with pytest.raises(glmlogit.NotDefinedError, match="no slope"):
        logit("y ~ band(z)", ROWS).fit().margins("z")


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.assign(x=d.x * 2),
        lambda d: d.assign(x=d.x.mask(d.index == 3)),
        lambda d: d.assign(x=d.x.to_numpy()[::-1]),
        lambda d: d.assign(g=d.g.replace({"a": "b", "b": "a"})),
    ],
)
def test_a_rewritten_file_is_refused(change, tmp_path):
    ROWS.to_parquet(path := tmp_path / "rows.parquet")
    result = logit("y ~ x + g", dd.read_parquet(path)).fit()
    change(ROWS).to_parquet(path)
    for use in (result.margins, result.anova, lambda: result.predict().compute()):
        with pytest.raises(DataError, match="has changed"):
            use()


def test_only_some_partitions_need_cleaning():
    frame = ROWS.assign(x=ROWS.x.mask(ROWS.index < 9, 2.0**-260).mask(ROWS.index == len(ROWS) - 1))
    whole, parts = (logit("y ~ I(x == 0) + x", d).fit() for d in (frame, dd.from_pandas(frame, 3)))
    np.testing.assert_allclose(parts.params, whole.params, 1e-7)


@pytest.mark.parametrize("wrap", [pd.DataFrame, lambda d: dd.from_pandas(d, 4)])
def test_new_data_are_judged_within_the_subset(wrap):
    frame = ROWS.assign(kept=ROWS.index < 170)
    result = logit("y ~ x", frame, subset="kept").fit()
    assert result.calibration_table(wrap(frame))["n"].sum() == 170
    # Rows that are all outside it, or that lack its column, are another sample.
    assert result.calibration_table(wrap(frame[~frame.kept]))["n"].sum() == 130
    assert result.calibration_table(wrap(ROWS))["n"].sum() == 300
    close(result.recalibrate(frame).params, result.params, 1e-7)
    assert result.predict(frame).notna().all()


def test_imputation_keeps_to_the_subset():
    frame = ROWS.assign(kept=ROWS.h == "p")
    completed = glmlogit.impute(frame, "y ~ gap + x", m=2, subset="kept")
    alone = glmlogit.impute(frame[frame.kept], "y ~ gap + x", m=2)
    pd.testing.assert_frame_equal(completed[1][frame.kept], alone[1])
    pd.testing.assert_frame_equal(completed[1][~frame.kept], frame[~frame.kept])


@pytest.mark.parametrize("wrap", [pd.DataFrame, lambda d: dd.from_pandas(d, 3)])
def test_a_text_exposure_beside_a_matching_variable_is_coded_as_numbers_are(wrap, tmp_path):
    frame = ROWS.assign(old=ROWS.set % 2, number=(ROWS.h == "q") * 1)
    text = glmlogit.clogit("y ~ h + h:old", wrap(frame), groups="set").fit()
    same_fit(text, glmlogit.clogit("y ~ number + number:old", frame, groups="set").fit())
    text.save(tmp_path / "model.json")
    assert list(glmlogit.load(tmp_path / "model.json").params.index) == ["h[T.q]", "h[T.q]:old"]


def test_a_set_with_a_missing_value_has_no_shares():
    result = glmlogit.clogit("y ~ x", ROWS, groups="set").fit()
    with pytest.warns(glmlogit.InferenceWarning, match="4 complete rows"):
        shares = result.predict(ROWS[:10].assign(x=ROWS.x.mask(ROWS.index == 2)))
    assert shares[:5].isna().all()
    close(shares[5:], result.predict(ROWS[5:10]))


def test_refusals_name_options_that_exist():
    with pytest.raises(DataError, match="^cluster= applies"), quietly():
        glmlogit.clogit("y ~ x", ROWS, groups="set", cluster=["set", "site"])
