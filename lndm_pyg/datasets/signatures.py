"""Hashes of a shape's geometry, which renaming, moving, scaling or re-saving it does not change."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from lndm_pyg.datasets.cache import compute_digest, get_cache_directory
from lndm_pyg.errors import InputError
from lndm_pyg.files import wrap_read_errors, write_text
from lndm_pyg.io import Cloud, read_cloud

_DECIMALS = 3  # Coarse enough that a file format's rounding almost never changes the hash.


def compute_signature(cloud: Cloud) -> str:
    """Hash the normalized second and radial moments of a cloud, or of a mesh's surface."""
    triangles = cloud.get_triangles()
    if triangles is None:
        points = cloud.drop_padding().pos
        weights = np.ones(len(points))
    else:  # Edge midpoints integrate second moments exactly, for any triangulation.
        points = ((triangles + np.roll(triangles, 1, axis=1)) / 2).reshape(-1, 3)
        edges = triangles[:, 1:] - triangles[:, :1]
        weights = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).repeat(3)
    if not (weights.sum() > 0 and np.ptp(points, axis=0).any()):
        raise InputError("has no extent")
    weights = weights / weights.sum()
    points = points - weights @ points
    variances = np.linalg.eigvalsh(points.T * weights @ points).clip(0)
    radii = np.linalg.norm(points, axis=1) / np.sqrt(variances.sum())
    moments = [*np.sqrt(variances / variances.sum()), weights @ radii, weights @ radii**4]
    return compute_digest(round(float(value), _DECIMALS) for value in moments)


def read_signatures(directory: Path, paths: Sequence[Path]) -> list[str]:
    """Return the signature of each file. They are cached by ``directory``, size and time."""
    cache_path = get_cache_directory() / f"signatures-{compute_digest([directory])}.json"
    cached: dict[str, str] = {}
    with suppress(OSError, ValueError):
        cached = json.loads(cache_path.read_bytes())
    signatures = {}
    for path in paths:
        with wrap_read_errors(path, "shape"):
            key = compute_digest([path, path.stat().st_size, path.stat().st_mtime_ns])
            signatures[key] = cached.get(key) or compute_signature(read_cloud(path))
    if signatures != cached:
        with suppress(InputError):  # ShapeCache reports an unwritable cache directory.
            write_text(cache_path, json.dumps(signatures))
    return list(signatures.values())
