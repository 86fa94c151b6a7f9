"""Exact kNN and nearest-neighbor search by depth-first BVH traversal, nearest box first."""

from typing import Any

import numpy as np

from lndm_pyg.jit import inlined, kernel
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.bvh import (
    BVH,
    INDEX_MASK,
    MAX_DEPTH,
    NO_INDEX,
    NO_KEY,
    compute_box_distances,
    compute_interval_distances,
    compute_point_distances,
    find_cloud_index,
)
from lndm_pyg.ops.cpu.simd import LANES
from lndm_pyg.ops.cpu.top_k import insert_into_top_k, make_keys, reset_top_k

_ZERO = np.intp(0)  # With a literal 0, Numba would compile each callee a second time.
_MAX_VALID_KEY = np.int64(NO_INDEX) << 32
_INFINITE_KEY = np.int64(0x7F800000_7FFFFFFF)  # The key of an absent child's box.


@inlined
def _push_children(
    bvh: BVH, node: int, low: np.ndarray, high: np.ndarray, pending: np.ndarray, depth: int
) -> None:
    """Store the keys of the children of ``node`` in ``pending[depth]``."""
    keys = simd.pack(compute_box_distances(bvh, node, low, high), simd.load(bvh.min_index, node))
    simd.store(pending, depth, keys)


@inlined
def _pop_nearest_child(
    pending: np.ndarray, node: int, depth: int, bound: int
) -> tuple[int, int, int]:
    """Pop the nearest pending child with a key below ``bound``, backtracking if there is none.

    Returns the child's lane (-1 at the end of the traversal), its parent node and the depth.
    """
    while depth >= 0:
        keys = simd.load(pending, depth)
        nearest = simd.reduce_min(keys)
        if nearest < bound:
            is_nearest = simd.equal(keys, simd.splat(nearest))
            simd.store(pending, depth, simd.where(is_nearest, simd.splat(NO_KEY), keys))
            return simd.find_first_lane(simd.bits(is_nearest)), node, depth
        node, depth = (node - 1) // LANES, depth - 1
    return -1, node, depth


@inlined
def traverse_top_k(
    bvh: BVH,
    cloud_index: int,
    point: np.ndarray,
    squared_radius: float,
    k: int,
    pending: np.ndarray,
    top_k: np.ndarray,
) -> None:
    """Fill ``top_k`` for one ``point [D]``. ``pending [MAX_DEPTH + 1, 16]`` is a work buffer."""
    root, first_leaf = bvh.node_ptr[cloud_index], bvh.first_leaf[cloud_index]
    reset_top_k(top_k)
    child, node, depth, bound = _ZERO, _ZERO, _ZERO - 1, _MAX_VALID_KEY
    while True:
        if child < first_leaf:
            node, depth = child, depth + 1
            distances = compute_box_distances(bvh, root + node, point, point)
            indices = simd.load(bvh.min_index, root + node)
            simd.store(
                pending, depth, simd.pack(make_keys(distances, indices, squared_radius), indices)
            )
        else:
            leaf = bvh.leaf_ptr[cloud_index] + child - first_leaf
            distances = compute_point_distances(bvh, leaf, point)
            indices = simd.load(bvh.indices, leaf)
            keys = simd.pack(make_keys(distances, indices, squared_radius), indices)
            simd.store(pending, MAX_DEPTH, keys)
            closer = simd.bits(simd.less(keys, simd.splat(bound)))
            while closer:
                insert_into_top_k(top_k, pending[MAX_DEPTH, simd.find_first_lane(closer)])
                closer &= closer - 1
            bound = min(top_k[k - 1], _MAX_VALID_KEY)
        lane, node, depth = _pop_nearest_child(pending, node, depth, bound)
        if lane < 0:
            return
        child = node * LANES + lane + 1


@inlined
def _may_improve(bvh: BVH, node: int, lane: int, queries: BVH, packet: int, top_k: Any) -> bool:
    """Whether a child's box is nearer to any query of the packet than that query's best."""
    dims = len(bvh.axes)
    total = simd.splat(np.float32(0))
    for axis in range(dims):
        coordinates = simd.load(queries.points, packet * dims + axis)
        low, high = bvh.low[node, axis, lane], bvh.high[node, axis, lane]
        total = total + compute_interval_distances(
            simd.splat(low), simd.splat(high), coordinates, coordinates
        )
    keys = simd.pack(total, simd.splat(bvh.min_index[node, lane]))
    return simd.bits(simd.less(keys, top_k)) != 0


@kernel
def nearest_leaves(first: int, last: int, bvh: BVH, queries: BVH, out: np.ndarray) -> None:
    """Fill ``out [M]`` for leaves ``first`` to ``last`` of ``queries``, by packet traversal."""
    dims = len(bvh.axes)
    pending = np.empty((MAX_DEPTH, LANES), np.int64)
    keys = np.empty(LANES, np.int64)
    low, high = np.empty(dims, np.float32), np.empty(dims, np.float32)
    cloud_index = _ZERO
    for packet in range(first, last):
        cloud_index = find_cloud_index(queries, packet, cloud_index)
        root, first_leaf = bvh.node_ptr[cloud_index], bvh.first_leaf[cloud_index]
        for axis in range(dims):
            coordinates = simd.load(queries.points, packet * dims + axis)
            low[axis], high[axis] = simd.reduce_min(coordinates), simd.reduce_max(coordinates)

        node, depth, bound, top_k = _ZERO, _ZERO, _INFINITE_KEY, simd.splat(_INFINITE_KEY)
        _push_children(bvh, root, low, high, pending, depth)
        while True:
            lane, node, depth = _pop_nearest_child(pending, node, depth, bound)
            if lane < 0:
                break
            if not _may_improve(bvh, root + node, lane, queries, packet, top_k):
                continue
            child = node * LANES + lane + 1
            if child < first_leaf:
                node, depth = child, depth + 1
                _push_children(bvh, root + node, low, high, pending, depth)
                continue
            leaf = np.uintp(bvh.leaf_ptr[cloud_index] + child - first_leaf)
            for lane in range(LANES):
                candidates = compute_point_distances(queries, packet, bvh.points[leaf, :, lane])
                top_k = simd.minimum(
                    top_k, simd.pack(candidates, simd.splat(bvh.indices[leaf, lane]))
                )
            bound = simd.reduce_max(top_k)

        simd.store(keys, 0, top_k)
        for lane in range(LANES):
            if queries.indices[packet, lane] != NO_INDEX:
                out[queries.indices[packet, lane]] = keys[lane] & INDEX_MASK
