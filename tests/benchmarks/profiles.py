"""All profile intervals of 10,000 × 20, by Firth's method and by maximum likelihood."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import binary_data, fit, formula_of, numeric, race
from threadpoolctl import threadpool_limits

DATA = partial(binary_data, 10_000, 20)
# R times itself, so that neither its start nor its reading of the file counts.
R_SCRIPT = """
data <- read.csv(commandArgs(TRUE)[1])
invisible(loadNamespace("MASS"))
seconds <- system.time(limits <- suppressMessages(confint(glm(y ~ ., binomial, data))))
cat(seconds[["elapsed"]], t(limits[-1, ]))
"""


def ours(method, frame):
    def run():
        result = fit("logit", formula_of(frame), frame, method)
        return {"limits": result.conf_int(method="profile").to_numpy()[1:]}

    return run


def firthmodels(backend, threads, frame):
    from firthmodels import FirthLogisticRegression

    threadpool_limits(threads)
    matrix = np.ascontiguousarray(frame[numeric(frame)])
    return lambda: {
        "limits": FirthLogisticRegression(backend).fit(matrix, frame.y).conf_int(method="pl")[:-1]
    }


def main():
    peers = {
        "firthmodels, as installed": partial(firthmodels, "numpy", None),
        "  with one BLAS thread": partial(firthmodels, "numpy", 1),
        "  and with numba": partial(firthmodels, "numba", 1),
    }
    race("Firth with profile intervals", DATA, partial(ours, "firth"), peers)
    own = race("Maximum likelihood with profile intervals", DATA, partial(ours, "ml"), {})
    if not shutil.which("Rscript"):
        print("R is not installed.")
        return
    with tempfile.TemporaryDirectory() as folder:
        DATA().to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", "-e", "; ".join(R_SCRIPT.strip().splitlines()), str(path)]
        seconds, *limits = map(float, subprocess.check_output(command, text=True).split())
    gap = np.abs(own.answer["limits"].ravel() - limits).max()
    print(f"R's confint: {seconds:.2f} s, {seconds / own.seconds:.1f}× ours; difference {gap:.0e}")
