"""The coefficients themselves, and what the exponential of each one means."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.layout import Parameter
from glmlogit.data.design.shapes import Shape, shape_of
from glmlogit.errors import OptionError, suggestion
from glmlogit.estimands.predictors import matched_terms
from glmlogit.estimands.quantities import Quantities, status_of
from glmlogit.estimands.values import unit_size
from glmlogit.estimators.fit import Fit
from glmlogit.records.status import Meaning, Status


def coefficients(fit: Fit, among: Array | slice = slice(None)) -> Quantities:
    """Evaluate the parameters, or some `among` them."""
    coordinates, values = fit.estimate.coordinates, fit.estimate.values
    status = status_of(values, ~coordinates.aliased)
    status[coordinates.invisible.any(axis=1) & np.isfinite(values)] = Status.ABSORBS
    status[coordinates.aliased] = Status.ALIASED
    return Quantities(
        fit.layout.index[among],
        values[among],
        coordinates.transform[among],
        status[among],
        can_profile=fit.estimator.can_profile(fit.layout)[among],
        tested=~fit.layout.cutpoints[among],
    )


def meanings(fit: Fit) -> list[Meaning]:
    """Say of each coefficient why its exponential is no plain odds ratio, if it is not."""
    formula, removed = fit.recipe.schema.formula, matched_terms(fit)
    uses = Counter(name for factor in formula.factors for name in factor.columns)
    crossed = {factor.name for term in formula.terms if len(term) > 1 for factor in term}

    def meaning(parameter: Parameter) -> Meaning:
        if parameter.term in removed:
            return Meaning.MATCHED
        if len(parameter.parts) != 1:
            return Meaning.INTERACTION if parameter.parts else Meaning.PLAIN
        factor, level, part = parameter.parts[0]
        if (level is None and part) or any(uses[name] > 1 for name in parameter.variables):
            return Meaning.CURVE
        if level is not None and part == str(level):
            return Meaning.ODDS
        if factor.name in crossed:
            return Meaning.CONDITIONAL
        plain = factor.shape in (Shape.COLUMN, Shape.SHIFTED, Shape.CONDITION)
        return Meaning.PLAIN if plain or level is not None else Meaning.TRANSFORMED

    return [meaning(parameter) for parameter in fit.layout.parameters]


def unit_factors(fit: Fit, units: Mapping[str, float | str]) -> Array:
    """Return what each parameter is multiplied by to be per these units."""
    if not isinstance(units, Mapping):
        raise OptionError("units= takes a dict, such as units={'age': 10}.")
    factors, parameters = np.ones(len(fit.layout)), fit.layout.parameters
    known = fit.recipe.schema.factors
    for name, unit in units.items():
        targets = {
            key
            for key, factor in known.items()
            if factor.levels is None and factor.fields is None
            if name == key
            or (factor.expression.columns, shape_of(factor.expression)) == ((name,), Shape.SHIFTED)
        }
        if not targets:
            hint = suggestion(name, known)
            if name in fit.recipe.schema.variables:
                hint = f" Compare its values with contrast({name!r}, at=..., versus=...)."
            raise OptionError(f"units= names {name!r}, which is not a plain numeric term.{hint}")
        size = unit_size(fit, name, unit)
        factors *= [size ** sum(p.factor.name in targets for p in q.parts) for q in parameters]
    return factors
