"""The random term of a formula, such as (1 + x | site)."""

from __future__ import annotations

import re
from typing import NamedTuple

from glmlogit.errors import FormulaError

_QUOTED = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_NAME = re.compile(r"`[^`]+`|[\w.]+")
_SEVERAL = (
    "Random effects are fitted for one grouping column, not for nested or crossed ones. Keep the "
    "highest level and enter a factor of few levels as C(ward); or drop the random terms and pass "
    "cluster=, which takes the highest level or two crossed ones."
)


class RandomTerm(NamedTuple):
    """The column of groups, and the term with a random slope, if any."""

    group: str
    slope: str | None


def split_random(text: str) -> tuple[str, RandomTerm | None]:
    """Return a formula without its random term, and that term."""
    if "|" not in text:
        return text, None
    masked = _QUOTED.sub(lambda match: "_" * len(match[0]), text)
    found = [
        (start, start + bar, end)
        for start, end in _outer_brackets(masked)
        if masked[:start].rstrip()[-1:] in ("~", "+")
        and masked[end:].lstrip()[:1] in ("", "+", "-")
        if (bar := masked[start:end].rfind("|")) > 0
    ]
    if not found:
        return text, None
    start, bar, end = found[0]
    group = text[bar + 1 : end - 1].strip()
    if len(found) > 1 or re.search("[/:+*]", masked[bar:end]):
        raise FormulaError(_SEVERAL)
    if not _NAME.fullmatch(group):
        raise FormulaError(f"Name one column of groups after '|', as in (1 | site), not {group!r}.")
    slope = re.sub(r"^\s*1\s*(\+|$)|\+\s*1\s*$", "", text[start + 1 : bar]).strip()
    if masked[bar - 1] == "|" or re.match(r"\s*(0|-\s*1)\b", slope):
        raise FormulaError(
            f"{text[start:end]} is not fitted. A random slope comes with a random intercept, and "
            f"their correlation is estimated: write (1 + x | {group})."
        )
    # The term leaves an intercept behind only if it stood first, where there is one anyway.
    before = text[:start].rstrip()
    before = f"{before} 1" if before.endswith("~") else before[:-1]
    return before + text[end:], RandomTerm(group.strip("`"), slope or None)


def _outer_brackets(text: str) -> list[tuple[int, int]]:
    spans, depth, start = [], 0, 0
    for bracket in re.finditer("[()]", text):
        start = start if depth else bracket.start()
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            spans.append((start, bracket.end()))
    return spans


def same_term(first: str, second: str) -> bool:
    """Whether two texts name one term, whatever their spaces and quotes."""
    one, other = (re.sub(r"[\s`'\"]", "", text) for text in (first, second))
    return one == other
