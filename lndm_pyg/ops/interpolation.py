"""Interpolation of features between clouds."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from lndm_pyg.errors import InputError
from lndm_pyg.ops.neighbors import knn


def knn_interpolate(
    x: Tensor,
    pos_x: Tensor,
    pos_y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    k: int = 3,
    num_workers: int = 1,
) -> Tensor:
    """Interpolate the features ``x [N, C]`` of ``pos_x [N, D]`` at ``pos_y [M, D]``.

    The ``k`` nearest points are weighted by their inverse squared distances. As in PyG, only ``x``
    gets gradients. Returns ``[M, C]``.
    """
    if x.dim() != 2 or len(x) != len(pos_x):
        raise InputError(f"x must have shape [{len(pos_x)}, channels], not {list(x.shape)}")
    targets, sources = knn(pos_x, pos_y, k, batch_x, batch_y)
    dtype = torch.promote_types(pos_x.dtype, torch.float32)  # The weights overflow half precision.
    offsets = pos_x.detach().index_select(0, sources) - pos_y.detach().index_select(0, targets)
    weights = (
        offsets.to(dtype)
        .view(len(sources), pos_x[0].numel())
        .square()
        .sum(1)
        .clamp_(min=1e-16)
        .reciprocal_()
    )
    totals = weights.new_zeros(len(pos_y)).index_add_(0, targets, weights)
    if not totals.all():
        raise InputError("a cloud of pos_y has no points in pos_x to interpolate from")
    weights = (weights / totals.index_select(0, targets)).to(x.dtype)
    starts = torch.searchsorted(targets, torch.arange(len(pos_y), device=targets.device))
    # A fused weighted sum, which never stores a row of features per edge.
    return embedding_bag(sources, x, starts, mode="sum", per_sample_weights=weights)
