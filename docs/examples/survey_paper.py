"""Serum zinc and high blood pressure in NHANES II: from the raw frame to one Word file."""

from pathlib import Path

import pandas as pd

from glmlogit import compare, describe, logit

df = pd.read_csv(Path(__file__).parents[2] / "datasets" / "nhanes2.csv")
df["quartile"] = pd.qcut(df["zinc"], 4, ["Q1", "Q2", "Q3", "Q4"])
df["complete"] = df[["zinc", "diabetes"]].notna().all(axis=1)

study = {
    "sampling_weights": "finalwgt",
    "strata": "stratid",
    "cluster": "psuid",
    "subset": "complete",
    "unit": "participants",
    "labels": {
        "highbp": "High blood pressure",
        "zinc": "Serum zinc (µg/dL)",
        "quartile": "Zinc quartile",
        "race": "Race",
        "region": "Region",
        "diabetes": "Diabetes",
        "highlead": "High blood lead",
        "complete": "with zinc and diabetes recorded",
    },
    "levels": {
        "race": {1: "White", 2: "Black", 3: "Other"},
        "region": {1: "Northeast", 2: "Midwest", 3: "South", 4: "West"},
        **{name: {0: "No", 1: "Yes"} for name in ("highbp", "diabetes", "highlead")},
    },
}

baseline = describe(
    df, ["zinc", "race", "region", "diabetes", "highlead"], by="highbp", p_values=True, **study
)
adjustments = ["", " + C(race) + C(region)", " + C(race) + C(region) + diabetes"]
models = [logit("highbp ~ quartile" + terms, df, **study).fit() for terms in adjustments]
exposure = compare(models, keep=["quartile"], trend=["quartile"], statistics=["n"])

curved, straight = (
    logit(f"highbp ~ {zinc}{adjustments[-1]}", df, **study).fit()
    for zinc in ("rcs(zinc, 4)", "zinc")
)
figures = [
    curved.plot.effect("zinc", versus=85),
    straight.plot.subgroups("zinc", by=["race", "region", "diabetes"], units={"zinc": "sd"}),
]
models[-1].report(
    "survey_paper.docx", tables=[baseline, exposure], figures=figures, diagnostics=False
)
print(baseline, exposure, sep="\n\n")
