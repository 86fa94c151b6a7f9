"""Mesh primitives, as triangles ``[F, 3, 3]``."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

Parts = list[np.ndarray]


class ShapeSampler(np.random.Generator):
    """A generator with the two additional distributions that the shape families use."""

    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float, size: Any = None) -> Any:
        return np.exp(self.uniform(np.log(low), np.log(high), size))


def make_loft(rings: Any) -> np.ndarray:
    """A capped tube through ``rings [R, S, 3]``."""
    rings = np.asarray(rings, float)
    caps = [np.broadcast_to(ring.mean(0), ring.shape)[None] for ring in (rings[0], rings[-1])]
    rings = np.concatenate([caps[0], rings, caps[1]])
    shifted = np.roll(rings, 1, 1)
    first = np.stack([rings[:-1], rings[1:], shifted[1:]], 2)[:-1]
    second = np.stack([rings[:-1], shifted[1:], shifted[:-1]], 2)[1:]
    return np.concatenate([first.reshape(-1, 3, 3), second.reshape(-1, 3, 3)])


def make_superellipse(exponent: float, count: int = 24) -> np.ndarray:
    """A unit superellipse: 1 is a circle, 0 a square."""
    if exponent == 0:
        return np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]], float)
    angles = 2 * np.pi * (np.arange(count) + 0.5) / count
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    return np.sign(circle) * np.abs(circle) ** exponent


def make_revolution(radii: Any, heights: Any, exponent: float = 1.0, count: int = 24) -> np.ndarray:
    """A capped surface of revolution about z, with a superelliptic cross-section."""
    ring = make_superellipse(exponent, count)
    return make_loft(
        [
            np.c_[ring * radius, np.full(len(ring), z)]
            for radius, z in zip(radii, heights, strict=True)
        ]
    )


def make_box(
    center: Any, size: Any, rounding: float = 0.0, exponent: float | None = None
) -> np.ndarray:
    """A superellipsoid; ``rounding`` 0 is a cuboid, 1 an ellipsoid."""
    exponent = rounding if exponent is None else exponent
    if rounding == 0:
        return make_revolution([1, 1], [-1, 1], exponent) * np.divide(size, 2) + center
    angles = np.linspace(-1.5, 1.5, 8)
    heights = np.sign(angles) * np.abs(np.sin(angles)) ** rounding
    return (
        make_revolution(np.cos(angles) ** rounding, heights, exponent, 16) * np.divide(size, 2)
        + center
    )


def make_tube(path: Any, radius: Any, exponent: float = 1.0, count: int = 8) -> np.ndarray:
    """A capped tube along ``path [P, 3]``, with one ``radius`` or one per point."""
    path = np.asarray(path, float)
    tangents = np.gradient(path, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9
    reference = np.eye(3)[np.abs(tangents).max(0).argmin()]
    side = np.cross(tangents, reference)
    side /= np.linalg.norm(side, axis=1, keepdims=True) + 1e-9
    basis = np.stack([side, np.cross(tangents, side)], 1) * np.reshape(radius, (-1, 1, 1))
    return make_loft(path[:, None] + make_superellipse(exponent, count) @ basis)


def rotate_triangles(
    triangles: np.ndarray, axis: str, angle: float, pivot: Any = (0, 0, 0)
) -> np.ndarray:
    return (triangles - pivot) @ Rotation.from_euler(axis, angle).as_matrix().T + pivot


def add_mirrored(*parts: np.ndarray, axis: int = 0) -> Parts:
    """Return ``parts`` and their reflections along ``axis``."""
    return [*parts, *(part * (1 - 2 * np.eye(3)[axis]) for part in parts)]
