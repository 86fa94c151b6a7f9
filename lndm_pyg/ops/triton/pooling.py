"""Max and mean of ``h_j - h_i``, for a tile of centers and channels, one neighbor at a time."""

import triton
import triton.language as tl


@triton.jit
def _load_tile(ptr, count, channels, CENTERS: tl.constexpr, CHANNELS: tl.constexpr):
    center_indices = tl.program_id(0) * CENTERS + tl.arange(0, CENTERS)
    columns = (tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    begin = tl.load(ptr + center_indices, mask=center_indices < count, other=0)
    degree = (tl.load(ptr + center_indices + 1, mask=center_indices < count, other=0) - begin).to(
        tl.int32
    )
    offsets = center_indices[:, None].to(tl.int64) * channels + columns
    return offsets, (center_indices[:, None] < count) & (columns < channels), columns, begin, degree


@triton.jit
def _load_message(h_source, center_features, neighbors, begin, degree, step, columns, channels):
    """Return each center's message from neighbor ``step``, its offsets and its mask."""
    source = tl.load(neighbors + begin + step, mask=step < degree, other=0)
    offsets = source[:, None].to(tl.int64) * channels + columns
    exists = (step < degree)[:, None] & (columns < channels)
    return (
        tl.load(h_source + offsets, mask=exists, other=0.0) - center_features,
        offsets,
        exists,
    )


@triton.jit(do_not_specialize=["count"])
def pool_kernel(
    h_source,
    h_center,
    ptr,
    neighbors,
    max_values,
    mean,
    count,
    channels,
    CENTERS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    offsets, valid_mask, columns, begin, degree = _load_tile(
        ptr, count, channels, CENTERS, CHANNELS
    )
    center_features = tl.load(h_center + offsets, mask=valid_mask, other=0.0)
    running_max, total = tl.zeros_like(center_features), tl.zeros_like(center_features)
    step, steps = 0, tl.max(degree)
    while step < steps:
        message, _, exists = _load_message(
            h_source, center_features, neighbors, begin, degree, step, columns, channels
        )
        running_max = tl.where(
            exists & ((message > running_max) | (step == 0)), message, running_max
        )
        total += tl.where(exists, message, 0.0)
        step += 1
    running_max = tl.where(total == total, running_max, total)  # Propagates NaN.
    tl.store(max_values + offsets, running_max, mask=valid_mask)
    tl.store(
        mean + offsets, total / tl.maximum(degree, 1)[:, None].to(total.dtype), mask=valid_mask
    )


@triton.jit(do_not_specialize=["count"])
def backward_kernel(
    h_source,
    h_center,
    ptr,
    neighbors,
    max_values,
    grad_max,
    grad_mean,
    grad_source,
    count,
    channels,
    CENTERS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    """Add to a zeroed ``grad_source``. Tied maxima share their gradient."""
    offsets, valid_mask, columns, begin, degree = _load_tile(
        ptr, count, channels, CENTERS, CHANNELS
    )
    center_features, running_max = (
        tl.load(h_center + offsets, mask=valid_mask, other=0.0),
        tl.load(max_values + offsets, mask=valid_mask, other=0.0),
    )
    ties = tl.zeros_like(center_features)
    step, steps = 0, tl.max(degree)
    while step < steps:
        message, source_offsets, exists = _load_message(
            h_source, center_features, neighbors, begin, degree, step, columns, channels
        )
        ties += (exists & (message == running_max)).to(center_features.dtype)
        step += 1
    mean_term = tl.load(grad_mean + offsets, mask=valid_mask, other=0.0) / tl.maximum(degree, 1)[
        :, None
    ].to(center_features.dtype)
    max_term = mean_term + tl.load(grad_max + offsets, mask=valid_mask, other=0.0) / tl.maximum(
        ties, 1.0
    )
    step = 0
    while step < steps:
        message, source_offsets, exists = _load_message(
            h_source, center_features, neighbors, begin, degree, step, columns, channels
        )
        tl.atomic_add(
            grad_source + source_offsets,
            tl.where(message == running_max, max_term, mean_term),
            mask=exists,
            sem="relaxed",
        )
        step += 1
