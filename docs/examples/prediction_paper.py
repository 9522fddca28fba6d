"""A prediction model for diabetes: developed, validated and written up in one Word file."""

from pathlib import Path

import pandas as pd

from glmlogit import logit

development, external = (
    pd.read_csv(Path(__file__).parents[2] / "datasets" / f"pima_{name}.csv")
    for name in ("train", "test")
)
labels = {
    "type": "diabetes",
    "glu": "Glucose (mg/dL)",
    "bmi": "Body-mass index",
    "ped": "Family history score",
    "age": "Age (years)",
}

result = logit(
    "type ~ glu + rcs(bmi, 3) + ped + age", development, labels=labels, unit="women"
).fit()
model = result.shrink()
print(model.auc_test(logit("type ~ glu", development).fit(), data=external))
model.save("diabetes.json")
model.report(
    "prediction_paper.docx",
    data=external,
    bootstrap=500,
    units={"glu": 10, "age": 10},
    tables={
        "The development sample": result.describe(by="type"),
        "Odds ratios before shrinkage": result.table(units={"glu": 10, "age": 10}),
        "Points for each variable": model.points(),
    },
    figures={
        "Nomogram for the risk of diabetes": model.plot.nomogram(),
        "Net benefit in the external sample": model.plot.decision_curve(external),
    },
)
