"""Eager searches on float32 tensors, validated on the device, so that few steps synchronize.

Input that is invalid, or needs a conversion, gives ``None``. The general path then handles it.
"""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from lndm_pyg.ops.clouds import table_to_edges
from lndm_pyg.ops.triton import launching
from lndm_pyg.ops.triton.launching import SearchTensors
from lndm_pyg.ops.triton.validation import INVALID_INPUT, validation_kernel

_MAX_TABLE_WIDTH = 256  # The general path limits a wider table to the size of the clouds.
_MAX_INDEX = 2**31 - 1
_BLOCK_SIZE = 256


def _is_tensor(value: Any, dtype: torch.dtype, ndim: int, device: torch.device) -> bool:
    return (
        type(value) is Tensor
        and value.dtype is dtype
        and value.dim() == ndim
        and value.device == device
        and value.numel() > 0
    )


def _validate(
    x: Any, y: Any, batch_x: Any, batch_y: Any, batch_size: int | None, min_size: int
) -> tuple[SearchTensors, Tensor] | None:
    """Return the input of the search kernels, and the pending status of its validation."""
    device, has_batch = x.device, batch_x is not None or batch_y is not None
    for pos, batch in ((x, batch_x), (y, batch_y)):
        if not _is_tensor(pos, torch.float32, 2, device) or pos.size(1) != x.size(1):
            return None
        if has_batch and not (
            _is_tensor(batch, torch.int64, 1, device) and batch.size(0) == pos.size(0)
        ):
            return None
    (size_x, dims), size_y = x.shape, y.size(0)
    status = torch.zeros(1, dtype=torch.int32, device=device)
    tensors = SearchTensors(
        x.new_empty(dims, size_x),
        x.new_empty(dims, size_y),
        status.new_empty(size_y),
        status.new_empty(size_y),
    )
    launching.launch(
        validation_kernel,
        (cdiv(max(size_x, size_y), _BLOCK_SIZE),),
        x.contiguous(),
        y.contiguous(),
        *((batch_x.contiguous(), batch_y.contiguous()) if has_batch else (status, status)),
        *tensors,
        status,
        size_x,
        size_y,
        _MAX_INDEX if batch_size is None else int(batch_size),
        min_size,
        DIMS=dims,
        HAS_BATCH=has_batch,
        BLOCK_SIZE=_BLOCK_SIZE,
        num_warps=8,
    )
    return tensors, status


def find_edges(
    x: Any,
    y: Any,
    batches: tuple[Any, Any, int | None],
    k: int,
    center_dim: int,
    drops_loops: bool,
    squared_radius: float | None = None,
) -> Tensor | None:
    """Return edges ``[2, E]`` to each ``y`` from its ``k`` nearest, or first within a radius."""
    k = int(k)
    if k > _MAX_TABLE_WIDTH or not (validated := _validate(x, y, *batches, k + drops_loops)):
        return None
    tensors, pending_status = validated
    if squared_radius is None:
        table = launching.search_knn(tensors, k, drops_loops)
    else:
        table = launching.search_radius(tensors, k, squared_radius, drops_loops)
    status = int(pending_status)
    if status & INVALID_INPUT.value:
        return None
    return table_to_edges(table, center_dim, has_padding=bool(status) or squared_radius is not None)


def find_nearest(x: Any, y: Any, batch_x: Any, batch_y: Any) -> Tensor | None:
    """Return the index ``[M]`` of the nearest of ``x`` for each ``y``."""
    if not (validated := _validate(x, y, batch_x, batch_y, None, 1)):
        return None
    indices = launching.search_nearest(validated[0])
    return None if int(validated[1]) else indices
