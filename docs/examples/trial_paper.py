"""A multi-centre trial with missing values: from the raw frame to one Word file."""

from pathlib import Path

import pandas as pd

from glmlogit import describe, logit

df = pd.read_csv(Path(__file__).parents[2] / "datasets" / "opt.csv")
df = df.rename(columns={"Preg.ended...37.wk": "Preterm", "Use.Tob": "Tobacco"})

study = {
    "labels": {"Preterm": "Preterm birth", "Age": "Age (years)", "Tobacco": "Tobacco use"},
    "levels": {"Group": {"C": "Control", "T": "Periodontal treatment"}},
    "unit": "women",
}
formula = "Preterm ~ Group + Clinic + Age + BMI + Tobacco"
result = logit(formula, df, missing="impute", **study).fit()

tables = [
    describe(df, ["Clinic", "Age", "BMI", "Tobacco"], by="Group", **study),
    result.risks("Group", benefit="fewer"),
]
result.report("trial_paper.docx", tables=tables, keep="Group", diagnostics=False)
print(*tables, sep="\n\n")
