"""Convert a network's oriented points to a smooth surface sample of any density.

A surface is a ``Data`` with ``pos [N, 3]``, unit ``normal [N, 3]`` and ``confidence [N]``.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg.geometry import find_neighbors

_SMOOTHING_NEIGHBORS = 16
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def index_surface(surface: Data, indices: Tensor) -> Data:
    return Data(**{key: values[indices] for key, values in surface})


def concat_surfaces(parts: Sequence[Data]) -> Data:
    return Data(**{key: torch.cat([part[key] for part in parts]) for key, _ in parts[0]})


def make_tangent_axes(normals: Tensor) -> tuple[Tensor, Tensor]:
    """Return two unit vectors ``[N, 3]`` perpendicular to each other and to ``normals``."""
    first_axis = normalize(torch.cross(normals, normals.new_tensor([[0.53, 0.6, 0.6]]), dim=1))
    return first_axis, torch.cross(normals, first_axis, dim=1)


def smooth_surface(surface: Data) -> Data:
    """Project each point onto the weighted mean plane of its neighbors.

    Neighbors with a different normal get no weight, which preserves edges and thin walls.
    """
    neighbors = index_surface(
        surface, find_neighbors(surface.pos, surface.pos, _SMOOTHING_NEIGHBORS)
    )
    similarity = (neighbors.normal * surface.normal.unsqueeze(1)).sum(2).clamp(min=0)
    weights = normalize(similarity.square().square() * neighbors.confidence, p=1).unsqueeze(2)
    normal = normalize((weights * neighbors.normal).sum(1))
    # The mean of both normals makes this offset zero on a sphere, so curved parts do not shrink.
    mean_normals = (neighbors.normal + normal.unsqueeze(1)) / 2
    offsets = ((neighbors.pos - surface.pos.unsqueeze(1)) * mean_normals).sum(2, keepdim=True)
    pos = surface.pos + (weights * offsets).sum(1) * normal
    return Data(pos=pos, normal=normal, confidence=surface.confidence)


def upsample_surface(surface: Data, factor: int, radius: Tensor | float) -> Data:
    """Replace each point by ``factor`` points on a tangent disc of ``radius``.

    Output point ``i`` belongs to input point ``i % N``, so any prefix covers the whole surface.
    """
    normal, size = surface.normal, len(surface.pos)
    first_axis, second_axis = make_tangent_axes(normal)
    steps = torch.arange(factor, dtype=normal.dtype).view(-1, 1, 1)
    radii, angles = radius * ((steps + 0.5) / factor).sqrt(), steps * _GOLDEN_ANGLE
    pos = surface.pos + radii * angles.cos() * first_axis + radii * angles.sin() * second_axis
    return Data(
        pos=pos.view(factor * size, 3),
        normal=normal.repeat(factor, 1),
        confidence=surface.confidence.repeat(factor),
    )
