"""Default knots are quantiles of the rows, and stay distinct when those tie."""

import numpy as np
import pandas as pd
import pytest
from support import close, simulated

import glmlogit
from glmlogit import DesignWarning, logit

FRAME = simulated(2, 900).assign(days=lambda f: np.round(np.exp(1.5 + f.x)))


def knots(term, frame=FRAME, **options):
    (factor,) = logit(f"y ~ {term}", frame, **options)._dataset.recipe.schema.factors.values()
    return factor.knots


@pytest.mark.parametrize(
    ("term", "count"),
    [
        ("cr(days, df=3)", 4),
        ("cs(days, 4)", 5),
        ("cr(days, df=4, constraints=None)", 4),
        ("cc(days, df=3)", 5),
        ("bs(days, df=5)", 4),
        ("bs(days, 4, degree=1, include_intercept=True)", 4),
    ],
)
def test_knots_are_quantiles_of_the_rows(term, count):
    close(knots(term), np.quantile(FRAME.days, np.linspace(0, 1, count)))


def test_only_splines_have_knots_and_bounds_limit_the_rows():
    assert knots("center(x)") == knots("x") == knots("poly(x, 2)") == ()
    inside = FRAME.z[FRAME.z.between(2, 4)]
    close(knots("cr(z, df=2, lower_bound=2, upper_bound=4)"), [2, inside.median(), 4])


@pytest.mark.parametrize("role", ["freq_weights", "trials"])
@pytest.mark.parametrize("term", ["cr(z, df=4)", "bs(days, df=6)"])
def test_counts_act_as_repeated_rows(term, role):
    frame = FRAME.assign(n=np.where(FRAME.z > 4, 9, 1) + (FRAME.days > 5))
    close(knots(term, frame, **{role: "n"}), knots(term, frame.loc[frame.index.repeat(frame.n)]))


@pytest.mark.parametrize("term", ["cr(v, df=4)", "bs(v, df=6)", "cc(v, df=3)"])
@pytest.mark.parametrize("heap", [1, 3, 5])
def test_tied_quantiles_still_give_every_degree_of_freedom(term, heap):
    frame = FRAME.assign(v=FRAME.z.round(1).where(FRAME.site < 8, heap))
    assert len(knots(term, frame)) == 5
    assert heap in knots(term, frame)
    assert not logit(f"y ~ {term}", frame).fit().aliased


def test_with_a_heap_at_zero_the_knots_divide_the_other_rows():
    frame = pd.DataFrame({"v": [0] * 60 + list(range(1, 12)), "y": np.arange(71) % 2})
    assert knots("cr(v, df=3)", frame) == (0, 4, 7, 11)


def test_too_few_values_give_aliased_columns_and_still_a_test():
    with pytest.warns(DesignWarning):
        assert len(logit("y ~ cr(w, df=3)", FRAME).fit().aliased) == 1
    assert logit("y ~ w", FRAME).fit().nonlinearity_test("w").df == 1


def test_a_saved_spline_keeps_its_knots(tmp_path):
    result = logit("y ~ cr(days, df=3)", FRAME).fit()
    result.save(tmp_path / "model.json")
    close(glmlogit.load(tmp_path / "model.json").predict(FRAME[:9]), result.predict()[:9])
