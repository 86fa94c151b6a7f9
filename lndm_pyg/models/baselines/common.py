"""Helpers on dense clouds that several baselines share."""

import torch
from torch import Tensor

from lndm_pyg.ops import dense_knn_graph, make_uniform_ptr, resample

# Published rates suit runs of days. The small sizes are for runs of minutes.
SMALL_SCHEDULE = {"batch_size": 16, "optimiser": {"schedule": "cosine"}}


def gather_neighbors(values: Tensor, indices: Tensor) -> Tensor:
    """Index ``values [B, N, C]`` with the flat ``indices [B, M, k]``, giving ``[B, M, k, C]``."""
    return values.flatten(0, 1).index_select(0, indices.flatten()).unflatten(0, indices.shape)


def find_dense_neighbors(points: Tensor, centers: Tensor, k: int) -> Tensor:
    """Return flat indices ``[B, M, min(k, N)]`` into ``points [B, N, 3]`` for ``centers``."""
    return dense_knn_graph(points, centers, k)[0].view(*centers.shape[:2], -1)


def sample_dense(pos: Tensor, count: int) -> Tensor:
    """Return ``count`` farthest points of each cloud of ``pos [B, N, 3]``, with gradients."""
    points = pos.flatten(0, 1)
    return points[resample(points, make_uniform_ptr(*pos.shape[:2]), count)]


def sample_uniform(shape: tuple[int, ...], like: Tensor, is_training: bool) -> Tensor:
    """Return ``[B, *shape]`` in [0, 1). In eval mode, every cloud gets the same fixed values."""
    if is_training:
        return torch.rand(len(like), *shape, device=like.device)
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0), device="cpu")
    return values.to(like.device).expand(len(like), *shape)
