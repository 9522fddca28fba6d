"""Figures of a whole fit: its null model, and what they rest on under separation."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close, people, quietly, simulated

import glmlogit
from glmlogit import NotDefinedError, SeparationWarning, clogit, logit, mnlogit


@pytest.mark.parametrize("right", ["0 + g + x", "0 + a + b + c + x"])
@pytest.mark.parametrize(("model", "response"), [(logit, "y"), (mnlogit, "grade")])
def test_columns_that_add_up_to_one_are_an_intercept(right, model, response):
    frame = simulated()
    frame = frame.join(pd.get_dummies(frame.g, dtype=float))
    for options in ({}, {"cluster": "site"}):
        found, wanted = (
            model(f"{response} ~ {r}", frame, **options).fit() for r in (right, "g + x")
        )
        for name in ("prsquared", "llnull", "df_model"):
            close(getattr(found, name), getattr(wanted, name))
        assert found.summary().facts[5:] == wanted.summary().facts[5:]
        close(found.performance().estimate, wanted.performance().estimate, 1e-7, 1e-9)


def test_a_null_model_with_an_offset_is_named():
    result = logit("y ~ 1", simulated(), offset="x").fit()
    assert result.prsquared == 0
    assert "keeps the offset" in dict(result.summary().facts)["Null model"]
    assert "keeps the offset" in result.performance().note["mcfadden_r2"]
    assert "keeps the offset" in " ".join(glmlogit.compare([result]).notes)


@pytest.fixture(scope="module")
def panel():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"person": np.arange(400) // 5, "x": random.normal(size=400)})
    frame["y"] = (
        frame.x + 2.5 * random.normal(size=80)[frame.person] + random.logistic(size=400) > 0
    )
    return frame, frame[frame.groupby("person").y.transform("nunique") == 2]


@pytest.mark.parametrize("lazy", [False, True])
def test_person_dummies_say_what_the_estimates_rest_on(panel, lazy):
    frame, varying = panel
    with quietly():
        data = dd.from_pandas(frame, 3) if lazy else frame
        result, kept = (
            logit("y ~ x + C(person)", d, cluster="person").fit() for d in (data, varying)
        )
    size = f"{len(varying)} observations in {varying.person.nunique()} clusters"
    close(result.bse["x"], kept.bse["x"], 1e-7)
    facts = dict(result.summary().facts)
    assert facts["Not separated"] == f"{size}, McFadden R² {kept.prsquared:.3f}"
    assert facts["Standard errors"] == dict(kept.summary().facts)["Standard errors"]
    assert "clogit(..., groups='person')" in result.separation.remedy
    compared = glmlogit.compare([result])
    for text in (result.methods_text(), " ".join(result.table().notes), " ".join(compared.notes)):
        assert size in text
    close(
        compared.to_frame()[["informative_n", "informative_r2"]].iloc[0],
        [len(varying), kept.prsquared],
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_multinomial_separation_names_the_class(lazy):
    frame = simulated()
    frame["kind"] = np.where(frame.x + frame.z > 4.5, "rare", frame.g)
    with pytest.warns(SeparationWarning, match="tells kind = rare from a, b and c"):
        result = mnlogit("kind ~ x + z", dd.from_pandas(frame, 2) if lazy else frame).fit()
    assert "no finite estimate for x, for rare; z, for rare" in result.methods_text()


@pytest.mark.parametrize("cov_type", ["HC0", "HC1"])
def test_a_sandwich_needs_more_units_than_parameters(cov_type):
    model = clogit("y ~ x + z + g + h", simulated().eval("set = set // 15"), groups="set")
    with pytest.raises(NotDefinedError, match="5 parameters .* 4 matched sets"):
        model.fit(cov_type=cov_type)


@pytest.mark.parametrize("cells", [[(20, 100), (10, 50)], [(3, 15), (7, 35), (11, 55)]])
def test_equal_risks_fall_on_one_side_of_a_threshold(cells):
    result = logit(
        "y ~ C(g)", people("g", [(k, *cell) for k, cell in enumerate([*cells, (9, 10)])])
    ).fit()
    assert result.classify(threshold=0.2).all()
    assert result.thresholds(at=0.2)[["fn", "tn"]].to_numpy().tolist() == [[0, 0]]
    assert result.classify(threshold=0.2000001).sum() == 10
