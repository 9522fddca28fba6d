"""Estimates and their covariance as JSON."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from glmlogit.blocks.matrix import Array, Recombination
from glmlogit.data.bounds import Bounds
from glmlogit.data.design.schema import Schema
from glmlogit.data.recipe import Recipe
from glmlogit.engine.basis import Basis
from glmlogit.engine.estimate import Coordinates, Estimate
from glmlogit.engine.linalg import dense
from glmlogit.engine.rank import ROUNDS, Rank
from glmlogit.errors import NotDefinedError
from glmlogit.estimands.coefficients import coefficients
from glmlogit.estimators.elastic_net import NO_VARIANCE, ElasticNet
from glmlogit.estimators.firth import FirthLikelihood
from glmlogit.estimators.fit import Estimator, Fit, no_rows
from glmlogit.estimators.fixed import Fixed
from glmlogit.estimators.gee import FirthEquations, GeneralisedEquations
from glmlogit.estimators.likelihood import MaximumLikelihood
from glmlogit.estimators.mixed import INTEGRATIONS, FirthRandomEffects, RandomEffects
from glmlogit.estimators.penalized.exempt import plain_coordinates
from glmlogit.estimators.penalized.penalty import Penalty
from glmlogit.estimators.pooling import Pooling
from glmlogit.families.correlated import CORRELATIONS
from glmlogit.inference.tabulation import tabulate
from glmlogit.records.description import Method
from glmlogit.records.section import Section, expect, with_gaps
from glmlogit.records.steps import PENALTY, UPDATED, Stage, Step, facts_under
from glmlogit.storage.dependence import read_family, read_groups
from glmlogit.storage.saved_fit import SavedFit, SavedProfiles
from glmlogit.variance.choice import COV_TYPES, VARIANCES, read_variance
from glmlogit.variance.model import Variance
from glmlogit.variance.pooled import Pooled

# The covariance then takes about 200 MB as text.
MAX_COVARIED = 3_000
# The methods that go with each kind of dependence.
_METHODS: dict[Any, tuple[str, ...]] = {
    None: ("ml", "firth", "penalized", "fixed"),
    "random": ("mixed", "firth_mixed"),
} | dict.fromkeys(CORRELATIONS, ("gee", "firth_gee"))
_ORIGIN = dict.fromkeys(("name", "sources", "detail", "detail_source", "without_errors"), str) | {
    "is_fitted": bool
}
_PROFILE = ("statistic", "p_value", "conf_low", "conf_high")


def write_estimates(fit: Fit) -> dict[str, Any]:
    """Describe a finite fit."""
    estimate = fit.estimate
    estimator = fit.estimator.inner if isinstance(fit.estimator, Pooling) else fit.estimator
    if fit.variance and len(fit.layout) > MAX_COVARIED:
        raise NotDefinedError(
            f"A model file holds the covariance of at most {MAX_COVARIED:,} parameters, and this "
            f"fit has {len(fit.layout):,}. Use fewer terms, or save a fit from fit_regularized(), "
            "which has no covariance."
        )
    penalty, updates = " ".join(facts_under(PENALTY, fit.steps)), facts_under(UPDATED, fit.steps)
    method = fit.estimator.method(fit.recipe.roles)
    history = {name: getattr(method, name) for name in _ORIGIN} | {"updates": updates}
    entries: dict[str, Any] = {
        "fit": {
            "method": estimator.key,
            "cov_type": getattr(estimator, "cov_type", None),
            "flic": bool(getattr(estimator, "flic", False)),
            "penalty": penalty,
            "loglik": float(estimate.loglik),
        },
        "history": history if estimator.key == Fixed.key else None,
        "bounds": {name: list(own) for name, own in fit.bounds.items()},
        **_write_values(fit),
        "profile": _write_profile(fit) if method.interval == "profile" else None,
    }
    if isinstance(estimator, RandomEffects):
        entries["fit"]["integration"] = estimator.integration
    if fit.provenance != _plain_steps(penalty, updates):
        entries["steps"] = [step._asdict() for step in fit.provenance]
    if fit.predicting is not fit:
        entries["predicting"] = _write_values(fit.predicting)
    return entries


def _write_values(fit: Fit) -> dict[str, Any]:
    estimate = fit.estimate
    return {
        "coefficients": {
            "names": [parameter.label for parameter in fit.layout.parameters],
            "estimates": with_gaps(estimate.values),
            "invisible": dense(estimate.coordinates.invisible).T.tolist(),
        },
        "covariance": _write_covariance(estimate, fit.variance) if fit.variance else None,
    }


def _plain_steps(penalty: str, updates: list[str]) -> tuple[Step, ...]:
    """Return the steps that every version of the format can hold, as one text each."""
    texts = [(PENALTY, penalty), *((UPDATED, text) for text in updates)]
    return tuple(Step.of_estimation(heading, text) for heading, text in texts if text)


def _read_steps(saved: Section) -> tuple[Step, ...]:
    if "steps" not in saved.entries:
        updates = saved.section("history").items("updates", str) if saved.has("history") else []
        return _plain_steps(saved.section("fit").get("penalty", str), updates)
    sections = saved.sections("steps")
    steps = tuple(Step(*(one.get(name, str) for name in Step._fields)) for one in sections)
    saved.check("steps", all(step.stage in get_args(Stage) for step in steps))
    return steps


def _read_bounds(saved: Section, schema: Schema) -> dict[str, Bounds]:
    found = {name: Bounds(*saved.array(name, 3).tolist()) for name in saved.entries}
    for name, (low, high, step) in found.items():
        is_number = name in schema.variables and schema.variables[name].kind == "number"
        saved.check(name, is_number and 0 <= high - low < 100 * step and abs(high) < 1e15 * step)
    return found


def _write_covariance(estimate: Estimate, covariance: Variance) -> dict[str, Any]:
    """Keep working coordinates: in the user's, a prediction's variance can cancel to nothing."""
    basis = estimate.coordinates.basis
    combinations = basis.rank.combinations
    return covariance.saved() | {
        "shift": basis.shift.tolist(),
        "scale": basis.scale.tolist(),
        "stages": [
            {
                "width": stage.width,
                "destinations": stage.destinations.tolist(),
                "mixed": stage.mixed.tolist(),
                "weights": stage.weights.tolist(),
            }
            for stage in basis.rank.stages
        ],
        "combinations": None if combinations is None else combinations.tolist(),
        "aliased": np.flatnonzero(basis.rank.aliased).tolist(),
        "working": estimate.working.tolist(),
    }


def _write_profile(fit: Fit) -> dict[str, Any]:
    """Keep a Firth fit's default inference, which cannot be found again without the rows."""
    table = tabulate(fit, coefficients(fit))
    columns = {name: with_gaps(table[name].to_numpy()) for name in _PROFILE}
    return columns | {"profiled": np.flatnonzero(table["method"] == "profile").tolist()}


def read_estimates(saved: Section, recipe: Recipe) -> Fit:
    """Rebuild a fit without rows, with any corrected intercept from which it predicts."""
    fit = _read_fit(saved, recipe)
    if "predicting" in saved.entries:
        saved.check("predicting", saved.section("fit").get("method", str).startswith("firth"))
        values, about = saved.section("predicting"), saved.section("fit").entries | {"flic": True}
        own = {name: values.section(name).entries for name in ("coefficients", "covariance")}
        corrected = _read_fit(Section(saved.entries | own | {"fit": about}, saved.name), recipe)
        assert isinstance(fit, SavedFit)
        return replace(fit, corrected=corrected)
    return fit


def _read_fit(saved: Section, recipe: Recipe) -> Fit:
    about, named, size = (
        saved.section("fit"),
        saved.section("coefficients"),
        len(recipe.layout),
    )
    labels = [parameter.label for parameter in recipe.layout.parameters]
    named.check("names", named.get("names", list) == labels)
    estimates = named.array("estimates", size, gaps=True)
    method, cov_type = about.get("method", str), about.get("cov_type", str, type(None))
    about.check(
        "method",
        method in _METHODS[recipe.roles.dependence] and cov_type in COV_TYPES,
    )
    saved.check("covariance", saved.has("covariance") == (method not in ("penalized", "fixed")))
    family, covariance, aliased = recipe.outcome.family, None, np.isnan(estimates)
    coordinates, working = (
        plain_coordinates(recipe.outcome.family, recipe.schema.width),
        np.nan_to_num(estimates),
    )
    if saved.has("covariance"):
        expect(size <= MAX_COVARIED, f"a covariance has at most {MAX_COVARIED:,} parameters")
        section = saved.section("covariance")
        basis = _basis(section, recipe.schema.width)
        section.check("stages", basis.width == np.count_nonzero(~basis.rank.aliased))
        family = read_family(saved, recipe, recipe.outcome.family_in(recipe.schema, basis))
        # Before format 4, shared slopes were repeated in the working parameters too.
        if len(section.get("working", list)) != family.size(basis.width):
            family = family.in_full
        coordinates = Coordinates.of(family, basis)
        section.check("aliased", (coordinates.aliased == aliased).all())
        working = section.array("working", family.size(basis.width))
        covariance = read_variance(recipe.roles, section, coordinates)
    invisible = named.array("invisible", int(aliased.sum()), size).T
    coordinates = replace(coordinates, aliased=aliased, invisible=invisible)
    matrix = None if covariance is None else covariance.matrix
    estimate = Estimate(family, coordinates, working, matrix, about.number("loglik"), True)
    _check_agreement(estimate, estimates)
    bounds = _read_bounds(saved.section("bounds"), recipe.schema)
    steps, rows = _read_steps(saved), no_rows("a saved model")
    if method == Fixed.key:
        saved.check("model", recipe.outcome.model == "logit")
        history = saved.section("history")
        origin = Method(**{name: history.get(name, kind) for name, kind in _ORIGIN.items()})
        return Fixed(estimate, origin, steps, bounds).fit_of(recipe, rows)
    kind = covariance.kind if covariance and covariance.kind in VARIANCES else None
    integration = about.get("integration", str) if "integration" in about.entries else "quadrature"
    about.check("integration", integration in INTEGRATIONS)
    estimators: dict[str, Estimator] = {
        "ml": MaximumLikelihood(cov_type),
        "mixed": RandomEffects(cov_type, integration=integration),
        "firth_mixed": FirthRandomEffects(
            cov_type, integration=integration, flic=about.get("flic", bool)
        ),
        "gee": GeneralisedEquations(cov_type),
        "firth_gee": FirthEquations(cov_type, flic=about.get("flic", bool)),
        "firth": FirthLikelihood(cov_type, flic=about.get("flic", bool), settled=kind),
        # The file has the penalty only in words, and a loaded model is never refitted.
        "penalized": ElasticNet(Penalty(0)),
    }
    estimator, profiles = estimators[method], None
    if isinstance(covariance, Pooled) and isinstance(estimator, MaximumLikelihood):
        estimator = Pooling(estimator)
    elif estimator.method(recipe.roles).interval == "profile":
        columns = (saved.section("profile").array(name, size, gaps=True) for name in _PROFILE)
        profiles = SavedProfiles(dense(coordinates.transform), *columns)
    parts = recipe, estimator, estimate, rows, covariance or NO_VARIANCE, profiles
    return SavedFit(*parts, *read_groups(saved, recipe, estimate), steps=steps, given_bounds=bounds)


def _basis(saved: Section, width: int) -> Basis:
    scale, stages, current = saved.array("scale", width), [], width
    saved.check("scale", (scale > 0).all())
    saved.check("stages", len(saved.sections("stages")) <= 2 * ROUNDS)
    for stage in saved.sections("stages"):
        following = stage.whole("width", current + 1)
        destinations = stage.positions("destinations", -1, following, current)
        mixed = stage.positions("mixed", 0, following)
        weights = stage.array("weights", len(mixed), current)
        stages.append(Recombination(destinations, mixed, weights, following))
        current = following
    combinations = saved.array("combinations", width, width) if saved.has("combinations") else None
    aliased = np.isin(np.arange(width), saved.positions("aliased", 0, width))
    rank = Rank(tuple(stages), combinations, aliased)
    # The columns' ranges served only the fit, and would give away the rows' extremes.
    return Basis(saved.array("shift", width), scale, rank, np.ones(current), np.zeros(current))


def _check_agreement(estimate: Estimate, estimates: Array) -> None:
    """Refuse a file whose readable coefficients are not those that it would predict with."""
    rounding = 1e-9 * (abs(estimate.coordinates.transform) @ np.abs(estimate.working))
    agrees = np.abs(estimate.finite - np.nan_to_num(estimates)) <= rounding
    expect(
        agrees.all() and np.isfinite(rounding).all(),
        "the coefficients disagree with their working form",
    )
