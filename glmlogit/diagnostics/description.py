"""Building the `Description` of a fit, once."""

from itertools import compress

from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import Sampling
from glmlogit.diagnostics.alerts import alerts
from glmlogit.diagnostics.dependence import describe_dependence
from glmlogit.diagnostics.imputations import missing_information
from glmlogit.diagnostics.separation import describe_separation, informative
from glmlogit.estimators.fit import Fit
from glmlogit.records.description import Description, Errors, Sample
from glmlogit.variance.model import Variance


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
        penalty=fit.penalty_note,
        updates=" ".join(fit.updates),
        errors=_errors(fit.variance, roles, sampling) if fit.variance else None,
        sample=sample,
        separation=describe_separation(fit) if fit.supremum or fit.imputations else None,
        lost=tuple(compress(parameters, estimate.lost)),
        aliased=tuple(compress(parameters, estimate.coordinates.aliased)),
        alerts=tuple(alerts(fit)),
        has_likelihood=bool(fit.likelihood),
        imputed=dataset.imputed if dataset else None,
        missing_information=missing_information(fit),
        alike=describe_dependence(fit),
    )


def _errors(variance: Variance, roles: Roles, sampling: Sampling | None) -> Errors:
    errors = variance.words(roles, sampling)
    if variance.added is not None:
        floor = "The covariance was raised where needed to that for independent observations."
        errors = errors._replace(sentence=f"{errors.sentence} {floor}")
    if not variance.for_overdispersion:
        return errors
    return errors._replace(
        sentence=f"The counts were overdispersed by Pearson's test. {errors.sentence}"
    )
