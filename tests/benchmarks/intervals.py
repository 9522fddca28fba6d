"""How often default 95% intervals cover the truth, and tests at 5% hold a true hypothesis.

Each design in coverage_grid/ draws one sample and reports on it. To run only some, with other seeds
or more samples: python tests/benchmarks/intervals.py --help.
"""

import argparse
import multiprocessing
import warnings
import zlib

import numpy as np
import pandas as pd
from coverage_grid import (
    clusters,
    counts,
    effects,
    groups,
    independent,
    missing,
    paired,
    remedies,
    resampled,
    shapes,
    sparse,
    surveys,
    uneven,
)
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from glmlogit import GlmlogitWarning

REPEATS = 2000
SLOW = ("Bootstrap", "`validate`")
DESIGNS = (
    independent.DESIGNS
    | clusters.DESIGNS
    | surveys.DESIGNS
    | counts.DESIGNS
    | missing.DESIGNS
    | groups.DESIGNS
    | shapes.DESIGNS
    | remedies.DESIGNS
    | effects.DESIGNS
    | paired.DESIGNS
    | sparse.DESIGNS
    | uneven.DESIGNS
    | resampled.DESIGNS
)


def simulate(name, repeats, seed):
    """Return the design's line: each percentage, and the median df where it is under 4.

    Where a design gives its errors, their mean follows in brackets, in units of their SD.
    """
    warnings.simplefilter("ignore", GlmlogitWarning)
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    with threadpool_limits(1):
        found = [DESIGNS[name](random) for _ in range(repeats)]
    cells = []
    for label in dict.fromkeys(label for one in found for label in one):
        held, df, *errors = pd.DataFrame(
            [one[label] for one in found if label in one], dtype=float
        ).T.to_numpy()
        few = f" ({np.nanmedian(df):.1f} df)" if np.nanmedian(df) < 4 else ""
        bias = "".join(f" [{error.mean() / error.std():+.2f}]" for error in errors)
        cells.append(f"{label} {100 * held.mean():.1f}{few}{bias}")
    return name, ", ".join(cells)


def main(words=(), repeats=REPEATS, seed=0):
    named = [name for name in DESIGNS if any(word in name for word in words)]
    # Each sample of a bootstrap is hundreds of fits, so those designs run only by name.
    names = named if words else [name for name in DESIGNS if not name.startswith(SLOW)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        lines = pool.starmap(simulate, [(name, repeats, seed) for name in names], 1)
    print(tabulate(lines, ["Design", f"Percent of {repeats:,} samples"], "github"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the designs whose names have one of these")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
