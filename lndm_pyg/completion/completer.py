"""The one pipeline: segment, normalize, predict, select the missing points, denormalize."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data
from tqdm import tqdm

from lndm_pyg.completion.appending import concat_meshes, concat_results
from lndm_pyg.completion.containers import (
    Container,
    add_hints,
    unpack_container,
)
from lndm_pyg.completion.postprocessing import finish_object
from lndm_pyg.completion.segmentation import Mode, check_mode, segment_scan
from lndm_pyg.completion.unit_space import Segment
from lndm_pyg.errors import InputError, prefix_errors
from lndm_pyg.geometry import Box, Direction
from lndm_pyg.models import STARTER_PATH, Predictor, compute_weights_checksum, load_weights
from lndm_pyg.ops import resolve_device

MAX_GENERATED_POINTS = 10_000_000
BATCH_SIZE = 8
Weights = str | Path | Predictor | torch.nn.Module | None


class PreparedScan(NamedTuple):
    segments: list[Segment]
    instance_ids: Tensor | None  # [N] for a scene.

    def check_has_mesh(self) -> None:
        if not self.segments:
            raise InputError("has no objects, so there is no mesh")


class Completer:
    """A loaded model, to be called on any number of scans.

    Args:
        weights: A weights file, a run directory, a loaded model or a module. Default: the shipped
            weights.
        device: Where the network runs. The default is a GPU if there is one. A loaded model on
            another device is copied.
    """

    def __init__(self, weights: Weights = None, device: str | torch.device | None = None) -> None:
        device = resolve_device(device)
        if isinstance(weights, torch.nn.Module):
            weights = Predictor.from_network(weights)
        self.source = None if isinstance(weights, Predictor) else str(weights or "starter")
        if not isinstance(weights, Predictor):
            weights = load_weights(weights or STARTER_PATH)
        self.predictor = weights.to(device)

    def prepare(
        self,
        scan: Data,
        aligned: bool = False,
        boxes: Sequence[Box] | None = None,
        mode: Mode = "auto",
    ) -> PreparedScan:
        """Segment and normalize an unpadded ``scan`` on the CPU, for :meth:`generate`."""
        check_mode(mode)
        if aligned and mode == "scene":
            raise InputError("an aligned scan is one object, but the mode is 'scene'")
        objects, instance_ids = segment_scan(
            scan, "object" if aligned and boxes is None else mode, boxes
        )
        normalize = self.predictor.normalizer.normalize_input
        return PreparedScan(
            [Segment(item, normalize(item.scan, aligned)) for item in objects], instance_ids
        )

    def _iterate_objects(
        self, segments: list[Segment], num_points: int | None, with_mesh: bool
    ) -> Iterator[tuple[Data, Data | None]]:
        batch_size = min(BATCH_SIZE, MAX_GENERATED_POINTS // (num_points or 1))
        for start in range(0, len(segments), batch_size):
            batch = segments[start : start + batch_size]
            prediction = self.predictor.predict(
                [item.network_input.data for item in batch], num_points
            )
            for index, segment in enumerate(batch):
                yield finish_object(prediction.select(index), segment, num_points, with_mesh)

    def generate(
        self, scans: Sequence[PreparedScan], num_points: int | None = None, with_mesh: bool = False
    ) -> list[Data]:
        """Return each scan's generated points, as float64 ``pos`` in world coordinates.

        See :func:`finish_object` for their other attributes. A scene adds ``instance_id``, and
        ``input_instance_id`` for the scan's points. ``with_mesh`` adds ``mesh``, if it has objects.
        """
        if num_points is not None and not 1 <= num_points <= MAX_GENERATED_POINTS:
            raise InputError(
                f"num_points must be from 1 to {MAX_GENERATED_POINTS:,}, not {num_points}"
            )
        segments, results = [segment for scan in scans for segment in scan.segments], []
        requires_grad = any(segment.network_input.data.pos.requires_grad for segment in segments)
        objects = self._iterate_objects(segments, num_points, with_mesh)
        if len(segments) > BATCH_SIZE or with_mesh:
            objects = iter(
                tqdm(
                    objects,
                    "completing",
                    len(segments),
                    leave=False,
                    unit="object",
                    delay=1,
                    disable=None,
                )
            )
        with torch.set_grad_enabled(requires_grad):
            outputs = iter(list(objects))
            for scan in scans:
                parts = [next(outputs) for _ in scan.segments]
                results.append(concat_results([points for points, _ in parts]))
                if scan.instance_ids is not None:
                    results[-1].input_instance_id = scan.instance_ids
                if meshes := [mesh for _, mesh in parts if mesh is not None]:
                    results[-1].mesh = concat_meshes(meshes)
        return results

    def _complete(
        self,
        points: Any,
        up: Direction | None,
        aligned: bool,
        num_points: int | None,
        boxes: Sequence[Box] | None,
        sensor_position: Any,
        mode: Mode,
        with_mesh: bool,
    ) -> tuple[Container, list[Data]]:
        if isinstance(up, torch.Tensor) and up.numel() != 3:
            raise InputError(
                "the second argument is up; pass a batch as Data(pos=pos, batch=batch)"
            )
        container, prepared = unpack_container(points), []
        if container.is_batch and boxes is not None:
            raise InputError(
                "boxes requires a single point cloud, but points is a batch of "
                f"{len(container.scans)}"
            )
        for index, scan in enumerate(container.scans):
            with prefix_errors(f"cloud {index}" if container.is_batch else "the cloud"):
                prepared.append(
                    self.prepare(add_hints(scan, up, sensor_position), aligned, boxes, mode)
                )
                if with_mesh:
                    prepared[-1].check_has_mesh()
        return container, self.generate(prepared, num_points, with_mesh)

    def __call__(
        self,
        points: Any,
        up: Direction | None = None,
        aligned: bool = False,
        num_points: int | None = None,
        boxes: Sequence[Box] | None = None,
        sensor_position: Any = None,
        mode: Mode = "auto",
    ) -> Any:
        """Complete one scan or several. See :func:`complete` for the arguments."""
        container, results = self._complete(
            points, up, aligned, num_points, boxes, sensor_position, mode, False
        )
        return container.pack(results)

    def complete_mesh(
        self,
        points: Any,
        up: Direction | None = None,
        aligned: bool = False,
        num_points: int | None = None,
        boxes: Sequence[Box] | None = None,
        sensor_position: Any = None,
        mode: Mode = "auto",
    ) -> Any:
        """See :func:`complete_mesh`."""
        container, results = self._complete(
            points, up, aligned, num_points, boxes, sensor_position, mode, True
        )
        return container.pack_meshes([result.mesh for result in results])

    def __repr__(self) -> str:
        """Identify the weights, since PyG compares this string to validate a ``pre_transform``."""
        checksum = compute_weights_checksum(self.predictor.network.state_dict())
        return f"{type(self).__name__}(weights={self.source!r}, crc32={checksum:08x})"


def complete(
    points: Any,
    weights: Weights = None,
    up: Direction | None = None,
    aligned: bool = False,
    num_points: int | None = None,
    boxes: Sequence[Box] | None = None,
    sensor_position: Any = None,
    device: str | torch.device | None = None,
    mode: Mode = "auto",
) -> Any:
    """Complete a scan. To load the weights only once, use a :class:`Completer`.

    Args:
        points: An array or tensor ``[N, 3]`` or ``[B, N, 3]``, a ``Data``, a ``Batch``, or a list.
        weights: A weights file or a run directory. Default: the shipped weights.
        up: A signed axis such as ``"-y"``, or a vector. The default is the ``up`` of a ``Data``,
            and otherwise unknown. Weights that require it then assume z.
        aligned: The scan is already in the training set's frame, as a benchmark's files are.
        num_points: The exact number of points to generate, per object in a scene.
        boxes: ``points`` is a scene. Complete the object in each box.
        sensor_position: The position ``[3]`` from which a single-view scan was taken.
        device: Where the network runs. The default is a GPU if there is one.
        mode: ``"object"``, ``"scene"``, or ``"auto"`` to tell from the points. With ``"scene"``,
            the ``instance_id`` of a ``Data`` gives the objects, if it has one.

    Returns:
        The same container type, in the same coordinates: the input points, then the generated
        ones. A ``Data`` marks those in ``generated``, and gets ``confidence`` and ``normal`` if
        the weights predict them. From a scene it gets ``instance_id``, which is -1 outside all
        objects. Its other per-point attributes are zero for generated points.
    """
    return Completer(weights, device)(points, up, aligned, num_points, boxes, sensor_position, mode)


def complete_mesh(
    points: Any,
    weights: Weights = None,
    up: Direction | None = None,
    aligned: bool = False,
    num_points: int | None = None,
    boxes: Sequence[Box] | None = None,
    sensor_position: Any = None,
    device: str | torch.device | None = None,
    mode: Mode = "auto",
) -> Any:
    """Complete a scan to a watertight, outward-facing mesh. The arguments are :func:`complete`'s.

    Returns:
        A ``Data`` with ``pos [V, 3]`` and ``face [3, F]``, or a list of them for several scans. The
        ``color`` or ``rgb`` of a ``Data`` is carried to the vertices. A scene gives a closed
        component per object, and ``instance_id``.
    """
    completer = Completer(weights, device)
    return completer.complete_mesh(points, up, aligned, num_points, boxes, sensor_position, mode)
