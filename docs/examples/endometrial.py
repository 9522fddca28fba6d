"""Endometrial cancer: from a warning of separation to a table by Firth's method."""

import warnings
from pathlib import Path

import pandas as pd

from glmlogit import SeparationWarning, compare, logit

df = pd.read_csv(Path(__file__).parents[2] / "datasets" / "endometrial.csv")
names = {
    "labels": {
        "HG": "grade",
        "NV": "Neovasculation",
        "PI": "Pulsatility index",
        "EH": "Endometrium height",
    },
    "levels": {"NV": {0: "Absent", 1: "Present"}, "HG": {0: "low", 1: "high"}},
}
model = logit("HG ~ NV + PI + EH", df)

# Every patient with neovasculation has a high grade, and the fit warns of it.
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", SeparationWarning)
    plain = model.fit()
print(caught[0].message, end="\n\n")

# The odds ratio is infinite, but the data do bound it from below.
print(plain.table(**names), end="\n\n")
plain.plot.separation(**names).figure.savefig("endometrial_separation.png", dpi=150)
plain.plot.profile("NV", **names).figure.savefig("endometrial_profile.png", dpi=150)

# Firth's penalty makes it finite. Its interval is far from symmetric, so it is profiled.
firth = model.fit(method="firth")
print(compare({"Maximum likelihood": plain, "Firth": firth}, **names), end="\n\n")
print(firth.table(crude=True, **names), end="\n\n")
firth.report("endometrial.html", crude=True, **names)
print(firth.methods_text(crude=True, **names))
