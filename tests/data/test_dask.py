"""A Dask frame gives the answer of the same rows in memory, however it is partitioned."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close, quietly, same_fit, simulated

import glmlogit
from glmlogit import DataError, FormulaError, NotDefinedError, clogit, logit, mnlogit, ologit

FRAME = simulated(3, 400).assign(trials=lambda f: f.w + 1, survey=lambda f: f.z**2)
FRAME.loc[[5, 200], "x"] = np.nan
FRAME.loc[[7], "g"] = None


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def awkward(frame, by=("y", "g")):
    """Partition after sorting, so that partitions lack classes and levels; one is empty."""
    frame = frame.sort_values(list(by)) if by else frame
    cuts = [0, 3, 3, 150, len(frame)]
    pieces = [dask.delayed(frame.iloc[cuts[k] : cuts[k + 1]]) for k in range(4)]
    return dd.from_delayed(pieces, meta=frame.iloc[:0])


def both(model, formula, frame=FRAME, fit=None, by=("y", "g"), **options):
    with quietly():
        return [
            model(formula, data, **options).fit(**fit or {}) for data in (frame, awkward(frame, by))
        ]


@pytest.mark.parametrize(
    ("model", "formula", "options", "fit"),
    [
        (logit, "y ~ x * g + z", {"freq_weights": "w", "offset": "z"}, {}),
        (logit, "y ~ x + g", {"trials": "trials"}, {"cov_type": "HC3"}),
        (logit, "y ~ x + g", {"cluster": "site"}, {}),
        (logit, "y ~ x + g", {"sampling_weights": "survey", "strata": "h", "cluster": "site"}, {}),
        (logit, "y ~ x", {"sampling_weights": "survey", "strata": "g", "subset": "keep"}, {}),
        (logit, "y ~ x + C(w)", {"reference": {"w": 2}}, {"method": "firth"}),
        (logit, "y ~ center(x) + scale(z) + poly(site, 3) + I(2 * center(x))", {}, {}),
        (logit, "y ~ cr(x, knots=[-0.5, 0.5]) + bs(center(z), knots=[0])", {}, {}),
        (mnlogit, "grade ~ x + g", {"baseline": 2, "cluster": "site"}, {}),
        (ologit, "grade ~ x + g", {"freq_weights": "w"}, {"cov_type": "HC0"}),
        (clogit, "y ~ x + g", {"groups": "set"}, {}),
    ],
)
def test_same_fit_as_in_memory(model, formula, options, fit):
    local, spread = both(model, formula, FRAME.assign(keep=FRAME.z < 4), fit, **options)
    same_fit(local, spread)
    assert list(local.params.index) == list(spread.params.index)
    assert (local.nobs, local.df_resid) == (spread.nobs, spread.df_resid)
    assert local.missing.to_dict() == spread.missing.to_dict()
    close(local.llnull, spread.llnull)


def test_many_partitions_and_categories_that_each_knows_differently():
    frame = FRAME.sort_values("w")
    spread = dd.from_pandas(frame, 20, sort=False).astype({"w": "category", "g": "category"})
    local = frame.astype({"w": "category"})
    same_fit(logit("y ~ x + w + g", local).fit(), logit("y ~ x + w + g", spread).fit())


def test_sets_that_are_already_whole_and_sets_that_are_cut():
    for cuts in (80, 7):
        spread = dd.from_pandas(FRAME, chunksize=cuts * 5 + (cuts == 7) * 102)
        local = clogit("y ~ x", FRAME, groups="set").fit()
        result = clogit("y ~ x", spread, groups="set").fit()
        same_fit(local, result)
        with quietly():
            close(result.predict(spread).compute().sort_index(), local.predict(FRAME))


def test_separated_fit_with_its_verdict_and_predictions():
    frame = FRAME.assign(y=FRAME.y.where(FRAME.g != "c", 0))
    local, spread = both(logit, "y ~ x + g", frame)
    same_fit(local, spread)
    assert spread.separation.kind == "quasi-complete"
    assert spread.separation.infinite == {"g[T.c]": -np.inf}
    assert f"{len(local.separation.rows)} rows" in str(spread.separation)
    close(spread.predict().compute().sort_index(), local.predict())
    with pytest.raises(NotDefinedError, match="gather"):
        _ = spread.separation.rows


def test_analyses_that_are_sums():
    local, spread = both(logit, "y ~ x + g * h")
    close(spread.anova().statistic, local.anova().statistic, 1e-7)
    close(spread.calibration_table(), local.calibration_table())
    close(spread.calibration_table(awkward(FRAME)), local.calibration_table())
    for analysis in ("margins", "contrast"):
        for variable in ("x", "g"):
            found, wanted = (getattr(fit, analysis)(variable) for fit in (spread, local))
            close(found[["estimate", "std_error"]], wanted[["estimate", "std_error"]], 1e-7)
    assert "Rows left out    3 with missing values (x: 2 and g: 1)" in str(spread.summary())


def test_approximate_bin_edges_are_said_to_be():
    frame = simulated(1, 12_000)
    table = logit("y ~ x", dd.from_pandas(frame, 2)).fit().calibration_table()
    assert "approximate" in table.note.iloc[0]
    assert table.n.sum() == len(frame)
    assert table.n.between(1190, 1210).all()


def test_predictions_are_lazy():
    local, spread = both(ologit, "grade ~ x + g")
    for method in ("predict", "classify", "predict_interval"):
        lazy = getattr(spread, method)(awkward(FRAME))
        assert dask.is_dask_collection(lazy)
        close(lazy.compute().sort_index(), getattr(local, method)(FRAME))


def test_only_needed_columns_are_read(tmp_path):
    read = []

    def load(number, columns=None):
        read.append(columns)
        return FRAME.iloc[number::2][columns or FRAME.columns]

    logit("y ~ x", dd.from_map(load, [0, 1], meta=FRAME.iloc[:0])).fit()
    assert {name for columns in read for name in columns} == {"x", "y"}
    assert len(read) <= 2 * 10


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ bs(x, df=5)", FormulaError, r"knots=\["),
        ("y ~ I(x - x.mean())", FormulaError, "other rows"),
        ("y ~ pd.qcut(x, 2, labels=False, duplicates='drop')", FormulaError, "other rows"),
        ("grade ~ x", DataError, rf"0 \({(FRAME.dropna(subset='x').grade == 0).sum()} rows\)"),
        ("y ~ twins", DataError, "only in case"),
    ],
)
def test_refusals(formula, error, message):
    frame = FRAME.assign(twins=np.where(FRAME.y == 1, "A", "a"))
    with pytest.raises(error, match=message):
        logit(formula, awkward(frame))


def test_what_would_gather_the_rows_does_not_run():
    result = logit("y ~ x", awkward(FRAME)).fit()
    with pytest.raises(NotDefinedError, match="gather"):
        result.nonlinearity_test("x")


def test_data_that_change_under_the_model_are_refused(tmp_path):
    FRAME.to_csv(path := tmp_path / "rows.csv", index=False)
    model = logit("y ~ x", dd.from_map(lambda file: pd.read_csv(file), [path]))
    FRAME.iloc[:300].to_csv(path, index=False)
    with pytest.raises(glmlogit.DataError, match="changed"):
        model.fit()


@pytest.mark.parametrize("files", [2, 7])
def test_sets_stay_whole_when_dask_joins_files_differently_for_each_selection(files, tmp_path):
    frame = simulated(4, 420).assign(set=np.arange(420) // 28)
    for k, rows in enumerate(np.array_split(np.arange(420), files)):
        frame.iloc[rows].to_parquet(tmp_path / f"{k}.parquet")
    spread = dd.read_parquet(tmp_path)
    spread = spread[spread.set >= 0]
    formula = "y ~ x + z + g + h + w + site + grade"
    local, result = (clogit(formula, data, groups="set").fit() for data in (frame, spread))
    same_fit(local, result)
    for lazy in (result.predict(), result.predict(spread), local.predict(spread)):
        close(lazy.compute().sort_index(), local.predict())


@pytest.mark.parametrize("label", [int, str, lambda k: 2**63 - 20 + k])
def test_clusters_are_counted_once_across_partitions_against_their_limit(label, monkeypatch):
    frame = simulated(0, 600)
    frame["site"] = pd.Series([label(k) for k in frame.site.tolist()])
    spread = dd.from_pandas(frame, 12)
    monkeypatch.setattr("glmlogit.data.dask.first_pass.MAX_CLUSTERS", 40)
    same_fit(*(logit("y ~ x", rows, cluster="site").fit() for rows in (spread, frame)), 1e-6)
    monkeypatch.setattr("glmlogit.data.dask.first_pass.MAX_CLUSTERS", 39)
    with pytest.raises(DataError, match="over 39 distinct"):
        logit("y ~ x", spread, cluster="site")
