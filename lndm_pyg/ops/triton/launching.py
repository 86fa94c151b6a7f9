"""Kernel launches, and the tile sizes of the searches."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from lndm_pyg.errors import NeighborLimitError
from lndm_pyg.ops.triton.search import knn_kernel, nearest_kernel, radius_kernel

_MAX_NEIGHBORS = 4096
# One warp, so that the reductions and the loops' exit tests need no barrier.
_KNN_TILE = {"QUERIES": 4, "BLOCK_SIZE": 128, "num_warps": 1}
_RADIUS_TILE = {"QUERIES": 4, "BLOCK_SIZE": 128, "num_warps": 1}
_NEAREST_TILE = {"QUERIES": 64, "BLOCK_SIZE": 32, "num_warps": 4}


class SearchTensors(NamedTuple):
    x: Tensor  # [D, N], the searched points.
    y: Tensor  # [D, M], the queries.
    begins: Tensor  # [M], int32. Each query searches x[:, begin:end].
    ends: Tensor


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **options: Any) -> None:
    """Launch ``kernel`` without fused multiply-adds, so that distances round as on the CPU."""
    if all(grid):
        with torch.cuda.device(args[0].get_device()):  # A host tensor's -1 selects nothing.
            kernel[grid](*args, **options, enable_fp_fusion=False)


def _launch_search(
    kernel: Any, tensors: SearchTensors, out: Tensor, *args: Any, **options: int
) -> Tensor:
    (dims, size_x), size_y = tensors.x.shape, out.size(0)
    grid = (cdiv(size_y, options["QUERIES"]),)
    launch(kernel, grid, *tensors, out, size_x, size_y, *args, DIMS=dims, **options)
    return out


def search_knn(tensors: SearchTensors, k: int, drops_loops: bool = False) -> Tensor:
    """Return the nearest ``[M, k]``, then -1. With ``drops_loops``, query i skips point i."""
    if k > _MAX_NEIGHBORS:
        raise NeighborLimitError(k, _MAX_NEIGHBORS)
    out = tensors.x.new_empty(tensors.y.size(1), k, dtype=torch.long)
    slots = max(next_power_of_2(k), 32)
    tile = _KNN_TILE | {
        "QUERIES": max(_KNN_TILE["QUERIES"] * 32 // slots, 1),
        "num_warps": max(slots // 512, _KNN_TILE["num_warps"]),
    }
    return _launch_search(knn_kernel, tensors, out, k, int(drops_loops), SLOTS=slots, **tile)


def search_radius(
    tensors: SearchTensors, k: int, squared_radius: float, drops_loops: bool = False
) -> Tensor:
    """Return the lowest indices ``[M, k]`` within the radius, then -1."""
    out = tensors.x.new_full((tensors.y.size(1), k), -1, dtype=torch.long)
    args = k, int(drops_loops), squared_radius
    return _launch_search(radius_kernel, tensors, out, *args, **_RADIUS_TILE)


def search_nearest(tensors: SearchTensors) -> Tensor:
    out = tensors.x.new_empty(tensors.y.size(1), dtype=torch.long)
    return _launch_search(nearest_kernel, tensors, out, **_NEAREST_TILE)
