"""The options of a table of effects, which tables, comparisons, figures and reports share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeAlias, TypedDict

from glmlogit.data.labels import Labels, Levels
from glmlogit.errors import OptionError
from glmlogit.estimands.predictors import find_predictors
from glmlogit.estimands.sections import share_out
from glmlogit.estimands.values import as_list, refuse_named_codes
from glmlogit.estimators.fit import Fit
from glmlogit.hints import refuse_options
from glmlogit.inference.effects import Request
from glmlogit.inference.trends import trend_scores
from glmlogit.report.cells import Style
from glmlogit.report.names import Names, as_dict

Units: TypeAlias = Mapping[str, float | str] | None
At: TypeAlias = Mapping[str, Any] | None


class EffectOptions(TypedDict, total=False):
    """Those that apply to any table or figure of effects. `Result.table` explains them."""

    scale: str | None
    labels: Labels
    levels: Levels
    units: Units
    at: At
    alpha: float
    method: str | None
    digits: int
    p_digits: int
    interval: str
    stars: bool | Sequence[float]
    counts: str | None


class TableOptions(EffectOptions, total=False):
    """Those that apply where there are several variables to choose from."""

    keep: str | Sequence[str] | None
    trend: str | Sequence[str] | None


def check_options(purpose: str, options: Mapping[str, Any], known: type) -> None:
    """Refuse an option that is not one of a TypedDict's."""
    refuse_options(purpose, options, known.__annotations__)


def style_of(options: Mapping[str, Any]) -> Style:
    """Return how the numbers are to be written."""
    return Style(
        **{field.name: options[field.name] for field in fields(Style) if field.name in options}
    )


def names_for(fits: Sequence[Fit], labels: Labels, levels: Levels) -> Names:
    """Check a user's labels against some fits, and fill in those that the models were given."""
    known = {name for fit in fits for name in fit.recipe.names}
    headers = {name for fit in fits if fit.dataset for name in fit.dataset.headers}
    names = Names.checked(labels, levels, known, headers).over(
        *(fit.recipe.wording for fit in fits)
    )
    for fit in fits if names.levels else ():
        refuse_named_codes(fit, names.levels)
    return names


def request_of(fit: Fit, names: Names, options: Mapping[str, Any], **own: Any) -> Request:
    """Return what the options ask of one fit."""
    predictors, keep, trend = find_predictors(fit.against_baseline()), options.get("keep"), {}
    kept = None if keep is None else predictors.listed("keep", keep)
    for predictor in predictors.listed("trend", options.get("trend") or ()):
        if kept is not None and predictor not in kept:
            raise OptionError(
                f"trend= names {predictor.name!r}, which the table leaves out. Add it to keep=."
            )
        trend[predictor] = trend_scores(fit, predictor, names.order_of(predictor))
    units, at = (as_dict(name, options.get(name)) for name in ("units", "at"))
    asked = options.get("alpha", 0.05), options.get("method"), options.get("scale")
    return Request(units, at, *asked, kept, trend, **own)


def shared_out(fits: Sequence[Fit], options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give each of several models the entries of the options that name its own predictors."""
    shares = [dict(options) for _ in fits]
    for option in ("units", "at", "keep", "trend"):
        if (given := options.get(option)) is not None:
            entries = (
                as_dict(option, given)
                if option in ("units", "at")
                else dict.fromkeys(as_list(given))
            )
            for share, own in zip(
                shares, share_out(entries, fits, linear=option == "units"), strict=True
            ):
                share[option] = own
    return shares
