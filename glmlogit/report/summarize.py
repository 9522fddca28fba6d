"""Choosing and wording what a summary says."""

from itertools import compress

import numpy as np
import pandas as pd

from glmlogit.data.dataset import Dataset
from glmlogit.errors import counted, listing
from glmlogit.inference import coefficients as remarks
from glmlogit.inference import statistics
from glmlogit.inference.alerts import alerts
from glmlogit.inference.coefficients import coefficient_table, conditions, exponentiated, meanings
from glmlogit.inference.fitted import Fit
from glmlogit.inference.separation import describe_separation
from glmlogit.report.numbers import number, p_value, ratio_with_interval
from glmlogit.report.summary import Summary

LONGEST_FORMULA = 400
# A lasso's zeros are listed up to this many, and beyond it only counted.
MOST_ZEROS = 20
_FOOTNOTES = {
    remarks.INTERACTION: "A ratio of odds ratios, or one within a level; see contrast().",
    remarks.CONDITIONAL: "Holds only with its modifiers at 0 or their reference; see contrast().",
    remarks.CURVE: "One part of a curve or coding, and no odds ratio by itself; see contrast().",
    remarks.TRANSFORMED: "Per unit of the transformed value; see contrast().",
    remarks.ODDS: "Odds, not an odds ratio, since there is no intercept; see contrast().",
    remarks.ABSORBS: "Includes the effect of an aliased column.",
    "profile": "Profile-likelihood limit and likelihood-ratio p.",
    "wald": "Wald interval and p.",
}


def summarize(fit: Fit, alpha: float = 0.05, method: str | None = None) -> Summary:
    """Gather the summary of a fit."""
    table = coefficient_table(fit, alpha, method)
    header, rows, notes = _coefficients(fit, table, alpha, method)
    formula = " ".join(fit.recipe.schema.formula.text.split())
    facts = [("Modelled", fit.recipe.outcome.modelled)]
    if fit.dataset is not None:
        facts += _data_facts(fit.dataset) + _fit_facts(fit)
        notes += fit.dataset.notes
    else:
        facts.append(("Method", _method(fit)))
    if fit.penalty_note:
        facts.append(("Penalty", fit.penalty_note))
    if fit.covariance is not None:
        facts.append(("Standard errors", fit.covariance.description))
    if fit.solution is not None:
        separation = describe_separation(fit)
        explained = separation.kind != "none" and fit.options.method == "firth"
        facts.append(("Separation", str(separation) if explained else separation.kind))
    return Summary(
        fit.recipe.outcome.title,
        formula if len(formula) <= LONGEST_FORMULA else formula[:LONGEST_FORMULA] + " …",
        tuple(message for message, _ in alerts(fit)),
        tuple(facts),
        header,
        rows,
        tuple(notes),
    )


def _data_facts(dataset: Dataset) -> list[tuple[str, str]]:
    census, roles, outcome = dataset.census, dataset.recipe.roles, dataset.recipe.outcome
    rows = f"{census.nobs:,.0f}"
    if roles.freq_weights:
        rows += f" ({counted(dataset.source.n_rows, 'row')} repeated by {roles.freq_weights})"
    if roles.groups:
        rows += f" in {counted(census.sets, 'matched set')} ({roles.groups})"
    facts, total = [("Rows", rows)], census.classes.sum()
    if len(outcome.predicted) == 1:
        trials = f" of {counted(total, 'trial')}" * bool(roles.trials)
        facts.append(
            ("Events", f"{census.classes[1]:,.0f}{trials} ({census.classes[1] / total:.1%})")
        )
    else:
        classes = [f"{v}: {n:,.0f}" for v, n in zip(outcome.levels, census.classes, strict=True)]
        facts.append(("Classes", listing(classes, 12, quote=False)))
    facts.append(("Rows left out", str(dataset.exclusions)))
    named = (("Offset", roles.offset), ("Sampling weights", roles.sampling_weights))
    return facts + [(label, column) for label, column in named if column]


def _method(fit: Fit) -> str:
    options, survey = fit.options, fit.recipe.roles.is_survey
    name = "weighted pseudo-likelihood" if survey else "maximum likelihood"
    if options.method == "firth":
        name = "Firth's penalised likelihood" + " with corrected intercept (FLIC)" * options.flic
    if options.method == "penalized":
        name = "penalised " + name.removeprefix("maximum ")
    if fit.dataset is None and fit.applied is None:
        return f"{name}, loaded from a file"
    state = "converged" if fit.estimate.converged else "NOT CONVERGED"
    return f"{name}, {state} in {counted(len(fit.estimate.history), 'step')}"


def _fit_facts(fit: Fit) -> list[tuple[str, str]]:
    options, survey = fit.options, fit.recipe.roles.is_survey
    facts = [("Method", _method(fit))]
    figures = [f"McFadden R² {statistics.mcfadden(fit):.3f}"]
    if not survey:
        loglik, null = statistics.loglik(fit), statistics.null_model_loglik(fit)
        facts.append(("Log-likelihood", f"{loglik:,.3f} (null model {null:,.3f})"))
        figures.insert(0, f"deviance {statistics.deviance(fit):,.3f}")
    if not survey and options.method == "ml":
        figures[1:1] = [
            f"{n} {statistics.information_criterion(fit, n):,.2f}" for n in ("AIC", "BIC")
        ]
    facts.append(("Fit", ", ".join(figures)))
    if not fit.recipe.schema.absorbs_constant:
        facts.append(
            ("Null model", "has no intercept either, so R² and the test are against even odds")
        )
    if fit.covariance is not None and statistics.model_df(fit):
        test = statistics.model_test(fit)
        facts += [("All slopes zero", str(test))] * bool(np.isfinite(test.p_value))
    return facts


def _coefficients(
    fit: Fit, table: pd.DataFrame, alpha: float, method: str | None
) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...], list[str]]:
    usual = method or ("profile" if fit.options.method == "firth" else "wald")
    columns = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
    values = table.reindex(columns=columns)
    ratios = exponentiated(values).to_numpy()
    methods = table["method"] if "method" in table else [usual] * len(table)
    marks: dict[str, str] = {}
    rows, previous = [], None
    zeros = fit.layout.slopes & (fit.estimate.values == 0) & (fit.covariance is None)
    hidden = zeros & (zeros.sum() > MOST_ZEROS)
    described = zip(fit.layout.parameters, conditions(fit), meanings(fit), methods, strict=True)
    for (parameter, condition, meaning, used), found, ratio in compress(
        zip(described, values.to_numpy(), ratios, strict=True), ~hidden
    ):
        if parameter.outcome != previous:
            previous = parameter.outcome
            rows.append((f"{fit.recipe.outcome.name} = {previous}", *[""] * 6))
        odd = used if used != usual and not np.isnan(found[0]) else ""
        keys = [key for key in (meaning, condition, odd) if key in _FOOTNOTES]
        letters = [marks.setdefault(key, chr(ord("a") + len(marks))) for key in keys]
        name = (
            "  " * (previous is not None) + parameter.name + f" ({','.join(letters)})" * bool(keys)
        )
        shown = parameter.role == "slope" and meaning != remarks.CURVE
        rows.append((name, *_cells(found, tuple(ratio) if shown else None, condition)))
    statistic = "t" if fit.covariance and not np.isinf(fit.covariance.df) else "z"
    header: tuple[str, ...] = (
        "",
        "coef",
        "std err",
        statistic,
        "p",
        "odds ratio",
        f"{100 * (1 - alpha):g}% interval",
    )
    notes = [f"Odds ratios are for the odds of {fit.recipe.outcome.odds_of()}."]
    if fit.covariance is None:
        kept = (0, 1) if fit.is_symmetric else (0, 1, 5)
        notes = _penalty_notes(fit, notes[0], int(zeros.sum()))
        header, rows = tuple(header[k] for k in kept), [tuple(row[k] for k in kept) for row in rows]
    elif usual == "wald":
        notes[0] += " Intervals and p-values are Wald."
    else:
        penalised = "penalised " * (fit.options.method == "firth")
        notes[0] += f" Intervals and p-values are from the {penalised}profile likelihood;"
        notes[0] += " z is the signed root of its ratio test."
    return (
        header,
        tuple(rows),
        notes + [f"({letter}) {_FOOTNOTES[key]}" for key, letter in marks.items()],
    )


def _penalty_notes(fit: Fit, odds: str, zeros: int) -> list[str]:
    if fit.is_symmetric:
        odds = "Only differences between classes are log odds ratios; odds_ratios() gives those."
    notes = [odds, "A penalised fit has no standard errors, intervals or p-values."]
    if zeros:
        unlisted = ", and not listed" * (zeros > MOST_ZEROS)
        notes.append(f"Exactly zero{unlisted}: {zeros:,} of {fit.layout.slopes.sum():,} slopes.")
    return notes


def _cells(found: np.ndarray, ratio: tuple[float, ...] | None, condition: str) -> list[str]:
    estimate, error, statistic, p = map(float, found[:4])
    if np.isnan(estimate):
        return [condition, *[""] * 5]
    odds = interval = ""
    if ratio is not None:
        odds, low, high = ratio_with_interval((ratio[0], ratio[1], ratio[2]))
        interval = f"{low} to {high}" if low and high else ""
        if np.isfinite(estimate) and abs(estimate) > 700:
            odds, interval = "too large" if estimate > 0 else "too small", "see units="
    coefficient = "+inf" if estimate == np.inf else number(estimate)
    return [
        coefficient,
        number(error),
        "" if np.isnan(statistic) else f"{statistic:.2f}",
        p_value(p),
        odds,
        interval,
    ]
