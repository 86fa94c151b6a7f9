from importlib.util import find_spec

import pytest
import torch

GPU = torch.cuda.is_available()


@pytest.fixture(params=["cpu", "triton", "cluster"])
def device(request, monkeypatch):
    """Force each backend in turn, and return the device that it runs on."""
    package = {"cpu": "numba", "triton": "triton", "cluster": "torch_cluster"}[request.param]
    if find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    monkeypatch.setenv("LNDM_BACKEND", request.param)
    return "cuda" if GPU and request.param != "cpu" else "cpu"
