"""Whether a fit is one to predict with."""

from glmlogit.errors import NotDefinedError
from glmlogit.inference.alerts import convergence_message
from glmlogit.inference.fitted import Fit


def remedy(fit: Fit) -> str:
    """Name the fits of this model whose estimates are finite under separation."""
    if fit.options.method == "penalized":
        return "a penalty on every term"
    roles = fit.recipe.roles
    independent = roles.cluster is None and not roles.is_survey
    if fit.recipe.outcome.model == "logit" and independent:
        return "fit(method='firth') or a penalty, with fit_regularized()"
    return "a penalty, with fit_regularized(), as Firth's method is for a plain logit()"


def is_separated(fit: Fit) -> bool:
    """Whether the terms without a penalty are separated, or may be. Firth's are finite anyway."""
    supremum = fit.unpenalized if fit.solution is None else fit.solution.supremum
    return supremum is not None and supremum.kind != "none"


def need_finite(fit: Fit, purpose: str) -> None:
    """Refuse a fit that is separated, may be, or did not converge. `purpose` is "to ..."."""
    if is_separated(fit) and fit.options.method != "firth":
        raise NotDefinedError(
            f"A separated fit is no model {purpose}: it predicts some outcomes with certainty. "
            f"Use {remedy(fit)}."
        )
    if not fit.estimate.converged:
        raise NotDefinedError(f"This is no model {purpose}. {convergence_message(fit)}")
