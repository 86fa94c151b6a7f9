"""The entropic optimal transport distance."""

import torch
from torch import Tensor


def sinkhorn_distance(x: Tensor, y: Tensor) -> Tensor:
    """Return the mean distance ``[B]`` under a soft matching of ``x`` and ``y [B, N, 3]``.

    Unlike the Chamfer distance, it penalizes non-uniform density. The transport plan comes from
    Sinkhorn iterations, and is constant in the gradient.
    """
    cost = torch.cdist(x, y, compute_mode="use_mm_for_euclid_dist")
    with torch.no_grad():
        epsilon = 0.03 * cost.mean((1, 2), keepdim=True)
        affinity = (-cost / epsilon.clamp(min=1e-12)).clamp(min=-40).exp()
        transposed = affinity.mT.contiguous()
        column_scales = torch.ones_like(cost[:, :1])
        for _ in range(20):
            row_scales = (column_scales @ transposed).reciprocal()
            column_scales = (row_scales @ affinity).reciprocal()
        plan = row_scales.mT * affinity * column_scales
    return (plan * cost).sum(2).mean(1)
