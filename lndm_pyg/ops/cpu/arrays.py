"""Choose between the BVH and brute force, for validated float32 arrays."""

from typing import NamedTuple

import numpy as np

from lndm_pyg.jit import parallel_for
from lndm_pyg.ops.cpu.brute_force import fps_brute_force, search_brute_force
from lndm_pyg.ops.cpu.bvh import BVH, build_bvh
from lndm_pyg.ops.cpu.farthest import fps_clouds
from lndm_pyg.ops.cpu.gather import search_leaves
from lndm_pyg.ops.cpu.search import nearest_leaves
from lndm_pyg.ops.cpu.top_k import KNN

_MIN_UNPRUNABLE_DIMENSIONS = 8  # From here on, boxes exclude few points.
_MAX_BRUTE_FORCE_POINTS = 2**20  # Its work buffers take 40 bytes per point and thread.
_PROBE_COUNT = 8


class SearchArrays(NamedTuple):
    x: np.ndarray  # [N, D], the searched points.
    y: np.ndarray  # [M, D], the queries.
    ptr_x: np.ndarray
    ptr_y: np.ndarray
    max_size: int  # Of the clouds of x.


def _is_brute_force_faster(
    arrays: SearchArrays, scanned_count: float, bvh_query_nanoseconds: float
) -> bool:
    """Compare the estimated times, if brute force reads ``scanned_count`` points per query."""
    (point_count, dims), size = arrays.x.shape, arrays.max_size
    if dims >= _MIN_UNPRUNABLE_DIMENSIONS and size <= 16_384:
        return True
    extra_nanoseconds = len(arrays.y) * (0.4 * scanned_count - bvh_query_nanoseconds)
    return extra_nanoseconds < 30_000 + 15 * point_count and size <= _MAX_BRUTE_FORCE_POINTS


def _estimate_scanned_count(arrays: SearchArrays, k: int, squared_radius: float) -> float:
    """Return the mean position of the ``k``-th point within the radius, for a few queries."""
    cloud_index = np.diff(arrays.ptr_y).argmax()
    x = arrays.x[arrays.ptr_x[cloud_index] : arrays.ptr_x[cloud_index + 1]]
    y = arrays.y[arrays.ptr_y[cloud_index] : arrays.ptr_y[cloud_index + 1]]
    y = y[:: len(y) // _PROBE_COUNT + 1].copy()
    probes = SearchArrays(x, y, np.array([0, len(x)]), np.array([0, len(y)]), len(x))
    positions = _search_brute_force(probes, k, squared_radius)[:, -1]
    return float(np.where(positions < 0, arrays.max_size, positions).mean())


def _build_bvhs(arrays: SearchArrays) -> tuple[BVH, BVH]:
    bvh = build_bvh(arrays.x, arrays.ptr_x)
    is_same = arrays.x is arrays.y and arrays.ptr_x is arrays.ptr_y
    return bvh, bvh if is_same else build_bvh(arrays.y, arrays.ptr_y)


def _search_brute_force(arrays: SearchArrays, k: int, squared_radius: float) -> np.ndarray:
    x, y, ptr_x, ptr_y, size = arrays
    out, cost = np.empty((len(y), k), np.int32), len(y) * (100 + size * x.shape[1] / 15)
    args = x, y, ptr_x, ptr_y, squared_radius, out
    parallel_for(search_brute_force, len(y), *args, estimated_nanoseconds=cost)
    return out


def search_neighbors(arrays: SearchArrays, k: int, squared_radius: float) -> np.ndarray:
    """Return int32 ``[M, k]``: the nearest for ``KNN``, else the first in the radius, then -1."""
    is_brute_force = _is_brute_force_faster(arrays, arrays.max_size, 160)
    if not is_brute_force and squared_radius != KNN and arrays.max_size <= _MAX_BRUTE_FORCE_POINTS:
        scanned_count = _estimate_scanned_count(arrays, k, squared_radius)
        # A ball of many points is slow in the BVH, but ends a scan in index order early.
        excess_count = k * (arrays.max_size / (scanned_count + 1) - 1)
        is_brute_force = _is_brute_force_faster(arrays, scanned_count, 160 + 4 * excess_count)
    if is_brute_force:
        return _search_brute_force(arrays, k, squared_radius)
    out = np.empty((len(arrays.y), k), np.int32)
    bvh, queries = _build_bvhs(arrays)
    args, cost = (bvh, queries, squared_radius, out), len(out) * (100 + 8 * k)
    parallel_for(search_leaves, len(queries.indices), *args, estimated_nanoseconds=cost)
    return out


def search_nearest(arrays: SearchArrays, both: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest index into ``x`` for each ``y`` and, if ``both``, the reverse."""
    x, y, ptr_x, ptr_y, _ = arrays
    reverse = np.empty(len(x) if both else 0, np.int64)
    if _is_brute_force_faster(arrays, arrays.max_size, -30):
        if both:
            swapped = SearchArrays(y, x, ptr_y, ptr_x, int(np.diff(ptr_y).max(initial=0)))
            reverse = search_nearest(swapped, False)[0]
        return _search_brute_force(arrays, 1, KNN).ravel().astype(np.int64), reverse
    forward, bvhs = np.empty(len(y), np.int64), _build_bvhs(arrays)
    for out, (bvh, queries) in ((forward, bvhs), (reverse, bvhs[::-1])):
        if len(out):
            args, cost = (bvh, queries, out), 25 * len(out)
            parallel_for(nearest_leaves, len(queries.indices), *args, estimated_nanoseconds=cost)
    return forward, reverse


def sample_farthest(
    pos: np.ndarray, ptr: np.ndarray, starts: np.ndarray, out_ptr: np.ndarray
) -> np.ndarray:
    """Return FPS indices ``[out_ptr[-1]]``. A cloud with too few points repeats its samples."""
    out = np.empty(out_ptr[-1], np.int64)
    cost = 100 * len(out) + 5 * len(pos)
    if len(pos) <= 512 or np.diff(ptr).max() <= 512:
        args = pos, ptr, starts, out_ptr, out
        parallel_for(fps_brute_force, len(starts), *args, estimated_nanoseconds=cost)
        return out
    if pos.shape[1] < 3:
        pos = np.pad(pos, ((0, 0), (0, 3 - pos.shape[1])))
    bvh = build_bvh(pos, ptr)
    parallel_for(
        fps_clouds, len(starts), bvh, pos, starts, out_ptr, out, estimated_nanoseconds=cost
    )
    return out
