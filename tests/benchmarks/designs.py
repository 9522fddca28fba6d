"""What clusters cost: the default CR2 with its degrees of freedom, beside the plain sandwich."""

from functools import partial

import numpy as np
from harness import binary_data, formula_of, measure

from glmlogit import logit

ROWS = 1_000_000


def clustered(count, largest=0, spread=0):
    """Rows are dealt to clusters at random, so that each cluster is spread over all blocks.

    The logarithms of the clusters' sizes have the standard deviation `spread`.
    """
    frame = binary_data(ROWS + largest, 20)
    shares = (random := np.random.default_rng(0)).lognormal(0, spread, count)
    site = random.choice(count, len(frame), p=shares / shares.sum())
    return frame.assign(site=np.where(frame.index < largest, 0, site))


def limits(cov_type, frame):
    return lambda: logit(formula_of(frame), frame, cluster="site").fit(cov_type=cov_type).conf_int()


def main():
    cases = {f"{count:,} clusters": (count,) for count in (100_000, 10_000, 3_000, 300, 40)}
    cases["3,000 uneven clusters"] = (3_000, 0, 1)
    for name, shape in (cases | {"and one more of 1,000,000": (40, ROWS)}).items():
        found = {
            kind: measure(partial(limits, kind), partial(clustered, *shape))
            for kind in ("CR1", "CR2")
        }
        print(
            name,
            *(f"{kind} {m.seconds:.2f} s, {m.megabytes:.0f} MB" for kind, m in found.items()),
            sep="; ",
        )
