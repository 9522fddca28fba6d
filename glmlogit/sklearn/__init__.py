"""A scikit-learn estimator. It needs the `sklearn` extra."""

from glmlogit.errors import require

require("sklearn", "sklearn")

from glmlogit.sklearn.classifier import LogitClassifier  # noqa: E402

__all__ = ["LogitClassifier"]
