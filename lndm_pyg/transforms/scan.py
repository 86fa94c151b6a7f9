"""Create a partial cloud with an ideal depth camera."""

import numpy as np
import torch
from torch_geometric.data import Data

from lndm_pyg.errors import InputError
from lndm_pyg.geometry import (
    Direction,
    parse_direction,
    rasterize_triangles,
    sample_direction,
    sample_surface,
    subsample_points,
    triangulate_neighborhoods,
)
from lndm_pyg.transforms.attributes import get_up, replace_points
from lndm_pyg.transforms.random import RandomTransform

_IMAGE_SIZE = 128
_MIN_VISIBLE_POINTS = 64
_MAX_ATTEMPTS_PER_VIEW = 20  # A flat shape is invisible from its own plane.


def render_scan(
    triangles: np.ndarray, camera_position: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the points ``[N, 3]`` that a camera sees of ``triangles`` in the unit sphere."""
    distance = np.linalg.norm(camera_position)
    forward = -camera_position / distance
    right = np.cross(forward, sample_direction(rng))
    right /= np.linalg.norm(right)
    axes = np.stack([right, np.cross(forward, right), forward])
    focal, center = _IMAGE_SIZE / 2 * np.sqrt(distance**2 - 1), (_IMAGE_SIZE - 1) / 2

    x, y, depth = axes @ triangles.reshape(-1, 3).T - (axes @ camera_position)[:, None]
    corners = np.stack([x / depth * focal + center, y / depth * focal + center, 1 / depth], axis=1)
    inverse_depth = np.zeros((_IMAGE_SIZE, _IMAGE_SIZE))
    rasterize_triangles(corners.reshape(-1, 3, 3), inverse_depth)
    rows, columns = np.nonzero(inverse_depth)
    rays = np.stack([(rows - center) / focal, (columns - center) / focal, np.ones(len(rows))], 1)
    return rays / inverse_depth[rows, columns][:, None] @ axes + camera_position


def render_random_scans(
    triangles: np.ndarray, view_count: int, max_points: int, up: Direction, rng: np.random.Generator
) -> list[np.ndarray]:
    """Render scans of at most ``max_points`` points. Two thirds of the cameras are above."""
    corners, up = triangles.reshape(-1, 3), parse_direction(up)
    if len(corners) == 0:
        raise InputError("has no surface to scan")
    center = (corners.min(0) + corners.max(0)) / 2
    radius = np.linalg.norm(corners - center, axis=1).max()
    triangles = (triangles - center) / radius
    scans = []
    for _ in range(_MAX_ATTEMPTS_PER_VIEW * view_count):
        direction = sample_direction(rng)
        if rng.random() < 1 / 3:
            direction -= 2 * min(direction @ up, 0) * up
        points = render_scan(triangles, direction * rng.uniform(1.8, 4), rng)
        if len(points) >= _MIN_VISIBLE_POINTS:
            scans.append(subsample_points(points, max_points, rng) * radius + center)
        if len(scans) == view_count:
            return scans
    raise InputError("is too thin for the virtual camera; set data.partial to crop")


class VirtualScan(RandomTransform):
    """Set ``pos`` to what a random depth camera sees of the complete shape.

    The shape is the mesh in ``pos`` and ``face``, or the cloud in ``target`` or else ``pos``. A
    sample without a target gets one.

    Args:
        points: The maximum number of points in the scan.
    """

    def __init__(self, points: int = 2048) -> None:
        self.points = points

    def apply_randomly(self, data: Data, rng: np.random.Generator) -> Data:
        complete = data["target" if "target" in data else "pos"]
        if "face" in data:
            triangles = data.pos[data.face.T].double().numpy()
            if "target" not in data:
                complete = torch.from_numpy(sample_surface(triangles, 16_384, rng)).to(complete)
        else:
            # The camera cannot resolve more points than it has pixels.
            surface = subsample_points(complete.double().numpy(), _IMAGE_SIZE**2, rng)
            triangles = triangulate_neighborhoods(surface)
        (scan,) = render_random_scans(triangles, 1, self.points, get_up(data), rng)
        data["target"] = complete
        return replace_points(data, torch.from_numpy(scan).to(complete))
