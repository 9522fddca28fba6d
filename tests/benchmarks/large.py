"""Dask: 30,000,000 × 20 from Parquet, and dask-glm on data that fit in memory."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from harness import PeakMemory, binary_data, fit, formula_of, measure, numeric, race
from scipy.special import expit

ROWS_PER_FILE = 500_000


def write_files(folder, count):
    slopes = np.linspace(-0.4, 0.4, 20)
    for number in range(count):
        frame = binary_data(ROWS_PER_FILE, 20, seed=number)
        chance = expit(frame[numeric(frame)].to_numpy() @ slopes - 1)
        frame["y"] = (np.random.default_rng([1, number]).random(len(frame)) < chance).astype(int)
        frame.to_parquet(Path(folder, f"{number:03}.parquet"), compression=None)


def from_parquet(files):
    """Fit once. A pass is a graph with a task for each file."""
    import dask.dataframe as dd
    from dask.callbacks import Callback

    passes = []

    def count(graph):
        passes.extend([1] * (len(graph) > len(files)))

    began = time.perf_counter()
    with PeakMemory() as memory, Callback(start=count):
        frame = dd.read_parquet(files)
        errors = fit("logit", formula_of(frame), frame).bse
    found = {
        "seconds": round(time.perf_counter() - began, 1),
        "passes": len(passes),
        "peak MB of the process": round(memory.peak / 1e6),
        "std error": f"{errors.iloc[1]:.2e}",
    }
    return lambda: found


def ours(frame):
    import dask.dataframe as dd

    spread = dd.from_pandas(frame, 4).persist()
    return lambda: {"slopes": fit("logit", formula_of(frame), spread).params.to_numpy()[1:]}


def dask_glm(solver, frame):
    import dask.array as da
    from dask_glm import algorithms

    rows = len(frame) // 4
    matrix = np.column_stack([np.ones(len(frame)), frame[numeric(frame)]])
    matrix, events = da.from_array(matrix, (rows, -1)), da.from_array(frame.y.to_numpy(), rows)
    matrix, events = matrix.persist(), events.persist()
    return lambda: {"slopes": getattr(algorithms, solver)(matrix, events, tol=1e-8)[1:]}


def main():
    peers = {f"dask-glm {solver}": partial(dask_glm, solver) for solver in ("newton", "lbfgs")}
    race("2,000,000 × 20 in four partitions", partial(binary_data, 2_000_000, 20), ours, peers)
    with tempfile.TemporaryDirectory() as folder:
        if psutil.disk_usage(folder).free < 7e9:
            raise SystemExit(f"The Parquet files need 7 GB in {folder}.")
        write_files(folder, 60)
        files, rows = sorted(map(str, Path(folder).iterdir())), {}
        for count in (6, 20, 60):
            found = measure(from_parquet, partial(list, files[:count]), timeout=900)
            rows[f"{count * ROWS_PER_FILE:,} × 20"] = found.answer or {"failure": found.failure}
        print(f"\nFrom Parquet\n{pd.DataFrame(rows).T.to_string()}")
