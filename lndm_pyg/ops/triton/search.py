"""kNN and nearest neighbor. A tile of queries streams over its clouds, a tile at a time.

Points are ``[DIMS, N]``. Each query has its own index range ``begin`` to ``end``, so a tile
may span clouds. A key packs a distance above an index, so that ties go to the lower index.
"""

import triton
import triton.language as tl

_NO_KEY = tl.constexpr(0x7FFFFFFF_FFFFFFFF)
_MAX_POINT_KEY = tl.constexpr(0x7F800000_FFFFFFFF)


@triton.jit
def _compute_squared_distances(x, y, size_x, size_y, indices, queries, DIMS: tl.constexpr):
    """``[queries, indices]``. Out-of-range indices are clamped; the caller masks them."""
    indices, queries = tl.minimum(indices, size_x - 1), tl.minimum(queries, size_y - 1)
    step = tl.load(x + indices)[None, :] - tl.load(y + queries)[:, None]
    total = step * step
    for _ in range(1, DIMS):
        x, y = x + size_x, y + size_y
        step = tl.load(x + indices)[None, :] - tl.load(y + queries)[:, None]
        total += step * step
    return total


@triton.jit
def _load_ranges(begins, ends, queries, size_y):
    last = tl.minimum(queries, size_y - 1)
    return tl.load(begins + last), tl.load(ends + last)


@triton.jit
def _mask_candidates(indices, begin, end, skipped_indices):
    """``[queries, indices]``: the points of each query's cloud, except for one."""
    indices = indices[None, :]
    return (
        (indices >= begin[:, None])
        & (indices < end[:, None])
        & (indices != skipped_indices[:, None])
    )


@triton.jit(do_not_specialize=["size_x", "size_y"])
def nearest_kernel(
    x,
    y,
    begins,
    ends,
    out,
    size_x,
    size_y,
    DIMS: tl.constexpr,
    QUERIES: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    """Each lane keeps its own best, so the loop needs no reduction."""
    queries = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    begin, end = _load_ranges(begins, ends, queries, size_y)
    best = tl.full((QUERIES, BLOCK_SIZE), float("inf"), tl.float32)
    best_indices = tl.zeros((QUERIES, BLOCK_SIZE), tl.int32) + begin[:, None]
    start, stop = tl.min(begin), tl.max(end)
    while start < stop:
        indices = start + tl.arange(0, BLOCK_SIZE)
        distances = _compute_squared_distances(x, y, size_x, size_y, indices, queries, DIMS)
        closer = (
            (distances < best)
            & (indices[None, :] >= begin[:, None])
            & (indices[None, :] < end[:, None])
        )
        best = tl.where(closer, distances, best)
        best_indices = tl.where(closer, indices[None, :], best_indices)
        start += BLOCK_SIZE
    candidates = tl.where(best == tl.min(best, axis=1)[:, None], best_indices, size_x - 1)
    tl.store(out + queries, tl.min(candidates, axis=1), mask=queries < size_y)


@triton.jit(do_not_specialize=["size_x", "size_y", "k", "drops_loops"])
def knn_kernel(
    x,
    y,
    begins,
    ends,
    out,
    size_x,
    size_y,
    k,
    drops_loops,
    DIMS: tl.constexpr,
    QUERIES: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
    SLOTS: tl.constexpr,
):
    """Write each query's ``k`` nearest indices. A closer point replaces the worst key."""
    queries = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    begin, end = _load_ranges(begins, ends, queries, size_y)
    slots = tl.arange(0, SLOTS)[None, :]
    # Empty slots get distinct huge keys. Slots past k get -1, and so are never the worst.
    best = tl.where(slots < k, _NO_KEY - slots.to(tl.int64), -1) + tl.zeros(
        (QUERIES, SLOTS), tl.int64
    )
    worst = tl.max(best, axis=1)
    start, stop = tl.min(begin), tl.max(end)
    while start < stop:
        indices = start + tl.arange(0, BLOCK_SIZE)
        distances = _compute_squared_distances(x, y, size_x, size_y, indices, queries, DIMS)
        bits = tl.minimum(
            distances.to(tl.int32, bitcast=True) & 0x7FFFFFFF, 0x7F800000
        )  # NaN as infinity
        inside = _mask_candidates(indices, begin, end, tl.where(drops_loops > 0, queries, -1))
        keys = tl.where(inside, (bits.to(tl.int64) << 32) | indices[None, :].to(tl.int64), _NO_KEY)
        nearest = tl.min(keys, axis=1)
        while tl.max((nearest < worst).to(tl.int32)) > 0:
            best = tl.where(best == worst[:, None], tl.minimum(nearest, worst)[:, None], best)
            worst = tl.max(best, axis=1)
            keys = tl.where(keys == nearest[:, None], _NO_KEY, keys)
            nearest = tl.min(keys, axis=1)
        start += BLOCK_SIZE
    position = k
    while position > 0:
        position -= 1
        neighbors = tl.where(worst <= _MAX_POINT_KEY, worst & 0x7FFFFFFF, -1)
        tl.store(out + queries.to(tl.int64) * k + position, neighbors, mask=queries < size_y)
        best = tl.where(best == worst[:, None], -1, best)
        worst = tl.max(best, axis=1)


@triton.jit(do_not_specialize=["size_x", "size_y", "k", "drops_loops"])
def radius_kernel(
    x,
    y,
    begins,
    ends,
    out,
    size_x,
    size_y,
    k,
    drops_loops,
    squared_radius,
    DIMS: tl.constexpr,
    QUERIES: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    """Write each query's first ``k`` indices within the radius, and stop once all have ``k``."""
    queries = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    begin, end = _load_ranges(begins, ends, queries, size_y)
    counts = tl.where(queries < size_y, 0, k)
    start, stop = tl.min(begin), tl.max(end)
    while (start < stop) & (tl.min(counts) < k):
        indices = start + tl.arange(0, BLOCK_SIZE)
        distances = _compute_squared_distances(x, y, size_x, size_y, indices, queries, DIMS)
        inside = _mask_candidates(indices, begin, end, tl.where(drops_loops > 0, queries, -1))
        is_hit = inside & (distances < squared_radius)
        positions = counts[:, None] + tl.cumsum(is_hit.to(tl.int32), axis=1) - 1
        offsets = queries[:, None].to(tl.int64) * k + positions
        values = tl.broadcast_to(indices[None, :], (QUERIES, BLOCK_SIZE))
        tl.store(out + offsets, values, mask=is_hit & (positions < k))
        counts += tl.sum(is_hit.to(tl.int32), axis=1)
        start += BLOCK_SIZE
