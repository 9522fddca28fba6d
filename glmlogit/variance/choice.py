"""Every kind of variance, and which one a design and `cov_type=` call for."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmlogit.blocks.threads import calm_blas
from glmlogit.data.roles import Roles
from glmlogit.engine.estimate import Coordinates
from glmlogit.errors import OptionError, check_choice
from glmlogit.records.section import Section
from glmlogit.variance.cluster import BiasReduced, Clustered
from glmlogit.variance.mixed import FewGroups
from glmlogit.variance.model import EstimatingEquations, Variance
from glmlogit.variance.pooled import Pooled
from glmlogit.variance.quasi import Quasi, has_one_dispersion, is_overdispersed
from glmlogit.variance.replicate import Replicated
from glmlogit.variance.sandwich import LEVERAGE_POWERS, Sandwich
from glmlogit.variance.survey import DesignBased

VARIANCES: dict[str, type[Variance]] = {
    "model": Variance,
    "quasi": Quasi,
    **dict.fromkeys(LEVERAGE_POWERS, Sandwich),
    "CR0": Clustered,
    "CR1": Clustered,
    "CR2": BiasReduced,
    "survey": DesignBased,
    "replicate": Replicated,
}
COV_TYPES = (None, *(kind for kind, own in VARIANCES.items() if not issubclass(own, DesignBased)))


def read_variance(roles: Roles, saved: Section, coordinates: Coordinates) -> Variance:
    """Rebuild a variance of any kind from a model file."""
    classes: dict[str, type[Variance]] = {**VARIANCES, "mixed": FewGroups, "pooled": Pooled}
    kind = saved.get("kind", str)
    saved.check("kind", kind in classes)
    saved.check("kind", kind == "pooled" or (kind == "replicate") == bool(roles.replicates))
    return classes[kind](
        **classes[kind].read_fields(saved, coordinates, partial(read_variance, roles))
    )


def variance_kind(roles: Roles, cov_type: str | None) -> str:
    """Choose a key of `VARIANCES`, refusing a `cov_type` that the design rules out."""
    check_choice("cov_type", cov_type, COV_TYPES)
    if cov_type == "HC0" and roles.has_design:
        # As in R's vcovCL, that is the plain sandwich of the design's own units.
        cov_type = None if roles.is_survey else "CR1"
    if roles.is_survey:
        if cov_type is not None:
            raise OptionError("Sampling weights and strata set the covariance; drop cov_type=.")
        return "replicate" if roles.replicates else "survey"
    kind = cov_type or ("CR2" if roles.cluster else "model")
    if kind != "model" and issubclass(VARIANCES[kind], Clustered) != bool(roles.cluster):
        raise OptionError(
            "With cluster=, cov_type= is 'CR2', the default, or 'CR1' for Stata's errors, or 'CR0'."
            if roles.cluster
            else f"cov_type={kind!r} needs clusters. Pass cluster= to the model."
        )
    return kind


def estimate_variance(
    equations: EstimatingEquations, cov_type: str | None, *, trusting: bool = False
) -> Variance:
    """Estimate the variance that was asked for or, by default, the one that the data call for.

    An estimator that is `trusting` the likelihood never gets a sandwich by default.
    """
    roles = equations.dataset.recipe.roles
    kind = variance_kind(roles, cov_type)
    with calm_blas(len(equations.parameters)), np.errstate(all="ignore"):
        if cov_type is None and kind == "model" and roles.trials and is_overdispersed(equations):
            kind = "quasi" if trusting or has_one_dispersion(equations) else "HC3"
            return replace(VARIANCES[kind].estimate(equations, kind), for_overdispersion=True)
        return VARIANCES[kind].estimate(equations, kind)
