"""The space around an object that is known to be empty."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lndm_pyg.geometry import compute_local_spacing, find_neighbors

_MAX_RAYS = 2**17


def _find_free_space(points: Tensor, ray_ends: Tensor, margin: float) -> Tensor:
    """Return a mask ``[N]`` of the ``points`` that rays from the origin passed through."""
    directions, ray_directions = normalize(points), normalize(ray_ends)
    axis = normalize(directions.mean(0), dim=0)
    is_in_cone = (ray_directions - axis).norm(dim=1) <= 1.1 * (directions - axis).norm(dim=1).max()
    if not is_in_cone.any():
        return torch.zeros(len(points), dtype=torch.bool)
    ray_directions, lengths = ray_directions[is_in_cone], ray_ends[is_in_cone].norm(dim=1)
    rays = find_neighbors(ray_directions, directions, 3)
    nearest_directions = ray_directions[rays[:, 0]]
    # The rays' density varies over a subsampled scan, so their spacing is measured locally.
    ray_spacing = compute_local_spacing(nearest_directions, ray_directions)
    is_in_front = points.norm(dim=1) + margin < lengths[rays].amin(1)
    return is_in_front & ((nearest_directions - directions).norm(dim=1) <= ray_spacing)


class Surroundings(NamedTuple):
    """In world coordinates."""

    sensor: Tensor | None = None  # [1, 3]
    ray_ends: Tensor | None = None  # [N, 3], everything that the sensor measured.
    support: tuple[Tensor, Tensor] | None = None  # A point [3] of the plane, and its upward normal.

    def find_empty(self, points: Tensor, diagonal: float) -> Tensor:
        """Return a mask ``[N]`` of the ``points`` below the support, or where the sensor saw
        through.

        Args:
            diagonal: The object's size, which sets the tolerances.
        """
        points, is_empty = points.detach(), torch.zeros(len(points), dtype=torch.bool)
        if self.support is not None:
            is_empty |= (points - self.support[0]) @ self.support[1] < -0.002 * diagonal
        if self.sensor is not None and self.ray_ends is not None and len(points):
            ray_ends = self.ray_ends.detach()[:: len(self.ray_ends) // _MAX_RAYS + 1]
            offsets = [((cloud - self.sensor) / diagonal).float() for cloud in (points, ray_ends)]
            is_empty |= _find_free_space(offsets[0], offsets[1], margin=0.02)
        return is_empty
