"""Oriented bounding boxes."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.geometry.rotations import make_z_rotation


@dataclass(frozen=True)
class Box:
    """An oriented box in a scene's coordinates."""

    center: np.ndarray  # [3]
    size: np.ndarray  # [3]: length, width and height
    axes: np.ndarray  # [3, 3]: the directions of length, width and height, as columns

    def __post_init__(self) -> None:
        for name, shape in (("center", (3,)), ("size", (3,)), ("axes", (3, 3))):
            values = np.array(getattr(self, name), np.float64)
            if values.shape != shape or not np.isfinite(values).all():
                raise InputError(f"a box's {name} must be finite numbers in shape {list(shape)}")
            object.__setattr__(self, name, values)
        if (self.size <= 0).any() or not np.allclose(self.axes.T @ self.axes, np.eye(3), atol=1e-3):
            raise InputError("a box requires a positive size and orthonormal axes")

    @staticmethod
    def upright(centre: ArrayLike, size: ArrayLike, yaw: float) -> "Box":
        """Create a box with z up, whose length is rotated by ``yaw`` radians from x towards y."""
        return Box(np.asarray(centre), np.asarray(size), make_z_rotation(yaw))

    @staticmethod
    def from_corners(corners: np.ndarray) -> "Box":
        """Invert :meth:`get_corners`. The axes of a sheared box are orthogonalized."""
        edges = (corners[[4, 2, 1]] - corners[0]).T.astype(np.float64)
        size = np.linalg.norm(edges, axis=0)
        left, _, right = np.linalg.svd(edges / size)
        return Box(corners.mean(0, dtype=np.float64), size, left @ right)

    def get_corners(self) -> np.ndarray:
        """Return the corners ``[8, 3]``. The height varies fastest, and the length slowest."""
        return self.center + (list(product((-0.5, 0.5), repeat=3)) * self.size) @ self.axes.T

    def clamp_points(self, points: Tensor) -> Tensor:
        """Project the float64 ``points [N, 3]`` that lie outside the box onto its faces."""
        center, axes, limit = map(torch.from_numpy, (self.center, self.axes, self.size / 2))
        local = (points - center) @ axes
        return points + (local.clamp(-limit, limit) - local) @ axes.T

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return a mask ``[N]``, true for the ``points [N, 3]`` inside the box."""
        return (np.abs(self.axes.T @ (points - self.center).T) <= self.size[:, None] / 2).all(0)
