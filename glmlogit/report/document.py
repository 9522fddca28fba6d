"""One document of a fit: methods, table, forest plot, calibration and checks."""

import math
import re
from collections.abc import Iterator
from functools import partial

from glmlogit.diagnostics.checks import run_checks
from glmlogit.errors import NotDefinedError
from glmlogit.evaluation.performance import performance
from glmlogit.files import PathLike, write_atomically
from glmlogit.inference.fitted import Fit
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

FORMATS = (".docx", ".html")
# The calibration slope and intercept are left out: in the sample they are 1 and 0 by construction.
MEASURES = {
    "auc": "C statistic (AUC)",
    "brier": "Brier score",
    "ici": "Integrated calibration index",
    "nagelkerke_r2": "Nagelkerke R²",
}
APPARENT = "These figures come from the rows of the fit, which flatter it; see validate()."


def _forest(content: Content, style: Style) -> Iterator[Part]:
    width, height = forest.size(content, style)
    width += 1.5
    image = canvas.png(partial(forest.forest, content, style), width, height)
    yield Picture(image, width, "Figure 1. The odds ratios of Table 1, on a logarithmic axis.")


def _calibration(fit: Fit, style: Style) -> Iterator[Part]:
    size = (canvas.COLUMN_WIDTH, 3.4)
    image = canvas.png(lambda ax: evaluation.calibration(fit, ax=ax, alpha=style.alpha), *size)
    yield Picture(image, size[0], "Figure 2. Observed against predicted probabilities.")
    table, rows = performance(fit, None, style.alpha), []
    for name in (name for name in MEASURES if name in table.index):
        estimate, low, high = table.loc[name, ["estimate", "conf_low", "conf_high"]]
        text = "Not defined" if math.isnan(estimate) else f"{estimate:.3f}"
        if not math.isnan(low):
            text += " " + INTERVALS[style.interval].format(f"{low:.3f}", f"{high:.3f}")
        rows.append(Row(MEASURES[name], (Cell(text),)))
    columns = (Column(f"Estimate ({style.confidence} CI)"),)
    yield Grid("Table 2. Performance", "Measure", columns, tuple(rows), (), (APPARENT,))


def _or_reason(parts: Iterator[Part]) -> list[Part]:
    """Return a section, or why this fit has none."""
    try:
        return list(parts)
    except NotDefinedError as reason:
        return [f"Not available. {printable(reason)}"]


def _readable(fit: Fit, names: Names, text: str) -> str:
    """Replace the coded names of coefficients and terms, which a reader never sees."""
    coded = {p.name: names.parameter(p) for p in fit.layout.parameters if "[" in p.name}
    for name, factor in fit.recipe.schema.factors.items():
        if name.startswith("C(") and len(factor.expression.columns) == 1:
            coded[name] = names.column(factor.expression.columns[0])
    present = sorted((name for name in coded if name in text), key=len, reverse=True)
    pattern = "|".join(map(re.escape, present))
    return re.sub(pattern, lambda match: coded[match[0]], text) if present else text


def _checks(fit: Fit, names: Names) -> Iterator[Part]:
    verdict, *findings = Checks(tuple(run_checks(fit))).paragraphs()
    yield Alert(verdict)
    yield from (_readable(fit, names, finding) for finding in findings)


def write_report(
    path: PathLike,
    suffix: str,
    fit: Fit,
    content: Content,
    style: Style,
    method: str | None,
    title: str | None,
) -> None:
    """Write the document in one of the `FORMATS`."""
    outcome = content.names.outcome(fit.recipe.outcome)
    title = printable(title or f"{outcome.title} of {outcome.name}")
    paragraph, sources = methods(fit, content.names, style.alpha, method, content.crude)
    parts: list[Part] = [
        Heading(title, 1),
        *map(Alert, table_alerts(fit)),
        Heading("Methods"),
        paragraph,
        Heading("Results"),
        odds_grid(content, style, "Table 1. Odds ratios"),
        *_or_reason(_forest(content, style)),
        Heading("Calibration"),
        *_or_reason(_calibration(fit, style)),
        Heading("Checks"),
        *_or_reason(_checks(fit, content.names)),
        *[Heading("References")] * bool(sources),
        *sources,
    ]
    page = word.document(parts) if suffix == ".docx" else html.document(parts, title).encode()
    write_atomically(path, page)
