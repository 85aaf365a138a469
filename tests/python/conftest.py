import re

import pytest
import torch

from lanewise._core import replay

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def cuda(request):
    """For a test that has no meaning on the CPU."""
    return request.param


@pytest.fixture(autouse=True)
def _same_inputs():
    """A test compares two largest errors, and on a few draws in 100 even an exact kernel loses."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_replays():
    """A test that spies on launches must not find them replayed from an earlier one."""
    replay.forget()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the cases that need a GPU, so that ctest reports them apart."""
    for item in items:
        reasons = (mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif"))
        if any(re.search("GPU|CUDA", reason) for reason in reasons):
            item.add_marker("gpu")
