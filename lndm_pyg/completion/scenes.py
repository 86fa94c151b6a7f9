"""Find the objects that stand in a scene."""

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.completion.planes import (
    Plane,
    SceneGraph,
    connect_neighbors,
    find_planes,
    fit_plane,
    grow_plane,
    measure_extent,
)
from lndm_pyg.completion.surface import make_tangent_axes
from lndm_pyg.geometry import (
    compute_distances,
    find_neighbors,
    label_components,
    sample_indices,
    split_by_label,
)
from lndm_pyg.ops import nearest

_MAX_SAMPLE_POINTS = 2**17
_MIN_OBJECT_POINTS = 40
_MIN_OBJECT_FRACTION = 0.015  # Of the largest object's points.
_MAX_OBJECT_EXTENT = 0.7  # Of the scene's.
_SECTOR_COUNT = 12
_MIN_SMOOTHNESS = 0.75
_MAX_ATTACHMENT_GAP = 0.2  # Of the larger cluster's diagonal.


class Scene:
    """A sample of a scan, split into the ground, other planes, and the rest.

    Its ``graph`` is in local coordinates: relative to ``origin``, and divided by ``scale``.

    Args:
        up: The approximate up direction ``[3]``, which tells the ground from the walls.
    """

    def __init__(
        self,
        pos: Tensor,
        up: Tensor | None,
        sensor: Tensor | None,
        max_points: int = _MAX_SAMPLE_POINTS,
    ) -> None:
        self.indices = torch.from_numpy(
            np.sort(sample_indices(len(pos), max_points, np.random.default_rng(0)))
        )
        points = pos[self.indices].double()
        self.origin, self.scale = points.median(0).values, measure_extent(points) or 1.0
        self.graph = graph = SceneGraph.build(self.to_local(points))
        planes = find_planes(graph)
        level_planes = [
            plane for plane in planes if up is None or abs(plane.normal @ up.float()) > 0.5
        ]
        self.ground: Plane | None = None
        if planes:  # A camera that looks straight down sees no level plane in its own frame.
            self.ground = self._orient(
                (level_planes or planes)[0], sensor, up if level_planes else None
            )
        self.is_ground = self.is_background = torch.zeros(len(points), dtype=torch.bool)
        for plane in planes:
            is_member = grow_plane(graph, plane)
            self.is_background = self.is_background | is_member
            if self.ground is not None and abs(plane.normal @ self.ground.normal) > 0.95:
                self.is_ground = self.is_ground | is_member

    def to_local(self, points: Tensor) -> Tensor:
        return ((points - self.origin) / self.scale).float()

    def _orient(self, plane: Plane, sensor: Tensor | None, up: Tensor | None) -> Plane:
        """Turn the normal towards the sensor, or else up, or else towards most other points."""
        if sensor is not None:
            side = (self.to_local(sensor[0]) - plane.origin) @ plane.normal
        elif up is not None:
            side = up.float() @ plane.normal
        else:
            side = (
                ((self.graph.points[~plane.is_member] - plane.origin) @ plane.normal).sign().sum()
            )
        return plane._replace(normal=-plane.normal) if side < 0 else plane

    def find_support(self, points: Tensor, scale: float) -> tuple[Tensor, Tensor] | None:
        """Return the local plane on which the local ``points [N, 3]`` stand, if they do."""
        if self.ground is None or not self.is_ground.any():
            return None
        up, ground = self.ground.normal, self.graph.points[self.is_ground]
        heights = points @ up
        lowest, extent = heights.min(), measure_extent(points)
        foot = points.mean(0) + (lowest - heights.mean()) * up
        distances = (ground - foot).norm(dim=1)
        nearby = ground[distances <= distances.min() + 0.7 * extent]
        level = (nearby @ up).median()
        if (
            not -2 * scale - 0.05 * extent < lowest - level < 3 * scale + 0.35 * extent
            or distances.min() > 2 * extent
        ):
            return None
        return foot + (level - lowest) * up, up

    def list_objects(self) -> list[Tensor]:
        """Return the clusters that stand on the ground, as indices into the sample."""
        graph = self.graph
        objects: list[Tensor] = []
        if self.ground is None:
            return []
        labels = graph.label_components(~self.is_background)
        clusters = self._attach_floating(self._merge_fragments(split_by_label(labels, 10)))
        for indices in clusters:
            largest_count = max((len(other) for other in objects), default=0)
            if len(indices) < max(_MIN_OBJECT_POINTS, _MIN_OBJECT_FRACTION * largest_count):
                continue
            points, scale = graph.points[indices], float(graph.scales[indices].median())
            heights, extent = points @ self.ground.normal, measure_extent(points)
            thickness, width, _ = fit_plane(points)[2]
            is_wall = thickness < 0.08 * width and extent > 0.25 * graph.extent
            is_flat = heights.max() - heights.min() < max(2 * scale, 0.06 * extent)
            is_foliage = graph.smoothness[indices].mean() < _MIN_SMOOTHNESS
            if is_wall or is_flat or is_foliage or extent > _MAX_OBJECT_EXTENT * graph.extent:
                continue
            # Without a background on most sides, the border of the view cuts the cluster.
            is_inside_view = (
                self._measure_enclosure(points, self.is_background, 0, 3 * extent) > 0.55
            )
            if is_inside_view and self.find_support(points, scale) is not None:
                objects.append(indices)
        return objects

    def _merge_fragments(self, clusters: list[Tensor]) -> list[Tensor]:
        """Join the clusters that nearly touch or lie above each other, as an object's parts do."""
        if len(clusters) < 2 or self.ground is None:
            return clusters
        indices, up = torch.cat(clusters), self.ground.normal
        labels = torch.arange(len(clusters)).repeat_interleave(
            torch.tensor(list(map(len, clusters)))
        )
        points = self.graph.points[indices]
        points = points - 0.6 * (points @ up).unsqueeze(1) * up
        neighbors = find_neighbors(points, points, 48)
        is_near = (points[neighbors] - points.unsqueeze(1)).norm(dim=2) < 1.5 * self.graph.scales[
            indices
        ].unsqueeze(1).minimum(self.graph.scales[indices][neighbors])
        is_near &= labels[neighbors] != labels.unsqueeze(1)
        edges = torch.stack([labels[is_near.nonzero()[:, 0]], labels[neighbors[is_near]]])
        return [
            indices[group]
            for group in split_by_label(label_components(edges, len(clusters))[labels])
        ]

    def _is_floating(self, points: Tensor, scale: float) -> bool:
        support = self.find_support(points, scale)
        return support is None or bool(((points - support[0]) @ support[1]).min() > 3 * scale)

    def _attach_floating(self, clusters: list[Tensor]) -> list[Tensor]:
        """Join each cluster that does not reach the ground to a larger one that it nearly touches.

        That is typically the far wall of a container, which its near wall hides at the bottom.
        """
        merged: list[Tensor] = []
        boxes = torch.empty(0, 2, 3)
        for indices in clusters:
            points, scale = self.graph.points[indices], float(self.graph.scales[indices].median())
            box = torch.stack(points.aminmax(dim=0))
            limits = _MAX_ATTACHMENT_GAP * boxes.diff(dim=1).norm(dim=2)[:, 0]
            box_gaps = (boxes[:, 0] - box[1]).maximum(box[0] - boxes[:, 1]).clamp(min=0).norm(dim=1)
            touched_indices = (
                index
                for index in (box_gaps < limits).nonzero().squeeze(1).tolist()
                if compute_distances(points, self.graph.points[merged[index]]).min() < limits[index]
            )
            index = next(touched_indices, None)
            if index is not None and self._is_floating(points, scale):
                merged[index] = torch.cat([merged[index], indices])
            else:
                merged, boxes = [*merged, indices], torch.cat([boxes, box[None]])
        return merged

    def _measure_enclosure(
        self, points: Tensor, mask: Tensor, min_radius: float, max_radius: float
    ) -> float:
        """Return the fraction of the directions around ``points`` in which ``mask`` has points."""
        assert self.ground is not None
        axes = torch.cat(make_tangent_axes(self.ground.normal[None])).T
        offsets = (self.graph.points[::2][mask[::2]] - points.mean(0)) @ axes
        offsets = offsets[(offsets.norm(dim=1) > min_radius) & (offsets.norm(dim=1) < max_radius)]
        sectors = ((torch.atan2(*offsets.T) / (2 * torch.pi) + 0.5) * _SECTOR_COUNT).long()
        return int((sectors.bincount() >= 2).sum()) / _SECTOR_COUNT

    def is_surrounded(self, indices: Tensor) -> bool:
        """Return whether the ground extends well beyond a cluster, on most sides of it."""
        points = self.graph.points[indices]
        radius = max(0.6 * measure_extent(points), 0.12 * self.graph.extent)
        return self._measure_enclosure(points, self.is_ground, radius, torch.inf) >= 0.75


def remove_flying_pixels(points: Tensor) -> Tensor:
    """Return the indices of an object's ``points [N, 3]`` in its dense, large components."""
    samples = points[:: len(points) // 16_384 + 1]
    _, scales, edges = connect_neighbors(samples)
    is_dense = scales <= 2.2 * scales.median()
    labels = label_components(edges[:, is_dense[edges].all(0)], len(samples))
    is_kept = (labels.bincount() >= 0.02 * len(samples))[labels]
    is_kept = is_kept if len(samples) == len(points) else is_kept[nearest(points, samples)]
    return (
        is_kept.nonzero().squeeze(1) if is_kept.float().mean() > 0.5 else torch.arange(len(points))
    )


def label_objects(scene: Scene, pos: Tensor, min_fraction: float) -> Tensor:
    """Return each point's object ``[N]``, among those with ``min_fraction`` of all, or -1."""
    sample_labels = torch.full((len(scene.indices),), -1)
    min_count = min_fraction * len(sample_labels)
    for label, indices in enumerate(
        item for item in scene.list_objects() if len(item) >= min_count
    ):
        sample_labels[indices] = label
    if len(pos) == len(sample_labels):
        return sample_labels
    if sample_labels.max() < 0:
        return torch.full((len(pos),), -1)
    return torch.cat(
        [
            sample_labels[nearest(scene.to_local(chunk), scene.graph.points)]
            for chunk in pos.split(2**20)
        ]
    )
