"""Trends, first tables, risk tables and points on data that once misled them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import close, dataset, people, quietly, simulated

import glmlogit
from glmlogit import InferenceWarning, OptionError, describe, glm, logit
from glmlogit.diagnostics.checks import _without_names
from glmlogit.records.findings import Finding

ROWS = simulated(0, 600).assign(rank=lambda d: pd.qcut(d.x, 3, labels=False))


def p_for_trend(values, trend=("v",), terms="v", **options):
    table = logit(f"y ~ {terms}", ROWS.assign(v=values)).fit().table(trend=trend, **options)
    return table.to_frame()["p_trend"].iloc[0]


def p_for_scores(scores):
    return logit("y ~ s", ROWS.assign(s=np.take(scores, ROWS["rank"]))).fit().pvalues["s"]


@pytest.mark.parametrize(
    "labels",
    [
        ["Q1 (lowest)", "Q2", "Q10"],
        ["<10", "10-19", "20+"],
        ["Under 5", "5 to 14", "15 or older"],
        ["0", "500 mg", "1,000 mg"],
        ["1 year", "2 years", "10 years"],
        ["0-39g/day", "40-119", "120+"],
        ["(-inf, -2.5]", "(-2.5, 0.0]", "(0.0, inf]"],
        ["1. Never", "2. Often", "3. Always"],
        ["1=never", "2=former", "3=current"],
        ["1 - Poor", "2 - Fair", "3 - Good"],
        ["Stage II", "Stage IV", "Stage V"],
        ["1st tertile", "2nd tertile", "3rd tertile"],
        ["Under 5 years", "5 to 9 years", "85 years and over"],
        ["0", "<1", "1-5"],
        ["0", "≤10", ">10"],
        ["[1,100]", "(100,500]", "(500,1e+03]"],
        ["(1.999, 20.0]", "(20.0, 30.0]", "(30.0, 45.0]"],
        ["0.125-0.250", "0.251-0.500", "1-2"],
        ["00-04", "05-09", "10-14"],
        ["Underweight (<18.5)", "Normal (18.5-29.9)", "Obese (30+)"],
        ["1 child", "2 children", "3+ children"],
    ],
)
def test_labels_that_leave_no_doubt_give_the_order(labels):
    values = pd.Categorical(np.take(labels, ROWS["rank"]), np.take(labels, [1, 2, 0]))
    close(p_for_trend(values), p_for_scores([0, 1, 2]), 1e-6, 0)


@pytest.mark.parametrize(
    "labels",
    [
        ["6 months or less", "1-2 years", "3+ years"],
        ["500 µg", "1 mg", "2 mg"],
        ["500", "1k", "2k"],
        ["6 or less", "1-2", "3+"],
        ["Q4 2019", "Q1 2020", "Q2 2020"],
        ["0,5 mg", "1 mg", "2,25 mg"],
        ["low", "middle", "high"],
        ["500-999", "1.000-1.999", "2.000-2.999"],
        ["98-99", "00-01", "02-03"],
        ["FY98", "FY99", "FY00"],
        ["0,125-0,250", "0,251-0,500", "1-2"],
        ["Months (6-11)", "Years (1-5)", "Decades (12+)"],
        ["Never (120)", "Former (45)", "Current (80)"],
        ["3 days", "2 weeks", "1 year"],
        ["Grade X", "Grade I", "Grade II"],
    ],
)
def test_other_labels_need_an_order_from_the_user(labels):
    values, expected = np.take(labels, ROWS["rank"]), p_for_scores([0, 1, 2])
    with pytest.raises(OptionError, match="in doubt"):
        p_for_trend(pd.Categorical(values, np.take(labels, [1, 2, 0])))
    close(p_for_trend(pd.Categorical(values, labels, ordered=True)), expected, 1e-6, 0)
    close(
        p_for_trend(values, levels={"v": dict(zip(labels, "abc", strict=True))}), expected, 1e-6, 0
    )
    close(p_for_trend(values, terms=f"C(v, levels={labels})"), expected, 1e-6, 0)


def test_the_order_of_level_names_does_not_override_codes_or_bands():
    codes, downward = ROWS["rank"] + 1, {"v": {3: "Heavy", 2: "Medium", 1: "Light"}}
    close(p_for_trend(codes, terms="C(v)", levels=downward), p_for_scores([1, 2, 3]), 1e-6, 0)
    by_level = p_for_trend(codes, {"v": {1: 5, 2: 15, 3: 40}}, "C(v)", levels=downward)
    close(by_level, p_for_scores([5, 15, 40]), 1e-6, 0)
    with pytest.raises(OptionError, match="which is meant"):
        p_for_trend(codes, {"v": [5, 15, 40]}, "C(v)", levels=downward)
    with pytest.raises(OptionError, match="which is meant"):
        p_for_trend(codes, terms="C(v)", levels={"v": {3: "None", 1: "Light", 2: "Heavy"}})
    bands = np.take(["1-10", "11-20", "21+"], ROWS["rank"])
    named = {"v": {"21+": "Heavy", "1-10": "Light", "11-20": "Medium"}}
    close(p_for_trend(bands, levels=named), p_for_scores([0, 1, 2]), 1e-6, 0)


def test_names_for_levels_that_do_not_exist_are_refused():
    frame = ROWS.assign(sex=np.where(ROWS.h == "p", "male", "female"))
    result = logit("y ~ sex + C(w)", frame).fit()
    slips = {"sex": {1: "M", 2: "F"}}, {"sex": {"male": "M", "Female": "F"}}
    for levels in (*slips, {"w": {10: "a", 20: "b", 30: "c"}}):
        with pytest.raises(OptionError, match="Use those as the keys"):
            result.table(levels=levels)
        with pytest.raises(OptionError, match="Use those as the keys"):
            describe(frame, ["sex", "C(w)"], levels=levels)
    spare = {"sex": {"male": "Men", "other": "Others"}, "w": {9: "Refused"}}
    assert "Men" in str(result.table(levels=spare))


def test_text_from_an_expression_has_no_order():
    terms = "np.where(x < -0.4, 'low', np.where(x < 0.4, 'middle', 'high'))"
    with pytest.raises(OptionError, match="in doubt"):
        p_for_trend(0, [terms], terms)


def test_given_scores_are_used():
    labels, scores = ["none", "low", "high"], [0, 5, 20]
    frame = ROWS.assign(v=pd.Categorical.from_codes(ROWS["rank"], labels, ordered=True))
    expected = logit("y ~ s + z", frame.assign(s=np.take(scores, ROWS["rank"]))).fit().odds_ratios()
    result = logit("y ~ v + z", frame, reference={"v": "low"}).fit()
    for given in (scores, {"high": 20, "none": 0, "low": 5}):
        for table in (result.table, lambda **options: glmlogit.compare([result], **options)):
            found = table(trend={"v": given})
            line = found.to_frame().set_index("level").loc["Per unit of score"]
            close(
                line[["odds_ratio", "p_trend"]],
                expected.loc["s", ["odds_ratio", "p_value"]],
                1e-6,
                0,
            )
            assert "high as 20" in " ".join(found.notes)
    for wrong in ([0, 5], [1, 1, 1], ["a", "b", "c"], {"none": 0, "low": 5}):
        with pytest.raises(OptionError, match="one number for each level"):
            result.table(trend={"v": wrong})


def test_a_constant_is_described_exactly_and_a_blank_has_its_reason():
    frame = ROWS.assign(same=0.07, dose=ROWS.y * 2.5, half=ROWS.x.where(ROWS.y == 1))
    table = describe(frame, ["same", "dose", "half"], by="y", p_values=True)
    assert "0.070 (0.000)" in str(table)
    close(table.to_frame().groupby("variable", sort=False)["smd"].first(), [0, np.inf, np.nan])
    notes = " ".join(table.notes)
    assert "same, as it is constant." in notes
    assert "dose, as it is constant within each group." in notes
    assert "half, as a group has no values." in notes


def test_a_p_value_from_only_some_groups_says_so():
    table = describe(ROWS.assign(v=ROWS.x.where(ROWS.g != "c")), ["v"], by="g", p_values=True)
    expected = stats.ttest_ind(ROWS.x[ROWS.g == "a"], ROWS.x[ROWS.g == "b"], equal_var=False)
    close(table.to_frame()["p_value"][0], expected.pvalue)
    note = "The SMD is blank for v, as a group has no values; the p-value compares only the other"
    assert note in " ".join(table.notes)


def test_a_number_that_is_constant_in_one_group_is_tested():
    frame = ROWS.assign(v=(ROWS.x / 4).where(ROWS.g != "a", 0.1))
    for rows in (frame[frame.g != "c"], frame):
        # Welch's test has a limit as one group's variance vanishes.
        nudged = rows.v + 1e-9 * rows.z
        expected = stats.f_oneway(*(own for _, own in nudged.groupby(rows.g)), equal_var=False)
        found = describe(rows, ["v"], by="g", p_values=True).to_frame()["p_value"]
        close(found[0], expected.pvalue, 1e-5, 0)


@pytest.mark.parametrize("design", ["plain", "cluster", "survey", "matched", "counts"])
def test_a_first_table_counts_frequency_weights_in_every_design(design):
    frame = ROWS.assign(w=ROWS.set % 3 + 1, pw=ROWS.set % 4 + 1.5, n=3, k=ROWS.grade)
    repeated = pd.concat([frame[frame.w > k].assign(set=frame.set + 999 * k) for k in range(3)])
    model, response, options = {
        "plain": (logit, "y", {}),
        "cluster": (logit, "y", {"cluster": "site"}),
        "survey": (logit, "y", {"sampling_weights": "pw", "strata": "h"}),
        "matched": (glmlogit.clogit, "y", {"groups": "set"}),
        "counts": (logit, "k", {"sampling_weights": "pw", "trials": "n"}),
    }[design]
    formula = f"{response} ~ x + z + g"
    models = model(formula, frame, freq_weights="w", **options), model(formula, repeated, **options)
    found = [one.fit().describe(by=response, median="z", p_values=True) for one in models]
    pd.testing.assert_frame_equal(*(one.to_frame() for one in found), rtol=1e-8, atol=0)


def test_identifiers_are_listed_only_on_request(tmp_path):
    frame = ROWS[:40].assign(name=[f"Person {k}" for k in range(40)])[["y", "x", "name"]]
    with quietly():
        result = logit("y ~ x + name", frame).fit()
        result.report(tmp_path / "report.html")
        tables = [result.table(), result.table(scale="coefficient"), result.describe()]
    tables += [describe(frame), describe(pd.concat([frame] * 4))]
    for text in (*map(str, tables), (tmp_path / "report.html").read_text("utf-8")):
        assert "Person" not in text
    assert "possible identifiers: name" in " ".join(describe(frame).notes)
    assert "Person 7" in str(describe(frame, ["name"]))


NAMED = ROWS[:40].assign(name=[f"Person {k}" for k in range(40)])[["y", "x", "h", "name"]]


def test_the_equation_of_a_report_lists_no_names(tmp_path):
    with quietly():
        result = logit("y ~ x + name", NAMED).fit_regularized(alpha=0.01)
        result.report(tmp_path / "report.html", data=NAMED[10:30])
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "Person" not in text and "The equation is left out" in text


def test_names_stay_private_in_visits_screens_and_weighted_rows(tmp_path):
    visits, weighted = pd.concat([NAMED] * 10), NAMED[:20].assign(n=3)
    with quietly():
        result = logit("y ~ x + name", weighted, freq_weights="n").fit(method="firth")
        screened = glmlogit.screen("y ~ x", NAMED[:19], ["name", "h"]).to_frame()
        tables = [describe(weighted, freq_weights="n"), result.table(), result.describe()]
    for text in (*map(str, tables), str(describe(visits)), screened.to_csv()):
        assert "Person" not in text
    assert "identify" in screened["note"]["name"] and screened["odds_ratio"]["h"] > 0
    with pytest.raises(glmlogit.NotDefinedError, match="single rows"):
        result.save(tmp_path / "model.json")


def test_groups_with_one_row_each_are_listed():
    doses = pd.DataFrame({"dose": list("abcdefg"), "k": [1, 2, 2, 3, 4, 4, 5], "n": 6})
    assert list(logit("k ~ dose", doses, trials="n").fit().table().to_frame().level) == [*"abcdefg"]
    tally = doses.assign(n=50)[["dose", "n"]]
    assert list(describe(tally, freq_weights="n").to_frame().level) == [*"abcdefg"]


@pytest.mark.parametrize(
    ("term", "low", "high"),
    [("I(v > 12)", 12, 14), ("I(v < 0.7)", 0.6, 0.7), ("np.maximum(v - 12, 0)", 12, 14)],
)
def test_a_rare_step_or_bend_is_shown_at_nobodys_value(term, low, high):
    values = np.append([0.63417, 13.41731], ROWS.z[2:])
    with quietly():
        table = logit(f"y ~ v + {term}", ROWS.assign(v=values)).fit(method="firth").table()
    shown = table.to_frame()["level"].astype(float)
    (own,) = shown[(low < shown) & (shown < high)]
    assert own == round(own, 2)


def test_every_tick_of_a_nomogram_has_its_label():
    ax = logit("y ~ log(v) + z", ROWS.assign(v=np.exp(1.3 * ROWS.x))).fit().plot.nomogram()
    lines = [line for one in ax.collections for line in one.get_segments()]
    ticks = [line[0, 0] for line in lines if 0 < np.ptp(line[:, 1]) < 0.2]
    close(sorted(ticks), sorted(text.get_position()[0] for text in ax.texts))


@pytest.mark.parametrize("suffix", ["xls", "doc", "rtf", "tsv", "htm", "pdf", "PNG", "dta"])
def test_a_model_replaces_no_other_kind_of_file(suffix, tmp_path):
    (path := tmp_path / f"mine.{suffix}").write_text("mine")
    with pytest.raises(OptionError, match="JSON"):
        logit("y ~ x", ROWS).fit().save(path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("terms", ["cr(v, df=3)", "bs(v, df=4)", "cc(v, knots=[20000, 30000])"])
def test_a_spline_shows_nobodys_extreme_value(terms, tmp_path):
    frame = ROWS.assign(v=(np.exp(ROWS.x) * 22222.22).round(2))
    result = logit(f"y ~ {terms}", frame).fit()
    result.save(tmp_path / "model.json")
    texts = [(tmp_path / "model.json").read_text(), result.methods_text(), result.equation()]
    for text in (*texts, str(result.table()), str(result.points())):
        assert str(frame.v.min()) not in text and str(frame.v.max()) not in text
    low, high = (float(f"{end:.3g}") for end in (frame.v.min(), frame.v.max()))
    knots = result._fit.recipe.schema.factors[terms].knots
    assert knots[0] <= frame.v.min() and knots[-1] >= frame.v.max()
    close([knots[0], knots[-1]], [low, high], 0.011)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
def test_a_published_spline_needs_its_outer_knots(scale):
    names = ["Intercept", *(f"bs(v, degree=1)[{k}]" for k in (1,))]
    with pytest.raises(glmlogit.FormulaError, match="from these data"):
        frame = ROWS.assign(v=ROWS.z * scale)
        glmlogit.from_coefficients("y ~ bs(v, degree=1)", dict.fromkeys(names, 1), frame)


@pytest.mark.parametrize(
    ("spread", "step"), [(0.107, "per 0.1"), (0.004, "per 0.001"), (0.9, "per unit")]
)
def test_a_risk_table_steps_within_the_data(spread, step):
    result = logit("y ~ v", ROWS.assign(v=ROWS.x * spread)).fit()
    found = result.table(scale="risk_difference").to_frame()
    size = 1 if step == "per unit" else float(step[4:])
    expected = result.predict(ROWS.assign(v=ROWS.x * spread + size)).mean() - ROWS.y.mean()
    assert list(found["level"]) == [step]
    close(found["risk_difference"], [expected], 1e-7)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize(
    "terms", ["log(v)", "log(v) + rcs(z, 4)", "sqrt(v) + I(z > 3.3)", "v + I(v > 1.5)", "z"]
)
def test_points_can_be_read_between_their_marks(terms, link):
    frame = ROWS.assign(v=np.exp(1.3 * ROWS.x))
    result = glm(f"y ~ {terms}", frame, link).fit()
    table, total = result.points().to_frame(), 0
    totals = table.dropna(subset="risk")
    for name, own in table[table["risk"].isna()].groupby("variable"):
        if name in frame:
            total += np.interp(frame[name], own["level"].astype(float), own["points"])
        else:
            total += np.where(frame.eval(name), *own["points"][::-1])
    read = np.interp(total, totals["points"], totals["risk"])
    assert np.quantile(np.abs(read - result.predict()), 0.99) < 0.02


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}])
def test_a_risk_ratio_where_all_the_exposed_have_the_event(options):
    frame = people("e", [(0, 10, 40), (1, 12, 12)]).assign(id=range(52))
    result = glm("y ~ e", frame, "log", **options).fit(cov_type="CR0" if options else None)
    # This is Katz's formula.
    close(result.bse["e"], np.sqrt(1 / 10 - 1 / 40))
    assert np.isnan(result.predict_interval({"e": 1})["conf_low"]).all()
    risk = result.margins("e", scale="risk").loc[1]
    assert risk["estimate"] == 1 and "edge of the range" in risk["note"]


def test_one_exposed_person_gives_no_robust_error():
    with pytest.warns(InferenceWarning, match="no standard error for e"):
        assert np.isnan(glm("y ~ e", people("e", [(0, 10, 40), (1, 1, 1)]), "log").fit().bse["e"])


def test_risks_above_one_are_capped_alike_on_every_scale():
    with quietly():
        result = glm("y ~ x", ROWS, "log").fit()
    risks = result.margins("x", scale="risk", at=[0, 4])["estimate"]
    assert risks[4] == 1
    for scale, expected in {"difference": 1 - risks[0], "ratio": 1 / risks[0]}.items():
        found = result.margins("x", scale=scale, at=4, versus=0).iloc[0]
        close(found[["estimate", "conf_low"]], [expected, np.nan])
        assert "above 1" in found["note"]
    assert "taken as 1" in " ".join(result.table(scale="risk_difference", at={"x": [0, 4]}).notes)


def test_check_names_the_curves_that_it_had_no_time_to_fit(monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(4000, 5))).add_prefix("v")
    frame["y"] = random.binomial(1, expit(0.4 * (frame**2).sum(axis=1) - 2))
    monkeypatch.setattr("glmlogit.diagnostics.checks.MOST_WORK", 1e7)
    found = logit("y ~ .", frame).fit().check().to_frame()
    text = " ".join(found["evidence"][found["check"] == "non-linearity"])
    assert all(f"v{k}" in text for k in range(5)) and "only for the 3" in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.conf_int(0.95), "alpha=0.05"),
        (lambda r: r.table(alpha=0.9), "alpha=0.1"),
        (lambda r: r.table().to_latex("table.tex"), "save"),
        (lambda r: r.save("TABLE.DOCX"), "JSON"),
        (lambda r: r.margins("g", by="h", among={"h": "p"}), "both"),
        (lambda r: r.margins("g", scale="risk", versus="a"), "versus"),
        (lambda r: r.table(units={"x": 2}, at={"x": [0, 1]}), "both"),
        (lambda r: r.table(keep="g", units={"x": 2}), "leaves out"),
        (lambda r: r.table(scale="coefficient", counts="events"), "counts"),
        (lambda r: r.table(crude="no"), "crude"),
        (lambda r: r.subgroups("x", "g", at={"g": ["b"]}), "exposure"),
        (lambda r: r.predict(average=True), "random term"),
        (lambda r: r.shrink(0.9, bootstrap=10), "bootstrap"),
        (lambda r: r.shrink(0.9).table(stars=True), "stars"),
        (lambda r: r.shrink(0.9).odds_ratios(alpha=0.1), "alpha"),
        (lambda r: r.shrink(0.9).methods_text(crude=True), "crude"),
        (lambda r: r.best_threshold(miss_cost=4, data=ROWS), "data"),
        (lambda r: r.describe(by="y", p_digits=2), "p_digits"),
        (lambda _: logit("y ~ x", ROWS).fit_regularized(0.1, folds=3), "cv"),
    ],
)
def test_an_option_that_would_mislead_or_do_nothing_is_refused(
    call, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(glmlogit.GlmlogitError, match=message):
        call(logit("y ~ x + g + h", ROWS).fit())
    assert not list(tmp_path.iterdir())


def test_medians_may_be_named_by_an_index():
    births, names = dataset("birthwt"), ["age", "lwt"]
    listed, indexed = (glmlogit.describe(births, names, median=m) for m in (names, pd.Index(names)))
    assert str(indexed) == str(listed)


def test_the_scores_of_a_trend_are_given_with_their_variable():
    births = dataset("birthwt").assign(visits=lambda frame: frame.ftv.clip(0, 2))
    table = glmlogit.logit("low ~ C(visits)", births).fit().table(trend={"visits": [0, 5, 20]})
    assert "For visits, it scores 0 as 0, 1 as 5 and 2 as 20." in " ".join(str(table).split())


def test_a_finding_is_withheld_only_if_it_names_the_identifier():
    births = dataset("birthwt").assign(id=[f"P{k}" for k in range(189)])
    fit = glmlogit.logit("low ~ age + id", births).fit_regularized(0.1)._fit
    other, named = (Finding("x", "caution", text) for text in ("Residuals are wide.", "id[T.P3]"))
    assert _without_names(fit, other) == other
    assert "P3" not in _without_names(fit, named).evidence
