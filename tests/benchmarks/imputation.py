"""impute() beside R's mice, with the defaults of each: their speed, and their bias."""

import io
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from coverage_grid import missing

from glmlogit import impute, logit

SAMPLES = 300
READ = 'data <- read.csv(commandArgs(TRUE)[1], na.strings = "", stringsAsFactors = TRUE)'
TIMED = """
for (name in grep("^o", names(data))) data[[name]] <- as.ordered(data[[name]])
cat(system.time(mice::mice(data, m = 4, printFlag = FALSE))[["user.self"]])
"""
POOLED = """
set.seed(0)
pooled <- function(one) {
  frames <- mice::complete(mice::mice(one[-1], m = 10, printFlag = FALSE), "all")
  rowMeans(sapply(frames, function(frame) coef(glm(commandArgs(TRUE)[2], binomial, frame))))
}
write.csv(t(sapply(split(data, data$sample), pooled)), row.names = FALSE)
"""


def in_r(script, frame, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        (code := Path(folder, "code.R")).write_text(READ + script)
        return subprocess.check_output(["Rscript", code, path, *arguments], text=True)


def mixed(rows=10_000):
    """An outcome, 7 numbers, 3 binary, 2 unordered and 2 ordered variables, a fifth missing."""
    random = np.random.default_rng(0)
    latent = random.normal(size=(15, rows)) + 0.7 * random.normal(size=rows)
    frame = pd.DataFrame({f"x{k}": latent[k] for k in range(7)})
    for k, name in enumerate(["y", "b1", "b2", "b3", "u1", "u2", "o1", "o2"], 7):
        labels = ["no", "yes"] if name[0] in "yb" else list("abcd")
        frame[name] = pd.qcut(latent[k], len(labels), labels).set_categories(
            labels, ordered=name[0] == "o"
        )
    return frame.mask(random.random(frame.shape) < 0.2)


def bias(formula, truth):
    """Print each method's mean error, in standard deviations of our estimates."""
    random = np.random.default_rng(0)
    frames = [missing.patients(random, truth) for _ in range(SAMPLES)]
    ours = pd.DataFrame(
        [logit(formula, impute(one, formula, 10, k)).fit().params for k, one in enumerate(frames)]
    )
    together = pd.concat(frames, keys=range(SAMPLES), names=["sample"]).reset_index(0)
    theirs = pd.read_csv(io.StringIO(in_r(POOLED, together, formula))).rename(
        columns={"gb": "g[T.b]"}
    )
    complete = pd.DataFrame([logit(formula, one).fit().params for one in frames])
    found = {"glmlogit": ours, "mice": theirs, "complete cases": complete}
    errors = {
        name: (own[list(truth)].mean() - pd.Series(truth)) / ours[list(truth)].std()
        for name, own in found.items()
    }
    print(f"\n{formula}: bias in our standard errors\n{pd.DataFrame(errors).round(2)}")


def timed(frame, m):
    began = time.process_time()
    impute(frame, "y ~ .", m=m)
    return time.process_time() - began


def main():
    for rows in (5_000, 20_000, 80_000):
        print(f"{rows:,} rows, m = 2: {1e6 * timed(mixed(rows), 2) / rows:.0f} µs for each row")
    seconds = timed(frame := mixed(), 4)
    print(f"\n10,000 rows of 15 variables, m = 4: {seconds:.1f} CPU seconds for 10 cycles")
    if not shutil.which("Rscript"):
        print("R is not installed.")
        return
    peer = float(in_r(TIMED, frame))
    print(f"mice: {peer:.0f} s for 5 cycles, {peer / seconds:.1f}× ours", flush=True)
    for formula, truth in (missing.PLAIN, missing.CROSSED):
        bias(formula, truth)
