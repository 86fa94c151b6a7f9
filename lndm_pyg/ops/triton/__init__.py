"""The Triton backend, the default on CUDA."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from lndm_pyg.ops.clouds import ptr_to_batch
from lndm_pyg.ops.gpu import copy_to_device, group_edges, repeat_samples
from lndm_pyg.ops.triton import launching
from lndm_pyg.ops.triton.farthest import resident_kernel, streaming_kernel
from lndm_pyg.ops.triton.launching import SearchTensors
from lndm_pyg.ops.triton.pooling import backward_kernel, pool_kernel

__all__ = ["fps", "group_edges", "knn", "nearest", "pool", "pool_backward", "radius"]

_MAX_RESIDENT_POINTS = 8192  # Four floats a point, in half of a multiprocessor's registers.
_MAX_WARPS = 16  # 1024 threads on AMD cards, whose wavefronts are 64 wide.


def fps(pos: Tensor, ptr: Tensor, starts: Tensor, out_ptr: Tensor, total: int) -> Tensor:
    out = pos.new_empty(total, dtype=torch.long)
    bounds = (copy_to_device(values.int(), pos) for values in (ptr, starts, out_ptr))
    args, grid = (pos.T.contiguous(), *bounds, out, len(pos)), (len(starts),)
    block_size = max(next_power_of_2(int(ptr.diff().max())), 32)
    if pos.size(1) == 3 and block_size <= _MAX_RESIDENT_POINTS:
        launching.launch(
            resident_kernel, grid, *args, BLOCK_SIZE=block_size, num_warps=max(block_size // 512, 1)
        )
    else:
        min_squared_distances = torch.full_like(pos[:, 0], torch.inf)
        block_size = min(block_size, _MAX_RESIDENT_POINTS)
        launching.launch(
            streaming_kernel,
            grid,
            *args,
            min_squared_distances,
            DIMS=pos.size(1),
            BLOCK_SIZE=block_size,
            num_warps=min(max(block_size // 256, 1), _MAX_WARPS),
        )
    return repeat_samples(out, out_ptr, ptr, out_ptr, total)


def _make_search_tensors(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor) -> SearchTensors:
    batch, bounds = ptr_to_batch(ptr_y, len(y), y.device), copy_to_device(ptr_x.int(), x)
    return SearchTensors(x.T.contiguous(), y.T.contiguous(), bounds[batch], bounds[1:][batch])


def knn(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int) -> Tensor:
    return launching.search_knn(_make_search_tensors(x, y, ptr_x, ptr_y), k)


def radius(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int, squared_radius: float
) -> Tensor:
    return launching.search_radius(_make_search_tensors(x, y, ptr_x, ptr_y), k, squared_radius)


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, both: bool
) -> tuple[Tensor, Tensor]:
    out = launching.search_nearest(_make_search_tensors(x, y, ptr_x, ptr_y))
    return out, nearest(y, x, ptr_y, ptr_x, False)[0] if both else out.new_empty(0)


def _launch_pooling(kernel: Any, *tensors: Tensor) -> None:
    count, channels = tensors[1].shape
    width = min(max(next_power_of_2(channels), 16), 128)
    grid = cdiv(count, 1024 // width), cdiv(channels, width)
    dense = (tensor.contiguous() for tensor in tensors)
    launching.launch(
        kernel, grid, *dense, count, channels, CENTERS=1024 // width, CHANNELS=width, num_warps=4
    )


def pool(
    h_source: Tensor, h_center: Tensor, ptr: Tensor, neighbors: Tensor
) -> tuple[Tensor, Tensor]:
    max_values, mean = h_center.new_empty(h_center.shape), h_center.new_empty(h_center.shape)
    _launch_pooling(pool_kernel, h_source, h_center, ptr, neighbors, max_values, mean)
    return max_values, mean


def pool_backward(h_source: Tensor, *saved_and_gradients: Tensor) -> Tensor:
    grad = h_source.new_zeros(h_source.shape)
    _launch_pooling(backward_kernel, h_source, *saved_and_gradients, grad)
    return grad
