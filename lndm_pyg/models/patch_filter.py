"""Removal of isolated patches from a completion.

The Chamfer distance rewards a few patches scattered wherever a surface might be, but to a user they
are false surfaces.
"""

import torch
from torch import Tensor

from lndm_pyg.ops import dense_knn_graph

_MAX_SPACING_RATIO = 4.0
_MIN_INLIER_FRACTION = 0.82  # Above 1 / 1.25, so that get_oversampled_count() is always enough.


def get_oversampled_count(count: int) -> int:
    """Return how many points to generate so that ``count`` remain after the filter."""
    return count + count // 4


def _compute_inlier_mask(centers: Tensor) -> Tensor:
    """Return a mask ``[B, num_patches]`` for ``centers [B, num_patches, 3]``.

    It is true where the distance to the third-nearest center is at most
    max(4 * median, 0.82 quantile).
    """
    flat = centers.flatten(0, 1)
    third_neighbors = dense_knn_graph(centers, centers, 4)[0].view(len(flat), -1)[:, -1]
    spacing = (flat[third_neighbors] - flat).norm(dim=1).view(centers.shape[:2])
    levels = spacing.new_tensor([0.5, _MIN_INLIER_FRACTION])
    median, upper_quantile = spacing.quantile(levels, dim=1, keepdim=True)
    return spacing <= upper_quantile.maximum(_MAX_SPACING_RATIO * median)


def remove_isolated_patches(points: Tensor, centers: Tensor, count: int) -> Tensor:
    """Select ``count`` of ``points [B, M, 3]``. Point ``i`` is in patch ``i % num_patches``."""
    size = points.size(1)
    masks = _compute_inlier_mask(centers).repeat(1, -(-size // centers.size(1)))[:, :size]
    selected = []
    for cloud, mask in zip(points, masks, strict=True):
        indices = mask.nonzero().squeeze(1)
        indices = indices if len(indices) >= count else torch.arange(size, device=indices.device)
        strided = torch.arange(count, device=indices.device) * len(indices) // count
        selected.append(cloud.index_select(0, indices.index_select(0, strided)))
    return torch.stack(selected)
