"""E57, through the optional pye57. The scans of a file are merged, each in its pose."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.io.cloud import Cloud, check_point_limit
from lndm_pyg.io.fields import COLORS

_FIELD_NAMES = dict(zip(("colorRed", "colorGreen", "colorBlue"), COLORS, strict=True))
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")


def _read_columns(file: Any, header: Any) -> dict[str, np.ndarray]:
    """Read every field as float64, since pye57's own readers wrap 16-bit colors around."""
    from pye57 import libe57

    columns = {name: np.empty(header.point_count) for name in header.point_fields}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(
            libe57.SourceDestBuffer(file.image_file, name, values, len(values), True, True)
        )
    with closing(header.points.reader(buffers)) as reader:
        reader.read()
    return columns


def _pop_positions(columns: dict[str, np.ndarray], header: Any) -> np.ndarray:
    """Remove the coordinates from ``columns``, and return them ``[N, 3]``, with NaN if invalid."""
    if _CARTESIAN[0] in columns:
        pos = np.stack([columns.pop(name) for name in _CARTESIAN], 1)
        state = "cartesianInvalidState"
    else:
        distance, azimuth, elevation = (columns.pop(name) for name in _SPHERICAL)
        directions = (
            np.cos(elevation) * np.cos(azimuth),
            np.cos(elevation) * np.sin(azimuth),
            np.sin(elevation),
        )
        pos, state = distance[:, None] * np.stack(directions, 1), "sphericalInvalidState"
    pos[columns.pop(state, np.zeros(len(pos))) != 0] = np.nan
    return pos @ header.rotation_matrix.T + header.translation if header.has_pose() else pos


def read_e57(path: Path) -> Cloud:
    try:
        import pye57
    except ImportError as error:
        raise InputError('reading E57 requires pye57: pip install "lndm-pyg[e57]"') from error
    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        check_point_limit(sum(header.point_count for header in headers))
        if not (headers := [header for header in headers if header.point_count]):
            raise InputError("contains no points")
        scans = [_read_columns(file, header) for header in headers]
        positions = list(map(_pop_positions, scans, headers))
        # Exports of merged clouds have no pose, or the identity.
        sensor = (
            headers[0].translation if len(headers) == 1 and headers[0].has_pose() else np.zeros(3)
        )
    fields = {}
    for name in dict.fromkeys(name for scan in scans for name in scan):
        parts = (
            scan.get(name, np.zeros(len(pos))) for scan, pos in zip(scans, positions, strict=True)
        )
        values = np.concatenate(list(parts))
        if name in _FIELD_NAMES and (values == values.round()).all():
            values = values.astype(np.uint16)
        fields[_FIELD_NAMES.get(name, name)] = values
    if len(scans) > 1:
        fields["scan_index"] = np.arange(len(scans), dtype=np.int32).repeat(
            list(map(len, positions))
        )
    return Cloud(
        np.concatenate(positions), fields, up="z", sensor_position=sensor if sensor.any() else None
    )
