"""The binary model on weakly correlated columns, where scikit-learn's lbfgs needs few steps."""

from functools import partial

import numpy as np
import pandas as pd
from binary import PEERS, gram, ours
from harness import measure, race
from scipy.special import expit


def weak_data(rows, columns):
    """Independent normals, plus half of one that they share."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    linear = values @ random.normal(size=columns) / np.sqrt(columns) - 1
    return pd.DataFrame(values).add_prefix("x").assign(y=random.binomial(1, expit(linear)))


def main():
    for rows, columns in ((200_000, 100), (50_000, 500)):
        data, peers = (
            partial(weak_data, rows, columns),
            {"scikit-learn lbfgs": PEERS["scikit-learn lbfgs"]},
        )
        own = race(f"{rows:,} × {columns}, weakly correlated", data, ours, peers)
        print(f"Ours is {own.seconds / measure(gram, data).seconds:,.1f} × one X.T @ X.")
