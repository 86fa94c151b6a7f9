"""Split a scan into the objects that are completed separately."""

import copy
import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg.completion.scene_detection import is_scene, is_terrain
from lndm_pyg.completion.scenes import Scene, label_objects, remove_flying_pixels
from lndm_pyg.completion.surroundings import Surroundings
from lndm_pyg.errors import InputError
from lndm_pyg.geometry import Box, compute_spacing, parse_direction, split_by_label
from lndm_pyg.transforms import select_points, set_up

Mode = Literal["auto", "object", "scene"]
MIN_INPUT_POINTS = 6
_MAX_OBJECTS = 10_000
_MIN_TERRAIN_OBJECT_FRACTION = 0.01  # Of the points. Smaller clusters are rocks and shrubs.


class ScanObject(NamedTuple):
    scan: Data  # Its points and hints, in world coordinates.
    surroundings: Surroundings
    instance_id: int | None = None


class Segmentation(NamedTuple):
    objects: list[ScanObject]
    instance_ids: Tensor | None = None  # [N] for a scene, with -1 outside all objects.


def check_mode(mode: Mode) -> None:
    if mode not in get_args(Mode):
        raise InputError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}")


def _has_extent(points: Tensor) -> bool:
    return len(points) >= MIN_INPUT_POINTS and bool((points != points[0]).any())


def _segment_by_boxes(scene: Data, boxes: Sequence[Box]) -> Segmentation:
    """Return the points in each box that has enough, with its ``box_corners`` and its ``up``."""
    points = scene.pos.detach().numpy()
    # Sorting once by the longest axis limits each box's test to one slab of the scene.
    axis = np.ptp(points[:: len(points) // 1024 + 1], axis=0).argmax() if len(points) else 0
    order = np.argsort(points[:, axis])
    sorted_points = points.take(order, axis=0)
    coordinates = np.ascontiguousarray(sorted_points[:, axis], np.float64)
    objects, instance_ids = [], torch.full((len(points),), -1)
    surroundings = Surroundings(scene.get("sensor_position"), scene.pos)
    for box_index, box in enumerate(boxes):
        corners, margin = box.get_corners(), 1e-2 * box.size.max()
        bounds = corners[:, axis].min() - margin, corners[:, axis].max() + margin
        slab = slice(*np.searchsorted(coordinates, bounds))
        indices = np.sort(order[slab][box.contains(sorted_points[slab])])
        instance_ids[indices] = box_index
        if _has_extent(scene.pos[indices]):
            scan = select_points(copy.copy(scene), indices)
            scan.box_corners = torch.from_numpy(corners)
            objects.append(ScanObject(set_up(scan, box.axes[:, 2]), surroundings, box_index))
    return Segmentation(objects, instance_ids)


def _segment_scene(
    scan: Data, rough_up: Tensor | None, instance_ids: Tensor | None
) -> Segmentation:
    pos, sensor = scan.pos.detach(), scan.get("sensor_position")
    scene = Scene(pos, rough_up, sensor)
    if instance_ids is None:
        is_outdoors = is_terrain(scene.graph, len(pos), rough_up, sensor)
        instance_ids = label_objects(scene, pos, _MIN_TERRAIN_OBJECT_FRACTION * is_outdoors)
    members, objects = (instance_ids >= 0).nonzero().squeeze(1), []
    groups = split_by_label(instance_ids[members], MIN_INPUT_POINTS)
    if len(groups) > _MAX_OBJECTS:
        raise InputError(f"has {len(groups):,} objects, above the limit of {_MAX_OBJECTS:,}")
    for group in groups:
        points = scene.to_local(pos[members[group]])
        inliers = remove_flying_pixels(points)
        if not _has_extent(points[inliers]):
            continue
        part = select_points(copy.copy(scan), members[group][inliers].numpy())
        if support := scene.find_support(points[inliers], compute_spacing(points, 16)):
            support = scene.origin + scene.scale * support[0].double(), support[1].double()
            set_up(part, support[1].numpy())
        objects.append(
            ScanObject(
                part, Surroundings(sensor, pos, support), int(instance_ids[members[group[0]]])
            )
        )
    if not objects:
        warnings.warn(
            "the scene has no objects, only ground and walls, so no points were added; "
            "pass --mode object if it is one object",
            stacklevel=5,
        )
    return Segmentation(objects, instance_ids)


def segment_scan(scan: Data, mode: Mode, boxes: Sequence[Box] | None) -> Segmentation:
    """Find the objects of ``scan``.

    Its optional ``rough_up`` only tells the ground from the walls. In the mode "scene", its
    optional ``instance_id [N]`` gives the objects.
    """
    scan, rough_up, instance_ids = copy.copy(scan), scan.get("rough_up"), scan.get("instance_id")
    if boxes is not None:
        if mode == "object":
            raise InputError("boxes describe a scene, but the mode is 'object'")
        return _segment_by_boxes(scan, boxes)
    if len(scan.pos) < (1 if "box_corners" in scan else MIN_INPUT_POINTS):
        raise InputError(f"has {len(scan.pos)} points; at least {MIN_INPUT_POINTS} are required")
    direction = scan.get("up", rough_up)
    up = None if direction is None else torch.from_numpy(parse_direction(direction))
    sensor = scan.get("sensor_position")
    if mode == "scene" or (
        mode == "auto" and "box_corners" not in scan and is_scene(scan.pos.detach(), up, sensor)
    ):
        return _segment_scene(scan, up, instance_ids if mode == "scene" else None)
    return Segmentation([ScanObject(scan, Surroundings(sensor, scan.pos))])
