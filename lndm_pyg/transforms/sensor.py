"""Create a partial cloud with a simulated real sensor."""

import numpy as np
from torch_geometric.data import Data

from lndm_pyg.geometry import get_z_up_rotation, rasterize_triangles, subsample_points
from lndm_pyg.transforms.attributes import get_up, replace_points, to_float32
from lndm_pyg.transforms.random import RandomTransform

_MIN_VISIBLE_POINTS = 48
_MAX_ATTEMPTS = 8


def _make_camera_axes(direction: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return the rows (image down, image right, forward) of a camera in ``direction``."""
    down = (up @ direction) * direction - up + 1e-9
    down /= np.linalg.norm(down)
    return np.stack([down, np.cross(direction, down), -direction])


class SensorScan(RandomTransform):
    """Set ``pos`` to a scan of ``triangles`` with sensor noise, flying pixels and occlusion.

    The mesh's bounding box must be centered, with a diagonal of about 1. A single-view scan also
    gets its ``sensor_position``. If no camera sees the mesh, ``pos`` is sampled from ``target``.

    Args:
        max_points: The maximum number of points in the scan.
        multi_view: The probability that two or three views are merged.
        lidar: Simulate a spinning LiDAR near the ground instead of a depth camera.
    """

    def __init__(
        self, max_points: int = 4096, multi_view: float = 0.2, lidar: bool = False
    ) -> None:
        self.max_points, self.multi_view, self.lidar = max_points, multi_view, lidar

    def apply_randomly(self, data: Data, rng: np.random.Generator) -> Data:
        up, corners = get_up(data), data.triangles.reshape(-1, 3).double().numpy()
        for _ in range(_MAX_ATTEMPTS):
            directions = self._sample_directions(rng) @ get_z_up_rotation(up).T
            inverse_distance = rng.uniform(0.05, 1)
            points = self._render_views(corners, directions, inverse_distance, up, rng)
            if len(points) >= _MIN_VISIBLE_POINTS:
                if len(directions) == 1:
                    data.sensor_position = to_float32(directions / inverse_distance)
                break
        else:
            points = data.target.numpy()
        return replace_points(data, to_float32(subsample_points(points, self.max_points, rng)))

    def _sample_directions(self, rng: np.random.Generator) -> np.ndarray:
        """Sample unit vectors ``[views, 3]`` towards the cameras, with z up."""
        height_range = (0, 0.3) if self.lidar else (-0.05, 0.87) if rng.random() < 0.7 else (-1, 1)
        height, azimuth = rng.uniform(*height_range), rng.uniform(0, 2 * np.pi)
        radius = np.sqrt(1 - height**2)
        directions = np.array([[radius * np.cos(azimuth), radius * np.sin(azimuth), height]])
        if rng.random() < self.multi_view:
            offsets = rng.normal(scale=rng.uniform(0.2, 1.6), size=(rng.integers(1, 3), 3))
            directions = np.concatenate([directions, directions + offsets])
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def _render_views(
        self,
        corners: np.ndarray,
        directions: np.ndarray,
        inverse_distance: float,
        up: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return the merged points ``[N, 3]`` of all views, which share one set of artifacts."""
        from lndm_pyg.transforms import depth_artifacts as images  # Imports SciPy.

        probabilities = images.ARTIFACTS | ({images.keep_scan_lines: 1} if self.lidar else {})
        artifacts = [artifact for artifact, p in probabilities.items() if rng.random() < p]
        center, views = (images.IMAGE_SIZE - 1) / 2, []
        for direction in directions:
            axes = _make_camera_axes(direction, up)
            local = corners @ axes.T
            # After the perspective division, depth is linear in screen space.
            local /= 1 + inverse_distance * local[:, 2:]
            screen = local * [1 / images.PIXEL_SIZE, 1 / images.PIXEL_SIZE, -1] + [
                center,
                center,
                0,
            ]
            height = np.full((images.IMAGE_SIZE,) * 2, -images.BACKGROUND)
            rasterize_triangles(screen.reshape(-1, 3, 3), height)
            depth = -height
            for artifact in artifacts:
                depth = artifact(depth, rng)
            rows, columns = np.nonzero(depth < images.BACKGROUND)
            z = depth[rows, columns]
            local = np.stack([images.PIXEL_CENTERS[rows], images.PIXEL_CENTERS[columns], z])
            views.append((local / (1 - inverse_distance * z).clip(0.4)).T @ axes)
        return np.concatenate(views)
