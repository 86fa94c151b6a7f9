"""Simulated sensor scans of freely licensed shapes, with normal and occupancy labels."""

import os
import zlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch_geometric.data import Data

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord
from lndm_pyg.datasets.lists import glob_non_hidden
from lndm_pyg.datasets.settings import DataSettings
from lndm_pyg.errors import InputError
from lndm_pyg.files import wrap_read_errors
from lndm_pyg.geometry import get_z_up_rotation, label_mesh
from lndm_pyg.io import FORMATS, read_cloud
from lndm_pyg.transforms import (
    Crop,
    RandomBox,
    RandomFloorCut,
    RandomHoles,
    RandomMirror,
    RandomNoise,
    RandomOutliers,
    RandomStretch,
    RandomSubsample,
    RandomTransform,
    RandomUndersideCut,
    SampleFromTarget,
    SensorScan,
    make_generator,
    to_float32,
)

# The sampling weight per shape of each training source. Scanned and realistic shapes weigh more.
SOURCE_WEIGHTS = {
    "sweethome3d": 3,
    "basemesh": 2,
    "gso": 6,
    "misc": 6,
    "gazebo": 2,
    "quaternius": 1,
    "kenney": 1,
    "kaykit": 1,
    "custom": 3,
}
TEST_SOURCE = "ycb"
_DOWNWEIGHTED_CATEGORIES = {"plant", "building", "weapon", "rock"}
_PROCEDURAL_FRACTION = 0.46
_VALIDATION_MODULUS = 25
_BOX_PROBABILITY = {True: 0.65, False: 0.03}  # By whether the shape is a vehicle.
_WHOLE_SURFACE_PROBABILITY = 0.19


class Pretraining(CompletionDataset):
    """Deformed copies of collected meshes, and procedural meshes, with a new scan on each access.

    Samples also have ``target_normal``, occupancy ``queries`` and their ``occupancy``, and training
    samples ``is_whole``. Validation uses one collected mesh in 25, and the test split uses YCB.
    Both have undeformed shapes, ``views`` scans of each, and no hints. See
    :class:`CompletionDataset` for the arguments.
    """

    layout = f"""\
  <source>/<category>/<name>.npz    with the arrays vertices and faces, or any mesh format; z is up
The training sources are {", ".join(SOURCE_WEIGHTS)}.
The test source is {TEST_SOURCE}. Other directories are ignored."""
    defaults: ClassVar[dict[str, Any]] = {
        "partial": "scan",
        "shape_points": 8192,
        "input_points": 4096,
        "views": 2,
        "meshes": 16_384,
    }

    @classmethod
    def resolve_settings(cls, root: str | Path, values: dict[str, Any]) -> DataSettings:
        settings = super().resolve_settings(root, values)
        if settings.partial != "scan":
            raise InputError(
                f"pretraining requires data.partial = 'scan', not {settings.partial!r}"
            )
        return settings

    @classmethod
    def list_unused_settings(cls, settings: DataSettings) -> set[str]:
        return super().list_unused_settings(settings) - {"meshes"}

    def _list_meshes(self) -> list[Path]:
        sources = [TEST_SOURCE] if self.split == "test" else SOURCE_WEIGHTS
        paths = [
            path
            for source in sources
            for path in glob_non_hidden(self.directory / source, "*/*")
            if path.suffix.lower() in FORMATS
        ]
        if self.split != "test":
            hashes = [zlib.crc32(os.fsencode(path.stem)) % _VALIDATION_MODULUS for path in paths]
            val_hash = min(hashes, default=0)  # Not always 0, so that a small set has a val shape.
            paths = [
                path
                for path, value in zip(paths, hashes, strict=True)
                if (value == val_hash) == (self.split == "val")
            ]
        return [path for path in paths if _may_have_faces(path)]

    def shapes(self) -> list[ShapeRecord]:
        from lndm_pyg.datasets.procedural import FAMILY_WEIGHTS

        paths = self._list_meshes()
        records = [
            ShapeRecord("/".join([*path.parts[-3:-1], path.stem]), path.parts[-2], str(path))
            for path in paths
        ]
        if self.split != "train" or not paths:
            return records
        weights = np.array(
            [
                SOURCE_WEIGHTS[path.parts[-3]]
                / (2 if path.parts[-2] in _DOWNWEIGHTED_CATEGORIES else 1)
                for path in paths
            ]
        )
        family_weights = np.array(list(FAMILY_WEIGHTS.values()))
        probabilities = np.concatenate(
            [
                (1 - _PROCEDURAL_FRACTION) * weights / weights.sum(),
                _PROCEDURAL_FRACTION * family_weights / family_weights.sum(),
            ]
        )
        records += [ShapeRecord(f"procedural/{family}", family, None) for family in FAMILY_WEIGHTS]
        # Systematic sampling, which includes every shape about as often as its weight implies.
        count = self.settings.meshes or len(records)
        indices = np.searchsorted(probabilities.cumsum(), (np.arange(count) + 0.5) / count)
        return [
            records[index]._replace(name=f"{records[index].name}/{position}")
            for position, index in enumerate(indices)
        ]

    def check_targets(self, shapes: list[ShapeRecord]) -> bool:
        return True

    def read(self, shape: ShapeRecord) -> list[np.ndarray]:
        """Return the :class:`SurfaceLabels` arrays, then the triangle corners."""
        from lndm_pyg.datasets.procedural import deform_mesh, generate_mesh, normalize_mesh

        rng = np.random.default_rng(zlib.crc32(os.fsencode(shape.name)))
        if shape.complete is None:
            triangles = generate_mesh(shape.category, rng)
        else:
            triangles = normalize_mesh(_read_triangles(shape.complete))
            if self.split == "train" and rng.random() < 0.85:
                triangles = deform_mesh(triangles, rng)
        rotation = get_z_up_rotation(self.settings.up).T
        triangles, count = normalize_mesh(triangles), self.settings.shape_points
        labels = label_mesh(triangles, count, count // 2, rng)
        return [points @ rotation for points in (*labels, triangles.reshape(-1, 3))]

    @property
    def samples_per_shape(self) -> int:
        return 1 if self.split == "train" else self.settings.views

    def get_name(self, index: int) -> str:
        return f"{super().get_name(index)}_view{self.indices()[index] % self.samples_per_shape}"

    def load_sample(self, shape_index: int, variant: int) -> Data:
        target, normals, inside, outside, corners = (
            torch.from_numpy(self.cache.read_cloud(shape_index, index)) for index in range(5)
        )
        data = Data(
            target=target,
            target_normal=normals,
            triangles=corners.view(-1, 3, 3),
            up=self._up.clone(),
        )
        data.queries = torch.cat([inside, outside])
        data.occupancy = to_float32(np.arange(len(data.queries)) < len(inside))
        rng = make_generator()
        if self.split == "train":
            is_vehicle = self.categories[self._labels[shape_index]] == "vehicle"
            transforms, is_whole = self._sample_transforms(is_vehicle, rng)
            data.is_whole = float(is_whole)
        else:
            transforms = [SensorScan(self.settings.input_points, multi_view=0)]
        for transform in transforms:
            data = transform.apply_randomly(data, rng)
        del data.triangles
        if self.split != "train":
            del data.up, data.sensor_position
        return data

    def _sample_transforms(
        self, is_vehicle: bool, rng: np.random.Generator
    ) -> tuple[list[RandomTransform], bool]:
        """Return the transforms that make an input, and whether it covers the whole shape."""
        max_points = self.settings.input_points
        has_box = rng.random() < _BOX_PROBABILITY[is_vehicle]
        transforms, is_whole = [RandomStretch(0.1), RandomMirror(0.5)], False
        if rng.random() >= _WHOLE_SURFACE_PROBABILITY:
            transforms += [
                SensorScan(max_points, lidar=has_box and rng.random() < 0.5),
                RandomFloorCut(0.3),
            ]
        elif (mode := rng.random()) < 0.65:
            transforms += [SampleFromTarget(1, max_points), RandomNoise(0.3, 0.005)]
            is_whole = mode >= 0.22
            transforms += [] if is_whole else [RandomHoles(), RandomUndersideCut(0.4)]
        else:
            transforms += [
                Crop((0.06, 0.6), None, "whole"),
                RandomSubsample(1, max_points, max_points),
            ]
        transforms += [RandomSubsample(0.38, 160, 2900), RandomSubsample(0.015, 16, 180)]
        if has_box:
            transforms += [RandomSubsample(0.45, 3, 512), RandomBox(aligned=True)]
        return [*transforms, RandomOutliers(0.08)], is_whole


def _may_have_faces(path: Path) -> bool:
    """Return false for the archives that hold a point set instead of a mesh."""
    if path.suffix.lower() != ".npz":
        return True
    with wrap_read_errors(path, "NPZ"), np.load(path) as arrays:
        return "faces" in arrays


def _read_triangles(path: str) -> np.ndarray:
    mesh = read_cloud(path)
    if mesh.faces is None:
        raise InputError(f"{path}: has no faces; pretraining requires meshes")
    return mesh.pos[mesh.faces]
