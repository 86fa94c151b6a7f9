"""The two ends of the pipeline in memory: from a user's container to scans, and back."""

import copy
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from lndm_pyg.completion.appending import (
    append_generated_points,
    concat_points,
    concat_results,
    to_finite_points,
)
from lndm_pyg.errors import InputError, prefix_errors
from lndm_pyg.geometry import Direction, find_padding, parse_vector
from lndm_pyg.ops import batch_to_ptr, get_cloud_sizes, nearest, ptr_to_batch
from lndm_pyg.transforms import LABEL_KEYS, get_point_keys, select_points, set_up

_COLOR_KEYS = ("color", "colors", "rgb")
_HINT_ROW_COUNTS = {"up": 1, "sensor_position": 1, "box_corners": 8}


class Container(NamedTuple):
    scans: list[Data]  # With validated CPU points, without padding.
    is_batch: bool
    pack: Callable[[Sequence[Data]], Any]  # Appends each scan's generated points to the input.
    clouds: Sequence[Any] = ()  # The input of each scan.

    def pack_meshes(self, meshes: Sequence[Data]) -> Any:
        """Give ``meshes`` the precision, the device and the colors of their inputs."""
        for mesh, cloud in zip(meshes, self.clouds, strict=True):
            pos = cloud.pos if isinstance(cloud, Data) else cloud
            keys = set(_COLOR_KEYS).intersection(
                get_point_keys(cloud) if isinstance(cloud, Data) else ()
            )
            points = to_finite_points(pos).detach()
            for key in keys:
                mesh[key] = torch.as_tensor(cloud[key]).cpu()[nearest(mesh.pos, points)]
            mesh.pos = mesh.pos.to(points.dtype)
            mesh.to(pos.device if isinstance(pos, Tensor) else "cpu")
        return list(meshes) if self.is_batch else meshes[0]


def add_hints(scan: Data, up: Direction | None, sensor_position: Any) -> Data:
    """Set the hints that are not ``None`` on ``scan``."""
    if up is not None:
        set_up(scan, up)
    if sensor_position is not None:
        scan.sensor_position = torch.from_numpy(
            parse_vector(sensor_position, "sensor_position")[None]
        )
    return scan


def unpack_container(points: Any) -> Container:
    """Extract the scans of an array, a tensor, a ``Data``, a ``Batch`` or a list."""
    if isinstance(points, Batch):
        return _unpack_batch(points)
    if isinstance(points, Data) and points.batch is not None:
        return _unpack_flat_batch(points)
    if getattr(points, "ndim", None) == 3:
        return _unpack_list(list(points))._replace(pack=partial(_pack_dense, points))
    if isinstance(points, list | tuple) and all(map(_is_cloud, points)):
        return _unpack_list(points)
    with prefix_errors("the cloud"):
        return _unpack_cloud(points)


def _is_cloud(item: Any) -> bool:
    return isinstance(item, Data) or np.ndim(item) == 2


def _unpack_cloud(cloud: Any) -> Container:
    scan = Data(pos=to_finite_points(cloud.pos if isinstance(cloud, Data) else cloud))
    if isinstance(cloud, Data):
        # A user's network may read any field. Labels and indices would not survive the selection.
        for key, value in cloud:
            if (
                key not in ("pos", "batch", "ptr", "num_nodes", "face", *LABEL_KEYS)
                and not key.startswith("edge")
                and (isinstance(value, Tensor | int | float) or key == "up")
            ):
                scan[key] = value.cpu() if isinstance(value, Tensor) else value
        add_hints(scan, None, cloud.get("sensor_position"))
    is_padding = find_padding(scan.pos.detach().numpy())
    if is_padding is not None:
        warnings.warn(f"{is_padding.sum()} rows of (0, 0, 0) were treated as padding", stacklevel=4)
        select_points(scan, ~is_padding)

    def pack(parts: Sequence[Data]) -> Any:
        if not isinstance(cloud, Data):
            points = cloud if isinstance(cloud, Tensor) else np.asarray(cloud)
            return concat_points(
                points if is_padding is None else points[~is_padding], parts[0].pos
            )
        data = copy.copy(cloud)
        if is_padding is not None and "edge_index" not in data and "face" not in data:
            select_points(data, ~is_padding)
        else:
            _restore_padding(parts[0], is_padding)
        return append_generated_points(data, parts[0])

    return Container([scan], False, pack, [cloud])


def _restore_padding(generated: Data, is_padding: np.ndarray | None) -> None:
    """Extend ``input_instance_id`` to the rows of padding, which belong to no object."""
    ids = generated.get("input_instance_id")
    if is_padding is not None and ids is not None and len(ids) < len(is_padding):
        generated.input_instance_id = torch.full((len(is_padding),), -1).masked_scatter(
            torch.from_numpy(~is_padding), ids
        )


def _align_results(parts: Sequence[Data], scans: Sequence[Data]) -> Sequence[Data]:
    """Give ``parts`` the same keys, since a batch may mix objects, scenes and empty scenes."""
    if any("input_instance_id" in part for part in parts):
        templates = {key: value[:0] for part in parts for key, value in part}
        for part, scan in zip(parts, scans, strict=True):
            if "input_instance_id" not in part:
                part.input_instance_id, part.instance_id = (
                    torch.zeros(len(data.pos), dtype=torch.long) for data in (scan, part)
                )
            part.update({key: value for key, value in templates.items() if key not in part})
    return parts


def _unpack_list(clouds: Sequence[Any]) -> Container:
    containers = []
    for index, cloud in enumerate(clouds):
        with prefix_errors(f"cloud {index}"):
            containers.append(_unpack_cloud(cloud))
    return Container(
        [container.scans[0] for container in containers],
        True,
        lambda parts: [item.pack([part]) for item, part in zip(containers, parts, strict=True)],
        clouds,
    )


def _pack_dense(clouds: Any, parts: Sequence[Data]) -> Any:
    """The clouds of ``[B, N, 3]`` must keep one size, so padding stays and short results repeat."""
    count = max((len(part.pos) for part in parts), default=0)
    rows = []
    for cloud, part in zip(clouds, parts, strict=True):
        pos = part.pos if len(part.pos) else to_finite_points(cloud).double()
        rows.append(pos[torch.arange(count) % len(pos)])
    return concat_points(clouds, torch.stack(rows) if rows else torch.empty(0, 0, 3))


def _unpack_flat_batch(data: Data) -> Container:
    """Unpack a ``Data`` whose clouds are given by its ``batch`` vector."""
    sizes = get_cloud_sizes(batch_to_ptr(data.batch, len(data.pos), None, "batch"))
    point_keys, ends = set(get_point_keys(data)) - {"batch"}, np.cumsum(sizes)
    clouds = [
        Data(**{key: data[key][end - size : end] for key in point_keys})
        for size, end in zip(sizes, ends, strict=True)
    ]
    for key, row_count in _HINT_ROW_COUNTS.items():
        if key in data:
            for cloud, value in zip(
                clouds, _split_hint(data[key], key, row_count, len(clouds)), strict=True
            ):
                cloud[key] = value
    return _unpack_list(clouds)._replace(pack=partial(_pack_flat_batch, data, clouds))


def _split_hint(value: Any, key: str, row_count: int, cloud_count: int) -> Sequence[Any]:
    """Return a hint per cloud, from one for all clouds or one for each."""
    if isinstance(value, str):
        return [value] * cloud_count
    if isinstance(value, list) and len(value) == cloud_count and isinstance(value[0], str):
        return value
    values = torch.as_tensor(value)
    if values.numel() not in (3 * row_count, 3 * row_count * cloud_count):
        raise InputError(
            f"{key} must have {row_count} x 3 values, once or for each of {cloud_count} clouds, "
            f"not the shape {list(values.shape)}"
        )
    return values.reshape(-1, row_count, 3).expand(cloud_count, -1, -1).unbind()


def _pack_flat_batch(data: Data, clouds: Sequence[Data], parts: Sequence[Data]) -> Data:
    sizes = torch.tensor([0] + [len(part.pos) for part in parts])
    parts = _align_results(parts, clouds)
    for index, (part, cloud) in enumerate(zip(parts, clouds, strict=True)):
        _restore_padding(part, find_padding(to_finite_points(cloud.pos).detach().numpy()))
        if "instance_id" in data and "instance_id" in part:  # Unique, to look up the caller's ids.
            part.instance_id, part.input_instance_id = (
                ids + (index << 32) for ids in (part.instance_id, part.input_instance_id)
            )
    generated = copy.copy(concat_results(parts))
    generated.batch = ptr_to_batch(sizes.cumsum(0), int(sizes.sum()), torch.device("cpu"))
    result = append_generated_points(copy.copy(data), generated)
    if "ptr" in result:
        result.ptr = result.ptr + sizes.cumsum(0).to(result.ptr)
    return select_points(result, result.batch.argsort(stable=True).numpy(force=True))


def _unpack_batch(batch: Batch) -> Container:
    clouds = batch.to_data_list()
    # PyG separates only the attributes that it collated, so handle those set later here.
    keys = set(batch.keys()) - {"batch", "ptr"}
    followed_keys = [key for key in keys if f"{key}_batch" in keys]
    late_keys = (
        keys
        - set(clouds[0].keys())
        - {f"{key}_{name}" for key in followed_keys for name in ("batch", "ptr")}
    )
    point_keys = late_keys.intersection(get_point_keys(batch))
    for cloud, start, end in zip(
        clouds, batch.ptr[:-1].tolist(), batch.ptr[1:].tolist(), strict=True
    ):
        for key in point_keys:
            cloud[key] = batch[key][start:end]
    container = _unpack_list(clouds)

    def pack(parts: Sequence[Data]) -> Batch:
        result = Batch.from_data_list(
            container.pack(_align_results(parts, container.scans)), follow_batch=followed_keys
        )
        for key in late_keys - point_keys:
            result[key] = batch[key]
        return result

    return container._replace(pack=pack)
