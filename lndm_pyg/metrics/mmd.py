"""Minimal matching distance: each cloud's smallest CD-L2 to any reference.

Most pairs are pruned by a lower bound. For a cloud S, ``d(p, S)^2 - |p|^2`` is a minimum of
linear functions of p, so it is concave, and never below its trilinear interpolation on a grid.
Summed over the points p of another cloud, that bound is a dot product: the first cloud's squared
distances at the grid's nodes, with the second's interpolation weights. One matrix product then
bounds every pair.
"""

from collections.abc import Sequence
from itertools import chain, product

import torch
from torch import Tensor
from tqdm import tqdm

from lndm_pyg.errors import InputError
from lndm_pyg.metrics.chamfer import chamfer_distance
from lndm_pyg.ops import check_finite, nearest

_GRID_NODE_COUNT = 50_000
_CLOUD_CHUNK_SIZE, _REFERENCE_CHUNK_SIZE = 1024, 128


class _Grid:
    def __init__(self, low: Tensor, high: Tensor) -> None:
        extent = (high - low).clamp(min=max(float((high - low).max()) / 50, 1e-12))
        self.low, self.step = low, float(extent.prod() / _GRID_NODE_COUNT) ** (1 / 3)
        self.sides = (extent / self.step).long() + 2
        self.nodes = torch.cartesian_prod(*map(torch.arange, self.sides.tolist())).float()
        self.strides = torch.tensor([self.sides[1] * self.sides[2], self.sides[2], 1])

    def compute_terms(
        self, clouds: Sequence[Tensor], indices: range
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Squared distances ``[n, nodes]``, weights ``[n, nodes]`` and slack ``[n]``, in steps."""
        distances, weights = torch.zeros(2, len(indices), len(self.nodes))
        slack = torch.zeros(len(indices))
        for row, index in enumerate(indices):
            pos = ((clouds[index].detach().cpu().double() - self.low) / self.step).float()
            offsets = self.nodes - pos.index_select(0, nearest(self.nodes, pos))
            distances[row] = torch.linalg.vector_norm(offsets, dim=1).square()
            cells = pos.long().minimum(self.sides - 2)
            fractions = (pos - cells).T.contiguous()
            axis_weights, first = (1 - fractions, fractions), cells @ self.strides
            for i, j, k in product((0, 1), repeat=3):
                corner_weights = (
                    axis_weights[i][0] * axis_weights[j][1] * axis_weights[k][2] / len(pos)
                )
                weights[row].index_add_(
                    0, first + torch.tensor([i, j, k]) @ self.strides, corner_weights
                )
            slack[row] = (axis_weights[0] * axis_weights[1]).sum() / len(pos)
        return distances, weights, slack


def _make_bounding_grid(clouds: Sequence[Tensor], references: Sequence[Tensor]) -> _Grid:
    corners = []
    for pos in chain(clouds, references):
        if pos.shape[1:] != (3,) or len(pos) == 0:
            raise InputError(f"each cloud must have shape [points, 3], not {list(pos.shape)}")
        check_finite(pos)
        corners += [corner.double() for corner in pos.detach().cpu().T.contiguous().aminmax(dim=1)]
    return _Grid(*torch.stack(corners).aminmax(dim=0))


def _compute_lower_bounds(
    grid: _Grid, clouds: Sequence[Tensor], indices: range, references: Sequence[Tensor]
) -> Tensor:
    """A bound ``[len(indices), references]`` on the CD-L2 of each pair."""
    distances, weights, slack = grid.compute_terms(clouds, indices)
    bounds = []
    for start in range(0, len(references), _REFERENCE_CHUNK_SIZE):
        reference_terms = grid.compute_terms(
            references, range(len(references))[start : start + _REFERENCE_CHUNK_SIZE]
        )
        interpolated = weights @ reference_terms[0].T + distances @ reference_terms[1].T
        # The margins cover float32 rounding.
        bounds.append(
            0.998 * interpolated - 1.002 * (slack.unsqueeze(1) + reference_terms[2]) - 1e-4
        )
    return torch.cat(bounds, dim=1).double() * grid.step**2


def minimal_matching_distance(clouds: Sequence[Tensor], references: Sequence[Tensor]) -> Tensor:
    """For each of the ``clouds [N, 3]``, its exact smallest CD-L2 to one of the ``references``."""
    if len(clouds) == 0 or len(references) == 0:
        raise InputError("MMD needs at least one cloud and one reference")
    grid = _make_bounding_grid(clouds, references)
    best = [float("inf")] * len(clouds)
    with tqdm(total=len(clouds), desc="MMD", unit="cloud", delay=1, disable=None) as progress:
        for start in range(0, len(clouds), _CLOUD_CHUNK_SIZE):
            indices = range(len(clouds))[start : start + _CLOUD_CHUNK_SIZE]
            for index, bounds in zip(
                indices, _compute_lower_bounds(grid, clouds, indices, references), strict=True
            ):
                for reference_index in bounds.argsort().tolist():
                    if bounds[reference_index] >= best[index]:
                        break
                    distance = float(
                        chamfer_distance(clouds[index].detach(), references[reference_index])
                    )
                    best[index] = min(best[index], distance)
                progress.update()
    return torch.tensor(best, dtype=torch.float64)
