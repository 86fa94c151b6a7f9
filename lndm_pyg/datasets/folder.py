"""A user's own shapes."""

import re
from collections import defaultdict
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar

from lndm_pyg.datasets.base import (
    SPLITS,
    CompletionDataset,
    ShapeRecord,
    hash_to_unit_interval,
    hold_out,
)
from lndm_pyg.datasets.duplicates import remove_duplicate_files
from lndm_pyg.datasets.settings import DataSettings
from lndm_pyg.datasets.signatures import read_signatures
from lndm_pyg.errors import InputError
from lndm_pyg.io import list_cloud_files

_SPLIT_NAMES = {name: name for name in SPLITS} | {
    "valid": "val",
    "validation": "val",
    "training": "train",
    "testing": "test",
}
_ROLES = {"partial": "partial", "complete": "complete", "gt": "complete"}


def _is_output_directory(path: Path) -> bool:
    """Return whether ``path`` was written by ``lndm train`` or ``lndm eval``."""
    return any((path / name).exists() for name in ("state.pt", "best.safetensors")) or (
        path.name == "predictions"
        or ((path / "samples.csv").exists() and (path / "results.json").exists())
    )


class Folder(CompletionDataset):
    """Meshes, complete clouds, or pairs of partial and complete clouds, in any unit.

    Without split directories, a hash of a shape's geometry decides its split: 10% each for ``val``
    and ``test``. See :class:`CompletionDataset` for the arguments.
    """

    layout = """\
  [<category>/]<name>.ply    meshes or complete clouds, in any format that lndm reads
or pairs
  complete/[<category>/]<name>.ply    with    partial/[<category>/]<name>.ply
  several views: partial/[<category>/]<name>/*.ply  or  partial/[<category>/]<name>_<view>.ply
Directories named train, val and test, at any depth, fix the split.
It needs at least three shapes."""
    defaults: ClassVar[dict[str, Any]] = {"partial": "scan", "up": "z", "shape_points": 8192}
    crop_task = "whole"
    normalizes_shapes = True

    @classmethod
    def resolve_settings(cls, root: str | Path, values: dict[str, Any]) -> DataSettings:
        if "partial" not in values:
            paths = list_cloud_files(Path(root).expanduser(), _is_output_directory)
            directories = {
                part.lower()
                for path in paths
                for part in path.relative_to(Path(root).expanduser()).parts[:-1]
            }
            if "partial" in directories:
                values = values | {"partial": "given"}
        return super().resolve_settings(root, values)

    @classmethod
    def list_unused_settings(cls, settings: DataSettings) -> set[str]:
        return super().list_unused_settings(settings) - {"split_by"}

    def _parse_path(self, path: Path) -> tuple[str | None, str | None, str]:
        """Return the role and split that the directories of ``path`` name, and the shape name."""
        *directories, _ = path.relative_to(self.directory).parts
        role = next((_ROLES[part.lower()] for part in directories if part.lower() in _ROLES), None)
        split = next(
            (_SPLIT_NAMES[part.lower()] for part in directories if part.lower() in _SPLIT_NAMES),
            None,
        )
        remaining = [part for part in directories if part.lower() not in _ROLES | _SPLIT_NAMES]
        return role, split, "/".join([*remaining, path.stem])

    @cached_property
    def _shapes_by_split(self) -> dict[str | None, list[ShapeRecord]]:
        files = {
            path: self._parse_path(path)
            for path in list_cloud_files(self.directory, _is_output_directory)
        }
        has_pairs = any(role == "partial" for role, _, _ in files.values())
        complete_paths = [path for path in files if files[path][0] == "complete" or not has_pairs]
        keys = {files[path][1:] for path in complete_paths}
        views: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        for path, (role, split, name) in files.items():
            if role == "partial":
                candidates = (name, name.rpartition("/")[0], re.sub(r"[_-][^_/-]+$", "", name))
                owner = next((option for option in candidates if (split, option) in keys), None)
                if owner is None:
                    raise InputError(f"{path}: has no complete shape of the same name")
                views[split, owner].append(str(path))

        shapes: dict[str | None, list[ShapeRecord]] = defaultdict(list)
        paths = remove_duplicate_files(
            sorted(complete_paths, key=lambda path: files[path][1] != "test")
        )
        for path, signature in zip(paths, read_signatures(self.directory, paths), strict=True):
            _, split, name = files[path]
            category = name.partition("/")[0] if "/" in name else "all"
            shapes[split].append(
                ShapeRecord(
                    name, category, str(path), tuple(views[split, name]), signature=signature
                )
            )
        return shapes

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        return {shape.category for group in self._shapes_by_split.values() for shape in group}

    def shapes(self) -> list[ShapeRecord]:
        get_key = attrgetter("signature" if self.settings.split_by == "geometry" else "name")
        by_split = self._shapes_by_split
        test, val, remaining = by_split["test"], by_split["val"], by_split["train"] + by_split[None]
        if not test and remaining:
            # From the top of the range, since validation takes the bottom.
            hashes = [hash_to_unit_interval(get_key(shape)) for shape in remaining]
            min_hash = min(0.9, max(hashes))
            test = [
                shape for shape, value in zip(remaining, hashes, strict=True) if value >= min_hash
            ]
            remaining = [
                shape for shape, value in zip(remaining, hashes, strict=True) if value < min_hash
            ]
        if self.settings.split_by == "geometry":  # Drop the re-saved copies of held-out shapes.
            held_out = {shape.signature for shape in test + val}
            remaining = [shape for shape in remaining if shape.signature not in held_out]
        if self.split == "test":
            return test
        if val:
            return val if self.split == "val" else remaining
        return hold_out(remaining, self.split, 0.1, get_key)
