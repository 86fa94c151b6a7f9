"""The attributes of a sample, and the operations that keep them consistent with ``pos``.

Besides ``pos [N, 3]`` and any per-point attributes ``[N, ...]``, a sample may have:

- hints: ``up [1, 3]``, ``sensor_position [1, 3]`` and ``box_corners [8, 3]``
- labels: ``target [M, 3]``, ``target_normal [M, 3]``, ``queries [Q, 3]`` with their
  ``occupancy [Q]``, and the mesh's ``triangles [F, 3, 3]``
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg.geometry import Direction, Frame, parse_direction
from lndm_pyg.ops import nearest

HINT_KEYS = ("up", "sensor_position", "box_corners")
LABEL_KEYS = ("target", "target_normal", "queries", "occupancy", "triangles", "is_whole")
POSITION_KEYS = ("pos", "target", "queries", "triangles", "sensor_position", "box_corners")
NORMAL_KEYS = {"normal": "pos", "norm": "pos", "target_normal": "target"}  # With their points.
_INDEX_KEYS = ("edge_index", "face")
_NON_POINT_KEYS = {*HINT_KEYS, *LABEL_KEYS, "face", "ptr"}


def to_float32(points: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(points, np.float32))


def get_up(data: Data) -> np.ndarray:
    """Return the sample's up direction ``[3]``, or z if it has none."""
    return parse_direction(data.get("up", "z"))


def set_up(data: Data, up: Direction) -> Data:
    data["up"] = torch.from_numpy(parse_direction(up)[None])
    return data


def get_point_keys(data: Data) -> list[str]:
    """Return the keys of the tensors, arrays and lists with one entry per point of ``pos``."""
    return [
        key
        for key, value in data.items()
        if key not in _NON_POINT_KEYS
        and not key.startswith(("edge", "target"))
        and (isinstance(value, list) or getattr(value, "ndim", 0) > 0)
        and len(value) == len(data["pos"])
    ]


def _take(values: Any, indices: np.ndarray) -> Any:
    if isinstance(values, Tensor):
        return values.index_select(0, torch.from_numpy(indices).to(values.device))
    return values[indices] if isinstance(values, np.ndarray) else [values[i] for i in indices]


def select_points(data: Data, indices: np.ndarray) -> Data:
    """Keep the points at ``indices`` (or a mask), and the edges and faces between them."""
    indices = np.flatnonzero(indices) if indices.dtype == bool else indices
    for key in _INDEX_KEYS:
        if key in data:
            new_indices = torch.full((len(data["pos"]),), -1)
            new_indices[indices] = torch.arange(len(indices))
            remapped = new_indices[data[key]]
            is_kept = (remapped >= 0).all(0)
            for name in data.edge_attrs() if key == "edge_index" else ():
                if name != key:
                    data[name] = data[name][is_kept]
            data[key] = remapped[:, is_kept]
    for key in get_point_keys(data):
        data[key] = _take(data[key], indices)
    if "num_nodes" in data:
        del data["num_nodes"]
    return data


def select_target(data: Data, indices: np.ndarray) -> Data:
    """Keep the target points at ``indices``."""
    for key in ("target", "target_normal"):
        if key in data:
            data[key] = _take(data[key], indices)
    return data


def replace_points(data: Data, pos: Tensor) -> Data:
    """Set ``pos`` to new points. Each takes the attributes of the nearest previous point."""
    if "pos" in data:
        for key in _INDEX_KEYS:
            if key in data:
                del data[key]
        if get_point_keys(data) != ["pos"]:
            select_points(data, nearest(pos, data["pos"]).numpy())
    data["pos"] = pos
    return data


def transform_points(
    data: Data,
    map_points: Callable[[Tensor], Tensor],
    map_normals: Callable[[Tensor, Tensor], Tensor],
) -> Data:
    """Apply ``map_points(points)`` to all positions, and ``map_normals(normals, points)``."""
    values = data.to_dict()
    for key, points_key in NORMAL_KEYS.items():
        if key in values and np.shape(values[key])[1:] == (3,):
            normals = torch.as_tensor(values[key])
            data[key] = normalize(map_normals(normals, values[points_key])).to(normals.dtype)
    for key in POSITION_KEYS:
        if key in values:
            data[key] = map_points(torch.as_tensor(values[key]))
    return data


def apply_linear_map(data: Data, matrix: np.ndarray) -> Data:
    """Apply ``points @ matrix`` to the sample. ``up`` is unchanged."""
    linear_map = torch.from_numpy(matrix)
    return transform_points(
        data,
        lambda points: points @ linear_map.to(points),
        lambda normals, _: normals @ linear_map.inverse().T.to(normals),
    )


def apply_frame(data: Data, frame: Frame) -> Data:
    """Transform the sample, including ``up``, to the local float32 coordinates of ``frame``."""
    if "up" in data:
        data["up"] = frame.directions_to_local(torch.from_numpy(get_up(data)[None])).float()
    return transform_points(
        data,
        lambda points: frame.world_to_local(points).float(),
        lambda normals, _: frame.directions_to_local(normals),
    )
