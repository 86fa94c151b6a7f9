"""Validation of two batches, and their conversion to the search kernels' input, in one launch."""

import triton
import triton.language as tl

INVALID_INPUT, SMALL_CLOUD = tl.constexpr(1), tl.constexpr(2)  # The bits of the status.


@triton.jit
def _transpose_points(pos, out, indices, size, DIMS: tl.constexpr):
    """Copy ``pos [N, DIMS]`` to ``out [DIMS, N]``, and return a mask of the non-finite points."""
    is_invalid = indices < 0
    for axis in range(DIMS):
        values = tl.load(pos + indices.to(tl.int64) * DIMS + axis, mask=indices < size, other=0.0)
        tl.store(out + indices, values, mask=indices < size)
        is_invalid |= ~(tl.abs(values) < float("inf"))
        out += size
    return is_invalid


@triton.jit
def _load_cloud_indices(batch, indices, size, cloud_count):
    """Return the cloud indices, and a mask of those that are unsorted or out of range."""
    values = tl.load(batch + indices, mask=indices < size, other=0)
    previous = tl.load(batch + indices - 1, mask=(indices < size) & (indices > 0), other=0)
    return values, (values < previous) | (values >= cloud_count)


@triton.jit
def _count_smaller(batch, values, size, BLOCK_SIZE: tl.constexpr):
    """Count the entries of the sorted ``batch [size]`` below each value, by binary search."""
    low = tl.zeros((BLOCK_SIZE,), tl.int32)
    high, remaining = low + size, size
    while remaining > 0:
        middle = low + (high - low) // 2
        is_smaller = (tl.load(batch + middle, mask=low < high, other=0) < values) & (low < high)
        low, high = tl.where(is_smaller, middle + 1, low), tl.where(is_smaller, high, middle)
        remaining //= 2
    return low


@triton.jit(do_not_specialize=["size_x", "size_y", "cloud_count", "min_size"])
def validation_kernel(
    x,
    y,
    batch_x,
    batch_y,
    out_x,
    out_y,
    begins,
    ends,
    status,
    size_x,
    size_y,
    cloud_count,
    min_size,
    DIMS: tl.constexpr,
    HAS_BATCH: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    """Transpose ``x`` and ``y``, and write the index range in ``x`` of each query's cloud.

    The ranges stay within ``x`` for any input. A range below ``min_size`` sets ``SMALL_CLOUD``.
    """
    indices = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    is_invalid = _transpose_points(x, out_x, indices, size_x, DIMS)
    is_invalid |= _transpose_points(y, out_y, indices, size_y, DIMS)
    begin = tl.zeros((BLOCK_SIZE,), tl.int32)
    end = begin + size_x
    if HAS_BATCH:
        _, is_invalid_x = _load_cloud_indices(batch_x, indices, size_x, cloud_count)
        cloud_indices, is_invalid_y = _load_cloud_indices(batch_y, indices, size_y, cloud_count)
        is_invalid |= is_invalid_x | is_invalid_y
        begin = _count_smaller(batch_x, cloud_indices, size_x, BLOCK_SIZE)
        end = _count_smaller(batch_x, cloud_indices + 1, size_x, BLOCK_SIZE)
    tl.store(begins + indices, begin, mask=indices < size_y)
    tl.store(ends + indices, end, mask=indices < size_y)
    is_small = (end - begin < min_size) & (indices < size_y)
    bits = tl.max(tl.where(is_invalid, INVALID_INPUT, 0)) | tl.max(
        tl.where(is_small, SMALL_CLOUD, 0)
    )
    tl.atomic_or(status, bits, mask=bits != 0, sem="relaxed")
