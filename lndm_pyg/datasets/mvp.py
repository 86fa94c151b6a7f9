"""The MVP benchmark (Pan et al., CVPR 2021)."""

from pathlib import Path
from typing import Any, ClassVar

import h5py
import numpy as np

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord, hold_out
from lndm_pyg.datasets.settings import DataSettings
from lndm_pyg.errors import InputError
from lndm_pyg.files import wrap_read_errors

_CATEGORIES = (
    *("airplane", "cabinet", "car", "chair", "lamp", "sofa", "table", "watercraft"),
    *("bed", "bench", "bookshelf", "bus", "guitar", "motorbike", "pistol", "skateboard"),
)
_VIEW_COUNT = 26
_NOVEL_PREFIX = "novel_"


class MVP(CompletionDataset):
    """2,400 training and 1,600 test shapes, each with 26 scans. Every scan is a sample.

    ``shape_points`` selects the size of the targets: 2048, or in the older layout also 4096, 8192
    or 16384. See :class:`CompletionDataset` for the arguments.
    """

    layout = """\
  MVP_Train_CP.h5    MVP_Test_CP.h5    each with incomplete_pcds, complete_pcds and labels
or
  mvp_<train|test>_input.h5    mvp_<train|test>_gt_<N>pts.h5    where N is data.shape_points"""
    protocol = "ten_thousandths"
    defaults: ClassVar[dict[str, Any]] = {"shape_points": 2048}

    @classmethod
    def resolve_settings(cls, root: str | Path, values: dict[str, Any]) -> DataSettings:
        settings = super().resolve_settings(root, values)
        if settings.partial != "given":
            raise InputError(f"MVP requires data.partial = 'given', not {settings.partial!r}")
        return settings

    def _find_files(self) -> tuple[Path, Path]:
        """Return the file of the scans, and that of the complete shapes."""
        part, size = "test" if self.split == "test" else "train", self.settings.shape_points
        paths = {path.name.lower(): path for path in self.directory.iterdir()}
        for names in (
            [f"mvp_{part}_input.h5", f"mvp_{part}_gt_{size}pts.h5"],
            [f"mvp_{part}_cp.h5"] * 2,
        ):
            if names[0] in paths and names[1] in paths:
                return paths[names[0]], paths[names[1]]
        raise self.make_layout_error(f"has no {part} files")

    def _get_array(self, file: h5py.File, key: str, shape: tuple[int | None, ...]) -> Any:
        actual = getattr(file.get(key), "shape", ())
        if len(actual) != len(shape) or any(
            size not in (None, actual[axis]) for axis, size in enumerate(shape)
        ):
            expected = " x ".join(str(size or "any") for size in shape)
            raise self.make_layout_error(
                f"{Path(file.filename).name} has no {key} of shape {expected}"
            )
        return file[key]

    def shapes(self) -> list[ShapeRecord]:
        scan_path, shape_path = self._find_files()
        shapes = []
        with wrap_read_errors(scan_path, "HDF5"):
            scans = h5py.File(scan_path, locking=False)
        with (
            scans,
            wrap_read_errors(shape_path, "HDF5"),
            h5py.File(shape_path, locking=False) as targets,
        ):
            for prefix in ["", *[_NOVEL_PREFIX] * (f"{_NOVEL_PREFIX}labels" in scans)]:
                count = len(
                    self._get_array(
                        targets, f"{prefix}complete_pcds", (None, self.settings.shape_points, 3)
                    )
                )
                self._get_array(scans, f"{prefix}incomplete_pcds", (count * _VIEW_COUNT, None, 3))
                labels = self._get_array(scans, f"{prefix}labels", (count * _VIEW_COUNT,))[
                    ::_VIEW_COUNT
                ]
                if not np.isin(labels, range(len(_CATEGORIES))).all():
                    raise InputError(f"has {prefix}labels outside 0 to {len(_CATEGORIES) - 1}")
                shapes += [
                    ShapeRecord(
                        f"{prefix}{index}",
                        _CATEGORIES[int(label)],
                        str(shape_path),
                        (str(scan_path),),
                    )
                    for index, label in enumerate(labels)
                ]
        return shapes if self.split == "test" else hold_out(shapes, self.split, fraction=0.02)

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        return set(_CATEGORIES)

    def read(self, shape: ShapeRecord) -> list[np.ndarray]:
        index = int(shape.name.removeprefix(_NOVEL_PREFIX))
        prefix, clouds = shape.name.removesuffix(str(index)), []
        for path, key, count in (
            (shape.complete, "complete_pcds", 1),
            (shape.partials[0], "incomplete_pcds", _VIEW_COUNT),
        ):
            with wrap_read_errors(str(path), "HDF5"), h5py.File(path, locking=False) as file:
                values = file[prefix + key][index * count : (index + 1) * count]
                if not np.isfinite(values).all():
                    raise InputError(f"{prefix}{key} has NaN or infinity in shape {index}")
            clouds += list(values)
        return clouds

    @property
    def samples_per_shape(self) -> int:
        return _VIEW_COUNT

    def get_name(self, index: int) -> str:
        return f"{super().get_name(index)}_view{self.indices()[index] % _VIEW_COUNT}"

    def select_view(self, shape_index: int, variant: int) -> int:
        return variant
