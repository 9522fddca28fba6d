"""A methods paragraph that says what one fit really did."""

import platform
from collections.abc import Iterator

import numpy as np

from glmlogit._version import __version__
from glmlogit.data.design.factors import Factor
from glmlogit.errors import check_choice, check_fraction, counted
from glmlogit.inference.fitted import Fit
from glmlogit.inference.predictors import Predictor, find_predictors
from glmlogit.report import footnotes
from glmlogit.report.footnotes import named
from glmlogit.report.grid import printable
from glmlogit.report.names import Names

# A source is listed when the paragraph cites it.
REFERENCES = {
    "Albert and Anderson, 1984": "Albert A, Anderson JA (1984). On the existence of maximum "
    "likelihood estimates in logistic regression models. Biometrika 71, 1–10.",
    "Binder, 1983": "Binder DA (1983). On the variances of asymptotically normal estimators from "
    "complex surveys. International Statistical Review 51, 279–292.",
    "Breslow and Day, 1980": "Breslow NE, Day NE (1980). Statistical Methods in Cancer Research, "
    "Volume 1: The Analysis of Case-Control Studies. IARC.",
    "Firth, 1993": "Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika "
    "80, 27–38.",
    "Heinze and Schemper, 2002": "Heinze G, Schemper M (2002). A solution to the problem of "
    "separation in logistic regression. Statistics in Medicine 21, 2409–2419.",
    "Liang and Zeger, 1986": "Liang KY, Zeger SL (1986). Longitudinal data analysis using "
    "generalized linear models. Biometrika 73, 13–22.",
    "McCullagh, 1980": "McCullagh P (1980). Regression models for ordinal data. Journal of the "
    "Royal Statistical Society, Series B 42, 109–142.",
    "Puhr et al., 2017": "Puhr R, Heinze G, Nold M, Lusa L, Geroldinger A (2017). Firth's logistic "
    "regression with rare events: accurate effect estimates and predictions? Statistics in "
    "Medicine 36, 2302–2317.",
    "White, 1982": "White H (1982). Maximum likelihood estimation of misspecified models. "
    "Econometrica 50, 1–25.",
}
_SOURCES = {"ologit": " (McCullagh, 1980)", "clogit": " (Breslow and Day, 1980)"}
_CURVES = {
    "cr": "a natural cubic spline",
    "cs": "a natural cubic spline",
    "cc": "a cyclic cubic spline",
    "bs": "a B-spline",
    "poly": "a polynomial",
}


def _model(fit: Fit, names: Names) -> Iterator[str]:
    outcome, roles, options = (
        names.outcome(fit.recipe.outcome),
        fit.recipe.roles,
        fit.options,
    )
    how = "weighted pseudo-likelihood" if roles.is_survey else "maximum likelihood"
    if options.method == "firth":
        how = "Firth's penalised likelihood (Firth, 1993; Heinze and Schemper, 2002)"
        how += ", with the intercept then corrected (FLIC; Puhr et al., 2017)" * options.flic
    if fit.covariance is None:
        how = "penalised likelihood"
    title = outcome.title.lower().replace(" (proportional odds)", " with proportional odds")
    yield (
        f"We modelled the odds of {outcome.odds_of()} by {title}"
        f"{_SOURCES.get(outcome.model, '')}, fitted by {how}."
    )
    if fit.penalty_note:
        yield printable(fit.penalty_note)
    if roles.groups:
        yield f"Sets were matched by {names.column(roles.groups)}, and the likelihood was exact."


def _form(factor: Factor) -> str:
    function = (factor.expression.code or "").partition("(")[0]
    if function in _CURVES:
        size = len(factor.fields or [0])
        return f"{_CURVES[function]} with {counted(size, 'degree')} of freedom"
    text = factor.name[2:-1] if function == "I" else factor.name
    return printable(text) if factor.expression.code else "linear"


def _predictor(fit: Fit, names: Names, predictor: Predictor) -> str:
    if predictor.levels:
        form = f"reference: {names.level(predictor, predictor.reference)}"
    elif predictor.linear:
        form = "linear"
    else:
        own = (f.name for term in predictor.terms for f in term if predictor.name in f.columns)
        form = named([_form(fit.recipe.schema.factors[name]) for name in dict.fromkeys(own)])
        form = f"as {form}"
    return f"{names.variable(predictor)} ({form})"


def _terms(fit: Fit, names: Names) -> Iterator[str]:
    predictors, schema = find_predictors(fit), fit.recipe.schema
    kept = [p for p in predictors.each if p.levels is None or len(p.levels) > 1]
    items = [_predictor(fit, names, predictor) for predictor in kept]
    yield f"The model included {named(items) or 'no predictors'}."
    crossed = {frozenset(among): among for t, among in predictors.of_term.items() if len(t) > 1}
    if items := [" × ".join(map(names.variable, a)) for a in crossed.values() if len(a) > 1]:
        yield f"It also had the interaction{'s' * (len(items) > 1)} {named(items)}."
    if not schema.absorbs_constant:
        yield "It had no intercept."
    if offset := fit.recipe.roles.offset:
        yield f"It had {names.column(offset)} as an offset."
    yield from footnotes.dropped_notes(fit, names)
    if len(aliased := np.flatnonzero(fit.estimate.coordinates.aliased)):
        lost = dict.fromkeys(names.parameter(fit.layout.parameters[k]) for k in aliased)
        yield f"Because of collinearity or empty cells, {named([*lost])} could not be estimated."


def _sample(fit: Fit, names: Names) -> Iterator[str]:
    roles, dataset = fit.recipe.roles, fit.dataset
    if dataset is not None:
        complete = "complete-case " * any(dataset.exclusions.missing.values())
        yield f"The {complete}analysis used {footnotes.sample_text(dataset, names)}."
        yield footnotes.exclusions_text(dataset, names)
    if roles.freq_weights:
        yield f"Rows were repeated by the frequency weight {names.column(roles.freq_weights)}."
    if roles.subset:
        yield f"The analysis was restricted to the subset {names.column(roles.subset)}."
    if roles.sampling_weights:
        yield f"Observations had the sampling weight {names.column(roles.sampling_weights)}."


def _separation(fit: Fit, names: Names) -> Iterator[str]:
    kind, estimate, source = (
        footnotes.separation_kind(fit),
        fit.estimate,
        "Albert and Anderson, 1984",
    )
    if not estimate.converged:
        yield "The fit did not converge, so its estimates must not be reported."
    if kind == "none":
        yield f"An exact check found no separation ({source})."
    elif kind == "undecided":
        yield f"Whether the data are separated ({source}) could not be decided."
    elif kind or estimate.cone is not None:
        lost = ~np.isfinite(estimate.values) & ~estimate.coordinates.aliased & fit.layout.slopes
        items = [
            *dict.fromkeys(names.parameter(fit.layout.parameters[k]) for k in lost.nonzero()[0])
        ]
        effect = f"there is no finite estimate for {named(items)}"
        effect = effect if items else "finite maximum-likelihood estimates do not exist"
        yield f"The data showed {f'{kind} ' if kind else ''}separation ({source}), so {effect}."


def _errors(fit: Fit, names: Names) -> Iterator[str]:
    covariance, roles = fit.need_covariance("A standard error"), fit.recipe.roles
    sampling = fit.dataset.sampling if fit.dataset else None
    clusters = f"{sampling.units:,} clusters" if sampling else "clusters"
    clusters += f" of {names.column(roles.cluster or '')}"
    if covariance.kind == "survey":
        design = [f"strata of {names.column(roles.strata or '')}"] * bool(roles.strata)
        design += [clusters] * bool(roles.cluster)
        yield (
            "Standard errors were design-based, by Taylor linearisation (Binder, 1983)"
            f"{f', allowing for {named(design)}' * bool(design)}, with "
            f"{np.nan_to_num(covariance.df):,.0f} degrees of freedom."
        )
    elif covariance.kind == "cluster":
        yield f"Standard errors were cluster-robust (Liang and Zeger, 1986), with {clusters}."
    elif covariance.kind != "model":
        yield f"Standard errors were robust sandwich estimates ({covariance.kind}; White, 1982)."


def _inference(fit: Fit, alpha: float, method: str | None, crude: bool) -> Iterator[str]:
    firth, level = fit.options.method == "firth", f"{100 * (1 - alpha):g}%"
    penalised, likelihood = "penalised " * firth, fit.has_likelihood and method != "wald"
    kinds = "crude and adjusted " * crude
    if (likelihood or (fit.saved_profile is not None and method != "wald")) and (firth or method):
        yield (
            f"We report {kinds}odds ratios with {level} {penalised}profile-likelihood confidence "
            f"intervals and {penalised}likelihood-ratio p-values."
        )
    else:
        yield f"We report {kinds}odds ratios with {level} Wald confidence intervals and p-values."
        if likelihood and np.isinf(fit.estimate.values[fit.layout.slopes]).any():
            yield "Infinite estimates have profile-likelihood limits and likelihood-ratio p-values."
    if crude:
        schema = fit.recipe.schema
        added = ", each with an intercept" * (not schema.absorbs_constant)
        yield f"Crude odds ratios came from separate models on the same rows{added}."
    widths = fit.layout.terms
    if any(
        sum(len(widths.get(t, ())) for t in p.term_names) > 1 for p in find_predictors(fit).each
    ):
        test = f"{penalised}likelihood-ratio" if likelihood else "Wald"
        yield f"Variables with several parameters were tested as a whole by {test} tests."


def methods(
    fit: Fit, names: Names, alpha: float, method: str | None, crude: bool
) -> tuple[str, list[str]]:
    """Return the paragraph, and the sources that it cites."""
    fit = fit.against_baseline()
    check_fraction("alpha", alpha)
    check_choice("method", method, (None, "wald", "profile"))
    if method == "profile" and fit.saved_profile is None:
        fit.need_likelihood("A profile interval")
    sentences = [*_model(fit, names), *_terms(fit, names), *_sample(fit, names)]
    sentences += _separation(fit, names)
    if fit.covariance is None:
        sentences.append("We give no intervals or p-values, which a penalised fit lacks.")
    else:
        sentences += [*_errors(fit, names), *_inference(fit, alpha, method, crude)]
    software = f"glmlogit {__version__} with Python {platform.python_version()}"
    # A saved model may have been fitted by another version.
    use = "Analyses used" if fit.dataset else "The saved model was read by"
    paragraph = " ".join([*sentences, f"{use} {software}."])
    return paragraph, [source for key, source in REFERENCES.items() if key in paragraph]


def methods_text(fit: Fit, names: Names, alpha: float, method: str | None, crude: bool) -> str:
    """Return the paragraph and, after a blank line, its references."""
    paragraph, sources = methods(fit, names, alpha, method, crude)
    return "\n\n".join(filter(None, (paragraph, "\n".join(sources))))
