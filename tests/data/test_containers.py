"""The same values give the same answers from every container and dtype."""

import json
import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close, quietly, same_fit, simulated

import glmlogit
from glmlogit import DataError, FormulaError, clogit, logit, ologit
from glmlogit.formula.decimals import as_typed

STAGES = ["low", "mid", "high"]
LONG = 10**17


def values_of(seed):
    """Return columns as lists of what a person would type, with None for a few gaps."""
    random, frame = np.random.default_rng(seed), simulated(seed)
    columns = {
        "y": frame.y,
        "lab": (5.7 + frame.x / 3).round(1),
        "dose": random.choice([0.1, 0.2, 0.7], 300),
        "shift": (frame.z / 10).round(2),
        "weight": frame.z.round(1),
        "count": frame.w,
        "flag": frame.h == "p",
        "band": random.choice(["<65", ">=65"], 300),
        "stage": random.choice(STAGES, 300),
        "ward": LONG + random.integers(0, 3, 300),
        "site": LONG + frame.site,
        "set": LONG + frame.set,
    }
    lists = {name: column.tolist() for name, column in columns.items()}
    for name, column in lists.items():
        if name in ("site", "set", "ward") or random.random() < 0.5:
            column[random.integers(300)] = None
    return lists


def kind_of(values):
    return "stage" if "low" in values else type(next(v for v in values if v is not None))


def decimals(values):
    return [None if v is None else Decimal(str(v)) for v in values]


def series(dtype):
    return lambda values: pd.Series(values, dtype=dtype)


def typed(make, *types):
    return [lambda values, t=t: make(values, t) for t in types]


def polars_series(values, dtype):
    return pl.Series(values).cast(dtype)


def narrow_arrow(values, dtype):
    numbers = np.array(values, float).astype(dtype)
    return pa.array(numbers, mask=np.isnan(numbers))


def stage_dictionary(values):
    codes = pa.array([None if v is None else STAGES.index(v) for v in values], pa.int8())
    return pa.DictionaryArray.from_arrays(codes, STAGES, ordered=True)


ARROW = {
    float: [*typed(narrow_arrow, "f2", "f4", "f8"), lambda v: pa.array(decimals(v))],
    int: [*typed(pa.array, pa.int64(), pa.uint64()), lambda v: pa.array(decimals(v))],
    bool: [pa.array],
    str: [
        *typed(pa.array, pa.string(), pa.large_string()),
        lambda v: pa.array(v).dictionary_encode(),
    ],
    "stage": [stage_dictionary],
}
POLARS = {
    float: [*typed(polars_series, pl.Float32, pl.Float64), lambda v: pl.Series(decimals(v))],
    int: typed(polars_series, pl.Int64, pl.UInt64, pl.Int128, pl.Decimal(30, 0)),
    bool: [pl.Series],
    str: typed(polars_series, pl.String, pl.Categorical),
    "stage": typed(polars_series, pl.Enum(STAGES)),
}
PLAIN = {
    float: [*map(series, ["float64", "float32", "float16", "Float32", "float32[pyarrow]"])],
    int: [*map(series, ["Int64", "UInt64", "int64[pyarrow]"])],
    bool: [*map(series, ["boolean", "bool[pyarrow]"])],
    str: [*map(series, ["string", "string[pyarrow]", "category"])],
    "stage": [lambda v: pd.Series(pd.Categorical(v, STAGES))],
}
OBJECTS = {
    float: [list, decimals, lambda v: [None if x is None else np.float32(x) for x in v]],
    int: [list, decimals],
    bool: [list],
    str: [list],
    "stage": PLAIN["stage"],
}
CONTAINERS = {
    "pandas": (PLAIN, pd.DataFrame),
    "objects": (
        OBJECTS,
        lambda c: pd.DataFrame(c | {"stage": 0}, dtype=object).assign(stage=c["stage"]),
    ),
    "dict": (OBJECTS, dict),
    "pandas on arrow": (
        ARROW,
        lambda c: pd.DataFrame({n: pd.arrays.ArrowExtensionArray(v) for n, v in c.items()}),
    ),
    "arrow": (ARROW, pa.table),
    "arrow from pandas": (PLAIN, lambda c: pa.Table.from_pandas(pd.DataFrame(c))),
    "record batch": (ARROW, pa.record_batch),
    "polars": (POLARS, pl.DataFrame),
    "lazy polars": (POLARS, pl.LazyFrame),
    "dask": (PLAIN, lambda c: dd.from_pandas(pd.DataFrame(c), 3)),
}
TERMS = "I(lab >= 5.7) + C(dose) + count + flag + band + stage + C(ward)"
MODELS = [
    (logit, {"cluster": "site", "strata": "ward", "sampling_weights": "weight", "offset": "shift"}),
    (clogit, {"groups": "set", "reference": {"dose": np.float32(0.2)}}),
]


def computed(values):
    return values.compute().sort_index() if hasattr(values, "compute") else values


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_same_values_give_the_same_fit_table_and_predictions(container, seed):
    lists, (makers, build) = values_of(seed), CONTAINERS[container]
    # Each column takes its library's dtypes in turn, from a different start for each seed.
    choices = {name: makers[kind_of(values)] for name, values in lists.items()}
    data = build({n: c[(seed + k) % len(c)](lists[n]) for k, (n, c) in enumerate(choices.items())})
    clean = pd.DataFrame({name: PLAIN[kind_of(v)][0](v) for name, v in lists.items()})
    model, options = MODELS[seed % 2]
    with quietly():
        wanted, found = (model(f"y ~ {TERMS}", d, **options).fit() for d in (clean, data))
        assert list(found.params.index) == list(wanted.params.index)
        assert f"C(ward)[T.{LONG + 1}]" in found.params
        same_fit(found, wanted)
        assert str(found.table()) == str(wanted.table())
        close(computed(wanted.predict(data)), wanted.predict(clean))
        close(found.predict(clean), wanted.predict(clean))


def test_narrow_floats_become_the_decimals_that_they_print_as():
    random = np.random.default_rng(0)
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    powers = np.exp2(np.arange(-149, 128)).astype(np.float32)
    patterns = random.integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    for narrow in (every, powers, patterns, random.normal(size=50_000).astype(np.float32)):
        narrow = narrow[~np.isnan(narrow)]
        np.testing.assert_array_equal(as_typed(narrow), [float(str(value)) for value in narrow])


CLEAN = simulated().assign(lab=lambda f: (5.7 + f.x / 3).round(1), dose=lambda f: f.w / 10)
NARROW = CLEAN.astype({"lab": "float32", "dose": "float32"})


@pytest.mark.parametrize(
    "term",
    [
        "I(lab > 5.7)",
        "I(lab > single)",
        "I(lab > widened)",
        f"I(lab > {float(np.float32(5.7))})",
        "I(lab > np.float32(5.7))",
        "I(lab - cuts['diabetes'] > 0)",
        "I(~lab.between(0, 5.7))",
        "pd.cut(lab, edges)",
    ],
)
def test_cut_offs_on_float32_fall_where_they_were_typed(term, tmp_path):
    single, widened = np.float32(5.7), float(np.float32(5.7))
    edges, cuts = np.float32([0, 5.7, 9]), {"diabetes": single}  # noqa: F841
    result, wanted = logit(f"y ~ {term}", NARROW).fit(), logit("y ~ I(lab > 5.7)", CLEAN).fit()
    same_fit(result, wanted)
    result.save(tmp_path / "model.json")
    for model in (result, glmlogit.load(tmp_path / "model.json")):
        close(model.predict({"lab": [widened, 5.8]}), wanted.predict({"lab": [5.7, 5.8]}))


@pytest.mark.parametrize("level", [0.2, np.float32(0.2), float(np.float32(0.2))])
@pytest.mark.parametrize("dtype", ["float32", "category"])
def test_float32_levels_are_named_and_found_as_typed(level, dtype):
    result = logit("y ~ C(dose)", NARROW.astype({"dose": dtype}), reference={"dose": level}).fit()
    assert list(result.params.index[1:]) == ["C(dose)[T.0.1]", "C(dose)[T.0.3]"]
    close(result.predict({"dose": level}), CLEAN.y[CLEAN.w == 2].mean())


def test_values_given_as_float32_are_read_as_typed():
    result = logit("y ~ I(lab >= 5.7) + x", NARROW).fit()
    for at in (np.float32([5.7]), [np.float32(5.7)]):
        found = result.contrast("lab", at=at, versus=np.float32(5.6))
        close(found.estimate, result.params.iloc[1])


def test_a_stata_file_fits_as_the_frame_that_it_was_written_from(tmp_path):
    clean = CLEAN.assign(stage=pd.Categorical.from_codes(CLEAN.w - 1, STAGES))
    stored = clean.astype({"lab": "float32", "dose": "float32", "y": "int8", "site": "float32"})
    stored.to_stata(tmp_path / "study.dta", write_index=False, version=118)
    formula = "y ~ pd.cut(lab, [0, 5.6, 5.7, 9]) + stage + I(dose == 0.1):x"
    fits = [
        logit(formula, f, cluster="site").fit()
        for f in (pd.read_stata(tmp_path / "study.dta"), clean)
    ]
    same_fit(*fits)
    assert str(fits[0].table()) == str(fits[1].table())


def test_long_ids_can_be_compared_and_saved(tmp_path):
    frame = CLEAN.assign(id=LONG + CLEAN.w)
    wanted = logit("y ~ I(w == 2)", frame).fit()
    for term in (f"I(id == {LONG + 2})", f"id.isin([{LONG + 2}])"):
        same_fit(logit(f"y ~ {term}", frame).fit(), wanted)
    result = logit("y ~ C(id)", frame).fit()
    result.save(tmp_path / "model.json")
    close(glmlogit.load(tmp_path / "model.json").predict(frame), result.predict())
    with pytest.raises(FormulaError, match="last digits"):
        logit("y ~ I(id % 2)", frame)


@pytest.mark.parametrize(
    ("ids", "formula", "options"),
    [
        (LONG + CLEAN.site * 1.0, "y ~ x", {"cluster": "id"}),
        ((CLEAN.site + 10**8).astype("float32"), "y ~ x", {"cluster": "id"}),
        (LONG + CLEAN.site * 1.0, "y ~ C(id)", {}),
        (LONG + CLEAN.site, "y ~ C(id // 2)", {}),
    ],
)
def test_ids_that_floats_have_merged_are_refused(ids, formula, options):
    with pytest.raises(DataError, match="round to the same number"):
        logit(formula, CLEAN.assign(id=ids), **options)


def test_declared_orders_are_the_order_of_an_ordinal_response():
    stages = [STAGES[k - 1] for k in CLEAN.w]
    wanted = ologit("w ~ x", CLEAN).fit()
    halves = pa.chunked_array([stage_dictionary(stages[:9]), stage_dictionary(stages[9:])])
    enum = pl.DataFrame({"x": CLEAN.x.to_numpy(), "stage": polars_series(stages, pl.Enum(STAGES))})
    for data in (enum, pa.table({"x": CLEAN.x, "stage": halves})):
        same_fit(ologit("stage ~ x", data).fit(), wanted)


@pytest.mark.parametrize("build", [pl.DataFrame, pl.LazyFrame, pa.table])
@pytest.mark.parametrize("name", ["*", "^x$"])
def test_names_that_polars_takes_for_patterns(name, build):
    data = build({"y": CLEAN.y.tolist(), name: CLEAN.g.tolist(), "x": CLEAN.x.tolist()})
    same_fit(logit(f"y ~ `{name}` + x", data).fit(), logit("y ~ g + x", CLEAN).fit())


def test_polars_needs_no_pyarrow():
    code = """
import sys
sys.modules["pyarrow"] = None
import glmlogit, polars as pl
data = pl.DataFrame({"y": [0, 1, 1, 0, 1, 0, None], "g": list("aaabbbb")})
print(glmlogit.logit("y ~ g", data).fit().params.iloc[1])
"""
    close(float(subprocess.check_output([sys.executable, "-c", code])), np.log(1 / 4))


def test_a_saved_condition_without_brackets_still_predicts_as_it_was_fitted(tmp_path):
    frame, path = CLEAN.assign(flag=CLEAN.x > 0), tmp_path / "model.json"
    result = logit("y ~ I(w > (1 & flag))", frame).fit()
    result.save(path)
    assert json.loads(path.read_text())["factors"][0]["code"] == "I(Q('w') > 1 & Q('flag'))"
    close(glmlogit.load(path).predict(frame), result.predict())
