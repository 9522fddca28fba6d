"""Choosing how to read the caller's data."""

from typing import Any

from glmlogit.data.dataset import Dataset, Request, read_dataset
from glmlogit.data.frames import Frame


def open_dataset(request: Request, data: Any) -> Dataset:
    """Read a frame."""
    return read_dataset(request, Frame(data))
