"""Does studying longer help to pass? The smallest whole analysis."""

from pathlib import Path

import pandas as pd

from glmlogit import logit

df = pd.read_csv(Path(__file__).parents[2] / "datasets" / "study_hours.csv")
print(logit("passed ~ hours", data=df).fit().summary())
