"""Random effects, by maximum likelihood."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from numbers import Integral
from typing import Any

import numpy as np

from glmlogit.blocks.block import Block, is_nested
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import MemorySource, add
from glmlogit.blocks.threads import calm_blas
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.schema import RandomEffect
from glmlogit.data.recipe import Recipe
from glmlogit.data.roles import Roles
from glmlogit.data.rows.groupings import group_index, grouping_key
from glmlogit.engine.estimate import ESTIMABLE, Coordinates
from glmlogit.engine.maximize import Limit
from glmlogit.engine.separation import Cone
from glmlogit.errors import (
    DataError,
    FormulaError,
    InferenceWarning,
    NotDefinedError,
    OptionError,
    counted,
)
from glmlogit.estimators.components import find_components
from glmlogit.estimators.fit import Fit, Lacking, need
from glmlogit.estimators.grouped import GroupedEstimator, GroupedFit, held_family
from glmlogit.estimators.marginal import MixedMaximum, find_mixed, mixed_likelihood, with_effects
from glmlogit.estimators.maximum import Maximum
from glmlogit.families.covariance import Covariance, Effect
from glmlogit.families.mixed import Mixed
from glmlogit.formula.random import grouping_name
from glmlogit.integration.likelihood import MixedLikelihood
from glmlogit.integration.linearised import Moments
from glmlogit.integration.pieces import Piece
from glmlogit.records.description import Method
from glmlogit.records.findings import Alert, Separation
from glmlogit.records.groups import Components, Groups
from glmlogit.records.steps import named
from glmlogit.variance.mixed import FewGroups
from glmlogit.variance.model import Variance, off_the_bounds

# Under this SD no group needs the last rule; over this error, estimates may lose their third digit.
EASY, INACCURATE = 2, 1e-3

# The most random effects outside the largest grouping. Their matrix takes 200 MB, and several are
# held at once.
MOST_CROSSED = 5_000
MOST_NODES = 75
INTEGRATIONS = {
    "quadrature": ("adaptive Gauss–Hermite quadrature", "Liu and Pierce, 1994"),
    "propagation": ("expectation propagation", "Minka, 2001; Hall et al., 2020"),
    "laplace": ("Laplace's approximation", ""),
}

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
        return self.remember("components", lambda: find_components(maximum, 0.05, restricted))

    @property
    def groups(self) -> Groups | Lacking:
        if isinstance(maximum := self.likelihood, Lacking):
            return maximum
        if self.resampled:
            raise NotDefinedError(
                "A bootstrap of whole groups never varies a group's own outcomes, so it has no "
                "interval for a group's effect or prediction. Use predict(average=True) within it, "
                "or else predict_interval() and group_effects()."
            )
        return self.remember("groups", lambda: self._groups(maximum))

    def _groups(self, maximum: MixedMaximum) -> Groups:
        columns, ids = need(self.dataset, "This").in_memory("This")[0].columns, {}
        effects, shared = maximum.group_effects()
        for k, grouping in enumerate(self.recipe.roles.groupings):
            if k in effects:
                column = columns[grouping_key(k)]
                ids[k] = group_index(column.levels or (), grouping)[np.unique(column.values)]
        return Groups(ids, {k: effects[k] for k in ids}, shared)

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

    Attributes
    ----------
    nodes
        The option of `fit`.
    integration
        The method that a fit came to use.
    scaling
        The centre and scale of each effect's column, by its name. Imputations share the first's.
    """

    nodes: int | None = None
    integration: str = "quadrature"
    scaling: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)

    key = "mixed"

    def __post_init__(self) -> None:
        is_whole = isinstance(self.nodes, Integral) and not isinstance(self.nodes, bool)
        if not (self.nodes is None or (is_whole and 1 <= self.nodes <= MOST_NODES)):
            raise OptionError(
                f"nodes= is a whole number from 1 to {MOST_NODES}, not {self.nodes!r}."
            )

    def method(self, roles: Roles) -> Method:
        name, sources = INTEGRATIONS[self.integration]
        if self.integration == "quadrature" and len(roles.groupings) > 1:
            sources = "Rabe-Hesketh et al., 2005"
        return Method(f"maximum likelihood with {name}", sources)

    def fit(self, dataset: Dataset) -> Fit:
        if self.cov_type not in (None, "model"):
            raise OptionError(
                "Random effects have model-based errors. Drop cov_type=, or pass 'model' for "
                "intervals that do not allow for few groups. For robust errors, use cluster= "
                "instead."
            )
        ordinary, recipe = self.ordinary(dataset), dataset.recipe
        block = dataset.in_memory("A random term")[1]
        scaling = _scaling(recipe, block) | dict(self.scaling)
        own = [scaling[_scaling_key(recipe, effect)] for effect in recipe.layout.effects]
        family = Mixed(held_family(ordinary), covariance_of(recipe, own), _nesting(recipe, block))
        limit = with_effects(family, ordinary.model, self.nodes)
        likelihood = mixed_likelihood(limit)
        _refuse_too_many(recipe, likelihood)
        _refuse_idle_nodes(likelihood)
        settled = replace(self, integration=likelihood.method, scaling=scaling)
        made = partial(MixedFit, recipe, settled, dataset=dataset, _maximum=ordinary)
        if ordinary.supremum.kind == "complete":
            return made(**_degenerate(ordinary, limit, limit.cone), _likelihood=UNBOUNDED)
        maximum, groups = None, named(map(grouping_name, recipe.layout.groupings))
        if constant := _constant_groupings(recipe, likelihood):
            why = f"The outcome varies within no group of {constant[0]}"
        else:
            maximum = find_mixed(ordinary, limit, self.settings)
            why = f"Within each group of {groups}, the predictors all but determine the outcome"
        if maximum is None:
            size = len(ordinary.origin) + family.covariance.size
            cone = _Anywhere(
                np.eye(size), np.zeros(size), MemorySource([], 0), np.zeros((0, size)), ESTIMABLE
            )
            return made(**_degenerate(ordinary, limit, cone), _likelihood=UNBOUNDED, unbounded=why)
        estimate, error = maximum.estimate, 0.0
        if np.abs(family.covariance.factor(estimate.working)).max() > EASY:
            error = likelihood.quadrature_error(estimate.working)
        # This also refuses variances that the design cannot show, so it is found for any cov_type.
        variance: Variance = _few_groups(dataset, maximum)
        variance = Variance(estimate.covariance) if self.cov_type else variance
        variance = off_the_bounds(variance, limit, estimate.working, estimate.covariance)
        return made(estimate=estimate, variance=variance, _likelihood=maximum, error=error)


def covariance_of(recipe: Recipe, scaling: Sequence[Sequence[float]]) -> Covariance:
    """Return the covariance of a recipe's random effects, given each one's centre and scale."""
    groupings = (*recipe.roles.groupings, ())
    return Covariance(
        tuple(
            Effect(groupings.index(effect.grouping), effect.first, *own)
            for effect, own in zip(recipe.layout.effects, scaling, strict=True)
        )
    )


def _has_intercept(recipe: Recipe, effect: RandomEffect) -> bool:
    """Whether an effect is a slope that is correlated with an intercept, and so can be centred."""
    return bool(effect.column.parts) and not recipe.layout.effects[effect.first].column.parts


def _scaling_key(recipe: Recipe, effect: RandomEffect) -> str:
    return f"{'centred ' * _has_intercept(recipe, effect)}{effect.column.name}"


def _scaling(recipe: Recipe, block: Block) -> dict[str, tuple[float, float]]:
    """Find the centre and scale of each effect's column, and refuse a slope that cannot vary."""
    assert block.random is not None and block.groupings is not None
    scaling, effects = {}, recipe.layout.effects
    for k, (effect, values) in enumerate(zip(effects, block.random.T, strict=True)):
        name, group = effect.column.name, grouping_name(effect.grouping)
        if any(other[:2] == effect[:2] for other in effects[:k]):
            raise FormulaError(
                f"Two random terms give each {group} an effect for {name}. A term has an intercept "
                f"unless it starts with 0, as in (1 | {group}) + (0 + x | {group})."
            )
        centre, scale = 0.0, 1.0
        if _has_intercept(recipe, effect):
            centre = float(np.average(values, weights=block.counts))
            if is_nested(block.groupings[:, recipe.roles.groupings.index(effect.grouping)], values):
                raise DataError(
                    f"{name} varies within no group of {group}, so it can have no slope of its own "
                    f"in each. Take it out of that random term."
                )
        if effect.column.parts:
            scale = float(np.sqrt(np.average((values - centre) ** 2, weights=block.counts)))
        scaling[_scaling_key(recipe, effect)] = centre, scale or 1.0
    return scaling


def _nesting(recipe: Recipe, block: Block) -> tuple[tuple[int, ...], ...]:
    """List the groupings that each one lies within, and refuse two that are the same."""
    codes, names = np.asarray(block.groupings).T, list(map(grouping_name, recipe.roles.groupings))
    around = tuple(
        tuple(j for j in range(len(codes)) if j == k or is_nested(codes[k], codes[j]))
        for k in range(len(codes))
    )
    for k, own in enumerate(around):
        if same := [j for j in own if j < k and k in around[j]]:
            raise DataError(
                f"{names[same[0]]!r} and {names[k]!r} put the rows into the same groups, so their "
                "variances cannot be told apart. Keep one of the two random terms."
            )
    return around


def _refuse_too_many(recipe: Recipe, likelihood: MixedLikelihood) -> None:
    """Refuse groupings whose dense matrix would be too large, before memory is taken."""
    count = max(piece.size - piece.parts[0].span.stop for piece in likelihood.pieces)
    if count > MOST_CROSSED:
        names = [grouping_name((*recipe.roles.groupings, ())[k]) for k in likelihood.order]
        raise DataError(
            f"Beside the largest grouping, {names[0]}, there are {count:,} random effects for "
            f"{named(names[1:])}, and the limit is {MOST_CROSSED:,}. Drop a random slope or a "
            "grouping, or drop the random terms and pass up to two columns as cluster=."
        )


def _refuse_idle_nodes(likelihood: MixedLikelihood) -> None:
    if likelihood.nodes and likelihood.method == "propagation":
        raise OptionError(
            "Crossed terms, three or more effects in a group, and slopes in nested groups have no "
            "quadrature, so nodes= can only be 1, for Laplace's approximation. Drop nodes= for "
            "the more accurate expectation propagation."
        )


def _constant_groupings(recipe: Recipe, likelihood: MixedLikelihood) -> list[str]:
    """Name the groupings with an intercept in which no group has both events and non-events."""
    varying = reduce(np.add, map(_varying_groups, likelihood.pieces))
    groupings = [(*recipe.roles.groupings, ())[k] for k in likelihood.order]
    shifted = [effect.grouping for effect in recipe.layout.effects if not effect.column.parts]
    pairs = zip(groupings, varying, strict=True)
    return [grouping_name(one) for one, count in pairs if one in shifted and not count]


def _varying_groups(piece: Piece) -> Array:
    """Count, for each grouping, the groups that have both events and non-events."""
    sides = [
        piece.events.weighted(one) for one in (piece.events.response, 1 - piece.events.response)
    ]
    totals = ([np.bincount(part.codes, side) for side in sides] for part in piece.parts)
    return np.array([np.count_nonzero(np.minimum(*own)) for own in totals])


def _few_groups(dataset: Dataset, maximum: MixedMaximum) -> FewGroups:
    """Return the covariance whose degrees of freedom allow for the number of groups."""
    estimate, basis = maximum.estimate, maximum.likelihood.family.covariance.basis
    units = np.maximum(basis, basis.transpose(0, 2, 1))
    with calm_blas(0):
        moments = Moments(*reduce(add, (model.moments(units) for _, model in maximum.linearised)))
    df = max(dataset.census.classes.sum() - len(estimate.working), 1)
    codes = np.asarray(dataset.in_memory("This")[1].groupings).T
    *others, last = (np.count_nonzero(np.bincount(own)) for own in codes)
    groups = named([*(f"{count:,}" for count in others), counted(last, "group")])
    return FewGroups.of(estimate.covariance, moments, maximum.ordinary.model.span, df, groups)


def _degenerate(ordinary: Maximum, limit: Limit, cone: Cone | None) -> dict[str, Any]:
    """Return the estimate and variance of a fit in which nothing is finite."""
    family = mixed_likelihood(limit).family
    working = np.pad(ordinary.estimate.working, (0, family.covariance.size))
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
