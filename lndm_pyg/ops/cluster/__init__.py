"""FPS and kNN from torch-cluster, adapted to the semantics of the other backends.

On CUDA it ignores squared distances of 1e10 and more, caps them at 5e4 in FPS, finds at most 100
neighbors, and samples by ratio alone, from a cloud's first point.
"""

import torch
import torch_cluster  # noqa: F401  (registers its operators)
from torch import Tensor

from lndm_pyg.ops.backends import get_fused_backend
from lndm_pyg.ops.clouds import ptr_to_batch
from lndm_pyg.ops.gpu import copy_to_device, repeat_samples

_MAX_NEIGHBORS = 100


def _rescale_clouds(*clouds: Tensor) -> list[Tensor]:
    """Scale to within 1 of the origin by a power of two, which changes no comparison."""
    clouds = tuple(pos.nan_to_num(0, 0, 0) for pos in clouds)  # NaN gives out-of-range indices.
    largest = torch.stack([pos.abs().amax() for pos in clouds]).amax().clamp(min=1e-30)
    scale = torch.exp2(-torch.frexp(largest).exponent.double().add(4)).float()
    return [(pos * scale).contiguous() for pos in clouds]


def fps(pos: Tensor, ptr: Tensor, starts: Tensor, out_ptr: Tensor, total: int) -> Tensor:
    sizes, has_samples = ptr.diff(), out_ptr.diff() > 0
    sample_counts = out_ptr.diff().minimum(sizes)
    order = torch.arange(len(pos), device=pos.device)
    first_indices = copy_to_device(ptr[:-1][has_samples], pos)
    start_indices = copy_to_device(starts[has_samples], pos)
    order[first_indices], order[start_indices] = start_indices, first_indices
    # Subtract 0.5, so that its ceil() returns each sample count exactly.
    ratios = ((sample_counts - 0.5) / sizes)[sizes > 0].float()
    bounds = copy_to_device(ptr.unique_consecutive(), pos)
    sample_indices = torch.ops.torch_cluster.fps(
        _rescale_clouds(pos)[0][order], bounds, copy_to_device(ratios, pos), False
    )
    sample_ptr = torch.cat([ptr[:1], sample_counts.cumsum(0)])
    sample_indices = _remove_duplicate_samples(order[sample_indices], ptr, sample_ptr, len(pos))
    return repeat_samples(sample_indices, sample_ptr, ptr, out_ptr, total)


def _remove_duplicate_samples(
    sample_indices: Tensor, ptr: Tensor, sample_ptr: Tensor, size: int
) -> Tensor:
    """Replace the indices that torch-cluster repeats on duplicate points with unsampled ones."""
    device, count = sample_indices.device, len(sample_indices)
    rank = torch.full((size,), count, device=device)
    rank.scatter_reduce_(0, sample_indices, torch.arange(count, device=device), "amin")
    order = (ptr_to_batch(ptr, size, device) * (count + 1) + rank).argsort(stable=True)
    shifts = copy_to_device(ptr - sample_ptr, sample_indices)[
        ptr_to_batch(sample_ptr, count, device)
    ]
    return order[torch.arange(count, device=device) + shifts]


def knn(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int) -> Tensor:
    fused_backend = get_fused_backend(x.device)
    if k >= _MAX_NEIGHBORS or len(y) == 0:
        return fused_backend.knn(x, y, ptr_x, ptr_y, k)
    # torch-cluster breaks ties differently. One extra neighbor detects the affected queries.
    bounds = copy_to_device(ptr_x, x), copy_to_device(ptr_y, x)
    queries, indices = torch.ops.torch_cluster.knn(*_rescale_clouds(x, y), *bounds, k + 1, False, 1)
    table_indices = (
        queries,
        torch.arange(len(indices), device=x.device) - torch.searchsorted(queries, queries),
    )
    table = indices.new_full((len(y), k + 1), -1).index_put_(table_indices, indices)
    squares = (x[indices] - y[queries]).square().unbind(1)
    distances = x.new_full(table.shape, torch.nan).index_put_(
        table_indices, sum(squares[1:], squares[0])
    )
    tied = (distances.diff() <= 0).any(1).nonzero().squeeze(1)
    if len(tied):
        table[tied, :k] = fused_backend.knn(
            x, y[tied], ptr_x, torch.searchsorted(tied.cpu(), ptr_y), k
        )
    return table[:, :k].contiguous()
