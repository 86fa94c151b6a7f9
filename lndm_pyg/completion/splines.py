"""Implicit surfaces from cubic polyharmonic splines, which continue slopes across a gap."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad


def _evaluate_basis(queries: Tensor, centers: Tensor) -> Tensor:
    """Return ``[Q, C + 4]``: the cubed distances, then the linear polynomials."""
    return torch.cat([torch.cdist(queries, centers).pow_(3), pad(queries, (1, 0), value=1)], 1)


def extract_zero_set(
    centers: Tensor, values: Tensor, smoothing: Tensor, box: Tensor, cell_size: float
) -> np.ndarray:
    """Fit ``values [C]`` at ``centers [C, 3]``, and return the zero set's triangles ``[F, 3, 3]``.

    Args:
        smoothing: The regularization ``[C]`` of each value, as a cubed length.
        box: The corners ``[2, 3]`` of the region to triangulate.
    """
    from skimage.measure import marching_cubes

    size, count = float((box[1] - box[0]).max()), len(centers)
    centers = (centers - box[0]).double() / size
    basis = _evaluate_basis(centers, centers)
    system = torch.cat([basis, pad(basis[:, count:].T, (0, 4))])
    system.diagonal().add_(pad(smoothing / size**3, (0, 4), value=-1e-9))
    weights = torch.linalg.solve(system, pad(values.double(), (0, 4)))
    shape = (((box[1] - box[0]) / cell_size).ceil().long() + 1).tolist()
    grid = torch.cartesian_prod(*map(torch.arange, shape)).double() * (cell_size / size)
    field = torch.cat([_evaluate_basis(chunk, centers) @ weights for chunk in grid.split(128)])
    if not field.min() < 0 < field.max():
        return np.empty((0, 3, 3))
    vertices, faces, *_ = marching_cubes(
        field.view(shape).float().numpy(), 0, allow_degenerate=False
    )
    return (box[0].numpy() + cell_size * vertices.astype(float))[faces]
