"""Validation of points and batch vectors, and conversion to the kernels' input format."""

import math
from itertools import pairwise

import torch
from torch import Tensor

from lndm_pyg.errors import InputError, NonFiniteError


def check_finite(pos: Tensor) -> None:
    # The sum is one fast pass, but it can overflow, so isfinite() confirms a failure.
    if not math.isfinite(pos.sum().item()) and not pos.isfinite().all():
        raise NonFiniteError("coordinates contain NaN or infinity")


def check_ptr(ptr: Tensor, num_points: int) -> None:
    """Raise unless ``ptr [B + 1]`` partitions ``num_points``. The kernels do not check bounds."""
    offsets = ptr.tolist() if ptr.dim() == 1 and ptr.dtype == torch.long else []
    if not offsets or offsets[0] != 0 or offsets[-1] != num_points or offsets != sorted(offsets):
        raise InputError(
            f"ptr must be sorted int64 offsets from 0 to {num_points}, not {str(ptr)[:80]}"
        )


def check_nonempty_clouds(ptr: Tensor, query_ptr: Tensor) -> None:
    """Raise if a cloud is empty in ``ptr`` but not in ``query_ptr``."""
    if not all(sizes := get_cloud_sizes(ptr)):
        for cloud_index, (size, query_size) in enumerate(
            zip(sizes, get_cloud_sizes(query_ptr), strict=True)
        ):
            if query_size and not size:
                raise InputError(f"cloud {cloud_index} of the batch is empty")


def validate_points(pos: Tensor, name: str) -> Tensor:
    """Detach ``[N, D]`` points, taking ``[N]`` as one-dimensional, as PyG does."""
    if not isinstance(pos, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(pos).__name__}")
    pos = pos.detach().unsqueeze(1) if pos.dim() == 1 else pos.detach()
    if pos.dim() != 2 or pos.size(1) == 0:
        raise InputError(f"{name} must have shape [points, dimensions], not {list(pos.shape)}")
    if pos.is_cuda and not torch.compiler.is_compiling():
        check_finite(pos)  # On other devices, the kernels run this check.
    return pos


def make_uniform_ptr(cloud_count: int, size: int) -> Tensor:
    """Return the offsets ``[cloud_count + 1]`` of clouds of ``size`` points each."""
    return torch.arange(cloud_count + 1, device="cpu") * size


def get_cloud_sizes(ptr: Tensor) -> list[int]:
    """Return the cloud sizes as Python integers, which are faster than small tensors."""
    if torch.compiler.is_compiling():  # Tracing would make the sizes symbolic.
        return torch.compiler.disable(get_cloud_sizes)(ptr)
    return [end - begin for begin, end in pairwise(ptr.tolist())]


def batch_to_ptr(
    batch: Tensor | None, num_points: int, batch_size: int | None, name: str
) -> Tensor:
    """Convert a sorted batch vector ``[num_points]`` to offsets ``[B + 1]`` on the host."""
    if batch is None:
        return make_uniform_ptr(1, num_points)
    if torch.compiler.is_compiling():  # Tracing cannot branch on the values of ``batch``.
        return torch.compiler.disable(batch_to_ptr)(batch, num_points, batch_size, name)
    if batch.shape != (num_points,) or batch.is_floating_point():
        raise InputError(
            f"{name} must contain one integer for each of the {num_points} points, "
            f"not {batch.dtype} of shape {list(batch.shape)}"
        )
    if num_points == 0:
        return make_uniform_ptr(batch_size or 1, 0)
    # One transfer, since each of them synchronizes with a GPU.
    first, last, is_unsorted = torch.stack(
        [batch[0], batch[-1], (batch[1:] < batch[:-1]).any()]
    ).tolist()
    if is_unsorted:
        raise InputError(f"{name} must be sorted, with the points of each cloud together")
    cloud_count = last + 1 if batch_size is None else batch_size
    if first < 0 or last >= cloud_count:
        raise InputError(f"{name} must be between 0 and {cloud_count - 1}, not {first} and {last}")
    return torch.searchsorted(
        batch.contiguous(), torch.arange(cloud_count + 1, device=batch.device)
    ).cpu()


def make_paired_ptrs(
    x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None, batch_size: int | None
) -> tuple[Tensor, Tensor]:
    """Return offsets of equal length for the batches ``x`` and ``y``."""
    if x.size(1) != y.size(1):
        raise InputError(f"x has {x.size(1)} dimensions but y has {y.size(1)}")
    ptr_x = batch_to_ptr(batch_x, len(x), batch_size, "batch_x")
    same = batch_y is batch_x and len(x) == len(y)
    ptr_y = ptr_x if same else batch_to_ptr(batch_y, len(y), batch_size, "batch_y")
    size_difference = len(ptr_x) - len(ptr_y)
    if size_difference and (batch_x is None or batch_y is None) and max(len(ptr_x), len(ptr_y)) > 2:
        raise InputError("batch_x and batch_y must be given together")
    if size_difference > 0:
        ptr_y = torch.cat([ptr_y, ptr_y[-1].expand(size_difference)])
    elif size_difference < 0:
        ptr_x = torch.cat([ptr_x, ptr_x[-1].expand(-size_difference)])
    return ptr_x, ptr_y


def ptr_to_batch(ptr: Tensor, num_points: int, device: torch.device) -> Tensor:
    """Convert the offsets ``ptr`` to a batch vector ``[num_points]``."""
    return torch.repeat_interleave(ptr.diff().to(device, non_blocking=True), output_size=num_points)


def table_to_edges(table: Tensor, center_dim: int, has_padding: bool = False) -> Tensor:
    """Convert the neighbor indices ``[M, k]``, where -1 is padding, to edges ``[2, E]``."""
    if has_padding:
        centers, positions = (table >= 0).nonzero().unbind(1)
        neighbors = table[centers, positions]
    else:
        centers = torch.arange(table.size(0), device=table.device).unsqueeze(1).expand_as(table)
        neighbors = table
    return torch.stack([neighbors, centers] if center_dim else [centers, neighbors]).flatten(1)


def is_at_most_float32(*clouds: Tensor) -> bool:
    return all(pos.is_floating_point() and pos.itemsize <= 4 for pos in clouds)


def recenter_to_float32(
    x: Tensor, ptr_x: Tensor, y: Tensor, ptr_y: Tensor
) -> tuple[Tensor, Tensor]:
    """Cast both batches to float32, subtracting an origin per cloud of ``x`` from wider types.

    Survey coordinates reach millions, where float32 cannot resolve neighboring points.
    """
    if len(x) == 0 or is_at_most_float32(x, y):
        return x.float(), y.float()
    # The median of the first, middle and last point, since one of them may be an outlier.
    probes = torch.stack([ptr_x[:-1], (ptr_x[:-1] + ptr_x[1:]) // 2, ptr_x[1:] - 1])
    origins = x[probes.clamp(0, len(x) - 1)].double().median(0).values

    def recenter(pos: Tensor, ptr: Tensor) -> Tensor:
        point_origins = (
            origins if len(origins) == 1 else origins[ptr_to_batch(ptr, len(pos), pos.device)]
        )
        return (pos - point_origins).float()

    recentered_x = recenter(x, ptr_x)
    return recentered_x, recentered_x if y is x and ptr_y is ptr_x else recenter(y, ptr_y)
