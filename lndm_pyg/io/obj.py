"""Wavefront OBJ. trimesh splits vertices by material, and misreads relative indices."""

import re
from pathlib import Path

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.files import read_text
from lndm_pyg.io.cloud import Cloud, check_point_limit
from lndm_pyg.io.fields import COLORS, NORMAL_FIELDS, Columns


def _resolve_index(text: str, count: int) -> int:
    """Convert a 1-based index, or one relative to the ``count`` elements so far, to 0-based."""
    index = int(text)
    if index == 0 or not -count <= index < 2**31:
        raise ValueError(f"index {text[:20]} is out of range")
    return index - 1 if index > 0 else count + index


def _get_vertex_normals(
    normals: list[list[float]], pairs: list[tuple[int, int]], vertex_count: int
) -> Columns:
    """Return a normal per vertex, or no fields if the file does not define exactly one each."""
    vectors = np.array(normals).reshape(-1, 3)
    if pairs:
        vertex_indices, normal_indices = np.array(pairs).T
        if vertex_indices.max() >= vertex_count or normal_indices.max() >= len(vectors):
            return {}
        corner_vectors, vectors = vectors[normal_indices], np.full((vertex_count, 3), np.nan)
        vectors[vertex_indices] = corner_vectors
        if np.isnan(vectors).any() or (vectors[vertex_indices] != corner_vectors).any():
            return {}
    return dict(zip(NORMAL_FIELDS, vectors.T, strict=True)) if len(vectors) == vertex_count else {}


def read_obj(path: Path) -> Cloud:
    vertices: list[list[float]] = []
    normals: list[list[float]] = []
    faces: list[tuple[int, int, int]] = []
    normal_pairs: list[tuple[int, int]] = []
    keywords = set()
    for line_number, line in enumerate(re.sub(r"\\\n", " ", read_text(path)).split("\n"), 1):
        keyword, *cells = line.partition("#")[0].split() or [""]
        keyword = keyword.lower()
        keywords.add(keyword)
        try:
            if keyword in ("v", "vn", "f") and len(cells) < 3:
                raise ValueError(f"{keyword} has {len(cells)} values, but requires at least 3")
            if keyword == "v":
                vertices.append([float(cell) for cell in cells[: 6 if len(cells) >= 6 else 3]])
            elif keyword == "vn":
                normals.append([float(cell) for cell in cells[:3]])
            elif keyword == "f":
                corners = [cell.split("/") for cell in cells]
                indices = [_resolve_index(corner[0], len(vertices)) for corner in corners]
                faces += [(indices[0], *indices[i - 1 : i + 1]) for i in range(2, len(indices))]  # type: ignore[misc]
                normal_pairs += [
                    (index, _resolve_index(corner[2], len(normals)))
                    for index, corner in zip(indices, corners, strict=True)
                    if normals and len(corner) > 2 and corner[2]
                ]
        except ValueError as error:
            raise InputError(f"line {line_number}: {str(error)[:80]}") from None
    if not vertices:
        raise InputError("contains no OBJ geometry")
    check_point_limit(len(vertices))
    fields = _get_vertex_normals(normals, normal_pairs, len(vertices))
    unread = {
        "vn": "the per-corner normals" * (not fields),
        "vt": "the texture coordinates",
        "usemtl": "the materials",
        "l": "the lines",
    }
    has_colors = [len(vertex) == 6 for vertex in vertices]
    if all(has_colors):
        fields |= dict(zip(COLORS, np.array(vertices)[:, 3:].T, strict=True))
    elif any(has_colors):
        unread["v"] = "the colors of some vertices"
    return Cloud(
        np.array([vertex[:3] for vertex in vertices]),
        fields,
        np.array(faces) if faces else None,
        unread=tuple(name for keyword, name in unread.items() if name and keyword in keywords),
    )
