"""Conditions that Python would read otherwise than their author does."""

import ast

from glmlogit.errors import FormulaError

BRACKETS = "join conditions with & or | and put each in brackets, as in I((x > 1) & ~(z == 3))."


def check_conditions(name: str, written: ast.AST) -> None:
    """Refuse a misleading comparison, given the syntax tree of the text exactly as written."""
    for node in ast.walk(written):
        if not isinstance(node, ast.Compare):
            continue
        first, last = node.left, node.comparators[-1]
        # A comparison starts and ends where its operands do, unless they are in brackets.
        bare_first = (first.lineno, first.col_offset) == (node.lineno, node.col_offset)
        bare_last = (last.end_lineno, last.end_col_offset) == (node.end_lineno, node.end_col_offset)
        joined = any(map(_is_joined, node.comparators[:-1])) or (bare_last and _is_joined(last))
        if joined or (bare_first and (_is_joined(first) or _is_negated(first))):
            raise FormulaError(
                f"In {name}, Python would apply &, | or ~ before it compares. Instead, {BRACKETS}"
            )
        if any(map(_lists_choices, (first, last))):
            raise FormulaError(
                f"{name} would compare with only one value. For several, write x.isin([1, 2])."
            )


def _is_joined(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _is_negated(node: ast.AST) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert)


def _lists_choices(node: ast.AST) -> bool:
    """Whether this is `1 | 2` or `"a" or "b"`."""
    match node:
        case ast.BoolOp(values=[ast.Constant(), *_]):
            return True
        case ast.BinOp(left, ast.BitOr() | ast.BitAnd(), ast.Constant()):
            return isinstance(left, ast.Constant) or _lists_choices(left)
    return False
