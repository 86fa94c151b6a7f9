"""A closed mesh through the measured points, and through the network's surface elsewhere.

The signed distance on a grid comes from three sources, in rising precedence: a coarse solid, the
tangent planes of nearby points, and a thin shell around the points that the first two miss.
Lengths are in units of the shape's diagonal.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool3d, normalize
from torch_geometric.data import Data

from lndm_pyg.completion.surface import index_surface
from lndm_pyg.completion.unit_space import UnitSpace
from lndm_pyg.errors import InputError
from lndm_pyg.geometry import (
    DepthHull,
    average_voxels,
    compute_distances,
    compute_spacing,
    estimate_normals,
    find_neighbors,
    label_components,
)

Occupancy = Callable[[Tensor], Tensor]

_CELL_SIZE_RANGE = (1 / 320, 1 / 160)
_COARSE_CELL_SIZE = 1 / 56
_MAX_INSIDE_VIEWS = 2.5  # An inside point may be visible through this many holes.
_OCCUPANCY_WEIGHT = 5.0  # Against 1 for the hull, which alone decides for an untrained head.
_MAX_OCCUPIED_VIEWS = 20
_BLUR_CELLS = 1.0
_MIN_PLANE_CONFIDENCE = 0.85  # Less certain points shape the mesh through the coarse solid alone.
_MIN_SHELL_CONFIDENCE = 0.6
_MAX_OUTLIER_DISTANCE = 0.06  # From the network's input, which has no outliers.
_MIN_COMPONENT_FRACTION = 0.004


def _compute_coarse_field(
    low: Tensor, extent: Tensor, hull: DepthHull, occupancy: Occupancy | None, space: UnitSpace
) -> Tensor:
    """Return a grid of values in [-1, 1], negative inside, from ``low`` to ``low + extent``."""
    from scipy.ndimage import gaussian_filter

    shape = ((extent / _COARSE_CELL_SIZE).ceil().long() + 1).tolist()
    nodes = low + extent * torch.cartesian_prod(*(torch.linspace(0, 1, count) for count in shape))
    views = hull.count_views(nodes)
    values = ((views - _MAX_INSIDE_VIEWS) / 2).tanh()
    indices = (views < _MAX_OCCUPIED_VIEWS).nonzero().squeeze(1)
    if occupancy is not None and len(indices):
        values[indices] -= _OCCUPANCY_WEIGHT * (occupancy(nodes[indices]) / 2).tanh()
    indices = (values < 0).nonzero().squeeze(1)
    values[indices[space.find_empty(nodes[indices])]] = 1
    grid = values.clamp(-1, 1).view(shape).numpy()
    return torch.from_numpy(gaussian_filter(grid, _BLUR_CELLS, mode="constant", cval=1))


def _blend_tangent_planes(values: Tensor, nodes: Tensor, surface: Data, width: float) -> Tensor:
    """Replace the signed distances ``values [M]`` within about ``width`` of the ``surface``."""
    neighbors = find_neighbors(surface.pos, nodes, 6)
    offsets = nodes.unsqueeze(1) - surface.pos[neighbors]
    squared_distances = offsets.square().sum(2) / width**2
    weights = (-6 * squared_distances).softmax(1)
    heights = (weights * (offsets * surface.normal[neighbors]).sum(2)).sum(1)
    blend = (1.6 - 1.2 * squared_distances[:, 0].sqrt()).clamp(0, 1)
    return torch.lerp(values, heights, blend)


def _find_nodes_near(points: Tensor, shape: torch.Size, cell_count: int) -> Tensor:
    """Return the indices ``[M, 3]`` of the nodes within ``cell_count`` of ``points``, in cells."""
    from scipy.ndimage import maximum_filter

    is_near = np.zeros(shape, np.uint8)
    is_near[tuple(points.round().long().T.numpy())] = 1
    return torch.from_numpy(np.argwhere(maximum_filter(is_near, 2 * cell_count + 1)))


def _triangulate(field: Tensor) -> tuple[Tensor, Tensor]:
    """Return the zero set's vertices ``[V, 3]``, in cells, and its outward faces ``[F, 3]``."""
    from scipy.ndimage import label
    from skimage.measure import marching_cubes

    # Values near zero would put vertices on a node, where a reader merges them.
    values = torch.where(field < 0, field.clamp(-2, -0.02), field.clamp(0.02, 2)).numpy()
    values = np.pad(values, 1, constant_values=2)
    regions = label(values > 0)[0]
    values[(values > 0) & (regions != regions[0, 0, 0])] = -0.02  # No sensor sees a closed cavity.
    if values.min() > 0:
        raise InputError("the completed shape encloses no volume")
    vertices, faces, *_ = marching_cubes(values, 0)
    return torch.from_numpy(vertices - 1), torch.from_numpy(faces.copy()).long()


def _remove_small_components(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    labels = label_components(torch.cat([faces[:, :2], faces[:, 1:]]).T, len(vertices))
    sizes = labels.bincount()
    is_kept = (sizes >= _MIN_COMPONENT_FRACTION * sizes.max())[labels]
    return vertices[is_kept], (is_kept.cumsum(0) - 1)[faces[is_kept[faces[:, 0]]]]


def _orient_points(
    measured: Tensor, generated: Data, sensor: Tensor | None, cell_size: float
) -> tuple[Data, DepthHull]:
    """Join the points, with outward ``normal`` and ``confidence``, and return their hull too."""
    pos, count = torch.cat([measured, generated.pos]), len(measured)
    generated_spacing = min(compute_spacing(generated.pos), 0.02) if len(generated.pos) > 8 else 0
    hull = DepthHull(pos, max(compute_spacing(measured), generated_spacing, cell_size))
    normals = hull.orient_normals(pos, estimate_normals(pos, pos, 12))
    if sensor is not None:
        cosines = (normalize(sensor - measured) * normals[:count]).sum(1)
        normals[:count][cosines < -0.2] *= -1
    confidence = torch.ones(len(pos))
    confidence[count:] = generated.get("confidence", _MIN_SHELL_CONFIDENCE)
    return Data(pos=pos, normal=normals, confidence=confidence), hull


def _wrap_thin_parts(field: Tensor, points: Tensor, radius: float) -> None:
    """Add a shell around the ``points [N, 3]`` that the solid misses. Lengths are in cells."""
    is_near_solid = max_pool3d((field < 0).float()[None], 3, 1, 1)[0] > 0
    if len(missed := points[~is_near_solid[tuple(points.round().long().T)]]):
        indices = _find_nodes_near(missed, field.shape, 3)
        nodes = tuple(indices.T)
        field[nodes] = field[nodes].minimum(compute_distances(indices.float(), missed) - radius)


def extract_mesh(
    space: UnitSpace, generated: Data, occupancy: Occupancy | None
) -> tuple[Tensor, Tensor]:
    """Return the vertices ``[V, 3]`` and faces ``[F, 3]`` of a watertight mesh.

    Args:
        generated: The points that complete the scan, optionally with ``confidence``.
        occupancy: Maps points ``[M, 3]`` to the network's logits that they are inside.
    """
    scan = space.scan[compute_distances(space.scan, space.network_points) < _MAX_OUTLIER_DISTANCE]
    spacing = compute_spacing(scan)
    cell_size = min(max(1.5 * spacing, _CELL_SIZE_RANGE[0]), _CELL_SIZE_RANGE[1])
    width = max(
        2.5, min(1.5 * spacing, 0.03) / cell_size
    )  # Of the band of tangent planes, in cells.
    surface, hull = _orient_points(
        average_voxels(scan, cell_size), generated, space.sensor, cell_size
    )
    is_precise = surface.confidence >= _MIN_PLANE_CONFIDENCE
    if is_precise.float().mean() > 0.95:  # The points then bound the solid better than the network.
        occupancy = None

    low = surface.pos.amin(0) - (width + 3) * cell_size
    surface.pos = (surface.pos - low) / cell_size
    shape = (surface.pos.amax(0) + width + 3).ceil().long() + 1
    coarse = _compute_coarse_field(low, (shape - 1) * cell_size, hull, occupancy, space)
    field = interpolate(
        width * coarse[None, None], shape.tolist(), mode="trilinear", align_corners=True
    )[0, 0]
    precise = index_surface(surface, is_precise)
    for indices in _find_nodes_near(precise.pos, field.shape, round(1.2 * width)).split(2**17):
        nodes = tuple(indices.T)
        field[nodes] = _blend_tangent_planes(field[nodes], indices.float(), precise, width)
    radius = min(max(1.2 * cell_size, 0.7 * spacing), 0.009) / cell_size
    _wrap_thin_parts(field, surface.pos[surface.confidence >= _MIN_SHELL_CONFIDENCE], radius)
    vertices, faces = _remove_small_components(*_triangulate(field))
    return low + cell_size * vertices, faces
