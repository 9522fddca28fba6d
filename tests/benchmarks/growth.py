"""Every analysis of every kind of fit, at ten times the usual size in one respect.

Times are CPU seconds on one thread. Name some cases as arguments to run only those.
"""

import signal
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from glmlogit import GlmlogitError, GlmlogitWarning, clogit, glm, impute, logit, mnlogit, ologit
from glmlogit.progress import DELAY

FOLDER = Path(tempfile.gettempdir())
# An analysis is stopped after this many seconds.
PATIENCE = 20
ANALYSES = {
    "summary": lambda r: str(r.summary()),
    "profile": lambda r: r.contrast("x0", method="profile"),
    "anova": lambda r: r.anova(),
    "table": lambda r: str(r.table()),
    "crude": lambda r: r.table(crude=True),
    "adjusted_for": lambda r: r.table(keep="h", adjusted_for={"1": [], "2": ["x0"], "3": "all"}),
    "risk table": lambda r: r.table(scale="risk_ratio"),
    "contrast": lambda r: r.contrast("g"),
    "margins": lambda r: r.margins(),
    "risks": lambda r: r.risks("h"),
    "attributable": lambda r: r.attributable_fraction("h"),
    "e_value": lambda r: r.e_value("h", rare=False),
    "dose": lambda r: r.effective_dose("x0"),
    "balance": lambda r: r.balance(),
    "subgroups": lambda r: r.subgroups("x0", "h"),
    "interaction": lambda r: r.interaction("h", "k"),
    "describe": lambda r: r.describe(by="h", p_values=True),
    "nonlinearity": lambda r: r.nonlinearity_test("x0"),
    "proportional": lambda r: r.proportional_odds_test(),
    "random effects": lambda r: r.random_effects,
    "group effects": lambda r: r.group_effects(),
    "check": lambda r: r.check(),
    "influence": lambda r: r.influence(),
    "vif": lambda r: r.vif(),
    "predict": lambda r: r.predict(),
    "intervals": lambda r: r.predict_interval(),
    "performance": lambda r: r.performance(),
    "calibration": lambda r: r.calibration_table(),
    "thresholds": lambda r: r.thresholds(),
    "validate": lambda r: r.validate(5),
    "bootstrap": lambda r: r.bootstrap(lambda one: one.params, 5),
    "methods": lambda r: r.methods_text(),
    "effect": lambda r: plt.close(r.plot.effect("x0").figure),
    "forest": lambda r: plt.close(r.plot.forest().figure),
    "Word table": lambda r: r.table().save(FOLDER / "growth.docx"),
    "report": lambda r: r.report(FOLDER / "growth.html"),
    "shrink": lambda r: r.shrink(bootstrap=5),
    "points": lambda r: (r.points(), r.equation()),
    "save": lambda r: r.save(FOLDER / "growth.json"),
}


class Size(NamedTuple):
    rows: int = 2000
    levels: int = 3
    classes: int = 2
    terms: int = 3
    clusters: int = 100
    imputations: int = 0


def study(size):
    """Return a formula and its frame, with skewed numbers, uneven levels and uneven clusters."""
    random, rows = np.random.default_rng(31), size.rows

    def uneven(count):
        shares = random.gamma(4, size=count)
        return random.choice(count, rows, p=shares / shares.sum())

    frame = pd.DataFrame(random.gamma(5, size=(rows, size.terms)) / 2).add_prefix("x")
    for name, count in {"g": size.levels, "h": 2, "k": 2}.items():
        frame[name] = np.char.add(name, uneven(count).astype(str))
    formula, site = "y ~ " + " + ".join(frame), uneven(size.clusters)
    latent = frame.x0 + random.normal(0, 0.7, size.clusters)[site] + random.logistic(size=rows)
    frame["y"] = pd.qcut(latent, size.classes, False)
    if size.imputations:
        frame["x1"] = frame.x1.mask(random.random(rows) < 0.2)
    weights = random.lognormal(3, 0.5, rows)
    return formula, frame.assign(site=site, stratum=site // 4, wave=uneven(12), weight=weights)


def plain(model, method="ml", **options):
    return lambda formula, frame, size: model(formula, frame, **options).fit(method)


def mixed(terms="(1 | site)", model=logit):
    return lambda formula, frame, size: model(f"{formula} + {terms}", frame).fit()


def separated(formula, frame, size):
    return logit(formula, frame.assign(y=frame.y.mask(frame.g == "g1", 0))).fit()


def lasso(formula, frame, size):
    return logit(formula, frame).fit_regularized(alpha=0.01)


def counted(formula, frame, size):
    trials = frame.site % 7 + 2
    frame = frame.assign(y=np.random.default_rng(0).binomial(trials, 0.3 + frame.y / 4), n=trials)
    return logit(formula, frame, trials="n").fit()


def replicated(formula, frame, size):
    draws = np.random.default_rng(0).poisson(1, (size.clusters, 50))[frame.site]
    weights = pd.DataFrame(draws * frame[["weight"]].to_numpy()).add_prefix("w")
    design = {"replicate_weights": list(weights), "replicate_method": "bootstrap"}
    return logit(formula, frame.join(weights), sampling_weights="weight", **design).fit()


def weighted(formula, frame, size):
    return logit(
        formula, frame, propensity=logit("h ~ x0 + x1 + x2 + g", frame, event="h1").fit()
    ).fit()


def pooled(**options):
    def fit(formula, frame, size):
        return logit(formula, impute(frame, formula, size.imputations, **options), **options).fit()

    return fit


SURVEY = plain(logit, sampling_weights="weight", strata="stratum", cluster="site")
GEE = plain(logit, cluster="site", correlation="exchangeable")
# How to fit, the usual size, and what grows tenfold.
CASES = {
    "rows": (plain(logit), Size(rows=10_000), "rows"),
    "levels": (plain(logit), Size(levels=6), "levels"),
    "terms": (plain(logit), Size(terms=8), "terms"),
    "classes": (plain(mnlogit), Size(classes=3), "classes"),
    "clustered classes": (plain(mnlogit, cluster="site"), Size(classes=3), "classes"),
    "ordered classes": (plain(ologit), Size(classes=4), "classes"),
    "clusters": (plain(logit, cluster="site"), Size(), "rows clusters"),
    "clustered levels": (plain(logit, cluster="site"), Size(levels=6), "levels"),
    "matched sets": (plain(clogit, groups="site"), Size(600), "rows clusters"),
    "Firth": (plain(logit, "firth"), Size(500), "rows"),
    "propensity": (weighted, Size(), "rows"),
    "survey": (SURVEY, Size(), "rows clusters"),
    "GEE": (GEE, Size(), "rows clusters"),
    "GEE cluster size": (GEE, Size(), "rows"),
    "mixed": (mixed(), Size(1000), "rows clusters"),
    "random slope": (mixed("(x0 | site)"), Size(600, clusters=40), "rows clusters"),
    "crossed": (mixed("(1 | site) + (1 | wave)"), Size(1000), "rows clusters"),
    "mixed classes": (mixed(model=ologit), Size(1000, classes=3), "classes"),
    "two-way clusters": (plain(logit, cluster=["site", "wave"]), Size(), "rows clusters"),
    "replicates": (replicated, Size(), "rows clusters"),
    "trials": (counted, Size(), "rows"),
    "separated": (separated, Size(), "rows levels"),
    "lasso": (lasso, Size(terms=8), "terms"),
    "probit": (plain(glm, link="probit"), Size(), "rows"),
    "nominal": (plain(ologit, nominal="h"), Size(classes=4), "classes"),
    "Firth classes": (plain(mnlogit, "firth"), Size(1000, classes=3), "rows"),
    "imputations": (pooled(), Size(500, imputations=5), "imputations"),
    "clustered imputations": (pooled(cluster="site"), Size(500, imputations=5), "imputations"),
}


@contextmanager
def stopped_after(seconds):
    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def timed(function, *arguments):
    """Return the CPU seconds of a call, or NaN if it does not apply, and a mark for the table."""
    began, mark = time.process_time(), ""
    # A bar asks whether anyone is watching just before it appears.
    with patch("glmlogit.progress.is_watched", return_value=False) as bar:
        try:
            with stopped_after(PATIENCE):
                function(*arguments)
        except (GlmlogitError, AttributeError):
            return np.nan, ""
        except TimeoutError:
            mark = ", stopped"
    seconds = time.process_time() - began
    return seconds, mark + ", no bar" * (seconds > 1.25 * DELAY and not bar.called)


def times(fit, size):
    """Time the fit and then each analysis. As in a user's script, they share one result."""
    formula, frame = study(size)
    began, result = time.process_time(), fit(formula, frame, size)
    found = {"fit": (time.process_time() - began, "")}
    return found | {name: timed(analysis, result) for name, analysis in ANALYSES.items()}


def main(names=()):
    """Print the seconds at ten times the size, and their ratio to those at the usual size."""
    warnings.simplefilter("ignore", GlmlogitWarning)
    with threadpool_limits(1):
        times(plain(logit), Size(200))  # Imports are no part of the job.
        for name in names or CASES:
            fit, size, growing = CASES[name]
            larger = size._replace(**{key: 10 * getattr(size, key) for key in growing.split()})
            usual, large = times(fit, size), times(fit, larger)
            lines = [
                (key, f"{seconds:.2f}{mark}", f"{seconds / usual[key][0]:.0f}×")
                for key, (seconds, mark) in large.items()
                if seconds > 0
            ]
            header = [name, "CPU seconds", "over the usual size"]
            print(f"\n{tabulate(lines, header, disable_numparse=True)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
