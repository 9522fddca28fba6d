"""What a reader must know about an estimate. Each value is the note that tables show."""

from enum import StrEnum

NOT_CONVERGED = "not converged"
# How an output says that it departs from DeLong's interval, or from a design's own variance.
NEWCOMBE = "Newcombe's score interval"
BIAS_REDUCED = "bias-reduced (CR2) errors"
IN_SAMPLE = "in-sample"


# Beyond this many infinite estimates, a summary that has no limits for them only counts them.
MANY_INFINITE = 20


class Status(StrEnum):
    """How separation, aliasing or the formula bears on a quantity."""

    FINITE = ""
    INFINITE = "infinite"
    UNDETERMINED = "not determined"
    AT_LIMIT = "rests on separated rows, so it has no interval"
    CAPPED = "rests on a risk above 1 that is taken as 1, so it has no interval"
    CERTAIN = "at the edge of the range of a risk, so it has no interval"
    NOT_ESTIMABLE = "not estimable: depends on an aliased column"
    ALIASED = "aliased"
    ABSORBS = "includes an aliased column"
    REFERENCE = "reference"
    FIXED = "1 by the formula"
    UNSELECTED = "not selected"
    UNDEFINED = "not defined for this model"


# A quantity with one of these has no value, not even an infinite one.
WITHOUT_ESTIMATE = frozenset([Status.UNDETERMINED, Status.NOT_ESTIMABLE, Status.ALIASED])


class Meaning(StrEnum):
    """Why the exponential of a coefficient is no plain odds ratio."""

    PLAIN = ""
    INTERACTION = "interaction; see contrast()"
    CONDITIONAL = "where its modifiers are 0 or at reference; see contrast()"
    CURVE = "one part of a curve or coding; see contrast()"
    TRANSFORMED = "per unit of the transformed value; see contrast()"
    ODDS = "odds, not an odds ratio; see contrast()"
    MATCHED = "removed by matching"
