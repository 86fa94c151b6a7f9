"""GRNet's conversions between points in [-1, 1]³ and grids ``[B, C, S, S, S]``."""

from itertools import product

import torch
from torch import Tensor


def _make_corner_offsets(device: torch.device) -> Tensor:
    return torch.tensor(list(product((0, 1), repeat=3))).to(device, non_blocking=True)


def _index_corners(pos: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the flat indices, validity and trilinear weights ``[..., 8]`` of cell corners."""
    coordinates = ((pos.float() + 1) * (side / 2)).unsqueeze(-2)
    corners = coordinates.detach().floor() + _make_corner_offsets(pos.device)
    is_inside = ((corners >= 0) & (corners < side)).all(-1)
    i, j, k = corners.nan_to_num().clamp(0, side - 1).long().unbind(-1)
    return (i * side + j) * side + k, is_inside, (1 - (corners - coordinates).abs()).prod(-1)


def grid_points(pos: Tensor, batch: Tensor, batch_size: int, side: int) -> Tensor:
    """Sum the trilinear weights of ``pos [N, 3]`` at the vertices of ``[B, 1, S, S, S]``."""
    indices, is_inside, weights = _index_corners(pos, side)
    indices = indices + batch.unsqueeze(1) * side**3
    grid = weights.new_zeros(batch_size * side**3)
    return grid.index_add(0, indices.flatten(), (weights * is_inside).flatten()).view(
        -1, 1, side, side, side
    )


def sum_cell_corners(grid: Tensor) -> Tensor:
    """Return the total ``[B, (S - 1)³]`` of each cell's corner values, for ``[B, 1, S, S, S]``."""
    totals = grid[:, 0]
    for dim in (1, 2, 3):
        size = totals.size(dim) - 1
        totals = totals.narrow(dim, 0, size) + totals.narrow(dim, 1, size)
    return totals.flatten(1)


def reverse_gridding(grid: Tensor, cells: Tensor) -> Tensor:
    """Return the value-weighted mean ``[B, M, 3]`` of the corners of the flat ``cells [B, M]``."""
    side = grid.size(2)
    origins = torch.stack(
        [cells // (side - 1) ** 2, cells // (side - 1) % (side - 1), cells % (side - 1)], 2
    )
    corners = origins.unsqueeze(2) + _make_corner_offsets(grid.device)
    i, j, k = corners.unbind(3)
    values = grid.float().flatten(1).gather(1, ((i * side + j) * side + k).flatten(1)).view_as(i)
    weights = values / values.sum(2, keepdim=True).clamp(min=1e-6)
    return (weights.unsqueeze(3) * corners).sum(2) * (2 / side) - 1


def sample_cubic_features(grid: Tensor, pos: Tensor) -> Tensor:
    """Concatenate the features of the corners around ``pos [B, M, 3]``, as ``[B, M, 8 C]``."""
    indices, is_inside, _ = _index_corners(pos, grid.size(2))
    indices = (
        indices + torch.arange(len(grid), device=grid.device).view(-1, 1, 1) * grid.size(2) ** 3
    )
    features = grid.flatten(2).mT.flatten(0, 1).index_select(0, indices.flatten())
    return (features * is_inside.view(-1, 1)).view(*pos.shape[:2], -1)
