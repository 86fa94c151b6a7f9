import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
import torch

from lndm_pyg.ops import backends, fps

CUDA = torch.device("cuda")


def test_triton_is_cuda_default_even_with_torch_cluster(monkeypatch):
    monkeypatch.delenv("LNDM_BACKEND", raising=False)
    monkeypatch.setattr(backends, "_is_installed", lambda name: True)
    monkeypatch.setattr(backends, "find_triton_problem", lambda device: None)
    names = [backends.get_backend_name(torch.device(name)) for name in ("cuda", "cpu", "mps")]
    assert names == ["triton", "cpu", "cpu"]


def test_forced_triton_still_serves_host_tensors(monkeypatch):
    monkeypatch.setenv("LNDM_BACKEND", "triton")
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(backends, "_is_installed", lambda name: True)
    assert len(fps(torch.rand(8, 3), count=3)) == 3


@pytest.mark.parametrize(
    ("forced", "message"), [("cluster", "requires torch_cluster"), ("gpu", "one of cpu")]
)
def test_unavailable_backend_is_rejected(monkeypatch, forced, message):
    monkeypatch.setenv("LNDM_BACKEND", forced)
    monkeypatch.setattr(backends, "_is_installed", {"cpu"}.__contains__)
    with pytest.raises(ValueError, match=message):
        fps(torch.rand(4, 3))


@pytest.mark.parametrize(
    ("is_installed", "capability", "cause"),
    [(False, (9, 0), "not installed"), (True, (6, 1), "below 7.0"), (True, (9, 0), "C compiler")],
)
def test_default_device_is_cpu_if_triton_cannot_run(monkeypatch, is_installed, capability, cause):
    monkeypatch.delenv("LNDM_BACKEND", raising=False)
    monkeypatch.setattr(backends, "find_triton_problem", backends.find_triton_problem.__wrapped__)
    monkeypatch.setattr(backends, "_is_installed", lambda name: is_installed)
    monkeypatch.setattr(backends, "import_module", mock.Mock(side_effect=RuntimeError("no gcc")))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    with pytest.warns(UserWarning, match=f"running on the CPU.*{cause}"):
        assert backends.resolve_device(None).type == "cpu"
    with pytest.raises(ValueError, match=f"CUDA requires Triton.*{cause}"):
        backends.get_backend_name(CUDA)


@pytest.mark.skipif(find_spec("triton") is None, reason="triton is not installed")
def test_every_triton_kernel_compiles_for_sm_70_to_sm_90():
    script = Path(__file__).with_name("compile_ahead.py")
    output = subprocess.check_output(
        [sys.executable, script], env=os.environ | {"TRITON_INTERPRET": "0"}, text=True
    )
    kernels = (
        "resident",
        "streaming",
        "knn",
        "radius",
        "nearest",
        "pool",
        "backward",
        "validation",
    )
    assert set(output.splitlines()) == {
        f"{name}_kernel sm_{arch}" for name in kernels for arch in (70, 80, 90)
    }
