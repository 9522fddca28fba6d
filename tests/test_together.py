"""A seeded sample of models, designs and analyses gives the same numbers on the same people.

The second frame has them in another order, under other ids and another index, and has frequency
weights written out as rows. An analysis may refuse, but must then refuse both.
"""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import close, quietly

import glmlogit
from glmlogit import GlmlogitError


def people():
    random, count = np.random.default_rng(5), 200
    site = np.arange(count) // 8
    x, arm = random.normal(size=count).round(2), random.integers(0, 2, count)
    latent = 0.6 * x + 0.5 * arm + random.normal(size=25)[site] + random.logistic(size=count)
    return pd.DataFrame(
        {
            "x": x,
            "other_x": np.where(random.random(count) < 0.2, x[::-1], x),
            "arm": arm,
            "kind": random.choice(list("pqr"), count),
            "site": site,
            "region": site % 3,
            "visit": np.arange(count) % 8,
            "shift": random.normal(0, 0.1, count),
            "copies": 1 + site % 2,
            "weight": random.uniform(1, 3, 25)[site],
            "inside": np.arange(count) % 9 > 0,
            "y": 1 * (latent > 1),
            "grade": np.digitize(latent, [-0.5, 1]),
        }
    )


TERMS, RANDOM = "x + arm + kind", "x + arm + kind + (1 | site)"
GEE = {"cluster": "site", "correlation": "exchangeable"}
MODELS = {
    "logit": ("logit", f"y ~ {TERMS}", {}),
    "cloglog": ("glm", f"y ~ {TERMS}", {"link": "cloglog"}),
    "log": ("glm", f"y ~ {TERMS}", {"link": "log"}),
    "multinomial": ("mnlogit", f"grade ~ {TERMS}", {}),
    "ordinal": ("ologit", f"grade ~ {TERMS}", {}),
    "nominal": ("ologit", f"grade ~ {TERMS}", {"nominal": "arm"}),
    "mixed": ("logit", f"y ~ {RANDOM}", {}),
    "mixed probit": ("glm", f"y ~ {RANDOM}", {"link": "probit"}),
    "mixed ordinal": ("ologit", f"grade ~ {RANDOM}", {}),
    "mixed nominal": ("ologit", f"grade ~ {RANDOM}", {"nominal": "arm"}),
    "gee log": ("glm", f"y ~ {TERMS}", {"link": "log", **GEE}),
    "ar1 probit": (
        "glm",
        f"y ~ {TERMS}",
        {"link": "probit", **GEE, "correlation": "ar1", "time": "visit"},
    ),
}
DESIGNS = {
    "plain": {},
    "frequencies": {"freq_weights": "copies"},
    "offset": {"offset": "shift"},
    "subset": {"subset": "inside"},
    "clusters": {"cluster": "site"},
    "survey": {"sampling_weights": "weight", "strata": "region", "cluster": "site"},
    "pooled": {},
    "loaded": {},
}
NEW = people().head(6).drop(columns="site")
ANALYSES = {
    "coefficients": lambda r: r.coefficients(),
    "anova": lambda r: r.anova(),
    "vif": lambda r: r.vif(),
    "contrast": lambda r: r.contrast("kind", pairwise=True),
    "margins": lambda r: r.margins("arm", by="kind"),
    "slope": lambda r: r.margins("x"),
    "crude": lambda r: r.table(crude=True).to_frame(),
    "subgroups": lambda r: r.subgroups("arm", "kind").to_frame(),
    "curve": lambda r: pd.DataFrame([r.nonlinearity_test("x").p_value]),
    "intervals": lambda r: r.predict_interval(NEW),
    "performance": lambda r: r.performance(),
    "calibration": lambda r: r.calibration_table(bins=1),
    "random effects": lambda r: r.random_effects,
    "check": lambda r: pd.DataFrame([bool(str(r.check()) and r.methods_text())], dtype=float),
}
CELLS = [
    (model, design)
    for model, design in itertools.product(MODELS, DESIGNS)
    if not (model == "multinomial" and design == "offset")
]


def fitted(model, design, twin, path):
    function, formula, own = MODELS[model]
    frame, options = people(), DESIGNS[design] | own
    if twin:
        if design == "frequencies" and "correlation" not in own:
            frame, options = frame.loc[frame.index.repeat(frame.copies)], own
        frame = frame.sample(frac=1, random_state=1).assign(site=lambda f: (50 - f.site).map(hex))
        frame.index = 7 * np.arange(len(frame))[::-1]
    data = [frame, frame.assign(x=frame.other_x)] if design == "pooled" else frame
    result = getattr(glmlogit, function)(formula, data, **options).fit()
    if design != "loaded":
        return result
    result.save(path)
    return glmlogit.load(path)


def unless_refused(function, *arguments):
    try:
        with quietly():
            return function(*arguments)
    except GlmlogitError as error:
        assert "damaged" not in str(error) and "file format" not in str(error)
        return None


@pytest.mark.parametrize("cell", np.random.default_rng(0).permutation(len(CELLS))[:30].tolist())
def test_the_same_people_give_the_same_numbers(cell, tmp_path):
    fits = [unless_refused(fitted, *CELLS[cell], twin, tmp_path / "m.json") for twin in (0, 1)]
    assert (fits[0] is None) == (fits[1] is None)
    names = np.random.default_rng(cell).choice(list(ANALYSES), 4, replace=False)
    for name in ["coefficients", *names] if fits[0] else ():
        first, second = (unless_refused(ANALYSES[name], fit) for fit in fits)
        assert (first is None) == (second is None), name
        if first is not None:
            close(first.select_dtypes("number"), second.select_dtypes("number"), 1e-3, 1e-5)
