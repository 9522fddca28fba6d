"""An expression with the caller's constants written into it, so that it needs no scope."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.data.columns import Columns
from glmlogit.formula.adapter import is_stateful
from glmlogit.formula.decimals import typed_constant
from glmlogit.formula.evaluation import run
from glmlogit.formula.expressions import Expression, column_of
from glmlogit.formula.functions import FUNCTIONS
from glmlogit.storage.allowlist import CALLS, reads_column

_NAMES = {
    id(reduce(getattr, name.split(".")[1:], FUNCTIONS[name.split(".")[0]])): name for name in CALLS
}
_TYPES = (bool, int, float, str, np.int64, np.float64)
_SEQUENCES = (list, tuple, set, frozenset, range, np.ndarray, pd.Series, pd.Index)


def standalone(expression: Expression, scope: Mapping[str, Any]) -> ast.expr:
    """Replace each part that reads no column by its value, if a literal can hold that."""
    code = expression.code or f"Q({expression.columns[0]!r})"
    tree: ast.expr = _Folder(expression, scope).visit(ast.parse(code, mode="eval").body)
    return tree


class _Folder(ast.NodeTransformer):
    def __init__(self, expression: Expression, scope: Mapping[str, Any]) -> None:
        self.expression, self.scope = expression, scope

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Call(ast.Name("C"), [values, *_]):
                # The factor holds the levels and the contrasts already.
                return ast.Call(node.func, [self.visit(values)], [])
            case ast.expr() if not reads_column(node):
                return node if ast.unparse(node) in CALLS else self._value(node)
        return node if column_of(node) is not None else self.generic_visit(node)

    def _value(self, node: ast.expr) -> ast.expr:
        part = Expression(self.expression.name, (), ast.unparse(node), self.expression.free)
        try:
            value = run(part, Columns({}, pd.RangeIndex(0)), self.scope, {})
            known = _NAMES.get(id(value))
            return _literal(value) if known is None else ast.parse(known, mode="eval").body
        except (TypeError, NameError, SyntaxError):
            # A user's function has no literal, and a slice cannot be evaluated alone.
            return node


def _literal(value: Any) -> ast.expr:
    value = typed_constant(value)
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, type) and value in _TYPES:
        return ast.Constant(value.__name__)
    if isinstance(value, _SEQUENCES):
        return ast.List([_literal(item) for item in value], ast.Load())
    if isinstance(value, dict):
        return ast.Dict([_literal(key) for key in value], [_literal(v) for v in value.values()])
    if type(value) not in (bool, int, float, str, type(None)):
        raise TypeError(value)
    if isinstance(value, int | float) and value < 0:
        # As one constant it would be written without brackets, and -2 ** x is not (-2) ** x.
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value)


def stateful_calls(tree: ast.expr) -> dict[int, ast.Call]:
    """Return the calls that learn from the rows, by the keys of their `State`."""

    def inside_out(node: ast.AST) -> Iterator[ast.Call]:
        for child in ast.iter_child_nodes(node):
            yield from inside_out(child)
        if isinstance(node, ast.Call):
            yield node

    return {
        position: call
        for position, call in enumerate(inside_out(tree), 1)
        if isinstance(call.func, ast.Name) and is_stateful(FUNCTIONS.get(call.func.id))
    }
