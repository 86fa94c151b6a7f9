"""Conversion of a ragged batch to the dense clouds that the networks take."""

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from lndm_pyg.errors import InputError
from lndm_pyg.ops import batch_to_ptr, resample


def get_ptr(data: Data) -> Tensor:
    """Validate ``data.pos``, and return its cloud offsets ``[B + 1]``."""
    pos = data.pos
    if pos is None or pos.dim() != 2 or pos.size(1) != 3:
        actual = pos if pos is None else list(pos.shape)
        raise InputError(f"pos must have shape [points, 3], not {actual}")
    return data.ptr if hasattr(data, "ptr") else batch_to_ptr(data.batch, len(pos), None, "batch")


def dense_input(data: Data, count: int, random_start: bool) -> Tensor:
    """Sample ``count`` points of each cloud of ``data.pos`` by FPS, as ``[B, count, 3]``.

    A smaller cloud repeats its points, so no later shape depends on the data.
    """
    ptr = get_ptr(data)
    return data.pos.float()[resample(data.pos, ptr, count, random_start)]


def move_to_device(batch: Batch, device: torch.device) -> Batch:
    """Move ``batch`` in place, except for its offsets, which the kernels read on the host."""
    keys = [key for key in batch.keys() if not key.endswith("ptr")]  # noqa: SIM118
    return batch.to(device, *keys, non_blocking=device.type == "cuda")


def split_points(points: Tensor, offsets: Tensor) -> Tensor:
    """Return the children ``[B, N * r, 3]`` of ``points [B, N, 3]``, from ``N * r * 3`` offsets."""
    return (points.unsqueeze(2) + offsets.reshape(*points.shape[:2], -1, 3)).flatten(1, 2)
