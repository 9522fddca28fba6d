"""Choosing how to read the caller's data."""

from typing import Any

from glmlogit.blocks.partitioned import is_dask
from glmlogit.data.dataset import Dataset, Request, read_dataset
from glmlogit.data.frames import Frame
from glmlogit.data.partitions import read_partitions


def open_dataset(request: Request, data: Any) -> Dataset:
    """Read a frame in memory, or the partitions of a Dask frame."""
    return read_partitions(request, data) if is_dask(data) else read_dataset(request, Frame(data))
