"""Render points as shaded spheres, and meshes as shaded surfaces, with a depth buffer."""

from collections.abc import Sequence

import numpy as np

from lndm_pyg.geometry import make_z_rotation
from lndm_pyg.jit import kernel
from lndm_pyg.viz.panel import Layer, Panel

_ELEVATION = np.radians(25)
# Columns: right, up, and towards the viewer.
_CAMERA = make_z_rotation(np.radians(35)) @ np.array(
    [
        [1, 0, 0],
        [0, np.sin(_ELEVATION), -np.cos(_ELEVATION)],
        [0, np.cos(_ELEVATION), np.sin(_ELEVATION)],
    ]
)
_SUPERSAMPLING = 2
_SHADOW_OFFSETS = ((3, 0), (-3, 0), (0, 3), (0, -3), (8, 8), (-8, 8), (8, -8), (-8, -8))  # Pixels.


@kernel
def _draw_spheres(
    points: np.ndarray, colors: np.ndarray, radius: float, image: np.ndarray, heights: np.ndarray
) -> None:
    """``points [N, 3]`` are (row, column, height towards the viewer), in pixels."""
    for index in range(len(points)):
        u, v, height = points[index, 0], points[index, 1], points[index, 2]
        for row in range(max(int(u - radius), 0), min(int(u + radius) + 2, len(image))):
            for column in range(max(int(v - radius), 0), min(int(v + radius) + 2, len(image))):
                bulge = radius**2 - (row - u) ** 2 - (column - v) ** 2
                if bulge > 0 and height + np.sqrt(bulge) > heights[row, column]:
                    heights[row, column] = height + np.sqrt(bulge)
                    light = 0.72 + (0.33 * np.sqrt(bulge) - 0.15 * (row - u + column - v)) / radius
                    for channel in range(3):
                        image[row, column, channel] = light * colors[index, channel]


@kernel
def _draw_triangles(
    corners: np.ndarray, colors: np.ndarray, image: np.ndarray, heights: np.ndarray
) -> None:
    """Draw ``corners [F, 3, 3]``, in the coordinates of :func:`_draw_spheres`, in flat colors."""
    for index in range(len(corners)):
        a, b, c = corners[index, 0], corners[index, 1], corners[index, 2]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        for row in range(int(min(a[0], b[0], c[0])), int(max(a[0], b[0], c[0])) + 1):
            for column in range(int(min(a[1], b[1], c[1])), int(max(a[1], b[1], c[1])) + 1):
                s = ((row - a[0]) * (c[1] - a[1]) - (column - a[1]) * (c[0] - a[0])) / area
                t = ((b[0] - a[0]) * (column - a[1]) - (b[1] - a[1]) * (row - a[0])) / area
                height = a[2] + s * (b[2] - a[2]) + t * (c[2] - a[2])
                if s >= 0 and t >= 0 and s + t <= 1 and height > heights[row, column]:
                    heights[row, column] = height
                    for channel in range(3):
                        image[row, column, channel] = colors[index, channel]


def _render_layers(layers: list[Layer], center: np.ndarray, size: float, pixels: int) -> np.ndarray:
    side = pixels * _SUPERSAMPLING
    image, heights = np.ones((side, side, 3), np.float32), np.full((side, side), -1e9, np.float32)
    for layer in layers:
        points = ((layer.points - center) * (side / size))[:, [1, 0, 2]] * [-1, 1, 1] + [
            side / 2,
            side / 2,
            0,
        ]
        colors = np.broadcast_to(layer.colors, points.shape).astype(np.float32, order="C")
        if layer.faces is None:
            # A bias keeps the measured points visible where generated points coincide with them.
            points[:, 2] += 0.01 * side * (layer.name == "input")
            count = max(len(other.points) for other in layers)
            radius = max(side * min(0.45 / np.sqrt(count), 0.008), 1.6)
            _draw_spheres(np.ascontiguousarray(points), colors, radius, image, heights)
        else:
            corners = points[layer.faces]
            normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
            light = np.abs(normals @ [-0.4, -0.3, 0.87]) / np.linalg.norm(normals, axis=1).clip(
                1e-12
            )
            _draw_triangles(
                corners, colors[layer.faces].mean(1) * (0.35 + 0.7 * light[:, None]), image, heights
            )
    # Darken the pixels behind their neighbors, which shows the shape of an unlit cloud.
    steps = sum(
        (np.roll(heights, offset, (0, 1)) - heights).clip(0, 0.05 * side)
        for offset in _SHADOW_OFFSETS
    )
    image *= np.where(heights > -1e9, np.exp(-2.2 / side * steps), 1)[..., None]
    blocks = (
        image[row::_SUPERSAMPLING, column::_SUPERSAMPLING]
        for row, column in np.ndindex(_SUPERSAMPLING, _SUPERSAMPLING)
    )
    return (255 / _SUPERSAMPLING**2 * np.sum(list(blocks), axis=0)).clip(0, 255).astype(np.uint8)


def render_panels(panels: Sequence[Panel], pixels: int, margin: float = 0.04) -> list[np.ndarray]:
    """Return an image ``[pixels, pixels, 3]`` for each of ``panels``, all from one camera."""
    views = [
        [layer._replace(points=layer.points @ _CAMERA) for layer in panel.iterate_layers()]
        for panel in panels
    ]
    points = np.concatenate([layer.points for layers in views for layer in layers])
    low, high = points.min(0), points.max(0)
    size = max((high - low)[:2].max(), 1e-12) / (1 - 2 * margin)
    return [_render_layers(layers, (low + high) / 2, size, pixels) for layers in views]
