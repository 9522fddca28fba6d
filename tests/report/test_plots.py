"""Figures draw the numbers of the analyses, inside their frame, and leave no trace."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import BIRTHWT, close, dataset, quietly, simulated

from glmlogit import NotDefinedError, OptionError, clogit, logit, mnlogit, ologit

PLOTS = {
    "forest": {"crude": True},
    "effect": {"variable": "x", "by": "h"},
    "boundary": {},
    "separation": {},
    "profile": {},
    "influence": {},
    "convergence": {},
}


@pytest.fixture(scope="module")
def results():
    frame, right = simulated(), "~ x * h + z"
    models = [logit(f"y {right}", frame), clogit(f"y {right}", frame, groups="set")]
    models += [model(f"grade {right}", frame) for model in (mnlogit, ologit)]
    return [model.fit() for model in models]


@pytest.fixture(scope="module")
def separated():
    with quietly():
        return logit("HG ~ NV + PI + EH", dataset("endometrial")).fit()


def points(ax, marker):
    return np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def assert_inside(ax):
    ax.figure.draw_without_rendering()
    box, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert min(box.x0, box.y0, width - box.x1, height - box.y1) > -0.02


@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_draws_on_given_axes_for_every_model(name, results):
    style = dict(plt.rcParams)
    figure, axes = plt.subplots(4, layout="constrained")
    for result, ax in zip(results, axes, strict=True):
        if name == "boundary" and result is results[1]:
            with pytest.raises(NotDefinedError, match="plot.effect"):
                result.plot.boundary(ax=ax)
            continue
        assert getattr(result.plot, name)(ax=ax, **PLOTS[name]) is ax and ax.has_data()
    assert plt.get_fignums() == [figure.number] and dict(plt.rcParams) == style


def test_forest_shows_the_table():
    result = logit(BIRTHWT, dataset("birthwt")).fit()
    ax, table = result.plot.forest(units={"lwt": 10}), result.table(units={"lwt": 10}).to_frame()
    assert ax.get_xscale() == "log" and ax.figure.get_figwidth() == 3.5
    close(points(ax, "s")[:, 0], table.odds_ratio)
    printed = [text.get_text() for text in ax.texts]
    assert printed.count("Reference") == 4 and "3.60 (1.28 to 10.10)" in printed
    assert_inside(ax)


def test_forest_has_an_arrow_for_an_infinite_limit_and_room_for_long_labels(separated):
    ax = separated.plot.forest(labels={"PI": "costs $5 & $x_ of " * 6})
    close(points(ax, ">")[:, 0], [ax.get_xlim()[1]])
    assert "∞ (1.97 to ∞)†" in [text.get_text() for text in ax.texts]
    assert_inside(ax)


def test_text_stays_inside_a_figure_that_has_no_layout_engine(separated):
    assert_inside(separated.plot.forest(ax=plt.subplots()[1], labels={"PI": "long label " * 4}))
    assert_inside(separated.plot.effect("EH", by="NV", ax=plt.subplots(figsize=(3.5, 3))[1]))


def test_effect_is_the_prediction_with_its_interval():
    frame = simulated()
    result = logit("y ~ x * h + z", frame, offset="w").fit()
    ax = result.plot.effect("x", by="h", at={"z": 2})
    for line, band, level in zip(ax.lines, ax.collections, "pq", strict=True):
        rows = pd.DataFrame({"x": line.get_xdata(), "h": level, "z": 2, "w": frame.w.mean()})
        expected, heights = result.predict_interval(rows), band.get_paths()[0].vertices[:, 1]
        close(line.get_ydata(), expected.estimate)
        close([heights.min(), heights.max()], [expected.conf_low.min(), expected.conf_high.max()])
    assert ax.lines[0].get_linestyle() != ax.lines[1].get_linestyle()
    assert_inside(ax)


def test_effect_of_a_matched_model_is_an_odds_ratio(results):
    line = results[1].plot.effect("z").lines[0]
    slope = np.polyfit(line.get_xdata(), np.log(line.get_ydata()), 1)[0]
    close(slope, results[1].params["z"], 1e-7)


def test_the_boundary_is_where_the_probability_is_a_half(results):
    ax = results[0].plot.boundary("x", "z")
    x, z = ax.collections[-1].get_paths()[0].vertices.T
    close(results[0].predict(pd.DataFrame({"x": x, "z": z, "h": "p"})), np.full(len(x), 0.5), 1e-4)
    with pytest.raises(OptionError, match="two continuous"):
        results[0].plot.boundary("x", "h")


def test_separation_marks_the_separated_rows(separated):
    ax = separated.plot.separation()
    assert ax.get_xlabel() == "NV"
    assert points(ax, "^")[:, 0].tolist() == [1] * 13 and len(points(ax, "o")) == 66


def test_the_profile_is_a_refit_with_the_coefficient_as_an_offset(separated):
    frame = dataset("endometrial")
    for value, drop in separated.plot.profile().lines[0].get_xydata()[::20]:
        held = logit("HG ~ PI + EH", frame.assign(o=value * frame.NV), offset="o").fit()
        close(drop, 2 * (separated.llf - held.llf), 1e-6, 1e-8)


def test_influence_names_the_largest_and_convergence_shows_the_history(results):
    result = results[0]
    largest = result.influence().cooks_distance.nlargest(3).index.astype(str).tolist()
    assert [text.get_text() for text in result.plot.influence().texts[:3]] == largest
    close(result.plot.convergence().lines[0].get_ydata(), result.history.step_size, atol=1e-16)


def test_plots_that_a_fit_cannot_have_name_the_alternative():
    model = logit("y ~ x + g", simulated(), cluster="site")
    with pytest.raises(NotDefinedError, match="Wald"):
        model.fit().plot.profile("x")
    with pytest.raises(OptionError, match=r"g\[T.b\]"):
        logit("y ~ g", simulated()).fit().plot.profile("g")
    penalised = model.fit_regularized(alpha=0.1)
    assert_inside(penalised.plot.effect("g"))
    for name in ("separation", "profile", "influence"):
        with pytest.raises(NotDefinedError, match=r"fit\("):
            getattr(penalised.plot, name)()


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_every_plot_stays_inside_a_subfigure(layout, results):
    path = logit("y ~ x + z", simulated()).regularization_path(alphas=5, folds=2)
    curves = ("calibration", "roc", "precision_recall", "decision_curve")
    jobs = [(getattr(results[0].plot, name), PLOTS.get(name, {})) for name in (*PLOTS, *curves)]
    for draw, options in [*jobs, (path.plot.path, {}), (path.plot.cross_validation, {})]:
        figure = plt.figure(figsize=(12, 8), layout=layout)
        part = figure.subfigures(1, 2)[1].subfigures(2, 1)[0]
        ax = draw(ax=part.subplots(), **options)
        figure.draw_without_rendering()
        box = ax.get_tightbbox()
        assert ax.has_data() and min(*(box.min - part.bbox.min), *(part.bbox.max - box.max)) > -2
        plt.close(figure)


def test_a_dose_response_curve_stops_short_of_an_outlier():
    frame = simulated().assign(x=lambda f: f.x.where(f.index > 0, 60))
    result = logit("y ~ rcs(x, 4) + h", frame).fit()
    ax = result.plot.effect("x", versus=0.5)
    along, ratios = ax.lines[0].get_data()
    assert max(along) < 3 and ratios[list(along).index(0.5)] == 1 and ax.get_ylim()[0] > 0.01
    tests = "p overall < 0.001\np for non-linearity < 0.001"
    assert tests in [text.get_text() for text in ax.texts]
    assert result.plot.effect("x", range=(-1, 1)).get_xlim() == (-1, 1)


def test_many_levels_are_drawn_sideways():
    ax = logit("y ~ C(site)", simulated().eval("site = site % 12")).fit().plot.effect("site")
    assert len(ax.get_yticks()) == 12 and ax.get_xlabel().startswith("Probability")
