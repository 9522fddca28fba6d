"""One document of a fit: methods, table, forest plot, calibration and checks."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from glmlogit.errors import NotDefinedError, OptionError
from glmlogit.files import PathLike, write_atomically
from glmlogit.records.assessment import Assessment
from glmlogit.records.findings import SCORE, Finding
from glmlogit.records.steps import named
from glmlogit.report.cells import Style
from glmlogit.report.estimates import frame_grid, has_words
from glmlogit.report.findings import Checks
from glmlogit.report.footnotes import caption_of, table_alerts
from glmlogit.report.formats import html, word
from glmlogit.report.formats.parts import Alert, Heading, Part, Picture
from glmlogit.report.grid import Grid, Legend, printable
from glmlogit.report.lines import Content
from glmlogit.report.methods import methods
from glmlogit.report.names import Names
from glmlogit.report.odds_table import effects_table
from glmlogit.report.plots import canvas, evaluation, forest
from glmlogit.report.table import Table, extension
from glmlogit.report.validation import performance_grid, validation_methods

FORMATS = (".docx", ".html")
# A forest plot of more inches than this, about 100 lines, could not be read on a page.
TALLEST = 20
NOT_AVAILABLE = "Not available for this model."


class Closing(NamedTuple):
    """What follows the results. A part is None if not asked for, and empty if the fit lacks it."""

    equation: str | None
    performance: Sequence[Assessment] | None
    findings: Sequence[Finding] | None


class Exhibit(NamedTuple):
    """A table or a figure, before it has its number."""

    part: Grid | Picture
    legend: Legend


def exhibits(option: str, given: Any, names: Names, style: Style) -> list[Exhibit]:
    """Accept further `tables` or `figures`: one, a list, or a dict by caption."""
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    found = []
    for caption, item in (
        given.items() if isinstance(given, Mapping) else (("", one) for one in listed)
    ):
        if option == "tables" and isinstance(item, Table):
            part: Grid | Picture = item._grid
            legend = item._legend._replace(caption=item._grid.title or item._legend.caption)
        elif option == "tables" and has_words(item):
            part, legend = frame_grid(item, names, style.interval)
        elif option == "figures" and canvas.is_figure(item):
            part, legend = Picture(*canvas.picture_of(item), ""), canvas.legend_of(item)
        else:
            wanted = (
                "tables, as from table(), describe(), compare() or e_value()"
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


def _performance(found: Sequence[Assessment], content: Content, style: Style) -> Iterator[Exhibit]:
    """Yield the table, and the calibration of the most telling sample."""
    if not found:
        return
    yield Exhibit(performance_grid(found, content, style), Legend("Performance"))
    last = [one for one in found if one.curves][-1]
    size, in_sample = (canvas.COLUMN_WIDTH, 3.4), last.kind == "apparent"
    image = canvas.png(
        partial(evaluation.calibration, last.curves or {}, in_sample, style.alpha, None), *size
    )
    where = "" if in_sample else " in the external validation"
    yield Exhibit(
        Picture(image, size[0], ""), Legend(f"Observed against predicted probabilities{where}")
    )


def _findings(findings: Sequence[Finding], content: Content) -> Iterator[Part]:
    """Give the verdict and the evidence. The remedies are for the analyst, in check()."""
    if not findings:
        return
    checks, readable = (
        Checks(tuple(findings)),
        partial(content.names.readable, content.description.recipe),
    )
    yield Alert(checks.paragraphs()[0])
    for check, status, evidence, _ in checks:
        yield f"{status.capitalize()}, {check}. {readable(evidence)}"
    yield from map(readable, checks.paragraphs()[1 + len(checks) :])


def _statements(equation: str, content: Content) -> Iterator[Part]:
    """Make a paragraph of each statement of an equation, and say what its names stand for."""
    if equation and (private := sorted(map(content.names.column, content.names.identifiers))):
        yield f"The equation is left out, as the levels of {named(private)} may identify people."
        return
    yield from filter(None, map(printable, re.sub(r"\n +", " ", equation).splitlines()))
    labels = {
        name: content.names.column(name) for name in content.description.recipe.schema.variables
    }
    if equation and (key := [f"{name}, {text}" for name, text in labels.items() if text != name]):
        yield printable(f"Names: {'; '.join(key)}.")


def write_report(
    path: PathLike,
    content: Content,
    further: Sequence[Exhibit],
    closing: Closing,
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
    sentences = [*validation_methods(closing.performance or (), content)]
    sentences += [sentence for one in results for sentence in one.legend.methods]
    paragraph, sources = methods(
        description,
        content.numbers.predictors,
        names,
        style.alpha,
        content.method,
        content.crude,
        content.numbers.measure,
        sentences,
        any(test.method == SCORE for test in content.tests),
    )
    numbered = _Numbering()
    parts: list[Part] = [Heading(title, 1), *map(Alert, table_alerts(description, names))]
    parts += [
        Heading("Methods"),
        *paragraph.splitlines(),
        Heading("Results"),
        *map(numbered, results),
    ]
    sections: dict[str, Iterable[Part] | None] = {
        "The model": None if closing.equation is None else _statements(closing.equation, content),
        "Performance": None
        if closing.performance is None
        else map(numbered, _performance(closing.performance, content, style)),
        "Checks": None if closing.findings is None else _findings(closing.findings, content),
    }
    for heading, own in sections.items():
        parts += [] if own is None else [Heading(heading), *(list(own) or [NOT_AVAILABLE])]
    parts += [Heading("References"), *sources] if sources else []
    is_word = extension(path, FORMATS) == ".docx"
    write_atomically(
        path, word.document(parts) if is_word else html.document(parts, title).encode()
    )
