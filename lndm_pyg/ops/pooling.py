"""Neighbor pooling."""

import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.ops import kernels


def _pool_edges(messages: Tensor, target: Tensor, num_centers: int) -> tuple[Tensor, Tensor]:
    """Return the max and the mean ``[num_centers, C]`` of ``messages [E, C]``."""
    index = target.unsqueeze(1).expand_as(messages)
    zeros = messages.new_zeros(num_centers, messages.size(1))
    degrees = torch.bincount(target, minlength=num_centers).unsqueeze(1)
    max_values = (zeros - torch.inf).scatter_reduce(0, index, messages, "amax")
    return torch.where(degrees > 0, max_values, 0), zeros.scatter_add(
        0, index, messages
    ) / degrees.clamp(min=1)


def pool_neighbours(
    h_source: Tensor, h_centre: Tensor, edge_index: Tensor
) -> tuple[Tensor, Tensor]:
    """The max and the mean of ``h_source[j] - h_centre[i]`` over each center's edges.

    No tensor with a row of features per edge is built, forward or backward.

    Args:
        h_source: Features ``[N, C]``.
        h_centre: Features ``[M, C]``.
        edge_index: ``[2, E]`` in any order, with ``j`` in row 0 and ``i`` in row 1.

    Returns:
        Two tensors ``[M, C]``, in float32 or wider. A center without edges gets zeros.
    """
    if h_source.dim() != 2 or h_source.shape[1:] != h_centre.shape[1:]:
        raise InputError(
            "features must have shapes [N, C] and [M, C], "
            f"not {list(h_source.shape)} and {list(h_centre.shape)}"
        )
    if edge_index.dim() != 2 or edge_index.size(0) != 2 or edge_index.is_floating_point():
        raise InputError(
            "edge_index must contain integers in shape [2, edges], "
            f"not {edge_index.dtype} in {list(edge_index.shape)}"
        )
    dtype = torch.promote_types(torch.promote_types(h_source.dtype, h_centre.dtype), torch.float32)
    source, target = edge_index.long()
    h_source, h_centre = h_source.to(dtype), h_centre.to(dtype)
    # The operator has only a reverse-mode formula, which torch.func and forward mode cannot use.
    if not torch.compiler.is_compiling() and (
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    ):
        return _pool_edges(h_source[source] - h_centre[target], target, len(h_centre))
    ptr, neighbors = kernels.group_edges(source, target, h_source.size(0), h_centre.size(0))
    return kernels.pool(h_source, h_centre, ptr, neighbors)
