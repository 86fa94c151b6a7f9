"""Whole calls on one small cloud, where Python's overhead would exceed the search.

A cloud is passed as the address and the shape of a contiguous float32 tensor, since converting the
tensor to an array takes a microsecond. Each kernel validates its input.
"""

from typing import Any

import numpy as np

from lndm_pyg.jit import inlined, kernel, view_points
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.batches import is_finite, write_edges
from lndm_pyg.ops.cpu.brute_force import add_squared_difference, fps_brute_force, search_brute_force
from lndm_pyg.ops.cpu.simd import LANES


@kernel
def search_small_cloud(
    address_x: int,
    size_x: int,
    address_y: int,
    size_y: int,
    dims: int,
    k: int,
    squared_radius: float,
    center_dim: int,
    drops_loops: bool,
    edges: np.ndarray,
) -> int:
    """Search, then :func:`write_edges`. Returns the number of edges, or -1 for invalid input."""
    x, y = view_points(address_x, size_x, dims), view_points(address_y, size_y, dims)
    if not (is_finite(x) and is_finite(y)):
        return -1
    edges[0], edges[1], edges[2], edges[3] = 0, size_x, 0, size_y  # The offsets of both clouds.
    table = np.empty((size_y, k), np.int32)
    search_brute_force(np.intp(0), size_y, x, y, edges[:2], edges[2:4], squared_radius, table)
    return write_edges(table, center_dim, drops_loops, edges)


@kernel
def sample_small_cloud(address: int, size: int, dims: int, start: int, out: np.ndarray) -> bool:
    """Fill ``out`` by FPS. Returns whether the input is valid."""
    pos, ptrs = view_points(address, size, dims), np.empty((3, 2), np.int64)
    if not is_finite(pos):
        return False
    ptrs[0, 0], ptrs[0, 1], ptrs[1, 0], ptrs[2, 0], ptrs[2, 1] = 0, size, start, 0, len(out)
    fps_brute_force(np.intp(0), np.intp(1), pos, ptrs[0], ptrs[1], ptrs[2], out)
    return True


@inlined
def _match_block(x: np.ndarray, y: np.ndarray, first: int, dims: int, block: np.ndarray) -> Any:
    """Return the squared distances and the indices of the nearest ``x``, for 16 of ``y``."""
    for lane in range(LANES):
        for axis in range(dims):
            block[axis, lane] = y[min(first + lane, len(y) - 1), axis]
    min_distances, indices = simd.splat(np.float32(np.inf)), simd.splat(np.int32(0))
    for index in range(len(x)):
        distances = simd.splat(np.float32(0))
        for axis in range(dims):
            distances = add_squared_difference(distances, simd.load(block, axis), x[index, axis])
        is_nearer = simd.less(distances, min_distances)
        indices = simd.where(is_nearer, simd.splat(np.int32(index)), indices)
        min_distances = simd.minimum(distances, min_distances)
    return min_distances, indices


@kernel
def match_small_cloud(
    address_x: int,
    size_x: int,
    address_y: int,
    size_y: int,
    dims: int,
    threshold: float,
    out: np.ndarray,
) -> tuple[float, float, float]:
    """Write the index of the nearest ``x`` for each ``y`` to ``out [M]``, unless that is empty.

    Returns the mean distance, which is -1 for invalid input, the mean squared distance, and the
    fraction of distances below ``threshold``.
    """
    x, y = view_points(address_x, size_x, dims), view_points(address_y, size_y, dims)
    if not (is_finite(x) and is_finite(y)):
        return -1.0, 0.0, 0.0
    block = np.empty((dims, LANES), np.float32)
    total = squared_total = inlier_count = 0.0
    for first in range(0, size_y, LANES):
        if dims == 3:  # A constant, so that the compiler unrolls the loops over the axes.
            distances, indices = _match_block(x, y, first, np.intp(3), block)
        else:
            distances, indices = _match_block(x, y, first, dims, block)
        for lane in range(min(LANES, size_y - first)):
            squared_distance = simd.get_lane(distances, lane)
            distance = np.sqrt(squared_distance)
            total, squared_total = total + distance, squared_total + squared_distance
            inlier_count += distance < np.float32(threshold)
            if len(out):
                out[first + lane] = simd.get_lane(indices, lane)
    return total / size_y, squared_total / size_y, inlier_count / size_y
