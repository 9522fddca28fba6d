"""Tables of coefficients and odds ratios, with what a reader must know about each."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.describe import distribution
from glmlogit.data.design.layout import Parameter
from glmlogit.errors import OptionError, suggestion
from glmlogit.inference.estimates import infer_parameters
from glmlogit.inference.fitted import Fit

NOT_CONVERGED = "not converged"
INFINITE = "infinite"
UNDETERMINED = "not determined"
ALIASED = "aliased"
ABSORBS = "includes an aliased column"
INTERACTION = "interaction; see contrast()"
CONDITIONAL = "where its modifiers are 0 or at reference; see contrast()"
CURVE = "one part of a curve or coding; see contrast()"
TRANSFORMED = "per unit of the transformed value; see contrast()"
ODDS = "odds, not an odds ratio; see contrast()"


def meanings(fit: Fit) -> list[str]:
    """Say of each coefficient why its exponential is no plain odds ratio, or nothing."""
    schema = fit.recipe.schema
    terms = [{factor.name for factor in term} for term in schema.formula.terms]
    uses = Counter(name for factor in schema.formula.factors for name in factor.columns)
    crossed = {name for term in terms if len(term) > 1 for name in term}

    def meaning(parameter: Parameter) -> str:
        if len(parameter.parts) != 1:
            return INTERACTION if parameter.parts else ""
        part = parameter.parts[0]
        factor, code = part.factor, part.factor.expression.code or ""
        if (part.level is None and part.field) or any(uses[v] > 1 for v in parameter.variables):
            return CURVE
        if part.level is not None and part.field == str(part.level):
            return ODDS
        if factor.name in crossed:
            return CONDITIONAL
        linear = not code or code.startswith("center(Q(") or any(c in code for c in "<>=")
        return "" if linear or factor.levels is not None else TRANSFORMED

    return [meaning(parameter) for parameter in fit.layout.parameters]


def conditions(fit: Fit) -> list[str]:
    """Say of each coefficient how separation or aliasing bears on it, or nothing."""
    coordinates, estimates = fit.estimate.coordinates, fit.estimate.values
    absorbing = coordinates.invisible.any(axis=1)
    cases = [coordinates.aliased, np.isinf(estimates), np.isnan(estimates), absorbing]
    return list(np.select(cases, [ALIASED, INFINITE, UNDETERMINED, ABSORBS], "").tolist())


def joined_notes(fit: Fit, *columns: list[str]) -> list[str]:
    """Join remarks row by row, after one on convergence."""
    first = "" if fit.estimate.converged else NOT_CONVERGED
    return ["; ".join(filter(None, (first, *row))) for row in zip(*columns, strict=True)]


def _table(fit: Fit, alpha: float, method: str | None, among: Array | slice) -> pd.DataFrame:
    if fit.covariance is None and method is None:
        return pd.DataFrame({"estimate": fit.estimate.values[among]}, fit.layout.index[among])
    return infer_parameters(fit, alpha, method, among=among)


def coefficient_table(fit: Fit, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
    """Tabulate every parameter on the log-odds scale."""
    table = _table(fit, alpha, method, slice(None))
    return table.assign(note=joined_notes(fit, conditions(fit)))


def exponentiated(table: pd.DataFrame, factors: Array | float = 1.0) -> pd.DataFrame:
    """Return `odds_ratio` and its limits, from log odds ratios times positive factors."""
    present = [name for name in ("estimate", "conf_low", "conf_high") if name in table]
    with np.errstate(over="ignore"):
        ratios = {name: np.exp(table[name].to_numpy() * factors) for name in present}
    return pd.DataFrame(ratios, table.index).rename(columns={"estimate": "odds_ratio"})


def odds_ratio_table(
    fit: Fit,
    units: Mapping[str, float | str] | None = None,
    alpha: float = 0.05,
    method: str | None = None,
) -> pd.DataFrame:
    """Tabulate the slopes as odds ratios."""
    slopes = fit.layout.slopes
    per = unit_factors(fit, units or {})[slopes]
    table = _table(fit, alpha, method, slopes)
    notes = np.array(joined_notes(fit, conditions(fit), meanings(fit)), object)
    kept = {name: table[name] for name in ("p_value", "method") if name in table}
    ratios = exponentiated(table, per).assign(**kept, per=per, note=notes[slopes].tolist())
    ratios.attrs["odds_of"] = fit.recipe.outcome.odds_of()
    return ratios


def unit_size(fit: Fit, name: str, unit: float | str) -> float:
    """Return a unit of a numeric predictor, given as a number, "sd" or "iqr"."""
    if unit in ("sd", "iqr") and name in fit.recipe.schema.variables:
        found = distribution(fit.need_data(f"units={unit!r}"), name)
        size = found.deviation if unit == "sd" else float(np.ptp(found.quantiles([0.25, 0.75])))
    else:
        size = float(unit) if isinstance(unit, Real) else np.nan
    if not 0 < size < np.inf:
        found_size = f", which is {size:g} here" if size == 0 else ""
        raise OptionError(
            f"The unit of {name!r} must be a positive number or, for a column, 'sd' or 'iqr'; "
            f"not {unit!r}{found_size}."
        )
    return size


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
            if name == key or factor.expression.code == f"center(Q({name!r}))"
        }
        if not targets:
            hint = suggestion(name, known)
            if name in fit.recipe.schema.variables:
                hint = f" Compare its values with contrast({name!r}, at=..., versus=...)."
            raise OptionError(f"units= names {name!r}, which is not a plain numeric term.{hint}")
        size = unit_size(fit, name, unit)
        factors *= [size ** sum(p.factor.name in targets for p in q.parts) for q in parameters]
    return factors
