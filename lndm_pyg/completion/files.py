"""The two ends of the pipeline for files: read, and merge and write."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from lndm_pyg.completion.completer import BATCH_SIZE, Completer, PreparedScan
from lndm_pyg.completion.containers import add_hints
from lndm_pyg.completion.merging import make_mesh_cloud, merge_clouds
from lndm_pyg.completion.segmentation import Mode
from lndm_pyg.completion.viewing import show_result
from lndm_pyg.errors import InputError, prefix_errors
from lndm_pyg.geometry import Box, Direction, format_direction, sample_surface
from lndm_pyg.io import (
    INSTANCE_FIELD,
    Cloud,
    DepthOptions,
    check_mesh_path,
    get_file_format,
    read_cloud,
    read_depth_image,
    write_cloud,
    write_mesh,
)

_MAX_BATCH_POINTS = 2_000_000  # A batch ends early at this many input points.
_MESH_SAMPLE_POINTS = 16_384


@dataclass(frozen=True)
class FileOptions:
    """See ``lndm complete --help``."""

    up: Direction | None = None
    aligned: bool = False
    num_points: int | None = None
    only_new: bool = False
    boxes: Sequence[Box] | None = None
    picture: Path | None = None
    sensor_position: Any = None
    xyz_columns: str | None = None
    mode: Mode = "auto"
    mesh_output: Path | None = None
    depth: DepthOptions | None = None


class FileResult(NamedTuple):
    source: Path
    message: str  # One line: what was written, or the error.
    failed: bool = False


class _LoadedScan(NamedTuple):
    source: Path
    target: Path
    cloud: Cloud
    up: Direction | None
    prepared: PreparedScan
    status_details: list[str]


def get_surface_points(cloud: Cloud) -> np.ndarray:
    """Return a cloud's points, or samples of a mesh's surface."""
    if (triangles := cloud.get_triangles()) is None:
        return cloud.pos
    return sample_surface(triangles, _MESH_SAMPLE_POINTS, np.random.default_rng(0))


def _load_scan(
    completer: Completer, source: Path, target: Path, options: FileOptions
) -> _LoadedScan:
    depth, mode = options.depth, options.mode
    padded = (
        read_cloud(source, options.xyz_columns)
        if depth is None
        else read_depth_image(source, *depth)
    )
    with prefix_errors(source):
        cloud = padded.drop_padding()
        scan = Data(pos=torch.from_numpy(get_surface_points(cloud)))
        if depth is not None and depth.mask is not None:
            if mode == "object":
                raise InputError("--mask describes a scene, but the mode is 'object'")
            mode = "scene"
        if mode == "scene" and INSTANCE_FIELD in cloud.fields and cloud.faces is None:
            scan.instance_id = torch.from_numpy(cloud.fields[INSTANCE_FIELD].astype(np.int64))
        sensor_position = (
            cloud.sensor_position if options.sensor_position is None else options.sensor_position
        )
        add_hints(scan, options.up, sensor_position)
        scan.rough_up = cloud.up
        prepared = completer.prepare(scan, options.aligned, options.boxes, mode)
        if options.mesh_output is not None:
            prepared.check_has_mesh()
    up = completer.predictor.normalizer.resolve_up(options.up, options.aligned, cloud.up)
    details = [f"up axis {'unknown' if up is None else format_direction(up)}"]
    if options.boxes is not None:
        details = [f"{len(prepared.segments)} of {len(options.boxes)} boxes had enough points"]
    elif prepared.instance_ids is not None:
        details = [f"a scene of {len(prepared.segments)} objects"]
    if cloud.skipped:
        details.append(f"{cloud.skipped:,} rows without finite coordinates dropped")
    if padding_count := len(padded.pos) - len(cloud.pos):
        details.append(f"{padding_count:,} rows of (0, 0, 0) dropped as padding")
    details.append(f"on {completer.predictor.device}")
    return _LoadedScan(source, target, cloud, up, prepared, details)


def _write_result(scan: _LoadedScan, generated: Data, options: FileOptions) -> FileResult:
    input_count, segments = len(scan.cloud.pos), scan.prepared.segments
    view = segments[0].source.surroundings._replace(ray_ends=None) if segments else None
    segments.clear()  # They hold views of cloud.pos, which merge_clouds reallocates.
    try:
        if options.mesh_output is not None:
            write_mesh(options.mesh_output, make_mesh_cloud(scan.cloud, generated.mesh))
            scan.status_details.append(
                f"{generated.mesh.face.size(1):,} faces in {options.mesh_output}"
            )
        if options.only_new and len(generated.pos) == 0:
            message = f"{scan.source}: no points were generated, so {scan.target} was not written"
            return FileResult(scan.source, message)
        adds_fields = get_file_format(scan.target, writing=True).has_named_fields
        write_cloud(scan.target, merge_clouds(scan.cloud, generated, options.only_new, adds_fields))
    except InputError as error:
        return FileResult(scan.source, str(error), failed=True)
    if options.picture is not None:
        titles, up = (scan.source.name, scan.target.name), scan.cloud.up or "z"
        input_points = scan.cloud.pos[:input_count]
        show_result(
            options.picture,
            titles,
            input_points,
            generated,
            up if scan.up is None else scan.up,
            view,
        )
    counts = (
        f"{0 if options.only_new else input_count:,} measured and {len(generated.pos):,} new points"
    )
    return FileResult(scan.source, f"{scan.target}: {', '.join([counts, *scan.status_details])}")


def _complete_batch(
    completer: Completer, scans: list[_LoadedScan], options: FileOptions
) -> Iterator[FileResult]:
    with torch.inference_mode():  # Less overhead per operator than no_grad.
        results = completer.generate(
            [scan.prepared for scan in scans], options.num_points, options.mesh_output is not None
        )
    for scan, generated in zip(scans, results, strict=True):
        yield _write_result(scan, generated, options)


def complete_files(
    completer: Completer, pairs: Sequence[tuple[Path, Path]], options: FileOptions
) -> Iterator[FileResult]:
    """Complete the files from :func:`plan_outputs` in batches. A failure affects only its file."""
    mask = options.depth and options.depth.mask
    if len(pairs) > 1 and (
        options.boxes is not None or options.picture or options.mesh_output or mask
    ):
        raise InputError(
            "--boxes, --mask, --mesh-output and --picture require a single scan, but there are "
            f"{len(pairs)}"
        )
    if options.mesh_output is not None:
        check_mesh_path(options.mesh_output)
    add_hints(Data(), options.up, options.sensor_position)  # Validates them once.
    if options.picture is not None:
        from lndm_pyg.viz import check_picture_path

        check_picture_path(options.picture)
    pending: list[_LoadedScan] = []
    for source, target in pairs:
        try:
            pending.append(_load_scan(completer, source, target, options))
        except InputError as error:
            yield FileResult(source, str(error), failed=True)
        if (
            len(pending) == BATCH_SIZE
            or sum(len(scan.cloud.pos) for scan in pending) > _MAX_BATCH_POINTS
        ):
            yield from _complete_batch(completer, pending, options)
            pending = []
    yield from _complete_batch(completer, pending, options)
