"""Random maps of the whole sample, relative to its ``up``."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg.geometry import get_z_up_rotation, make_z_rotation
from lndm_pyg.transforms.attributes import apply_linear_map, get_up, transform_points
from lndm_pyg.transforms.random import RandomTransform


def _apply_z_up_map(data: Data, matrix: np.ndarray) -> Data:
    """Apply ``matrix``, which is expressed in coordinates where z is up."""
    rotation = get_z_up_rotation(get_up(data))
    return apply_linear_map(data, rotation @ matrix @ rotation.T)


class RandomStretch(RandomTransform):
    """Scale each axis by a log-uniform factor between ``1 / (1 + amount)`` and ``1 + amount``."""

    def __init__(self, amount: float = 0.15) -> None:
        self.amount = amount

    def apply_randomly(self, data: Data, rng: np.random.Generator) -> Data:
        factors = (1 + self.amount) ** rng.uniform(-1, 1, 3)
        return _apply_z_up_map(data, np.diag(factors)) if self.amount else data


class RandomMirror(RandomTransform):
    """Reflect the sample in a vertical plane, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        return _apply_z_up_map(data, np.diag([-1.0, 1, 1]))


class RandomHeading(RandomTransform):
    """Rotate the sample about ``up`` by a uniform angle, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        return _apply_z_up_map(data, make_z_rotation(rng.uniform(0, 2 * np.pi)))


class RandomTilt(RandomTransform):
    """Tilt the sample by up to 35 degrees, with probability ``p``.

    ``up`` is unchanged, which simulates the inexact up axis of a hand-held camera.
    """

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        basis = make_z_rotation(rng.uniform(0, 2 * np.pi)) @ get_z_up_rotation("x")
        tilt = make_z_rotation(np.radians(rng.uniform(0, 35)))
        return _apply_z_up_map(data, basis @ tilt @ basis.T)


class RandomWarp(RandomTransform):
    """Change the shape's proportions smoothly, with probability ``p``.

    Horizontal planes stay horizontal, and reflection symmetry in vertical planes is preserved.
    """

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        rotation = torch.from_numpy(get_z_up_rotation(get_up(data)))
        low, high = (rotation.T @ data.get("target", data.pos).double().T).aminmax(dim=1)
        center, half_size = (low + high)[:, None] / 2, ((high - low)[:, None] / 2).clamp(min=1e-6)
        bulge = rotation.abs().T @ torch.from_numpy(rng.uniform(-0.2, 0.2, (3, 1)))
        shift, taper = rng.uniform(-0.25, 0.25), rng.uniform(-0.12, 0.12)

        def warp_points(points: Tensor) -> Tensor:
            unit = (rotation.T @ points.reshape(-1, 3).double().T - center) / half_size
            falloff = (1 - unit * unit).clamp(min=0)
            warped = unit * (1 + bulge * falloff) * (1 + taper * unit[2].clamp(-1, 1))
            warped[2] = unit[2] + shift * falloff[2]
            return ((warped * half_size + center).T @ rotation.T).to(points.dtype).view_as(points)

        def warp_normals(normals: Tensor, points: Tensor) -> Tensor:
            steps = 1e-6 * half_size.max() * torch.eye(3, dtype=torch.float64)
            points = points.double().unsqueeze(1)
            jacobian = warp_points(points + steps) - warp_points(points - steps)
            return torch.linalg.solve(jacobian, normals.double().unsqueeze(2)).squeeze(2)

        return transform_points(data, warp_points, warp_normals)
