"""Lasso paths beside glmnet, and a sparse ridge beside scikit-learn, at equal objective value."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import binary_data, measure, numeric, parse_formula, predictors
from scipy import sparse
from scipy.special import expit
from tabulate import tabulate

import glmlogit

# Objective values are equal when they differ by no more than this share.
EQUAL = 1e-6
# R times itself, so that neither its start nor its reading of the file counts.
R_SCRIPT = """
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
numbers <- readBin(given[1], "double", file.size(given[1]) / 8)
data <- matrix(numbers[-(1:100)], as.integer(given[2]))
x <- data[, -1]
run <- function() glmnet(x, data[, 1], "binomial", lambda = numbers[1:100], thresh = as.numeric(given[3]))
seconds <- system.time(fit <- run())[["elapsed"]]
if (seconds < 3) seconds <- median(replicate(3, system.time(run())[["elapsed"]]))
writeBin(c(seconds, as.matrix(coef(fit))), paste0(given[1], ".out"))
"""  # noqa: E501


def wide_data():
    """Return 500 × 20,000 correlated normals, of which 20 matter."""
    frame, _, random = predictors(500, 20_000)
    linear = frame.to_numpy()[:, :20] @ np.resize([1.0, -1.0], 20)
    return frame.copy().assign(y=(random.random(500) < expit(linear)).astype(int))


def sparse_data(skewed, rows=200_000, columns=100_000, each=30):
    """Return a matrix whose columns are equally common or, like words, far from it."""
    random = np.random.default_rng(0)
    draws = random.random(rows * each)
    places = (columns**draws - 1 if skewed else columns * draws).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * each
    matrix = sparse.csr_array((random.random(rows * each), places, starts), (rows, columns))
    matrix.sum_duplicates()
    linear = matrix @ random.normal(0, 0.6, columns)
    return matrix, (random.random(rows) < expit(linear - linear.mean())).astype(int)


def log_loss(linear, events):
    return np.logaddexp(0, np.where(events, -linear, linear)).mean(axis=-1)


def our_path(from_frame, frame):
    def model():
        parse_formula.cache_clear()
        return glmlogit.logit("y ~ .", frame)

    def run():
        path = (ready or model()).regularization_path()
        return path.alphas, path.params.to_numpy()

    ready = None if from_frame else model()
    return run


def paths(title, make_data):
    """Time glmnet at its default threshold, and tighten that until its objective equals ours."""
    frame, own = make_data(), measure(partial(our_path, False), make_data)
    whole = measure(partial(our_path, True), make_data)
    if own.failure:
        raise SystemExit(f"{title}: {own.failure}")
    matrix, events, alphas = frame[numeric(frame)].to_numpy(), frame.y.to_numpy(), own.answer[0]

    def objective(params):
        penalty = alphas * (np.abs(params[:, 1:]) @ matrix.std(axis=0))
        return log_loss(params[:, :1] + params[:, 1:] @ matrix.T, events) + penalty

    rows = [("glmlogit, from the model", own.seconds, 0), ("  from the frame", whole.seconds, 0)]
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate([alphas, events, matrix.T.ravel()]).tofile(file := Path(folder, "data"))
        for threshold in ("1e-7", "1e-8", "1e-9", "1e-10") if shutil.which("Rscript") else ():
            script = "; ".join(R_SCRIPT.strip().splitlines())
            subprocess.check_call(["Rscript", "-e", script, file, str(len(frame)), threshold])
            found = np.fromfile(f"{file}.out")
            excess = (objective(found[1:].reshape(100, -1)) / objective(own.answer[1]) - 1).max()
            rows.append((f"glmnet, thresh = {threshold}", found[0], excess))
            if excess <= EQUAL:
                break
    show(title, rows)


def ridge(name, tol, data):
    from sklearn.linear_model import LogisticRegression

    from glmlogit.sklearn import LogitClassifier

    def run():
        kind = LogitClassifier if name == "glmlogit" else LogisticRegression
        fitted = kind(C=1, tol=tol, max_iter=1000).fit(*data)
        return fitted.intercept_[0], fitted.coef_[0]

    return run


def ridges(title, make_data):
    """Time us at our default, then tighten each from 1e-4 until it reaches the optimum."""
    matrix, events = make_data()

    def row(name, tol):
        found = measure(partial(ridge, name, tol), make_data)
        if found.failure:
            raise SystemExit(f"{title}, {name}: {found.failure}")
        intercept, slopes = found.answer
        value = log_loss(intercept + matrix @ slopes, events) + slopes @ slopes / (2 * len(events))
        return f"{name}, tol = {tol or 'default'}", found.seconds, value

    rows = [row("glmlogit", None)]
    best = rows[0][2]
    for name, loosest in (("glmlogit", 4), ("scikit-learn lbfgs", 4)):
        for digits in range(loosest, 10):
            rows.append(row(name, 1 / 10**digits))
            if rows[-1][2] / best - 1 <= EQUAL:
                break
    show(title, [(name, seconds, value / best - 1) for name, seconds, value in rows])


def show(title, rows):
    cells = [
        (name, f"{seconds:.3f}", f"{seconds / rows[0][1]:.2f}×", f"{excess:.0e}" if excess else "")
        for name, seconds, excess in rows
    ]
    header = ["", "seconds", "over the first", "objective above ours"]
    print(f"\n{title}\n{tabulate(cells, header, disable_numparse=True)}", flush=True)


def main():
    paths("Lasso path of 100, 50,000 × 200", partial(binary_data, 50_000, 200))
    paths("Lasso path of 100, 500 × 20,000", wide_data)
    ridges("Ridge, sparse 200,000 × 100,000, even columns", partial(sparse_data, False))
    ridges("Ridge, sparse 200,000 × 100,000, skewed columns", partial(sparse_data, True))
