"""Tell a scene from a single object."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lndm_pyg.completion.planes import (
    SceneGraph,
    fit_plane,
)
from lndm_pyg.completion.scenes import Scene
from lndm_pyg.geometry import (
    assign_voxels,
    average_voxels,
    find_neighbors,
)

_PROBE_POINTS = 8192  # A smaller scan is one object, and a larger one is classified on a sample.
_MIN_TERRAIN_POINTS = 50_000


def is_scene(pos: Tensor, up: Tensor | None, sensor: Tensor | None) -> bool:
    """Return whether ``pos [N, 3]`` is terrain, or objects on a plane that extends around them."""
    if len(pos) < _PROBE_POINTS:
        return False
    scene = Scene(pos, up, sensor, _PROBE_POINTS)
    if scene.ground is None:
        return False
    graph, normal = scene.graph, scene.ground.normal
    if is_terrain(graph, len(pos), up, sensor):
        return True
    if sensor is not None and _fills_view(graph.points - scene.to_local(sensor)):
        return True
    # The ground of a scene is an open sheet. A face of a solid has another face behind it.
    is_below = (graph.points - scene.ground.origin) @ normal < -2 * graph.scales
    if (
        scene.is_ground.float().mean() < 0.3
        or (is_below & ~scene.is_background).float().mean() > 0.05
    ):
        return False
    if _has_two_layers(graph.points[scene.is_ground], graph.scales[scene.is_ground], normal):
        return False
    objects = scene.list_objects()
    surrounded_count = sum(len(indices) for indices in objects if scene.is_surrounded(indices))
    return surrounded_count > 0.5 * int((~scene.is_ground).sum())


def _has_two_layers(points: Tensor, scales: Tensor, up: Tensor) -> bool:
    """Return whether ``points [N, 3]`` are a plate with two sides, instead of an open sheet."""
    heights = points @ up
    flattened = points - heights.unsqueeze(1) * up
    steps = (heights[find_neighbors(flattened, flattened, 4)] - heights.unsqueeze(1)).abs().amax(1)
    return bool((steps > 0.3 * scales).float().mean() > 0.5)


def is_terrain(
    graph: SceneGraph, point_count: int, up: Tensor | None, sensor: Tensor | None
) -> bool:
    """Return whether bare, low ground covers much of the footprint."""
    if sensor is not None or point_count < _MIN_TERRAIN_POINTS:
        return False
    up = torch.eye(3)[2] if up is None else up.float()
    heights, cell_size = graph.points @ up, graph.extent / 24
    cells, count = assign_voxels(graph.points - heights.unsqueeze(1) * up, cell_size)
    low, high = (
        heights.new_zeros(count).scatter_reduce(0, cells, heights, name, include_self=False)
        for name in ("amin", "amax")
    )
    centers = (
        average_voxels(graph.points - heights.unsqueeze(1) * up, cell_size) + low.unsqueeze(1) * up
    )
    is_bare = (high - low < 0.5 * cell_size) & (low < low.quantile(0.05) + 0.2 * graph.extent)
    if is_bare.sum() < max(0.4 * count, 100):
        return False
    radii = (centers - low.unsqueeze(1) * up).norm(dim=1)
    if is_bare[radii > radii.quantile(0.8)].float().mean() < 0.3:  # The floor of a container.
        return False
    if _has_two_layers(graph.points[is_bare[cells]], graph.scales[is_bare[cells]], up):
        return False
    origin, normal, deviations = fit_plane(centers[is_bare])
    elevations = (graph.points - origin) @ normal * (normal @ up).sign()
    is_below = elevations < -3 * deviations[0] - cell_size
    return bool(deviations[0] < 0.2 * deviations[1] and is_below.float().mean() < 0.01)


def _fills_view(offsets: Tensor) -> bool:
    """Return whether the points span a sensor's field of view or range, as one object does not."""
    directions = normalize(offsets)
    (near, far) = offsets.norm(dim=1).quantile(torch.tensor([0.05, 0.95]))
    return bool(
        far > 2.2 * near
        or (directions @ normalize(directions.mean(0), dim=0)).quantile(0.05) < 0.88
    )
