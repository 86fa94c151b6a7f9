"""Farthest point sampling, with one program per cloud. Points are ``[DIMS, N]``.

A sampled point's distance is -1, so an exhausted cloud returns its first point again. The caller
replaces those samples.
"""

import triton
import triton.language as tl


@triton.jit
def _load_bounds(ptr, starts, out_ptr):
    cloud_index = tl.program_id(0)
    begin, end = tl.load(ptr + cloud_index), tl.load(ptr + cloud_index + 1)
    return (
        begin,
        end,
        tl.load(starts + cloud_index),
        tl.load(out_ptr + cloud_index),
        tl.load(out_ptr + cloud_index + 1),
    )


@triton.jit
def _update_distances(min_squared_distances, distances, indices, sample_index):
    """Update the minimum distances. A NaN distance leaves the minimum unchanged."""
    return tl.where(
        indices == sample_index,
        -1.0,
        tl.where(distances < min_squared_distances, distances, min_squared_distances),
    )


@triton.jit(do_not_specialize=["size"])
def resident_kernel(pos, ptr, starts, out_ptr, out, size, BLOCK_SIZE: tl.constexpr):
    """For 3D clouds of at most ``BLOCK_SIZE`` points, which stay in registers throughout."""
    begin, end, sample_index, position, end_position = _load_bounds(ptr, starts, out_ptr)
    indices = begin + tl.arange(0, BLOCK_SIZE)
    x = tl.load(pos + indices, mask=indices < end, other=0.0)
    y = tl.load(pos + size + indices, mask=indices < end, other=0.0)
    z = tl.load(pos + size + size + indices, mask=indices < end, other=0.0)
    min_squared_distances = tl.where(indices < end, float("inf"), -2.0)
    while position < end_position:
        tl.store(out + position, sample_index)
        dx, dy, dz = (
            x - tl.load(pos + sample_index),
            y - tl.load(pos + size + sample_index),
            z - tl.load(pos + size + size + sample_index),
        )
        min_squared_distances = _update_distances(
            min_squared_distances, dx * dx + dy * dy + dz * dz, indices, sample_index
        )
        sample_index = begin + tl.argmax(min_squared_distances, axis=0, tie_break_left=True)
        position += 1


@triton.jit(do_not_specialize=["size"])
def streaming_kernel(
    pos,
    ptr,
    starts,
    out_ptr,
    out,
    size,
    distance_buffer,
    DIMS: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    """For any cloud. ``distance_buffer [N]`` starts at infinity."""
    begin, end, sample_index, position, end_position = _load_bounds(ptr, starts, out_ptr)
    while position < end_position:
        tl.store(out + position, sample_index)
        max_distances = tl.full((BLOCK_SIZE,), -2.0, tl.float32)
        argmax_indices = tl.zeros((BLOCK_SIZE,), tl.int32) + begin
        start = begin
        while start < end:
            indices = start + tl.arange(0, BLOCK_SIZE)
            distances, axis = tl.zeros((BLOCK_SIZE,), tl.float32), pos
            for _ in range(DIMS):
                step = tl.load(axis + indices, mask=indices < end, other=0.0) - tl.load(
                    axis + sample_index
                )
                distances += step * step
                axis += size
            min_squared_distances = _update_distances(
                tl.load(distance_buffer + indices, mask=indices < end, other=-2.0),
                distances,
                indices,
                sample_index,
            )
            tl.store(distance_buffer + indices, min_squared_distances, mask=indices < end)
            argmax_indices = tl.where(
                min_squared_distances > max_distances, indices, argmax_indices
            )
            max_distances = tl.maximum(min_squared_distances, max_distances)
            start += BLOCK_SIZE
        sample_index = tl.min(
            tl.where(max_distances == tl.max(max_distances), argmax_indices, end - 1)
        )
        position += 1
        tl.debug_barrier()  # The next pass reads the distances that this one wrote.
