"""Conversion of per-point fields between formats that name and type them differently."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.io.cloud import Cloud

Columns = dict[str, np.ndarray]
COLORS = ("red", "green", "blue")
GENERATED_FIELD = "generated"
INSTANCE_FIELD = "instance_id"
NORMAL_FIELDS = ("nx", "ny", "nz")
_NORMAL_PATTERN = re.compile(r"(?:n|normals?[ _]?|norm_)([xyz])|normals?_([012])", re.IGNORECASE)
_MAX_TEXT_BYTES = 2**30


def find_normal_fields(fields: Mapping[str, np.ndarray]) -> list[str] | None:
    """Return the names of the three normal components, under any usual spelling or none."""
    names = [name for name, values in fields.items() if values.dtype.kind == "f"]
    matches = {
        match[1].lower() if match[1] else "xyz"[int(match[2])]: name
        for name in names
        if (match := _NORMAL_PATTERN.fullmatch(name))
    }
    if len(matches) == 3:
        return [matches[axis] for axis in "xyz"]
    unnamed = [name for name in names if name.startswith("column_")]
    for start in range(len(unnamed) - 2):
        vectors = np.stack([fields[name][:1000] for name in unnamed[start : start + 3]])
        if np.allclose(np.linalg.norm(vectors, axis=0), 1, atol=0.02):
            return unnamed[start : start + 3]
    return None


def rename_normal_fields(columns: Columns, new_names: Sequence[str]) -> Columns:
    names = find_normal_fields(columns) or ()
    renames = dict(zip(names, new_names, strict=False))
    return {renames.get(name, name): values for name, values in columns.items()}


def get_color_scale(fields: Mapping[str, np.ndarray]) -> int | None:
    """Return the value of full intensity (1, 255 or 65535), or ``None`` if there are no colors."""
    channels = [
        fields[name] for name in COLORS if name in fields and fields[name].dtype.kind in "iuf"
    ]
    if len(channels) < 3:
        return None
    max_value = max(np.fmax.reduce(channel, initial=0) for channel in channels)
    if max_value <= 1 and channels[0].dtype.kind == "f":
        return 1
    # LAS writers often store 8-bit colors in the 16-bit fields. All zeros give no such evidence.
    return 65_535 if max_value > 255 or (max_value == 0 and channels[0].dtype == np.uint16) else 255


def convert_colors(columns: Columns, dtype: type[np.uint8 | np.uint16]) -> Columns:
    """Rescale the colors and alpha in ``columns`` to the full range of ``dtype``."""
    scale, max_value = get_color_scale(columns), np.iinfo(dtype).max
    converted = dict(columns)
    for name in (*COLORS, "alpha") if scale else ():
        if name in columns and (scale != max_value or columns[name].dtype != dtype):
            values = np.nan_to_num(columns[name] * np.float32(max_value / (scale or 1)))
            converted[name] = values.round().clip(0, max_value).astype(dtype)
    return converted


def get_numeric_columns(cloud: Cloud, max_integer_bytes: int = 8) -> Columns:
    """Return the cloud's columns for a binary format, with names that are valid in its header."""
    columns: Columns = {}
    for name, values in cloud.get_columns().items():
        if values.dtype.kind not in "biuf":
            values = _parse_integers(name, values)
        if values.dtype.kind == "b":
            values = values.astype(np.uint8)
        elif values.dtype.kind == "f" and values.itemsize < 4:
            values = values.astype(np.float32)
        elif values.dtype.kind in "iu" and values.itemsize > max_integer_bytes:
            values = _narrow_integers(name, values)
        safe_name = re.sub(r"\W", "_", name, flags=re.ASCII)[:30]
        while safe_name in columns or safe_name in ("", "_"):
            safe_name += "2"
        columns[safe_name] = values
    return columns


def _parse_integers(name: str, values: np.ndarray) -> np.ndarray:
    """Convert a text field such as "007" to integers."""
    try:
        return np.array([int(value) for value in values], np.int64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"cannot store the text field {name!r}; write CSV or NPZ instead"
        ) from None


def _narrow_integers(name: str, values: np.ndarray) -> np.ndarray:
    for dtype in (np.int32, np.uint32, np.float64):
        if np.array_equal(values.astype(dtype).astype(values.dtype), values) and (
            dtype is not np.int32 or values.max() < 2**31
        ):
            return values.astype(dtype)
    raise InputError(f"cannot store the 64-bit integers of {name!r}; write PCD, LAS or NPZ instead")


def to_fixed_width(name: str, values: np.ndarray) -> np.ndarray:
    """Convert a text field of Python strings to a dtype that is stored without pickling."""
    if values.dtype.kind != "O":
        return values
    if 4 * len(values) * max(map(len, values)) > _MAX_TEXT_BYTES:
        raise InputError(
            f"the text field {name!r} needs over 1 GiB at fixed width; write CSV instead"
        )
    return values.astype(str)
