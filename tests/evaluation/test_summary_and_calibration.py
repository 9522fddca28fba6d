"""The summary, and calibration tables."""

import html

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close, dataset, quietly, simulated

from glmlogit import NotDefinedError, clogit, logit, mnlogit, ologit

FRAME = simulated()


def test_summary_gives_the_facts_and_shows_itself():
    summary = logit("passed ~ hours", dataset("study_hours")).fit().summary()
    words = " ".join(repr(summary).split())
    for fact in ("passed = 1", "Rows 12", "Events 6 (50.0%)", "AIC 12.76", "Separation none"):
        assert fact in words
    assert "hours 1.4245 0.7602 1.87 0.0609 4.16 0.94 to 18.44" in words


@pytest.mark.parametrize(
    ("model", "response", "options"),
    [
        (logit, "y", {}),
        (mnlogit, "grade", {}),
        (ologit, "grade", {}),
        (clogit, "y", {"groups": "set"}),
    ],
)
def test_summary_fits_100_columns_and_keeps_text_as_text(model, response, options):
    labels = {"a": "001", "b": "<b>&$x$</b>", "c": "a very long label " * 7}
    frame = FRAME.assign(g=FRAME.g.map(labels), x=FRAME.x * 1e-9, z=FRAME.z * 1e9)
    summary = model(f"{response} ~ x + z + g * h", frame, **options).fit().summary()
    assert max(map(len, str(summary).splitlines())) <= 100
    assert "e+08" in str(summary)
    assert "e-10" in str(summary)
    assert "inf" not in str(summary).split("95% interval")[1].split("Odds")[0]
    assert "<b>" not in summary._repr_html_()
    assert html.escape(labels["b"]) in summary._repr_html_()


def test_calibration_table_against_pandas_and_scipy():
    result = logit("y ~ x + z", FRAME).fit()
    table, groups = (
        result.calibration_table(),
        FRAME.y.groupby(pd.qcut(result.predict(), 10, labels=False)),
    )
    close(table[["n", "events", "observed"]], groups.agg(["size", "sum", "mean"]))
    for row in table.itertuples():
        close(
            [row.conf_low, row.conf_high],
            stats.binomtest(row.events, row.n).proportion_ci(method="wilson"),
        )
    cells = np.array(
        [[table.events, table.n - table.events], [table.expected, table.n - table.expected]]
    )
    statistic = ((cells[0] - cells[1]) ** 2 / cells[1]).sum()
    inside, again = result.hosmer_lemeshow(), result.hosmer_lemeshow(FRAME[::-1])
    close([inside.statistic, inside.df, again.statistic, again.df], [statistic, 8, statistic, 8])
    assert result.hosmer_lemeshow(simulated(9)).df == 10


@pytest.mark.parametrize("seed", range(3))
def test_tied_predictions_share_a_bin_in_any_row_order(seed):
    frame = FRAME.sample(frac=1, random_state=seed)
    table = logit("y ~ w + h", frame).fit().calibration_table(bins=20)
    assert sorted(table.n) == sorted(FRAME.groupby(["w", "h"]).size())
    close(table, logit("y ~ w + h", FRAME).fit().calibration_table(bins=20))


def test_clusters_widen_the_intervals_and_rule_out_the_test():
    copies = pd.concat([FRAME.assign(person=FRAME.index)] * 5)
    clustered = logit("y ~ x", copies, cluster="person").fit()
    limits = ["conf_low", "conf_high"]
    close(
        clustered.calibration_table(bins=3)[limits],
        logit("y ~ x", FRAME).fit().calibration_table(bins=3)[limits],
        0.01,
    )
    with pytest.raises(NotDefinedError, match="calibration_table"):
        clustered.hosmer_lemeshow()
    with pytest.raises(NotDefinedError, match="needs three"), quietly():
        logit("y ~ h", FRAME).fit().hosmer_lemeshow()
