"""The base class of every dataset: it lists the files, caches their clouds, and creates samples."""

import os
import zlib
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from lndm_pyg.datasets.cache import ShapeCache, compute_digest
from lndm_pyg.datasets.settings import DataSettings, InputSource, SplitKey, Task
from lndm_pyg.errors import InputError, prefix_errors
from lndm_pyg.geometry import (
    Direction,
    Frame,
    normalize_to_unit_sphere,
    parse_direction,
    sample_surface,
    subsample_points,
    triangulate_neighborhoods,
)
from lndm_pyg.io import Cloud, read_cloud
from lndm_pyg.ops import make_uniform_ptr, resample
from lndm_pyg.settings import drop_none_values, parse_settings
from lndm_pyg.transforms import (
    PFNET_VIEWPOINTS,
    Crop,
    Viewpoints,
    make_generator,
    render_random_scans,
    to_float32,
)

SPLITS = ("train", "val", "test")
_CACHE_FORMAT = 2


class ShapeRecord(NamedTuple):
    """One shape's files. The paths are strings, since PCN has a quarter of a million."""

    name: str
    category: str
    complete: str | None  # None where there is no ground truth.
    partials: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # Other files that its clouds depend on.
    signature: str | None = None  # A hash of its geometry, where the split is not official.


def hash_to_unit_interval(name: str) -> float:
    """Hash ``name`` to [0, 1), so that adding files does not change the split of the others."""
    return int(compute_digest([name]), 16) / 16**16


def hold_out(
    shapes: list[ShapeRecord],
    split: str,
    fraction: float = 0.05,
    get_key: Callable[[ShapeRecord], str] = attrgetter("name"),
) -> list[ShapeRecord]:
    """Split training ``shapes`` into ``train`` and ``val``, by the hash of ``get_key(shape)``."""
    keys = set(map(get_key, shapes))
    val_keys = {key for key in keys if hash_to_unit_interval(key) < fraction}
    if not 0 < len(val_keys) < len(keys) and len(keys) > 1:
        val_keys = {min(keys, key=hash_to_unit_interval)}
    return [shape for shape in shapes if (get_key(shape) in val_keys) == (split == "val")]


class CompletionDataset(Dataset):
    """Samples with a partial cloud ``pos``, a ``target``, a ``category`` index and ``up``.

    Random choices use torch's generator. A subclass defines ``layout`` and :meth:`shapes`. An
    argument that is ``None`` takes the default of the dataset's protocol.

    Args:
        root: The directory as it was downloaded. It is only read.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to each sample.
        categories: The categories to include. The default is all.
        partial: The source of ``pos``: files (``"given"``), a virtual ``"scan"`` or a ``"crop"``.
        predict: Whether ``target`` is the ``"whole"`` shape, or the ``"gap"`` that a crop removed.
        missing: The fraction that a crop removes, or a range of fractions.
        crop_points: The number of points sampled from a shape before it is cropped.
        input_points: The maximum number of points in a crop or a virtual scan.
        shape_points: The number of points sampled from a mesh, and the maximum for a cloud.
        views: The number of virtual scans per training shape.
        up: The up axis of the files.
        reference: For KITTI, the PCN directory with the training and reference cars.
        meshes: For pretraining, the number of training meshes to generate.
        split_by: For ``Folder``, what is hashed to assign a shape to a split.
    """

    layout: ClassVar[str]  # Shown when the directory does not match it.
    protocol: ClassVar[str] = "paired"  # A key of evaluation.PROTOCOLS.
    defaults: ClassVar[dict[str, Any]] = {}
    crop_task: ClassVar[Task] = "gap"  # The default of `predict` for crops.
    normalizes_shapes: ClassVar[bool] = False  # Whether the files have arbitrary units.

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable[[Data], Data] | None = None,
        *,
        categories: Sequence[str] | None = None,
        partial: InputSource | None = None,
        predict: Task | None = None,
        missing: float | tuple[float, float] | None = None,
        crop_points: int | None = None,
        input_points: int | None = None,
        shape_points: int | None = None,
        views: int | None = None,
        up: Direction | None = None,
        reference: str | None = None,
        meshes: int | None = None,
        split_by: SplitKey | None = None,
    ) -> None:
        arguments = locals()
        super().__init__(transform=transform)
        if split not in SPLITS:
            raise InputError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
        self.directory, self.split = Path(root).expanduser().resolve(), split
        values = drop_none_values({key: arguments[key] for key in DataSettings.model_fields})
        self.settings = self.resolve_settings(root, values)
        if not self.directory.is_dir():
            raise self.make_layout_error("no such directory")
        shapes = self._select_categories(self.shapes())
        self._names = [shape.name for shape in shapes]
        self.categories = self._list_selected_categories(shapes)
        category_indices = {category: index for index, category in enumerate(self.categories)}
        self._labels = np.array([category_indices[shape.category] for shape in shapes])
        self._signatures = [shape.signature for shape in shapes]
        self.has_targets = self.check_targets(shapes)
        self._up = to_float32(parse_direction(self.settings.up)[None])
        self.cache = self._open_cache(shapes)
        self.content_digest = _compute_content_digest(shapes)

    @classmethod
    def resolve_settings(cls, root: str | Path, values: dict[str, Any]) -> DataSettings:
        """Validate ``values``, with this dataset's defaults for the missing keys."""
        values = cls.defaults | values
        values.setdefault("predict", cls.crop_task if values.get("partial") == "crop" else "whole")
        return parse_settings(DataSettings, values, "data.")

    @classmethod
    def list_unused_settings(cls, settings: DataSettings) -> set[str]:
        """Return the names of the ``settings`` that have no effect on this dataset."""
        used = {"given": set(), "scan": {"input_points", "views"}}.get(
            settings.partial, {"input_points", "missing", "crop_points"}
        )
        return {
            "missing",
            "crop_points",
            "input_points",
            "views",
            "reference",
            "meshes",
            "split_by",
        } - used

    @classmethod
    def open_split(cls, root: str | Path, split: str, **settings: Any) -> "CompletionDataset":
        """Open the dataset that serves as ``split`` in this dataset's recipe."""
        return cls(root, split, **settings)

    def shapes(self) -> list[ShapeRecord]:
        """List the shapes of ``self.split`` under ``self.directory``, in a fixed order."""
        raise NotImplementedError

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        """Return the categories of all splits. Override this where a split may lack some."""
        return {shape.category for shape in shapes}

    def make_layout_error(self, cause: str) -> InputError:
        return InputError(
            f"{self.directory}: {cause}. {type(self).__name__} expects:\n{self.layout}"
        )

    def check_targets(self, shapes: list[ShapeRecord]) -> bool:
        """Return whether all ``shapes`` have ground truth. Raise if ``partial`` requires it."""
        has_targets = all(shape.complete for shape in shapes)
        if self.settings.partial != "given" and not has_targets:
            raise InputError(f"{self.directory}: has no complete shapes to {self.settings.partial}")
        return has_targets

    def _select_categories(self, shapes: list[ShapeRecord]) -> list[ShapeRecord]:
        if not shapes:
            raise self.make_layout_error(f"has no {self.split} shapes")
        requested = {category.lower() for category in self.settings.categories}
        if not requested:
            return shapes
        available = self.list_all_categories(shapes)
        if unknown := requested - {category.lower() for category in available}:
            choices = ", ".join(sorted(available))
            raise InputError(f"unknown category {min(unknown)!r}; choose from {choices}")
        selected_shapes = [shape for shape in shapes if shape.category.lower() in requested]
        if not selected_shapes:
            names = ", ".join(sorted(requested))
            raise InputError(f"{self.directory}: has no {self.split} shapes of {names}")
        return selected_shapes

    def _list_selected_categories(self, shapes: list[ShapeRecord]) -> list[str]:
        """List the categories of all splits, so that an index means the same in each."""
        requested = {category.lower() for category in self.settings.categories}
        available = self.list_all_categories(shapes) | {shape.category for shape in shapes}
        return sorted(name for name in available if not requested or name.lower() in requested)

    def _open_cache(self, shapes: list[ShapeRecord]) -> ShapeCache:
        unused = self.list_unused_settings(self.settings) | {"missing", "predict", "reference"}
        key = [_CACHE_FORMAT, self.directory, self.settings.model_dump(exclude=unused)]
        name = f"{type(self).__name__.lower()}-{self.split}-{compute_digest(key)}"
        return ShapeCache(name, compute_digest(map(_get_fingerprint, shapes)), self.read, shapes)

    def read(self, shape: ShapeRecord) -> list[np.ndarray]:
        """Return the complete cloud, then each partial one. Runs once, to build the cache."""
        settings = self.settings
        rng = np.random.default_rng(zlib.crc32(os.fsencode(shape.name)))
        has_files = settings.partial == "given"
        if has_files and not shape.partials:
            raise InputError(f"{shape.complete}: has no partial cloud; set partial to scan or crop")
        partials = [self._read_partial(path, rng) for path in shape.partials if has_files]
        if shape.complete is None:
            return [np.empty((0, 3)), *partials]

        cloud = self.read_complete(shape.complete)
        with prefix_errors(shape.complete):
            triangles = cloud.get_triangles()
            if triangles is None:
                points = subsample_points(cloud.drop_padding().pos, settings.shape_points, rng)
            else:
                points = sample_surface(triangles, settings.shape_points, rng)
            sphere = Frame.from_bounding_sphere(points)  # Also rejects a shape without extent.
            if settings.partial == "scan":
                triangles = triangulate_neighborhoods(points) if triangles is None else triangles
                view_count = settings.views if self.split == "train" else 1
                partials = render_random_scans(
                    triangles, view_count, settings.input_points, settings.up, rng
                )
        if self.normalizes_shapes:
            return [sphere.world_to_local(cloud).numpy() for cloud in (points, *partials)]
        return [points, *partials]

    def read_complete(self, path: str) -> Cloud:
        return read_cloud(path)

    def _read_partial(self, path: str, rng: np.random.Generator) -> np.ndarray:
        points = read_cloud(path).pos
        points = points[points.any(1)]  # Some copies of the benchmarks pad with rows of zeros.
        if (points == points[:1]).all():
            raise InputError(f"{path}: has fewer than two distinct points besides rows of zeros")
        return subsample_points(points, self.settings.shape_points, rng)

    def len(self) -> int:
        return len(self._names) * self.samples_per_shape

    @property
    def samples_per_shape(self) -> int:
        return 1

    @property
    def names(self) -> list[str]:
        """The name of each sample."""
        return [self.get_name(index) for index in range(len(self))]

    @property
    def labels(self) -> np.ndarray:
        """The category index ``[len(self)]`` of each sample."""
        return self._labels[np.asarray(self.indices(), int) // self.samples_per_shape]

    @property
    def signatures(self) -> list[str | None]:
        """The geometry hash of each sample's shape, if the dataset computes them."""
        return [self._signatures[index // self.samples_per_shape] for index in self.indices()]

    def get_category(self, index: int) -> str:
        return self.categories[self._labels[self.indices()[index] // self.samples_per_shape]]

    def get_name(self, index: int) -> str:
        return self._names[self.indices()[index] // self.samples_per_shape]

    def get(self, idx: int) -> Data:
        shape_index, variant = divmod(idx, self.samples_per_shape)
        data = self.load_sample(shape_index, variant)
        data["category"] = self._labels.item(shape_index)
        return data

    def load_sample(self, shape_index: int, variant: int) -> Data:
        """Create sample ``variant`` of ``range(samples_per_shape)`` from a cached shape."""
        if self.settings.partial == "crop":
            return self.crop_shape(shape_index, variant)
        view = self.select_view(shape_index, variant)
        data = Data()  # Assigning by key skips the lookup of a property.
        data["pos"] = torch.from_numpy(self.cache.read_cloud(shape_index, 1 + view))
        data["target"] = torch.from_numpy(self.cache.read_cloud(shape_index, 0))
        data["up"] = self._up.clone()
        return data

    def select_view(self, shape_index: int, variant: int) -> int:
        view_count = self.cache.count_clouds(shape_index) - 1
        return int(torch.randint(view_count, ())) if self.split == "train" and view_count > 1 else 0

    def get_crop_options(self, variant: int) -> tuple[tuple[float, float], Viewpoints | None]:
        """Return the range of the missing fraction, and the viewpoints."""
        missing = self.settings.missing
        return (missing[0], missing[-1 if self.split == "train" else 0]), PFNET_VIEWPOINTS

    def sample_crop_points(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Sample the ``crop_points`` points in the unit sphere that are then cropped."""
        count = self.settings.crop_points
        points = subsample_points(points, count, rng)
        if self.settings.predict == "gap" and len(points) < count:  # The gap has a fixed size.
            points = np.concatenate(
                [points, points[rng.integers(len(points), size=count - len(points))]]
            )
        return normalize_to_unit_sphere(points)

    def crop_shape(self, shape_index: int, variant: int) -> Data:
        points = self.sample_crop_points(self.cache.read_cloud(shape_index, 0), make_generator())
        crop = Crop(*self.get_crop_options(variant), self.settings.predict)
        data = crop.forward(Data(pos=to_float32(points), up=self._up.clone()))
        if len(data.pos) > self.settings.input_points:
            ptr = make_uniform_ptr(1, len(data.pos))
            data.pos = data.pos[resample(data.pos, ptr, self.settings.input_points)[0]]
        return data


def _compute_content_digest(shapes: list[ShapeRecord]) -> str:
    """Hash all names and the first bytes of up to 64 files. Moving the dataset preserves it."""
    headers = []
    for shape in shapes[:: len(shapes) // 64 + 1]:
        if shape.complete is not None:
            with Path(shape.complete).open("rb") as file:
                headers.append(zlib.crc32(file.read(16_384)))
    return compute_digest([*(shape.name for shape in shapes), *headers])


def _get_fingerprint(shape: ShapeRecord) -> list[Any]:
    fingerprint: list[Any] = [shape.name]
    for path in filter(None, (shape.complete, *shape.partials, *shape.extras)):
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError as error:
            raise InputError(f"{path}: is part of the dataset, but: {error.strerror}") from error
        fingerprint += [os.path.basename(path), status.st_size, status.st_mtime_ns]  # noqa: PTH119
    return fingerprint
