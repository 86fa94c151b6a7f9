"""Select the ``k`` smallest keys among a query's candidates, with few branches.

A kNN key is the bit pattern of a squared distance, which orders as the float does. A radius key is
the point's index. Keys are int32, and ties go to the lower index.
"""

from typing import Any, NamedTuple

import numpy as np

from lndm_pyg.jit import inlined
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.bvh import INDEX_MASK, NO_INDEX, NO_KEY
from lndm_pyg.ops.cpu.simd import LANES

KNN = -1.0  # The squared radius that selects a kNN search.
_MAX_KEY = int(NO_INDEX) - 1


class Workspace(NamedTuple):
    keys: np.ndarray  # [L * 16], NO_INDEX for a point that is not a candidate.
    indices: np.ndarray  # [L * 16]
    positions: np.ndarray  # Into keys and indices.
    selected: np.ndarray  # The keys to rank.
    ranks: np.ndarray
    top_k: np.ndarray  # Sorted int64 pairs of key and index.


@inlined
def count_blocks(size: int) -> int:
    return (size + LANES - 1) // LANES


@inlined
def _get_max_ranked(k: int) -> int:
    """Ranking is quadratic, so more candidates than this are filtered first."""
    return 2 * k + 2 * LANES


@inlined(allocates=True)
def make_workspace(leaf_count: int, k: int) -> Workspace:
    size, ranked_size = leaf_count * LANES, _get_max_ranked(k) + LANES
    buffer = np.empty(3 * size + LANES + 2 * ranked_size, np.int32)
    return Workspace(
        buffer[:size],
        buffer[size : 2 * size],
        buffer[2 * size : 3 * size + LANES],
        buffer[-2 * ranked_size : -ranked_size],
        buffer[-ranked_size:],
        np.empty(count_blocks(k) * LANES, np.int64),
    )


@inlined
def make_keys(squared_distances: Any, indices: Any, squared_radius: float) -> Any:
    no_index = simd.splat(NO_INDEX)
    if squared_radius == KNN:
        return simd.where(simd.less(indices, no_index), simd.as_int32(squared_distances), no_index)
    return simd.where(
        simd.less(squared_distances, simd.splat(np.float32(squared_radius))), indices, no_index
    )


@inlined
def reset_top_k(top_k: np.ndarray) -> None:
    for block in range(len(top_k) // LANES):
        simd.store(top_k, block, simd.splat(NO_KEY))


@inlined
def insert_into_top_k(top_k: np.ndarray, key: int) -> None:
    """Insert into a sorted array without a branch, dropping its last entry."""
    new_key, previous = simd.splat(key), simd.splat(np.int64(0))
    for block in range(len(top_k) // LANES):
        current = simd.load(top_k, block)
        smaller = simd.minimum(current, new_key)
        simd.store(top_k, block, simd.maximum(simd.shift_in(previous, current), smaller))
        previous = current


@inlined
def write_top_k(top_k: np.ndarray, out: np.ndarray, query: int) -> None:
    for position in range(out.shape[1]):
        out[query, position] = top_k[position] & INDEX_MASK if top_k[position] < NO_KEY else -1


@inlined
def filter_keys(work: Workspace, leaf_count: int, max_key: int) -> int:
    """List the ``positions`` of the keys up to ``max_key``, and return their count."""
    count, limit = 0, simd.splat(np.int32(min(max_key, _MAX_KEY) + 1))
    for leaf in range(leaf_count):
        lanes = simd.bits(simd.less(simd.load(work.keys, leaf), limit))
        count = simd.append_lanes(work.positions, count, lanes, leaf * LANES)
    return count


@inlined
def _rank_selected(work: Workspace, count: int) -> None:
    """Count the smaller keys for each of the first ``count`` of ``selected``."""
    for block in range(count_blocks(count)):
        keys, ranks = simd.load(work.selected, block), simd.splat(np.int32(0))
        for position in range(count):
            ranks = simd.increment(ranks, simd.less(simd.splat(work.selected[position]), keys))
        simd.store(work.ranks, block, ranks)


@inlined
def bound_kth_key(work: Workspace, leaf_count: int, k: int) -> int:
    """Return the ``k``-th smallest of about ``2 k`` group minima.

    About ``1.4 k`` keys are below.
    """
    block_count, no_index = count_blocks(2 * k), simd.splat(NO_INDEX)
    if leaf_count <= block_count:
        return _MAX_KEY
    for block in range(block_count):
        minima = no_index
        for leaf in range(block, leaf_count, block_count):
            minima = simd.minimum(minima, simd.load(work.keys, leaf))
        simd.store(work.selected, block, minima)
    _rank_selected(work, block_count * LANES)
    bound = zeros = simd.splat(np.int32(0))
    for block in range(block_count):
        is_among_k = simd.less(simd.load(work.ranks, block), simd.splat(np.int32(k)))
        bound = simd.maximum(bound, simd.where(is_among_k, simd.load(work.selected, block), zeros))
    return simd.reduce_max(bound)


@inlined
def write_smallest(
    work: Workspace, leaf_count: int, count: int, out: np.ndarray, query: int
) -> None:
    """Fill row ``query`` of ``out [M, k]`` from the ``count`` results of :func:`filter_keys`."""
    k, positions = out.shape[1], work.positions
    if count > _get_max_ranked(k):
        max_key = bound_kth_key(work, leaf_count, k)
        count = filter_keys(work, leaf_count, max_key)
    if count <= _get_max_ranked(k):
        for position in range(count):
            work.selected[position] = work.keys[np.uint32(positions[position])]
        _rank_selected(work, count)
        rank_sum = np.intp(0)
        for position in range(count):
            rank = np.uint32(work.ranks[position])
            work.selected[rank] = work.indices[np.uint32(positions[position])]
            rank_sum += rank
        if 2 * rank_sum == count * (count - 1):  # Equal keys would make the sum smaller.
            for position in range(k):
                out[query, position] = work.selected[position] if position < count else -1
            return
    reset_top_k(work.top_k)
    for position in range(count):
        source = np.uint32(positions[position])
        key = np.int64(work.keys[source]) << 32 | work.indices[source]
        if key < work.top_k[k - 1]:
            insert_into_top_k(work.top_k, key)
    write_top_k(work.top_k, out, query)
