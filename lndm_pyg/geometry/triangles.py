"""Surface sampling and triangulation. Triangles are arrays of corners ``[F, 3, 3]``."""

import numpy as np
import torch

from lndm_pyg.errors import InputError
from lndm_pyg.geometry.points import find_neighbors


def sample_oriented_points(
    triangles: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample points ``[count, 3]`` uniformly by area, and return them with their face normals."""
    edges = triangles[:, 1:] - triangles[:, :1]
    cross_products = np.cross(edges[:, 0], edges[:, 1])
    areas = np.linalg.norm(cross_products, axis=1)
    if not areas.sum() > 0:
        raise InputError("the faces have zero total area")
    faces = rng.choice(len(areas), count, p=areas / areas.sum())
    weights = rng.random((count, 2))
    weights = np.where(weights.sum(1, keepdims=True) > 1, 1 - weights, weights)
    points = triangles[faces, 0] + np.einsum("ne,nek->nk", weights, edges[faces])
    return points, cross_products[faces] / areas[faces, None]


def sample_surface(triangles: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample points ``[count, 3]`` uniformly by area."""
    return sample_oriented_points(triangles, count, rng)[0]


def triangulate_neighborhoods(points: np.ndarray, k: int = 18) -> np.ndarray:
    """Return overlapping triangles that cover the surface sampled by ``points [N, 3]``.

    Each point is the apex of a fan over its ``k`` neighbors, sorted by angle in its tangent plane.
    """
    cloud = torch.from_numpy(np.ascontiguousarray(points))
    ring = points[find_neighbors(cloud, cloud, k + 1)[:, 1:].numpy()]
    offsets = ring - points[:, None]
    tangents = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 1:]
    projected = offsets @ tangents
    angles = np.arctan2(projected[..., 1], projected[..., 0])
    order = np.argsort(angles, axis=1)
    ring, angles = np.take_along_axis(ring, order[..., None], 1), np.sort(angles, axis=1)
    apexes, triangles = np.broadcast_to(points[:, None], ring.shape), []
    for step in (1, 2):  # A step of 2 covers the concavity that a close neighbor leaves in the fan.
        fans = np.stack([apexes, ring, np.roll(ring, -step, 1)], axis=2)
        # A wider angle spans the outside of a surface boundary.
        triangles.append(fans[(np.roll(angles, -step, 1) - angles) % (2 * np.pi) < 0.9 * np.pi])
    return np.concatenate(triangles)
