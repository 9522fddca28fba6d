"""The progress bar asks little of standard error."""

import io
import sys
from types import SimpleNamespace

import pytest
from support import simulated

from glmlogit import logit


def closed():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize("notebook", [False, True])
@pytest.mark.parametrize("stream", [None, closed(), SimpleNamespace(write=len)])
def test_work_goes_on_without_a_usable_standard_error(stream, notebook, monkeypatch):
    result = logit("y ~ x + g", simulated()).fit()
    monkeypatch.setattr(sys, "stderr", stream)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    assert len(result.anova()) == 2 and len(result.table().to_frame()) == 4
