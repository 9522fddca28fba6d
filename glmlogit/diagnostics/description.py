"""Building the `Description` of a fit, once."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress

import numpy as np

from glmlogit.diagnostics.alerts import alerts
from glmlogit.diagnostics.imputations import missing_information
from glmlogit.diagnostics.separation import describe_separation, informative
from glmlogit.estimators.fit import Fit
from glmlogit.families.correlated import Autoregressive, Correlated
from glmlogit.families.mixed import Mixed
from glmlogit.inference.random_effects import component_values, summaries
from glmlogit.records.description import Description, Sample
from glmlogit.records.steps import Step, mention, recipe_steps


def describe_fit(fit: Fit) -> Description:
    """Return all that outputs say of a fit beside its numbers."""
    return fit.remember("description", lambda: _describe(fit))


def _describe(fit: Fit) -> Description:
    roles, parameters, estimate = fit.recipe.roles, fit.layout.parameters, fit.estimate
    sample, sampling = None, None
    if dataset := fit.dataset:
        rows = dataset.source.n_rows, dataset.census, dataset.exclusions, dataset.notes
        sample, sampling = Sample(*rows, informative(fit)), dataset.sampling
    return Description(
        recipe=fit.recipe,
        method=fit.estimator.method(roles),
        course=fit.course,
        converged=estimate.converged,
        steps=(*fit.provenance, *dependence_steps(fit), *recipe_steps(fit.recipe)),
        errors=fit.variance.describe_fully(roles, sampling) if fit.variance else None,
        sample=sample,
        separation=describe_separation(fit) if fit.supremum or fit.imputations else None,
        lost=tuple(compress(parameters, estimate.lost)),
        aliased=tuple(compress(parameters, estimate.coordinates.aliased)),
        alerts=tuple(alerts(fit)),
        has_likelihood=bool(fit.likelihood),
        missing_information=missing_information(fit),
        account=fit.account,
    )


def _model_step(heading: str, fact: str, sentence: str, reading: str) -> Step:
    text = f"{sentence} {reading}"
    return Step("model", text, heading, fact, text, reading)


def dependence_steps(fit: Fit) -> Iterator[Step]:
    """Say how the rows of a group were modelled as alike, if they were."""
    family, measure = fit.estimate.family, f"{fit.recipe.outcome.measure.name.capitalize()}s"
    cluster = mention(fit.recipe.roles.cluster)
    if isinstance(family, Correlated):
        estimate = f"{family.correlation:.3f}"
        if isinstance(family, Autoregressive):
            estimate += f" for a gap of {family.step:g} in {mention(fit.recipe.roles.time)}"
        yield _model_step(
            "Correlation",
            f"{family.name} within {cluster}, {estimate}",
            f"The working correlation within each {cluster} was {family.name}, estimated as "
            f"{estimate}.",
            f"{measure} are population-averaged.",
        )
    if not isinstance(family, Mixed):
        return
    values, group = component_values(fit, family), f"for each {cluster}"
    icc, *ratios = summaries(family, values[0]).values()
    medians = (f", median {family.held.link.measure.name} {ratio:.3g}" for ratio in ratios)
    estimate = f"SD {values[0]:.3g}, ICC {icc:.3f}{''.join(medians)}"
    kind = f"intercept {group}"
    if family.slope:
        slope = mention(fit.recipe.schema.columns[family.slope.column].term)
        kind = f"intercept and slope of {slope} {group}"
        estimate = f"SDs {values[0]:.3g} and {values[1]:.3g}"
        estimate += f", correlation {values[2]:.2f}" if np.isfinite(values[2]) else ""
    if not np.isfinite(values[0]):
        estimate = "no finite SD"
    elif not values[:2].any():
        estimate = "SD 0: the groups differ no more than by chance"
    yield _model_step(
        "Random effects",
        f"{kind}; {estimate}",
        f"The model had a normal random {kind} ({estimate}).",
        f"{measure} are within one {cluster}, and risks are averaged over the random effects.",
    )
