"""Similarity transforms between world coordinates and a network's local coordinates."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.geometry.axes import estimate_axes
from lndm_pyg.geometry.box import Box
from lndm_pyg.geometry.footprint import TIE_TOLERANCE, align_footprint
from lndm_pyg.geometry.normals import estimate_normals
from lndm_pyg.geometry.rotations import Direction, get_z_up_rotation

_ORIENTATION_POINTS = 512


@dataclass(frozen=True, init=False)
class Frame:
    """The transform ``local = (world - origin) @ rotation / scale``.

    It is stored and applied in float64, since survey coordinates reach millions. It is never a
    reflection, and gradients flow through it.
    """

    origin: Tensor  # [3]
    rotation: Tensor  # [3, 3], with the local axes as columns
    scale: Tensor  # []

    def __init__(
        self, origin: Tensor | np.ndarray, rotation: Tensor | np.ndarray, scale: Tensor | float
    ) -> None:
        for name, value in (("origin", origin), ("rotation", rotation), ("scale", scale)):
            object.__setattr__(self, name, torch.as_tensor(value, dtype=torch.float64))
        _check_scale(self.scale)
        if np.linalg.det(self.rotation.detach().numpy()) < 0:
            raise InputError("a frame's rotation must not be a reflection")

    def world_to_local(self, points: Tensor | np.ndarray) -> Tensor:
        """Transform ``points [..., 3]``."""
        return (torch.as_tensor(points) - self.origin) @ (self.rotation / self.scale)

    def local_to_world(self, points: Tensor | np.ndarray) -> Tensor:
        """Transform ``points [N, 3]``."""
        matrix = self.rotation.T * self.scale
        return torch.addmm(self.origin, torch.as_tensor(points).double(), matrix)

    def directions_to_local(self, directions: Tensor) -> Tensor:
        return directions.double() @ self.rotation

    def directions_to_world(self, directions: Tensor) -> Tensor:
        return directions.double() @ self.rotation.T

    @staticmethod
    def from_bounding_sphere(points: Tensor | np.ndarray) -> "Frame":
        """Center ``points [N, 3]`` on their mean, and scale them into the unit sphere."""
        coordinates = torch.as_tensor(points).T.contiguous().double()
        center = coordinates.mean(1)
        radius = (coordinates - center[:, None]).square().sum(0).max().sqrt()
        return Frame(center, np.eye(3), radius)

    @staticmethod
    def from_box(box: Box) -> "Frame":
        """Return the frame of PCN's cars: the box's length is 1 and along x, and y is up."""
        length_axis, _, up = box.axes.T
        rotation = np.stack([length_axis, up, np.cross(length_axis, up)], axis=1)
        return Frame(box.center, rotation, box.size[0])

    @staticmethod
    def from_scan(points: Tensor, up: Direction) -> "Frame":
        """Fit a frame that follows the position, scale and heading of ``points [N, 3]``.

        z is up, the long side of the footprint is x, and the centroid is at positive x. The
        bounding box is centered, with a diagonal of 2.
        """
        reference, rotation = points[0].double(), torch.from_numpy(get_z_up_rotation(up))
        coordinates = rotation.T @ (points.T - reference[:, None])
        heading = align_footprint(coordinates)
        coordinates, rotation = heading.T @ coordinates, rotation @ heading
        low, high = coordinates.amin(1), coordinates.amax(1)
        center, scale = (low + high) / 2, (high - low).norm() / 2
        x, y, _ = ((coordinates.mean(1) - center) / scale).tolist()
        sign = -1.0 if (x if abs(x) > TIE_TOLERANCE else y + TIE_TOLERANCE) < 0 else 1.0
        signs = rotation.new_tensor([sign, sign, 1])
        return Frame(reference + rotation @ center, rotation * signs, scale)

    @staticmethod
    def from_normals(points: Tensor) -> "Frame":
        """Fit a frame that follows any pose of ``points [N, 3]``, in farthest-point order.

        The axes come from :func:`estimate_axes`, and the RMS distance from the origin is 0.5.
        """
        origin = points[:_ORIENTATION_POINTS].double().mean(0)
        centered = points - origin
        scale = 2 * centered[:_ORIENTATION_POINTS].square().sum(1).mean().sqrt()
        _check_scale(scale)
        centered = centered / scale
        samples = centered[:_ORIENTATION_POINTS]
        return Frame(origin, estimate_axes(samples, estimate_normals(centered, samples)), scale)


def _check_scale(scale: Tensor) -> None:
    if not 0 < scale.item() < math.inf:
        raise InputError("all points coincide" if scale == 0 else "the coordinates are too large")


def normalize_to_unit_sphere(points: np.ndarray) -> np.ndarray:
    """Return ``points [..., 3]`` in the frame of their bounding sphere, as float64."""
    return Frame.from_bounding_sphere(points.reshape(-1, 3)).world_to_local(points).numpy()
