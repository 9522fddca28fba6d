"""Fits on a real cluster of two worker processes, one of which dies."""

import os
from functools import partial

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import close, quietly, same_fit, simulated

from glmlogit import clogit, logit

# distributed leaves sockets for the garbage collector when a worker dies.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
FRAME = simulated(4, 2000)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=60, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_parquet_on_a_cluster(client, tmp_path):
    frame = FRAME.assign(y=FRAME.y.where(FRAME.g != "c", 1))
    dd.from_pandas(frame, 4).to_parquet(tmp_path)
    spread = dd.read_parquet(tmp_path)
    with quietly():
        local, result = (logit("y ~ x + g", d, cluster="site").fit() for d in (frame, spread))
    same_fit(local, result)
    assert result.separation.kind == "quasi-complete"
    close(result.predict(spread).compute(), local.predict())
    same_fit(*(clogit("y ~ x", data, groups="site").fit() for data in (frame, spread)))


def test_a_worker_killed_in_the_middle_of_the_fit(client, tmp_path):
    def load(frame, folder, number):
        with open(folder / "reads", "a") as log:
            log.write(f"{os.getpid()}\n")
        reads = len((folder / "reads").read_text().split())
        # The two passes that set the model up read 8 partitions; this is in Newton's second.
        if reads >= 14 and number == 1 and not (folder / "killed").exists():
            (folder / "killed").write_text(str(os.getpid()))
            os._exit(1)
        return frame.iloc[number::4]

    spread = dd.from_map(partial(load, FRAME, tmp_path), range(4), meta=FRAME.iloc[:0])
    model = logit("y ~ x + z + g", spread)
    assert not (tmp_path / "killed").exists()
    same_fit(logit("y ~ x + z + g", FRAME).fit(), model.fit())
    readers = pd.Series((tmp_path / "reads").read_text().split())
    assert (tmp_path / "killed").read_text() in set(readers) - {str(os.getpid())}
