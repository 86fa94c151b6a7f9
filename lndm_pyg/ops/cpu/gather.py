"""kNN and radius search in a BVH: list the leaves that a ball touches, then rank their points.

A kNN query estimates its ball from the previous query, which is nearby on the Hilbert curve. If the
ball has too few points or too many leaves, an ordered traversal answers the query instead.
"""

import numpy as np

from lndm_pyg.jit import inlined, kernel
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.bvh import (
    BVH,
    INDEX_MASK,
    MAX_DEPTH,
    NO_INDEX,
    compute_box_distances,
    compute_point_distances,
    find_cloud_index,
)
from lndm_pyg.ops.cpu.search import traverse_top_k
from lndm_pyg.ops.cpu.simd import LANES
from lndm_pyg.ops.cpu.top_k import (
    KNN,
    Workspace,
    filter_keys,
    make_keys,
    make_workspace,
    write_smallest,
    write_top_k,
)

_RETRY_GROWTH = np.float32(2)  # Of the squared radius.
_MAX_ATTEMPTS = 3


@inlined
def _gather_keys(
    bvh: BVH,
    cloud_index: int,
    point: np.ndarray,
    bound: float,
    squared_radius: float,
    queue: np.ndarray,
    work: Workspace,
) -> int:
    """Store the keys of the leaves within the squared distance ``bound``, breadth first.

    Returns the number of leaves, or -1 if they do not fit.
    """
    root, first_leaf = bvh.node_ptr[cloud_index], bvh.first_leaf[cloud_index]
    queue[0], size, cursor = 0, 1, 0
    while cursor < size and queue[np.uintp(cursor)] < first_leaf:
        node = queue[np.uintp(cursor)]
        is_outside = simd.less(
            simd.splat(bound), compute_box_distances(bvh, root + node, point, point)
        )
        lanes = simd.bits(is_outside) ^ (2**LANES - 1)
        size, cursor = simd.append_lanes(queue, size, lanes, node * LANES + 1), cursor + 1
        if size > len(queue) - LANES:
            return -1
    for position in range(size - cursor):
        leaf = bvh.leaf_ptr[cloud_index] + queue[np.uintp(cursor + position)] - first_leaf
        indices = simd.load(bvh.indices, leaf)
        distances = compute_point_distances(bvh, leaf, point)
        simd.store(work.keys, position, make_keys(distances, indices, squared_radius))
        simd.store(work.indices, position, indices)
    return size - cursor


@kernel
def search_leaves(
    first: int, last: int, bvh: BVH, queries: BVH, squared_radius: float, out: np.ndarray
) -> None:
    """Fill the rows of ``out [M, k]`` for leaves ``first`` to ``last`` of ``queries``."""
    k = out.shape[1]
    is_knn, max_leaf_count = squared_radius == KNN, 96 + k
    work, queue = make_workspace(max_leaf_count, k), np.empty(max_leaf_count + LANES, np.int32)
    pending = np.empty((MAX_DEPTH + 1, LANES), np.int64)
    point = np.empty(len(bvh.axes), np.float32)
    target_count = np.float32(k + 1.7 * np.sqrt(k) + 2)  # So that a ball rarely has under k points.
    cloud_index, previous_index = np.intp(0), np.intp(-1)
    bound = np.float32(np.inf if is_knn else squared_radius)
    for query in range(first * LANES, last * LANES):
        point_index = np.intp(queries.indices[query // LANES, query % LANES])
        if point_index == NO_INDEX:
            continue
        is_repeat = previous_index >= 0 and query // LANES < queries.leaf_ptr[cloud_index + 1]
        cloud_index = find_cloud_index(queries, query // LANES, cloud_index)
        for axis in range(len(bvh.axes)):
            is_repeat &= point[axis] == queries.points[query // LANES, axis, query % LANES]
            point[axis] = queries.points[query // LANES, axis, query % LANES]
        if is_repeat:  # Duplicates are adjacent on the curve, and their ties are slow to rank.
            for position in range(k):
                out[point_index, position] = out[previous_index, position]
            continue
        previous_index = point_index
        leaf_count, count, trial_bound = -1, 0, bound
        for _ in range(_MAX_ATTEMPTS):
            if not trial_bound < np.inf:  # It would include the boxes of absent children.
                break
            leaf_count = _gather_keys(
                bvh, cloud_index, point, trial_bound, squared_radius, queue, work
            )
            max_key = np.intp(np.float32(trial_bound).view(np.int32) if is_knn else NO_INDEX)
            count = filter_keys(work, leaf_count, max_key)
            if count >= k or leaf_count < 0 or not is_knn:
                break
            trial_bound *= _RETRY_GROWTH
        if leaf_count >= 0 and (count >= k or not is_knn):
            write_smallest(work, leaf_count, count, out, point_index)
            if is_knn:  # A damped step, since the count is noisy.
                bound = (
                    trial_bound
                    * (np.float32(2) * target_count)
                    / (target_count + np.float32(count))
                )
            continue
        traverse_top_k(bvh, cloud_index, point, squared_radius, k, pending, work.top_k)
        write_top_k(work.top_k, out, point_index)
        if is_knn:
            kth_distance = np.int32(work.top_k[k - 1] >> 32 & INDEX_MASK).view(np.float32)
            bound = kth_distance * np.sqrt(target_count / np.float32(k))
