"""Weights files: safetensors, with the network's description in the metadata."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from lndm_pyg.errors import InputError, NonFiniteError
from lndm_pyg.files import wrap_read_errors, write_atomically
from lndm_pyg.models.base import unwrap_network
from lndm_pyg.models.predictor import Predictor
from lndm_pyg.models.registry import (
    MODELS,
    build_model,
    describe_network,
    get_model_class,
    import_model,
)
from lndm_pyg.settings import dump_settings, parse_settings
from lndm_pyg.transforms import Normalizer

FORMAT_VERSION = 1
BEST_WEIGHTS_NAME, LAST_WEIGHTS_NAME = "best.safetensors", "last.safetensors"
STARTER_PATH = Path(__file__).with_name("starter.safetensors")
_METADATA_KEY = "lndm-pyg"
_REQUIRED_KEYS = ("format_version", "model", "settings", "conventions")


def _check_finite(tensors: dict[str, Tensor]) -> None:
    for key, tensor in tensors.items():
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise NonFiniteError(f"the weights contain NaN or infinity, in {key}")


def compute_weights_checksum(tensors: dict[str, Tensor]) -> int:
    checksum = 0
    for key in sorted(tensors):
        checksum = zlib.crc32(
            tensors[key].detach().cpu().reshape(-1).view(torch.uint8).numpy().data, checksum
        )
    return checksum


def save_weights(path: str | Path, predictor: Predictor, dtype: torch.dtype | None = None) -> None:
    """Write ``predictor`` atomically. ``dtype`` casts its floating-point tensors."""
    network = unwrap_network(predictor.network)
    # Copies, since safetensors rejects tensors that share memory, as tied weights do.
    tensors = {
        key: tensor.to("cpu", dtype if tensor.is_floating_point() else None, copy=True).contiguous()
        for key, tensor in network.state_dict().items()
    }
    _check_finite(tensors)
    name, settings = describe_network(network)
    metadata = {
        "format_version": FORMAT_VERSION,
        "model": name if name in MODELS else None,
        "import_path": None if name in MODELS else name,
        "settings": settings,
        "conventions": dump_settings(predictor.normalizer) | {"predict": predictor.task},
        "trained_shapes": None
        if predictor.trained_shapes is None
        else sorted(predictor.trained_shapes),
        "crc32": compute_weights_checksum(tensors),
    }
    with write_atomically(path, durable=True) as temporary_path:
        temporary_path.write_bytes(save(tensors, {_METADATA_KEY: json.dumps(metadata)}))


def resolve_weights_path(weights: str | Path) -> Path:
    """Map the name ``starter`` to the shipped weights, unless a file or directory has that name."""
    is_alias = str(weights) == STARTER_PATH.stem and not Path(weights).exists()
    return STARTER_PATH if is_alias else Path(weights)


def _find_weights_file(weights: str | Path) -> Path:
    path = resolve_weights_path(weights)
    if not path.is_dir():
        return path
    return path / (BEST_WEIGHTS_NAME if (path / BEST_WEIGHTS_NAME).exists() else LAST_WEIGHTS_NAME)


def read_weights_metadata(path: str | Path) -> dict[str, Any]:
    """Read a weights file's ``format_version``, ``model``, ``settings`` and ``conventions``."""
    path = _find_weights_file(path)
    with wrap_read_errors(path, "weights"), safe_open(path, "pt") as file:
        if _METADATA_KEY not in (file.metadata() or {}):
            raise InputError("was not saved by lndm-pyg")
        metadata = json.loads(file.metadata()[_METADATA_KEY])
        if metadata["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"has format {metadata['format_version']}; upgrade lndm-pyg to open it"
            )
        if metadata["model"] in MODELS:
            defaults = get_model_class(metadata["model"]).legacy_settings
            metadata["settings"] = defaults | metadata["settings"]
        return metadata | {key: metadata[key] for key in _REQUIRED_KEYS}


def load_weights(path: str | Path, network: torch.nn.Module | str | None = None) -> Predictor:
    """Load a weights file, or the best weights of a run directory, on the CPU.

    Args:
        network: Load into this module instead of building one. A user's own network
            requires this, or its import path ``my_package:MyNetwork``.
    """
    path = _find_weights_file(path)
    metadata = read_weights_metadata(path)
    with wrap_read_errors(path, "weights"):
        tensors = load_file(path)
        if "crc32" in metadata and metadata["crc32"] != compute_weights_checksum(tensors):
            raise InputError("is corrupt: its tensors do not match their checksum")
        _check_finite(tensors)
        conventions = dict(metadata["conventions"])
        task = conventions.pop("predict")
        normalizer = parse_settings(Normalizer, conventions, "conventions.")
        if not isinstance(network, torch.nn.Module):
            import_model(network)
            if (name := network or metadata["model"] or metadata.get("import_path")) is None:
                raise InputError(
                    "contains your own network: pass it as --model, "
                    "or call load_weights(path, module)"
                )
            with torch.random.fork_rng(devices=[]):  # Loading must not advance the caller's RNG.
                network = build_model(name, **metadata["settings"]).eval()
        network = unwrap_network(network)
        _check_shapes(tensors, network)
        network.load_state_dict(tensors)
    signatures = metadata.get("trained_shapes")
    return Predictor(
        network, normalizer, task, None if signatures is None else frozenset(signatures)
    )


def _check_shapes(tensors: dict[str, Tensor], network: torch.nn.Module) -> None:
    """Check all keys first, since torch loads the matching ones before it raises."""
    state = network.state_dict()
    for key in sorted(state.keys() | tensors.keys()):
        if key in state and key in tensors and torch.nn.parameter.is_lazy(state[key]):
            continue
        actual, expected = (
            list(source[key].shape) if key in source else "absent" for source in (tensors, state)
        )
        if actual != expected:
            raise InputError(f"does not match the network: {key} is {actual}, expected {expected}")
