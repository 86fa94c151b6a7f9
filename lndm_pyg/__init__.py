"""Point cloud completion for PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lndm_pyg.completion import Completer, complete, complete_mesh

__all__ = ["Completer", "complete", "complete_mesh"]
_PACKAGES = (
    "config",
    "datasets",
    "evaluation",
    "geometry",
    "io",
    "losses",
    "metrics",
    "models",
    "nn",
    "ops",
    "training",
    "transforms",
    "viz",
)


def __getattr__(name: str) -> Any:
    """Import lazily, so that using only a layer loads nothing else."""
    if name in __all__:
        return getattr(import_module("lndm_pyg.completion"), name)
    if name in _PACKAGES:
        return import_module(f"lndm_pyg.{name}")
    raise AttributeError(f"module 'lndm_pyg' has no attribute {name!r}")
