"""Backend selection by device.

A backend is a module with the functions that :mod:`lndm_pyg.ops.kernels` calls.
"""

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.compiler import is_compiling

from lndm_pyg.errors import InputError

_PACKAGES = {"cpu": "numba", "triton": "triton", "cluster": "torch_cluster"}
_BACKEND_KEY = os.environ.encodekey("LNDM_BACKEND")
_MIN_COMPUTE_CAPABILITY = (7, 0)  # For relaxed atomics.


@cache
def _is_installed(name: str) -> bool:
    return find_spec(_PACKAGES[name]) is not None


@cache
def _import_backend(name: str) -> ModuleType:
    """Import lazily, so that importing a layer does not import a compiler."""
    return import_module(f"lndm_pyg.ops.{name}")


@cache
def find_triton_problem(device: torch.device) -> str | None:
    """Return why Triton cannot run on the CUDA ``device``, or ``None`` if it can."""
    if not _is_installed("triton"):
        return "Triton is not installed (on Windows, the package is triton-windows)"
    if (
        torch.version.hip is None
        and torch.cuda.get_device_capability(device) < _MIN_COMPUTE_CAPABILITY
    ):
        return "the GPU's compute capability is below 7.0"
    try:
        import_module("triton").runtime.driver.active.get_current_target()  # Compiles a C module.
    except Exception as error:
        return f"Triton cannot start; it requires a C compiler and Python.h ({str(error)[:120]})"
    return None


def _check_triton(device: torch.device) -> None:
    if problem := find_triton_problem(device):
        raise InputError(
            f"CUDA requires Triton, but {problem}. "
            "Set LNDM_BACKEND=cpu to run the kernels on the CPU instead, which is slower."
        )


def get_backend_name(device: torch.device) -> str:
    """Return ``LNDM_BACKEND`` if it is set; otherwise triton for CUDA, and cpu for the rest."""
    name = os.environ.get("LNDM_BACKEND") or ("triton" if device.type == "cuda" else "cpu")
    if name not in _PACKAGES:
        raise InputError(f"LNDM_BACKEND must be one of {', '.join(_PACKAGES)}, not {name!r}")
    if name == "triton" and device.type == "cuda":
        _check_triton(device)
    if not _is_installed(name):
        raise InputError(f"LNDM_BACKEND={name} requires {_PACKAGES[name]}, which is not installed")
    if name == "triton" and device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        return "cpu"  # Loading and scoring use host tensors, also in a GPU run.
    return name


def get_backend(device: torch.device) -> ModuleType:
    return _import_backend(get_backend_name(device))


def get_direct_backend(pos: Any) -> Any:
    """Return the ``direct`` module of the backend for ``pos``, or ``None`` under a tracer."""
    if (
        is_compiling()
        or type(pos) is not Tensor
        or _are_functorch_transforms_active()
        or _is_tracing()
        or _len_torch_dispatch_stack()
    ):
        return None
    # os.environ.get() takes a microsecond for an unset variable, a fifth of a small search.
    if pos.is_cpu and _BACKEND_KEY not in os.environ._data:  # type: ignore[attr-defined]
        return _import_backend("cpu.direct")
    name = get_backend_name(pos.device)
    return None if name == "cluster" else _import_backend(f"{name}.direct")


def get_fused_backend(device: torch.device) -> ModuleType:
    """Return the backend for nearest-neighbor search and pooling, which torch-cluster lacks."""
    if (name := get_backend_name(device)) != "cluster":
        return _import_backend(name)
    if device.type == "cuda":
        _check_triton(device)
    return _import_backend("triton" if device.type == "cuda" else "cpu")


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Validate ``device``. ``None`` selects CUDA if the kernels can run there, else the CPU."""
    if device is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        device = torch.device("cuda")
        if os.environ.get("LNDM_BACKEND") != "cpu" and (problem := find_triton_problem(device)):
            warnings.warn(f"running on the CPU, since {problem}", stacklevel=3)
            return torch.device("cpu")
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:  # The type depends on the build.
        cause = str(error).partition("\n")[0][:120]
        raise InputError(f"device {str(device)!r} is not available: {cause}") from error
