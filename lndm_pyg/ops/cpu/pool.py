"""Max and mean of ``h_j - h_i`` over each center's neighbors, without a row per edge.

Features are ``[N, C]`` with ``C`` a multiple of 16. ``neighbors[ptr[i]:ptr[i + 1]]`` are the
sources of center ``i``.
"""

import numpy as np

from lndm_pyg.jit import kernel
from lndm_pyg.ops.cpu import simd
from lndm_pyg.ops.cpu.simd import LANES


@kernel
def group_by_center(
    source: np.ndarray, target: np.ndarray, num_sources: int, ptr: np.ndarray, neighbors: np.ndarray
) -> bool:
    """Counting-sort edges into a zeroed ``ptr`` and ``neighbors``. False if one is invalid."""
    valid, ordered = True, True
    for edge in range(len(source)):
        valid &= (source[edge] >= 0) & (source[edge] < num_sources)
        valid &= (target[edge] >= 0) & (target[edge] < len(ptr) - 1)
        neighbors[edge] = source[edge]
    if not valid:
        return False
    for edge in range(len(source) - 1):
        ordered &= target[edge] <= target[edge + 1]
    if ordered:
        for edge in range(len(source)):
            ptr[np.uintp(target[edge] + 1)] = edge + 1
        for center in range(1, len(ptr)):
            ptr[center] = max(ptr[center], ptr[center - 1])
        return True
    for center in target:
        ptr[np.uintp(center + 1)] += 1
    for center in range(1, len(ptr)):
        ptr[center] += ptr[center - 1]
    write_offsets = ptr.copy()
    for edge in range(len(source)):
        neighbors[write_offsets[target[edge]]] = source[edge]
        write_offsets[target[edge]] += 1
    return True


@kernel
def pool_centers(
    first: int,
    last: int,
    h_source: np.ndarray,
    h_center: np.ndarray,
    ptr: np.ndarray,
    neighbors: np.ndarray,
    max_values: np.ndarray,
    mean: np.ndarray,
) -> None:
    blocks, scalar_type = h_source.shape[1] // LANES, h_source.dtype.type
    zero = simd.splat(scalar_type(0))
    for center in range(first, last):
        begin, end = np.uintp(ptr[center]), np.uintp(ptr[center + 1])
        degree = simd.splat(scalar_type(max(ptr[center + 1] - ptr[center], 1)))
        for block in range(blocks):
            center_features = simd.load(h_center, center * blocks + block)
            running_max, total = simd.splat(scalar_type(-np.inf)) if end > begin else zero, zero
            for edge in range(begin, end):
                message = simd.load(h_source, neighbors[edge] * blocks + block) - center_features
                running_max, total = simd.maximum(message, running_max), total + message
            # A NaN message makes the sum NaN, and the maximum with it.
            running_max = simd.where(simd.equal(total, total), running_max, total)
            simd.store(max_values, center * blocks + block, running_max)
            simd.store(mean, center * blocks + block, total / degree)


@kernel
def scatter_gradients(
    first: int,
    last: int,
    h_source: np.ndarray,
    h_center: np.ndarray,
    ptr: np.ndarray,
    neighbors: np.ndarray,
    max_values: np.ndarray,
    grad_max: np.ndarray,
    grad_mean: np.ndarray,
    grad_source: np.ndarray,
) -> None:
    """Write the gradient of sources ``first`` to ``last``. Tied maxima split it.

    Each thread owns a range of sources, so no two write to one row and the order of every sum
    is the same for any number of threads.
    """
    blocks, scalar_type = h_source.shape[1] // LANES, h_source.dtype.type
    zero, one = simd.splat(scalar_type(0)), simd.splat(scalar_type(1))
    mean_term, max_term = np.empty((2, h_source.shape[1]), h_source.dtype)
    for offset in range(first * blocks, last * blocks):
        simd.store(grad_source, offset, zero)
    for center in range(len(ptr) - 1):
        begin, end = np.uintp(ptr[center]), np.uintp(ptr[center + 1])
        owned = False
        for edge in range(begin, end):
            owned |= (first <= neighbors[edge]) & (neighbors[edge] < last)
        if not owned:
            continue
        degree = simd.splat(scalar_type(end - begin))
        # Process whole rows, since contiguous loads are faster than strided ones.
        center_offset = center * blocks
        for block in range(blocks):
            simd.store(max_term, block, zero)
        for edge in range(begin, end):
            source_offset = neighbors[edge] * blocks
            for block in range(blocks):
                message = simd.load(h_source, source_offset + block) - simd.load(
                    h_center, center_offset + block
                )
                is_max = simd.equal(message, simd.load(max_values, center_offset + block))
                ties = simd.load(max_term, block)
                simd.store(max_term, block, simd.where(is_max, ties + one, ties))
        for block in range(blocks):
            gradient, ties = (
                simd.load(grad_mean, center_offset + block) / degree,
                simd.load(max_term, block),
            )
            simd.store(mean_term, block, gradient)
            simd.store(
                max_term, block, gradient + simd.load(grad_max, center_offset + block) / ties
            )
        for edge in range(begin, end):
            if first <= neighbors[edge] < last:
                source_offset = neighbors[edge] * blocks
                for block in range(blocks):
                    message = simd.load(h_source, source_offset + block) - simd.load(
                        h_center, center_offset + block
                    )
                    is_max = simd.equal(message, simd.load(max_values, center_offset + block))
                    gradient = simd.where(
                        is_max, simd.load(max_term, block), simd.load(mean_term, block)
                    )
                    simd.store(
                        grad_source,
                        source_offset + block,
                        simd.load(grad_source, source_offset + block) + gradient,
                    )
