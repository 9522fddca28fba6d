"""Mathematics as plain text or as LaTeX."""

import ast
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from glmlogit.formula.expressions import column_of
from glmlogit.report.formats.latex import escaped, extra_needs

# How tightly each form binds; a looser one inside a tighter one needs brackets.
SUM, PRODUCT, POWER, ATOM = range(4)
_RELATIONS = {ast.Eq: "=", ast.NotEq: "≠", ast.Lt: "<", ast.LtE: "≤", ast.Gt: ">", ast.GtE: "≥"}
_OPERATORS = {
    ast.Add: ("+", SUM),
    ast.Sub: ("-", SUM),
    ast.Mult: ("×", PRODUCT),
    ast.Div: ("/", PRODUCT),
}
_LOGIC = {ast.BitAnd: "and", ast.BitOr: "or"}
_SYMBOLS = {
    "×": r"\times",
    "≠": r"\neq",
    "≤": r"\leq",
    "≥": r"\geq",
    "η": r"\eta",
    "Σ": r"\sum",
    "Φ": r"\Phi",
}
# Characters of a line; in LaTeX its commands count too, which keeps it within a page.
WIDTH = 72


@dataclass(frozen=True)
class Notation:
    """Writes formulas with `digits` significant digits, or as many decimals if that is more."""

    latex: bool
    digits: int

    def symbol(self, symbol: str) -> str:
        """Write an operator or a Greek letter."""
        return _SYMBOLS.get(symbol, symbol) if self.latex else symbol

    def words(self, text: object) -> str:
        """Write text that is not mathematics, such as a user's label."""
        return f"\\text{{{escaped(' '.join(str(text).splitlines()))}}}" if self.latex else str(text)

    def subscripted(self, symbol: str, index: object) -> str:
        """Write a symbol with a number or a letter below it."""
        return f"{self.symbol(symbol)}_{{{index}}}" if self.latex else f"{symbol}{index}"

    def number(self, value: float) -> str:
        """Write a number without trailing zeros."""
        size = math.floor(math.log10(abs(value))) + 1 if 0 < abs(value) < np.inf else 0
        text = f"{value + 0.0:.{min(self.digits + max(size, 0), 17)}g}"
        mantissa, _, exponent = text.partition("e")
        return f"{mantissa} \\times 10^{{{int(exponent)}}}" if exponent and self.latex else text

    def power(self, base: str, exponent: str) -> str:
        """Raise one atom to another."""
        return f"{{{base}}}^{{{exponent}}}" if self.latex else f"{base}^{exponent}"

    def terms(self, terms: Iterable[tuple[float, Sequence[str]]]) -> list[str]:
        """Write each coefficient times its factors, with the sign that joins it to the last."""
        written: list[str] = []
        for value, factors in terms:
            if value:
                shown = [self.number(abs(value))] if abs(value) != 1 or not factors else []
                plus, minus = ("+ ", "- ") if written else ("", "-")
                sign = minus if value < 0 else plus
                written.append(sign + f" {self.symbol('×')} ".join([*shown, *factors]))
        return written or ["0"]

    def less(self, atom: str, amount: float) -> str:
        """Write an atom less a number."""
        return " ".join(self.terms([(1, [atom]), (-amount, [])]))

    def expression(self, node: ast.expr, tightness: int = SUM) -> str:
        """Write Python as mathematics where it has such a form, and else as it stands."""
        text, own = self._form(node)
        return f"({text})" if own < tightness else text

    def _form(self, node: ast.expr) -> tuple[str, int]:
        if (column := column_of(node)) is not None:
            return self.words(column if column.isidentifier() else f"`{column}`"), ATOM
        if (condition := self._condition(node)) is not None:
            return f"[{condition}]", ATOM
        match node:
            case ast.Constant(int(value) | float(value)) if not isinstance(value, bool):
                text = self.number(value)
                return text, ATOM if text.replace(".", "").isdigit() else SUM
            case ast.UnaryOp(ast.USub(), operand):
                return "-" + self.expression(operand, POWER), SUM
            case ast.BinOp(left, ast.Pow(), right):
                return self.power(self.expression(left, ATOM), self.expression(right, ATOM)), POWER
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                sign, level = _OPERATORS[type(operator)]
                sides = self.expression(left, level), self.expression(right, level + 1)
                return f" {self.symbol(sign)} ".join(sides), level
            case ast.Call(ast.Name("I" | "C"), [inner], []):
                return self._form(inner)
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, []):
                listed = ", ".join(map(self.expression, arguments))
                return f"{self.words('ln' if name == 'log' else name)}({listed})", ATOM
        written = ast.unparse(_Unquoted().visit(ast.parse(ast.unparse(node))))
        return self.words(written), SUM if isinstance(node, ast.BinOp | ast.UnaryOp) else ATOM

    def _condition(self, node: ast.expr) -> str | None:
        match node:
            case ast.Compare(left, [relation], [right]) if type(relation) in _RELATIONS:
                sign = self.symbol(_RELATIONS[type(relation)])
                return f"{self.expression(left)} {sign} {self.expression(right)}"
            case ast.BinOp(left, operator, right) if type(operator) in _LOGIC:
                joint = self.words(f" {_LOGIC[type(operator)]} ")
                return joint.join(self.expression(side, ATOM) for side in (left, right))
        return None

    def page(self, statements: list[tuple[str, list[str]]], notes: list[str]) -> str:
        """Lay out equations, each a left side and the parts of its right, and notes on them."""
        if not self.latex:
            lines = [
                f"{left} = " + ("\n" + " " * (len(left) + 3)).join(_filled(parts, WIDTH))
                for left, parts in statements
            ]
            return "\n".join([*lines, "", *notes]).rstrip()
        rows = [
            f"{left} &= " + " \\\\\n  &\\quad {} ".join(_filled(parts, WIDTH))
            for left, parts in statements
        ]
        # The braces keep a row that starts with a bracket from being an argument of \\.
        body = " \\\\\n{}".join(rows)
        page = "\n".join([r"\begin{align*}", body, r"\end{align*}", *map(escaped, notes)])
        extra = extra_needs(page)
        return f"% Needs \\usepackage{{amsmath}}{extra}\n{page}" if extra else page


class _Unquoted(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (column := column_of(node)) is None:
            return self.generic_visit(node)
        return ast.Name(column if column.isidentifier() else f"`{column}`")


def _filled(parts: list[str], width: int) -> list[str]:
    """Break a sum into lines between its terms."""
    lines = parts[:1]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) < width:
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return lines
