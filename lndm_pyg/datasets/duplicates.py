"""Removal of identical files, so that no test shape is trained on."""

import hashlib
from collections import Counter
from pathlib import Path

from lndm_pyg.files import wrap_read_errors


def remove_duplicate_files(paths: list[Path]) -> list[Path]:
    """Keep the first of each group of identical files. Only files of equal size are read."""
    sizes = []
    for path in paths:
        with wrap_read_errors(path, "shape"):
            sizes.append(path.stat().st_size)
    size_counts = Counter(sizes)
    unique_paths: dict[int | bytes, Path] = {}
    for path, size in zip(paths, sizes, strict=True):
        if size_counts[size] == 1:
            unique_paths[size] = path
        else:
            with wrap_read_errors(path, "shape"), path.open("rb") as file:
                unique_paths.setdefault(hashlib.file_digest(file, "sha256").digest(), path)
    return list(unique_paths.values())
