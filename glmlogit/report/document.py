"""One document of a fit: methods, table, forest plot, calibration and checks."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pandas as pd

from glmlogit.data.recipe import Recipe
from glmlogit.errors import NotDefinedError
from glmlogit.files import PathLike, write_atomically
from glmlogit.records.figures import CalibrationCurve
from glmlogit.records.findings import Finding
from glmlogit.report.cells import INTERVALS, Style
from glmlogit.report.findings import Checks
from glmlogit.report.footnotes import table_alerts
from glmlogit.report.formats import html, word
from glmlogit.report.formats.parts import Alert, Heading, Part, Picture
from glmlogit.report.grid import Cell, Column, Grid, Row, printable
from glmlogit.report.lines import Content
from glmlogit.report.methods import methods
from glmlogit.report.names import Names
from glmlogit.report.odds_table import odds_grid
from glmlogit.report.plots import canvas, evaluation, forest
from glmlogit.report.table import extension

FORMATS = (".docx", ".html")
# The calibration slope and intercept are left out: in the sample they are 1 and 0 by construction.
MEASURES = {
    "auc": "C statistic (AUC)",
    "brier": "Brier score",
    "ici": "Integrated calibration index",
    "nagelkerke_r2": "Nagelkerke R²",
}
APPARENT = "These figures come from the rows of the fit, which flatter it; see validate()."


def _forest(content: Content, style: Style) -> list[Part]:
    try:
        width, height = forest.size(content, style)
    except NotDefinedError as reason:
        return _not_available(reason)
    width += 1.5
    image = canvas.png(partial(forest.forest, content, style), width, height)
    ratios = f"{content.description.measure.name}s"
    return [Picture(image, width, f"Figure 1. The {ratios} of Table 1, on a logarithmic axis.")]


def _not_available(reason: NotDefinedError) -> list[Part]:
    return [f"Not available. {printable(reason)}"]


def _calibration(
    curves: Mapping[str, CalibrationCurve], table: pd.DataFrame, style: Style
) -> Iterator[Part]:
    size = (canvas.COLUMN_WIDTH, 3.4)
    image = canvas.png(
        lambda ax: evaluation.calibration(curves, True, style.alpha, None, ax), *size
    )
    yield Picture(image, size[0], "Figure 2. Observed against predicted probabilities.")
    rows = []
    for name in (name for name in MEASURES if name in table.index):
        estimate, low, high = table.loc[name, ["estimate", "conf_low", "conf_high"]]
        text = "Not defined" if math.isnan(estimate) else f"{estimate:.3f}"
        if not math.isnan(low):
            text += " " + INTERVALS[style.interval].format(f"{low:.3f}", f"{high:.3f}")
        rows.append(Row(MEASURES[name], (Cell(text),)))
    columns = (Column(f"Estimate ({style.confidence} CI)"),)
    yield Grid("Table 2. Performance", "Measure", columns, tuple(rows), (), (APPARENT,))


def _readable(recipe: Recipe, names: Names, text: str) -> str:
    """Replace the coded names of coefficients and terms, which a reader never sees."""
    coded = {p.name: names.parameter(p) for p in recipe.layout.parameters if "[" in p.name}
    for name, factor in recipe.schema.factors.items():
        if name.startswith("C(") and len(factor.expression.columns) == 1:
            coded[name] = names.column(factor.expression.columns[0])
    present = sorted((name for name in coded if name in text), key=len, reverse=True)
    pattern = "|".join(map(re.escape, present))
    return re.sub(pattern, lambda match: coded[match[0]], text) if present else text


def write_report(
    path: PathLike,
    content: Content,
    calibration: tuple[Mapping[str, CalibrationCurve], pd.DataFrame] | NotDefinedError,
    findings: Sequence[Finding] | NotDefinedError,
    style: Style,
    title: str | None,
) -> None:
    """Write the document in one of the `FORMATS`. A part that the fit lacks is its reason."""
    description, names, outcome = content.description, content.names, content.outcome
    title = printable(title or f"{outcome.title} of {outcome.name}")
    predictors, ratios = content.numbers.predictors, f"{description.measure.name}s".capitalize()
    paragraph, sources = methods(
        description, predictors, names, style.alpha, content.method, content.crude
    )
    parts: list[Part] = [Heading(title, 1), *map(Alert, table_alerts(description))]
    parts += [Heading("Methods"), paragraph, Heading("Results")]
    parts += [odds_grid(content, style, f"Table 1. {ratios}"), *_forest(content, style)]
    parts.append(Heading("Calibration"))
    if isinstance(calibration, NotDefinedError):
        parts += _not_available(calibration)
    else:
        parts += _calibration(*calibration, style)
    parts.append(Heading("Checks"))
    if isinstance(findings, NotDefinedError):
        parts += _not_available(findings)
    else:
        verdict, *rest = Checks(tuple(findings)).paragraphs()
        parts += [Alert(verdict), *(_readable(description.recipe, names, text) for text in rest)]
    parts += [Heading("References"), *sources] if sources else []
    is_word = extension(path, FORMATS) == ".docx"
    write_atomically(
        path, word.document(parts) if is_word else html.document(parts, title).encode()
    )
