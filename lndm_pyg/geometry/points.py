"""Sampling and neighbor indices for a single cloud."""

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.ops import dense_knn_graph, fps


def sample_indices(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample ``count`` of ``range(size)`` without replacement, or all if ``count >= size``."""
    if count >= size:
        return np.arange(size)
    return rng.choice(size, count, replace=False, shuffle=False)


def subsample_points(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most ``count`` of ``points [N, 3]``, sampled without replacement."""
    if count >= len(points):
        return points
    return points.take(sample_indices(len(points), count, rng), axis=0)


def sample_farthest(points: Tensor, count: int) -> Tensor:
    """Return at most ``count`` FPS indices that do not depend on the pose or the point order.

    Sampling starts at the point farthest from the centroid.
    """
    points = points.detach()
    start = int((points - points.mean(0)).norm(dim=1).argmax())
    return (fps(points.roll(-start, 0), count=count, random_start=False) + start) % len(points)


def find_neighbors(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Return the indices ``[M, min(k, N)]`` of the ``points [N, 3]`` nearest to each query."""
    return dense_knn_graph(points[None], queries[None], k)[0].view(-1, min(k, len(points)))


def compute_diagonal(points: Tensor) -> Tensor:
    """Return the diagonal of the axis-aligned bounding box of ``points [N, 3]``."""
    low, high = torch.aminmax(points.detach().T.contiguous(), dim=1)
    return (high - low).norm()
