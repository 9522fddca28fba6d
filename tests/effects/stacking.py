"""A sandwich of any estimating equations, by numerical derivatives, to hold the package to."""

import numpy as np
from scipy import optimize


def solved(equations, start, weights=1.0, clusters=None):
    """Return the root and its covariance. `equations` gives a column of terms for each row."""

    def total(values):
        return (equations(values) * weights).sum(axis=1)

    root = optimize.root(total, start, tol=1e-12).x
    assert np.abs(total(root)).max() < 1e-6
    slopes = (
        np.array([total(root + h) - total(root - h) for h in 1e-6 * np.eye(len(root))]).T / 2e-6
    )
    influences = np.linalg.solve(slopes, equations(root) * weights)
    if clusters is not None:
        influences = influences @ (clusters[:, None] == np.unique(clusters))
    count = influences.shape[1]
    return root, influences @ influences.T * count / (count - 1)


def error_of(covariance, gradient):
    """The standard error of a combination of the last unknowns."""
    last = covariance[-len(gradient) :, -len(gradient) :]
    return np.sqrt(gradient @ last @ gradient)
