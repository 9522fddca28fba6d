"""Diagnostics by row: against R, and against refits where R has none."""

import numpy as np
import pytest
from support import close, dataset, fit_case, quietly, reference_cases, simulated

from glmlogit import NotDefinedError, clogit, logit, mnlogit, ologit


@pytest.mark.parametrize("case", reference_cases("influence.json"), ids=lambda case: case["name"])
def test_against_r(case):
    result, _ = fit_case(case)
    table = result.influence()
    for name, expected in case["expect"].items():
        if name == "gvif":
            close(result.vif()["gvif"], expected, 1e-7)
        elif name.startswith("dfbeta"):
            close(table[[f"{name}_{term}" for term in result.params.index]], expected, 1e-6, 1e-9)
        else:
            close(table[name], expected, 1e-7, 1e-9)


MODELS = {
    "mnlogit": lambda frame: mnlogit("grade ~ x + g", frame, freq_weights="w"),
    "ologit": lambda frame: ologit("grade ~ x + g", frame, freq_weights="w"),
    "clogit": lambda frame: clogit("y ~ x + g", frame, groups="set"),
}


@pytest.mark.parametrize("name", MODELS)
def test_other_models_approximate_a_refit_and_leverage_sums_to_the_parameters(name):
    frame = simulated(1, 2000).sample(frac=1, random_state=0)
    result = MODELS[name](frame).fit()
    table = result.influence()
    unit = frame["set"] if name == "clogit" else frame.index.to_series()
    close(table.groupby(unit)["leverage"].first().sum(), len(result.params), 1e-6)
    row = table["cooks_distance"].idxmax()
    exact = (result.params - MODELS[name](frame[unit != unit[row]]).fit().params).to_numpy()
    found = table.filter(like="dfbeta_").loc[row].to_numpy()
    assert np.abs(found - exact).max() < 0.1 * np.abs(exact).max()


def test_rows_keep_their_labels_when_some_are_dropped():
    frame = dataset("birthwt").rename(index=lambda k: f"id{k}")
    frame.loc["id3", "age"] = np.nan
    table = logit("low ~ age", frame).fit().influence()
    assert table.index.equals(frame.index.drop("id3"))


def test_separated_rows_have_no_pull_and_an_infinite_estimate_no_dfbeta():
    frame = dataset("endometrial")
    with quietly():
        table = logit("HG ~ NV + PI + EH", frame).fit().influence()
    rest = logit("HG ~ PI + EH", frame[frame.NV == 0]).fit().influence()
    assert (table.loc[frame.NV == 1, ["residual", "leverage", "cooks_distance"]] == 0).all(
        axis=None
    )
    assert table["dfbeta_NV"].isna().all()
    close(table.loc[rest.index, ["leverage", "dfbeta_EH"]], rest[["leverage", "dfbeta_EH"]], 1e-6)


def test_inflation_does_not_depend_on_how_a_curve_or_an_interaction_is_coded():
    frame = simulated().assign(year=lambda f: f.z + 2000)
    raw = logit("y ~ x * g + year + I(year**2)", frame).fit().vif()
    centred = logit("y ~ center(x) * C(g, Sum) + poly(year, 2)", frame).fit().vif()
    assert raw.index.tolist() == ["x × g", "year"]
    close(raw, centred, 1e-6)


def test_a_penalised_fit_is_refused():
    with pytest.raises(NotDefinedError, match="penalised"):
        logit("y ~ x", simulated()).fit_regularized(alpha=0.1).influence()
