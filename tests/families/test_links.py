"""A link is one class, and nothing else assumes the logit's symmetry."""

from dataclasses import replace

import numpy as np
import pytest
from support import close, simulated

import glmlogit
from glmlogit.families.links import EffectMeasure, Link, Logit


class Cloglog(Link):
    measure = EffectMeasure("hazard ratio", "HR", "hazard")
    written = "1 - {exp}(-{exp}({eta}))"

    def predictor(self, probability):
        return np.log(-np.log1p(-probability))

    def inverse(self, predictor):
        return -np.expm1(-np.exp(predictor))

    def complement(self, predictor):
        return np.exp(-np.exp(predictor))

    def derivative(self, predictor):
        return np.exp(predictor - np.exp(predictor))


@pytest.fixture(scope="module")
def fitted():
    """A saturated model, whose risks are the observed ones under any link."""
    frame = simulated()
    model = glmlogit.logit("y ~ g", frame)
    recipe = model._dataset.recipe
    recipe = replace(recipe, outcome=replace(recipe.outcome, link=Cloglog()))
    return frame, model.fit(), replace(model, _dataset=replace(model._dataset, recipe=recipe)).fit()


def test_risks_and_their_measures_do_not_depend_on_the_link(fitted):
    frame, usual, other = fitted
    risks = frame.groupby("g").y.mean()
    close(other.params.iloc[0], np.log(-np.log(1 - risks["a"])))
    for analysis in (
        lambda result: result.performance().iloc[:, :3],
        lambda result: result.calibration_table(),
        lambda result: result.predict_interval(),
        lambda result: result.margins("g", scale="ratio").iloc[:, 1:-1],
        lambda result: result.influence()[["fitted", "deviance_residual", "leverage"]],
        lambda result: result.validate(5).estimate,
        lambda result: result.anova().statistic,
    ):
        close(analysis(other), analysis(usual), 1e-6, 1e-8)


def test_outputs_name_the_link_s_measure(fitted):
    result = fitted[2]
    for text in (result.summary(), result.table(crude=True), result.methods_text()):
        assert "hazard ratio" in str(text)
        assert "odds" not in str(text).lower()
    assert "hazard_ratio" in result.contrast("g")
    assert "1 - exp(-exp(η))" in result.equation()


def test_the_logit_s_own_terms_are_the_general_ones(fitted):
    block = fitted[1]._fit.dataset.local[1]
    predictor = np.linspace(-30, 30, len(block))
    for own, general in zip(
        Logit().terms(block, predictor), Link.terms(Logit(), block, predictor), strict=True
    ):
        close(own, general)
