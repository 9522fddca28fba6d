"""What to look at before publishing a fit. Each check gives evidence and a remedy."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import role_key
from glmlogit.data.describe import distribution
from glmlogit.diagnostics.collinearity import variance_inflation
from glmlogit.diagnostics.deletion import Deletion, deletions, newly_lost
from glmlogit.diagnostics.nonlinearity import bend_screen
from glmlogit.errors import (
    DesignWarning,
    FormulaError,
    InferenceWarning,
    NotDefinedError,
    counted,
    listing,
)
from glmlogit.inference import statistics
from glmlogit.inference.alerts import alerts, convergence_message
from glmlogit.inference.coefficients import CURVE, meanings
from glmlogit.inference.estimates import infer_parameters, standard_errors
from glmlogit.inference.fitted import Fit
from glmlogit.inference.hypotheses import positions_of
from glmlogit.inference.nested import nonlinearity_test
from glmlogit.inference.penalized import separation_of
from glmlogit.inference.predictors import Predictor, cross_tabulate, find_predictors
from glmlogit.inference.proportional import proportional_odds_test
from glmlogit.progress import progress

# Conventions, not laws; docs/checks.md lists them.
SPARSE = 5
EVENTS_PER_PARAMETER, TOO_FEW_EVENTS = 10, 5
INFLATION = 10
STANDARD_ERRORS_MOVED = 1
# The chance that a test of the model's form raises a false alarm, over all its variables.
FALSE_ALARM = 0.01
# How far a profile limit may lie from Wald's, as a share of Wald's half-width.
LIMIT_SHIFT = 0.15
SHARE_LOST = 0.1
# Rows × parameters² × refits that one check may spend: some seconds.
MOST_WORK = 2e9
# The variables that are refitted, however slow that is.
FEW = 3
MOST_CELLS = 100_000

Status = Literal["problem", "caution", "ok", "skipped"]


class Finding(NamedTuple):
    """A problem forbids reporting the fit as it is; a caution belongs in the paper."""

    check: str
    status: Status
    evidence: str
    remedy: str = ""


# A check yields a status, evidence and a remedy for each thing that it finds.
Found = Iterator[tuple[Status, str, str]]


def _some(items: list[str]) -> str:
    return "; ".join(items[:5]) + f"; and {len(items) - 5:,} more" * (len(items) > 5)


def _shrink(fit: Fit) -> str:
    """Name the method that this fit can turn to for small counts."""
    if fit.options.method != "ml":
        return "report the estimates as imprecise"
    firth = "firth" in fit.recipe.outcome.remedy and fit.has_likelihood
    return 'use fit(method="firth")' if firth else "use fit_regularized()"


def _affordable(fit: Fit) -> int:
    """Count the refits that a check may make."""
    rows = fit.need_data("check()").source.n_rows
    return int(MOST_WORK / (rows * max(len(fit.layout), 30) ** 2))


def _convergence(fit: Fit) -> Found:
    if not fit.estimate.converged:
        evidence, _, remedy = convergence_message(fit).partition(". ")
        yield "problem", f"{evidence}.", remedy


def _separation(fit: Fit) -> Found:
    found = separation_of(fit)
    if found.kind != "none" and fit.options.method == "firth":
        remedy = "Firth's estimates are finite. Report the separation, and the profile intervals."
        yield "caution", found.finding, remedy
    elif found.kind != "none":
        yield "problem", found.finding, found.remedy


def _design(fit: Fit) -> Found:
    for message, category in alerts(fit):
        if category is DesignWarning:
            yield "problem", message, "Drop the redundant term, or merge levels."


def _clusters(fit: Fit) -> Found:
    for message, category in alerts(fit):
        if category is InferenceWarning:
            yield "caution", message, "Treat intervals and p-values as optimistic, and say so."


def _where(fit: Fit, deletion: Deletion) -> str:
    """Name removed observations by the caller's index, or by their matched sets."""
    rows, block = fit.need_data("check()").in_memory("check()")
    positions, noun = list(dict.fromkeys(deletion.rows)), "row"
    labels: list[Hashable] = rows.columns.index[positions].tolist()
    if block.groups is not None:
        sets, noun = rows.columns[role_key("groups")], "matched set"
        labels = [(sets.levels or ())[code] for code in sets.values[positions]]
    text = f"{noun}{'s' * (len(labels) > 1)} {listing(labels)}"
    if block.counts is not None and (block.counts[positions] > 1).any():
        return f"{counted(len(deletion.rows), 'observation')} of {text}"
    return text


def _near_separation(fit: Fit) -> Found:
    told: set[int] = set()
    cases = []
    for deletion in deletions(fit):
        if lost := [k for k in newly_lost(fit, deletion.estimate) if k not in told]:
            told.update(lost)
            names = listing([fit.layout.parameters[k].label for k in lost], quote=False)
            cases.append(f"without {_where(fit, deletion)}, {names} would have no finite estimate")
    if cases:
        remedy = f"Check those rows for errors; merge levels, or {_shrink(fit)}."
        yield "caution", f"An estimate hangs on a row or two: {_some(cases)}.", remedy


def _rarer_side(counts: Array) -> Array:
    """Return the fewer of those above the lowest class and those below the highest."""
    return np.asarray(np.minimum(counts[..., 1:].sum(axis=-1), counts[..., :-1].sum(axis=-1)))


def _sparse_cells(fit: Fit) -> Found:
    outcome, predictors = fit.recipe.outcome, find_predictors(fit)
    crossed = ([p for p in involved if p.levels] for involved in predictors.of_term.values())
    groups: list[list[Predictor]] = [
        group
        for group in {frozenset(group): group for group in crossed}.values()
        if 1 < np.prod([len(p.levels or ()) for p in group], dtype=float) <= MOST_CELLS
    ]
    cells = []
    for group, table in zip(groups, cross_tabulate(fit.need_data("check()"), groups), strict=True):
        # Classes that share their slopes lend each other strength.
        fewest = _rarer_side(table) if fit.layout.outcomes == (None,) else table.min(axis=-1)
        for place in map(tuple, np.argwhere(fewest < SPARSE)):
            pairs = zip(group, place, strict=True)
            where = " and ".join(f"{p.name} = {(p.levels or ())[k]}" for p, k in pairs)
            counts = listing(
                [f"{n:,.0f} {v}" for v, n in zip(outcome.levels, table[place], strict=True)],
                quote=False,
            )
            if len(outcome.predicted) == 1:
                counts = f"{counted(table[place][1], 'event')} in {table[place].sum():,.0f}"
            cells.append((fewest[place], f"{where} has {counts}"))
    if cells:
        shown = _some([text for _, text in sorted(cells, key=lambda cell: cell[0])])
        evidence = f"Odds ratios tend to be exaggerated where a count is under {SPARSE}: {shown}."
        yield "caution", evidence, f"Merge sparse levels, or {_shrink(fit)}."


def _events(fit: Fit) -> Found:
    classes, outcomes = fit.need_data("check()").census.classes, fit.layout.outcomes
    slopes = statistics.model_df(fit) // len(outcomes)
    below = np.cumsum(classes)[:-1]
    events = np.minimum(below, classes.sum() - below).max() if len(outcomes) == 1 else classes.min()
    if fit.covariance is None:
        raise NotDefinedError("The penalty, not the count of parameters, limits this fit.")
    if events < EVENTS_PER_PARAMETER * slopes:
        side = "on the rarer side of the best split" if len(classes) > 2 else "of the rarer outcome"
        side = "of the rarest class" if len(outcomes) > 1 else side
        grave = events < TOO_FEW_EVENTS * slopes and fit.options.method == "ml"
        yield (
            "problem" if grave else "caution",
            f"There are {np.floor(10 * events / slopes) / 10:g} events per parameter "
            f"({events:,.0f} {side} for {counted(slopes, 'slope')}); under "
            f"{EVENTS_PER_PARAMETER}, estimates tend to be too extreme.",
            f"Use fewer terms, or {_shrink(fit)}.",
        )


def _collinearity(fit: Fit) -> Found:
    table = variance_inflation(fit).sort_values("per_df", ascending=False)
    inflated = [
        f"{name} {gvif:,.1f}" + f" on {df} df" * (df > 1)
        for name, gvif, df, per_df in table.itertuples()
        if per_df > INFLATION
    ]
    if inflated:
        yield (
            "caution",
            f"Other predictors inflate these variances (GVIF): {_some(inflated)}.",
            "Their separate effects are poorly determined. Drop or combine some, or test them "
            "jointly with wald_test().",
        )


def _influential(fit: Fit) -> Found:
    singles = [deletion for deletion in deletions(fit) if len(deletion.rows) == 1]
    errors, estimates, cases = standard_errors(fit), fit.estimate.values, []
    for deletion in singles:
        with np.errstate(all="ignore"):
            moves = np.abs(deletion.estimate.values - estimates) / errors
        moves = np.where(np.isfinite(moves) & fit.layout.slopes, moves, 0)
        k = int(moves.argmax())
        if moves[k] > STANDARD_ERRORS_MOVED and not len(newly_lost(fit, deletion.estimate)):
            cases.append(
                f"without {_where(fit, deletion)}, the coefficient of "
                f"{fit.layout.parameters[k].label} goes from {estimates[k]:.3g} to "
                f"{deletion.estimate.values[k]:.3g} ({moves[k]:.1f} standard errors)"
            )
    if cases:
        yield (
            "caution",
            f"A single row moves an estimate: {_some(cases)}.",
            "Check those rows for errors, and report the fit with and without them. See "
            "influence().",
        )


def _p(value: float) -> str:
    return "p < 0.0001" if value < 0.0001 else f"p = {value:.2g}"


def _suspects(fit: Fit, names: list[str], level: float) -> list[str]:
    """Choose the few variables of a large fit that are worth a refit."""
    if fit.estimate.cone is not None:
        raise NotDefinedError("A refit for each variable would be slow. Use nonlinearity_test().")
    screen = bend_screen(fit, names)
    return sorted((name for name in names if screen[name] < level), key=screen.__getitem__)[:FEW]


def _non_linearity(fit: Fit) -> Found:
    dataset, tests, untested = fit.need_data("check()"), {}, []
    names = [
        p.name
        for p in find_predictors(fit).each
        if p.linear and not (p.levels or p.derived)
        if np.isfinite(fit.estimate.values[positions_of(fit, p.term_names)]).all()
    ]
    if names:
        fit.need_covariance("A test of linearity")
        dataset.in_memory("A test of linearity")
    names = [name for name in names if len(distribution(dataset, name).values) > 2]
    level = FALSE_ALARM / max(len(names), 1)
    if 5 * len(names) > _affordable(fit):
        names = _suspects(fit, names, 10 * level)
    for name in progress(names, "Trying splines"):
        try:
            tests[name] = nonlinearity_test(fit, name).p_value
        except (NotDefinedError, FormulaError):
            untested.append(name)
    if untested := untested + [name for name, p in tests.items() if np.isnan(p)]:
        yield "skipped", f"No spline could be tried for {listing(untested, quote=False)}.", ""
    if bent := [name for name, p in tests.items() if p < level]:
        shown = _some([f"{name} ({_p(tests[name])})" for name in bent])
        written = bent[0] if bent[0].isidentifier() else f"`{bent[0]}`"
        yield (
            "caution",
            f"The log-odds are not linear: a spline fits better than a straight line in {shown}.",
            f"Model the curve, as with cr({written}, df=3), and look at plot.effect().",
        )


def _wald_and_profile(fit: Fit) -> Found:
    fit.need_likelihood("A profile interval")
    dataset, estimate = fit.need_data("check()"), fit.estimate
    # The likelihood is least like a parabola where the log-odds are least certain.
    spread = (
        standard_errors(fit)
        * dataset.extent.sum(axis=0)[estimate.family.columns(dataset.extent.shape[1])]
    )
    plain = np.array(meanings(fit)) != CURVE
    # A limit moves by at most about a third of that spread, in half-widths.
    borderline = np.abs(np.abs(estimate.values / standard_errors(fit)) - 1.96) < spread
    doubtful = (spread > LIMIT_SHIFT) | borderline
    candidates = np.flatnonzero(doubtful & fit.layout.slopes & plain)
    if not len(candidates):
        return
    if dataset.local is None or not _affordable(fit):
        raise NotDefinedError("Profiling would be slow. Use conf_int(method='profile').")
    among = candidates[np.argsort(-spread[candidates])][: np.clip(_affordable(fit) // 10, FEW, 30)]
    wald, profile = (
        infer_parameters(fit, method=method, among=among, tests=False)[
            ["conf_low", "conf_high"]
        ].to_numpy()
        for method in ("wald", "profile")
    )
    cases = []
    for k, first, second in zip(among, wald, profile, strict=True):
        shifted = np.abs(first - second).max() > LIMIT_SHIFT * np.ptp(first) / 2
        if shifted or (first * second < 0).any():
            with np.errstate(over="ignore"):
                one, other = ("{:.4g} to {:.4g}".format(*np.exp(v)) for v in (first, second))
            cases.append(f"{fit.layout.parameters[k].label} {one} against {other}")
    if cases:
        yield (
            "caution",
            f"Wald and profile 95% intervals of an odds ratio disagree: {_some(cases)}.",
            'Report the profile intervals: table(method="profile").',
        )


def _proportional_odds(fit: Fit) -> Found:
    cuts = sum(parameter.role == "cutpoint" for parameter in fit.layout.parameters)
    if cuts < 2 or not statistics.model_df(fit):
        return
    if len(fit.layout.terms) > 10 * _affordable(fit):
        raise NotDefinedError("The refits would be slow. Use proportional_odds_test().")
    tests = proportional_odds_test(fit)["p_value"].iloc[1:]
    if len(failed := tests[tests < FALSE_ALARM / len(tests)]):
        shown = _some([f"{term} ({_p(p)})" for term, p in failed.items()])
        yield (
            "caution",
            f"The odds ratio differs between cutpoints for {shown}.",
            "Read it as an average over the cutpoints, or use mnlogit().",
        )


def _rows_lost(fit: Fit) -> Found:
    dataset = fit.need_data("check()")
    exclusions = dataset.exclusions
    lost, used = exclusions.lost, exclusions.given - exclusions.count
    if lost > SHARE_LOST * (lost + used):
        gaps = sorted(exclusions.lacking.items(), key=lambda item: -item[1])
        yield (
            "caution",
            f"{lost:,} of {lost + used:,} {exclusions.unit}s ({lost / (lost + used):.0%}) were "
            "left out for missing values: "
            f"{_some([f'{name} {count:,}' for name, count in gaps if count])}.",
            "Compare those rows with the rest, and consider multiple imputation or doing without "
            "the least complete variable.",
        )


_CHECKS: dict[str, Callable[[Fit], Found]] = {
    "convergence": _convergence,
    "separation": _separation,
    "aliasing": _design,
    "few clusters": _clusters,
    "sparse cells": _sparse_cells,
    "events per parameter": _events,
    "rows lost": _rows_lost,
}
# These start from the optimum.
_AT_OPTIMUM: dict[str, Callable[[Fit], Found]] = {
    "near-separation": _near_separation,
    "collinearity": _collinearity,
    "influential rows": _influential,
    "non-linearity": _non_linearity,
    "Wald and profile": _wald_and_profile,
    "proportional odds": _proportional_odds,
}


def _applies(fit: Fit, name: str) -> bool:
    if name == "proportional odds":
        return any(parameter.role == "cutpoint" for parameter in fit.layout.parameters)
    if name in ("Wald and profile", "near-separation") and fit.options.method == "firth":
        return False
    if name == "Wald and profile":
        return fit.covariance is None or fit.covariance.kind == "model"
    return name != "few clusters" or fit.need_data("check()").sampling is not None


def run_checks(fit: Fit) -> list[Finding]:
    """Return an entry for each check that applies, the gravest first."""
    fit.need_data("check()")
    findings = []
    for name, check in (_CHECKS | _AT_OPTIMUM).items():
        if not _applies(fit, name):
            continue
        try:
            if name in _AT_OPTIMUM and not fit.estimate.converged:
                raise NotDefinedError("The fit did not converge.")
            found = [Finding(name, *one) for one in check(fit)]
        except NotDefinedError as reason:
            found = [Finding(name, "skipped", str(reason))]
        findings += found or [Finding(name, "ok", "")]
    order = ["problem", "caution", "skipped", "ok"]
    return sorted(findings, key=lambda finding: order.index(finding.status))
