"""Whether a fit is one to predict with."""

from glmlogit.errors import NotDefinedError
from glmlogit.inference.alerts import convergence_message
from glmlogit.inference.fitted import Fitted


def remedy(fitted: Fitted) -> str:
    """Name the fits of this model whose estimates are finite under separation."""
    if fitted.options.method == "penalized":
        return "a penalty on every term"
    roles = fitted.recipe.roles
    independent = roles.cluster is None and not roles.is_survey
    if fitted.recipe.outcome.model == "logit" and independent:
        return "fit(method='firth') or a penalty, with fit_regularized()"
    return "a penalty, with fit_regularized(), as Firth's method is for a plain logit()"


def is_separated(fitted: Fitted) -> bool:
    """Whether the terms without a penalty are separated, or may be. Firth's are finite anyway."""
    supremum = fitted.unpenalized if fitted.solution is None else fitted.solution.supremum
    return supremum is not None and supremum.kind != "none"


def need_finite(fitted: Fitted, purpose: str) -> None:
    """Refuse a fit that is separated, may be, or did not converge. `purpose` is "to ..."."""
    if is_separated(fitted) and fitted.options.method != "firth":
        raise NotDefinedError(
            f"A separated fit is no model {purpose}: it predicts some outcomes with certainty. "
            f"Use {remedy(fitted)}."
        )
    if not fitted.fit.converged:
        raise NotDefinedError(f"This is no model {purpose}. {convergence_message(fitted)}")
