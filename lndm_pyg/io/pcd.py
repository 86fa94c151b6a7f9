"""PCD, through pypcd4."""

import io
import re
from collections import Counter
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from lndm_pyg.errors import InputError
from lndm_pyg.io.cloud import (
    Cloud,
    check_field_limit,
    check_point_count,
    check_point_limit,
    has_float32_digits,
    make_cloud_from_columns,
    round_to_declared_float32,
    write_records,
)
from lndm_pyg.io.fields import (
    COLORS,
    GENERATED_FIELD,
    Columns,
    convert_colors,
    get_numeric_columns,
    rename_normal_fields,
)

_MAX_LZF_RATIO = 100  # Three bytes expand to at most 264.
_DEFAULT_VIEWPOINT = (0, 0, 0, 1, 0, 0, 0)
_NORMAL_FIELDS = ("normal_x", "normal_y", "normal_z")
_HEADER_PATTERNS = {
    "SIZE": (r"([1248]\b ?)+", "1, 2, 4 or 8 per field"),
    "TYPE": (r"([FIU]\b ?)+", "F, I or U per field"),
    "COUNT": (r"([1-9][0-9]*\b ?)+", "a positive integer per field"),
    **dict.fromkeys(("WIDTH", "HEIGHT", "POINTS"), (r"[0-9]+", "an integer")),
    "DATA": (r"ascii|binary|binary[_s]compressed", "ascii, binary or binary_compressed"),
}


def _read_header(file: BinaryIO) -> MetaData:
    """Parse the header, with the spellings and omissions that PCL accepts and pypcd4 does not."""
    entries: dict[str, list[str]] = {}
    for line in islice(iter(lambda: file.readline(65_536), b""), 1000):
        key, *values = line.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split() or ["#"]
        entries[key.upper()] = values
        if key.upper() == "DATA":
            break
    if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "DATA") if not entries.get(key)]:
        raise InputError(f"has no PCD header: {missing[0]} is missing")
    entries.setdefault("COUNT", ["1"] * len(entries["FIELDS"]))
    if len({len(entries[key]) for key in ("FIELDS", "SIZE", "TYPE", "COUNT")}) > 1:
        raise InputError("has different numbers of FIELDS, SIZE, TYPE and COUNT values")
    names = [name for name in entries["FIELDS"] if name != "_"]  # PCL's name for padding.
    if len(set(names)) < len(names):
        raise InputError(
            f"has the field {Counter(names).most_common(1)[0][0][:60]!r} more than once"
        )
    entries["TYPE"] = [value.upper() for value in entries["TYPE"]]
    entries["DATA"] = [entries["DATA"][0].lower()]
    for key, (pattern, expected) in _HEADER_PATTERNS.items():
        if key in entries and not re.fullmatch(pattern, text := " ".join(entries[key])):
            raise InputError(f"has {key} {text[:60]!r} in its header; expected {expected}")
    for field_type, field_size in zip(entries["TYPE"], entries["SIZE"], strict=True):
        if field_type == "F" and field_size not in ("4", "8"):
            raise InputError(f"has a field of TYPE F and SIZE {field_size}; expected SIZE 4 or 8")
    check_field_limit(sum(int(count) for count in entries["COUNT"]))
    if "WIDTH" in entries:
        size = int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0])
        entries.setdefault("POINTS", [str(size)])
    keys = ("FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
    return MetaData.parse_header([" ".join([key, *entries[key]]) for key in keys if key in entries])


def _read_ascii_records(file: BinaryIO, dtype: np.dtype) -> np.ndarray:
    """Parse the coordinates as doubles, since the text may have more digits than a float."""
    types = [
        (name, "f8" if name.lower() in ("x", "y", "z") else dtype[name])
        for name in dtype.names or ()
    ]
    lines = (line for line in file if line.partition(b"#")[0].strip())
    first_line = next(lines, None)
    return (
        np.empty(0, types)
        if first_line is None
        else np.loadtxt(chain([first_line], lines), types, ndmin=1)
    )


def _read_records(path: Path) -> tuple[np.ndarray, MetaData]:
    """Read the points, and check the counts, since pypcd4 accepts a truncated file."""
    with path.open("rb") as file:
        header = _read_header(file)
        check_point_limit(header.points)
        dtype, remaining_bytes = header.build_dtype(), path.stat().st_size - file.tell()
        if header.data == Encoding.ASCII:
            records = _read_ascii_records(file, dtype)
        elif header.data == Encoding.BINARY:
            check_point_count(remaining_bytes // dtype.itemsize, header.points)
            records = np.fromfile(file, dtype, header.points)
        else:
            body = file.read()
            compressed_size, size = np.frombuffer(body[:8].ljust(8, b"\xff"), "<u4").tolist()
            if compressed_size > len(body) - 8 or size > _MAX_LZF_RATIO * compressed_size:
                raise InputError("is truncated inside its compressed data")
            if size != header.points * dtype.itemsize:
                raise InputError(f"has {size:,} bytes of data, which does not match its header")
            stream = io.BytesIO(header.compose_header().encode() + body)
            try:
                records = PointCloud.from_fileobj(io.BufferedReader(stream)).pc_data
            except (ValueError, TypeError, RuntimeError) as error:
                raise InputError("has corrupt compressed data") from error
    check_point_count(len(records), header.points)
    return records, header


def read_pcd(path: Path) -> Cloud:
    records, header = _read_records(path)
    columns: Columns = {}
    for name in records.dtype.names or ():
        if name.lower() in ("rgb", "rgba") and records.dtype[name].itemsize == 4:
            channels = np.ascontiguousarray(records[name]).view(np.uint8).reshape(-1, 4)
            columns |= dict(zip(COLORS, channels.T[2::-1], strict=True))
            if name.lower() == "rgba":
                columns["alpha"] = channels[:, 3]
        elif not name.startswith("#"):  # pypcd4's name for padding bytes.
            columns[name] = records[name]
    has_viewpoint = tuple(header.viewpoint) != _DEFAULT_VIEWPOINT
    # Writers fill in the origin by default, so it counts only for a camera's organized frame.
    is_organized = min(header.width, header.height) > 1
    sensor = np.array(header.viewpoint[:3], float)
    cloud = make_cloud_from_columns(
        columns,
        header=header,
        up="-y" if is_organized and not sensor.any() else None,  # A camera's frame.
        header_contents=("the viewpoint",) * has_viewpoint,
        sensor_position=sensor
        if np.isfinite(sensor).all() and (is_organized or sensor.any())
        else None,
    )
    sizes = {name.lower(): size for name, size in zip(header.fields, header.size, strict=True)}
    if header.data == Encoding.ASCII and sizes.get("x") == 4:
        return replace(cloud, pos=round_to_declared_float32(cloud.pos))
    return cloud


def write_pcd(path: Path, cloud: Cloud) -> bool:
    """Write binary PCD. Returns whether ``cloud.header`` was used."""
    columns, is_from_pcd = get_numeric_columns(cloud), isinstance(cloud.header, MetaData)
    columns = rename_normal_fields(
        columns if is_from_pcd else convert_colors(columns, np.uint8), _NORMAL_FIELDS
    )
    if not is_from_pcd:  # PCL's point types load only float32 normals.
        columns |= {
            name: columns[name].astype(np.float32) for name in _NORMAL_FIELDS if name in columns
        }
    if all(name in columns and columns[name].dtype == np.uint8 for name in COLORS):
        channels = np.zeros((len(cloud.pos), 4), np.uint8)
        channels[:, 2::-1] = np.stack([columns.pop(name) for name in COLORS], axis=1)
        if "alpha" in columns and columns["alpha"].dtype == np.uint8:
            channels[:, 3] = columns.pop("alpha")
            columns["rgba"] = channels.view(np.uint32)[:, 0]
        else:
            columns["rgb"] = channels.view(np.float32)[:, 0]
    dtype = cloud.get_record_dtype(columns)
    if dtype["x"].itemsize == 8 and not is_from_pcd:  # PCL's point types load only float32.
        measured = (
            cloud.pos[cloud.fields[GENERATED_FIELD] == 0]
            if GENERATED_FIELD in cloud.fields
            else cloud.pos
        )
        if len(measured) and has_float32_digits(measured):
            dtype = np.dtype(
                [(name, "<f4" if name in ("x", "y", "z") else dtype[name]) for name in columns]
            )
    header = MetaData(
        fields=tuple(columns),
        size=tuple(dtype[name].itemsize for name in columns),
        type=tuple(values.dtype.kind.upper() for values in columns.values()),  # type: ignore[misc]
        count=(1,) * len(columns),
        points=len(cloud.pos),
        width=len(cloud.pos),
    )
    if is_from_pcd:
        header.viewpoint = cloud.header.viewpoint
    with path.open("wb") as file:
        file.write(header.compose_header(Encoding.BINARY).encode())
        write_records(file, columns, dtype)
    return is_from_pcd
