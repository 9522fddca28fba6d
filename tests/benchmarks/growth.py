"""Every analysis at ten times the usual rows, levels, classes, clusters and terms."""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tabulate import tabulate

from glmlogit import GlmlogitError, GlmlogitWarning, logit, mnlogit, ologit

FOLDER = Path(tempfile.gettempdir())
ANALYSES = {
    "summary": lambda r: str(r.summary()),
    "profile": lambda r: r.contrast("x0", method="profile"),
    "anova": lambda r: r.anova(),
    "table": lambda r: str(r.table()),
    "crude": lambda r: r.table(crude=True),
    "risk table": lambda r: r.table(scale="risk_ratio"),
    "contrast": lambda r: r.contrast("g"),
    "margins": lambda r: r.margins(),
    "subgroups": lambda r: r.subgroups("x0", "h"),
    "describe": lambda r: r.describe(by="h", p_values=True),
    "nonlinearity": lambda r: r.nonlinearity_test("x0"),
    "proportional": lambda r: getattr(r, "proportional_odds_test", list)(),
    "check": lambda r: r.check(),
    "influence": lambda r: r.influence(),
    "vif": lambda r: r.vif(),
    "intervals": lambda r: r.predict_interval(),
    "performance": lambda r: r.performance(),
    "calibration": lambda r: r.calibration_table(),
    "thresholds": lambda r: r.thresholds(),
    "validate": lambda r: r.validate(5),
    "effect": lambda r: plt.close(r.plot.effect("x0").figure),
    "save": lambda r: r.save(FOLDER / "growth.json"),
}
# The model, and the size that is usual.
GROWING = {
    "rows": (logit, 10_000),
    "levels": (logit, 6),
    "classes": (mnlogit, 3),
    "ordered classes": (ologit, 4),
    "clusters": (logit, 100),
    "terms": (logit, 8),
}


def fitter(name, factor):
    model, usual = GROWING[name]
    size = {"rows": 3000, "levels": 3, "classes": 2, "clusters": 0, "terms": 3}
    size[name.split()[-1]] = usual * factor
    random, rows = np.random.default_rng(0), size["clusters"] * 20 or size["rows"]
    frame = pd.DataFrame(random.normal(size=(rows, size["terms"]))).add_prefix("x")
    frame["y"] = pd.qcut(frame.x0 + random.logistic(size=rows), size["classes"], False)
    frame["g"], frame["h"] = (
        random.integers(0, count, rows).astype("U4") for count in (size["levels"], 2)
    )
    frame = frame.assign(g="g" + frame.g, h="h" + frame.h)
    if size["clusters"]:
        return model("y ~ .", frame.assign(site=frame.index // 20), cluster="site").fit
    return model("y ~ .", frame).fit


def seconds(analysis, fit):
    result, began = fit(), time.perf_counter()
    try:
        analysis(result)
    except GlmlogitError:
        return np.nan
    return time.perf_counter() - began


def main(names=GROWING):
    """Print the seconds at ten times the size, and their ratio to those at the usual size."""
    warnings.simplefilter("ignore", GlmlogitWarning)
    columns = {"": ["fit", *ANALYSES]}
    for name in names:
        fits = fitter(name, 1), fitter(name, 10)
        usual, large = np.array(
            [
                [seconds(one, fit) for one in (lambda _, fit=fit: fit(), *ANALYSES.values())]
                for fit in fits
            ]
        )
        columns[name] = [
            f"{own:.2f} ({own / other:.0f}×)" if own > 0 else ""
            for own, other in zip(large, usual, strict=True)
        ]
    print(tabulate(columns, "keys", "github"))


if __name__ == "__main__":
    main(sys.argv[1:])
