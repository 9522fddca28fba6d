"""Rare inputs on which a plain method would be very slow or large. Times are CPU seconds."""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from growth import Size, study
from threadpoolctl import threadpool_limits
from workloads import hospitals, peak

from glmlogit import GlmlogitWarning, clogit, impute, logit, mnlogit, ologit


def cpu(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def firth_ordinal():
    for classes in (10, 20):
        model = ologit(*study(Size(1000, classes=classes)))
        seconds = cpu(lambda model=model: str(model.fit("firth").summary()))
        print(f"Firth's ologit with its summary, 1,000 rows, {classes} classes: {seconds:.2f} s")


def sparse_tables():
    random = np.random.default_rng(0)
    for levels, groups in ((50, 20), (60, 60)):
        sizes = {"y": 2, "g": levels, "h": groups}
        frame = pd.DataFrame({name: random.integers(0, size, 3000) for name, size in sizes.items()})
        frame = frame.assign(x=random.normal(size=3000)).astype({"g": "category", "h": "category"})
        table = partial(logit("y ~ x", frame).fit().describe, ["g"], by="h", p_values=True)
        print(f"Table 1's test of {levels} × {groups}: {cpu(table):.2f} s, {peak(table):.0f} MB")


def empty_levels():
    for levels in (200, 1000, 2000):
        fit = hospitals(levels)
        seconds, result = cpu(fit), fit()
        count, limits = np.isinf(result.params).sum(), cpu(result.conf_int)
        print(
            f"Limits of {count} infinite estimates among {levels:,} levels: {limits:.2f} s, "
            f"{limits / seconds:.1f} times the fit"
        )


def many_levels():
    random, rows = np.random.default_rng(0), 30_000
    frame = pd.DataFrame({"x": random.normal(size=rows), "g": random.integers(0, 1000, rows)})
    latent = frame.x / 2 + random.normal(0, 0.7, 1000)[frame.g] + random.logistic(size=rows)
    frame = frame.assign(grade=np.digitize(latent, [-1.5, 0, 1.5]), set=np.arange(rows) // 5)
    frame["family"] = frame.set // 2
    for levels in (75, 750):
        frame["f"] = random.integers(0, levels, rows)
        # One level in fifty has no events.
        frame["y"] = (latent > 0) & (frame.f % 50 != 7)
        models = {
            "Random intercept": logit("y ~ x + C(f) + (1 | g)", frame),
            "Nested": logit("y ~ x + C(f) + (1 | g) + (1 | h)", frame.assign(h=frame.g // 10)),
            "cluster=": logit("y ~ x + C(f)", frame, cluster="family"),
            "GEE": logit("y ~ x + C(f)", frame, cluster="family", correlation="exchangeable"),
            "clogit": clogit("y ~ x + C(f)", frame, groups="set"),
            "nominal=": ologit("grade ~ x + C(f)", frame, nominal="f"),
        }
        for name, model in models.items():
            fit, summary = cpu(model.fit), cpu(model.fit().summary)
            print(f"{name}, {levels} levels: fit {fit:.2f} s, summary {summary:.2f} s")


def thin_nominal_levels():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=2000), "f": np.arange(2000) // 10})
    grade = np.digitize(frame.x / 2 + random.logistic(size=2000), [-1.5, 0, 1.5])
    # If the reference level lacks a class, every level has an infinite estimate.
    for reference in ([0, 1, 2, 3] * 2 + [1, 2], [0, 1] * 5):
        grade[:10] = reference
        model = ologit("grade ~ x + C(f)", frame.assign(grade=grade), nominal="f")
        fit, result = cpu(model.fit), model.fit()
        count, summary = np.isinf(result.params).sum(), cpu(result.summary)
        print(f"nominal=, {count} infinite estimates: fit {fit:.2f} s, summary {summary:.2f} s")


def pooled_file():
    formula, frame = study(Size(terms=25, imputations=20))
    result = logit(formula, impute(frame, formula, 20, cluster="site"), cluster="site").fit()
    with tempfile.TemporaryDirectory() as folder:
        seconds = cpu(result.save, path := Path(folder, "pooled.json"))
        megabytes = path.stat().st_size / 1e6
    print(f"Saving a pooled clustered fit of 30 parameters: {seconds:.2f} s, {megabytes:.1f} MB")


def many_classes():
    def times(classes):
        data = study(Size(classes=classes))
        result, clustered = mnlogit(*data).fit(), mnlogit(*data, cluster="site").fit()
        return {
            "fit": cpu(mnlogit(*data).fit),
            "predict_interval": cpu(result.predict_interval),
            "profiles of one variable": cpu(lambda: result.contrast("x0", method="profile")),
            "clustered fit": cpu(mnlogit(*data, cluster="site").fit),
            "clustered predict_interval": cpu(clustered.predict_interval),
        }

    usual = times(3)
    for name, seconds in times(30).items():
        print(f"30 classes, {name}: {seconds:.2f} s, {seconds / usual[name]:.0f} times that of 3")


def main():
    warnings.simplefilter("ignore", GlmlogitWarning)
    with threadpool_limits(1):
        for corner in (
            firth_ordinal,
            sparse_tables,
            empty_levels,
            many_levels,
            thin_nominal_levels,
            pooled_file,
            many_classes,
        ):
            corner()
