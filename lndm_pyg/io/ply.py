"""PLY, through plyfile."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyElementParseError

from lndm_pyg.errors import InputError
from lndm_pyg.io.cloud import (
    Cloud,
    check_point_limit,
    make_cloud_from_columns,
    round_to_declared_float32,
    write_records,
)
from lndm_pyg.io.fields import (
    NORMAL_FIELDS,
    convert_colors,
    get_numeric_columns,
    rename_normal_fields,
)

_FACE_PROPERTIES = ("vertex_indices", "vertex_index")
_FLOAT_COORDINATE = re.compile(rb"^(property\s+)float(?:32)?(\s+[xyzXYZ]\s)", re.MULTILINE)


def _read_header(path: Path) -> bytes:
    """Read the header, and check its counts, since plyfile allocates them before it reads."""
    with path.open("rb") as file:
        header = file.read(65_536).partition(b"end_header")[0]
    for name, count in re.findall(rb"^element\s+(\S+)\s+(\d+)", header, re.MULTILINE):
        if name == b"vertex":
            check_point_limit(int(count))
        if int(count) > path.stat().st_size:
            raise InputError(
                f"is truncated: its header declares {int(count):,} {name.decode()} rows"
            )
    return header


def _read_binary(path: Path) -> PlyData:
    try:  # Faces of a known length are memory-mapped instead of parsed one by one.
        return PlyData.read(path, known_list_len={"face": dict.fromkeys(_FACE_PROPERTIES, 3)})
    except PlyElementParseError:
        return PlyData.read(path)


def _triangulate_faces(ply: PlyData) -> np.ndarray | None:
    if "face" not in ply or ply["face"].count == 0:
        return None
    faces = ply["face"].data
    corners = faces[next(name for name in _FACE_PROPERTIES if name in faces.dtype.names)]
    if corners.ndim == 2:
        return np.array(corners, np.int64)
    fans = [(face[0], face[i - 1], face[i]) for face in corners for i in range(2, len(face))]
    return np.array(fans, np.int64).reshape(-1, 3)


def _list_unread(ply: PlyData, scalar_names: list[str]) -> tuple[str, ...]:
    read_names = {"vertex": scalar_names, "face": _FACE_PROPERTIES}
    return tuple(
        f"the {element.name} property {name}"
        for element in ply
        for name in element.data.dtype.names or ()
        if element.count and name not in read_names.get(element.name, ())
    )


def read_ply(path: Path) -> Cloud:
    header, float_count = _read_header(path), 0
    if re.search(rb"^format\s+ascii", header, re.MULTILINE):
        # Parse the coordinates as doubles, since the text may have more digits than a float.
        stripped = re.sub(rb"^\xef\xbb\xbf|[ \t]+(?=[\r\n])", b"", header)
        double_header, float_count = _FLOAT_COORDINATE.subn(rb"\1double\2", stripped)
        ply = PlyData.read(
            io.BytesIO(
                double_header
                + re.sub(rb"^end_header[ \t]+", b"end_header", path.read_bytes()[len(header) :])
            )
        )
    else:
        ply = _read_binary(path)
    if "vertex" not in ply:
        raise InputError("has no vertex element")
    vertices = ply["vertex"].data
    names = [name for name in vertices.dtype.names if vertices.dtype[name].kind != "O"]
    # Fields are copied, since plyfile maps the file.
    columns = {
        name: vertices[name] if name.lower() in ("x", "y", "z") else np.array(vertices[name])
        for name in names
    }
    cloud = make_cloud_from_columns(
        columns, faces=_triangulate_faces(ply), header=ply.comments, unread=_list_unread(ply, names)
    )
    return replace(cloud, pos=round_to_declared_float32(cloud.pos)) if float_count else cloud


def write_ply(path: Path, cloud: Cloud) -> None:
    columns = get_numeric_columns(cloud, max_integer_bytes=4)
    is_from_ply = isinstance(cloud.header, list)
    if not is_from_ply:
        columns = rename_normal_fields(convert_colors(columns, np.uint8), NORMAL_FIELDS)
    dtype = cloud.get_record_dtype(columns)
    # plyfile writes only the header, since it would need all rows in memory at once.
    elements = [PlyElement.describe(np.broadcast_to(np.zeros((), dtype), len(cloud.pos)), "vertex")]
    faces = np.empty(
        0 if cloud.faces is None else len(cloud.faces),
        [("count", "u1"), ("vertex_indices", "<i4", 3)],
    )
    if len(faces):
        faces["count"], faces["vertex_indices"] = 3, cloud.faces
        elements.append(PlyElement.describe(np.empty(len(faces), faces.dtype.descr[1:]), "face"))
    header = PlyData(elements, byte_order="<", comments=cloud.header if is_from_ply else []).header
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        write_records(file, columns, dtype)
        file.write(faces.tobytes())
