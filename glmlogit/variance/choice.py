"""Every kind of variance, and which one a design and `cov_type=` call for."""

from glmlogit.data.columns import Roles
from glmlogit.errors import OptionError, check_choice
from glmlogit.variance.cluster import Clustered
from glmlogit.variance.model import Variance
from glmlogit.variance.sandwich import LEVERAGE_POWERS, Sandwich
from glmlogit.variance.survey import DesignBased

VARIANCES: dict[str, type[Variance]] = {
    "model": Variance,
    **dict.fromkeys(LEVERAGE_POWERS, Sandwich),
    "cluster": Clustered,
    "survey": DesignBased,
}
COV_TYPES = (None, *LEVERAGE_POWERS)


def variance_kind(roles: Roles, cov_type: str | None) -> str:
    """Choose a key of `VARIANCES`, refusing a `cov_type` that the design rules out."""
    check_choice("cov_type", cov_type, COV_TYPES)
    if not (roles.is_survey or roles.cluster):
        return cov_type or "model"
    if cov_type not in (None, "HC0"):
        raise OptionError("Clusters and sampling weights set the covariance; drop cov_type=.")
    return "survey" if roles.is_survey else "cluster"
