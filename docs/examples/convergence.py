"""Gradient descent beside Newton's method, on two overlapping clouds of points."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from glmlogit import ConvergenceWarning, logit

random = np.random.default_rng(0)
points = np.vstack([random.normal(mean, 1, (100, 2)) for mean in ([-1.5, -1], [1.5, 1])])
blobs = pd.DataFrame(points, columns=["a", "b"]).assign(y=np.repeat([0, 1], 100))
model = logit("y ~ a + b", blobs)

newton = model.fit()
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    descent = model.fit_regularized(
        alpha=0, solver="gd", learning_rate=0.1, max_iter=500, standardize=False
    )
print(pd.DataFrame({"Newton": newton.params, "500 steps of descent": descent.params}).round(3))

figure, ax = plt.subplots(figsize=(4.5, 3), layout="constrained")
for name, result, style in (("Gradient descent", descent, "k-"), ("Newton", newton, "C0o--")):
    excess = (newton.llf - result.history.loglik) / len(blobs)
    ax.loglog(excess[excess > 1e-14], style, label=name, markersize=4)
ax.set(xlabel="Step", ylabel="Mean loss above its minimum")
ax.legend(frameon=False)
figure.savefig("convergence.png", dpi=150)
plt.close(figure)
