"""Building the `Description` of a fit, once."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress

import numpy as np

from glmlogit.data.dataset import Dataset
from glmlogit.diagnostics.alerts import alerts
from glmlogit.diagnostics.imputations import missing_information
from glmlogit.diagnostics.separation import describe_separation, informative
from glmlogit.errors import counted
from glmlogit.estimands.predictors import observed_counts
from glmlogit.estimators.fit import Fit
from glmlogit.families.correlated import Autoregressive, Correlated
from glmlogit.families.mixed import Mixed
from glmlogit.formula.random import Grouping
from glmlogit.inference.random_effects import component_values, group_counts, summaries
from glmlogit.records.description import FLIC, Description, Sample
from glmlogit.records.steps import (
    AVERAGED,
    CORRELATION,
    PREDICTIONS,
    RANDOM_EFFECTS,
    Step,
    estimated,
    mention,
    mention_groups,
    named,
    recipe_steps,
)


def describe_fit(fit: Fit) -> Description:
    """Return all that outputs say of a fit beside its numbers."""
    return fit.remember("description", lambda: _describe(fit))


def _describe(fit: Fit) -> Description:
    roles, parameters, estimate = fit.recipe.roles, fit.layout.parameters, fit.estimate
    sample, sampling = None, None
    if dataset := fit.dataset:
        rows = dataset.source.n_rows, dataset.census, dataset.exclusions, dataset.notes
        is_imputed = (dataset.gaps or {}).keys() & fit.recipe.schema.formula.response.columns
        observed = observed_counts(dataset, [[]])[0] if is_imputed else None
        sample, sampling = (
            Sample(*rows, informative(fit), observed, _set_sizes(dataset)),
            dataset.sampling,
        )
    method = fit.estimator.method(roles)
    if fit.recipe.outcome.is_fraction:
        method = method._replace(name=method.name.replace(" likelihood", " quasi-likelihood"))
    return Description(
        recipe=fit.recipe,
        method=method,
        course=fit.course,
        converged=estimate.converged,
        steps=(
            *fit.provenance,
            *dependence_steps(fit),
            *recipe_steps(fit.recipe),
            *_correction(fit),
        ),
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


def _set_sizes(dataset: Dataset) -> dict[tuple[int, int], float]:
    """Count a conditional model's groups by their numbers of cases and of other rows."""
    if not (local := dataset.example.local) or (block := local[1]).groups is None:
        return {}
    starts = block.set_starts()
    cases = np.add.reduceat(block.response * 1, starts).astype(int)
    others = np.diff(starts, append=len(block)) - cases
    base = int(others.max()) + 1
    kinds, codes = np.unique_inverse(cases * base + others)
    counts = np.bincount(codes, block.copies()[starts])
    return {divmod(int(kinds[k]), base): counts[k] for k in np.argsort(-counts, kind="stable")}


def _correction(fit: Fit) -> Iterator[Step]:
    """Tell the summary's reader if predictions do not come from the intercept that it shows."""
    if fit.predicting is not fit:
        methods = f"For predictions, the intercept was refitted to the observed rate ({FLIC})."
        yield Step("estimation", methods, PREDICTIONS, "from a corrected intercept (FLIC)")


def _model_step(heading: str, fact: str, sentence: str, reading: str) -> Step:
    return Step("model", sentence, heading, fact, sentence, reading)


def dependence_steps(fit: Fit) -> Iterator[Step]:
    """Say how the rows of a group were modelled as alike, if they were."""
    family, measure = fit.estimate.family, f"{fit.recipe.outcome.measure.name.capitalize()}s"
    cluster = mention(fit.recipe.roles.cluster)
    if isinstance(family, Correlated):
        estimate = f"{family.correlation:.3f}"
        if isinstance(family, Autoregressive):
            estimate += f" for a gap of {family.gap} in {mention(fit.recipe.roles.time)}"
        yield _model_step(
            CORRELATION,
            f"{family.name} within {cluster}, {estimate}",
            f"The working correlation within each {cluster} was {family.name}"
            f"{estimated(f', estimated as {estimate}')}.",
            f"{measure} are population-averaged.",
        )
    if not isinstance(family, Mixed):
        return
    if not all(effect.grouping for effect in fit.layout.effects):
        reason = "The counts were overdispersed, by a likelihood-ratio test at the 20% level."
        yield Step("model", reason)
    described = list(_described_groupings(fit, family))
    terms = named(f"a normal random {kind}{estimated(f' ({sds})')}" for kind, sds in described)
    within = named(map(_mentioned, fit.layout.groupings))
    yield _model_step(
        RANDOM_EFFECTS,
        "; ".join(f"{kind}{'; ' if len(described) == 1 else ': '}{sds}" for kind, sds in described),
        f"The model had {terms}.",
        f"{measure} are within one {within}{AVERAGED}.",
    )

    if counts := group_counts(fit).items():
        groups = named(
            mention_groups(n, one) if one else f"{counted(n, 'row')} of counts" for one, n in counts
        )
        yield Step("design", f"There were {groups}.")


def _mentioned(grouping: Grouping) -> str:
    """Name a group in a sentence, such as "class within school"."""
    return " within ".join(map(mention, grouping[::-1])) or "row of counts"


def _described_groupings(fit: Fit, family: Mixed) -> Iterator[tuple[str, str]]:
    """Yield for each grouping what varies between its groups, and by how much."""
    values, effects = component_values(fit, family), fit.layout.effects
    sds, pairs = values[: len(effects)], family.covariance.pairs
    for grouping in dict.fromkeys(effect.grouping for effect in effects):
        places = [k for k, effect in enumerate(effects) if effect.grouping == grouping]
        columns = [effects[k].column for k in places]
        slopes = [mention(column.term) for column in columns if column.parts]
        kinds = ["intercept"] * (len(slopes) < len(columns))
        kinds += [f"slope{'s' * (len(slopes) > 1)} of {named(dict.fromkeys(slopes))}"] * bool(
            slopes
        )
        correlations = values[len(effects) :][np.isin(pairs[:, 0], places)]
        # The levels of a factor, or the columns of a curve, each have an SD.
        is_clear = len(set(slopes)) == len(slopes)
        shown = (
            f"{sds[k]:.3g}" + f" for {effects[k].column.name}" * (not is_clear) for k in places
        )
        estimates = [f"SD{'s' * (len(places) > 1)} {named(shown)}"]
        if known := [f"{value:.2f}" for value in correlations if np.isfinite(value)]:
            estimates.append(f"correlation{'s' * (len(known) > 1)} {named(known)}")
        if len(places) > 1 and not len(correlations):
            estimates.append("taken as uncorrelated")
        if np.isin(correlations, (-1, 1)).any():
            estimates.append("the most that is possible: the data support fewer random effects")
        for summary in (
            summaries(fit, family) if len(effects) == len(family.covariance.by_grouping) else ()
        ):
            if summary.grouping == grouping and np.isfinite(sds).all():
                value = summary.shown(np.array(summary.distance(sds)))
                median = f"median {family.held.link.measure.name} {value:.3g}"
                estimates.append(f"ICC {value:.3f}" if summary.name.startswith("icc") else median)
        if not np.isfinite(sds[places]).all():
            estimates = ["no finite SD"]
        elif not sds[places].any():
            estimates = ["SD 0: the groups differ no more than by chance"]
        yield f"{' and '.join(kinds)} for each {_mentioned(grouping)}", ", ".join(estimates)
