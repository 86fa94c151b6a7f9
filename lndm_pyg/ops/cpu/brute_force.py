"""Exact searches and FPS without a BVH, for small clouds, few queries and high dimensions."""

from typing import Any

import numpy as np

from lndm_pyg.jit import inlined, kernel
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.bvh import NO_INDEX
from lndm_pyg.ops.cpu.farthest import SAMPLED, find_farthest, initialize_distances, update_distances
from lndm_pyg.ops.cpu.simd import LANES
from lndm_pyg.ops.cpu.top_k import (
    KNN,
    Workspace,
    bound_kth_key,
    count_blocks,
    filter_keys,
    make_keys,
    make_workspace,
    write_smallest,
)


@inlined
def _split_into_leaves(
    x: np.ndarray, begin: int, end: int, points: np.ndarray, indices: np.ndarray
) -> None:
    """Store one cloud in ``points [L, D, 16]`` and ``indices [L * 16]``, in input order."""
    for position in range(count_blocks(end - begin) * LANES):
        source = np.uintp(min(begin + position, end - 1))
        indices[position] = source if begin + position < end else NO_INDEX
        for axis in range(x.shape[1]):
            points[position // LANES, axis, position % LANES] = x[source, axis]


@inlined
def add_squared_difference(total: Any, coordinates: Any, value: float) -> Any:
    step = coordinates - simd.splat(value)
    return total + step * step


@inlined
def _compute_distances(
    points: np.ndarray, leaf_count: int, y: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """Fill ``out [L, 4, 16]`` for four queries from ``first``, which pipelines the additions."""
    dims = y.shape[1]
    p, q, r = first, min(first + 1, last - 1), min(first + 2, last - 1)
    s = min(first + 3, last - 1)
    for leaf in range(leaf_count):
        a = b = c = d = simd.splat(np.float32(0))
        for axis in range(dims):
            coordinates = simd.load(points, leaf * dims + axis)
            a = add_squared_difference(a, coordinates, y[p, axis])
            b = add_squared_difference(b, coordinates, y[q, axis])
            c = add_squared_difference(c, coordinates, y[r, axis])
            d = add_squared_difference(d, coordinates, y[s, axis])
        simd.store(out, 4 * leaf, a)
        simd.store(out, 4 * leaf + 1, b)
        simd.store(out, 4 * leaf + 2, c)
        simd.store(out, 4 * leaf + 3, d)


@inlined
def _compute_leaf_distances(points: np.ndarray, leaf: int, y: np.ndarray, query: int) -> Any:
    dims, total = y.shape[1], simd.splat(np.float32(0))
    for axis in range(dims):
        total = add_squared_difference(total, simd.load(points, leaf * dims + axis), y[query, axis])
    return total


@inlined
def _write_first_hits(
    points: np.ndarray,
    leaf_count: int,
    y: np.ndarray,
    query: int,
    squared_radius: float,
    work: Workspace,
    out: np.ndarray,
) -> None:
    """Fill row ``query`` of ``out [M, k]``. The points are in index order, so it stops at ``k``."""
    k, count = out.shape[1], 0
    for leaf in range(leaf_count):
        distances = _compute_leaf_distances(points, leaf, y, query)
        lanes = simd.bits(simd.less(distances, simd.splat(np.float32(squared_radius))))
        lanes &= simd.bits(simd.less(simd.load(work.indices, leaf), simd.splat(NO_INDEX)))
        count = simd.append_lanes(work.positions, count, lanes, work.indices[0] + leaf * LANES)
        if count >= k:
            break
    for position in range(min(count, k)):
        out[query, position] = work.positions[position]
    for position in range(count, k):
        out[query, position] = -1


@kernel
def search_brute_force(
    first: int,
    last: int,
    x: np.ndarray,
    y: np.ndarray,
    ptr_x: np.ndarray,
    ptr_y: np.ndarray,
    squared_radius: float,
    out: np.ndarray,
) -> None:
    """Fill rows ``first`` to ``last`` of ``out [M, k]``. See :func:`make_keys` for the order."""
    k, max_leaf_count = out.shape[1], np.intp(0)
    for cloud_index in range(len(ptr_x) - 1):
        size = ptr_x[cloud_index + 1] - ptr_x[cloud_index]
        max_leaf_count = max(max_leaf_count, count_blocks(size))
    work = make_workspace(max_leaf_count, k)
    points = np.empty((max_leaf_count, x.shape[1], LANES), np.float32)
    distances = np.empty((max_leaf_count, 4, LANES), np.float32)
    for cloud_index in range(len(ptr_x) - 1):
        begin, end = max(first, ptr_y[cloud_index]), min(last, ptr_y[cloud_index + 1])
        if begin >= end:
            continue
        leaf_count = count_blocks(ptr_x[cloud_index + 1] - ptr_x[cloud_index])
        _split_into_leaves(x, ptr_x[cloud_index], ptr_x[cloud_index + 1], points, work.indices)
        for query in range(begin, end):
            if squared_radius != KNN:
                _write_first_hits(points, leaf_count, y, query, squared_radius, work, out)
                continue
            offset = (query - begin) % 4
            if offset == 0:
                _compute_distances(points, leaf_count, y, query, end, distances)
            for leaf in range(leaf_count):
                values = simd.load(distances, 4 * leaf + offset)
                simd.store(work.keys, leaf, make_keys(values, simd.load(work.indices, leaf), KNN))
            count = filter_keys(work, leaf_count, bound_kth_key(work, leaf_count, k))
            write_smallest(work, leaf_count, count, out, query)


@kernel
def fps_brute_force(
    first: int,
    last: int,
    pos: np.ndarray,
    ptr: np.ndarray,
    starts: np.ndarray,
    out_ptr: np.ndarray,
    out: np.ndarray,
) -> None:
    """:func:`fps_clouds` with a pass over the whole cloud for each sample."""
    dims = pos.shape[1]
    for cloud_index in range(first, last):
        size, offset = ptr[cloud_index + 1] - ptr[cloud_index], out_ptr[cloud_index]
        leaf_count, point_index = count_blocks(size), starts[cloud_index]
        points = np.empty((leaf_count, dims, LANES), np.float32)
        indices = np.empty(leaf_count * LANES, np.int32)
        min_distances = np.empty(leaf_count * LANES, np.float32)
        _split_into_leaves(pos, ptr[cloud_index], ptr[cloud_index + 1], points, indices)
        for leaf in range(leaf_count):
            initialize_distances(min_distances, leaf, simd.load(indices, leaf))
        for position in range(out_ptr[cloud_index + 1] - offset):
            if position >= size:
                out[offset + position] = out[offset + position - size]
                continue
            out[offset + position] = point_index
            max_distances, argmax_indices = simd.splat(SAMPLED), simd.splat(NO_INDEX)
            for leaf in range(leaf_count):
                leaf_indices = simd.load(indices, leaf)
                distances = _compute_leaf_distances(points, leaf, pos, point_index)
                distances = update_distances(
                    min_distances, leaf, distances, leaf_indices, point_index
                )
                is_farther = simd.less(max_distances, distances)
                argmax_indices = simd.where(is_farther, leaf_indices, argmax_indices)
                max_distances = simd.maximum(max_distances, distances)
            point_index = find_farthest(max_distances, argmax_indices)[1]
