"""Formulas mean what formulaic says they do, except where it would be silently wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from support import close, quietly, same_fit, simulated

from glmlogit import DataError, FormulaError, logit

FRAME = simulated().assign(k=lambda f: f.site % 4)
FACTORS = [
    "x",
    "z",
    "g",
    "h",
    "C(k)",
    "log(z)",
    "I(x**2)",
    "poly(z, 2)",
    "bs(x, df=4)",
    "C(w, contr.sum)",
    "C(k, Treatment(2))",
    "cr(z, df=3, constraints='center')",
    "bs(z, df=4, include_intercept=True)",
]


def design(formula, frame=FRAME, **options):
    data = logit(formula, frame, **options)._dataset
    names = [column.name for column in data.recipe.schema.columns]
    return pd.DataFrame(data.local[1].matrix.to_array(), columns=names)


def test_a_treatment_coding_needs_no_brackets():
    assert np.array_equal(design("y ~ C(k, Treatment)"), design("y ~ C(k)"))


def random_formula(seed):
    random = np.random.default_rng(seed)
    shapes = ["{}", "{}:{}", "{}*{}", "{}/{}", "{}:{}:{}", "({} + {} + {})**2", "({} + {}):{}"]
    terms = [random.choice(shapes).format(*random.choice(FACTORS, 3, False)) for _ in range(2)]
    return " + ".join(terms) + random.choice(["", "", " - 1", " + 0"])


@pytest.mark.parametrize("seed", range(60))
def test_same_columns_as_formulaic(seed):
    right = random_formula(seed)
    # At round extremes, a spline's outer knots are formulaic's.
    frame = FRAME.copy()
    frame.loc[[0, 1], ["x", "z"]] = [[-5, 0.5], [5, 6]]
    expected, found = model_matrix(right, frame), design(f"y ~ {right}", frame)
    assert list(found) == list(expected)
    close(found, expected)


@pytest.mark.parametrize("terms", ["cr(x, df=3)", "cc(z, df=3)", "bs(x, df=5)", "poly(x, 3) * h"])
def test_curves_have_full_rank_and_keep_their_state(terms):
    result = logit(f"y ~ {terms}", FRAME).fit()
    assert not result.aliased
    close(result.predict(FRAME[7:9]), result.predict()[7:9])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ z + x**3", r"I\(x\*\*3\)"),
        ("y ~ I(k^2)", r"I\(k\*\*2\)"),
        ("y ~ 2:x", "not a term"),
        ("y ~ x/100", "not a term"),
        ("y ~ x - z", r"I\(a - b\)"),
        ("1 - y ~ x", "left side"),
        ("y + w ~ x", "left side"),
        ("y / w ~ x", "trials="),
        ("y ~ y + x", "among the predictors"),
        ("y ~", "no right side"),
        ("y ~ 0", "nothing to fit"),
        ("x + z", "one '~'"),
        ("y ~ . - sitee", "Did you mean 'site'"),
        ("y ~ x | g", "cluster="),
        ("y ~ x | g", "cluster="),
        ("y ~ x * x", r"I\(x\*\*2\)"),
        ("y ~ I(x.fillna(0))", "Compute it as a column"),
        ("y ~ I(1 < z < 3)", "brackets"),
        ("y ~ I(k == 1 | w == 1)", "brackets"),
        ("y ~ I(k > 1 & y)", "brackets"),
        ("y ~ {k > 1 & (x > 0)}", "brackets"),
        ("y ~ I((x > 0) | k == 1)", "brackets"),
        ("y ~ np.where(`k` > 1 & (x > 0), z, 0)", "brackets"),
        ("I(k > 1 & (x > 0)) ~ z", "brackets"),
        ("y ~ I(~(x > 0) > 0)", "brackets"),
        ("y ~ I((x > 0) and (z > 3))", "brackets"),
        ("y ~ I(not (x > 0))", "brackets"),
        ("y ~ I((x > 0) & k)", "columns of 0 and 1"),
        ("y ~ I(~(x > 0).astype(int))", "take conditions"),
        ("y ~ I(k == (1 | 2))", "isin"),
        ("y ~ I(g == ('a' or 'b'))", "isin"),
        ("y ~ I(x * ('a' in g))", "isin"),
        ("y ~ np.maximum(x, z, w)", "only 2 arguments"),
        ("y ~ C(g, ref='b')", "reference="),
        ("y ~ x z", "backticks"),
        ("y ~ log(x", "Cannot read"),
        ("y ~ C(g, levels=['a', 'b'])", "leaves out 'c'"),
        ("y ~ I(x - x.mean())", "other rows"),
        ("y ~ I(x > x.median())", "other rows"),
        ("y ~ pd.qcut(x, 4)", "other rows"),
        ("y ~ I(x.cumsum())", "other rows"),
        ("y ~ log(sitee)", "Did you mean 'site'"),
        ("y ~ factor(k)", r"C\(x\)"),
        ("y ~ x + offset(z)", "offset="),
        ("cbind(y, w) ~ x", "trials="),
        ("y ~ log(g)", "text or categories, not numbers"),
        ("y ~ I(x * FRAME.z)", "has a value for each row"),
    ],
)
def test_refused_formulas(formula, message):
    with pytest.raises(FormulaError, match=message) as caught:
        logit(formula, FRAME)
    assert "\x1b" not in str(caught.value)


def test_functions_and_constants_come_from_the_caller_but_rows_do_not():
    import math as maths

    cut, knots, outside = 0.5, [2, 3], FRAME.z.to_numpy()
    result = logit("y ~ I(x > cut * maths.e) + bs(z, knots=knots) + double(site)", FRAME).fit()
    before = result.predict(FRAME)
    knots.append(4)
    close(pickle.loads(pickle.dumps(result)).predict(FRAME), before)
    close(design("y ~ 0 + I(x > 0.5 * np.e)").iloc[:, 0], FRAME.x > cut * maths.e)
    for formula in ("y ~ outside", "y ~ log(outside)", "y ~ I(x * outside)"):
        with pytest.raises(FormulaError, match="outside"):
            logit(formula, FRAME.assign(other=outside))


def double(values):
    return 2 * values


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("exp10(x)", lambda f: 10**f.x),
        ("sqrt(z)", lambda f: np.sqrt(f.z)),
        ("I(big**2)", lambda f: f.big.astype(float) ** 2),
        ("small:tiny", lambda f: f.small * 100.0),
        ("I(flag + other)", lambda f: f.flag * 1.0 + f.other),
        ("I((x > 0) + (z > 3))", lambda f: (f.x > 0) * 1.0 + (f.z > 3)),
        ("I(flag & ~other)", lambda f: f.flag & ~f.other),
        ("I((z > 3) & ~binary)", lambda f: (f.z > 3) & (f.x <= 0)),
        ("I(binary | other)", lambda f: f.flag | f.other),
        ("I((flag | other) == 0)", lambda f: ~(f.flag | f.other)),
        ("I((site.astype(int) & 4) > 0)", lambda f: f.site // 4 % 2),
        ("I(g.isin(['a', 'b']))", lambda f: f.g != "c"),
        ("np.where(x > 0, 'up', 'down')", lambda f: f.x > 0),
        ("I(g.map({'a': 0, 'b': 1, 'c': 5}))", lambda f: (f.g == "b") + 5 * (f.g == "c")),
        ("pd.cut(z, [0, 3, 9])", lambda f: f.z > 3),
        ("I(center(x) + center(x)**2)", lambda f: f.x - f.x.mean() + (f.x - f.x.mean()) ** 2),
    ],
)
def test_expressions_give_what_they_say(term, expected):
    frame = FRAME.assign(
        big=(FRAME.site * 2000).astype("int32"),
        small=FRAME.site.astype("int8"),
        tiny=np.int8(100),
        flag=FRAME.x > 0,
        binary=(FRAME.x > 0) * 1,
        other=FRAME.z > 3,
    )
    close(design(f"y ~ {term}", frame).iloc[:, 1], expected(frame))
    result = logit(f"y ~ {term}", frame).fit()
    close(result.predict(frame[:3]), result.predict()[:3])


@pytest.mark.parametrize(
    "name",
    [
        "body mass",
        "p (%)",
        "Sepal.Length",
        "µg",
        "âge",
        "class",
        "C",
        "I",
        "log",
        "np",
        "it's",
        "Intercept",
        "2nd",
        "a~b",
        "x:z",
    ],
)
def test_awkward_column_names(name):
    frame = FRAME.rename(columns={"z": name}).assign(body_mass=0)
    result = logit(f"y ~ `{name}` + C(g) + I(np.sqrt(`{name}`)):center(x)", frame).fit()
    same_fit(result, logit("y ~ z + C(g) + I(np.sqrt(z)):center(x)", FRAME).fit())
    assert result.params.index.is_unique
    close(result.predict(frame[:2]), result.predict()[:2])


def test_dotted_names_need_no_backticks_and_similar_names_share_no_state():
    frame = FRAME.rename(columns={"z": "Sepal.Length", "x": "p (%)", "site": "p ($)"})
    found = design("y ~ log(Sepal.Length) + center(`p (%)`) + center(`p ($)`)", frame)
    assert list(found)[1:] == ["log(Sepal.Length)", "center(`p (%)`)", "center(`p ($)`)"]
    close(found.iloc[:, 2:].mean(), [0, 0])


def test_dot_leaves_out_the_response_and_the_roles():
    frame = FRAME[["y", "x", "z", "w", "site"]].rename(columns={"y": "y.1"})
    found = design("I(`y.1` == 1) ~ . - z", frame, freq_weights="w", cluster="site")
    assert list(found) == ["Intercept", "x"]


def test_reference_levels():
    assert list(design("y ~ g + C(k)", reference={"g": " b", "k": "3"}))[1:4] == [
        "g[T.a]",
        "g[T.c]",
        "C(k)[T.0]",
    ]
    with pytest.raises(DataError, match="no level 'B'.*Did you mean 'b'"):
        logit("y ~ g", FRAME, reference={"g": "B"})
    with pytest.raises(FormulaError, match="set twice"):
        logit("y ~ C(k, Treatment(2))", FRAME, reference={"k": 1})
    with pytest.raises(FormulaError, match=r"write C\(k\)"):
        logit("y ~ k", FRAME, reference={"k": 1})


@pytest.mark.parametrize(
    "term", ["log(x)", "log(k)", "I(1 / k)", "I(sqrt(x) > 1)", "pd.cut(x, [0, 1])"]
)
def test_a_transform_may_not_lose_rows(term):
    with pytest.raises(DataError, match=r"\d+ rows \(index \d"):
        logit(f"y ~ {term}", FRAME)


@pytest.mark.filterwarnings("ignore:In the model's own data")
def test_a_spline_explains_values_outside_its_range():
    with pytest.raises(DataError, match="extrapolation="):
        logit("y ~ bs(x, df=4)", FRAME).fit().predict({"x": [99]})


def test_sizes():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2000))).add_prefix("x")
    wide["y"] = np.arange(20) % 2
    assert design("y ~ " + " + ".join(wide.columns[:-1]), wide).shape == (20, 2001)
    assert design("y ~ (x0 + x1)**18", wide).shape == (20, 4)
    for formula in ("y ~ " + "*".join(wide.columns[:25]), "y ~ .**2"):
        with pytest.raises(FormulaError, match="50,000 terms"):
            logit(formula, wide)
    many = pd.DataFrame({"a": np.arange(900) % 150, "b": np.arange(900) // 6, "y": [0, 1] * 450})
    with pytest.raises(DataError, match=r"22,500 parameters.*C\(a\):C\(b\)"), quietly():
        logit("y ~ C(a) * C(b)", many).fit()
