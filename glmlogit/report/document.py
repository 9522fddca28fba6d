"""One document of a fit: methods, table, forest plot, calibration and checks."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from glmlogit.errors import NotDefinedError, OptionError
from glmlogit.files import PathLike, write_atomically
from glmlogit.records.figures import CalibrationCurve
from glmlogit.records.findings import Finding
from glmlogit.report.cells import INTERVALS, Style
from glmlogit.report.findings import Checks
from glmlogit.report.footnotes import caption_of, table_alerts
from glmlogit.report.formats import html, word
from glmlogit.report.formats.parts import Alert, Heading, Part, Picture
from glmlogit.report.grid import Cell, Column, Grid, Legend, Row, printable
from glmlogit.report.lines import Content
from glmlogit.report.methods import methods
from glmlogit.report.numbers import fixed
from glmlogit.report.odds_table import effects_table
from glmlogit.report.plots import canvas, evaluation, forest
from glmlogit.report.table import Table, extension

FORMATS = (".docx", ".html")
# The calibration slope and intercept are left out: in the sample they are 1 and 0 by construction.
# A forest plot of more inches than this, about 100 lines, could not be read on a page.
TALLEST = 20
MEASURES = {
    "auc": "C statistic (AUC)",
    "brier": "Brier score",
    "ici": "Integrated calibration index",
    "nagelkerke_r2": "Nagelkerke R²",
}
APPARENT = "These figures come from the sample that the model was fitted to, which flatters it."
NOT_AVAILABLE = "Not available for this model."


class Diagnostics(NamedTuple):
    """Calibration curves with the table of performance, and the checks; None if a fit lacks one."""

    calibration: tuple[Mapping[str, CalibrationCurve], pd.DataFrame] | None
    findings: Sequence[Finding] | None


class Exhibit(NamedTuple):
    """A table or a figure, before it has its number."""

    part: Grid | Picture
    legend: Legend


def exhibits(option: str, given: Any) -> list[Exhibit]:
    """Accept further `tables` or `figures`: one, a list, or a dict by caption."""
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    found = []
    for caption, item in (
        given.items() if isinstance(given, Mapping) else (("", one) for one in listed)
    ):
        if option == "tables" and isinstance(item, Table):
            part: Grid | Picture = item._grid
            legend = item._legend._replace(caption=item._grid.title or item._legend.caption)
        elif option == "figures" and canvas.is_figure(item):
            part, legend = Picture(*canvas.picture_of(item), ""), canvas.legend_of(item)
        else:
            wanted = (
                "tables, as from table(), describe() or compare()"
                if option == "tables"
                else "matplotlib axes or figures, as from result.plot"
            )
            raise OptionError(
                f"{option}= takes a list of {wanted}, or a dict of them by caption; not "
                f"{type(item).__name__}."
            )
        found.append(Exhibit(part, legend._replace(caption=printable(caption) or legend.caption)))
    return found


class _Numbering:
    """Numbers tables and figures in the order in which they come."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def __call__(self, exhibit: Exhibit) -> Part:
        part, kind = exhibit.part, "Table" if isinstance(exhibit.part, Grid) else "Figure"
        self.counts[kind] += 1
        own = re.sub(rf"^{kind} \d+[.:]? *", "", exhibit.legend.caption)
        caption = f"{kind} {self.counts[kind]}. {own}".strip()
        return (
            replace(part, title=caption)
            if isinstance(part, Grid)
            else part._replace(caption=caption)
        )


def _forest(content: Content, style: Style) -> Iterator[Exhibit]:
    try:
        width, height = forest.size(content, style)
    except NotDefinedError:
        return
    if height > TALLEST:
        return
    image = canvas.png(partial(forest.forest, content, style), width + 1.5, height)
    yield Exhibit(Picture(image, width + 1.5, ""), Legend(caption_of(content)))


def _calibration(
    curves: Mapping[str, CalibrationCurve], table: pd.DataFrame, style: Style
) -> Iterator[Exhibit]:
    size = (canvas.COLUMN_WIDTH, 3.4)
    image = canvas.png(
        lambda ax: evaluation.calibration(curves, True, style.alpha, None, ax), *size
    )
    yield Exhibit(Picture(image, size[0], ""), Legend("Observed against predicted probabilities"))
    rows = []
    for name in (name for name in MEASURES if name in table.index):
        estimate, low, high = (
            fixed(value, 3) for value in table.loc[name, ["estimate", "conf_low", "conf_high"]]
        )
        text = f"{estimate} {INTERVALS[style.interval].format(low, high)}" if low else estimate
        rows.append(Row(MEASURES[name], (Cell(text or "Not defined"),)))
    columns = (Column(f"Estimate ({style.confidence} CI)"),)
    yield Exhibit(Grid("", "Measure", columns, tuple(rows), (), (APPARENT,)), Legend("Performance"))


def _findings(findings: Sequence[Finding], content: Content) -> Iterator[Part]:
    """Give the verdict and the evidence. The remedies are for the analyst, in check()."""
    checks, readable = (
        Checks(tuple(findings)),
        partial(content.names.readable, content.description.recipe),
    )
    yield Alert(checks.paragraphs()[0])
    for check, status, evidence, _ in checks:
        yield f"{status.capitalize()}, {check}. {readable(evidence)}"
    yield from checks.paragraphs()[1 + len(checks) :]


def write_report(
    path: PathLike,
    content: Content,
    further: Sequence[Exhibit],
    diagnostics: Diagnostics | None,
    style: Style,
    title: str | None,
) -> None:
    """Write the document in one of the `FORMATS`."""
    description, names, outcome = content.description, content.names, content.outcome
    title, table = (
        printable(title or f"{outcome.title} of {outcome.name}"),
        effects_table(content, style),
    )
    results = [*further, Exhibit(table._grid, table._legend), *_forest(content, style)]
    # Tables go before figures. Among each, the model's own follow only those that lead.
    results.sort(
        key=lambda one: (
            isinstance(one.part, Picture),
            not one.legend.leads,
            any(one is other for other in further),
        )
    )
    sentences = [sentence for one in results for sentence in one.legend.methods]
    paragraph, sources = methods(
        description,
        content.numbers.predictors,
        names,
        style.alpha,
        content.method,
        content.crude,
        content.numbers.measure,
        sentences,
    )
    numbered = _Numbering()
    parts: list[Part] = [Heading(title, 1), *map(Alert, table_alerts(description, names))]
    parts += [
        Heading("Methods"),
        *paragraph.splitlines(),
        Heading("Results"),
        *map(numbered, results),
    ]
    if diagnostics:
        calibration, findings = diagnostics
        parts += [
            Heading("Calibration"),
            *(map(numbered, _calibration(*calibration, style)) if calibration else [NOT_AVAILABLE]),
        ]
        parts += [
            Heading("Checks"),
            *(_findings(findings, content) if findings else [NOT_AVAILABLE]),
        ]
    parts += [Heading("References"), *sources] if sources else []
    is_word = extension(path, FORMATS) == ".docx"
    write_atomically(
        path, word.document(parts) if is_word else html.document(parts, title).encode()
    )
