"""Fill the holes of a dense, nearly whole scan, at its own density and continuous with their rims.

Rims are found in the scan itself, since the network does not resolve small holes. Around each, an
implicit function is fitted to the scan. Where that leaves the network's surface uncovered, its
points join the fit.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data
from tqdm import tqdm

from lndm_pyg.completion.splines import extract_zero_set
from lndm_pyg.completion.surface import (
    concat_surfaces,
    index_surface,
    make_tangent_axes,
    upsample_surface,
)
from lndm_pyg.geometry import (
    DepthHull,
    average_voxels,
    compute_diagonal,
    compute_distances,
    compute_local_spacing,
    compute_spacing,
    estimate_normals,
    find_neighbors,
    label_components,
    sample_oriented_points,
    split_by_label,
)
from lndm_pyg.ops import fps, nearest, radius_graph

_MIN_VOXEL_SIZE = 0.003  # Of the diagonal, as all lengths here.
_MIN_RIM_ANGLE = math.radians(130)  # The empty sector around a point on a rim.
_MAX_INTERIOR_ANGLE = math.radians(170)  # The sector without rim points, around a point in a hole.
_MIN_RIM_POINTS = 8
_MAX_RIM_EXTENT = 0.4  # A longer rim is mostly the edge of a thin part.
_GRID_SIZE = 32
_NEAR_CENTERS, _FAR_CENTERS, _NETWORK_CENTERS = 200, 140, 60
_NETWORK_SMOOTHING = 1e-5
_SCAN_SMOOTHING = 0.05
_MAX_NETWORK_ERROR = 0.028
_MIN_AGREEMENT = -0.3  # The cosine below which two normals belong to opposite sides of a wall.
_DENSITY_NEIGHBORS = 24
_MAX_CONFIDENCE = 0.99
_BOX_MARGIN = 0.25  # Of the rim's extent.
_MAX_OUTWARD_COSINE = 0.3
_MAX_DEPTH_RATIO = 0.65  # The largest distance from the rim, over its diagonal.
_MAX_UNCOVERED_FRACTION = 0.3


class _Scan(NamedTuple):
    points: Tensor  # [N, 3]
    samples: Data  # The centroids of voxels, which have a uniform density, with their normals.
    voxel_size: float
    stride: int  # The whole scan has this many times more points.


def _compute_empty_sectors(offsets: Tensor, normals: Tensor) -> Tensor:
    """Return the widest angle ``[N]`` between ``offsets [N, k, 3]``, in each tangent plane."""
    u, v = (offsets @ torch.stack(make_tangent_axes(normals), 2)).unbind(2)
    angles = np.sort(torch.atan2(v, u).numpy(), axis=1)
    return torch.from_numpy(np.diff(angles, axis=1, append=angles[:, :1] + 2 * np.pi).max(1))


def _subsample_farthest(surface: Data, count: int) -> Data:
    if len(surface.pos) <= count:
        return surface
    return index_surface(surface, fps(surface.pos, count=count, random_start=False))


def _is_in_box(points: Tensor, box: Tensor, margin: float) -> Tensor:
    return ((points > box[0] - margin) & (points < box[1] + margin)).all(1)


def _fit_triangles(samples: Data, rim: Data, gap: Data, box: Tensor, step: float) -> np.ndarray:
    """Return the fitted surface ``[F, 3, 3]`` within ``box [2, 3]``."""
    is_near = compute_distances(samples.pos, rim.pos) < 2.5 * step
    near, far = index_surface(samples, is_near), index_surface(samples, ~is_near)
    fitted = concat_surfaces(
        [_subsample_farthest(near, _NEAR_CENTERS), _subsample_farthest(far, _FAR_CENTERS)]
    )
    gap = _subsample_farthest(gap, _NETWORK_CENTERS)
    offset, count = 0.4 * step, len(fitted.pos)
    centers = torch.cat(
        [fitted.pos + offset * fitted.normal, fitted.pos - offset * fitted.normal, gap.pos]
    )
    values = torch.cat(
        [torch.full((count,), offset), torch.full((count,), -offset), 0 * gap.confidence]
    )
    smoothing = torch.cat(
        [
            torch.full((2 * count,), _SCAN_SMOOTHING * step**3),
            _NETWORK_SMOOTHING / gap.confidence**2,
        ]
    )
    cell_size = max(float((box[1] - box[0]).max()) / _GRID_SIZE, 0.8 * step)
    return extract_zero_set(centers, values, smoothing, box, cell_size)


def _sample_triangles(triangles: np.ndarray, density: float) -> Data:
    edges = triangles[:, 1:] - triangles[:, :1]
    area = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).sum() / 2
    if not area > 0:
        return Data(pos=torch.empty(0, 3), normal=torch.empty(0, 3))
    points, normals = sample_oriented_points(
        triangles, math.ceil(density * area), np.random.default_rng(0)
    )
    return Data(pos=torch.from_numpy(points).float(), normal=torch.from_numpy(normals).float())


def _find_interior(
    surface: Data, samples: Tensor, rim: Data, gap: Tensor, box: Tensor, step: float
) -> Tensor:
    """Return the points of the fitted ``surface`` that lie in the hole."""
    distances = compute_distances(surface.pos, samples)
    surface = index_surface(surface, distances > 1.3 * step)
    distances = distances[distances > 1.3 * step]
    pos, rim_distances = surface.pos, compute_distances(surface.pos, rim.pos)
    labels = label_components(radius_graph(pos, step, max_num_neighbors=64), len(pos))
    is_patch = torch.isin(labels, labels[rim_distances < 2 * step])
    is_patch &= torch.isin(labels, labels[distances > 2 * step])
    # Of a patch that runs out of the box, keep what the rim surrounds.
    is_open = is_patch & torch.isin(labels, labels[~_is_in_box(pos, box, -step)])
    sectors = _compute_empty_sectors(
        _subsample_farthest(rim, 64).pos - pos[is_open].unsqueeze(1), surface.normal[is_open]
    )
    is_patch[is_open] = (
        (sectors < _MAX_INTERIOR_ANGLE)
        & (rim_distances < distances + 2 * step)[is_open]
        & _is_in_box(pos[is_open], box, -3 * step)
    )
    # A patch that reaches much farther than its rim is wide grows from the tip of a thin part.
    is_distant = rim_distances > _MAX_DEPTH_RATIO * compute_diagonal(torch.cat([rim.pos, gap]))
    return pos[is_patch & ~torch.isin(labels, labels[is_patch & is_distant])]


def _estimate_density(points: Tensor, rim: Tensor, step: float) -> float:
    near_rim = points[compute_distances(points, rim) < 4 * step]
    spacing = compute_local_spacing(
        near_rim[:: len(near_rim) // 256 + 1], points, _DENSITY_NEIGHBORS
    )
    # The quantile skips the probes whose neighborhoods reach into the hole.
    return _DENSITY_NEIGHBORS / (
        math.pi * float(spacing.quantile(0.35).clamp(min=0.02 * step)) ** 2
    )


def _fill_hole(scan: _Scan, rim: Data, gap: Data) -> Data | None:
    step, corners = scan.voxel_size, torch.stack(torch.cat([rim.pos, gap.pos]).aminmax(dim=0))
    box = corners + torch.tensor([[-1], [1]]) * (
        4 * step + _BOX_MARGIN * (corners[1] - corners[0]).max()
    )
    samples = index_surface(scan.samples, _is_in_box(scan.samples.pos, box, 2 * step))
    # The other side of a wall would pull the fit through the hole.
    cosines = (samples.normal * rim.normal[nearest(samples.pos, rim.pos)]).sum(1)
    side = index_surface(samples, cosines > _MIN_AGREEMENT)
    for network_points in (index_surface(gap, torch.arange(0)), gap)[: 1 + bool(len(gap.pos))]:
        triangles = _fit_triangles(side, rim, network_points, box, step)
        core = _find_interior(
            _sample_triangles(triangles, 5 / step**2),
            samples.pos,
            rim,
            network_points.pos,
            box,
            step,
        )
        is_uncovered = (
            compute_distances(gap.pos, torch.cat([core, samples.pos])) > _MAX_NETWORK_ERROR
        )
        if len(core) and is_uncovered.sum() <= _MAX_UNCOVERED_FRACTION * len(gap.pos):
            break
    if len(core) == 0:
        return None
    points = scan.points[_is_in_box(scan.points, box, 0)]
    density = _estimate_density(points, rim.pos, step)
    centroids = torch.from_numpy(triangles.mean(1)).float()
    is_near_core = (
        compute_distances(centroids, core) < 2 * step + (box[1] - box[0]).max() / _GRID_SIZE
    )
    patch = _sample_triangles(triangles[is_near_core.numpy()], 3 * density * scan.stride)
    distances = compute_distances(patch.pos, points)
    # The error of an extrapolation grows with its distance from the measurements.
    patch.confidence = _MAX_CONFIDENCE / (1 + (distances / 0.1) ** 2)
    patch = index_surface(
        patch,
        (compute_distances(patch.pos, core) < 1.6 * step) & (distances > 0.7 / math.sqrt(density)),
    )
    return _subsample_farthest(patch, len(patch.pos) // 3 + 1)


def _group_rims(rims: Data, step: float) -> list[Data]:
    """Split the rim points into loops. The two sides of a wall get one each."""
    edges = radius_graph(rims.pos, 3.5 * step)
    edges = edges[:, (rims.normal[edges[0]] * rims.normal[edges[1]]).sum(1) > _MIN_AGREEMENT]
    groups = split_by_label(label_components(edges, len(rims.pos)), _MIN_RIM_POINTS)
    return [index_surface(rims, indices) for indices in groups]


def _faces_outward(rim: Data) -> bool:
    """Return whether the empty side of a loop is its outside, as at the edge of a thin part."""
    return bool(
        (rim.direction * normalize(rim.pos - rim.pos.mean(0))).sum(1).mean() > _MAX_OUTWARD_COSINE
    )


def _select_unfilled(missing: Data, covered: Tensor, rims: Tensor, step: float) -> Data:
    """Return the network's surface in the holes where no fit closed, as across a thin wall."""
    distances = compute_distances(missing.pos, covered)
    is_across_rim = compute_distances(missing.pos, rims) < distances + 2 * step
    is_deep = is_across_rim & (distances > _MAX_NETWORK_ERROR)
    if not is_deep.any():
        return index_surface(missing, is_deep)
    is_kept = is_across_rim & (
        compute_distances(missing.pos, missing.pos[is_deep]) < _MAX_NETWORK_ERROR
    )
    return upsample_surface(index_surface(missing, is_kept), 4, step)


def fill_holes(points: Tensor, stride: int, missing: Data) -> Data:
    """Return the surface in the holes of ``points [N, 3]``, whose diagonal is about 1.

    Args:
        stride: ``points`` is every ``stride``-th point of the scan, whose density is matched.
        missing: The network's surface where the scan has no points.
    """
    step = max(compute_spacing(points, 16), _MIN_VOXEL_SIZE)
    result = index_surface(missing, torch.arange(0))
    pos = average_voxels(points, step)
    normals = estimate_normals(pos, pos, 12)
    offsets = pos[find_neighbors(pos, pos, 21)[:, 1:]] - pos.unsqueeze(1)
    if len(pos) < 64:
        return result
    is_rim = _compute_empty_sectors(offsets, normals) > _MIN_RIM_ANGLE
    if is_rim.sum() < _MIN_RIM_POINTS:
        return result
    scan = _Scan(
        points,
        Data(pos=pos, normal=DepthHull(pos, step).orient_normals(pos, normals)),
        step,
        stride,
    )
    missing = index_surface(missing, missing.confidence > 0.5)
    missing_distances, rims = compute_distances(missing.pos, pos), []
    deep_points = missing.pos[missing_distances > _MAX_NETWORK_ERROR]
    rim_points = index_surface(scan.samples, is_rim)
    rim_points.direction = -normalize(offsets[is_rim].mean(1))
    for rim in _group_rims(rim_points, step):
        if compute_diagonal(rim.pos) <= _MAX_RIM_EXTENT:
            rims.append(rim)
        elif len(deep_points):
            rims += _group_rims(
                index_surface(
                    rim, compute_distances(rim.pos, deep_points) < 2 * _MAX_NETWORK_ERROR
                ),
                step,
            )
    rims = [rim for rim in rims if not _faces_outward(rim)]
    for rim in tqdm(rims, "filling", unit="hole", delay=2, leave=False, disable=None):
        gap = index_surface(
            missing, compute_distances(missing.pos, rim.pos) < missing_distances + 2 * step
        )
        if (patch := _fill_hole(scan, rim, gap)) is not None:
            if len(result.pos):  # Two rims may border one hole.
                patch = index_surface(patch, compute_distances(patch.pos, result.pos) > 0.7 * step)
            result = concat_surfaces([result, patch])
    return concat_surfaces(
        [result, _select_unfilled(missing, torch.cat([pos, result.pos]), rim_points.pos, step)]
    )
