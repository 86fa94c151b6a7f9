"""Inside and outside for a closed cloud without normals, from depth images of its points."""

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.geometry.carving import count_free_views, make_view_rotations
from lndm_pyg.geometry.points import find_neighbors
from lndm_pyg.jit import kernel

_MAX_IMAGE_SIZE = 512
_VOTING_ROUNDS = 4


@kernel
def _splat_points(points: np.ndarray, projections: np.ndarray, images: np.ndarray) -> None:
    center = images.shape[1] / 2
    for view in range(len(images)):
        matrix = projections[view]
        for index in range(len(points)):
            x, y, z = points[index, 0], points[index, 1], points[index, 2]
            i = np.uint32(x * matrix[0, 0] + y * matrix[1, 0] + z * matrix[2, 0] + center)
            j = np.uint32(x * matrix[0, 1] + y * matrix[1, 1] + z * matrix[2, 1] + center)
            height = x * matrix[0, 2] + y * matrix[1, 2] + z * matrix[2, 2]
            images[view, i, j] = max(images[view, i, j], height)


class DepthHull:
    """The space that ``points [N, 3]`` hide from 26 directions.

    Args:
        pixel_size: About the widest space between neighboring points.
    """

    def __init__(self, points: Tensor, pixel_size: float) -> None:
        self.center = (points.amin(0) + points.amax(0)) / 2
        offsets = (points - self.center).double()
        diameter = 2 * float(offsets.norm(dim=1).max())
        self.pixel_size = max(pixel_size, diameter / _MAX_IMAGE_SIZE)
        self.projections = make_view_rotations() * [1 / self.pixel_size, 1 / self.pixel_size, 1]
        size = int(diameter / self.pixel_size) + 6
        self.images = np.full((len(self.projections), size, size), -np.inf, np.float32)
        _splat_points(offsets.contiguous().numpy(), self.projections, self.images)

    def count_views(self, queries: Tensor) -> Tensor:
        """Count the directions ``[M]`` from which each query is visible."""
        offsets = (queries - self.center).double().contiguous().numpy()
        return torch.from_numpy(count_free_views(offsets, self.projections, self.images))

    def orient_normals(self, points: Tensor, normals: Tensor) -> Tensor:
        """Flip ``normals [N, 3]`` towards their more visible side, and like their neighbors'."""
        votes = torch.zeros(len(points))
        for distance in (0.7 * self.pixel_size, 2 * self.pixel_size):
            votes += self.count_views(points + distance * normals) - self.count_views(
                points - distance * normals
            )
        neighbors = find_neighbors(points, points, 12)
        offsets = torch.nn.functional.normalize(points[neighbors] - points.unsqueeze(1), dim=2)
        # The opposite side of a thin wall lies along the normal, and gets no vote.
        tangency = 1 - (offsets @ normals.unsqueeze(2)).square().squeeze(2)
        weights = (normals[neighbors] @ normals.unsqueeze(2)).squeeze(2) ** 3 * tangency**4
        for _ in range(_VOTING_ROUNDS):
            votes = (weights * votes[neighbors]).mean(1)
        return torch.where(votes.unsqueeze(1) < 0, -normals, normals)
