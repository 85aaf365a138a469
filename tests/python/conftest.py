import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def cuda(request):
    """For a test that has no meaning on the CPU."""
    return request.param
