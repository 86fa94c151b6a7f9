"""The one table of file formats. A format's library is imported on first use."""

import os
import warnings
from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from lndm_pyg.errors import InputError, prefix_errors
from lndm_pyg.files import get_real_path, wrap_read_errors, write_atomically
from lndm_pyg.io.cloud import Cloud
from lndm_pyg.io.coordinates import XyzColumns, check_not_degrees
from lndm_pyg.io.depth import DEPTH_SUFFIXES


class Format(NamedTuple):
    reader: str  # "module:function" in this package
    writer: str | None = None
    has_named_fields: bool = True  # Whether further fields can be added.
    has_faces: bool = False  # Whether the writer stores a mesh's faces.
    is_table: bool = False  # Whether the reader takes xyz_columns.


FORMATS = {
    ".ply": Format("ply:read_ply", "ply:write_ply", has_faces=True),
    ".pcd": Format("pcd:read_pcd", "pcd:write_pcd"),
    ".las": Format("las:read_las", "las:write_las"),
    ".laz": Format("las:read_las", "las:write_laz"),
    ".csv": Format("text:read_table", "text:write_csv", is_table=True),
    ".txt": Format("text:read_table", "text:write_txt", is_table=True),
    ".xyz": Format("text:read_table", "text:write_xyz", has_named_fields=False, is_table=True),
    ".pts": Format("text:read_table", "text:write_pts", has_named_fields=False, is_table=True),
    ".npy": Format("arrays:read_npy", "arrays:write_npy", has_named_fields=False, is_table=True),
    ".npz": Format("arrays:read_npz", "arrays:write_npz", has_faces=True, is_table=True),
    ".bin": Format("kitti:read_bin", "kitti:write_bin", has_named_fields=False),
    ".h5": Format("hdf5:read_hdf5", "hdf5:write_hdf5", has_faces=True, is_table=True),
    ".hdf5": Format("hdf5:read_hdf5", "hdf5:write_hdf5", has_faces=True, is_table=True),
    ".e57": Format("e57:read_e57"),
    ".off": Format("mesh:read_mesh"),
    ".obj": Format("obj:read_obj"),
    ".stl": Format("mesh:read_mesh"),
    ".glb": Format("mesh:read_mesh"),
}


def _import_function(name: str | None) -> Callable[..., Any]:
    return resolve_name(f"{__package__}.{name}")


def get_file_format(path: Path, writing: bool = False) -> Format:
    """Look up the format of ``path`` by its suffix."""
    supported = {suffix: entry for suffix, entry in FORMATS.items() if entry.writer or not writing}
    if path.suffix.lower() in DEPTH_SUFFIXES and not writing:
        raise InputError(
            f"{path}: a depth image requires --intrinsics FX,FY,CX,CY, or read_depth_image()"
        )
    if path.suffix.lower() not in supported:
        verb = "write" if writing else "read"
        raise InputError(f"{path}: cannot {verb} this file format; use {', '.join(supported)}")
    return supported[path.suffix.lower()]


def list_cloud_files(
    directory: Path,
    skip_directory: Callable[[Path], bool] | None = None,
    suffixes: Container[str] = FORMATS,
) -> list[Path]:
    """List the readable, non-hidden files under ``directory``, sorted. Links are followed once."""
    paths = []
    visited: set[Path] = set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        real_path = get_real_path(parent)
        if real_path in visited or (visited and skip_directory and skip_directory(Path(parent))):
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in paths if path.suffix.lower() in suffixes)


def read_cloud(path: str | Path, xyz_columns: XyzColumns = None) -> Cloud:
    """Read a point cloud or a mesh. Rows whose coordinates are not finite are dropped.

    Args:
        xyz_columns: For text tables and matrices, the names or 1-based numbers of x, y and z.
    """
    path = Path(path)
    with wrap_read_errors(path, path.suffix[1:].upper()), np.errstate(all="ignore"):
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("is not a file")
        file_format = get_file_format(path)
        if size == 0:
            raise InputError("is empty")
        if xyz_columns is not None and not file_format.is_table:
            raise InputError("defines its own coordinates, so --xyz-columns does not apply")
        cloud: Cloud = _import_function(file_format.reader)(
            path, *[xyz_columns] * file_format.is_table
        )
        faces = cloud.faces
        if (
            faces is not None
            and len(faces)
            and not 0 <= faces.min() <= faces.max() < len(cloud.pos)
        ):
            raise InputError("has a face with a vertex index out of range")
        if not np.isfinite(cloud.pos.sum()):
            is_finite = np.isfinite(cloud.pos).all(1)
            cloud = replace(cloud.select(is_finite), skipped=int((~is_finite).sum()))
        if len(cloud.pos) == 0:
            raise InputError("contains no points with finite coordinates")
        check_not_degrees(cloud.pos)
    return cloud


def write_cloud(path: str | Path, cloud: Cloud | np.ndarray) -> None:
    """Write a cloud, or points ``[N, 3]``, atomically.

    A format that would lose coordinates or a field is rejected. A warning names any other content
    of the cloud's source that is not carried over.
    """
    path = Path(path)
    file_format = get_file_format(path, writing=True)
    if not isinstance(cloud, Cloud):
        cloud = Cloud(np.asarray(cloud, np.float64))
    if cloud.pos.shape[1:] != (3,) or len(cloud.pos) == 0:
        raise InputError(f"{path}: points must have shape [N, 3], not {list(cloud.pos.shape)}")
    with write_atomically(path) as temporary_path, prefix_errors(path):
        is_header_kept = _import_function(file_format.writer)(temporary_path, cloud)
    omitted = [*cloud.unread, *(() if is_header_kept else cloud.header_contents)]
    if cloud.faces is not None and not file_format.has_faces:
        omitted.append("the faces")
    if omitted:
        warnings.warn(f"{path}: not carried over: {', '.join(omitted)}", stacklevel=2)
