"""The shape of a factor as a function of its column: the column itself, a line, or steps."""

import ast

from glmlogit.data.design.factors import Factor
from glmlogit.formula.expressions import Expression

_RESCALING = ("I", "center", "scale", "standardize")
_ROUNDING = ("round", "floor", "ceil", "sign")


def only_codes(factor: Factor) -> bool:
    """Whether a factor is a column as it stands, or in C()."""
    code, column = factor.expression.code, factor.expression.columns[0]
    return code is None or code.startswith((f"C(Q({column!r}))", f"C(Q({column!r}),"))


def is_straight(expression: Expression) -> bool:
    """Whether a factor is one column, perhaps shifted and rescaled, as in I(weight / 10)."""
    return expression.code is None or _affine(ast.parse(expression.code, mode="eval").body)


def _constant(node: ast.AST) -> bool:
    return not any(isinstance(inner, ast.Name) and inner.id == "Q" for inner in ast.walk(node))


def _affine(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("Q")):
            return True
        case ast.Call(ast.Name(name), [first, *_]) if name in _RESCALING:
            return _affine(first)
        case ast.UnaryOp(ast.USub(), operand):
            return _affine(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right) if _constant(left):
            return _affine(right)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
            return _constant(right) and _affine(left)
    return False


def has_steps(factor: Factor) -> bool:
    """Whether a factor jumps as its columns change: bands, a condition, rounding."""
    nodes = ast.walk(ast.parse(factor.expression.code or "0", mode="eval"))
    return factor.levels is not None or any(
        isinstance(node, ast.Compare | ast.FloorDiv) or getattr(node, "attr", "") in _ROUNDING
        for node in nodes
    )
