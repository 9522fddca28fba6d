"""Random effects, by maximum likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource
from glmlogit.data.dataset import Dataset
from glmlogit.data.recipe import Recipe
from glmlogit.data.roles import Dependence, Roles, role_key
from glmlogit.engine.estimate import ESTIMABLE, Coordinates
from glmlogit.engine.maximize import Limit
from glmlogit.engine.separation import Cone
from glmlogit.errors import DataError, FormulaError, InferenceWarning, NotDefinedError, OptionError
from glmlogit.estimators.components import boundary_test, profile_limits
from glmlogit.estimators.fit import Fit, Lacking, need
from glmlogit.estimators.grouped import GroupedEstimator, GroupedFit, held_family
from glmlogit.estimators.marginal import (
    MixedMaximum,
    family_of,
    find_mixed,
    likeliest_effects,
    linearised,
    with_effects,
)
from glmlogit.estimators.maximum import Maximum
from glmlogit.families.mixed import Mixed, Slope
from glmlogit.formula.random import same_term
from glmlogit.formula.terms import term_name
from glmlogit.records.description import Method
from glmlogit.records.findings import Alert, Separation
from glmlogit.records.groups import Components, GroupEffects
from glmlogit.variance.mixed import FewGroups
from glmlogit.variance.model import Variance, off_the_bounds

# Under this SD no group needs the last rule; over this error, estimates may lose their third digit.
EASY, INACCURATE = 2, 1e-3

UNBOUNDED = Lacking(
    "needs a maximum of the likelihood, and the variance between groups has no finite estimate. "
    "Fit the ordinary model with cluster=."
)


@dataclass(frozen=True)
class _Anywhere(Cone):
    """As the variance between groups grows without end, so may any coefficient, or not."""

    def signs(self, combinations: Array) -> Array:
        return np.full(len(combinations), np.nan)


@dataclass(frozen=True)
class MixedFit(GroupedFit):
    """A fit with random effects.

    Attributes
    ----------
    unbounded
        Why the variance between groups is infinite, if it is.
    error
        The largest error of the quadrature, where it may matter.
    """

    _likelihood: MixedMaximum | Lacking
    unbounded: str = ""
    error: float = 0.0

    @property
    def likelihood(self) -> MixedMaximum | Lacking:
        return self._likelihood

    @property
    def loglik(self) -> float | Lacking:
        return UNBOUNDED if self.unbounded else self.estimate.loglik

    @property
    def verdict(self) -> Separation | None:
        if not self.unbounded:
            return None
        finding = (
            f"Separation by groups. {self.unbounded}, so the variance between groups is infinite, "
            "and no effect within a group has a finite estimate."
        )
        remedy = (
            "For population-averaged effects, drop the random term and pass "
            f"cluster={self.recipe.roles.cluster!r}."
        )
        return Separation(
            "complete", finding, remedy, tuple((name, np.nan) for name in self.layout.index)
        )

    @property
    def components(self) -> Components | None:
        if not (maximum := self.likelihood) or not self.estimate.converged:
            return None
        restricted = isinstance(self.variance, FewGroups)
        return self.remember(
            "components",
            lambda: Components(profile_limits(maximum, 0.05, restricted), *boundary_test(maximum)),
        )

    @property
    def groups(self) -> GroupEffects | Lacking:
        if isinstance(maximum := self.likelihood, Lacking):
            return maximum
        if self.resampled:
            raise NotDefinedError(
                "A bootstrap of whole groups never varies a group's own outcomes, so it has no "
                "interval for a group's effect or prediction. Use predict(average=True) within it, "
                "or else predict_interval() and group_effects()."
            )
        return self.remember("groups", lambda: likeliest_effects(maximum, self._ids()))

    def _ids(self) -> pd.Index:
        column = need(self.dataset, "This").in_memory("This")[0].columns[role_key("cluster")]
        return pd.Index(column.levels or (), name=self.recipe.roles.cluster)[
            np.unique(column.values)
        ]

    def shortfalls(self) -> Iterator[Alert]:
        yield from super().shortfalls()
        if self.error > INACCURATE:
            evidence = (
                "The variance between groups is so large that the quadrature errs by up to "
                f"{self.error:.1g} in a group."
            )
            yield Alert(InferenceWarning, evidence, "Report few digits, or use cluster= instead.")


@dataclass(frozen=True)
class RandomEffects(GroupedEstimator):
    """Newton's method on the likelihood that is integrated over each group's effects.

    `scaling` is the centre and scale of a random slope's column. Imputations share the first's.
    """

    scaling: tuple[float, float] | None = None

    key = "mixed"

    def method(self, roles: Roles) -> Method:
        return Method(
            "maximum likelihood with adaptive Gauss–Hermite quadrature", "Liu and Pierce, 1994"
        )

    def fit(self, dataset: Dataset) -> Fit:
        if self.cov_type not in (None, "model"):
            raise OptionError(
                "Random effects have model-based errors. Drop cov_type=, or pass 'model' for "
                "intervals that do not allow for few groups. For robust errors, use cluster= "
                "instead."
            )
        ordinary = self.ordinary(dataset)
        family = Mixed(held_family(ordinary), self._slope(dataset))
        settled = replace(self, scaling=family.slope[1:]) if family.slope else self
        limit = with_effects(family, ordinary.model)
        made = partial(MixedFit, dataset.recipe, settled, dataset=dataset, _maximum=ordinary)
        group, blocks = dataset.recipe.roles.cluster, limit.likelihood.blocks
        if ordinary.supremum.kind == "complete":
            return made(**_degenerate(ordinary, limit, limit.cone), _likelihood=UNBOUNDED)
        maximum, why = None, f"The outcome varies within no group of {group}"
        if blocks.map(family.held.events).reduce(_varying_groups):
            maximum = find_mixed(ordinary, limit, self.settings)
            why = f"Within each group of {group}, the predictors all but determine the outcome"
        if maximum is None:
            size = len(ordinary.origin) + family.entries
            cone = _Anywhere(
                np.eye(size), np.zeros(size), MemorySource([], 0), np.zeros((0, size)), ESTIMABLE
            )
            return made(**_degenerate(ordinary, limit, cone), _likelihood=UNBOUNDED, unbounded=why)
        estimate, error = maximum.estimate, 0.0
        if np.abs(family.factor(estimate.working)).max() > EASY:
            error = limit.likelihood.blocks.reduce(
                partial(family.quadrature_error, estimate.working), max
            )
        df = max(dataset.census.classes.sum() - len(estimate.working), 1)
        span, factor = ordinary.model.span, family.factor(estimate.working)
        # This also refuses groups that the fixed terms absorb, so it is found for any cov_type.
        variance: Variance = FewGroups.of(
            estimate.covariance, linearised(limit, estimate.working), factor, span, df
        )
        variance = Variance(estimate.covariance) if self.cov_type else variance
        variance = off_the_bounds(variance, limit, estimate.working, estimate.covariance)
        return made(estimate=estimate, variance=variance, _likelihood=maximum, error=error)

    def _slope(self, dataset: Dataset) -> Slope | None:
        """Find the column of any random slope. A crude model of other variables has none."""
        recipe, dependence = dataset.recipe, dataset.recipe.roles.dependence
        assert dependence is not None
        if not set(dependence.columns) & set(recipe.schema.variables):
            return None
        if dependence.slope not in recipe.layout.terms:
            raise NotDefinedError(
                f"This needs a model without the term {dependence.slope}, which has a random "
                "slope. Use fit() with a random intercept alone."
            )
        column = [one.term for one in recipe.schema.columns].index(dependence.slope)
        block = dataset.in_memory("A random slope")[1]
        values = block.matrix.times((np.arange(block.matrix.width) == column) * 1.0)
        if not (pd.Series(values).groupby(block.clusters).nunique() > 1).any():
            raise DataError(
                f"{dependence.slope} varies within no group, so it can have no slope of its own in "
                f"each. Use (1 | {recipe.roles.cluster})."
            )
        return Slope(column, *(self.scaling or (float(values.mean()), float(values.std()))))


def _varying_groups(block: Block) -> int:
    """Count the groups that have both events and non-events."""
    sides = [
        np.add.reduceat(block.weighted(one), block.set_starts())
        for one in (block.response, 1 - block.response)
    ]
    return int(np.count_nonzero(np.minimum(*sides)))


def _degenerate(ordinary: Maximum, limit: Limit, cone: Cone | None) -> dict[str, Any]:
    """Return the estimate and variance of a fit in which nothing is finite."""
    family = family_of(limit)
    working = np.pad(ordinary.estimate.working, (0, family.entries))
    nothing, coordinates = (
        np.zeros((len(working),) * 2),
        Coordinates.of(family, limit.likelihood.basis),
    )
    estimate = replace(
        ordinary.estimate,
        family=family,
        coordinates=coordinates,
        working=working,
        inverse_information=nothing,
        cone=cone,
    )
    return {"estimate": estimate, "variance": Variance(nothing)}


def with_random_slope(recipe: Recipe) -> Recipe:
    """Match a random slope, as it was written, with the formula's term."""
    dependence, formula = recipe.roles.dependence, recipe.schema.formula
    if dependence is None or dependence.slope is None:
        return recipe
    found = [term for term in formula.terms if same_term(term_name(term), dependence.slope)]
    if not found or recipe.schema.term_widths.get(term_name(found[0])) != 1:
        raise FormulaError(
            "A random slope is for one term of the formula that has one coefficient, such as a "
            f"number or two levels, and {dependence.slope!r} is not. Write it in both places: y ~ "
            f"x + (1 + x | {recipe.roles.cluster})."
        )
    columns = tuple(name for factor in found[0] for name in factor.columns)
    return replace(
        recipe,
        roles=replace(recipe.roles, dependence=Dependence("random", term_name(found[0]), columns)),
    )
