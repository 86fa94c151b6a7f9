"""Exact farthest point sampling that visits only the BVH nodes that a new sample can affect."""

from typing import Any

import numpy as np

from lndm_pyg.jit import inlined, kernel
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.bvh import BVH, NO_INDEX, compute_box_distances, compute_point_distances
from lndm_pyg.ops.cpu.simd import LANES

SAMPLED = np.float32(-1)


@inlined
def find_farthest(min_squared_distances: Any, indices: Any) -> tuple[float, int]:
    """Return the maximum distance, and the lowest index that attains it."""
    max_distance = simd.reduce_max(min_squared_distances)
    return max_distance, simd.reduce_min(
        simd.where(
            simd.equal(min_squared_distances, simd.splat(max_distance)),
            indices,
            simd.splat(NO_INDEX),
        )
    )


@inlined
def initialize_distances(min_squared_distances: np.ndarray, block: int, indices: Any) -> None:
    valid_mask = simd.less(indices, simd.splat(NO_INDEX))
    simd.store(
        min_squared_distances,
        block,
        simd.where(valid_mask, simd.splat(np.float32(np.inf)), simd.splat(SAMPLED)),
    )


@inlined
def update_distances(
    min_squared_distances: np.ndarray, leaf: int, distances: Any, indices: Any, sample_index: int
) -> Any:
    """Merge the ``distances`` to a new sample into a leaf's minima, and return those."""
    distances = simd.minimum(simd.load(min_squared_distances, leaf), distances)
    is_sample = simd.equal(indices, simd.splat(np.int32(sample_index)))
    distances = simd.where(is_sample, simd.splat(SAMPLED), distances)
    simd.store(min_squared_distances, leaf, distances)
    return distances


@kernel
def fps_clouds(
    first: int,
    last: int,
    bvh: BVH,
    pos: np.ndarray,
    starts: np.ndarray,
    out_ptr: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sample the clouds ``first`` to ``last``. A cloud with too few points repeats its samples."""
    for cloud_index in range(first, last):
        sample_indices = out[out_ptr[cloud_index] : out_ptr[cloud_index + 1]]
        root = bvh.node_ptr[cloud_index]
        base = bvh.leaf_ptr[cloud_index]
        first_leaf = bvh.first_leaf[cloud_index]
        node_count = bvh.node_ptr[cloud_index + 1] - root
        leaf_count = bvh.leaf_ptr[cloud_index + 1] - base
        # Each point's squared distance to its nearest sample, and the maximum per box.
        min_squared_distances = np.empty((leaf_count, LANES), np.float32)
        box_max_distances = np.empty((node_count, LANES), np.float32)
        box_indices = bvh.min_index[root : root + node_count].copy()
        for node in range(node_count):
            initialize_distances(box_max_distances, node, simd.load(bvh.min_index, root + node))
        for leaf in range(leaf_count):
            initialize_distances(min_squared_distances, leaf, simd.load(bvh.indices, base + leaf))
        visited = np.empty(node_count, np.intp)

        point_index, size = np.int32(starts[cloud_index]), len(sample_indices)
        for position in range(len(sample_indices)):
            if position >= size:
                sample_indices[position] = sample_indices[position - size]
                continue
            sample_indices[position] = point_index
            point = pos[point_index]
            visited[0], count, cursor = 0, 1, 0
            while cursor < count:
                node = visited[cursor]
                cursor += 1
                max_distances = simd.load(box_max_distances, node)
                box_distances = compute_box_distances(bvh, root + node, point, point)
                # Visit the sample's own box even if all its distances are zero, to mark it.
                affected = simd.bits(simd.less(box_distances, max_distances))
                affected |= simd.bits(
                    simd.equal(simd.load(box_indices, node), simd.splat(point_index))
                )
                if position == 0:
                    affected = simd.bits(simd.less(simd.splat(SAMPLED), max_distances))
                while affected:
                    lane = simd.find_first_lane(affected)
                    affected &= affected - 1
                    child = node * LANES + lane + 1
                    if child < first_leaf:
                        visited[count] = child
                        count += 1
                        continue
                    leaf = child - first_leaf
                    indices = simd.load(bvh.indices, base + leaf)
                    distances = compute_point_distances(bvh, base + leaf, point)
                    distances = update_distances(
                        min_squared_distances, leaf, distances, indices, point_index
                    )
                    box_max_distances[node, lane], box_indices[node, lane] = find_farthest(
                        distances, indices
                    )
            for cursor in range(count - 1, 0, -1):
                node = visited[cursor]
                parent, lane = (node - 1) // LANES, (node - 1) % LANES
                box_max_distances[parent, lane], box_indices[parent, lane] = find_farthest(
                    simd.load(box_max_distances, node), simd.load(box_indices, node)
                )
            max_distance, point_index = find_farthest(
                simd.load(box_max_distances, 0), simd.load(box_indices, 0)
            )
            if max_distance == SAMPLED:
                size = position + 1
