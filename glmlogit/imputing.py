"""`impute()`, and how a model reads data that are imputed or are to be."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Unpack, cast

import numpy as np

from glmlogit.conflicts import FRACTIONS, TRIALS, refuse_conflicts
from glmlogit.data.columns import Column
from glmlogit.data.completed import is_completed
from glmlogit.data.dataset import Dataset
from glmlogit.data.design.outcomes import (
    BinaryOutcome,
    MatchedOutcome,
    MultinomialOutcome,
    Outcome,
)
from glmlogit.data.design.schema import Schema
from glmlogit.data.loading import read_dataset
from glmlogit.data.reading.frames import Frame, collected
from glmlogit.data.roles import design_roles
from glmlogit.data.specification import Specification
from glmlogit.errors import DataError, OptionError, check_choice, described, listing
from glmlogit.estimands.values import as_list
from glmlogit.families.links import LINKS
from glmlogit.formula.random import split_random
from glmlogit.imputation.datasets import (
    RunImputer,
    incomplete_rows,
    read_and_impute,
    read_imputations,
    request_of,
)
from glmlogit.imputation.run import run_imputation
from glmlogit.options import Options, binary_outcome, fractional_outcome, ordinal_outcome, specify
from glmlogit.report.names import Names
from glmlogit.results.imputations import Imputations
from glmlogit.results.options import check_options
from glmlogit.signatures import listing_options

MOST_IMPUTATIONS = 1000
# With no option to say what its model is, an outcome of more numbers than this may be counts.
MOST_NUMBERED_CLASSES = 10
# The options that choose each model, beyond those of logit() and glm().
_OWN_OPTIONS = {
    "mnlogit": {"baseline"},
    "ologit": {"order", "nominal", "offset"},
    "clogit": {"groups", "event", "offset"},
    "glm": {"link", "event", "trials", "offset", "correlation", "time", "fractional"},
}
# These are off unless they have a true value.
_SWITCHES = ("nominal", "fractional")
# These options of `impute` serve any model of its frames.
_WORDS = ("labels", "levels", "unit")


class ImputeOptions(Options, total=False):
    """Every option that some model takes, so that one dict serves both."""

    link: str
    event: Any
    trials: str | None
    offset: str | None
    correlation: str | None
    time: str | None
    groups: str | None
    order: Sequence[Any] | None
    nominal: str | Sequence[str]
    baseline: Any
    fractional: bool


@listing_options(ImputeOptions)
def impute(
    data: Any,
    formula: str,
    m: int = 20,
    seed: int | None = 0,
    *,
    auxiliary: str | Sequence[str] = (),
    cycles: int | None = None,
    **options: Unpack[ImputeOptions],
) -> Imputations:
    """Fill in the missing values of a model's variables by multiple imputation.

    The imputations are compatible with the model that you will fit. Each missing value is drawn
    from a regression on the other predictors, weighted by the likelihood of that model. Passing
    `missing="impute"` to a model does the same, with the default settings.

    Parameters
    ----------
    data : DataFrame
        A pandas, polars or pyarrow table. It is never changed.
    formula : str
        The formula of the largest model that you will fit. A model with further terms imputes
        again.
    m : int
        The number of imputations.
    seed : int or None
        The random seed. The same seed gives the same imputations, and None gives new ones each
        time.
    auxiliary : list of str
        Columns outside the formula that help to predict the missing values, or whether they are
        missing. Their own missing values are imputed too.
    cycles : int, optional
        The number of passes through the variables for each imputation. The default is 10, or more
        if most of a variable's values are missing.
    **options
        The options of the model that you will fit, as explained in `logit` and `glm`. Pass `groups`
        for `clogit`, `order` or `nominal` for `ologit`, and `baseline` for `mnlogit`. A model that
        is fitted to the result uses the same labels, weights, clusters, strata and subset, unless
        it sets its own.

    Returns
    -------
    Imputations
        Copies of the frame, with the same dtypes and index, that differ only in the imputed values.
        With `freq_weights`, a row with a missing value is repeated once for each person that it
        counts.

    Examples
    --------
    >>> from glmlogit import impute
    >>> cohort, formula = example_data("nhefs"), "death ~ age + sbp"
    >>> logit(formula, impute(cohort, formula, m=5)).fit().nobs
    1629
    """
    if options.keys() & {"propensity", "target"}:
        raise OptionError(
            "impute() takes no propensity=, because the propensity model is fitted afterwards. "
            "Give impute() a formula with the outcome, the exposure and the confounders, and pass "
            "propensity= to the model."
        )
    check_options("impute()", options, ImputeOptions)
    _check_count("m", m, 2)
    _check_count("cycles", 1 if cycles is None else cycles, 1)
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise OptionError(
            f"seed= must be a whole number of at least 0, or None, not {described(seed)}."
        )
    if isinstance(data, str):
        raise OptionError("The data come first, and then the formula: impute(data, formula).")
    specification, frame = _specification(formula, options), Frame(collected(data))
    entropy = cast(int, np.random.SeedSequence(seed).entropy)
    request = request_of(
        specification, frame, None, m=int(m), seed=entropy, cycles=cycles and int(cycles)
    )
    request = request.with_auxiliary(as_list(auxiliary))
    rows = incomplete_rows(frame, request, specification.drop_missing)
    used = [*request.formula.columns, *request.auxiliary]
    if not rows.gaps:
        raise DataError(
            f"Nothing is missing in {listing(used)}, so there is nothing to impute. Fit the frame "
            "as it is."
        )
    names = Names.of_frame(data, options, used, frame.names)
    return Imputations(run_imputation(frame, rows, request, dict(options)), names)


def _check_count(name: str, value: Any, least: int) -> None:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and least <= value <= MOST_IMPUTATIONS):
        raise OptionError(
            f"{name}= must be a whole number from {least} to {MOST_IMPUTATIONS:,}, "
            f"not {described(value)}."
        )


def _specification(formula: str, options: Mapping[str, Any]) -> Specification:
    """Find the model that some options belong to, and specify it."""
    shared = {name: options[name] for name in options if name in Options.__annotations__}
    own = {name: v for name, v in options.items() if name not in shared and v is not None}
    own = {name: value for name, value in own.items() if name not in _SWITCHES or value}
    if not any(own.keys() <= names for names in _OWN_OPTIONS.values()):
        raise OptionError(
            f"The options {listing([f'{n}=' for n in own], quote=False)} belong to different "
            "models. Pass only those of the model that you will fit."
        )
    roles = {role: own.get(role) for role in ("trials", "offset", "groups", "time")}
    return specify(formula, _outcome(own), shared, own.get("correlation"), True, None, **roles)


def _outcome(own: Mapping[str, Any]) -> Callable[[str, Column], Outcome]:
    if "groups" in own:
        return partial(MatchedOutcome.learn, event=own.get("event"), trials=None)
    if "baseline" in own:
        return partial(MultinomialOutcome.learn, baseline=own["baseline"])
    if own.keys() & {"order", "nominal"}:
        return ordinal_outcome(own.get("order"), own.get("nominal", ()))
    if own.keys() <= {"offset"}:
        return cast(Callable[[str, Column], Outcome], partial(_any_outcome, bool(own)))
    check_choice("link", link := own.get("link", "logit"), LINKS)
    if "fractional" in own:
        refuse_conflicts({FRACTIONS: True, TRIALS: own.get("trials")})
        return partial(fractional_outcome, own.get("event"), LINKS[link])
    return partial(binary_outcome, own.get("event"), own.get("trials"), LINKS[link])


def _any_outcome(has_offset: bool, name: str, column: Column) -> Outcome | None:
    """Take the most general model of an outcome about which no option says anything."""
    levels = column.labelled().levels or ()
    if has_offset:
        learn = ordinal_outcome(None, ()) if len(levels) > 2 else _outcome({"link": "logit"})
        return learn(name, column)
    if len(levels) == 2:
        return BinaryOutcome(name, levels)
    if column.levels is None and len(levels) > MOST_NUMBERED_CLASSES:
        return None
    return MultinomialOutcome.learn(name, column, None)


def with_handed_on(formula: str, data: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add to a model's options the labels and any reference levels that `impute` was given."""
    if not isinstance(data, Imputations):
        return options
    earlier, names = data._run.options, list(_WORDS)
    if formula == data._run.request.formula.text:
        names.append("reference")
    return {name: earlier[name] for name in names if name in earlier} | dict(options)


def handed_correlation(formula: str, data: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the `correlation` and `time` that `impute` was given, if they apply to a model.

    They do if it has the same outcome, clusters and weights.
    """
    if not (isinstance(data, Imputations) and isinstance(formula, str)):
        return {}
    earlier = data._run.request.roles
    outcomes = {
        "".join(one.split("~")[0].split()) for one in (formula, data._run.request.formula.text)
    }
    is_same = len(outcomes) == 1 and design_roles(options, earlier).is_drawn_like(earlier)
    if not is_same or earlier.has_random or not earlier.dependence or split_random(formula)[1]:
        return {}
    return {"correlation": earlier.dependence, "time": earlier.time}


def read_for_model(
    specification: Specification, data: Any, missing: str | None, confounders: Schema | None
) -> Dataset:
    """Read a model's data, imputing them if it asks for that or needs more than they knew.

    The imputations must also allow for the `confounders` of any propensity model.
    """
    if isinstance(data, Imputations):
        return read_imputations(RunImputer(specification, confounders, data._run.snapshot()))
    if missing != "impute":
        return read_dataset(specification, data)
    if is_completed(data):
        raise OptionError("A list of frames is imputed already. Drop missing='impute'.")
    return read_and_impute(specification, confounders, Frame(collected(data)))
