"""Two sets of predictions for the same rows, whose AUCs differ by a known amount."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from coverage_grid import covers
from glmlogit import predictions


def paired(random, rows, share, size=1):
    """Both scores are normal with variance 2, and clusters share their outcome and half of that."""
    site = np.arange(rows) // size
    y = site < share * (rows // size)
    noise = random.normal(size=(2, rows // size))[:, site] * 0.5**0.5
    noise += random.normal(size=(2, rows)) * 0.5**0.5 + random.normal(size=rows)
    frame = pd.DataFrame(
        {"y": y, "site": site, "a": expit(1.5 * y + noise[0]), "b": expit(y + noise[1])}
    )
    options = {"cluster": "site"} if size > 1 else {}
    first, second = (predictions(frame, outcome="y", risk=name, **options) for name in "ab")
    found = first.auc_test(second)
    limits = pd.Series({"conf_low": found.conf_low, "conf_high": found.conf_high})
    return {"difference": covers(limits, ndtr(1.5 / 2) - ndtr(1 / 2))}


DESIGNS = {
    "`auc_test`, 300 rows with 90 events": partial(paired, rows=300, share=0.3),
    "`auc_test`, 100 rows with 15 events": partial(paired, rows=100, share=0.15),
    "`auc_test`, 40 clusters of 5": partial(paired, rows=200, share=0.4, size=5),
}
