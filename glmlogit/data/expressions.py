"""The Python expressions inside a formula: what they read, and how they are run."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.data.columns import EXACT_INTEGERS, Columns
from glmlogit.data.guards import refuse_undefined
from glmlogit.data.transforms import FUNCTIONS, Spline
from glmlogit.errors import FormulaError, GlmlogitError, counted, no_column, suggestion
from glmlogit.formula.decimals import typed_constant
from glmlogit.formula.scope import restored

# What each stateful call (a spline's knots, a mean) learned, by its position in the expression.
State = dict[int, dict[str, Any]]
_ABOUT_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "combine_first"}


class FrozenState(State):
    """State that one partition's rows may not add to."""


class UnlearnedCall(GlmlogitError):
    """A stateful call was reached that a FrozenState knows nothing of."""

    def __init__(
        self, position: int, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        self.position, self.function = position, function
        self.arguments, self.options = arguments, options


@dataclass(frozen=True)
class Expression:
    """One factor of a term.

    `code` is Python in which each column is written Q("name"); a plain column has none.
    `free` lists the names that it takes from the caller's scope.
    """

    name: str
    columns: tuple[str, ...]
    code: str | None = None
    free: tuple[str, ...] = ()


def column_expression(column: str) -> Expression:
    """Return the factor that is just this column."""
    # Left bare, these could be mistaken for the intercept or for an interaction.
    ambiguous = column == "Intercept" or ":" in column
    return Expression(f"`{column}`" if ambiguous else column, (column,))


def python_expression(
    name: str, tree: ast.Expression, aliases: Mapping[str, str], columns: Collection[str]
) -> Expression:
    """Tell the columns in a syntax tree from its other names."""
    resolver = _Resolver(name, tree, aliases, columns)
    code = ast.unparse(resolver.visit(tree))
    if not resolver.read:
        unknown = resolver.free[-1] if resolver.free else name
        raise FormulaError(
            f"{name} uses no column of the data.{suggestion(unknown, columns)} Functions and "
            "constants may come from your code, but rows of data must be in data=."
        )
    read, free = tuple(dict.fromkeys(resolver.read)), tuple(dict.fromkeys(resolver.free))
    return Expression(name, read, None if code == f"Q({read[0]!r})" else code, free)


def written_expression(code: str, columns: Collection[str]) -> Expression:
    """Return the factor for code of our own, in which columns are written Q("name")."""
    return python_expression(code, ast.parse(code, mode="eval"), {}, columns)


def with_typed_constants(expression: Expression) -> Expression:
    """Undo the widening of float32 numbers that were pasted into the text, as by an f-string."""
    if expression.code is None:
        return expression
    tree = ast.parse(expression.code, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = typed_constant(node.value, widened=True)
    return replace(expression, code=ast.unparse(tree))


def column_of(node: ast.AST) -> str | None:
    """Return the column that a node reads, if it is just that."""
    match node:
        case ast.Call(ast.Name("Q"), [ast.Constant(str(column))], []):
            return column
    return None


def computed_columns(expression: Expression) -> set[str]:
    """Return the columns that a factor may use as numbers, rather than only tell apart."""
    if expression.code is None:
        return set(expression.columns)
    nodes, as_labels = list(ast.walk(ast.parse(expression.code, mode="eval"))), []
    for node in nodes:
        match node:
            case (
                ast.Call(ast.Name("C") | ast.Attribute(ast.Name("np"), "isin"), [operand, *_])
                | ast.Call(ast.Attribute(operand, "isin" | "map"))
                | ast.Call(
                    ast.Attribute(operand, "astype"),
                    [ast.Name("str") | ast.Constant("str" | "category")],
                )
                | ast.Compare(operand, [ast.Eq() | ast.NotEq()], [ast.Constant() | ast.Name()])
            ):
                as_labels.append(operand)
    return {name for node in nodes if node not in as_labels and (name := column_of(node))}


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


class _Resolver(ast.NodeTransformer):
    """A called name is a function and any other is first a column, so C(C) can work."""

    def __init__(
        self, name: str, tree: ast.AST, aliases: Mapping[str, str], columns: Collection[str]
    ) -> None:
        self.name, self.aliases, self.columns = name, aliases, columns
        self.read: list[str] = []
        self.free: list[str] = []
        nodes = list(ast.walk(tree))
        if any(isinstance(node, ast.BitXor) for node in nodes):
            raise FormulaError(
                f"In {name}, ^ is Python's exclusive or. For a power, write "
                f"{name.replace(' ^ ', '**')}."
            )
        if any(isinstance(n, ast.Attribute) and n.attr in _ABOUT_MISSING for n in nodes):
            raise FormulaError(
                f"{name} would see no missing values: incomplete rows are left out before any term "
                "is computed. Make it a column of the data first."
            )
        self.functions = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        self.functions |= {
            id(node.value)
            for node in nodes
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("np", "pd", "contr")
        }
        self.bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self.bound |= {
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(column))], []):
                return self._column(column)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        whole = any(isinstance(op, ast.In | ast.NotIn | ast.Is | ast.IsNot) for op in node.ops)
        if whole and any(map(column_of, [node.left, *node.comparators])):
            raise FormulaError(
                f"In {self.name}, 'in' and 'is' would ask about the whole column. Write "
                "x.isin([1, 2]) or x == 1."
            )
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.aliases:
            return self._column(self.aliases[node.id])
        if node.id in self.bound:
            return node
        if node.id in self.columns and id(node) not in self.functions:
            return self._column(node.id)
        if node.id not in FUNCTIONS:
            self.free.append(node.id)
        return node

    def _column(self, column: str) -> ast.AST:
        if column not in self.columns:
            raise FormulaError(no_column(column, self.columns))
        self.read.append(column)
        return _call("Q", ast.Constant(column))


class _Instrument(ast.NodeTransformer):
    """Give each call its own state, and keep arithmetic and comparisons from going astray."""

    def __init__(self) -> None:
        self.calls = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        self.calls += 1
        node.func = _call("_bound_", node.func, ast.Constant(self.calls))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitAnd | ast.BitOr):
            left = "_exact_" if isinstance(node.op, ast.Mod) else "_number_"
            node.left, node.right = _call(left, node.left), _call("_number_", node.right)
        elif not isinstance(node.left, ast.Constant) and not isinstance(node.right, ast.Constant):
            # With a constant on one side, it is a bit mask.
            node.left, node.right = _call("_truth_", node.left), _call("_truth_", node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _call("_number_", node.operand)
        elif isinstance(node.op, ast.Invert):
            node.operand = _call("_truth_", node.operand, ast.Constant(True))
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        node.left = _call("_defined_", node.left)
        node.comparators = [_call("_defined_", other) for other in node.comparators]
        return node


@lru_cache(maxsize=4096)
def _compiled(code: str) -> CodeType:
    tree = _Instrument().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")


def _kind(value: Any) -> str:
    return str(value.dtype.kind) if isinstance(value, np.ndarray | pd.Series) else ""


def _number(value: Any) -> Any:
    """True + True is 2, and small integers must not wrap."""
    return value.astype(float) if _kind(value) in ("b", "i", "u") else typed_constant(value)


def _exact(value: Any) -> Any:
    """Check a number whose remainder is wanted."""
    if _kind(value) == "f" and (np.abs(value) >= EXACT_INTEGERS).any():
        raise ValueError("its numbers are too long for their last digits to be kept")
    return _number(value)


def _truth(value: Any, negated: bool = False) -> Any:
    """Return an operand of &, | or ~ as True and False. On integers, ~1 would be -2."""
    if _kind(value) not in ("f", "i", "u"):
        return value
    if not np.isin(value, (0, 1)).all() or (negated and _kind(value) != "f"):
        raise ValueError("&, | and ~ take conditions, such as (x > 0), or columns of 0 and 1")
    return value != 0


def _elementwise(function: np.ufunc, *arguments: Any, **options: Any) -> Any:
    """Call a numpy function, which would take one argument too many as a place for its output."""
    if len(arguments) > function.nin:
        raise ValueError(f"{function.__name__} takes only {counted(function.nin, 'argument')}")
    return function(*arguments, **options)


def run(expression: Expression, rows: Columns, scope: Mapping[str, Any], state: State) -> Any:
    """Evaluate an expression on complete rows. Stateful calls learn what `state` lacks."""

    def bound(function: Any, position: int) -> Any:
        if isinstance(function, np.ufunc):
            return partial(_elementwise, function)
        if not getattr(function, "__is_stateful_transform__", False):
            return function

        def call(*arguments: Any, **options: Any) -> Any:
            if isinstance(state, FrozenState) and position not in state:
                raise UnlearnedCall(position, function, arguments, options)
            if isinstance(function, Spline) and position not in state:
                options["_counts"] = rows.counts()
            return function(*arguments, _state=state.setdefault(position, {}), **options)

        return call

    def defined(value: Any) -> Any:
        # A comparison would turn NaN into False.
        if _kind(value) == "f" and len(value) == rows.n_rows:
            refuse_undefined(expression.name, np.where(np.isnan(value), np.nan, 0), rows)
        return typed_constant(value)

    names = {name: restored(scope[name]) for name in expression.free}
    helpers = {
        "_bound_": bound,
        "_number_": _number,
        "_defined_": defined,
        "_truth_": _truth,
        "_exact_": _exact,
    }
    names |= FUNCTIONS | helpers | {"Q": lambda name: rows[name].to_series(), "__builtins__": {}}
    assert expression.code is not None
    with np.errstate(all="ignore"):
        return eval(_compiled(expression.code), names)
