"""Outer-surface and occupancy labels by space carving, which tolerates open and unoriented meshes.

A point is outside if it is in front of the mesh in any of 26 orthographic depth images.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from lndm_pyg.geometry.rasterization import rasterize_triangles
from lndm_pyg.geometry.rotations import get_z_up_rotation
from lndm_pyg.geometry.triangles import sample_oriented_points
from lndm_pyg.jit import kernel

_IMAGE_SIZE = 288
_PIXELS_PER_UNIT = _IMAGE_SIZE / 1.1
_SIDE_OFFSET = 0.006  # Distance from a face at which each of its sides is tested.
_MAX_SAMPLING_ROUNDS = 4


class SurfaceLabels(NamedTuple):
    points: np.ndarray  # [N, 3], on the outer surface
    normals: np.ndarray  # [N, 3], outward
    inside_queries: np.ndarray  # [I, 3]
    outside_queries: np.ndarray  # [Q - I, 3]


@cache
def make_view_rotations() -> np.ndarray:
    """Return matrices ``[26, 3, 3]`` from points to (row, column, height towards the camera)."""
    directions = [direction for direction in product((-1, 0, 1), repeat=3) if any(direction)]
    return np.stack([get_z_up_rotation(direction) for direction in directions])


@kernel
def count_free_views(points: np.ndarray, projections: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Count the views ``[N]`` in which each point is in front of the four pixels around it."""
    counts, last = np.zeros(len(points), np.int32), images.shape[1] - 1
    center = last / 2
    for view in range(len(images)):
        matrix, image = projections[view], images[view]
        for index in range(len(points)):
            x, y, z = points[index, 0], points[index, 1], points[index, 2]
            u = x * matrix[0, 0] + y * matrix[1, 0] + z * matrix[2, 0] + center
            v = x * matrix[0, 1] + y * matrix[1, 1] + z * matrix[2, 1] + center
            if not (0 <= u < last and 0 <= v < last):
                counts[index] += 1
                continue
            i, j = np.uint32(u), np.uint32(v)
            surface = max(image[i, j], image[i, j + 1], image[i + 1, j], image[i + 1, j + 1])
            counts[index] += x * matrix[0, 2] + y * matrix[1, 2] + z * matrix[2, 2] > surface + 1e-3
    return counts


def _sample_queries(surface: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample ``[count, 3]``: 5/8 near the ``surface``, 2/8 in its box, and 1/8 in a larger box."""
    group = np.arange(count)[:, None] % 8
    noise = rng.normal(size=(count, 3)) * np.where(group < 3, 0.01, 0.035)
    extent = 2 * np.abs(surface).max(0) + np.where(group < 7, 0.12, 0.7)
    uniform = rng.uniform(-0.5, 0.5, (count, 3)) * extent
    return np.where(group < 5, np.resize(surface, (count, 3)) + noise, uniform)


def label_mesh(
    triangles: np.ndarray, point_count: int, query_count: int, rng: np.random.Generator
) -> SurfaceLabels:
    """Label float64 ``triangles [F, 3, 3]`` whose bounding box is centered, with diagonal 1."""
    projections = make_view_rotations() * [_PIXELS_PER_UNIT, _PIXELS_PER_UNIT, 1]
    center = (_IMAGE_SIZE - 1) / 2
    images = np.full((len(projections), _IMAGE_SIZE, _IMAGE_SIZE), -np.inf, np.float32)
    for projection, image in zip(projections, images, strict=True):
        corners = triangles.reshape(-1, 3) @ projection + np.array([center, center, 0])
        rasterize_triangles(corners.reshape(-1, 3, 3), image)

    samples = np.empty((0, 6))
    for _ in range(_MAX_SAMPLING_ROUNDS):
        points, normals = sample_oriented_points(triangles, point_count * 3 // 4 + 1, rng)
        front, back = (
            count_free_views(points + offset * normals, projections, images)
            for offset in (_SIDE_OFFSET, -_SIDE_OFFSET)
        )
        normals[front + rng.random(len(front)) < back + 0.5] *= -1
        samples = np.concatenate([samples, np.hstack([points, normals])[front + back > 0]])
        if len(samples) >= point_count:
            break
    points, normals = np.hsplit(np.resize(samples, (point_count, 6)), 2)
    queries = _sample_queries(points, query_count, rng)
    is_inside = count_free_views(queries, projections, images) == 0
    return SurfaceLabels(points, normals, queries[is_inside], queries[~is_inside])
