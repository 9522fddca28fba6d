"""The table of a model's points."""

from __future__ import annotations

from functools import partial
from typing import Any

from glmlogit.records.figures import Axis, Points
from glmlogit.report.grid import Cell, Column, Figure, Grid, Legend, Row, printable
from glmlogit.report.names import Names
from glmlogit.report.shown import Shown
from glmlogit.report.table import Table, frame_of

METHOD = (
    "We turned the model into points, in proportion to what each variable adds to the linear "
    "predictor, with 100 for the variable that adds most."
)


def axis_name(axis: Axis, names: Names) -> str:
    """Name an axis by its variable and any setting that it is for."""
    return ", ".join(filter(None, (names.variable(axis.predictor), names.setting(axis.within))))


def _predicted(found: Points) -> str:
    return "mean" if found.outcome.is_fraction else "risk"


def risk_name(found: Points, names: Names) -> str:
    """Say what the risk is of."""
    outcome = names.prose.outcome(found.outcome, in_prose=True)
    return f"{_predicted(found).capitalize()} of {outcome.odds_of()}"


def percent(risk: float) -> str:
    """Write a round risk."""
    return f"{100 * risk:.6g}%"


def _row(label: str, points: float | None = None, decimals: int = 0) -> Row:
    """Return a line with points, or without them a heading."""
    if points is None:
        return Row(label, (Cell(),), bold=True)
    text = f"{points:.{decimals}f}"
    return Row(label, (Cell(text, (Figure(points, text),)),), 1)


def points_table(found: Points, names: Names, title: str | None, model: Shown) -> Table:
    """Lay out the points of each value, and then the totals of some risks."""
    rows, records, decimals = [], list[dict[str, Any]](), int(found.needs_decimal)
    for axis in found.axes:
        rows.append(_row(axis_name(axis, names)))
        shared = {"variable": names.variable(axis.predictor), "within": names.setting(axis.within)}
        for value, points in zip(axis.values, axis.points.tolist(), strict=True):
            rows.append(_row(level := names.level(axis.predictor, value), points, decimals))
            records.append(shared | {"level": level, "points": points})
    rows.append(_row(f"{risk_name(found, names)}, at a total of")._replace(ruled=True))
    for risk, total in zip(found.risks.tolist(), found.totals.tolist(), strict=True):
        rows.append(_row(percent(risk), total, decimals))
        records.append(
            {
                "variable": "Total",
                "within": "",
                "level": percent(risk),
                "points": total,
                "risk": risk,
            }
        )
    link = found.outcome.link.written.format(exp="exp", eta="η", Phi="Φ")
    choice = " Where a variable has several lists, use the one that applies."
    notes = (
        "Add the points of each variable, reading between the values shown."
        + choice * any(axis.within for axis in found.axes),
        f"The {_predicted(found)} is {link}, where η = {found.origin:.5g} + "
        f"{found.per_point:.5g} × the total.",
    )
    grid = Grid(
        printable(title or ""),
        "Variable",
        (Column("Points", "", ("Points",)),),
        tuple(rows),
        (),
        notes,
    )
    return Table(
        grid,
        partial(frame_of, records),
        Legend("Points for each variable", (METHOD,), models=(model,)),
    )
