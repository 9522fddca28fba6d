"""A recipe as JSON: the response, the terms, and all that their factors learned."""

import ast
import math
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

from glmlogit.data.design import outcomes
from glmlogit.data.design.factors import Factor
from glmlogit.data.design.fractions import FractionalOutcome
from glmlogit.data.design.outcomes import MAX_CLASSES
from glmlogit.data.design.partial import PartialOutcome
from glmlogit.data.design.schema import Schema, Variable
from glmlogit.data.labels import Wording
from glmlogit.data.recipe import Recipe
from glmlogit.data.roles import Replicates, Roles
from glmlogit.errors import FormulaError
from glmlogit.families.links import LINKS
from glmlogit.formula.expressions import Expression, column_of, written_expression
from glmlogit.formula.terms import MAX_TERMS, Formula, RandomTerm, Term
from glmlogit.records.section import DamageError, Section, expect
from glmlogit.storage.allowlist import checked_tree
from glmlogit.storage.dependence import current_form, read_kind, read_random_terms
from glmlogit.storage.standalone import standalone, stateful_calls
from glmlogit.storage.states import read_state, write_state

# When some terms lack their margins, `code_terms` takes time as the square of their number, and as
# 5 to the power of the factors crossed. These bounds keep that to seconds.
MAX_CODED_TERMS, MAX_CODING = 2_500, 400_000
# The names that the terms expand to may take this much more room than the saved ones.
SPARE_LETTERS, LETTERS_PER_SAVED = 10**6, 10


def write_recipe(recipe: Recipe) -> dict[str, Any]:
    """Describe a recipe, refusing an expression that loading would refuse."""
    schema, outcome = recipe.schema, recipe.outcome
    formula, replicates = schema.formula, recipe.roles.replicates
    labels = _labels(schema.variables.values(), formula.response.columns)
    return {
        "model": outcome.model,
        "formula": formula.text,
        "response": {
            "name": formula.response.name,
            "columns": list(formula.response.columns),
            "code": _code(formula.response, schema, labels),
            "levels": list(outcome.levels),
            "baseline": getattr(outcome.anchored(), "baseline", None),
            "link": outcome.link.key if isinstance(outcome, outcomes.BinaryOutcome) else "logit",
            "nominal": list(outcome.nominal),
            **({"fractional": True} if outcome.is_fraction else {}),
        },
        "roles": replace(recipe.roles, replicates=None, groupings=()).named,
        "replicates": replicates
        and {
            "columns": replicates.columns,
            "method": replicates.method,
            "scales": replicates.scales,
        },
        "centres_lonely": recipe.roles.centres_lonely,
        "weight_scale": recipe.weight_scale,
        "wording": {
            "labels": dict(recipe.wording.labels),
            "levels": {
                name: [[*own], [*own.values()]]
                for name, own in recipe.wording.levels.items()
                if own
            },
            "unit": recipe.wording.unit,
        },
        "variables": [
            {"name": v.name, "kind": v.kind, "levels": v.levels, "ordered": v.ordered}
            for v in schema.variables.values()
        ],
        "factors": [
            {
                "name": factor.name,
                "code": _code(factor.expression, schema, labels),
                "states": [write_state(state) for _, state in sorted(factor.state.items())],
                "levels": factor.levels,
                "reference": factor.reference,
                "contrasts": None if factor.contrasts is None else factor.contrasts.tolist(),
                "fields": factor.fields,
                "spans_intercept": bool(factor.spans_intercept),
            }
            for factor in schema.factors.values()
        ],
        "intercept": formula.intercept,
        "terms": [[factor.name for factor in term] for term in formula.terms],
        "matched": sorted(schema.matched),
        **({"float32": sorted(formula.float32)} if formula.float32 else {}),
    }


def _labels(variables: Collection[Variable], response: Collection[str]) -> set[str]:
    """Return the columns that may hold labels; nothing fixes the type of the response's."""
    numbers = {variable.name for variable in variables if variable.levels is None}
    return {*response, *(variable.name for variable in variables)} - numbers


def _code(expression: Expression, schema: Schema, labels: Collection[str]) -> str:
    code = ast.unparse(standalone(expression, schema.scope))
    try:
        checked_tree(code, labels)
    except FormulaError as error:
        raise FormulaError(
            f"Cannot save {expression.name}: {error} is not on the allow-list of a model file. "
            "Loading must never run a file's code, so only arithmetic, comparisons, splines and "
            "common numpy functions are saved. Compute it as a column of the data and fit again."
        ) from None
    return code


def read_recipe(saved: Section, names: list[str]) -> Recipe:
    """Rebuild the recipe of a model whose coefficients have these names."""
    variables = {v.name: v for v in map(_variable, saved.sections("variables"))}
    response = saved.section("response")
    own = response.items("columns", str)
    labels = _labels(variables.values(), own)
    factors = {
        f.name: f for f in (_factor(s, variables, labels) for s in saved.sections("factors"))
    }
    roles, read_terms, random = _roles(saved), partial(_terms, factors), tuple[RandomTerm, ...]()
    if roles.dependence:
        random = read_random_terms(current_form(saved.section("dependence"), roles), read_terms)
        groupings = dict.fromkeys(term.grouping for term in random if term.grouping)
        roles = replace(roles, groupings=tuple(groupings))
    formula = Formula(
        saved.get("formula", str),
        _expression(response, set(own), labels)[0],
        read_terms(saved),
        saved.get("intercept", bool),
        frozenset(saved.items("float32", str) if "float32" in saved.entries else ()),
        random,
    )
    saved.check("factors", len(formula.factors) == len(factors))
    saved.check("variables", set(formula.variables) == set(variables))
    outcome = _outcome(saved, response, roles)
    matched = frozenset(saved.items("matched", str))
    saved.check("matched", roles.groups is not None or not matched)
    schema = Schema(formula, variables, factors, {}, formula.intercept, matched=matched)
    schema = outcome.adapt(schema)
    _check_size(schema, outcome, names)
    _check_random(schema)
    saved.check("weight_scale", saved.number("weight_scale") > 0)
    return Recipe(
        schema, outcome, roles, saved.number("weight_scale"), _wording(saved.section("wording"))
    )


def _wording(saved: Section) -> Wording:
    labels, levels, coded = saved.section("labels"), saved.section("levels"), {}
    for name in levels.entries:
        pair = Section(
            dict(zip(("codes", "texts"), levels.items(name, list), strict=False)), repr(name)
        )
        codes, texts = pair.labels("codes"), pair.items("texts", str)
        pair.check("texts", len(codes) == len(texts))
        coded[name] = dict(zip(codes, texts, strict=True))
    return Wording(
        {name: labels.get(name, str) for name in labels.entries}, coded, saved.get("unit", str)
    )


def _terms(factors: Mapping[str, Factor], saved: Section) -> tuple[Term, ...]:
    terms = saved.items("terms", list)
    saved.check("terms", len(terms) <= MAX_TERMS and all(_is_term(t, factors) for t in terms))
    saved.check("terms", len(set(map(frozenset, terms))) == len(terms))
    return tuple(tuple(factors[name].expression for name in term) for term in terms)


def _check_random(schema: Schema) -> None:
    """Check that the random terms are few and small, before a damaged file can expand them."""
    for random in schema.formula.random:
        parts = ([schema.factors[part.name] for part in term] for term in random.terms)
        widths = (math.prod(len(f.levels or f.fields or "1") + 1 for f in term) for term in parts)
        expect(sum(widths) <= MAX_CODING, "a random term has too many columns")
        expect(0 <= (random.column or 0) < schema.width, "a random slope has no column")


def _is_term(term: list[Any], factors: Collection[str]) -> bool:
    return all(type(n) is str and n in factors for n in term) and 0 < len(term) == len(set(term))


def _variable(saved: Section) -> Variable:
    kind, levels = saved.get("kind", str), saved.labels("levels") if saved.has("levels") else None
    saved.check("kind", kind in (("number", "boolean") if levels is None else ("text", "category")))
    return Variable(saved.get("name", str), kind, levels, saved.get("ordered", bool))


def _expression(
    saved: Section, columns: Collection[str], labels: Collection[str]
) -> tuple[Expression, ast.expr]:
    name, code = saved.get("name", str), saved.get("code", str)
    try:
        tree = checked_tree(code, labels)
    except FormulaError as error:
        raise DamageError(f"it holds {error}, which is not on the allow-list") from None
    saved.check("code", {column_of(node) for node in ast.walk(tree)} - {None} <= set(columns))
    expression = replace(written_expression(code, columns), name=name)
    return expression, ast.parse(expression.code or code, mode="eval").body


def _factor(saved: Section, variables: dict[str, Variable], labels: Collection[str]) -> Factor:
    expression, tree = _expression(saved, variables, labels)
    calls, states = stateful_calls(tree), saved.sections("states")
    saved.check("states", len(states) == len(calls))
    state, width = {}, None
    # The outermost call comes last, and only that one can have several columns.
    for (position, call), section in zip(calls.items(), states, strict=True):
        state[position], width = read_state(call, section)
    names = tuple(saved.items("fields", str)) if saved.has("fields") else None
    spans = saved.get("spans_intercept", bool)
    if not saved.has("levels"):
        saved.check("fields", width is None if names is None else 0 < len(names) == width)
        saved.check("levels", expression.code or expression.columns[0] not in labels)
        saved.check("spans_intercept", names or not spans)
        return Factor(expression, state, None, 0, None, names, spans)
    levels = saved.labels("levels")
    saved.check("levels", width is None and spans and saved.has("contrasts") == (names is not None))
    contrasts = None if names is None else saved.array("contrasts", len(levels), len(names))
    reference = saved.whole("reference", len(levels))
    return Factor(expression, state, levels, reference, contrasts, names, spans)


def _roles(saved: Section) -> Roles:
    roles, replicates = saved.section("roles"), None
    saved.check(
        "roles",
        set(roles.entries)
        <= {field.name for field in fields(Roles)}
        - {"replicates", "centres_lonely", "dependence", "groupings"},
    )
    if saved.has("replicates"):
        section = saved.section("replicates")
        columns, scales = section.items("columns", str), section.get("scales", list, type(None))
        replicates = Replicates.of(
            columns,
            section.get("method", str),
            scales and section.array("scales", len(columns)),
            None,
        )
    named: dict[str, Any] = {role: roles.get(role, str) for role in roles.entries}
    found = Roles(**named, replicates=replicates, centres_lonely=saved.get("centres_lonely", bool))
    if not saved.has("dependence"):
        return found
    return replace(found, dependence=read_kind(saved.section("dependence"), found))


def _outcome(saved: Section, response: Section, roles: Roles) -> outcomes.Outcome:
    model, name = saved.get("model", str), response.get("name", str)
    levels = response.labels("levels")
    saved.check("model", model in ("logit", "clogit", "mnlogit", "ologit"))
    saved.check("roles", (model == "clogit") == (roles.groups is not None))
    saved.check("roles", model == "logit" or roles.trials is None)
    saved.check("roles", model != "mnlogit" or roles.offset is None)
    expect(2 <= len(levels) <= MAX_CLASSES, f"a response has from 2 to {MAX_CLASSES:,} classes")
    if model == "ologit":
        nominal = tuple(response.items("nominal", str))
        return (
            PartialOutcome(name, levels, nominal=nominal)
            if nominal
            else outcomes.OrdinalOutcome(name, levels)
        )
    if model == "mnlogit":
        outcome = outcomes.MultinomialOutcome(name, levels, response.whole("baseline", len(levels)))
        penalised = saved.section("fit").get("method", str) == "penalized"
        return outcome.symmetric() if penalised else outcome
    response.check("levels", len(levels) == 2)
    kind = outcomes.BinaryOutcome if model == "logit" else outcomes.MatchedOutcome
    if "fractional" in response.entries and response.get("fractional", bool):
        response.check("fractional", model == "logit" and not (roles.trials or roles.has_random))
        kind = FractionalOutcome
    link = response.get("link", str)
    response.check("link", link == "logit" or (link in LINKS and model == "logit"))
    return kind(name, levels, roles.trials, LINKS[link])


def _check_size(schema: Schema, outcome: outcomes.Outcome, names: list[str]) -> None:
    """Check that the terms match the coefficients, before a damaged file can expand hugely."""
    terms = [[schema.factors[part.name] for part in term] for term in schema.formula.terms]
    present = {frozenset(f.name for f in term) for term in terms}
    if schema.absorbs_constant:
        present.add(frozenset())
    spanning = [[f.name for f in term if f.spans_intercept] for term in terms]
    whole = all(
        frozenset(f.name for f in term) - {name} in present
        for term, own in zip(terms, spanning, strict=True)
        for name in own
    )
    quick = len(terms) <= MAX_CODED_TERMS and sum(5 ** len(own) for own in spanning) <= MAX_CODING
    expect(whole or quick, "too many terms or factors for a formula that leaves out margins")
    expect(
        schema.width and outcome.family.size(schema.width) == len(names),
        "the terms and the coefficients differ in number",
    )
    typical = {
        name: len(name) + math.fsum(len(str(v)) for v in parts) / len(parts)
        for name, factor in schema.factors.items()
        for parts in [factor.fields or factor.levels or [""]]
    }
    widths = schema.term_widths
    letters = sum(
        widths[":".join(f.name for f in term)] * sum(typical[f.name] for f in term)
        for term in terms
    )
    allowed = SPARE_LETTERS + LETTERS_PER_SAVED * sum(map(len, names))
    expect(letters <= allowed, "the terms and the coefficients differ")
