"""The verdict on separation, and what is reported under it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from support import close, dataset, quietly, simulated

import glmlogit
from glmlogit import InferenceWarning, NotDefinedError, SeparationWarning, logit, mnlogit
from glmlogit.engine import geometry

UNITS = [(1, 0), (0.1, 0), (1e-9, 0), (1e9, 0), (60, 1.7e9), (0.1, 2010)]


def constraint_rows(name, x, y, sets):
    """Albert and Anderson's rows, with the slopes first."""
    one, classes, pairs = np.column_stack([x, np.ones(len(x))]), np.eye(y.max() + 1), enumerate(y)
    if name == "logit":
        return one * (2 * y - 1)[:, None]
    if name == "mnlogit":
        return np.array(
            [
                np.kron(one[i], (classes[k] - rival)[1:])
                for i, k in pairs
                for rival in classes
                if not rival[k]
            ]
        )
    if name == "ologit":
        cuts = classes[:, :-1]
        above = [[*-x[i], *cuts[k]] for i, k in enumerate(y) if k < y.max()]
        return np.array(above + [[*x[i], *-cuts[k - 1]] for i, k in pairs if k])
    case, control = np.nonzero((sets == sets[:, None]) & (y[:, None] > y))
    return x[case] - x[control]


def textbook_verdict(rows, slopes):
    """On small integers, plain linear programs are reliable."""
    count, size = rows.shape
    objective, bounds = [0] * size + [-1] * count, [(None, None)] * size + [(0, 1)] * count
    apart = (
        linprog(objective, np.hstack([-rows, np.eye(count)]), np.zeros(count), bounds=bounds).x[
            size:
        ]
        > 0.5
    )
    fates = []
    for unit in np.eye(size)[:slopes]:
        up, down = (
            linprog(-s * unit, -rows, np.zeros(count), bounds=(-1, 1)).fun < -1e-9 for s in (1, -1)
        )
        fates.append(np.nan if up and down else np.inf if up else -np.inf if down else 0)
    return "complete" if apart.all() else "quasi-complete" if apart.any() else "none", fates


@pytest.mark.parametrize("name", ["logit", "mnlogit", "ologit", "clogit"])
@pytest.mark.parametrize("scipy_fails", [False, True])
def test_random_problems_in_awkward_units(name, scipy_fails, monkeypatch):
    if scipy_fails:
        monkeypatch.setattr(geometry, "nnls", lambda rows, *_, **__: (np.ones(rows.shape[1]), 0))
    kinds = set()
    for seed in range(30):
        random = np.random.default_rng(seed)
        size = 12 if seed % 10 == 0 else 1 + seed % 3
        count = 6 * size + 9
        x = np.where(
            np.arange(size) % 2,
            random.random((count, size)) < 0.2,
            random.integers(-4, 5, (count, size)),
        )
        linear = x @ random.normal(0, 1 + seed % 4, size) + random.logistic(size=count)
        y = np.digitize(linear, np.quantile(linear, [0.3, 0.7] if name[0] in "mo" else [0.5]))
        sets = np.arange(count) // 3
        rows = constraint_rows(name, x, y, sets)
        if np.linalg.matrix_rank(rows) < rows.shape[1]:
            continue
        kind, fates = textbook_verdict(rows, size * (2 if name == "mnlogit" else 1))
        scale, shift = np.array(UNITS)[random.integers(0, len(UNITS), size)].T
        frame = pd.DataFrame(x * scale + shift).add_prefix("x").assign(y=y)
        options = {"groups": "set"} if name == "clogit" else {}
        with quietly():
            result = getattr(glmlogit, name)(
                "y ~ .", frame.assign(set=sets) if options else frame, **options
            ).fit()
        names = result.params.index.get_level_values("term")
        slopes = np.concatenate([result.params[names == f"x{k}"] for k in range(size)])
        assert (result.separation.kind, result.converged) == (kind, True), seed
        close(np.where(np.isfinite(slopes), 0, slopes), fates)
        kinds.add(kind)
    assert {"none", "quasi-complete"} <= kinds


def test_complete_separation_by_one_variable():
    frame = pd.DataFrame({"size": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]}, list("abcdef"))
    with pytest.warns(SeparationWarning, match="size ≥ 4 have y = 1.*size ≤ 3 have y = 0"):
        result = logit("y ~ size", frame).fit()
    found = result.separation
    assert (found.kind, list(found.rows), result.llf) == ("complete", list("abcdef"), 0)
    assert 3 < -found.direction["Intercept"] / found.direction["size"] < 4
    with pytest.warns(InferenceWarning, match="NaN in 1 row"):
        close(result.predict({"size": [0, 3, 3.5, 4, 8]}), [0, 0, np.nan, 1, 1])


def test_two_points_leave_the_intercept_undetermined():
    with pytest.warns(SeparationWarning):
        result = logit("y ~ x", {"x": [-1, 1], "y": [0, 1]}).fit()
    close(result.params, [np.nan, np.inf])
    assert (result.separation.kind, result.separation.undetermined) == ("complete", ["Intercept"])
    assert "not determined" in str(result.summary())
    # The profile is 2 log σ(β), which falls by 1.92 at this limit.
    limit = result.conf_int(method="profile").loc["x", "conf_low"]
    close(limit, -np.log(np.expm1(1.959963984540054**2 / 4)), 1e-7)
    # By default the limit is where these data have a chance of 5%.
    close(result.conf_int().loc["x", "conf_low"], -np.log(0.05**-0.5 - 1), 1e-7)


@pytest.mark.parametrize(
    ("gap", "kind"),
    [(1e-7, "none"), (1e-9, "none"), (4e-16, "quasi-complete"), (-1e-9, "complete")],
)
def test_hairlines_and_ties(gap, kind):
    frame = {"x": [-2, -1, 0.3, 0.3 + gap, 1, 2], "y": [0, 0, 1, 0, 1, 1]}
    assert logit("y ~ x", frame).check_separation().kind == kind


def test_the_limit_is_the_fit_on_the_other_rows():
    frame = simulated().assign(y=lambda f: f.y.where(f.g != "a", 0))
    with pytest.warns(SeparationWarning, match="rows with g = a have y = 0"):
        result = logit("y ~ x + g", frame).fit()
    rest = logit("y ~ x + g", frame[frame.g != "a"]).fit()
    assert result.separation.infinite == {"Intercept": -np.inf, "g[T.b]": np.inf, "g[T.c]": np.inf}
    close(
        [result.params["x"], result.bse["x"], result.llf],
        [rest.params["x"], rest.bse["x"], rest.llf],
    )
    close(
        result.conf_int(method="profile").loc["x"], rest.conf_int(method="profile").loc["x"], 1e-7
    )
    between = result.contrast("g", at="c", versus="b")
    close(between[["estimate", "std_error"]], [[rest.params["g[T.c]"], rest.bse["g[T.c]"]]])
    close(result.wald_test("g[T.b] = g[T.c]").statistic, rest.tvalues["g[T.c]"] ** 2)
    intervals = result.predict_interval()
    close(intervals[frame.g != "a"], rest.predict_interval())
    assert intervals[frame.g == "a"].drop(columns="estimate").isna().all(axis=None)
    margin = result.margins("g", scale="risk")
    assert list(margin.std_error.isna()) == [True, False, False]
    with pytest.raises(NotDefinedError, match="likelihood ratio"):
        result.wald_test("g")
    close(pickle.loads(pickle.dumps(result)).predict(frame), result.predict())


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"sampling_weights": "z"}, {}])
def test_a_sandwich_leaves_an_infinite_estimate_without_error_limit_or_p(options):
    frame = simulated().assign(y=lambda f: f.y.where(f.g != "c", 1))
    with quietly():
        row = logit("y ~ x + g", frame, **options).fit(cov_type="HC0").coefficients().loc["g[T.c]"]
    assert row.estimate == np.inf
    assert row[["std_error", "statistic", "p_value", "conf_low", "conf_high"]].isna().all()


def test_counts_and_zero_weights():
    counts = {"k": [0, 3, 5], "n": [4, 7, 5], "x": [1, 2, 3], "w": [1, 1, 0]}
    assert list(logit("k ~ x", counts, trials="n").check_separation().rows) == [0, 2]
    frame = {"y": [0, 0, 1, 1, 0], "x": [1, 2, 3, 4, 5], "w": [1, 1, 1, 1, 0]}
    assert logit("y ~ x", frame).check_separation().kind == "none"
    assert logit("y ~ x", frame, freq_weights="w").check_separation().kind == "complete"


def test_a_masked_class_still_leaves_the_others_estimable():
    frame = simulated().query("not (g == 'c' and grade == 3)")
    with pytest.warns(SeparationWarning, match="None of the .* rows with g = c has grade = 3"):
        result = mnlogit("grade ~ g", frame).fit()
    close(
        result.predict({"g": ["a", "b", "c"]}), pd.crosstab(frame.g, frame.grade, normalize="index")
    )


def test_an_interaction_cell_is_named():
    frame = simulated().assign(y=lambda f: f.y.where((f.g != "b") | (f.h != "q"), 1))
    assert "rows with g = b and h = q have y = 1" in str(
        logit("y ~ g * h", frame).check_separation()
    )


def test_many_levels_without_events():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"level": np.arange(3000) % 100, "x": random.normal(size=3000)})
    frame["y"] = (random.random(3000) < 0.04) | (frame.index == 0)
    found = logit("y ~ x + C(level)", frame).check_separation()
    empty = np.flatnonzero(~frame.groupby("level").y.any())
    assert found.infinite == {f"C(level)[T.{level}]": -np.inf for level in empty}
    assert len(str(found)) < 700


def test_an_answer_that_fails_its_check_is_undecided(monkeypatch):
    monkeypatch.setattr(geometry, "nearest_in_cone", lambda rows, _: np.eye(len(rows))[0])
    with (
        pytest.warns(SeparationWarning, match="undecided"),
        pytest.warns(glmlogit.ConvergenceWarning),
    ):
        result = logit("HG ~ NV + PI + EH", dataset("endometrial")).fit(max_iter=20)
    assert result.separation.kind == "undecided"
