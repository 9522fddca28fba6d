"""The features that cannot be combined, and why. The manual prints the same table."""

from collections.abc import Mapping
from typing import NamedTuple

from glmlogit.errors import GlmlogitError, NotDefinedError, OptionError

RANDOM, GEE, NOMINAL = "a random term", "correlation=", "nominal="
SURVEY, FREQUENCIES, CLUSTERS = "a survey's design", "freq_weights=", "cluster="
FIRTH, PENALTY, IMPUTED = "Firth's method", "a penalty", "imputed data"
OTHER_LINK = "a link other than the logit"


class Conflict(NamedTuple):
    """A feature, the `others` that it cannot go with, and the reason and the way on."""

    feature: str
    others: tuple[str, ...]
    reason: str
    error: type[GlmlogitError] = NotDefinedError


CONFLICTS = (
    Conflict(
        SURVEY,
        (RANDOM, GEE),
        "They would need a weight for each stage of sampling. Drop them: cluster= and "
        "sampling_weights= already allow for the groups.",
        OptionError,
    ),
    Conflict(
        RANDOM,
        (CLUSTERS, GEE),
        "A random term already allows for its groups. Drop it, or drop cluster= and correlation=.",
        OptionError,
    ),
    Conflict(
        GEE,
        (FREQUENCIES,),
        "The weights could mean repeated rows or repeated clusters. Repeat the rows first, and "
        "give each cluster an id of its own.",
        OptionError,
    ),
    Conflict(
        FIRTH,
        (NOMINAL,),
        "Jeffreys' penalty is infinite where two curves touch, so the estimate does not exist. Use "
        "ologit() without nominal terms, or mnlogit().",
    ),
    Conflict(FIRTH, (RANDOM, GEE), "That fit is not offered. Use cluster= alone."),
    Conflict(
        PENALTY,
        (IMPUTED,),
        "Penalised estimates have no variance, so they cannot be pooled. Use fit(method='firth'), "
        "or penalise one imputation alone.",
    ),
    Conflict(PENALTY, (RANDOM, GEE, NOMINAL, OTHER_LINK), "That fit is not offered. Use fit()."),
)


def refuse_conflicts(features: Mapping[str, object]) -> None:
    """Refuse the first pair that cannot be combined, among the features whose value is true."""
    for feature, others, reason, error in CONFLICTS:
        for other in others if features.get(feature) else ():
            if features.get(other):
                raise error(f"There is no fit of {feature} together with {other}. {reason}")
