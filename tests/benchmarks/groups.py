"""Random effects beside GPBoost, glmm and R, and estimating equations beside statsmodels."""

import io
import shutil
import subprocess
import time
import tracemalloc
from importlib.util import find_spec

import formulaic
import numpy as np
import pandas as pd
import statsmodels.api as sm
from imputation import in_r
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


def from_lme4(name):
    script = f"write.csv(lme4::{name}, row.names = FALSE)"
    return pd.read_csv(io.StringIO(subprocess.check_output(["Rscript", "-e", script], text=True)))


def crossed_workloads():
    """Yield a name, a frame, the fixed terms and two groupings. The real data need R's lme4."""
    if shutil.which("Rscript"):
        answers = from_lme4("VerbAgg").assign(y=lambda f: 1 * (f.r2 == "Y"))
        yield "VerbAgg", answers, "Anger + Gender + btype + situ", ("id", "item")
        ratings = from_lme4("InstEval").assign(y=lambda f: 1 * (f.y > 3))
        yield "InstEval", ratings, "service + lectage + studage", ("s", "d")
    random, rows = np.random.default_rng(0), 200_000
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=NAMES[:4])
    subject, item = random.integers(0, 5000, rows), random.integers(0, 200, rows)
    linear = frame @ [0.5, -0.3, 0.2, 0] + random.normal(size=5000)[subject]
    y = random.binomial(1, expit(linear + random.normal(-0.5, 0.5, 200)[item]))
    yield (
        "Simulated",
        frame.assign(subject=subject, item=item, y=y),
        " + ".join(NAMES[:4]),
        ("subject", "item"),
    )


def crossed(frame, fixed, groupings):
    """Return the seconds of each way to fit two crossed intercepts, with standard errors."""
    formula = f"y ~ {fixed} + " + " + ".join(f"(1 | {name})" for name in groupings)
    frame = frame.astype(dict.fromkeys(groupings, str))

    def boosted(frame):
        import gpboost

        groups = frame[list(groupings)].to_numpy()
        model = gpboost.GPModel(group_data=groups, likelihood="bernoulli_logit")
        model.fit(frame.y.to_numpy(), formulaic.model_matrix(fixed, frame).to_numpy())
        return model.get_coef(std_err=True)

    def in_rust(frame):
        import glmm

        return glmm.fit(frame, formula, family="binomial")

    found = {
        "nodes=1": seconds(lambda frame: logit(formula, frame).fit(nodes=1).bse, frame),
        "Default": seconds(lambda frame: logit(formula, frame).fit().bse, frame),
        "GPBoost": seconds(boosted, frame) if find_spec("gpboost") else np.nan,
        "glmm": seconds(in_rust, frame) if find_spec("glmm") else np.nan,
    }
    # On the larger data, R takes many minutes.
    if shutil.which("Rscript") and len(frame) < 10_000:
        for fitter in ("glmmTMB::glmmTMB", "lme4::glmer"):
            call = f"{fitter}({formula}, data, family = binomial)"
            script = f"\nfit <- {fitter}\ncat(system.time({call})[['elapsed']])"
            found[fitter.split("::")[0]] = float(in_r(script, frame))
    return found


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
        if times[-1] > 5:
            break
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
    lines = [{"": name} | crossed(*workload) for name, *workload in crossed_workloads()]
    print(tabulate(lines, "keys", floatfmt=".3g"))
