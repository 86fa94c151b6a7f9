"""LAS and LAZ, through laspy."""

import copy
import re
import struct
from pathlib import Path

import laspy
import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.io.cloud import Cloud, check_point_count, check_point_limit, split_components
from lndm_pyg.io.coordinates import DEGREES_MESSAGE
from lndm_pyg.io.fields import COLORS, GENERATED_FIELD, Columns, convert_colors, get_numeric_columns

_CHUNK_SIZE = 200_000  # Four of LAZ's own chunks, so that it can use several threads.
_MAX_INT32 = 2**31 - 1
_MAX_RECORDS, _VLR_HEADER_BYTES, _WKT_RECORD_ID = 10_000, 54, 2112
_MODEL_TYPE_KEY, _GEOGRAPHIC_MODEL_TYPE = 1024, 2  # From GeoTIFF.
_SINGLE_RETURN = {"return_number": 1, "number_of_returns": 1}


def _check_record_counts(path: Path) -> None:
    """Bound the numbers of VLRs and EVLRs by the file size, since laspy loops over them."""
    with path.open("rb") as file:
        header = file.read(247).ljust(247, b"\0")
    vlr_count, evlr_count = (struct.unpack_from("<I", header, offset)[0] for offset in (100, 243))
    record_count = vlr_count + evlr_count * (header[25] >= 4)
    if header.startswith(b"LASF") and record_count > min(
        path.stat().st_size // _VLR_HEADER_BYTES, _MAX_RECORDS
    ):
        raise InputError(f"has a corrupt header: it declares {record_count:,} metadata records")


def _check_reference_system(header: laspy.LasHeader) -> bool:
    """Reject a geographic reference system, and return whether there is any."""
    records = [
        record
        for record in (*header.vlrs, *(header.evlrs or ()))
        if record.user_id == "LASF_Projection"
    ]
    for record in records:
        wkt = getattr(record, "string", "") if record.record_id == _WKT_RECORD_ID else ""
        keys = {key.id: key.value_offset for key in getattr(record, "geo_keys", ())}
        is_geographic_wkt = re.search(r"GEOGC(R?)S\b", wkt) and not re.search(r"PROJC(R?)S\b", wkt)
        if is_geographic_wkt or keys.get(_MODEL_TYPE_KEY) == _GEOGRAPHIC_MODEL_TYPE:
            raise InputError(f"its reference system is in degrees: it {DEGREES_MESSAGE}")
    return bool(records)


def read_las(path: Path) -> Cloud:
    _check_record_counts(path)
    with laspy.open(path) as file:
        header, count = file.header, file.header.point_count
        check_point_limit(count)
        has_reference_system = _check_reference_system(header)
        if not header.are_points_compressed:
            check_point_count(
                (path.stat().st_size - header.offset_to_point_data) // header.point_format.size,
                count,
            )
        # In chunks, since a compressed file's count cannot be checked before it is read.
        positions, parts = [], []
        for chunk in file.chunk_iterator(_CHUNK_SIZE):
            positions.append(np.stack([np.asarray(chunk[axis]) for axis in "xyz"], axis=1))
            parts.append(
                {
                    name: np.array(chunk[name])
                    for name in list(header.point_format.dimension_names)[3:]
                }
            )
    pos = np.concatenate([np.empty((0, 3)), *positions])
    del positions
    check_point_count(len(pos), count)
    fields: dict[str, np.ndarray] = {}
    for name in list(parts[0]) if parts else ():
        fields |= split_components(name, np.concatenate([part.pop(name) for part in parts]))
    return Cloud(
        pos,
        fields,
        up="z",
        header=header,
        header_contents=("the reference system",) * has_reference_system,
    )


def _fits_dimension(values: np.ndarray, dimension: laspy.DimensionInfo) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return True
    is_integer = values.dtype.kind in "iu" or np.array_equal(values, values.round())
    return bool(is_integer and dimension.min <= values.min() and values.max() <= dimension.max)


def _set_return_fields(columns: Columns, count: int) -> None:
    """Make generated points synthetic single returns, as are points without return numbers."""
    is_generated = columns.get(GENERATED_FIELD, np.zeros(count, bool)) != 0
    for name, value in (_SINGLE_RETURN | {"synthetic": 1, "withheld": 0, "key_point": 0}).items():
        if name in columns or value:
            default = np.uint8(_SINGLE_RETURN.get(name, 0))
            columns[name] = np.where(is_generated, np.uint8(value), columns.get(name, default))


def _make_header_and_columns(cloud: Cloud) -> tuple[laspy.LasHeader, dict[str, np.ndarray]]:
    """Copy or create a header with a dimension for every field, and return the values of each."""
    if isinstance(cloud.header, laspy.LasHeader):
        header, columns = copy.deepcopy(cloud.header), dict(cloud.fields)
        # A cloud-optimized file's index would not describe the new file.
        for records in (header.vlrs, header.evlrs or []):
            records[:] = [record for record in records if record.user_id != "copc"]
        for dimension in header.point_format.extra_dimensions:
            parts = [f"{dimension.name}_{index}" for index in range(dimension.num_elements)]
            if dimension.name not in columns and all(part in columns for part in parts):
                columns[dimension.name] = np.stack([columns.pop(part) for part in parts], axis=1)
    else:
        columns = convert_colors(dict(list(get_numeric_columns(cloud).items())[3:]), np.uint16)
        header = laspy.LasHeader(
            version="1.4", point_format=7 if columns.keys() >= {*COLORS} else 6
        )
        header.global_encoding.wkt = True  # The standard requires it with these point formats.
        header.scales = np.full(3, np.inf)
        standard = {dimension.name: dimension for dimension in header.point_format.dimensions}
        for name in [name for name in columns if name in standard]:
            if _fits_dimension(columns[name], standard[name]):
                columns[name] = columns[name].astype(standard[name].dtype or np.uint8)
            else:
                columns[f"{name}_2"] = columns.pop(name)
    _set_return_fields(columns, len(cloud.pos))
    present = set(header.point_format.dimension_names)
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, values.dtype)
            for name, values in columns.items()
            if name not in present
        ]
    )
    return header, columns


def _choose_grid(header: laspy.LasHeader, pos: np.ndarray) -> None:
    """Keep the header's grid if it resolves the points, else refine it by powers of ten."""
    starts = range(0, len(pos), 16_384)  # Each block's axes are made contiguous in the cache.
    blocks = (np.ascontiguousarray(pos[start : start + 16_384].T) for start in starts)
    corners = np.array([corner for block in blocks for corner in (block.min(1), block.max(1))])
    low, high = corners.min(0), corners.max(0)
    extent = max((high - low).max(), 1e-9)
    if np.isinf(header.scales).any():
        header.scales = np.full(3, 10.0 ** np.ceil(np.log10(extent / _MAX_INT32 * 1.1)))
    else:
        while header.scales.max() > 5e-4 * extent and _is_off_grid(pos, header):
            header.scales = np.where(
                header.scales > 5e-4 * extent, header.scales / 10, header.scales
            )
    if (np.maximum(high - header.offsets, header.offsets - low) / header.scales > _MAX_INT32).any():
        header.offsets = (
            header.offsets + ((low + high) / 2 - header.offsets) // header.scales * header.scales
        )
    if ((high - low) / header.scales > 2 * _MAX_INT32 - 2).any():
        raise InputError("exceeds the range of its LAS scale; write PLY instead")


def _is_off_grid(pos: np.ndarray, header: laspy.LasHeader) -> bool:
    for start in range(0, len(pos), _CHUNK_SIZE):
        steps = (pos[start : start + _CHUNK_SIZE] - header.offsets) / header.scales
        if np.abs(steps - steps.round()).max() > 1e-3:
            return True
    return False


def _write_points(path: Path, cloud: Cloud, compress: bool) -> bool:
    """Returns whether ``cloud.header`` was used."""
    header, columns = _make_header_and_columns(cloud)
    _choose_grid(header, cloud.pos)
    with laspy.open(path, "w", header=header, do_compress=compress) as file:
        for start in range(0, len(cloud.pos), _CHUNK_SIZE):
            rows = slice(start, start + _CHUNK_SIZE)
            chunk = laspy.ScaleAwarePointRecord.zeros(len(cloud.pos[rows]), header=header)
            for index, axis in enumerate("XYZ"):
                chunk[axis] = (
                    (cloud.pos[rows, index] - header.offsets[index]) / header.scales[index]
                ).round()
            for name, values in columns.items():
                chunk[name] = values[rows]
            file.write_points(chunk)
        if header.evlrs:
            file.write_evlrs(header.evlrs)
    return isinstance(cloud.header, laspy.LasHeader)


def write_las(path: Path, cloud: Cloud) -> bool:
    return _write_points(path, cloud, compress=False)


def write_laz(path: Path, cloud: Cloud) -> bool:
    return _write_points(path, cloud, compress=True)
