"""Write a triangle mesh as PLY, OBJ, STL or GLB."""

from pathlib import Path

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.files import write_atomically
from lndm_pyg.io.cloud import Cloud
from lndm_pyg.io.fields import COLORS, convert_colors, get_color_scale
from lndm_pyg.io.formats import write_cloud

_SUFFIXES = (".ply", ".obj", ".stl", ".glb")


def check_mesh_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: cannot write a mesh in this format; use {', '.join(_SUFFIXES)}")


def write_mesh(path: str | Path, mesh: Cloud) -> None:
    """Write ``mesh`` atomically. PLY keeps all fields, OBJ and GLB the colors, and STL none."""
    path = Path(path)
    check_mesh_path(path)
    if mesh.faces is None:
        raise InputError(f"{path}: the cloud has no faces")
    if (file_type := path.suffix[1:].lower()) == "ply":
        write_cloud(path, mesh)
        return
    import trimesh

    colors, extent = None, np.ptp(mesh.pos, axis=0).max()
    if get_color_scale(mesh.fields):
        colors = np.stack([convert_colors(mesh.fields, np.uint8)[name] for name in COLORS], 1)
    is_float32_exact = np.abs(mesh.pos).max() * np.finfo(np.float32).eps < 1e-5 * extent
    if file_type == "stl" and not is_float32_exact:
        raise InputError(
            f"{path}: STL's float32 cannot resolve a mesh this far from the origin; write PLY, "
            "OBJ or GLB"
        )
    # GLB's vertices are float32 too, but its node has a float64 translation.
    origin = np.zeros(3) if is_float32_exact or file_type != "glb" else mesh.pos.mean(0)
    geometry = trimesh.Trimesh(mesh.pos - origin, mesh.faces, vertex_colors=colors, process=False)
    if file_type == "obj":
        digits = max(int(8 - np.log10(extent)), 1)
        contents = trimesh.exchange.obj.export_obj(geometry, digits=digits, header=None).encode()
    elif file_type == "glb":
        scene = trimesh.Scene()
        scene.add_geometry(geometry, transform=trimesh.transformations.translation_matrix(origin))
        contents = scene.export(file_type="glb")
    else:
        contents = trimesh.exchange.stl.export_stl(geometry)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(contents)
