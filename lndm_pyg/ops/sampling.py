"""Farthest point sampling."""

import math
from itertools import accumulate, cycle

import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.ops import kernels
from lndm_pyg.ops.backends import get_direct_backend
from lndm_pyg.ops.clouds import (
    batch_to_ptr,
    check_ptr,
    get_cloud_sizes,
    make_uniform_ptr,
    recenter_to_float32,
    validate_points,
)

_CPU = torch.device("cpu")


def sample_start_fractions(cloud_count: int) -> Tensor:
    return torch.rand(cloud_count, dtype=torch.float64, device=_CPU)


def count_samples(ratio: float | Tensor, count: int | None, size: int) -> int:
    """Return the number of samples from a cloud of ``size`` points."""
    if count is not None:
        if count < 1:
            raise InputError(f"count must be at least 1, not {count}")
        return min(size, count)
    if type(ratio) is not float and isinstance(ratio, Tensor):  # The first test is the faster.
        return count_batch_samples(ratio, None, [size])[0]
    if not 0 < ratio <= 1:
        raise InputError(f"ratio must be in (0, 1], not {ratio}")
    # Scale ratio by 1 - 1e-12, so that rounding cannot make ceil(732 * (100 / 732)) 101.
    return math.ceil(size * (ratio * (1 - 1e-12)))


def count_batch_samples(ratio: float | Tensor, count: int | None, sizes: list[int]) -> list[int]:
    if count is not None or not isinstance(ratio, Tensor):
        return [count_samples(ratio, count, size) for size in sizes]
    # str() gives the decimal that a float32 stands for, as 0.1 instead of 0.10000000149.
    ratios = [float(str(value)) for value in ratio.numpy(force=True).flat]
    if len(ratios) not in (1, len(sizes)):
        raise InputError(f"ratio must have one value or one per cloud, not {ratio}")
    return [count_samples(value, None, size) for size, value in zip(sizes, cycle(ratios))]


def _sample(pos: Tensor, ptr: Tensor, out_ptr: Tensor, total: int, random_start: bool) -> Tensor:
    starts = ptr[:-1]
    if random_start:
        starts = starts + (sample_start_fractions(len(starts)) * ptr.diff()).long()
    return kernels.fps(recenter_to_float32(pos, ptr, pos, ptr)[0], ptr, starts, out_ptr, total)


def fps(
    x: Tensor,
    batch: Tensor | None = None,
    ratio: float | Tensor = 0.5,
    random_start: bool = True,
    batch_size: int | None = None,
    *,
    count: int | None = None,
) -> Tensor:
    """Sample each cloud by iteratively selecting the point farthest from the selected ones.

    Args:
        x: Points ``[N, D]``.
        batch: The sorted cloud index ``[N]`` of each point.
        ratio: Select ``ceil(ratio * n)`` of a cloud's ``n`` points. A tensor may have one per
            cloud.
        random_start: Start at a point sampled with torch's generator, not at the cloud's first.
        batch_size: The number of clouds.
        count: Select this many per cloud instead, or all of a smaller cloud.

    Returns:
        Unique indices into ``x``, grouped by cloud, in sampling order.
    """
    if hasattr(direct := get_direct_backend(x), "find_farthest"):
        indices = direct.find_farthest(x, batch, batch_size, ratio, count, random_start)
        if indices is not None:
            return indices
    x = validate_points(x, "x")
    if len(x) == 0:
        raise InputError("x is empty: there are no points to sample")
    ptr = batch_to_ptr(batch, len(x), batch_size, "batch")
    sample_counts = count_batch_samples(ratio, count, get_cloud_sizes(ptr))
    out_ptr = torch.tensor([0, *accumulate(sample_counts)], device="cpu")
    return _sample(x, ptr, out_ptr, sum(sample_counts), random_start)


def resample(pos: Tensor, ptr: Tensor, count: int, random_start: bool = False) -> Tensor:
    """Return exactly ``count`` indices per cloud, ``[B, count]``, in farthest-point order.

    Any prefix is a uniform sample. A smaller cloud repeats its points.

    Args:
        pos: Points ``[N, D]``.
        ptr: Cloud offsets ``[B + 1]``. On the host, they avoid a device synchronization.
    """
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}")
    if not torch.compiler.is_compiling():
        check_ptr(ptr := ptr.cpu().long(), len(pos))
    cloud_count = len(ptr) - 1
    indices = _sample(
        pos.detach(),
        ptr.cpu(),
        make_uniform_ptr(cloud_count, count),
        cloud_count * count,
        random_start,
    )
    return indices.view(cloud_count, count)
