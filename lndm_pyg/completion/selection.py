"""Select the points to add to a scan from a network's prediction.

Lengths are fractions of the diagonal of the predicted shape's bounding box.
"""

import math

import torch
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg.completion.holes import fill_holes
from lndm_pyg.completion.surface import index_surface, smooth_surface, upsample_surface
from lndm_pyg.completion.symmetry import find_mirror_plane, merge_reflection
from lndm_pyg.completion.unit_space import UnitSpace
from lndm_pyg.errors import InputError
from lndm_pyg.geometry import assign_voxels, average_voxels, compute_distances, compute_spacing
from lndm_pyg.ops import fps, nearest

_POINT_SPACING = 0.006
_MIN_SCAN_DISTANCE = 0.008  # A closer point would repeat the scan.
# The radius of the smallest gap that is filled is a multiple of the scan's spacing, in this range.
_GAP_RADIUS_RANGE = (0.02, 0.06)
_GAP_SPACING_RATIO = 1.6
# A scan counts as whole if less than this fraction of the total confidence is in its gaps.
_MIN_MISSING_FRACTION = 0.01
_MIN_PARTIAL_FRACTION = 0.03  # Above it, the gaps are more than errors of the prediction.
_MAX_CLOSED_MEAN_NORMAL = 0.38  # The outward normals of a closed surface average to zero.
# With a smaller spacing, the rims of a nearly whole scan show its holes, up to this fraction.
_MAX_DENSE_SPACING, _MAX_HOLE_FRACTION = 0.007, 0.12
_MAX_PROBES = 16_384


def _compute_missing_fraction(surface: Data, scan: Tensor, gap_radius: float) -> float:
    """Return the fraction of the total confidence beyond ``gap_radius`` from ``scan``."""
    is_gap = compute_distances(surface.pos, scan) > gap_radius
    return float((surface.confidence[is_gap].sum() / surface.confidence.sum()).detach())


def _find_missing(surface: Data, scan: Tensor, gap_radius: float, is_partial: bool) -> Tensor:
    """Return a mask ``[N]`` of the ``surface`` that ``scan`` does not cover.

    Each gap is filled up to its boundary. The spaces between a sparse scan's points are filled
    only if it ``is_partial``, so that the result has one density and a whole shape gains nothing.
    """
    offsets = (scan[nearest(surface.pos, scan)] - surface.pos).detach()
    distances = offsets.norm(dim=1)
    is_missing = compute_distances(surface.pos, surface.pos[distances > gap_radius]) <= gap_radius
    if is_partial:  # Only the tangential offset counts, or a second layer would cover the scan.
        is_missing |= offsets.cross(surface.normal, dim=1).norm(dim=1) > _MIN_SCAN_DISTANCE
    return is_missing & (distances > _MIN_SCAN_DISTANCE)


def _apply_symmetry(surface: Data, space: UnitSpace) -> Data:
    """Correct ``surface`` with the scan's mirror image, if the shape is symmetric."""
    if (plane := find_mirror_plane(surface, space.network_points)) is None:
        return surface
    reflected = plane.reflect(space.network_points)
    is_unseen = compute_distances(reflected, space.network_points) > 2 * _MIN_SCAN_DISTANCE
    return merge_reflection(surface, reflected[is_unseen])


def _resample_surface(surface: Data, num_points: int | None, spacing: float) -> Data:
    """Sample ``num_points`` points uniformly, or one per occupied voxel of size ``spacing``."""
    if len(surface.pos) == 0:
        return surface
    count = assign_voxels(surface.pos, spacing)[1]
    count = min(count, num_points or count)
    surface = index_surface(surface, fps(surface.pos, count=count, random_start=False))
    if num_points is None or num_points == count:
        return surface
    upsampled = upsample_surface(surface, math.ceil(num_points / count), 0.6 * spacing)
    return index_surface(upsampled, torch.arange(num_points))


def select_raw_points(points: Tensor, num_points: int | None) -> Tensor:
    """Return ``num_points`` of a prediction ``[N, 3]`` that has no confidences."""
    if num_points is None or num_points == len(points):
        return points
    if num_points > len(points):
        raise InputError(f"these weights generate at most {len(points)} points")
    return points[fps(points, count=num_points, random_start=False)]


def _is_closed(surface: Data, space: UnitSpace) -> bool:
    """Return whether the scan surrounds the shape, by the predicted normals at its points."""
    if space.sensor is not None:
        return False
    probes = average_voxels(space.scan[:: len(space.scan) // _MAX_PROBES + 1], 0.02)
    mean_normal = surface.normal[nearest(probes, surface.pos)].mean(0)
    return bool(mean_normal.norm() < _MAX_CLOSED_MEAN_NORMAL)


def select_missing_points(
    surface: Data, space: UnitSpace, is_whole: bool, num_points: int | None
) -> Data:
    """Return a uniform sample of the predicted ``surface`` that the scan lacks.

    Args:
        is_whole: The network sees no gap. It may miss a dense scan's small holes.
    """
    surface, spacing = smooth_surface(surface), compute_spacing(space.scan)
    gap_radius = min(max(_GAP_SPACING_RATIO * spacing, _GAP_RADIUS_RANGE[0]), _GAP_RADIUS_RANGE[1])
    fraction = _compute_missing_fraction(surface, space.scan, gap_radius)
    is_dense = spacing < _MAX_DENSE_SPACING and not surface.pos.requires_grad
    has_holes = is_dense and fraction < _MAX_HOLE_FRACTION and _is_closed(surface, space)
    is_partial = fraction > _MIN_PARTIAL_FRACTION and not (has_holes or is_whole)
    if is_partial:
        surface = _apply_symmetry(surface, space)
    missing = index_surface(surface, torch.arange(0))
    if fraction > _MIN_MISSING_FRACTION:
        missing = index_surface(surface, _find_missing(surface, space.scan, gap_radius, is_partial))
    missing = index_surface(missing, ~space.find_empty(missing.pos))
    if has_holes:
        missing = fill_holes(space.scan, space.stride, missing)
        missing = index_surface(missing, ~space.find_empty(missing.pos))
        if num_points is None:
            return missing
    elif is_whole:
        missing = index_surface(missing, torch.arange(0))
    if num_points is not None and len(missing.pos) == 0:  # The request then covers the whole shape.
        missing = surface
    # A scene's small and distant objects should not get as many points as its large ones.
    min_spacing = 0 if space.surroundings.support is None else spacing / 2
    return _resample_surface(missing, num_points, max(_POINT_SPACING, min_spacing))
