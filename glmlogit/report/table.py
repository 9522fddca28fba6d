"""The table that users hold: one record, many formats."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlogit.errors import InferenceWarning, OptionError, warn
from glmlogit.files import TABLE_SUFFIXES, PathLike, as_path, write_atomically
from glmlogit.hints import Hinting
from glmlogit.printing import for_console
from glmlogit.report.formats import html, latex, plain, sheets, word
from glmlogit.report.grid import Grid, Legend

# The order of a frame's first columns. The rest keep theirs.
_FIRST = ("model", "outcome", "variable", "within", "level", "events", "n")


def extension(path: PathLike, known: Collection[str]) -> str:
    """Return the extension that chooses a file's format."""
    suffix = as_path(path).suffix.lower()
    if suffix not in known:
        raise OptionError(
            f"The extension chooses the format, and must be one of {', '.join(known)}; "
            f"not {as_path(path).name!r}."
        )
    return suffix


def columns_of(
    records: list[dict[str, Any]], names: Iterable[str], counts: Collection[str]
) -> pd.DataFrame:
    """Make a frame of these fields of the records. The `counts` are whole numbers, or missing."""
    columns: dict[str, Any] = {
        name: [record.get(name, np.nan) for record in records] for name in names
    }
    for name in counts:
        values = np.rint(np.array(columns[name], float))
        columns[name] = pd.arrays.IntegerArray(np.nan_to_num(values).astype(int), np.isnan(values))
    return pd.DataFrame(columns, copy=False)


def frame_of(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Turn records into a frame, with whole counts and no column of blank strata."""
    names = dict.fromkeys(name for record in records for name in record)
    names = names or dict.fromkeys(["variable", "level", "odds_ratio"])
    if not any(record.get("within", True) for record in records):
        names.pop("within", None)
    counts = [name for name in names if name.partition("_")[0] in ("events", "n")]
    first = [name for name in _FIRST if name in names]
    return columns_of(records, dict.fromkeys([*first, *counts, *names]), counts)


@dataclass(frozen=True, repr=False, eq=False)
class Table(Hinting):
    """A table for a paper. Print it, display it in a notebook, or write it to a file with `save`.

    Examples
    --------
    >>> print(result.table().notes[0])
    OR, odds ratio for low = 1; CI, confidence interval. N = 189 observations, ...
    """

    _grid: Grid
    # Most tables are only printed, so the frame is made when it is asked for.
    _frame: Callable[[], pd.DataFrame]
    _legend: Legend

    @property
    def notes(self) -> tuple[str, ...]:
        """The table's warnings, followed by its footnotes."""
        return self._grid.alerts + self._grid.notes

    def to_frame(self) -> pd.DataFrame:
        """Return the unrounded numbers, with a row for each level, unit or interaction.

        Returns
        -------
        DataFrame
            The columns are `variable`, `level`, `events`, `n`, `odds_ratio`, `conf_low`,
            `conf_high`, `p_value`, `p_global` and `note`. Where they apply, there are also `model`,
            `outcome`, `within` and `p_trend`. Unadjusted results have the prefix `crude_`. With
            `scale=`, the column of estimates is named after the scale. `attrs["notes"]` has the
            footnotes.

        Examples
        --------
        >>> result.table().to_frame()["odds_ratio"].round(2).tolist()
        [0.98, 0.99, 1.0, 3.43, 2.57, 1.0, 2.87]
        """
        frame = self._frame()
        frame.attrs["notes"] = self.notes
        return frame

    def to_text(self) -> str:
        """Return the table in plain text.

        Examples
        --------
        >>> "Reference" in result.table().to_text()
        True
        """
        return plain.text(self._grid)

    def to_markdown(self) -> str:
        """Return the table in Markdown, as a pipe table that GitHub and Pandoc can read.

        Examples
        --------
        >>> result.table().to_markdown().splitlines()[0]
        '| Variable | Events/N | OR (95% CI) | p |'
        """
        return plain.markdown(self._grid)

    def to_html(self) -> str:
        """Return the table as an HTML fragment that includes its own styles.

        Examples
        --------
        >>> "<table" in result.table().to_html()
        True
        """
        return html.table(self._grid)

    def to_latex(self, label: str | None = None) -> str:
        r"""Return the table in LaTeX. The first line names the packages that it needs.

        Parameters
        ----------
        label : str, optional
            A key for \ref.

        Examples
        --------
        >>> "tab:main" in result.table().to_latex(label="tab:main")
        True
        """
        if str(label).lower().endswith(TABLE_SUFFIXES):
            raise OptionError(
                f"to_latex() returns text, and its argument is a key for \\ref. To write a file, "
                f"use save({str(label)!r})."
            )
        return latex.table(self._grid, label)

    def save(self, path: PathLike) -> None:
        """Write the table to a file. If that fails, an existing file is left as it was.

        Parameters
        ----------
        path : str or path
            The file to write. Its extension chooses the format: .docx, .xlsx, .csv, .html, .tex,
            .md or .txt.

        Examples
        --------
        >>> result.table().save("table.xlsx")
        """
        grid = self._grid
        writers: dict[str, Callable[[], bytes]] = {
            ".docx": lambda: word.document([grid]),
            ".xlsx": lambda: sheets.workbook(grid),
            ".csv": lambda: sheets.csv(self._frame()),
            ".html": lambda: html.document([grid], grid.title or self._legend.caption).encode(),
            ".tex": lambda: f"{self.to_latex()}\n".encode(),
            ".md": lambda: f"{self.to_markdown()}\n".encode(),
            ".txt": lambda: f"{self.to_text()}\n".encode(),
        }
        write_atomically(path, writers[suffix := extension(path, TABLE_SUFFIXES)]())
        if suffix == ".csv" and grid.alerts:
            warn(
                "A CSV file has no footnotes, so it leaves out this warning: "
                f"{' '.join(grid.alerts)}",
                InferenceWarning,
            )

    def __str__(self) -> str:
        return for_console(self.to_text())

    __repr__ = __str__
    _repr_html_ = to_html
