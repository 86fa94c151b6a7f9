"""Append generated points to an array or a ``Data``, with a value in every attribute."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from lndm_pyg.completion.normals import estimate_outward_normals, get_generated_normals
from lndm_pyg.completion.surface import concat_surfaces
from lndm_pyg.errors import InputError, NonFiniteError
from lndm_pyg.io import check_point_limit
from lndm_pyg.transforms import get_point_keys


def to_finite_points(pos: Any) -> Tensor:
    if not isinstance(pos, Tensor):
        array = np.asarray(pos)
        if array.dtype.kind not in "fiu":
            raise InputError(f"must be numbers in shape [points, 3], not {array.dtype}")
        dtype = np.float32 if array.dtype == np.float32 else np.float64
        pos = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    if pos.shape[1:] != (3,):
        raise InputError(f"must be numbers in shape [points, 3], not {list(pos.shape)}")
    check_point_limit(len(pos))
    pos = pos.cpu() if pos.dtype == torch.float32 else pos.cpu().double()
    if not np.isfinite(pos.detach().numpy()).all():
        raise NonFiniteError("contains NaN or infinity")
    return pos


def concat_results(results: Sequence[Data]) -> Data:
    """Concatenate the generated points of several objects."""
    if len(results) < 2:
        return results[0] if results else Data(pos=torch.empty(0, 3, dtype=torch.float64))
    return concat_surfaces(results)


def concat_meshes(meshes: Sequence[Data]) -> Data:
    batch = Batch.from_data_list(meshes)
    return Data(**{key: batch[key] for key, _ in meshes[0]})


def translate_instance_ids(generated: Data, ids: Tensor) -> Tensor:
    """Return for each generated point the value of ``ids [N]`` at a point of its object."""
    input_ids, indices = np.unique(generated.input_instance_id.numpy(), return_index=True)
    positions = np.searchsorted(input_ids, generated.instance_id.numpy()).clip(max=len(indices) - 1)
    return ids[indices[positions]]


def concat_points(points: Any, generated_points: Tensor) -> Any:
    """Concatenate in the container type and dtype of ``points``. Integers become float64."""
    if isinstance(points, Tensor):
        points = points if points.is_floating_point() else points.double()
        return torch.cat([points, generated_points.to(points)], dim=-2)
    dtype = points.dtype if points.dtype.kind == "f" else None
    return np.concatenate([points, generated_points.numpy()], axis=-2, dtype=dtype)


def _concat_attribute(values: Any, generated_values: Tensor | None, count: int) -> Any:
    """Append ``generated_values``, or else ``count`` zeros, to a per-point attribute."""
    if isinstance(values, list):
        return values + [None] * count
    if isinstance(values, np.ndarray):
        tail = np.zeros((count, *values.shape[1:]), values.dtype)
        tail[...] = tail if generated_values is None else generated_values.detach().numpy()
        return np.concatenate([values, tail])
    tail = values.new_zeros(count, *values.shape[1:])
    return torch.cat(
        [values, tail if generated_values is None else generated_values.to(tail).view_as(tail)]
    )


def append_generated_points(data: Data, generated: Data) -> Data:
    """Append ``generated`` to ``data`` in place, and extend every per-point attribute."""
    size, count, generated = len(data.pos), len(generated.pos), copy.copy(generated)
    device = data.pos.device if isinstance(data.pos, Tensor) else None
    generated["generated"] = torch.ones(count, dtype=torch.bool)
    if "generated" not in data:
        data["generated"] = torch.zeros(size, dtype=torch.bool, device=device)
    if "confidence" in generated and "confidence" not in data:
        data.confidence = torch.ones(size, device=device)
    if "instance_id" in data:  # The caller's ids are kept, and extended to the generated points.
        if "input_instance_id" in generated and count:
            ids = torch.as_tensor(data.instance_id).cpu()
            generated.instance_id = translate_instance_ids(generated, ids)
    elif "input_instance_id" in generated:
        data.instance_id = generated.input_instance_id.to(device)
    normal_key = next(
        (key for key in ("normal", "norm") if np.shape(data.get(key))[1:] == (3,)), None
    )
    if normal_key is not None:
        generated[normal_key] = get_generated_normals(generated)
    elif "normal" in generated:
        data.normal = estimate_outward_normals(to_finite_points(data.pos), generated).to(device)
    for key in get_point_keys(data):
        if key != "pos":
            data[key] = _concat_attribute(data[key], generated.get(key), count)
    data.pos = concat_points(data.pos, generated.pos)
    if "num_nodes" in data:
        del data["num_nodes"]
    return data
