"""Transfer measured detail to the hidden side of a shape that has a plane of symmetry.

Lengths are fractions of the diagonal of the predicted shape's bounding box.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg.completion.surface import concat_surfaces, index_surface
from lndm_pyg.geometry import compute_distances
from lndm_pyg.ops import nearest

_PROBE_COUNT = 384  # Of the scan, and again of the surface.
_ICP_ITERATIONS = 5
_INLIER_DISTANCE = 0.025
_MIN_INLIER_FRACTION = 0.9
_MAX_CORRECTION = 0.04  # The largest distance between the surface and a usable reflected point.
_MAX_TANGENTIAL_DISTANCE = 0.02
# On validation shapes, a reflected point in agreement removes this fraction of the errors.
_CONFIDENCE_GAIN = 0.4


class MirrorPlane(NamedTuple):
    """The points ``p`` with ``p @ normal == offset``."""

    normal: Tensor  # [3]
    offset: Tensor  # []

    def reflect(self, points: Tensor) -> Tensor:
        return points - 2 * (points @ self.normal - self.offset).unsqueeze(1) * self.normal


def _refine_plane(plane: MirrorPlane, probes: Tensor, surface: Data) -> MirrorPlane:
    """Align the reflected ``probes [N, 3]`` with ``surface``, by robust point-to-plane ICP."""
    for _ in range(_ICP_ITERATIONS):
        reflected = plane.reflect(probes)
        matches = nearest(reflected, surface.pos)
        errors, normals = reflected - surface.pos[matches], surface.normal[matches]
        weights = (1 + errors.square().sum(1) / _INLIER_DISTANCE**2) ** -2
        heights, cosines = probes @ plane.normal - plane.offset, normals @ plane.normal
        tilt = -2 * (probes * cosines.unsqueeze(1) + heights.unsqueeze(1) * normals)
        tilt = tilt - (tilt @ plane.normal).unsqueeze(1) * plane.normal
        jacobian = torch.cat([tilt, 2 * cosines.unsqueeze(1)], 1)
        weighted = jacobian.T * weights
        step = torch.linalg.solve(
            weighted @ jacobian + 0.01 * torch.eye(4), -weighted @ (errors * normals).sum(1)
        )
        plane = MirrorPlane(normalize(plane.normal + step[:3], dim=0), plane.offset + step[3])
    return plane


@torch.no_grad()
def find_mirror_plane(surface: Data, scan: Tensor) -> MirrorPlane | None:
    """Return the best plane of symmetry near the frame's axes, or ``None`` if there is none.

    Args:
        surface: The predicted whole shape.
        scan: The measured points ``[N, 3]``, in farthest-point order.
    """
    stride = len(surface.pos) // _PROBE_COUNT + 1
    probes = torch.cat([scan[:_PROBE_COUNT], surface.pos[::stride]])
    surface = index_surface(surface, torch.arange(0, len(surface.pos), 2))
    center = surface.pos.quantile(torch.tensor([0.01, 0.99]), 0).mean(0)
    planes = [
        _refine_plane(MirrorPlane(axis, center @ axis), probes, surface) for axis in torch.eye(3)
    ]
    distances = torch.stack(
        [compute_distances(plane.reflect(probes), surface.pos) for plane in planes]
    )
    fraction, index = (distances < _INLIER_DISTANCE).float().mean(1).max(0)
    return planes[index] if fraction > _MIN_INLIER_FRACTION else None


def merge_reflection(surface: Data, reflected: Tensor) -> Data:
    """Move ``surface`` along its normals onto the ``reflected [N, 3]`` scan, and append that."""
    reflected = reflected[compute_distances(reflected, surface.pos) < _MAX_CORRECTION]
    if len(reflected) == 0:
        return surface
    sources, matches = nearest(reflected, surface.pos), nearest(surface.pos, reflected)
    offsets = reflected[matches] - surface.pos
    # As in smooth_surface, the mean of both normals keeps curved parts from shrinking.
    normals = surface.normal[sources[matches]]
    is_similar = (normals * surface.normal).sum(1, keepdim=True) > 0.5
    normals = torch.where(is_similar, (normals + surface.normal) / 2, surface.normal)
    correction = (offsets * normals).sum(1, keepdim=True) * surface.normal
    is_matched = ((offsets - correction).norm(dim=1) < _MAX_TANGENTIAL_DISTANCE) & (
        correction.norm(dim=1) < _MAX_CORRECTION
    )
    surface = Data(
        pos=surface.pos + is_matched.unsqueeze(1) * correction,
        normal=surface.normal,
        confidence=surface.confidence + is_matched * _CONFIDENCE_GAIN * (1 - surface.confidence),
    )
    measured = index_surface(surface, sources)
    measured.pos = reflected
    return concat_surfaces([surface, measured])
