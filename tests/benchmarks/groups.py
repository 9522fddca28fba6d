"""Random intercepts beside GPBoost, and estimating equations beside statsmodels."""

import time
import tracemalloc
from importlib.util import find_spec

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit
from tabulate import tabulate

from glmlogit import logit

NAMES = [f"x{k}" for k in range(10)]
FORMULA = f"y ~ {' + '.join(NAMES)}"


def patients(rows):
    """Groups of ten in no order, with an SD of 1 between them."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 10)), columns=NAMES)
    site = random.permutation(rows) // 10
    linear = frame.to_numpy() @ np.linspace(-0.5, 0.5, 10) - 1 + random.normal(size=rows)[site]
    return frame.assign(site=site, y=random.binomial(1, expit(linear)))


def mixed(frame):
    return logit(f"{FORMULA} + (1 | site)", frame).fit().bse


def gpboost(frame):
    import gpboost

    model = gpboost.GPModel(group_data=frame.site.to_numpy(), likelihood="bernoulli_logit")
    model.fit(frame.y.to_numpy(), sm.add_constant(frame[NAMES]).to_numpy())
    return model.get_coef(std_err=True)


def equations(frame):
    return logit(FORMULA, frame, cluster="site", correlation="exchangeable").fit().bse


def statsmodels(frame):
    options = {"family": sm.families.Binomial(), "cov_struct": sm.cov_struct.Exchangeable()}
    return sm.GEE.from_formula(FORMULA, "site", frame, **options).fit().bse


def seconds(function, frame):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        function(frame)
        times.append(time.perf_counter() - began)
    return np.median(times)


def main():
    lines, laplace = [], gpboost if find_spec("gpboost") else None
    for ours, peer, rows in [
        (mixed, laplace, 200_000),
        (mixed, laplace, 10**6),
        (equations, statsmodels, 50_000),
    ]:
        frame = patients(rows)
        own, other = seconds(ours, frame), seconds(peer, frame) if peer else np.nan
        tracemalloc.start()
        ours(frame)
        lines.append(
            (ours.__name__, rows, own, other, other / own, tracemalloc.get_traced_memory()[1] / 1e6)
        )
        tracemalloc.stop()
    print(tabulate(lines, ["", "Rows", "glmlogit", "Peer", "Ratio", "Peak MB"], floatfmt=".3g"))
