"""Spacing, thinning and connected components of a single cloud."""

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.geometry.points import find_neighbors
from lndm_pyg.ops import nearest

_PROBE_COUNT = 512
_SPACING_NEIGHBORS = 4


def compute_distances(queries: Tensor, points: Tensor) -> Tensor:
    """Return the distance ``[M]`` from each query to the nearest of ``points``."""
    return (queries - points[nearest(queries, points)]).detach().norm(dim=1)


def compute_local_spacing(probes: Tensor, points: Tensor, k: int = _SPACING_NEIGHBORS) -> Tensor:
    """Return the distance ``[M]`` to the ``k``-th neighbor of ``probes`` among ``points``."""
    return (points[find_neighbors(points, probes, k + 1)[:, -1]] - probes).norm(dim=1)


def compute_spacing(points: Tensor, k: int = _SPACING_NEIGHBORS) -> float:
    """Return the median of :func:`compute_local_spacing`."""
    probes = points[:: len(points) // _PROBE_COUNT + 1]
    return float(compute_local_spacing(probes, points, k).median())


def assign_voxels(points: Tensor, size: float) -> tuple[Tensor, int]:
    """Return the index ``[N]`` of each point's voxel among the occupied ones, and their count."""
    voxels = (points.detach() / size).floor().long()
    keys, indices = np.unique(
        (voxels @ torch.tensor([1 << 40, 1 << 20, 1])).numpy(), return_inverse=True
    )
    return torch.from_numpy(indices), len(keys)


def average_voxels(points: Tensor, size: float) -> Tensor:
    """Return the centroid of each occupied voxel."""
    indices, count = assign_voxels(points, size)
    return points.new_zeros(count, 3).index_add(0, indices, points) / indices.bincount().unsqueeze(
        1
    )


def label_components(edges: Tensor, count: int) -> Tensor:
    """Return the connected component ``[count]`` of each node, for undirected ``edges [2, E]``."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(edges.size(1), bool), tuple(edges.numpy())), (count, count))
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()


def split_by_label(labels: Tensor, min_size: int = 1) -> list[Tensor]:
    """Return the indices of each label with at least ``min_size`` members, largest first."""
    sizes = labels.unique(return_counts=True)[1]
    order, ends = labels.argsort(stable=True), sizes.cumsum(0)
    groups = (
        order[end - size : end]
        for size, end in torch.stack([sizes, ends], 1)[sizes >= min_size].tolist()
    )
    return sorted(groups, key=len, reverse=True)
