"""The ground, tables and walls of a scene.

No unit is assumed. Each tolerance is a multiple of a point's own distance to its neighbors, which
grows with range as a sensor's noise does.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lndm_pyg.geometry import estimate_normals, find_neighbors, label_components

_NEIGHBORS = 16
_MAX_PLANES = 5
_MIN_PLANE_FRACTION = 0.05  # Of the points.
_MIN_PLANE_EXTENT = 0.4  # Of the scene's.
_HYPOTHESES, _VOTERS = 200, 4096


def connect_neighbors(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the neighbor indices ``[N, k]``, and a :class:`SceneGraph`'s scales and edges."""
    neighbors = find_neighbors(points, points, _NEIGHBORS)
    distances = (points[neighbors] - points.unsqueeze(1)).norm(dim=2)
    scales = distances[:, -1]
    # Flying pixels are sparser than the surfaces between which they lie, so this cuts them off.
    is_edge = distances <= 1.2 * scales[neighbors]
    return neighbors, scales, torch.stack([is_edge.nonzero()[:, 0], neighbors[is_edge]])


class SceneGraph(NamedTuple):
    points: Tensor  # [N, 3]
    normals: Tensor  # [N, 3], unoriented
    scales: Tensor  # [N], the distance to the farthest neighbor
    edges: Tensor  # [2, E], between near neighbors of similar density
    extent: float
    smoothness: Tensor  # [N], the mean absolute cosine between a normal and those of its neighbors

    @classmethod
    def build(cls, points: Tensor) -> "SceneGraph":
        neighbors, scales, edges = connect_neighbors(points)
        normals = estimate_normals(points, points, _NEIGHBORS)
        smoothness = (normals[neighbors[:, -4:]] * normals.unsqueeze(1)).sum(2).abs().mean(1)
        return cls(points, normals, scales, edges, measure_extent(points), smoothness)

    def label_components(self, mask: Tensor) -> Tensor:
        """Label the connected components ``[N]`` among the points of ``mask``."""
        return label_components(self.edges[:, mask[self.edges].all(0)], len(mask))


class Plane(NamedTuple):
    origin: Tensor  # [3]
    normal: Tensor  # [3]
    is_member: Tensor  # [N]


def measure_extent(points: Tensor) -> float:
    """Return twice the distance from the median that 95% of ``points [N, 3]`` are within."""
    points = points[:: len(points) // _VOTERS + 1]
    return 2 * float((points - points.median(0).values).norm(dim=1).quantile(0.95))


def fit_plane(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the centroid, the normal, and the standard deviations along the axes, ascending."""
    origin = points.mean(0)
    variances, axes = torch.linalg.eigh((points - origin).T @ (points - origin) / len(points))
    return origin, axes[:, 0], variances.clamp(min=0).sqrt()


def _find_largest_plane(graph: SceneGraph, is_free: Tensor) -> Plane:
    indices = is_free.nonzero().squeeze(1)
    voters = indices[:: len(indices) // _VOTERS + 1]
    seeds = voters[:: len(voters) // _HYPOTHESES + 1]
    points, normals = graph.points[voters], graph.normals[seeds]
    # A seed's normal is noisy, so each hypothesis starts with a tolerance that grows with distance.
    offsets = points - graph.points[seeds].unsqueeze(1)
    tolerances = graph.scales[voters] + 0.02 * offsets.norm(dim=2)
    is_inlier = (offsets @ normals.unsqueeze(2)).squeeze(2).abs() <= tolerances
    inliers = voters[is_inlier[is_inlier.sum(1).argmax()]]
    for _ in range(4):
        origin, normal, _ = fit_plane(graph.points[inliers])
        is_member = is_free & (((graph.points - origin) @ normal).abs() <= graph.scales)
        if (is_member & ((graph.normals @ normal).abs() > 0.8)).sum() >= 3:
            inliers = (is_member & ((graph.normals @ normal).abs() > 0.8)).nonzero().squeeze(1)
    # The foot of an object is within the tolerance too, but it is steep.
    is_steep = (graph.normals @ normal).abs() < 0.6
    is_raised = ((graph.points - origin) @ normal).abs() > 0.3 * graph.scales
    return Plane(origin, normal, is_member & ~(is_steep & is_raised & (graph.smoothness > 0.8)))


def find_planes(graph: SceneGraph) -> list[Plane]:
    """Return the large planes, largest first."""
    planes: list[Plane] = []
    is_free = torch.ones(len(graph.points), dtype=torch.bool)
    min_count = max(_MIN_PLANE_FRACTION * len(graph.points), 16)
    for _ in range(_MAX_PLANES):
        if is_free.sum() < min_count:
            break
        plane = _find_largest_plane(graph, is_free)
        is_aligned = plane.is_member & ((graph.normals @ plane.normal).abs() > 0.8)
        if is_aligned.sum() < min_count:
            break
        is_free &= ~plane.is_member
        # The face of one object is small, and coplanar faces of several are not connected.
        labels = graph.label_components(is_aligned)
        largest = graph.points[labels == labels[is_aligned].mode().values]
        if not planes or measure_extent(largest) >= _MIN_PLANE_EXTENT * graph.extent:
            planes.append(plane)
    return planes


def grow_plane(graph: SceneGraph, plane: Plane) -> Tensor:
    """Return a mask ``[N]`` of ``plane`` and of the gently curved surface connected to it."""
    is_level = (graph.normals @ plane.normal).abs() > 0.9
    labels = graph.label_components(is_level)
    seed_counts = labels[is_level & plane.is_member].bincount(minlength=len(labels))
    # A single seed may be the foot of a rounded object.
    return plane.is_member | (
        is_level & (seed_counts >= 0.1 * labels.bincount(minlength=len(labels)))[labels]
    )
