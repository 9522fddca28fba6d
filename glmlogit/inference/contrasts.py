"""Odds ratios between values of a variable, however it enters the model."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns, clean_label
from glmlogit.data.dataset import Dataset
from glmlogit.data.describe import check_variable, discrete_levels, distribution
from glmlogit.data.design.schema import Schema
from glmlogit.data.design.shapes import is_straight
from glmlogit.errors import InferenceWarning, OptionError, warn
from glmlogit.formula.terms import Term, term_name
from glmlogit.inference.coefficients import INFINITE, UNDETERMINED, exponentiated, joined_notes
from glmlogit.inference.estimates import infer
from glmlogit.inference.fitted import Fit
from glmlogit.inference.hypotheses import joint_test, positions_of
from glmlogit.inference.scenarios import (
    as_list,
    checked_values,
    column_of,
    made_up_rows,
    typical_value,
)

NOT_ESTIMABLE = "not estimable: depends on an aliased column"
MAX_CONTRASTS = 100_000

By = str | Sequence[str] | Mapping[str, Any] | None


def term_variables(term: Term) -> set[str]:
    """Return the columns that a term reads."""
    return {name for factor in term for name in factor.columns}


def modifiers(schema: Schema, name: str) -> list[str]:
    """Return the variables that share a term with this one."""
    sharing = [found for found in map(term_variables, schema.formula.terms) if name in found]
    return [v for v in schema.variables if v != name and any(v in found for found in sharing)]


def is_linear(schema: Schema, name: str) -> bool:
    """Whether a numeric variable enters only as itself, perhaps shifted or rescaled."""
    own = [[factor for factor in term if name in factor.columns] for term in schema.formula.terms]
    return all(len(factors) < 2 and all(map(is_straight, factors)) for factors in own)


def spread_values(dataset: Dataset, name: str) -> list[Hashable]:
    """Return a number's quartiles or, if the model cannot tell those apart, values further out."""
    schema, found = dataset.recipe.schema, distribution(dataset, name)
    factors = [factor for factor in schema.factors.values() if name in factor.expression.columns]
    alone = [factor for factor in factors if factor.expression.columns == (name,)]
    for tail in (0.25, 0.1, 0):
        values = list(map(clean_label, found.quantiles([tail, 0.5, 1 - tail])))
        rows = Columns({name: column_of(schema.variables[name], values)}, pd.RangeIndex(3))
        coded = [factor.values(rows, schema.scope) for factor in alone]
        changed = any((one[..., 0] != one[..., 2]).any() for one in coded)
        if changed or (len(alone) < len(factors) and values[0] != values[2]):
            return list(dict.fromkeys(values))
    raise OptionError(f"Say which values of {name!r} to use, with at= and versus=, or in by=.")


def compared_values(
    dataset: Dataset, name: str, at: Any, versus: Any, pairwise: bool = False
) -> list[tuple[Hashable, Hashable]]:
    """Return the pairs of values to compare, filling in what the user left open."""
    levels = discrete_levels(dataset, name)
    if np.ndim(versus) or (pairwise and (versus is not None or (at is None and not levels))):
        raise OptionError("versus= is one value. pairwise=True compares levels, or values in at=.")
    if at is None and not levels:
        if is_linear(dataset.recipe.schema, name):
            base: Any = (
                typical_value(dataset, name)
                if versus is None
                else checked_values(dataset, name, versus)[0]
            )
            return [(base + 1, base)]
        low, *_, high = spread_values(dataset, name)
        at, versus = ([high], low) if versus is None else ([low, high], versus)
    values = list(levels or ()) if at is None else checked_values(dataset, name, at)
    if pairwise:
        return [(later, earlier) for earlier, later in itertools.combinations(values, 2)]
    base = (
        typical_value(dataset, name) if versus is None else checked_values(dataset, name, versus)[0]
    )
    return [(value, base) for value in values if at is not None or value != base]


def _strata(dataset: Dataset, name: str, by: By) -> dict[str, list[Hashable]]:
    """Return the values of each modifier: those named, then any other that the model has."""
    schema = dataset.recipe.schema
    asked = by if isinstance(by, Mapping) else dict.fromkeys([] if by is None else as_list(by))
    asked = {check_variable(schema, other): values for other, values in asked.items()}
    if name in asked:
        raise OptionError(f"by= must name another variable than {name!r}.")
    strata = {}
    for other in dict.fromkeys([*asked, *modifiers(schema, name)]):
        if asked.get(other) is not None:
            strata[other] = checked_values(dataset, other, asked[other])
        elif levels := discrete_levels(dataset, other):
            strata[other] = list(levels)
        else:
            strata[other] = spread_values(dataset, other)
    return strata


def parameter_weights(fit: Fit, differences: Array) -> Array:
    """Turn differences of design rows into combinations of parameters, outcome by outcome."""
    layout = fit.layout
    spread = differences[:, fit.estimate.family.columns(differences.shape[1])] * layout.slopes
    owners = [
        np.array([p.outcome == outcome for p in layout.parameters]) for outcome in layout.outcomes
    ]
    return np.concatenate([spread * own for own in owners])


def contrast(
    fit: Fit,
    variable: str,
    *,
    at: Any = None,
    versus: Any = None,
    by: By = None,
    pairwise: bool = False,
    alpha: float = 0.05,
    method: str | None = None,
) -> pd.DataFrame:
    """Tabulate odds ratios between values of a variable, within each setting of its modifiers."""
    fit = fit.against_baseline()
    dataset, schema = fit.need_data("contrast()"), fit.recipe.schema
    name = check_variable(schema, variable)
    if fit.recipe.roles.offset == name:
        raise OptionError(f"{name!r} is also the offset; margins() follows it there.")
    pairs, strata = compared_values(dataset, name, at, versus, pairwise), _strata(dataset, name, by)
    if (
        not 0
        < len(pairs) * np.prod([len(v) for v in strata.values()], dtype=float)
        <= MAX_CONTRASTS
    ):
        raise OptionError(f"There must be from 1 to {MAX_CONTRASTS:,} contrasts; see at= and by=.")
    cells = [(*cell, *pair) for cell in itertools.product(*strata.values()) for pair in pairs]
    settings = [
        dict(zip([*strata, name], (*cell[:-2], cell[side]), strict=True))
        for side in (-2, -1)
        for cell in cells
    ]
    design = schema.matrix(made_up_rows(dataset, settings)).to_array()
    found = fit.combine(parameter_weights(fit, design[: len(cells)] - design[len(cells) :]))
    if fit.covariance is None and method is None:
        table = pd.DataFrame({"estimate": found.values})
    else:
        table = infer(fit, found.values, found.rows, alpha, method)
    table = pd.concat(
        [exponentiated(table), table.drop(columns=["conf_low", "conf_high"], errors="ignore")],
        axis=1,
    )
    table.insert(0, "versus", [cell[-1] for cell in cells] * len(fit.layout.outcomes))
    if modifiers(schema, name) and fit.covariance is not None:
        table["p_interaction"] = _interaction_p(
            fit, name, list(strata) if by is None else by, method
        )
    cases = [~found.estimable, np.isinf(found.values), np.isnan(found.values)]
    notes = np.select(cases, [NOT_ESTIMABLE, INFINITE, UNDETERMINED], "").tolist()
    if not found.estimable.all():
        warn(f"Some contrasts of {name!r} are NaN, {NOT_ESTIMABLE}.", InferenceWarning)
    table = table.assign(note=joined_notes(fit, notes))
    table.attrs["odds_of"] = fit.recipe.outcome.odds_of()
    labels = [(outcome, *cell[:-1]) for outcome in fit.layout.outcomes for cell in cells]
    return table.set_axis(labelled_index(labels, ["outcome", *strata, name]))


def labelled_index(labels: Sequence[tuple[Any, ...]], names: list[str]) -> pd.Index:
    """Build an index from tuples, leaving out a first level that is None."""
    columns = [list(column) for column in zip(*labels, strict=True)]
    if columns[0][0] is None:
        columns, names = columns[1:], names[1:]
    if len(columns) == 1:
        return pd.Index(columns[0], name=names[0])
    codes, levels = zip(*(pd.factorize(pd.Index(column)) for column in columns), strict=True)
    return pd.MultiIndex(levels, codes, names=names)


def _interaction_p(fit: Fit, name: str, by: Any, method: str | None) -> float:
    """Test all terms that join the variable to these modifiers."""
    schema = fit.recipe.schema
    others = {check_variable(schema, v) for v in (by if isinstance(by, Mapping) else as_list(by))}
    joint = [
        t for t in schema.formula.terms if name in term_variables(t) and others & term_variables(t)
    ]
    own = {frozenset(factor for factor in term if name in factor.columns) for term in joint}
    # In a / b the term a:b also holds b's main effect, so dropping it would test that too.
    if not own <= set(map(frozenset, schema.formula.terms)):
        return np.nan
    positions = positions_of(fit, [term_name(term) for term in joint])
    return joint_test(fit, positions, method="wald" if method == "wald" else None).p_value
