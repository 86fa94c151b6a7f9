"""Detection of padding rows and outliers."""

import numpy as np
import torch

from lndm_pyg.geometry.points import find_neighbors


def find_padding(points: np.ndarray) -> np.ndarray | None:
    """Return a mask ``[N]`` of the (0, 0, 0) rows, or ``None`` if there are fewer than two."""
    indices = np.flatnonzero(points[:, 0] == 0)
    indices = indices[~points[indices].any(1)]
    if len(indices) < 2:
        return None
    mask = np.zeros(len(points), bool)
    mask[indices] = True
    return mask


def find_inliers(points: np.ndarray) -> np.ndarray:
    """Return a mask ``[N]``, false for the distant ``points [N, 3]`` that would skew a frame.

    Only points beyond the 0.9 quantile of the distance from the median can be outliers: those that
    are distant and isolated, and those beyond an empty shell of twice its inner radius. A thin
    pole is neither, at any length.
    """
    coordinates = np.ascontiguousarray(points.T)
    radii = np.sqrt(np.square(coordinates - np.sort(coordinates)[:, len(points) // 2, None]).sum(0))
    sorted_radii = np.sort(radii)[int(0.9 * (len(radii) - 1)) :]
    core_radius, is_inlier = sorted_radii[0], np.ones(len(points), bool)
    if core_radius == 0 or sorted_radii[-1] < 1.3 * core_radius:
        return is_inlier

    distant = np.flatnonzero(radii >= 1.3 * core_radius)
    probes = np.concatenate([distant, np.arange(0, len(points), max(len(points) // 64, 1))])
    cloud = torch.from_numpy(np.ascontiguousarray(points))
    second_neighbors = find_neighbors(cloud, cloud[probes], 3)[:, -1].numpy()
    spacing = np.linalg.norm(points[second_neighbors] - points[probes], axis=1)
    max_spacing = max(0.25 * core_radius, 6 * np.median(spacing[len(distant) :]))
    is_inlier[distant] = spacing[: len(distant)] <= max_spacing

    sorted_radii = np.sort(radii[is_inlier & (radii >= core_radius)])
    shells = np.flatnonzero(np.diff(sorted_radii) > 2 * sorted_radii[:-1])
    if len(shells):
        is_inlier &= radii <= sorted_radii[shells[0]]
    return is_inlier
