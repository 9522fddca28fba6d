"""All that is asked of formulaic: parsing, full-rank coding, contrasts and stateful transforms.

No other module imports it, so a change in its internals is met here alone.
"""

import inspect
import re
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import model_matrix
from formulaic.errors import FormulaicError
from formulaic.materializers import FactorValues
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.constraints import LinearConstraints
from formulaic.utils.sentinels import UNSET

from glmlogit.blocks.matrix import Array
from glmlogit.errors import FormulaError

# A term is a tuple of factor numbers. It is coded as one or more products of factors, each of
# them reduced (without its reference) or whole.
Product = tuple[tuple[int, bool], ...]

# Without its margins, each factor of a term makes formulaic's search about five times as long.
MAX_CROSSED = 7
_PARSERS = {flag: DefaultFormulaParser(include_intercept=flag) for flag in (False, True)}
_PARAMETERS = {
    "center": "",
    "scale": "center scale ddof",
    "standardize": "center rescale ddof",
    "poly": "degree raw",
    "rcs": "knots",
    "bs": "df knots degree include_intercept lower_bound upper_bound extrapolation",
    **dict.fromkeys(("cr", "cs", "cc"), "df knots lower_bound upper_bound constraints cyclic"),
}


class Node(NamedTuple):
    """A "name", "python" code, a "value" or an "operator" of a formula.

    `written` is code as it was typed, since `text` loses redundant brackets, or a power's exponent.
    """

    kind: str
    text: str
    written: str = ""
    operands: int = 0


def parse_nodes(text: str, intercept: bool) -> list[Node]:
    """Return one side of a formula with each operator after its operands, or raise ValueError."""
    try:
        root = _PARSERS[intercept].get_ast(text, context={})
    except (FormulaicError, SyntaxError, RecursionError) as error:
        raise ValueError(getattr(error, "msg", error)) from None
    # A loop, because a sum of 2,000 terms is too deep for recursion.
    nodes = []
    waiting: list[Any] = [] if root is None else [root]
    while waiting:
        if isinstance(node := waiting.pop(), ASTNode):
            symbol, operands = node.operator.symbol, list(node.args)
            exponent = getattr(operands.pop(), "token", "") if symbol in ("^", "**") else ""
            nodes.append(Node("operator", symbol, exponent, len(operands)))
            waiting += operands
        elif node.kind.value == "python":
            written = node.source[node.source_start : node.source_end + 1].lstrip("{")
            nodes.append(Node("python", node.token, written))
        else:
            nodes.append(Node(node.kind.value, node.token))
    return nodes[::-1]


@lru_cache(maxsize=256)
def code_terms(
    terms: tuple[tuple[int, ...], ...], categorical: frozenset[int], intercept: bool
) -> tuple[tuple[Product, ...], ...]:
    """Decide which factors of each term lose their reference level, for a design of full rank."""
    present = {frozenset(term) for term in ((*terms, ()) if intercept else terms)}
    if all(frozenset(t) - {factor} in present for t in terms for factor in categorical & set(t)):
        # With every margin in the model, as is usual, each factor is reduced.
        return tuple((tuple((factor, factor in categorical) for factor in t),) for t in terms)
    if any(len(categorical & set(term)) > MAX_CROSSED for term in terms):
        raise FormulaError(
            f"An interaction of more than {MAX_CROSSED} categorical predictors needs its "
            "lower-order terms. Write it with * in place of :, or use fewer predictors."
        )
    # The coding depends only on the factors' kinds, so two made-up rows decide it.
    stand_in = {
        f"f{factor}": pd.Categorical(["a", "b"]) if factor in categorical else [0.0, 1.0]
        for term in terms
        for factor in term
    }
    written = [":".join(f"f{factor}" for factor in term) for term in terms]
    written = ["1", *written] if intercept else written
    spec = model_matrix(written, pd.DataFrame(stand_in), context={}, output="numpy").model_spec
    return tuple(
        tuple(
            tuple((int(part.factor.expr[1:]), part.reduced) for part in scoped.factors)
            for scoped in structure.scoped_terms
        )
        for structure in spec.structure[intercept:]
    )


def builtin_transform(name: str) -> Any:
    """Return a function or a coding that formulaic's formulas know by this name."""
    return TRANSFORMS[name]


def named_arguments(name: str, arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a built-in stateful transform, after its first, by their names."""
    names = _PARAMETERS[name].split()[: len(arguments)]
    return dict(**dict(zip(names, arguments, strict=True)), **named)


def is_stateful(function: Any) -> bool:
    """Whether a function learns from the rows of a fit, into the dict passed as `_state`."""
    return getattr(function, "__is_stateful_transform__", False)


def unwrap(result: Any) -> tuple[Any, Any, bool]:
    """Return a transform's values, any names of its columns, and whether they span a constant."""
    names, spans = None, False
    if isinstance(result, FactorValues):
        metadata, result = result.__formulaic_metadata__, result.__wrapped__
        names, spans = metadata.column_names, metadata.spans_intercept
    if isinstance(result, dict | pd.DataFrame):
        names, result = tuple(result), np.column_stack([result[key] for key in result])
    return result, names, spans


def read_coding(coding: Any, levels: Sequence[Hashable]) -> tuple[Any, Array | None, Any]:
    """Return the reference level of a treatment coding, or another's matrix and column names."""
    coding = coding() if inspect.isclass(coding) or inspect.isfunction(coding) else coding
    if type(coding) is TreatmentContrasts:
        return levels[0] if coding.base is UNSET else coding.base, None, None
    coding = coding if isinstance(coding, Contrasts) else CustomContrasts(coding)
    matrix = np.asarray(coding.get_coding_matrix(levels, reduced_rank=True), float)
    form = coding.get_factor_format(levels, reduced_rank=True)
    names = coding.get_coding_column_names(levels, reduced_rank=True)
    return None, matrix, tuple(form.format(name="", field=name)[1:-1] for name in names)


def linear_equation(text: str, names: Sequence[str]) -> tuple[Array, Array] | None:
    """Return the weights of the names in an equation and its constant; None if it is not linear."""
    # formulaic reads neither exponents nor a sign straight after "=".
    text = re.sub(r"\d*\.?\d+[eE][-+]?\d+", lambda m: np.format_float_positional(float(m[0])), text)
    left, _, right = text.replace("==", "=").partition("=")
    try:
        parsed = LinearConstraints.from_spec(f"({left}) = ({right or 0})", names)
    except (FormulaicError, KeyError, RuntimeError, ValueError, ZeroDivisionError):
        return None
    return parsed.constraint_matrix[0], np.asarray(parsed.constraint_values, float)
