"""The bounding volume hierarchy (BVH) behind FPS, kNN and nearest-neighbor search.

Each cloud is split into leaves of 16 points along a Hilbert curve. Above the leaves is a 16-way
tree of bounding boxes, stored as a heap: the children of node ``n`` are ``16 n + 1`` to ``16 n +
16``. One vector operation therefore tests all children of a node, or all points of a leaf.

Searches compare keys (see :func:`simd.pack`), so ties go to the lower index. A box's key holds its
minimum index, which lets a search prune duplicate points.
"""

from typing import Any, NamedTuple

import numpy as np

from lndm_pyg.jit import inlined, kernel, parallel_for
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.hilbert import argsort_hilbert, compute_hilbert_ranks
from lndm_pyg.ops.cpu.simd import LANES

NO_INDEX = np.int32(2**31 - 1)
NO_KEY = np.int64(0x7FFFFFFF_7FFFFFFF)  # Above any distance or index, at NO_INDEX.
INDEX_MASK = 0xFFFFFFFF
MAX_DEPTH = 8


class BVH(NamedTuple):
    """``B`` clouds in ``L`` leaves under ``K`` nodes."""

    axes: Any  # range(D). A tuple in 3D, so that the compiler knows its length.
    points: np.ndarray  # [L, D, 16]. A cloud's last leaf repeats its last point.
    indices: np.ndarray  # [L, 16], NO_INDEX for those repeats.
    low: np.ndarray  # [K, D, 16], the children's boxes.
    high: np.ndarray  # [K, D, 16]
    min_index: np.ndarray  # [K, 16]
    leaf_ptr: np.ndarray  # [B + 1]
    node_ptr: np.ndarray  # [B + 1]
    first_leaf: np.ndarray  # [B + 1], the heap position of each cloud's first leaf.


def build_bvh(pos: np.ndarray, ptr: np.ndarray) -> BVH:
    """Build a BVH over the finite float32 points ``pos [N, D]`` with offsets ``ptr [B + 1]``."""
    if pos.shape[1] < 3:
        pos = np.pad(pos, ((0, 0), (0, 3 - pos.shape[1])))
    dims = pos.shape[1]
    leaf_ptr, node_ptr, first_leaf = np.zeros((3, len(ptr)), np.intp)
    _fill_layout(ptr, leaf_ptr, node_ptr, first_leaf)
    leaf_count, node_count = leaf_ptr[-1], node_ptr[-1]
    bvh = BVH(
        (0, 1, 2) if dims == 3 else np.arange(dims),
        np.empty((leaf_count, dims, LANES), np.float32),
        np.empty((leaf_count, LANES), np.int32),
        np.full((node_count, dims, LANES), np.inf, np.float32),
        np.full((node_count, dims, LANES), -np.inf, np.float32),
        np.full((node_count, LANES), NO_INDEX),
        leaf_ptr,
        node_ptr,
        first_leaf,
    )
    parallel_for(
        _fill_bvh,
        len(ptr) - 1,
        bvh,
        pos,
        ptr,
        compute_hilbert_ranks(),
        estimated_nanoseconds=3 * pos.size,
    )
    return bvh


@kernel
def _fill_layout(
    ptr: np.ndarray, leaf_ptr: np.ndarray, node_ptr: np.ndarray, first_leaf: np.ndarray
) -> None:
    for cloud_index in range(len(ptr) - 1):
        leaf_count = (ptr[cloud_index + 1] - ptr[cloud_index] + LANES - 1) // LANES
        first, capacity = 1, LANES
        while capacity < leaf_count:
            first, capacity = first + capacity, capacity * LANES
        first_leaf[cloud_index] = first
        leaf_ptr[cloud_index + 1] = leaf_ptr[cloud_index] + leaf_count
        node_ptr[cloud_index + 1] = (
            node_ptr[cloud_index] + max(first + leaf_count - 2, 0) // LANES + 1
        )


@inlined
def _store_bounds(
    bvh: BVH,
    root: int,
    child: int,
    low: np.ndarray,
    high: np.ndarray,
    indices: np.ndarray,
    entry: int,
) -> None:
    """Record the box around entry ``entry`` of ``low``, ``high`` and ``indices`` in its parent."""
    parent, lane = root + (child - 1) // LANES, (child - 1) % LANES
    dims = len(bvh.axes)
    for axis in range(dims):
        bvh.low[parent, axis, lane] = simd.reduce_min(simd.load(low, entry * dims + axis))
        bvh.high[parent, axis, lane] = simd.reduce_max(simd.load(high, entry * dims + axis))
    bvh.min_index[parent, lane] = simd.reduce_min(simd.load(indices, entry))


@kernel
def _fill_bvh(
    first: int, last: int, bvh: BVH, pos: np.ndarray, ptr: np.ndarray, ranks: np.ndarray
) -> None:
    points, indices = bvh.points, bvh.indices
    for cloud_index in range(first, last):
        order = argsort_hilbert(pos, ptr[cloud_index], ptr[cloud_index + 1], ranks)
        root, base = bvh.node_ptr[cloud_index], bvh.leaf_ptr[cloud_index]
        for leaf in range(base, bvh.leaf_ptr[cloud_index + 1]):
            for lane in range(LANES):
                position = (leaf - base) * LANES + lane
                point_index = order[np.uintp(min(position, len(order) - 1))]
                indices[leaf, lane] = point_index if position < len(order) else NO_INDEX
                for axis in range(len(bvh.axes)):
                    points[leaf, axis, lane] = pos[point_index, axis]
            _store_bounds(
                bvh, root, bvh.first_leaf[cloud_index] + leaf - base, points, points, indices, leaf
            )
        for node in range(bvh.node_ptr[cloud_index + 1] - 1, root, -1):
            _store_bounds(bvh, root, node - root, bvh.low, bvh.high, bvh.min_index, node)


@inlined
def compute_point_distances(bvh: BVH, leaf: int, point: np.ndarray) -> Any:
    """Squared distances from ``point [D]`` to the points of a leaf."""
    dims = len(bvh.axes)
    total = simd.splat(np.float32(0))
    for axis in range(dims):
        step = simd.load(bvh.points, leaf * dims + axis) - simd.splat(point[axis])
        total = total + step * step
    return total


@inlined
def compute_interval_distances(low_a: Any, high_a: Any, low_b: Any, high_b: Any) -> Any:
    """Return the squared distance between two intervals, per lane."""
    gap = simd.maximum(simd.maximum(low_a - high_b, low_b - high_a), simd.splat(np.float32(0)))
    return gap * gap


@inlined
def compute_box_distances(bvh: BVH, node: int, low: np.ndarray, high: np.ndarray) -> Any:
    """Squared distances from the box ``low [D]``, ``high [D]`` to a node's children.

    Rounds as :func:`compute_point_distances` does, so a box is never farther than a point inside
    it.
    """
    dims = len(bvh.axes)
    total = simd.splat(np.float32(0))
    for axis in range(dims):
        entry = node * dims + axis
        total = total + compute_interval_distances(
            simd.load(bvh.low, entry),
            simd.load(bvh.high, entry),
            simd.splat(low[axis]),
            simd.splat(high[axis]),
        )
    return total


@inlined
def find_cloud_index(bvh: BVH, leaf: int, cloud_index: int) -> int:
    """Return the index of the cloud that contains ``leaf``, searching from ``cloud_index``."""
    while bvh.leaf_ptr[cloud_index + 1] <= leaf:
        cloud_index += 1
    return cloud_index
