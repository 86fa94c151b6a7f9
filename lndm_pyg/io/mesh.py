"""OFF, STL and GLB, through trimesh."""

import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from lndm_pyg.errors import InputError
from lndm_pyg.files import read_text
from lndm_pyg.io.cloud import Cloud, check_point_limit
from lndm_pyg.io.fields import COLORS


def _validate_off_text(text: str) -> str:
    """Check the counts, since trimesh accepts an OFF file that ends among its faces."""
    header = re.match(r"\s*(\w*?OFF)\s*(\d+)\s+(\d+).*", text, re.IGNORECASE)
    if header is None:
        raise InputError("has no OFF header")
    vertex_count, face_count = map(int, header.groups()[1:])
    check_point_limit(vertex_count)
    row_count = vertex_count + face_count
    rows = [row for row in text[header.end() :].splitlines() if row.strip()][:row_count]
    last_cells = rows[-1].split() if rows else []
    if len(rows) < row_count or (face_count and len(last_cells) <= int(last_cells[0])):
        raise InputError(
            f"is truncated: its header declares {vertex_count} vertices and {face_count} faces"
        )
    return text.replace(header[1], header[1].upper(), 1)


def _validate_glb(contents: bytes) -> bytes:
    """Reject the encodings of positions that trimesh reads without decoding."""
    document = json.loads(contents[20 : 20 + int.from_bytes(contents[12:16], "little")])
    for extension in document.get("extensionsRequired", ()):
        if "compression" in extension:
            raise InputError(f"requires the extension {extension}; export it without compression")
    for mesh in document.get("meshes", ()):
        for primitive in mesh["primitives"]:
            accessor = document["accessors"][primitive["attributes"]["POSITION"]]
            if accessor.get("normalized") or "sparse" in accessor:
                raise InputError(
                    "has quantized or sparse positions; export it with float positions"
                )
    return contents


def _open_contents(path: Path, file_type: str) -> io.IOBase:
    if file_type == "off":
        return io.StringIO(_validate_off_text(re.sub("#.*", "", read_text(path))))
    return io.BytesIO(_validate_glb(path.read_bytes()) if file_type == "glb" else path.read_bytes())


def read_mesh(path: Path) -> Cloud:
    file_type = path.suffix[1:].lower()
    # From memory and without materials, so that a mesh cannot open other files.
    scene = trimesh.load_scene(
        _open_contents(path, file_type), file_type, process=False, skip_materials=True
    )
    parts: list[Any] = [part for part in scene.dump() if hasattr(part, "vertices")]
    meshes = [part for part in parts if len(getattr(part, "faces", ()))]
    clouds = [
        part
        for part in parts
        if not hasattr(part, "entities") and not len(getattr(part, "faces", ()))
    ]
    if not meshes + clouds:
        raise InputError(f"contains no {file_type.upper()} geometry")
    # A scene with both is a scan with markers, or a mesh with annotations. The larger part counts.
    selected = max(meshes, clouds, key=lambda group: sum(len(part.vertices) for part in group))
    if meshes and clouds and selected is meshes:
        raise InputError("contains both meshes and points; export the object alone")
    offsets = np.cumsum([0] + [len(part.vertices) for part in selected])
    check_point_limit(offsets[-1])
    fields = {}
    if all(getattr(part.visual, "kind", None) == "vertex" for part in selected):
        colors = np.concatenate([part.visual.vertex_colors for part in selected])
        if len(colors) == offsets[-1]:
            fields = dict(zip(COLORS, colors.T[:3], strict=True))
    faces = None
    if selected is meshes:
        faces = np.concatenate(
            [part.faces + offset for part, offset in zip(meshes, offsets, strict=False)]
        )
    other_count = len(parts) - len(selected)
    return Cloud(
        np.concatenate([np.asarray(part.vertices) for part in selected], dtype=np.float64),
        fields,
        faces,
        up="y" if file_type == "glb" else None,
        unread=(f"{other_count} other objects of the scene",) if other_count else (),
    )
