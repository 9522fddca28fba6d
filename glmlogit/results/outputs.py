"""Where analyses meet renderers: each function gathers the records that one output words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from glmlogit.diagnostics.alerts import give_warnings
from glmlogit.diagnostics.checks import run_checks
from glmlogit.diagnostics.description import describe_fit
from glmlogit.diagnostics.separation import need_finite
from glmlogit.errors import NotDefinedError, OptionError, check_choice, check_fraction
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimands.sections import share_out
from glmlogit.estimands.values import refuse_named_codes
from glmlogit.estimators.fit import Fit, need
from glmlogit.evaluation.curves import calibration_curves
from glmlogit.evaluation.performance import performance
from glmlogit.evaluation.same_rows import same_rows
from glmlogit.files import PathLike
from glmlogit.inference import statistics, tables
from glmlogit.inference.effects import estimate_effects
from glmlogit.printing import Text
from glmlogit.report.cells import Style
from glmlogit.report.document import write_report
from glmlogit.report.equation import equation
from glmlogit.report.grid import printable
from glmlogit.report.lines import Content
from glmlogit.report.methods import methods
from glmlogit.report.names import Labels, Levels, Names, as_dict
from glmlogit.report.side_by_side import side_by_side
from glmlogit.report.summarize import summarize
from glmlogit.report.summary import Summary
from glmlogit.report.table import Table

Value = TypeVar("Value")
Units: TypeAlias = Mapping[str, float | str] | None
At: TypeAlias = Mapping[str, Any] | None


def checked(fit: Fit) -> Fit:
    """Return a fit for an output that has no room to say that it did not converge."""
    if not fit.estimate.converged:
        give_warnings(islice(fit.shortfalls(), 1))
    return fit


def names_for(fits: Sequence[Fit], labels: Labels, levels: Levels) -> Names:
    """Check a user's labels against some fits."""
    names = Names.checked([fit.recipe for fit in fits], labels, levels)
    for fit in fits if names.levels else ():
        refuse_named_codes(fit, names.levels)
    return names


def summary(fit: Fit, alpha: float, method: str | None) -> Summary:
    """Return the summary."""
    table, testable = (
        tables.summary_table(fit, alpha, method),
        fit.maximum and statistics.model_df(fit),
    )
    test = statistics.model_test(fit) if testable else None
    return summarize(describe_fit(fit), table, statistics.statistics(fit), test, alpha, method)


def content(
    fit: Fit, names: Names, units: Units, at: At, alpha: float, method: str | None, **options: bool
) -> Content:
    """Return what an odds-ratio table says, with the `options` of `estimate_effects`."""
    fit = fit.against_baseline()
    numbers = estimate_effects(
        fit, as_dict("units", units), as_dict("at", at), alpha, method, **options
    )
    return Content(describe_fit(fit), numbers, names, method)


def comparison(
    fits: Mapping[str, Fit],
    names: Names,
    style: Style,
    units: Units,
    at: At,
    method: str | None,
    title: str | None,
) -> Table:
    """Return several models in one table."""
    listed, headings = list(fits.values()), list(map(printable, fits))
    if len(set(headings) - {""}) < len(listed):
        raise OptionError("Each model needs a name of its own.")
    own_units = share_out(as_dict("units", units), listed, linear=True)
    own_at = share_out(as_dict("at", at), listed, linear=False)
    contents = {
        heading: content(fit, names, own_units[k], own_at[k], style.alpha, method)
        for k, (heading, fit) in enumerate(zip(headings, listed, strict=True))
    }
    datasets = [fit.dataset for fit in listed if fit.dataset]
    alike = all(same_rows(datasets[0], other) for other in datasets[1:])
    return side_by_side(contents, list(map(statistics.statistics, listed)), alike, style, title)


def methods_text(fit: Fit, names: Names, alpha: float, method: str | None, crude: bool) -> str:
    """Return the methods paragraph and, after a blank line, its references."""
    check_fraction("alpha", alpha)
    check_choice("method", method, (None, "wald", "profile"))
    if method == "profile":
        need(fit.profiles, "A profile interval")
    fit = fit.against_baseline()
    paragraph, sources = methods(
        describe_fit(fit), find_predictors(fit), names, alpha, method, crude
    )
    return Text("\n\n".join(filter(None, (paragraph, "\n".join(sources)))))


def written_equation(fit: Fit, form: str, digits: int | None) -> str:
    """Return the model as an equation."""
    check_choice("format", form, ("text", "latex"))
    need_finite(fit, "to write out")
    estimate = fit.estimate
    centres = estimate.coordinates.basis.shift[estimate.family.columns(fit.recipe.schema.width)]
    return equation(describe_fit(fit), estimate.finite, centres, form, digits)


def report(fit: Fit, path: PathLike, table: Content, style: Style, title: str | None) -> None:
    """Write the whole document."""
    calibration = _or_reason(
        lambda: (
            calibration_curves(fit, None, 10, style.alpha),
            performance(fit, None, style.alpha),
        )
    )
    findings = _or_reason(lambda: run_checks(fit, name_rows=False))
    write_report(path, table, calibration, findings, style, title)


def _or_reason(compute: Callable[[], Value]) -> Value | NotDefinedError:
    try:
        return compute()
    except NotDefinedError as reason:
        return reason
