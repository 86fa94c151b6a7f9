"""NPY and NPZ, through NumPy. Pickled objects are never loaded."""

import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.io.cloud import (
    MAX_FIELDS,
    Cloud,
    check_point_limit,
    make_cloud_from_columns,
    split_components,
    write_records,
)
from lndm_pyg.io.coordinates import XyzColumns, find_unnamed_coordinates, resolve_xyz_columns
from lndm_pyg.io.fields import COLORS, to_fixed_width

_POINT_ARRAY_NAMES = ("pos", "points", "xyz", "data", "vertices")
_COLOR_ARRAY_NAMES = ("color", "colors", "colours", "rgb")
_FACES_NAME = "faces"


def _make_cloud_from_array(array: np.ndarray, xyz_columns: XyzColumns) -> Cloud:
    """Convert records with named fields, or a matrix with a row per point."""
    if array.dtype.names:
        records = array.reshape(-1)
        columns: dict[str, np.ndarray] = {}
        for name in array.dtype.names:
            columns |= split_components(name, records[name])
        if xyz_columns is None:
            return make_cloud_from_columns(columns)
    else:
        if array.ndim == 3 and len(array) == 1:
            array = array[0]
        if array.ndim == 2 and len(array) == 3 and array.shape[1] > 16:
            array = array.T
        if (
            array.ndim != 2
            or not 3 <= array.shape[1] <= MAX_FIELDS
            or array.dtype.kind not in "fiu"
        ):
            raise InputError(
                f"contains {array.dtype} in shape {list(array.shape)}, "
                "not numbers in [points, 3 or more]"
            )
        if array.shape[1] == 3 and xyz_columns is None:
            return Cloud(np.array(array, np.float64, order="C"))
        columns = {f"column_{index + 1}": values for index, values in enumerate(array.T)}
    names = list(columns)
    indices = (
        find_unnamed_coordinates(list(columns.values()))
        if xyz_columns is None
        else resolve_xyz_columns(xyz_columns, names)
    )
    pos = np.stack([columns.pop(names[index]) for index in indices], axis=1, dtype=np.float64)
    return Cloud(
        pos,
        {
            name + "_" * (name.lower() in ("x", "y", "z")): np.array(values)
            for name, values in columns.items()
        },
    )


def read_named_arrays(
    shapes: Mapping[str, tuple[int, ...]],
    load_array: Callable[[str], np.ndarray],
    xyz_columns: XyzColumns,
) -> Cloud:
    """Find the points and their fields among the arrays of an archive."""
    base_names = {name: name.rpartition("/")[2] for name in shapes}
    column_names = [
        name for name in shapes if base_names[name].lower() == "x" and len(shapes[name]) == 1
    ]
    candidates = (
        column_names
        or [name for name in shapes if base_names[name].lower() in _POINT_ARRAY_NAMES]
        or [name for name in shapes if 3 in shapes[name][-2:] or len(shapes) == 1]
    )
    if len(candidates) != 1:
        raise InputError(
            f"has the arrays {', '.join(shapes) or 'none'}; name the one with the points 'pos'"
        )
    (main_name,) = candidates
    main_shape = shapes[main_name]
    count = main_shape[0] if main_shape[1:] == (3,) else max(main_shape, default=0)
    check_point_limit(max(count, math.prod(main_shape) // 16))

    columns: dict[str, np.ndarray] = {}
    faces, unread = None, []
    for name, shape in shapes.items():
        if name == main_name:
            continue
        if base_names[name] == _FACES_NAME and shape[1:] == (3,):
            check_point_limit(shape[0] // 2)
            faces = load_array(name).astype(np.int64)
        elif shape == (count, 3) and base_names[name].lower() in _COLOR_ARRAY_NAMES:
            columns |= dict(zip(COLORS, load_array(name).T, strict=True))
        elif shape[:1] == (count,) and len(shape) <= 2 and shape[1:] <= (MAX_FIELDS,):
            columns |= split_components(base_names[name], load_array(name))
        else:
            unread.append(f"the array {name}")
    if column_names:
        if xyz_columns is not None:
            raise InputError("has arrays named x, y and z, so --xyz-columns does not apply")
        cloud = make_cloud_from_columns({base_names[main_name]: load_array(main_name)} | columns)
    else:
        cloud = _make_cloud_from_array(load_array(main_name), xyz_columns)
        cloud.fields.update(
            {
                name + "_" * (name.lower() in ("x", "y", "z")): values
                for name, values in columns.items()
            }
        )
    return replace(cloud, faces=faces, unread=tuple(unread))


def _read_declared_shape(file: IO[bytes], size: int) -> tuple[int, ...]:
    """Read the shape in an NPY header, and validate it before NumPy allocates it."""
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("contains pickled Python objects, which are never loaded")
    check_point_limit(max(shape, default=0))
    if math.prod(shape) * dtype.itemsize > size - file.tell():
        raise InputError(f"is truncated: its header declares shape {list(shape)}")
    return shape


def read_npy(path: Path, xyz_columns: XyzColumns) -> Cloud:
    with path.open("rb") as file:
        _read_declared_shape(file, path.stat().st_size)
    return _make_cloud_from_array(np.load(path), xyz_columns)


def write_npy(path: Path, cloud: Cloud) -> None:
    """Write a matrix, or records if there are named fields."""
    columns = {name: to_fixed_width(name, values) for name, values in cloud.get_columns().items()}
    dtype, shape = cloud.get_record_dtype(columns), (len(cloud.pos),)
    header: dict[str, Any] = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "shape": shape,
        "fortran_order": False,
    }
    if all(name.startswith("column_") and dtype[name].kind in "fiu" for name in cloud.fields):
        common_dtype = np.result_type(*(dtype[name] for name in columns))
        dtype = np.dtype([(name, common_dtype) for name in columns])
        header |= {"descr": common_dtype.str, "shape": (*shape, len(columns))}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        write_records(file, columns, dtype)


def read_npz(path: Path, xyz_columns: XyzColumns) -> Cloud:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                shapes[member.filename.removesuffix(".npy")] = _read_declared_shape(
                    file, member.file_size
                )
    with np.load(path) as arrays:
        return read_named_arrays(shapes, arrays.__getitem__, xyz_columns)


def get_named_arrays(cloud: Cloud) -> dict[str, np.ndarray]:
    """Return ``pos``, ``faces`` and the fields, under names that are read back as such."""
    reserved = (*_POINT_ARRAY_NAMES, _FACES_NAME, "x", "file", "allow_pickle", ".", "")
    arrays = {"pos": cloud.pos} | ({} if cloud.faces is None else {_FACES_NAME: cloud.faces})
    for name, values in cloud.fields.items():
        safe_name = name.encode(errors="replace").decode().replace("/", "_")
        arrays[safe_name + "_" * (name.lower() in reserved)] = to_fixed_width(name, values)
    return arrays


def write_npz(path: Path, cloud: Cloud) -> None:
    arrays: dict[str, Any] = get_named_arrays(cloud)
    with path.open("wb") as file:
        np.savez(file, **arrays)
