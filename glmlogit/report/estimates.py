"""Frames of further estimates, such as doses or E-values, which carry their words into a report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from glmlogit.records.effects import Worded
from glmlogit.report.cells import INTERVALS
from glmlogit.report.grid import Cell, Column, Figure, Grid, Legend, Row, printable
from glmlogit.report.names import Names
from glmlogit.report.numbers import fixed, significant

WORDS = "report"


def with_words(found: Worded, names: Names, alpha: float) -> pd.DataFrame:
    """Return the frame, with what a report needs of it in `attrs`, as plain text."""
    texts = {"caption": found.caption, "methods": found.step.methods, "note": found.step.note}
    words: dict[str, Any] = {key: names.filled(texts[key]) for key in texts}
    frame = found.frame
    frame.attrs = {
        WORDS: words | {"columns": dict(found.columns), "shared": found.shared, "alpha": alpha}
    }
    return frame


def has_words(item: Any) -> bool:
    """Whether this is such a frame."""
    return isinstance(item, pd.DataFrame) and WORDS in item.attrs


def frame_grid(frame: pd.DataFrame, names: Names, interval: str) -> tuple[Grid, Legend]:
    """Lay out such a frame, or those of its rows and columns that the user kept."""
    words, rows, remarks = frame.attrs[WORDS], [], []
    level = f"{100 * (1 - words['alpha']):g}% CI"
    shown = {
        heading: [name for name in own if name in frame]
        for heading, own in words["columns"].items()
        if own[0] in frame
    }
    for key, row in frame.iterrows():
        cells = (_cell(row[own].tolist(), heading, interval) for heading, own in shown.items())
        rows.append(Row(label := _label(frame, key, row, names), tuple(cells)))
        if remark := str(row.get("note", "")).removesuffix(words["shared"]).strip("; "):
            remarks.append(printable(f"{label}: {remark}."))
    columns = tuple(
        Column(f"{heading} ({level})", "", (heading, f"{level} low", f"{level} high"))
        if len(own) == 3
        else Column(heading, "", (heading,))
        for heading, own in shown.items()
    )
    stub = ", ".join(names.column(str(name)) for name in frame.index.names)
    stub = "Exposure" if stub == "variable" else stub
    notes = tuple(filter(None, (words["note"], *remarks)))
    return Grid("", stub, columns, tuple(rows), (), notes), Legend(
        words["caption"], (words["methods"],)
    )


def _label(frame: pd.DataFrame, key: Any, row: pd.Series, names: Names) -> str:
    """Name a row by its variable, or by its levels and any that it is compared with."""
    if (columns := list(map(str, frame.index.names))) == ["variable"]:
        return names.column(key)
    levels = key if isinstance(key, tuple) else (key,)
    label = ", ".join(map(names.value, columns, levels))
    return label + (f" versus {names.value(columns[-1], row['versus'])}" if "versus" in row else "")


def _cell(values: Sequence[float], heading: str, interval: str) -> Cell:
    """Write an estimate to two decimals or three digits, or as a percentage if its heading says."""
    if math.isnan(values[0]):
        return Cell("—")
    is_share = heading.endswith("%")
    values = [value * (100 if is_share else 1) for value in values]
    decimals = 1 if is_share else max(significant(values[0], 3), 2 * (abs(values[0]) < 100))
    texts = [fixed(value, decimals) for value in values]
    # A dash before a minus sign could not be read.
    form = INTERVALS["to" if interval == "dash" and min(values) < 0 else interval]
    limits = f" {form.format(*texts[1:])}" if len(texts) == 3 and any(texts[1:]) else ""
    return Cell(texts[0] + limits, tuple(map(Figure, values, texts)))
