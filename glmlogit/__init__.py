"""Logistic regression from formula to paper, with separation decided exactly."""

from glmlogit._version import __version__
from glmlogit.errors import (
    ConvergenceWarning,
    DataError,
    DesignWarning,
    FormulaError,
    GlmlogitError,
    GlmlogitWarning,
    InferenceWarning,
    MissingExtraError,
    NotDefinedError,
    OptionError,
    SeparationWarning,
)
from glmlogit.models import Model, clogit, logit, mnlogit, ologit
from glmlogit.results.kinds import ConditionalResult, LogitResult, MultinomialResult, OrdinalResult
from glmlogit.results.publication import Result

__all__ = [
    "ConditionalResult",
    "ConvergenceWarning",
    "DataError",
    "DesignWarning",
    "FormulaError",
    "GlmlogitError",
    "GlmlogitWarning",
    "InferenceWarning",
    "LogitResult",
    "MissingExtraError",
    "Model",
    "MultinomialResult",
    "NotDefinedError",
    "OptionError",
    "OrdinalResult",
    "Result",
    "SeparationWarning",
    "__version__",
    "clogit",
    "logit",
    "mnlogit",
    "ologit",
]
