"""Estimates and counts as the cells of a table, and as the columns of its DataFrame."""

import math
from dataclasses import dataclass
from typing import Any

from glmlogit.data.design.outcomes import Outcome
from glmlogit.errors import OptionError, check_choice, check_fraction
from glmlogit.records.description import Description
from glmlogit.records.effects import Effect
from glmlogit.records.findings import TestResult
from glmlogit.records.status import NOT_CONVERGED, Status
from glmlogit.report.grid import Cell, Column, Figure
from glmlogit.report.lines import Content, Line
from glmlogit.report.numbers import p_value, ratio_with_interval

INTERVALS = {"to": "({} to {})", "dash": "({}–{})", "comma": "({}, {})", "brackets": "[{}, {}]"}
MARKS = {
    Status.INFINITE: "†",
    Status.UNDETERMINED: "†",
    Status.ALIASED: "‡",
    Status.ABSORBS: "‡",
    NOT_CONVERGED: "§",
}
# An ordinal table counts each class, up to this many.
MOST_CLASSES = 6


@dataclass(frozen=True)
class Style:
    """How numbers are written."""

    digits: int = 2
    p_digits: int = 3
    interval: str = "to"
    alpha: float = 0.05

    def __post_init__(self) -> None:
        check_fraction("alpha", self.alpha)
        check_choice("interval", self.interval, INTERVALS)
        for name in ("digits", "p_digits"):
            value = getattr(self, name)
            if isinstance(value, bool | float) or value not in range(1, 11):
                raise OptionError(f"{name}= must be a whole number from 1 to 10, not {value!r}.")

    @property
    def confidence(self) -> str:
        """The level, such as 95%."""
        return f"{100 * (1 - self.alpha):g}%"

    def columns(self, group: str, description: Description) -> list[Column]:
        """Return the headings of one set of estimates."""
        name = description.measure.abbreviation
        if description.errors is None:
            return [Column(name, group, (name,))]
        limits = (f"{self.confidence} CI low", f"{self.confidence} CI high")
        interval = "[{} CI]" if self.interval == "brackets" else "({} CI)"
        return [
            Column(f"{name} {interval.format(self.confidence)}", group, (name, *limits)),
            Column("p", group, ("p",)),
        ]

    def ratio(self, effect: Effect) -> Cell:
        """Write an odds ratio with its interval, or say why there is none."""
        marks = MARKS.get(effect.status, "") + ("" if effect.converged else MARKS[NOT_CONVERGED])
        if effect.status == Status.REFERENCE:
            return Cell("Reference")
        if math.isnan(effect.estimate) or effect.status in (Status.FIXED, Status.UNSELECTED):
            return Cell(effect.status.capitalize(), marks=marks)
        ratios = effect.ratios
        if math.isfinite(effect.estimate) and ratios[0] in (0, math.inf):
            return Cell(f"Too {'large' if ratios[0] else 'small'}; see units=", marks=marks)
        texts = [text.replace("inf", "∞") for text in ratio_with_interval(ratios, self.digits)]
        limits = INTERVALS[self.interval].format(*(text or "?" for text in texts[1:]))
        text = f"{texts[0]} {limits}" if any(texts[1:]) else texts[0]
        return Cell(text, tuple(map(Figure, ratios, texts)), marks)

    def p(self, value: float) -> Cell:
        """Write a p-value."""
        text = p_value(value, self.p_digits, self.alpha)
        if text.startswith("1"):
            text = f">0.{'9' * self.p_digits}"
        return Cell(text, (Figure(value, text),) if text else ())

    def cells(self, line: Line | None, position: int, description: Description) -> list[Cell]:
        """Write one set of a line's estimates."""
        effect, test = _picked(line, position)
        found = effect or test
        ratio, p = (
            self.ratio(effect) if effect else Cell(),
            self.p(found.p_value) if found else Cell(),
        )
        return [ratio, p] if description.errors else [ratio]


def _picked(line: Line | None, position: int) -> tuple[Effect | None, TestResult | None]:
    return (
        line.effects[position] if line and line.effects else None,
        line.tests[position] if line and line.tests else None,
    )


def _events(outcome: Outcome, line: Line) -> int | None:
    """Return the class whose count is the line's events; an ordinal model has none."""
    if line.outcome is not None:
        return outcome.levels.index(line.outcome)
    return 1 if outcome.has_event else None


def count_column(content: Content) -> Column:
    """Return the heading of the counts."""
    outcome = content.outcome
    if not outcome.is_ordered:
        events = f"{outcome.event_noun or 'event'}s".capitalize()
        return Column(f"{events}/N", "", (events, "N"))
    if len(outcome.levels) > MOST_CLASSES:
        return Column("N", "", ("N",))
    classes = tuple(map(str, outcome.levels))
    return Column("/".join(classes), f"N by {outcome.name}", classes)


def count_cell(outcome: Outcome, line: Line) -> Cell:
    """Write a line's events and total, or its count in each class."""
    if line.counts is None:
        return Cell()
    events, total = _events(outcome, line), line.counts.sum()
    shown = list(line.counts) if len(line.counts) <= MOST_CLASSES else [total]
    if events is not None:
        shown = [line.counts[events], total]
    figures = tuple(Figure(round(count), f"{count:,.0f}") for count in shown)
    return Cell("/".join(figure.text for figure in figures), figures)


def records(content: Content) -> list[dict[str, Any]]:
    """Return a record of unrounded numbers for each line that is more than a heading."""
    outcome, found = content.description.recipe.outcome, []
    tests: tuple[TestResult | None, ...] = ()
    for line in content.lines:
        tests = line.tests if line.bold or line.tests else tests
        if not (line.effects or line.counts is not None or (line.tests and not line.bold)):
            continue
        record: dict[str, Any] = {"variable": line.variable, "level": line.level}
        record["within"] = line.within
        if line.outcome is not None:
            record["outcome"] = content.names.outcome_level(outcome, line.outcome)
        if line.counts is not None:
            record["n"] = round(line.counts.sum())
            if (events := _events(outcome, line)) is not None:
                record["events"] = round(line.counts[events])
            else:
                classes = zip(content.names.outcome(outcome).levels, line.counts, strict=True)
                record |= {f"n_{level}": round(count) for level, count in classes}
        for position, prefix in enumerate(["crude_", ""] if content.crude else [""]):
            effect, test = _picked(line, position)[0], tests[position] if tests else None
            figures = _figures(effect, test, content.description, crude=bool(prefix))
            record |= {prefix + name: value for name, value in figures.items()}
        found.append(record)
    return found


def _figures(
    effect: Effect | None, test: TestResult | None, description: Description, *, crude: bool
) -> dict[str, Any]:
    nothing = (math.nan,) * 3
    ratio, low, high = effect.ratios if effect else nothing
    failed = not (effect.converged if effect else crude or description.converged)
    notes = (NOT_CONVERGED if failed else "", effect.status if effect else "")
    return {
        description.measure.column: ratio,
        "conf_low": low,
        "conf_high": high,
        "p_value": effect.p_value if effect else math.nan,
        "p_global": test.p_value if test else math.nan,
        "note": "; ".join(filter(None, notes)),
    }
