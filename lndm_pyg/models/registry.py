"""The table of named models, and users' networks named by an import path."""

import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from lndm_pyg.errors import InputError
from lndm_pyg.models import baselines
from lndm_pyg.models.base import CompletionNetwork
from lndm_pyg.models.paper import LNDMNet, PaperSettings
from lndm_pyg.models.refining import RefiningNet, RefiningSettings
from lndm_pyg.models.surface import SurfaceNet, SurfaceSettings
from lndm_pyg.settings import dump_settings, parse_settings

# Each model's network class and settings class.
MODELS: dict[str, tuple[Any, Any]] = {
    "lndm": (RefiningNet, RefiningSettings),
    "surface": (SurfaceNet, SurfaceSettings),
    "paper": (LNDMNet, PaperSettings),
    "pfnet": (baselines.PFNet, baselines.PFNetSettings),
    "pcn": (baselines.PCN, baselines.PCNSettings),
    "lgan-ae": (baselines.LGANAE, baselines.LGANSettings),
    "capsule": (baselines.CapsuleNet, baselines.CapsuleSettings),
    "mstcn": (baselines.MSTCN, baselines.MSTCNSettings),
    "grnet": (baselines.GRNet, baselines.GRNetSettings),
    "snowflake": (baselines.SnowflakeNet, baselines.SnowflakeSettings),
    "adapointr": (baselines.AdaPoinTr, baselines.AdaPoinTrSettings),
}
# The classes that the user has named in this process. A path read from a file is never imported.
_imported_classes: dict[str, type[torch.nn.Module]] = {}
_ORIGIN_ATTRIBUTE = "_lndm_origin"


def is_import_path(name: Any) -> bool:
    return isinstance(name, str) and ":" in name


def import_model(name: str | None) -> None:
    """Import the class ``package.module:Class``, also from the working directory.

    Call this only on a name that the user passed. It ignores the names in ``MODELS``.
    """
    if name is None or not is_import_path(name):
        return
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # Loader workers import it again.
    try:
        network_class = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"model {name!r} cannot be imported: {error}") from error
    if not (isinstance(network_class, type) and issubclass(network_class, torch.nn.Module)):
        raise InputError(f"model {name!r} is not a subclass of torch.nn.Module")
    _imported_classes[name] = network_class


def _get_entry(name: Any) -> tuple[Any, Any]:
    if not isinstance(name, str) or name not in MODELS:
        raise InputError(
            f"unknown model {name!r}; choose from {', '.join(MODELS)}, or pass my_package:MyNetwork"
        )
    return MODELS[name]


def get_model_class(name: str) -> type[CompletionNetwork]:
    """Return the class with the model's training defaults: the base class for a plain module."""
    network_class: Any = (
        _imported_classes.get(name, object) if is_import_path(name) else _get_entry(name)[0]
    )
    return network_class if issubclass(network_class, CompletionNetwork) else CompletionNetwork


def resolve_model_settings(
    name: str, values: Mapping[str, Any], task_values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return all settings of a named model, or the keyword arguments of an imported one."""
    if is_import_path(name):
        return dict(values)
    return dump_settings(parse_settings(_get_entry(name)[1], {**task_values, **values}, "network."))


def build_model(name: str, /, **settings: Any) -> torch.nn.Module:
    """Create a network with random weights, as in ``build_model("paper", output_points=2048)``."""
    if not is_import_path(name):
        network_class, settings_class = _get_entry(name)
        return network_class(parse_settings(settings_class, settings, "network."))
    if name not in _imported_classes:
        raise InputError(
            f"uses the network {name!r}, which is imported only on request: pass it as --model, "
            "or call load_weights(path, module)"
        )
    try:
        network = _imported_classes[name](**settings)
    except TypeError as error:
        raise InputError(
            f"model {name!r} rejects the network settings {settings}: {error}"
        ) from error
    setattr(network, _ORIGIN_ATTRIBUTE, (name, settings))
    return network


def describe_network(network: torch.nn.Module) -> tuple[str, dict[str, Any]]:
    """Return the key in ``MODELS`` or else the import path, and the arguments to build it."""
    for name, (network_class, _) in MODELS.items():
        if type(network) is network_class:
            return name, dump_settings(network.settings)
    import_path = f"{type(network).__module__}:{type(network).__qualname__}"
    return getattr(network, _ORIGIN_ATTRIBUTE, (import_path, {}))
